"""Tickets: the stored state of each request that has an id."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal, cast

import msgspec

from rightofway.protocol.acts import REVERSED, ActRequest
from rightofway.protocol.base import KeyedRequest
from rightofway.protocol.decisions import Decision, Earlier, FullDecision, Proposed, Rival
from rightofway.protocol.decoder import OPS
from rightofway.store.base import Reader, Transaction
from rightofway.values import audiences, limits, phrases
from rightofway.values.json_values import decoder, digest, encode
from rightofway.values.levels import Level
from rightofway.values.likeness import twin_key

# A ticket that is about no resource is open on this.
NO_RESOURCE = ""
_PAGE = 1000


class ListedGate(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A later gate of a request, as a review listed it."""

    token: str
    rule: str
    reason: str
    queue: str
    evidence: list[str] = []
    instructor: str | None = None
    # Once that review is approved: its id, and the people and agents who signed it.
    review: str | None = None
    people: list[str] = []
    agents: list[str] = []


class Review(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An open question for a person. Every ticket in a tie carries a copy, with the same id."""

    id: str
    type: Literal["tie", "gate", "unknown"]
    # The rung or gate that asks.
    rule: str
    # What an approval gets the ticket past.
    gate: str
    question: str
    queue: str
    opened: int
    # When the present queue's timeout counts from.
    since: int
    timeout: int | None = None
    deadline: int | None = None
    basis: str = "policy"
    overdue: bool = False
    may_proceed: bool = False
    # The urgency of the most urgent request in it.
    urgency: Level = "low"
    # These four fields differ between the tickets of a tie.
    signed: list[str] = []
    signed_as_agent: list[str] = []
    # The lowest amount that a signer has allowed.
    lowered_to: str | None = None
    # The ticket's later gates. The list never grows, so an answer counts only for what was read.
    listed: list[ListedGate] = []
    # The side of a tie that the manager or a reviewer has named as its default.
    default: Proposed | None = None
    # The authors and executors of all the requests in it.
    parties: list[str] = []
    # The instructor, for a review that an instruction caused.
    instructor: str | None = None
    # The rung that failed to decide a tie.
    rung: str | None = None
    # Field -> side -> value, where the requests alone do not show what is in dispute.
    fields: dict[str, dict[str, Any]] = {}


class Money(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An act's money. It keeps its scale, so it can be settled after its account is dropped."""

    account: str
    decimals: int
    asked: int
    metered: bool = False
    held: int = 0
    spent: int = 0
    spent_at: int | None = None
    # For an instalment: the mark of its total, and that total with its currency.
    towards: tuple[str, str] | None = None


class Ticket(msgspec.Struct, kw_only=True, omit_defaults=True):
    id: str
    request: KeyedRequest
    # What `status` answers, kept up to date by `Effects.move`.
    decision: FullDecision
    arrived: int
    expires: int | None = None
    # When to decide the ticket again, though nothing expires.
    wake: int | None = None
    review: Review | None = None
    # The gates that the ticket has got past, and the rule that a grant will name.
    passed: list[str] = []
    grant_rule: str = msgspec.field(default="unopposed", name="grounds")
    # The later gates that the ticket's approved reviews listed.
    vouched: list[ListedGate] = []
    # The request that this one repeats, for reviewers to see.
    earlier: Earlier | None = None
    # The log's names for what this key asked about before, if that was something else.
    former_subjects: list[str] = []
    # The queue or instructor of its last review, for `correct`.
    waited_on: str | None = None
    # Whether the request took effect whatever its status says. If so, it always replays.
    kept: bool = False
    # A digest of the payload, once that has been erased.
    fingerprint: str | None = None

    # For acts. `contending`: the act has met its rivals, and later rivals meet it.
    contending: bool = False
    picked: bool = False
    money: Money | None = None
    # The claim whose end the act waits for, since it outranks the holder. For a queued claim, it
    # names the waiter that keeps it out, if no holder does.
    waits_for: str | None = None
    # The marks that the act's success left, for `reverse` to lift.
    left_marks: list[str] = []
    # When the act last stopped running. Its action's `limits` count it from then.
    ended: int | None = None
    # A digest of each reversal, so that a part which is sent again is not returned twice.
    returns: list[str] = []
    # Whatever else the handler needs to remember.
    notes: dict[str, Any] = {}

    # For an observed repeat: the id of its key's first ticket.
    repeat_of: str | None = None

    # These fields are kept when the key is decided afresh.
    # The attempt of the key's latest observed repeat.
    last_repeat: int = 0
    reviews_opened: int = 0
    holds_made: int = 0
    attempt: int = 0
    # The first attempt that no definite failure has come after.
    series: int = 0
    series_began: int = 0
    reported: str | None = None
    # A digest of each reason that an admin has given for calling the act failed.
    amendments: list[str] = []
    # Whether the act was granted, and has not begun since.
    offered: bool = False
    # When the ticket's first holding runs out, whatever its status has become since.
    lapses: int | None = None

    @property
    def status(self) -> str:
        return self.decision.status

    @property
    def author(self) -> str:
        return self.request.caller

    @property
    def executor(self) -> str:
        return self.decision.executor or self.author

    @property
    def is_observed(self) -> bool:
        return bool(self.decision.observed)

    @property
    def is_unbooked(self) -> bool:
        """Whether this is an observed payment that went ahead with no ledger to enter."""
        went_ahead = self.status in ("granted", "running", "unknown", "done", "failed")
        is_payment = isinstance(self.request, ActRequest) and self.decision.amount is not None
        return self.money is None and is_payment and went_ahead and self.decision.rule != REVERSED

    @property
    def has_begun(self) -> bool:
        return self.decision.status in ("running", "unknown")

    @property
    def has_failed(self) -> bool:
        """Whether the act's last attempt was reported as failed, and it has not been sent since."""
        if self.decision.status == "cancelled":
            return self.reported == "failed" and self.series > 0
        return self.decision.status == "failed"

    @property
    def took_effect(self) -> bool:
        return self.kept or self.decision.status in ("done", "partial")

    @property
    def is_open(self) -> bool:
        status = self.decision.status
        if status == "granted":
            return self.request.stays_open
        return status in ("pending", "running", "unknown")

    @property
    def due(self) -> int | None:
        if self.review is None and self.wake is None and self.lapses is None:
            return self.expires
        times = (*self.timers, self.review.deadline if self.review else None)
        return min((time for time in times if time is not None), default=None)

    @property
    def timers(self) -> tuple[int | None, ...]:
        """The deadlines that the handler has set. Each comes to it as a `Due` event."""
        return self.expires, self.wake, self.lapses

    def replay(self) -> Decision:
        return msgspec.structs.replace(self.decision, replayed=True)

    def as_earlier(self) -> Earlier | None:
        """What a repeat's reviewer is told. A refusal outlasts the tries that came after it."""
        decision = self.decision
        if decision.status not in ("rejected", "cancelled") and (self.earlier or self.is_open):
            return self.earlier
        return Earlier(
            id=self.id,
            status=decision.status,
            amount=decision.amount,
            currency=decision.currency,
            message=decision.message,
        )

    def as_rival(self, rule: str | None = None) -> Rival:
        request, decision = self.request, self.decision
        return Rival(
            id=self.id,
            agent=request.agent,
            person=request.person,
            instance=request.instance,
            action=request.name,
            status=decision.status,
            rule=rule,
            reason=request.concern_text,
            amount=decision.amount,
            expires=decision.expires,
        )


def fingerprint(request: KeyedRequest) -> str:
    """Stands in for a payload once that has been erased. The prefix is the method's version."""
    return f"2:{digest(request.payload())}"


def subjects(ticket: Ticket) -> Sequence[str]:
    """The names by which a ticket's log entries are found."""
    return ticket.request.targets or [ticket.request.filed_under or ticket.id]


@cache
def shape_for(op: str) -> type[Ticket]:
    """The `Ticket` type of one op. A union of all ops would slow every start-up."""
    shape = msgspec.defstruct(
        "Ticket", [("request", OPS[op])], bases=(Ticket,), kw_only=True, module=__name__
    )
    return cast(type[Ticket], shape)


@cache
def _decoder(op: str) -> msgspec.json.Decoder[Ticket]:
    return decoder(shape_for(op))


def parse(action: str, body: str) -> Ticket:
    """Decodes a stored ticket. `action` is an act's action, or a colon and any other op."""
    return _decoder(action[1:] if action[0] == ":" else "act").decode(phrases.expand(body))


def find(reader: Reader, ticket_id: str) -> Ticket | None:
    row = reader.row("SELECT action, body FROM tickets WHERE id = ?", (ticket_id,))
    return None if row is None else parse(row[0], row[1])


def where(reader: Reader, condition: str, args: Sequence[Any] = ()) -> list[Ticket]:
    """The tickets that meet an SQL condition, in order of first arrival."""
    rows = reader.rows(f"SELECT seq, id, action, body FROM tickets WHERE {condition}", args)
    # Sorted here, since ORDER BY would tempt the planner to scan every ticket ever filed.
    return [parse(action, body) for _, _, action, body in sorted(rows)] if rows else []


def numbered(reader: Reader, condition: str, args: Sequence[Any]) -> list[tuple[int, Ticket]]:
    """The tickets that meet an SQL condition, each after its number in the order of arrival."""
    rows = reader.rows(f"SELECT seq, action, body FROM tickets WHERE {condition}", args)
    return [(seq, parse(action, body)) for seq, action, body in sorted(rows)]


def every(reader: Reader, condition: str = "1 = 1", args: Sequence[Any] = ()) -> Iterator[Ticket]:
    """Every ticket that meets an SQL condition, read a page at a time."""
    for start in range(0, last_number(reader), _PAGE):
        page = f"seq > ? AND seq <= ? AND {condition}"
        yield from where(reader, page, (start, start + _PAGE, *args))


def last_number(reader: Reader) -> int:
    return int(reader.rows("SELECT max(seq) FROM tickets")[0][0] or 0)


def open_on(reader: Reader, subject: str) -> list[Ticket]:
    return where(reader, "open_on = ?", (subject,))


def in_review(reader: Reader, review_id: str) -> list[Ticket]:
    return where(reader, "review = ?", (review_id,))


def with_twin_key(reader: Reader, key: str) -> list[Ticket]:
    """The latest payments that have the key, newest first."""
    sql = "SELECT id, action, body FROM tickets WHERE twin_key = ? ORDER BY seq DESC LIMIT ?"
    return [parse(*row[1:]) for row in reader.rows(sql, (key, limits.OPEN_RIVALS))]


def waiting_for(reader: Reader, claim_id: str) -> list[str]:
    """The ids of the acts that wait for a claim to end, in order of arrival."""
    rows = reader.rows("SELECT seq, id FROM tickets WHERE waits_for = ?", (claim_id,))
    return [id for _, id in sorted(rows)]


def due_by(reader: Reader, now: int, most: int) -> list[tuple[int, Ticket]]:
    """The first tickets that are due by `now`, each with its time, which `put_off` can delay."""
    sql = "SELECT due, action, body FROM tickets WHERE due <= ? ORDER BY due, seq LIMIT ?"
    return [(due, parse(action, body)) for due, action, body in reader.rows(sql, (now, most))]


def put_off(tx: Transaction, ticket_id: str, until: int) -> None:
    """Has `due_by` skip a ticket until then, or until the ticket is next saved."""
    tx.run("UPDATE tickets SET due = ? WHERE id = ? AND due < ?", (until, ticket_id, until))


_INSERT = (
    "INSERT INTO tickets (open_on, action, ready_for, holds_on, review, due, twin_key, "
    "waits_for, open_origin, audience, asker, parties, precedence, body, id) "
    "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
)
_UPDATE = (
    "UPDATE tickets SET open_on = ?, action = ?, ready_for = ?, holds_on = ?, review = ?, "
    "due = ?, twin_key = ?, waits_for = ?, open_origin = ?, audience = ?, asker = ?, "
    "parties = ?, precedence = ?, body = ? WHERE id = ?"
)


def _twin_key(ticket: Ticket) -> str | None:
    request, money = ticket.request, ticket.money
    if money is None or money.metered or not (money.held or money.spent):
        return None
    assert isinstance(request, ActRequest) and request.amount is not None
    currency = ticket.decision.currency or ""
    return twin_key(request.resource or "", request.amount, currency, request.payee)


def _ready_for(ticket: Ticket) -> str | None:
    if not (ticket.offered and ticket.decision.status == "granted" and ticket.is_open):
        return None
    return audiences.ready_name(ticket.executor, ticket.executor == ticket.request.person)


def _inbox_columns(ticket: Ticket) -> audiences.InboxColumns:
    if ticket.review is None:
        return audiences.NO_REVIEW
    review, account = (
        msgspec.structs.asdict(ticket.review),
        ticket.money.account if ticket.money else None,
    )
    return audiences.columns(review, account, ticket.executor, ticket.request.person)


def save(tx: Transaction, ticket: Ticket, *, is_new: bool = False) -> None:
    """Saves a ticket. The store itself refuses a second new ticket with the same id."""
    request, money, review = ticket.request, ticket.money, ticket.review
    body = encode(ticket).decode()
    columns = (
        request.filed_under or NO_RESOURCE if ticket.is_open else None,
        request.name if request.op == "act" else f":{request.op}",
        _ready_for(ticket),
        money.account if money and money.held else None,
        review.id if review else None,
        ticket.due,
        _twin_key(ticket),
        ticket.waits_for if ticket.is_open else None,
        getattr(request, "origin", None) if ticket.is_open else None,
        *_inbox_columns(ticket),
        body if ticket.is_open else phrases.shorten(body),
        ticket.id,
    )
    tx.run(_INSERT if is_new else _UPDATE, columns)
