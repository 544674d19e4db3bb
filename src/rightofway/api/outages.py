"""Lets observed work go on, unrecorded, while its store cannot be reached.

Only the last policy read from that store can allow it. Anything else raises `StoreError` as ever.
"""

from __future__ import annotations

import logging
import os
import shlex
import time
from collections.abc import Callable, Mapping
from typing import Any

from rightofway.policy import admission, modes
from rightofway.policy.model import Policy
from rightofway.protocol.acts import ActRequest, provider_key
from rightofway.protocol.base import KeyedRequest
from rightofway.protocol.decisions import Decision, Status, answer
from rightofway.protocol.decoder import decode_request
from rightofway.values.errors import InvalidValueError, StoreError, TokenError
from rightofway.values.text import printable

UNRECORDED = "unrecorded"

_logger = logging.getLogger("rightofway")
# An update or a belief has no effect but in the store, so it cannot go on without one.
_CAN_GO_ON = ("act", "propose", "defer", "claim", "book")
_MOST_REMEMBERED = 4096
_UNREACHABLE = "The store cannot be reached, so this observed request is not recorded."
# A store that was slow to fail is spared for this many times as long, so that work keeps its pace.
_REST = 4

Sent = Mapping[str, Any]


def policy_allows(policy: Policy, request: KeyedRequest) -> bool:
    """Whether the request is observed, and the rules that stay enforced pass it with no store."""
    request.canonicalize(policy.canonical_name)
    if not policy.observes(request):
        return False
    rules = (rule.spec for rule in policy.terms(request).rules)
    enforced = [rule for rule in rules if modes.binds(rule, is_request_observed=True)]
    # Only the store knows an assigned owner or a precedent.
    if any(word in (rule.when or "") for rule in enforced for word in ("owner", "precedent")):
        return False
    resources = request.targets or (None,)
    facts = [admission.gather_facts(policy, request, resource=each) for each in resources]
    admitted = admission.admit(policy, request, facts, waives=True)
    return isinstance(admitted, admission.Admitted) and not admitted.hard_gates


class SeenObserved:
    """What a server's answers have shown to be observed. Its clients never get the policy."""

    def __init__(self) -> None:
        self._version = 0
        self._sorts: set[tuple[object, ...]] = set()

    def note(self, sent: Sent, decision: Decision) -> None:
        if (decision.policy_version or 0) > self._version:
            self._version, self._sorts = decision.policy_version or 0, set()
        if sent.get("op") not in _CAN_GO_ON or not (self._sorts or decision.observed):
            return
        is_current = decision.policy_version == self._version
        if not (decision.observed and decision.would) or decision.would.enforced_rules:
            self._sorts.discard(_sort_of(sent))
        elif is_current and len(self._sorts) < _MOST_REMEMBERED:
            self._sorts.add(_sort_of(sent))

    def allows(self, sent: Sent) -> bool:
        return _sort_of(sent) in self._sorts


def _sort_of(sent: Sent) -> tuple[object, ...]:
    """The fields by which a policy observes a request or does not."""
    named = sent.get("resources") or sent.get("resource")
    resources = named if isinstance(named, list | tuple) else [named]
    kinds = frozenset(str(each).partition(":")[0] for each in resources)
    return *(str(sent.get(name)) for name in ("op", "action", "account")), kinds


