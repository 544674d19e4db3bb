"""The `rightofway` command. It parses, sends and prints, and holds no rules."""
