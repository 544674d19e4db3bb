"""`Handler`: what the engine needs from each module in `rightofway.handlers`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Decision
from rightofway.state.context import Context
from rightofway.state.effects import Effects, Write
from rightofway.state.tickets import Ticket
from rightofway.store.base import RESOURCE, Lock, Reader


def resource_locks(request: Request, policy: Policy) -> list[Lock]:
    """Locks the resources that a request is about. Paths can overlap, so they lock their kind."""
    locks = []
    for resource in request.targets:
        kind = policy.kind_of(resource)
        locks.append((RESOURCE, kind.name if kind and kind.paths else resource))
    if not locks and (about := request.filed_under) is not None:
        locks.append((RESOURCE, about))
    return locks


# Brings a closed ticket's decision up to date before it is shown. A handler has a `refresh` if
# other requests, or the time, can outdate its tickets. The writes that it returns only save work.
Refresh = Callable[[Reader, Policy, Ticket, int], Sequence[Write]]


class Handler(Protocol):
    """A module with these three functions. A request's type names it in `handler`.

    It may also have `read_ahead(reader, request, policy)`, which asks the queries that `load`
    usually will, so that they share a round trip with the locks. `read_ahead_of_deadline(reader,
    ticket, policy)` adds those that depend on when the ticket is due.
    """

    def locks(self, request: Request, policy: Policy) -> list[Lock]:
        """What to lock for this request, or for any later event on its ticket."""

    def load(self, reader: Reader, context: Context) -> Any:
        """Reads all the state that `step` needs. A further lock may start the request again."""

    def step(self, effects: Effects, state: Any) -> Decision | None:
        """Decides, with no I/O. None stands for the state of the event's ticket."""
