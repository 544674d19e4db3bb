"""The old name of `transfer`, until its importers use that."""

from rightofway.store.transfer import *  # noqa: F403
