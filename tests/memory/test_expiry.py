"""`recall` says whose word each value is, leaves out what has too little trust, and forgets."""

import json
from decimal import Decimal
from itertools import permutations

import pytest

from rightofway import PolicyError
from rightofway.handlers.memory import sql
from rightofway.values.times import HOUR

POLICY = """\
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
merge:
  memory:
    slots: {diet: one, city: one, mood: one, languages: many}
    ttl: {mood: 1d}
    writers: {helper: {authority: 0.9, competence: ["*"]}}
"""


@pytest.fixture
def row(simulate):
    return simulate(POLICY)


def wait(row, length):
    assert row.submit({"op": "inbox", "person": "dana", "after": length}).status == "ok"


def test_hearsay_is_marked_and_can_be_left_out(row):
    ada, gossip = row.person("ada"), row.agent("gossip")
    ada.remember("ada", "diet", "fish")
    ada.remember("ada", "languages", "Tamil")
    gossip.remember("ada", "city", "Oslo")
    gossip.remember("ada", "languages", "Danish")
    sources = gossip.recall("ada").sources
    assert {
        slot: [(s.value, s.writer, s.trust) for s in each] for slot, each in sources.items()
    } == {
        "city": [("Oslo", "gossip", Decimal("0.3"))],
        "diet": [("fish", "ada", 1)],
        "languages": [("Danish", "gossip", Decimal("0.3")), ("Tamil", "ada", 1)],
    }
    assert gossip.recall("ada", min_trust=0.3).values["city"] == "Oslo"
    assert gossip.recall("ada", min_trust=0.5).values == {"diet": "fish", "languages": ["Tamil"]}
    assert "Oslo" not in gossip.recall("ada", "city", min_trust=0.5).to_json()


@pytest.mark.parametrize("least", [-1, 2, "nan", "high", True])
def test_a_least_trust_is_from_0_to_1(row, least):
    answer = row.agent("helper").recall("ada", min_trust=least)
    assert answer.status == "error" and "min_trust" in answer.message


def test_a_slot_expires_by_the_policy_and_a_longer_ttl_does_not_save_it(row):
    helper = row.agent("helper")
    said = helper.remember("ada", "mood", "calm", ttl="9d", key="k")
    assert helper.recall("ada").sources["mood"][0].expires == said.expires is not None
    wait(row, "23h")
    assert helper.recall("ada", "mood").value == "calm"
    wait(row, "1h")
    assert helper.recall("ada").values == {}
    (entry,) = helper.recall("ada", "mood").history
    assert (entry["status"], entry["rule"]) == ("lost", "belief_expired")
    assert helper.status("k").rule == "belief_expired"
    assert helper.recall("ada", "mood", as_of=entry["as_of"]).value == "calm"
    assert row.agent("gossip").remember("ada", "mood", "cross").status == "done"


@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("later", [None, "Rome"])
def test_what_an_expired_belief_replaced_stays_replaced_in_any_order(row, order, later):
    beliefs = [("helper", "Oslo", 1, None), ("helper", "Lima", 2, "1d"), ("gossip", later, 3, None)]
    for writer, city, year, ttl in (beliefs[index] for index in order):
        if city:
            row.agent(writer).remember(
                "ada", "city", city, as_of=f"200{year}-01-01T00:00Z", ttl=ttl
            )
    assert row.agent("helper").recall("ada", "city").value == later


def test_an_agent_cannot_empty_a_person_s_slot_by_a_short_ttl(row):
    helper = row.agent("helper")
    row.person("ada").remember("ada", "city", "Oslo")
    assert helper.remember("ada", "city", "Lima", ttl="1s").status == "done"
    wait(row, "1s")
    assert helper.recall("ada", "city").value == "Oslo"


def test_values_of_a_many_slot_expire_one_by_one(row):
    helper = row.agent("helper")
    for language, ttl in [("Danish", "1h"), ("Tamil", "2h"), ("Zulu", None)]:
        helper.remember("ada", "languages", language, ttl=ttl)
    for left in (["Tamil", "Zulu"], ["Zulu"]):
        wait(row, "1h")
        assert helper.recall("ada", "languages").value == left


@pytest.mark.parametrize(("ttl", "fault"), [("mood: 0s", "longer than zero"), ("mod: 1d", "mood")])
def test_a_mistaken_ttl_stops_the_load(simulate, ttl, fault):
    with pytest.raises(PolicyError, match=fault):
        simulate(POLICY.replace("mood: 1d", ttl))


def test_the_commands_take_a_ttl_and_a_least_trust(cli, store):
    cli("init", "--template", "memory")

    def memory(*args):
        return cli("memory", *args, "--store", store).stdout

    memory("remember", "u", "diet", "fish", "--as-of", "2020-01-01", "--ttl", "1d")
    memory("remember", "u", "residence", "Oslo", "--agent", "gossip", "--ttl", "1d")
    assert memory("recall", "u").splitlines()[-1].split()[:4] == [
        "residence",
        "Oslo",
        "gossip",
        "0.3",
    ]
    assert json.loads(memory("recall", "u", "--min-trust", "0.5", "--json"))["values"] == {}


@pytest.mark.parametrize("slot", ["diet", "languages"])
@pytest.mark.parametrize(("repeater", "stands"), [("helper", True), ("user", False)])
def test_only_a_writer_s_own_repeat_puts_a_ttl_on_its_word(simulate, slot, repeater, stands):
    row = simulate(
        POLICY.replace("writers: {", 'writers: {user: {authority: 1, competence: ["*"]}, ')
    )
    row.agent("user").remember("ada", slot, "x")
    wait(row, "1m")
    row.agent(repeater).remember("ada", slot, "x", ttl="1h")
    wait(row, "2h")
    assert (slot in row.agent("user").recall("ada").values) == stands


def test_a_later_agreement_does_not_hide_that_a_belief_was_replaced(row):
    row.agent("gossip").remember("ada", "city", "Oslo")
    for city in ("Lisbon", "Oslo"):
        wait(row, "1m")
        row.agent("helper").remember("ada", "city", city, ttl="1h")
    wait(row, "2h")
    assert row.agent("helper").recall("ada").values == {}


def test_the_oldest_page_of_history_reads_no_later_belief(simulate, monkeypatch):
    row = simulate(
        "policy_version: 1\nladder: [{id: ask, queue: conflicts, timeout_minutes: 30}]\n"
        "merge: {memory: {slots: {plan: one}}}"
    )
    bot = row.agent("bot")
    for number in range(50):
        row.engine.advance(2 * HOUR)
        bot.remember("bo", "plan", number, ttl="1h")
    loaded, load = [], sql._belief
    monkeypatch.setattr(sql, "_belief", lambda found: loaded.append(found) or load(found))
    assert bot.recall("bo", "plan", limit=1).value == 49
    assert len(loaded) < 10
