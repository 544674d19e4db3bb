"""The answer to every request. Times and amounts are text, exactly as they are sent as JSON."""

# Annotations here are not postponed: msgspec would compile each one in every run of a hook.
from typing import TYPE_CHECKING, Any, Literal, Self

import msgspec

from rightofway.values.json_values import decode, encode, to_json

Status = Literal[
    "granted",
    "started",
    "running",
    "unknown",
    "done",
    "partial",
    "failed",
    "pending",
    "lost",
    "denied",
    "rejected",
    "expired",
    "cancelled",
    "ok",
    "error",
]


class Part(msgspec.Struct, kw_only=True, omit_defaults=True, repr_omit_defaults=True):
    """A decision or a piece of one. Fields that do not apply are None, and left out of JSON."""

    def to_dict(self) -> dict[str, Any]:
        """The fields as the JSON has them."""
        fields: dict[str, Any] = decode(encode(self))
        return fields

    def to_json(self) -> str:
        """The JSON that the command line prints and the server sends."""
        return to_json(self)


class Rival(Part, kw_only=True):
    """Someone else's request, claim or booking that this one met."""

    id: str | None = None
    agent: str | None = None
    person: str | None = None
    instance: str | None = None
    action: str | None = None
    resource: str | None = None
    worktree: str | None = None
    status: Status | None = None
    rule: str | None = None
    reason: str | None = None
    amount: str | None = None
    expires: str | None = None
    start: str | None = None
    end: str | None = None

    @property
    def caller(self) -> str:
        """The name of the agent or person."""
        return self.agent or self.person or ""


class Writeup(Part, kw_only=True):
    """What was decided, by which rule, the loser's concern, and who carries it out."""

    decision: str
    rule: str
    concern: str | None
    owner: str | None

    def __str__(self) -> str:
        from rightofway.values.text import printable

        lines = (
            f"Decision: {self.decision}",
            f"Rule applied: {self.rule}",
            f"Loser's concern: {self.concern or 'none given'}",
            f"Owner: {self.owner or 'nobody'}",
        )
        return "\n".join(map(printable, lines))


class Would(Part, kw_only=True):
    """What enforcing would have answered to a request that the policy only observes.

    `replayed` means that its key would have been answered from the store, and nothing run again.
    `enforced_rules` names the hard rules that cover the request and are enforced all the same.
    """

    status: Status
    rule: str
    message: str
    replayed: bool = False
    rivals: list[Rival] | None = None
    # For `key_reused`: the fields in which the two requests differ.
    disputed: list[str] | None = None
    enforced_rules: list[str] = []

    @property
    def goes_ahead(self) -> bool:
        """Whether enforcing would have let the request go ahead too."""
        return self.status in ("granted", "started", "done") and not self.replayed


class ReviewRef(Part, kw_only=True):
    """The review that a request waits in."""

    id: str
    queue: str
    deadline: str | None
    basis: str


class LaterGate(Part, kw_only=True):
    """A gate that a request meets after this review. `covered`: the reader's yes counts for it."""

    rule: str
    reason: str
    queue: str
    covered: bool | None = None


class Earlier(Part, kw_only=True):
    """How a request ended before it was sent again. `message` says who refused it, and why."""

    id: str
    status: Status
    amount: str | None = None
    currency: str | None = None
    message: str


class Standing(Part, kw_only=True):
    """What a belief's slot holds now, and whose word that is. Both are None for an empty slot."""

    value: Any
    by: str | None


class BeliefSource(Part, kw_only=True):
    """The belief behind one of a slot's values: whose word it is, and how far it is trusted."""

    id: str
    value: Any
    writer: str
    is_person: bool
    trust: Any
    relayed: bool
    as_of: str
    expires: str | None = None
    params: dict[str, Any] | None = None


class Party(Rival, kw_only=True):
    """One request in a review, with all that a reviewer needs to judge it."""

    role: str | None = None
    concern: str | None = None
    attempt: int | None = None
    currency: str | None = None
    signed: list[str] = []
    request: dict[str, Any] = {}
    # What each answer lets go ahead, in words. A deferral cannot be rejected.
    if_approved: str | None = None
    if_rejected: str | None = None
    gates: list[LaterGate] = []
    earlier: Earlier | None = None
    can_lower: bool = False
    # The lowest amount that those who have signed allow.
    lowered_to: str | None = None
    lowered_from: str | None = None


