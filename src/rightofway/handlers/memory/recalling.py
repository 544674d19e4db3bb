"""The old name of a module, until its importers follow."""

from rightofway.handlers.memory.decide import *  # noqa: F403
