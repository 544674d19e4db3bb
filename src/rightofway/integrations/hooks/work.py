"""What `rightofway work` does: list, restore, hand over, release and wait for agents' work."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from rightofway.api import locate
from rightofway.integrations.hooks import callers, git, places, refusals, reserved, versions
from rightofway.integrations.hooks.changes import WorktreeComparison
from rightofway.integrations.hooks.refusals import Blocked
from rightofway.integrations.hooks.stores import Stores
from rightofway.integrations.hooks.work_db import (
    TURN_SECONDS,
    WITHIN,
    WorkDb,
    WorkDbError,
    WorkHolder,
    WorkRow,
    bounds,
    db_folder_of,
    exists,
    shown,
)
from rightofway.values.errors import InvalidValueError, RightOfWayError, StoreError
from rightofway.values.text import quote, suggest
from rightofway.values.times import SECOND, format_time


@contextmanager
def opened(folder: str | os.PathLike[str] = ".") -> Iterator[Work]:
    """The repository's work, brought up to date with the files, and locked for the block."""
    worktree = git.worktree_of(str(places.real(os.fspath(folder))))
    if worktree is None or (shared := db_folder_of(worktree)) is None:
        raise InvalidValueError("This folder is not in a git repository. Run this in a worktree.")
    try:
        with (
            closing(Stores()) as stores,
            closing(WorkDb(shared if exists(shared) else None)) as db,
        ):
            db.end_interrupted()
            work = Work(db, stores, worktree)
            for each in {worktree, *db.worktrees()}:
                WorktreeComparison(db, each, None).everything()
            try:
                yield work
            finally:
                with suppress(RightOfWayError):
                    stores.release_freed(db)
    except WorkDbError as error:
        raise StoreError(
            f"The record of agents' work in {shared} cannot be used: {error}."
        ) from None


