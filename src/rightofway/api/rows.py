"""A row of the user's: loading it, saving to it, and giving its values back in its own types."""

from __future__ import annotations

import inspect
import logging
import os
import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from rightofway.api.plans import Identity, Plan, Result, RunFunction, Send, Transport, send
from rightofway.api.refusals import LeaseLost, Lost, refusal
from rightofway.api.waits import Wait
from rightofway.protocol.decisions import FullDecision, answer
from rightofway.protocol.records import OUTSIDE, TURN_KEPT, UNSAVED
from rightofway.values.errors import InvalidValueError, RightOfWayError
from rightofway.values.json_values import is_number, same, to_json_value
from rightofway.values.text import listing, quote
from rightofway.values.times import SECOND, parse_duration

# Returns the row's fields, or None if there is no row yet.
Load = Callable[[], Any]
# Writes these fields to the row. Returns False or 0 if its condition failed and it wrote nothing.
Save = Callable[[dict[str, Any]], object]

_TURN_WAIT = "60s"
_RENEW_SECONDS = TURN_KEPT / SECOND / 5
_SAVE_TRIES = 10
_logger = logging.getLogger("rightofway")


class UserRow:
    """One edit's dealings with a row. It loads and saves only inside `in_turn`."""

    def __init__(
        self,
        transport: Transport,
        identity: Identity,
        resource: str,
        load: Load,
        save: Save,
        terms: Mapping[str, Any],
    ) -> None:
        self._transport, self._load, self._save = transport, load, save
        facts = {name: terms.get(name) for name in ("channel", "params", "observation")}
        self._request = partial(identity.request, "sync", resource=resource, **facts)
        self._is_dry_run = bool(terms.get("dry_run"))
        self._turn: str | None = None
        # The latest load, as JSON values. A field that has gone from the row is null.
        self._loaded: dict[str, Any] = {}
        # Field -> its latest loaded value that was not null, and the value that the block gave it.
        self._examples: dict[str, Any] = {}
        self._assigned: Mapping[str, Any] = {}
        # What the block was given, as JSON values.
        self._shown: dict[str, Any] = {}
        # The fields whose decided values gave way to an outside change.
        self.overruled: set[str] = set()

    def in_turn(self, work: Plan[Result]) -> Plan[Result]:
        """Runs `work` while no other caller loads or saves this row."""
        turn = os.urandom(12).hex()
        take = self._request(turn=turn, take=True)
        ended = threading.Event()
        self._turn = turn
        try:
            taken = yield from Wait(_TURN_WAIT, self._transport.timer).poll(
                (yield Send(take)), lambda decision: decision.rule == "held", lambda _: send(take)
            )
            if taken.refused:
                self._turn = None
                raise refusal(taken)
            renewal = self._request(turn=turn)
            threading.Thread(target=self._renew, args=(renewal, ended), daemon=True).start()
            return (yield from work)
        except GeneratorExit:
            # A plan that is being collected can send nothing, so its turn runs out.
            self._turn = None
            raise
        finally:
            ended.set()
            if self._turn is not None:
                with suppress(RightOfWayError):
                    yield Send(self._request(turn=turn, release=True))

    def _renew(self, renewal: Mapping[str, Any], ended: threading.Event) -> None:
        while not ended.wait(_RENEW_SECONDS):
            # The next step of the turn reports a store that stays out of reach.
            with suppress(RightOfWayError):
                self._transport.submit(renewal)

    def _sync(self, **fields: Any) -> Plan[FullDecision]:
        decision = FullDecision.of((yield Send(self._request(turn=self._turn, **fields))))
        if decision.refused:
            raise LeaseLost(decision) if decision.status == "lost" else refusal(decision)
        if fields.get("release"):
            self._turn = None
        self.overruled.update(_fields(decision, OUTSIDE))
        return decision

    def load(self, **flags: bool) -> Plan[FullDecision]:
        """Loads the row, and has the record take in what has changed."""
        found = yield from _call("load", self._load)
        if found is not None and not hasattr(found, "keys"):
            raise InvalidValueError(
                f"`load` returned a {type(found).__name__}. Return a mapping of the row's fields."
            )
        row = {} if found is None else dict(found)
        self._loaded = dict.fromkeys(self._loaded) | _as_json(row)
        self._examples |= {name: value for name, value in row.items() if value is not None}
        absent = sorted(self._loaded.keys() - row.keys()) or None
        return (yield from self._sync(values=self._loaded, absent=absent, **flags))

    def values(self, read: FullDecision) -> dict[str, Any]:
        """The row as it will be once all that has been decided is saved."""
        return self._typed(read, [*self._loaded, *_fields(read, UNSAVED)])

    def changes(self, read: Mapping[str, Any], draft: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that a block changed, as JSON values, spelt as the row would spell them."""
        self._assigned = draft
        self._shown = before = _as_json(read)
        sent = _as_json({name: self._like(name, item) for name, item in _as_json(draft).items()})
        changed = {name: item for name, item in sent.items() if not same(item, before.get(name))}
        self._loaded = dict.fromkeys(changed) | self._loaded
        return changed

    def base_for(self, changed: Collection[str], read: FullDecision, latest: FullDecision) -> int:
        """The revision that holds what the block saw of the fields that it changed.

        A field that had gone from the row was still in the revision read, and only the load
        before the merge has cleared it. Measured from that old value, a `sum` would be wrong.
        """
        was, now = read.values or {}, latest.values or {}
        if all(name in self._shown or name not in was for name in changed):
            return read.revision or 0
        if all(same(now.get(name), self._shown.get(name)) for name in changed):
            return latest.revision or 0
        message = f"Fields of {read.resource} were both removed and changed since it was read."
        cure = "Nothing was written. Make the edit again."
        raise Lost(answer("lost", "stale_base", message, cure, resource=read.resource))

    def catch_up(self, own: Collection[str] = ()) -> Plan[FullDecision]:
        yield from self.load()
        return (yield from self.save(own))

    def save(self, own: Collection[str] = ()) -> Plan[FullDecision]:
        """Saves whatever the record holds and the row lacks. A load must come before it.

        If that fails, the `own` fields are tried alone, so that an earlier value which the row
        refuses holds up no other edit.
        """
        skip: list[str] | None = None
        for _ in range(_SAVE_TRIES):
            due = yield from self._sync(
                saving=sorted(self._loaded), skip=skip, dry_run=self._is_dry_run
            )
            changes = self._typed(due, _fields(due, UNSAVED))
            if self._is_dry_run or not changes:
                return due
            self._loaded = dict.fromkeys(changes) | self._loaded
            try:
                outcome = yield from _call("save", partial(self._save, changes))
            except Exception as error:
                earlier, is_loaded = sorted(changes.keys() - set(own)), False
                # Loading now shows whether the save landed, before anyone else changes the row.
                with suppress(Exception):
                    yield from self.load()
                    is_loaded = True
                if skip or not (is_loaded and 0 < len(earlier) < len(changes)):
                    error.add_note(_unsaved(due, sorted(changes)))
                    raise
                _logger.warning("`save` raised %r. %s", error, _unsaved(due, earlier))
                skip = earlier
                continue
            # A count of no rows says the same as False.
            if not (isinstance(outcome, int) and outcome == 0):
                return (yield from self.load(saved=True, release=True))
            yield from self.load(saved=False)
        message = f"`save` returned False {_SAVE_TRIES} times, so {due.resource} is not saved yet."
        cure = "Check its condition, then call `sync`. Do not make the change again."
        raise Lost(answer("lost", UNSAVED, message, cure, resource=due.resource))

    def _typed(self, decision: FullDecision, names: Iterable[str]) -> dict[str, Any]:
        return {name: self._like(name, (decision.values or {}).get(name)) for name in names}

    def _like(self, name: str, value: Any) -> Any:
        return _like(value, [self._examples.get(name), self._assigned.get(name)])


def _fields(decision: FullDecision, rule: str) -> list[str]:
    return [name for name, each in (decision.fields or {}).items() if each.rule == rule]


def _unsaved(due: FullDecision, names: list[str]) -> str:
    return (
        f"The change to {listing(names)} of {due.resource} is decided, and each edit tries to save "
        "it. If the row can never take it, set it back in an edit."
    )


def _call(name: str, function: Callable[[], Any]) -> Plan[Any]:
    result = yield RunFunction(function)
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidValueError(f"`{name}` is async. Use `async with`, or an async handle.")
    return result


def _as_json(row: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, value in row.items():
        try:
            values[name] = to_json_value(value)
        except InvalidValueError as error:
            raise InvalidValueError(f"The row's field {quote(name)}: {error}") from None
    return values


def _like(value: Any, examples: list[Any]) -> Any:
    """A JSON value, in the type of the first example that can hold it."""
    examples = [each for each in examples if each is not None]
    if value is None:
        return None
    if isinstance(value, dict | list):
        return _container_like(value, examples)
    for example in examples:
        kind = type(example)
        with suppress(ValueError, TypeError):
            if kind in (int, float, Decimal) and isinstance(value, int | Decimal):
                if kind is not int or value == int(value):
                    return kind(value)
            elif kind is timedelta and not is_number(value) and "P" not in value:
                return timedelta(microseconds=parse_duration(value))
            else:
                return msgspec.convert(value, kind)
    # Every database driver takes a float, and not all take a `Decimal`.
    is_float = isinstance(value, Decimal) and Decimal(repr(float(value))) == value
    return float(value) if is_float else value


def _container_like(value: dict[str, Any] | list[Any], examples: list[Any]) -> Any:
    for example in examples:
        if same(value, to_json_value(example)):
            return deepcopy(example)
    if isinstance(value, dict):
        mappings = [each for each in examples if isinstance(each, Mapping)]
        return {k: _like(v, [each.get(k) for each in mappings]) for k, v in value.items()}
    lists = [each for each in examples if isinstance(each, list | tuple | set | frozenset)]
    # Items that are unchanged keep their own types, which can differ within one list.
    known = {repr(to_json_value(item)): item for each in reversed(lists) for item in each}
    firsts = [next(iter(each), None) for each in lists]
    items = [deepcopy(known[repr(v)]) if repr(v) in known else _like(v, firsts) for v in value]
    return type(lists[0])(items) if lists and type(lists[0]) in (tuple, set, frozenset) else items
