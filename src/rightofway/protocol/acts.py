"""Requests that contest a resource, and carry out the winner."""

from __future__ import annotations

import unicodedata
from decimal import Decimal
from hashlib import sha256
from typing import Any, Literal

from rightofway.protocol.base import (
    Canonicalizer,
    FollowUpRequest,
    KeyedRequest,
    Request,
    check_positive,
    check_ttl,
)
from rightofway.values import limits, names
from rightofway.values.arguments import comparable
from rightofway.values.errors import InvalidValueError
from rightofway.values.levels import Level, level_of
from rightofway.values.times import DAY, MINUTE, Duration

DEFAULT_TTL = Duration(15 * MINUTE)
# The `python_result` of an act that its agent finished with no result in a store of format 1.
RETURNED_NOTHING = "nothing"
# The `python_result` of an act whose result the store does not hold.
NOT_KEPT = "lost"
# The `next` of an act whose values are in an archive file.
ARCHIVED_NEXT = "Its values are archived, and `rightofway store unarchive` brings them back."
# The rule of a done payment whose money has been returned.
REVERSED = "reversed"
# The rule of an act that cannot begin, since its action has no free place to run in.
AT_ONCE = "at_once"
# The rule that refuses a call which does not state the amount that a reviewer allowed.
AMOUNT_LOWERED = "amount_lowered"


def provider_key(store_id: str, ticket_id: str, series: int) -> str:
    """The idempotency key of the attempts that follow attempt `series` with no definite failure."""
    return sha256(f"{store_id}|{ticket_id}|{series}".encode()).hexdigest()[:32]


class ContendingRequest(KeyedRequest, kw_only=True):
    """A request that meets its rivals on a ladder."""

    handler = "acts"
    governed = True
    stays_open = True

    ttl: Duration = DEFAULT_TTL
    urgent: bool | Level = False

    @property
    def urgency(self) -> Level:
        return level_of(self.urgent)

    def check(self) -> None:
        super().check()
        check_ttl(self.ttl)


class BeginnableRequest(ContendingRequest, kw_only=True):
    runs = True

    begin: bool = False

    def on_retry(self) -> FollowUpRequest | None:
        if not self.begin:
            return None
        return BeginRequest(
            agent=self.agent,
            person=self.person,
            instance=self.instance,
            key=self.key,
            dry_run=self.dry_run,
            trace_id=self.trace_id,
            amount=getattr(self, "amount", None),
        )


class ActRequest(BeginnableRequest, kw_only=True):
    """Asks to carry out an action on a resource, with or without money."""

    confirmable = True
    yields_to_claims = True
    outwaits_claims = True

    action: str
    resource: str | None = None
    account: str | None = None
    amount: Decimal | None = None
    currency: str | None = None
    payee: str | None = None
    # All that is to be paid on the resource, if this payment is one instalment of it.
    total: Decimal | None = None
    # A label for the call that sent it, which tells that call's re-run from another's repeat.
    origin: str | None = None

    @property
    def name(self) -> str:
        return self.action

    @property
    def targets(self) -> tuple[str, ...]:
        return () if self.resource is None else (self.resource,)

    @property
    def filed_under(self) -> str | None:
        return self.resource

    def check(self) -> None:
        super().check()
        names.check_name("action", self.action)
        if self.resource is not None:
            names.check_resource("resource", self.resource)
        elif self.account is None:
            raise InvalidValueError("`act` needs a `resource`, such as invoice:4471.")
        if self.payee is not None:
            names.check_label("payee", self.payee)
        if self.origin is not None:
            names.check_label("origin", self.origin)
        if self.currency is not None:
            names.check_name("currency", self.currency)
        if self.account is not None and self.amount is not None:
            names.check_name("account", self.account)
            check_positive(self.amount)
        elif (self.account, self.amount, self.currency) != (None, None, None):
            raise InvalidValueError("A payment needs both `account` and `amount`.")
        if self.total is not None:
            if self.amount is None or self.resource is None:
                raise InvalidValueError("`total` needs a `resource`, an `account` and an `amount`.")
            if self.total < self.amount:
                raise InvalidValueError(f"`amount` is more than the `total` of {self.total}.")

    def canonicalize(self, canonical: Canonicalizer) -> None:
        if self.resource is not None:
            self.resource = canonical(self.resource)

    def payload(self) -> dict[str, Any]:
        fields = super().payload()
        # The account decides the currency, so naming it changes nothing.
        fields.pop("currency", None)
        if self.payee is not None:
            fields["payee"] = names.fold_payee(self.payee)
        return fields

    def comparable_params(self) -> dict[str, Any]:
        return comparable(self.params, amount=self.amount, payee=self.payee)


