"""What all requests share."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any, ClassVar, Literal

import msgspec

from rightofway.values import limits, names
from rightofway.values.arguments import comparable
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import decode, encode
from rightofway.values.levels import Level
from rightofway.values.times import Duration, format_time, parse_time

# Returns the canonical name of a resource, which only the policy knows.
Canonicalizer = Callable[[str], str]

NOT_PAYLOAD = frozenset(
    {"agent", "person", "key", "dry_run", "origin", "trace_id"}
    | {"instance", "reason", "concern", "ttl", "urgent", "begin", "observation"}
)


def _op_of(class_name: str) -> str:
    return class_name.removesuffix("Request").lower()


class Observation(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What the caller last saw, as the observed system numbered it."""

    source: str | None = None
    sequence_number: int | None = None


class Request(
    msgspec.Struct,
    tag_field="op",
    tag=_op_of,
    kw_only=True,
    forbid_unknown_fields=True,
    omit_defaults=True,
):
    """A request of any op.

    `check` runs on arrival only, never on what the store returns, so that a stricter release
    still opens an older store.
    """

    op: ClassVar[str]
    # The module in `rightofway.handlers` that decides the request. A follow-up with none goes to
    # the handler of the request that it names.
    handler: ClassVar[str | None] = None
    # The least that a caller must be: anyone, anyone but a viewer, a person, an admin.
    min_role: ClassVar[Literal["reader", "writer", "person", "admin"]] = "writer"
    # Hard rules and gates apply.
    governed: ClassVar[bool] = False
    # Confirm mode applies.
    confirmable: ClassVar[bool] = False
    # The request loses to someone else's claim on its resource.
    yields_to_claims: ClassVar[bool] = False
    # If the request outranks the holder, it waits for the claim to end and does not lose.
    outwaits_claims: ClassVar[bool] = False
    # While `granted`, the request is still to be carried out, or to be lifted.
    stays_open: ClassVar[bool] = False
    # The caller carries the request out, so an observed repeat of it runs again.
    runs: ClassVar[bool] = False
    # The follow-up asks to start its ticket.
    begins: ClassVar[bool] = False
    # The request can be undone, whatever the policy says of its action.
    reversible: ClassVar[bool] = False
    # The request gets a write-up even where no rival beat it, so that its concern is kept.
    always_written_up: ClassVar[bool] = False
    # The follow-up can end a ticket, so it is accepted even when the ticket's deadline is stuck.
    ends_ticket: ClassVar[bool] = False
    # Rules can read the `precedent` of what the request is filed under.
    has_precedent: ClassVar[bool] = False
    # Old copies of values must leave the store's files after the commit.
    purges_store: ClassVar[bool] = False
    # Fields that are set to None in the request's log entry.
    unlogged_fields: ClassVar[tuple[str, ...]] = ()

    agent: str | None = None
    person: str | None = None
    instance: str | None = None
    reason: str | None = None
    channel: str | None = None
    params: dict[str, Any] = {}
    observation: Observation | None = None
    dry_run: bool = False
    # The W3C trace that the request was sent in. It is only logged.
    trace_id: str | None = None

    def __init_subclass__(cls) -> None:
        cls.op = _op_of(cls.__name__)

    @property
    def caller(self) -> str:
        return self.agent or self.person or ""

    @property
    def name(self) -> str:
        """The action, or the op where there is none."""
        return self.op

    @property
    def targets(self) -> tuple[str, ...]:
        """The resources that the request names, which must be in the policy's scope."""
        return ()

    @property
    def is_scoped(self) -> bool:
        """Whether the targets must be in the policy's scope. A governed request's always must."""
        return True

    @property
    def filed_under(self) -> str | None:
        """The name under which the request's state is stored and its history is found."""
        targets = self.targets
        return targets[0] if targets else None

    @property
    def urgency(self) -> Level:
        return "low"

    @property
    def concern_text(self) -> str | None:
        """What the author says is lost if the request does not go ahead."""
        return getattr(self, "concern", None) or self.reason

    def check(self) -> None:
        """Raises `InvalidValueError` for what the field types alone allow."""
        if (self.agent is None) == (self.person is None):
            raise InvalidValueError("Name the caller with one of `agent` and `person`.")
        names.check_name("agent" if self.person is None else "person", self.caller)
        if self.instance is not None:
            names.check_label("instance", self.instance)
        if self.channel is not None:
            names.check_name("channel", self.channel)
        if self.observation is not None and self.observation.source is not None:
            names.check_label("observation.source", self.observation.source)
        names.check_text("reason", self.reason)
        if self.trace_id is not None and not re.fullmatch("[0-9a-f]{32}", self.trace_id):
            raise InvalidValueError("`trace_id` must be 32 hexadecimal digits, in lower case.")

    def canonicalize(self, canonical: Canonicalizer) -> None:
        """Replaces each resource in the request with its canonical name."""

    def check_size(self) -> None:
        """Checks the size of the names. It runs after `canonicalize`, which can lengthen one."""
        others = (
            self.caller + (getattr(self, "key", None) or "") + (getattr(self, "slot", None) or "")
        )
        for name in self.targets or (self.filed_under or "",):
            check_bytes("The resource, caller and key", name + others, limits.NAMES_BYTES)

    def payload(self) -> dict[str, Any]:
        """What must be the same for a second request with this key to be a retry."""
        fields: dict[str, Any] = decode(encode(self))
        if fields.pop("params", None) and (params := self.comparable_params()):
            fields["params"] = params
        return {name: value for name, value in fields.items() if name not in NOT_PAYLOAD}

    def comparable_params(self) -> dict[str, Any]:
        return comparable(self.params)


