"""What a limit's period holds, and when it will have room, read from running totals.

An account's money and an action's count are both limited this way. Each row has the total charged
so far, so any period is one subtraction, however long the history.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rightofway.policy.accounts import Limit
from rightofway.store.base import Reader

LAST_ROW = "ORDER BY at DESC, number DESC LIMIT 1"


class Series(NamedTuple):
    """The rows of one running total."""

    # The table with `total_charged`, and the table with the refunds' `spent` and `spent_at`.
    totals: str
    refunds: str
    # The SQL condition that picks the series out of both, and its arguments.
    condition: str
    args: Sequence[str]

    def spent_since(self, reader: Reader, charged: int, start: int) -> int:
        """What was charged from `start` on and not refunded. `charged` is the present total."""
        before, refunded = self._outside(reader, start)
        return charged - before - refunded

    def room_at(
        self, reader: Reader, limit: Limit, charged: int, wanted: int, now: int
    ) -> int | None:
        """The first time at which `wanted` more fits under the limit, if nothing more is spent."""
        if wanted > limit.units:
            return None
        while True:
            start = limit.start(now)
            before, refunded = self._outside(reader, start)
            excess = charged - before - refunded + wanted - limit.units
            if excess <= 0:
                return now
            # There is no room before either the charges or the late entries that have left the
            # period come to half of the excess. Each round moves on to the sooner of those times.
            half, own = (excess + 1) // 2, self.condition
            times = reader.rows(
                f"SELECT (SELECT at FROM {self.totals} WHERE {own} AND at >= ? "
                "AND total_charged >= ? ORDER BY at, number LIMIT 1), "
                "(SELECT min(spent_at) FROM (SELECT spent_at, sum(spent) OVER (ORDER BY spent_at) "
                f"AS gone FROM {self.refunds} WHERE {own} AND spent_at >= ? AND spent > 0) AS late "
                "WHERE gone >= ?)",
                (*self.args, start, before + half, *self.args, start, half),
            )[0]
            now = limit.end(min(time for time in times if time is not None))

    @property
    def outside_sql(self) -> str:
        """The query of `_outside`. Its last argument is the period's start."""
        own = self.condition
        return (
            f"SELECT (SELECT total_charged FROM {self.totals} WHERE {own} AND at < ? {LAST_ROW}), "
            f"(SELECT sum(spent) FROM {self.refunds} WHERE {own} AND spent_at >= ?)"
        )

    def _outside(self, reader: Reader, start: int) -> tuple[int, int]:
        """What was charged before `start`, and what was charged since and has been refunded.

        A payment that was entered late was never charged, and is taken off if it was made since.
        """
        query = self.outside_sql, (*self.args, start, *self.args, start)
        reader.expect(*query)
        before, refunded = reader.row(*query) or (0, 0)
        return int(before or 0), -int(refunded or 0)


class LimitUsage(NamedTuple):
    """How much of a limit is taken."""

    limit: Limit
    spent: int
    held: int
    # Where the figures came from, and the series' total.
    series: Series
    charged: int

    @classmethod
    def read(
        cls, reader: Reader, limit: Limit, series: Series, charged: int, held: int, now: int
    ) -> LimitUsage:
        spent = series.spent_since(reader, charged, limit.start(now))
        return cls(limit, spent, held, series, charged)


def room_at(reader: Reader, wanted: Sequence[tuple[LimitUsage, int]], now: int) -> int | None:
    """When each amount will fit under its limit. None if all fit now, or if one never will.

    What is held counts as if it were spent now.
    """
    if all(use.spent + asked <= use.limit.units for use, asked in wanted):
        return None
    if any(asked > use.limit.units for use, asked in wanted):
        return None
    return max(
        use.series.room_at(reader, use.limit, use.charged, asked + use.held, now)
        or use.limit.end(now)
        for use, asked in wanted
    )
