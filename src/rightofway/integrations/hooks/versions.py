"""Keeps the contents of files in the work database, within bounds, and writes them back."""

from __future__ import annotations

import hashlib
import os
import stat
import time
import zlib

from rightofway.integrations.hooks import git
from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder, WorkRow

MOST_FILE_BYTES = 20 * 2**20
MOST_KEPT_BYTES = 500 * 2**20
KEPT_SECONDS = 14 * 24 * 3600
RESTORE = "`rightofway work restore`"
# The digest of a file that does not exist.
ABSENT = ""
# A file written this recently could change again within one tick of the disk's clock.
_SETTLED_NANOSECONDS = 2 * 10**9


def look(path: str, known: WorkRow | None = None, *, room: int = MOST_FILE_BYTES) -> WorkRow:
    """A file's `digest`, `mode`, `stamp` and `content`.

    The content is None if the file is absent, is as `known` says, or is larger than `room`.
    """
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        status = None
    if status is None or not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        return WorkRow(digest=ABSENT, mode=0, stamp="", content=None)
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
    found = WorkRow(digest=f"unread {stamp}", mode=status.st_mode, stamp=stamp, content=None)
    if known is not None and known.stamp == stamp:
        found.digest = known.digest
    elif stat.S_ISLNK(status.st_mode):
        found.content = os.fsencode(os.readlink(path))
    elif status.st_size <= min(room, MOST_FILE_BYTES):
        try:
            with open(path, "rb") as file:
                found.content = file.read()
        except OSError:
            return found
    if found.content is not None:
        found.digest = hashlib.sha256(found.content).hexdigest()
        if time.time_ns() - status.st_ctime_ns < _SETTLED_NANOSECONDS:
            found.stamp = None
    return found


def keep(db: WorkDb, worktree: str, path: str, version: WorkRow, is_listed: bool) -> bool:
    """Notes what a file is now. Returns whether this version can be brought back."""
    if version.content is not None and not is_kept(db, version.digest):
        packed = zlib.compress(version.content, 1)
        db.run("INSERT INTO contents VALUES (?, ?, ?)", version.digest, len(packed), packed)
    kept = is_kept(db, version.digest)
    db.run(
        "REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)",
        *(path, worktree, version.digest, version.mode, version.stamp, kept, is_listed),
    )
    return kept


def replace(
    db: WorkDb, known: WorkRow, actor: WorkHolder | None, cause: str, owners: list[WorkHolder]
) -> int:
    """Records that a row of `files` has been replaced, and returns the number of that version."""
    db.run(
        "INSERT INTO changes VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
        *(known.path, known.worktree, known.digest, known.mode, time.time(), actor and actor.id),
        *(cause, " ".join(str(owner.id) for owner in owners)),
    )
    return int(db.run("SELECT last_insert_rowid() AS id")[0].id)


def return_to_owners(db: WorkDb, version: WorkRow) -> None:
    """Gives a file to those who held it at that version, or to their parents, and to no others."""
    path, owners = version.path, [db.holder(int(each)) for each in version.owners.split()]
    heirs = [each if each.is_live else db.find(*each.conversation) or each for each in owners]
    for share in db.work("path = ?", path):
        if share.owner not in heirs:
            db.end_work("path = ? AND holder = ?", path, share.holder)
    for heir in (each for each in heirs if each.is_live):
        is_new = not db.work("path = ? AND holder = ?", path, heir.id)
        turn = {"in_turn": heir.working} if is_new else {}
        db.add_work(heir, version.worktree, path, changed=1, **turn)


def is_in_commit(version: WorkRow, commit: str) -> bool:
    """Whether a commit has this content at this path."""
    name = os.path.relpath(version.path, version.worktree)
    status, printed, _ = git.try_git(version.worktree, "cat-file", "--filters", f"{commit}:{name}")
    # What git printed has lost its last newline, if it had one.
    digests = (hashlib.sha256(os.fsencode(printed + end)).hexdigest() for end in ("\n", ""))
    return not status and version.digest in digests


