"""Ownership, undoing, stale writes, shared git state and `rightofway work`, with real git."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

import rightofway
from rightofway.integrations.hooks import changes, refusals, versions
from rightofway.integrations.hooks.work_db import WorkDb
from support.coding import (
    Claude,
    call_hook,
    change_policy,
    claims,
    git,
    install_commit_check,
    is_refusal,
)

WORK = "first\nprecious\n"


@pytest.fixture(autouse=True)
def _held(repo, one, cli, monkeypatch):
    install_commit_check(repo)
    monkeypatch.chdir(repo)
    one.send(one.payload("UserPromptSubmit", prompt="Fix the rounding of invoices"))
    assert one.append("src/a.py", "precious\n") is None


def subjects(repo):
    return git(repo, "log", "--format=%s").stdout.split()


def test_after_a_turn_others_may_edit_but_not_discard_or_commit(repo, one, two):
    assert 'task: "Fix the rounding of invoices"' in two.append("src/a.py", "x\n")
    one.stop()
    assert "keep that work in it" in two.append("src/a.py", "more\n")
    assert is_refusal(two.shell("git checkout src/a.py"))
    two.shell("git commit -am Two")
    assert "claude-code-1 (one) holds" in two.ran.stderr
    assert is_refusal(one.shell("git checkout src/a.py"))
    two.stop()
    assert "was changed by claude-code-2" in one.shell("git commit -am One")
    assert subjects(repo)[0] == "One"


@pytest.mark.parametrize("ending", ["commit", "person's commit", "clean", "end", "idle", "release"])
def test_ownership_ends(repo, one, two, cli, later, ending):
    if ending == "commit":
        one.shell("git commit -am One")
        assert not claims(repo)
    elif ending == "person's commit":
        one.stop()
        git(repo, "commit", "-am", "Dana")
        (repo / "src/a.py").write_text("typed\n")
    elif ending == "clean":
        git(repo, "checkout", "src/a.py")
    elif ending == "end":
        one.stop("SessionEnd")
    elif ending == "idle":
        later(119)
        assert is_refusal(two.run("git stash"))
        later(121)
    else:
        assert "Released 1 file" in cli("work", "release", "src").stdout
    assert not is_refusal(two.append("src/a.py", "mine\n"))
    assert not is_refusal(two.shell("git checkout src/a.py"))


@pytest.mark.parametrize("command", ["sleep 987 && touch x", "touch . && sleep 987"])
def test_a_long_command_keeps_the_turn(repo, one, two, later, command):
    one.run(command)
    shell = subprocess.Popen(["bash", "-c", command], start_new_session=True)
    try:
        later(40)
        assert is_refusal(two.append("src/a.py", "x\n"))
        (repo / "built.txt").write_text("x")
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
    finish(one, command)
    assert "(one) holds file:built.txt" in two.run("rm built.txt")
    later(60)
    assert "keep that work" in two.append("src/a.py", "x\n")


def test_an_interrupted_command_ends_and_is_not_given_a_persons_saves(repo, one, two, later):
    one.run("make interrupted >> docs/guide.md")
    later(14)
    assert is_refusal(two.append("src/a.py", "x\n"))
    later(16)
    for name in ("src/b.py", "docs/guide.md"):
        (repo / name).write_text("typed\n")
    assert "keep that work" in two.append("src/a.py", "x\n")
    assert "the user's uncommitted work" in two.shell("git checkout src/b.py docs")


def test_what_a_script_writes_is_its_agents_and_a_subagents_work_returns(repo, one, two):
    helper = Claude(repo, "one", "x")
    assert helper.shell("python3 -c \"open('made.txt', 'w').write('x')\"") is None
    helper.stop("SubagentStop")
    assert "claude-code-1 (one) holds file:made.txt" in two.append("made.txt", "y")
    assert Claude(repo, "one", "y").append("made.txt", "y") is None


def test_an_edit_during_anothers_command_is_not_blamed_on_it(one, two):
    two.run("make test")
    assert one.append("src/a.py", "more\n") is None
    assert two.send(two.running("make test") | {"hook_event_name": "PostToolUse"}) is None


def test_a_persons_edit_blocks_nothing_and_can_be_restored_and_that_undone(repo, two, cli):
    file = repo / "docs/guide.md"
    file.write_text("typed\n")
    file.chmod(0o751)
    assert "changed the user's uncommitted work" in two.shell("git checkout docs")
    assert "git checkout docs" in cli("work", "restore").stdout
    for expected in ("typed\n", "first\n", "typed\n"):
        assert cli("work", "restore", "docs/guide.md").exit_code == 0
        assert file.read_text() == expected
    assert file.stat().st_mode & 0o777 == 0o751
    assert cli("work", "restore", "docs/guide.md", "build/out.txt").exit_code == 2
    assert file.read_text() == "typed\n"


def test_restore_goes_back_to_the_loss_and_any_version_can_be_chosen(repo, one, two, cli):
    two.shell("git diff | git apply -R")
    one.append("src/a.py", "later\n")
    cli("work", "restore", "src/a.py")
    assert (repo / "src/a.py").read_text() == WORK
    listed = json.loads(cli("work", "restore", "--list", "src/a.py", "--json").stdout)["versions"]
    cli("work", "restore", "src/a.py", "--version", str(listed[-1]["version"]))
    assert (repo / "src/a.py").read_text() == "first\n"


def test_odd_files_come_back_as_they_were(repo, two, cli):
    odd = {"bin\n'ary": b"\0\xff\r\n", os.fsdecode(b"caf\xe9"): b"latin", "-n": b""}
    (repo / "odd").mkdir()
    for name, content in odd.items():
        (repo / "odd" / name).write_bytes(content)
    (repo / "odd/link").symlink_to("../src/b.py")
    assert "work restore" in two.shell("rm -r odd")
    assert cli("work", "restore").exit_code == 0
    assert cli("work", "restore", *(f"odd/{name}" for name in [*odd, "link"])).exit_code == 0
    assert {name: (repo / "odd" / name).read_bytes() for name in odd} == odd
    assert os.readlink(repo / "odd/link") == "../src/b.py"


def test_keeping_touches_no_ref_or_index_and_copies_no_ignored_file(repo, one, two):
    (repo / ".git/info/exclude").write_text(".env\n")
    secret = os.urandom(16).hex()

    def state():
        files = (path for path in (repo / ".git").rglob("*") if "rightofway" not in path.parts)
        return {path: path.read_bytes() for path in files if path.is_file()}

    before = state()
    one.write(".env", secret)
    one.append(".env", "more")
    two.shell("touch src/b.py; python3 -c pass")
    assert state() == before
    assert (repo / ".git/rightofway").stat().st_mode & 0o077 == 0
    assert versions.hashlib.sha256(secret.encode()).hexdigest() not in kept(repo)
    assert not is_refusal(two.shell("git clean -fx .env"))


def kept(repo):
    db = WorkDb(str(repo / ".git"))
    digests = [row.digest for row in db.run("SELECT digest FROM contents")]
    db.close()
    return digests


def test_what_is_too_large_or_too_many_is_named(repo, two, cli, monkeypatch):
    monkeypatch.setattr(versions, "MOST_FILE_BYTES", 100)
    monkeypatch.setattr(changes, "MOST_UNTRACKED_FILES", 3)
    (repo / "big.csv").write_text("x" * 101)
    (repo / "junk").mkdir()
    for number in range(5):
        (repo / f"junk/{number}").write_text("junk")
    told = two.shell("make")
    assert "No copy is kept of big.csv" in told and f"3 in {repo}/junk/" in told
    assert two.shell("make") is None
    assert "big.csv was too large" in two.shell("rm big.csv")
    assert "too large" in cli("work", "restore", "big.csv").output


def test_old_versions_go_by_age_and_by_size_and_losses_go_last(
    repo, one, two, cli, later, monkeypatch
):
    monkeypatch.setattr(versions, "MOST_KEPT_BYTES", 400_000)
    two.shell("git diff | git apply -R")
    for _ in range(12):
        two.write("noise", os.urandom(60_000).hex())
    assert (repo / ".git/rightofway/work.db").stat().st_size < 600_000
    assert "src/a.py" in cli("work", "restore").stdout
    later(15 * 24 * 60)
    two.stop()
    assert "nothing to restore" in cli("work", "restore").stdout


def test_a_whole_write_over_an_unseen_change_is_refused_until_it_is_read(repo, two):
    two.shell("cat src/b.py")
    os.utime(repo / "src/b.py", (1, 1))
    assert two.write("src/b.py", "mine\n") is None
    assert two.shell("echo again > src/b.py") is None
    (repo / "src/b.py").write_text("typed\n")
    assert "rule: stale" in two.write("src/b.py", "mine\n")
    assert "rule: stale" in two.shell("cat > src/b.py <<EOF\nx\nEOF")
    patch = {"command": "*** Begin Patch\n*** Add File: src/b.py\n+x\n*** End Patch"}
    codex = {"session_id": "c", "cwd": str(repo), "hook_event_name": "PreToolUse"}
    two.stop()
    assert "stale" in str(
        call_hook("codex", codex | {"tool_name": "apply_patch", "tool_input": patch})
    )
    two.append("src/b.py", "an edit does not show the rest\n")
    assert "rule: stale" in two.write("src/b.py", "mine\n")
    two.shell("sed -n 1,200p src/b.py")
    assert two.write("src/b.py", "mine\n") is None


def test_a_stash_is_its_makers_in_every_worktree(repo, one, two):
    git(repo, "worktree", "add", "../other")
    far = Claude(repo.parent / "other", "far")
    far.append("src/b.py", "far\n")
    far.shell("git stash")
    one.shell("git stash")
    for command in (
        "pop",
        "drop",
        "clear",
        "apply",
        "drop stash@{1}",
        "branch b",
        "; git stash pop",
    ):
        assert "rule: others_stash" in two.shell(f"git stash {command}")
    assert "`git stash pop stash@{1}`" in far.shell("git stash pop")
    assert far.shell("git stash pop 'stash@{1}'") is None
    assert "git stash store" in two.shell("echo 'git stash clear' | sh")
    assert "git stash store" in one.run("ls")


def test_anothers_commit_is_not_amended_or_reset_away_while_they_live(repo, one, two):
    one.shell("git commit -am One")
    for command in ("commit --amend -m x", "reset --soft HEAD~", "checkout -B main HEAD^"):
        assert "rule: others_commit" in two.shell(f"git {command}")
    two.append("src/b.py", "mine\n")
    assert two.shell("git commit -am Two && git commit --amend -m Too") is None
    assert two.shell("git reset --soft HEAD~") is None
    assert "git cherry-pick" in two.shell("echo 'git reset --soft HEAD~' | sh")
    assert "git cherry-pick" in one.run("ls")
    git(repo, "reset", "--soft", "HEAD@{1}")
    one.stop("SessionEnd")
    assert not is_refusal(two.shell("git commit --amend -m Mine"))


def test_moving_head_under_anothers_work_is_announced(one, two):
    assert two.shell("git commit --allow-empty -m Two") is None
    assert "has been told" in two.shell("git switch -c topic")
    assert "claude-code-2 moved HEAD" in one.run("ls")
    assert one.run("ls") is None


def test_a_folder_that_holds_anothers_worktree_stays(repo, one, two):
    git(repo, "worktree", "add", "../trees/x")
    git(repo, "worktree", "add", "../trees/free")
    far = Claude(repo.parent / "trees/x", "far")
    far.append("src/b.py", "far\n")
    for command in ("rm -rf ../trees", "git worktree remove -f x", "mv ../trees/x ../y"):
        assert "rule: others_worktree" in two.shell(command)
    assert two.shell("git worktree remove free") is None
    assert "rule: others_worktree" in two.shell("find ../trees/x -delete")
    assert "work restore" in two.shell("python3 -c \"import shutil; shutil.rmtree('../trees/x')\"")


def test_overlapping_commits_of_two_subagents_are_told_apart(repo, one):
    x, y = Claude(repo, "one", "x"), Claude(repo, "one", "y")
    x.append("src/b.py", "x\n")
    y.append("docs/guide.md", "y\n")
    sweeping, own = "git commit -qam 'Everything' && true", "git commit -qm X src/b.py"
    assert y.run(sweeping) is None and x.run(own) is None
    assert "(one/x) holds" in y.execute(sweeping).stderr
    assert x.execute(own).returncode == 0


def test_a_merge_brings_in_a_persons_policy_and_an_agent_cannot_add_to_it(repo):
    git(repo, "worktree", "add", "../other")
    far, policy = Claude(repo.parent / "other", "far"), repo / "rightofway.yaml"
    policy.write_text(policy.read_text() + "# Dana's\n")
    git(repo, "commit", "-m", "Policy", "rightofway.yaml")
    far.shell("git merge --no-ff --no-commit main")
    far.shell("echo 'echo \\# x >> rightofway.yaml' | sh; git commit -am Merge")
    assert "rule: protected" in far.ran.stderr
    far.shell("git diff --name-only | xargs git checkout --; git commit -m Merge")
    assert far.ran.returncode == 0


def test_agents_learn_of_each_other_and_hand_a_file_over(repo, one, two, cli):
    briefing = two.send(two.payload("SessionStart"))
    assert "Fix the rounding" in briefing and "src/a.py" in briefing
    assert "rightofway work wait" in two.append("src/a.py", "x\n")
    assert "claude-code-2 is waiting for src/a.py" in one.run("ls")
    assert cli("work").stdout.split("\n")[:5] == [
        "claude-code-1: last active just now",
        "  task       Fix the rounding of invoices",
        "  editing    src/a.py",
        "claude-code-2: last active just now",
        "  waits for  src/a.py",
    ]
    assert cli("work", "wait", "src/a.py", "--timeout", "0s").exit_code == 1
    assert two.execute("rightofway work give src/a.py --to claude-code-2").returncode == 1
    assert "Did you mean" in cli("work", "give", "src/a.py", "--to", "claude-2").output
    one.shell("cd src && rightofway work give a.py --to claude-code-2")
    told = two.run("ls")
    assert "gave you src/a.py" in told and "is free now" in told
    two.shell("git commit -am Two")
    assert subjects(repo)[0] == "Two"


def test_a_waiter_wakes_when_the_turn_ends(repo, one, cli):
    waiter = Claude(repo, "two")
    assert is_refusal(waiter.append("src/a.py", "x\n"))
    one.stop()
    assert waiter.execute("rightofway work wait src/a.py").stdout == "src/a.py is free.\n"
    assert "src/a.py is free now" in waiter.run("ls")


def test_the_report_shows_what_was_saved(repo, two, cli):
    two.shell("git reset --hard")
    two.shell("git diff | git apply -R")
    cli("work", "restore", "src/a.py")
    assert "refused 1 tool call, and 1 file was restored" in cli("report").stdout
    saved = json.loads(cli("report", "--json").stdout)["saved_work"]
    assert saved["files"] == [{"file": "src/a.py", "refusals": 1, "restores": 1}]
    assert cli("replay").exit_code == cli("log", "verify").exit_code == 0


def test_a_damaged_work_db_stops_changes_but_not_looking(repo, one):
    (repo / ".git/rightofway/work.db").write_text("junk" * 1000)
    assert "move it aside" in one.run("make")
    assert one.run("ls") is None and one.stop() is None


def test_a_read_only_command_loads_neither_git_nor_the_engine(repo, one):
    hook = [os.path.join(os.path.dirname(sys.executable), "rightofway-hook"), "claude-code"]
    sent, env = (
        json.dumps(one.running("git diff | wc")),
        os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    ran = subprocess.run(hook, input=sent, env=env, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "sqlite3" in loaded and not loaded & {"subprocess", "msgspec"}


def test_a_further_edit_asks_again_once_the_policy_or_the_store_has_changed(repo, one, two):
    assert one.append("src/a.py", "x\n") is None
    with rightofway.open(repo) as row:
        row.person("dana").release("file:src/a.py")
        row.agent("deployer", instance="1").claim("file:src")
    two.append("docs/guide.md", "another hook uses the store in between\n")
    assert "deployer (1) holds" in one.append("src/a.py", "x\n")
    assert "deployer (1) holds" in one.shell("git checkout src/a.py")
    assert two.append("docs/guide.md", "x\n") is None
    change_policy(repo, "  # rules:", "  rules: [{id: frozen, when: 'true', then: deny}]")
    assert "rule: frozen" in two.append("docs/guide.md", "x\n")


def test_a_policy_may_let_a_stronger_agent_take_a_file_during_a_turn(repo, one, monkeypatch):
    change_policy(repo, "worktrees: warn", "preempt: true")
    with monkeypatch.context() as patch:
        patch.setenv("RIGHTOFWAY_AGENT", "lead-agent")
        assert "keep that work" in Claude(repo, "lead").append("src/a.py", "x\n")
    assert "lead-agent-1 (lead) holds" in one.append("src/a.py", "x\n")


def test_an_edit_that_the_user_turned_down_holds_nothing_after_the_next_prompt(repo, one, two):
    one.edit("src/b.py")
    (repo / "src/b.py").write_text("typed\n")
    one.send(one.payload("UserPromptSubmit", prompt="No"))
    assert two.append("src/b.py", "x\n") is None


def test_an_observed_policy_refuses_only_what_is_a_persons(repo, one, two, cli):
    change_policy(repo, "scope:\n", "scope:\n  mode: observe\n")
    git(repo, "commit", "-m", "Observe", "rightofway.yaml")
    assert "only observed" in two.send(two.payload("SessionStart"))
    assert "rule: protected" in two.run("rm src/a.py rightofway.yaml")
    assert "rule: protected" in two.run("git stash; echo x > rightofway.yaml")
    assert "work restore" in two.shell("git stash")
    cli("work", "restore", "src/a.py")
    assert not is_refusal(two.append("src/a.py", "x\n"))
    two.shell("git commit -am Two")
    assert subjects(repo)[0] == "Two"
    assert "is waiting" not in one.run("ls")
    assert "Enforcing would have refused" in cli("report").stdout


def test_a_script_that_commits_anothers_work_past_the_check_is_told(one, two):
    assert "took in claude-code-1's" in two.shell("echo 'git commit -anm All' | sh")
    assert "took in claude-code-1's" in one.run("ls")


def test_a_move_of_head_before_the_work_began_is_not_announced(repo):
    agent = Claude(repo, "late")
    agent.shell("python3 -V")
    git(repo, "switch", "-c", "topic")
    agent.edit("docs/guide.md")
    (repo / "docs/guide.md").write_text("New.\n")
    agent.send(agent.editing("docs/guide.md") | {"hook_event_name": "PostToolUse"})
    assert not agent.shell("python3 -V")


@pytest.mark.parametrize("by_script", [True, False])
def test_a_worktree_that_no_command_names_is_deleted(repo, two, by_script):
    git(repo, "worktree", "add", "trees/inner")
    inner = Claude(repo / "trees/inner", "inner")
    inner.shell("echo WORK > work.txt")
    if not by_script:
        shutil.rmtree(repo / "trees")
    told = two.shell("echo rm -rf trees | sh") or ""
    assert ("work restore" in told and "work.txt" in told) == by_script


def test_a_patch_may_rewrite_a_file_that_it_has_read_after_the_turn(one, two):
    one.stop()
    patch = "apply_patch <<EOF\n*** Delete File: src/a.py\n*** Add File: src/a.py\n+x\nEOF"
    assert "rule: stale" in two.run(patch)
    two.shell("cat src/a.py")
    assert "keep that work" in two.run(patch)


def finish(agent, command):
    return agent.send(agent.running(command) | {"hook_event_name": "PostToolUse"})


def test_work_that_a_tool_sets_aside_and_puts_back_stays_its_authors(repo, one, two):
    (repo / "docs/guide.md").write_text("typed\n")
    two.run("make hooks")
    git(repo, "stash")
    assert "was changed by claude-code-2" in one.send(one.payload("SessionStart"))
    git(repo, "stash", "pop")
    finish(two, "make hooks")
    assert "(one) holds file:src/a.py" in two.run("git checkout src/a.py")
    assert not is_refusal(one.run("git checkout docs"))


def test_a_command_that_is_seen_twice_is_undone_as_a_whole(repo, one, two, cli):
    two.run("make format")
    (repo / "src/a.py").write_text("half\n")
    cli("work")
    (repo / "src/a.py").write_text("whole\n")
    finish(two, "make format")
    cli("work", "restore", "src/a.py")
    assert (repo / "src/a.py").read_text() == WORK


def test_a_change_during_two_commands_is_told_to_both(repo, one, two, cli):
    one.run("pytest src/a.py")
    assert "or a command of claude-code-1's" in two.shell("sed -i s/p/q/ $(git ls-files -m)")
    assert "was changed by claude-code-2" in finish(one, "pytest src/a.py")
    cli("work", "restore", "src/a.py")
    assert (repo / "src/a.py").read_text() == WORK


def test_the_same_harm_after_a_restore_is_told_again(two, cli):
    for _ in range(2):
        assert "work restore" in two.shell("sed -i s/p/q/ $(git ls-files -m)")
        cli("work", "restore", "src/a.py")


@pytest.mark.parametrize("is_typed_first", [True, False])
@pytest.mark.parametrize("command", ["git checkout src/b.py", "rm src/b.py"])
def test_discarding_an_own_edit_tells_of_the_persons_work_in_it(
    repo, two, cli, is_typed_first, command
):
    file = repo / "src/b.py"
    if is_typed_first:
        file.write_text("typed\n")
    two.append("src/b.py", "debug\n")
    if not is_typed_first:
        file.write_text("typed\ndebug\n")
    two.append("src/b.py", "more\n")
    assert "the user's uncommitted work in src/b.py" in two.shell(command)
    cli("work", "restore", "src/b.py")
    assert file.read_text() == "typed\ndebug\nmore\n"


def test_discarding_only_an_own_edit_is_silent(repo, two):
    (repo / "src/b.py").write_text("typed\n")
    two.append("src/b.py", "x\n")
    two.shell("git commit -m Both src/b.py")
    for command in ("checkout src/b.py", "reset HEAD~ && git checkout src/b.py", "rm -f src/b.py"):
        assert two.append("src/b.py", "debug\n") is None
        assert "the user's" not in (two.shell(f"git {command}") or "")
    assert two.write("docs/guide.md", "A committed file is no one's work.\n") is None


def test_a_blind_write_over_a_persons_file_is_told_and_stays_the_one_to_restore(repo, two, cli):
    (repo / "notes.md").write_text("typed\n")
    assert "Your edit changed the user's uncommitted work" in two.write("notes.md", "one\n")
    assert two.write("notes.md", "two\n") is None
    cli("work", "restore", "notes.md")
    assert (repo / "notes.md").read_text() == "typed\n"
    two.read("notes.md")
    assert "changed the user's" not in (two.write("notes.md", "typed, and tidied\n") or "")


@pytest.mark.parametrize("mark", ["--skip-worktree", "--assume-unchanged"])
def test_a_file_that_git_is_told_not_to_look_at_is_kept(repo, two, cli, mark):
    two.shell("make")
    git(repo, "update-index", mark, "src/b.py", "build/out.txt")
    (repo / "src/b.py").write_text("typed\n")
    told = two.shell("echo 'echo x | tee src/b.py build/out.txt' | sh")
    assert "the user's uncommitted work in src/b.py." in told
    cli("work", "restore", "src/b.py")
    assert (repo / "src/b.py").read_text() == "typed\n"


@pytest.mark.parametrize(
    "command",
    [
        "((cd . && git checkout src/a.py) && echo ok)",
        "echo $((cd . && git checkout src/a.py) | cat)",
        "(( (1 + 2) * $(git checkout src/a.py; echo 3) ))",
    ],
)
def test_a_command_in_double_brackets_is_seen(two, command):
    assert "rule: held" in two.run(command)


@pytest.mark.parametrize(
    "text",
    [
        "GITHUB_TOKEN=hush",
        "DB_PASSWORD='a hush'",
        "X=ghp_hush",
        "X=sk-ant-api03-hush",
        "X=hush4Jq81LmZ0p7Tw2",
        "URL=postgres://me:hush@db/x",
        "true --api-key hush;",
        "true -H 'Authorization: Bearer hush';",
        "true -u me:hush;",
    ],
)
def test_a_secret_in_a_prompt_or_a_command_is_not_passed_on(one, two, cli, text):
    one.send(one.payload("UserPromptSubmit", prompt=f"Test the billing with {text}"))
    two.shell(f"{text} python3 -c \"open('src/a.py', 'a').write('x')\"")
    shown = [one.run("ls"), two.run("rm src/a.py"), cli("work").stdout]
    shown += [cli("work", "restore").stdout, two.send(two.payload("SessionStart"))]
    assert all("(hidden)" in each and "hush" not in each for each in shown), shown


def test_ordinary_words_are_not_taken_for_secrets():
    for text in ("Fix the token refresh in auth.py", "pytest tests/test_oauth2_migration_0042.py"):
        assert refusals.brief(text) == text


@pytest.mark.parametrize("is_tracked", [True, False])
def test_a_file_is_not_copied_once_it_is_ignored(repo, two, is_tracked):
    two.write(".env", "KEY=example")
    if is_tracked:
        two.shell("git add .env && git commit -m Example .env")
        two.shell("git rm --cached .env")
    two.write(".gitignore", ".env\n")
    two.write(".env", "KEY=real")
    two.shell("make")
    assert versions.hashlib.sha256(b"KEY=real").hexdigest() not in kept(repo)


@pytest.fixture
def feature(one):
    one.shell("git switch -c feat && git commit -am Feature && git switch main")


def test_anothers_unmerged_branch_is_not_deleted_or_moved(repo, one, two, feature):
    for words in ("-D feat", "-df feat", "-f feat", "-f feat main", "-M main feat", "-C feat"):
        assert "rule: others_commit" in two.shell(f"git branch {words}")
    assert "rule: others_commit" in two.shell("git switch -c mine && git branch -D feat")
    assert "git cherry-pick" in two.shell("echo feat | xargs git branch -D")
    assert "git cherry-pick" in one.run("ls")


@pytest.mark.parametrize(
    "steps",
    [
        ["git merge feat && git branch -D feat"],
        ["git branch copy feat && git branch -D feat"],
        ["git tag kept feat", "git branch -D feat"],
        ["git commit --allow-empty -m Two", "git cherry-pick feat", "git branch -D feat"],
        ["git branch -M feat renamed", "git branch -f other", "git branch -D other missing"],
    ],
)
def test_a_branch_may_go_when_its_commits_stay(two, feature, steps):
    assert [two.shell(step) for step in steps] == [None] * len(steps)


def test_a_folder_gets_back_what_the_last_command_took(repo, one, two, cli):
    assert "No command has taken" in cli("work", "restore", "src").output
    two.shell("git diff | git apply -R")
    one.shell("mkdir src/pkg; for n in 1 2 3; do echo $n > src/pkg/$n; done")
    two.shell("echo rm -r src/pkg | sh")
    cli("work", "restore", "src/pkg/1")
    assert cli("work", "restore", "src").exit_code == 0
    assert [(repo / f"src/pkg/{n}").read_text() for n in "123"] == ["1\n", "2\n", "3\n"]
    assert (repo / "src/a.py").read_text() == "first\n"
    assert "src/pkg/3" in cli("work", "restore", "--list", "src").stdout


def test_ownership_and_copies_follow_a_checkout_that_is_renamed(repo, one, two, cli, monkeypatch):
    one.write("new.py", WORK)
    two.shell("echo rm new.py | sh")
    monkeypatch.chdir(shop := repo.rename(repo.with_name("shop")))
    assert cli("work", "restore", "new.py").exit_code == 0
    assert (shop / "new.py").read_text() == WORK and not repo.exists()
    assert "(one) holds file:src/a.py" in Claude(shop, "two").run("git checkout src/a.py")
    assert not is_refusal(Claude(shop, "one").append("src/a.py", "more\n"))


def test_releasing_reads_each_share_a_fixed_number_of_times(one, cli, monkeypatch):
    one.shell("mkdir p; for n in $(seq 100); do echo $n > p/$n; done")
    read, work = [], WorkDb.work
    monkeypatch.setattr(WorkDb, "work", lambda *given: (rows := work(*given), read.extend(rows))[0])
    assert "Released 100" in cli("work", "release", "p", *(f"p/{n}" for n in range(100))).stdout
    assert len(read) < 1000
