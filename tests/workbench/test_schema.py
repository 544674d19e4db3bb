import json

import pytest
from jsonschema import Draft7Validator
from ruamel.yaml import YAML

from rightofway.policy import loader, schema
from rightofway.values.errors import PolicyError
from support import POLICIES, ROOT

TEMPLATES = sorted((ROOT / "src/rightofway/templates").glob("*/rightofway.yaml"))
VALIDATOR = Draft7Validator(schema.json_schema())
LEAST = "policy_version: 1\nladder: [{id: ask, queue: q, timeout_minutes: 5}]\n"


def faults(text):
    # Editors read a date as text.
    value = json.loads(json.dumps(YAML(typ="safe").load(text), default=str))
    return [error.message for error in VALIDATOR.iter_errors(value)]


def test_what_is_printed_is_a_schema(cli):
    printed = json.loads(cli("schema").stdout)
    Draft7Validator.check_schema(printed)
    assert printed == json.loads(cli("schema", "--json").stdout) == schema.json_schema()


def test_every_hint_belongs_to_a_key():
    assert [
        hint for hint in schema._HINTS.values() if json.dumps(hint) not in schema.schema_text()
    ] == []


@pytest.mark.parametrize(
    "path", TEMPLATES + sorted(POLICIES.glob("*.yaml")), ids=lambda p: f"{p.parent.name}/{p.stem}"
)
def test_every_shipped_policy_fits(path):
    assert faults(path.read_text()) == []


@pytest.mark.parametrize(
    "more",
    [
        "changes: [{version: 1, date: 2030-01-06, approved_by: dana, reason: First.}]",
        "scope: {resources: '*', agents: {a: sales, b: {mode: confirm}}}",
        "scope: {resources: {a: {actions: {x: {window: 1h30m}, y: {window: 2.5}}}}}",
        "money: {accounts: {a: {currency: USD, writer: w, approval_above: never,"
        " max_per_action: '10.50', limits: [{amount: 5, per: day}, {amount: 9, per: 30d}]}}}",
        "escalation: {queues: {q: {timeout: calibrated}, r: {timeout: 90}}}",
    ],
)
def test_it_accepts_what_the_loader_accepts(more):
    loader.parse(LEAST + more, "p.yaml")
    assert faults(LEAST + more) == []


@pytest.mark.parametrize(
    "more",
    [
        "scpoe: {}",
        "scope:",
        "scope: {people: {dana: boss}}",
        "scope: {resources: {a: {actions: {x: {window: soon}}}}}",
        "scope: {rules: [{id: a}]}",
        "merge: {records: {a: {b: newest}}}",
        "money: {accounts: {a: {currency: USD, writer: w, approval_above: always}}}",
    ],
)
def test_it_refuses_what_the_loader_refuses(more):
    with pytest.raises(PolicyError):
        loader.parse(LEAST + more, "p.yaml")
    assert faults(LEAST + more)


def test_init_writes_the_schema_that_the_policy_names(cli, tmp_path):
    assert cli("init", "--policy", "deep/p.yaml").exit_code == 0
    named = (tmp_path / "deep/p.yaml").read_text().splitlines()[0].partition("$schema=")[2]
    assert json.loads((tmp_path / "deep" / named).read_text()) == schema.json_schema()


def test_init_keeps_a_schema_that_is_there(cli, tmp_path):
    (tmp_path / schema.FILE).write_text("{}")
    assert cli("init").exit_code == 0
    assert (tmp_path / schema.FILE).read_text() == "{}"
