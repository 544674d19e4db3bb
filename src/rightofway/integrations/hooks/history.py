"""Follows HEAD and the stash, to learn whose each commit and stash is and to announce moves."""

from __future__ import annotations

import os

from rightofway.integrations.hooks import git
from rightofway.integrations.hooks.ledger import Ledger, LedgerRow, WorkHolder
from rightofway.integrations.hooks.refusals import brief

# The kinds of `authors`. The pre-commit check notes who is making the next commit on a HEAD,
# and whose list of staged files it has just passed.
COMMIT, NEXT_COMMIT, CHECKED, STASH = "commit", "next", "checked", "stash"
_MOST_ENTRIES = 100


def follow_head(ledger: Ledger, worktree: str) -> dict[str, WorkHolder | None]:
    """Reads what the reflog has gained. Returns each file that was committed, and by whom."""
    committed: dict[str, WorkHolder | None] = {}
    for old, new, message in _new_entries(ledger, worktree):
        verb = message.partition(":")[0].partition(" ")[0]
        actor = _likeliest(
            ledger.commands(worktree), verb, "switch" if verb == "checkout" else verb
        )
        # "checkout: moving from main to topic"
        is_switch = verb == "checkout" and len(set(message.split(" ")[3::2])) > 1
        if verb in ("commit", "revert"):
            on_top = (NEXT_COMMIT, f"{worktree} {old.strip('0') and old}")
            if ledger.first("SELECT at FROM authors WHERE kind = ? AND name = ?", *on_top):
                actor = ledger.author(*on_top)
                ledger.run("DELETE FROM authors WHERE kind = ? AND name = ?", *on_top)
            if "(amend)" in message.partition(":")[0]:
                _announce_dropped(ledger, actor, git.commits(worktree, "-n1", old), message)
            for name in git.commits(worktree, "-n1", new):
                ledger.set_author(COMMIT, name, actor)
            options = ("-r", "-z", "--root", "--no-commit-id", "--name-only")
            listed = git.ask_git(worktree, "diff-tree", *options, new)
            committed |= {f"{worktree}/{name}": actor for name in listed.split("\0")}
        elif is_switch or (old != new and "(pick)" not in message):
            _announce_move(ledger, worktree, actor, message)
            if not is_switch:
                dropped = git.commits(worktree, f"HEAD..{old}")
                for name in git.commits(worktree, f"{old}..HEAD") if dropped else ():
                    dropped.pop(name, None)
                _announce_dropped(ledger, actor, dropped, message)
    return committed


def has_head_moved(ledger: Ledger, worktree: str) -> bool:
    """Whether the reflog has changed since it was last followed."""
    _, length, read = _reflog(ledger, worktree)
    return read is not None and read.length != length


def _reflog(ledger: Ledger, worktree: str) -> tuple[str, int, LedgerRow | None]:
    """The reflog's file, its length, and the ledger's note of how much of it has been read."""
    file = f"{git.own_folder(worktree)}/logs/HEAD"
    length = os.path.getsize(file) if os.path.isfile(file) else 0
    return file, length, ledger.first("SELECT length FROM reflogs WHERE worktree = ?", worktree)


def _new_entries(ledger: Ledger, worktree: str) -> list[tuple[str, str, str]]:
    file, length, read = _reflog(ledger, worktree)
    if read is not None and read.length == length:
        return []
    ledger.run("REPLACE INTO reflogs VALUES (?, ?)", worktree, length)
    entries = []
    for line in git.read_text(file, read.length).split("\n")[:-1] if read else ():
        fields, _, message = line.partition("\t")
        old, new, *_ = [*fields.split(" "), ""]
        # After `git gc` has shortened the reflog, the first line may be part of one.
        if len(old) == len(new) >= 40:
            entries.append((old, new, message))
    return entries[-_MOST_ENTRIES:]


def _likeliest(commands: list[LedgerRow], *verbs: str) -> WorkHolder | None:
    """Who ran a git command: one whose text has it, else whoever began a command last."""
    best = max(commands, key=lambda each: bool({*verbs} & {*each.verbs.split()}), default=None)
    return best.owner if best else None


def _announce_move(ledger: Ledger, worktree: str, mover: WorkHolder | None, message: str) -> None:
    owners = {share.holder for share in ledger.work("worktree = ? AND changed", worktree)}
    for owner in map(ledger.holder, sorted(owners - {mover and mover.id})):
        who = mover.name if mover else "Someone"
        ledger.tell(owner, f"{who} moved HEAD under your uncommitted work ({brief(message)}).")
        if mover is not None:
            ledger.tell(
                mover,
                f"You moved HEAD ({brief(message)}) in a checkout where {owner.name} has "
                f"uncommitted work. {owner.name} has been told.",
            )


def others_commits(
    ledger: Ledger, caller: WorkHolder, commits: dict[str, str]
) -> dict[str, WorkHolder]:
    """Those of `git.commits` that another live conversation made, by their ids."""
    authors = {commit: ledger.author(COMMIT, name) for name, commit in commits.items()}
    return {
        commit: author
        for commit, author in authors.items()
        if author
        and author.conversation != caller.conversation
        and (ledger.find(*author.conversation) or author).is_live
    }


def _announce_dropped(
    ledger: Ledger, actor: WorkHolder | None, commits: dict[str, str], message: str
) -> None:
    if actor is None:
        return
    for commit, author in others_commits(ledger, actor, commits).items():
        for reader in (author, actor):
            ledger.tell(
                reader,
                f"{actor.name} took {author.name}'s commit {commit} off the branch "
                f"({brief(message)}). `git cherry-pick {commit}` brings it back.",
            )


def follow_stash(ledger: Ledger, worktree: str) -> None:
    assert ledger.shared is not None
    there = set(git.stashes(ledger.shared))
    known = {row.name for row in ledger.run("SELECT name FROM authors WHERE kind = ?", STASH)}
    if there == known:
        return
    # The stash is shared, so a command in any worktree may have changed it.
    stashers = [each for each in ledger.commands() if STASH in each.verbs.split()]
    commands = stashers or ledger.commands(worktree) or ledger.commands()
    for commit in there - known:
        # A stash's subject names the branch that it was made on.
        subject = git.ask_git(ledger.shared, "log", "-n1", "--format=%s", commit)
        on_branch = [each for each in commands if f"n {_branch(each.worktree)}:" in subject]
        ledger.set_author(STASH, commit, _likeliest(on_branch or stashers))
    for commit in known - there:
        owner = ledger.author(STASH, commit)
        ledger.run("DELETE FROM authors WHERE kind = ? AND name = ?", STASH, commit)
        if owner and any(each.owner.conversation == owner.conversation for each in commands):
            continue
        if actor := _likeliest(commands):
            for reader in filter(None, (owner, actor)):
                ledger.tell(
                    reader,
                    f"A command of {actor.name}'s removed a stash of "
                    f"{owner.name if owner else 'the user'}'s. "
                    f"`git stash store -m restored {commit}` brings it back.",
                )


def _branch(worktree: str) -> str:
    head = git.read_text(f"{git.own_folder(worktree)}/HEAD").strip()
    return head.removeprefix("ref: refs/heads/") if head.startswith("ref:") else "(no branch)"
