"""The store's time, from a clock that may be wrong and the time of the last log entry."""

from __future__ import annotations

import msgspec

from rightofway.values.times import MINUTE

# The log entry that records a step of the clock. It alone may be dated before the one above it.
ENTRY_TYPE = "clock"
# The store's time waits out a step back of up to this, such as NTP makes.
SMALL_STEP = MINUTE


class Reading(msgspec.Struct):
    # The machine's clock, or the database server's.
    clock: int
    # What is added to the clock, while it is behind the log.
    offset: int
    # The time of the last log entry.
    logged: int

    @property
    def has_stepped(self) -> bool:
        """Whether the clock has gone back, or has made up nearly all of its offset."""
        behind = self.logged - self.clock
        return behind > self.offset + SMALL_STEP or (self.offset > 0 and behind * 10 < self.offset)

    @property
    def now(self) -> int:
        return max(self.clock + (0 if self.has_stepped else self.offset), self.logged)
