"""The old name of a module, until its importers follow."""

from rightofway.handlers.memory.state import *  # noqa: F403
