"""A mistake that people make at the command line gets its cure."""

import pytest

from rightofway import InvalidValueError
from rightofway.values.times import parse_time


@pytest.fixture
def policy(cli, tmp_path):
    cli("init", "--template", "payments")
    assert cli("balance").exit_code == 0
    return tmp_path / "rightofway.yaml"


def change(policy, old, new):
    policy.write_text(policy.read_text().replace(old, new))


def pay(row, key, amount=5, **more):
    agent = row.agent("invoice-agent")
    return agent.act(
        "pay", "invoice:1", key=key, account="operating", amount=amount, payee="v", **more
    )


def test_check_warns_of_an_edit_that_needs_a_bump(cli, policy):
    assert cli("check").stderr == ""
    change(policy, "approval_above: 5000", "approval_above: 50")
    checked = cli("check")
    assert (checked.exit_code, "policy bump" in checked.stderr) == (0, True)
    assert cli("policy", "bump", "--person", "dana", "--reason", "Tighter.").exit_code == 0
    assert cli("check").stderr == ""


def test_a_pattern_of_bookings_and_a_time_with_no_zone(cli):
    cli("init", "--template", "bookings")
    assert "no pattern" in cli("bookings", "room:*").output
    slot = ("room:oak", "2030-03-01T09:00", "2030-03-01T10:00", "--key", "k")
    assert "`zone`" in cli("book", *slot, "--agent", "sales-agent").stdout


def test_a_token_is_revoked_while_the_policy_is_broken(cli, policy):
    token = cli("token", "create", "--agent", "invoice-agent").stdout.strip()
    policy.write_text("ladder: [")
    assert "is revoked" in cli("token", "revoke", token).stdout


@pytest.mark.parametrize(
    "sent",
    [
        {"op": "defer", "key": "k", "resource": "invoice:*"},
        {"op": "defer", "key": "k", "resource": "file:src/*.py"},
        {"op": "defer", "key": "k", "resource": "file:src/a?.py"},
        {"op": "defer", "key": "k", "resource": "invoice:*-2030"},
        {"op": "defer", "key": "k", "resource": "invoice:44??"},
        {"op": "claim", "resources": ["task:eu-*"]},
        {"op": "claims", "resources": ["task:*"]},
        {"op": "release", "resources": ["task:*"]},
        {"op": "bookings", "resource": "room:*"},
    ],
)
def test_a_pattern_that_would_cover_nothing_is_pointed_out(simulate, sent):
    row = simulate("policy_version: 1\nladder: [{id: ask, queue: conflicts, timeout_minutes: 30}]")
    told = row.submit({**sent, "person": "dana"})
    assert "no pattern" in told.message
    assert (told.status == "denied") is (sent["op"] not in ("claim", "release"))
    assert "no pattern" not in row.agent("bot").claim("url:example.com?page=1", "file:*").message


@pytest.mark.parametrize("time", ["T09.30", "T09:30.5", "T9:30", "+01:00", "x09:30", "T09+01.5"])
def test_a_time_that_could_be_misread_is_refused(time):
    with pytest.raises(InvalidValueError, match="is not a time"):
        parse_time(f"2030-03-01{time}", "UTC")


@pytest.mark.parametrize(
    "text",
    ["20300301T083000Z", "2030-03-01 09:30:00,0+0100", "2030-W09-5t09:30", "2030-03-01T09:30+01"],
)
def test_the_spellings_of_one_time(text):
    assert parse_time(text, "Europe/Paris") == parse_time("2030-03-01T08:30:00Z")
