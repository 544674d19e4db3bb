"""The promises, over generated requests."""

import itertools
from collections import Counter
from decimal import Decimal

from hypothesis import given
from hypothesis import strategies as st

from rightofway.api.rules import Rules
from rightofway.engine.simulation import Simulation
from rightofway.policy import loader
from support import POLICIES

POLICY = loader.load(POLICIES / "payables.yaml")
CALLERS = [
    *({"agent": f"{name}-agent"} for name in ("treasury", "cash", "audit", "promo", "help")),
    {"person": "dana"},
    {"person": "lee"},
]
PAYMENT = {"op": "act", "agent": "invoice-agent", "account": "operating"}

observations = st.none() | st.fixed_dictionaries(
    {"source": st.sampled_from(["bank", "erp"]), "sequence_number": st.integers(1, 3)}
)
wishes = st.sampled_from(
    [{"op": "act", "action": "void"}, {"op": "act", "action": "freeze"}, {"op": "defer"}]
)
rivals = st.builds(
    lambda who, wish, seen: {**who, **wish, "observation": seen},
    st.sampled_from(CALLERS),
    wishes,
    observations,
) | st.builds(
    lambda seen: {**PAYMENT, "action": "pay", "amount": 10, "observation": seen}, observations
)
resources = st.sampled_from(["invoice:1", "invoice:own-1"])


def distinct(requests, resource):
    """Equals who ask for the same thing are served by arrival, so no two of these do."""
    return [
        {**request, "key": f"k{n}", "resource": resource, "params": {"n": n}}
        for n, request in enumerate(requests)
    ]


def final_states(requests):
    with Simulation(POLICY) as simulation:
        ids = sorted(simulation.submit(request).id for request in requests)
        ask = {"person": "dana"}
        states = [simulation.submit({"op": "status", "id": each, **ask}) for each in ids]
        questions = [
            (review.rule, review.queue, [party.id for party in review.requests])
            for review in simulation.submit({"op": "inbox", **ask}).reviews
        ]
        held = simulation.submit({"op": "balance", "account": "operating", **ask}).held
    return {state.id: state.status for state in states}, questions, held


@given(st.lists(rivals, min_size=2, max_size=4), resources)
def test_every_arrival_order_gives_the_same_winner_or_question(requests, resource):
    first, *others = map(final_states, itertools.permutations(distinct(requests, resource)))
    assert all(other == first for other in others)


@given(st.lists(rivals.filter(lambda r: r["op"] == "act"), min_size=1, max_size=5), resources)
def test_deciding_without_a_store_agrees_with_one(requests, resource):
    requests = distinct(requests, resource)
    states, _, _ = final_states(requests)
    for order in (requests, requests[::-1]):
        ruling = Rules(POLICY).decide(order)
        standing = [ruling.winner] if ruling.winner else ruling.tied
        assert {r["key"] for r in standing} == {
            each.partition(":")[2] for each, status in states.items() if status == ruling.status
        }
        assert len(standing) + len(ruling.losers) == len(requests)


keys = st.sampled_from("abcd")
mine = {"agent": "invoice-agent"}
steps = st.one_of(
    st.builds(
        lambda key, action, invoice, cents, begin: {
            **PAYMENT,
            "key": key,
            "action": action,
            "resource": f"invoice:{invoice}",
            "amount": Decimal(cents).scaleb(-2),
            "begin": begin,
            "ttl": "60s",
        },
        keys,
        st.sampled_from(["pay", "pay", "charge", "refund"]),
        st.integers(1, 2),
        st.sampled_from([1, 333_333, 500_001]),
        st.booleans(),
    ),
    st.builds(lambda op, key: {"op": op, "key": key, **mine}, st.sampled_from(["begin"]), keys),
    st.builds(
        lambda key, outcome, attempt, amount: {
            "op": "finish",
            "key": key,
            "outcome": outcome,
            "attempt": attempt,
            "amount": amount,
            **mine,
        },
        keys,
        st.sampled_from(["done", "done", "failed", "unknown"]),
        st.sampled_from([1, 1, 2]),
        st.sampled_from([None, None, "0.01"]),
    ),
    st.builds(
        lambda op, key: {"op": op, "id": f"invoice-agent:{key}", "person": "dana"},
        st.sampled_from(["approve", "approve", "reject", "cancel", "reverse"]),
        keys,
    ),
    st.builds(
        lambda key: {"op": "defer", "agent": "cash-agent", "key": key, "resource": "invoice:1"},
        keys,
    ),
    st.just({"op": "inbox", "person": "dana", "after": "61s"}),
)


@given(st.lists(steps, min_size=25, max_size=60))
def test_money_is_conserved_and_no_key_starts_twice(requests):
    in_doubt = set()
    with Simulation(POLICY) as simulation:
        for request in requests:
            decision = simulation.submit(request)
            if decision.status == "started":
                assert decision.id not in in_doubt or decision.action == "charge"
                in_doubt.add(decision.id)
            elif decision.status == "failed":
                in_doubt.discard(decision.id)

            states = [simulation.submit({"op": "status", "key": key, **mine}) for key in "abcd"]
            holding = [
                s for s in states if s.status in ("granted", "pending", "running", "unknown")
            ]
            paid = [s for s in states if s.status == "done" and s.rule != "reversed"]
            held, spent = (sum(Decimal(s.amount) for s in group) for group in (holding, paid))
            books = simulation.submit({"op": "balance", "account": "operating", **mine})
            assert (Decimal(books.held), Decimal(books.spent)) == (held, spent)
            assert Decimal(books.available) == 10_000 - held - spent >= 0

            begun = paid + [s for s in states if s.status in ("running", "unknown")]
            once = Counter(s.resource for s in begun if s.action != "refund")
            assert max(once.values(), default=0) <= 1
