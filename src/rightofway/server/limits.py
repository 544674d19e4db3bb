"""What one token may ask of one server. docs/server.md lists these for users."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from rightofway.server.replies import HttpError

REQUESTS_PER_SECOND = 1000
BATCH_REQUESTS = 100
CALLS_AT_ONCE = 256
WAITS_AT_ONCE = 256
WAIT_SECONDS = 60
HEADER_SECONDS = 10
BODY_SECONDS = 30
# This limit on pages that may read much of the log is for all tokens together.
LONG_READS_AT_ONCE = 2
_BURST_SECONDS = 2


def _too_many(message: str) -> HttpError:
    cure = "Wait a second, and send it again."
    return HttpError.because(429, "rate_limited", message, cure)


class RateLimit:
    """A bucket for each token, which refills at `per_second`."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._buckets: dict[str, tuple[float, float]] = {}

    def spend(self, token_id: str) -> None:
        now, full = time.monotonic(), self._per_second * _BURST_SECONDS
        level, then = self._buckets.get(token_id, (full, now))
        level = min(full, level + (now - then) * self._per_second)
        if level < 1:
            raise _too_many(f"This token has sent more than {self._per_second} requests a second.")
        self._buckets[token_id] = (level - 1, now)

    def charge(self, token_id: str, more: int) -> None:
        """Charges the rest of a batch. It may overdraw, so that a low rate still admits one."""
        level, then = self._buckets[token_id]
        self._buckets[token_id] = (level - more, then)


class ConcurrencyLimit:
    """Counts what each token has open at once."""

    def __init__(self, most: int, what: str) -> None:
        self._most, self._what = most, what
        self._taken: Counter[str] = Counter()

    @contextmanager
    def take(self, token_id: str) -> Iterator[None]:
        if self._taken[token_id] >= self._most:
            raise _too_many(f"This token already has {self._most} {self._what} open.")
        self._taken[token_id] += 1
        try:
            yield
        finally:
            self._taken[token_id] -= 1
