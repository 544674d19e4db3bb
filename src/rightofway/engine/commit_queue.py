"""The queue in which the threads, tasks and HTTP calls of one process come to share a commit.

A thread that finds the queue idle commits its own request. Only the queue's workers commit for
others, so a signal or a cancellation never interrupts any request but its own caller's.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from rightofway.engine.jobs import Call

# The size of a group bounds how long one transaction keeps others from what it has locked.
GROUP_REQUESTS = 128
# The next group sets out after this long, in case the one ahead waits for a lock of its own.
_PATIENCE_SECONDS = 0.1
_IDLE_SECONDS = 1.0

# Gives each of the calls its outcomes.
Commit = Callable[[Sequence[Call]], None]


class CommitQueue:
    """Sends the calls that arrive during one commit to the store together, in the next."""

    def __init__(self, *, is_concurrent: bool) -> None:
        """A concurrent store gets two groups at once, so that one works while the other travels.

        It also gets spare workers, to go past groups that wait for a lock.
        """
        self._most_turns, self._most_workers = (2, 5) if is_concurrent else (1, 1)
        self.reset()
        _queues.add(self)

    def reset(self) -> None:
        """Empties the queue. A forked child has none of the threads that waited or worked in it."""
        self._waiting: SimpleQueue[tuple[Call, Commit] | None] = SimpleQueue()
        # Turns only make calls wait for each other. The store's own locks keep them apart.
        self._turns = [threading.Lock() for _ in range(self._most_turns)]
        self._is_gathering = False
        self._gatherer = threading.Lock()
        # Each worker holds one seat for as long as it lives.
        self._seats = [threading.Lock() for _ in range(self._most_workers)]

    def try_alone(self, call: Call, commit: Commit) -> bool:
        """Commits the call on this thread, and returns True, unless others are ahead of it."""
        if self._is_gathering or not self._waiting.empty() or (turn := self._free_turn()) is None:
            return False
        try:
            commit([call])
        finally:
            turn.release()
        return True

    def add(self, call: Call, commit: Commit) -> None:
        """Has a worker commit the call, and then call its `notify`."""
        self._waiting.put((call, commit))
        try:
            for seat in self._seats:
                if not seat.locked():
                    threading.Thread(
                        target=self._work, args=(seat,), name="rightofway-commit", daemon=True
                    ).start()
        except RuntimeError:
            # No thread can start once the interpreter is ending, even with an outcome to store.
            while self._commit_next(0):
                pass

    def wait_for(self, call: Call, commit: Commit) -> None:
        """Has a worker commit the call, and blocks until it has."""
        done = threading.Lock()
        done.acquire()
        call.notify = done.release
        try:
            self.add(call, commit)
            done.acquire()
        except BaseException:
            # Whatever the caller does about a signal must come after a request that has begun.
            if not call.cancel() and not call.is_done:
                done.acquire()
            raise

    def dismiss(self) -> None:
        """Ends the workers, once they have answered the calls that are waiting."""
        for seat in self._seats:
            if seat.locked():
                self._waiting.put(None)

    def _work(self, seat: threading.Lock) -> None:
        while seat.acquire(False):
            try:
                while self._commit_next(_IDLE_SECONDS):
                    pass
            finally:
                seat.release()
            # A call that came just before the seat was free has started no worker.
            if self._waiting.empty():
                return

    def _commit_next(self, idle_seconds: float) -> bool:
        """Commits one group. Returns False if no call came in time."""
        with self._gatherer:
            try:
                first = self._waiting.get(timeout=idle_seconds)
            except Empty:
                return False
            if first is None:
                return False
            self._is_gathering = True
            turn = self._take_turn()
            calls, commit = self._gather(first[0]), first[1]
            self._is_gathering = False
        try:
            commit(calls)
        except BaseException as error:
            fault = error if isinstance(error, Exception) else RuntimeError(repr(error))
            for call in calls:
                call.fail(fault)
        finally:
            turn.release()
        for call in calls:
            call.is_done = True
            # The event loop of an async caller may have closed.
            with suppress(RuntimeError):
                call.notify()
        return True

    def _free_turn(self) -> threading.Lock | None:
        for turn in self._turns:
            if turn.acquire(False):
                return turn
        return None

    def _take_turn(self) -> threading.Lock:
        """Waits for the turn that was taken longest ago, and replaces it if it is not given up."""
        if (turn := self._free_turn()) is not None:
            others = [each for each in self._turns if each is not turn]
        else:
            turn, *others = self._turns
            if not turn.acquire(timeout=_PATIENCE_SECONDS):
                turn = threading.Lock()
                turn.acquire()
        self._turns = [*others, turn]
        return turn

    def _gather(self, first: Call) -> list[Call]:
        calls, size = [first], len(first.tasks)
        while size < GROUP_REQUESTS and not self._waiting.empty():
            if (later := self._waiting.get()) is None:
                self._waiting.put(None)
                break
            calls.append(later[0])
            size += len(later[0].tasks)
        return calls


_queues: weakref.WeakSet[CommitQueue] = weakref.WeakSet()


def _after_fork_in_child() -> None:
    for queue in _queues:
        queue.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
