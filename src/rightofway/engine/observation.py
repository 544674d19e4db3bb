"""Observed requests: what enforcing would have said, and the tickets of repeats under one key.

The session decides an observed request twice. The rehearsal is the whole enforcing pipeline, and
saves nothing. The second pass waives what is observed, and is saved.

A key has one ticket, but each observed repeat runs and is booked. So a repeat gets a ticket of its
own, `NAME:KEY~2`, and a request that names the key is led to the ticket that it means.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from itertools import islice

import msgspec

from rightofway.engine import idempotency
from rightofway.policy import modes
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import KeyedRequest, Request
from rightofway.protocol.decisions import Decision, FullDecision, Would
from rightofway.state import ledger, reviews, tickets
from rightofway.state.context import Submitted
from rightofway.state.tickets import Ticket
from rightofway.store.base import KEY, Transaction
from rightofway.values import limits
from rightofway.values.json_values import digest

# What a repeat's key keeps of the first key, so that its number fits.
_STEM_CHARS = limits.KEY_CHARS - 40


def subject_of(policy: Policy, request: Request, earlier: Ticket | None) -> Request | None:
    """The request whose rules apply, if the policy observes it or one of those rules."""
    if not policy.observes_anything:
        return None
    if request.begins and earlier is not None and earlier.request.runs:
        return earlier.request if policy.observes(earlier.request) else None
    if not request.governed:
        return None
    rules = policy.terms(request).rules
    has_observed_rule = any(rule.spec.mode == modes.OBSERVE for rule in rules)
    return request if has_observed_rule or policy.observes(request) else None


def stand_in(ticket: Ticket | None) -> Ticket | None:
    """A copy of the ticket for a rehearsal to change."""
    if ticket is None:
        return None
    parts = ("decision", "review", "money", "passed", "notes", "left_marks")
    return msgspec.structs.replace(ticket, **{name: copy(getattr(ticket, name)) for name in parts})


def as_would(policy: Policy, subject: Request, rehearsed: Decision) -> Would:
    is_observed = policy.observes(subject)
    rules = (rule.spec for rule in policy.terms(subject).rules if is_observed)
    return Would(
        status=rehearsed.status,
        rule=rehearsed.rule,
        message=rehearsed.message,
        replayed=rehearsed.replayed,
        rivals=rehearsed.rivals,
        disputed=FullDecision.of(rehearsed).disputed,
        enforced_rules=[each.id for each in rules if modes.binds(each, is_request_observed=True)],
    )


def note(policy: Policy, event: Submitted, would: Would | None) -> None:
    """Marks the event's ticket with how the policy treats it, before the second pass."""
    ticket = event.ticket
    if ticket is None or not (event.request.governed or would):
        return
    decision = ticket.decision
    decision.observed = policy.observes(ticket.request) or None
    if not decision.observed:
        # Only a rule is observed here, and it is worth a mention only where it decides.
        ids = {rule.spec.id for rule in policy.rules if rule.spec.mode == modes.OBSERVE}
        decision.would = would if would and would.rule in (*ids, "rule_error") else None
    # An act that enforcing would have stopped on arrival would never have come to its `begin`.
    elif ticket.status != "granted" or decision.would is None or decision.would.goes_ahead:
        decision.would = would
        if would is not None and not would.goes_ahead:
            ticket.grant_rule = modes.OBSERVED


def without_would(decision: Decision) -> Decision:
    """An enforced answer, which may replay a request from the days of observing."""
    if decision.would is None:
        return decision
    return msgspec.structs.replace(decision, would=None, observed=None)


def _repeat_id(first: Ticket, attempt: int) -> str:
    caller, _, key = first.id.partition(":")
    stem = key if len(key) <= _STEM_CHARS else key[:_STEM_CHARS] + digest(key)[:16]
    return f"{caller}:{stem}~{attempt}"


def _repeat(tx: Transaction, first: Ticket, attempt: int) -> Ticket | None:
    ticket_id = _repeat_id(first, attempt)
    tx.lock([(KEY, ticket_id)])
    found = tickets.find(tx, ticket_id)
    return found if found is not None and found.repeat_of == first.id else None


