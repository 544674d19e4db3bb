"""One module for each command, named after it, whose `command` is found by `cli.main`."""
