"""The values that a fact can have under one policy."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from rightofway.policy import modes
from rightofway.policy.slips import MOST_GLOBS
from rightofway.policy.spec import GOVERNED_OPS, PolicySpec
from rightofway.protocol.memory import SUBJECT
from rightofway.values import names
from rightofway.values.levels import LEVELS

# The facts whose values no policy can add to.
FIXED = {"action.source": ("human", "agent"), "action.urgency": LEVELS}
_NUMBERS = {
    *("action.amount", "resource.spent", "observation.sequence_number", "position.scope"),
    *("belief.trust", "belief.authority", "belief.confidence"),
}
_FLAGS = {"action.urgent", "position.precedent"}
TEXT, NUMBER, FLAG = "text", "a number", "true or false"


class Listed(NamedTuple):
    """The values of a fact, and the section of the policy that lists them."""

    section: str
    values: Collection[str]
    globs: Sequence[str] = ()
    # False if other values are possible, though unlikely to be meant.
    is_complete: bool = True

    def has(self, value: str) -> bool:
        return value in self.values or names.first_match(value, self.globs) is not None


def type_of(fact: str) -> str:
    return NUMBER if fact in _NUMBERS else FLAG if fact in _FLAGS else TEXT


def listed_values(spec: PolicySpec) -> dict[str, Listed]:
    """Each fact whose values the policy lists. What is observed goes ahead though unlisted."""
    scope, accounts, found = spec.scope, spec.money.accounts, {}
    if scope.agents is not None:
        people = scope.people or {}
        roles = [each if isinstance(each, str) else each.role for each in scope.agents.values()]
        roles += ["admin"] if scope.people is None else people.values()
        found["agent.role"] = Listed("scope.agents", dict.fromkeys(filter(None, roles)))
        globs = list(filter(names.is_glob, scope.agents))
        if len(globs) <= MOST_GLOBS:
            # Without `people`, any name may be a person's.
            callers, is_complete = {**scope.agents, **people}, scope.people is not None
            found["agent.id"] = Listed("scope.agents or scope.people", callers, globs, is_complete)
    if not spec.money.any_account:
        currencies = dict.fromkeys(account.currency for account in accounts.values())
        found["action.account"] = Listed("money.accounts", accounts)
        found["action.currency"] = Listed("money.accounts", currencies)
    if not scope.kinds or scope.mode == modes.OBSERVE:
        return found
    if "*" not in scope.kinds:
        kinds = dict.fromkeys([*scope.kinds, SUBJECT.rstrip(":")])
        found["resource.kind"] = Listed("scope.resources", kinds)
    if all(
        kind.actions is not None and kind.mode != modes.OBSERVE for kind in scope.kinds.values()
    ):
        actions = [name for kind in scope.kinds.values() for name in kind.actions or ()]
        # An act on a metered account needs no resource, and so may have any name.
        is_metered = any(account.metered for account in accounts.values())
        known = dict.fromkeys([*actions, *GOVERNED_OPS, *["spend"] * is_metered])
        found["action.name"] = Listed("scope.resources", known, is_complete=not is_metered)
    return found
