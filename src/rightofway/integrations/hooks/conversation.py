"""One call of the hook as the ledgers see it: who calls, what it has read, and what it is told.

A read or a read-only command needs only this module, which runs neither git nor the engine.
"""

from __future__ import annotations

import os
import time

from rightofway.integrations.hooks import git
from rightofway.integrations.hooks.ledger import Ledger, WorkHolder, exists, shared_folder_of
from rightofway.integrations.hooks.programs import END, HookCall
from rightofway.integrations.hooks.refusals import brief, files, introduce

_TASK_CHARS = 80
# A shorter prompt, such as "yes, go on", does not replace the task.
_SHORTEST_TASK = 20
_RENEWAL_SECONDS = 5 * 60
_MOST_READS = 200
_MOST_TOLD = 12


class Conversation:
    def __init__(self, call: HookCall) -> None:
        self.call = call
        # Each open ledger and the caller's row in it, by git folder.
        self.ledgers: dict[str | None, tuple[Ledger, WorkHolder]] = {}

    def open(self, shared: str | None) -> tuple[Ledger, WorkHolder]:
        if shared not in self.ledgers:
            call = self.call
            names, folders = (call.agent, call.instance, call.parent), call.folders
            ledger = Ledger(shared)
            holder = ledger.enter(*names)
            self.ledgers[shared] = ledger, holder
            ledger.note_fired(call.program.name)
            homes = [
                each for each in map(os.path.realpath, folders) if shared_folder_of(each) == shared
            ]
            if homes:
                ledger.update(holder, worktree=git.worktree_of(homes[0]) or homes[0])
        return self.ledgers[shared]

    def of(self, worktree: str) -> tuple[Ledger, WorkHolder]:
        """A worktree's ledger. One that a command has just deleted is known by that command."""
        if not os.path.exists(f"{worktree}/.git"):
            for ledger, holder in self.ledgers.values():
                if ledger.first("SELECT holder FROM running WHERE worktree = ?", worktree):
                    return ledger, holder
        return self.open(git.shared_folder(worktree))

    @property
    def names(self) -> dict[str, str]:
        """The caller, as a request names it."""
        return {"agent": self.call.agent, "instance": self.call.instance}

    def open_existing(self) -> bool:
        """Opens the ledgers of the agent's folders. Returns whether there is one."""
        found = {shared_folder_of(os.path.realpath(folder)) for folder in self.call.folders}
        for shared in sorted(filter(None, found)):
            if exists(shared):
                self.open(shared)
        return bool(self.ledgers)

    def close(self) -> None:
        while self.ledgers:
            self.ledgers.popitem()[1][0].close()

    def note_reads(self, written: list[str]) -> None:
        for path in filter(os.path.isfile, map(os.path.realpath, written[:_MOST_READS])):
            from rightofway.integrations.hooks import versions

            if exists(shared := shared_folder_of(path)):
                ledger, holder = self.open(shared)
                versions.note_seen(ledger, holder.id, path, versions.look(path).digest)

    def note_prompt(self) -> None:
        task = brief(self.call.prompt, _TASK_CHARS)
        for ledger, holder in self.ledgers.values():
            # A tool that the user refused or interrupted never reported its end.
            ledger.run("DELETE FROM running WHERE holder = ?", holder.id)
            ledger.stop_expecting("holder = ?", holder.id)
            ledger.update(holder, working=1)
            if task and not task.startswith("<") and (not holder.task or task[_SHORTEST_TASK:]):
                ledger.update(holder, task=task)

    def end_turn(self, *, with_subagents: bool) -> None:
        """Lets others edit the caller's files. At the end of a conversation, they become free."""
        is_end = self.call.moment == END
        for ledger, holder in self.ledgers.values():
            for each in ledger.holders():
                is_below = each.parent == holder.instance and each.agent == holder.agent
                if (with_subagents and is_below) or (each is holder and holder.parent):
                    _return_to_parent(ledger, each)
            ledger.run("DELETE FROM running WHERE holder = ?", holder.id)
            ledger.stop_expecting("holder = ?", holder.id)
            unclaimed = "in_turn = 0, claimed = 0, is_confirmed = 0"
            ledger.run(f"UPDATE work SET {unclaimed} WHERE holder = ?", holder.id)
            ledger.update(holder, working=0, ended=is_end)
            if is_end:
                ledger.end_work("holder = ?", holder.id)
                ledger.run("DELETE FROM waits WHERE holder = ?", holder.id)

    def brief(self) -> None:
        """Tells a new conversation its name, and who else has work here."""
        for ledger, holder in self.ledgers.values():
            held: dict[int, list[str]] = {}
            for share in ledger.work("holder != ?", holder.id):
                held.setdefault(share.holder, []).append(share.path)
            for number, paths in held.items():
                other = introduce(ledger.holder(number))
                ledger.tell(holder, f"{other} has uncommitted work in {files(paths, holder)}.")
            if held:
                ledger.tell(
                    holder,
                    f"You are {holder.name}. Do not discard, stash or commit others' work: name "
                    "your own files in git commands. `rightofway work` shows who holds what.",
                )

    def has_claims_to_settle(self) -> bool:
        return any(ledger.freed for ledger, _ in self.ledgers.values()) or self.is_renewal_due()

    def is_renewal_due(self) -> bool:
        return any(
            time.time() - holder.renewed > _RENEWAL_SECONDS
            and ledger.work("holder = ? AND claimed", holder.id)
            for ledger, holder in self.ledgers.values()
        )

    def take_messages(self) -> list[str]:
        told = [
            text
            for ledger, holder in self.ledgers.values()
            for text in ledger.take_messages(holder)
        ]
        if len(told) > _MOST_TOLD:
            more = f"{len(told) - _MOST_TOLD} more are left out: see `rightofway work restore`."
            return [more, *told[-_MOST_TOLD:]]
        return told


def _return_to_parent(ledger: Ledger, subagent: WorkHolder) -> None:
    parent = ledger.enter(*subagent.conversation)
    for share in ledger.work("holder = ? AND changed", subagent.id):
        ledger.move_work(share, parent)
    for table in ("work", "running", "waits"):
        ledger.run(f"DELETE FROM {table} WHERE holder = ?", subagent.id)
    ledger.run("UPDATE OR IGNORE messages SET holder = ? WHERE holder = ?", parent.id, subagent.id)
    ledger.update(subagent, ended=1)
