"""What `mode: observe` covers, and the mixtures of modes that would make enforced money unsafe."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from rightofway.policy.spec import ActionSpec, KindSpec, PolicySpec, RuleSpec
from rightofway.policy.yaml_document import Place
from rightofway.values.text import listing

OBSERVE = "observe"
# The rule of a request that went ahead only because it is observed.
OBSERVED = "observed"


def mode_of(spec: PolicySpec, kind: KindSpec | None, action: ActionSpec | None = None) -> str:
    """The most specific mode: the action's, the kind's or the scope's."""
    return (action and action.mode) or (kind and kind.mode) or spec.scope.mode


def binds(rule: RuleSpec, *, is_request_observed: bool) -> bool:
    """Whether a hard rule is enforced. A rule with no mode of its own follows the request's."""
    return not is_request_observed if rule.mode is None else rule.mode != OBSERVE


class _Spender(NamedTuple):
    """A money action that the policy lists."""

    kind: str
    name: str
    action: ActionSpec
    is_observed: bool

    def __str__(self) -> str:
        return f"`{self.name}` on {self.kind}"


def _spenders(spec: PolicySpec) -> list[_Spender]:
    return [
        _Spender(kind_name, name, action, mode_of(spec, kind, action) == OBSERVE)
        for kind_name, kind in spec.scope.kinds.items()
        for name, action in (kind.actions or {}).items()
        if action.money
    ]


def _by_account(spec: PolicySpec) -> dict[str, list[_Spender]]:
    accounts = spec.money.accounts
    usual = [name for name, account in accounts.items() if not account.metered]
    found: dict[str, list[_Spender]] = {name: [] for name in accounts}
    for spender in _spenders(spec):
        for name in spender.action.accounts or usual:
            found.setdefault(name, []).append(spender)
    return found


def observed_accounts(spec: PolicySpec) -> set[str]:
    """The accounts that an observed request may pay from without harm to enforced payments."""
    open_kinds = [kind for kind in spec.scope.kinds.values() if kind.actions is None]
    has_enforced_kind = any(mode_of(spec, kind) != OBSERVE for kind in open_kinds)

    def is_observed(name: str, spenders: list[_Spender]) -> bool:
        if spenders:
            return all(each.is_observed for each in spenders)
        # A metered account is spent with no resource, under the scope's mode.
        is_metered = spec.money.accounts[name].metered
        return spec.scope.mode == OBSERVE if is_metered else not has_enforced_kind

    return {name for name, each in _by_account(spec).items() if is_observed(name, each)}


def enforces_any(spec: PolicySpec, kind: KindSpec, *, only_money: bool = False) -> bool:
    """Whether the kind lists an action that is enforced."""
    return any(
        mode_of(spec, kind, action) != OBSERVE and (action.money or not only_money)
        for action in (kind.actions or {}).values()
    )


def faults(spec: PolicySpec) -> Iterator[tuple[Place, str]]:
    """The reasons for which a policy's modes do not load."""
    if spec.money.any_account and spec.scope.mode != OBSERVE:
        yield (
            ("money", "any_account"),
            "It goes with `scope.mode: observe`, since an unlisted account has no limits to "
            "enforce. List the accounts instead: `rightofway policy suggest` drafts them.",
        )
    by_kind: dict[str, list[_Spender]] = {}
    for spender in _spenders(spec):
        by_kind.setdefault(spender.kind, []).append(spender)
    groups = [(f"pay on the same {name}", each) for name, each in by_kind.items()]
    groups += [(f"pay from the account {name}", each) for name, each in _by_account(spec).items()]
    for shared, spenders in groups:
        observed = [each for each in spenders if each.is_observed]
        enforced = [str(each) for each in spenders if not each.is_observed]
        if observed and enforced:
            first = observed[0]
            yield (
                ("scope", "resources", first.kind, "actions", first.name),
                f"{first} is observed, but not {listing(enforced[:3])}, and they {shared}. "
                "Observed payments would get past what holds the enforced ones. Observe all of "
                "them or none. Kinds can differ if their actions name different `accounts`.",
            )
            return


def enforce_all(root: dict[str, Any]) -> None:
    """Turns each `mode: observe` in a policy's document to `auto`, in place."""
    scope = root.get("scope") or {}
    listed = scope.get("resources")
    kinds = [kind or {} for kind in listed.values()] if isinstance(listed, dict) else []
    actions = [action or {} for kind in kinds for action in (kind.get("actions") or {}).values()]
    for settings in (scope, *kinds, *actions, *(scope.get("rules") or ())):
        if settings.get("mode") == OBSERVE:
            settings["mode"] = "auto"


def unenforced(spec: PolicySpec) -> list[str]:
    """What the policy only observes, in words."""
    scope = spec.scope
    observed: list[str] = []
    enforced: list[str] = []
    for kind_name, kind in scope.kinds.items():
        is_kind_observed = mode_of(spec, kind) == OBSERVE
        if is_kind_observed != (scope.mode == OBSERVE):
            (observed if is_kind_observed else enforced).append(f"the kind {kind_name}")
        for name, action in (kind.actions or {}).items():
            if (mode_of(spec, kind, action) == OBSERVE) != is_kind_observed:
                (enforced if is_kind_observed else observed).append(f"{name} on {kind_name}")
    rules = [f"the rule {rule.id}" for rule in scope.rules if rule.mode == OBSERVE]
    if scope.mode == OBSERVE:
        observed.insert(0, "the whole scope")
    if observed:
        enforced += [f"the rule {r.id}" for r in scope.rules if binds(r, is_request_observed=True)]
    if enforced:
        observed[-1] += f" (apart from {listing(enforced)})"
    return observed + rules


def notice(spec: PolicySpec) -> str | None:
    """The sentence with which every door says what is not enforced."""
    if not (parts := unenforced(spec)):
        return None
    return (
        f"Not enforced, only observed: {listing(parts)}. What is observed goes ahead even where "
        "the policy would stop it, and `rightofway report` shows what enforcing would change."
    )