class DeferRequest(ContendingRequest, kw_only=True):
    """Says "not now" to acts on a resource, until `ttl` ends or it is cancelled."""

    resource: str

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.resource,)

    def check(self) -> None:
        super().check()
        names.check_resource("resource", self.resource)

    def canonicalize(self, canonical: Canonicalizer) -> None:
        self.resource = canonical(self.resource)


class ProposeRequest(BeginnableRequest, kw_only=True):
    """Takes a position on a topic, such as `db/schema/orders`."""

    has_precedent = True
    reversible = True
    always_written_up = True

    topic: str
    choice: str
    ttl: Duration = Duration(7 * DAY)

    @property
    def filed_under(self) -> str:
        return f"topic:{self.topic}"

    def check(self) -> None:
        super().check()
        self.topic = canonical_topic(self.topic)
        names.check_label("choice", self.choice, limits.TEXT_CHARS)
        if not (self.concern and self.concern.strip()):
            raise InvalidValueError(
                "`propose` needs a `concern`: one sentence on what is lost if it is not chosen."
            )


def canonical_topic(topic: str) -> str:
    names.check_label("topic", topic, limits.RESOURCE_CHARS)
    path = names.normalise_path(unicodedata.normalize("NFC", topic)).rstrip("/")
    if "*" in path or path.count("/") >= limits.NESTING:
        raise InvalidValueError(
            f"A topic is a path such as db/schema, with no `*` and at most {limits.NESTING} parts."
        )
    return path


class BeginRequest(FollowUpRequest, kw_only=True):
    """Starts a granted act. Exactly one caller gets `started`."""

    handler = "acts"

    # What the caller is about to pay. It is needed if a reviewer has lowered the payment.
    amount: Decimal | None = None
    begins = True


class RenewRequest(FollowUpRequest, kw_only=True):
    """Extends a granted or running act, or a deferral. `ttl` defaults to the request's own."""

    handler = "acts"

    ttl: Duration | None = None

    def check(self) -> None:
        super().check()
        check_ttl(self.ttl)


class FinishRequest(FollowUpRequest, kw_only=True):
    """Reports how an attempt ended."""

    handler = "acts"
    ends_ticket = True
    unlogged_fields = ("result", "python_result")

    outcome: Literal["done", "failed", "unknown"]
    attempt: int = 1
    result: Any = None
    # What the Python client needs, besides `result`, to return an equal value on a replay.
    python_result: str | None = None
    amount: Decimal | None = None
    # What the bank calls the payment.
    reference: str | None = None

    def check(self) -> None:
        super().check()
        if self.reference is not None:
            names.check_label("reference", self.reference)
        if self.attempt < 1:
            raise InvalidValueError("`attempt` counts from 1: send the one that `started` gave.")
        if self.amount is not None and self.amount < 0:
            check_positive(self.amount)


class ReverseRequest(FollowUpRequest, kw_only=True):
    """Returns a done payment's money, or `amount` of it. `minutes` is the clean-up time."""

    handler = "acts"
    min_role = "admin"

    amount: Decimal | None = None
    reference: str | None = None
    minutes: Decimal | None = None

    def check(self) -> None:
        super().check()
        if self.amount is not None:
            check_positive(self.amount)
        if self.reference is not None:
            names.check_label("reference", self.reference)
        if self.minutes is not None and not (
            self.minutes.is_finite() and 0 <= self.minutes < 10**7
        ):
            raise InvalidValueError("`minutes` must be from 0 to 10,000,000.")


class ResourceRequest(Request, kw_only=True):
    """A request about one resource that keeps no state of its own."""

    resource: str

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.resource,)

    def check(self) -> None:
        super().check()
        names.check_resource("resource", self.resource)

    def canonicalize(self, canonical: Canonicalizer) -> None:
        self.resource = canonical(self.resource)


class AssignRequest(ResourceRequest, kw_only=True):
    """Makes an agent a resource's owner. A null `owner` goes back to the policy's."""

    handler = "acts"
    min_role = "admin"

    owner: str | None

    def check(self) -> None:
        super().check()
        if self.owner is not None:
            names.check_name("owner", self.owner)
