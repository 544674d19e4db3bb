"""What is valid in a policy, and still likely to surprise its owner."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from rightofway.policy import dead_conditions, dead_settings, hazards, trust
from rightofway.policy.conditions import RuleError
from rightofway.policy.ladder import Ladder, Rank, Rung
from rightofway.policy.model import Policy
from rightofway.policy.queues import APPROVALS, INSTRUCTIONS
from rightofway.policy.slips import Slip
from rightofway.policy.spec import GOVERNED_OPS, AgentSpec, PolicySpec, RuleSpec, RungSpec
from rightofway.policy.yaml_document import Place
from rightofway.values import names
from rightofway.values.levels import level_of
from rightofway.values.text import listing, quote, suggest
from rightofway.workbench.coverage import ladders_in_use
from rightofway.workbench.examples.requests import Sampler, decoded, facts_of

_SECTIONS = ("scope", "ladder", "merge", "money", "escalation")
# Past this many requests for one rung, the search gives up, and says nothing.
_MOST_TRIED = 20_000

Findings = Iterator[tuple[Place, str]]


class Advice(NamedTuple):
    code: str
    file: str
    line: int | None
    message: str


def failures(policy: Policy) -> list[Advice]:
    """The hazards of a policy that was loaded in spite of them."""
    return [
        Advice(each.code, *policy.document.problem(each.place, each.message))
        for each in hazards.find(policy.spec)
    ]


def advise(policy: Policy, ignored: Sequence[str] = ()) -> list[Advice]:
    found = [
        Advice(code, *policy.document.problem(place, message))
        for code, look in CHECKS.items()
        if code not in ignored
        for place, message in look(policy)
    ]
    return sorted(found, key=lambda finding: finding.line or 0)


def _section_order(policy: Policy) -> Findings:
    written = list(policy.document.root)
    places = [_SECTIONS.index(key) if key in _SECTIONS else -1 for key in written]
    for index, place in enumerate(places):
        if later := [
            key for key, other in zip(written, places[:index], strict=False) if other > place
        ]:
            yield (
                (written[index],),
                f"It is out of order, after `{later[0]}`. For the reader's sake, "
                f"put the header first, then {', '.join(_SECTIONS)}.",
            )
            return


def _idle_rungs(policy: Policy) -> Findings:
    for named in ladders_in_use(policy):
        for index, rung in enumerate(named.ladder.rungs[:-1] if named.is_written else ()):
            if _never_decides(policy, named.ladder, index):
                yield (*named.place, index), f"The rung {rung.id} {_why_idle(policy, rung)}"


def _never_decides(policy: Policy, ladder: Ladder, index: int) -> bool:
    """Whether a rung never decides. It is true only if every distinct pair was tried."""
    rungs = ladder.rungs[: index + 1]
    sampler = Sampler([policy], only=[rung.spec for rung in rungs])
    # Claims and bookings meet on these ladders too, and no example is of those ops.
    if not sampler.boundaries.complete or set(sampler.boundaries.texts("action.name")) & set(
        GOVERNED_OPS
    ):
        return False
    left = _MOST_TRIED
    for arena in sampler.arenas:
        alike_above: dict[Rank, set[Rank]] = {}
        for sent in sampler.requests(arena):
            if (left := left - 1) < 0:
                return False
            if (request := decoded(sent)) is None:
                continue
            # Each kind that "*" covers compiles a ladder of its own, from the same rungs.
            if policy.ladder_of(request).last.spec is not ladder.last.spec:
                break
            try:
                facts = facts_of(policy, request)
                rank = tuple(rung.score(facts) for rung in rungs)
            except RuleError:
                continue
            rivals = alike_above.setdefault(rank[:-1], set())
            if rank not in rivals:
                rivals.add(rank)
                if any(ladder.compare(rank, rival).rung is rungs[-1] for rival in rivals):
                    return False
    return True


def _why_idle(policy: Policy, rung: Rung) -> str:
    if "resource.owner_agent_id" in (rung.spec.when or ""):
        if not any(kind.owner for kind in policy.spec.scope.kinds.values()):
            return (
                "can never decide until an admin assigns an owner, since no kind of resource has "
                "one. Set `owner` in scope.resources, or remove the rung."
            )
    agents = (policy.spec.scope.agents or {}).values()
    roles = {each.role if isinstance(each, AgentSpec) else each for each in agents}
    if unheld := [role for role in rung.spec.order or () if role not in roles]:
        return (
            f"can never decide, and no agent has the role {listing(unheld, 'or')}. Give the roles "
            "out in scope.agents, or remove the rung."
        )
    return (
        "can never decide: it separates no two rivals that the rungs above leave equal. Check its "
        "names and values, move it up, or remove it."
    )


def _unused_roles(policy: Policy) -> Findings:
    for place, role, lacking in hazards.unused_roles(policy.spec):
        last = f", and this rung ranks {listing(lacking[:5])} last" if lacking else ""
        yield (
            place,
            f"No agent has the role {quote(role)}{last}. Give it out, or remove it.",
        )


def _no_counterexample(policy: Policy) -> Findings:
    groups: list[tuple[str, Place, Sequence[RungSpec | RuleSpec]]] = [
        ("rule", ("scope", "rules"), policy.spec.scope.rules)
    ]
    for named in ladders_in_use(policy):
        # The last rung takes whatever is left, so it has no reach to mark the end of.
        if named.is_written:
            groups.append(("rung", named.place, [rung.spec for rung in named.ladder.rungs[:-1]]))
    for noun, place, specs in groups:
        if bare := {at: spec.id for at, spec in enumerate(specs) if spec.counterexample is None}:
            subject = f"{noun} {listing(bare.values())} has"
            if len(bare) > 1:
                subject = f"{noun}s {listing(bare.values())} have"
            yield (
                (*place, min(bare)),
                f"The {subject} no `counterexample`. Name a test case that a {noun} deliberately "
                "does not decide, and `rightofway test` will tell you if it ever reaches too far.",
            )


def _queues_in_use(policy: Policy) -> dict[str, Place]:
    """Each queue that a review can reach, and the place to mend it."""
    spec = policy.spec
    found: dict[str, Place] = {}
    for named in ladders_in_use(policy):
        for index, rung in enumerate(named.ladder.rungs):
            if rung.queue is not None:
                found.setdefault(rung.queue, (*named.place, index))
    for index, rule in enumerate(spec.scope.rules):
        if rule.then == "review":
            found.setdefault(rule.queue or APPROVALS, ("scope", "rules", index))
    for name, account in policy.accounts.items():
        # An unknown outcome goes there, whatever the threshold.
        if not account.spec.metered or account.approval_above is not None:
            found.setdefault(APPROVALS, ("money", "accounts", name))
    kinds = policy.spec.scope.kinds.values()
    actions = [action for kind in kinds for action in (kind.actions or {}).values()]
    moded = [spec.scope, *kinds, *actions, *(spec.scope.agents or {}).values()]
    if any(getattr(each, "mode", None) == "confirm" for each in moded) or any(
        "review" in (action.channels or {}).values() for action in actions
    ):
        found.setdefault(APPROVALS, ("scope",))
    if spec.escalation.instructors:
        found.setdefault(INSTRUCTIONS, ("escalation", "instructors"))
    found |= {name: ("escalation", "queues", name) for name in spec.escalation.queues or ()}
    return found


def _shortfall(policy: Policy, named: list[str] | None, signatures: int) -> str | None:
    """Says why too few people may answer a queue, if that is so."""
    people = policy.spec.scope.people
    if (people is None and named is None) or any(map(names.is_glob, named or ())):
        return None
    able = set((people or ()) if named is None else named)
    able -= {name for name, level in (people or {}).items() if level == "viewer"}
    if not able:
        return "Nobody can answer"
    if len(able) < signatures:
        return f"It takes {signatures} signatures, and only {listing(sorted(able))} can answer"
    return None


def _unanswerable(policy: Policy) -> Findings:
    cure = "Name more people, as approvers or admins: a viewer cannot answer."
    for name, place in _queues_in_use(policy).items():
        queue = policy.queues[name]
        if fault := _shortfall(policy, queue.answered_by, queue.signatures):
            yield place, f"{fault} the queue {name}. {cure}"
    for name, account in policy.spec.money.accounts.items():
        if account.approvers is not None and account.approval_above != "never":
            if fault := _shortfall(policy, account.approvers, policy.queues[APPROVALS].signatures):
                yield ("money", "accounts", name, "approvers"), f"{fault} for {name}. {cure}"


def _no_admin(policy: Policy) -> Findings:
    people = policy.spec.scope.people
    if people is not None and policy.accounts and "admin" not in people.values():
        yield (
            ("scope", "people"),
            "Nobody is an admin, so no person can settle a payment whose outcome is unknown, or "
            "correct the books. Make one person an admin.",
        )


def _unheard(policy: Policy) -> Findings:
    for name, place in _queues_in_use(policy).items():
        queue = policy.queues[name]
        # An agent reads its inbox as it works.
        if not queue.notify and not any(map(policy.names_an_agent, queue.answered_by or ())):
            yield (
                place,
                f"Nobody hears about reviews in the queue {name} unless they look in the inbox. "
                f"Set escalation.queues.{name}.notify.",
            )


def _no_window(policy: Policy) -> Findings:
    for name, kind in policy.spec.scope.kinds.items():
        actions = (kind.actions or {}).items()
        rivals = {key: action for key, action in actions if not action.is_bystander}
        hasty = [
            key
            for key, action in rivals.items()
            if not action.window and level_of(action.reversible) != "high"
        ]
        if hasty and (len(rivals) > 1 or rivals[hasty[0]].money):
            yield (
                ("scope", "resources", name, "actions", hasty[0]),
                f"With no `window`, {listing(hasty)} can begin before a rival that would win has "
                "arrived, and what has begun is never undone. Allow time, as in `window: 5s`.",
            )


def _several_writers(policy: Policy) -> Findings:
    for name, account in policy.spec.money.accounts.items():
        if names.is_glob(account.writer):
            yield (
                ("money", "accounts", name, "writer"),
                f"The account {name} has several writers: any agent that matches "
                f"{account.writer!r} spends from it. Name one agent, unless it is a shared budget.",
            )


def _no_merge_rule(policy: Policy) -> Findings:
    for kind, fields in policy.spec.merge.records.items():
        if "*" not in fields:
            yield (
                ("merge", "records", kind),
                f"The fields of {kind} that are not listed have no merge rule, so an update that "
                'sets one is denied. List every field, or add "*": ladder.',
            )


def _unlisted_slot(policy: Policy) -> Findings:
    memory = policy.spec.merge.memory
    for name, writer in memory.writers.items():
        for slot in writer.competence:
            if not names.is_glob(slot) and trust.arity(memory, slot) is None:
                yield (
                    ("merge", "memory", "writers", name, "competence"),
                    f"{quote(slot)} is not a slot, so it earns {name} no trust. "
                    + suggest(slot, memory.slots),
                )


def _doubtful(find: Callable[[PolicySpec], Iterable[Slip]]) -> Callable[[Policy], Findings]:
    """The slips that might be meant. The others are hazards."""
    return lambda policy: (
        (slip.place, slip.message) for slip in find(policy.spec) if not slip.is_certain
    )


CHECKS: dict[str, Callable[[Policy], Findings]] = {
    "section_order": _section_order,
    "idle_rung": _idle_rungs,
    "unused_role": _unused_roles,
    dead_conditions.DEAD_CONDITION: _doubtful(dead_conditions.find),
    dead_settings.HIDDEN_AGENT: _doubtful(dead_settings.hidden_agents),
    dead_settings.UNUSED_QUEUE: _doubtful(dead_settings.unused_queues),
    "no_counterexample": _no_counterexample,
    "unanswerable_queue": _unanswerable,
    "no_admin": _no_admin,
    "unheard_queue": _unheard,
    "no_window": _no_window,
    "several_writers": _several_writers,
    "no_merge_rule": _no_merge_rule,
    "unlisted_slot": _unlisted_slot,
}
