"""`memory trust --learn` proposes policy text from what people confirmed or contradicted."""

from decimal import Decimal
from pathlib import Path

import pytest

import rightofway
from rightofway.audit.track_records import propose

HEAD = """\
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
"""
SLOTS = '    slots: {gate: one, time: one, "tag.*": many}\n'


def policy(more=""):
    return f"{HEAD}merge:\n  memory:\n{SLOTS}{more}"


def judge(row, slot, samples, **right):
    for number in range(samples):
        for writer, count in right.items():
            row.agent(writer).remember(f"f{number}", slot, "true" if number < count else "false")
        row.person("dana").remember(f"f{number}", slot, "true")


def learn(row):
    return propose(row.engine, row.engine.policy)


def test_competence_goes_by_slot_and_few_samples_change_nothing(simulate):
    row = simulate(policy("    writers: {poor: {authority: 0.9, competence: ['*']}}\n"))
    judge(row, "gate", 20, good=20, poor=4)
    judge(row, "time", 20, good=5)
    judge(row, "tag.x", 2, lucky=2)
    writers = learn(row).writers
    assert (writers["good"].authority, writers["good"].competence) == (Decimal("0.83"), ["gate"])
    assert (writers["good"].samples, writers["good"].confirmed) == (40, 25)
    assert writers["poor"].competence == ["time", "tag.*"]
    assert "lucky" not in writers


def test_only_a_writer_s_own_last_word_before_a_person_s_counts(simulate):
    row = simulate(policy("    writers: {'a': {authority: 0.2}, b: {authority: 0.2}}\n"))
    a, b, dana = row.agent("a"), row.agent("b"), row.person("dana")
    for value in (1, 1, 1, 2):
        a.remember("f", "gate", value)
    b.remember("f", "gate", 2, relayed=True)
    dana.remember("f", "gate", 2)
    b.remember("f", "gate", 2)
    for tag in "xyz":
        a.remember("f", "tag.a", tag)
    dana.remember("f", "tag.a", "x", retract=True)
    writers = learn(row).writers
    assert [(each.confirmed, each.samples) for each in writers.values()] == [(1, 2), (0, 0)]


@pytest.mark.parametrize(("line", "hearsay"), [(0.5, 0.3), (0.05, 0), (0.95, 0.3), (0.75, 0.7)])
def test_the_proposal_loads_wherever_the_line_is(simulate, tmp_path, line, hearsay):
    settings = f"    first_party: {line}\n    out_of_domain: {hearsay}\n"
    row = simulate(policy(settings))
    judge(row, "gate", 12, no=0, **{f"w{right}": right for right in range(3, 13)})
    (tmp_path / "new.yaml").write_text(HEAD + learn(row).policy_text + SLOTS + settings)
    assert len(rightofway.load_policy(tmp_path / "new.yaml").policy.spec.merge.memory.writers) == 11


def test_the_command_prints_sample_sizes_and_changes_nothing(cli, store):
    cli("init", "--template", "memory")
    with rightofway.open(store=store, create=True) as row:
        judge(row, "diet", 8, chef=8)
        before = list(row.log()), Path("rightofway.yaml").read_text()
        printed = cli("memory", "trust", "--learn", "--store", store).stdout
        assert '# confirmed: "diet" 8 of 8\n      "chef": {authority: 0.67' in printed
        assert (list(row.log()), Path("rightofway.yaml").read_text()) == before


def test_an_agent_that_has_left_the_scope_is_not_proposed(simulate, tmp_path):
    row = simulate(policy())
    judge(row, "gate", 6, stays=6, left=6)
    (tmp_path / "new.yaml").write_text(policy() + "scope: {agents: {stays: helper}}\n")
    narrower = rightofway.load_policy(tmp_path / "new.yaml").policy
    assert list(propose(row.engine, narrower).writers) == ["stays"]
