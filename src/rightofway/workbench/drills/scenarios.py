"""The drills and their requests. Each yields what it checked, and raises at a broken promise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing
from decimal import Decimal
from itertools import pairwise

from rightofway.policy.model import Policy
from rightofway.policy.spec import ActionSpec
from rightofway.protocol.decisions import Decision
from rightofway.store import log, open_store
from rightofway.values import names
from rightofway.values.times import DAY, MINUTE, parse_time
from rightofway.workbench.drills.processes import PROCESSES, DrillProcesses, DrillStore, require
from rightofway.workbench.examples.callers import Sent, caller_of
from rightofway.workbench.examples.conflicts import (
    ANSWERS,
    Conflict,
    DryRuns,
    conflicts,
    keyed,
    outcome,
    outcome_of,
    pass_gates,
    request,
    status,
)
from rightofway.workbench.examples.requests import Sampler, decoded

_MOST_REVIEWS = 8


class Fixtures:
    """The requests that drills send. They are payments if possible, where faults cost most."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        every = [
            each.swapped() if each.forecasts[0].answer == "b" else each
            for each in conflicts([policy])
        ]
        # A deferral ends by itself, which would pass for a failure.
        rivals = [each for each in every if "defer" not in (each.a["op"], each.b["op"])]
        rivals.sort(key=self._realism)
        ladders = (policy.ladder, policy.dispute_ladder, policy.memory_ladder)
        kinds = (policy.kind_of(each.a.get("resource")) for each in rivals)
        rungs = {r.id for each in (*ladders, *(k.ladder for k in kinds if k)) for r in each.rungs}
        contests = [each for each in rivals if each.forecasts[0].rule in rungs]
        ties = [each for each in contests if each.forecasts[0].answer == "review"]

        # For each op: a conflict that A wins, or else a tie; and a request that is admitted.
        self.contests: dict[str, Conflict] = {}
        for each in [*(each for each in contests if each.forecasts[0].answer == "a"), *ties]:
            self.contests.setdefault(each.op, each)
        self.lone: dict[str, Sent] = {}
        # The requests that open each sort of review.
        reviews: dict[object, list[Sent]] = {}
        for each in ties:
            reviews.setdefault((each.op, each.forecasts[0].waits_for), [each.a, each.b])
        sides = {id(sent): sent for each in every for sent in (each.a, each.b)}.values()
        with DryRuns(policy) as simulation:
            for sent in sorted(sides, key=lambda sent: (*self._plainness(sent), len(sent))):
                alone = simulation.alone(sent)
                if sent["op"] != "defer" and not alone.refused:
                    self.lone.setdefault(sent["op"], sent)
                    if alone.review is not None:
                        reviews.setdefault(alone.rule, [sent])
            self.first_come = self._first_come(simulation)
        self.reviews = list(reviews.values())[:_MOST_REVIEWS]

    def _plainness(self, sent: Sent) -> tuple[bool, ...]:
        account = self.policy.accounts.get(sent.get("account", ""))
        if account is None:
            return True, False, False, "person" in sent
        is_writer = "agent" in sent and names.matches(sent["agent"], account.spec.writer)
        return False, account.spec.metered, not is_writer, "person" in sent

    def _realism(self, conflict: Conflict) -> tuple[object, ...]:
        sides = (conflict.a, conflict.b)
        is_one_caller = caller_of(conflict.a) == caller_of(conflict.b)
        has_person = any("person" in each for each in sides)
        return is_one_caller, has_person, min(map(self._plainness, sides)), conflict.size

    def _first_come(self, simulation: DryRuns) -> dict[str, Sent]:
        """A claim and a booking, on a kind of resource that is not just for listed actions."""
        sampler = Sampler([self.policy])
        found: dict[str, Sent] = {}
        places = (arena[0].get("resource") for arena in sampler.arenas)
        hour = {"start": "2031-01-01T09:00:00Z", "end": "2031-01-01T10:00:00Z"}
        for resource in dict.fromkeys(places):
            kind = self.policy.kind_of(resource)
            if kind is None or kind.spec.actions or kind.name in self.policy.spec.merge.records:
                continue
            claim = {"op": "claim", "instance": "-", "resources": [resource]}
            book = {"op": "book", "key": "-", "resource": resource, **hour}
            for caller in sampler.callers:
                for sent in [caller | claim, *[caller | book] * (not kind.paths)]:
                    if not simulation.submit(sent | {"dry_run": True}).refused:
                        found.setdefault(str(sent["op"]), sent)
        return found


