"""The shape of the policy file. None stands for a key that was left out."""

from decimal import Decimal
from typing import Literal

import msgspec

from rightofway.values import levels
from rightofway.values.times import DAY, Duration

GOVERNED_OPS = ("act", "defer", "propose", "book", "claim", "update", "remember")

Mode = Literal["auto", "confirm", "observe"]
Level = Literal["admin", "approver", "viewer"]


class Section(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A mapping with fixed keys."""


class ChangeSpec(Section, frozen=True, kw_only=True):
    """Who approved a version, when and why."""

    version: int
    date: str
    approved_by: str
    reason: str


class AgentSpec(Section, frozen=True, kw_only=True):
    """An agent's role, and whether a person confirms all that it does."""

    role: str | None = None
    mode: Literal["auto", "confirm"] = "auto"


class CountSpec(Section, frozen=True, kw_only=True):
    """A cap on how many acts are open or have taken effect in a period."""

    count: int
    per: Literal["day", "month"] | Duration
    zone: str = "UTC"
    by: Literal["agent", "resource"] | None = None


class ActionSpec(Section, frozen=True, kw_only=True):
    """How one action on a kind of resource behaves."""

    money: bool = False
    accounts: list[str] | None = None
    once: bool | None = None
    not_after: list[str] = []
    only_after: list[str] = []
    within: Duration | None = None
    limits: list[CountSpec] = []
    at_once: int | None = None
    capped_by: list[str] = []
    possible_duplicate: bool = True
    shared: bool = False
    window: Duration = Duration(0)
    reversible: bool | levels.Level = False
    retry_safe: bool | Duration = False
    channels: dict[str, Literal["allow", "review", "deny"]] | None = None
    mode: Mode | None = None

    @property
    def is_bystander(self) -> bool:
        """Whether the action collides with nothing at all."""
        return self.shared and not self.money and not self.once


class RungSpec(Section, frozen=True, kw_only=True):
    """One rung of a ladder: `when`, `order`, `compare` or `queue`."""

    id: str
    when: str | None = None
    order: list[str] | None = None
    compare: str | None = None
    prefer: Literal["high", "low"] = "high"
    queue: str | None = None
    timeout_minutes: Decimal | None = None
    beats: Literal["all"] | list[str] | None = None
    counterexample: str | None = None


class KindSpec(Section, frozen=True, kw_only=True):
    """A kind of resource: the part of its name before the colon."""

    owner: str | dict[str, str] | None = None
    mode: Mode | None = None
    actions: dict[str, ActionSpec] | None = None
    paths: bool | None = None
    ignore_case: bool = False
    preempt: bool = False
    max_claim: Duration = Duration(DAY)
    # Whether the same path in two git worktrees warns both holders, or collides.
    worktrees: Literal["warn", "block"] = "warn"
    # The opening hours that a booking's suggestion keeps to, and their time zone.
    hours: list[str] = []
    zone: str = "UTC"
    ladder: list[RungSpec] | None = None


class RuleSpec(Section, frozen=True, kw_only=True):
    """Hard policy, which applies to people too."""

    id: str
    actions: list[str] | None = None
    when: str | None = None
    then: Literal["deny", "review"]
    # `auto` and `enforce` mean the same. Left out, the rule is observed where the request is.
    mode: Literal["observe", "enforce", "auto"] | None = None
    queue: str | None = None
    reason: str | None = None
    counterexample: str | None = None


class ScopeSpec(Section, frozen=True, kw_only=True):
    """Who may ask for what."""

    people: dict[str, Level] | None = None
    agents: dict[str, str | AgentSpec] | None = None
    areas: dict[str, list[str]] = {}
    precedents: dict[str, str] = {}
    mode: Mode = "auto"
    resources: Literal["*"] | dict[str, KindSpec] = "*"
    rules: list[RuleSpec] = []

    @property
    def kinds(self) -> dict[str, KindSpec]:
        """The kinds of resource that are listed. It is empty if any kind is allowed."""
        return {} if self.resources == "*" else self.resources


class OrderSpec(Section, frozen=True, kw_only=True):
    """The value listed first wins."""

    order: list[str | int | bool]


StrategyName = Literal[
    "ladder",
    "ranked",
    "owner",
    "freshest",
    "max",
    "min",
    "sum",
    "union",
    "append",
    "text",
    "intervals",
    "review",
]


Strategy = StrategyName | OrderSpec


class WriterSpec(Section, frozen=True, kw_only=True):
    """How far a writer of memory is trusted, and for which slots."""

    authority: Decimal
    competence: list[str] = []


class MemorySpec(Section, frozen=True, kw_only=True):
    """What may be remembered, and whose word counts."""

    slots: dict[str, Literal["one", "many"]] = {}
    ttl: dict[str, Duration] = {}
    writers: dict[str, WriterSpec] = {}
    first_party: Decimal = Decimal("0.5")
    out_of_domain: Decimal = Decimal("0.3")
    ladder: list[RungSpec] | None = None


class MergeSpec(Section, frozen=True, kw_only=True):
    """How concurrent writes to records and memory are merged."""

    records: dict[str, dict[str, StrategyName | OrderSpec]] = {}
    memory: MemorySpec = MemorySpec()


class LimitSpec(Section, frozen=True, kw_only=True):
    """A cap on what is held and spent in a period."""

    amount: Decimal
    per: Literal["day", "month"] | Duration
    zone: str = "UTC"
    by: Literal["account", "agent"] = "account"


class AccountSpec(Section, frozen=True, kw_only=True):
    """A source of money, and how freely its writer may spend it."""

    currency: str
    decimals: int | None = None
    writer: str
    opening_balance: Decimal | None = None
    approval_above: Literal["never"] | Decimal = Decimal(0)
    approvers: list[str] | None = None
    max_per_action: Decimal | None = None
    max_per_resource: Decimal | None = None
    limits: list[LimitSpec] = []
    payees: list[str] | None = None
    metered: bool = False


class MoneySpec(Section, frozen=True, kw_only=True):
    """The accounts that acts may spend from."""

    accounts: dict[str, AccountSpec] = {}
    any_account: bool = False
    rates: dict[str, Decimal] = {}


class QueueSpec(Section, frozen=True, kw_only=True):
    """Who answers a review, and what happens if nobody does."""

    answered_by: list[str] | None = None
    signatures: int = 1
    timeout: Literal["calibrated", "never"] | Duration | None = None
    timeout_by_urgency: dict[Literal["medium", "high"], Duration] = {}
    on_timeout: str | None = None
    self_approval: bool = False
    notify: list[str] = []
    notify_params: bool = False


class EscalationSpec(Section, frozen=True, kw_only=True):
    """What happens when the rules cannot decide."""

    queues: dict[str, QueueSpec] | None = None
    instructors: list[str] = []
    manager: str | None = None
    review_every: Duration | None = None
    dispute_ladder: list[RungSpec] | None = None


class PolicySpec(Section, frozen=True, kw_only=True):
    """A rightofway policy: who goes when agents collide."""

    policy_version: int
    draft: bool = False
    store: str | None = None
    changes: list[ChangeSpec] = []
    scope: ScopeSpec = ScopeSpec()
    ladder: list[RungSpec]
    merge: MergeSpec = MergeSpec()
    money: MoneySpec = MoneySpec()
    escalation: EscalationSpec = EscalationSpec()
