"""Judges a tool call before it runs, compares the files after it, and ends turns."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from rightofway.integrations.hooks import git, places, refusals, reserved, versions
from rightofway.integrations.hooks.changes import BY_COMMAND, BY_EDIT, Comparison
from rightofway.integrations.hooks.commands import Plan
from rightofway.integrations.hooks.conversation import Conversation
from rightofway.integrations.hooks.git_rules import GitReach
from rightofway.integrations.hooks.ledger import Holder, Ledger, Row, exists, shown
from rightofway.integrations.hooks.places import Tree
from rightofway.integrations.hooks.programs import END, SHELL
from rightofway.integrations.hooks.refusals import Blocked, introduce
from rightofway.integrations.hooks.stores import Stores
from rightofway.values.errors import RightOfWayError

_COMMAND_CHARS = 10_000
_NARROW_IT = "Name only your own files, or work in a checkout of your own (`git worktree add`)."


class Guard:
    def __init__(self, conversation: Conversation) -> None:
        self.conversation, self.call = conversation, conversation.call
        self.stores = Stores()

    def homes(self) -> list[Tree]:
        """The checkouts with a policy that the agent works in."""
        found = (self.stores.tree(places.real(folder)) for folder in self.call.folders)
        return [tree for tree in found if tree is not None]

    def open_homes(self) -> None:
        for tree in self.homes():
            self._open(tree.worktree)

    def before(self, plan: Plan) -> None:
        """Keeps what the tool may change. Raises `Blocked` if it is sure to do harm."""
        is_command = self.call.tool == SHELL
        for folder, words in plan.own_commands:
            if self.homes() or (os.path.isdir(folder) and self.stores.tree(places.real(folder))):
                reserved.check_command(words, self.call)
        worktrees = self._worktrees(plan) if is_command else []
        self.open_homes()
        for worktree in worktrees:
            self._compare(worktree).everything()
        writes = [
            (*found, is_whole)
            for written, is_whole in plan.writes.items()
            if (found := self._place(written))
        ]
        removals = list(plan.removals)
        if not is_command:
            # A share may have ended since the last look, by a person's commit for example.
            for worktree in {
                tree.worktree for tree, path, _ in writes if self._others(tree.worktree, str(path))
            }:
                self._compare(worktree).everything()
        for reach in self._git_reaches(plan):
            self._check_git(reach)
            removals += reach.removals
        self._check_removals(removals)
        self._check_rules(plan.filled)
        self._begin_writes(writes, BY_COMMAND if is_command else BY_EDIT)
        for ledger, holder in self.conversation.ledgers.values():
            ledger.update(holder, working=1)
            ledger.run("DELETE FROM running WHERE holder = ? AND ?", holder.id, is_command)
        for worktree in worktrees:
            self._note_running(worktree, plan)
            if any(call.verb == "commit" for call in plan.git):
                _repair_commit_check(worktree)
        self.conversation.note_reads(plan.reads)

    def after(self, plan: Plan) -> None:
        """Finds what the tool changed, and tells those whose work it was."""
        is_command = self.call.tool == SHELL
        self.open_homes()
        worktrees = dict.fromkeys(self._worktrees(plan) if is_command else [])
        for ledger, holder in self.conversation.ledgers.values() if is_command else ():
            rows = ledger.run("SELECT worktree FROM running WHERE holder = ?", holder.id)
            worktrees = dict.fromkeys(row.worktree for row in rows) | worktrees
        comparisons = []
        for worktree in worktrees:
            ledger, holder = self._open(worktree)
            # The command may have come here unannounced, or overlapped another of its holder's.
            # In a worktree that was never looked at, the changes may be older than the command.
            was_seen = ledger.first("SELECT length FROM reflogs WHERE worktree = ?", worktree)
            is_running = any(each.holder == holder.id for each in ledger.commands(worktree))
            if not is_running and (was_seen or any(call.verb == "worktree" for call in plan.git)):
                self._note_running(worktree, plan)
            comparisons.append(self._compare(worktree))
            comparisons[-1].everything()
        for tree, path in filter(None, map(self._place, plan.writes)):
            ledger, holder = self._open(tree.worktree)
            if not ledger.first("SELECT path FROM files WHERE path = ?", str(path)):
                if not self.call.failed:
                    versions.note_seen(
                        ledger, holder.id, str(path), versions.look(str(path)).digest
                    )
            elif not is_command:
                comparisons.append(self._compare(tree.worktree))
                comparisons[-1].one_file(str(path))
            if not is_command:
                _stop_expecting(ledger, "holder = ? AND path = ?", holder.id, str(path))
        for ledger, holder in self.conversation.ledgers.values() if is_command else ():
            ledger.run("DELETE FROM running WHERE holder = ?", holder.id)
            _stop_expecting(ledger, "holder = ? AND expected = ?", holder.id, BY_COMMAND)
        for comparison in comparisons:
            _warn_of_overlaps(comparison)

    def start(self) -> None:
        self.open_homes()
        self._look_at_work(lambda share, holder: True)
        self.conversation.brief()
        for tree in self.homes():
            _repair_commit_check(tree.worktree)

    def stop(self) -> None:
        """Ends a turn, a subagent or a conversation. Only the last of these ends ownership."""
        call = self.call
        is_over = call.moment == END or not call.program.may_leave_subagents(call.payload)
        self.open_homes()
        self._look_at_work(lambda share, holder: share.holder == holder.id)
        for ledger, holder in self.conversation.ledgers.values():
            below = [
                each for each in ledger.holders() if is_over and each.parent == holder.instance
            ]
            for subagent in [*below, holder] if call.parent else below:
                _return_to_parent(ledger, subagent)
            ledger.run("DELETE FROM running WHERE holder = ?", holder.id)
            _stop_expecting(ledger, "holder = ?", holder.id)
            ledger.run("UPDATE work SET in_turn = 0, claimed = 0 WHERE holder = ?", holder.id)
            ledger.update(holder, working=0, ended=call.moment == END)
            if call.moment == END:
                ledger.end_work("holder = ?", holder.id)
                ledger.run("DELETE FROM waits WHERE holder = ?", holder.id)
            versions.prune(ledger)
        for tree in {tree.policy: tree for tree in self.homes()}.values():
            self.stores.client(tree).release_all(self._caller, subagents=is_over)

    def settle_claims(self) -> None:
        """Releases the claims of shares that have ended, and renews the caller's if due."""
        # A command that changes no file must still run while the policy or the store is broken.
        with suppress(RightOfWayError):
            is_due = self.conversation.is_renewal_due()
            for ledger, holder in self.conversation.ledgers.values():
                self.stores.release_freed(ledger)
                if is_due:
                    ledger.update(holder, renewed=time.time())
                    self.stores.renew(ledger.work("holder = ? AND claimed", holder.id))

    def log(self, refusal: Blocked) -> None:
        trees = [*self.homes(), *self.stores.trees]
        if trees and not refusal.is_logged:
            self.stores.log(trees[0], self._caller, "refused", refusal.paths, refusal.rule)

    @property
    def _caller(self) -> dict[str, str]:
        return {"agent": self.call.agent, "instance": self.call.instance}

    def _open(self, worktree: str) -> tuple[Ledger, Holder]:
        # A worktree that has just been deleted no longer leads to its ledger.
        for ledger, holder in (
            self.conversation.ledgers.values() if not os.path.exists(f"{worktree}/.git") else ()
        ):
            if ledger.first("SELECT worktree FROM running WHERE worktree = ?", worktree):
                return ledger, holder
        return self.conversation.open(git.shared_folder(worktree))

    def _compare(self, worktree: str) -> Comparison:
        ledger, holder = self._open(worktree)
        return Comparison(ledger, worktree, holder)

    def _look_at_work(self, is_wanted: Callable[[Row, Holder], bool]) -> None:
        for ledger, holder in list(self.conversation.ledgers.values()):
            rows = [*ledger.work(), *ledger.commands()]
            for worktree in {row.worktree for row in rows if is_wanted(row, holder)}:
                Comparison(ledger, worktree, holder).everything()

    def _place(self, written: str, *, follow: bool = True) -> tuple[Tree, Path] | None:
        path = places.real(written, follow=follow)
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        tree = self.stores.tree(path if is_folder else path.parent)
        return None if tree is None else (tree, path)

    def _worktrees(self, plan: Plan) -> list[str]:
        """The worktrees that a command starts in, or names."""
        named = [
            *self.call.folders,
            *plan.folders,
            *plan.writes,
            *(path for path, _ in plan.removals),
        ]
        folders = {path if os.path.isdir(path) else os.path.dirname(path) for path in named}
        found = set()
        for folder in map(places.real, folders):
            worktree = git.worktree_of(str(folder))
            if worktree and worktree not in found and (shared := git.shared_folder(worktree)):
                if exists(shared) or self.stores.tree(folder):
                    found.add(worktree)
        text = self.call.command
        for worktree in sorted(found, reverse=True):
            text = text.replace(f"{worktree}/", "")
        for shared in set(filter(None, map(git.shared_folder, found))):
            others = [*git.linked_worktrees(shared), *filter(None, [git.worktree_of(shared)])]
            found.update(
                each
                for each in others
                if git.shared_folder(each) == shared
                and (
                    f"/{os.path.basename(each)}" in text
                    or any(git.is_within(each, os.path.realpath(path)) for path, _ in plan.removals)
                )
            )
        return sorted(found)

    def _note_running(self, worktree: str, plan: Plan) -> None:
        ledger, holder = self._open(worktree)
        verbs = " ".join({call.verb for call in plan.git if call.verb.isprintable()})
        ledger.run(
            "REPLACE INTO running VALUES (?, ?, ?, ?, ?, ?)",
            *(holder.id, worktree, self.call.command[:_COMMAND_CHARS], verbs, time.time()),
            self.call.program.shell_variable is not None,
        )

    def _others(self, worktree: str, path: str) -> list[Row]:
        """Others' shares in a file, or below a folder."""
        ledger, holder = self._open(worktree)
        # "0" follows "/", so this range is all that begins with the folder's path.
        within = "holder != ? AND (path = ? OR (path > ? AND path < ?))"
        return ledger.work(within, holder.id, path, f"{path}/", f"{path}0")

    def _git_reaches(self, plan: Plan) -> list[GitReach]:
        reaches: dict[str, GitReach] = {}
        for call in plan.git:
            folder = call.folder if call.is_placed else self.call.command_folder
            # A folder that the script has yet to make may be a repository of its own.
            worktree = git.worktree_of(str(places.real(folder))) if os.path.isdir(folder) else None
            if worktree is not None and exists(git.shared_folder(worktree)):
                if worktree not in reaches:
                    reaches[worktree] = GitReach(
                        *self._open(worktree), worktree, writes=bool(plan.writes)
                    )
                reaches[worktree].add(call)
        return list(reaches.values())

    def _check_git(self, reach: GitReach) -> None:
        ledger, holder = reach.ledger, reach.caller
        self._check_loss(reach.discards)
        self._check_rules(reach.named)
        if reach.unchecked:
            from rightofway.integrations.hooks import commits

            commits.check_files(ledger, self.stores, reach.worktree, reach.unchecked, [holder])

    def _check_removals(self, removals: list[tuple[str, str]]) -> None:
        real = [(str(places.real(path, follow=False)), command) for path, command in removals]
        for ledger, holder in self.conversation.ledgers.values() if real else ():
            occupied = [(share.owner, share.worktree) for share in ledger.work()]
            occupied += [(each, each.worktree) for each in ledger.holders() if each.worktree]
            for path, command in real:
                reserved.check_ledger(ledger, path)
                for other, worktree in dict.fromkeys((each.id, place) for each, place in occupied):
                    owner = ledger.holder(other)
                    if owner.conversation != holder.conversation or ledger.work(
                        "holder = ? AND holder != ?", other, holder.id
                    ):
                        if git.is_within(worktree, path):
                            raise Blocked(
                                "others_worktree",
                                f"`{command}` would take away {worktree}, the worktree that "
                                f"{introduce(owner)} works in. Leave it there, or ask the user.",
                            )
        self._check_loss(real, with_contents=True)
        self._check_rules([path for path, _ in real if os.path.lexists(path)])

    def _check_loss(self, losses: list[tuple[str, str]], *, with_contents: bool = False) -> None:
        """Refuses to delete or put back what is another's, or what the policy protects."""
        reached: dict[tuple[Tree, str], list[Path]] = {}
        for written, command in losses:
            if found := self._place(written, follow=False):
                tree, path = found
                # Git may put back a linked worktree's copy of the policy, which decides nothing.
                if with_contents or path == tree.policy:
                    reserved.check_path(tree, path, with_contents=with_contents, command=command)
                reached.setdefault((tree, command), []).append(path)
        for (tree, command), paths in reached.items():
            problem = f"`{command}` would discard or move uncommitted work that is not yours."
            if others := [
                share for path in paths for share in self._others(tree.worktree, str(path))
            ]:
                raise refusals.held(
                    *self._open(tree.worktree), others, problem, _NARROW_IT, edit=False
                )
            if there := [path for path in paths if os.path.lexists(path)]:
                self.stores.release_freed(self._open(tree.worktree)[0])
                is_git = command.startswith("git ")
                self.stores.check_claims(
                    tree, there, [self._open(tree.worktree)[1]], problem, edits=not is_git
                )

    def _check_rules(self, named: list[str]) -> None:
        """Puts paths that a command names, and changes without claiming, to the policy's rules."""
        ruled: dict[Tree, list[str]] = {}
        for tree, path in filter(None, (self._place(each, follow=False) for each in named)):
            reserved.check_path(tree, path, with_contents=False)
            # With its slash, a folder meets the rules about what is in it.
            ruled.setdefault(tree, []).append(f"file:{tree.name(path)}{'/' * path.is_dir()}")
        for tree, resources in ruled.items():
            client = self.stores.client(tree)
            client.check_rules(
                self._caller, resources, worktree=tree.worktree, parent=self.call.parent
            )

    def _begin_writes(self, writes: list[tuple[Tree, Path, bool]], tool: str) -> None:
        by_tree: dict[Tree, list[Path]] = {}
        kept = set()
        for tree, path, is_whole in writes:
            reserved.check_path(tree, path, with_contents=False)
            by_tree.setdefault(tree, []).append(path)
            if self._check_write(tree.worktree, str(path), tool, is_whole=is_whole):
                kept.add(path)
        for tree, paths in by_tree.items():
            ledger, holder = self._open(tree.worktree)
            self.stores.release_freed(ledger)
            resources = [f"file:{tree.name(path)}" for path in paths]
            client = self.stores.client(tree)
            client.claim(self._caller, resources, worktree=tree.worktree, parent=self.call.parent)
            if not ledger.work("holder = ? AND claimed", holder.id):
                ledger.update(holder, renewed=time.time())
            for file in map(str, kept.intersection(paths)):
                if not ledger.work("holder = ? AND path = ? AND in_turn", holder.id, file):
                    _give_notice(ledger, holder, file)
                ledger.add_work(holder, tree.worktree, file, expected=tool, in_turn=1, claimed=1)

    def _check_write(self, worktree: str, path: str, tool: str, *, is_whole: bool) -> bool:
        """Keeps the file, and returns whether it is one that git would track."""
        ledger, holder = self._open(worktree)
        reserved.check_ledger(ledger, path)
        if others := ledger.obstacles(holder, path):
            cure = (
                "Do not change it in another way. Work on other files, or in a checkout of your "
                "own (`git worktree add`)."
            )
            raise refusals.held(
                ledger, holder, others, "Another agent is editing this file.", cure, edit=True
            )
        is_known = ledger.first("SELECT path FROM files WHERE path = ?", path)
        is_tracked = bool(ledger.shared and (is_known or not git.is_ignored(worktree, path)))
        if is_tracked:
            self._compare(worktree).one_file(path)
        # Programs write ignored files all the time, so output may replace one.
        if is_whole and (is_tracked or tool == BY_EDIT) and _is_stale(ledger, holder, path):
            raise Blocked(
                "stale",
                f"{shown(path, holder)} has a change that you have not seen, and this would "
                "replace the whole file. Read it again (`cat` will do), and then make your change.",
                [path],
            )
        return is_tracked


