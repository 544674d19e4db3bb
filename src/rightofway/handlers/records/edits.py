"""The old name of a module, until its importers follow."""

from rightofway.handlers.records.rules import *  # noqa: F403
