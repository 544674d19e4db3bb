"""Drafts a policy from the log: the store's own, with the agents, actions and money that it saw."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from decimal import Decimal
from typing import Any

from rightofway.audit.search import Track, body_of, is_filing, resources_of, untracked, whole_log
from rightofway.engine.core import Engine
from rightofway.policy.accounts import decimals_of
from rightofway.policy.model import Policy
from rightofway.policy.spec import AccountSpec
from rightofway.policy.yaml_document import Place
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import to_json
from rightofway.values.text import counted, listing, printable

_HEADER = """# yaml-language-server: $schema=rightofway.schema.json
# Drafted from {requests} in the log. The log shows what happened, not what should:
# read every line. Then replace your policy file with this one, and run `rightofway check` and
# `rightofway policy bump`."""
_ORDER = ("policy_version", "draft", "store", "changes", "scope", "ladder", "merge", "money")
_PLAIN = re.compile(r"(?!(?i:true|false|null|yes|no|on|off|y|n|inf|nan)$)[A-Za-z_][\w-]*", re.A)


class _Spending:
    """The payments that named one account."""

    def __init__(self) -> None:
        self.count, self.decimals = 0, 0
        self.total, self.least, self.most = Decimal(0), Decimal("Infinity"), Decimal(0)
        self.currencies: Counter[str] = Counter()
        self.payers: set[str] = set()
        self.is_metered = False

    def add(self, request: dict[str, Any]) -> None:
        amount = Decimal(request["amount"])
        self.count, self.total = self.count + 1, self.total + amount
        self.least, self.most = min(self.least, amount), max(self.most, amount)
        self.decimals = max(self.decimals, -int(amount.normalize().as_tuple().exponent))
        self.currencies.update(filter(None, [request.get("currency", "").upper()]))
        self.payers.update(filter(None, [request.get("agent")]))
        self.is_metered |= "resource" not in request

    def settings(self) -> dict[str, Any]:
        currency = next((name for name, _ in self.currencies.most_common(1)), "USD")
        usual = -1
        with suppress(InvalidValueError):
            usual = decimals_of(AccountSpec(currency=currency, writer="*"))
        decimals = min(self.decimals, limits.DECIMALS)
        return {
            "currency": currency,
            **({"decimals": decimals} if decimals > usual else {}),
            "writer": min(self.payers) if len(self.payers) == 1 else "*",
            "approval_above": round(self.most, max(decimals, usual)),
            **({"metered": True} if self.is_metered else {}),
        }


