"""The old name of a module, until its importers follow."""

from rightofway.handlers.records.merges import *  # noqa: F403
