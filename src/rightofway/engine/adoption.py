"""Which policy a store decides by, and how a file becomes that policy."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NamedTuple

from rightofway.books import ledger
from rightofway.policy import loading
from rightofway.policy.document import Place
from rightofway.policy.model import Policy
from rightofway.store.base import WHOLE_WORLD, Reader, Store, Transaction
from rightofway.store.log import Draft
from rightofway.values.amounts import format_units
from rightofway.values.errors import PolicyError, PolicyWarning, StoreError
from rightofway.values.plain import digest, encode
from rightofway.values.spelling import listing

_LATEST = "SELECT revision, source, compiled FROM policies ORDER BY revision DESC LIMIT 1"


class Active(NamedTuple):
    revision: int
    policy: Policy


def stored(reader: Reader) -> Active | None:
    row = reader.row(_LATEST)
    return None if row is None else Active(row[0], loading.restore(row[1], row[2]))


def at_revision(store: Store, revision: int) -> Policy:
    """A policy that the store has held. Its entry in the log gives the revision."""
    with store.reading() as reader:
        row = reader.row("SELECT source, compiled FROM policies WHERE revision = ?", (revision,))
    if row is None:
        raise StoreError("A policy is missing from the store. Run `rightofway log verify`.")
    return loading.restore(*row)


def current(store: Store) -> Active:
    with store.reading() as reader:
        active = stored(reader)
    if active is None:
        raise StoreError(f"The store {store.location} has no policy. Open it with a policy file.")
    return active


def adopt(
    store: Store,
    source: str,
    file: str,
    parsed: Policy | None = None,
    by: str | None = None,
    settle: Callable[[Active], object] | None = None,
) -> Active:
    """The policy that decides, once the store has been offered this one, `by` a person if known.

    `settle` is given the stored policy first, to apply the deadlines that passed under it.
    """
    with store.reading() as reader:
        row = reader.row(_LATEST)
    if row is not None and row[1] == source:
        return Active(row[0], parsed or loading.restore(row[1], row[2]))
    offered = parsed or loading.parse(source, file)
    if row is not None and settle is not None:
        settle(Active(row[0], loading.restore(row[1], row[2])))
    with store.transaction([WHOLE_WORLD]) as tx:
        active = stored(tx)
        if active is None or _replaces(offered, active.policy):
            return _install(tx, offered, active and active.policy, by)
    if offered.version < active.policy.version:
        warnings.warn(
            f"{file} is version {offered.version}, and the store already has version "
            f"{active.policy.version}, which decides. Update the file.",
            PolicyWarning,
            stacklevel=4,
        )
    return active


def check_fit(store: Store, offered: Policy, *, once_bumped: bool = False) -> None:
    """Raises the `PolicyError` that `adopt` would, and changes nothing."""
    with store.reading() as reader:
        active = stored(reader)
        if active is None or offered.version + once_bumped < active.policy.version:
            return
        # First, since no bump would cure it.
        _check_fixed(reader, offered, active.policy)
        if not once_bumped:
            _replaces(offered, active.policy)


def _refusal(policy: Policy, place: Place, message: str) -> PolicyError:
    return PolicyError([policy.document.problem(place, message)])


def _replaces(new: Policy, old: Policy) -> bool:
    from rightofway.policy.meaning import differences

    if new.version < old.version:
        return False
    if new.version > old.version:
        if all(change.version != new.version for change in new.spec.changes):
            raise _refusal(
                new,
                ("changes",),
                f"Version {new.version} replaces version {old.version}, so it needs an entry: "
                f"{{version: {new.version}, date: 2030-01-31, approved_by: NAME, reason: WHY}}. "
                "`rightofway policy bump` writes one.",
            )
        return True
    changed = [difference.setting for difference in differences(old.spec, new.spec)]
    if changed and not old.spec.draft:
        raise _refusal(
            new,
            ("policy_version",),
            f"The store already has version {new.version}, and this file differs from it in "
            f"{listing(changed[:5] + ['more'] * (len(changed) > 5))}. Run `rightofway policy bump "
            "--approved-by NAME --reason WHY`, or undo the edit.",
        )
    return bool(changed)


def _install(tx: Transaction, new: Policy, old: Policy | None, by: str | None) -> Active:
    from rightofway.engine import signoffs
    from rightofway.policy.meaning import differences

    now = tx.head().now
    if old is not None:
        _check_fixed(tx, new, old)
    _open_accounts(tx, new, old)
    compiled = loading.compiled_copy(new)
    (revision,) = tx.rows(
        "INSERT INTO policies (version, adopted, source, compiled) VALUES (?, ?, ?, ?) "
        "RETURNING revision",
        (new.version, now, new.source, compiled),
    )[0]
    note = next((change for change in new.spec.changes if change.version == new.version), None)
    signers = signoffs.signers(signoffs.sittings(tx, new))
    body = {
        "revision": revision,
        # It puts the stored policy under the chain.
        "digest": digest([new.source, compiled]),
        "draft": new.spec.draft,
        "replaces": old and old.version,
        "approved_by": note and note.approved_by,
        "reason": note and note.reason,
        "date": note and note.date,
        "changes": differences(old.spec, new.spec) if old else [],
        "by": by,
        "signed_off": len(signers) >= signoffs.PEOPLE_NEEDED,
        "signed_off_by": signers,
    }
    tx.append([Draft("policy", now, new.version, encode(body), ["policy"])])
    return Active(revision, new)


def _check_fixed(reader: Reader, new: Policy, old: Policy) -> None:
    """Some settings may not change once the store relies on them."""
    from rightofway.engine import spellings

    rows = reader.rows("SELECT name, currency, decimals, opening_balance FROM accounts")
    known = {row[0]: row[1:] for row in rows}
    for name, account in new.accounts.items():
        fixed = (account.currency, account.decimals, account.opening_balance)
        if name in known and known[name] != fixed:
            is_untried = old.spec.draft and not ledger.totals(reader, name).postings
            if not is_untried:
                raise _changed_account(new, name, fixed, known[name])
    spellings.check(reader, new, old)


def _open_accounts(tx: Transaction, new: Policy, old: Policy | None) -> None:
    for name, account in new.accounts.items():
        before = old.accounts.get(name) if old else None
        if account.limits_agents and not (before and before.limits_agents):
            ledger.total_by_agent(tx, name)
        tx.run(
            "INSERT INTO accounts (name, currency, decimals, opening_balance) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (name) DO UPDATE SET currency = excluded.currency, "
            "decimals = excluded.decimals, opening_balance = excluded.opening_balance",
            (name, account.currency, account.decimals, account.opening_balance),
        )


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
    return _refusal(policy, ("money", "accounts", name, key), message)
