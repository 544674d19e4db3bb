"""The steps around a tool call and a turn: keep, check and note before, and compare after."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from rightofway.integrations.hooks import git, history, places, versions
from rightofway.integrations.hooks.changes import BY_COMMAND, BY_EDIT, BY_WRITE, WorktreeComparison
from rightofway.integrations.hooks.checks import Checks, FileWrite
from rightofway.integrations.hooks.commands import Plan
from rightofway.integrations.hooks.conversation import Conversation
from rightofway.integrations.hooks.places import Tree
from rightofway.integrations.hooks.programs import END, SHELL
from rightofway.integrations.hooks.refusals import introduce
from rightofway.integrations.hooks.stores import Stores
from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder, db_folder_of, exists, shown
from rightofway.values.errors import RightOfWayError

_COMMAND_CHARS = 10_000


class HookGuard:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation, self.call = conversation, conversation.call
        self.stores = Stores()

    def homes(self) -> list[Tree]:
        """The checkouts with a policy that the agent works in."""
        found = (self.stores.tree(places.real(folder)) for folder in self.call.folders)
        return [tree for tree in found if tree is not None]

    def open_homes(self) -> None:
        for tree in self.homes():
            # The policy's repository goes first, so that one inside it finds its database.
            self.conversation.of(str(tree.root))
            self.conversation.of(tree.worktree)

    def before(self, plan: Plan) -> None:
        """Keeps what the tool may change. Raises `Blocked` if it is sure to do harm."""
        self.open_homes()
        is_command = self.call.tool == SHELL
        worktrees = self._keep_worktrees(plan) if is_command else []
        for db, holder, worktree in self._deleted_worktrees() if is_command else ():
            WorktreeComparison(db, worktree, holder).everything()
        writes = self._keep_targets(plan, looked_at=set(worktrees))
        Checks(self.conversation, self.stores).run(plan, writes)
        for write in writes:
            self._expect(write, BY_COMMAND if is_command else _edit_kind(write.is_whole))
        for db, holder in self.conversation.dbs.values():
            db.update(holder, working=1)
            if is_command:
                db.run("DELETE FROM running WHERE holder = ?", holder.id)
            for clone in filter(None, (call.clone for call in plan.git)):
                if not os.path.exists(f"{clone}/.git"):
                    db.set_author(history.CLONE, clone, holder)
        for worktree in worktrees:
            db, holder = self.conversation.of(worktree)
            self._note_running(db, holder, worktree, plan)
            if any(call.verb in ("branch", "update-ref") for call in plan.git):
                history.note_branches(db, worktree, holder)
            if any(call.verb == "commit" for call in plan.git):
                _repair_commit_check(worktree)
        self.conversation.note_reads(plan.reads)

    def after(self, plan: Plan) -> None:
        """Finds what the tool changed, and tells those whose work it was."""
        self.open_homes()
        compared = self._after_command(plan) if self.call.tool == SHELL else []
        for written, is_whole in plan.writes.items():
            if (found := self.stores.place(written)) is None:
                continue
            tree, path = found[0], str(found[1])
            db, holder = self.conversation.of(tree.worktree)
            if not db.first("SELECT path FROM files WHERE path = ?", path):
                if not self.call.failed:
                    versions.note_seen(db, holder.id, path, versions.look(path).digest)
            elif self.call.tool != SHELL:
                db.add_work(holder, tree.worktree, path, expected=_edit_kind(is_whole))
                compared.append(self._compare(tree.worktree))
                compared[-1].one_file(path)
                # A file that is ignored from now on must not be copied at its next edit.
                if path.endswith("/.gitignore"):
                    self._compare(tree.worktree).everything()
            db.stop_expecting("holder = ? AND path = ?", holder.id, path)
        for comparison in compared:
            _warn_of_overlaps(comparison)

    def _after_command(self, plan: Plan) -> list[WorktreeComparison]:
        named = self._worktrees(plan)
        # A script can delete a worktree that its command does not name.
        for db, holder, worktree in self._deleted_worktrees():
            if not db.commands(worktree):
                self._note_running(db, holder, worktree, plan)
        begun = [
            row.worktree
            for db, holder in self.conversation.dbs.values()
            for row in db.run("SELECT worktree FROM running WHERE holder = ?", holder.id)
        ]
        compared = []
        for worktree in dict.fromkeys(begun + named):
            db, holder = self.conversation.of(worktree)
            # The command may have come here unannounced, or overlapped another of its holder's.
            # In a worktree that was never looked at, the changes may be older than the command.
            was_seen = db.first("SELECT length FROM reflogs WHERE worktree = ?", worktree)
            is_new = any(call.verb == "worktree" for call in plan.git)
            if worktree not in begun and (was_seen or is_new):
                self._note_running(db, holder, worktree, plan)
            compared.append(self._compare(worktree))
            compared[-1].everything()
            history.follow_branches(db, worktree, holder)
        for db, holder in self.conversation.dbs.values():
            db.run("DELETE FROM running WHERE holder = ?", holder.id)
            db.stop_expecting("holder = ? AND expected = ?", holder.id, BY_COMMAND)
        return compared

    def start(self) -> None:
        self.open_homes()
        self._look_at_work(only_own=False)
        self.conversation.brief()
        for tree in self.homes():
            _repair_commit_check(tree.worktree)
            with suppress(RightOfWayError):
                if notice := self.stores.client(tree).mode_notice():
                    db, holder = self.conversation.of(tree.worktree)
                    db.tell(holder, notice)

    def stop(self) -> None:
        """Ends a turn, a subagent or a conversation. Only the last of these ends ownership."""
        call = self.call
        is_over = call.moment == END or not call.program.may_leave_subagents(call.payload)
        self.open_homes()
        self._look_at_work(only_own=True)
        self.conversation.end_turn(with_subagents=is_over)
        for db, _ in self.conversation.dbs.values():
            versions.prune(db)
        for tree in {tree.policy: tree for tree in self.homes()}.values():
            self.stores.client(tree).release_all(self.conversation.names, subagents=is_over)

    def finish(self) -> None:
        """Releases the claims of shares that have ended, renews the caller's, and closes up."""
        dbs = list(self.conversation.dbs.values())
        try:
            # A command that changes no file must still run while the policy or store is broken.
            with suppress(RightOfWayError):
                is_due = self.conversation.is_renewal_due()
                for db, holder in dbs:
                    self.stores.release_freed(db)
                    if is_due:
                        db.update(holder, renewed=time.time())
                        db.run("UPDATE work SET is_confirmed = 0 WHERE holder = ?", holder.id)
                        self.stores.renew(db.work("holder = ? AND claimed", holder.id))
        finally:
            self.stores.close([db for db, _ in dbs])

    def _compare(self, worktree: str) -> WorktreeComparison:
        db, holder = self.conversation.of(worktree)
        return WorktreeComparison(db, worktree, holder)

    def _look_at_work(self, *, only_own: bool) -> None:
        for db, holder in self.conversation.dbs.values():
            rows = [*db.work(), *db.commands()]
            for each in {row.worktree for row in rows if row.holder == holder.id or not only_own}:
                WorktreeComparison(db, each, holder).everything()

    def _keep_worktrees(self, plan: Plan) -> list[str]:
        """Keeps the uncommitted files wherever a command may reach. Returns where it will work."""
        worktrees, removed = self._worktrees(plan), _removed(plan)
        may_discard = plan.is_open_ended or any(call.may_discard for call in plan.git)
        # Repositories inside these join the list as it is walked.
        for worktree in worktrees:
            (comparison := self._compare(worktree)).everything()
            db, shared = comparison.db, git.shared_folder(worktree)
            in_use = db.worktrees() if comparison.nested or removed else []
            for other in dict.fromkeys(comparison.nested + in_use):
                is_inner = other in comparison.nested and git.shared_folder(other) != shared
                is_reached = is_inner and (may_discard or other in in_use)
                is_removed = any(git.is_within(other, path) for path in removed)
                if other not in worktrees and (is_reached or is_removed):
                    worktrees += [other] if git.shared_folder(other) else []
        # The command is not taken to run in these, or it would be blamed for all that is saved.
        repositories = set(map(git.shared_folder, worktrees)) if plan.is_open_ended else ()
        for shared in filter(None, repositories):
            for other in set(_checkouts(shared)) - set(worktrees):
                self._compare(other).everything()
        return worktrees

    def _keep_targets(self, plan: Plan, looked_at: set[str]) -> list[FileWrite]:
        """Keeps each file that the call is sure to write."""
        writes = []
        for written, is_whole in plan.writes.items():
            if (found := self.stores.place(written)) is None:
                continue
            tree, path = found[0], str(found[1])
            db, holder = self.conversation.of(tree.worktree)
            # Another's share may have ended since the last look, by a person's commit for example.
            # And a move of HEAD that came before this work must not be announced as one under it.
            if tree.worktree not in looked_at and (
                history.has_head_moved(db, tree.worktree)
                or (db.others(holder, path) and not self._compare(tree.worktree).is_as_noted(path))
            ):
                looked_at.add(tree.worktree)
                self._compare(tree.worktree).everything()
            is_followed = db.shared is not None and (
                db.first("SELECT path FROM files WHERE path = ?", path) is not None
                or not git.is_ignored(tree.worktree, path)
            )
            if is_followed:
                self._compare(tree.worktree).one_file(path)
            writes.append(FileWrite(tree, path, is_whole, is_followed))
        return writes

    def _expect(self, write: FileWrite, tool: str) -> None:
        """Gives the caller a share in a file that it is about to write."""
        (db, holder), path = self.conversation.of(write.tree.worktree), write.path
        if not write.is_followed:
            return
        if not db.work("holder = ? AND claimed", holder.id):
            db.update(holder, renewed=time.time())
        is_first = not db.work("holder = ? AND path = ? AND in_turn", holder.id, path)
        for share in db.obstacles(holder, path, until_clean=True) if is_first else ():
            db.tell(
                holder,
                f"{introduce(share.owner)} has uncommitted work in {shown(path, holder)}. You may "
                "edit the file, but keep that work in it, and do not discard or commit it.",
            )
        # Whoever had claimed the file has lost that claim, to a subagent or by preemption.
        db.run("UPDATE work SET claimed = 0, is_confirmed = 0 WHERE path = ?", path)
        for share in db.obstacles(holder, path):
            db.add_work(share.owner, share.worktree, path, in_turn=0)
        self.stores.confirm(write.tree, db)
        fields = {"expected": tool, "in_turn": 1, "claimed": 1, "is_confirmed": 1}
        db.add_work(holder, write.tree.worktree, path, **fields)

    def _worktrees(self, plan: Plan) -> list[str]:
        """The worktrees that a command starts in, names or removes."""
        removed = _removed(plan)
        named = [*self.call.folders, *plan.folders, *plan.writes, *removed]
        found: dict[str, str] = {}
        for each in {path if os.path.isdir(path) else os.path.dirname(path) for path in named}:
            folder = places.real(each)
            worktree = git.worktree_of(str(folder))
            shared = worktree and git.shared_folder(worktree)
            if worktree and shared and (self.stores.tree(folder) or exists(db_folder_of(worktree))):
                found[worktree] = shared
        text = self.call.command
        for worktree in sorted(found, reverse=True):
            text = text.replace(f"{worktree}/", "")
        for shared in set(found.values()):
            for other in _checkouts(shared):
                is_removed = any(git.is_within(other, path) for path in removed)
                is_named = f"/{os.path.basename(other)}" in text
                if is_removed or is_named:
                    found[other] = shared
        return sorted(found)

    def _deleted_worktrees(self) -> list[tuple[WorkDb, WorkHolder, str]]:
        """The worktrees that held uncommitted work at the last look, and are gone."""
        return [
            (db, holder, worktree)
            for db, holder in self.conversation.dbs.values()
            for worktree in db.worktrees()
            if db.shared and not os.path.exists(f"{worktree}/.git")
        ]

    def _note_running(self, db: WorkDb, holder: WorkHolder, worktree: str, plan: Plan) -> None:
        verbs = " ".join({call.verb for call in plan.git if call.verb.isprintable()})
        db.run(
            "REPLACE INTO running VALUES (?, ?, ?, ?, ?, ?)",
            *(holder.id, worktree, self.call.command[:_COMMAND_CHARS], verbs, time.time()),
            self.call.program.shell_variable is not None,
        )


def _edit_kind(is_whole: bool) -> str:
    return BY_WRITE if is_whole else BY_EDIT


def _removed(plan: Plan) -> list[str]:
    return [os.path.realpath(path) for path, _ in plan.removals]


def _checkouts(shared: str) -> list[str]:
    """A repository's worktrees that are still there."""
    listed = filter(None, [git.worktree_of(shared), *git.linked_worktrees(shared)])
    return [each for each in listed if git.shared_folder(each) == shared]


def _warn_of_overlaps(comparison: WorktreeComparison) -> None:
    db, worktree, caller = comparison.db, comparison.worktree, comparison.caller
    shared = git.shared_folder(worktree) if comparison.changed else None
    if caller and shared and git.linked_worktrees(shared):
        from rightofway.integrations.hooks import overlaps

        names = [os.path.relpath(path, worktree) for path in comparison.changed]
        with suppress(OSError, RightOfWayError):
            if told := overlaps.warnings(worktree, names):
                db.tell(caller, " ".join(told))


def _repair_commit_check(worktree: str) -> None:
    from rightofway.integrations.hooks import precommit

    with suppress(OSError, RightOfWayError):
        precommit.repair(worktree)
