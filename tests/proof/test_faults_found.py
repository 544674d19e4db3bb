"""Faults that the tools in this folder found, each cut down to a few lines."""

import io
from contextlib import closing

import pytest

from rightofway.cli.json_lines import decisions
from rightofway.engine import activation
from rightofway.policy import loader
from rightofway.policy.conditions import compile_condition
from rightofway.policy.ladder import Ladder
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import InvalidValueError, PolicyError
from support import outcome

POLICY = """
policy_version: {version}
changes: [{{version: {version}, date: 2030-01-01, approved_by: dana, reason: A change.}}]
ladder: [{{id: escalate, queue: approvals}}]
money: {{accounts: {{{account}: {{currency: USD, writer: {writer}, approval_above: never}}}}}}
escalation: {{queues: {{approvals: {{timeout: never}}}}}}
"""
PAY = {"op": "act", "agent": "ann", "key": "k", "action": "pay", "resource": "invoice:1"}


@pytest.fixture
def asked(new_simulation):
    """A store in which ann has asked for a payment that only bob may make."""
    with new_simulation(_policy(1, "bob")) as engine:
        review = engine.submit({**PAY, "account": "main", "amount": 5})
        assert outcome(review) == ("pending", "single_writer")
        yield engine


def _policy(version, writer, account="main"):
    return loader.parse(POLICY.format(version=version, writer=writer, account=account), "p.yaml")


def _adopt(engine, policy):
    activation.adopt(engine.store, policy.source, "p.yaml", policy)


def _approve_from_inbox(engine, **caller):
    (review,) = engine.submit({"op": "inbox", **caller}).reviews
    return engine.submit({"op": "approve", **caller, "id": "ann:k", "review": review.id})


def test_an_author_that_becomes_the_writer_can_accept_its_own_request(asked):
    _adopt(asked, _policy(2, "ann"))
    assert _approve_from_inbox(asked, agent="ann").status == "granted"


def test_an_author_that_becomes_the_writer_takes_over_from_the_old_one(asked):
    assert _approve_from_inbox(asked, agent="bob").executor == "bob"
    _adopt(asked, _policy(2, "ann"))
    assert asked.submit({"op": "begin", "agent": "bob", "id": "ann:k"}).status == "granted"
    assert asked.submit({"op": "begin", "agent": "ann", "id": "ann:k"}).status == "started"


def test_a_person_can_end_a_review_whose_account_was_dropped(asked):
    assert asked.submit({"op": "inbox", "person": "dana"}).reviews == []
    _adopt(asked, _policy(2, "bob", account="other"))
    assert outcome(_approve_from_inbox(asked, person="dana")) == ("denied", "out_of_scope")


@pytest.mark.parametrize("literal", ["0x" + "f" * 5000, "1" + "0" * 100, r"'\ud800'", r"'\0'"])
def test_a_literal_that_no_request_could_hold_is_refused_on_loading(literal):
    with pytest.raises(InvalidValueError):
        compile_condition(f"action.params.n == {literal}")


def test_a_policy_with_very_many_faults_lists_the_first():
    unknown = "".join(f"key{number}: 1\n" for number in range(500))
    with pytest.raises(PolicyError) as raised:
        loader.parse(_policy(1, "bob").source + unknown, "p.yaml")
    assert len(raised.value.problems) == 101
    assert "more faults" in raised.value.problems[-1].message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```yaml\n{}```\n", "Remove the ``` lines"),
        ("draft:\xa0false\n{}", "Line 1 has a no-break space"),
        ("{}scope: {{rules: [{{id: r, then: deny, when: not\xa0action.urgent}}]}}", "no-break"),
    ],
)
def test_a_policy_pasted_from_a_page_is_refused_for_that_reason(text, cause):
    with pytest.raises(PolicyError, match=cause):
        loader.parse(text.format(_policy(1, "bob").source), "p.yaml")


@pytest.mark.parametrize("role", ["Sales", "sales.", "\uff53ales"])
def test_a_role_spelt_two_ways_does_not_quietly_rank_last(role):
    text = _policy(1, "bob").source.replace("ladder: [", "ladder: [{id: rank, order: [sales]}, ")
    with pytest.raises(PolicyError, match="is 'sales' elsewhere"):
        loader.parse(f"{text}scope: {{agents: {{bob: {role}}}}}", "p.yaml")


def test_a_line_that_is_not_json_is_told_the_format(asked):
    (decision,) = decisions(io.BytesIO(b"// Monday\n"), asked.submit)
    assert "one JSON object on each line" in decision.next


def test_a_grant_faces_the_active_policy_when_it_begins(asked):
    assert _approve_from_inbox(asked, agent="bob").status == "granted"
    _adopt(asked, _policy(2, "bob", account="other"))
    begun = asked.submit({"op": "begin", "agent": "bob", "id": "ann:k"})
    assert outcome(begun) == ("denied", "out_of_scope")


def test_a_throwaway_store_is_not_a_nameless_file():
    """Some versions of SQLite corrupt one, thousands of commits in."""
    with closing(SqliteStore(None)) as store, store.reading() as reader:
        assert reader.row("PRAGMA journal_mode") == ("memory",)


def test_a_begin_that_finds_its_tie_decided_is_told_so(asked):
    for agent in ("ann", "bob"):
        asked.submit({**PAY, "agent": agent, "key": "t", "action": agent, "resource": "page:1"})
    rung = "ladder: [{id: bob_first, when: agent.id == 'bob'}, "
    _adopt(asked, loader.parse(_policy(2, "bob").source.replace("ladder: [", rung), "p.yaml"))
    begun = asked.submit({"op": "begin", "agent": "ann", "key": "t"})
    assert outcome(begun) == ("lost", "bob_first")


def test_one_rival_too_many_is_refused_without_comparing_every_pair(asked, monkeypatch):
    monkeypatch.setattr("rightofway.values.limits.OPEN_RIVALS", 20)
    acts = [{**PAY, "resource": "page:1", "key": f"k{n}", "action": f"a{n}"} for n in range(21)]
    for act in acts[:20]:
        asked.submit(act)
    compared, compare = [], Ladder.compare
    monkeypatch.setattr(Ladder, "compare", lambda *args: compared.append(1) or compare(*args))
    assert outcome(asked.submit(acts[20])) == ("denied", "too_many_rivals")
    assert len(compared) <= 20
