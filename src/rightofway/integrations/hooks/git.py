"""Asks git about a worktree. Nothing here changes a ref, the index or the stash."""

from __future__ import annotations

import os

# Git's hooks that check a commit. `--no-verify` skips the first, and not the second.
PRE_COMMIT, LAST_CHECK = "pre-commit", "prepare-commit-msg"
# The exit status by which the second refuses, which no crash gives.
LAST_REFUSAL = 3


def worktree_of(path: str) -> str | None:
    """The worktree that holds a real path, which need not exist."""
    while not os.path.exists(os.path.join(path, ".git")):
        path, name = os.path.split(path)
        if not name:
            return None
    return path


def own_folder(worktree: str) -> str:
    """The git folder that has this worktree's HEAD and index."""
    marker = os.path.join(worktree, ".git")
    named = read_text(marker).removeprefix("gitdir:").strip()
    return os.path.join(worktree, named) if named else marker


def shared_folder(worktree: str) -> str | None:
    """The git folder that all of a repository's worktrees share, if git would accept it."""
    own = own_folder(worktree)
    shared = os.path.realpath(os.path.join(own, read_text(f"{own}/commondir").strip()))
    return shared if os.path.exists(f"{shared}/HEAD") else None


def linked_worktrees(shared: str) -> list[str]:
    folder = os.path.join(shared, "worktrees")
    notes = [f"{folder}/{name}" for name in os.listdir(folder)] if os.path.isdir(folder) else []
    markers = [(note, read_text(f"{note}/gitdir").strip()) for note in notes]
    return [os.path.realpath(os.path.join(note, named, "..")) for note, named in markers if named]


def read_text(file: str, start: int = 0) -> str:
    """A small file's text from a byte offset, or nothing if there is no such file."""
    if not os.path.isfile(file):
        return ""
    with open(file, "rb") as opened:
        opened.seek(start)
        return os.fsdecode(opened.read())


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def run_git(folder: str | os.PathLike[str], *args: str, allowed: int = 0) -> str:
    """What git prints. `allowed` is an exit status that is no failure."""
    status, printed, fault = try_git(folder, *args)
    if status not in (0, allowed):
        from rightofway.values.errors import InvalidValueError

        fault = fault.strip().removeprefix("fatal: ").rstrip(".")
        raise InvalidValueError(f"git failed in {folder}: {fault}.")
    return printed


def ask_git(folder: str, *args: str) -> str:
    """What git prints, or nothing if it fails, as it may on words from an agent's command."""
    status, printed, _ = try_git(folder, *args)
    return "" if status else printed


def try_git(folder: str | os.PathLike[str], *args: str) -> tuple[int, str, str]:
    """The exit status, the output and the error output."""
    words = ["git", "--no-optional-locks", "-C", folder, "-c", "core.quotePath=false", *args]
    (output, output_end), (faults, faults_end) = os.pipe(), os.pipe()
    streams = [
        (os.POSIX_SPAWN_DUP2, output_end, 1),
        (os.POSIX_SPAWN_DUP2, faults_end, 2),
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
    ]
    try:
        # Importing `subprocess` would take longer than running git does.
        child = os.posix_spawnp("git", words, {**os.environ, "LC_ALL": "C"}, file_actions=streams)
    finally:
        os.close(output_end)
        os.close(faults_end)
        printed, fault = _drain(output, faults)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), printed.removesuffix("\n"), fault


def _drain(*pipes: int) -> list[str]:
    """Reads pipes to their ends, side by side so that neither fills up, and closes them."""
    from select import select

    read, unfinished = {pipe: bytearray() for pipe in pipes}, list(pipes)
    while unfinished:
        for pipe in select(unfinished, [], [])[0]:
            read[pipe] += (chunk := os.read(pipe, 2**16))
            if not chunk:
                unfinished.remove(pipe)
                os.close(pipe)
    return [os.fsdecode(bytes(text)) for text in read.values()]


UNTRACKED = "??"
_STATUS = ("status", "--porcelain", "-z", "-uall", "--no-renames", "--ignore-submodules=all")


def uncommitted(worktree: str) -> tuple[dict[str, str], list[str]]:
    """Each changed or untracked file with its two letters from `git status --short`, and the
    submodules and untracked repositories, whose files are left out."""
    listed = run_git(worktree, *_STATUS)
    inner = [entry[3:-1] for entry in listed.split("\0") if entry.endswith("/")]
    settings = (line.partition("=") for line in read_text(f"{worktree}/.gitmodules").split("\n"))
    inner += [value.strip().strip('"') for name, _, value in settings if name.strip() == "path"]
    folders = (os.path.realpath(f"{worktree}/{name}") for name in inner)
    nested = [each for each in folders if is_within(each, worktree) and shared_folder(each)]
    return _by_path(worktree, listed), nested


def uncommitted_in(worktree: str, folder: str, pathspecs: list[str]) -> dict[str, str]:
    """Each changed or untracked file that matches pathspecs, as git reads them in `folder`."""
    return _by_path(worktree, ask_git(folder, *_STATUS, "--", *pathspecs))


def _by_path(worktree: str, listed: str) -> dict[str, str]:
    found: dict[str, str] = {}
    entries = dict.fromkeys(listed.split("\0"))
    for entry in entries:
        path, letters = f"{worktree}/{entry[3:]}", entry[:2]
        # After `git rm --cached`, a file that is still there is also untracked, or else ignored.
        if letters == "D " and f"{UNTRACKED}{entry[2:]}" not in entries and os.path.isfile(path):
            continue
        # A closing slash marks a repository inside this one.
        if entry and not entry.endswith("/"):
            found.setdefault(path, letters)
    return found


def is_ignored(worktree: str, path: str) -> bool:
    if is_within(path, f"{worktree}/.git"):
        return True
    # Reading a large index is slow, and only a file that matches a pattern needs it.
    return all(
        ask_git(worktree, "check-ignore", *option, "--", path) for option in (["--no-index"], [])
    )


def commits(folder: str, *revisions: str) -> dict[str, str]:
    """Each commit's short id by its author date and subject, which a rebase leaves as they are."""
    lines = ask_git(
        folder, "log", "-n1000", "--no-show-signature", "--format=%h %at %s", *revisions, "--"
    )
    return {line.partition(" ")[2]: line.partition(" ")[0] for line in lines.split("\n") if line}


def commits_only_in(folder: str, tips: list[str], *others: str) -> dict[str, str]:
    """The `commits` of `tips` that no branch, tag or remote has, even as a rebased copy.

    `others` may add a revision to those, or exclude a branch from them.
    """
    elsewhere = (*others, "--branches", "--tags", "--remotes")
    alone = commits(folder, *tips, "--not", *elsewhere)
    copies = commits(folder, *elsewhere, "--not", *alone.values()) if alone else {}
    return {name: commit for name, commit in alone.items() if name not in copies}


def stashes(shared: str) -> list[str]:
    """The commit of each stash, with `stash@{0}` first."""
    if os.path.isdir(f"{shared}/reftable"):
        return ask_git(shared, "log", "-g", "--format=%H", "refs/stash", "--").split()
    lines = read_text(f"{shared}/logs/refs/stash").split("\n")
    return [line.split(" ")[1] for line in reversed(lines) if line]
