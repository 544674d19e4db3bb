import json
import subprocess

import pytest

import rightofway
from rightofway.values import limits
from support import COMMAND

PAY = {"op": "act", "agent": "invoice-agent", "key": "p", "action": "pay", "resource": "invoice:1"}
PAY |= {"account": "operating", "amount": 6000}


@pytest.fixture(autouse=True)
def policy(write_policy):
    return write_policy("payables")


def lines(*requests):
    return "".join(json.dumps(request) + "\n" for request in requests)


def parsed(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.mark.parametrize("command", [["submit"], ["simulate", "rightofway.yaml", "-", "--json"]])
def test_each_line_is_answered_before_the_next_is_read(tmp_path, command):
    bad = [b"{nope", b"[1]", b'{"op": "inbox", "op": "act"}', b"\xff", b"[" * 99_999]
    bad.append(b'"' + b"x" * (limits.REQUEST_BYTES + 9))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, *command], cwd=tmp_path, **pipes) as process:

        def ask(line):
            process.stdin.write(line + b"\r\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        assert ask(b"\xef\xbb\xbf" + json.dumps(PAY).encode())["status"] == "pending"
        answers = [ask(line) for line in bad]
        assert [(a["status"], a["line"]) for a in answers] == [("error", n) for n in range(2, 8)]
        assert ask(b"\n" + json.dumps(PAY).encode())["replayed"] is True
    assert process.returncode == 0


def test_a_review_from_inbox_to_log(cli):
    (asked,) = parsed(cli("submit", input=lines(PAY)))
    review, dana = asked["review"]["id"], ("--person", "dana")
    assert f"approve invoice-agent:p --review {review} --person dana" in cli("inbox").stdout
    assert cli("approve", "invoice-agent:p", *dana).exit_code == 2
    assert cli("approve", "invoice-agent:p", "--yes", "--person", "lee").exit_code == 1
    assert cli("approve", "invoice-agent:p", "--review", review, *dana).exit_code == 0
    assert cli("reject", "invoice-agent:p", "--review", review, *dana).exit_code == 1

    cli("submit", input=lines({**PAY, "begin": True}))
    assert cli("resolve", "invoice-agent:p", "failed", *dana).exit_code == 2
    unknown = {"op": "finish", "agent": "invoice-agent", "key": "p", "outcome": "unknown"}
    cli("submit", input=lines(unknown))
    assert "resolve invoice-agent:p done" in cli("inbox").stdout
    assert cli("resolve", "invoice-agent:p", "done", "--amount", "5900", *dana).exit_code == 0
    assert parsed(cli("balance", "operating", "--json"))[0]["balance"] == "4100.00"

    wanted = {
        "id": "invoice-agent:p",
        "key": "p",
        "agent": "invoice-agent",
        "rule": "approved",
        "amount": "5900.00",
        "reservation": asked["reservation"],
        "outcome": "done",
        "approvers": ["dana"],
    }
    assert parsed(cli("log", "--json"))[-1].items() >= wanted.items()


def test_rejecting_succeeds(cli):
    cli("submit", input=lines(PAY))
    result = cli("reject", "invoice-agent:p", "-y", "--person", "dana", "--reason", "Too much.")
    assert (result.exit_code, "Too much." in result.stdout) == (0, True)


@pytest.mark.parametrize("command", [["inbox"], ["inbox", "--json"], ["log", "--json"]])
def test_callers_text_cannot_drive_the_terminal(cli, command):
    cli("submit", input=lines({**PAY, "reason": "[bold]a\x1b[2J\x9b\u202e\nb"}))
    printed = cli(*command).stdout
    assert "[bold]a" in printed
    assert not set(printed) & {"\x1b", "\x9b", "\u202e"}


def test_the_policy_is_found_upwards_or_named(cli, policy, monkeypatch):
    deep = policy.parent / "a" / "b"
    deep.mkdir(parents=True)
    monkeypatch.chdir(deep)
    assert cli("balance").exit_code == 0
    assert (policy.parent / ".rightofway" / "store.db").exists()
    moved = policy.rename(deep / "other.yaml")
    missing = cli("balance")
    assert (missing.exit_code, "rightofway init" in missing.stderr) == (2, True)
    store = policy.parent / ".rightofway" / "store.db"
    assert cli("--policy", moved, "balance", "--store", store).exit_code == 0
    monkeypatch.setenv("RIGHTOFWAY_POLICY", str(moved))
    monkeypatch.setenv("RIGHTOFWAY_STORE", str(store))
    assert cli("balance", "nope").exit_code == 1


def test_a_linked_worktree_uses_the_main_ones_policy_and_store(cli, policy, monkeypatch):
    main, linked = policy.parent, policy.parent / "linked"
    git = ["git", "-C", main, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for step in (["init"], ["add", "."], ["commit", "-m", "t"], ["worktree", "add", linked]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    cli("submit", input=lines(PAY))
    (linked / "rightofway.yaml").write_text("an edit on a branch")
    monkeypatch.chdir(linked)
    assert parsed(cli("submit", input=lines(PAY)))[0]["replayed"] is True


def test_init_overwrites_nothing(cli, policy):
    before = policy.read_text()
    assert (cli("init").exit_code, policy.read_text()) == (2, before)


def test_a_bad_policy_is_status_2_with_its_line(cli, policy):
    policy.write_text(policy.read_text().replace("people:", "peple:"))
    for command in ("check", "submit", "inbox"):
        result = cli(command)
        assert (result.exit_code, "rightofway.yaml:3: " in result.output) == (2, True)


def test_version_and_a_misspelt_command(cli):
    assert cli("--version").stdout == f"rightofway {rightofway.__version__}\n"
    assert "Did you mean 'inbox'" in cli("inbx").stderr
