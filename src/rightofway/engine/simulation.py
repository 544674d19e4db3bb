"""A throwaway store with a clock that requests can set. Its answers are the same on every run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from rightofway.engine import activation
from rightofway.engine.core import Engine
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import FullDecision, invalid
from rightofway.state import tickets
from rightofway.store.base import Store
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import check_datetimes, format_time, parse_duration, parse_time

START = parse_time("2030-01-01T00:00:00Z")
_END = parse_time("9000-01-01T00:00:00Z")


class Simulation(Engine):
    simulated = True

    def __init__(self, policy: Policy, store: Store | None = None, start: int = START) -> None:
        store = store or SqliteStore(None)
        store.simulated_now = self.now = start
        super().__init__(
            store, activation.adopt(store, policy.source, policy.document.file, policy)
        )
        self.store_id = "simulation"
        self._keys_made = 0

    def submit(self, sent: object) -> FullDecision:
        if isinstance(sent, Mapping) and ("at" in sent or "after" in sent):
            sent = dict(sent)
            try:
                check_datetimes(sent)
                self.set_clock(self._time_of(sent.pop("at", None), sent.pop("after", None)))
            except InvalidValueError as error:
                decision = invalid(str(error))
                decision.policy_version = self.policy.version
                return FullDecision.of(decision)
        return super().submit(sent)

    def _time_of(self, at: Any, after: Any) -> int:
        if at is not None and after is not None:
            raise InvalidValueError("Give one of `at` and `after`, not both.")
        return self.now + parse_duration(after or 0) if at is None else parse_time(str(at))

    def set_clock(self, now: int) -> None:
        if not self.now <= now <= _END:
            raise InvalidValueError(
                f"The clock is at {format_time(self.now)}, and only goes forward, to the year 9000."
            )
        self.store.simulated_now = self.now = now

    def advance(self, length: int) -> None:
        """Moves the clock forward, and applies the deadlines that it passes."""
        self.set_clock(self.now + length)
        self.settle()

    def next_deadline(self) -> int:
        """The next time at which anything can change with no request."""
        with self.store.reading() as reader:
            due = tickets.due_by(reader, _END, 1)
        return due[0][0] if due else _END

    def new_key(self) -> str:
        self._keys_made += 1
        return f"~{self._keys_made}"

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
