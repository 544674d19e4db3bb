"""Real processes: racing for claims, and `rightofway with`."""

import json
import os
import pty
import signal
import subprocess
import sys

import pytest

from support import COMMAND, run_cli

RACER = """
import pathlib, sys, rightofway
agent = rightofway.open(store=sys.argv[1]).agent("coder")
print(flush=True); sys.stdin.read()
tokens = pathlib.Path("tokens")
for _ in range(8):
    with agent.claim(sys.argv[2], wait="2m") as lease:
        tokens.write_text(f"{tokens.read_text()} {lease.token}")
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def test_racing_processes_hold_overlapping_paths_one_at_a_time(row, store, tmp_path):
    (tmp_path / "tokens").write_text("")
    racers = [
        subprocess.Popen([sys.executable, "-c", RACER, store, name], cwd=tmp_path, **PIPES)
        for name in ["file:src/a.py", "file:src", "file:**/*.py", "file:src/?.py"]
    ]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait(120) for racer in racers] == [0] * 4
    tokens = list(map(int, (tmp_path / "tokens").read_text().split()))
    assert len(tokens) == 32 and tokens == sorted(set(tokens))


@pytest.fixture
def with_task(row, store, tmp_path):
    places = ["--store", store, "--policy", str(tmp_path / "rightofway.yaml")]
    return ["with", *places, "--agent", "coder", "task:1", "--"]


@pytest.fixture
def running(with_task):
    """Starts a shell script under `with`, and returns once it has printed a line."""
    started = []

    def start(script):
        started.append(subprocess.Popen([*COMMAND, *with_task, "sh", "-c", script], **PIPES))
        assert started[-1].stdout.readline()
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_with_passes_on_arguments_input_and_the_exit_status(row, with_task):
    script = 'cat; echo "$RIGHTOFWAY_FENCING_TOKEN $1"; exit 7'
    ran = run_cli(*with_task, "sh", "-c", script, "sh", "--json $HOME", input="in\n")
    assert (ran.returncode, ran.stdout) == (7, "in\n1 --json $HOME\n")
    assert row.person("dana").claims().claims == []


def test_with_runs_nothing_without_the_claim(row, cli, with_task, tmp_path):
    assert cli(*with_task[:-1]).exit_code == 2
    assert cli(*with_task, tmp_path / "missing").exit_code == 127
    row.agent("other").claim("task:1")
    refused = cli(*with_task, "touch", tmp_path / "ran")
    assert refused.exit_code == 1 and "holds task:1" in refused.stderr
    assert not (tmp_path / "ran").exists()


def test_with_passes_on_a_signal(row, running):
    process = running("echo up; exec sleep 100")
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 128 + signal.SIGTERM
    assert row.person("dana").claims().claims == []


@pytest.mark.parametrize("how", ["lease lost", "killed"])
def test_the_command_and_its_children_never_outlive_the_claim(row, running, how):
    process = running("sleep 100 & echo up; wait")
    if how == "killed":
        process.kill()
    else:
        row.person("dana").release("task:1")
    # The output ends only when every process that shares it has gone.
    process.communicate(timeout=60)
    assert process.returncode == (-signal.SIGKILL if how == "killed" else 1)


def test_with_lets_its_command_read_the_terminal(with_task):
    ours, theirs = pty.openpty()
    login = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    words = [*COMMAND, *with_task, "sh", "-c", 'read n; exit "$n"']
    with subprocess.Popen([sys.executable, "-c", login, *words], stdin=theirs) as process:
        os.write(ours, b"5\n")
        assert process.wait(60) == 5
    os.close(ours)
    os.close(theirs)


def test_claim_claims_and_release(row, cli, store):
    coder = ["--store", store, "--agent", "coder"]
    assert cli("claim", "task:1", *coder).exit_code == 2
    assert cli("claim", "task:1", *coder, "--instance", "a", "--reason", "\x1b[2J").exit_code == 0
    assert cli("claim", "task:1", *coder, "--instance", "b").exit_code == 1
    assert cli("release", "task:1", *coder, "--instance", "b").exit_code == 1
    listed = cli("claims", "--store", store).stdout
    assert "task:1" in listed and "\x1b" not in listed
    assert cli("release", "task:1", "--store", store, "--person", "dana").exit_code == 0
    assert json.loads(cli("claims", "--store", store, "--json").stdout)["claims"] == []
