"""The public names of `rightofway`."""

from rightofway.api.attempts import Attempt, DidNotHappen, current
from rightofway.api.embedded import RightOfWay, open, simulate
from rightofway.api.handles import Agent, AsyncAgent
from rightofway.api.leases import Lease
from rightofway.api.merges import Merged
from rightofway.api.records import RecordDraft
from rightofway.api.refusals import (
    Denied,
    InProgress,
    InvalidRequest,
    LeaseLost,
    Lost,
    OutcomeUnknown,
    Pending,
    Refused,
    Rejected,
    ResultNotKept,
    Reversed,
)
from rightofway.api.remote import RemoteAgent, connect
from rightofway.api.rules import Rules, Ruling, load_policy
from rightofway.protocol.decisions import Decision
from rightofway.values.errors import (
    PolicyError,
    PolicyWarning,
    RightOfWayError,
    StoreError,
    TokenError,
)

__all__ = [
    "Agent",
    "AsyncAgent",
    "Attempt",
    "Decision",
    "Denied",
    "DidNotHappen",
    "InProgress",
    "InvalidRequest",
    "Lease",
    "LeaseLost",
    "Lost",
    "Merged",
    "OutcomeUnknown",
    "Pending",
    "PolicyError",
    "PolicyWarning",
    "RecordDraft",
    "Refused",
    "Rejected",
    "RemoteAgent",
    "ResultNotKept",
    "Reversed",
    "RightOfWay",
    "RightOfWayError",
    "Rules",
    "Ruling",
    "StoreError",
    "TokenError",
    "connect",
    "current",
    "load_policy",
    "open",
    "simulate",
]
