"""Installing, and then the installed commands, run by a real shell and by real git."""

import json
import os
import subprocess
import sys

import pytest

import rightofway
from support.coding import Claude, claims, git

SYSTEM_PATH = os.defpath
THEIRS = {
    "permissions": {"allow": ["Bash(make é)"]},
    "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}], "Other": []},
}


def files(root):
    found = (path for path in root.rglob("*") if path.is_file() and ".rightofway" not in path.parts)
    return {path: path.read_bytes() for path in found}


def start(root, payload):
    """Runs the command in the settings as the program would, with no virtual environment."""
    settings = json.loads((root / ".claude/settings.json").read_text())
    (handler,) = settings["hooks"][payload["hook_event_name"]][-1]["hooks"]
    env = {**os.environ, "PATH": SYSTEM_PATH, "CLAUDE_PROJECT_DIR": str(root)}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(handler["command"], shell=True, env=env, text=True, **pipes)


def call(root, payload):
    process = start(root, payload)
    printed = process.communicate(json.dumps(payload))
    return process.returncode, *printed


def commit(root, name, **env):
    with (root / name).open("a") as file:
        file.write("# more\n")
    git(root, "reset")
    git(root, "add", name)
    return git(root, "commit", "-m", "Change", check=False, env={**os.environ, **env})


def test_installing_merges_repeats_and_is_undone(repo, hooks):
    settings = repo / ".claude/settings.json"
    settings.parent.mkdir()
    settings.write_text(json.dumps(THEIRS, indent=4, ensure_ascii=False) + "\n")
    before = files(repo)
    hooks("install", "claude-code", "codex", "gemini", "cursor")
    installed = files(repo)
    merged = json.loads(settings.read_text())
    assert merged["permissions"] == THEIRS["permissions"]
    assert merged["hooks"]["Stop"][0] == THEIRS["hooks"]["Stop"][0]
    assert [p.name for p, text in installed.items() if sys.prefix.encode() in text] == ["config"]
    assert "installed" not in hooks("install")
    assert files(repo) == installed
    hooks("uninstall", "codex")
    assert not (repo / ".codex").exists() and (repo / ".git/hooks/pre-commit").exists()
    hooks("uninstall")
    assert files(repo) == before
    assert "removed" not in hooks("uninstall")


@pytest.mark.parametrize(
    "text", ["{\n// mine\n}", "[]", '{"a": 1, "a": 2}', '{"hooks": {"BeforeTool": 1}}']
)
def test_settings_that_cannot_be_merged_are_named_and_nothing_changes(repo, hooks, text):
    (repo / ".gemini").mkdir()
    (repo / ".gemini/settings.json").write_text(text)
    before = files(repo)
    assert ".gemini/settings.json" in hooks("install", status=2)
    assert files(repo) == before


def test_installing_needs_a_policy_that_hooks_will_find(repo, hooks):
    assert "RIGHTOFWAY_STORE" in hooks("install", "--store", "other.db", status=2)
    (repo / "rightofway.yaml").unlink()
    assert "init --template coding" in hooks("install", status=2)


def test_of_agents_that_race_from_a_new_store_exactly_one_may_edit(repo, hooks):
    hooks("install")
    assert not (repo / ".rightofway").exists()
    payloads = [Claude(repo, f"s{n}").editing("src/a.py") for n in range(4)]
    racers = [start(repo, payload) for payload in payloads]
    for racer, payload in zip(racers, payloads, strict=True):
        racer.stdin.write(json.dumps(payload))
        racer.stdin.close()
        racer.stdin = None
    printed = [racer.communicate()[0] for racer in racers]
    winner = claims(repo)["file:src/a.py"]
    assert [f"s{n}" for n, text in enumerate(printed) if not text] == [winner]
    assert sum(f"({winner}) holds" in text for text in printed) == 3
    assert call(repo, Claude(repo, winner).payload("Stop")) == (0, "", "")
    assert not claims(repo)


def test_a_hook_that_cannot_start_blocks_a_tool_and_never_a_stop(repo, hooks, one):
    hooks("install")
    git(repo, "config", "rightofway.bin", repo / "gone")
    status, _, complaint = call(repo, one.editing("src/a.py"))
    assert status == 2 and "rightofway hooks install" in complaint
    assert call(repo, one.payload("Stop"))[0] == 1
    assert "rightofway hooks install" in commit(repo, "src/a.py", PATH=SYSTEM_PATH).stderr


