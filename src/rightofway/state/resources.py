"""What a resource remembers for good: what was done, paid and refused, and its owner."""

from __future__ import annotations

from bisect import insort
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from rightofway.policy.accounts import Account, Rates, exchange, rate_of
from rightofway.policy.gates import APPROVAL_THRESHOLD
from rightofway.policy.model import Policy
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Transaction, placeholders
from rightofway.values import limits
from rightofway.values.amounts import finest, format_units, from_finest
from rightofway.values.json_values import decode, encode, to_json
from rightofway.values.times import DAY

# The last act to take effect, once there has been more than one.
LATEST = "latest"
OWNER = "owner"
PRECEDENT = "precedent"
REFUSED = "refused:"
# Each goes on with an action: how often it has taken effect, and when it last did.
DONE, DONE_AT = "done:", "at:"
_NONE = (0, "")

_SAVE = (
    "INSERT INTO marks (resource, body) VALUES (?, ?) "
    "ON CONFLICT (resource) DO UPDATE SET body = excluded.body"
)
_decode = msgspec.json.Decoder(dict[str, tuple[int, str]]).decode


class ResourceState(msgspec.Struct):
    """One resource's marks. The engine saves them if a step has changed one."""

    resource: str | None = None
    # Name -> how many times or how much, and a detail: usually the last request that added to it.
    # A mark whose total is 0 has been lifted.
    _marks: dict[str, tuple[int, str]] = {}
    changed: bool = False

    def __len__(self) -> int:
        return len(self._marks)

    @property
    def owner(self) -> str | None:
        return self.detail(OWNER)

    def total(self, name: str) -> int:
        return self._marks.get(name, _NONE)[0]

    def detail(self, name: str) -> str | None:
        total, detail = self._marks.get(name, _NONE)
        return detail if total else None

    def has_any(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._marks)

    def named(self, prefix: str) -> list[str]:
        return [name for name in self._marks if name.startswith(prefix)]

    def refused(self, what: str) -> str | None:
        """The id of a request for this that a person has refused here."""
        return self.detail(REFUSED + what)

    def refusals(self) -> dict[str, str]:
        """What people have refused here, each with the id of the refused request."""
        return {
            name.removeprefix(REFUSED): detail
            for name, (_, detail) in self._marks.items()
            if name.startswith(REFUSED)
        }

    def add(self, name: str, amount: int, detail: str | None = None) -> None:
        total, earlier = self._marks.get(name, _NONE)
        self.put(name, total + amount, detail or (earlier if total else ""))

    def put(self, name: str, total: int, detail: str) -> None:
        if self.resource is not None:
            self._marks[name] = (total, detail)
            self.changed = True

    def save(self, tx: Transaction) -> None:
        tx.run(_SAVE, (self.resource, encode(self._marks).decode()))


def load(reader: Reader, resource: str) -> ResourceState:
    row = reader.row("SELECT body FROM marks WHERE resource = ?", (resource,))
    return ResourceState(resource) if row is None else ResourceState(resource, _decode(row[0]))


def load_known(reader: Reader, resources: Sequence[str]) -> dict[str, ResourceState]:
    """The marks of those of the resources that have any."""
    among = placeholders(resources)
    rows = reader.rows(f"SELECT resource, body FROM marks WHERE resource IN ({among})", resources)
    return {resource: ResourceState(resource, _decode(body)) for resource, body in rows}


UNAPPROVED_WINDOW = 30 * DAY
# Past this many, the two closest in time become one at the later time, which errs towards asking.
_MOST_ENTRIES = 64


def payout_mark(action: str, currency: str) -> str:
    """The name of a payout mark. Its total is all paid, and its detail the unapproved part."""
    return f"paid:{action}:{currency}"


def _payout_entries(marks: ResourceState, name: str) -> list[list[int]]:
    found: list[list[int]] = decode(marks.detail(name) or "[]")
    return found


