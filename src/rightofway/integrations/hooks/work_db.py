"""The private record of who is working on what, in the git folder that all worktrees share.

Every call of the hook opens it, so this module imports little. One call is one transaction.
"""

from __future__ import annotations

import os
import sqlite3
import time
from types import SimpleNamespace

from rightofway.integrations.hooks import git

FILE = "rightofway/work.db"
# The hook touches a file here that is named for its caller.
FIRED = "rightofway/fired"
WorkDbError = sqlite3.Error
# A conversation that does nothing for this long owns nothing.
IDLE_SECONDS = 2 * 3600
# A turn that shows no sign of life for this long was interrupted.
TURN_SECONDS = 15 * 60
# Matches a path and all below it, given its `bounds`.
WITHIN = "(path = ? OR (path > ? AND path < ?))"
_ACTIVITY_STEP_SECONDS = 30
_LOCK_WAIT_SECONDS = 60

_SCHEMA = """
-- A conversation, or a subagent of one. `renewed` is when its claims were last renewed.
CREATE TABLE IF NOT EXISTS holders
    (id INTEGER PRIMARY KEY, agent, instance, parent, name, task, worktree,
    began, active, renewed DEFAULT 0, working DEFAULT 0, ended DEFAULT 0, UNIQUE (agent, instance));
-- A holder's share in a file. The lowest rowid is the author's. `expected` names the tool that
-- is about to write it, and `changed` says that one has. Its claim is confirmed while nothing
-- but the hooks has changed the policy or the store.
CREATE TABLE IF NOT EXISTS work
    (path, holder, worktree, expected, changed DEFAULT 0, in_turn DEFAULT 1,
    claimed DEFAULT 0, is_confirmed DEFAULT 0, UNIQUE (path, holder));
-- The shell command that a holder has begun and not finished, with its git commands. It is marked
-- if its environment names the conversation.
CREATE TABLE IF NOT EXISTS running (holder, worktree, text, verbs, began, is_marked,
    PRIMARY KEY (holder, worktree));
-- What each file was when it was last looked at. One that git has not listed as uncommitted is
-- here because it is being edited.
CREATE TABLE IF NOT EXISTS files
    (path PRIMARY KEY, worktree, digest, mode, stamp, is_kept, is_listed);
-- The version that a change replaced. A loss is a change that `work restore` undoes first.
CREATE TABLE IF NOT EXISTS changes
    (id INTEGER PRIMARY KEY AUTOINCREMENT, path, worktree, digest, mode, at,
    actor, cause, owners, is_loss);
CREATE INDEX IF NOT EXISTS changes_by_path ON changes (path);
CREATE TABLE IF NOT EXISTS contents (digest PRIMARY KEY, size, bytes);
CREATE TABLE IF NOT EXISTS seen (holder, path, digest, PRIMARY KEY (holder, path));
-- How many bytes of each worktree's reflog have been read.
CREATE TABLE IF NOT EXISTS reflogs (worktree PRIMARY KEY, length);
-- Who made a commit, a stash or a clone, among the kinds in `history`. A person has no holder.
CREATE TABLE IF NOT EXISTS authors (kind, name, holder, at, PRIMARY KEY (kind, name));
-- The sizes and times of each policy's and store's files, when a hook last closed the store.
CREATE TABLE IF NOT EXISTS stores (policy PRIMARY KEY, stamp);
CREATE TABLE IF NOT EXISTS waits (holder, path, until_clean, PRIMARY KEY (holder, path));
CREATE TABLE IF NOT EXISTS messages (holder, text, UNIQUE (holder, text));
-- The latest version that an agent replaced and no agent wrote, of a file that is uncommitted.
-- It is a person's work unless `head` has it, which git is asked only if the file is wiped out.
CREATE TABLE IF NOT EXISTS persons_versions (path PRIMARY KEY, version, head);
-- The files that each worktree's index tells git not to look at, as JSON.
CREATE TABLE IF NOT EXISTS indexes (worktree PRIMARY KEY, stamp, marked);
-- The checkout that this database was in when it was last opened.
CREATE TABLE IF NOT EXISTS home (folder)
"""
_SCHEMA_VERSION = 2
_PATH_COLUMNS = ("path", "worktree", "policy")


class WorkRow(SimpleNamespace):
    """A row of a query, with its columns as attributes."""


