import json

import pytest

import rightofway
from rightofway.store import log, open_store

DRAFT = """\
policy_version: 3
draft: yes   # for now
scope:
  people: {dana: admin, lee: approver, sam: viewer}
  agents: {boss: lead, "hand-*": worker}
ladder:
  - {id: human, when: action.source == "human"}
  - {id: seniority, order: [lead, worker]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    main: {currency: USD, writer: hand-1, approval_above: never}
"""
PAY = {"op": "act", "agent": "hand-1", "key": "k", "action": "pay", "resource": "invoice:1"}
PAY |= {"account": "main", "amount": 5}


@pytest.fixture
def run(cli, write_policy, store):
    write_policy(DRAFT)
    return lambda *args, **more: cli(*args, "--store", store, **more)


def read_the_policy(conflict):
    """The answer, from the policy's text and not from the engine."""
    a, b = (
        (side.get("person") != "sam", "person" in side, side.get("agent") == "boss")
        for side in (conflict["a"], conflict["b"])
    )
    return "a" if a > b else "b" if b > a else "review"


def asked(run, person):
    return json.loads(run("signoff", "--person", person, "--json").stdout)["conflicts"]


def sign(run, person):
    answers = ",".join(map(read_the_policy, asked(run, person)))
    return run("signoff", "--person", person, "--answers", answers)


def entries(store, type):
    opened = open_store(store)
    try:
        return [json.loads(entry.body) for entry in log.stream(opened) if entry.type == type]
    finally:
        opened.close()


def test_everyone_gets_the_same_ten_with_no_answers(run):
    ten = asked(run, "dana")
    assert len({json.dumps(each) for each in ten}) == 10
    assert ten == asked(run, "lee")
    assert {tuple(each) for each in ten} == {("a", "b")}
    assert set(map(read_the_policy, ten)) == {"a", "b", "review"}
    assert "seniority" not in run("signoff", "--show").stdout


def test_three_people_sign_off_and_finalizing_logs_it(run, store, tmp_path):
    for person in ("dana", "lee", "lee"):
        assert sign(run, person).exit_code == 0
    assert run("signoff", "--status").exit_code == 1
    assert "signed off by dana, lee and sam" in sign(run, "sam").stdout
    assert entries(store, "policy") == []

    assert "signed off by dana, lee and sam" in run("policy", "finalize", "--person", "lee").stdout
    assert (tmp_path / "rightofway.yaml").read_text() == DRAFT.replace("yes", "false")
    (entry,) = entries(store, "policy")
    assert (entry["draft"], entry["signed_off"], entry["by"]) == (False, True, "lee")
    assert run("signoff", "--status").exit_code == 0
    assert run("log", "verify").exit_code == 0


def test_a_mismatch_is_an_ambiguity_and_a_second_try_is_another_draw(run):
    ten = asked(run, "lee")
    answers = ["Both", *map(read_the_policy, ten[1:])]
    ran = run("signoff", "--person", "lee", input="what\n" + "\n".join(answers) + "\n")
    assert ran.exit_code == 1
    assert ran.stdout.count("Ambiguity:") == 1
    assert "lee matched the engine on 9 of 10." in ran.stdout
    assert asked(run, "lee") != ten
    assert sign(run, "lee").exit_code == 0
    standing = json.loads(run("signoff", "--status", "--json").stdout)
    assert standing["signed_off_by"] == ["lee"]
    assert [each["readings"] for each in standing["ambiguities"]] == [{"lee": "both"}]


def test_an_edit_voids_answers_and_a_comment_does_not(run, write_policy):
    sign(run, "dana")
    write_policy("# A comment.\n" + DRAFT)
    assert "1 of 3" in run("signoff", "--status").stdout
    write_policy(DRAFT.replace("[lead, worker]", "[worker, lead]"))
    assert "0 of 3" in run("signoff", "--status").stdout


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["--person", "boss"], "The people are: dana, lee, sam."),
        (["--person", "lee", "--answers", "a,b"], "There are 10 conflicts, and 2 answers."),
        (["--person", "lee", "--answers", "a,c"], "'c' is not an answer."),
        (["--person", "lee"], "Nothing was recorded"),
    ],
)
def test_bad_input_records_nothing(run, store, args, said):
    ran = run("signoff", *args, input="a\n")
    assert ran.exit_code == 2
    assert said in ran.stderr
    assert entries(store, "signoff") == []


def test_a_finalized_draft_keeps_its_version_and_moves_money(run, store, tmp_path):
    with rightofway.open(tmp_path / "rightofway.yaml", store=store) as row:
        assert row.submit(PAY).rule == "draft"
        assert "not signed off" in run("policy", "finalize").stdout
        paid = row.submit(PAY)
    assert (paid.status, paid.policy_version) == ("granted", 3)
    assert "was final already" in run("policy", "finalize").stdout
    assert [(e["draft"], e["signed_off"]) for e in entries(store, "policy")] == [
        (True, False),
        (False, False),
    ]


@pytest.mark.parametrize(("version", "said"), [(2, "needs an entry"), (4, "already has version 4")])
def test_a_draft_that_the_store_refuses_stays_a_draft(run, store, write_policy, version, said):
    other = write_policy(DRAFT.replace("version: 3", f"version: {version}"), "other.yaml")
    rightofway.open(other, store=store).close()
    ran = run("policy", "finalize")
    assert ran.exit_code == 2
    assert said in ran.stderr
    assert (other.parent / "rightofway.yaml").read_text() == DRAFT


def test_finalizing_keeps_a_windows_file_as_it_was_saved(run, tmp_path):
    saved = ("\ufeff" + DRAFT).replace("\n", "\r\n").encode()
    (tmp_path / "rightofway.yaml").write_bytes(saved)
    assert run("policy", "finalize").exit_code == 0
    assert (tmp_path / "rightofway.yaml").read_bytes() == saved.replace(b"yes", b"false")


def test_the_smallest_policy_still_has_ten(cli, write_policy):
    write_policy("policy_version: 1\nladder: [{id: ask, queue: q, timeout_minutes: 1}]\n")
    assert len({json.dumps(each) for each in asked(cli, "dana")}) == 10
