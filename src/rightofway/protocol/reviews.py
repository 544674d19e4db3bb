"""Requests that read, answer or withdraw other requests, of any kind."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Literal

from rightofway.protocol.acts import ResourceRequest
from rightofway.protocol.base import (
    Canonicalizer,
    FollowUpRequest,
    Request,
    check_page,
    check_positive,
)
from rightofway.values import names
from rightofway.values.errors import InvalidValueError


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

    @property
    def after(self) -> tuple[int, int]:
        waiting, ready = (self.cursor or "0-0").split("-")
        return int(waiting), int(ready)

    def check(self) -> None:
        super().check()
        check_page(self.limit, 0)
        if self.cursor and not re.fullmatch(r"[0-9]{1,18}-[0-9]{1,18}", self.cursor):
            raise InvalidValueError("`cursor` must be the one that the last page returned.")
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