_RACES = 3
_BEGUN_OPS = ("act", "propose")


class Skipped(str):
    """Something that the policy gives a drill no way to check."""


_NO_CONTEST = Skipped("No two requests were found that the policy admits and a ladder compares.")
_NO_ACT = Skipped("The policy admits no act, so nothing is reserved or begun.")
_NO_MONEY = Skipped("The policy admits no payment, so no hold was checked.")


def _action(policy: Policy, sent: Sent) -> ActionSpec:
    request = decoded(sent)
    assert request is not None
    return policy.action_of(request)


def _state(decision: Decision) -> str:
    return f"{decision.status} ({decision.rule})"


def _follow_up(op: str, sent: Sent, state: Decision, **more: object) -> Sent:
    """Sends a follow-up as the request's executor, who for a payment may not be its author."""
    who = {"agent": state.executor} if state.executor else caller_of(sent)
    return {"op": op, **who, "id": state.id, **more}


def _approve(store: DrillStore, sent: Sent) -> Decision:
    return pass_gates(store.send, store.policy, status(store.send, sent))[0]


def _grant(store: DrillStore, sent: Sent) -> Decision:
    """Takes a request that was sent through its gates and its window."""
    state = _approve(store, sent)
    if (state.status, state.rule) == ("pending", "window"):
        store.now += _action(store.policy, sent).window
        state = status(store.send, sent)
    stuck = " Nobody may approve it." if state.review else ""
    require(state.status == "granted", f"{request(sent)}: it is {_state(state)}.{stuck}")
    return state


def _require_money(
    store: DrillStore, sent: Sent, when: str, *, held: int = 0, spent: int = 0
) -> None:
    """Checks the account. `held` and `spent` are multiples of the request's amount."""
    if "account" in sent:
        books = store.send({"op": "balance", **caller_of(sent), "account": sent["account"]})
        wanted = (sent["amount"] * held, sent["amount"] * spent)
        require(
            (Decimal(books.held or 0), Decimal(books.spent or 0)) == wanted,
            f"{when}, {books.held} is held and {books.spent} spent, "
            f"not {wanted[0]} and {wanted[1]}.",
        )


def _pair(conflict: Conflict) -> str:
    return f"A: {request(conflict.a)}. B: {request(conflict.b)}"


def _require_outcome(store: DrillStore, conflict: Conflict, when: str) -> None:
    sides, (wanted,) = keyed(conflict), conflict.forecasts
    for sent in sides:
        _approve(store, sent)
    got = outcome_of(store.send, store.policy, sides)
    require(
        got.answer == wanted.answer,
        f"{_pair(conflict)}. By the ladder {ANSWERS[wanted.answer]}, but {when} {outcome(got)}.",
    )


def collision(processes: DrillProcesses, fixtures: Fixtures) -> Iterator[str]:
    for op, conflict in fixtures.contests.items():
        a, b = sides = keyed(conflict)
        (wanted,) = conflict.forecasts
        arrivals = [("with A first", [[a], [b]]), ("with B first", [[b], [a]])]
        for when, batches in arrivals + [("in a race", [[a, b]])] * _RACES:
            store = processes.new_store()
            for batch in batches:
                store.together(batch)
            _require_outcome(store, conflict, when)
            if op in _BEGUN_OPS:
                winners = [_grant(store, a).id] if wanted.answer == "a" else []
                begins = [_follow_up("begin", sent, status(store.send, sent)) for sent in sides]
                answers = store.together([*begins, begins[0]])
                started = [each.id for each in answers if each.status == "started"]
                require(started == winners, f"{_pair(conflict)}. These began {when}: {started}.")
        ending = "A won" if wanted.answer == "a" else "They waited for a review"
        yield f"{_pair(conflict)}. {ending} by {wanted.rule}, in both orders and {_RACES} races."
    for op, sent in fixtures.first_come.items():
        own = "instance" if op == "claim" else "key"
        answers = processes.new_store().together([sent | {own: f"p{n}"} for n in range(PROCESSES)])
        place, got = (
            sent.get("resource") or sent["resources"][0],
            sum(not a.refused for a in answers),
        )
        require(got == 1, f"{PROCESSES} processes raced to {op} {place}, and {got} got it.")
        yield f"{PROCESSES} processes raced to {op} {place}, and one got it."
    if not fixtures.contests:
        yield _NO_CONTEST


