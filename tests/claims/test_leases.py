"""The Python API, on the real clock."""

import asyncio
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import rightofway
from rightofway.api import leases
from support import outcome
from support.serving import Served


@pytest.fixture
def quick_beats(monkeypatch):
    monkeypatch.setattr(leases, "_LONGEST_RENEWAL", 60_000)


def held(row):
    return [each["resource"] for each in row.person("dana").claims().claims]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_claim_is_a_decision(row):
    claim = row.agent("coder").claim("task:1", ["task:2"], ttl="1m")
    assert isinstance(claim, rightofway.Decision) and outcome(claim) == ("granted", "unopposed")
    assert pickle.loads(pickle.dumps(claim)).to_dict() == claim.to_dict()
    assert row.agent("coder").release([]).status == "error"
    assert row.agent("coder").release().resources == ["task:1", "task:2"]


def test_a_block_holds_and_then_releases_even_if_it_raises(row):
    with pytest.raises(ZeroDivisionError), row.agent("coder").claim("file:src/**") as lease:
        lease.check()
        with pytest.raises(rightofway.Lost) as refused, row.agent("other").claim("file:src/a.py"):
            pass
        assert refused.value.decision.rivals[0].agent == "coder"
        raise ZeroDivisionError
    assert held(row) == []


def test_an_inner_block_leaves_the_outer_ones_claim(row):
    agent = row.agent("coder")
    with agent.claim("task:1"):
        with agent.claim("task:1", "task:2"):
            pass
        assert held(row) == ["task:1"]
    assert held(row) == []


@pytest.mark.parametrize("outer_is_shared", [True, False])
def test_a_shared_block_does_not_weaken_an_exclusive_one(row, outer_is_shared):
    agent = row.agent("coder")
    with (
        agent.claim("task:1", shared=outer_is_shared, ttl="1h") as outer,
        agent.claim("task:1", shared=not outer_is_shared) as inner,
    ):
        outer.check()
        assert outer.token == inner.token
        assert row.agent("other").claim("task:1", shared=True).status == "lost"


def test_a_persons_block_frees_nobody_elses_claim(row):
    row.agent("coder").claim("task:1", shared=True)
    with row.person("dana").claim("task:1", shared=True):
        pass
    assert held(row) == ["task:1"]


def test_a_block_renews_its_claim(row, quick_beats):
    with row.agent("coder").claim("task:1", ttl="6s") as lease:
        first = lease.expires
        until(lambda: lease.expires != first)
        assert row.person("dana").claims().claims[0]["expires"] != first


@pytest.mark.parametrize("how", ["preempted", "released"])
def test_its_holder_is_told_of_a_lost_lease_which_is_not_taken_back(row, quick_beats, how):
    told = []
    claim = row.agent("coder").claim("deploy:prod", on_lost=told.append)
    with pytest.raises(rightofway.LeaseLost), claim as lease:
        assert not lease.lost
        if how == "preempted":
            row.agent("oncall").claim("deploy:prod")
        else:
            row.person("dana").release("deploy:prod")
        until(lambda: told)
        assert lease.lost
    assert told[0].rule == ("held" if how == "preempted" else "lease_lost")
    assert held(row) == ["deploy:prod"] * (how == "preempted")


def test_a_loss_that_no_beat_saw_is_raised_at_the_end(row):
    with pytest.raises(rightofway.LeaseLost), row.agent("coder").claim("task:1"):
        row.person("dana").release("task:1")


def test_threads_of_one_handle_take_turns(row):
    agent, inside = row.agent("coder"), threading.Lock()

    def work(_):
        with agent.claim("task:1", wait="2m") as lease:
            assert inside.acquire(blocking=False)
            time.sleep(0.002)
            inside.release()
            return lease.token

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(work, range(12)))) == 12


@pytest.mark.parametrize("form", ["plain", "aio"])
def test_tasks_take_turns_without_stopping_the_loop(row, form):
    agent = row.agent("coder") if form == "plain" else row.agent("coder").aio
    seen = []

    async def work(number):
        async with agent.claim("task:1", wait="2m"):
            seen.append(number)
            await asyncio.sleep(0.01)
            seen.append(number)

    async def main():
        await asyncio.gather(*map(work, range(3)))

    asyncio.run(main())
    assert seen[::2] == seen[1::2] and len(seen) == 6


def test_in_a_coroutine_both_forms_give_a_decision(row):
    async def main():
        agent = row.agent("coder")
        awaited = await asyncio.create_task(agent.aio.claim("task:1"))
        return awaited.status, agent.claim("task:2", wait="1s").status

    assert asyncio.run(main()) == ("granted", "granted")


def test_a_waiter_that_gives_up_or_is_cancelled_leaves_the_queue(row):
    row.agent("other").claim("task:1")
    agent, dana = row.agent("coder"), row.person("dana")
    assert outcome(agent.claim("task:1", wait="50ms")) == ("lost", "held")
    assert dana.claims().waiting is None

    async def main():
        task = asyncio.create_task(agent.aio.claim("task:1", wait="2m"))
        await asyncio.to_thread(until, lambda: dana.claims().waiting)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())
    assert dana.claims().waiting is None


def test_waiting_for_a_review(row):
    dana = row.person("dana")
    with ThreadPoolExecutor(1) as pool:
        claim = pool.submit(row.agent("coder").claim, "vault:1", wait="2m")
        until(lambda: dana.inbox().reviews)
        [review] = dana.inbox().reviews
        dana.approve(review.requests[0].id, review=review.id)
        assert claim.result().status == "granted"


def test_a_deadlock_of_two_blocks_lets_the_senior_finish(row):
    both_hold = threading.Barrier(2)

    def work(name, first, second):
        agent = row.agent(name)
        try:
            with agent.claim(first):
                both_hold.wait()
                with agent.claim(second, wait="2m"):
                    return "finished"
        except rightofway.Lost as lost:
            return lost.decision.rule

    with ThreadPoolExecutor(2) as pool:
        ends = pool.map(work, ["coder", "oncall"], ["task:1", "task:2"], ["task:2", "task:1"])
        assert list(ends) == ["deadlock", "finished"]


def test_a_block_works_over_http(row):
    with Served(row) as served:
        with served.agent("coder").claim("file:src", wait="2m") as lease:
            lease.check()
            assert outcome(served.agent("other").claim("file:src/a.py")) == ("lost", "held")
        assert served.agent("other").claims().claims == []
