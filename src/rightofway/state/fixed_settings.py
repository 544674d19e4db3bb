"""The settings that a new policy may not change, because stored state relies on them."""

from __future__ import annotations

from collections.abc import Container
from functools import cache

from rightofway.policy import loader
from rightofway.policy.model import Policy, ResourceKind
from rightofway.policy.yaml_document import Place
from rightofway.state import ledger
from rightofway.store.base import Reader
from rightofway.values.amounts import format_units
from rightofway.values.errors import InvalidValueError, PolicyError

# Claims are left out, since they end by themselves.
_KNOWN_RESOURCES = (
    "SELECT resource FROM marks UNION SELECT resource FROM records "
    "UNION SELECT resource FROM bookings UNION SELECT resource FROM calendars "
    "UNION SELECT open_on FROM tickets WHERE open_on IS NOT NULL AND action <> ':claim'"
)
_NOT_KINDS = ("topic", "subject")


def check_fixed_settings(reader: Reader, new: Policy, old: Policy) -> None:
    """Raises `PolicyError` if `new` changes a stored account, or how stored resources are named."""
    rows = reader.rows("SELECT name, currency, decimals, opening_balance FROM accounts")
    known = {row[0]: row[1:] for row in rows}
    for name, account in new.accounts.items():
        fixed = (account.currency, account.decimals, account.opening_balance)
        if name in known and known[name] != fixed:
            is_untried = old.spec.draft and not ledger.totals(reader, name).postings
            if not is_untried:
                raise _changed_account(new, name, fixed, known[name])
    _check_renaming(reader, new, old, known)
    _check_resource_names(reader, new, old)


def _check_renaming(reader: Reader, new: Policy, old: Policy, known: Container[str]) -> None:
    """Refuses to swap a used account for a copy under a new name, which would start full again."""
    added = {
        (account.currency, account.opening_balance): name
        for name, account in new.accounts.items()
        if name not in known
    }
    for name, account in old.accounts.items():
        renamed = added.get((account.currency, account.opening_balance))
        if renamed is None or name in new.accounts:
            continue
        if (totals := ledger.totals(reader, name)).spent or totals.deposited:
            message = (
                f"This looks like {name} under a new name, and would start again with nothing "
                f"spent. Put the name {name} back. If it is another account, add it in "
                f"one version and drop {name} in the next."
            )
            raise refusal(new, ("money", "accounts", renamed), message)


def refusal(policy: Policy, place: Place, message: str) -> PolicyError:
    return PolicyError([policy.document.problem(place, message)])


def _changed_account(
    policy: Policy, name: str, new: tuple[object, ...], old: tuple[str, int, int | None]
) -> PolicyError:
    currency, decimals, opening = old
    was = {
        "currency": currency,
        "decimals": decimals,
        "opening_balance": "not set" if opening is None else format_units(opening, decimals),
    }
    key = next(key for key, before, after in zip(was, old, new, strict=True) if before != after)
    cure = "use `deposit` to add money" if key == "opening_balance" else "add another account"
    message = f"It is fixed once stored, and was {was[key]}. Put that back, and {cure}."
    return refusal(policy, ("money", "accounts", name, key), message)


def _check_resource_names(reader: Reader, new: Policy, old: Policy) -> None:
    listed = (policy.spec.scope.resources for policy in (new, old))
    names = {"*", "file", *(name for kinds in listed for name in kinds)}
    if all(_settings(new.kind(name)) == _settings(old.kind(name)) for name in names):
        return
    earlier = cache(lambda name: old.kind(name) or _last_listed(reader, name))
    for (resource,) in reader.rows(_KNOWN_RESOURCES):
        name, _, rest = resource.partition(":")
        if not rest or name in _NOT_KINDS or (now := new.kind(name)) is None:
            continue
        was = earlier(name)
        if was is not None and (key := _renamed_by(was, now, rest)):
            message = (
                f"With this `{key}`, a request for {resource} could miss what the store knows of "
                "it, such as that it is paid. Put the setting back. A new kind may have its own."
            )
            place = ("scope", "resources", name, key)
            raise refusal(new, place, message)


def _settings(kind: ResourceKind | None) -> dict[str, bool]:
    return {} if kind is None else {"ignore_case": kind.spec.ignore_case, "paths": kind.paths}


def _last_listed(reader: Reader, name: str) -> ResourceKind | None:
    rows = reader.rows("SELECT source, compiled FROM policies ORDER BY revision DESC")
    return next(filter(None, (loader.restore(*row).kind(name) for row in rows)), None)


def _renamed_by(was: ResourceKind, now: ResourceKind, stored: str) -> str | None:
    """Finds the setting that would give a stored resource another name.

    Turning a setting off always counts, since the store does not keep how callers spelt the name.
    """
    for key, is_on in _settings(now).items():
        if is_on != _settings(was)[key] and not (is_on and _keeps(now, stored)):
            return key
    return None


def _keeps(kind: ResourceKind, stored: str) -> bool:
    try:
        return kind.canonical_name(stored) == stored
    except InvalidValueError:
        return False
