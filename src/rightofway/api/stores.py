"""Opens a project's store for every door, and decides when one may be made."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import closing, suppress
from os import PathLike
from pathlib import Path

from rightofway.api import last_policy, locate
from rightofway.api.locate import Site
from rightofway.engine import activation, startup
from rightofway.engine.core import Engine
from rightofway.notices.background import NoticeSubprocess
from rightofway.policy import loader
from rightofway.policy.model import Policy
from rightofway.store import is_url, log, open_store, transfer
from rightofway.store.base import Store
from rightofway.store.sqlite import has_marker
from rightofway.values.errors import MissingStoreError, PolicyError, StoreError


def open_engine(site: Site, *, create: bool = False) -> Engine:
    """Opens the store and offers it the policy. Raises `PolicyError` or `StoreError`.

    If the store is out of reach, and its last policy observes, the engine waits for it.
    """
    assert site.policy is not None
    source = loader.read_source(site.policy)
    try:
        return _open_engine(site, source, create=create)
    except StoreError:
        if (store_id := last_policy.observing_store_id(site.location, source)) is None:
            raise
    policy = loader.parse(source, str(site.policy))
    site = site._replace(policy=site.policy.absolute())
    return startup.AwaitingEngine(
        policy, store_id, lambda: _open_engine(site, source, create=False)
    )


def _open_engine(site: Site, source: str, *, create: bool) -> Engine:
    assert site.policy is not None
    file, parsed = str(site.policy), None
    try:
        store = reach(site)
    except MissingStoreError:
        # A broken policy must not leave a new store behind. An old store may spare the parsing.
        parsed = loader.parse(source, file)
        if not create:
            if not parsed.spec.draft:
                raise
            return _await_first_write(site._replace(policy=site.policy.absolute()), parsed)
        store = make(site)
    else:
        # An argument may name a store just to look at it, and a variable names the one in use.
        if create or site.named_by != locate.BY_ARGUMENT or not _has_log(store):
            supersede_default(site, store)
    engine = startup.start(store, NoticeSubprocess(site.location), source, file, parsed)
    last_policy.note(site.location, engine.policy, engine.store_id)
    return engine


def _await_first_write(site: Site, draft: Policy) -> Engine:
    engine = startup.DraftEngine(
        draft, str(site.policy), site.shown, lambda makes: make(site) if makes else reach(site)
    )
    engine.notifier = NoticeSubprocess(site.location)
    return engine


def reach(site: Site) -> Store:
    """The store that exists. Raises `MissingStoreError` with the cure."""
    try:
        store = open_store(site.location, create=False)
    except MissingStoreError:
        raise missing(site) from None
    return _unless_retired(store)


def reach_to_read(site: Site) -> Store:
    """As `reach`, but a file that has never been opened in its place is a backup, and is spared."""
    path = Path(site.location)
    if site.named_by == locate.BY_ARGUMENT and not is_url(site.location):
        if path.is_file() and not has_marker(path):
            from rightofway.store.snapshot import Snapshot

            return _unless_retired(Snapshot(path))
    return reach(site)


def engine_as_stored(site: Site) -> Engine | None:
    """An engine under the store's own policy. None if there is no store, or it has no policy."""
    from rightofway.store.snapshot import Snapshot

    try:
        store = reach_to_read(site)
    except MissingStoreError:
        return None
    with store.reading() as reader:
        active = activation.stored(reader)
    if active is None:
        store.close()
        return None
    notifier = None if isinstance(store, Snapshot) else NoticeSubprocess(site.location)
    return Engine(store, active, notifier=notifier)


def refuse_stray_policy(site: Site) -> None:
    """Keeps a policy that has a store of its own from replacing that of a store which is named."""
    if site.policy is None:
        return
    try:
        own = locate.find_site(site.policy)
        if own.location == site.location or not (own.named_by or Path(own.location).exists()):
            return
        with closing(reach(site)) as store:
            held = activation.current(store).policy.version
            is_in_use = own.named_by or other_default_in_use(site, store)
        offered = loader.load(site.policy).version
    except (StoreError, PolicyError):
        # Opening the store reports what matters of these.
        return
    if is_in_use and offered > held:
        raise StoreError(
            f"{site.policy} has its own store, {own.shown}, and would replace version {held} of "
            f"the policy in {site.shown}. Name that store's policy with --policy, even if it is "
            "this one."
        )