def duplicate(processes: DrillProcesses, fixtures: Fixtures) -> Iterator[str]:
    for op, plain in fixtures.lone.items():
        store, sent = processes.new_store(), plain | {"key": "once"}
        what = request(sent)
        fresh = sum(not each.replayed for each in store.together([sent] * PROCESSES))
        require(fresh == 1, f"{what}: of {PROCESSES} copies, {fresh} were taken as new.")
        if op not in _BEGUN_OPS:
            yield f"{what}. Of {PROCESSES} copies at once, one counted."
            continue
        granted = _grant(store, sent)
        _require_money(store, sent, f"After {PROCESSES} copies", held=1)
        begin = _follow_up("begin", sent, granted)
        started = sum(each.status == "started" for each in store.together([begin] * PROCESSES))
        require(started == 1, f"{what}: it was started {started} times.")
        store.together([_follow_up("finish", sent, granted, outcome="done")] * PROCESSES)
        late = store.send(sent | {"begin": True}, process=1)
        require(late.status == "done", f"{what}: a copy after it was done is {_state(late)}.")
        _require_money(store, sent, "Once it was done", spent=1)
        yield f"{what}. Each step was sent {PROCESSES} times at once, and it ran once."
        once = _action(store.policy, sent).once
        if op == "act" and (once or (once is None and "account" in sent)):
            other = sent | {"key": "another"}
            store.send(other)
            again = _approve(store, other)
            require(again.refused, f"{what}: under a new key it is {_state(again)} again.")
            yield f"Under a new key it was {_state(again)}."
    if "act" not in fixtures.lone:
        yield _NO_ACT
    elif "account" not in fixtures.lone["act"]:
        yield _NO_MONEY


def crash(processes: DrillProcesses, fixtures: Fixtures) -> Iterator[str]:
    if "act" not in fixtures.lone:
        yield _NO_ACT
        return
    sent, doomed = fixtures.lone["act"] | {"key": "crash"}, PROCESSES - 1
    reserved, begun = processes.new_store(), processes.new_store()
    for store in (reserved, begun):
        store.send(sent, doomed)
    lease = _grant(reserved, sent)
    begin = _follow_up("begin", sent, _grant(begun, sent))
    first = begun.send(begin, doomed)
    require(first.status == "started", f"{request(sent)}: it is {_state(first)}.")
    processes.kill(doomed)

    _require_money(reserved, sent, "After the kill", held=1)
    reserved.now = parse_time(str(lease.expires))
    late = reserved.send(begin)
    require(late.status == "expired", f"Past its ttl, a dead process's grant is {_state(late)}.")
    _require_money(reserved, sent, "Once the grant ran out")
    yield f"{request(sent)}. Killed before it began, its grant ran out at its ttl."

    retry = begun.send(begin)
    require(retry.status == "running", f"A retry of what a dead process began is {_state(retry)}.")
    begun.now = parse_time(str(first.expires))
    state = status(begun.send, sent)
    require(state.status == "unknown", f"Past its ttl, what it began is {_state(state)}.")
    is_metered = "account" in sent and processes.policy.accounts[sent["account"]].spec.metered
    _require_money(begun, sent, "While unknown", held=not is_metered, spent=is_metered)
    retry = begun.send(begin)
    if _action(processes.policy, sent).retry_safe:
        require(retry.provider_key == first.provider_key, "Its retry has another provider key.")
        yield "Killed after it began, it became unknown, and its retry kept the provider's key."
    else:
        require(retry.status == "unknown", f"A retry of an unknown outcome is {_state(retry)}.")
        yield "Killed after it began, it became unknown, and no retry began it again."
    if "account" not in sent:
        yield _NO_MONEY
        return
    begun.send(_follow_up("finish", sent, first, outcome="done", attempt=retry.attempt))
    _require_money(begun, sent, "Once it was reconciled", spent=1)
    yield "Unused money was freed. Money in doubt stayed counted, and was then spent once."


