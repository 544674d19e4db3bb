"""`with`, `claim` and `release` in an agent's shell, and the relay for a sandboxed one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from rightofway.cli import sandbox
from rightofway.integrations.hooks import relay
from support.coding import Claude, claims

BIN = Path(sys.executable).parent


def shell(agent, command):
    """Runs a command between its two hooks, as Claude Code does."""
    before = agent.running(command)
    assert agent.send(before) is None
    variables = {"CLAUDE_CODE_SESSION_ID": agent.fields["session_id"], "RIGHTOFWAY_PERSON": "dana"}
    ran = subprocess.run(
        ["sh", "-c", command],
        cwd=agent.fields["cwd"],
        env={**os.environ, **variables, "PATH": f"{BIN}:{os.defpath}"},
        capture_output=True,
        text=True,
    )
    agent.send({**before, "hook_event_name": "PostToolUse"})
    return ran


def test_an_agent_claims_as_itself_and_its_own_claims_do_not_stop_it(repo, one, two):
    helper = Claude(repo, "one", "x")
    one.edit("src/a.py")
    (repo / "src/a.py").write_text("work\n")
    shell(one, "rightofway claim task:1")
    shell(helper, "rightofway claim task:2")
    held = {"file:src/a.py": "one", "task:1": "one", "task:2": "one/x"}
    assert claims(repo) == held
    assert shell(one, "rightofway with file:src/a.py file:src port:1 -- true").returncode == 0
    assert shell(helper, "rightofway with task:1 task:2 -- true").returncode == 0
    assert shell(two, "rightofway with task:1 -- true").returncode == 1
    shell(two, "rightofway release task:1")
    assert claims(repo) == held
    during = json.loads(
        shell(two, "rightofway with port:1 -- rightofway claims port:1 --json").stdout
    )
    assert during["claims"][0]["agent"] == "claude-code"
    assert during["claims"][0]["instance"].startswith("two")


def test_a_person_ends_ownership_with_release(repo, one, two, cli, monkeypatch):
    one.edit("src/a.py")
    (repo / "src/a.py").write_text("work\n")
    one.send({**one.editing("src/a.py"), "hook_event_name": "PostToolUse"})
    one.stop()
    assert two.run("git checkout src/a.py")
    monkeypatch.chdir(repo / "src")
    assert "a.py" in cli("release", "file:a.py").output
    assert "is free now" in two.run("git checkout src/a.py")


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ("a.py", "src/a.py"),
        ("new.py", "src/new.py"),
        ("src/a.py", "src/a.py"),
        ("../docs/guide.md", "docs/guide.md"),
        ("link/guide.md", "docs/guide.md"),
        ("link/*.md", "docs/*.md"),
        ("**", "**"),
    ],
)
def test_a_typed_path_is_named_as_the_hook_names_it(repo, cli, monkeypatch, typed, named):
    (repo / "src/link").symlink_to("../docs")
    monkeypatch.chdir(repo / "src")
    assert cli("claim", f"file:{typed}").exit_code == 0
    assert list(claims(repo)) == [f"file:{named}"]


def codex(repo, event, command):
    payload = {"hook_event_name": event, "session_id": "one", "agent_id": "x", "cwd": str(repo)}
    payload |= {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": "call"}
    ran = subprocess.run(
        [BIN / "rightofway-hook", "codex"],
        input=json.dumps(payload),
        text=True,
        capture_output=True,
    )
    assert not ran.stderr
    return json.loads(ran.stdout or "{}").get("hookSpecificOutput", {})


def test_the_relay_acts_for_the_agent_and_for_nobody_else(repo, monkeypatch, capfd):
    command = "echo 'a; rightofway' && rightofway claims | cat <<END\nrightofway\nEND"
    reply = codex(repo, "PreToolUse", command)
    assert reply["updatedInput"]["command"] == command.replace("&& ", f"&& {BIN}/")
    folder = Path(relay.folder_for(str(repo), "one", "call"))
    inbox = (folder / relay.OPEN).read_text()
    monkeypatch.chdir(repo)

    def ask(line, *more):
        return sandbox.ask(folder, inbox, [*line.split(), *more])

    try:
        assert ask("claim task:1") == 0
        assert ask("with port:1 -- sh -c", 'test "$RIGHTOFWAY_FENCING_TOKEN" && exit 7') == 7
        for line in (
            "claim a:1 --person dana",
            "claim a:1 --agent b",
            "work restore ../x",
            "inbox",
        ):
            assert ask(line) == 2 and "In a sandbox" in capfd.readouterr().err
        assert claims(repo) == {"task:1": "one/x"}
    finally:
        codex(repo, "PostToolUse", command)
    sandbox.wait(lambda: not folder.exists())
    assert not os.path.exists(inbox)
