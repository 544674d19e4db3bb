"""Follows HEAD and the stash, to learn whose each commit and stash is and to announce moves."""

from __future__ import annotations

import os
import re

from rightofway.integrations.hooks import git
from rightofway.integrations.hooks.refusals import shortened
from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder, WorkRow

# The kinds of `authors`. The pre-commit check notes who is making the next commit on a HEAD,
# and whose list of staged files it has just passed.
COMMIT, NEXT_COMMIT, CHECKED, STASH = "commit", "next", "checked", "stash"
# A folder that `git clone` made, and where a branch was before a command that may delete it.
CLONE, TIP = "clone", "tip"
_MOST_ENTRIES = 100
_TAIL_BYTES = 1024


def follow_head(db: WorkDb, worktree: str) -> dict[str, WorkHolder | None]:
    """Reads what the reflog has gained. Returns each file that was committed, and by whom."""
    committed: dict[str, WorkHolder | None] = {}
    for old, new, message in _new_entries(db, worktree):
        verb = message.partition(":")[0].partition(" ")[0]
        actor = _likeliest(db.commands(worktree), verb, "switch" if verb == "checkout" else verb)
        # "checkout: moving from main to topic"
        is_switch = verb == "checkout" and len(set(message.split(" ")[3::2])) > 1
        if verb in ("commit", "revert"):
            on_top = (NEXT_COMMIT, f"{worktree} {old.strip('0') and old}")
            if db.first("SELECT at FROM authors WHERE kind = ? AND name = ?", *on_top):
                actor = db.author(*on_top)
                db.run("DELETE FROM authors WHERE kind = ? AND name = ?", *on_top)
            if "(amend)" in message.partition(":")[0]:
                _announce_dropped(db, actor, git.commits(worktree, "-n1", old), message)
            for name in git.commits(worktree, "-n1", new):
                db.set_author(COMMIT, name, actor)
            options = ("-r", "-z", "--root", "--no-commit-id", "--name-only")
            listed = git.ask_git(worktree, "diff-tree", *options, new)
            committed |= {f"{worktree}/{name}": actor for name in listed.split("\0")}
        elif is_switch or (old != new and "(pick)" not in message):
            _announce_move(db, worktree, actor, message)
            if not is_switch:
                dropped = git.commits(worktree, f"HEAD..{old}")
                for name in git.commits(worktree, f"{old}..HEAD") if dropped else ():
                    dropped.pop(name, None)
                _announce_dropped(db, actor, dropped, message)
    return committed


def has_head_moved(db: WorkDb, worktree: str) -> bool:
    """Whether the reflog has changed since it was last followed."""
    _, length, read = _reflog(db, worktree)
    return read is not None and read.length != length


def head(worktree: str) -> str:
    """The commit that HEAD is at, read from the end of the reflog so that git need not run."""
    file = f"{git.own_folder(worktree)}/logs/HEAD"
    start = max(0, os.path.getsize(file) - _TAIL_BYTES) if os.path.isfile(file) else 0
    commits = re.findall(r"(?m)^[0-9a-f]{40,} ([0-9a-f]{40,}) ", git.read_text(file, start))
    return commits[-1] if commits else "HEAD"


def _reflog(db: WorkDb, worktree: str) -> tuple[str, int, WorkRow | None]:
    """The reflog's file, its length, and the note of how much of it has been read."""
    file = f"{git.own_folder(worktree)}/logs/HEAD"
    length = os.path.getsize(file) if os.path.isfile(file) else 0
    return file, length, db.first("SELECT length FROM reflogs WHERE worktree = ?", worktree)


def _new_entries(db: WorkDb, worktree: str) -> list[tuple[str, str, str]]:
    file, length, read = _reflog(db, worktree)
    if read is not None and read.length == length:
        return []
    db.run("REPLACE INTO reflogs VALUES (?, ?)", worktree, length)
    entries = []
    for line in git.read_text(file, read.length).split("\n")[:-1] if read else ():
        fields, _, message = line.partition("\t")
        old, new, *_ = [*fields.split(" "), ""]
        # After `git gc` has shortened the reflog, the first line may be part of one.
        if len(old) == len(new) >= 40:
            entries.append((old, new, message))
    return entries[-_MOST_ENTRIES:]


