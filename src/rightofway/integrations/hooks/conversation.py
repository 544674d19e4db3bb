"""One call of the hook: who calls, what it has read, and what it is told.

A read or a read-only command needs only this module, which runs neither git nor the engine.
"""

from __future__ import annotations

import os
import time

from rightofway.integrations.hooks import git
from rightofway.integrations.hooks.programs import AFTER, END, HookCall
from rightofway.integrations.hooks.refusals import brief, files, introduce
from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder, db_folder_of, exists

_TASK_CHARS = 80
# A shorter prompt, such as "yes, go on", does not replace the task.
_SHORTEST_TASK = 20
_RENEWAL_SECONDS = 5 * 60
_MOST_READS = 200
_MOST_TOLD = 12


class Conversation:
    def __init__(self, call: HookCall) -> None:
        self.call = call
        # Each open work database and the caller's row in it, by git folder.
        self.dbs: dict[str | None, tuple[WorkDb, WorkHolder]] = {}

    def open(self, shared: str | None) -> tuple[WorkDb, WorkHolder]:
        if shared not in self.dbs:
            call = self.call
            names, folders = (call.agent, call.instance, call.parent), call.folders
            db = WorkDb(shared)
            holder = db.enter(*names)
            self.dbs[shared] = db, holder
            db.end_interrupted(holder if call.moment == AFTER else None)
            db.note_fired(call.program.name)
            homes = [
                each for each in map(os.path.realpath, folders) if db_folder_of(each) == shared
            ]
            if homes:
                db.update(holder, worktree=git.worktree_of(homes[0]) or homes[0])
        return self.dbs[shared]

    def of(self, worktree: str) -> tuple[WorkDb, WorkHolder]:
        """A worktree's database. One that a command has just deleted is known by that command."""
        if not os.path.exists(f"{worktree}/.git"):
            for db, holder in self.dbs.values():
                if db.first("SELECT holder FROM running WHERE worktree = ?", worktree):
                    return db, holder
        return self.open(db_folder_of(worktree))

    @property
    def names(self) -> dict[str, str]:
        """The caller, as a request names it."""
        return {"agent": self.call.agent, "instance": self.call.instance}

    def open_existing(self) -> bool:
        """Opens the work databases of the agent's folders. Returns whether there is one."""
        found = {db_folder_of(os.path.realpath(folder)) for folder in self.call.folders}
        for shared in sorted(filter(None, found)):
            if exists(shared):
                self.open(shared)
        return bool(self.dbs)

    def close(self) -> None:
        while self.dbs:
            self.dbs.popitem()[1][0].close()

    def note_reads(self, written: list[str]) -> None:
        for path in filter(os.path.isfile, map(os.path.realpath, written[:_MOST_READS])):
            from rightofway.integrations.hooks import versions

            if exists(shared := db_folder_of(path)):
                db, holder = self.open(shared)
                versions.note_seen(db, holder.id, path, versions.look(path).digest)

    def note_prompt(self) -> None:
        task = brief(self.call.prompt, _TASK_CHARS)
        for db, holder in self.dbs.values():
            # A tool that the user refused or interrupted never reported its end.
            db.run("DELETE FROM running WHERE holder = ?", holder.id)
            db.stop_expecting("holder = ?", holder.id)
            db.update(holder, working=1)
            if task and not task.startswith("<") and (not holder.task or task[_SHORTEST_TASK:]):
                db.update(holder, task=task)

    def end_turn(self, *, with_subagents: bool) -> None:
        """Lets others edit the caller's files. At the end of a conversation, they become free."""
        is_end = self.call.moment == END
        for db, holder in self.dbs.values():
            for each in db.holders():
                is_below = each.parent == holder.instance and each.agent == holder.agent
                if (with_subagents and is_below) or (each is holder and holder.parent):
                    _return_to_parent(db, each)
            db.run("DELETE FROM running WHERE holder = ?", holder.id)
            db.stop_expecting("holder = ?", holder.id)
            unclaimed = "in_turn = 0, claimed = 0, is_confirmed = 0"
            db.run(f"UPDATE work SET {unclaimed} WHERE holder = ?", holder.id)
            db.update(holder, working=0, ended=is_end)
            if is_end:
                db.end_work("holder = ?", holder.id)
                db.run("DELETE FROM waits WHERE holder = ?", holder.id)

    def brief(self) -> None:
        """Tells a new conversation its name, and who else has work here."""
        for db, holder in self.dbs.values():
            held: dict[int, list[str]] = {}
            for share in db.work("holder != ?", holder.id):
                held.setdefault(share.holder, []).append(share.path)
            for number, paths in held.items():
                other = introduce(db.holder(number))
                db.tell(holder, f"{other} has uncommitted work in {files(paths, holder)}.")
            if held:
                db.tell(
                    holder,
                    f"You are {holder.name}. Do not discard, stash or commit others' work: name "
                    "your own files in git commands. `rightofway work` shows who holds what.",
                )

    def has_claims_to_settle(self) -> bool:
        return any(db.freed for db, _ in self.dbs.values()) or self.is_renewal_due()

    def is_renewal_due(self) -> bool:
        return any(
            time.time() - holder.renewed > _RENEWAL_SECONDS
            and db.work("holder = ? AND claimed", holder.id)
            for db, holder in self.dbs.values()
        )

    def take_messages(self) -> list[str]:
        told = [text for db, holder in self.dbs.values() for text in db.take_messages(holder)]
        if len(told) > _MOST_TOLD:
            more = f"{len(told) - _MOST_TOLD} more are left out: see `rightofway work restore`."
            return [more, *told[-_MOST_TOLD:]]
        return told


def _return_to_parent(db: WorkDb, subagent: WorkHolder) -> None:
    parent = db.enter(*subagent.conversation)
    for share in db.work("holder = ? AND changed", subagent.id):
        db.move_work(share, parent)
    for table in ("work", "running", "waits"):
        db.run(f"DELETE FROM {table} WHERE holder = ?", subagent.id)
    db.run("UPDATE OR IGNORE messages SET holder = ? WHERE holder = ?", parent.id, subagent.id)
    db.update(subagent, ended=1)
