"""The write-up that a loser gets, the same with a store and without."""

from __future__ import annotations

from rightofway.protocol.acts import Defer, Propose
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Writeup


def describe(request: Request) -> str:
    """As in "treasury-agent's deferral"."""
    if isinstance(request, Propose):
        return f'{request.caller}\'s choice "{request.choice}"'
    return f"{request.caller}'s {'deferral' if isinstance(request, Defer) else request.name}"


def place_of(request: Request) -> str:
    """Its resource or topic."""
    return request.topic if isinstance(request, Propose) else request.about or "this"


def write_up(winner: Request, loser: Request, rule: str, owner: str | None = None) -> Writeup:
    """`owner` carries the decision out, and is by default the winner's author."""
    return Writeup(
        decision=f"On {place_of(loser)}, {describe(winner)} goes ahead of {describe(loser)}.",
        rule=rule,
        concern=loser.worry,
        owner=owner or winner.caller,
    )
