import random
from itertools import combinations, permutations

import pytest

from rightofway.audit.replay import replay
from rightofway.state import holdings
from support import outcome

WAITING = ("pending", "held")


@pytest.mark.parametrize("arrivals", list(permutations(["b", "c", "oncall"])), ids="-".join)
def test_waiters_are_served_by_the_ladder_then_by_arrival(floor, arrivals):
    floor.claim("a", "file:src")
    for who in [*arrivals, *reversed(arrivals)]:
        assert outcome(floor.claim(who, "file:src/a.py", queue=True)) == WAITING
    served = ["a"]
    for _ in arrivals:
        floor.release(served[-1])
        [(_, holder)] = floor.held()
        served.append(holder)
    assert served[1:] == sorted(arrivals, key=lambda who: who != "oncall")


def test_a_waiter_gets_its_turn_when_a_claim_expires_and_keeps_it_by_asking(floor):
    floor.claim("a", "task:1", ttl="2s")
    waiter = floor.claim("b", "task:1", queue=True, ttl="1m")
    handed = floor.status(waiter, after="3s")
    kept = floor.claim("b", "task:1", queue=True, ttl="1m")
    assert (handed.expires, kept.expires) == ("2030-01-01T00:00:07Z", "2030-01-01T00:01:03Z")
    assert handed.token == kept.token


def test_a_dead_waiter_loses_its_turn_and_its_place(floor):
    floor.claim("a", "task:1", "task:2")
    floor.claim("dead", "task:1", queue=True)
    floor.claim("b", "task:1", queue=True)
    floor.release("a", "task:1")
    assert floor.held(resources=["task:1"], after="5s") == [("task:1", "b")]

    dead = floor.claim("dead", "task:2", "task:3", queue=True)
    assert floor.claim("c", "task:3").rivals[0].status == "pending"
    floor.claim("c", "task:3", queue=True, after="14s")
    assert floor.held(resources=["task:3"], after="1s") == [("task:3", "c")]
    assert outcome(floor.status(dead)) == ("expired", "timeout")


def test_new_readers_do_not_starve_a_writer_and_are_then_served_together(floor):
    floor.claim("a", "task:1", shared=True)
    floor.claim("writer", "task:1", queue=True)
    for who in "bc":
        assert outcome(floor.claim(who, "task:1", shared=True, queue=True)) == WAITING
    assert floor.claim("a", "task:1", shared=True).status == "granted"
    floor.release("a")
    assert floor.held() == [("task:1", "writer")]
    floor.claim("writer", "task:1", shared=True)
    assert [who for _, who in floor.held()] == ["b", "c", "writer"]


def test_leaving_the_queue_lets_those_behind_go(floor):
    floor.claim("a", "task:1")
    floor.claim("b", "task:1", "task:2", queue=True)
    floor.claim("c", "task:2", queue=True)
    assert outcome(floor.claim("b", "task:1", "task:2")) == ("lost", "held")
    assert floor.held() == [("task:1", "a"), ("task:2", "c")]


def test_a_holder_does_not_queue_behind_one_that_waits_for_it(floor):
    floor.claim("a", "task:1")
    floor.claim("b", "task:1", "task:2", queue=True)
    assert floor.claim("a", "task:2", queue=True).status == "granted"


@pytest.mark.parametrize("arrivals", list(permutations(["b", "c", "oncall"])), ids="-".join)
def test_a_deadlock_is_broken_against_the_last_on_the_ladder(floor, arrivals):
    wants = {"b": "c", "c": "oncall", "oncall": "b"}
    for who in wants:
        floor.claim(who, f"task:{who}")
    asked = {who: floor.claim(who, f"task:{wants[who]}", queue=True) for who in arrivals}
    loser = [who for who in arrivals if who != "oncall"][-1]
    states = {who: floor.status(decision) for who, decision in asked.items()}
    assert {who: outcome(state) for who, state in states.items()} == {
        who: ("lost", "deadlock") if who == loser else WAITING for who in wants
    }
    assert (states[loser].writeup.rule, states[loser].writeup.owner) == ("role_seniority", "oncall")


def test_two_readers_that_both_want_to_write_are_a_deadlock(floor):
    for who in "ab":
        floor.claim(who, "task:1", shared=True)
    first = floor.claim("a", "task:1", queue=True)
    assert outcome(floor.claim("b", "task:1", queue=True)) == ("lost", "deadlock")
    floor.release("b")
    assert floor.status(first).status == "granted"


def test_a_chain_of_waiters_is_no_deadlock(floor):
    for who in "abc":
        floor.claim(who, f"task:{who}")
    assert outcome(floor.claim("b", "task:c", queue=True)) == WAITING
    assert outcome(floor.claim("a", "task:b", queue=True)) == WAITING
    assert [each["instance"] for each in floor.send("claims", "dana").waiting] == ["b", "a"]


@pytest.mark.parametrize("seed", range(2))
def test_whatever_happens_holders_never_collide_and_every_claim_ends(floor, seed):
    draw, policy = random.Random(seed), floor.row.engine.policy
    names = ["file:a", "file:a/b.py", "file:*/*.py", "task:1", "deploy:1", "deploy:2", "vault:1"]
    sent, highest = [], {}
    for _ in range(150):
        who, some = draw.choice(["a", "b", "c", "oncall"]), draw.sample(names, draw.randint(1, 2))
        move = draw.choice(["claim"] * 5 + ["release", "free", "approve", "cancel"])
        if move == "claim" or not sent:
            flags = {name: draw.random() < 0.4 for name in ("shared", "queue")}
            sent.append((who, floor.claim(who, *some, ttl=draw.randint(1, 20), **flags)))
        elif move in ("release", "free"):
            floor.release(who if move == "release" else "dana", *some)
        else:
            author, claim = draw.choice(sent[-5:])
            floor.send(move, "dana" if move == "approve" else author, id=claim.id)
        live = floor.send("claims", "dana", after=draw.randint(0, 2)).claims
        for one, other in combinations(live, 2):
            if one["instance"] != other["instance"] and not (one["shared"] and other["shared"]):
                assert not holdings.collide(policy, one["resource"], other["resource"])
        for claim in (each for each in live if not each["shared"]):
            token, holder = highest.get(claim["resource"], (0, None))
            assert claim["token"] >= token + (holder != claim["instance"])
            highest[claim["resource"]] = (claim["token"], claim["instance"])
    floor.held(after="2d")
    assert {floor.status(claim).status for _, claim in sent}.isdisjoint({"granted", "pending"})
    with floor.row.engine.store.reading() as reader:
        assert reader.rows("SELECT resource FROM holdings") == []
    with replay(floor.row.engine, policy) as replayed:
        assert replayed.requests > 50 and replayed.changed == 0
