"""Deciding between contenders that are all in hand, by the same admission and ladder as a store."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from rightofway.books import handoff, precedents, reviews, timeouts
from rightofway.policy.admission import Denial, admit, gather_facts
from rightofway.policy.facts import Facts
from rightofway.policy.gates import Gate, hard_gates, last_gate
from rightofway.policy.ladder import Ladder, Rank, Rung
from rightofway.policy.model import Policy
from rightofway.protocol import writeups
from rightofway.protocol.acts import Act, Contending, Propose
from rightofway.protocol.decisions import Writeup
from rightofway.protocol.decoding import decode_request
from rightofway.values.errors import InvalidValueError
from rightofway.values.plain import same
from rightofway.values.times import DAY, format_duration

Contender = Mapping[str, Any]


class Loser(msgspec.Struct):
    contender: Contender
    status: Literal["lost", "denied"]
    rule: str
    writeup: Writeup


class Ruling(msgspec.Struct, eq=False):
    """`granted` with a `winner`, `pending` with those `tied` and their `queue`, or `denied`.

    `review` lists the hard rules and gates under which a person must see the winner first. If it
    is not empty, the status is `pending`. `note` puts a tie to whoever must settle it.
    """

    status: Literal["granted", "pending", "denied"]
    rule: str
    winner: Contender | None = None
    tied: list[Contender] = []
    queue: str | None = None
    review: list[str] = []
    note: str | None = None
    # Write-ups cost more than deciding does, so they are made when they are asked for.
    explain: Callable[[], list[Loser]] = list

    def __repr__(self) -> str:
        return f"Ruling({self.status!r}, {self.rule!r}, winner={self.winner}, tied={self.tied})"

    @property
    def losers(self) -> list[Loser]:
        return self.explain()

    @property
    def writeup(self) -> Writeup | None:
        """That of the first loser."""
        return next((loser.writeup for loser in self.losers), None)


class _Side(NamedTuple):
    order: tuple[str, str]
    sent: Contender
    request: Contending
    rank: Rank
    gates: list[Gate]
    facts: Facts


def decide(policy: Policy, contenders: Iterable[Contender], shared: Contender) -> Ruling:
    sides, losers = admit_all(policy, contenders, shared)
    if not sides:
        if not losers:
            raise InvalidValueError("There are no contenders. Give at least one.")
        return Ruling("denied", losers[0].rule, explain=losers.copy)
    ladder = policy.ladder_of(sides[0].request)
    unbeaten = _unbeaten(ladder, sides)
    beaten, deciding = [], []
    for side in sides:
        if all(side is not other for other in unbeaten):
            wins = [(ladder.compare(other.rank, side.rank), other) for other in unbeaten]
            verdict, winner = next(
                (win for win in wins if win[0].sign > 0),
                next((win for win in wins if win[1].rank == side.rank), wins[0]),
            )
            rule = verdict.rung.id if verdict.sign else "duplicate"
            deciding += [verdict] * verdict.sign
            writeup = writeups.write_up(winner.request, side.request, rule)
            beaten.append(Loser(side.sent, "lost", rule, writeup))
    losers = beaten + losers
    if len(unbeaten) > 1:
        pairs = ((a, b) for a in unbeaten for b in unbeaten if a is not b)
        tie = ladder.highest(ladder.compare(a.rank, b.rank) for a, b in pairs).rung
        tied = [side.sent for side in unbeaten]
        note = _note(policy, tie, [side.request for side in unbeaten])
        return Ruling("pending", tie.id, tied=tied, queue=tie.queue, explain=losers.copy, note=note)
    (winner,) = unbeaten
    if winner.gates:
        first, review = winner.gates[0], [gate.rule for gate in winner.gates]
        return Ruling(
            "pending", first.rule, winner.sent, [], first.queue, review, None, losers.copy
        )
    rule = ladder.highest(deciding).rung.id if deciding else "unopposed"
    return Ruling("granted", rule, winner.sent, explain=losers.copy)


def _note(policy: Policy, tie: Rung, tied: list[Contending]) -> str:
    tied = sorted(tied, key=lambda request: f"{request.caller}:{request.key}")
    queue = policy.queue(tie.queue or "")
    timeout, then = queue.timeout or tie.timeout or queue.usual or DAY, queue.on_timeout
    if then == "proceed" and not all(reviews.may_proceed(policy, each) for each in tied):
        then = "wait"
    if timeout == "never":
        default, deadline = handoff.on_silence(None, ""), None
    else:
        # With no store there is no history to calibrate from.
        length = timeouts.DEFAULT.length if timeout == "calibrated" else int(timeout)
        default = handoff.on_silence(then, writeups.describe(tied[0]))
        deadline = f"{format_duration(length)} from now"
    return writeups.note(writeups.tie_question(tied), writeups.tie_options(tied), default, deadline)


def _unbeaten(ladder: Ladder, sides: list[_Side]) -> list[_Side]:
    """Of equals who ask for the same thing, the first by name stands for all."""
    unbeaten: list[_Side] = []
    for side in sides:
        signs = [ladder.compare(other.rank, side.rank).sign for other in unbeaten]
        if 1 not in signs and not any(_is_twin(side, other) for other in unbeaten):
            unbeaten = [other for other, sign in zip(unbeaten, signs, strict=True) if sign == 0]
            unbeaten.append(side)
    return unbeaten


def _is_twin(side: _Side, other: _Side) -> bool:
    # A contender that names no action has not said what it wants.
    says_what = "action" in side.sent or isinstance(side.request, Propose)
    return (
        says_what
        and side.rank == other.rank
        and same(side.request.payload(), other.request.payload())
    )


def admit_all(
    policy: Policy, contenders: Iterable[Contender], shared: Contender
) -> tuple[list[_Side], list[Loser]]:
    sides, denied = [], []
    for index, sent in enumerate(contenders):
        try:
            request = _as_request({**shared, **sent})
            request.respell(policy.spell)
        except InvalidValueError as error:
            raise InvalidValueError(f"Contender {index}: {error}") from None
        order = (request.caller, request.key or "")
        precedent = None
        if isinstance(request, Propose):
            precedent = precedents.closest(policy, request.topic, {})
        facts = gather_facts(policy, request, precedent=precedent)
        admitted = admit(policy, request, [facts])
        if isinstance(admitted, Denial):
            rule = admitted.rule
            note = writeups.write_off(request, rule, admitted.message)
            denied.append((order, Loser(sent, "denied", rule, note)))
        else:
            gates = hard_gates(request, admitted)
            gates += last_gate(policy, request, admitted, precedent)
            sides.append(_Side(order, sent, request, admitted.rank, gates, facts))
    if len({side.request.about for side in sides}) > 1:
        raise InvalidValueError("Contenders must all name the same resource or topic.")
    sides.sort(key=lambda side: side.order)
    return sides, [loser for _, loser in sorted(denied, key=lambda each: each[0])]


def _as_request(fields: dict[str, Any]) -> Contending:
    fields.setdefault("op", "propose" if "topic" in fields else "act")
    fields.setdefault("key", "-")
    is_unplaced = fields["op"] == "act" and "resource" not in fields
    if fields["op"] == "act":
        fields.setdefault("action", "act")
    request = decode_request({**fields, "resource": "any:thing"} if is_unplaced else fields)
    if isinstance(request, Act) and is_unplaced:
        request.resource = None
    if not isinstance(request, Contending):
        raise InvalidValueError("It must be an `act`, a `defer` or a `propose`.")
    return request