class Proposed(Part, kw_only=True):
    """What would settle a review. It is taken unasked only where a timeout may proceed."""

    op: Literal["approve", "reject", "finish"]
    id: str
    text: str
    reason: str | None = None
    # Whoever named this side as the default, if the rules did not.
    by: str | None = None


class Option(Part, kw_only=True):
    """One way to settle a review, and what it would cost, in the words of those who would lose."""

    text: str
    cost: str


class Handoff(ReviewRef, kw_only=True):
    """An open review, as the inbox shows it."""

    type: Literal["tie", "gate", "unknown"]
    rule: str
    # The rung that failed to decide a tie.
    rung: str | None = None
    resource: str | None = None
    question: str
    opened: str
    requests: list[Party]
    # The open or done payments that this one may duplicate.
    twins: list[Rival] = []
    # Field -> request id -> its value, for each field on which the sides differ.
    fields: dict[str, dict[str, Any]]
    # None for a tie between equal sides.
    proposed: Proposed | None
    if_all_rejected: str | None = None
    standing: Standing | None = None
    signatures: int
    on_timeout: str
    then: str
    options: list[Option] = []
    # The question, the options and their costs, the default and the deadline, as lines of text.
    note: str = ""


class Instruction(Part, kw_only=True):
    """An instruction that is in force."""

    id: str
    instructor: str
    text: str | None = None
    to: list[str]
    actions: list[str] | None = None
    exceptions: list[str] = msgspec.field(default_factory=list, name="except")
    since: str
    expires: str | None = None


class LimitUse(Part, kw_only=True):
    """How much of one spending limit is used, and how much is left."""

    amount: str
    per: str
    by: str | None = None
    used: str
    left: str


class StatementLine(Part, kw_only=True):
    """One movement of an account's money. Money that left the account is negative.

    `type` is `payment`, `recorded`, `reversal`, `amendment` or `deposit`. An attempt that is not
    known to have moved money is `running`, `unknown` or `failed`. `date` is the day on which the
    money moved, and `entered` the time at which the books learnt of it. For an attempt, `date` is
    the day of its first try, and `last_tried` that of its latest.
    """

    type: str
    date: str
    amount: str
    currency: str | None = None
    balance: str | None = None
    id: str
    resource: str | None = None
    action: str | None = None
    payee: str | None = None
    approvers: list[str]
    rule: str | None = None
    reservation: str | None = None
    provider_key: str | None = None
    reference: str | None = None
    attempt: int | None = None
    last_tried: str | None = None
    entered: str | None = None


class Slot(Part, kw_only=True):
    """A span of time, from `start` up to `end`."""

    start: str
    end: str


class FieldOutcome(Part, kw_only=True):
    """What became of one field of an update, and by which rule."""

    status: Status
    rule: str


class Decision(Part, kw_only=True):
    """The answer to a request, and the base of every other answer.

    `rule` is what brought about `status`, `message` says so, and `next` says what to do now. A
    decision is neither true nor false: compare its `status`.
    """

    id: str | None
    status: Status
    rule: str
    message: str
    next: str
    replayed: bool
    policy_version: int | None

    dry_run: bool | None = None
    line: int | None = None
    resource: str | None = None
    action: str | None = None
    expires: str | None = None
    rivals: list[Rival] | None = None
    review: ReviewRef | None = None
    approvers: list[str] | None = None
    writeup: Writeup | None = None
    # `observed` is set if the request itself is observed, and not just one of its rules.
    observed: bool | None = None
    would: Would | None = None

    # Acts and money.
    origin: str | None = None
    executor: str | None = None
    attempt: int | None = None
    provider_key: str | None = None
    result: Any = None
    python_result: str | None = None
    # On the replay of a done act: the latest other act to take effect on its resource since.
    superseded_by: str | None = None
    account: str | None = None
    amount: str | None = None
    currency: str | None = None
    reservation: str | None = None
    overrun: str | None = None
    # On a denial by a limit: when there will be room, unless others take it first.
    room_at: str | None = None
    # What the bank calls the payment.
    reference: str | None = None
    # What was first asked for, if a reviewer has lowered `amount`.
    lowered_from: str | None = None

    @classmethod
    def of(cls, decision: "Decision") -> Self:
        """The same decision as this type, without any fields that this type lacks."""
        if isinstance(decision, cls):
            return decision
        values = msgspec.structs.astuple(decision)
        by_json_name = dict(zip(decision.__struct_encode_fields__, values, strict=True))
        names = zip(cls.__struct_fields__, cls.__struct_encode_fields__, strict=True)
        fields: dict[str, Any] = {own: by_json_name.get(in_json) for own, in_json in names}
        return cls(**fields)

    @property
    def refused(self) -> bool:
        """Whether the answer is no, or nothing happened."""
        return self.status in ("lost", "denied", "rejected", "expired", "cancelled", "error")

    def without_result(self) -> Self:
        """The decision without its result, which only its author and its executor may see."""
        if self.result is None and self.python_result is None:
            return self
        return msgspec.structs.replace(self, result=None, python_result=None)

    def __bool__(self) -> bool:
        raise TypeError(
            "A decision is neither true nor false. Compare its `status`: an act may go ahead "
            'only on "started", and a booking on "granted".'
        )

    def __str__(self) -> str:
        return f"{self.status} ({self.rule}): {self.message} {self.next}"

    if not TYPE_CHECKING:
        # Another request's field reads as None, and only a type checker objects to it.
        def __getattr__(self, name):
            if name in FullDecision.__struct_fields__:
                return
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")


