"""A hard rule applies wherever its text says that it does."""

import json

import pytest

from rightofway.policy import loader
from rightofway.policy.conditions import Facts, compile_condition, condition_meaning

POLICY = """\
policy_version: 1
scope:
  resources: {invoice: {ignore_case: true}, "*": {}}
  rules: [RULE]
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
"""


@pytest.fixture
def denies(simulate):
    def ask(rule, resource, action="edit", policy=POLICY):
        row = simulate(policy.replace("RULE", json.dumps({"id": "no", "then": "deny", **rule})))
        return row.agent("bot").act(action, resource, key="k", params={"id": "INV-7"}).rule == "no"

    return ask


@pytest.mark.parametrize(
    "when",
    [
        'resource.id in ["invoice:INV-7", "doc:INV-7"]',
        'matches(resource.name, "INV-*")',
        '"INV" in resource.name',
        "action.params.id == resource.name",
    ],
)
def test_a_name_has_no_case_only_where_its_kind_says_so(denies, when):
    resources = ("invoice:INV-7", "invoice:inv-7", "doc:INV-7", "doc:inv-7", "invoice:8")
    assert [denies({"when": when}, each) for each in resources] == [True, True, True, False, False]


def test_kinds_that_are_not_listed_can_ignore_case(denies):
    policy = POLICY.replace('{ignore_case: true}, "*": {}', '{}, "*": {ignore_case: true}')
    rule = {"when": 'resource.name == "A"'}
    assert denies(rule, "doc:a", policy=policy)
    assert not denies(rule, "invoice:a", policy=policy)


@pytest.mark.parametrize("is_own", [False, True])
def test_a_rung_ignores_case_too(simulate, is_own):
    rung = """{id: eu, when: 'resource.name == "EU" and action.urgent'}"""
    policy = POLICY.replace("RULE", "").replace("  - {id: esc", f"  - {rung}\n  - {{id: esc")
    if is_own:
        policy = policy.replace("true}", f"true, ladder: [{rung}, {{id: e, queue: conflicts}}]}}")
    row = simulate(policy)
    row.agent("a").act("edit", "invoice:EU", key="a")
    assert row.agent("b").act("drop", "invoice:EU", key="b", urgent=True).rule == "eu"


@pytest.mark.parametrize(
    "text",
    [
        'agent.id == "a"  # it\'s first\nor agent.id == "b#"  # second\n',
        '# Who:\nagent.id == "a" or  # one\n  # or agent.id == "c"\n  agent.id == """b#"""',
    ],
)
def test_a_comment_ends_with_its_line(text):
    holds = compile_condition(text)
    assert [holds(Facts(name, None, "agent", "pay")) for name in ("a", "b#", "c")] == [1, 1, 0]
    assert condition_meaning(text) == "agent.id == 'a' or agent.id == 'b#'"


@pytest.mark.parametrize(
    ("glob", "action", "applies"),
    [
        ("delete_*", "delete_user", True),
        ("*", "x", True),
        ("a*", "edit", False),
        ("act", "x", True),
    ],
)
def test_a_glob_in_actions(denies, glob, action, applies):
    assert denies({"actions": [glob]}, "doc:1", action) is applies


def test_a_glob_may_cover_listed_actions(denies):
    policy = POLICY.replace('{ignore_case: true}, "*": {}', "{actions: {void_all: {}}}")
    assert denies({"actions": ["void_*"]}, "invoice:1", "void_all", policy)


@pytest.mark.parametrize(
    ("glob", "name", "holds"),
    [
        ("**/.env", ".env", True),
        ("**/.env", "a/b/.env", True),
        ("**/.env", "my.env", False),
        ("**/.env", "a:.env", False),
        ("a/**/b/**/**/*.pem", "a/b/k.pem", True),
        ("a/**/b/**/*.pem", "a/x/b/k.pem", True),
        ("a/**/b", "a/xb", False),
        ("a**/b", "ab", False),
        ("**/a" * 200, "a/" * 100, False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_two_stars_may_stand_for_no_folder(glob, name, holds):
    facts = Facts("a", None, "agent", "edit", resource=f"file:{name}", kind="file", name=name)
    for text in (f'matches(resource.name, "{glob}")', f'matches(resource.id, "file:{glob}")'):
        assert compile_condition(text)(facts) is holds


@pytest.mark.parametrize("ignores_case", ["false", "true"])
@pytest.mark.parametrize(
    "when",
    [
        'resource.id == "file:./etc/Keys"',
        '"/etc/Keys" == resource.name',
        'resource.name in ["a", "etc//Keys"]',
        'matches(resource.name, "/etc/*")',
        'matches(resource.name, "etc\\\\K*")',
        'matches(resource.id, "file:./etc/")',
        'matches(resource.id, "*:**/etc/")',
    ],
)
def test_a_path_in_a_rule_is_spelt_as_in_a_request(denies, when, ignores_case):
    policy = POLICY.replace(
        "invoice: {ignore_case: true}", f"file: {{ignore_case: {ignores_case}}}"
    )
    resources = ("file:etc/Keys", "file:/etc/Keys", "file:etcetera/Keys", "doc:etc/Keys")
    assert [denies({"when": when}, each, policy=policy) for each in resources] == [1, 1, 0, 0]


@pytest.mark.parametrize(
    "when",
    [
        *(
            f'matches(resource.name, "{glob}")'
            for glob in ("/*", "*/", "*/../*", "src/../*", "*//*")
        ),
        '"/src" in resource.name',
        'resource.name == ""',
    ],
)
def test_a_rule_against_an_odd_spelling_does_not_stop_every_path(denies, when):
    assert not denies({"when": when}, "file:src/a.py")


@pytest.mark.parametrize(
    "when", [f'matches(resource.name, "{glob}")' for glob in (".*/", "**/.*/", "/.*")]
)
def test_a_glob_of_hidden_folders(denies, when):
    assert [denies({"when": when}, f"file:{name}/config") for name in (".git", "git")] == [1, 0]


@pytest.mark.parametrize("glob", ["**/a.py", "./*.py", "/a.py", "**/*.py"])
def test_an_owner_of_paths_has_those_at_the_root(glob):
    kinds = json.dumps({"file": {"owner": {"./docs/": "writer", glob: "coder"}}})
    text = POLICY.replace('{invoice: {ignore_case: true}, "*": {}}', kinds).replace("RULE", "")
    policy = loader.parse(text, "rightofway.yaml")
    owners = [policy.owner_of(f"file:{name}") for name in ("a.py", "docs/x/a.py", "docs.md")]
    assert owners == ["coder", "writer", None]
