"""Why a request is as it is, and who authorised what happened to a resource."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import groupby
from typing import Any, Literal

import msgspec

from rightofway.audit.search import Shown, Versions, facts_of, is_filing, reviews_of, view
from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.engine.router import refresh_of
from rightofway.policy.conditions import Facts
from rightofway.policy.ladder import Ladder, Rung
from rightofway.protocol.decisions import FullDecision
from rightofway.state import tickets
from rightofway.state.holdings import ABOVE_HOLDER
from rightofway.state.tickets import Ticket
from rightofway.store import archives, log
from rightofway.store.log import Entry
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import canonical, decode, encode
from rightofway.values.text import quote

# An explanation keeps this many of the latest steps, and as many comparisons.
MOST = 200
# These settle a tie on the ladder with no new review.
_UNASKED = ("duplicate", "in_progress", "picked")
_ALLOWED = ("granted", "started", "running", "unknown", "done", "partial")


class RungView(msgspec.Struct):
    """One rung of a ladder, and what it saw of two rivals."""

    rung: str
    test: str
    # What the rung saw of each side.
    own: Any
    rival: Any
    result: Literal["equal", "wins", "loses", "incomparable", "tie", "passes", "not reached"]


class RivalComparison(msgspec.Struct):
    """A meeting with one rival, under the policy that was active then."""

    seq: int
    rival: str
    policy_version: int
    result: Literal["wins", "loses", "tie"]
    rule: str
    rungs: list[RungView]
    facts: dict[str, Any]
    rival_facts: dict[str, Any]

    @property
    def verdict(self) -> str:
        """The words that come before the rule in "it loses by RULE"."""
        if self.result != "tie":
            return f"{self.result} by"
        return "is level, so it is settled as" if self.rule in _UNASKED else "ties, and goes to"


class ReviewView(msgspec.Struct):
    """A gate, a tie or an unknown outcome, and what became of it."""

    id: str
    type: str
    rule: str
    queue: str
    opened: str
    # Each step has `event`, `time`, and where there are any, `by` and `reason`.
    events: list[dict[str, str]] = []


class ExplainedStep(msgspec.Struct):
    """One log entry in the life of a request."""

    seq: int
    time: str
    type: str
    by: str | None
    status: str | None
    rule: str | None
    policy_version: int
    # The amount at that step. A key that was sent again, or a lowered payment, has had several.
    amount: str | None = None
    currency: str | None = None


class Explanation(msgspec.Struct, kw_only=True):
    """Why a request stands as it does: its steps, its rivals and its reviews."""

    id: str
    resource: str | None
    status: str
    rule: str
    policy_version: int | None
    # Who approved that version, when and why.
    policy: dict[str, object] = {}
    # The last of its log entries under that version.
    policy_seq: int | None = None
    approvers: list[str]
    erased: bool
    decision: FullDecision
    request: dict[str, Any]
    facts: dict[str, Any] | None = None
    comparisons: list[RivalComparison] = []
    reviews: list[ReviewView] = []
    steps: list[ExplainedStep] = []


class Authorisation(msgspec.Struct):
    """A request that was allowed to go ahead, as it stands now."""

    id: str
    action: str | None
    status: str
    amount: str | None
    currency: str | None
    asked_by: str
    carried_out_by: str
    # If nobody approved the request, the policy alone allowed it.
    approvers: list[str]
    rule: str
    # When the request was let through, unless that entry has been erased.
    time: str | None
    policy_version: int | None
    policy: dict[str, object]


def find(engine: Engine, request_id: str) -> Ticket | None:
    now = monitor.now(engine)
    with engine.store.reading() as reader:
        ticket = tickets.find(reader, request_id)
        if ticket is not None:
            refresh = refresh_of(ticket.request)
            if refresh is not None:
                refresh(reader, engine.policy, ticket, now)
        return ticket


def _is_erased(ticket: tickets.Ticket) -> bool:
    return ticket.fingerprint is not None and archives.NOTE not in ticket.notes


def explain(engine: Engine, request_id: str) -> Explanation:
    """Says why a request stands as it does. Raises `InvalidValueError` for an unknown id."""
    ticket = find(engine, request_id) if request_id.isprintable() else None
    if ticket is None:
        raise InvalidValueError(
            f"There is no request {quote(request_id)}. An id is NAME:KEY, as `log` shows it. For "
            "a resource, or a caller that the policy does not know, use `history`."
        )
    decision, request = ticket.decision.without_result(), ticket.request
    versions = Versions(engine.store)
    told = Explanation(
        id=ticket.id,
        resource=request.filed_under,
        status=decision.status,
        rule=decision.rule,
        policy_version=decision.policy_version,
        approvers=decision.approvers or [],
        erased=_is_erased(ticket),
        decision=decision,
        request=decode(encode(request)),
    )
    steps: deque[ExplainedStep] = deque(maxlen=MOST)
    met: dict[str, RivalComparison] = {}
    reviews: dict[str, ReviewView] = {}
    for entry in _entries_around(engine, ticket):
        shown = view(entry)
        if shown.get("id") == ticket.id:
            steps.append(_step(shown))
            _note_reviews(shown, reviews)
            told.facts = facts_of(shown) or told.facts
            if entry.policy_version == told.policy_version:
                told.policy, told.policy_seq = versions.approval(entry.seq), entry.seq
        for rival, own, theirs in _meetings(shown, ticket.id):
            ladder = versions.at(entry.seq).ladder_of(request)
            # Both sides' entries can tell of one meeting.
            key = canonical([rival, entry.policy_version, own, theirs])
            met.setdefault(key, _compare(shown, ladder, rival, own, theirs))
            if (shown.get("outcome"), shown.get("rule")) == ("lost", ABOVE_HOLDER):
                # The claim decided this, whatever the rungs say.
                met[key].result = "wins" if shown["id"] == rival else "loses"
                met[key].rule = ABOVE_HOLDER
            if len(met) > MOST:
                del met[next(iter(met))]
    told.steps, told.comparisons = list(steps), list(met.values())
    told.reviews = list(reviews.values())[-MOST:]
    return told


def _entries_around(engine: Engine, ticket: Ticket) -> Iterator[Entry]:
    """Yields the entries about each resource that the ticket's key has asked for, in order."""
    subjects = [tickets.subjects(ticket)[0], *ticket.former_subjects]
    streams = [log.stream(engine.store, subject=subject) for subject in subjects]
    merged = heapq.merge(*streams, key=lambda entry: entry.seq)
    return (next(same) for _, same in groupby(merged, lambda entry: entry.seq))


