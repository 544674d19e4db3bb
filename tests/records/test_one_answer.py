"""One answer for an update's gate and its fields, and for every side of a tie."""

import pytest

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, lee: approver}
  agents: {crm: support, desk: support, chat: support}
  resources: {vendor: {}}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    vendor: {iban: review, "*": ladder}
"""


@pytest.fixture
def row(simulate):
    return simulate(POLICY)


def update(row, who, base, key="u", **values):
    caller = {"person" if who == "dana" else "agent": who}
    sent = {"op": "update", "key": key, "resource": "vendor:1", "base": base, "set": values}
    return row.submit({**sent, **caller})


def gated(row):
    update(row, "dana", 0, iban="DE1", phone="1")
    row.person("dana").instruct("*", "Hold changes.", key="i")
    return update(row, "crm", 1, iban="DE2", phone="2")


def test_one_answer_covers_a_gate_and_the_fields_that_its_card_listed(row):
    asked, dana = gated(row), row.person("dana")
    (review,) = dana.inbox().reviews
    assert [(gate.reason, gate.covered) for gate in review.requests[0].gates] == [
        ('it changes iban from "DE1", which always needs a review', True),
        ('it changes phone from "1", which a person set', True),
    ]
    done = dana.approve(asked.id, review=review.id)
    assert (done.status, done.values) == ("done", {"iban": "DE2", "phone": "2"})


def test_a_value_that_changed_after_the_card_is_asked_about_again(row):
    asked = gated(row)
    update(row, "dana", 1, key="later", iban="DE3")
    waiting = row.person("dana").approve(asked.id, review=asked.review.id)
    assert (waiting.status, waiting.values["iban"]) == ("pending", "DE3")


def test_a_field_review_that_the_signer_may_not_answer_is_not_covered(simulate):
    row = simulate(
        POLICY + "escalation:\n  queues:\n    conflicts: {}\n    approvals: {answered_by: [lee]}\n"
    )
    asked = gated(row)
    waiting = row.person("dana").approve(asked.id, review=asked.review.id)
    assert (waiting.status, waiting.values["iban"]) == ("pending", "DE1")


def test_rejecting_all_stops_every_waiting_update_and_keeps_the_value(row):
    asked = [update(row, who, 0, phone=who) for who in ("crm", "desk", "chat")]
    lee = row.person("lee")
    lee.reject(asked[2].id, review=asked[2].review.id, all=True, reason="Neither is right.")
    ends = [lee.status(id=each.id) for each in asked]
    assert [each.status for each in ends] == ["done", "rejected", "rejected"]
    assert ends[1].values == {"phone": "crm"} and not lee.inbox().reviews