class FullDecision(Decision, kw_only=True):
    """A decision with the fields of every op, for where the op is not known beforehand.

    It is what the store keeps and the server sends. If a key is reused, `disputed` names the fields
    in which the two requests differ.
    """

    # Accounts.
    balance: str | None = None
    held: str | None = None
    available: str | None = None
    spent: str | None = None
    limits: list[LimitUse] | None = None
    opening: str | None = None
    closing: str | None = None
    today: str | None = None
    lines: list[StatementLine] | None = None
    attempts: list[StatementLine] | None = None

    # The inbox and history. `cursor` is set while there is a further page.
    reviews: list[Handoff] | None = None
    ready: list[Party] | None = None
    instructions: list[Instruction] | None = None
    more: bool | None = None
    entries: list[dict[str, Any]] | None = None
    cursor: int | str | None = None

    # Claims and bookings.
    resources: list[str] | None = None
    token: int | None = None
    # Set where the policy grants a claim for less than was asked.
    ttl: str | None = None
    claims: list[dict[str, Any]] | None = None
    waiting: list[dict[str, Any]] | None = None
    bookings: list[Rival] | None = None
    warnings: list[Rival] | None = None
    start: str | None = None
    end: str | None = None
    suggestion: Slot | None = None
    ics: str | None = None

    # Records and memory.
    revision: int | None = None
    values: dict[str, Any] | None = None
    fields: dict[str, FieldOutcome] | None = None
    shadow: dict[str, list[dict[str, Any]]] | None = None
    disputed: list[str] | None = None
    value: Any = None
    agent: str | None = None
    trust: Any = None
    sources: dict[str, list[BeliefSource]] | None = None
    history: list[dict[str, Any]] | None = None


def answer(status: Status, rule: str, message: str, next: str, **fields: Any) -> FullDecision:
    """A decision that is not the state of a stored request."""
    fields.setdefault("id", None)
    return FullDecision(
        status=status,
        rule=rule,
        message=message,
        next=next,
        replayed=False,
        policy_version=None,
        **fields,
    )


NOTHING_TO_DO = "Nothing to do."


def ok(message: str, next: str = NOTHING_TO_DO, **fields: Any) -> FullDecision:
    return answer("ok", "unopposed", message, next, **fields)


def paged(message: str, cursor: int | None, **fields: Any) -> FullDecision:
    """A page of a listing. `cursor` is None on the last."""
    next = NOTHING_TO_DO if cursor is None else "Send `cursor` back for the next page."
    return ok(message, next, cursor=cursor, **fields)


def invalid(message: str) -> FullDecision:
    return answer("error", "invalid_request", message, "Correct the request and send it again.")


class AbortRequest(Exception):  # noqa: N818 - it carries an answer, and never leaves the engine
    """Ends a request with this decision, and saves nothing that its step had done."""

    def __init__(self, status: Status, rule: str, message: str, next: str, **fields: Any) -> None:
        super().__init__(message)
        self.decision = answer(status, rule, message, next, **fields)
