"""The commonest `decide`, made quick: plain acts on one resource, with a clear winner.

Whether such an act is admitted, and meets no gate, depends only on its caller, action, kind and
source. So that is worked out once, the long way, and so is its rank, which on most ladders is the
same for every resource with the same owner. Anything else goes the long way each time.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from rightofway.api import rulings
from rightofway.api.rulings import Contender, Loser, Ruling
from rightofway.policy.conditions import condition_meaning
from rightofway.policy.facts import Facts
from rightofway.policy.ladder import Ladder, Rank
from rightofway.policy.model import Kind, Policy
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError

_Text = Annotated[
    str, msgspec.Meta(max_length=limits.TEXT_CHARS, pattern=r"^[^\0\ud800-\udfff]*\Z")
]
_Key = Annotated[str, msgspec.Meta(max_length=limits.KEY_CHARS, pattern=r"^[!-~]+\Z")]
_split = re.compile(rf"([!-9;-~]+):([!-~]{{1,{limits.RESOURCE_CHARS}}})").fullmatch


class _Seen(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    source: str | None = None
    sequence_number: Annotated[int, msgspec.Meta(ge=0, le=10**18)] | None = None


class _Plain(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    agent: str | None = None
    person: str | None = None
    action: str = "act"
    resource: str | None = None
    observation: _Seen | None = None
    key: _Key | None = None
    reason: _Text | None = None
    concern: _Text | None = None


# A kind, a name and its owner.
_Place = tuple[Kind, str, str | None]
_NOTHING_SEEN = _Seen()


class Shortcut:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._usual_facts = lru_cache(maxsize=4096)(self._admit)
        self._rank = lru_cache(maxsize=4096)(self._climb)
        self._is_general = lru_cache(maxsize=256)(_is_general)

    def _admit(
        self, agent: str | None, person: str | None, action: str, kind: str, source: str | None
    ) -> Facts | None:
        """None unless every such act is admitted, and meets no gate."""
        policy = self._policy
        sent = {"agent": agent, "person": person, "action": action, "resource": f"{kind}:any"}
        try:
            sides, _ = rulings.admit_all(policy, [sent], {"observation": {"source": source}})
        except InvalidValueError:
            return None
        settings = policy.kind(kind)
        if not sides or settings is None or settings.paths or settings.spec.ignore_case:
            return None
        (side,) = sides
        is_free = not side.gates and not policy.terms(side.request).rules
        return side.facts if is_free else None

    def _climb(
        self,
        agent: str | None,
        person: str | None,
        action: str,
        source: str | None,
        number: int | None,
        place: _Place,
    ) -> Rank | None:
        settings, name, owner = place
        usual = self._usual_facts(agent, person, action, settings.name, source)
        if usual is None:
            return None
        resource = f"{settings.name}:{name}"
        facts = replace(usual, resource=resource, name=name, owner=owner, sequence_number=number)
        return settings.ladder.rank_or_none(facts)

    def decide(self, contenders: Sequence[Contender], shared: Contender) -> Ruling | None:
        """None if it must go the long way."""
        try:
            one, other = contenders
            a, b = msgspec.convert(one, _Plain), msgspec.convert(other, _Plain)
            resource = shared["resource"] if shared else a.resource
            kind, name = _split(resource).groups()  # type: ignore[union-attr,arg-type]
        except (msgspec.ValidationError, ValueError, LookupError, AttributeError, TypeError):
            return None
        named = (resource, None) if shared else (resource,)
        settings = self._policy.kind(kind)
        if settings is None or len(shared) > 1 or not (a.resource in named and b.resource in named):
            return None
        owner = settings.owner(name)
        a_saw, b_saw = a.observation or _NOTHING_SEEN, b.observation or _NOTHING_SEEN
        m, n = a_saw.sequence_number, b_saw.sequence_number
        if self._is_general(settings.ladder):
            name = "any"
            if m is not None and n is not None:
                m, n = 1 if m > n else 0, 1 if n > m else 0
        place = (settings, name, owner)
        first = self._rank(a.agent, a.person, a.action, a_saw.source, m, place)
        second = self._rank(b.agent, b.person, b.action, b_saw.source, n, place)
        # One that has no rank ties.
        verdict = settings.ladder.compare(first, second)
        if not verdict.sign:
            return None
        winner, loser = (one, other) if verdict.sign > 0 else (other, one)
        explain = partial(self._losers, (a, b), resource, loser)
        return Ruling("granted", verdict.rung.id, winner, explain=explain)

    def _losers(self, plains: Sequence[_Plain], resource: Any, loser: Contender) -> list[Loser]:
        copies = msgspec.to_builtins(plains)
        (found,) = rulings.decide(self._policy, copies, {"resource": resource}).losers
        return [replace(found, contender=loser)]


def _is_general(ladder: Ladder) -> bool:
    """Whether it reads no resource's name, and nothing of sequence numbers but their order."""
    specs = [rung.spec for rung in ladder.rungs]
    conditions = " ".join(condition_meaning(spec.when) for spec in specs if spec.when)
    read = " ".join([conditions, *(spec.compare or "" for spec in specs)])
    return not ("resource.id" in read or "resource.name" in read or "sequence_number" in conditions)
