import pytest

from support import outcome

HELD = ("pending", "instruction")
REFUND = {"action": "refund", "account": "cash", "amount": 10}


def at(hours):
    return f"2030-01-01T{hours:02}:00:00Z"


def events(team, id):
    return [(e["event"], s["effective"]) for s in team.entries(id=id) for e in s.get("reviews", ())]


def test_exceptions_other_agents_and_people_go_on(team):
    team.instruct(who="lead", to=["w*", "dana"], **{"except": ["health"]})
    assert outcome(team.act("a")) == HELD
    assert team.act("b", "health").status == "granted"
    assert [team.act(who, who=who).status for who in ("dba", "lead", "dana")] == ["granted"] * 3
    assert [each.id for each in team.send("inbox", "writer").instructions] == ["lead:w"]
    assert team.send("inbox", "dba").instructions == []


def test_actions_may_name_ops(team):
    team.instruct(actions=["propose", "email"])
    assert outcome(team.propose("dba", "db", "x")) == outcome(team.act("a", "email")) == HELD
    assert team.act("b").status == "granted"


def test_it_holds_what_was_granted_but_not_what_has_begun(team):
    team.act("a")
    team.act("b", begin=True)
    team.send("defer", "writer", key="c", resource="page:c")
    team.instruct()
    assert outcome(team.send("begin", "writer", key="a")) == HELD
    assert team.send("inbox", "writer").ready == []
    assert team.send("finish", "writer", key="b", outcome="done").status == "done"
    assert team.status("writer:c").status == "granted"
    # The wait does not use up the grant's own ttl.
    team.send("cancel", "dana", key="w", after="2h")
    assert team.send("begin", "writer", key="a").status == "started"


def test_it_covers_the_executor_and_keeps_the_hold(team):
    team.act("a", **REFUND)
    assert team.send("approve", "payer", id="writer:a").status == "granted"
    team.instruct(to=["payer"])
    assert outcome(team.send("begin", "payer", id="writer:a")) == HELD
    assert team.send("balance", "dana", account="cash").held == "10.00"


@pytest.mark.parametrize(
    ("who", "status"),
    [("lead", "granted"), ("lee", "granted"), *((no, "denied") for no in ("sam", "dba", "writer"))],
)
def test_the_instructor_or_a_person_lets_it_go(team, who, status):
    team.instruct(who="lead")
    team.act("a", "email")
    assert team.send("approve", who, id="writer:a").status == status
    assert outcome(team.act("b", "email")) == HELD


def test_an_agent_cannot_lift_what_holds_it(team):
    team.instruct(who="lead")
    assert outcome(team.send("cancel", "writer", id="lead:w")) == ("denied", "not_allowed")


@pytest.mark.parametrize("order", [("w", "x"), ("x", "w")])
def test_each_of_two_instructions_must_end(team, order):
    team.instruct("w")
    team.instruct("x")
    team.act("a")
    team.send("cancel", "dana", key=order[0])
    assert outcome(team.status("writer:a")) == HELD
    team.send("cancel", "dana", key=order[1])
    assert team.status("writer:a").status == "granted"


def test_silence_on_one_instruction_does_not_pass_a_later_one(team):
    team.instruct("w")
    team.act("a")
    team.instruct("x", who="lead", after="5h")
    assert team.status("writer:a", after="4h").review.deadline == at(13)
    assert outcome(team.status("writer:a", after="4h")) == ("granted", "timeout")


def test_a_ttl_replaces_the_timeout_and_frees_even_irreversible_work(team):
    team.instruct(ttl="20h")
    team.act("a", ttl="1d")
    assert team.act("b", "email", ttl="1d").review.basis == "ttl"
    assert outcome(team.status("writer:a", after="19h")) == HELD
    assert team.status("writer:b", after="3h").status == "granted"
    assert events(team, "writer:b") == [("opened", at(0)), ("instruction_expired", at(20))]


