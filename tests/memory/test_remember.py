import asyncio
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from support import POLICIES, outcome

ASSISTANT = (POLICIES / "assistant.yaml").read_text()
OLD, NEW = "2020-01-01T00:00:00Z", "2021-01-01T00:00:00Z"
CONFIRMED = ASSISTANT + "scope: {agents: {calendar-agent: {mode: confirm}, '*': other}}\n"


def version_2(text):
    change = "changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: Trust.}]\n"
    return text.replace("policy_version: 1", "policy_version: 2") + change


def with_ladder(*rungs):
    every = ", ".join([*rungs, "{id: last, compare: belief.digest}"])
    return f"{ASSISTANT}    ladder: [{every}]\n"


@pytest.fixture
def row(simulate):
    return simulate("assistant")


@pytest.fixture
def user(row):
    return row.agent("user")


def approve(row, decision):
    return row.person("dana").approve(decision.id, review=decision.review.id)


def test_a_loser_is_told_who_won_and_why(row, user):
    user.remember("u", "diet", "fish", key="own")
    lost = row.agent("calendar-agent").remember("u", "diet", "vegan", reason="A vegan lunch.")
    assert (*outcome(lost), lost.value, lost.trust) == ("lost", "authority", "fish", Decimal("0.3"))
    assert [(rival.id, rival.agent) for rival in lost.rivals] == [("user:own", "user")]
    assert (lost.writeup.owner, lost.writeup.concern) == ("user", "A vegan lunch.")


def test_status_and_replay_follow_the_slots_value(row, user):
    tidier = row.agent("tidier")
    user.remember("u", "diet", "fish")
    assert tidier.remember("u", "diet", "vegan", key="k").status == "lost"
    for value, status in [("vegan", "done"), ("meat", "lost"), ("vegan", "done")]:
        user.remember("u", "diet", value)
        again = tidier.remember("u", "diet", "vegan", key="k")
        assert (tidier.status("k").status, again.status, again.replayed) == (status, status, True)
        assert (again.writeup is None) == (status == "done")
    assert len(user.recall("u", "diet").history) == 5


def test_a_losers_key_is_bound_for_good(row, user):
    user.remember("u", "diet", "fish")
    tidier = row.agent("tidier")
    tidier.remember("u", "diet", "vegan", key="k")
    assert outcome(tidier.remember("u", "diet", "meat", key="k")) == ("error", "key_reused")
    assert outcome(tidier.cancel("k")) == ("error", "wrong_state")


def test_a_retry_may_spell_its_time_and_defaults_another_way(user):
    user.remember("u", "diet", 400, key="k", as_of=datetime(2020, 1, 1, tzinfo=UTC))
    again = user.remember(
        "u", "diet", 400.0, key="k", as_of="2020-01-01T01:00", zone="Europe/Paris", confidence=1.0
    )
    assert again.replayed


def test_a_future_time_is_the_stores_for_good(row, user):
    user.remember("u", "diet", "fish", key="k", as_of="2031-01-01T00:00:00Z")
    later = {"op": "remember", "agent": "user", "subject": "u", "slot": "diet", "value": "meat"}
    row.submit({**later, "at": "2032-01-01T00:00:00Z", "as_of": "2030-06-01T00:00:00Z"})
    assert outcome(user.status("k")) == ("lost", "recency")


def test_a_fraction_of_a_second_is_later_and_confidence_comes_next(user):
    user.remember("u", "diet", "a", as_of="2020-01-01T00:00:00.5Z", confidence=0.4)
    assert outcome(user.remember("u", "diet", "b", as_of=OLD)) == ("lost", "recency")
    surer = user.remember("u", "diet", "c", as_of="2020-01-01T00:00:00.5Z", confidence=0.5)
    assert outcome(surer) == ("done", "confidence")


def test_retracting_the_value_empties_a_slot_and_another_value_does_not(row, user):
    user.remember("u", "diet", "meat")
    user.remember("u", "diet", "fish", key="fish")
    assert user.remember("u", "diet", "vegan", retract=True).status == "done"
    assert user.recall("u", "diet").value == "fish"
    assert outcome(user.remember("u", "diet", "fish", retract=True)) == ("done", "recency")
    assert row.agent("tidier").remember("u", "diet", "vegan").status == "lost"
    assert (user.recall("u", "diet").value, user.recall("u").values) == (None, {})
    assert outcome(user.status("fish")) == ("lost", "recency")


def test_a_retraction_with_no_value_empties_only_a_one_slot(user):
    user.remember("u", "diet", "fish")
    user.remember("u", "diet", retract=True)
    assert user.recall("u", "diet").value is None
    assert outcome(user.remember("u", "languages", retract=True)) == ("error", "invalid_request")


