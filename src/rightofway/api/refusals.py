"""What the decorator and the `with` forms raise when they may not go on."""

from __future__ import annotations

from rightofway.protocol.decisions import Decision
from rightofway.values.errors import RightOfWayError


class Refused(RightOfWayError):  # noqa: N818
    """Your code did not run. `decision` says why, and what to do next."""

    def __init__(self, decision: Decision) -> None:
        super().__init__(decision)
        self.decision = decision


class Lost(Refused):
    """A rival has the right of way, or the job is already done."""


class LeaseLost(Lost):
    """A claim ended while its block ran, so someone else may have been at its resources."""


class Denied(Refused):
    """The policy forbids it."""


class Pending(Refused):
    """It waits for a review, a window or the account's writer. Call again later."""


class Rejected(Refused):
    """A reviewer said no, nobody answered in time, or it was cancelled."""


class InProgress(Refused):
    """Another caller with the same key is carrying it out."""


class OutcomeUnknown(Refused):
    """An earlier attempt may have taken effect. Someone must find out, and `finish` it."""


class InvalidRequest(Refused):
    """The request is malformed, or its key belongs to a different one."""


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
    return _BY_STATUS.get(decision.status, Refused)(decision)
