"""Overlaps between worktrees, with `git merge` as the judge."""

import os
import random
import shutil
from collections import Counter

import pytest

from rightofway.integrations.hooks import overlaps
from support.coding import git

NAME = "src/a.py"
TEXT = "".join(f"def step_{n}():\n    return {n}\n\n\n" for n in range(20))


@pytest.fixture
def other(repo):
    (repo / NAME).write_text(TEXT)
    git(repo, "commit", "-am", "Steps")
    git(repo, "worktree", "add", "../other")
    return repo.parent / "other"


def change(root, old, new, name=NAME):
    (root / name).write_bytes((root / name).read_bytes().replace(old.encode(), new.encode(), 1))
    return " ".join(overlaps.warnings(str(root), [name]))


def places(root):
    return [overlap.place for overlap in overlaps.everywhere(str(root))]


@pytest.mark.parametrize("state", ["uncommitted", "committed", "deleted worktree"])
def test_only_lines_that_git_could_not_merge_are_named_and_only_once(repo, other, state):
    change(other, "def step_0", "import os\nimport sys\ndef step_0")
    change(other, "return 5", "return 'theirs'")
    if state != "uncommitted":
        git(other, "commit", "-am", "Theirs")
    if state == "deleted worktree":
        shutil.rmtree(other)
    index = (repo / ".git/index").read_bytes()
    assert not change(repo, "return 15", "return 'far'")
    assert not places(repo)
    told = change(repo, "return 5", "return 'ours'")
    assert f"{NAME}:22 " in told and f"{other} (branch other)" in told
    assert not change(repo, "return 16", "return 'far'")
    assert change(repo, "'ours'", "'ours again'")
    assert places(repo) == [f"{NAME}:22"]
    assert (repo / ".git/index").read_bytes() == index


def test_a_merged_branch_and_one_being_merged_are_no_rivals(repo, other):
    change(other, "return 5", "return 'theirs'")
    change(repo, "return 5", "return 'ours'")
    for root in (repo, other):
        git(root, "commit", "-am", "Change")
    assert git(repo, "merge", "other", check=False).returncode
    git(repo, "checkout", "--ours", NAME)
    assert not change(repo, "'ours'", "'both'")
    git(repo, "commit", "-am", "Merge")
    assert not change(repo, "'both'", "'later'")


def test_a_renamed_file_is_followed_and_a_deleted_one_conflicts(repo, other):
    change(other, "return 5", "return 'theirs'")
    (other / NAME).rename(other / "moved.py")
    assert not change(repo, "return 15", "return 'far'")
    assert f"{NAME}:22" in change(repo, "return 5", "return 'ours'")
    (other / "moved.py").unlink()
    assert places(repo) == [NAME]


def test_a_sparse_worktree_has_not_deleted_what_it_leaves_out(repo, other):
    git(other, "sparse-checkout", "set", "docs")
    assert not change(repo, "return 5", "return 'ours'")


def test_new_binary_ignored_and_union_files(repo, other):
    (repo / ".git/info/exclude").write_text(".env\n")
    (repo / ".git/info/attributes").write_text("NEWS merge=union\n")
    names = ["new é.py", "logo.png", ".env", "NEWS", "same.py"]
    for root in (repo, other):
        for name in names:
            text = "same" if name == "same.py" else root.name + "\0" * name.endswith(".png")
            (root / name).write_text(f"{text}\n")
    told = " ".join(overlaps.warnings(str(repo), names))
    assert [name for name in names if name in told] == names[:2]
    assert places(repo) == ["logo.png", "new é.py:1"]


def test_carriage_returns_of_a_checkout_are_no_change(repo, other):
    for root in (repo, other):
        (root / NAME).write_bytes(TEXT.replace("\n", "\r\n").encode())
    change(other, "return 5", "return 'theirs'")
    assert not change(repo, "return 15", "return 'far'")


def patched(lines, chance):
    lines = list(lines)
    for _ in range(chance.randint(1, 4)):
        start, source = chance.randrange(len(lines)), chance.randrange(len(lines))
        new = [f"    value = {chance.randrange(9)}\n"] * chance.randint(0, 3)
        copied = lines[source : source + chance.randint(1, 8)]
        lines[start : start + chance.randint(0, 8)] = chance.choice([new, new, copied])
    return "".join(lines)


def test_generated_pairs_of_patches_are_judged_as_git_merge_judges_them(repo):
    """Set PAIRS for a longer run, and pass `-s` to see the counts."""
    chance = random.Random(1)
    source = TEXT + "".join(f"if x > {n}:\n    x -= 1\nelse:\n    pass\n\n" for n in range(12))
    lines = source.splitlines(keepends=True)
    names = [f"src/{n}.py" for n in range(int(os.environ.get("PAIRS", 60)))]
    for name in names:
        (repo / name).write_text(source)
    git(repo, "add", ".")
    git(repo, "commit", "-m", "Base")
    git(repo, "worktree", "add", "../other")
    for root in (repo, repo.parent / "other"):
        for name in names:
            (root / name).write_text(patched(lines, chance))
        git(root, "commit", "-am", "Patch")
    flagged = {overlap.name for overlap in overlaps.everywhere(str(repo))}
    git(repo, "merge", "other", check=False)
    conflicts = set(git(repo, "diff", "--name-only", "--diff-filter=U").stdout.split())
    print("(conflicts, flagged):", Counter((n in conflicts, n in flagged) for n in names))
    assert len(names) / 5 < len(conflicts) < len(names) * 4 / 5
    assert len(flagged ^ conflicts) <= len(names) / 50
