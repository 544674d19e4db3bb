"""Every worktree of a repository shares one store, however git lays the repository out."""

import shutil

import pytest

import rightofway
from support import POLICIES
from support.coding import git

PAY = {
    "op": "act",
    "agent": "invoice-agent",
    "key": "p",
    "action": "pay",
    "resource": "invoice:1",
    "account": "operating",
    "amount": "40",
    "payee": "v-7",
}
LAYOUTS = ["plain", "submodule", "separate", "separate .git", "bare"]


@pytest.fixture(autouse=True)
def _own_git(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "t")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "t@example.invalid")


def worktrees(top, layout, inner="."):
    """The policy's folder in the main worktree, if there is one, and in a linked one."""
    origin, first, second = top / "origin", top / "the main #1", top / "second"
    (origin / inner).mkdir(parents=True)
    shutil.copy(POLICIES / "payables.yaml", origin / inner / "rightofway.yaml")
    for step in (["init"], ["add", "."], ["commit", "-m", "t"]):
        git(origin, *step)
    if layout == "submodule":
        git(top, "init", "outer")
        first = top / "outer" / first.name
        git(
            first.parent, "-c", "protocol.file.allow=always", "submodule", "add", origin, first.name
        )
    elif layout == "bare":
        git(top, "clone", "--bare", origin, "data")
        git(top / "data", "worktree", "add", "--detach", first)
    elif layout == "plain":
        git(top, "clone", origin, first)
    else:
        (top / "apart").mkdir()
        data = "data" if layout == "separate" else "apart/.git"
        git(top, "clone", "--separate-git-dir", data, origin, first)
    git(first, "worktree", "add", "--detach", second)
    return first / inner, second / inner


def pays(folder, **options):
    with rightofway.open(folder, **options) as row:
        decision = row.submit(PAY)
    assert decision.status == "granted"
    return not decision.replayed


def pays_from(place, folder):
    return pays(folder, store=place / ".rightofway" / "store.db", create=True)


@pytest.mark.parametrize("inner", [".", "config"])
@pytest.mark.parametrize("order", [1, -1], ids=["main first", "linked first"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_worktrees_share_one_store(tmp_path, layout, order, inner):
    one, other = worktrees(tmp_path, layout, inner)[::order]
    assert [pays(each, create=True) for each in (one, other, one)] == [True, False, False]


@pytest.mark.parametrize("layout", ["submodule", "separate"])
def test_a_linked_worktree_follows_the_main_ones_policy(tmp_path, layout):
    main, linked = worktrees(tmp_path, layout)
    (linked / "rightofway.yaml").write_text("an edit on a branch")
    assert (pays(main, create=True), pays(linked)) == (True, False)


@pytest.mark.parametrize("layout", ["submodule", "separate", "bare"])
def test_a_store_in_the_git_folder_is_found(tmp_path, layout):
    first, second = worktrees(tmp_path, layout)
    data = git(second, "rev-parse", "--git-common-dir").stdout.strip()
    assert pays_from(second / data, second)
    assert (pays(first), pays(second)) == (False, False)


def test_a_store_in_a_linked_worktrees_own_folder_is_found(tmp_path):
    first, second = worktrees(tmp_path, "bare", "billing")
    assert pays_from(second, second)
    assert (pays(first), pays(second)) == (False, False)


def test_a_main_worktree_that_git_does_not_name_is_found_once_it_has_run(tmp_path, cli):
    main, linked = worktrees(tmp_path, "separate")
    assert pays_from(main, main)
    (tmp_path / "data" / "rightofway-main").unlink()
    with pytest.raises(rightofway.StoreError, match="run `rightofway check` there"):
        pays(linked)
    cli("check", main)
    assert not pays(linked)
    moved = main.rename(tmp_path / "moved")
    assert (pays(moved), pays(linked)) == (False, False)


def test_of_two_stores_the_used_one_decides_and_two_used_ones_stop(tmp_path):
    main, linked = worktrees(tmp_path, "separate")
    assert pays_from(tmp_path / "data", linked)
    rightofway.open(main, store=main / ".rightofway" / "store.db", create=True).close()
    assert not pays(main)
    assert pays_from(main, main)
    for folder in (main, linked):
        with pytest.raises(rightofway.StoreError, match="have used two stores"):
            pays(folder)
