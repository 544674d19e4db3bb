"""The Python interface. Import its public names from `rightofway`."""