def _likeliest(commands: list[WorkRow], *verbs: str) -> WorkHolder | None:
    """Who ran a git command: one whose text has it, else whoever began a command last."""
    best = max(commands, key=lambda each: bool({*verbs} & {*each.verbs.split()}), default=None)
    return best.owner if best else None


def _announce_move(db: WorkDb, worktree: str, mover: WorkHolder | None, message: str) -> None:
    owners = {share.holder for share in db.work("worktree = ? AND changed", worktree)}
    for owner in map(db.holder, sorted(owners - {mover and mover.id})):
        who = mover.name if mover else "Someone"
        db.tell(owner, f"{who} moved HEAD under your uncommitted work ({shortened(message)}).")
        if mover is not None:
            db.tell(
                mover,
                f"You moved HEAD ({shortened(message)}) in a checkout where {owner.name} has "
                f"uncommitted work. {owner.name} has been told.",
            )


def others_commits(
    db: WorkDb, caller: WorkHolder, commits: dict[str, str]
) -> dict[str, WorkHolder]:
    """Those of `git.commits` that another live conversation made, by their ids."""
    authors = {commit: db.author(COMMIT, name) for name, commit in commits.items()}
    return {
        commit: author
        for commit, author in authors.items()
        if author
        and author.conversation != caller.conversation
        and (db.find(*author.conversation) or author).is_live
    }


def _announce_dropped(
    db: WorkDb, actor: WorkHolder | None, commits: dict[str, str], message: str
) -> None:
    if actor is None:
        return
    for commit, author in others_commits(db, actor, commits).items():
        for reader in (author, actor):
            db.tell(
                reader,
                f"{actor.name} took {author.name}'s commit {commit} off the branch "
                f"({shortened(message)}). `git cherry-pick {commit}` brings it back.",
            )


def note_branches(db: WorkDb, worktree: str, caller: WorkHolder) -> None:
    for tip in git.ask_git(worktree, "rev-parse", "--branches").split():
        db.set_author(f"{TIP} {caller.id} {worktree}", tip, caller)


def follow_branches(db: WorkDb, worktree: str, caller: WorkHolder) -> None:
    """Tells of others' commits that have lost their last branch since `note_branches`."""
    kind = f"{TIP} {caller.id} {worktree}"
    if tips := [row.name for row in db.run("SELECT name FROM authors WHERE kind = ?", kind)]:
        db.run("DELETE FROM authors WHERE kind = ?", kind)
        dropped = git.commits_only_in(worktree, tips)
        _announce_dropped(db, caller, dropped, "it was deleted or moved")


def stash_kind(db: WorkDb, shared: str) -> str:
    """Each repository that uses the database has a stash of its own."""
    return STASH if shared == db.shared else f"{STASH} {os.path.relpath(shared, db.shared)}"


def follow_stash(db: WorkDb, worktree: str) -> None:
    if (shared := git.shared_folder(worktree)) is None:
        return
    kind, there = stash_kind(db, shared), set(git.stashes(shared))
    known = {row.name for row in db.run("SELECT name FROM authors WHERE kind = ?", kind)}
    if there == known:
        return
    # The stash is shared, so a command in any worktree may have changed it.
    stashers = [each for each in db.commands() if STASH in each.verbs.split()]
    commands = stashers or db.commands(worktree) or db.commands()
    for commit in there - known:
        # A stash's subject names the branch that it was made on.
        subject = git.ask_git(shared, "log", "-n1", "--format=%s", commit)
        on_branch = [each for each in commands if f"n {_branch(each.worktree)}:" in subject]
        db.set_author(kind, commit, _likeliest(on_branch or stashers))
    for commit in known - there:
        owner = db.author(kind, commit)
        db.run("DELETE FROM authors WHERE kind = ? AND name = ?", kind, commit)
        if owner and any(each.owner.conversation == owner.conversation for each in commands):
            continue
        if actor := _likeliest(commands):
            for reader in filter(None, (owner, actor)):
                db.tell(
                    reader,
                    f"A command of {actor.name}'s removed a stash of "
                    f"{owner.name if owner else 'the user'}'s. "
                    f"`git stash store -m restored {commit}` brings it back.",
                )


def _branch(worktree: str) -> str:
    head = git.read_text(f"{git.own_folder(worktree)}/HEAD").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else "(no branch)"
