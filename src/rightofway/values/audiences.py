"""The columns by which an inbox finds a ticket's review, without reading the ticket."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from rightofway.values.json_values import to_json

# More than any time, in microseconds.
_ERA = 2**60
# For LIKE: the audiences of unknown outcomes, whose `precedence` is when their review opened.
UNKNOWN_OUTCOMES = '["unknown",%'


class InboxColumns(NamedTuple):
    # Equal for reviews that the same callers may answer, their own parties aside.
    audience: str | None = None
    # The person who asked, case-folded. It is empty for an agent.
    asker: str | None = None
    parties: str | None = None
    # Lowest for the review that can least wait.
    precedence: int | None = None


NO_REVIEW = InboxColumns()


def columns(
    review: Mapping[str, Any], account: str | None, executor: str, person: str | None
) -> InboxColumns:
    is_unknown = review["type"] == "unknown"
    settings = [review["type"], review["queue"], review["gate"], review.get("instructor"), account]
    # An overdue review's deadline is only its next reminder, and an unknown outcome cannot wait.
    if is_unknown or review.get("overdue"):
        precedence = review["opened"]
    elif review.get("deadline") is not None:
        precedence = _ERA + review["deadline"]
    else:
        precedence = 2 * _ERA + review["opened"]
    return InboxColumns(
        to_json([*settings, executor, executor == person] if is_unknown else settings),
        (person or "").casefold(),
        as_parties(review.get("parties", ())),
        precedence,
    )


def as_parties(names: Iterable[str]) -> str:
    """Puts each name between line ends, so that none is found inside another."""
    return "\n".join(("", *names, ""))


def ready_name(executor: str, is_person: bool) -> str:
    """Who may begin an act, for `ready_for`. The prefix tells a person from an agent's namesake."""
    return f"person:{executor}" if is_person else executor
