"""Which kind decides each op."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import cast

from rightofway.state.handler import Handler, Refresh

# `status`, `cancel`, `approve` and `reject` go to the kind of the request that they name.
_KINDS = {
    "acts": ("act", "defer", "propose", "begin", "renew", "finish", "reverse", "assign"),
    "accounts": ("balance", "deposit"),
    "instructions": ("instruct",),
    "calibration": ("correct", "calibrate"),
    "overview": ("inbox", "history", "reviewed"),
    "claims": ("claim", "release", "claims"),
    "bookings": ("book", "bookings"),
    "records": ("get", "update"),
    "memory": ("remember", "recall"),
    "erasure": ("erase",),
}
_MODULES = {op: module for module, ops in _KINDS.items() for op in ops}


def has_kind(op: str) -> bool:
    return op in _MODULES


@cache
def kind_of(op: str) -> Handler:
    """Imported on first use, so that a short-lived process pays only for what it asks."""
    return cast(Handler, import_module(f"rightofway.handlers.{_MODULES[op]}"))


@cache
def refresh_of(op: str) -> Refresh | None:
    return getattr(kind_of(op), "refresh", None)
