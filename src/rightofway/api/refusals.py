"""What the decorator and the `with` forms raise when they may not go on."""

from __future__ import annotations

import msgspec

from rightofway.protocol.acts import AMOUNT_LOWERED, ARCHIVED_NEXT, REVERSED
from rightofway.protocol.decisions import Decision, FullDecision
from rightofway.values.errors import RightOfWayError


class Refused(RightOfWayError):  # noqa: N818
    """Your code did not run. `decision` says why, and what to do next."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = FullDecision.of(decision)


class Lost(Refused):
    """A rival has the right of way, or the job is already done."""


class LeaseLost(Lost):
    """A claim ended while its block ran, so someone else may have been at its resources."""


class Denied(Refused):
    """The policy forbids it."""


class AmountLowered(Refused):
    """A reviewer allowed less. Call again with `decision.amount`, and nothing else changed."""


class Pending(Refused):
    """The request waits for a review, a window or the account's writer. Call again later."""


class Rejected(Refused):
    """A reviewer said no, nobody answered in time, or it was cancelled."""


class InProgress(Refused):
    """Another caller with the same key is carrying it out."""


class OutcomeUnknown(Refused):
    """An earlier attempt may have taken effect. Someone must find out, and `finish` it."""


class InvalidRequest(Refused):
    """The request is malformed, or its key belongs to a different one."""


class Reversed(Refused):
    """The payment was made, and an admin has returned the money. Paying again takes a new key."""


class ResultNotKept(RightOfWayError):  # noqa: N818
    """The effect has happened, and did not run again, but its result cannot be returned."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = FullDecision.of(decision)

    def __str__(self) -> str:
        if self.decision.next == ARCHIVED_NEXT:
            return f"{self.decision.id} is done. Do not carry it out again. {ARCHIVED_NEXT}"
        return (
            f"{self.decision.id} is done, and its result was not kept. Do not carry it out again. "
            "If you need the result, ask the provider for it."
        )


_BY_STATUS: dict[str, type[Refused]] = {
    "lost": Lost,
    "denied": Denied,
    "pending": Pending,
    "granted": Pending,
    "rejected": Rejected,
    "expired": Rejected,
    "cancelled": Rejected,
    "running": InProgress,
    "unknown": OutcomeUnknown,
    "error": InvalidRequest,
}


def refusal(decision: Decision) -> Refused:
    if decision.rule == AMOUNT_LOWERED:
        return AmountLowered(decision)
    if decision.rule == REVERSED:
        next = "Its key stays used. To pay again, make the call under a new `key`."
        return Reversed(msgspec.structs.replace(decision, next=next).without_result())
    return _BY_STATUS.get(decision.status, Refused)(decision)
