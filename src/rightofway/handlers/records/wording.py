"""The old name of a module, until its importers follow."""

from rightofway.handlers.records.summary import *  # noqa: F403
