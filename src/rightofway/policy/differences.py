"""What a policy means, apart from its comments and layout, and how two policies differ."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from rightofway.policy.conditions import condition_meaning
from rightofway.policy.spec import (
    AgentSpec,
    KindSpec,
    MemorySpec,
    PolicySpec,
    RuleSpec,
    RungSpec,
    ScopeSpec,
)
from rightofway.values import names
from rightofway.values.json_values import canonical, digest
from rightofway.values.times import Duration

_DECIDES_NOTHING = {"policy_version", "changes", "store", "beats", "counterexample"}
_FIRST_MATCH = {
    *((ScopeSpec, "agents"), (KindSpec, "owner"), (MemorySpec, "slots"), (MemorySpec, "writers")),
    (MemorySpec, "ttl"),
}
_UNORDERED = {
    *("accounts", "actions", "answered_by", "approvers", "capped_by", "competence"),
    *("instructors", "not_after", "only_after", "payees"),
}


class Difference(msgspec.Struct):
    """One setting that changed. None stands for one that is not set."""

    setting: str
    old: Any
    new: Any


class _Setting(NamedTuple):
    path: str
    value: Any


def differences(old: PolicySpec, new: PolicySpec) -> list[Difference]:
    before, after = dict(_settings("", old)), dict(_settings("", new))
    return [
        Difference(path, before.get(path), after.get(path))
        for path in {**before, **after}
        if canonical(before.get(path)) != canonical(after.get(path))
    ]


def _settings(path: str, value: Any) -> list[_Setting]:
    if isinstance(value, AgentSpec) and value.mode == "auto" and value.role is not None:
        value = value.role
    if isinstance(value, msgspec.Struct):
        return _section(path, value)
    if isinstance(value, dict):
        # An entry with nothing set still puts its name in scope.
        entries = (
            _settings(_within(path, key), item) or [_Setting(_within(path, key), {})]
            for key, item in value.items()
        )
        return [setting for entry in entries for setting in entry] or [_Setting(path, {})]
    if isinstance(value, list) and value and isinstance(value[0], RungSpec | RuleSpec):
        items = (_section(_within(path, item.id), item) for item in value)
        order = _Setting(path, [item.id for item in value])
        return [order, *(setting for item in items for setting in item)]
    if isinstance(value, list):
        return [_Setting(path, [_item(item) for item in value])]
    return [_Setting(path, _item(value))]


def _within(path: str, name: str) -> str:
    """Adds a name to a path. Dots are quoted, so the agent `bot.mode` is not `bot`'s mode."""
    return f"{path}.{canonical(name) if '.' in name else name}"


def _item(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return dict(_section("", value))
    if isinstance(value, Decimal):
        return Decimal(canonical(value))
    return str(value) if isinstance(value, Duration) else value


def _section(path: str, section: msgspec.Struct) -> list[_Setting]:
    found = []
    for field in msgspec.structs.fields(section):
        name, value = field.name, getattr(section, field.name)
        default = field.default_factory() if callable(field.default_factory) else field.default
        if name in _DECIDES_NOTHING or name == "id" or value == default:
            continue
        inner = f"{path}.{name}".lstrip(".")
        if name == "when":
            value = condition_meaning(value)
        elif name == "notify":
            # These hold secrets, and differences are logged.
            value = [url if url.startswith("env:") else f"url {digest(url)[:8]}" for url in value]
        elif name in _UNORDERED and isinstance(value, list):
            value = sorted(value)
        elif (type(section), name) in _FIRST_MATCH and isinstance(value, dict):
            if isinstance(section, KindSpec) and section.ignore_case:
                value = {glob.casefold(): owner for glob, owner in value.items()}
            found.extend(_glob_order(f"{inner} (order of globs)", list(value)))
        found.extend(_settings(inner, value))
    return found


def _glob_order(path: str, keys: list[str]) -> list[_Setting]:
    """The part of a first-match mapping's order that can change an answer."""
    globs = [key for key in keys if names.is_glob(key)]
    hidden = [
        key
        for key in keys
        if not names.is_glob(key) and names.first_match(key, keys if globs else ()) in globs
    ]
    return [_Setting(path, [*globs, *sorted(hidden)])] if len(globs) + len(hidden) > 1 else []
