"""Which policy a store decides by, and how a file becomes that policy."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection
from typing import NamedTuple

from rightofway.engine import drafts, journal, observation
from rightofway.policy import hazards, loader
from rightofway.policy.accounts import KeptDecimals, decimals_of
from rightofway.policy.differences import differences
from rightofway.policy.model import Policy
from rightofway.state import tallies, timeouts
from rightofway.store.base import WHOLE_WORLD, NewEntry, Reader, Store, Transaction
from rightofway.values.errors import InvalidValueError, PolicyWarning, StoreError
from rightofway.values.json_values import digest, encode
from rightofway.values.text import listing

_LATEST = "SELECT revision, source, compiled FROM policies ORDER BY revision DESC LIMIT 1"
# No ISO 4217 currency has more decimals than this.
_MOST_DECIMALS = 4


class Active(NamedTuple):
    """The policy that a store decides by. `revision` counts every change, a draft's too."""

    revision: int
    policy: Policy


def stored(reader: Reader) -> Active | None:
    row = reader.row(_LATEST)
    if row is None:
        return None
    return Active(row[0], loader.restore(row[1], row[2], _kept_decimals(reader)))


def _kept_decimals(reader: Reader) -> dict[tuple[str, str], int]:
    rows = reader.rows("SELECT name, currency, decimals FROM accounts")
    return {(name, currency): decimals for name, currency, decimals in rows}


def at_revision(store: Store, revision: int) -> Policy:
    """Loads a policy that the store has held. The policy's log entry gives its revision."""
    with store.reading() as reader:
        row = reader.row("SELECT source, compiled FROM policies WHERE revision = ?", (revision,))
        kept = _kept_decimals(reader)
    if row is None:
        raise StoreError("A policy is missing from the store. Run `rightofway log verify`.")
    for name, account in loader.restore_spec(row[1]).money.accounts.items():
        try:
            decimals_of(account, kept.get((name, account.currency)))
        except InvalidValueError:
            # A draft had this withdrawn currency, and changed it before any money moved.
            kept[name, account.currency] = _MOST_DECIMALS
    return loader.restore(row[0], row[1], kept)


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
    """Offers the store a policy, and returns the policy that then decides.

    `by` is the person who offers it, if known. `settle` is given the stored policy first, to apply
    the deadlines that passed under it.
    """
    with store.reading() as reader:
        active = stored(reader)
    if active is not None and active.policy.source == source:
        active = Active(active.revision, parsed or active.policy)
        if parsed is None:
            _warn_of_hazards(active.policy, file)
        _note_draft(store, active, file)
        return active
    offered = parsed or read(store, source, file)
    if active is not None and settle is not None:
        settle(active)
    with store.transaction([WHOLE_WORLD]) as tx:
        active, copy = stored(tx), _draft_copy(store, offered, file)
        is_different = active is None or _replaces(offered, active.policy)
        if active is None or (is_different and not _is_stale(tx, offered, active, copy, file)):
            active = _install(tx, offered, active and active.policy, by)
            is_different = False
        if copy is not None and not is_different and offered.version == active.policy.version:
            drafts.note(tx, copy)
    if is_different:
        _warn(
            f"{file} is an earlier draft than the store's, which decides. Update the file. To go "
            "back to it, make that edit in a file that has the store's draft, or run "
            "`rightofway policy bump`."
        )
    elif offered.version < active.policy.version:
        _warn(
            f"{file} is version {offered.version}, and the store already has version "
            f"{active.policy.version}, which decides. Update the file."
        )
    return active


def read(store: Store, source: str, file: str, tolerated: Collection[str] = ()) -> Policy:
    """Parses a policy in the decimals that this store keeps.

    A version that the store has held gets only a warning for its hazards.
    Raises `PolicyError`, and changes nothing.
    """
    with store.reading() as reader:
        active = stored(reader)
        kept = {} if active is None else _inherited_decimals(reader, active.policy)
        policy = loader.parse(source, file, kept, tolerated=hazards.EVERY)
        if any(hazard.code not in tolerated for hazard in hazards.find(policy.spec)):
            if not _has_held(reader, policy):
                loader.refuse_hazards(policy, tolerated)
            _warn_of_hazards(policy, file)
    return policy


def _inherited_decimals(reader: Reader, active: Policy) -> KeptDecimals:
    """A file that drops an account's own `decimals` asks for the currency's."""
    own = {name for name, each in active.spec.money.accounts.items() if each.decimals is not None}
    kept = _kept_decimals(reader)
    return {key: decimals for key, decimals in kept.items() if key[0] not in own}


def _has_held(reader: Reader, policy: Policy) -> bool:
    sql = "SELECT compiled FROM policies WHERE version = ? ORDER BY revision DESC"
    specs = (loader.restore_spec(row[0]) for row in reader.rows(sql, (policy.version,)))
    return any(not differences(spec, policy.spec) for spec in specs)


def _warn(message: str) -> None:
    warnings.warn(message, PolicyWarning, stacklevel=6)


