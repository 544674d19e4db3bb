"""Every command reports a failure in one way."""

import json

import pytest


@pytest.mark.parametrize("command", ["check", "inbox", "log", "token list", "memory trust"])
def test_a_broken_policy_is_json_with_its_line(cli, write_policy, command):
    write_policy("policy_version: 1\nladder: []\n")
    ran = cli(*command.split(), "--json")
    printed = json.loads(ran.stdout)
    assert (ran.exit_code, printed["ok"], printed["errors"][0]["line"]) == (2, False, 2)
    assert printed["errors"][0]["message"] in ran.stderr
    assert cli(*command.split()).stdout == ""


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [("inbox --nope", 2, "--nope"), ("inbx", 2, "inbox"), ("explain a:b", 1, "no request")],
)
def test_other_failures_have_the_same_shape(cli, command, status, words):
    cli("init")
    ran = cli(*command.split(), "--json")
    (error,) = json.loads(ran.stdout)["errors"]
    assert (ran.exit_code, error["file"]) == (status, None)
    assert words in error["message"]


def test_a_stream_of_decisions_holds_nothing_else(cli):
    ran = cli("submit", "--json", input="")
    assert (ran.exit_code, ran.stdout) == (2, "")


def test_a_mistyped_store_is_not_repeated_with_its_password(cli):
    ran = cli("log", "verify", "--store", "host=127.0.0.1 password=hunter2", "--json")
    assert ran.exit_code == 2
    assert "hunter2" not in ran.stdout + ran.stderr
