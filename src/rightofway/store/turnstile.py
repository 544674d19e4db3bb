"""A fair lock between processes, with a time-out.

SQLite's busy handler sleeps and polls, so a busy process can starve the rest for seconds. Here a
process blocks on the gate, then on the write lock, then frees the gate: one that has just
committed must queue behind whoever stands in the gate. The kernel frees both if a holder dies.
"""

from __future__ import annotations

import os
import sys
import threading
from pathlib import Path

if sys.platform == "win32":
    LOCK_EX = LOCK_NB = LOCK_UN = 0

    def flock(fd: int, operation: int, /) -> None:
        """Without flock, SQLite's busy handler does the queueing."""

else:
    from fcntl import LOCK_EX, LOCK_NB, LOCK_UN, flock


class FairFileLock:
    """One thread at a time may use it."""

    def __init__(self, gate: Path, write: Path) -> None:
        self._gate = os.open(gate, os.O_RDWR | os.O_CREAT, 0o600)
        self._write = os.open(write, os.O_RDWR | os.O_CREAT, 0o600)
        # `flock` cannot time out, so a thread blocks in it and the caller waits on that thread.
        # Entered by its lock: a signal can raise part-way into a `Condition`, and leave it held.
        self._lock = threading.RLock()
        self._state = threading.Condition(self._lock)
        self._waiter: threading.Thread | None = None
        self._queued = False
        self._wanted = False
        self._closed = False
        self._fault: OSError | None = None

    def acquire(self, seconds: float) -> bool:
        """If it raises, call `abandon`."""
        if not self._queued and self._pass(LOCK_EX | LOCK_NB):
            return True
        with self._lock:
            if self._waiter is None or not self._waiter.is_alive():
                self._waiter = threading.Thread(target=self._queue, daemon=True)
                self._waiter.start()
            self._queued = self._wanted = True
            self._state.notify_all()
            passed = self._state.wait_for(lambda: not self._queued, seconds)
            self._wanted = False
            fault, self._fault = self._fault, None
            if fault is not None:
                raise fault
            return passed

    def release(self) -> None:
        flock(self._write, LOCK_UN)

    def abandon(self) -> None:
        """Gives up whatever it has or waits for, wherever it was interrupted."""
        with self._lock:
            self._wanted = False
            self.release()
            if self._queued:
                self._state.notify_all()
            else:
                flock(self._gate, LOCK_UN)

    def _pass(self, mode: int) -> bool:
        try:
            flock(self._gate, mode)
        except BlockingIOError:
            return False
        try:
            flock(self._write, mode)
        except BlockingIOError:
            return False
        finally:
            flock(self._gate, LOCK_UN)
        return True

    def _queue(self) -> None:
        while True:
            with self._lock:
                self._state.wait_for(lambda: self._queued or self._closed)
                if self._waiter is not threading.current_thread():
                    return
                if self._closed:
                    self._close_files()
                    return
            try:
                self._pass(LOCK_EX)
            except OSError as error:
                self._fault = error
            with self._lock:
                if not self._wanted:
                    self.release()
                self._queued = False
                self._state.notify_all()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._waiter is None:
                self._close_files()
            self._state.notify_all()

    def disown(self) -> None:
        """In a forked child, whose copies of the files would keep the parent's locks alive."""
        self._close_files()

    def _close_files(self) -> None:
        os.close(self._gate)
        os.close(self._write)
