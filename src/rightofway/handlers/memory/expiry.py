"""Which beliefs no longer count: those whose time is up, and those that they had replaced.

An expired statement still puts aside the earlier statements that it beat, so that a slot does not
go back to a value that was already out of date. An agent's cannot put aside a person's, since that
would be a retraction with no review.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable

from rightofway.handlers.memory.state import STATEMENTS, Order, Ranked
from rightofway.policy import trust
from rightofway.policy.beliefs import FOR_EVER, Belief
from rightofway.policy.model import Policy

EXPIRED = "belief_expired"
When = tuple[int, int]


def lifetime(policy: Policy, slot: str) -> int:
    """How long the policy lets a belief in this slot count."""
    return trust.lifetime(policy.spec.merge.memory, slot) or FOR_EVER


def expires(policy: Policy, belief: Belief) -> int | None:
    """When a belief stops counting, by its own `ttl` or its slot's. None if it never does."""
    ttl = min(belief.ttl, lifetime(policy, belief.slot))
    return None if ttl == FOR_EVER else belief.said + ttl


def is_expired(policy: Policy, belief: Belief, now: int) -> bool:
    end = expires(policy, belief)
    return end is not None and end <= now


class Expiry:
    """One slot's expired statements at one time."""

    def __init__(self, policy: Policy, now: int, expired: Iterable[Ranked], *, many: bool) -> None:
        """`expired` is in the order in which the statements were said."""
        self._policy, self._now, self._many = policy, now, many
        # For each contest, and for people's statements alone: those that no later one beats.
        self._unbeaten: dict[tuple[str, bool], list[tuple[When, Order]]] = {}
        for belief, _, order in expired:
            for by_people in {False, bool(belief.is_person)}:
                unbeaten = self._unbeaten.setdefault((self._contest(belief), by_people), [])
                while unbeaten and unbeaten[-1][1] < order:
                    unbeaten.pop()
                unbeaten.append(((belief.said, belief.arrival), order))

    def _contest(self, belief: Belief) -> str:
        return belief.value_key if self._many else STATEMENTS

    def counts(self, own: Ranked) -> bool:
        """Whether the belief still competes for its slot."""
        belief = own.belief
        if is_expired(self._policy, belief, self._now):
            return False
        if belief.retract:
            return True
        unbeaten = self._unbeaten.get((self._contest(belief), bool(belief.is_person)), [])
        later = bisect_left(unbeaten, (belief.said, belief.arrival), key=lambda each: each[0])
        return later == len(unbeaten) or unbeaten[later][1] < own.order