def test_an_edit_loads_nothing_that_is_slow_to_import(repo, hooks, one, monkeypatch):
    hooks("install")
    one.edit("src/b.py")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    _, printed, imports = call(repo, one.editing("src/a.py"))
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert not printed and "rightofway.engine.core" in loaded
    slow = {"ruamel", "click", "rich", "asyncio", "logging", "dataclasses", "socket", "subprocess"}
    slow |= {f"rightofway.{name}" for name in ("audit", "api.telemetry", "handlers.acts")}
    slow |= {"rightofway.policy.validation", "rightofway.state.fixed_settings"}
    assert loaded & slow == set()


def test_a_process_of_its_own_reaches_each_store(repo, hooks, one, store, monkeypatch):
    monkeypatch.setenv("RIGHTOFWAY_STORE", store)
    hooks("install")
    assert call(repo, one.editing("src/a.py")) == (0, "", "")
    assert claims(repo) == {"file:src/a.py": "one"}


def test_only_its_holder_commits_a_held_file(repo, hooks, one, two):
    hooks("install")
    one.edit("src/a.py")
    refused = commit(repo, "src/a.py")
    assert refused.returncode == 1 and "(one) holds file:src/a.py" in refused.stderr
    git(repo, "reset")
    assert "(one) holds" in git(repo, "commit", "-am", "All", check=False).stderr
    two.run("git commit -m Change")
    assert commit(repo, "src/a.py").returncode == 1
    two.stop()
    assert commit(repo, "src/a.py", CLAUDE_CODE_SESSION_ID="one").returncode == 0
    assert "protected" in commit(repo, "rightofway.yaml", CLAUDE_CODE_SESSION_ID="one").stderr
    git(repo, "worktree", "add", "../other")
    assert commit(repo.parent / "other", "src/a.py").returncode == 0


@pytest.mark.parametrize(
    "command",
    [
        "echo 'git commit -anm All' | sh",
        "git -c alias.ci='commit --no-verify' ci -am All",
        "git commit -a --no-verif -m All",
    ],
)
def test_an_agent_cannot_skip_the_commit_check_and_a_person_can(repo, hooks, one, command):
    def run(**env):
        options = {"cwd": repo, "env": os.environ | env, "capture_output": True, "text": True}
        return subprocess.run(command, shell=True, **options)

    hooks("install")
    one.edit("src/a.py")
    (repo / "src/a.py").write_text("WORK = 1\n")
    refused = run(CLAUDE_CODE_SESSION_ID="two")
    assert refused.returncode == 1 and "(one) holds file:src/a.py" in refused.stderr
    assert run(CLAUDE_CODE_SESSION_ID="one").returncode == 0
    one.edit("src/a.py")
    (repo / "src/a.py").write_text("WORK = 2\n")
    assert run().returncode == 0


def test_a_person_can_skip_the_commit_check_when_the_tool_is_gone(repo, hooks):
    hooks("install")
    git(repo, "config", "rightofway.bin", "/nowhere")
    env = os.environ | {"PATH": SYSTEM_PATH}
    assert git(repo, "commit", "-nm", "Skip", "--allow-empty", env=env).stderr == ""


def test_a_person_commits_their_own_claims_and_a_broken_policy_stops_a_commit(repo, hooks):
    hooks("install")
    with rightofway.open(repo) as row:
        row.person("dana", instance="shell").claim("file:src/**")
    assert commit(repo, "src/a.py", RIGHTOFWAY_PERSON="lee").returncode == 1
    assert commit(repo, "src/a.py", RIGHTOFWAY_PERSON="dana").returncode == 0
    (repo / "rightofway.yaml").write_text("ladder: [")
    assert "rightofway check" in commit(repo, "docs/guide.md").stderr


@pytest.mark.parametrize(
    ("folder", "script"),
    [
        (".git/hooks", "#!/usr/bin/env bash\necho theirs >&2; exit 1\n"),
        (".githooks", f"#!{sys.executable}\nraise SystemExit('theirs')\n"),
    ],
)
def test_an_existing_git_hook_still_runs_and_is_put_back(repo, hooks, one, folder, script):
    hook = repo / folder / "pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(script)
    hook.chmod(0o755)
    git(repo, "config", "core.hooksPath", folder)
    before = files(hook.parent)
    hooks("install")
    one.edit("src/a.py")
    assert "(one) holds" in commit(repo, "src/a.py").stderr
    assert commit(repo, "src/b.py").stderr == "theirs\n"
    hooks("uninstall")
    assert files(hook.parent) == before


def test_a_git_hook_that_other_repositories_share_is_left_alone(repo, hooks, tmp_path):
    git(repo, "config", "--global", "core.hooksPath", tmp_path / "shared")
    assert "rightofway-hook pre-commit" in hooks("install")
    assert not (tmp_path / "shared").exists()
