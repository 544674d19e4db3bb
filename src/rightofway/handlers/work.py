"""Logs what the coding agents' hooks saved. `report` reads these entries back."""

from __future__ import annotations

from rightofway.policy.model import Policy
from rightofway.protocol.base import Request
from rightofway.protocol.claims import WorkRequest
from rightofway.protocol.decisions import Decision, ok
from rightofway.state.context import Context
from rightofway.state.effects import Effects
from rightofway.store.base import Lock, Reader


def locks(request: Request, policy: Policy) -> list[Lock]:
    return []


def load(reader: Reader, context: Context) -> None:
    return None


def step(effects: Effects, state: None) -> Decision:
    effects.log(WorkRequest.op, [WorkRequest.op])
    return ok("It is logged.")