class WorkHolder(WorkRow):
    """A conversation or a subagent: a row of `holders`."""

    id: int
    agent: str
    instance: str
    # The instance of a subagent's conversation.
    parent: str | None
    name: str

    @property
    def conversation(self) -> tuple[str, str]:
        return self.agent, self.parent or self.instance

    @property
    def is_live(self) -> bool:
        return not self.ended and time.time() - self.active < IDLE_SECONDS

    def acts_for(self, other: WorkHolder) -> bool:
        """Whether `other` is this holder or its parent, whose files a subagent may take over."""
        return other.agent == self.agent and other.instance in (self.instance, self.parent)


class WorkDb:
    def __init__(self, shared: str | None) -> None:
        """Opens and locks the database in a git folder. Outside git, nothing outlasts the call."""
        self.shared = shared
        self.file = ":memory:" if shared is None else os.path.join(shared, FILE)
        if shared is not None:
            os.makedirs(os.path.dirname(self.file), mode=0o700, exist_ok=True)
        self.connection = sqlite3.connect(
            self.file, timeout=_LOCK_WAIT_SECONDS, isolation_level=None
        )
        self.connection.execute("BEGIN IMMEDIATE")
        if self.connection.execute("PRAGMA user_version").fetchone()[0] < _SCHEMA_VERSION:
            for statement in [*_SCHEMA.split(";\n"), f"PRAGMA user_version = {_SCHEMA_VERSION}"]:
                self.connection.execute(statement)
        # Shares that have ended, and whose claims are still to be released.
        self.freed: list[WorkRow] = []
        self._holders: dict[int, WorkHolder] = {}
        if shared is not None:
            self._follow_move(shared.removesuffix("/.git"))

    def _follow_move(self, folder: str) -> None:
        """Paths are absolute, so those in a checkout that was moved or copied are rewritten."""
        home = self.first("SELECT folder FROM home")
        if home is None:
            self.run("INSERT INTO home VALUES (?)", folder)
        if home is None or home.folder == folder:
            return

        def moved(stored: str | bytes | None) -> str | bytes | None:
            path = os.fsdecode(stored or "")
            if not git.is_within(path, home.folder):
                return stored
            return _stored_text(folder + path.removeprefix(home.folder))

        self.connection.create_function("moved", 1, moved)
        for table in self.run("SELECT name FROM sqlite_master WHERE type = 'table'"):
            for column in self.run("SELECT name FROM pragma_table_info(?)", table.name):
                if (name := column.name) in _PATH_COLUMNS:
                    self.run(f"UPDATE OR REPLACE {table.name} SET {name} = moved({name})")
        self.run("UPDATE work SET is_confirmed = 0")
        self.run("UPDATE home SET folder = ?", folder)

    def save(self) -> None:
        """Puts what has been written on disk, and goes on."""
        self.connection.execute("COMMIT")
        self.connection.execute("BEGIN IMMEDIATE")

    def close(self) -> None:
        try:
            self.connection.commit()
        finally:
            self.connection.close()

    def note_fired(self, name: str) -> None:
        """Marks the time at which a program's hook ran, for `rightofway hooks status`."""
        if self.shared is not None:
            folder = os.path.join(self.shared, FIRED)
            os.makedirs(folder, exist_ok=True)
            with open(os.path.join(folder, name), "w"):
                pass

    def run(self, sql: str, *values: object) -> list[WorkRow]:
        """Runs one statement. A file name that is not UTF-8 is stored as its bytes."""
        cursor = self.connection.execute(
            sql, [_stored_text(v) if isinstance(v, str) else v for v in values]
        )
        names = [column[0] for column in cursor.description or ()]
        return [WorkRow(**dict(zip(names, map(_loaded, row), strict=True))) for row in cursor]

    def first(self, sql: str, *values: object) -> WorkRow | None:
        return next(iter(self.run(sql, *values)), None)

    def holder(self, number: int) -> WorkHolder:
        if number not in self._holders:
            (row,) = self.run("SELECT * FROM holders WHERE id = ?", number)
            self._holders[number] = WorkHolder(**vars(row))
        return self._holders[number]

    def holders(self) -> list[WorkHolder]:
        """The live holders, oldest first."""
        since = time.time() - IDLE_SECONDS
        rows = self.run("SELECT id FROM holders WHERE active > ? AND NOT ended", since)
        return [self.holder(row.id) for row in rows]

    def find(self, agent: str, instance: str) -> WorkHolder | None:
        row = self.first("SELECT id FROM holders WHERE agent = ? AND instance = ?", agent, instance)
        return self.holder(row.id) if row else None

    def update(self, holder: WorkHolder, **fields: object) -> None:
        if changed := {name: new for name, new in fields.items() if getattr(holder, name) != new}:
            columns = ", ".join(f"{name} = ?" for name in changed)
            self.run(f"UPDATE holders SET {columns} WHERE id = ?", *changed.values(), holder.id)
            vars(holder).update(changed)

    def enter(self, agent: str, instance: str, parent: str | None = None) -> WorkHolder:
        """Notes that a holder is active, and names it if it is new."""
        now = time.time()
        above = None if parent is None else self.enter(agent, parent)
        if (holder := self.find(agent, instance)) is None:
            (kin,) = self.run(
                "SELECT count(*) AS count FROM holders WHERE agent = ? AND parent IS ?",
                agent,
                parent,
            )
            name = f"{above.name}.{kin.count + 1}" if above else f"{agent}-{kin.count + 1}"
            self.run(
                "INSERT INTO holders (agent, instance, parent, name, began, active) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                *(agent, instance, parent, name, now, now),
            )
            return self.enter(agent, instance, parent)
        if not holder.is_live:
            self.end_work("holder = ?", holder.id)
        # Most calls write nothing, and so wait for no disk.
        if holder.ended or now - holder.active > _ACTIVITY_STEP_SECONDS:
            self.update(holder, active=now, ended=0)
        return holder

    def work(self, where: str = "1", *values: object) -> list[WorkRow]:
        """The shares of live holders, with each file's author first. `owner` is the holder."""
        rows = self.run(f"SELECT * FROM work WHERE {where} ORDER BY rowid", *values)
        for row in rows:
            row.owner = self.holder(row.holder)
        return [row for row in rows if row.owner.is_live]

    def worktrees(self) -> list[str]:
        """The worktrees that had uncommitted work, anyone's, when they were last looked at."""
        rows = self.run("SELECT worktree FROM files UNION SELECT worktree FROM work")
        return [row.worktree for row in rows]

    def add_work(self, holder: WorkHolder, worktree: str, path: str, **fields: object) -> None:
        self.run(
            "INSERT OR IGNORE INTO work (path, holder, worktree) VALUES (?, ?, ?)",
            *(path, holder.id, worktree),
        )
        columns = ", ".join(f"{name} = ?" for name in fields)
        self.run(
            f"UPDATE work SET {columns} WHERE path = ? AND holder = ?",
            *(*fields.values(), path, holder.id),
        )

    def move_work(self, share: WorkRow, receiver: WorkHolder) -> None:
        """Hands a share over. The receiver becomes the file's author if the giver was."""
        both = self.work("path = ? AND holder IN (?, ?)", share.path, share.holder, receiver.id)
        self.freed += [each for each in both if each.claimed]
        for later in both[1:]:
            self.run("DELETE FROM work WHERE path = ? AND holder = ?", share.path, later.holder)
        self.run(
            "UPDATE OR REPLACE work SET holder = ?, in_turn = ?, changed = 1, expected = NULL, "
            "claimed = 0, is_confirmed = 0 WHERE path = ? AND holder IN (?, ?)",
            *(receiver.id, receiver.working, share.path, share.holder, receiver.id),
        )

    def end_work(self, where: str, *values: object) -> None:
        self.freed += self.work(f"claimed AND ({where})", *values)
        self.run(f"DELETE FROM work WHERE {where}", *values)

    def stop_expecting(self, where: str, *values: object) -> None:
        """Notes that a write has ended or will not come. If it did nothing, its share goes."""
        self.end_work(f"NOT changed AND {where}", *values)
        self.run(f"UPDATE work SET expected = NULL WHERE expected IS NOT NULL AND {where}", *values)

    def others(self, holder: WorkHolder, path: str) -> list[WorkRow]:
        """The shares of everyone else in a file, or below a folder."""
        return self.work(f"holder != ? AND {WITHIN}", holder.id, *bounds(path))

    def is_in_turn(self, share: WorkRow) -> bool:
        """Whether a share's holder has changed the file in a turn that is still going on."""
        is_recent = time.time() - share.owner.active < TURN_SECONDS
        return bool(share.in_turn) and (is_recent or self.is_running(share.owner))

    def is_running(self, holder: WorkHolder) -> bool:
        return self.first("SELECT 1 AS one FROM running WHERE holder = ?", holder.id) is not None

    def end_interrupted(self, finishing: WorkHolder | None = None) -> None:
        """Ends the old commands that never reported their end, and that no process is running."""
        for row in self.run("SELECT * FROM running WHERE began < ?", time.time() - TURN_SECONDS):
            from rightofway.integrations.hooks import processes

            is_spared = finishing is not None and finishing.id == row.holder
            if not is_spared and not processes.is_running(row.text):
                self.run("DELETE FROM running WHERE holder = ?", row.holder)
                self.stop_expecting("holder = ?", row.holder)

    def commands(self, worktree: str | None = None) -> list[WorkRow]:
        """The commands that are running, newest first. `owner` is the holder."""
        rows = self.run(
            "SELECT * FROM running WHERE worktree = coalesce(?, worktree) ORDER BY began DESC",
            worktree,
        )
        for row in rows:
            row.owner = self.holder(row.holder)
        return [row for row in rows if row.owner.is_live]

    def author(self, kind: str, name: str) -> WorkHolder | None:
        row = self.first("SELECT holder FROM authors WHERE kind = ? AND name = ?", kind, name)
        return self.holder(row.holder) if row and row.holder else None

    def set_author(self, kind: str, name: str, holder: WorkHolder | None) -> None:
        self.run(
            "REPLACE INTO authors VALUES (?, ?, ?, ?)",
            kind,
            name,
            holder and holder.id,
            time.time(),
        )

    def tell(self, holder: WorkHolder, text: str) -> None:
        """Leaves a message for the holder's next call that can carry one."""
        self.run("INSERT OR IGNORE INTO messages VALUES (?, ?)", holder.id, text)

    def take_messages(self, holder: WorkHolder) -> list[str]:
        for wait in self.run("SELECT * FROM waits WHERE holder = ?", holder.id):
            if not self.obstacles(holder, wait.path, until_clean=wait.until_clean):
                self.run("DELETE FROM waits WHERE holder = ? AND path = ?", holder.id, wait.path)
                self.tell(holder, f"{shown(wait.path, holder)} is free now. Read it afresh first.")
        rows = self.run("SELECT text FROM messages WHERE holder = ? ORDER BY rowid", holder.id)
        if rows:
            self.run("DELETE FROM messages WHERE holder = ?", holder.id)
        return [row.text for row in rows]

    def obstacles(
        self, holder: WorkHolder | None, path: str, *, until_clean: bool = False
    ) -> list[WorkRow]:
        """Others' shares that stop an edit of a file, or with `until_clean` all of them."""
        return [
            share
            for share in self.work("path = ?", path)
            if not (holder and holder.acts_for(share.owner))
            and (until_clean or self.is_in_turn(share))
        ]