def _step(shown: Shown) -> ExplainedStep:
    names = ("seq", "effective", "type", "by", "outcome", "rule", "policy_version")
    values: list[Any] = [shown.get(name) for name in names]
    # A request that is denied before it reaches an account has an amount only as it was sent.
    sent = shown["request"].get("amount") if is_filing(shown) else None
    values += [shown.get("amount", sent and str(sent)), shown.get("currency")]
    return ExplainedStep(*values)


def _note_reviews(shown: Shown, reviews: dict[str, ReviewView]) -> None:
    for each in reviews_of(shown):
        review = reviews.setdefault(each["id"], msgspec.convert(each, ReviewView))
        review.queue = each["queue"]
        reason = shown.get("request", {}).get("reason") if "by" in each else None
        event = {"event": each["event"], "time": shown["effective"], "by": each.get("by")}
        review.events.append({k: v for k, v in {**event, "reason": reason}.items() if v})


def _meetings(shown: Shown, own_id: str) -> list[tuple[str, dict[str, Any], dict[str, Any]]]:
    against, facts = shown.get("against", {}), facts_of(shown)
    if facts is None:
        return []
    if shown.get("id") == own_id:
        return [(rival, facts, theirs) for rival, theirs in against.items()]
    return [(shown["id"], against[own_id], facts)] if own_id in against else []


def _compare(
    shown: Shown, ladder: Ladder, rival: str, own: dict[str, Any], theirs: dict[str, Any]
) -> RivalComparison:
    sides = [msgspec.convert(each, Facts) for each in (own, theirs)]
    ranks = [ladder.rank_or_none(facts) for facts in sides]
    verdict = ladder.compare(*ranks)
    outcome: Any = ("tie", "wins", "loses")[verdict.sign]
    stop = ladder.rungs.index(verdict.stopped_at)
    rungs = []
    for place, rung in enumerate(ladder.rungs):
        result: Any = "not reached" if place > stop else "passes" if rung.queue else "equal"
        if rung is verdict.rung:
            result = outcome
        elif place == stop:
            result = "incomparable"
        seen = [rank and _seen(rung, f, rank[place]) for f, rank in zip(sides, ranks, strict=True)]
        rungs.append(RungView(rung.id, test_of(rung), seen[0], seen[1], result))
    version = shown["policy_version"]
    rule = shown["rule"] if outcome == "tie" and shown.get("rule") in _UNASKED else verdict.rung.id
    return RivalComparison(shown["seq"], rival, version, outcome, rule, rungs, own, theirs)


def test_of(rung: Rung) -> str:
    """What a rung asks, in a few words."""
    spec = rung.spec
    if spec.order is not None:
        return " > ".join(spec.order)
    if spec.compare is not None:
        return f"{'lower' if rung.prefers_low else 'higher'} {spec.compare}"
    if spec.queue is not None:
        return f"queue {spec.queue}" + (f" when {spec.when}" if spec.when else "")
    return spec.when or ""


def _seen(rung: Rung, facts: Facts, score: Any) -> Any:
    if rung.spec.order is not None:
        return facts.role
    if not rung.is_compare:
        return score if rung.spec.when else None
    if score is not None and isinstance(score[0], str) and score[0] == facts.observed:
        return f"{score[1]} from {facts.observed}"
    return score and score[1]


def history(engine: Engine, resource: str) -> Iterator[Shown]:
    """Every entry about exactly this resource, oldest first."""
    return map(view, log.stream(engine.store, subject=engine.canonical_name(resource)))


def authorisations(engine: Engine, resource: str) -> Iterator[Authorisation]:
    """Each request on the resource that is granted, has begun or took effect."""
    versions = Versions(engine.store)
    # The entry that last let each request through. A key can be granted, lapse and come again.
    allowed: dict[str, tuple[int, str, int]] = {}
    for shown in history(engine, resource):
        if "id" not in shown or "action" not in shown:
            continue
        if shown["outcome"] in _ALLOWED:
            entry = (shown["seq"], shown["effective"], shown["policy_version"])
            allowed.setdefault(shown["id"], entry)
        else:
            allowed.pop(shown["id"], None)
    for request_id, (seq, time, version) in allowed.items():
        if (ticket := find(engine, request_id)) is not None and ticket.status in _ALLOWED:
            decision, is_erased = ticket.decision, _is_erased(ticket)
            yield Authorisation(
                id=ticket.id,
                action=decision.action,
                status=decision.status,
                amount=decision.amount,
                currency=decision.currency,
                asked_by=ticket.author,
                carried_out_by=ticket.executor,
                approvers=decision.approvers or [],
                rule=decision.rule,
                time=None if is_erased else time,
                policy_version=decision.policy_version if is_erased else version,
                policy={} if is_erased else versions.approval(seq),
            )