class Work:
    """`caller` is the agent that runs the command, or None for a person."""

    def __init__(self, db: WorkDb, stores: Stores, worktree: str) -> None:
        self.db, self.stores, self.worktree = db, stores, worktree
        self.caller = next(iter(callers.candidates(db)), None)

    def holders(self) -> list[dict[str, Any]]:
        db = self.db
        return [
            {
                "name": holder.name,
                "agent": holder.agent,
                "instance": holder.instance,
                "task": holder.task,
                "worktree": holder.worktree,
                "last_active": _time(holder.active),
                "ago": refusals.ago(holder.active),
                "is_caller": holder is self.caller,
                "files": [
                    {"path": share.path, "in_turn": db.is_in_turn(share)}
                    for share in db.work("holder = ?", holder.id)
                ],
                "waits_for": [
                    row.path
                    for row in db.run("SELECT * FROM waits WHERE holder = ?", holder.id)
                    if db.obstacles(holder, row.path, until_clean=row.until_clean)
                ],
            }
            for holder in db.holders()
        ]

    def versions(self, path: str | None = None) -> list[dict[str, Any]]:
        """The earlier versions at or below a path, newest first, or each file's to get back."""
        if path is not None:
            rows = self._changes_within(path)
        else:
            paths = self.db.run("SELECT path FROM changes GROUP BY path ORDER BY max(id) DESC")
            rows = [row for each in paths if (row := self._latest(each.path))]
        return [self._describe(row) for row in rows]

    def unkept(self) -> list[str]:
        return [row.path for row in self.db.run("SELECT path FROM files WHERE NOT is_kept")]

    def _describe(self, change: WorkRow) -> dict[str, Any]:
        return {
            "version": change.id,
            "path": change.path,
            "time": _time(change.at),
            "ago": refusals.ago(change.at),
            "by": change.actor and self.db.holder(change.actor).name,
            "cause": change.cause,
            "existed": change.digest != versions.ABSENT,
            "is_kept": versions.is_kept(self.db, change.digest),
        }

    def _latest(self, path: str) -> WorkRow | None:
        """The latest change that took work away, or else the latest that replaced any content."""
        return self.db.first(
            "SELECT * FROM changes WHERE path = ? AND (is_loss OR digest != '') "
            "ORDER BY is_loss DESC, id DESC LIMIT 1",
            path,
        )

    def _changes_within(self, path: str) -> list[WorkRow]:
        query = f"SELECT * FROM changes WHERE {WITHIN} ORDER BY id DESC"
        return self.db.run(query, *bounds(path))

    def find_versions(self, path: str, number: int | None) -> list[WorkRow]:
        """A file's change to undo, or in a folder all that the latest harmful command took."""
        changes = self._changes_within(path)
        if number is not None or all(each.path == path for each in changes):
            return [self.find_version(path, number)]
        losses = [each for each in changes if each.is_loss and each.cause != versions.RESTORE]
        if not losses:
            name = self.shown(path)
            raise InvalidValueError(
                f"No command has taken work from {name}. Name a file to undo its latest change."
            )
        last, taken = losses[0], dict[str, int]()
        for each in losses:
            # A long command may have been seen at several looks.
            is_same = (each.actor, each.cause) == (last.actor, last.cause)
            if is_same and last.at - each.at < TURN_SECONDS:
                taken.setdefault(each.path, each.id)
        return [self.find_version(*each) for each in sorted(taken.items())]

    def find_version(self, path: str, number: int | None) -> WorkRow:
        """The change that `restore` would undo. Raises if that cannot be done."""
        db, name = self.db, self.shown(path)
        numbered = db.first("SELECT * FROM changes WHERE path = ? AND id = ?", path, number)
        if (change := self._latest(path) if number is None else numbered) is None:
            what = "earlier version" if number is None else f"version {number}"
            raise InvalidValueError(
                f"No {what} of {name} is kept. {versions.RESTORE} lists what is."
            )
        now = versions.look(path)
        if not versions.is_kept(db, change.digest):
            raise InvalidValueError(f"That version of {name} was too large to keep.")
        if (os.path.lexists(path) and not now.digest) or (now.digest and now.content is None):
            raise InvalidValueError(
                f"What is now at {name} cannot be kept, so restoring over it could not be undone. "
                "Move it aside first."
            )
        if os.path.realpath(os.path.dirname(path)) != os.path.dirname(path):
            raise InvalidValueError(f"A folder above {name} is now a link. Move the link aside.")
        if self.caller is not None:
            if tree := self.stores.tree(Path(path).parent):
                reserved.check_path(tree, Path(path), with_contents=False)
            # Whoever caused a change may undo it, also during the turn of the file's holder.
            others = db.obstacles(self.caller, path)
            if others and not (change.actor == self.caller.id and change.is_loss):
                problem = "Another agent is editing this file."
                raise refusals.held(self.caller, others, problem, "Leave it to them.", edit=True)
        return change

    def restore(self, change: WorkRow) -> dict[str, Any]:
        """Undoes a change. What it replaces is kept, so that restoring again undoes the restore."""
        db, path, now = self.db, change.path, versions.look(change.path)
        done = {**self._describe(change), "changed": now.digest != change.digest}
        if not done["changed"]:
            return done
        # The files of a deleted repository come back into the one around it.
        if db_folder_of(path) == db.shared:
            change.worktree = git.worktree_of(path)
        versions.keep(db, change.worktree, path, now, True)
        holders = [share.owner for share in db.work("path = ? AND changed", path)]
        (known,) = db.run("SELECT * FROM files WHERE path = ?", path)
        undo = versions.replace(db, known, self.caller, versions.RESTORE, holders)
        db.run("UPDATE changes SET is_loss = 1 WHERE id = ?", undo)
        db.save()
        versions.write_back(db, path, change.digest, change.mode)
        versions.keep(db, change.worktree, path, versions.look(path), True)
        versions.return_to_owners(db, change)
        who = self.caller.name if self.caller else "The user"
        for holder in holders + [share.owner for share in db.work("path = ?", path)]:
            if holder is not self.caller:
                db.tell(holder, f"{who} restored an earlier version of {shown(path, holder)}.")
        if tree := self.stores.tree(Path(path).parent):
            caller = self.caller
            name = (
                {"agent": caller.agent, "instance": caller.instance}
                if caller
                else {"person": locate.find_person()}
            )
            self.stores.log(tree, name, "restored", [path])
        return done

    def give(self, paths: list[str], name: str) -> list[str]:
        """Hands files over. An agent gives its own share, and a person everyone's."""
        db, receiver = self.db, self._named(name)
        shares = self._own_shares(paths, required=True)
        for share in shares:
            if share.holder != receiver.id:
                db.move_work(share, receiver)
                self._tell_former(share, f"gave {{}} to {receiver.name}")
        given = list(dict.fromkeys(share.path for share in shares))
        db.tell(
            receiver,
            f"{self.caller.name if self.caller else 'The user'} gave you "
            f"{refusals.files(given, receiver)}, with the uncommitted work there. Read it first.",
        )
        return given

    def _named(self, name: str) -> WorkHolder:
        live = self.db.holders()
        for holder in live:
            if name in (holder.name, holder.instance):
                return holder
        cure = suggest(name, [each.name for each in live]) if live else "No agent is active."
        raise InvalidValueError(f"No conversation here is named {quote(name)}. {cure}")

    def release(self, paths: list[str]) -> list[str]:
        """Ends ownership, and leaves the files as they are."""
        return self.end(self._own_shares(paths, required=False))

    def end(self, shares: list[WorkRow]) -> list[str]:
        for share in shares:
            self.db.end_work("path = ? AND holder = ?", share.path, share.holder)
            self._tell_former(share, "ended your ownership of {}")
        return list(dict.fromkeys(share.path for share in shares))

    def _tell_former(self, share: WorkRow, deed: str) -> None:
        if self.caller is None:
            self.db.tell(
                share.owner, f"The user {deed.replace('{}', shown(share.path, share.owner))}."
            )

    def _own_shares(self, paths: list[str], *, required: bool) -> list[WorkRow]:
        found: dict[tuple[str, int], WorkRow] = {}
        for path in paths:
            shares = self.db.work(WITHIN, *bounds(path))
            own = [
                each for each in shares if self.caller is None or self.caller.acts_for(each.owner)
            ]
            if shares and not own:
                holder = refusals.introduce(shares[0].owner)
                raise Blocked(
                    "not_allowed",
                    f"{holder} holds {self.shown(path)}. Only they or a person can free it.",
                )
            if required and not shares:
                raise InvalidValueError(
                    f"No agent holds {self.shown(path)}. `rightofway work` shows who holds what."
                )
            found |= {(each.path, each.holder): each for each in own}
        return list(found.values())

    def obstacles(self, path: str, *, until_clean: bool) -> list[WorkHolder]:
        """Who stands in the way of a file. They are told that the caller waits."""
        shares = self.db.obstacles(self.caller, path, until_clean=until_clean)
        if self.caller is not None:
            refusals.start_to_wait(self.db, self.caller, shares, edit=not until_clean)
        return [share.owner for share in shares]

    def resolve(self, written: str) -> str:
        """A path as the hook names it. A link that the work database knows stands for itself."""
        written = os.path.abspath(
            written.removeprefix("file:") if not os.path.lexists(written) else written
        )
        link = str(places.real(written, follow=False))
        is_known = self.db.first(
            "SELECT path FROM changes WHERE path = ? UNION SELECT path FROM work WHERE path = ?",
            link,
            link,
        )
        return link if is_known else str(places.real(written))

    def shown(self, path: str) -> str:
        return os.path.relpath(path) if git.is_within(path, self.worktree) else path


def release(folder: str | os.PathLike[str], patterns: list[str]) -> list[str]:
    """Ends the ownership of files that match resources such as `file:src/**`."""
    from rightofway.state import holdings

    worktree = git.worktree_of(str(places.real(os.fspath(folder))))
    if worktree is None or not exists(db_folder_of(worktree)):
        return []
    with opened(folder) as work:
        shares = []
        for share in work.db.work():
            if tree := work.stores.tree(Path(share.path).parent):
                resource = f"file:{tree.name(Path(share.path))}"
                policy = work.stores.client(tree).engine.policy
                wanted = [
                    policy.canonical_name(each) for each in patterns if each.startswith("file:")
                ]
                if any(holdings.colliding_pairs(policy, wanted, {policy.canonical_name(resource)})):
                    shares.append(share)
        return work.end(shares)


def _time(seconds: float) -> str:
    return format_time(int(seconds) * SECOND)