def _is_stale(ledger: Ledger, holder: Holder, path: str) -> bool:
    now, last_seen = versions.look(path).digest, versions.seen(ledger, holder.id, path)
    if now == versions.ABSENT or last_seen is not None:
        return now not in (versions.ABSENT, last_seen)
    # The file was never read, so any change that another agent has made in it is unseen.
    latest = ledger.first("SELECT actor, at FROM changes WHERE path = ? ORDER BY id DESC", path)
    actor = latest and latest.actor and latest.at > holder.began and ledger.holder(latest.actor)
    is_others = bool(actor and actor.conversation != holder.conversation)
    return is_others or bool(ledger.obstacles(holder, path, until_clean=True))


def _give_notice(ledger: Ledger, holder: Holder, path: str) -> None:
    for share in ledger.obstacles(holder, path, until_clean=True):
        ledger.tell(
            holder,
            f"{introduce(share.owner)} has uncommitted work in {shown(path, holder)}. You may "
            "edit the file, but keep that work in it, and do not discard or commit it.",
        )


def _stop_expecting(ledger: Ledger, where: str, *values: object) -> None:
    """A write has finished or will not come. One that changed nothing leaves no share."""
    ledger.end_work(f"NOT changed AND {where}", *values)
    ledger.run(f"UPDATE work SET expected = NULL WHERE {where}", *values)


