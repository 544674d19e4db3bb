from itertools import permutations
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Overwrite

import rightofway
from rightofway.integrations.langgraph import MergeReducer, Record

POLICY = """
policy_version: 1
scope:
  agents: {audit: compliance, promo: sales, upsell: sales}
ladder:
  - {id: role_seniority, order: [compliance, sales]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  records:
    customer: {notes: append, visits: sum, tier: ladder, limit: review}
"""
START_WITH = {"customer": {"values": {"notes": ["new"], "visits": 3, "tier": "free"}}}
THREAD = {"configurable": {"thread_id": "a"}}


@pytest.fixture
def builder(write_policy):
    rules = rightofway.load_policy(write_policy(POLICY))

    class State(TypedDict):
        customer: Annotated[Record, MergeReducer(rules, "customer")]

    def build(*nodes):
        graph = StateGraph(State)
        for place, node in enumerate(nodes):
            graph.add_node(f"node{place}", node).add_edge(START, f"node{place}")
        return graph

    return build


def visit(agent, tier, **more):
    def node(state):
        values = dict(state["customer"]["values"])
        values["notes"] = [*values["notes"], agent]
        values.update(visits=values["visits"] + 1, tier=tier, **more)
        return {"customer": {"agent": agent, "set": values}}

    return node


@pytest.mark.parametrize("are_subgraphs", [False, True])
@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_branches_neither_raise_nor_duplicate(builder, order, are_subgraphs):
    nodes = [visit("audit", "blocked"), visit("promo", "gold"), visit("upsell", "plus")]
    if are_subgraphs:
        nodes = [builder(node).compile() for node in nodes]
    record = builder(*(nodes[n] for n in order)).compile().invoke(START_WITH)["customer"]
    assert sorted(record["values"].pop("notes")) == ["audit", "new", "promo", "upsell"]
    assert record["values"] == {"visits": 6, "tier": "blocked"}
    assert {lost["value"] for lost in record["shadow"]["tier"]} == {"gold", "plus"}
    assert record["disputed"] == []


def test_a_tie_stays_disputed_until_a_later_step_writes_the_field(builder):
    graph = builder(visit("promo", "gold"), visit("upsell", "plus"))
    graph.add_node("later", visit("audit", "basic")).add_edge("node0", "later")
    graph = graph.compile(InMemorySaver(), interrupt_before=["later"])
    tied = graph.invoke(START_WITH, THREAD)["customer"]
    assert (tied["disputed"], tied["unwritten"][0]["set"]["tier"]) == (["tier"], "plus")
    record = graph.invoke(None, THREAD)["customer"]
    assert (record["disputed"], record["values"]["tier"]) == ([], "basic")
    assert record["values"]["visits"] == 6


def test_what_may_not_be_written_is_kept(builder):
    graph = builder(visit("stranger", "gold"), visit("promo", "free", limit=9)).compile()
    record = graph.invoke(START_WITH)["customer"]
    assert [each["status"] for each in record["unwritten"]] == ["denied", "pending"]
    assert "limit" not in record["values"] and record["values"]["tier"] == "free"


def test_a_change_needs_an_author_or_an_overwrite(builder):
    graph = builder(visit("promo", "gold")).compile(InMemorySaver())
    graph.invoke(START_WITH, THREAD)
    with pytest.raises(ValueError, match="changed by nobody"):
        graph.invoke(START_WITH, THREAD)
    with pytest.raises(ValueError, match="cannot be written to `customer`"):
        builder(lambda state: {"customer": {"tier": "gold"}}).compile().invoke(START_WITH)
    other = {"configurable": {"thread_id": "b"}}
    graph.invoke(START_WITH, other)
    again = graph.invoke({"customer": Overwrite(START_WITH["customer"])}, other)
    assert again["customer"]["values"]["visits"] == 4
