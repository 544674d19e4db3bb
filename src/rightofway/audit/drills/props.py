"""The requests that the drills use, chosen from a policy's example conflicts."""

from __future__ import annotations

from rightofway.audit.examples.cast import Sent, caller_of
from rightofway.audit.examples.conflicts import Conflict, DryRuns, conflicts
from rightofway.audit.examples.requests import Sampler
from rightofway.policy.model import Policy
from rightofway.values import names

_MOST_REVIEWS = 8


class Props:
    """A payment is chosen wherever there is one, since that is where a fault costs most."""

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
