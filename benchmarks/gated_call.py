"""A call that waits for a person, is approved and resumes, against LangGraph's interrupt."""

from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import rightofway
from harness import Ratio, rates, workspace


class State(TypedDict, total=False):
    invoice: int
    result: str


def amend_node(state: State) -> State:
    assert interrupt(state["invoice"]) == "approved"
    return {"result": "amended"}


def measure() -> list[Ratio]:
    with (
        workspace() as folder,
        rightofway.open(folder) as row,
        SqliteSaver.from_conn_string(str(folder / "graph.db")) as saver,
    ):
        builder = StateGraph(State).add_node(amend_node).add_edge(START, "amend_node")
        graph, dana = builder.compile(checkpointer=saver), row.person("dana")

        @row.agent("invoice-agent").action(
            "amend", resource="invoice:{invoice}", key="amend-{invoice}", fails_on=()
        )
        def amend(invoice: int) -> str:
            return "amended"

        def ours(number: int) -> None:
            try:
                amend(number)
            except rightofway.Pending as pending:
                dana.approve(pending.decision.id, review=pending.decision.review.id)
            assert amend(number) == "amended"

        def theirs(number: int) -> None:
            config = {"configurable": {"thread_id": str(number)}}
            graph.invoke({"invoice": number}, config)
            assert graph.invoke(Command(resume="approved"), config)["result"] == "amended"

        work, peer = "a gated call, approved and resumed", "LangGraph's interrupt on SQLite"
        return [Ratio(work, peer, *rates(ours, theirs, seconds=0.3))]
