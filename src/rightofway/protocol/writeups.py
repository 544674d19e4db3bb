"""Write-ups for losers and notes for reviewers, the same with a store and without."""

from __future__ import annotations

from collections.abc import Sequence

from rightofway.protocol.acts import ProposeRequest
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import Option, Writeup
from rightofway.values.text import listing, printable

_SIDES_NAMED = 4
_NOUNS = {"defer": "deferral", "book": "booking"}


def describe(request: Request) -> str:
    """As in "treasury-agent's deferral"."""
    if isinstance(request, ProposeRequest):
        return f'{request.caller}\'s choice "{request.choice}"'
    return f"{request.caller}'s {_NOUNS.get(request.op, request.name)}"


def place_of(request: Request) -> str:
    """Its resource or topic."""
    return request.topic if isinstance(request, ProposeRequest) else request.filed_under or "this"


def write_up(winner: Request, loser: Request, rule: str, owner: str | None = None) -> Writeup:
    """`owner` carries the decision out, and is by default the winner's author."""
    return Writeup(
        decision=f"On {place_of(loser)}, {describe(winner)} goes ahead of {describe(loser)}.",
        rule=rule,
        concern=loser.concern_text,
        owner=owner or winner.caller,
    )


def write_off(loser: Request, rule: str, why: str) -> Writeup:
    """For a request that no rival beat: a rule, a reviewer or a deadline stopped it."""
    decision = f"On {place_of(loser)}, {describe(loser)} does not go ahead. {why}"
    return Writeup(decision=decision, rule=rule, concern=loser.concern_text, owner=None)


def tie_question(sides: Sequence[Request]) -> str:
    named = [describe(side) for side in sides[:_SIDES_NAMED]]
    named += ["others"] * (len(sides) > _SIDES_NAMED)
    return f"The ladder cannot choose between {listing(named)} on {place_of(sides[0])}."


def _cost(losers: Sequence[Request]) -> str:
    """Only in the losers' own words, so that the note takes no side."""
    costs = [
        f'{each.caller} says "{each.concern_text}"'
        if each.concern_text
        else f"{each.caller} names no cost"
        for each in losers[:_SIDES_NAMED]
    ]
    return "; ".join(costs + ["others lose too"] * (len(losers) > _SIDES_NAMED))


def tie_options(sides: Sequence[Request]) -> list[Option]:
    return [
        Option(text=describe(side), cost=_cost([other for other in sides if other is not side]))
        for side in sides
    ]


def replacement_options(request: Request) -> list[Option]:
    """For an update that is tied with the value that stands."""
    return [
        Option(text=f"approve {describe(request)}", cost="the earlier value goes to the shadow"),
        Option(text=f"reject {describe(request)}", cost=_cost([request])),
    ]


def gate_options(request: Request, rule: str) -> list[Option]:
    return [
        Option(text=f"approve {describe(request)}", cost=f"it goes past the check `{rule}`"),
        Option(text=f"reject {describe(request)}", cost=_cost([request])),
    ]


def note(question: str, options: Sequence[Option], default: str, deadline: str | None) -> str:
    lines = [question]
    for number, option in enumerate(options, 1):
        lines += [f"Option {number}: {option.text}", f"  Cost: {option.cost}"]
    lines += [f"Default: {default}", f"Deadline: {deadline or 'none'}"]
    return "\n".join(map(printable, lines))
