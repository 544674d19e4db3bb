"""Keeps this process's leases alive, for exactly as long as their blocks run.

A signal can raise just after `__enter__` or on the first instruction of `__exit__`, where no `try`
reaches. But the statement holds the `__exit__` that it looked up for exactly as long as it runs.
"""

from __future__ import annotations

import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from rightofway.values.errors import StoreError
from rightofway.values.times import SECOND

_logger = logging.getLogger("rightofway")
# A lease is renewed this many times in its lifetime, so one missed beat does not lose it.
_BEATS_PER_TTL = 3
# A thread outlasts its last beat by at most this, which spares each short call starting one.
_LINGERS_SECONDS = 5.0


class Renewal:
    """Once started, a renewal calls `renew` until that returns False, or until `stop`.

    `store` is whatever `renew` may block on. Beats on different stores never wait for each other.
    """

    def __init__(self, ttl: int, renew: Callable[[], bool], store: object = None) -> None:
        self.pace(ttl)
        self.renew = renew
        self.next = time.monotonic() + self.seconds
        self._store = store

    def pace(self, ttl: int) -> None:
        self.seconds = ttl / SECOND / _BEATS_PER_TTL

    def start(self) -> None:
        """Starts renewing. Store the renewal first, so that it can be stopped after any signal."""
        key = id(self._store)
        with _lock:
            if key not in _pacemakers:
                _pacemakers[key] = _RenewalThread(key)
            _pacemakers[key].add(self)

    def stop(self) -> None:
        with _lock:
            if (pacemaker := _pacemakers.get(id(self._store))) is not None:
                pacemaker.beats.discard(self)


class _RenewalThread:
    def __init__(self, key: int) -> None:
        self.beats: set[Renewal] = set()
        self._key = key
        self._changed = threading.Condition(_lock)
        self._wakes = time.monotonic() + _LINGERS_SECONDS
        # The thread waits for the lock, and ends if a signal has kept `self` out of `_pacemakers`.
        threading.Thread(target=self._run, daemon=True, name="rightofway").start()

    def add(self, beat: Renewal) -> None:
        if beat.next < self._wakes:
            self._changed.notify()
            self._wakes = beat.next
        self.beats.add(beat)

    def _run(self) -> None:
        while due := self._wait_for_due():
            for beat in due:
                try:
                    if beat in self.beats and not beat.renew():
                        beat.stop()
                except StoreError:
                    pass
                except Exception:
                    # This thread serves the store's other leases too.
                    _logger.exception("A lease could not be renewed.")

    def _wait_for_due(self) -> list[Renewal]:
        """Waits for the renewals that are due. Returns none once the thread has retired."""
        with _lock:
            while (now := time.monotonic()) < self._wakes or self.beats:
                if due := [beat for beat in self.beats if beat.next <= now]:
                    for beat in due:
                        beat.next = now + beat.seconds
                    return due
                planned = self._wakes if self._wakes > now else now + _LINGERS_SECONDS
                self._wakes = min([planned, *(beat.next for beat in self.beats)])
                self._changed.wait(self._wakes - now)
            if _pacemakers.get(self._key) is self:
                del _pacemakers[self._key]
            return []


_lock = threading.RLock()
_pacemakers: dict[int, _RenewalThread] = {}


def _forget_the_parents() -> None:
    """Forgets all renewals in a forked child, which must not keep its parent's leases alive."""
    global _lock
    _lock = threading.RLock()
    _pacemakers.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_the_parents)


Method = TypeVar("Method", bound=Callable[..., Any])

_LOOKED_UP = "looked_up_exit"


class _Ending:
    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, manager: object, kind: type | None = None) -> Callable[..., Any]:
        if manager is None:
            return self._method
        bound = partial(self._method, manager)
        vars(manager)[_LOOKED_UP] = weakref.ref(bound)
        return bound


def ending(method: Method) -> Method:
    """Decorates the `__exit__` and `__aexit__` of a manager that calls `watch`."""
    return cast(Method, _Ending(method))


def watch(manager: object, *, is_async: bool = False) -> Callable[[], bool]:
    """Returns a test of whether the block being entered can still end by itself."""
    statement = vars(manager).pop(_LOOKED_UP, None)
    if statement is None or statement() is None:
        # An `ExitStack` has no statement, and holds the manager instead.
        owner = weakref.ref(manager)
        return lambda: owner() is not None
    if not is_async:
        return lambda: statement() is not None
    import asyncio

    loop = asyncio.get_running_loop()
    return lambda: statement() is not None and not loop.is_closed()
