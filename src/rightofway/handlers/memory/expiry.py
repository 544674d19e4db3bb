"""Which beliefs no longer count: those whose time is up, and those that they had replaced.

An expired statement still puts aside the earlier statements that it beat, so that a slot does not
go back to a value that was already out of date. An agent's cannot put aside a person's, since that
would be a retraction with no review. Nor does agreeing with another writer end that writer's word.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterable

from rightofway.handlers.memory.state import Ranked
from rightofway.policy import trust
from rightofway.policy.beliefs import FOR_EVER, Belief
from rightofway.policy.model import Policy

EXPIRED = "belief_expired"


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


class _Statements:
    """Some expired statements, in the order in which they were said."""

    def __init__(self, expired: list[Ranked]) -> None:
        self._times = [(each.belief.said, each.belief.arrival) for each in expired]
        # From each statement on: the best of the rest, and the best with another value than that.
        self._leaders: list[list[Ranked]] = [[]]
        for each in reversed(expired):
            best, *rest = sorted([each, *self._leaders[-1]], key=lambda r: r.order, reverse=True)
            others = [other for other in rest if other.belief.value_key != best.belief.value_key]
            self._leaders.append([best, *others[:1]])
        self._leaders.reverse()

    def beating(self, own: Ranked) -> list[Belief]:
        """The leaders among those that were said after a belief, if they beat it."""
        later = bisect_left(self._times, (own.belief.said, own.belief.arrival))
        return [each.belief for each in self._leaders[later] if each.order >= own.order]


class Expiry:
    """One slot's expired statements at one time."""

    def __init__(self, policy: Policy, now: int, expired: Iterable[Ranked], *, many: bool) -> None:
        """`expired` is in the order in which the statements were said."""
        self._policy, self._now = policy, now
        groups: dict[Hashable, list[Ranked]] = defaultdict(list)
        for each in expired:
            groups[_repeats_of(each.belief)].append(each)
            for by_people in () if many else {False, bool(each.belief.is_person)}:
                groups[by_people].append(each)
        self._groups = {name: _Statements(group) for name, group in groups.items()}

    def counts(self, own: Ranked) -> bool:
        """Whether the belief still competes for its slot."""
        belief = own.belief
        if is_expired(self._policy, belief, self._now):
            return False
        if belief.retract or not self._groups:
            return True
        rivals = self._beating(bool(belief.is_person), own)
        is_replaced = any(each.value_key != belief.value_key for each in rivals)
        return not (is_replaced or self._beating(_repeats_of(belief), own))

    def _beating(self, group: Hashable, own: Ranked) -> list[Belief]:
        return self._groups[group].beating(own) if group in self._groups else []


def _repeats_of(belief: Belief) -> Hashable:
    """Names the statements in which one writer gives one value."""
    return belief.writer, belief.is_person, belief.value_key
