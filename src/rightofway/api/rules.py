"""A policy with no store, for a caller that holds all the contenders itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, NamedTuple

import msgspec

from rightofway.api import locate, stores
from rightofway.api.merges import Merged, merge
from rightofway.policy import money, rivalry
from rightofway.policy.admission import Admitted, Denial, admit, gather_facts
from rightofway.policy.counts import counted
from rightofway.policy.gates import Gate, last_gate, writer_gate
from rightofway.policy.ladder import Comparison, Ladder, Rank, Rung
from rightofway.policy.model import Policy
from rightofway.protocol import writeups
from rightofway.protocol.acts import ActRequest, ContendingRequest, DeferRequest, ProposeRequest
from rightofway.protocol.decisions import Writeup
from rightofway.protocol.decoder import decode_request
from rightofway.state import handoff, proposals, resources, timeouts
from rightofway.values.amounts import to_units
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same
from rightofway.values.levels import LEVELS
from rightofway.values.times import DAY, format_duration

Contender = Mapping[str, Any]


class Loser(msgspec.Struct):
    """A contender that may not go, and why."""

    contender: Contender
    status: Literal["lost", "denied"]
    rule: str
    writeup: Writeup


class Ruling(msgspec.Struct, eq=False):
    """`granted` with a `winner`, `pending` with those `tied` and their `queue`, or `denied`.

    `review` lists the hard rules and gates under which a person must see the winner first. If it
    is not empty, the status is `pending`. `note` puts a tie to whoever must settle it.
    `proposed` is the tied side to prefer, and is None between equal sides.

    A `shared` action has no rivals, so several contenders may be unbeaten. `winners` are all
    those that may go now, and `waiting` those that a person or the account's writer must see.
    """

    status: Literal["granted", "pending", "denied"]
    rule: str
    winner: Contender | None = None
    tied: list[Contender] = []
    queue: str | None = None
    review: list[str] = []
    note: str | None = None
    proposed: Contender | None = None
    proposed_reason: str | None = None
    winners: list[Contender] = []
    waiting: list[Contender] = []
    losers: list[Loser] = []

    def __bool__(self) -> bool:
        raise TypeError("A ruling is neither true nor false. Read its `status` and `winner`.")

    def __repr__(self) -> str:
        return f"Ruling({self.status!r}, {self.rule!r}, winner={self.winner}, tied={self.tied})"

    @property
    def writeup(self) -> Writeup | None:
        """The write-up of the first loser."""
        return next((loser.writeup for loser in self.losers), None)


class _Entrant(NamedTuple):
    order: tuple[str, str]
    sent: Contender
    request: ContendingRequest
    rank: Rank
    gates: list[Gate]


def _decide(
    policy: Policy,
    contenders: Iterable[Contender],
    shared: Contender,
    default: Contender | str | None,
) -> Ruling:
    sides, denied = _admit_all(policy, contenders, shared)
    named = _named_default(default, sides, denied)
    if not sides:
        if not denied:
            raise InvalidValueError("There are no contenders. Give at least one.")
        return Ruling("denied", denied[0].rule, losers=denied)

    ladder = policy.ladder_of(sides[0].request)
    unbeaten = _unbeaten(policy, ladder, sides)
    beaten, deciding = [], []
    for side in sides:
        if all(side is not other for other in unbeaten):
            verdict, winner = _defeat(policy, ladder, side, [*unbeaten, *sides])
            rule = verdict.rung.id if verdict.sign else "duplicate"
            deciding += [verdict] * verdict.sign
            writeup = writeups.write_up(winner.request, side.request, rule)
            beaten.append(Loser(side.sent, "lost", rule, writeup))

    ties = [(a, b) for a in unbeaten for b in unbeaten if _collide(policy, a, b)]
    tied = list({id(side): side for side, _ in ties}.values())
    clear = [side for side in unbeaten if all(side is not other for other in tied)]
    clear, over = _within_counts(policy, clear)
    beaten += over
    if tied:
        tie = ladder.highest(ladder.compare(a.rank, b.rank) for a, b in ties).rung
        proposed, reason = _proposal(policy, tied, named)
        note = _note(policy, tie, [side.request for side in tied], proposed and proposed.request)
        sent = [side.sent for side in tied]
        ruling = Ruling("pending", tie.id, tied=sent, queue=tie.queue, note=note)
        ruling.proposed, ruling.proposed_reason = proposed and proposed.sent, reason
    else:
        winner = min(clear, key=lambda side: policy.action_of(side.request).shared)
        rule = ladder.highest(deciding).rung.id if deciding else "unopposed"
        ruling = Ruling("granted", rule, winner.sent, review=[gate.rule for gate in winner.gates])
        if winner.gates:
            first = winner.gates[0]
            ruling.status, ruling.rule, ruling.queue = "pending", first.rule, first.queue
    ruling.winners = [side.sent for side in clear if not side.gates]
    ruling.waiting = [side.sent for side in clear if side.gates]
    ruling.losers = beaten + denied
    return ruling


def _within_counts(policy: Policy, sides: list[_Entrant]) -> tuple[list[_Entrant], list[Loser]]:
    """Splits sides that could all go into those that fit their actions' `limits`, and the rest."""
    held: Counter[tuple[str, str]] = Counter()
    fitting, over = [], []
    for side in sides:
        request = side.request
        if (action := counted(policy, request)) is not None:
            taken = (
                (each, held[action.name, action.whose(each, request)]) for each in action.limits
            )
            if full := next((limit for limit, count in taken if count >= limit.units), None):
                message = f"{action.describe(full, request)}, and the others hold all of that."
                note = writeups.write_off(request, "reserve_held", message)
                over.append(Loser(side.sent, "lost", "reserve_held", note))
                continue
            held.update((action.name, whose) for whose in action.tallies_of(request))
        fitting.append(side)
    return fitting, over