def _warn_of_hazards(policy: Policy, file: str) -> None:
    for hazard in hazards.find(policy.spec):
        problem = policy.document.problem(hazard.place, hazard.message)._replace(file=file)
        _warn(f"{problem} The store has this version already, but will take no new one like it.")


def _draft_copy(store: Store, policy: Policy, file: str) -> drafts.DraftFile | None:
    """A simulation is given its policies in order, so their files say nothing."""
    return drafts.copy_at(file) if policy.spec.draft and store.simulated_now is None else None


def _note_draft(store: Store, active: Active, file: str) -> None:
    if (copy := _draft_copy(store, active.policy, file)) is None:
        return
    with store.reading() as reader:
        if drafts.is_noted(reader, copy):
            return
    with store.transaction([WHOLE_WORLD]) as tx:
        if tx.rows(_LATEST)[0][0] == active.revision:
            drafts.note(tx, copy)


def _is_stale(
    reader: Reader, offered: Policy, active: Active, copy: drafts.DraftFile | None, file: str
) -> bool:
    """Whether `offered` is a draft from before the active one, which nobody has edited back."""
    if copy is None or offered.version != active.policy.version:
        return False
    if not drafts.still_holds(file, offered.source) or drafts.predates_the_present(reader, copy):
        return True
    return not drafts.is_noted(reader, copy) and _has_held(reader, offered)


def check_fit(store: Store, offered: Policy, *, once_bumped: bool = False) -> None:
    """Raises the `PolicyError` that `adopt` would, and changes nothing."""
    from rightofway.state.fixed_settings import check_fixed_settings

    with store.reading() as reader:
        active = stored(reader)
        if active is None or offered.version + once_bumped < active.policy.version:
            return
        kept = _inherited_decimals(reader, active.policy)
        offered = loader.parse(offered.source, offered.document.file, kept, tolerated=hazards.EVERY)
        # Fixed settings are checked first, since no bump would cure them.
        check_fixed_settings(reader, offered, active.policy)
        if not once_bumped:
            _replaces(offered, active.policy)


def _replaces(new: Policy, old: Policy) -> bool:
    from rightofway.state.fixed_settings import refusal

    if new.version < old.version:
        return False
    if new.version > old.version:
        if all(change.version != new.version for change in new.spec.changes):
            raise refusal(
                new,
                ("changes",),
                f"Version {new.version} replaces version {old.version}, so it needs an entry: "
                f"{{version: {new.version}, date: 2030-01-31, approved_by: NAME, reason: WHY}}. "
                "`rightofway policy bump` writes one.",
            )
        return True
    changed = [difference.setting for difference in differences(old.spec, new.spec)]
    if changed and not old.spec.draft:
        raise refusal(
            new,
            ("policy_version",),
            f"The store already has version {new.version}, and this file differs from it in "
            f"{listing(changed[:5] + ['more'] * (len(changed) > 5))}. Run `rightofway policy bump "
            "--approved-by NAME --reason WHY`, or undo the edit.",
        )
    return bool(changed)


def _install(tx: Transaction, new: Policy, old: Policy | None, by: str | None) -> Active:
    # Most processes find their policy installed, and start sooner without these.
    from rightofway.engine import signoffs
    from rightofway.state import inboxes
    from rightofway.state.fixed_settings import check_fixed_settings

    now = tx.head().now
    drafts.forget_all(tx)
    if old is not None:
        check_fixed_settings(tx, new, old)
        tallies.recount(tx, new, old)
        inboxes.time_out_stranded(tx, new, now)
    _open_accounts(tx, new, old)
    if old is not None and old.observes_anything:
        observation.wake_enforced(tx, new, now)
    compiled = loader.compiled_copy(new)
    (revision,) = tx.rows(
        "INSERT INTO policies (version, adopted, source, compiled) VALUES (?, ?, ?, ?) "
        "RETURNING revision",
        (new.version, now, new.source, compiled),
    )[0]
    note = next((change for change in new.spec.changes if change.version == new.version), None)
    signers = signoffs.signers(signoffs.sittings(tx, new))
    body = {
        "revision": revision,
        # The digest puts the stored policy under the chain.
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
    moves = () if old is None else _calibrate(tx, new, old, now)
    tx.append([NewEntry("policy", now, new.version, encode(body), ["policy"]), *moves])
    return Active(revision, new)


def _calibrate(tx: Transaction, new: Policy, old: Policy, now: int) -> list[NewEntry]:
    """A timeout that becomes `calibrated` learns from earlier waits before its first review."""
    subjects = [
        subject
        for (subject,) in tx.rows("SELECT DISTINCT subject FROM waits")
        if timeouts.is_calibrated(new, subject) and not timeouts.is_calibrated(old, subject)
    ]
    return list(journal.learn(tx, dict.fromkeys(subjects, ()), now, new.version))


def _open_accounts(tx: Transaction, new: Policy, old: Policy | None) -> None:
    from rightofway.state import ledger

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
