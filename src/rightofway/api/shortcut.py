"""The commonest `decide`, made quick: plain acts on one resource, with a clear winner.

Whether such an act is admitted, and meets no gate, depends only on its caller, action, kind and
source. So that is worked out once, the long way, and later calls only climb the ladder. Anything
else goes the long way each time.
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
from rightofway.policy.conditions import RuleError
from rightofway.policy.facts import Facts
from rightofway.policy.model import Policy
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


_PLAINS = list[_Plain]
_NOTHING_SEEN = _Seen()


class Shortcut:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._usual_facts = lru_cache(maxsize=4096)(self._admit)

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
        is_free = not side.gates and not any(rule.covers(side.request) for rule in policy.rules)
        return side.facts if is_free else None

    def decide(self, contenders: Sequence[Contender], shared: Contender) -> Ruling | None:
        """None if it must go the long way."""
        try:
            plains = msgspec.convert(contenders, _PLAINS)
            resource = shared["resource"] if shared else plains[0].resource
            kind, name = _split(resource).groups()  # type: ignore[union-attr,arg-type]
        except (msgspec.ValidationError, LookupError, AttributeError, TypeError):
            return None
        settings = self._policy.kind(kind)
        if settings is None or len(plains) != 2 or len(shared) > 1:
            return None
        owner, ladder, ranks = settings.owner(name), settings.ladder, []
        for plain in plains:
            seen = plain.observation or _NOTHING_SEEN
            usual = self._usual_facts(plain.agent, plain.person, plain.action, kind, seen.source)
            if usual is None or (
                plain.resource != resource and not (shared and plain.resource is None)
            ):
                return None
            facts = replace(
                usual,
                resource=resource,
                name=name,
                owner=owner,
                sequence_number=seen.sequence_number,
            )
            try:
                ranks.append(ladder.rank(facts))
            except RuleError:
                return None
        verdict = ladder.compare(*ranks)
        if not verdict.sign:
            return None
        winner, loser = contenders if verdict.sign > 0 else contenders[::-1]
        explain = partial(self._losers, plains, resource, loser)
        return Ruling("granted", verdict.rung.id, winner, explain=explain)

    def _losers(self, plains: list[_Plain], resource: Any, loser: Contender) -> list[Loser]:
        copies = msgspec.to_builtins(plains)
        (found,) = rulings.decide(self._policy, copies, {"resource": resource}).losers
        return [replace(found, contender=loser)]