class Outage:
    """Sends a transport's requests, and stands in for a store that fails to answer observed ones.

    `allows` is given the request as it was sent, and decoded. `store_id` makes provider keys.
    """

    def __init__(
        self, allows: Callable[[Sent, KeyedRequest], bool], store_id: Callable[[], str]
    ) -> None:
        self._allows, self._store_id = allows, store_id
        self._error = StoreError()
        self._rests_until = 0.0
        # The unrecorded acts that are not finished, by id, so that their follow-ups are answered.
        self._open: dict[str, Decision] = {}

    def submit(self, sent: Sent, send: Callable[[Sent], Decision]) -> Decision:
        if self._open and (decision := self._follow_up(sent)) is not None:
            return decision
        began = time.monotonic()
        if began < self._rests_until and (decision := self._go_on(sent)) is not None:
            return decision
        try:
            return send(sent)
        except StoreError as error:
            if isinstance(error, TokenError):
                raise
            now = time.monotonic()
            self._error, self._rests_until = error, now + _REST * (now - began) * (now - began > 1)
            if (decision := self._go_on(sent)) is None:
                raise
            return decision

    def _go_on(self, sent: Sent) -> Decision | None:
        if sent.get("op") == "release" and sent.get("resources"):
            # The end of a claim that went on unrecorded must not fail the work inside it.
            as_claim = {
                name: sent[name] for name in ("agent", "person", "resources") if name in sent
            }
            is_observed = self._observed({**as_claim, "op": "claim"}) is not None
            return self._warn("release", unrecorded("ok", None)) if is_observed else None
        if (request := self._observed(sent)) is None:
            return None
        id = unrecorded_id(request.caller, request.key)
        starts = getattr(request, "begin", False) and not request.dry_run
        # Each attempt has an id of its own, so that concurrent ones each finish.
        own_id = f"{id}~{os.urandom(4).hex()}" if id in self._open else id
        decision = unrecorded("started" if starts else "granted", own_id)
        decision.resource, decision.action = request.filed_under, request.name
        if request.dry_run:
            decision.dry_run = True
            return decision
        if request.runs:
            amount = getattr(request, "amount", None)
            decision.amount = None if amount is None else f"{amount:f}"
            decision.attempt, decision.provider_key = 1, provider_key(self._store_id(), id, 1)
            if len(self._open) >= _MOST_REMEMBERED:
                self._open.pop(next(iter(self._open)), None)
            self._open[own_id] = decision
        return self._warn(id, decision, _how_to_record(request))

    def _observed(self, sent: Sent) -> KeyedRequest | None:
        if sent.get("op") not in _CAN_GO_ON:
            return None
        try:
            request = decode_request(sent)
            assert isinstance(request, KeyedRequest)
            return request if self._allows(sent, request) else None
        except InvalidValueError:
            return None

    def _follow_up(self, sent: Sent) -> Decision | None:
        op = sent.get("op")
        id = str(sent.get("id") or f"{sent.get('agent') or sent.get('person')}:{sent.get('key')}")
        if op not in ("begin", "renew", "finish") or (open := self._open.get(id)) is None:
            return None
        if op == "finish":
            self._open.pop(id, None)
        status: Any = {"begin": "started", "renew": "running"}.get(op) or sent.get("outcome")
        decision = unrecorded(status, id)
        decision.attempt, decision.provider_key = open.attempt, open.provider_key
        return decision

    def _warn(self, what: str, decision: Decision, cure: str = "") -> Decision:
        _logger.warning(
            "%s goes ahead and is not recorded: the policy only observes it, and its store cannot "
            "be reached. %s%s",
            what,
            self._error,
            cure,
        )
        return decision


def _how_to_record(request: KeyedRequest) -> str:
    """The command that books a payment afterwards, so that enforcing does not pay it again."""
    if not isinstance(request, ActRequest) or not (request.resource and request.amount):
        return ""
    total = request.total and f"{request.total:f}"
    options = {"action": request.action, "payee": request.payee, "total": total, "reason": "outage"}
    words = [f"--{name}={value}" for name, value in options.items() if value]
    words += ["--", request.account or "", request.resource, f"{request.amount:f}"]
    command = printable(shlex.join(words))
    return f" If it is paid, record it before you enforce: rightofway ledger record {command}"


def unrecorded_id(caller: object, key: object) -> str:
    """Calls with no key get different ids, or a provider would take them for one payment."""
    return f"{caller}:{'~' + os.urandom(12).hex() if key in (None, '') else key}"


def unrecorded(status: Status, id: str | None, message: str = _UNREACHABLE) -> Decision:
    return answer(status, UNRECORDED, message, "Go ahead.", id=id, observed=True)
