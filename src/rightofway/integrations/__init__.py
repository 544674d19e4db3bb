"""Doors for the places where agents run."""