def total_paid(marks: ResourceState, actions: Iterable[str], account: Account) -> int:
    """What the actions have paid in the account's currency, from any account, in its units."""
    total = sum(marks.total(payout_mark(action, account.currency)) for action in actions)
    return from_finest(total, account.decimals)


def spent(marks: ResourceState, rates: Rates, currency: str | None) -> Decimal | int:
    """What all actions have paid, as rules see it. With no rates, only `currency` counts."""
    total = 0
    for name in marks.named("paid:"):
        paid_in = name.split(":", 2)[2]
        if rates or currency in (None, paid_in):
            total += int(marks.total(name) * rate_of(rates, paid_in))
    return total and Decimal(format_units(total, limits.DECIMALS).rstrip("0").rstrip("."))


def recently_unapproved(
    marks: ResourceState, action: str, account: Account, rates: Rates, now: int
) -> int:
    """What the action has lately paid with no approval, in any currency that has a rate."""
    total = 0
    for currency in rates or [account.currency]:
        entries = _payout_entries(marks, payout_mark(action, currency))
        if paid := sum(amount for at, amount in entries if now - at < UNAPPROVED_WINDOW):
            total += exchange(paid, currency, account.currency, rates)
    return from_finest(total, account.decimals)


def is_approved(ticket: Ticket) -> bool:
    return APPROVAL_THRESHOLD in ticket.passed


def record_payout(
    marks: ResourceState, ticket: Ticket, units: int, at: int, *, repeats: bool
) -> None:
    """Adds a payment made `at` that time. Negative `units` take one back."""
    assert ticket.money is not None
    name = payout_mark(ticket.request.name, ticket.decision.currency or "")
    amount, entries = finest(units, ticket.money.decimals), _payout_entries(marks, name)
    if units < 0 and not is_approved(ticket):
        for entry in entries:
            if entry[0] >= at and entry[1] >= -amount:
                entry[1] += amount
                break
    elif repeats and not is_approved(ticket):
        insort(entries, [at, amount])
        if len(entries) > _MOST_ENTRIES:
            _shorten(entries, entries[-1][0])
    marks.put(name, marks.total(name) + amount, to_json(entries) if entries else "")


def _shorten(entries: list[list[int]], now: int) -> None:
    """Shortens a full list. Only that forgets by age, so a wrong clock cannot empty a list."""
    if now - entries[0][0] >= UNAPPROVED_WINDOW:
        del entries[0]
        return
    index = min(range(_MOST_ENTRIES), key=lambda i: entries[i + 1][0] - entries[i][0])
    merged = entries.pop(index)
    entries[index][1] += merged[1]


def _outwards(topic: str) -> list[str]:
    parts = topic.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]


def load_precedent(reader: Reader, policy: Policy, filed_under: str) -> str | None:
    """The choice of the precedent that is closest to a topic, given as `topic:NAME`."""
    topic = filed_under.removeprefix("topic:")
    known = load_known(reader, [f"topic:{each}" for each in _outwards(topic)])
    finished = {
        resource.removeprefix("topic:"): decode(detail)
        for resource, marks in known.items()
        if (detail := marks.detail(PRECEDENT)) is not None
    }
    return closest_precedent(policy, topic, finished)


def closest_precedent(policy: Policy, topic: str, finished: Mapping[str, Any]) -> str | None:
    """The closest topic's choice. `finished` has each last choice, and the one it replaced."""
    for each in _outwards(topic):
        written = policy.precedents.get(each)
        choice, replaced = finished.get(each, (None, None))
        # A precedent that was written into the policy since is the later word.
        if choice is not None and written in (None, replaced):
            return str(choice)
        if written is not None:
            return written
    return None


def establish_precedent(marks: ResourceState, policy: Policy, topic: str, choice: str) -> None:
    marks.put(PRECEDENT, 1, to_json([choice, policy.precedents.get(topic)]))
