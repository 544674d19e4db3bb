from decimal import Decimal

import pytest

import rightofway
from rightofway.policy import hazards, loader
from rightofway.policy.differences import differences
from support import POLICIES

PAYABLES = (POLICIES / "payables.yaml").read_text()
FIVE_RUNGS = """\
policy_version: 7
ladder:
  - {id: human_override, when: action.source == "human", beats: all}
  - {id: owner_agent, when: agent.id == resource.owner_agent_id, beats: [role_seniority, freshness]}
  - {id: role_seniority, order: [compliance, finance, support, sales, marketing]}
  - {id: freshness, compare: observation.sequence_number}
  - {id: escalate, queue: agent-conflicts, timeout_minutes: 30}
"""


def problems(text):
    with pytest.raises(rightofway.PolicyError) as raised:
        loader.parse(text, "p.yaml")
    return raised.value.problems


def test_a_version_and_a_ladder_are_enough(simulate, write_policy):
    row = simulate(FIVE_RUNGS)
    row.agent("any").act("edit", "doc:1", key="a")
    assert row.person("anyone").act("drop", "doc:1", key="b").rule == "human_override"
    seen = [
        {"agent": name, "observation": {"source": "bank", "sequence_number": number}}
        for name, number in (("a", 1), ("b", 2))
    ]
    ruling = rightofway.load_policy(write_policy(FIVE_RUNGS)).decide(seen)
    assert (ruling.winner, ruling.rule) == (seen[1], "freshness")


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [
        ("approval_above: 5000", "aproval_above: 5000", "Did you mean 'approval_above'"),
        ("ladder:", "laddder:", "Did you mean 'ladder'"),
        ("approvers: [dana]", "approvers: [dan]", "Did you mean 'dana'"),
        ("writer: help-agent", "writer: help-agnet", "Did you mean 'help-agent'"),
        ("not_after: [pay]", "not_after: [pya]", "Did you mean 'pay'"),
        ("actions: [void]", "actions: [viod]", "Did you mean 'void'"),
        ("queue: agent-conflicts", "queue: agent-conflict", "Did you mean 'agent-conflicts'"),
        ("[role_seniority, freshness]", "[freshness]", "must agree"),
        ("when: agent.id ==", "when: agent.idd ==", "Did you mean 'agent.id'"),
        ('source == "human"', 'source == "humans"', "Did you mean 'human'"),
        ('source == "human"', 'source = "human"', "Compare with =="),
        ('source == "human"', "source == human", "put it in quotes"),
        ('action.source == "human"', '__import__("os")', "not allowed"),
        ("lee: approver", "lee: aprover", "Did you mean 'approver'"),
        ("cash-agent: finance", "lee: finance", "A person has this name"),
        ("cash-agent: finance", "treasury-agent: sales", "given twice, first on line 6"),
        ("window: 10s", "window: soon", "not a duration"),
        ("currency: JPY", "currency: YEN", "ISO 4217"),
        ("opening_balance: 0.30", "opening_balance: 0.301", "finer than"),
        ("opening_balance: 10000", "opening_balance: 10,000", "without commas"),
        ("opening_balance: 10000", "opening_balance: $10000", "no symbol"),
        ("max_per_action: 100", "max_per_action: -1", "negative"),
        ("max_per_action: 100", "max_per_action: 1e999999999", "out of range"),
        ("max_per_action: 100", "max_per_action: NaN", "not an amount"),
        ("  people: {dana: admin, lee: approver, sam: viewer}", "  people:", "no value"),
        ("    help-agent: support", "\thelp-agent: support", "not tabs"),
        ("{answered_by: [dana]}", "{on_timeout: agent-conflicts}", "circle"),
    ],
)
def test_a_fault_is_named_on_its_line(right, wrong, said):
    line = PAYABLES[: PAYABLES.index(right)].count("\n") + 1
    first = problems(PAYABLES.replace(right, wrong, 1))[0]
    assert (first.line, said in first.message) == (line, True), first


def test_every_fault_is_reported_at_once():
    text = PAYABLES.replace("window:", "windo:").replace("currency: EUR", "currenc: EUR")
    assert len(problems(text)) == 2


BLOW_UP = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        ("# nothing yet\n", "empty"),
        ("- a\n- list\n", "must be a mapping"),
        (BLOW_UP, "aliases"),
        ("a: &a [*a]", "Nothing above"),
        ("a: " + "[" * 5000, "nested"),
        ("a: !!python/object/apply:os.system [ls]", "tag"),
        (FIVE_RUNGS + "---\n" + FIVE_RUNGS, "second YAML document"),
        ("a: \0", "control character"),
        (FIVE_RUNGS.replace("action.source", "not " * 4000 + "action.source"), "ladder[0].when: "),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_policy_at_all(text, said):
    assert said in problems(text)[0].message


def test_a_policy_cut_anywhere_before_its_end_does_not_load():
    for length in range(0, len(FIVE_RUNGS) - 1, 3):
        assert problems(FIVE_RUNGS[:length])


def test_a_missing_or_broken_policy_makes_no_store(tmp_path, write_policy):
    broken = write_policy("policy_version: 1\n", with_store=False)
    for policy in (tmp_path / "missing.yaml", broken):
        with pytest.raises(rightofway.PolicyError, match=policy.name):
            rightofway.open(policy, create=True)
    assert not (tmp_path / ".rightofway").exists()


@pytest.mark.parametrize(
    "retype",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: f"---\n# A comment.\n{text}...\n",
        lambda text: text.replace("money: true", "money: yes").replace("10000", '"10000.00"'),
        lambda text: text.replace('source == "human"', "source=='human'").replace("24h", "1d"),
        lambda text: text.replace("pay: {money: true}", "pay: &m {money: true}").replace(
            "{money: true, window", "{<<: *m, window"
        ),
    ],
)
def test_layout_is_not_meaning(tmp_path, retype):
    path = tmp_path / "p.yaml"
    path.write_bytes(retype(PAYABLES).encode())
    assert differences(loader.parse(PAYABLES, "").spec, loader.load(path).spec) == []


def test_the_order_of_globs_is_meaning():
    one, other = (
        loader.parse(
            f"{FIVE_RUNGS}scope: {{agents: {{{agents}}}}}", "", tolerated=hazards.EVERY
        ).spec
        for agents in ('boss: finance, "*": sales', '"*": sales, boss: finance')
    )
    assert differences(one, other)


def test_numbers_are_exact_and_no_is_text():
    text = PAYABLES.replace('["v-*"]', "[NO, off]").replace("10000", "9007199254740993.01")
    accounts = loader.parse(text, "").spec.money.accounts
    assert accounts["card"].payees == ["NO", "off"]
    assert accounts["operating"].opening_balance == Decimal("9007199254740993.01")
