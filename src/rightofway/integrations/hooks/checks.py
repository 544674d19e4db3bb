"""The rules for a tool call that has not run yet. Each check raises `Blocked`, or changes nothing.

The one exception is the claim on the files that the call writes, which is also its last check.
"""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from rightofway.integrations.hooks import git, history, places, refusals, reserved, versions
from rightofway.integrations.hooks.commands import Plan
from rightofway.integrations.hooks.conversation import Conversation
from rightofway.integrations.hooks.git_rules import GitReach
from rightofway.integrations.hooks.places import Tree
from rightofway.integrations.hooks.programs import SHELL
from rightofway.integrations.hooks.refusals import Blocked, introduce
from rightofway.integrations.hooks.stores import Stores
from rightofway.integrations.hooks.work_db import (
    WorkDb,
    WorkHolder,
    WorkRow,
    db_folder_of,
    exists,
    shown,
)

_OWN_CHECKOUT = "work in a checkout of your own (`git worktree add`)."


class FileWrite(NamedTuple):
    tree: Tree
    path: str
    is_whole: bool
    # False for a file that git ignores, and outside git.
    is_followed: bool

    @property
    def resource(self) -> str:
        return f"file:{self.tree.name(Path(self.path))}"


class Checks:
    def __init__(self, conversation: Conversation, stores: Stores) -> None:
        self.conversation, self.call, self.stores = conversation, conversation.call, stores
        self.names = conversation.names

    def run(self, plan: Plan, writes: list[FileWrite]) -> None:
        """Runs the checks one by one, so that a refusal which is only observed skips no other."""
        if not self.conversation.dbs:
            return
        for _, words in plan.own_commands:
            with self._enforcing():
                reserved.check_command(words, self.call)
        reaches = self._git_reaches(plan)
        removals = plan.removals + [each for reach in reaches for each in reach.removals]
        removals = [(str(places.real(path, follow=False)), command) for path, command in removals]
        for reach in reaches:
            self._check_git(reach)
        self._check_worktrees(removals)
        removals = [each for each in removals if not self._is_own_clone(each[0])]
        self._check_losses(removals, with_contents=True)
        self._check_rules([path for path, _ in removals if os.path.lexists(path)] + plan.filled)
        for write in writes:
            with self._enforcing(write.tree.worktree):
                self._check_write(write)
        for tree in dict.fromkeys(write.tree for write in writes):
            with self._enforcing(tree.worktree):
                self._claim(tree, [write for write in writes if write.tree is tree])

    def _enforcing(self, worktree: str | None = None) -> AbstractContextManager[None]:
        home = next(iter(self.conversation.dbs.values()))
        return self.stores.enforcing(*(self.conversation.of(worktree) if worktree else home))

    def _git_reaches(self, plan: Plan) -> list[GitReach]:
        reaches: dict[str, GitReach] = {}
        for call in plan.git:
            folder = call.folder if call.is_placed else self.call.command_folder
            # A folder that the script has yet to make may be a repository of its own.
            worktree = git.worktree_of(str(places.real(folder))) if os.path.isdir(folder) else None
            if worktree is None or not exists(db_folder_of(worktree)):
                continue
            if worktree not in reaches:
                db, holder = self.conversation.of(worktree)
                reaches[worktree] = GitReach(db, holder, worktree, writes=bool(plan.writes))
            with self._enforcing(worktree):
                reaches[worktree].add(call)
        return list(reaches.values())

    def _check_git(self, reach: GitReach) -> None:
        self._check_losses(reach.discards)
        self._check_rules(reach.named)
        if reach.unchecked:
            from rightofway.integrations.hooks.commits import check_files

            check_files(reach.db, self.stores, reach.worktree, reach.unchecked, [reach.caller])

    def _check_worktrees(self, removals: list[tuple[str, str]]) -> None:
        """Refuses to remove a folder that holds the copies, or a worktree that another uses."""
        for db, holder in self.conversation.dbs.values() if removals else ():
            others = (each for each in db.holders() if each.conversation != holder.conversation)
            users = {each.worktree: each for each in others if each.worktree}
            users |= {each.worktree: each.owner for each in db.work("holder != ?", holder.id)}
            for path, command in removals:
                with self.stores.enforcing(db, holder):
                    if not (db.shared and self._is_own_clone(db.shared)):
                        reserved.check_work_db(db, path)
                    if worktree := next(
                        (each for each in users if git.is_within(each, path)), None
                    ):
                        raise Blocked(
                            "others_worktree",
                            f"`{command}` would take away {worktree}, the worktree that "
                            f"{introduce(users[worktree])} works in. Leave it, or ask the user.",
                        )

    def _is_own_clone(self, path: str) -> bool:
        """Whether this is a clone that the caller's conversation made, or its git folder."""
        root = path.removesuffix("/.git")
        # The command may have failed, and left a folder that is no clone.
        return os.path.isdir(f"{root}/.git") and any(
            (maker := db.author(history.CLONE, root)) and maker.conversation == holder.conversation
            for db, holder in self.conversation.dbs.values()
        )

    def _check_losses(self, losses: list[tuple[str, str]], *, with_contents: bool = False) -> None:
        """Refuses to delete or put back what is another's, or the policy, or the store."""
        reached: dict[tuple[Tree, str], list[Path]] = {}
        for written, command in losses:
            if found := self.stores.place(written, follow=False):
                reached.setdefault((found[0], command), []).append(found[1])
        for (tree, command), paths in reached.items():
            with self._enforcing(tree.worktree):
                # Git may put back a linked worktree's copy of the policy, which decides nothing.
                for path in (each for each in paths if with_contents or each == tree.policy):
                    reserved.check_path(tree, path, with_contents=with_contents, command=command)
                self._check_holders(tree, paths, command)

    def _check_holders(self, tree: Tree, paths: list[Path], command: str) -> None:
        db, holder = self.conversation.of(tree.worktree)
        problem = f"`{command}` would discard or move uncommitted work that is not yours."
        if others := [share for path in paths for share in db.others(holder, str(path))]:
            cure = f"Name only your own files, or {_OWN_CHECKOUT}"
            raise refusals.held(holder, others, problem, cure, edit=False)
        if there := [path for path in paths if os.path.lexists(path)]:
            self.stores.release_freed(db)
            is_git = command.startswith("git ")
            self.stores.check_claims(tree, there, [holder], problem, edits=not is_git)

    def _check_rules(self, named: list[str]) -> None:
        """Puts paths that a command names, and changes without claiming, to the policy's rules."""
        ruled: dict[Tree, list[Path]] = {}
        for tree, path in filter(None, (self.stores.place(each, follow=False) for each in named)):
            ruled.setdefault(tree, []).append(path)
        for tree, paths in ruled.items():
            with self._enforcing(tree.worktree):
                for path in paths:
                    reserved.check_path(tree, path, with_contents=False)
                # With its slash, a folder meets the rules about what is in it.
                resources = [f"file:{tree.name(path)}{'/' * path.is_dir()}" for path in paths]
                self.stores.client(tree).check_rules(self.names, resources, **self._terms(tree))

    def _check_write(self, write: FileWrite) -> None:
        db, holder = self.conversation.of(write.tree.worktree)
        reserved.check_path(write.tree, Path(write.path), with_contents=False)
        reserved.check_work_db(db, write.path)
        if (others := db.obstacles(holder, write.path)) and not self._preempts(write, others):
            problem = "Another agent is editing this file."
            cure = f"Do not change it in another way. Work on other files, or {_OWN_CHECKOUT}"
            raise refusals.held(holder, others, problem, cure, edit=True)
        # Programs write ignored files all the time, so a command's output may replace one.
        can_be_stale = write.is_whole and (write.is_followed or self.call.tool != SHELL)
        if can_be_stale and _is_stale(db, holder, write.path):
            raise Blocked(
                "stale",
                f"{shown(write.path, holder)} has a change that you have not seen, and this would "
                "replace the whole file. Read it again (`cat` will do), and then make your change.",
                [write.path],
            )

    def _preempts(self, write: FileWrite, others: list[WorkRow]) -> bool:
        """Whether the policy lets this agent take the file from those who have claimed it."""
        client, terms = self.stores.client(write.tree), self._terms(write.tree)
        is_claimed = all(share.claimed for share in others)
        return is_claimed and client.would_preempt(self.names, write.resource, **terms)

    def _claim(self, tree: Tree, writes: list[FileWrite]) -> None:
        db, holder = self.conversation.of(tree.worktree)
        self.stores.release_freed(db)
        # A holder that has been granted the files asks again only if the answer could differ.
        mine = {each.path for each in db.work("holder = ? AND is_confirmed", holder.id)}
        if all(write.path in mine for write in writes) and self.stores.is_unchanged(tree, db):
            if not self.conversation.is_renewal_due():
                return
        resources = [write.resource for write in writes]
        self.stores.client(tree).claim(self.names, resources, **self._terms(tree))

    def _terms(self, tree: Tree) -> dict[str, str | None]:
        return {"worktree": tree.worktree, "parent": self.call.parent}


def _is_stale(db: WorkDb, holder: WorkHolder, path: str) -> bool:
    now, last_seen = versions.look(path).digest, versions.seen(db, holder.id, path)
    if now == versions.ABSENT or last_seen is not None:
        return now not in (versions.ABSENT, last_seen)
    # The file was never read, so any change that another agent has made in it is unseen.
    latest = db.first("SELECT actor, at FROM changes WHERE path = ? ORDER BY id DESC", path)
    if latest and latest.actor and latest.at > holder.began:
        if db.holder(latest.actor).conversation != holder.conversation:
            return True
    return bool(db.obstacles(holder, path, until_clean=True))
