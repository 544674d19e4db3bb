"""Finds log entries, and the policy that was active at each. Everything here streams."""

from __future__ import annotations

import re
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from itertools import islice, takewhile
from typing import Any, NamedTuple, TypeVar

import msgspec

from rightofway.audit import search_terms
from rightofway.engine import activation
from rightofway.engine.core import Engine
from rightofway.policy.model import Policy
from rightofway.protocol.base import KeyedRequest
from rightofway.protocol.decoder import OPS
from rightofway.state import abridgement, log_entries, tickets
from rightofway.state.tickets import Ticket
from rightofway.store import log
from rightofway.store.base import Store
from rightofway.store.log import Entry
from rightofway.values import names
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import decoder, to_json
from rightofway.values.text import quote
from rightofway.values.times import SECOND, parse_duration, parse_time

# An entry as `state.log_entries.view` shows it.
Shown = dict[str, Any]
Item = TypeVar("Item")
# Wraps the entries that a long job reads, given how many there are, to show its progress.
Track = Callable[[Iterable[Entry], int], Iterable[Entry]]

_read_body: Callable[[str], dict[str, Any]] = decoder(dict[str, Any]).decode
# The events that a review outlives. Any other ends it.
STILL_OPEN = ("opened", "reminder", "escalated", "rescheduled", "signed")

# Characters that neither JSON nor a glob gives another spelling or meaning.
_PLAIN_WORD = re.compile(r"[A-Za-z0-9_:-]+")
_PAGE = 64
_FILINGS_KEPT = 1000
_POLL_SECONDS = 0.25


class Query(NamedTuple):
    """A filter on the log. An entry must meet every field that is set. Text fields are globs."""

    resource: str | None = None
    id: str | None = None
    # The author of the request, or whoever sent the one that caused the entry.
    agent: str | None = None
    person: str | None = None
    type: str | None = None
    outcome: str | None = None
    rule: str | None = None
    account: str | None = None
    policy_version: int | None = None
    # When the entry took effect: from `since`, and before `until`.
    since: int | None = None
    until: int | None = None
    # A sequence number.
    after: int = 0
    # Words, amounts, dates and times, each of which must be somewhere in the entry.
    text: str | None = None
    # The name of a field that the entry has, at any depth.
    field: str | None = None


def untracked(found: Iterable[Entry], total: int) -> Iterable[Entry]:
    return found


def length(store: Store) -> int:
    with store.reading() as reader:
        return log.length(reader)


def whole_log(store: Store, track: Track = untracked, end: int | None = None) -> Iterable[Entry]:
    """The log up to `end`, or as it is now, so that a job ends however busy the store is."""
    total = length(store) if end is None else end
    return track(takewhile(lambda entry: entry.seq <= total, log.stream(store)), total)


def view(entry: Entry) -> Shown:
    try:
        return log_entries.view(entry)
    except (msgspec.DecodeError, AttributeError, KeyError, TypeError):
        raise _unreadable(entry) from None


def body_of(entry: Entry) -> dict[str, Any]:
    """An entry's decoded body, which is cheaper than a `view` for a job that reads many."""
    try:
        return abridgement.restore(_read_body(entry.body))
    except (msgspec.DecodeError, AttributeError, KeyError, TypeError):
        raise _unreadable(entry) from None


def _unreadable(entry: Entry) -> StoreError:
    return StoreError(f"Entry {entry.seq} of the log cannot be read. Run `rightofway log verify`.")


def reviews_of(shown: Shown) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = shown.get("reviews", [])
    return found


def is_filing(shown: Shown) -> bool:
    """Whether the entry holds the request that it is about, and not a follow-up to it."""
    return "request" in shown and issubclass(OPS[shown["request"]["op"]], KeyedRequest)


def facts_of(shown: Shown) -> dict[str, Any] | None:
    """An entry's facts, with the params that the journal keeps only in its request."""
    facts: dict[str, Any] | None = shown.get("facts")
    params = shown["request"].get("params") if is_filing(shown) else None
    return {**facts, "action.params": params} if facts and params else facts