def test_values_of_any_type_are_kept_and_sorted(user):
    for value in ["b", 10, False, {"a": 1}, 9, "a", 0, 9.0]:
        user.remember("u", "languages", value)
    assert user.recall("u", "languages").value == [0, 9, 10, "a", "b", False, {"a": 1}]
    user.remember("u", "diet", False)
    assert user.recall("u").values["diet"] is False


def test_recall_as_of_an_earlier_time(user):
    user.remember("u", "diet", "vegan", as_of=NEW)
    user.remember("u", "diet", "fish", as_of=OLD)
    user.remember("u", "languages", "Tamil")
    then = user.recall("u", "diet", as_of=OLD)
    assert (then.value, [each["status"] for each in then.history]) == ("fish", ["done"])
    assert user.recall("u", as_of=NEW).values == {"diet": "vegan"}
    assert user.recall("u", "diet", as_of="2019-01-01T00:00:00Z").value is None


def test_history_comes_in_pages(user):
    for number in range(5):
        user.remember("u", "diet", number)
    first = user.recall("u", "diet", limit=3)
    rest = user.recall("u", "diet", limit=3, cursor=first.cursor)
    assert [each["value"] for each in first.history + rest.history] == [0, 1, 2, 3, 4]
    assert (first.value, rest.cursor) == (4, None)


def test_a_dry_run_stores_nothing(user):
    assert user.remember("u", "diet", "fish", key="k", dry_run=True).status == "done"
    assert (user.recall("u", "diet").history, user.status("k").rule) == ([], "not_found")


def test_an_unlisted_slot_suggests_the_listed_one(user):
    for denied in (user.remember("u", "deit", "fish"), user.recall("u", "deit")):
        assert outcome(denied) == ("denied", "no_merge_rule")
        assert "'diet'" in denied.next


def test_two_spellings_of_a_subject_are_one(user):
    user.remember("Zoe\u0308", "diet", "fish")
    assert user.recall("Zo\u00eb", "diet").value == "fish"