def _collide(policy: Policy, side: _Entrant, other: _Entrant) -> bool:
    return side is not other and rivalry.collide(policy, side.request, other.request)


def _defeat(
    policy: Policy, ladder: Ladder, side: _Entrant, others: list[_Entrant]
) -> tuple[Comparison, _Entrant]:
    """The first of the others that beats the side, or asks for the same as an equal."""
    return next(
        (verdict, other)
        for other in others
        if _collide(policy, side, other)
        if (verdict := ladder.compare(other.rank, side.rank)).sign > 0 or _is_copy(side, other)
    )


def _named_default(
    default: Contender | str | None, sides: list[_Entrant], denied: list[Loser]
) -> list[Contender]:
    """The contenders that `default` names, as a whole or by their caller or choice."""
    if default is None:
        return []
    named = [
        sent
        for sent in (*(side.sent for side in sides), *(loser.contender for loser in denied))
        if default in (sent, sent.get("agent"), sent.get("person"), sent.get("choice"))
    ]
    if not named:
        raise InvalidValueError("`default` must be one of the contenders, or its caller or choice.")
    return named


def _proposal(
    policy: Policy, tied: list[_Entrant], named: list[Contender]
) -> tuple[_Entrant | None, str | None]:
    defaults = [side for side in tied if side.sent in named]
    if len(defaults) > 1:
        raise InvalidValueError("`default` fits several tied contenders. Pass the one itself.")
    if defaults:
        return defaults[0], "it was named as the default"
    found = proposals.safest(policy, [side.request for side in tied])
    return (tied[found[0]], found[1]) if found else (None, None)


def _note(
    policy: Policy, tie: Rung, tied: list[ContendingRequest], proposed: ContendingRequest | None
) -> str:
    tied = sorted(tied, key=lambda request: f"{request.caller}:{request.key}")
    queue = policy.queue(tie.queue or "")
    timeout, then = queue.timeout or tie.timeout or queue.usual or DAY, queue.on_timeout
    if then == "proceed" and not (proposed and proposals.may_win_on_silence(policy, proposed)):
        then = "wait"
    urgent = queue.urgent_timeout(max((each.urgency for each in tied), key=LEVELS.index))
    if timeout == "never" and urgent is None:
        default, deadline = handoff.on_silence(None, ""), None
    else:
        # With no store there is no history to calibrate from.
        usual = timeouts.DEFAULT.length if timeout == "calibrated" else timeout
        length = min(each for each in (usual, urgent) if isinstance(each, int))
        default = handoff.on_silence(then, writeups.describe(proposed) if proposed else "")
        deadline = f"{format_duration(length)} from now"
    return writeups.note(writeups.tie_question(tied), writeups.tie_options(tied), default, deadline)


def _unbeaten(policy: Policy, ladder: Ladder, sides: list[_Entrant]) -> list[_Entrant]:
    """Of equals who ask for the same thing, the first by name stands for all."""

    def beats(side: _Entrant, other: _Entrant) -> bool:
        return ladder.compare(side.rank, other.rank).sign > 0 and _collide(policy, side, other)

    # A deferral stops weaker acts even where a stronger one goes past it.
    deferrals = [side for side in sides if isinstance(side.request, DeferRequest)]
    unbeaten: list[_Entrant] = []
    for side in sides:
        is_copy = any(_is_copy(side, other) and _collide(policy, side, other) for other in unbeaten)
        is_beaten = is_copy or any(beats(other, side) for other in (*unbeaten, *deferrals))
        unbeaten = [other for other in unbeaten if not beats(side, other)]
        unbeaten += [] if is_beaten else [side]
    return unbeaten


def _is_copy(side: _Entrant, other: _Entrant) -> bool:
    # A contender that names no action has not said what it wants.
    says_what = "action" in side.sent or isinstance(side.request, ProposeRequest)
    return (
        says_what
        and side.rank == other.rank
        and same(side.request.payload(), other.request.payload())
    )


