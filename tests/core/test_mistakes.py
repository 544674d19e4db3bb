"""A mistake that people make at the command line gets its cure."""

import pytest

import rightofway
from support import outcome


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


def test_check_makes_no_store(cli, tmp_path):
    cli("init")
    assert cli("check").exit_code == 0
    assert not (tmp_path / ".rightofway").exists()


@pytest.mark.parametrize(
    ("person", "balance", "said"), [("dana", "30000", "`deposit`"), ("sam", "25000", "a viewer")]
)
def test_a_bump_that_cannot_stand_changes_nothing(cli, policy, person, balance, said):
    change(policy, "25000", balance)
    before = policy.read_text()
    assert "policy bump" not in cli("check").stderr
    bumped = cli("policy", "bump", "--person", person, "--reason", "More.")
    assert (bumped.exit_code, said in bumped.stderr, policy.read_text()) == (2, True, before)


def test_a_reviews_id_in_place_of_a_requests(cli, policy):
    with rightofway.open(policy) as row:
        review = pay(row, "big", 6000).review
    told = cli("approve", review.id, "--yes", "--person", "dana")
    assert "Name the request to approve: invoice-agent:big" in told.stderr


def test_the_cure_for_a_wrong_failed_stops_a_second_payment(cli, policy):
    with rightofway.open(policy) as row:
        pay(row, "k", begin=True)
        row.agent("invoice-agent").finish("k", outcome="unknown")
        resolve = ("resolve", "invoice-agent:k")
        assert "or an admin" in cli(*resolve, "done", "--person", "lee").stdout
        assert cli(*resolve, "failed", "--person", "dana").exit_code == 0
        assert "`cancel` it" in cli(*resolve, "done", "--person", "dana").stdout
        assert cli("cancel", "invoice-agent:k", "--person", "dana").exit_code == 0
        assert pay(row, "k", begin=True).status == "cancelled"
        assert outcome(pay(row, "other", begin=True)) == ("pending", "refused_before")


def test_a_pattern_of_bookings_and_a_time_with_no_zone(cli):
    cli("init", "--template", "bookings")
    assert "no pattern" in cli("bookings", "room:*").stderr
    slot = ("room:oak", "2030-03-01T09:00", "2030-03-01T10:00", "--key", "k")
    assert "`zone`" in cli("book", *slot, "--agent", "sales-agent").stdout


def test_a_new_store_beside_the_usual_one_is_pointed_out(cli, policy):
    assert "is a new store" in cli("inbox", "--store", "typo.db").stderr
    assert cli("inbox", "--store", "typo.db").stderr == ""


def test_a_token_is_revoked_while_the_policy_is_broken(cli, policy):
    token = cli("token", "create", "--agent", "invoice-agent").stdout.strip()
    policy.write_text("ladder: [")
    assert "is revoked" in cli("token", "revoke", token).stdout