def other_default_in_use(site: Site, store: Store) -> str | None:
    """Where the policy's default store is, if that is in use and is not `store`."""
    if (default := _open_other_default(site, store)) is None:
        return None
    with closing(default):
        return default.location if transfer.is_deciding(default) else None


def make(site: Site) -> Store:
    """The store, made if there is none. It is offered no policy."""
    store = _unless_retired(open_store(site.location, create=True))
    supersede_default(site, store)
    return store


def supersede_default(site: Site, store: Store) -> None:
    """Retires an unused default store, which a job that lacks the variable would pay from."""
    if (default := _open_other_default(site, store)) is not None:
        with closing(default):
            transfer.retire_if_unused(default, store.location)


def _open_other_default(site: Site, store: Store) -> Store | None:
    """The policy's default store, if there is one and it is not `store`."""
    usual = _default_passed_over(site)
    if usual is not None and str(usual.resolve()) != store.location:
        # One that cannot be opened pays nothing, and must not stop the named one.
        with suppress(StoreError):
            return open_store(usual, create=False)
    return None


def _default_passed_over(site: Site) -> Path | None:
    if site.policy is not None and site.named_by is not None:
        with suppress(StoreError, OSError):
            if (usual := locate.usual_store(site.policy)).exists():
                return usual
    return None


def was_deleted(site: Site) -> bool:
    """Whether a store has left its lock file behind, which holds its id."""
    lock = Path(f"{site.location}-lock")
    return not is_url(site.location) and lock.is_file() and lock.stat().st_size > 0


def missing(site: Site) -> MissingStoreError:
    restore = "restore a backup with `rightofway store restore FILE`"
    if was_deleted(site):
        cause = f"There was one, and it has been deleted or moved. Put it back, or {restore}."
    elif site.named_by is None and _cannot_see_main(site):
        cause = (
            "Git does not say where this repository's main worktree is. If the store is there, run "
            f"`rightofway check` there once, and this worktree will share it. Otherwise {restore}."
        )
    elif site.named_by is None:
        cause = (
            "A store is kept out of git, so a fresh clone has none, and `git clean -x` deletes it. "
            f"If this policy is in use, name its store with {locate.STORE_VARIABLE}, or {restore}."
        )
    else:
        check = "the database and schema" if is_url(site.location) else "that its volume is mounted"
        cause = f"It is named by {site.named_by}: check the spelling, and {check}."
        if usual := _default_passed_over(site):
            cause += f" The policy's default store is {usual}."
    return MissingStoreError(
        f"There is no store at {site.shown}, so nothing is granted. {cause} Only if nothing has "
        "been paid or decided yet, run `rightofway store create`: a new store is empty, and would "
        "let every earlier payment run again."
    )


def _cannot_see_main(site: Site) -> bool:
    checkout = locate.checkout_of(site.policy.resolve()) if site.policy else None
    return checkout is not None and checkout.main == checkout.git_folder and not checkout.is_bare


def _unless_retired(store: Store) -> Store:
    try:
        transfer.refuse_if_retired_unused(store)
    except BaseException:
        store.close()
        raise
    return store


def _has_log(store: Store) -> bool:
    with store.reading() as reader:
        return log.length(reader) > 0


def load_held_policy(
    path: Path, store: str | PathLike[str] | None = None, *, tolerated: Collection[str] = ()
) -> Policy:
    """Loads a policy, from the store if the file does not load alone. Raises `PolicyError`."""
    source = loader.read_source(path)
    try:
        return loader.parse(source, str(path), tolerated=tolerated)
    except PolicyError as refusal:
        try:
            with closing(open_store(locate.find_store(path, store), create=False)) as opened:
                return activation.read(opened, source, str(path), tolerated)
        except StoreError:
            raise refusal from None