def resources_of(shown: Shown) -> list[str]:
    request, decision = shown.get("request", {}), shown.get("decision", {})
    named = [shown.get("resource"), request.get("resource")]
    named += [*decision.get("resources", ()), *(request.get("resources") or ())]
    return [each for each in dict.fromkeys(named) if each is not None]


def search(engine: Engine, query: Query) -> Iterator[Shown]:
    """The matching entries, oldest first."""
    query, subject = _by_index(engine, query)
    for entry in log.stream(engine.store, query.after, subject):
        if shown := _match(engine, query, entry):
            yield shown


def latest(
    engine: Engine, query: Query, before: int, count: int, most_read: int
) -> tuple[list[Shown], int | None]:
    """Up to `count` matches before an entry, newest first, and the `before` of the next page.

    It reads at most `most_read` entries, so a page can be short and still have a next.
    """
    query, subject = _by_index(engine, query)
    found: list[Shown] = []
    for read, entry in enumerate(log.stream_back(engine.store, before, subject)):
        if entry.seq <= query.after:
            break
        shown = _match(engine, query, entry)
        if read == most_read or (shown and len(found) == count):
            return found, entry.seq + 1
        found += [shown] if shown else []
    return found, None


def _by_index(engine: Engine, query: Query) -> tuple[Query, str | None]:
    """Splits a query into the resource to look up by index, if any, and the rest to match."""
    resource = query.resource and engine.canonical_name(query.resource)
    subject = None if resource is None or names.is_glob(resource) else resource
    return query._replace(resource=None if subject else resource), subject


def _match(engine: Engine, query: Query, entry: Entry) -> Shown | None:
    if not _envelope_matches(query, entry) or not _may_match(query, entry.body):
        return None
    shown = None
    if '"resource' not in entry.body:
        shown = view(entry)
        # Some follow-ups are logged with the id of their request, and not with its resource.
        if (ticket := _ticket_of(engine, shown)) and (about := ticket.request.filed_under):
            shown["resource"] = about
            entry = entry._replace(body=f"{abridgement.full_text(entry.body)}\n{to_json(about)}")
    if query.text is not None and not search_terms.matches(query.text, entry):
        return None
    shown = shown or view(entry)
    return shown if _body_matches(query, shown) else None


def _ticket_of(engine: Engine, shown: Shown) -> Ticket | None:
    if "id" not in shown:
        return None
    with engine.store.reading() as reader:
        return tickets.find(reader, shown["id"])


def with_payments(engine: Engine, found: Iterable[list[Shown]]) -> Iterator[list[Shown]]:
    """Gives each entry about a payment its `payee` and `reservation`, which only some repeat."""
    # A key can be used again for another payee, so its last filing is asked before its ticket.
    filed: dict[str, str | None] = {}
    for page in found:
        for shown in page:
            if "id" not in shown:
                continue
            if is_filing(shown):
                filed[shown["id"]] = shown["request"].get("payee")
                if len(filed) > _FILINGS_KEPT:
                    del filed[next(iter(filed))]
            if shown["id"] in filed and shown["type"] != "reverse":
                shown["payee"] = filed[shown["id"]]
            elif "amount" in shown and (ticket := _ticket_of(engine, shown)):
                shown["payee"] = getattr(ticket.request, "payee", None)
                if shown["type"] == "reverse":
                    shown.setdefault("reservation", ticket.decision.reservation)
        yield page


def _envelope_matches(query: Query, entry: Entry) -> bool:
    return (
        query.policy_version in (None, entry.policy_version)
        and (query.since is None or entry.effective >= query.since)
        and (query.until is None or entry.effective < query.until)
        and (query.type is None or names.matches(entry.type, query.type))
    )


def _may_match(query: Query, body: str) -> bool:
    """Rules most entries out by their text, which costs far less than decoding them."""
    return (query.field is None or f'"{query.field}"' in body) and (
        query.id is None or all(word in body for word in _PLAIN_WORD.findall(query.id))
    )


