"""A review as the inbox draws it: its sides, their facts, and what each button sends."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple

from rightofway.api import review_answers
from rightofway.audit import open_work
from rightofway.audit.open_work import ReviewEnding
from rightofway.engine.core import Engine
from rightofway.engine.router import read_standing
from rightofway.policy.model import Caller
from rightofway.protocol.decisions import Handoff, Party
from rightofway.state import handoff, reviews, tickets
from rightofway.state.tickets import Ticket
from rightofway.values.json_values import decode, digest, encode
from rightofway.values.times import DAY, MINUTE, format_duration

_NESTED = ("set", "observation", "params")
# These fields are shown elsewhere on the card, or are of no use to a reviewer.
_NOT_TERMS = frozenset(
    {"op", "agent", "person", "key", "reason", "concern", "begin", "resource", "topic", "choice"}
    | {"action", "amount", "currency", "subject", "base", "instance", "ttl", *_NESTED}
)
_VERBS = {"defer": "Not now", "book": "Book", "claim": "Claim", "update": "Change it"}
_TONES = {
    **dict.fromkeys(("granted", "running", "done"), "good"),
    **dict.fromkeys(("pending", "unknown", "partial"), "waiting"),
}


class Fact(NamedTuple):
    name: str
    value: Any
    is_disputed: bool


class Side(NamedTuple):
    party: Party
    # The label tells this side from the others, on a button.
    label: str
    # The form sends the marks back, so that an answer that is sent twice can be recognised.
    mark: str
    wants: str
    facts: list[Fact]


class Card(NamedTuple):
    review: Handoff
    kind: str
    disputed: set[str]
    title: str
    sides: list[Side]
    # The values that a record has now, and whose they are.
    stands: list[Fact]
    standing_by: list[str]
    standing_concerns: list[str]
    due: str
    is_urgent: bool
    answerers: str
    may_answer: bool
    # The reader's own requests, which they may not approve.
    own_sides: list[str]
    # The form sends this digest back, so that an answer applies only to what was shown.
    seen: str
    # The version changes with anything on the card but `due`.
    version: str

    @property
    def id(self) -> str:
        return self.review.id

    @property
    def buttons(self) -> list[str]:
        """Returns the values of the buttons that the card has for someone who may answer it."""
        if self.review.type == "unknown":
            return ["done:0", "failed:0"]
        values = []
        for place, party in enumerate(self.review.requests):
            offered = {"approve": True, "lower": party.can_lower, "reject": party.if_rejected}
            values += [f"{name}:{place}" for name, is_offered in offered.items() if is_offered]
        # The request for all names one side, and that cannot be a deferral.
        rejections = [each for each in values if each.startswith("reject:")]
        return values + [each.replace(":", "_all:") for each in rejections[:1] if rejections[1:]]

    @property
    def has_long_amount(self) -> bool:
        """Says whether an amount is too long for half of a phone's width."""
        amounts = [each.amount for each in (*self.review.requests, *self.review.twins)]
        return any(len(money(each, "USD")) > len("99,999.00 USD") for each in amounts)


class Ended(NamedTuple):
    id: str
    ending: ReviewEnding | None

    @property
    def tone(self) -> str:
        """Says how to colour the card. A yes is good news only if its request goes ahead."""
        if self.ending is None or self.ending.event not in ("approved", "proceed", "done"):
            return "plain"
        return "plain" if self.ending.has_run_its_course else _TONES.get(self.ending.status, "bad")

    @property
    def may_change(self) -> bool:
        return self.ending is not None and self.ending.status not in ("done", *open_work.STOPPED)


def find(engine: Engine, caller: Caller, review_id: str, now: int) -> Card | Ended:
    with engine.store.reading() as reader:
        members = tickets.in_review(reader, review_id)
    if members:
        return draw(engine, caller, members, now)
    return Ended(review_id, open_work.ending(engine, review_id))


