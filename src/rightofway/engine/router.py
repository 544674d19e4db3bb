"""Finds the handler that a request's type names."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any, cast

from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Standing
from rightofway.protocol.decoder import OPS
from rightofway.state.handler import Handler, Refresh
from rightofway.state.tickets import Ticket
from rightofway.store.base import Lock, Reader, Store


def handler_of(request: Request) -> Handler:
    assert request.handler is not None, f"`{request.op}` names no handler"
    return _import(request.handler)


def locks_of(request: Request, policy: Policy) -> list[Lock]:
    """The locks that the request's handler asks for. A request with no handler needs none."""
    return [] if request.handler is None else handler_of(request).locks(request, policy)


def refresh_of(request: Request) -> Refresh | None:
    return getattr(handler_of(request), "refresh", None)


@cache
def _import(name: str) -> Handler:
    """Imports a handler on first use, so that a short-lived process loads only what it needs."""
    return cast(Handler, import_module(f"rightofway.handlers.{name}"))


def read_standing(reader: Reader, policy: Policy, ticket: Ticket, now: int) -> Standing | None:
    """Reads what a waiting request would replace, if its handler has a `read_standing`."""
    read = getattr(handler_of(ticket.request), "read_standing", None)
    return None if read is None else cast(Standing, read(reader, policy, ticket, now))


def restored(store: Store, body: dict[str, Any]) -> dict[str, Any]:
    """A log entry's body, with whatever its handler abridged put back by its `restore_entry`."""
    for op in {body.get("request", {}).get("op"), body.get("decision", {}).get("action")}:
        name = OPS[op].handler if op in OPS else None
        if name and (restore := getattr(_import(name), "restore_entry", None)):
            restore(store, body)
    return body
