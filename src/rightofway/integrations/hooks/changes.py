"""Compares a worktree with its record: keeps what is new, finds who changed it, and tells them.

This is what protects work. It judges by the files, whatever the command was.
"""

from __future__ import annotations

import os
from collections import Counter
from functools import cached_property

from rightofway.integrations.hooks import git, history, unwatched, versions
from rightofway.integrations.hooks.refusals import brief, files, word
from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder, WorkRow

MOST_UNTRACKED_FILES = 5000
# Files that are first seen stop being kept here, so that earlier versions always have room.
MOST_CURRENT_BYTES = versions.MOST_KEPT_BYTES // 2
# What `work.expected` says is about to write a file.
BY_EDIT, BY_WRITE, BY_COMMAND = "edit", "write", "command"
_AN_EDIT, _NO_TOOL = "an edit", "something other than an agent's tool"
# Who changed a file, whose work it was, and by what. None is a person.
Victim = tuple[WorkHolder | None, WorkHolder | None, str]


class WorktreeComparison:
    """One look at one worktree, for `caller`, who is None if a person is asking."""

    def __init__(self, db: WorkDb, worktree: str, caller: WorkHolder | None) -> None:
        self.db, self.worktree, self.caller = db, worktree, caller
        self.commands = db.commands(worktree)
        # The files that the caller is found to have changed.
        self.changed: list[str] = []
        # The repositories inside this worktree, whose files take a comparison of their own.
        self.nested: list[str] = []
        self._shares: dict[str, list[WorkRow]] = {}
        for share in db.work("worktree = ?", worktree):
            self._shares.setdefault(share.path, []).append(share)
        # Each file whose work was changed, by who changed it, whose it was, and the cause.
        self._losses: dict[tuple[int | None, int | None, str], list[str]] = {}
        self._unkept: list[str] = []
        self._too_late: set[str] = set()
        # Each file in a commit that was made since the last look, and who made it.
        self._committed: dict[str, WorkHolder | None] = {}
        self._room = MOST_CURRENT_BYTES

    def everything(self) -> None:
        """Looks at every uncommitted file, at HEAD and at the stash."""
        db, worktree = self.db, self.worktree
        if db.shared is None:
            return
        is_there = os.path.exists(f"{worktree}/.git") and git.shared_folder(worktree)
        uncommitted, self.nested = git.uncommitted(worktree) if is_there else ({}, [])
        uncommitted |= unwatched.changed(db, worktree) if is_there else {}
        self._committed = history.follow_head(db, worktree)
        history.follow_stash(db, worktree)
        self._room -= versions.current_bytes(db)
        known = {
            row.path: row for row in db.run("SELECT * FROM files WHERE worktree = ?", worktree)
        }
        for path in {**known, **self._shares, **dict.fromkeys(self._within_bounds(uncommitted))}:
            self._compare(path, known.get(path), is_uncommitted=path in uncommitted)
        self._report()

    def one_file(self, path: str) -> None:
        """Looks at a file that is not ignored, and keeps it even if it is as committed."""
        known = self.db.first("SELECT * FROM files WHERE path = ?", path)
        if known is None:
            self._keep(path, versions.look(path), None, False)
        else:
            self._compare(path, known, is_uncommitted=True, is_listed=known.is_listed)
        self._report()

    def is_as_noted(self, path: str) -> bool:
        """Whether one file is still uncommitted and unchanged, without a look at all the others."""
        known = self.db.first("SELECT * FROM files WHERE path = ?", path)
        if known is None or versions.look(path, known).digest != known.digest:
            return False
        return path in git.uncommitted_in(self.worktree, self.worktree, [f":(literal){path}"])

    def _within_bounds(self, uncommitted: dict[str, str]) -> list[str]:
        """Where untracked files are too many, those in the most crowded folders are left out."""
        untracked = [path for path, state in uncommitted.items() if state == git.UNTRACKED]
        if len(untracked) > MOST_UNTRACKED_FILES:
            start = len(self.worktree) + 1
            tops = {path: tuple(path[start:].split("/")[:-1][:2]) for path in untracked}
            crowds = Counter(top[:depth] for top in tops.values() for depth in {1, len(top) or 1})
            untracked.sort(key=lambda path: (crowds[tops[path][:1]], crowds[tops[path]]))
            left_out = untracked[MOST_UNTRACKED_FILES:]
            del untracked[MOST_UNTRACKED_FILES:]
            folders = sorted({"/".join([self.worktree, *tops[path][:1], ""]) for path in left_out})
            if self.caller and versions.seen(self.db, self.caller.id, folders[0]) is None:
                versions.note_seen(self.db, self.caller.id, folders[0], "crowded")
                self.db.tell(
                    self.caller,
                    f"Only {MOST_UNTRACKED_FILES} untracked files are kept, so {len(left_out)} in "
                    f"{files(folders, None)} could not be restored. Have git ignore them.",
                )
        return [path for path, state in uncommitted.items() if state != git.UNTRACKED] + untracked

    def _compare(
        self, path: str, known: WorkRow | None, *, is_uncommitted: bool, is_listed: bool = True
    ) -> None:
        has_place = path in self._shares or (known is not None and known.is_kept)
        room = versions.MOST_FILE_BYTES if has_place else self._room
        db, now = self.db, versions.look(path, known, room=room)
        is_changed = now.digest != known.digest if known else is_uncommitted
        if is_changed:
            self._account_for(path, known, now, is_uncommitted)
        if not is_uncommitted or path in self._committed:
            db.run("DELETE FROM persons_versions WHERE path = ?", path)
        if is_uncommitted:
            if is_changed or not known or (now.stamp, is_listed) != (known.stamp, known.is_listed):
                self._room -= len(now.content or b"") * is_changed
                self._keep(path, now, known, is_listed)
            return
        if not is_changed and path in self._committed:
            db.run("UPDATE changes SET is_loss = 0 WHERE path = ?", path)
            self._note_commit_of_others(path)
        db.end_work("path = ? AND expected IS NULL", path)
        db.run("UPDATE work SET changed = 0 WHERE path = ? AND changed", path)
        # An edit that is still to come needs the content that was kept for it.
        if is_changed or not db.work("path = ?", path):
            db.run("DELETE FROM files WHERE path = ?", path)
        else:
            db.run("UPDATE files SET is_listed = 0 WHERE path = ? AND is_listed", path)

    def _keep(self, path: str, version: WorkRow, known: WorkRow | None, is_listed: bool) -> None:
        is_kept = versions.keep(self.db, self.worktree, path, version, is_listed)
        if not is_kept and (known is None or known.is_kept):
            self._unkept.append(path)

    def _account_for(
        self, path: str, known: WorkRow | None, now: WorkRow, is_uncommitted: bool
    ) -> None:
        """Finds who changed a file, records the version that it replaced, and settles ownership."""
        db, shares = self.db, self._shares.get(path, [])
        actor, cause, is_intended = self._find_actor(path, shares)
        owners = [share.owner for share in shares if share.changed]
        if actor is None and path in self._committed:
            db.end_work("path = ? AND expected IS NULL", path)
            owners = []
        undone = self._undone_loss(path, now) if is_uncommitted else None
        others = [owner for owner in owners if not (actor and actor.acts_for(owner))]
        last_seen = actor and versions.seen(db, actor.id, path)
        if known is not None:
            is_gone = not now.digest or not (is_uncommitted or path in self._committed)
            is_by_person = self._is_by_person(known, owners)
            version = versions.replace(db, known, actor, cause, owners)
            victims: list[Victim] = [(actor, each, cause) for each in others]
            if actor is not None:
                if is_by_person:
                    row = (path, version, self._head)
                    db.run("REPLACE INTO persons_versions VALUES (?, ?, ?)", *row)
                is_unasked = not (is_intended and last_seen == known.digest)
                is_whole = any(share.expected == BY_WRITE for share in shares)
                # An uncommitted file that no agent has changed is a person's.
                is_persons = not owners and known.is_listed and known.digest
                is_told = is_persons and is_unasked and cause != _AN_EDIT
                if is_gone or (is_whole and is_unasked):
                    is_told = is_told or self._had_persons_work(path, now)
                    db.run("DELETE FROM persons_versions WHERE path = ?", path)
                victims += [(actor, None, cause)] * bool(is_told)
                if actor in owners and not is_intended:
                    victims += self._doubts(actor)
            if undone is None:
                self._note_loss(version, known, victims, is_gone=is_gone)
        if actor is not None and actor is self.caller:
            self.changed.append(path)
        if actor and (last_seen == known.digest if last_seen and known else not others):
            versions.note_seen(db, actor.id, path, now.digest)
        if undone is not None:
            db.run("UPDATE changes SET is_loss = 0 WHERE id = ?", undone.id)
            versions.return_to_owners(db, undone)
        # Running a formatter over someone's work gives no share in it.
        elif actor and is_uncommitted and (is_intended or not others):
            db.add_work(actor, self.worktree, path, changed=1, in_turn=1, expected=None)

    @cached_property
    def _head(self) -> str:
        return history.head(self.worktree)

    def _is_by_person(self, known: WorkRow, owners: list[WorkHolder]) -> bool:
        """Whether no agent saved this version, or none that holds the file."""
        if not known.digest or not owners:
            return bool(known.digest)
        query = "SELECT cause FROM changes WHERE path = ? ORDER BY id DESC LIMIT 1"
        latest = self.db.first(query, known.path)
        return bool(latest and latest.cause == _NO_TOOL)

    def _had_persons_work(self, path: str, now: WorkRow) -> bool:
        """Whether a file that was wiped out had a person's uncommitted work under the agents'."""
        query = "SELECT * FROM persons_versions JOIN changes USING (path) WHERE id = version"
        theirs = self.db.first(f"{query} AND path = ?", path)
        if theirs is None or theirs.digest == now.digest or path in self._committed:
            return False
        return not versions.is_in_commit(theirs, theirs.head)

    def _note_loss(
        self, version: int, known: WorkRow, victims: list[Victim], *, is_gone: bool
    ) -> None:
        """Notes whom to tell, and marks the version that `work restore` should bring back."""
        db, path = self.db, known.path
        if not known.is_kept:
            self._too_late.add(path)
        for actor, owner, cause in victims:
            key = (actor.id if actor else None, owner.id if owner else None, cause)
            self._losses.setdefault(key, []).append(path)
        culprits = [actor for actor, owner, cause in victims if actor and _is_harm(owner, cause)]
        for culprit in culprits[:1]:
            db.run("UPDATE changes SET actor = ? WHERE id = ?", culprit.id, version)
            # Where one command is seen to change a file twice, the first version is the one lost.
            again = (
                "SELECT id FROM changes "
                "WHERE path = ? AND is_loss AND actor = ? AND at > ? AND cause != ?"
            )
            began = [each.began for each in self.commands if each.holder == culprit.id]
            if began and db.first(again, path, culprit.id, began[0], versions.RESTORE):
                return
        if culprits or is_gone:
            db.run("UPDATE changes SET is_loss = 1 WHERE id = ?", version)

    def _undone_loss(self, path: str, now: WorkRow) -> WorkRow | None:
        """The file's latest change, if it took work away that is now back, as from a stash."""
        latest = self.db.first("SELECT * FROM changes WHERE path = ? ORDER BY id DESC", path)
        is_loss = latest and latest.is_loss and latest.cause != versions.RESTORE
        return latest if latest and is_loss and latest.digest == now.digest else None

    def _find_actor(self, path: str, shares: list[WorkRow]) -> tuple[WorkHolder | None, str, bool]:
        """Who changed a file, by what, and whether they had said that they would."""
        for share in reversed(shares):
            if share.expected:
                own = [each.text for each in self.commands if each.holder == share.holder]
                is_command = share.expected == BY_COMMAND and own
                return share.owner, f"`{brief(own[0])}`" if is_command else _AN_EDIT, True
        if not self.commands:
            return None, _NO_TOOL, False
        # Of commands that overlap: one that names the file, else its holder's, else the newest.
        name, holders = os.path.basename(path), [share.holder for share in shares]
        likeliest = max(self.commands, key=lambda each: (name in each.text, each.holder in holders))
        return likeliest.owner, f"`{brief(likeliest.text)}`", False

    def _doubts(self, owner: WorkHolder) -> list[Victim]:
        """The owner's own command is the likeliest cause, but others' may have run with it."""
        either = f", or a command of {owner.name}'s at the same time,"
        return [
            (each.owner, owner, f"`{brief(each.text)}`{either}")
            for each in self.commands
            if not each.owner.acts_for(owner)
        ]

    def _note_commit_of_others(self, path: str) -> None:
        """Tells of a commit that went around the pre-commit check."""
        shares = [share for share in self._shares.get(path, []) if share.changed]
        committer = self._committed[path]
        if committer and shares and not committer.acts_for(shares[0].owner):
            owner = shares[0].owner
            for reader in (owner, committer):
                self.db.tell(
                    reader,
                    f"A commit by {committer.name} took in {owner.name}'s uncommitted work in "
                    f"{files([path], reader)}. The file is unchanged. Tell the user.",
                )

    def _report(self) -> None:
        db = self.db
        for (by, of, cause), paths in self._losses.items():
            actor, owner = (db.holder(number) if number else None for number in (by, of))
            if actor is not None and _is_harm(owner, cause):
                # Wiping a file out is not the freedom that the actor was waiting for.
                for path in paths:
                    db.run("DELETE FROM waits WHERE holder = ? AND path = ?", actor.id, path)
                whose = f"{owner.name}'s" if owner else "the user's"
                deed = "edit" if cause == _AN_EDIT else f"command {cause}"
                db.tell(
                    actor,
                    f"Your {deed} changed {whose} uncommitted work in "
                    f"{files(paths, actor)}. {self._cure(paths, actor)}",
                )
            if owner is not None:
                by_whom = f"{actor.name}, with " if actor else ""
                db.tell(
                    owner,
                    f"Your uncommitted work in {files(paths, owner)} was changed by "
                    f"{by_whom}{cause.rstrip(',')}. Read it afresh. "
                    f"{self._cure(paths, owner)}",
                )
        if self._unkept and self.caller is not None:
            db.tell(
                self.caller,
                f"No copy is kept of {files(self._unkept, self.caller)}: too large (the limit is "
                f"{versions.MOST_FILE_BYTES // 2**20} MB a file, and "
                f"{MOST_CURRENT_BYTES // 2**20} MB for all), or not readable. A change there "
                "cannot be undone.",
            )
        self._losses, self._unkept = {}, []
        if versions.is_full(db):
            versions.prune(db)

    def _cure(self, paths: list[str], reader: WorkHolder) -> str:
        kept = [path for path in paths if path not in self._too_late]
        lost = [path for path in paths if path in self._too_late]
        sentences = [f"{files(lost, reader)} was too large to keep."] if lost else []
        if kept:
            named = " ".join(map(word, kept[:5]))
            more = ", and `rightofway work restore` lists the rest" * (len(kept) > 5)
            sentences.append(f"To undo that, run `rightofway work restore {named}`{more}.")
        return " ".join(sentences)


def _is_harm(owner: WorkHolder | None, cause: str) -> bool:
    """Editing another agent's file is allowed. A person is a victim only of an edit that wipes."""
    return cause != _AN_EDIT or owner is None
