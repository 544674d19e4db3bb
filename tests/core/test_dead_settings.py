"""What could never apply stops the load if it is certainly a slip, and otherwise gets advice."""

import json
from contextlib import closing

import pytest

import rightofway
from rightofway.engine import activation
from rightofway.policy import dead_conditions, hazards, loader
from rightofway.store import open_store
from rightofway.workbench import advice

SHOP = """\
policy_version: 1
scope:
  people: {dana: admin}
  agents: {clerk: payables, "temp-*": help}
  resources: {invoice: {actions: {pay: {money: true}, publish: {}}}}
  rules: [{id: stop, then: deny, when: "action.urgent"}]
ladder: [{id: escalate, queue: conflicts}]
money: {accounts: {main: {currency: USD, writer: clerk}}}
escalation: {queues: {conflicts: {}}}
"""
CODES = {"dead_condition", "hidden_agent", "unused_queue"}


def when(condition, policy=SHOP):
    return policy.replace('"action.urgent"', json.dumps(condition))


def verdict(text):
    try:
        policy = loader.parse(text, "p.yaml")
    except rightofway.PolicyError as error:
        # A store that holds the version must be able to tolerate it.
        loader.parse(text, "p.yaml", tolerated=hazards.EVERY)
        return f"stop: {error}"
    found = advice.advise(policy, list(advice.CHECKS.keys() - CODES))
    return "".join(f"advice: {each.message}" for each in found)


@pytest.mark.parametrize(
    ("condition", "said"),
    [
        ('action.payee in ["v-13" "v-14"]', "Put a comma"),
        ('action.payee == ["v-13", "v-14"]', "write `in [...]`"),
        ('resource.kind == "invoices"', "Did you mean 'invoice'"),
        ('resource.id == "Invoice:1"', "Did you mean 'invoice'"),
        ('matches(resource.id, "invoices:*")', "Did you mean 'invoice'"),
        ('resource.id == "INV-7"', "Write kind:name"),
        ('agent.role != "payable"', "Did you mean 'payables'"),
        ('"clerck" == agent.id', "Did you mean 'clerk'"),
        ('agent.id == "temp-*"', "write matches(agent.id"),
        ('action.account not in ["mian"]', "Did you mean 'main'"),
        ('action.name == "pya"', "Did you mean 'pay'"),
        ('action.currency == "usd"', "Did you mean 'USD'"),
        ('action.amount == "100"', "Write a number"),
        ("resource.name == 7", "in quotes"),
        ('action.urgent == "true"', "true or false"),
        ('action.urgency == "urgent"', "low, medium or high"),
        ('action.urgency >= "medium"', "alphabet"),
        ('action.source in ["agents"]', "human or agent"),
        ("action.urgent # first or action.amount > 5", "when: |"),
        ("action.urgent # first\naction.amount > 5", "after its first comment"),
        ("action.urgent # first\nor action.amont > 5", "Did you mean 'action.amount'"),
    ],
)
def test_a_certain_slip_in_a_condition_stops_the_load(condition, said):
    found = verdict(when(condition))
    assert found.startswith("stop: p.yaml:6: scope.rules[0].when: ")
    assert said in found


@pytest.mark.parametrize(
    "condition",
    [
        'agent.id == "auditor"',
        'agent.id in ["clerk", "clerks"]',
        'action.name == "unpublish"',
        'action.currency == "SDU"',
        'resource.id == "invoice:*"',
        'action.payee == "SQ *CAFE"',
        "action.urgent # or action.amount > 5",
    ],
)
def test_what_might_be_meant_gets_advice(condition):
    assert verdict(when(condition)).startswith("advice: scope.rules[0].when: ")


@pytest.mark.parametrize(
    "condition",
    [
        'agent.id in ["dana", "temp-7", null] and agent.role in ["admin", "help"]',
        'action.name in ["claim", "pay"] and matches(resource.id, "*:1")',
        'action.params.a == ["x", 1] or action.params.b == "*" or "INV" in resource.id',
        "action.amount > -1.5 and action.urgent == true  # big or small",
        "action.urgent # one or action.payee\nor action.amount > 5",
        """action.payee in ["a' 'b", 'c" "d', ""]""",
    ],
)
def test_a_sound_condition_passes(condition):
    assert verdict(when(condition)) == ""


@pytest.mark.parametrize(
    ("old", "new", "condition", "result"),
    [
        ("scope:", "scope:\n  mode: observe", 'resource.kind == "invoices"', ""),
        ("{invoice: {", "{invoice: {mode: observe, ", 'action.name == "pya"', ""),
        ("{invoice:", '{"*": {}, invoice:', 'resource.kind == "invoices"', ""),
        ("{invoice:", "{doc: {}, invoice:", 'action.name == "pya"', ""),
        ("clerk}}}", "clerk, metered: true}}}", 'action.name == "pya"', "advice"),
        ("  people: {dana: admin}\n", "", 'agent.id == "clerck"', "advice"),
    ],
)
def test_a_name_may_be_real_where_the_list_is_open(old, new, condition, result):
    assert verdict(when(condition, SHOP.replace(old, new))).partition(":")[0] == result


SETTINGS = [
    ("help}", "help, temp-1: {role: help, mode: confirm}}", "stop"),
    ("help}", 'help, "temp-eu-*": payables}', "stop"),
    ("help}", "help, temp-1: {role: help}}", ""),
    ("help}", "{role: help, mode: confirm}, temp-1: help}", "advice"),
    ('"temp-*": help}', '"temp-?": help, "temp-*": payables}', ""),
    ("{invoice:", '{"prod-*": {mode: confirm}, invoice:', "stop"),
    ("{conflicts: {}", "{conflicts: {}, approval: {signatures: 2}", "stop"),
    ("{conflicts: {}", "{conflicts: {}, legal: {}", "advice"),
    ("{conflicts: {}", "{conflicts: {on_timeout: managers}, managers: {}, approvals: {}", ""),
    (
        "queue: conflicts}",
        "queue: conflicts, when: agent.id == 7}, {id: e, queue: manager}",
        "stop",
    ),
]


@pytest.mark.parametrize(("old", "new", "result"), SETTINGS)
def test_settings_that_nothing_reaches(old, new, result):
    assert verdict(SHOP.replace(old, new)).partition(":")[0] == result


@pytest.mark.parametrize(
    "text",
    [
        *(SHOP.replace(old, new) for old, new, result in SETTINGS if result == "stop"),
        when("action.urgent # as release 0.1\nread it"),
        when("action.urgent # first\nor action.amont > 5"),
    ],
    ids=lambda text: "",
)
def test_a_version_that_the_store_holds_goes_on_deciding(open_row, store, text):
    with closing(open_store(store, create=True)) as opened:
        activation.adopt(opened, text, "", loader.parse(text, "", tolerated=hazards.EVERY))
    with pytest.warns(rightofway.PolicyWarning, match="has this version already"):
        row = open_row(text)
    assert row.agent("clerk").act("publish", "invoice:1", key="k", urgent=True).rule == "stop"


def test_the_search_for_near_spellings_is_bounded(monkeypatch):
    tried = []
    monkeypatch.setattr(dead_conditions, "is_near", lambda name, _: tried.append(name))
    loader.parse(when(f"agent.id in {[f'x{number}' for number in range(500)]}"), "p.yaml")
    assert len(set(tried)) == 100
