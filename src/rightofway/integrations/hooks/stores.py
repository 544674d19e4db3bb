"""The policies and stores that one call touches. The engine is loaded only when one is asked."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rightofway.integrations.hooks import places, refusals
from rightofway.integrations.hooks.places import Tree
from rightofway.integrations.hooks.refusals import Blocked
from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder, WorkRow
from rightofway.values.errors import RightOfWayError, StoreError
from rightofway.values.text import printable

if TYPE_CHECKING:
    from rightofway.integrations.hooks.claims import HookClient

# What is reserved for people is refused in every mode.
_NEVER_OBSERVED = ("not_allowed", "protected")


class Stores:
    def __init__(self) -> None:
        self._by_folder: dict[Path, Tree | None] = {}
        self._trees: dict[tuple[Path, str], Tree] = {}
        self._clients: dict[Path, HookClient] = {}
        # The stamp of each policy and its store, from just before the store was opened.
        self._stamps: dict[Path, tuple[Tree, str]] = {}

    @property
    def trees(self) -> list[Tree]:
        """Every checkout with a policy that the call has been found to touch."""
        return list(self._trees.values())

    def tree(self, folder: Path) -> Tree | None:
        if folder not in self._by_folder:
            found = places.tree_of(folder)
            self._by_folder[folder] = found and self._trees.setdefault(
                (found.root, found.worktree), found
            )
        return self._by_folder[folder]

    def place(self, written: str, *, follow: bool = True) -> tuple[Tree, Path] | None:
        """A path's real name and its checkout, or None if no policy governs it."""
        path = places.real(written, follow=follow)
        tree = self.tree(path if os.path.isdir(path) and not os.path.islink(path) else path.parent)
        return None if tree is None else (tree, path)

    def client(self, tree: Tree) -> HookClient:
        if tree.policy not in self._clients:
            from rightofway.integrations.hooks.claims import HookClient

            self._stamps[tree.policy] = tree, _stamp(tree)
            self._clients[tree.policy] = HookClient(tree)
        return self._clients[tree.policy]

    def close(self, dbs: Iterable[WorkDb] = ()) -> None:
        """Closes the stores, and notes in `dbs` that their latest changes were a hook's."""
        while self._clients:
            self._clients.popitem()[1].close()
        for db in dbs:
            for tree, _ in list(self._stamps.values()):
                self.confirm(tree, db)
                _note_stamp(db, tree, _stamp(tree))

    def is_unchanged(self, tree: Tree, db: WorkDb) -> bool:
        """Whether only the hooks have changed the policy and the store since they last looked."""
        stamp = self._stamps[tree.policy][1] if tree.policy in self._stamps else _stamp(tree)
        known = db.first("SELECT stamp FROM stores WHERE policy = ?", str(tree.policy))
        return bool(known and known.stamp == stamp and "://" not in tree.store)

    def confirm(self, tree: Tree, db: WorkDb) -> None:
        """Drops every confirmation, if something else has changed the policy or the store."""
        if tree.policy in self._stamps and not self.is_unchanged(tree, db):
            db.run("UPDATE work SET is_confirmed = 0")
            _note_stamp(db, tree, self._stamps[tree.policy][1])

    def release_freed(self, db: WorkDb) -> None:
        """Releases the claim of each share that has ended, in the name of its holder."""
        freed, db.freed = db.freed, []
        self._send_for(freed, "release")

    def renew(self, shares: list[WorkRow]) -> None:
        self._send_for(shares, "claim")

    def _send_for(self, shares: list[WorkRow], op: str) -> None:
        batches: dict[tuple[Tree, int], tuple[WorkHolder, list[str]]] = {}
        for share in shares:
            path = Path(share.path)
            if (tree := self.tree(path.parent)) is not None:
                batch = batches.setdefault((tree, share.holder), (share.owner, []))
                batch[1].append(f"file:{tree.name(path)}")
        for (tree, _), (holder, resources) in batches.items():
            client, caller = self.client(tree), {"agent": holder.agent, "instance": holder.instance}
            if op == "release":
                client.release(caller, resources, worktree=tree.worktree)
            else:
                client.renew(caller, resources, worktree=tree.worktree, parent=holder.parent)

    def check_claims(
        self, tree: Tree, paths: list[Path], callers: list[WorkHolder], problem: str, *, edits: bool
    ) -> None:
        """Refuses if someone else has claimed one of the paths. With no `callers`, a person asks.

        The claims that edits take count only with `edits`, since `WorkDb` knows more of them.
        """
        from rightofway.api import locate
        from rightofway.integrations.hooks.claims import EDIT_REASON, describe

        def is_own(held: dict[str, str]) -> bool:
            if not callers:
                return held.get("person") == locate.find_person()
            # `rightofway with` claims in the name of a subagent of the agent that runs it.
            names = {
                held.get("instance"),
                held.get("parent") if held.get("reason") != EDIT_REASON else None,
            }
            return all(
                held.get("agent") == each.agent and names & {each.instance, each.conversation[1]}
                for each in callers
            )

        claims = self.client(tree).covering(tree, map(tree.name, paths))
        others = [
            held
            for held in claims
            if (edits or held.get("reason") != EDIT_REASON) and not is_own(held)
        ]
        if others:
            cure = (
                "Leave those files out, or wait. A person can run `rightofway release file:FILE`."
            )
            raise Blocked("held", f"{problem} {describe(others)} {cure}", [*map(str, paths)])

    @contextmanager
    def enforcing(self, db: WorkDb, caller: WorkHolder | None) -> Iterator[None]:
        """Logs a refusal that the block raises, and swallows it if files are only observed.

        Every refusal of a tool call or a commit is decided here.
        """
        try:
            yield
        except Blocked as refusal:
            is_observed = refusal.rule not in _NEVER_OBSERVED and self._observes()
            if caller is not None and self.trees and not refusal.is_logged:
                names = {"agent": caller.agent, "instance": caller.instance}
                event = "observed" if is_observed else "refused"
                self.log(self.trees[0], names, event, refusal.paths, refusal.rule)
            if is_observed:
                return
            if caller is not None:
                refusals.start_to_wait(db, caller, refusal.shares, edit=refusal.is_edit)
            raise
        except StoreError as error:
            # A rule that is enforced by itself must not be skipped.
            if not self._observes() or any(
                self.client(tree).has_enforced_rule() for tree in self.trees
            ):
                raise
            if caller is not None:
                db.tell(caller, f"This goes ahead, and is not recorded. {error}")

    def _observes(self) -> bool:
        with suppress(RightOfWayError):
            policies = [self.client(tree).engine.policy for tree in self.trees]
            return bool(policies) and all(each.observes_kind("file:x") for each in policies)
        return False

    def log(
        self,
        tree: Tree,
        caller: dict[str, str],
        event: str,
        paths: list[str],
        rule: str | None = None,
    ) -> None:
        """Logs a refusal or a restore. It holds whether or not the store can be written."""
        from rightofway.protocol.claims import MOST_FILES_LOGGED

        inside = [
            path for path in map(Path, dict.fromkeys(paths)) if path.is_relative_to(tree.root)
        ]
        names = [printable(tree.name(path))[:200].strip() for path in inside[:MOST_FILES_LOGGED]]
        with suppress(RightOfWayError):
            self.client(tree).send("work", caller, event=event, files=names, rule=rule)


def _stamp(tree: Tree) -> str:
    """Changes whenever the policy's file or a store in SQLite does."""
    stamps = [tree.store] if "://" not in tree.store else []
    for file in (tree.policy, tree.store, f"{tree.store}-wal"):
        with suppress(OSError):
            status = os.stat(file)
            stamps.append(f"{status.st_size} {status.st_mtime_ns} {status.st_ino}")
    return ", ".join(stamps)


def _note_stamp(db: WorkDb, tree: Tree, stamp: str) -> None:
    db.run("REPLACE INTO stores VALUES (?, ?)", str(tree.policy), stamp)
