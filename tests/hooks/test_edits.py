import os
import time

import pytest

import rightofway
from rightofway.integrations.hooks import places
from support.coding import Claude, call_hook, change_policy, claims, git


def test_an_edit_claims_silently_and_a_rival_is_told_who_and_what_to_do(
    repo, one, two, store, monkeypatch
):
    monkeypatch.setenv("RIGHTOFWAY_STORE", store)
    assert one.edit("src/a.py") is None
    assert one.edit("src/a.py") is None
    refusal = two.edit("src/a.py")
    assert "claude-code-1 (one) holds file:src/a.py (last active just now)" in refusal
    assert "Work on other files" in refusal
    assert two.edit("src/b.py") is None
    assert claims(repo) == {"file:src/a.py": "one", "file:src/b.py": "two"}
    assert one.stop(background_tasks=["a build"]) is None
    assert claims(repo) == {"file:src/b.py": "two"}


def test_every_spelling_of_a_path_is_one_claim(repo, one, two, tmp_path):
    (repo / "link.py").symlink_to("src/a.py")
    (tmp_path / "door").symlink_to(repo / "src")
    one.edit("src/a.py")
    for path in (
        "docs/../src/a.py",
        "link.py",
        tmp_path / "door/a.py",
        tmp_path / "door/../link.py",
    ):
        assert "holds file:src/a.py" in two.edit(path)
    assert "holds file:src/a.py" in Claude(tmp_path, "outside").edit(repo / "src/a.py")
    assert two.edit("src/A.py") is None or (repo / "src/A.py").exists()


def test_where_the_disk_ignores_case_a_path_is_spelt_as_on_disk(repo, monkeypatch):
    there = {str(path).lower() for path in repo.rglob("*")}
    monkeypatch.setattr(os.path, "lexists", lambda path: path.lower() in there)
    assert places.real(str(repo / "SRC/A.py")) == repo / "src/a.py"
    assert places.real(str(repo / "SRC/New.py")) == repo / "src/New.py"


def test_files_outside_and_projects_with_no_policy_are_left_alone(repo, one, tmp_path):
    (repo / "out").symlink_to(tmp_path)
    assert one.edit("../notes.txt") is None
    assert one.edit("out/notes.txt") is None
    assert not claims(repo)
    home = tmp_path / "home"
    free = Claude(home, "free")
    assert free.edit("rightofway.yaml") is None
    assert free.run("git stash; rightofway approve x; " + "(" * 50 + " (" * 50) is None
    assert free.stop() is None
    assert call_hook("claude-code", b"{") == (0, None)
    assert os.listdir(home) == [".gitconfig"]


def test_a_subagent_takes_over_from_its_parent_and_siblings_collide(repo, one):
    first, second = Claude(repo, "one", "x"), Claude(repo, "one", "y")
    one.edit("src/a.py")
    assert first.edit("src/a.py") is None
    assert "claude-code-1.1 (" in second.edit("src/a.py")
    assert "claude-code-1.1 (" in one.edit("src/a.py")
    one.append("src/b.py", "more\n")
    assert "claude-code-1 (" in first.run("git stash")
    first.stop("SubagentStop")
    one.stop("SubagentStop")
    assert claims(repo) == {"file:src/b.py": "one"}


@pytest.mark.parametrize(
    ("event", "tasks", "left"), [("Stop", [], 0), ("Stop", [{"id": "x"}], 1), ("SessionEnd", [], 0)]
)
def test_only_a_subagent_in_the_background_outlasts_its_parents_turn(repo, one, event, tasks, left):
    one.edit("src/a.py")
    Claude(repo, "one", "x").edit("src/b.py")
    one.stop(event, background_tasks=tasks)
    assert list(claims(repo)) == ["file:src/b.py"] * left


def test_an_agent_that_has_changed_folder_still_releases(repo, one, tmp_path, monkeypatch):
    one.edit("src/a.py")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(repo))
    Claude(tmp_path, "one").stop()
    assert not claims(repo)


def test_a_working_agent_keeps_its_claims_and_a_dead_one_loses_them(repo, one, two, monkeypatch):
    one.edit("src/a.py")
    two.edit("src/b.py")
    now, now_ns = time.time, time.time_ns
    for seconds in (600, 1200):
        monkeypatch.setattr(time, "time", lambda later=seconds: now() + later)
        monkeypatch.setattr(time, "time_ns", lambda later=seconds: now_ns() + later * 10**9)
        assert one.run("make test") is None
    assert claims(repo) == {"file:src/a.py": "one"}


