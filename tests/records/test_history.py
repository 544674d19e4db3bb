"""A growing field takes space in proportion to its changes, and nothing of it is lost."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rightofway
from rightofway.audit.replay import replay
from rightofway.handlers.records import patches
from rightofway.policy import loader

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    customer: {notes: append, tags: union, summary: text, limit: review}
"""
ID = "customer:1"


def note(n):
    return f"{n * 7919 % 1000:03} é called about the invoice, and about the one before it" * 2


GROWN = {
    "notes": lambda n: [note(each) for each in range(n)],
    "tags": lambda n: sorted(note(each) for each in range(n)),
    "summary": lambda n: "\n".join([f"{n} calls", *map(note, range(n))]),
}


@pytest.fixture
def row(write_policy, store):
    with rightofway.open(write_policy(POLICY), store=store) as opened:
        yield opened


def stored(row):
    columns = {"log": "body", "tickets": "body", "record_versions": "value"}
    with row.engine.store.reading() as reader:
        return "".join(
            r[0] for t, c in columns.items() for r in reader.rows(f"SELECT {c} FROM {t}")
        )


@pytest.mark.parametrize("name", GROWN)
def test_space_follows_the_changes_and_every_revision_reads_back(row, name):
    agent, grown, sizes = row.agent("a"), GROWN[name], {}
    for n in range(1, 101):
        agent.update(ID, {name: grown(n)}, base=n - 1, key=str(n))
        sizes[n] = len(stored(row)) if n in (10, 100) else None
    assert sizes[100] < 12 * sizes[10]
    assert all(agent.get(ID, revision=n).values == {name: grown(n)} for n in range(1, 101))

    again = agent.update(ID, {name: grown(50)}, base=49, key="50")
    assert (again.replayed, again.values) == (True, {name: grown(50)})
    assert agent.status(key="50").values == {name: grown(50)}
    assert agent.update(ID, {name: grown(51)}, base=49, key="50").disputed == ["set"]


def test_abridged_updates_are_reviewed_replayed_and_erased(row, write_policy):
    agent, dana, notes = row.agent("a"), row.person("dana"), GROWN["notes"]
    agent.update(ID, {"notes": notes(20)}, base=0)
    agent.update(ID, {"notes": notes(21)}, base=1, key="k")
    waiting = agent.update(ID, {"notes": [*notes(20), "late"], "limit": 5}, base=1)
    assert dana.approve(waiting.id, review=waiting.review.id).values == {
        "limit": 5,
        "notes": [*notes(21), "late"],
    }

    with replay(row.engine, row.engine.policy) as replayed:
        assert replayed.changed == 0
    other = write_policy(POLICY.replace("append", "union"), "other.yaml", with_store=False)
    with replay(row.engine, loader.load(other)) as replayed:
        changed = next(replayed.changes).requests[1]
    assert changed.was[0].values == {"notes": notes(21)}
    assert changed.would_be[0].values == {"notes": sorted(notes(21))}

    assert dana.submit({"op": "erase", "resource": ID}).status == "ok"
    assert "invoice" not in stored(row)
    again = agent.update(ID, {"notes": notes(21)}, base=1, key="k")
    assert (again.replayed, again.values) == (True, None)


PIECES = st.lists(st.sampled_from(["a,", "a long piece of text,", "é. ", "\\n", "x" * 40]))


@given(PIECES, PIECES, PIECES)
def test_a_patch_gives_back_the_new_text(start, old, new):
    before, after = ("".join([*start, *each, "z" * 200, *each]) for each in (old, new))
    patch = patches.make(before, after)
    assert patch is None or patches.apply(before, patch) == after