class KeyedRequest(Request, kw_only=True):
    """A request whose state is kept under the id `NAME:KEY`. With no key, it is given one."""

    needs_key: ClassVar[bool] = True
    # When sent again, the request is decided again and not replayed.
    repeats: ClassVar[bool] = False

    key: str | None = None
    concern: str | None = None

    def check(self) -> None:
        super().check()
        names.check_text("concern", self.concern)
        if self.key is not None:
            names.check_label("key", self.key)
        elif self.needs_key:
            raise InvalidValueError(
                f"`{self.op}` needs a `key`. Choose one that a retry of this job would choose too."
            )

    def on_retry(self) -> FollowUpRequest | None:
        """What a retry asks for besides the present state."""
        return None


class FollowUpRequest(Request, kw_only=True):
    """A request about an earlier one, named by the caller's own `key` or by its `id`."""

    key: str | None = None
    id: str | None = None

    @property
    def subject(self) -> str:
        return self.id or f"{self.caller}:{self.key}"

    def check(self) -> None:
        super().check()
        if (self.key is None) == (self.id is None):
            raise InvalidValueError("Name the request with one of `key` (your own) and `id`.")
        most = limits.NAME_CHARS + 1 + limits.KEY_CHARS
        names.check_label("key" if self.id is None else "id", self.key or self.id or "", most)


def check_bytes(what: str, text: str, most: int) -> None:
    if len(text.encode()) > most:
        raise InvalidValueError(f"{what} come to more than {most} bytes of UTF-8. Shorten one.")


def check_ttl(ttl: Duration | None, field: str = "ttl") -> None:
    if ttl is not None and ttl <= 0:
        raise InvalidValueError(f"`{field}` must be longer than zero, such as 15m.")


def check_positive(amount: Decimal) -> None:
    if amount <= 0:
        raise InvalidValueError(f"`amount` must be greater than zero, and is {amount}.")


def check_page(limit: int, cursor: int) -> None:
    if not 1 <= limit <= limits.PAGE:
        raise InvalidValueError(f"`limit` must be from 1 to {limits.PAGE}.")
    if not 0 <= cursor < 2**63:
        raise InvalidValueError("`cursor` must be the one that the last page returned.")


def in_utc(field: str, time: str, zone: str | None) -> str:
    """Rewrites a time in UTC, so that a retry from another zone is still a retry."""
    try:
        spelt = format_time(parse_time(time, zone))
        # An offset can carry it out of range, and it must be readable once stored.
        parse_time(spelt)
    except InvalidValueError as error:
        or_zone = " Or give a `zone`." if "has no UTC offset" in str(error) else ""
        raise InvalidValueError(f"`{field}`: {error}{or_zone}") from None
    return spelt
