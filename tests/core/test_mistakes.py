"""A mistake that people make at the command line gets its cure."""

import pytest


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
    assert "no pattern" in cli("bookings", "room:*").stderr
    slot = ("room:oak", "2030-03-01T09:00", "2030-03-01T10:00", "--key", "k")
    assert "`zone`" in cli("book", *slot, "--agent", "sales-agent").stdout


def test_a_token_is_revoked_while_the_policy_is_broken(cli, policy):
    token = cli("token", "create", "--agent", "invoice-agent").stdout.strip()
    policy.write_text("ladder: [")
    assert "is revoked" in cli("token", "revoke", token).stdout
