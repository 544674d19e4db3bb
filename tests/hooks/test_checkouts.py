"""Submodules, repositories inside the repository, clones, and worktrees that no command names."""

import pytest

from rightofway.integrations.hooks import git as hooks_git
from support.coding import Claude, git, is_refusal


@pytest.fixture(autouse=True)
def _in_repo(repo, cli, monkeypatch):
    monkeypatch.chdir(repo)


@pytest.fixture
def library(repo):
    root = repo.with_name("library")
    root.mkdir()
    for name in ("x.py", "y.py"):
        (root / name).write_text("first\n")
    for words in (["init"], ["add", "."], ["commit", "-m", "Begin"]):
        git(root, *words)
    return root


@pytest.fixture
def submodule(repo, library):
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    git(repo, "commit", "-m", "Library")
    return repo / "lib"


@pytest.mark.parametrize("has_agents_work", [True, False])
@pytest.mark.parametrize(
    "command", ["git submodule update --force", "git reset --hard --recurse-submodules"]
)
def test_work_in_a_submodule_is_restored_from_the_root(
    submodule, one, two, cli, command, has_agents_work
):
    (submodule / "y.py").write_text("typed\n")
    if has_agents_work:
        one.append("lib/x.py", "precious\n")
    assert "the user's uncommitted work in lib/y.py" in two.shell(command)
    assert cli("work", "restore", "lib").exit_code == 0
    assert (submodule / "y.py").read_text() == "typed\n"
    assert ("precious" in (submodule / "x.py").read_text()) == has_agents_work


def test_an_agent_that_starts_in_a_submodule_is_known_at_the_root(submodule, two):
    Claude(submodule, "inner").append("x.py", "precious\n")
    assert "rule: others_worktree" in two.shell("rm -rf lib")
    assert "rule: held" in two.shell("git -C lib checkout x.py")


def test_a_submodule_has_a_stash_of_its_own(submodule, one, two):
    one.append("lib/x.py", "precious\n")
    assert one.shell("git -C lib stash") is None
    assert two.shell("make") is None
    assert "rule: others_stash" in two.shell("git -C lib stash pop")
    assert one.shell("git -C lib stash pop") is None


def test_an_ordinary_command_runs_git_once_on_each_side(submodule, one, monkeypatch):
    one.shell("make")
    verbs, try_git = [], hooks_git.try_git
    monkeypatch.setattr(hooks_git, "try_git", lambda *a: (verbs.append(a[1]), try_git(*a))[1])
    one.shell("make")
    assert verbs == ["status", "status"]


@pytest.mark.parametrize("ignored", ["", "pkgs/"])
def test_a_repository_inside_is_guarded_and_its_copies_outlast_it(
    repo, library, one, two, cli, ignored
):
    (repo / ".git/info/exclude").write_text(ignored)
    git(repo, "clone", library, "pkgs/tool")
    one.write("pkgs/tool/new.py", "precious\n")
    assert "rule: others_worktree" in two.shell("rm -rf pkgs")
    assert "work restore" in two.shell("echo rm -rf pkgs | sh")
    cli("work", "restore", "pkgs/tool/new.py")
    assert (repo / "pkgs/tool/new.py").read_text() == "precious\n"
    assert is_refusal(two.shell("rm -rf pkgs")) == (not ignored)


def test_a_persons_work_in_a_repository_inside_is_kept(repo, library, two, cli):
    git(repo, "clone", library, "pkgs/tool")
    (repo / "pkgs/tool/x.py").write_text("typed\n")
    assert "the user's uncommitted work" in two.shell("rm -rf pkgs")
    cli("work", "restore", "pkgs")
    assert (repo / "pkgs/tool/x.py").read_text() == "typed\n"


@pytest.mark.parametrize("source", [".", "../library"])
@pytest.mark.parametrize(
    ("clone", "removed"),
    [("ref", "ref"), ("tmp/ref", "tmp"), ("ref", "ref/.git"), ("../ref", "../ref")],
)
def test_an_agent_may_delete_its_own_clone(repo, library, one, source, clone, removed):
    one.shell(f"git clone -q {source} {clone}")
    one.write(f"{clone}/try.py", "x\n")
    assert one.shell(f"rm -rf {removed}") is None
    assert not (repo / removed).exists()


def test_a_clone_that_failed_gives_no_right_to_its_folder(one, two):
    two.append("src/a.py", "precious\n")
    one.shell("git clone . src")
    assert "rule: held" in one.shell("rm -rf src")


def test_a_clone_that_is_anothers_or_in_use_stays(repo, one, two):
    git(repo, "clone", ".", "../theirs")
    assert "rule: protected" in one.shell("git clone . ../theirs; rm -rf ../theirs")
    one.shell("git clone . ../theirs; git clone . ../ref")
    assert "rule: protected" in one.shell("rm -rf ../theirs")
    assert "rule: protected" in two.shell("rm -rf ../ref")
    two.append("../ref/src/a.py", "precious\n")
    assert "rule: others_worktree" in one.shell("rm -rf ../ref")


@pytest.mark.parametrize(
    "command",
    [
        "git worktree list --porcelain | sed -n 's/^worktree //p' | tail -n +2"
        " | xargs -d '\\n' -n1 git worktree remove --force",
        'for each in trees/*; do rm -rf "$each"; done',
        "git clean -ffd",
    ],
)
def test_a_persons_work_in_worktrees_that_are_swept_away_is_kept(repo, two, cli, command):
    files = [repo / f"trees/{name}/src/a.py" for name in ("x", "y")]
    for file in files:
        git(repo, "worktree", "add", file.parents[1])
        file.write_text("typed\n")
    assert "the user's uncommitted work" in two.shell(command)
    assert cli("work", "restore", "trees").exit_code == 0
    assert [file.read_text() for file in files] == ["typed\n"] * 2


def test_a_worktree_that_a_person_deleted_is_listed_at_once(repo, cli):
    git(repo, "worktree", "add", "../other")
    far = Claude(repo.with_name("other"), "far")
    far.write("new.py", "precious\n")
    far.stop("SessionEnd")
    git(repo, "worktree", "remove", "--force", "../other")
    assert "other/new.py" in cli("work", "restore").stdout
