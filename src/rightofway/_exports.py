"""The public names of `rightofway`."""

from rightofway.access.tokens import Tokens
from rightofway.api.attempts import Attempt, DidNotHappen, Spending, current
from rightofway.api.claims import AwaitedLease, ClaimOptions
from rightofway.api.embedded import RightOfWay, open, simulate
from rightofway.api.guard import Guard
from rightofway.api.handles import Agent, AsyncAgent
from rightofway.api.leases import Lease
from rightofway.api.merges import Merged
from rightofway.api.records import Editing, RecordDraft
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
from rightofway.api.requests import Common
from rightofway.api.rules import Loser, Rules, Ruling, load_policy
from rightofway.audit.explain import (
    ExplainedStep,
    Explanation,
    ReviewView,
    RivalComparison,
    RungView,
)
from rightofway.audit.report import Costs, Report, ReviewStatus
from rightofway.audit.report.escalations import Cluster
from rightofway.audit.report.modes import Confirmed, ModeChange
from rightofway.audit.report.rules import Day, ResponseTimes, RuleUse
from rightofway.audit.report.thresholds import ApprovalAdvice
from rightofway.protocol.admin import Token
from rightofway.protocol.decisions import (
    Decision,
    FieldOutcome,
    FullDecision,
    Handoff,
    Instruction,
    LimitUse,
    Option,
    Party,
    Proposed,
    ReviewRef,
    Rival,
    Slot,
    Status,
    Writeup,
)
from rightofway.protocol.views import (
    Balance,
    BeliefDecision,
    BookingDecision,
    Bookings,
    ClaimDecision,
    Claims,
    History,
    Inbox,
    Recall,
    Record,
    UpdateDecision,
)
from rightofway.values.errors import (
    FileError,
    InvalidValueError,
    MissingStoreError,
    PolicyError,
    PolicyWarning,
    Problem,
    RightOfWayError,
    StoreError,
    TokenError,
)

__all__ = [
    "Agent",
    "ApprovalAdvice",
    "AsyncAgent",
    "Attempt",
    "AwaitedLease",
    "Balance",
    "BeliefDecision",
    "BookingDecision",
    "Bookings",
    "ClaimDecision",
    "ClaimOptions",
    "Claims",
    "Cluster",
    "Common",
    "Confirmed",
    "Costs",
    "Day",
    "Decision",
    "Denied",
    "DidNotHappen",
    "Editing",
    "ExplainedStep",
    "Explanation",
    "FieldOutcome",
    "FileError",
    "FullDecision",
    "Guard",
    "Handoff",
    "History",
    "InProgress",
    "Inbox",
    "Instruction",
    "InvalidRequest",
    "InvalidValueError",
    "Lease",
    "LeaseLost",
    "LimitUse",
    "Loser",
    "Lost",
    "Merged",
    "MissingStoreError",
    "ModeChange",
    "Option",
    "OutcomeUnknown",
    "Party",
    "Pending",
    "PolicyError",
    "PolicyWarning",
    "Problem",
    "Proposed",
    "Recall",
    "Record",
    "RecordDraft",
    "Refused",
    "Rejected",
    "RemoteAgent",
    "Report",
    "ResponseTimes",
    "ResultNotKept",
    "Reversed",
    "ReviewRef",
    "ReviewStatus",
    "ReviewView",
    "RightOfWay",
    "RightOfWayError",
    "Rival",
    "RivalComparison",
    "RuleUse",
    "Rules",
    "Ruling",
    "RungView",
    "Slot",
    "Spending",
    "Status",
    "StoreError",
    "Token",
    "TokenError",
    "Tokens",
    "UpdateDecision",
    "Writeup",
    "connect",
    "current",
    "load_policy",
    "open",
    "simulate",
]
