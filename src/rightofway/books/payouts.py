"""What each action has paid on one resource, kept in the resource's marks."""

from __future__ import annotations

from collections.abc import Iterable

from rightofway.books.marks import Marks
from rightofway.books.tickets import Ticket
from rightofway.policy.accounts import Account
from rightofway.policy.gates import APPROVAL_THRESHOLD
from rightofway.values.amounts import finest, from_finest
from rightofway.values.plain import decode, to_json
from rightofway.values.times import DAY

UNAPPROVED_WINDOW = 30 * DAY
# Past this many, the two closest in time become one at the later time, which errs towards asking.
_MOST_ENTRIES = 64


def _mark(action: str, currency: str) -> str:
    """Its total is all that was paid. Its detail lists the recent unapproved part, by time."""
    return f"paid:{action}:{currency}"


def _entries(marks: Marks, name: str) -> list[list[int]]:
    found: list[list[int]] = decode(marks.detail(name) or "[]")
    return found


def paid(marks: Marks, actions: Iterable[str], account: Account) -> int:
    """In the account's units, from any account in its currency."""
    total = sum(marks.total(_mark(action, account.currency)) for action in actions)
    return from_finest(total, account.decimals)


def unapproved(marks: Marks, action: str, account: Account, now: int) -> int:
    entries = _entries(marks, _mark(action, account.currency))
    total = sum(amount for at, amount in entries if now - at < UNAPPROVED_WINDOW)
    return from_finest(total, account.decimals)


def is_approved(ticket: Ticket) -> bool:
    return APPROVAL_THRESHOLD in ticket.passed


def record(marks: Marks, ticket: Ticket, units: int, at: int, *, repeats: bool) -> None:
    """Adds a payment made `at` that time. Negative `units` take one back."""
    assert ticket.money is not None
    name = _mark(ticket.request.name, ticket.decision.currency or "")
    amount, entries = finest(units, ticket.money.decimals), _entries(marks, name)
    if units < 0 and not is_approved(ticket):
        for entry in entries:
            if entry[0] >= at and entry[1] >= -amount:
                entry[1] += amount
                break
    elif repeats and not is_approved(ticket):
        entries.append([at, amount])
        if len(entries) > _MOST_ENTRIES:
            _shorten(entries, at)
    marks.put(name, marks.total(name) + amount, to_json(entries) if entries else "")


def _shorten(entries: list[list[int]], now: int) -> None:
    """Only a full list forgets by age, so that one wrong clock reading does not empty it."""
    if now - entries[0][0] >= UNAPPROVED_WINDOW:
        del entries[0]
        return
    index = min(range(_MOST_ENTRIES), key=lambda i: entries[i + 1][0] - entries[i][0])
    merged = entries.pop(index)
    entries[index][1] += merged[1]
