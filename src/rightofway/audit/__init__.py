"""Tools for a policy's owner: running cases, and reading and checking the log."""
