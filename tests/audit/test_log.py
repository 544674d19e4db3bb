import csv
import io
import json
import subprocess

import pytest

from rightofway.store import log
from support import COMMAND


@pytest.mark.parametrize(
    ("filters", "seqs"),
    [
        ([], [1, 2, 3, 4, 5]),
        (["--resource", "invoice:1"], [2, 3, 4]),
        (["--resource", "invoice:*", "--agent", "pay*"], [2, 4, 5]),
        (["--id", "payer:p"], [2, 4]),
        (["--outcome", "lost"], [4]),
        (["--rule", "blocked_vendor"], [5]),
        (["--type", "policy"], [1]),
        (["--account", "operating", "--last", "2"], [4, 5]),
        (["-n", "1"], [5]),
        (["-n", "0"], []),
        (["--after", "3", "--since", "1d"], [4, 5]),
        (["--until", "2001-01-01"], []),
        (["--policy-version", "2"], []),
        (["--person", "dana"], []),
    ],
)
def test_filters(desk, filters, seqs):
    assert [entry["seq"] for entry in desk.lines("log", *filters)] == seqs


@pytest.mark.parametrize(
    "args", [["--since", "monday"], ["--since", "2030"], ["--csv", "--json"], ["-f", "verify"]]
)
def test_bad_usage_is_explained(desk, args):
    result = desk.cli("log", *args)
    assert result.exit_code == 2
    assert "Error: " in result.stderr


def test_a_spreadsheet_runs_nothing_in_the_csv(desk):
    reasons = ["=1+1", "+1", " -1", "@SUM(1)", "\t=1", "\uff1d1", 'a;=1;"=2; =3', 'a\r\n=1,"b"']
    defer = {"op": "defer", "agent": "cash", "resource": "invoice:9"}
    desk.send(*({**defer, "key": f"={n}", "reason": text} for n, text in enumerate(reasons)))
    printed = desk.cli("log", "--csv", "--type", "defer").stdout
    rows = list(csv.DictReader(io.StringIO(printed)))
    assert [row["reason"] for row in rows[:2]] == ["'=1+1", "'+1"]
    assert len(rows) == len(reasons) == printed.count("\n") - 1
    for delimiter in ",;":
        for row in csv.reader(io.StringIO(printed), delimiter=delimiter):
            assert not any(cell.strip('" ').startswith(tuple("=+-@\uff1d")) for cell in row)


def test_follow_prints_each_matching_entry_once_as_it_is_logged(desk):
    args = [*COMMAND, "log", "--follow", "--json", "--agent", "audit"]
    with subprocess.Popen(args, stdout=subprocess.PIPE) as following:
        try:
            seen = [json.loads(following.stdout.readline())["id"]]
            for key in "xy":
                defer = {"op": "defer", "key": key, "resource": "invoice:9"}
                desk.send({**defer, "agent": "cash"}, {**defer, "agent": "audit"})
                seen.append(json.loads(following.stdout.readline())["id"])
        finally:
            following.kill()
    assert seen == ["audit:f", "audit:x", "audit:y"]


def verify(desk, *args):
    result = desk.cli("log", "verify", "--json", *args)
    fault = json.loads(result.stdout)["fault"]
    assert result.exit_code == bool(fault)
    return fault and fault["seq"]


@pytest.mark.parametrize(
    "change",
    [
        "body = replace(body, 'audit', 'cash')",
        "body = 'not json'",
        "body = CAST(body AS BLOB)",
        "salt = CAST(salt || substr(body, 1, 1) AS BLOB), body = substr(body, 2)",
        "at = at + 1",
        "effective = 'soon'",
        "type = 'defer'",
        "policy_version = 2",
        "cause = 1",
        "hash = zeroblob(32)",
        "salt = NULL",
        "salt = NULL, digest = 'text'",
        'salt = NULL, body = \'{"erased":"erasure 0123456789abcdef01234567"}\'',
    ],
)
def test_verify_names_the_first_altered_entry(desk, change):
    assert verify(desk) is None
    desk.sql(f"UPDATE log SET {change} WHERE seq IN (3, 5)")
    assert verify(desk) == 3


def test_verify_finds_a_missing_entry_an_emptied_log_and_an_edited_policy(desk):
    desk.sql("DELETE FROM log WHERE seq = 3")
    assert verify(desk) == 3
    desk.sql("UPDATE policies SET compiled = replace(compiled, '500', '900')")
    assert verify(desk) == 1
    desk.sql("DELETE FROM log")
    assert verify(desk) == 1


def test_a_saved_head_finds_a_cut_tail_even_once_it_has_grown_again(desk):
    head, saved = desk.cli("log", "head").stdout, desk.folder / "head.json"
    saved.write_text(desk.cli("log", "head", "--json").stdout)
    assert verify(desk, "--head", head) is verify(desk, "--head", saved) is None
    desk.sql("DELETE FROM log WHERE seq = 5")
    desk.sql("DELETE FROM mentions WHERE seq = 5")
    assert (verify(desk), verify(desk, "--head", saved)) == (None, 5)
    desk.send({"op": "reviewed", "person": "dana"})
    assert verify(desk, "--head", head) == 5
    assert desk.cli("log", "verify", "--head", head.strip()[:-1]).exit_code == 2


def test_verify_needs_no_policy_and_makes_no_store(desk):
    (desk.folder / "rightofway.yaml").unlink()
    assert verify(desk, "--store", desk.path) is None
    assert len(desk.lines("log", "--store", desk.path)) == 5
    assert desk.cli("log", "verify", "--store", "typo.db").exit_code == 2
    assert not (desk.folder / "typo.db").exists()


def test_an_unreadable_entry_points_to_verify(desk):
    desk.sql("UPDATE log SET body = '[' WHERE seq = 3")
    for command in (["log"], ["report"], ["replay"], ["explain", "payer:p"]):
        result = desk.cli(*command)
        assert (result.exit_code, "log verify" in result.stderr) == (2, True)


def test_a_long_log_is_read_across_pages(desk):
    desk.send(*[{"op": "reviewed", "person": "dana"}] * (2 * log._PAGE))
    assert [entry["seq"] for entry in desk.lines("log")] == list(range(1, 2 * log._PAGE + 6))
    assert len(desk.cli("log").stdout.splitlines()) == 2 * log._PAGE + 6


def test_conflicts_become_cases_that_pass_until_the_policy_changes(desk):
    update = {"op": "update", "resource": "customer:1", "base": 0}
    claim = {"op": "claim", "instance": "1"}
    desk.send(
        {**update, "agent": "payer", "set": {"name": "Ada \u2028 \x85 \U0001f600"}},
        {**update, "agent": "audit", "set": {"name": "Grace: #1"}},
        {**claim, "agent": "cash", "resources": ["file:a/**"]},
        {**claim, "agent": "bank", "resources": ["file:a/b.py"]},
    )
    (desk.folder / "cases.yaml").write_text(desk.cli("log", "--as-cases").stdout)
    assert len(desk.lines("log", "--as-cases")[0]["cases"]) == 3
    assert desk.cli("test", "cases.yaml").exit_code == 0
    policy = desk.folder / "rightofway.yaml"
    policy.write_text(policy.read_text().replace("compliance, finance, sales", "sales"))
    assert desk.cli("test", "cases.yaml").exit_code == 1
