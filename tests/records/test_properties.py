from itertools import count

from hypothesis import given
from hypothesis import strategies as st

import rightofway
from rightofway.values.json_values import canonical
from support.records import caller, seen

BASE = {"tier": "a", "phone": "a", "tags": ["a", "b"], "visits": 1, "risk": 1, "status": "lead"}
LETTER = st.sampled_from("abc")
CHOSEN = {
    **dict.fromkeys(("tier", "name", "phone", "plan", "credit"), st.none() | LETTER),
    **dict.fromkeys(("risk", "due"), st.none() | st.integers(0, 3)),
    "status": st.sampled_from(["frozen", "active", "lead", None]),
}
COMBINED = {"tags": st.none() | st.lists(LETTER), "visits": st.none() | st.integers(-2, 3)}
WRITER = st.sampled_from(["audit", "help", "help2", "help3", "promo", "dana"])
SEEN = st.just({}) | st.builds(seen, st.integers(1, 3), st.sampled_from("xy"))
VALUES = st.fixed_dictionaries({}, optional=CHOSEN | COMBINED)
NUMBERS = count()


def start(desk):
    desk.resource = f"customer:{next(NUMBERS)}"
    desk.update("help", 0, BASE, **seen(1, "x"))


def settled(values, disputed):
    """The value that stands in a tie is the first comer's."""
    return {name: value for name, value in values.items() if name not in disputed}, disputed


@given(st.lists(st.tuples(WRITER, VALUES, SEEN), min_size=2, max_size=5), st.data())
def test_arrival_order_changes_no_value(desk, updates, data):
    results = []
    for order in (updates, updates[::-1], data.draw(st.permutations(updates))):
        start(desk)
        for who, values, observed in order:
            assert desk.update(who, 1, values, **observed).status not in ("error", "denied")
        results.append(settled((record := desk.get()).values, record.disputed))
    assert results[0] == results[1] == results[2]


@given(st.lists(st.tuples(WRITER, VALUES, SEEN), max_size=5))
def test_a_merge_with_no_store_gives_what_a_store_does(desk, updates):
    desk.resource = f"customer:{next(NUMBERS)}"
    sent = [desk.update(who, 0, values, **observed) for who, values, observed in updates]
    merged = rightofway.Rules(desk.row.engine.policy).merge(
        "customer", {}, [{**caller(who), "set": values, **more} for who, values, more in updates]
    )
    record = desk.get()
    assert (merged.values, merged.disputed) == (record.values, record.disputed)
    assert [each.fields for each in merged.decisions] == [desk.status(d).fields for d in sent]


UPDATE = st.tuples(
    WRITER | st.just("intern"),
    st.integers(0, 3),
    st.fixed_dictionaries({}, optional=CHOSEN),
    SEEN,
    st.booleans(),
)
ANSWER = st.tuples(st.sampled_from(["approve", "approve", "reject", "cancel"]), st.integers(0, 9))


@given(st.lists(UPDATE | ANSWER, min_size=4, max_size=14))
def test_every_value_sent_is_current_in_history_or_in_the_shadow(desk, steps):
    start(desk)
    sent, decisions = set(), []
    for step in steps:
        waiting = [now for each in decisions if (now := desk.status(each)).status == "pending"]
        assert all(each.review for each in waiting)
        tied = {n for d in waiting for n, f in d.fields.items() if f.rule == "escalate"}
        assert set(desk.get().disputed) <= tied
        if len(step) > 2:
            who, behind, values, observed, atomic = step
            base = max(desk.get().revision - behind, 0)
            decisions.append(desk.update(who, base, values, atomic=atomic, **observed))
            assert decisions[-1].status not in ("error", "denied")
            sent |= {(name, canonical(value)) for name, value in values.items()}
        elif waiting:
            assert desk.answer(step[0], waiting[step[1] % len(waiting)]).status != "error"

    record = desk.get(after="3d")
    assert (record.disputed, desk.reviews()) == ([], [])
    kept = {(name, canonical(e["value"])) for name, own in record.shadow.items() for e in own}
    for revision in range(record.revision + 1):
        values = desk.get(revision=revision).values
        kept |= {(name, canonical(values.get(name))) for name in CHOSEN}
    assert sent <= kept
    assert values == record.values