def _repeats(tx: Transaction, first: Ticket) -> Iterator[Ticket]:
    """The key's repeats, newest first."""
    return filter(None, (_repeat(tx, first, n) for n in range(first.last_repeat, 1, -1)))


def ticket_meant(tx: Transaction, request: Request, first: Ticket) -> Ticket:
    """The ticket that a request means by a key that has had repeats."""
    attempt = getattr(request, "attempt", None)
    if attempt is not None and attempt > 1:
        return _repeat(tx, first, attempt) or first
    if (latest := _repeat(tx, first, first.last_repeat)) is None:
        return first
    if not (isinstance(request, KeyedRequest) or request.begins):
        if first.is_open or getattr(request, "key", None) is None:
            return first
        # With the first attempt over, a follow-up that names none is for one that is not.
        recent = islice(_repeats(tx, first), limits.RIVALS_LISTED)
        return next((each for each in recent if each.status in ("granted", "running")), first)
    if latest.is_open and not latest.has_begun:
        return latest
    if first.is_open or first.took_effect:
        return first
    # The first attempt failed, but the key must not be decided afresh if a repeat took effect.
    return next((each for each in _repeats(tx, first) if each.is_open or each.took_effect), first)


def go_again(
    tx: Transaction,
    policy: Policy,
    request: Request,
    caller: Caller,
    first: Ticket,
    earlier: Ticket,
    would: Would,
    now: int,
) -> Submitted | None:
    """The event for an observed request that enforcing would have answered from its key."""
    is_from_key = would.replayed or would.rule == "key_reused"
    if request.begins:
        if not reviews.is_caller(caller, earlier, earlier.author):
            return None
        request = msgspec.structs.replace(earlier.request, begin=True, dry_run=request.dry_run)
        if earlier.status == "expired":
            return Submitted(request, caller, idempotency.file(earlier.id, request, earlier, now))
        if not (earlier.has_begun or earlier.took_effect):
            return None
    if not (is_from_key and request.runs and policy.observes(request)):
        return None
    assert isinstance(request, KeyedRequest)
    if would.replayed and earlier.status == "pending":
        earlier.request = request
        return Submitted(request, caller, earlier)
    # A grant is good as it stands. A no that a person gave under an enforced rule stands too.
    is_refused = earlier.status == "rejected" and earlier.is_observed
    if would.replayed and (earlier.status == "granted" or is_refused):
        return None
    attempt = max(first.attempt, first.last_repeat, 1) + 1
    while tickets.find(tx, _repeat_id(first, attempt)) is not None:
        attempt += 1
    repeat = idempotency.file(_repeat_id(first, attempt), request, None, now)
    repeat.repeat_of, repeat.attempt = first.id, attempt - 1
    repeat.decision.provider_key = earlier.decision.provider_key
    if not request.dry_run:
        tx.lock([(KEY, repeat.id)])
    return Submitted(request, caller, repeat, is_first=True)


def link_repeat(tx: Transaction, ticket: Ticket) -> None:
    """Has a key's first ticket lead to a repeat that has just been saved."""
    first = tickets.find(tx, ticket.repeat_of or "")
    assert first is not None
    first.last_repeat = int(ticket.id.rpartition("~")[2])
    tickets.save(tx, first)


def wake_enforced(tx: Transaction, new: Policy, now: int) -> None:
    """Wakes the tickets that a new policy takes over, so that it decides them before any request.

    They are the open ones that it no longer observes, and the payments from an account that it is
    the first to list, whose ledger is therefore empty.
    """
    if added := {name for name in new.accounts if not ledger.totals(tx, name).postings}:
        for ticket in tickets.every(tx):
            if ticket.is_unbooked and ticket.decision.account in added:
                # Waking each when it was paid books them in that order, under their own dates.
                ticket.wake = min(ticket.ended or now, now) if ticket.status == "done" else now
                tickets.save(tx, ticket)
    for ticket in tickets.where(tx, "open_on IS NOT NULL"):
        is_waiting = ticket.status != "running" and ticket.request.stays_open
        if ticket.is_observed and is_waiting and not new.observes(ticket.request):
            ticket.wake = now
            tickets.save(tx, ticket)
