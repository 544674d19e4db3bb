"""The old name of a module, until its importers follow."""

from rightofway.handlers.memory.sql import *  # noqa: F403
