"""Only winning values reach a wrapped LangGraph store."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.store.base import GetOp, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore

from rightofway import Denied, InvalidValueError, Refused
from rightofway.integrations.langgraph import RefereedStore

POLICY = """\
policy_version: 1
scope:
  agents: {intern: {mode: confirm}, "*": assistant}
  people: {root: admin, dana: approver}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
merge:
  memory:
    slots: {diet: one, city: one, "notes/*": one, languages: many}
    writers: {user: {authority: 1, competence: ["*"]}}
"""
USERS, ADA = [("users", "{subject}")], ("users", "ada")


@pytest.fixture(params=["memory", "sqlite"])
def inner(request, tmp_path):
    if request.param == "memory":
        yield InMemoryStore()
        return
    with SqliteStore.from_conn_string(str(tmp_path / "items.db")) as store:
        store.setup()
        yield store


@pytest.fixture
def row(simulate):
    return simulate(POLICY)


@pytest.fixture
def user(row, inner):
    return RefereedStore(inner, row.agent("user"), USERS)


def found(store, prefix=("users",), **query):
    return {item.key: item.value for item in store.search(prefix, **query)}


def test_a_loser_neither_overwrites_nor_deletes(row, inner, user):
    gossip, fish = user.as_writer(row.agent("gossip")), {"is": "fish", "sure": 0.1, "n": [1, 2.0]}
    user.put(ADA, "diet", fish)
    gossip.put(ADA, "diet", {"is": "meat"})
    gossip.delete(ADA, "diet")
    assert found(inner) == found(gossip, filter={"is": "fish"}) == {"diet": fish}
    user.delete(ADA, "diet")
    assert found(inner) == {} and user.get(ADA, "diet") is None


def test_a_batch_keeps_its_order_and_other_namespaces_pass_through(inner, user):
    inner.put(ADA, "old", {"n": 0})
    ops = [PutOp(ADA, "diet", {"n": 1}), GetOp(ADA, "old"), PutOp(ADA, "diet", {"n": 2})]
    results = user.batch([*ops, PutOp(("cache",), "any", {"n": 3}), SearchOp(("none",))])
    assert (results[0], results[1].value, results[4]) == (None, {"n": 0}, [])
    assert found(user, ()) == {"old": {"n": 0}, "diet": {"n": 2}, "any": {"n": 3}}
    with pytest.raises(Denied, match="no memory slot"):
        user.put(ADA, "deit", {})


def test_odd_keys_stay_apart(user):
    keys = ["a/b", "a%2Fb", " a", "a", "caf\u00e9", "cafe\u0301", "a\nb"]
    for key in keys:
        user.put((*ADA, "notes"), key, {"key": key})
    assert found(user, ADA) == {key: {"key": key} for key in keys}


@pytest.mark.parametrize("prefix", [ADA, ("users",)])
def test_an_approval_reaches_the_store(row, inner, prefix):
    decisions = []
    intern = RefereedStore(inner, row.agent("intern"), USERS, on_decision=decisions.append)
    intern.put(ADA, "city", {"is": "Oslo"})
    assert found(intern, prefix) == {}
    assert row.person("dana").approve(decisions[0].id).status == "done"
    assert found(intern, prefix) == found(inner) == {"city": {"is": "Oslo"}}


@pytest.mark.parametrize("prefix", [ADA, ()])
def test_an_expired_value_leaves_the_store(row, inner, user, prefix):
    user.put(ADA, "city", {"is": "Oslo"}, ttl=60)
    assert found(user, prefix)
    row.submit({"op": "inbox", "person": "dana", "after": "1h"})
    assert found(user, prefix) == found(inner) == {}


def test_erasing_clears_both_and_spares_others(row, inner, user):
    inner.put((*ADA, "older"), "note", {"is": "private"})
    user.put(ADA, "diet", {"is": "fish"})
    user.put(("users", "adam"), "city", {"is": "Oslo"})
    with pytest.raises(Refused):
        user.erase("ada", admin=row.agent("user"))
    assert len(found(inner)) == 3
    user.erase("ada", admin=row.person("root"))
    assert found(inner) == {"city": {"is": "Oslo"}}
    assert row.agent("user").recall("ada", "diet").history == []


@pytest.mark.parametrize("erases", [False, True])
def test_a_slow_writer_mends_what_it_put_back(row, erases):
    class Slow(InMemoryStore):
        def batch(self, ops):
            if isinstance(ops[0], PutOp) and overtakers:
                overtakers.pop()()
            return super().batch(ops)

    user = RefereedStore(inner := Slow(), row.agent("user"), USERS)
    overtakers = [lambda: user.put(ADA, "diet", {"is": "fish"})]
    if erases:
        overtakers = [lambda: user.erase("ada", admin=row.person("root"))]
    user.as_writer(row.agent("gossip")).put(ADA, "diet", {"is": "meat"})
    assert found(inner) == ({} if erases else {"diet": {"is": "fish"}})


def test_racing_writers_leave_the_winner(open_row, inner):
    row = open_row(POLICY)
    store = RefereedStore(inner, row.agent("user"), USERS)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: store.put(ADA, "diet", {"n": n}), range(60)))
    assert inner.get(ADA, "diet").value == row.agent("user").recall("ada", "diet").value


def test_search_by_meaning_and_index_are_kept(row):
    def embed(texts):
        return [[float("fish" in text), 1.0] for text in texts]

    store = RefereedStore(
        InMemoryStore(index={"dims": 2, "embed": embed}), row.agent("user"), USERS
    )
    store.put(ADA, "city", {"is": "fishguard"}, index=False)
    store.put(ADA, "diet", {"is": "fish"})
    scores = [(item.key, item.score) for item in store.search(ADA, query="fish")]
    assert scores == [("diet", pytest.approx(1)), ("city", None)]


def test_two_namespaces_of_a_subject_keep_their_slots_apart(row, inner):
    profile, notes = ("profile", "{subject}"), ("notes", "{subject}")
    with pytest.raises(InvalidValueError, match="share"):
        RefereedStore(inner, row.agent("user"), [profile, notes])
    store = RefereedStore(inner, row.agent("user"), {profile: "", notes: "notes/"})
    store.put(("profile", "ada"), "diet", {"n": 1})
    store.put(("notes", "ada"), "diet", {"n": 2})
    assert row.agent("user").recall("ada").values == {"diet": {"n": 1}, "notes/diet": {"n": 2}}


class State(TypedDict):
    diet: str


def graph_of(row, inner, listen, guess):
    store = RefereedStore(inner, row.agent("gossip"), USERS, nodes={"listen": row.agent("user")})
    graph = StateGraph(State).add_sequence([("listen", listen), ("guess", guess)])
    return graph.add_edge(START, "listen").compile(store=store)


@pytest.mark.parametrize("checkpointer", [None, True])
def test_a_node_covers_its_subgraph(row, inner, checkpointer):
    def saying(diet):
        def save(state, runtime):
            runtime.store.put(ADA, "diet", {"is": diet})

        return (
            StateGraph(State).add_node("save", save).add_edge(START, "save").compile(checkpointer)
        )

    graph = graph_of(row, inner, saying("fish"), saying("meat"))
    graph.checkpointer = InMemorySaver()
    graph.invoke({"diet": ""}, {"configurable": {"thread_id": "1"}})
    assert [each["agent"] for each in row.agent("user").recall("ada", "diet").history] == [
        "user",
        "gossip",
    ]
    assert graph.store.get(ADA, "diet").value == {"is": "fish"}


@pytest.mark.parametrize("label", ["{user_id}", "{Subject}", "user-{subject}"])
def test_a_mistyped_placeholder_is_refused(row, label):
    with pytest.raises(InvalidValueError, match="only placeholder"):
        RefereedStore(InMemoryStore(), row.agent("user"), [("users", label)])


def test_each_node_of_a_graph_writes_as_its_own_agent(row, inner):
    def listen(state, runtime):
        runtime.store.put(ADA, "diet", {"is": "fish"})

    def guess(state, runtime):
        runtime.store.put(ADA, "diet", {"is": "meat"})
        return {"diet": runtime.store.get(ADA, "diet").value["is"]}

    assert graph_of(row, inner, listen, guess).invoke({"diet": ""}) == {"diet": "fish"}


def test_an_async_graph_with_an_async_store(row, tmp_path):
    async def listen(state, runtime):
        await runtime.store.aput(ADA, "diet", {"is": "fish"})

    async def guess(state, runtime):
        await runtime.store.aput(ADA, "diet", {"is": "meat"})
        await runtime.store.adelete(ADA, "diet")
        return {"diet": (await runtime.store.asearch(ADA))[0].value["is"]}

    async def main():
        async with AsyncSqliteStore.from_conn_string(str(tmp_path / "items.db")) as inner:
            await inner.setup()
            graph = graph_of(row, inner, listen, guess)
            answer = await graph.ainvoke({"diet": ""})
            await graph.store.aerase("ada", admin=row.person("root"))
            return answer, await inner.asearch(ADA)

    assert asyncio.run(main()) == ({"diet": "fish"}, [])


def test_erasing_finds_a_subject_whichever_way_its_accents_are_written(row, inner, user):
    user.put(("users", "zo\u00eb"), "diet", {"is": "fish"})
    user.erase("zoe\u0308", admin=row.person("root"))
    assert found(inner) == {}


def test_a_slot_of_many_values_is_read_and_not_written(row, user):
    for _ in range(2):
        with pytest.raises(InvalidValueError, match="Make the slot `one`"):
            user.put(ADA, "languages", {"list": ["Tamil"]})
        row.agent("user").remember("ada", "languages", "Welsh")
    assert user.get(ADA, "languages").value == {"value": ["Welsh"]}
    row.agent("user").remember("ada", "diet", ["fish"])
    user.put(ADA, "diet", {"is": "meat"})
    assert user.get(ADA, "diet").value == {"is": "meat"}