def draw(engine: Engine, caller: Caller, members: list[Ticket], now: int) -> Card:
    policy = engine.policy
    package, first = handoff.package(policy, members, caller), members[0]
    review = first.review
    assert review is not None
    disputed = _disputed(package)
    by_id = {ticket.id: ticket for ticket in members}
    others = [
        (name, side, value)
        for name, sides in package.fields.items()
        for side, value in sides.items()
        if side not in by_id
    ]
    with engine.store.reading() as reader:
        found = (tickets.find(reader, id) for id in dict.fromkeys(id for _, id, _ in others))
        writers = [each for each in found if each is not None]
        package.standing = read_standing(reader, policy, first, now)
    seen = review_answers.fingerprint(package)
    may_answer = reviews.may_answer(policy, caller, first)
    said = [package.requests, package.standing, package.proposed, package.signatures]
    left = None if review.deadline is None else review.deadline - now
    return Card(
        review=package,
        kind=_kind(package),
        disputed=disputed,
        title=_title(package),
        sides=[_side(package, each, by_id[each.id or ""], disputed) for each in package.requests],
        stands=[Fact(name, value, True) for name, _, value in others],
        standing_by=list(dict.fromkeys(each.author for each in writers)),
        standing_concerns=[
            each.request.concern_text for each in writers if each.request.concern_text
        ],
        due=_due(left, is_overdue=review.overdue),
        is_urgent=review.overdue or (left is not None and left < 10 * MINUTE),
        answerers=reviews.answerers(policy, first),
        may_answer=may_answer,
        own_sides=[each.id for each in members if reviews.is_self_approval(policy, caller, each)],
        seen=seen,
        version=digest([seen, decode(encode(said)), package.queue, package.then, may_answer]),
    )


def mark_of(request_id: str) -> str:
    return digest(request_id)[:12]


def money(amount: str | None, currency: str | None) -> str:
    return "" if amount is None else f"{Decimal(amount):,f} {currency or ''}".strip()


def when(time: str) -> str:
    return f"{time[:10]} {time[11:19]}"


def _kind(package: Handoff) -> str:
    if package.type == "tie":
        return "Dispute" if package.requests[0].request["op"] == "propose" else "Conflict"
    return "Unknown outcome" if package.type == "unknown" else "Approval"


def _title(package: Handoff) -> str:
    party = package.requests[0]
    named = party.request.get("resources") or [package.resource or party.id]
    return str(named[0]) + (f" and {len(named) - 1} more" if named[1:] else "")


def _side(package: Handoff, party: Party, ticket: Ticket, disputed: set[str]) -> Side:
    request = party.request
    facts = [Fact(name, value, name in disputed) for name, value in _terms(request).items()]
    if package.type == "unknown":
        found_by = {"attempt": party.attempt, "provider key": ticket.decision.provider_key}
        facts += [Fact(name, value, False) for name, value in found_by.items() if value]
    nested = []
    for group in _NESTED:
        for name, value in (request.get(group) or {}).items():
            # The prefix keeps a param called `payee` from passing for the payee.
            shown = name if group == "set" else f"{group}.{name}"
            nested.append(Fact(shown, value, shown in disputed or group in disputed))
    # A long list is folded, and what is in dispute must stay in sight.
    facts += sorted(nested, key=lambda fact: not fact.is_disputed)
    is_alone = sum(each.caller == party.caller for each in package.requests) == 1
    label = party.caller if is_alone else ticket.id
    return Side(party, label, mark_of(ticket.id), _wants(party), facts)


def _disputed(package: Handoff) -> set[str]:
    """Returns the fields to highlight. Between different actions, only shared fields count."""
    if len({party.action for party in package.requests}) == 1:
        return set(package.fields)
    return {name for name, sides in package.fields.items() if None not in sides.values()}


def _terms(request: dict[str, Any]) -> dict[str, Any]:
    terms = {name: value for name, value in request.items() if name not in _NOT_TERMS}
    for name in terms.keys() & {"start", "end", "as_of"}:
        if terms[name].endswith("Z"):
            terms[name] = f"{when(terms[name]).removesuffix(':00')} UTC"
    if "resources" in terms:
        terms["resources"] = "\n".join(terms["resources"])
    if request["op"] in ("defer", "claim") and "ttl" in request:
        terms["for"] = request["ttl"]
    return terms


def _wants(party: Party) -> str:
    request = party.request
    if request["op"] == "propose":
        return str(request["choice"])
    if request["op"] == "remember":
        return "Retract" if request.get("retract") else "Remember"
    return _VERBS.get(request["op"], party.action or "")


def _due(left: int | None, *, is_overdue: bool) -> str:
    if left is None:
        return "No deadline"
    if is_overdue or left <= 0:
        return "Overdue"
    if left < MINUTE:
        return "Under 1m left"
    unit = 60 * MINUTE if left > DAY else MINUTE
    spelt = format_duration(left // unit * unit)
    return f"{spelt.replace('d', 'd ').replace('h', 'h ').strip()} left"