def is_kept(db: WorkDb, digest: str) -> bool:
    return digest == ABSENT or bool(db.run("SELECT size FROM contents WHERE digest = ?", digest))


def note_seen(db: WorkDb, holder: int, path: str, digest: str) -> None:
    if seen(db, holder, path) != digest:
        db.run("REPLACE INTO seen VALUES (?, ?, ?)", holder, path, digest)


def seen(db: WorkDb, holder: int, path: str) -> str | None:
    """The digest of the file when the holder last read or wrote it."""
    row = db.first("SELECT digest FROM seen WHERE holder = ? AND path = ?", holder, path)
    return row.digest if row else None


def write_back(db: WorkDb, path: str, digest: str, mode: int) -> None:
    """Replaces a file in one step, so that a failure leaves it as it was."""
    if digest == ABSENT:
        os.unlink(path)
        return
    (packed,) = db.connection.execute(
        "SELECT bytes FROM contents WHERE digest = ?", [digest]
    ).fetchone()
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".rightofway-restore-{os.urandom(8).hex()}")
    try:
        if stat.S_ISLNK(mode):
            os.symlink(zlib.decompress(packed), draft)
        else:
            with open(draft, "xb") as file:
                os.fchmod(file.fileno(), stat.S_IMODE(mode))
                file.write(zlib.decompress(packed))
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        if os.path.lexists(draft):
            os.unlink(draft)


def prune(db: WorkDb) -> None:
    """Forgets what is past its age, and then the oldest versions until the rest fit."""
    oldest = time.time() - KEPT_SECONDS
    gone = "SELECT id FROM holders WHERE active < ?"
    for table in ("work", "running", "seen", "waits", "messages"):
        db.run(f"DELETE FROM {table} WHERE holder IN ({gone})", oldest)
    db.run("DELETE FROM authors WHERE at < ? AND kind NOT LIKE 'stash%'", oldest)
    for row in db.run("SELECT DISTINCT worktree FROM files"):
        if not os.path.isdir(row.worktree):
            _retire_files(db, row.worktree)
    db.run("DELETE FROM changes WHERE at < ?", oldest)
    db.run("DELETE FROM persons_versions WHERE path NOT IN (SELECT path FROM files)")
    _drop_unused(db)
    # Losses go last, so that a log that grows with each command cannot push them out.
    while is_full(db) and db.first("SELECT id FROM changes LIMIT 1"):
        db.run(
            "DELETE FROM changes WHERE id IN (SELECT id FROM changes ORDER BY is_loss, id "
            "LIMIT 1 + (SELECT count(*) / 20 FROM changes))"
        )
        _drop_unused(db)


def current_bytes(db: WorkDb) -> int:
    """The room that the latest version of each file takes."""
    query = "SELECT total(size) AS size FROM contents WHERE digest IN (SELECT digest FROM files)"
    return int(db.run(query)[0].size)


def is_full(db: WorkDb) -> bool:
    pages, free, size = (
        db.connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return bool((pages - free) * size > MOST_KEPT_BYTES)


def _retire_files(db: WorkDb, worktree: str) -> None:
    """Turns the files of a deleted worktree into losses, which can be restored until they age."""
    db.run(
        "INSERT INTO changes (path, worktree, digest, mode, at, cause, owners, is_loss) SELECT "
        "path, worktree, digest, mode, ?, 'its worktree was deleted', '', 1 FROM files "
        "WHERE worktree = ? AND digest != ''",
        *(time.time(), worktree),
    )
    db.run("DELETE FROM files WHERE worktree = ?", worktree)
    db.end_work("worktree = ?", worktree)


def _drop_unused(db: WorkDb) -> None:
    db.run(
        "DELETE FROM contents WHERE digest NOT IN "
        "(SELECT digest FROM files UNION SELECT digest FROM changes)"
    )
