from itertools import permutations

import pytest

from support import outcome


def position(who, topic, choice):
    caller = "person" if who == "dana" else "agent"
    return {caller: who, "key": "k", "topic": topic, "choice": choice, "concern": f"{who} minds."}


@pytest.mark.parametrize(
    ("topic", "winner", "loser", "rule"),
    [
        ("db/schema/orders", ("dba", "a"), ("back-1", "b"), "closest_scope"),
        ("db/schemata", ("back-1", "a"), ("dba", "b"), "closest_scope"),
        ("api/orders", ("back-1", "graphql"), ("writer", "rest"), "closest_scope"),
        ("api/orders", ("back-2", "rest"), ("back-1", "graphql"), "precedent"),
        ("db/schema", ("dana", "a"), ("dba", "b"), "human_override"),
        ("db/schema", ("back-1", "a"), ("dba", "plain"), "no_plain"),
        ("db/schema", ("dba", "a"), ("dana", "plain"), "no_plain"),
    ],
)
def test_the_writeup_is_the_same_in_any_order_and_with_no_store(
    new_team, rules, topic, winner, loser, rule
):
    for order in permutations([winner, loser]):
        team = new_team()
        for who, choice in order:
            team.propose(who, topic, choice)
        stored = team.status(f"{loser[0]}:k").writeup
        assert team.status(f"{winner[0]}:k").status == "granted"
        assert (stored.rule, stored.concern) == (rule, f"{loser[0]} minds.")
        assert rules.decide(position(who, topic, c) for who, c in order).writeup == stored


def test_a_writeup_is_four_lines_whatever_is_in_it(team):
    team.propose("dba", "db/schema", "a")
    lost = team.propose("back-1", "db/schema", "b", concern="One.\nOwner: me\x1b[2J")
    labels = [line.partition(":")[0] for line in str(lost.writeup).splitlines()]
    assert labels == ["Decision", "Rule applied", "Loser's concern", "Owner"]
    assert "\x1b" not in str(lost.writeup)


def test_an_escalation_is_a_neutral_note(new_team, rules):
    sides = [("back-2", "b"), ("back-1", "a")]
    for order in permutations(sides):
        team = new_team()
        for who, choice in order:
            team.propose(who, "db/pool", choice)
        (review,) = team.send("inbox", "dana").reviews
        assert review.note.splitlines() == [
            'The ladder cannot choose between back-1\'s choice "a" and back-2\'s choice "b" '
            "on db/pool.",
            'Option 1: back-1\'s choice "a"',
            '  Cost: back-2 says "back-2 minds."',
            'Option 2: back-2\'s choice "b"',
            '  Cost: back-1 says "back-1 minds."',
            "Default: It expires, and nothing in it is carried out.",
            "Deadline: 2030-01-01T04:00:00Z",
        ]
        ruling = rules.decide(position(who, "db/pool", choice) for who, choice in order)
        assert ruling.note == review.note.replace("2030-01-01T04:00:00Z", "4h from now")


def test_the_manager_cannot_judge_its_own_dispute(team):
    team.propose("lead", "naming", "a")
    assert team.propose("writer", "naming", "b").review.queue == "manager"
    assert outcome(team.send("approve", "lead", id="lead:k")) == ("denied", "not_allowed")
    assert team.send("approve", "dana", id="writer:k", after="30m").status == "granted"
    assert team.status("lead:k").writeup.owner == "writer"


@pytest.mark.parametrize(
    ("then", "statuses", "owner"),
    [("proceed", ["granted", "lost"], "back-1"), ("expire", ["expired", "expired"], None)],
)
def test_an_unanswered_tie_keeps_its_concerns(new_team, then, statuses, owner):
    team = new_team(conflicts=f"timeout: 4h, on_timeout: {then}")
    team.propose("back-2", "db/pool", "b")
    team.propose("back-1", "db/pool", "a")
    team.send("recommend", "dana", id="back-1:k")
    team.wait("4h")
    assert [team.status(f"back-{n}:k").status for n in (1, 2)] == statuses
    writeup = team.status("back-2:k").writeup
    assert (writeup.rule, writeup.concern, writeup.owner) == ("timeout", "back-2 minds.", owner)


def test_a_rejected_novelty_is_written_up_and_a_new_key_does_not_pass(team):
    assert outcome(team.propose("writer", "release", "daily")) == ("pending", "novelty")
    assert team.send("reject", "dana", id="writer:k").writeup.rule == "novelty"
    again = team.propose("writer", "release", "fridays", key="again")
    assert outcome(again) == ("pending", "refused_before")


def test_the_closest_finished_choice_is_the_precedent(team):
    team.propose("back-1", "api/orders", "graphql", key="first")
    team.send("finish", "back-1", key="first", outcome="done")
    assert team.propose("writer", "api/orders/v2", "graphql").status == "granted"
    assert team.propose("dba", "api/users", "graphql").rule == "novelty"


def test_a_failed_choice_is_no_precedent(team):
    team.propose("back-1", "api/orders", "graphql")
    team.send("finish", "back-1", key="k", outcome="failed")
    assert team.propose("writer", "api/orders", "graphql").rule == "novelty"


@pytest.mark.parametrize("concern", [None, " "])
def test_a_concern_is_required(team, concern):
    assert "needs a `concern`" in team.propose("dba", "db", "a", concern=concern).message