def _return_to_parent(ledger: Ledger, subagent: Holder) -> None:
    parent = ledger.enter(*subagent.conversation)
    for share in ledger.work("holder = ? AND changed", subagent.id):
        # The share keeps its place, and so the parent is the author if the subagent was.
        ledger.run(
            "UPDATE OR IGNORE work SET holder = ?, claimed = 0, expected = NULL "
            "WHERE holder = ? AND path = ?",
            *(parent.id, subagent.id, share.path),
        )
        ledger.add_work(parent, share.worktree, share.path, changed=1, in_turn=parent.working)
    for table in ("work", "running", "waits"):
        ledger.run(f"DELETE FROM {table} WHERE holder = ?", subagent.id)
    ledger.run("UPDATE OR IGNORE messages SET holder = ? WHERE holder = ?", parent.id, subagent.id)
    ledger.update(subagent, ended=1)


def _warn_of_overlaps(comparison: Comparison) -> None:
    ledger, worktree, caller = comparison.ledger, comparison.worktree, comparison.caller
    if comparison.changed and caller and ledger.shared and git.linked_worktrees(ledger.shared):
        from rightofway.integrations.hooks import overlaps

        names = [os.path.relpath(path, worktree) for path in comparison.changed]
        with suppress(OSError, RightOfWayError):
            if told := overlaps.warnings(worktree, names):
                ledger.tell(caller, " ".join(told))


def _repair_commit_check(worktree: str) -> None:
    from rightofway.integrations.hooks import precommit

    with suppress(OSError, RightOfWayError):
        precommit.repair(worktree)