def _admit_all(
    policy: Policy, contenders: Iterable[Contender], shared: Contender
) -> tuple[list[_Entrant], list[Loser]]:
    sides, denied = [], []
    for index, sent in enumerate(contenders):
        try:
            request = _as_request({**shared, **sent})
            request.canonicalize(policy.canonical_name)
            outcome = _admit(policy, request)
        except InvalidValueError as error:
            raise InvalidValueError(f"Contender {index}: {error}") from None
        order = (request.caller, request.key or "")
        if isinstance(outcome, Denial):
            note = writeups.write_off(request, outcome.rule, outcome.message)
            denied.append((order, Loser(sent, "denied", outcome.rule, note)))
        else:
            sides.append(_Entrant(order, sent, request, *outcome))
    if len({side.request.filed_under for side in sides}) > 1:
        raise InvalidValueError("Contenders must all name the same resource or topic.")
    sides.sort(key=lambda side: side.order)
    return sides, [loser for _, loser in sorted(denied, key=lambda each: each[0])]


def _admit(policy: Policy, request: ContendingRequest) -> tuple[Rank, list[Gate]] | Denial:
    """What a new store would say of the request alone, by the same rules in the same order."""
    precedent = None
    if isinstance(request, ProposeRequest):
        precedent = resources.closest_precedent(policy, request.topic, {})
    admitted = admit(policy, request, [gather_facts(policy, request, precedent=precedent)])
    if isinstance(admitted, Denial):
        return admitted
    first = _check_act(policy, request, admitted) if isinstance(request, ActRequest) else []
    if isinstance(first, Denial):
        return first
    last = last_gate(
        policy, request, admitted.facts, confirms=admitted.confirms, precedent=precedent
    )
    return admitted.rank, first + admitted.hard_gates + last


def _check_act(policy: Policy, request: ActRequest, admitted: Admitted) -> list[Gate] | Denial:
    unmet = rivalry.check_prerequisites(policy, request, lambda action: None)
    if request.account is None or request.amount is None:
        if admitted.action.money:
            money.check_shape(policy, request, admitted.action)
        return unmet or []
    if request.account not in policy.accounts:
        return unmet or []
    account, action = policy.accounts[request.account], admitted.action
    if request.resource is not None:
        money.check_shape(policy, request, action)
    if denial := money.check_account(policy, request, action) or money.check_terms(policy, request):
        return denial
    if not money.is_writer(account, request, request.caller):
        return [writer_gate(account.name)]
    caps = money.caps(account, request, action, money.Usage())
    return (
        unmet or money.check_caps(account, to_units(request.amount, account.decimals), caps) or []
    )


def _as_request(fields: dict[str, Any]) -> ContendingRequest:
    fields.setdefault("op", "propose" if "topic" in fields else "act")
    fields.setdefault("key", "-")
    is_unplaced = fields["op"] == "act" and "resource" not in fields
    if fields["op"] == "act":
        fields.setdefault("action", "act")
    request = decode_request({**fields, "resource": "any:thing"} if is_unplaced else fields)
    if isinstance(request, ActRequest) and is_unplaced:
        request.resource = None
    if not isinstance(request, ContendingRequest):
        raise InvalidValueError("It must be an `act`, a `defer` or a `propose`.")
    return request


class Rules:
    """A loaded policy. It remembers nothing, so it answers as a new, empty store would."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.version = policy.version

    def decide(
        self,
        contenders: Iterable[Mapping[str, Any]],
        *,
        default: Mapping[str, Any] | str | None = None,
        **shared: Any,
    ) -> Ruling:
        """Ranks rivals on the ladder. The order in which they are given does not matter.

        Args:
            contenders: Each is written like an `act`, `defer` or `propose` request, of which only
                the caller is needed.
            default: The side to propose if it is in a tie: a contender, its caller or its choice.
            shared: Fields that apply to all of them, such as `resource` or `topic`.

        Returns:
            A ruling that is `granted`, `pending` or `denied`.
        """
        return _decide(self.policy, contenders, shared, default)

    def merge(
        self, kind: str, base: Mapping[str, Any], updates: Iterable[Mapping[str, Any]]
    ) -> Merged:
        """Merges updates that all read the same values, by the kind's `merge.records`.

        Args:
            kind: The kind of record, or a whole resource such as "customer:42" where owners or
                rules need its name.
            base: The values that were read.
            updates: Each is written like an `update` request, of which only the caller and `set`
                are needed.

        Returns:
            The merged record, with a decision for each update.

        Raises:
            InvalidValueError: A field's strategy cannot merge a value.
        """
        return merge(self.policy, kind, base, updates)


def load_policy(path: str | PathLike[str] | None = None) -> Rules:
    """Loads a policy, to decide and merge without a store.

    Args:
        path: The policy file, found as by `open`.

    Returns:
        The rules.

    Raises:
        PolicyError: The policy is missing or broken.
    """
    return Rules(stores.load_held_policy(locate.find_policy(path)))
