"""Has a store across a network take a request's locks and do its usual reads in one round trip.

This decides nothing. A read that is missing here, or never used, only costs time.
"""

from __future__ import annotations

from rightofway.engine.routing import handler_of, locks_of
from rightofway.policy.model import Policy
from rightofway.protocol.base import FollowUpRequest, Request
from rightofway.state import holdings, resources, tickets, timeouts
from rightofway.store.base import KEY, Ahead, Transaction


def send(
    tx: Transaction, policy: Policy, request: Request, ticket_id: str | None, *, any_claims: bool
) -> None:
    locks = locks_of(request, policy)
    subject = request
    if isinstance(request, FollowUpRequest):
        # Only its ticket says what it is about.
        tx.lock([(KEY, request.subject)])
        if (ticket := tickets.find(tx, request.subject)) is None:
            return
        subject = ticket.request
        locks = [*locks, *locks_of(subject, policy)]
    tx.lock(locks if ticket_id is None else [(KEY, ticket_id), *locks])

    ahead = Ahead(tx)
    if ticket_id is not None:
        tickets.find(ahead, ticket_id)
    if request.min_role == "reader":
        return
    if (about := subject.filed_under) is not None:
        resources.load(ahead, about)
        if any_claims and subject is request and request.yields_to_claims:
            holdings.colliding(ahead, policy, about, now=0)
    if policy.calibrates:
        timeouts.load(ahead)
    if read_ahead := getattr(handler_of(subject), "read_ahead", None):
        read_ahead(ahead, subject, policy)