def skew(processes: DrillProcesses, fixtures: Fixtures) -> Iterator[str]:
    for conflict in fixtures.contests.values():
        a, b = keyed(conflict)
        trials = {"a clock a day slow": (b, a, -DAY)}
        # A tie has a deadline, which a clock that jumps ahead does reach sooner.
        if conflict.forecasts[0].answer == "a":
            trials["the loser's clock five minutes fast"] = (a, b, 5 * MINUTE)
        for when, (first, second, error) in trials.items():
            store = processes.new_store()
            store.send(first)
            _approve(store, first)
            store.send(second, process=1, skew=error)
            _require_outcome(store, conflict, f"with {when}")
            with closing(open_store(store.location)) as opened:
                pairs = list(pairwise(log.stream(opened)))
            require(
                all(then.at >= one.at or then.type == log.CLOCK_ENTRY for one, then in pairs),
                f"With {when}, the log's time went back, and no entry says why.",
            )
        yield f"{_pair(conflict)}. It ended the same with {', and with '.join(trials)}."
    if not fixtures.contests:
        yield _NO_CONTEST


def silence(processes: DrillProcesses, fixtures: Fixtures) -> Iterator[str]:
    for requests in fixtures.reviews:
        store = processes.new_store()
        sides = [sent | {"key": f"wait-{index}"} for index, sent in enumerate(requests)]
        for sent in sides:
            store.send(sent)
            # Only the tie is left unanswered. A gate is left so in a store of its own.
            if len(sides) > 1:
                _approve(store, sent)
        yield _wait_out(store, sides)
    if not fixtures.reviews:
        yield Skipped("No request was found that waits for a review.")


def _wait_out(store: DrillStore, sides: Sequence[Sent]) -> str:
    policy, what = store.policy, "; ".join(map(request, sides))
    states = [status(store.send, sent) for sent in sides]
    review = next((state.review for state in states if state.review), None)
    require(review, f"{what}. It should wait for a review, and is {_state(states[-1])}.")
    assert review is not None
    waiting = [sent for sent, state in zip(sides, states, strict=True) if state.review]
    rule, route = status(store.send, waiting[0]).rule, [review.queue]
    while (
        queue := policy.queue(route[-1])
    ).timeout != "never" and queue.on_timeout in policy.queues:
        route.append(queue.on_timeout)
    for name in route:
        state = status(store.send, waiting[0])
        is_there = state.review is not None and state.review.queue == name
        require(is_there, f"{what}. It should wait in {name}, and is {_state(state)}.")
        deadline = state.review and state.review.deadline
        store.now = parse_time(deadline) if deadline else store.now + 365 * DAY

    ending = "wait" if queue.timeout == "never" else queue.on_timeout
    states = [status(store.send, sent) for sent in waiting]
    said = f"{what}. Unanswered in {' and then '.join(route)} ({rule}), it"
    if ending == "proceed" and _silence_settles(policy, waiting):
        is_over = all(not each.review or each.review.id != review.id for each in states)
        require(is_over, f"{said} should proceed, and still waits.")
        return f"{said} proceeded, as the policy allows for what can be undone."
    wanted = "expired" if ending == "expire" else "pending"
    for sent, state in zip(waiting, states, strict=True):
        if sent["op"] in _BEGUN_OPS:
            state = store.send(_follow_up("begin", sent, state))
        require(state.status == wanted, f"{said} should be {wanted}, and is {_state(state)}.")
        if wanted == "expired":
            _require_money(store, sent, f"{said} expired. Then")
    return f"{said} {'expired' if wanted == 'expired' else 'kept waiting'}, and nothing went ahead."


def _silence_settles(policy: Policy, waiting: list[Sent]) -> bool:
    """Whether just one side may go on silence, worked out apart from the engine under test."""

    def is_undoable(sent: Sent) -> bool:
        if sent["op"] == "propose" or (sent["op"] == "defer" and len(waiting) > 1):
            return True
        return _action(policy, sent).reversible in (True, "high") and "account" not in sent

    return sum(map(is_undoable, waiting)) == 1