def db_folder_of(path: str) -> str | None:
    """The git folder in which the database for a real path is, or would be.

    A repository inside one that has a database uses that, so its copies outlast its deletion.
    """
    worktree = git.worktree_of(path)
    shared = worktree and git.shared_folder(worktree)
    if not worktree or not shared or worktree == "/" or exists(shared):
        return shared
    outer = db_folder_of(os.path.dirname(worktree))
    return outer if exists(outer) else shared


def bounds(path: str) -> tuple[str, str, str]:
    # "0" follows "/", so this range is all that begins with the folder's path.
    return path, f"{path.rstrip('/')}/", f"{path.rstrip('/')}0"


def exists(shared: str | None) -> bool:
    return shared is not None and os.path.exists(os.path.join(shared, FILE))


def shown(path: str, reader: WorkHolder | None) -> str:
    """A path from the root of the reader's worktree, or whole if it is elsewhere."""
    return path.removeprefix(f"{reader.worktree}/") if reader else path


def _stored_text(value: str) -> str | bytes:
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            is_name = all(not "\ud800" <= c <= "\udfff" or "\udc80" <= c <= "\udcff" for c in value)
            return os.fsencode(value) if is_name else value.encode(errors="replace").decode()
    return value


def _loaded(value: object) -> object:
    return os.fsdecode(value) if isinstance(value, bytes) else value
