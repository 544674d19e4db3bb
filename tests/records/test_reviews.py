import pytest

from rightofway.values import limits
from support import outcome
from support.records import POLICY, Desk, seen


def tie(desk, **more):
    desk.update("help", 0, {"tier": "gold"}, key="k", reason="She paid.")
    return desk.update("help2", 0, {"tier": "free", **more}, key="k", reason="She left.")


def test_everyone_in_a_tie_shares_a_review_that_shows_each_value(desk):
    second = tie(desk)
    third = desk.update("help3", 1, {"tier": "silver"}, key="k", after="10m")
    (review,) = desk.reviews()
    assert review.fields == {"tier": {"help:k": "gold", "help2:k": "free", "help3:k": "silver"}}
    assert "She paid." in review.question and review.requests[0].concern == "She left."
    assert review.deadline == second.review.deadline
    assert desk.send("approve", id=second.id, review=second.review.id).rule == "wrong_state"

    assert outcome(desk.answer("approve", third)) == ("done", "approved")
    assert desk.status(second).status == "rejected"
    assert desk.status(second).writeup.owner == "help3"
    assert sorted(desk.shadow("tier")) == [("free", "escalate"), ("gold", "picked")]
    assert (desk.get().values, desk.get().disputed, desk.reviews()) == ({"tier": "silver"}, [], [])
    assert outcome(desk.update("help4", 0, {"tier": "tin"})) == ("lost", "picked")
    assert outcome(desk.update("help", 2, {"tier": "gold"})) == ("lost", "picked")
    assert desk.update("audit", 0, {"tier": "blocked"}).status == "done"


def test_rejecting_one_side_leaves_the_same_review_to_the_rest(desk):
    second, third = tie(desk), desk.update("help3", 0, {"tier": "silver"})
    assert desk.answer("reject", second).status == "rejected"
    assert desk.get().disputed == ["tier"]
    assert list(desk.reviews()[0].fields["tier"].values()) == ["gold", "silver"]
    assert desk.send("reject", id=third.id, review=third.review.id).status == "rejected"
    assert outcome(desk.update("help4", 0, {"tier": "tin"})) == ("lost", "picked")


