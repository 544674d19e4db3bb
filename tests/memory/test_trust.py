from decimal import Decimal

import pytest

from rightofway.policy import hazards, loader, trust
from rightofway.policy.differences import differences

POLICY = """\
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
merge:
  memory:
    slots: {"*": one, languages: many}
    writers:
      "sync-*": {authority: 0.8, competence: ["work_*"]}
      sync-old: {authority: 0.1, competence: ["*"]}
      calendar: {authority: AUTHORITY, competence: [schedule]}
"""


def load(authority="0.9"):
    return loader.parse(
        POLICY.replace("AUTHORITY", authority), "rightofway.yaml", tolerated=hazards.EVERY
    )


@pytest.mark.parametrize(
    ("writer", "slot", "how", "wanted"),
    [
        ("calendar", "schedule", {}, "0.9"),
        ("calendar", "diet", {}, "0.3"),
        ("calendar", "schedule", {"relayed": True}, "0.3"),
        ("stranger", "schedule", {}, "0.3"),
        ("sync-2", "work_hours", {}, "0.8"),
        ("sync-old", "work_hours", {}, "0.1"),
        ("sync-old", "diet", {"relayed": True}, "0.1"),
        ("dana", "diet", {"is_person": True}, "1"),
        ("dana", "diet", {"is_person": True, "relayed": True}, "0.3"),
    ],
)
def test_trust_is_scored_for_each_claim(writer, slot, how, wanted):
    assert trust.score(load().spec.merge.memory, writer, slot, **how).trust == Decimal(wanted)


def test_a_star_covers_only_the_rest_wherever_it_stands():
    memory = load().spec.merge.memory
    assert (trust.arity(memory, "languages"), trust.arity(memory, "diet")) == ("many", "one")


def test_who_is_above_the_line():
    assert trust.above_the_line(load().spec.merge.memory) == {
        "*": [],
        "languages": [],
        "work_*": ["sync-*"],
        "schedule": ["calendar"],
    }


@pytest.mark.parametrize(
    ("authority", "lines"),
    [("0.39", []), ("0.4", [9]), ("0.5", [9]), ("0.55", [9]), ("0.6", [9]), ("0.61", [])],
)
def test_an_authority_near_the_line_is_found_with_its_place(authority, lines):
    policy = load(authority)
    near = trust.near_the_line(policy.spec.merge.memory)
    assert [policy.document.line(each.place) for each in near] == lines


def test_the_order_of_writer_globs_is_part_of_a_policys_meaning():
    first, second = '      "sync-*": {authority: 0.8}\n', '      "*-old": {authority: 0.1}\n'
    head = POLICY[: POLICY.index('      "sync-*"')]
    old, new = (loader.parse(head + rest, "p") for rest in (first + second, second + first))
    assert [each.setting for each in differences(old.spec, new.spec)] == [
        "merge.memory.writers (order of globs)"
    ]