@pytest.mark.parametrize("where", ["../other", ".claude/worktrees/other"])
def test_the_same_file_in_two_worktrees_warns(repo, one, where):
    git(repo, "worktree", "add", where)
    other = (repo / where).resolve()
    far = Claude(other, "far")
    one.append("src/a.py", "near\n")
    assert f"also changed in the worktree {repo}" in far.append("src/a.py", "far\n")
    assert far.run("ls") is None
    assert far.run("git stash") is None
    assert "rule: held" in far.run(f"git -C '{repo}' stash")
    assert "rule: others_worktree" in one.run(f"git worktree remove --force {where}")
    assert "rule: protected" in far.edit("rightofway.yaml")
    assert not (other / ".rightofway").exists()


def test_the_policy_can_make_worktrees_collide_even_where_it_is_not_checked_out(repo, one):
    git(repo, "worktree", "add", "../other")
    (repo.parent / "other/rightofway.yaml").unlink()
    change_policy(repo, "worktrees: warn", "worktrees: block")
    far = Claude(repo.parent / "other", "far")
    one.edit("src/a.py")
    assert "(one) holds file:src/a.py" in far.edit("src/a.py")
    assert far.run("git reset --hard") is None


def test_a_review_holds_an_edit_until_a_person_approves(repo, one):
    rule = (
        "{id: ask, actions: [claim], when: 'matches(resource.id, \"file:docs/*\")', then: review}"
    )
    change_policy(repo, "  # rules:", f"  rules: [{rule}]")
    refusal = one.edit("docs/guide.md")
    assert "rule: ask" in refusal
    assert "rule: ask" in one.run("echo more >> docs/guide.md")
    one.stop()
    with rightofway.open(repo) as row:
        (review,) = row.person("dana").inbox().reviews
        assert f"rightofway approve {review.requests[0].id}" in refusal
        row.person("dana").approve(review.requests[0].id, review=review.id)
    assert one.edit("docs/guide.md") is None


@pytest.mark.parametrize(
    "command",
    [
        "sed s/a/b/ docs/guide.md > /tmp/new && mv /tmp/new docs/guide.md",
        "rm docs/guide.md",
        "rm -r docs",
        "git rm docs/guide.md",
        "git rm d*/guide.md",
        "git clean -fd docs",
        "cp -r src/. docs",
        "mv docs/guide.md guide.md",
        "git mv src/a.py docs/a.py",
    ],
)
@pytest.mark.parametrize("then", ["deny", "review"])
def test_rules_cover_moving_and_deleting_too(repo, one, command, then):
    when = 'matches(resource.id, "file:docs/*")'
    change_policy(repo, "  # rules:", f"  rules: [{{id: ask, when: '{when}', then: {then}}}]")
    (repo / "docs/draft.md").write_text("untracked")
    assert one.run("rm src/a.py") is None
    assert "rule: ask" in one.run(command)
    with rightofway.open(repo) as row:
        dana = row.person("dana")
        assert dana.claims().claims == []
        for review in dana.inbox().reviews:
            dana.approve(review.requests[0].id, review=review.id)
    assert (one.run(command) is None) == (then == "review")


def test_an_agents_name_comes_from_its_environment(repo, one, two, monkeypatch):
    change_policy(repo, '"*": coder', "codex: coder")
    assert "rule: unknown_caller" in one.edit("src/a.py")
    assert one.run("ls") is None
    monkeypatch.setenv("RIGHTOFWAY_AGENT", "lead-agent")
    assert one.edit("src/a.py") is None
    assert "lead-agent-1 (" in two.edit("src/a.py")


@pytest.mark.parametrize(
    "path", ["rightofway.yaml", "src/RightOfWay.yaml", "alias", ".rightofway/store.db-wal"]
)
def test_the_policy_and_the_store_are_a_persons_to_edit(repo, one, path):
    (repo / "alias").symlink_to("rightofway.yaml")
    assert "rule: protected" in one.edit(path)


@pytest.mark.parametrize(
    ("broken", "cure"),
    [("rightofway.yaml", "rightofway check"), (".rightofway/store.db", "store.db")],
)
def test_a_broken_policy_or_store_blocks_edits_but_not_looking_or_stopping(repo, one, broken, cure):
    one.append("src/a.py", "more\n")
    (repo / broken).write_text("ladder: [\n" * 100)
    assert cure in one.edit("src/a.py")
    assert cure in one.run("git stash -- src")
    assert one.run("git status && rightofway check") is None
    for event in ("Stop", "SubagentStop", "SessionEnd"):
        assert one.stop(event, agent_id="x") is None