@pytest.mark.parametrize(
    ("field", "bad"),
    [
        ("value", None),
        ("value", "x" * 70_000),
        ("confidence", 1.5),
        ("confidence", "NaN"),
        ("as_of", "2020-01-01T00:00:00"),
        ("as_of", "soon"),
        ("subject", ""),
        ("slot", "diet\n"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_bad_input_names_its_field(user, field, bad):
    sent = {"op": "remember", "subject": "u", "slot": "diet", "value": "fish", field: bad}
    answer = user.submit(sent)
    assert outcome(answer) == ("error", "invalid_request")
    assert f"`{field}`" in answer.message


def test_the_log_is_filed_under_the_subject_and_a_read_adds_nothing(simulate):
    user = simulate(ASSISTANT + "scope: {resources: {file: {}}}\n").agent("user")
    user.remember("u", "diet", "fish", key="1")
    user.remember("u", "diet", "meat", key="2")
    user.recall("u", "diet")
    entries = [(each["type"], each["key"]) for each in user.history("subject:u").entries]
    assert entries == [("remember", "1"), ("remember", "2"), ("displaced", "1")]


@pytest.mark.parametrize(
    "condition",
    [
        "belief.trust == 0.3 and belief.authority == 0.9",
        'belief.slot == "diet" and resource.name == "u" and belief.digest != ""',
        "belief.confidence < 1",
        'belief.as_of == "2030-01-01T00:00:00Z"',
    ],
)
def test_hard_rules_see_the_belief(simulate, condition):
    rule = f"scope: {{rules: [{{id: barred, then: deny, when: '{condition}'}}]}}\n"
    calendar = simulate(ASSISTANT + rule).agent("calendar-agent")
    assert outcome(calendar.remember("u", "diet", "x", confidence=0.5)) == ("denied", "barred")
    assert calendar.remember("u", "schedule", "x", as_of=OLD).status == "done"
    assert calendar.recall("u", "diet").history == []


def test_a_replaced_ladder_decides(simulate):
    row = simulate(with_ladder("{id: most_trusted, compare: belief.trust}"))
    row.agent("user").remember("u", "schedule", "Mondays", as_of=OLD)
    newer = row.agent("calendar-agent").remember("u", "schedule", "Fridays")
    assert outcome(newer) == ("lost", "most_trusted")


def test_a_replaced_ladder_sees_the_params_of_stored_beliefs(simulate):
    rung = "{id: nearest, compare: action.params.hops, prefer: low}"
    user = simulate(with_ladder(rung)).agent("user")
    user.remember("u", "diet", "a", params={"hops": 2})
    assert outcome(user.remember("u", "diet", "b", params={"hops": 3})) == ("lost", "nearest")
    assert outcome(user.remember("u", "diet", "c")) == ("lost", "nearest")
    assert outcome(user.remember("u", "diet", "d", params={"hops": 1})) == ("done", "nearest")


def test_a_gated_belief_is_decided_when_approved(simulate):
    row = simulate(CONFIRMED)
    calendar = row.agent("calendar-agent")
    waiting = calendar.remember("u", "schedule", "Fridays")
    assert outcome(waiting) == ("pending", "confirm_mode")
    assert calendar.recall("u", "schedule").history == []
    approved = approve(row, waiting)
    assert (*outcome(approved), approved.approvers) == ("done", "approved", ["dana"])
    assert (approved.review, calendar.recall("u", "schedule").value) == (None, "Fridays")


def test_waiting_at_a_gate_does_not_make_a_belief_newer(simulate):
    row = simulate(CONFIRMED)
    waiting = row.agent("calendar-agent").remember("u", "schedule", "Fridays")
    row.agent("user").remember("u", "schedule", "Mondays")
    row.submit({"op": "inbox", "person": "dana", "after": "1h"})
    assert outcome(approve(row, waiting)) == ("lost", "recency")


def test_a_new_key_or_agent_does_not_get_past_a_refusal(simulate):
    row = simulate(CONFIRMED)
    waiting = row.agent("calendar-agent").remember("u", "schedule", "Fridays")
    assert row.person("dana").reject(waiting.id, review=waiting.review.id).status == "rejected"
    other = row.agent("work-calendar")
    assert outcome(other.remember("u", "schedule", "Fridays")) == ("pending", "refused_before")
    assert other.remember("u", "schedule", "Sundays").status == "done"


def test_a_review_that_nobody_answers_stores_nothing(simulate):
    row = simulate(CONFIRMED)
    waiting = row.agent("calendar-agent").remember("u", "schedule", "Fridays")
    late = row.submit({"op": "status", "person": "dana", "id": waiting.id, "after": "2d"})
    assert (late.status, row.person("dana").recall("u").values) == ("expired", {})


def test_an_instruction_holds_a_belief_until_it_is_lifted(row, user):
    row.person("dana").instruct("user", key="hold", actions=["remember"])
    assert outcome(user.remember("u", "diet", "fish", key="k")) == ("pending", "instruction")
    row.person("dana").cancel("hold")
    assert (user.status("k").status, user.recall("u", "diet").value) == ("done", "fish")


@pytest.mark.parametrize("first", ["status", "recall", "remember"])
def test_a_new_policy_version_scores_stored_beliefs_again(open_row, first):
    old = open_row("assistant")
    user, calendar = old.agent("user"), old.agent("calendar-agent")
    user.remember("u", "schedule", "Mondays", key="k", as_of=NEW)
    calendar.remember("u", "schedule", "Sundays")
    calendar.remember("u", "schedule", "Fridays", key="k")
    open_row(version_2(ASSISTANT.replace("authority: 0.9", "authority: 0.2")))
    if first == "remember":
        assert user.remember("u", "schedule", "never", as_of=OLD).status == "lost"
    elif first == "recall":
        assert user.recall("u").values == {"schedule": "Mondays"}
    assert outcome(calendar.status("k")) == ("lost", "authority")
    assert (user.status("k").status, user.recall("u", "schedule").value) == ("done", "Mondays")


def test_a_new_policy_version_may_change_or_drop_a_slot(open_row):
    user = open_row("assistant").agent("user")
    for slot, value in [("diet", "fish"), ("diet", "eggs"), ("residence", "Eastport")]:
        user.remember("u", slot, value, key=value)
    open_row(version_2(ASSISTANT.replace("diet: one, residence: one", "diet: many")))
    assert user.recall("u").values == {"diet": ["eggs", "fish"]}
    assert user.status("fish").status == "done"
    assert outcome(user.status("Eastport")) == ("lost", "no_merge_rule")


def test_a_belief_that_a_new_ladder_cannot_evaluate_is_last(open_row):
    user = open_row("assistant").agent("user")
    user.remember("u", "diet", "fish", key="k")
    open_row(version_2(with_ladder("{id: near, when: action.params.hops < 3}")))
    assert user.remember("u", "diet", "meat", params={"hops": 9}).status == "done"
    assert outcome(user.status("k")) == ("lost", "rule_error")


def test_writes_from_any_handle_never_read_the_history_again(open_row, monkeypatch):
    creator, joiner = (open_row("assistant").agent("user") for _ in range(2))
    for slot in ("diet", "languages"):
        creator.remember("u", slot, "first", key=slot)
    monkeypatch.delattr("rightofway.handlers.memory.sql.history")
    for number, user in enumerate([joiner, creator] * 2):
        assert user.remember("u", "diet", number).status == "done"
        assert user.remember("u", "languages", number).status == "done"
    assert (joiner.status("diet").status, joiner.status("languages").status) == ("lost", "done")


def test_both_methods_can_be_awaited(user):
    async def converse():
        await user.aio.remember("u", "diet", "fish")
        return await user.aio.recall("u", "diet")

    assert asyncio.run(converse()).value == "fish"