def _body_matches(query: Query, shown: Shown) -> bool:
    def has(glob: str, *texts: str | None) -> bool:
        return any(text is not None and names.matches(text, glob) for text in texts)

    for field in ("id", "outcome", "rule", "account", "agent", "person"):
        if (glob := getattr(query, field)) is not None:
            if not has(glob, shown.get(field), _sent(shown, field)):
                return False
    return query.resource is None or has(query.resource, *resources_of(shown))


def _sent(shown: Shown, field: str) -> str | None:
    return shown.get("request", {}).get(field) if field in ("agent", "person", "account") else None


def pages(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while page := list(islice(rest, _PAGE)):
        yield page


def follow(engine: Engine, query: Query) -> Iterator[list[Shown]]:
    """Yields pages of matching entries for ever, and applies deadlines as they pass."""
    while True:
        engine.settle()
        end = length(engine.store)
        for page in pages(search(engine, query)):
            end = max(end, page[-1]["seq"])
            yield page
        query = query._replace(after=max(end, query.after))
        time.sleep(_POLL_SECONDS)


def before_last(engine: Engine, query: Query, count: int) -> int:
    """The `after` that leaves the last `count` matching entries."""
    if query == Query():
        return max(length(engine.store) - count, 0)
    latest = deque((shown["seq"] for shown in search(engine, query)), maxlen=count + 1)
    return int(latest[0]) if len(latest) > count else query.after


def parse_moment(text: str, *, needs_offset: bool = False) -> int:
    """Reads a date or a time, which is in UTC unless it has an offset, or how long ago."""
    text = text.strip()
    if re.match(r"\d{4}-", text):
        is_utc = not needs_offset or len(text) <= len("2030-01-31") or text.endswith(" UTC")
        return parse_time(text.removesuffix(" UTC"), "UTC" if is_utc else None)
    if not re.fullmatch(r"\d.*[wdhms]", text):
        raise InvalidValueError(
            f"{quote(text)} is not a time. Write 2030-01-31, 2030-01-31T08:00:00Z, or how long "
            "ago, such as 7d."
        )
    return int(time.time() * SECOND) - parse_duration(text)


def merged_by(shown: Shown) -> list[str]:
    """The rules that settled those of an update's fields that met another writer's."""
    fields = shown.get("decision", {}).get("fields", {}).values() if "request" in shown else ()
    settled = (field["rule"] for field in fields if field["status"] in ("done", "lost"))
    return [rule for rule in settled if rule not in ("unopposed", "approved")]


def is_conflict(shown: Shown) -> bool:
    return bool(
        shown.get("against")
        or shown.get("outcome") == "lost"
        or merged_by(shown)
        or any(each["type"] == "tie" and each["event"] == "opened" for each in reviews_of(shown))
    )


class Versions:
    def __init__(self, store: Store) -> None:
        adoptions = [e for e in log.stream(store, subject="policy") if e.type == "policy"]
        if not adoptions:
            raise StoreError("The log names no policy. Run `rightofway log verify`.")
        self.began = adoptions[0].at
        self._seqs = [entry.seq for entry in adoptions]
        self._adoptions = [body_of(entry) for entry in adoptions]
        self._load = lru_cache(maxsize=16)(partial(activation.at_revision, store))

    def _adoption(self, seq: int) -> dict[str, object]:
        return self._adoptions[max(bisect_right(self._seqs, seq) - 1, 0)]

    def at(self, seq: int) -> Policy:
        return self._load(self._adoption(seq)["revision"])

    def approval(self, seq: int) -> dict[str, object]:
        """Who approved the version that was active at an entry, when and why."""
        adopted = self._adoption(seq)
        return {name: adopted[name] for name in ("approved_by", "date", "reason")}

    def deciding(self, end: int) -> list[Policy]:
        """The last two versions that decided anything up to the entry `end`, or else the first."""
        spans = zip(self._seqs, [*self._seqs[1:], end + 1], strict=True)
        used = [seq for seq, following in spans if min(following, end + 1) > seq + 1]
        return [self.at(seq) for seq in used[-2:] or self._seqs[:1]]
