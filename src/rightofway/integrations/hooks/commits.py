"""The pre-commit check: a commit holds only the work of whoever makes it."""

from __future__ import annotations

import os
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path

from rightofway.integrations.hooks import callers, git, history, places, refusals
from rightofway.integrations.hooks.changes import WorktreeComparison
from rightofway.integrations.hooks.places import Tree
from rightofway.integrations.hooks.refusals import Blocked
from rightofway.integrations.hooks.stores import Stores
from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder, WorkRow, db_folder_of, exists
from rightofway.values.errors import RightOfWayError

_PROBLEM = "This commit has files that others are working on."
_CURE = "Leave those out with `git restore --staged FILE`, and commit your own files by name."
# While one of these exists, git commits what history has, and no uncommitted work.
_REPLAYS = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")
_PERSONS_CURE = (
    "Wait until that turn ends, or end the ownership with `rightofway work release FILE`."
)


def check(folder: str, *, is_last: bool = False) -> None:
    """Checks the commit that git is about to make. Raises `Blocked`.

    The last check binds only agents, and only if the first was skipped or saw other files.
    """
    worktree = git.worktree_of(str(places.real(folder))) or folder
    if is_last and any(os.path.exists(f"{git.own_folder(worktree)}/{n}") for n in _REPLAYS):
        return
    listed = git.run_git(worktree, "diff", "--cached", "--name-only", "--no-renames", "-z")
    staged = [f"{worktree}/{name}" for name in listed.split("\0") if name]
    shared = db_folder_of(worktree)
    with closing(Stores()) as stores:
        trees = [tree for path in staged if (tree := stores.tree(Path(path).parent))]
        if not trees and not exists(shared):
            return
        with closing(WorkDb(shared)) as db:
            db.note_fired("pre-commit")
            db.end_interrupted()
            committers = callers.candidates(db, "commit")
            committer = next(iter(committers), None)
            head = git.ask_git(worktree, "rev-parse", "-q", "--verify", "HEAD")
            content = sha256(os.fsencode(f"{worktree} {head} {listed}")).hexdigest()
            is_checked = db.author(history.CHECKED, content) is committer
            db.run("DELETE FROM authors WHERE kind = ?", history.CHECKED)
            if is_last and (committer is None or is_checked):
                return
            # An earlier commit of the same command may have ended someone's ownership.
            WorktreeComparison(db, worktree, None).everything()
            try:
                check_files(db, stores, worktree, staged, committers)
            finally:
                with suppress(RightOfWayError):
                    stores.release_freed(db)
            db.set_author(history.NEXT_COMMIT, f"{worktree} {head}", committer)
            if not is_last:
                db.set_author(history.CHECKED, content, committer)


def check_files(
    db: WorkDb, stores: Stores, worktree: str, paths: list[str], committers: list[WorkHolder]
) -> None:
    """Refuses unless each of `committers` may commit the files. With none, a person commits."""
    by_tree: dict[Tree, list[Path]] = {}
    for path in map(Path, paths):
        if (tree := stores.tree(path.parent)) is not None:
            by_tree.setdefault(tree, []).append(path)
    shares: dict[str, list[WorkRow]] = {path: [] for path in paths}
    for share in db.work("worktree = ?", worktree):
        shares.get(share.path, []).append(share)
    with stores.enforcing(db, next(iter(committers), None)):
        for tree, files in by_tree.items():
            policy = tree.root / tree.policy.name
            if committers and policy in files and _is_new_policy_text(worktree, policy):
                raise Blocked(
                    "protected",
                    f"Only a person may commit a change to {policy.name}. Commit your own files by "
                    "name, leave this one as it is, and tell the user.",
                )
        for committer in list[WorkHolder | None](committers) or [None]:
            objections = (_objections(db, committer, some) for some in shares.values())
            if others := [each for some in objections for each in some]:
                cure = _CURE if committer else _PERSONS_CURE
                raise refusals.held(committer, others, _PROBLEM, cure, edit=False)
        for tree, files in by_tree.items():
            stores.check_claims(tree, files, committers, _PROBLEM, edits=False)


def _objections(db: WorkDb, committer: WorkHolder | None, shares: list[WorkRow]) -> list[WorkRow]:
    """A file's author or a person may commit it, except while another is editing it."""
    is_author = committer is None or bool(shares and committer.acts_for(shares[0].owner))
    others = (each for each in shares if not (committer and committer.acts_for(each.owner)))
    return [each for each in others if not is_author or db.is_in_turn(each)]


def _is_new_policy_text(worktree: str, policy: Path) -> bool:
    """Whether the commit changes the policy, other than to what a merge or a rebase brings in."""
    name = os.path.relpath(policy, worktree)

    def blob(revision: str) -> str:
        return git.ask_git(worktree, "rev-parse", "-q", "--verify", f"{revision}:{name}")

    if not blob("HEAD"):
        return False
    incoming = [blob(each) for each in ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REBASE_HEAD")]
    # `git merge --squash` leaves no MERGE_HEAD, and names its commits in the message.
    squashed = git.read_text(f"{git.own_folder(worktree)}/SQUASH_MSG").partition("\ncommit ")[2]
    other = squashed.partition("\n")[0] if squashed else "MERGE_HEAD"
    staged = blob("")
    if staged and staged in (*incoming, blob(other)):
        return False
    # Both sides may have changed the policy, and git has then merged the two.
    _, merged, _ = git.try_git(worktree, "merge-tree", "--write-tree", "HEAD", other)
    return not (staged and merged and staged == blob(merged.partition("\n")[0]))