def test_input_that_cannot_be_read_blocks_a_tool_and_never_a_stop(repo, one, monkeypatch, capsys):
    monkeypatch.chdir(repo)
    for sent in (b"", b"[]", b"\xff", b"{}", b"[" * 100_000):
        assert call_hook("claude-code", sent) == (2, None)
        assert "could not check" in capsys.readouterr().err
    assert call_hook("claude-code", b'{"hook_event_name": "Stop", "cut') == (0, None)
    assert call_hook("claude-code", {"hook_event_name": "Stop"}) == (0, None)
    edit = one.editing("src/a.py")
    for change in ({"tool_input": None}, {"session_id": 7}, {"tool_input": {"file_path": "a\0"}}):
        assert "has no usable" in one.send(edit | change)
    assert "control character" in one.edit("a\x1b[2J.py")
    assert one.send(edit | {"tool_name": "Read"}) is None


def test_each_program_is_read_and_answered_in_its_own_way(repo, one):
    one.append("src/a.py", "more\n")
    base = {"session_id": "s", "cwd": str(repo / "src")}
    patch = "*** Begin Patch\n*** Update File: b.py\n*** Move to: a.py\n@@\n-x\n+y\n*** End Patch"
    codex = {"hook_event_name": "PreToolUse", "tool_name": "apply_patch"}
    _, reply = call_hook("codex", base | codex | {"tool_input": {"command": patch}})
    assert "claude-code-1 (" in reply["hookSpecificOutput"]["permissionDecisionReason"]

    gemini = {"hook_event_name": "BeforeTool", "tool_name": "run_shell_command"}
    command = {"command": "git restore src", "dir_path": ".."}
    _, reply = call_hook("gemini", base | gemini | {"tool_input": command})
    assert reply["decision"] == "deny" and "claude-code-1 (" in reply["reason"]

    cursor = {"conversation_id": "c", "cursor_version": "3", "workspace_roots": [str(repo)]}
    write = cursor | {"hook_event_name": "preToolUse", "tool_name": "Write"}
    _, reply = call_hook("cursor", write | {"tool_input": {"file_path": "src/a.py"}})
    assert reply["permission"] == "deny" and "claude-code-1 (" in reply["agent_message"]
    for installed_as in ("cursor", "claude-code"):
        assert call_hook(installed_as, write | {"tool_input": {"path": "src/b.py"}}) == (0, None)
    assert claims(repo) == {"file:src/a.py": "one", "file:src/b.py": "c"}
    call_hook("cursor", cursor | {"hook_event_name": "stop"})
    assert claims(repo) == {"file:src/a.py": "one"}


def test_gemini_is_warned_once_the_tool_has_run(repo, one):
    git(repo, "worktree", "add", "../other")
    one.append("src/a.py", "near\n")
    edit = {"session_id": "g", "cwd": str(repo.parent / "other"), "tool_name": "replace"}
    edit["tool_input"] = {"file_path": "src/a.py"}
    assert call_hook("gemini", edit | {"hook_event_name": "BeforeTool"}) == (0, None)
    (repo.parent / "other/src/a.py").write_text("first\nfar\n")
    _, reply = call_hook("gemini", edit | {"hook_event_name": "AfterTool"})
    assert "src/a.py:2 is also changed" in reply["hookSpecificOutput"]["additionalContext"]


def test_an_absolute_path_names_the_file_that_a_hook_claimed(repo, one, tmp_path):
    one.edit("src/a.py")
    git(repo, "worktree", "add", tmp_path / "other")
    (tmp_path / "link").symlink_to(repo)
    with rightofway.open(repo) as row:
        rival = row.agent("rival")
        for root in (repo, tmp_path / "other", tmp_path / "link"):
            for name in ("/src/a.py", "/src/", "/**/*.py", "/docs/../src", ""):
                assert rival.claim(f"file:{root}{name}").rule == "held"
        assert rival.claim(f"file:{tmp_path}/elsewhere/src/a.py").status == "granted"
        assert rival.claim("file:/src/a.py").rule == "held"
        assert row.engine.canonical_name(f"file:{repo}/src/a.py") == "file:src/a.py"


def test_a_worktree_may_be_named_by_its_folder(repo, one, cli, monkeypatch):
    one.edit("src/a.py")
    monkeypatch.chdir(repo / "docs")
    claim = ("claim", "file:src/a.py", "--agent", "rival", "--instance", "1", "--worktree")
    for folder in (".", "..", f"{repo}/"):
        assert cli(*claim, folder).exit_code == 1
        assert "file:src/a.py" in cli("claims", "--worktree", folder).stdout
    assert cli(*claim, "elsewhere").exit_code == 0
