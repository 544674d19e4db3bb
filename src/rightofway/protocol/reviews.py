"""Requests that read, answer or withdraw other requests, or tell agents to wait."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Literal

import msgspec

from rightofway.protocol.acts import ResourceRequest
from rightofway.protocol.base import (
    Canonicalizer,
    FollowUpRequest,
    KeyedRequest,
    Request,
    check_page,
    check_positive,
    check_ttl,
)
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import Duration


class StatusRequest(FollowUpRequest):
    """Reads a request's present state."""

    min_role = "reader"


class CancelRequest(FollowUpRequest):
    """Withdraws a request that has not begun."""

    ends_ticket = True


class AnswerRequest(FollowUpRequest, kw_only=True):
    """`review` pins the answer to what the reviewer saw."""

    review: str | None = None

    def check(self) -> None:
        super().check()
        if self.review is not None:
            names.check_label("review", self.review)


class ApproveRequest(AnswerRequest, kw_only=True):
    """Says yes to a request's open review. `amount` lowers a payment."""

    amount: Decimal | None = None

    def check(self) -> None:
        super().check()
        if self.amount is not None:
            check_positive(self.amount)


class RejectRequest(AnswerRequest, kw_only=True):
    """Says no to a request's open review. With `all`, it says no to every side of a tie."""

    all: bool = False


class RecommendRequest(AnswerRequest):
    """Names one side of a tie as its default, and leaves the review open."""

    handler = "acts"


class InboxRequest(Request, kw_only=True):
    """Lists the reviews that the caller may answer, and the acts that it may begin."""

    handler = "overview"
    min_role = "reader"

    limit: int = 200
    # The numbers of the last review's ticket and the last ready act so far, or 0 at the start.
    cursor: str | Literal[0] = 0
    # List only the reviews in this queue, or of this type. Either leaves `ready` empty.
    queue: str | None = None
    type: Literal["tie", "gate", "unknown"] | None = None
    # List only the reviews and acts that are about this resource or topic.
    resource: str | None = None
    # List only the caller's own acts that have not begun: `ready` if granted, else `waiting`.
    own: bool = False
    # With `own` and `resource`, also list the acts that this tool call made on other resources.
    origin: str | None = None

    @property
    def after(self) -> tuple[int, int]:
        waiting, ready = (self.cursor or "0-0").split("-")
        return int(waiting), int(ready)

    def check(self) -> None:
        super().check()
        check_page(self.limit, 0)
        if self.cursor and not re.fullmatch(r"[0-9]{1,18}-[0-9]{1,18}", self.cursor):
            raise InvalidValueError("`cursor` must be the one that the last page returned.")
        if self.origin is not None and not self.own:
            raise InvalidValueError("`origin` finds the caller's own acts, so it needs `own`.")
        if self.own and (self.queue or self.type):
            raise InvalidValueError("`own` lists no reviews, so it takes no `queue` or `type`.")

    def canonicalize(self, canonical: Canonicalizer) -> None:
        if self.resource is not None:
            self.resource = canonical(self.resource)


class HistoryRequest(ResourceRequest, kw_only=True):
    """Reads a page of what happened to a resource, oldest first."""

    handler = "overview"
    min_role = "reader"

    cursor: int = 0
    limit: int = 100

    @property
    def is_scoped(self) -> bool:
        # Topics, subjects and accounts have histories too, and are no kinds of resource.
        is_resource = not self.resource.startswith(("topic:", "subject:", "account:"))
        return is_resource and self.person is None

    def check(self) -> None:
        super().check()
        check_page(self.limit, self.cursor)


# No resource can be spelt like this, since it has no colon.
ALL_INSTRUCTIONS = "instructions"
# How many waits a calibrated timeout is learnt from, and so the most worth importing.
LATEST_SAMPLES = 5000


class InstructRequest(KeyedRequest, kw_only=True):
    """Tells the agents in `to` (globs) to hold these actions or ops: by default, all."""

    handler = "instructions"
    stays_open = True

    to: list[str]
    actions: list[str] | None = None
    exceptions: list[str] = msgspec.field(default_factory=list, name="except")
    text: str | None = None
    ttl: Duration | None = None

    @property
    def filed_under(self) -> str:
        return ALL_INSTRUCTIONS

    def check(self) -> None:
        super().check()
        if not self.to or self.actions == []:
            raise InvalidValueError(
                'It would hold nothing. Name agents in `to` ("*" for all), and leave `actions` '
                "out to hold every action."
            )
        lists = {"to": self.to, "actions": self.actions or [], "except": self.exceptions}
        for field, values in lists.items():
            if len(values) > limits.PAGE:
                raise InvalidValueError(f"`{field}` lists more than {limits.PAGE} names.")
            for value in values:
                names.check_name(field, value)
        names.check_text("text", self.text)
        check_ttl(self.ttl)

    def addresses(self, agent: str) -> bool:
        return names.first_match(agent, self.to) is not None

    def holds(self, request: Request) -> bool:
        """Whether the request's action is one of those that must wait."""

        def listed(globs: list[str]) -> bool:
            return any(names.first_match(word, globs) for word in (request.name, request.op))

        return (self.actions is None or listed(self.actions)) and not listed(self.exceptions)


class CorrectRequest(FollowUpRequest, kw_only=True):
    """Records that a decision was wrong. `wait` becomes its instructor's or queue's timeout."""

    handler = "calibration"

    wait: Duration | None = None

    def check(self) -> None:
        super().check()
        check_ttl(self.wait, "wait")


class PastWait(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """How long an answer took or, if none came, how long there was none."""

    length: Duration
    answered: bool = True


class CalibrateRequest(Request, kw_only=True):
    """Sets the imported history of an instructor or a queue. Each list replaces the last one."""

    handler = "calibration"
    min_role = "admin"

    instructor: str | None = None
    queue: str | None = None
    # Oldest first.
    waits: list[PastWait] | None = None
    spells: list[Duration] | None = None

    @property
    def subject(self) -> str:
        return f"instructor:{self.instructor}" if self.queue is None else f"queue:{self.queue}"

    def check(self) -> None:
        super().check()
        if (self.instructor is None) == (self.queue is None):
            raise InvalidValueError("Say whose history it is with one of `instructor` and `queue`.")
        field, _, name = self.subject.partition(":")
        names.check_name(field, name)
        if self.waits is None and self.spells is None:
            raise InvalidValueError("`calibrate` needs `waits`, `spells` or both.")
        if max(len(self.waits or ()), len(self.spells or ())) > LATEST_SAMPLES:
            raise InvalidValueError(f"Send only the latest {LATEST_SAMPLES} waits or spells.")
