"""Standing instructions: which of them hold a request."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from rightofway.books import tickets
from rightofway.books.tickets import Ticket
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Standing
from rightofway.protocol.instructions import ALL_INSTRUCTIONS, Instruct
from rightofway.store.base import Reader
from rightofway.values.times import format_time


def load(reader: Reader, now: int) -> list[Ticket]:
    """Those in force."""
    standing = tickets.open_on(reader, ALL_INSTRUCTIONS)
    return [each for each in standing if each.expires is None or each.expires > now]


def terms(instruction: Ticket) -> Instruct:
    return cast(Instruct, instruction.request)


def holding(standing: Sequence[Ticket], request: Request, executor: str | None) -> list[Ticket]:
    """The instructions that cover the request's author or executor. None covers a person."""
    if not standing or request.agent is None:
        return []
    agents = {request.agent, executor or request.agent}
    return [
        each
        for each in standing
        if terms(each).holds(request) and any(map(terms(each).addresses, agents))
    ]


def words(instruction: Ticket) -> str:
    text = terms(instruction).text
    return f' ("{text}")' if text else ""


def describe(instruction: Ticket) -> Standing:
    own = terms(instruction)
    return Standing(
        id=instruction.id,
        instructor=instruction.author,
        text=own.text,
        to=own.to,
        actions=own.actions,
        exceptions=own.exceptions,
        since=format_time(instruction.arrived),
        expires=instruction.decision.expires,
    )
