"""Starts an engine on a store, or for a draft, on a store that its first write will make."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import partial

from rightofway.engine import activation
from rightofway.engine.activation import Active
from rightofway.engine.core import Engine, Notifier, Result
from rightofway.engine.session import Session
from rightofway.policy.model import Policy
from rightofway.store.base import Lock, Store
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import MissingStoreError


def start(
    store: Store, notifier: Notifier, source: str, file: str, parsed: Policy | None = None
) -> Engine:
    """Offers the store the policy, and returns an engine. Closes the store if that fails."""
    engine_under = partial(Engine, store, notifier=notifier)
    try:
        active = activation.adopt(
            store, source, file, parsed, settle=lambda earlier: engine_under(earlier).settle()
        )
        return engine_under(active)
    except BaseException:
        store.close()
        raise


class AwaitingEngine(Engine):
    """An engine whose store could not be reached. Each use tries again, or raises `StoreError`."""

    _store: Store

    def __init__(self, policy: Policy, store_id: str, connect: Callable[[], Engine]) -> None:
        """`policy` and `store_id` are those last read from the store."""
        self._connect: Callable[[], Engine] | None = connect
        self._connecting = threading.Lock()
        super().__init__(SqliteStore(None), Active(0, policy))
        self.store_id = store_id

    @property
    def store(self) -> Store:
        with self._connecting:
            if self._connect is not None:
                real = self._connect()
                self._store.close()
                self._store, self.store_id, self._connect = real.store, real.store_id, None
                self.active, self.notifier = real.active, real.notifier
        return self._store

    @store.setter
    def store(self, store: Store) -> None:
        self._store = store

    def close(self) -> None:
        with self._connecting:
            self._connect = None
        super().close()


class _NeedsStore(Exception):  # noqa: N818 - a signal to `DraftEngine`, not a fault
    """The work changes something. Roll back, make the store, and start again."""


class DraftEngine(Engine):
    """Until the store exists, reads are answered by an empty one in memory."""

    def __init__(
        self, draft: Policy, file: str, location: str, reach: Callable[[bool], Store]
    ) -> None:
        """`reach` opens the store, and is told whether it may make it."""
        self._draft, self._file, self._reach = draft, file, reach
        self._switching = threading.Lock()
        self._is_closed = False
        empty = SqliteStore(None)
        empty.location = location
        self._stand_in = Engine(empty, self._adopt(empty))
        super().__init__(empty, self._stand_in.active)

    @property
    def store(self) -> Store:
        """Looks for the real store on each use, since another process may make it at any time."""
        self._switch(make=False)
        return self._store

    @store.setter
    def store(self, store: Store) -> None:
        self._store = store

    def transact(self, work: Callable[[Session], Result], locks: Iterable[Lock] = ()) -> Result:
        if self.store is self._stand_in.store:
            try:
                return self._stand_in.transact(partial(_only_reading, work), locks)
            except _NeedsStore:
                self._switch(make=True)
        return super().transact(work, locks)

    def close(self) -> None:
        with self._switching:
            self._is_closed = True
        self._stand_in.close()
        super().close()

    def _switch(self, *, make: bool) -> None:
        if self._store is not self._stand_in.store:
            return
        with self._switching:
            if self._is_closed or self._store is not self._stand_in.store:
                return
            try:
                store = self._reach(make)
            except MissingStoreError:
                if make:
                    raise
                return
            with store.reading() as reader:
                active = activation.stored(reader)
            # A policy that the store already holds came later than this draft, and decides.
            self.active = active or self._adopt(store)
            self.store_id, self._store = store.id, store

    def _adopt(self, store: Store) -> Active:
        return activation.adopt(store, self._draft.source, self._file, self._draft)


def _only_reading(work: Callable[[Session], Result], session: Session) -> Result:
    before = session.tx.row("SELECT total_changes()")
    result = work(session)
    if session.entries or session.tx.row("SELECT total_changes()") != before:
        raise _NeedsStore
    return result
