"""One background thread that keeps this process's leases alive."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable

from rightofway.values.errors import StoreError
from rightofway.values.times import SECOND

_logger = logging.getLogger("rightofway")
# A lease is renewed this many times in its lifetime, so one missed beat does not lose it.
_BEATS_PER_TTL = 3


class Beat:
    """Once started, it calls `renew` until that returns False, or until `stop`."""

    def __init__(self, ttl: int, renew: Callable[[], bool]) -> None:
        self.seconds = ttl / SECOND / _BEATS_PER_TTL
        self.renew = renew
        self.next = time.monotonic() + self.seconds

    def start(self) -> None:
        """Keep it first, so that it can be stopped wherever a signal raises."""
        _pacemaker.add(self)

    def stop(self) -> None:
        _pacemaker.remove(self)


class _Pacemaker:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        """A forked child has no thread, and must not keep its parent's leases alive."""
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._beats: set[Beat] = set()
        self._wakes: float | None = None
        self._thread: threading.Thread | None = None

    def add(self, beat: Beat) -> None:
        with self._lock:
            self._beats.add(beat)
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, daemon=True, name="rightofway")
                self._thread.start()
            elif self._wakes is None or beat.next < self._wakes:
                self._wakes = beat.next
                self._changed.notify()

    def remove(self, beat: Beat) -> None:
        with self._lock:
            self._beats.discard(beat)

    def _run(self) -> None:
        while True:
            for beat in self._wait_for_due():
                try:
                    is_alive = beat not in self._beats or beat.renew()
                except StoreError:
                    is_alive = True
                except Exception:
                    # This one thread serves every lease in the process.
                    _logger.exception("A lease could not be renewed.")
                    is_alive = True
                if not is_alive:
                    self.remove(beat)

    def _wait_for_due(self) -> list[Beat]:
        with self._lock:
            while True:
                now = time.monotonic()
                if due := [beat for beat in self._beats if beat.next <= now]:
                    for beat in due:
                        beat.next = now + beat.seconds
                    return due
                # Sleeping on towards a beat that has stopped spares each short call a wake-up.
                planned = [self._wakes] if self._wakes is not None and self._wakes > now else []
                self._wakes = min([*planned, *(beat.next for beat in self._beats)], default=None)
                self._changed.wait(None if self._wakes is None else self._wakes - now)


_pacemaker = _Pacemaker()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pacemaker.reset)