class Suggestion:
    """A policy being drafted. `comments` say what the log shows of each setting."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.requests = 0
        self._agents: Counter[str] = Counter()
        self._kinds: dict[str, Counter[str]] = defaultdict(Counter)
        self._paid_from: dict[tuple[str, str], set[str]] = defaultdict(set)
        self._accounts: dict[str, _Spending] = defaultdict(_Spending)
        self._comments: dict[Place, str] = {}

    def add(self, body: dict[str, Any]) -> None:
        request = body["request"]
        self.requests += 1
        self._agents.update(filter(None, [request.get("agent")]))
        if "account" in request and "amount" in request:
            self._accounts[request["account"]].add(request)
        for kind in {each.partition(":")[0] for each in resources_of({"request": request})}:
            actions = self._kinds[kind]
            if request["op"] == "act":
                actions[request["action"]] += 1
                self._paid_from[kind, request["action"]].update(
                    filter(None, [request.get("account")])
                )

    def text(self) -> str:
        root: dict[str, Any] = deepcopy(self._policy.document.root)
        scope = root["scope"] = root.get("scope") or {}
        self._add_agents(scope)
        self._add_kinds(scope)
        self._add_accounts(root)
        sections = {name: root.pop(name) for name in _ORDER if name in root} | root
        header = _HEADER.format(requests=counted(self.requests, "request"))
        return "\n".join([header, *self._lines(sections, ())]) + "\n"

    def _add_agents(self, scope: dict[str, Any]) -> None:
        listed = scope.get("agents") or {}
        # An agent that a glob covers keeps that glob's settings, so it is not listed again.
        new = [name for name in sorted(self._agents) if not listed or self._is_unlisted(name)]
        if new:
            scope["agents"] = dict.fromkeys(new, listed.get("*", "worker")) | listed
        for name, count in self._agents.items():
            self._comments["scope", "agents", name] = counted(count, "request")

    def _is_unlisted(self, agent: str) -> bool:
        listed = self._policy.spec.scope.agents or {}
        return names.first_match(agent, listed) in (None, "*")

    def _add_kinds(self, scope: dict[str, Any]) -> None:
        listed = scope["resources"] if isinstance(scope.get("resources"), dict) else {}
        for name, counts in sorted(self._kinds.items()):
            kind = listed[name] = listed.get(name) or deepcopy(listed.get("*")) or {}
            for action, count in sorted(counts.items()):
                accounts = sorted(self._paid_from[name, action])
                actions = kind["actions"] = kind.get("actions") or {}
                actions.setdefault(
                    action, {"money": True, "accounts": accounts} if accounts else {}
                )
                hint = "; it may pay once on each resource" * bool(
                    accounts and "once" not in (actions[action] or ())
                )
                place = ("scope", "resources", name, "actions", action)
                self._comments[place] = counted(count, "request") + hint
        if listed:
            scope["resources"] = listed

    def _add_accounts(self, root: dict[str, Any]) -> None:
        money = root.pop("money", None) or {}
        accounts = money.get("accounts") or {}
        if self._accounts:
            money.pop("any_account", None)
        for name, seen in sorted(self._accounts.items()):
            place = ("money", "accounts", name)
            self._comments[place] = (
                f"{counted(seen.count, 'request')} from {seen.least:f} to {seen.most:f}, "
                f"{seen.total:f} in all"
            )
            if name not in accounts:
                accounts[name] = seen.settings()
                named = listing(sorted(seen.currencies)) or "none, so this is a guess"
                self._comments[*place, "currency"] = (
                    f"fixed once stored. The requests named {named}"
                )
                payers = listing(sorted(seen.payers)[: limits.RIVALS_LISTED]) or "people"
                self._comments[*place, "writer"] = f"asked for by {payers}"
                self._comments[*place, "approval_above"] = "the largest seen"
        if money := money | ({"accounts": accounts} if accounts else {}):
            root["money"] = money

    def _lines(self, mapping: dict[str, Any], place: Place) -> Iterator[str]:
        indent = "  " * len(place)
        for key, value in mapping.items():
            at, head = (*place, key), f"{indent}{_flow(key)}:"
            comment = f"  # {printable(self._comments[at])}" if at in self._comments else ""
            is_action = at[-2:-1] == ("actions",)
            if value and isinstance(value, dict) and not is_action:
                yield from ("",) * (not place)
                yield head + comment
                yield from self._lines(value, at)
            elif value and isinstance(value, list) and isinstance(value[0], dict):
                yield from ("",) * (not place)
                yield head
                yield from (f"{indent}  - {_flow(item)}" for item in value)
            else:
                yield f"{head} {_flow(value)}{comment}"


def _flow(value: Any) -> str:
    """A value as one line of YAML. Text that could read as anything else is quoted."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, str) and '"' in value and "'" not in value and value.isprintable():
        return f"'{value}'"
    return value if isinstance(value, str) and _PLAIN.fullmatch(value) else to_json(value)


def suggest(engine: Engine, track: Track = untracked) -> Suggestion:
    """Reads the log once. Callers whom the policy refused to know are left out."""
    suggestion = Suggestion(engine.policy)
    for entry in whole_log(engine.store, track):
        if entry.salt is not None and is_filing(body := body_of(entry)) and "facts" in body:
            suggestion.add(body)
    return suggestion