ENDINGS = {
    "rejected": lambda desk, waiting: desk.answer("reject", waiting),
    "cancelled": lambda desk, waiting: desk.answer("cancel", waiting, "help2"),
    "expired": lambda desk, waiting: desk.send("status", id=waiting.id, after="25h"),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_review_that_ends_without_a_yes_shadows_the_value(desk, ending):
    for why, holder, base, field in [
        ("escalate", "help", 0, "tier"),
        ("human_value", "lee", 1, "tier"),
        ("review", "lee", 1, "credit"),
    ]:
        for more in ({}, {"visits": 1}):
            desk.resource = f"customer:{why}{len(more)}"
            desk.update(holder, 0, {field: "old"})
            sent = {"values": {field: "new", **more}, "key": desk.resource}
            waiting = desk.update("help2", base, **sent)
            assert outcome(waiting) == ("pending", why)
            ended = ENDINGS[ending](desk, waiting)
            assert ended.status == ("partial" if more else ending)
            assert ended.fields[field].status == ending
            assert [value for value, _ in desk.shadow(field)] == ["new"]
            assert (desk.get().disputed, desk.reviews()) == ([], [])
            if more:
                assert desk.update("help2", base, **sent).replayed
            assert desk.get().values == {field: "old", **more}


def test_a_stronger_writer_ends_a_dispute(desk):
    waiting = tie(desk)
    assert desk.update("promo", 1, {"tier": "tin"}).status == "lost"
    desk.update("dana", 1, {"tier": "none"})
    assert outcome(desk.status(waiting)) == ("lost", "human_override")
    assert {value for value, _ in desk.shadow("tier")} == {"tin", "gold", "free"}
    assert (desk.get().disputed, desk.reviews()) == ([], [])


def test_a_stronger_writer_who_agrees_with_the_waiting_side_completes_it(desk):
    waiting = tie(desk)
    desk.update("audit", 0, {"tier": "free"})
    assert desk.status(waiting).status == "done"
    assert desk.shadow("tier") == [("gold", "role_seniority")]


def test_the_earliest_survivor_takes_over_from_a_beaten_value(desk):
    desk.update("help", 0, {"phone": "a1"}, **seen(1, "a"))
    other = desk.update("help", 0, {"phone": "b1"}, **seen(1, "b"))
    newer = desk.update("help", 0, {"phone": "a2"}, **seen(2, "a"))
    assert (desk.status(other).status, newer.status) == ("done", "pending")
    assert (desk.get().values, desk.get().disputed) == ({"phone": "b1"}, ["phone"])
    assert desk.shadow("phone") == [("a1", "freshness")]
    assert desk.reviews()[0].rung == "freshness"


def test_a_refusal_covers_only_that_field_and_value(desk):
    desk.answer("reject", tie(desk, name="Ada"))
    revision = desk.get().revision
    again = desk.update("audit", revision, {"tier": "free"})
    assert outcome(again) == ("pending", "refused_before")
    assert desk.update("help2", revision, {"name": "free"}).status == "done"
    assert desk.update("help2", revision, {"tier": "tin"}).status == "done"
    assert desk.answer("approve", again).values["tier"] == "free"


def test_a_person_who_cancels_a_lost_update_refuses_its_values(desk):
    desk.update("audit", 0, {"tier": "blocked"})
    assert desk.answer("cancel", desk.update("promo", 0, {"tier": "gold"})).status == "cancelled"
    assert desk.update("help", 1, {"tier": "gold"}).rule == "refused_before"


def test_a_gated_update_is_decided_when_approved(desk):
    gated = desk.update("intern", 0, {"tier": "gold", "visits": 2})
    assert outcome(gated) == ("pending", "confirm_mode") and desk.get().revision == 0
    desk.update("audit", 0, {"tier": "blocked", "visits": 1})
    answer = desk.answer("approve", gated)
    assert (answer.status, answer.values) == ("partial", {"tier": "blocked", "visits": 3})
    assert desk.answer("approve", gated).replayed and desk.get().values["visits"] == 3
    desk.answer("reject", desk.update("intern", 0, {"name": "Eve"}))
    assert desk.shadow("name") == [("Eve", "confirm_mode")]


def test_an_approval_is_pinned_to_the_value_that_it_would_replace(desk):
    waiting = desk.update("audit", 0, {"credit": 900})
    desk.update("lee", 0, {"credit": 100}, key="k")
    assert desk.send("approve", id=waiting.id, review=waiting.review.id).rule == "wrong_state"
    assert desk.reviews()[0].fields == {"credit": {"lee:k": 100, waiting.id: 900}}
    assert desk.answer("approve", waiting).values == {"credit": 900}
    assert [value for value, _ in desk.shadow("credit")] == [100]


def test_an_atomic_update_writes_nothing_until_every_review_is_passed(desk):
    desk.update("help", 0, {"tier": "gold"})
    waiting = desk.update("help2", 0, {"tier": "free", "credit": 5, "visits": 1}, atomic=True)
    assert waiting.fields["visits"].rule == "atomic" and desk.get().disputed == ["tier"]
    assert outcome(desk.answer("approve", waiting)) == ("pending", "review")
    desk.update("promo", 1, {"visits": 10})
    assert desk.get().values == {"tier": "gold", "visits": 10}
    assert desk.answer("approve", waiting).values == {"tier": "free", "credit": 5, "visits": 11}


def test_an_atomic_update_that_loses_while_it_waits_loses_whole(desk):
    waiting = desk.update("help", 0, {"credit": 5, "tier": "free"}, atomic=True)
    desk.update("audit", 0, {"tier": "blocked"})
    assert outcome(desk.status(waiting)) == ("lost", "role_seniority")
    assert desk.shadow("credit") == [(5, "atomic")] and desk.reviews() == []


def test_an_instruction_holds_a_waiting_update_and_then_lets_it_go_on(desk):
    waiting = tie(desk, visits=1)
    desk.send("instruct", key="hold", to=["help2"])
    assert desk.status(waiting).rule == "instruction" and desk.get().disputed == []
    desk.send("cancel", key="hold")
    assert desk.status(waiting).rule == "escalate" and desk.get().disputed == ["tier"]
    assert desk.answer("approve", waiting).values == {"tier": "free", "visits": 1}


def test_silence_never_replaces_a_value_and_a_party_never_answers(simulate):
    queues = "escalation: {queues: {conflicts: {on_timeout: proceed, answered_by: [help, dana]}}}"
    desk = Desk(simulate(POLICY + queues))
    waiting = tie(desk)
    assert desk.answer("reject", waiting, "help").rule == "not_allowed"
    assert desk.send("status", id=waiting.id, after="2d").status == "pending"


def test_a_waiting_update_faces_the_active_policy(open_row):
    waiting = tie(Desk(open_row(POLICY)))
    desk = Desk(open_row(POLICY.replace("      tier: ladder\n", "")))
    answer = desk.send("approve", id=waiting.id, review=waiting.review.id)
    assert outcome(answer) == ("denied", "no_merge_rule")
    assert (desk.get().disputed, desk.shadow("tier")) == ([], [("free", "no_merge_rule")])


def test_only_so_many_updates_may_wait(desk, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_RIVALS", 2)
    tie(desk)
    desk.update("help", 0, {"credit": 1})
    assert outcome(desk.update("help3", 0, {"tier": "tin"})) == ("lost", "too_many_rivals")
    assert desk.update("audit", 0, {"tier": "blocked"}).status == "done"
