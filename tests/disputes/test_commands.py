import json
from pathlib import Path

import pytest


def lines(result):
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


def propose(run, who, topic, choice, *more):
    return run("propose", topic, choice, "--concern", f"{who} minds.", "--agent", who, *more)


def test_the_winner_and_the_loser_both_see_the_four_lines(run):
    propose(run, "back-1", "db/schema/orders", "json")
    won = propose(run, "dba", "db/schema/orders", "table")
    lost = propose(run, "back-1", "db/schema/orders", "json")
    assert (won.exit_code, lost.exit_code) == (0, 1)
    for result in (won, lost):
        assert result.output.count("Loser's concern: back-1 minds.") == 1


def test_an_approval_prints_the_writeup(run):
    propose(run, "back-1", "db/pool", "a", "--key", "k")
    propose(run, "back-2", "db/pool", "b")
    assert 'Cost: back-2 says "back-2 minds."' in run("inbox").output
    assert "Loser's concern: back-2 minds." in run("approve", "back-1:k", "--yes").output


def test_done_makes_a_precedent(run):
    propose(run, "back-1", "db/pool", "a")
    assert lines(propose(run, "back-1", "db/pool", "a", "--done", "--json"))[0]["status"] == "done"
    assert lines(propose(run, "writer", "db/pool", "b", "--json"))[0]["rule"] == "novelty"


def test_concerns_lists_each_once_and_filters(run):
    propose(run, "dba", "db/schema/orders", "table")
    for _ in range(2):
        propose(run, "back-1", "db/schema/orders", "json")
    propose(run, "dba", "db/schemata", "plain")

    def losers(*filters):
        return [each["loser"] for each in lines(run("concerns", "--json", *filters))]

    assert losers() == losers("--since", "1d") == ["back-1", "dba"]
    assert losers("--topic", "db/schema") == losers("--agent", "back-*") == ["back-1"]
    assert run("concerns", "--topic", "ui").output == "No concerns.\n"


def test_instruct_correct_and_cancel(run):
    def act(action):
        request = {"op": "act", "agent": "a", "key": action, "action": action}
        return lines(run("submit", input=json.dumps({**request, "resource": f"page:{action}"})))[0]

    told = ("instruct", "Wait.", "--to", "a,b", "--except", "health", "--json")
    (first,) = lines(run(*told))
    assert [act(each)["status"] for each in ("post", "health")] == ["pending", "granted"]
    assert "is now 12h" in run("correct", "a:post", "--wait", "12h").output
    lifted = run("cancel", first["id"])
    assert (lifted.exit_code, "no longer holds" in lifted.output) == (0, True)
    assert act("post")["status"] == "granted"
    assert "dana lifted the instruction." in run("log", "--format", "markdown").output
    assert lines(run(*told))[0]["status"] == "granted"
    assert run("cancel", "a:none").exit_code == run(*told, "--agent", "a").exit_code == 1


def test_an_import_is_logged_and_safe_to_repeat(run):
    rows = "".join(f"Zo\u00eb;{n},5\r\n" for n in range(20))
    Path("waits.csv").write_bytes(f"Who;Wait (h)\r\n{rows}".encode("cp1252"))
    for _ in range(2):
        (found,) = lines(run("calibrate", "--queue", "conflicts", "--csv", "waits.csv", "--json"))
        assert (found["seconds"], found["samples"], len(found["moves"])) == (18.5 * 3600, 20, 1)
    assert "8h > 18h30m" in run("calibrate").output
    assert len(lines(run("log", "--type", "calibrate", "--json"))) == 2


@pytest.mark.parametrize(
    ("args", "content", "message"),
    [
        (["--csv", "f"], b"hours\n1\n", "one of --instructor and --queue"),
        (["--queue", "leads", "--csv", "f"], "hours\n1\n".encode("utf-16"), "CSV UTF-8"),
        (["--queue", "leads", "--git", "f"], "Date: 1\n".encode("utf-16"), "git log --output"),
        (["--queue", "leads", "--csv", "f"], b"wait\n1\n", "f:2: Column 'wait'"),
        (["--queue", "leads", "--git", "f"], b"hours\n", "no `Date:` lines"),
        (["--queue", "laeds"], b"", "Did you mean 'leads'"),
        (["--unit", "hours"], b"", "name it with --csv"),
    ],
)
def test_a_bad_import_changes_nothing(run, args, content, message):
    Path("f").write_bytes(content)
    result = run("calibrate", *args)
    assert result.exit_code == 2
    assert message in result.output
    assert lines(run("log", "--type", "calibrate", "--json")) == []
