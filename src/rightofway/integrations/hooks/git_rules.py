"""What a script's git commands are sure to reach, and the rules for shared stashes and commits.

Git itself says which files a pathspec or a `clean` reaches, so none of its matching is copied here.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from rightofway.integrations.hooks import git, history
from rightofway.integrations.hooks.commands import GitCall, known_paths
from rightofway.integrations.hooks.refusals import Blocked, introduce
from rightofway.integrations.hooks.shell import UNKNOWN, Arguments
from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder

# The commands that are judged, and their options that take a value.
_VALUED = {
    "add": "",
    "branch": "-u --set-upstream-to",
    "checkout": "-b -B --orphan --conflict",
    "clean": "-e --exclude",
    "commit": "-m --message -F --file -C -c -t --author --date --trailer --fixup --squash",
    "commit-tree": "-m -p -F",
    "mv": "",
    "reset": "",
    "restore": "-s --source",
    "rm": "",
    "stash": "-m --message",
    "switch": "-c -C --create --force-create --orphan --conflict",
    "worktree": "",
}
# After one of these, HEAD is no longer what it is now.
_MOVES_HEAD = "am checkout cherry-pick commit merge pull rebase reset revert switch"
# After one of these, a branch's commits may be in another place too.
_COPIES_COMMITS = "am cherry-pick fetch merge pull push rebase tag"
_WHOLE_TREE = [":/"]
# A test of a file's two letters in `git status --short`.
State = Callable[[str], bool]


def _is_tracked(state: str) -> bool:
    return state != git.UNTRACKED


def _is_unstaged(state: str) -> bool:
    return state[1] not in " ?"


def _is_staged(state: str) -> bool:
    return state[0] not in " ?"


class GitReach:
    """Follows one script's git commands in one worktree. `add` raises `Blocked`."""

    def __init__(self, db: WorkDb, caller: WorkHolder, worktree: str, *, writes: bool) -> None:
        """`writes` says that the script may also change files that are clean now."""
        self.db, self.caller, self.worktree = db, caller, worktree
        # Uncommitted files that are put back, set aside or deleted, each with the command.
        self.discards: list[tuple[str, str]] = []
        # Files and folders that are deleted or moved, each with the command.
        self.removals: list[tuple[str, str]] = []
        # Paths that are named to be put back, which the policy's rules may have a say in.
        self.named: list[str] = []
        # Files that are committed without the pre-commit check.
        self.unchecked: list[str] = []
        self._writes = writes
        self._adds: list[tuple[list[str], State, str]] = []
        self._is_head_known = self._is_index_known = self._are_branches_known = True
        self._folder, self._shared = worktree, git.shared_folder(worktree) or worktree
        # Whose each stash is, newest first, as the script goes on.
        kind = history.stash_kind(db, self._shared)
        self._stashes = [db.author(kind, commit) for commit in git.stashes(self._shared)]

    def add(self, call: GitCall) -> None:
        given = Arguments(call.words, _VALUED.get(call.verb, ""))
        self._folder = os.path.realpath(call.folder) if call.is_placed else self.worktree
        is_interactive = call.verb != "commit-tree" and given.has("-p --patch")
        if call.verb not in _VALUED or is_interactive or given.has("-h --help --dry-run"):
            pass
        elif call.verb == "add":
            pathspecs = given.operands if UNKNOWN not in "".join(given.operands) else []
            state = _is_tracked if given.has("-u --update") else bool
            self._adds.append((pathspecs or _WHOLE_TREE, state, self._folder))
        elif call.verb in ("commit", "commit-tree"):
            self._commit(call, given)
        elif call.is_placed:
            getattr(self, f"_{call.verb}")(given)
        self._is_head_known &= call.verb not in _MOVES_HEAD.split() or bool(given.separated)
        self._are_branches_known &= call.verb not in _COPIES_COMMITS.split()

    def _files(self, pathspecs: list[str], state: State, folder: str | None = None) -> list[str]:
        known = [each for each in pathspecs if each and UNKNOWN not in each]
        found = git.uncommitted_in(self.worktree, folder or self._folder, known) if known else {}
        return [path for path, letters in found.items() if state(letters)]

    def _discard(self, verb: str, pathspecs: list[str], state: State) -> list[str]:
        paths = self._files(pathspecs, state)
        self.discards += [(path, f"git {verb}") for path in paths]
        self.named += self._paths(pathspecs)
        return paths

    def _paths(self, words: list[str]) -> list[str]:
        return known_paths([word for word in words if not word.startswith(":")], self._folder)

    def _is_commit(self, word: str) -> bool:
        if UNKNOWN in word or word.startswith("-"):
            return False
        return bool(git.ask_git(self._folder, "rev-parse", "-q", "--verify", f"{word}^{{commit}}"))

    def _checkout(self, given: Arguments) -> None:
        pathspecs = given.separated or given.operands
        source = given.operands[: len(given.operands) - len(pathspecs)]
        if (
            not given.separated
            and pathspecs
            and (given.has("-b -B") or self._is_commit(pathspecs[0]))
        ):
            source, pathspecs = pathspecs[:1], pathspecs[1:]
        if pathspecs:
            self._discard("checkout", pathspecs, _is_tracked if source else _is_unstaged)
        else:
            self._switch(given, "checkout")

    def _switch(self, given: Arguments, verb: str = "switch") -> None:
        # Without force, git itself refuses a switch that would overwrite a changed file.
        if given.has("-f --force --discard-changes"):
            self._discard(f"{verb} --force", _WHOLE_TREE, _is_tracked)
        reset = given.values("-B -C --force-create")
        if reset and UNKNOWN not in "".join(reset + given.operands):
            start = (given.operands or ["HEAD"])[0]
            self._keep_commits(f"git {verb}", f"{start}..refs/heads/{reset[0]}")

    def _branch(self, given: Arguments) -> None:
        names, is_forced = given.operands, given.has("-f --force -D -M -C")
        if not is_forced or given.has("-r --remotes") or UNKNOWN in "".join(names):
            # Without force, git itself keeps unmerged commits. It may be making a branch for them.
            self._are_branches_known &= given.has("-d --delete -D")
            return
        if given.has("-d --delete -D"):
            lost, kept = names, []
        elif given.has("-m --move -M -c --copy -C"):
            lost, kept = names[-1:], names[-2:-1] or ["HEAD"]
        else:
            lost, kept = names[:1], names[1:2] or ["HEAD"]
        tips = [tip for name in lost if self._is_commit(tip := f"refs/heads/{name}")]
        if tips and self._are_branches_known and (self._is_head_known or kept != ["HEAD"]):
            others = [*kept, *(f"--exclude={name}" for name in lost)]
            cure = "No other branch has it. Leave the branch, or ask the user."
            self._refuse_loss("git branch", git.commits_only_in(self._folder, tips, *others), cure)

    def _restore(self, given: Arguments) -> None:
        is_staged = given.has("-S --staged")
        self._is_index_known &= not is_staged
        if not is_staged or given.has("-W --worktree"):
            has_source = is_staged or given.has("-s --source")
            self._discard("restore", given.operands, _is_tracked if has_source else _is_unstaged)

    def _reset(self, given: Arguments) -> None:
        self._is_index_known &= given.has("--soft")
        if given.has("--hard"):
            self._discard("reset --hard", _WHOLE_TREE, _is_tracked)
        if len(given.operands) == 1 and not given.separated and self._is_commit(given.operands[0]):
            self._keep_commits("git reset", f"{given.operands[0]}..HEAD")

    def _clean(self, given: Arguments) -> None:
        if given.has("-n -i --interactive") or UNKNOWN in "".join(given.operands):
            return
        flags = [flag for flag in ("-d", "-x", "-X") if given.has(flag)]
        flags += ["-f"] * len(given.values("-f --force"))
        flags += [f"--exclude={each}" for each in given.values("-e --exclude")]
        if UNKNOWN not in "".join(flags):
            listed = git.ask_git(self._folder, "clean", "-n", *flags, "--", *given.operands)
            names = re.findall(r"(?m)^Would remove (.*?)/?$", listed)
            self.removals += [(os.path.join(self._folder, name), "git clean") for name in names]

    def _rm(self, given: Arguments) -> None:
        if not given.has("-n --cached"):
            # Without force, git itself refuses to remove a changed file.
            is_forced = given.has("-f --force")
            self._discard("rm", given.operands, lambda state: is_forced and _is_tracked(state))

    def _mv(self, given: Arguments) -> None:
        if not given.has("-n"):
            self.removals += [(path, "git mv") for path in self._paths(given.operands[:-1])]
            self.named += self._paths(given.operands[-1:])

    def _worktree(self, given: Arguments) -> None:
        if given.operands[:1] in (["remove"], ["move"]):
            for word in given.operands[1:2]:
                # Git also takes the last parts of a worktree's path.
                linked = git.linked_worktrees(self._shared)
                paths = [each for each in linked if each.endswith(f"/{word}")] or self._paths(
                    [word]
                )
                self.removals += [(path, "git worktree") for path in paths]

    def _commit(self, call: GitCall, given: Arguments) -> None:
        if given.has("--amend") and call.is_placed:
            self._keep_commits("git commit --amend", "-n1", "HEAD")
        if not (call.skips_hooks or call.verb == "commit-tree" or given.has("-n --no-verify")):
            return
        named = given.operands if call.verb == "commit" else []
        is_known = UNKNOWN not in "".join(named)
        added = [path for add in self._adds for path in self._files(*add)]
        self.unchecked += self._files(named if is_known else _WHOLE_TREE, _is_tracked)
        if named and not given.has("-i --include"):
            self.unchecked += set(added) & set(self._files(named, bool))
            return
        self.unchecked += added
        if given.has("-a --all"):
            self.unchecked += self._files(_WHOLE_TREE, _is_tracked)
        elif self._is_index_known:
            self.unchecked += self._files(_WHOLE_TREE, _is_staged)

    def _keep_commits(self, command: str, *revisions: str) -> None:
        dropped = git.commits(self._folder, *revisions) if self._is_head_known else {}
        cure = "Make a new commit on top instead. `git revert` undoes a commit and keeps it."
        self._refuse_loss(command, dropped, cure)

    def _refuse_loss(self, command: str, dropped: dict[str, str], cure: str) -> None:
        for commit, author in history.others_commits(self.db, self.caller, dropped).items():
            raise Blocked(
                "others_commit",
                f"`{command}` would take away the commit {commit}, which {introduce(author)} made. "
                f"{cure}",
            )

    def _stash(self, given: Arguments) -> None:
        has_action = given.operands and given.operands != given.separated
        action, *rest = given.operands if has_action else ["push", *given.operands]
        if action in ("push", "save"):
            self._push_stash(given, rest if action == "push" else [])
        elif action == "store":
            self._stashes.insert(0, self.caller)
        elif action == "clear":
            for place in range(len(self._stashes)):
                self._check_stash(action, place)
            self._stashes.clear()
        elif action in ("pop", "drop", "apply", "branch"):
            named = rest[action == "branch" :]
            number = re.fullmatch(
                r"(?:(?:refs/)?stash@\{)?(\d{1,6})\}?", named[0] if named else "0"
            )
            if number is None or (place := int(number[1])) >= len(self._stashes):
                return
            if action != "apply" or not named:
                self._check_stash(action, place)
            if action != "apply":
                del self._stashes[place]

    def _push_stash(self, given: Arguments, pathspecs: list[str]) -> None:
        takes_untracked = given.has("-u --include-untracked -a --all")
        state = _is_staged if given.has("-S --staged") else bool if takes_untracked else _is_tracked
        is_open = given.has("--pathspec-from-file") or UNKNOWN in "".join(pathspecs)
        reached = pathspecs or ([] if is_open else _WHOLE_TREE)
        if self._discard("stash", reached, state) or is_open or self._writes:
            self._stashes.insert(0, self.caller)
        if given.has("-a --all"):
            self._clean(Arguments(["-fdX", "--", *reached]))

    def _check_stash(self, action: str, place: int) -> None:
        owner, own = self._stashes[place], self.caller.conversation
        if (owner and owner.conversation == own) or (owner is None and action == "apply"):
            return
        mine = [n for n, each in enumerate(self._stashes) if each and each.conversation == own]
        verb = "drop" if action == "clear" else action
        cure = (
            f"Name your own: `git stash {verb} stash@{{{mine[0]}}}`."
            if mine
            else f"You have no stash. If the user asked for that one, `git stash apply "
            f"stash@{{{place}}}` copies it and leaves it there."
        )
        raise Blocked(
            "others_stash",
            f"`git stash {action}` would take stash@{{{place}}}, which belongs to "
            f"{introduce(owner) if owner else 'the user'}. Worktrees share the stash. {cure}",
        )
