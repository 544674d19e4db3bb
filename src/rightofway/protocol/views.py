"""The decisions of particular requests, each with only the fields that its request can fill.

Fields keep the order that they have in `FullDecision`, so that the JSON is the same. A read's main
result is kept in a private field and shown by a property: a refusal has no such key in its JSON,
and the property then gives an empty value of the right type.
"""

from typing import Any

from msgspec import field

from rightofway.protocol.decisions import (
    BeliefSource,
    Decision,
    FieldOutcome,
    Handoff,
    Instruction,
    LimitUse,
    Party,
    Rival,
    Slot,
)


class Balance(Decision, kw_only=True):
    """An account's money, as text. A metered account has no `balance` or `available`.

    `held` is reserved for open payments, and `limits` has the use of each spending limit. A deposit
    gives only `balance`, and a refusal gives no amounts.
    """

    balance: str | None = None
    held: str | None = None
    available: str | None = None
    spent: str | None = None
    limits: list[LimitUse] | None = None
    disputed: list[str] | None = None


class Inbox(Decision, kw_only=True):
    """What waits for a caller. `more` and `cursor` are set while there is a further page."""

    _reviews: list[Handoff] | None = field(default=None, name="reviews")
    _ready: list[Party] | None = field(default=None, name="ready")
    _instructions: list[Instruction] | None = field(default=None, name="instructions")
    more: bool | None = None
    cursor: str | None = None

    @property
    def reviews(self) -> list[Handoff]:
        """The open reviews that the caller may answer."""
        return self._reviews or []

    @property
    def ready(self) -> list[Party]:
        """The granted acts that the caller may begin."""
        return self._ready or []

    @property
    def instructions(self) -> list[Instruction]:
        """The instructions in force that cover the caller."""
        return self._instructions or []


class History(Decision, kw_only=True):
    """A page of a resource's log entries. `cursor` is set while there is a further page."""

    _entries: list[dict[str, Any]] | None = field(default=None, name="entries")
    cursor: int | None = None

    @property
    def entries(self) -> list[dict[str, Any]]:
        """The entries, oldest first."""
        return self._entries or []


class Claims(Decision, kw_only=True):
    """A page of live claims, with any that are `waiting`. `cursor` leads to the next page."""

    cursor: int | None = None
    _claims: list[dict[str, Any]] | None = field(default=None, name="claims")
    waiting: list[dict[str, Any]] | None = None

    @property
    def claims(self) -> list[dict[str, Any]]:
        """Each held resource, with its holder, token and expiry."""
        return self._claims or []


class Bookings(Decision, kw_only=True):
    """A page of taken slots. `cursor` is set while there is a further page."""

    cursor: int | None = None
    _bookings: list[Rival] | None = field(default=None, name="bookings")

    @property
    def bookings(self) -> list[Rival]:
        """The granted and pending bookings, and the imported events."""
        return self._bookings or []


class ExportedCalendar(Decision, kw_only=True):
    """A resource's bookings as an iCalendar file."""

    _ics: str | None = field(default=None, name="ics")

    @property
    def ics(self) -> str:
        """The file's text. Its lines end in CRLF, so save it with `newline=""`."""
        return self._ics or ""


class Record(Decision, kw_only=True):
    """A record as it was read. `cursor` is set while the shadow has a further page."""

    cursor: int | None = None
    _revision: int | None = field(default=None, name="revision")
    _values: dict[str, Any] | None = field(default=None, name="values")
    _shadow: dict[str, list[dict[str, Any]]] | None = field(default=None, name="shadow")
    _disputed: list[str] | None = field(default=None, name="disputed")

    @property
    def revision(self) -> int:
        """The revision to give `update` as `base`. It is 0 for a record never written."""
        return self._revision or 0

    @property
    def values(self) -> dict[str, Any]:
        """Each field's value."""
        return {} if self._values is None else self._values

    @property
    def shadow(self) -> dict[str, list[dict[str, Any]]]:
        """The values that lost, by field."""
        return self._shadow or {}

    @property
    def disputed(self) -> list[str]:
        """The fields that wait for a review."""
        return self._disputed or []


class Recall(Decision, kw_only=True):
    """What is believed about a subject.

    One slot gives its `value`, the `agent` whose word stands, that agent's `trust` and a page of
    `history`. A whole subject gives `values`, by slot. In both cases `sources` lists, by slot,
    the belief behind each value, with its writer and trust.
    """

    cursor: int | None = None
    values: dict[str, Any] | None = None
    value: Any = None
    agent: str | None = None
    trust: Any = None
    sources: dict[str, list[BeliefSource]] | None = None
    history: list[dict[str, Any]] | None = None


class ClaimDecision(Decision, kw_only=True):
    """The answer to a claim or a release, with the `resources` that it took or freed.

    `token` is the fencing token. `ttl` is set if the policy granted less time than was asked.
    `warnings` are claims on the same files in other worktrees.
    """

    resources: list[str] | None = None
    token: int | None = None
    ttl: str | None = None
    warnings: list[Rival] | None = None
    disputed: list[str] | None = None


class BookingDecision(Decision, kw_only=True):
    """The answer to a booking. If it lost, `suggestion` may be a free slot of the same length."""

    resources: list[str] | None = None
    start: str | None = None
    end: str | None = None
    suggestion: Slot | None = None
    disputed: list[str] | None = None


class UpdateDecision(Decision, kw_only=True):
    """The answer to an update: the new `revision` and `values`, and the outcome of its `fields`."""

    revision: int | None = None
    values: dict[str, Any] | None = None
    fields: dict[str, FieldOutcome] | None = None
    disputed: list[str] | None = None


class BeliefDecision(Decision, kw_only=True):
    """The answer to `remember`: the slot's present `value`, and the `trust` in this belief."""

    disputed: list[str] | None = None
    value: Any = None
    trust: Any = None


# A read whose `cursor` leads to its next page.
Page = History | Claims | Bookings | Record | Recall
