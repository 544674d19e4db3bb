"""Bad requests get an error that names the field, and change nothing."""

import pytest

import rightofway
from support import outcome

GOOD = {
    "op": "act",
    "agent": "invoice-agent",
    "key": "k",
    "action": "pay",
    "resource": "invoice:1",
    "account": "operating",
    "amount": 1,
}
CIRCULAR = {}
CIRCULAR["self"] = CIRCULAR


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"op": "atc"}, "Did you mean 'act'"),
        ({"op": None}, "needs an `op`"),
        ({"amuont": 1}, "Did you mean 'amount'"),
        ({"after": "1h"}, "only a simulation"),
        ({"person": "dana"}, "one of `agent` and `person`"),
        ({"agent": "a:b"}, "colon"),
        ({"key": None}, "needs a `key`"),
        ({"key": 7}, "`key` must be text"),
        ({"key": "k" * 256}, "longer than 255"),
        ({"key": "\ud800"}, "Unicode"),
        ({"resource": "4471"}, "kind:name"),
        ({"resource": "invoice:1 "}, "space at one end"),
        ({"resource": "invoice:\u200b1"}, "control character"),
        ({"resource": None}, "not metered"),
        ({"action": "void"}, "not a money action"),
        ({"reason": "a\0b"}, "NUL"),
        ({"ttl": 0}, "longer than zero"),
        ({"ttl": "-5s"}, "not a duration"),
        ({"ttl": "9999999999d"}, "too long"),
        ({"params": CIRCULAR}, "nested"),
        ({"params": {"a": "x" * 2**20}}, "larger than"),
        ({"params": {"a": print}}, "cannot be stored"),
        ({"observation": {"sequence": 1}}, "sequence"),
        ({"observation": {"source": "erp", "sequence_number": 1.5}}, "whole number, not 1.5"),
        ({"observation": {"source": "erp", "sequence_number": 1e200}}, "at most 100 digits"),
        ({"amount": 0}, "greater than zero"),
        ({"amount": True}, "not an amount"),
        ({"amount": "1,000"}, "no commas"),
        ({"amount": "NaN"}, "not an amount"),
        ({"amount": float("inf")}, "finite"),
        ({"amount": "1e999999999"}, "exponent"),
        ({"amount": 10**16}, "too large"),
        ({"amount": 0.1 + 0.2}, "finer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request(write_policy, change, said):
    with rightofway.open(write_policy("payables")) as row:
        decision = row.submit({**GOOD, **change})
        assert outcome(decision) == ("error", "invalid_request")
        assert said in decision.message
        assert row.person("dana").history("invoice:1").entries == []


def test_a_mapping_is_refused_as_soon_as_it_is_too_large(simulate):
    long = "x" * 2**19
    # The last key would get another message, if it were reached.
    decision = simulate("payables").submit(
        {**GOOD, "params": {"a": long, "b": long, "c": long, print: 0}}
    )
    assert "larger than" in decision.message


def test_a_whole_number_may_have_a_point(simulate):
    row = simulate("payables")
    seen = {"source": "erp", "sequence_number": 7.0}
    assert row.submit({**GOOD, "observation": seen}).status == "granted"
    assert row.submit({**GOOD, "observation": {**seen, "sequence_number": 7}}).replayed
    asked = {"op": "history", "person": "dana", "resource": "invoice:1"}
    assert len(row.submit({**asked, "cursor": 0.0, "limit": 1.0}).entries) == 1


def test_the_store_refuses_to_file_one_key_twice(open_row, monkeypatch):
    row = open_row("payables")
    assert row.submit({**GOOD, "begin": True}).status == "started"
    with monkeypatch.context() as patch:
        patch.setattr("rightofway.state.tickets.find", lambda reader, ticket_id: None)
        with pytest.raises(rightofway.StoreError):
            row.submit({**GOOD, "resource": "invoice:2", "begin": True})
    assert row.submit(GOOD).resource == "invoice:1"


def test_two_spellings_of_a_resource_are_one(simulate):
    row = simulate("payables")
    row.submit({**GOOD, "resource": "invoice:caf\u00e9", "begin": True})
    assert row.submit({**GOOD, "key": "other", "resource": "invoice:cafe\u0301"}).status == "lost"


def test_a_person_and_an_agent_of_one_name_share_nothing(simulate):
    row = simulate("assistant")
    assert row.person("kim").act("go", "job:1", key="k").status == "granted"
    assert outcome(row.agent("kim").begin("k")) == ("denied", "not_allowed")
    assert outcome(row.agent("kim").act("go", "job:1", key="k")) == ("error", "key_reused")
