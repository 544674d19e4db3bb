"""Old names, until their importers use `base` and `log`."""

from rightofway.store.base import SMALL_STEP
from rightofway.store.base import ClockReading as Reading
from rightofway.store.log import CLOCK_ENTRY as ENTRY_TYPE

__all__ = ["ENTRY_TYPE", "SMALL_STEP", "Reading"]
