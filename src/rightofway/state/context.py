"""`Context`: what a step reads. It holds one event, and what the engine loaded around it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import msgspec

from rightofway.policy import admission
from rightofway.policy.admission import Admitted, Denial
from rightofway.policy.conditions import Facts
from rightofway.policy.model import Caller, Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Standing
from rightofway.state import resources
from rightofway.state.resources import ResourceState
from rightofway.state.tickets import Review, Ticket
from rightofway.state.timeouts import Threshold
from rightofway.store.base import Reader

ReviewOutcome = Literal["approved", "proceed", "rejected", "expired", "cancelled"]
# How a review ends when the instruction behind it does.
INSTRUCTION_CANCELLED = "instruction_cancelled"
INSTRUCTION_EXPIRED = "instruction_expired"


class Submitted(msgspec.Struct):
    """A request has arrived. `ticket` is new for a keyed request, and found for a follow-up."""

    request: Request
    caller: Caller
    ticket: Ticket | None
    # Whether the store has never had a ticket with that id.
    is_first: bool = False


class Answered(msgspec.Struct):
    """A review ended, by an answer or a timeout, or the ticket was cancelled."""

    ticket: Ticket
    verdict: ReviewOutcome
    review: Review | None
    by: Caller | None = None
    reason: str | None = None
    # The amount to which an approval lowers the payment.
    lowered_to: str | None = None
    # Whether a rejection is of every ticket in the review.
    is_for_all: bool = False


class Due(msgspec.Struct):
    """The ticket's `expires` or `wake` has come."""

    ticket: Ticket


class Rechecked(msgspec.Struct):
    """Something that the ticket depends on has changed."""

    ticket: Ticket


Event = Submitted | Answered | Due | Rechecked


class Context(msgspec.Struct):
    policy: Policy
    event: Event
    # The time of the event. For a `Due` event it is the deadline, and not the present.
    now: int
    store_id: str
    simulated: bool = False
    dry_run: bool = False
    # The step enforces all that the policy observes, to learn what that would do. It is not saved.
    is_rehearsal: bool = False

    # What the event's resource or topic remembers. A step changes the marks in place.
    marks: ResourceState = msgspec.field(default_factory=ResourceState)
    other_marks: list[ResourceState] = []
    precedent: str | None = None
    instructions: list[Ticket] = []
    thresholds: dict[str, Threshold] = {}
    # For the inbox's `load`: reads what a waiting request of any kind would replace.
    read_standing: Callable[[Reader, Policy, Ticket, int], Standing | None] | None = None

    _admissions: dict[str, Admitted | Denial] = {}

    def facts(self, request: Request) -> list[Facts]:
        """The facts that rules read: one set for each resource of the request, and at least one."""
        policy, owner = self.policy, self.marks.owner
        own = self.event.ticket
        arrived = own.arrived if own is not None and own.request is request else self.now
        first = admission.gather_facts(
            policy, request, owner=owner, precedent=self.precedent, arrived=arrived
        )
        rates = policy.spec.money.rates
        if self.marks:
            first.spent = resources.spent(self.marks, rates, first.currency)
        if len(request.targets) < 2:
            return [first]
        known, every = {marks.resource: marks for marks in self.other_marks}, [first]
        for each in request.targets[1:]:
            marks = known.get(each, ResourceState())
            every.append(admission.gather_facts(policy, request, resource=each, owner=marks.owner))
            every[-1].spent = resources.spent(marks, rates, None)
        return every

    def every_marks(self) -> list[ResourceState]:
        """The marks of each resource that the event's request names."""
        return [self.marks, *self.other_marks]

    def refused_before(self, *names: str) -> str | None:
        """The id of a request on these resources that a person refused under one of the names."""
        found = (marks.refused(name) for marks in self.every_marks() for name in names)
        return next(filter(None, found), None)

    def observes(self, request: Request) -> bool:
        """Whether this step lets the request go ahead whatever the policy says of it."""
        return not self.is_rehearsal and self.policy.observes(request)

    def forget(self, ticket: Ticket) -> None:
        """Drops what `admit` found, for a ticket whose request has changed."""
        self._admissions.pop(ticket.id, None)

    def admit(self, ticket: Ticket) -> Admitted | Denial:
        """What the active policy says of the ticket's request."""
        found = self._admissions.get(ticket.id)
        if found is None:
            facts = self.facts(ticket.request)
            found = admission.admit(
                self.policy, ticket.request, facts, waives=not self.is_rehearsal
            )
            self._admissions[ticket.id] = found
        return found
