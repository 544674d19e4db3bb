"""Compares a worktree with the ledger: keeps what is new, finds who changed it, and tells them.

This is what protects work. It judges by the files, whatever the command was.
"""

from __future__ import annotations

import os
import time
from collections import Counter

from rightofway.integrations.hooks import git, history, versions
from rightofway.integrations.hooks.ledger import Holder, Ledger, LedgerRow
from rightofway.integrations.hooks.refusals import brief, files, word

MOST_UNTRACKED_FILES = 5000
# Files that are first seen stop being kept here, so that earlier versions always have room.
MOST_CURRENT_BYTES = versions.MOST_KEPT_BYTES // 2
# What `work.expected` says is about to write a file.
BY_EDIT, BY_COMMAND = "edit", "command"
_AN_EDIT = "an edit"


class WorktreeComparison:
    """One look at one worktree, for `caller`, who is None if a person is asking."""

    def __init__(self, ledger: Ledger, worktree: str, caller: Holder | None) -> None:
        self.ledger, self.worktree, self.caller = ledger, worktree, caller
        self.commands = ledger.commands(worktree)
        # The files that the caller is found to have changed.
        self.changed: list[str] = []
        self._shares: dict[str, list[LedgerRow]] = {}
        for share in ledger.work("worktree = ?", worktree):
            self._shares.setdefault(share.path, []).append(share)
        # Each file whose work was changed, by who changed it, whose it was, and the cause.
        self._losses: dict[tuple[int | None, int | None, str], list[str]] = {}
        self._unkept: list[str] = []
        self._too_late: set[str] = set()
        # Each file in a commit that was made since the last look, and who made it.
        self._committed: dict[str, Holder | None] = {}
        self._room = MOST_CURRENT_BYTES

    def everything(self) -> None:
        """Looks at every uncommitted file, at HEAD and at the stash."""
        ledger, worktree = self.ledger, self.worktree
        if ledger.shared is None:
            return
        is_there = os.path.exists(f"{worktree}/.git") and git.shared_folder(worktree)
        uncommitted = git.uncommitted(worktree) if is_there else {}
        self._committed = history.follow_head(ledger, worktree)
        history.follow_stash(ledger, worktree)
        self._room -= versions.current_bytes(ledger)
        known = {
            row.path: row for row in ledger.run("SELECT * FROM files WHERE worktree = ?", worktree)
        }
        for path in {**known, **self._shares, **dict.fromkeys(self._within_bounds(uncommitted))}:
            self._compare(path, known.get(path), is_uncommitted=path in uncommitted)
        self._report()

    def one_file(self, path: str) -> None:
        """Looks at a file that is not ignored, and keeps it even if it is as committed."""
        known = self.ledger.first("SELECT * FROM files WHERE path = ?", path)
        if known is None:
            self._keep(path, versions.look(path), None, False)
        else:
            self._compare(path, known, is_uncommitted=True, is_listed=known.is_listed)
        self._report()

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
            if self.caller and versions.seen(self.ledger, self.caller.id, folders[0]) is None:
                versions.note_seen(self.ledger, self.caller.id, folders[0], "crowded")
                self.ledger.tell(
                    self.caller,
                    f"Only {MOST_UNTRACKED_FILES} untracked files are kept, so {len(left_out)} in "
                    f"{files(folders, None)} could not be restored. Have git ignore them.",
                )
        return [path for path, state in uncommitted.items() if state != git.UNTRACKED] + untracked

    def _compare(
        self, path: str, known: LedgerRow | None, *, is_uncommitted: bool, is_listed: bool = True
    ) -> None:
        has_place = path in self._shares or (known is not None and known.is_kept)
        room = versions.MOST_FILE_BYTES if has_place else self._room
        ledger, now = self.ledger, versions.look(path, known, room=room)
        is_changed = now.digest != known.digest if known else is_uncommitted
        if is_changed:
            self._account_for(path, known, now, is_uncommitted)
        if is_uncommitted:
            if is_changed or not known or (now.stamp, is_listed) != (known.stamp, known.is_listed):
                self._room -= len(now.content or b"") * is_changed
                self._keep(path, now, known, is_listed)
            return
        if not is_changed and path in self._committed:
            ledger.run("UPDATE changes SET is_loss = 0 WHERE path = ?", path)
            self._note_commit_of_others(path)
        ledger.end_work("path = ? AND expected IS NULL", path)
        ledger.run("UPDATE work SET changed = 0 WHERE path = ? AND changed", path)
        # An edit that is still to come needs the content that was kept for it.
        if is_changed or not ledger.work("path = ?", path):
            ledger.run("DELETE FROM files WHERE path = ?", path)
        else:
            ledger.run("UPDATE files SET is_listed = 0 WHERE path = ? AND is_listed", path)

    def _keep(
        self, path: str, version: LedgerRow, known: LedgerRow | None, is_listed: bool
    ) -> None:
        is_kept = versions.keep(self.ledger, self.worktree, path, version, is_listed)
        if not is_kept and (known is None or known.is_kept):
            self._unkept.append(path)

    def _account_for(
        self, path: str, known: LedgerRow | None, now: LedgerRow, is_uncommitted: bool
    ) -> None:
        ledger, shares = self.ledger, self._shares.get(path, [])
        actor, cause, is_intended = self._find_actor(path, shares)
        owners = [share.owner for share in shares if share.changed]
        if actor is None and path in self._committed:
            ledger.end_work("path = ? AND expected IS NULL", path)
            owners = []
        others = [owner for owner in owners if not (actor and actor.acts_for(owner))]
        last_seen = actor and versions.seen(ledger, actor.id, path)
        if known is not None:
            is_discarded = now.digest == versions.ABSENT or not (
                is_uncommitted or path in self._committed
            )
            # An uncommitted file that no agent has changed is a person's.
            is_unasked = cause != _AN_EDIT and not (is_intended and last_seen == known.digest)
            is_persons = bool(
                actor and not owners and known.is_listed and known.digest and is_unasked
            )
            ledger.run(
                "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                *(path, self.worktree, known.digest, known.mode, time.time(), actor and actor.id),
                *(cause, " ".join(str(owner.id) for owner in owners)),
                bool(others and actor and cause != _AN_EDIT) or is_persons or is_discarded,
            )
            if not known.is_kept:
                self._too_late.add(path)
            for victim in [owner.id for owner in others] or [None] * is_persons:
                self._losses.setdefault((actor.id if actor else None, victim, cause), []).append(
                    path
                )
            if actor and actor in owners and not is_intended:
                self._note_doubt(path, actor)
        if actor is None:
            return
        if actor is self.caller:
            self.changed.append(path)
        if last_seen == known.digest if last_seen and known else not others:
            versions.note_seen(ledger, actor.id, path, now.digest)
        # Running a formatter over someone's work gives no share in it.
        if is_uncommitted and (is_intended or not others):
            ledger.add_work(actor, self.worktree, path, changed=1, in_turn=1, expected=None)

    def _find_actor(self, path: str, shares: list[LedgerRow]) -> tuple[Holder | None, str, bool]:
        """Who changed a file, by what, and whether they had said that they would."""
        for share in reversed(shares):
            if share.expected:
                own = [each.text for each in self.commands if each.holder == share.holder]
                is_command = share.expected == BY_COMMAND and own
                return share.owner, f"`{brief(own[0])}`" if is_command else _AN_EDIT, True
        if not self.commands:
            return None, "something other than an agent's tool", False
        # Of commands that overlap: one that names the file, else its holder's, else the newest.
        name, holders = os.path.basename(path), [share.holder for share in shares]
        likeliest = max(self.commands, key=lambda each: (name in each.text, each.holder in holders))
        return likeliest.owner, f"`{brief(likeliest.text)}`", False

    def _note_doubt(self, path: str, owner: Holder) -> None:
        """The owner's own command is the likeliest cause, but another's ran at the same time."""
        name = os.path.basename(path)
        if any(each.holder == owner.id and name in each.text for each in self.commands):
            return
        for each in self.commands:
            if not each.owner.acts_for(owner):
                cause = f"`{brief(each.text)}`, or a command of {owner.name}'s at the same time,"
                self._losses.setdefault((each.holder, owner.id, cause), []).append(path)
                self.ledger.run(
                    "UPDATE changes SET is_loss = 1, actor = ? "
                    "WHERE id = (SELECT max(id) FROM changes WHERE path = ?)",
                    *(each.holder, path),
                )

    def _note_commit_of_others(self, path: str) -> None:
        """Tells of a commit that went around the pre-commit check."""
        shares = [share for share in self._shares.get(path, []) if share.changed]
        committer = self._committed[path]
        if committer and shares and not committer.acts_for(shares[0].owner):
            owner = shares[0].owner
            for reader in (owner, committer):
                self.ledger.tell(
                    reader,
                    f"A commit by {committer.name} took in {owner.name}'s uncommitted work in "
                    f"{files([path], reader)}. The file is unchanged. Tell the user.",
                )

    def _report(self) -> None:
        ledger = self.ledger
        for (by, of, cause), paths in self._losses.items():
            actor, owner = (ledger.holder(number) if number else None for number in (by, of))
            if actor is not None and cause != _AN_EDIT:
                # Wiping a file out is not the freedom that the actor was waiting for.
                for path in paths:
                    ledger.run("DELETE FROM waits WHERE holder = ? AND path = ?", actor.id, path)
                whose = f"{owner.name}'s" if owner else "the user's"
                ledger.tell(
                    actor,
                    f"Your command {cause} changed {whose} uncommitted work in "
                    f"{files(paths, actor)}. {self._cure(paths, actor)}",
                )
            if owner is not None:
                by_whom = f"{actor.name}, with " if actor else ""
                ledger.tell(
                    owner,
                    f"Your uncommitted work in {files(paths, owner)} was changed by "
                    f"{by_whom}{cause.rstrip(',')}. Read it afresh. "
                    f"{self._cure(paths, owner)}",
                )
        if self._unkept and self.caller is not None:
            ledger.tell(
                self.caller,
                f"No copy is kept of {files(self._unkept, self.caller)}: too large (the limit is "
                f"{versions.MOST_FILE_BYTES // 2**20} MB a file, and "
                f"{MOST_CURRENT_BYTES // 2**20} MB for all), or not readable. A change there "
                "cannot be undone.",
            )
        self._losses, self._unkept = {}, []
        if versions.is_full(ledger):
            versions.prune(ledger)

    def _cure(self, paths: list[str], reader: Holder) -> str:
        kept = [path for path in paths if path not in self._too_late]
        lost = [path for path in paths if path in self._too_late]
        sentences = [f"{files(lost, reader)} was too large to keep."] if lost else []
        if kept:
            named = " ".join(map(word, kept[:5]))
            more = ", and `rightofway work restore` lists the rest" * (len(kept) > 5)
            sentences.append(f"To undo that, run `rightofway work restore {named}`{more}.")
        return " ".join(sentences)