@pytest.mark.parametrize("arrives", ["1h", "9h"], ids=["before the deadline", "after it"])
@pytest.mark.parametrize(
    ("then", "reversible", "otherwise"),
    [
        ("wait", "pending", "pending"),
        ("proceed", "granted", "pending"),
        ("expire", "expired", "expired"),
        ("leads", "granted", "pending"),
    ],
)
def test_silence_frees_only_reversible_work(new_team, then, reversible, otherwise, arrives):
    team = new_team(instructions=f"on_timeout: {then}")
    team.instruct()
    team.wait(arrives)
    team.act("a", ttl="100d")
    team.act("b", "email", urgent=True)
    team.act("c", who="payer", **REFUND)
    team.wait("60d")
    found = [team.status(id).status for id in ("writer:a", "writer:b", "payer:c")]
    assert found == [reversible, otherwise, otherwise]
    held = team.send("balance", "dana", account="cash").held
    assert held == ("0.00" if then == "expire" else "10.00")


def test_a_timeout_passes_no_other_gate_and_no_refusal(team):
    team.instruct()
    team.act("a", "ask")
    team.act("b")
    team.send("reject", "dana", id="writer:b")
    assert outcome(team.status("writer:a", after="9h")) == ("pending", "confirm_mode")
    again = team.send("act", "writer", key="c", action="post", resource="page:b")
    assert outcome(again) == ("pending", "refused_before")


def test_only_urgent_or_irreversible_work_notifies_at_once(team):
    team.instruct()
    team.act("a")
    team.act("b", urgent=True)
    team.act("c", "email")
    assert sorted(team.notices()) == [("writer:b", "opened"), ("writer:c", "opened")]


def test_the_log_has_the_wait_the_proceeding_and_the_correction(team):
    team.instruct(text="Wait.")
    team.act("a", after="1h", ttl="1d")
    corrected = team.send("correct", "dana", id="writer:a", wait="12h", reason="Soon.", after="9h")
    assert "cancel" in corrected.next
    asked, proceeded, correction = team.entries(id="writer:a")
    assert (asked["reviews"][0]["timeout_seconds"], asked["reviews"][0]["basis"]) == (
        8 * 3600,
        "default",
    )
    assert asked["held_by"][0]["instruction"] == "dana:w"
    assert (proceeded["effective"], proceeded["rule"]) == (at(8), "timeout")
    assert (correction["by"], correction["request"]["reason"]) == ("dana", "Soon.")
    (moved,) = team.entries(type="threshold")
    assert (moved["was_seconds"], moved["seconds"]) == (8 * 3600, 12 * 3600)


def test_a_correction_moves_only_its_instructors_open_reviews(team):
    team.instruct("w", to=["writer"])
    team.instruct("x", to=["dba"], who="lead")
    team.instruct("y", to=["back-1"], ttl="3h")
    for who in ("writer", "dba", "back-1"):
        team.act(who, who=who)
    team.send("correct", "lee", id="dana:w", wait="12h")
    found = [team.status(f"{who}:{who}").review.deadline for who in ("writer", "dba", "back-1")]
    assert found == [at(12), at(8), at(3)]


def test_a_shorter_wait_takes_effect_now_and_is_not_backdated(team):
    team.instruct()
    team.act("a")
    team.send("correct", "dana", id="writer:a", wait="1h", after="5h")
    assert outcome(team.status("writer:a")) == ("granted", "timeout")
    assert events(team, "writer:a")[-1] == ("proceed", at(5))


@pytest.mark.parametrize(
    ("who", "fields", "expected"),
    [
        ("lead", {}, ("denied", "not_allowed")),
        ("sam", {}, ("denied", "not_allowed")),
        ("dana", {"wait": "1h"}, ("error", "wrong_state")),
        ("dana", {"wait": 0}, ("error", "invalid_request")),
        ("dana", {"id": "writer:none"}, ("error", "not_found")),
        ("dana", {}, ("ok", "unopposed")),
    ],
)
def test_what_may_be_corrected(team, who, fields, expected):
    team.act("a")
    assert outcome(team.send("correct", who, **{"id": "writer:a", **fields})) == expected
    assert team.status("writer:a").status == "granted"


def test_a_dry_run_holds_nothing_and_moves_nothing(team):
    team.act("a")
    team.instruct(dry_run=True)
    assert team.status("writer:a").status == "granted"
    team.instruct()
    team.send("correct", "dana", id="writer:a", wait="1h", dry_run=True)
    assert team.status("writer:a").review.deadline == at(8)


def test_a_misspelt_agent_is_pointed_out(simulate):
    dana = simulate("team").person("dana")
    assert "Did you mean 'writer'" in dana.instruct("writr", key="a").next
    assert "Did you mean 'post'" in dana.instruct("writer", key="b", actions=["psot"]).next
