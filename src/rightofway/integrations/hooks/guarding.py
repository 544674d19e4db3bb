"""Puts one call of a hook to the engine, and words the answer for a model."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rightofway.integrations.hooks import places, reserved, wording
from rightofway.integrations.hooks.effects import Effects
from rightofway.integrations.hooks.places import EVERYTHING, Tree
from rightofway.integrations.hooks.programs import EDIT, END, PATCH, SHELL, HookCall
from rightofway.integrations.hooks.wording import Blocked
from rightofway.values.errors import RightOfWayError

if TYPE_CHECKING:
    from rightofway.integrations.hooks.holding import HookClient
    from rightofway.protocol.decisions import Decision


class HookGuard:
    def __init__(self, call: HookCall) -> None:
        self.call = call
        # Every checkout with a policy that the call has been found to touch.
        self.trees: dict[Path, Tree] = {}
        self._checkouts: dict[tuple[Path, str], Tree] = {}
        self._desks: dict[Path, HookClient] = {}

    def homes(self) -> list[Tree]:
        """The checkouts that the agent works in."""
        found = (self._tree(places.real(folder)) for folder in self.call.folders)
        return [tree for tree in found if tree is not None]

    def before(self) -> list[str]:
        """Raises `Blocked`, or returns what to warn of."""
        effects = self._effects()
        for folder, words in effects.own_commands:
            if self._tree(places.real(folder)) or self.homes():
                reserved.check_command(words, self.call)
        removed = self._check_others_files(effects)
        answers = self._ask_to_remove(removed) or self._claim(effects, renew=False)
        for answer in answers:
            if answer.status != "granted":
                raise Blocked(answer.rule, f"{answer.message} {wording.advice(answer)}")
        for folder in effects.commits:
            if (tree := self._tree(places.real(folder))) is not None:
                from rightofway.integrations.hooks import commits

                commits.announce(tree, self.call.conversation, len(effects.commits))
        return [] if self.call.program.warns_after else wording.warnings(answers + self._renew())

    def after(self) -> list[str]:
        return wording.warnings(self._claim(self._effects(), renew=True) + self._renew())

    def stop(self) -> None:
        call = self.call
        is_over = call.moment == END or not call.program.may_leave_subagents(call.payload)
        for desk in dict.fromkeys(map(self._desk, self.homes())):
            desk.release(subagents=is_over)

    def close(self) -> None:
        for desk in self._desks.values():
            desk.close()

    def _effects(self) -> Effects:
        call, effects = self.call, Effects()
        if call.tool == EDIT:
            effects.edits.append(call.path)
        elif call.tool == PATCH:
            effects.patch(call.command, call.folders[0])
        elif call.tool == SHELL:
            from rightofway.integrations.hooks.commands import effects_of

            return effects_of(call.command, call.command_folder, call.variables)
        return effects

    def _check_others_files(self, effects: Effects) -> list[tuple[Tree, Path]]:
        """Raises `Blocked`, or returns the paths that are removed or put back."""
        reached: dict[tuple[Tree, str], list[str]] = {}
        removed = []
        for folder, command in effects.sweeps:
            if (tree := self._tree(places.real(folder))) is not None:
                reached.setdefault((tree, command), []).append(EVERYTHING)
        for written, command in effects.purges:
            if found := self._place(written, follow=False):
                reserved.check_purge(*found, command)
        for is_removal, listed in ((True, effects.removals), (False, effects.rewrites)):
            for written, command in listed:
                if found := self._place(written, follow=False):
                    tree, path = found
                    reserved.check_path(tree, path, with_contents=is_removal)
                    reached.setdefault((tree, command), []).append(tree.name(path))
                    removed.append(found)
        for (tree, command), names in reached.items():
            desk = self._desk(tree)
            if others := [held for held in desk.holding(tree, names) if not desk.is_own(held)]:
                raise Blocked(
                    "held",
                    f"`{command}` would reach files that others are working on. "
                    f"{wording.describe(others)} Limit it to your own files, by name, or work in a "
                    "checkout of your own (`git worktree add`), or wait until they have finished.",
                )
        return removed

    def _ask_to_remove(self, removed: list[tuple[Tree, Path]]) -> list[Decision]:
        """The refusals, where a rule stops a path from being removed or put back."""
        wanted: dict[Tree, list[str]] = {}
        for tree, path in removed:
            # With its slash, a folder meets the rules about what is in it.
            slash = "/" * os.path.isdir(path)
            wanted.setdefault(tree, []).append(f"file:{tree.name(path)}{slash}")
        return [
            answer
            for tree, resources in wanted.items()
            for answer in self._desk(tree).claim_if_ruled(
                resources, worktree=tree.worktree, parent=self.call.parent
            )
            if answer.status != "granted"
        ]

    def _claim(self, effects: Effects, *, renew: bool) -> list[Decision]:
        wanted: dict[Tree, list[str]] = {}
        for tree, path in filter(None, map(self._place, effects.edits)):
            reserved.check_path(tree, path, with_contents=False)
            wanted.setdefault(tree, []).append(f"file:{tree.name(path)}")
        return [
            self._desk(tree).send(
                "claim",
                resources=resources,
                worktree=tree.worktree,
                parent=self.call.parent,
                renew=renew,
            )
            for tree, resources in wanted.items()
        ]

    def _renew(self) -> list[Decision]:
        # A command that changes no file must still run while the policy or the store is broken.
        with suppress(RightOfWayError):
            desks = dict.fromkeys([*self._desks.values(), *map(self._desk, self.homes())])
            return [answer for desk in desks for answer in desk.renew()]
        return []

    def _place(self, written: str, *, follow: bool = True) -> tuple[Tree, Path] | None:
        path = places.real(written, follow=follow)
        is_folder = os.path.isdir(path) and not os.path.islink(path)
        tree = self._tree(path if is_folder else path.parent)
        return None if tree is None else (tree, path)

    def _tree(self, folder: Path) -> Tree | None:
        if folder not in self.trees and (found := places.tree_of(folder)) is not None:
            self.trees[folder] = self._checkouts.setdefault((found.root, found.worktree), found)
        return self.trees.get(folder)

    def _desk(self, tree: Tree) -> HookClient:
        if tree.policy not in self._desks:
            caller = {"agent": self.call.agent, "instance": self.call.instance}
            from rightofway.integrations.hooks.holding import HookClient

            self._desks[tree.policy] = HookClient(tree, caller)
        return self._desks[tree.policy]
