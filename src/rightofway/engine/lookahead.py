"""Has a store across a network take a group's locks and do its usual reads in one round trip.

This decides nothing. A read that is missing here, or never used, only costs time.
"""

from __future__ import annotations

from collections.abc import Sequence

from rightofway.engine.jobs import Task
from rightofway.engine.router import handler_of, locks_of
from rightofway.engine.session import Session
from rightofway.protocol.base import FollowUpRequest, Request
from rightofway.protocol.decisions import AbortRequest
from rightofway.state import holdings, resources, tickets, timeouts
from rightofway.state.effects import subject_of
from rightofway.state.tickets import Ticket
from rightofway.store.base import KEY, THRESHOLD, Ahead, read_each
from rightofway.values.errors import InvalidValueError


def send(session: Session, tasks: Sequence[Task]) -> None:
    """Returns once the locks are held."""
    tx, policy = session.tx, session.policy
    if not tx.concurrent:
        return
    tasks = [task for task in tasks if _prepare(session, task)]
    locks = [(KEY, task.ticket_id) for task in tasks if task.ticket_id is not None]
    for task in tasks:
        locks += [*task.job.locks(task.request), *locks_of(task.request, policy)]
    # Only its ticket says what a follow-up is about.
    followed = [each.request.subject for each in tasks if isinstance(each.request, FollowUpRequest)]
    subjects: dict[str | None, Request] = {}
    if followed and not tx.is_read_only:
        tx.lock(lock for lock in locks if lock[0] <= KEY)
        subjects = {each.id: each.request for each in read_each(tx, tickets.find, followed) if each}
        locks += [lock for subject in subjects.values() for lock in locks_of(subject, policy)]
    tx.lock(locks)
    tx.expect_head()
    for task in tasks:
        is_follow_up = isinstance(task.request, FollowUpRequest)
        _read_task(session, task, subjects.get(task.ticket_id) if is_follow_up else task.request)
    tx.send()


def repeat(session: Session, task: Task) -> None:
    """Announces again those of a new request's reads that its group has made stale."""
    if session.tx.concurrent and _prepare(session, task):
        is_follow_up = isinstance(task.request, FollowUpRequest)
        _read_task(session, task, None if is_follow_up else task.request)


def send_for_deadlines(session: Session, due: Sequence[Ticket]) -> None:
    tx, ahead = session.tx, Ahead(session.tx)
    locks = [lock for ticket in due for lock in locks_of(ticket.request, session.policy)]
    lessons = [
        (subject, ticket.review.id)
        for ticket in due
        if ticket.review is not None
        and timeouts.is_calibrated(session.policy, subject := subject_of(ticket.review))
    ]
    locks += [(THRESHOLD, subject) for subject, _ in lessons]
    tx.lock([*((KEY, ticket.id) for ticket in due), *locks])
    tx.expect_head()
    for ticket in due:
        if ticket.review is not None:
            tickets.in_review(ahead, ticket.review.id)
        _read_about(session, ticket.request, is_new=False)
        if read_ahead := getattr(handler_of(ticket.request), "read_ahead_of_deadline", None):
            read_ahead(ahead, ticket, session.policy)
    for subject, review_id in lessons:
        timeouts.read_ahead(ahead, subject, review_id)


def _prepare(session: Session, task: Task) -> bool:
    """Gives a request its stored names. Returns False for one that will be refused as malformed."""
    try:
        task.request.canonicalize(session.policy.canonical_name)
        task.request.check_size()
    except (InvalidValueError, AbortRequest):
        return False
    return True


def _read_task(session: Session, task: Task, subject: Request | None) -> None:
    ahead = Ahead(session.tx)
    task.job.read_ahead(ahead, task.request)
    if task.ticket_id is not None:
        tickets.find(ahead, task.ticket_id)
    if subject is not None and task.request.min_role != "reader":
        _read_about(session, subject, is_new=subject is task.request)


def _read_about(session: Session, request: Request, *, is_new: bool) -> None:
    ahead, policy = Ahead(session.tx), session.policy
    if (about := request.filed_under) is not None:
        resources.load(ahead, about)
        if session.any_claims and is_new and request.yields_to_claims:
            holdings.colliding(ahead, policy, about, now=0)
    if policy.calibrates:
        timeouts.load(ahead)
    if request.handler and (read_ahead := getattr(handler_of(request), "read_ahead", None)):
        read_ahead(ahead, request, policy)
