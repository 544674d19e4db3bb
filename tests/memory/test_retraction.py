"""An agent cannot take back a person's word unasked, and accents have one form."""

from datetime import datetime
from itertools import permutations
from zoneinfo import ZoneInfo

import pytest

from rightofway.policy import beliefs
from support import outcome

POLICY = """\
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
merge:
  memory:
    slots: {habits: many, diet: one}
    writers: {sweeper: {authority: 0.9, competence: ["*"]}}
"""
COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
SLOTS = pytest.mark.parametrize(("slot", "named"), [("habits", "x"), ("diet", "x"), ("diet", None)])


def year(number):
    return f"{number}-01-01T00:00:00Z"


def holds(row, slot):
    return row.agent("sweeper").recall("u", slot).value in ("x", ["x"])


@SLOTS
@pytest.mark.parametrize("verdict", ["approve", "reject"])
def test_a_person_decides(simulate, slot, named, verdict):
    row = simulate(POLICY)
    noor, sweeper = row.person("noor"), row.agent("sweeper")
    noor.remember("u", slot, "x")
    asked = sweeper.remember("u", slot, named, retract=True)
    assert outcome(asked) == ("pending", "human_value") and holds(row, slot)
    getattr(noor, verdict)(asked.id, review=asked.review.id)
    assert holds(row, slot) == (verdict == "reject")
    past = sweeper.recall("u", slot, as_of=year(2040))
    assert past.value == sweeper.recall("u", slot).value


@SLOTS
def test_the_persons_belief_stands_in_every_order(simulate, slot, named):
    row = simulate(POLICY)
    noor, sweeper = row.person("noor"), row.agent("sweeper")
    steps = [
        lambda who: noor.remember(who, slot, "x", as_of=year(2020)),
        lambda who: sweeper.remember(who, slot, "x", as_of=year(2021)),
        lambda who: sweeper.remember(who, slot, named, retract=True, as_of=year(2022), key=who),
    ]
    for number, order in enumerate(permutations(steps)):
        for step in order:
            step(who := f"u{number}")
        assert sweeper.recall(who, slot).value in ("x", ["x"])
        assert outcome(sweeper.status(who)) in [("pending", "human_value"), ("lost", "human_value")]


@SLOTS
def test_no_review_where_no_persons_belief_is_at_stake(simulate, slot, named):
    row = simulate(POLICY)
    noor, sweeper = row.person("noor"), row.agent("sweeper")
    noor.remember("u", slot, "x")
    assert sweeper.remember("u", slot, "y", retract=True).status == "done"
    hearsay = sweeper.remember("u", slot, named, retract=True, relayed=True)
    assert outcome(hearsay) == ("lost", "authority")
    assert noor.remember("u", slot, named, retract=True).status == "done"
    sweeper.remember("u", slot, "x")
    assert sweeper.remember("u", slot, named, retract=True).status == "done"
    assert not holds(row, slot)


@pytest.mark.parametrize("shape", [str, lambda text: {text: [text]}], ids=["text", "nested"])
@pytest.mark.parametrize("is_format_1", [False, True])
def test_accents_compare_in_one_form(simulate, monkeypatch, shape, is_format_1):
    noor = simulate(POLICY).person("noor")
    with monkeypatch.context() as patch:
        if is_format_1:
            patch.setattr(beliefs, "in_one_form", lambda value: value)
            patch.setattr("rightofway.handlers.memory.sql._settings", lambda policy: "earlier")
        noor.remember("u", "habits", shape(COMPOSED))
        noor.remember("u", "habits", shape(DECOMPOSED), key="k")
    assert len(noor.recall("u", "habits").value) == 1
    noor.remember("u", "habits", shape(COMPOSED), retract=True)
    assert not noor.recall("u", "habits").value
    again = noor.remember("u", "habits", shape(DECOMPOSED), key="k")
    assert (again.replayed, again.status) == (True, "lost")


def test_a_datetime_in_a_skipped_hour_is_an_error(simulate):
    noor, lisbon = simulate(POLICY).person("noor"), ZoneInfo("Europe/Lisbon")
    skipped, later = (datetime(2029, 3, 25, hour, 30, tzinfo=lisbon) for hour in (1, 4))
    for answer in (
        noor.remember("u", "diet", "x", as_of=skipped),
        noor.recall("u", as_of=skipped),
        noor.book("room:fir", skipped, later, key="k"),
        noor.bookings("room:fir", skipped, later),
    ):
        assert answer.status == "error" and "Europe/Lisbon skips" in answer.message
    repeated = [datetime(2029, 10, 28, 1, 30, tzinfo=lisbon, fold=fold) for fold in (0, 1)]
    assert "00:30:00Z to 2029-10-28T01:30:00Z" in noor.book("room:fir", *repeated, key="k").message
