"""Threads and tasks share commits, and a locked store delays neither reads nor cancellations."""

import asyncio
import os
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import anyio
import pytest

from rightofway.engine import commit_queue
from rightofway.engine.jobs import Job
from rightofway.store import open_store
from rightofway.store.base import WHOLE_WORLD
from support.serving import POLICY, payment


@pytest.fixture
def row(open_row):
    return open_row(POLICY)


@pytest.fixture
def locked(store):
    """While its block runs, another connection keeps every writer out."""

    @contextmanager
    def lock():
        with closing(open_store(store)) as other, other.transaction([WHOLE_WORLD]) as tx:
            tx.row("SELECT 1")
            yield

    return lock


@pytest.fixture
def groups(row, monkeypatch):
    """The size of each group. A group waits for the one ahead however long that takes."""
    monkeypatch.setattr(commit_queue, "_PATIENCE_SECONDS", 60)
    row.engine._writes = commit_queue.CommitQueue(is_concurrent=False)
    sizes = []
    row.engine.on_group = sizes.append
    return sizes


def pay(key, amount="10", **more):
    return {**payment(key, amount, **more), "agent": "billing"}


def until(is_so):
    while not is_so():
        time.sleep(0.002)


def waiting(row):
    queue = row.engine._writes
    return queue._waiting.qsize() + queue._is_gathering


def status(row, key):
    decision = row.agent("billing").status(key)
    return decision.rule if decision.status == "error" else decision.status


def test_a_lone_caller_commits_on_its_own_thread(row):
    threads = set()
    row.engine.on_group = lambda size: threads.add(threading.current_thread())
    assert {row.submit(pay(key)).status for key in "abc"} == {"granted"}
    assert threads == {threading.current_thread()}


def test_threads_that_arrive_during_a_commit_share_the_next(row, locked, groups):
    with ThreadPoolExecutor(16) as pool, locked():
        sent = [pool.submit(row.submit, pay("first"))]
        until(lambda: groups)
        sent += [pool.submit(row.submit, pay(f"key-{n}")) for n in range(15)]
        until(lambda: waiting(row) == 15)
    assert [each.result().id for each in sent[1:]] == [f"billing:key-{n}" for n in range(15)]
    assert groups == [1, 15]


def test_tasks_share_commits_and_leave_the_default_executor_free(row, locked, groups):
    class Unused(ThreadPoolExecutor):
        def submit(self, *args):
            pytest.fail("The default executor was used.")

    async def main():
        asyncio.get_running_loop().set_default_executor(Unused())
        with locked():
            sent = [asyncio.create_task(row.submit_async(pay(f"key-{n}"))) for n in range(40)]
            while not groups or groups[0] + waiting(row) < 40:
                await asyncio.sleep(0.002)
        return await asyncio.gather(*sent)

    assert {each.status for each in asyncio.run(main())} == {"granted"}
    assert sum(groups) == 40 and len(groups) <= 2


def test_racing_threads_of_two_handles_start_each_invoice_once(open_row, cli, store):
    rows = [open_row(POLICY), open_row(POLICY)]

    def race(number):
        row, started = rows[number % 2], []
        for invoice in range(12):
            key = f"{number % 3}-{invoice}"
            told = row.submit(pay(key, "1", resource=f"invoice:{'x' * (invoice + 1)}", begin=True))
            if told.status == "started":
                started.append(invoice)
                row.submit({"op": "finish", "agent": "billing", "key": key, "outcome": "done"})
        return started

    with ThreadPoolExecutor(12) as pool:
        started = Counter(each for own in pool.map(race, range(12)) for each in own)
    assert started == dict.fromkeys(range(12), 1)
    balance = rows[0].agent("billing").balance("operating")
    assert (balance.spent, balance.held) == ("12.00", "0.00")
    assert cli("log", "verify", "--store", store).exit_code == 0


def test_a_group_sees_the_claim_and_the_instruction_that_it_made(row):
    act = {"op": "act", "agent": "billing", "action": "void"}
    sent = [
        {"op": "claim", "agent": "treasury", "instance": "one", "resources": ["invoice:a"]},
        {**act, "key": "a", "resource": "invoice:a"},
        {"op": "instruct", "person": "dana", "key": "i", "to": ["*"]},
        {**act, "key": "b", "resource": "invoice:b"},
    ]
    told = row.engine.submit_many([Job(each) for each in sent])
    assert [each.status for each in told] == ["granted", "lost", "granted", "pending"]


def test_a_signal_takes_back_only_its_own_request(row, locked, groups):
    def interrupt():
        until(lambda: waiting(row) == 2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    with ThreadPoolExecutor(3) as pool, locked():
        others = [pool.submit(row.submit, pay("a"))]
        until(lambda: groups)
        others.append(pool.submit(row.submit, pay("b")))
        pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            row.submit(pay("c"))
    assert [each.result().status for each in others] == ["granted"] * 2
    assert row.submit(pay("d")).status == "granted"
    assert status(row, "c") == "not_found"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It forks.")
def test_a_forked_child_sends_nothing_that_its_parent_had_queued(row, groups):
    with ThreadPoolExecutor(1) as pool, row.engine._writes._turns[0]:
        queued = pool.submit(row.submit, pay("parent", begin=True))
        until(lambda: waiting(row) == 1)
        if not (child := os.fork()):
            try:
                signal.alarm(60)
                os._exit(asyncio.run(row.submit_async(pay("child"))).status != "granted")
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        assert status(row, "parent") == "not_found"
    assert queued.result().status == "started"


def test_reads_go_on_while_a_write_waits_for_the_lock(row, open_row, locked, groups):
    row.submit(pay("a"))
    with ThreadPoolExecutor(1) as pool, locked():
        write = pool.submit(row.submit, pay("b"))
        until(lambda: len(groups) == 2)
        for reader in (row, open_row(POLICY)):
            billing = reader.agent("billing")
            assert (status(reader, "a"), billing.balance("operating").held) == ("granted", "10.00")
            assert billing.inbox().status == billing.claims().status == "ok"
            assert reader.submit(pay("c", dry_run=True)).status == "granted"
            assert asyncio.run(billing.aio.status("a")).status == "granted"
            assert list(reader.log(id="billing:a"))
        assert not write.done()


def test_a_read_applies_a_deadline_that_is_due_or_times_out_waiting_to(row, locked):
    row.submit(pay("a", ttl="0.001s"))
    time.sleep(0.002)
    with locked(), pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(row.agent("billing").aio.status("a"), 0.01))
    assert status(row, "a") == "expired"


def test_a_request_that_times_out_unsent_is_never_sent(row, locked):
    async def main():
        sent = [row.submit_async(pay(key, begin=True)) for key in "abc"]
        sent = [asyncio.wait_for(each, 0.01) for each in sent]
        return await asyncio.gather(*sent, return_exceptions=True)

    with locked():
        assert [type(each) for each in asyncio.run(main())] == [TimeoutError] * 3
    assert row.submit(pay("d")).status == "granted"
    assert [status(row, key) for key in "abc"] == ["not_found"] * 3


def test_an_outcome_is_stored_though_its_task_is_cancelled_and_the_loop_rests(row, locked):
    row.submit(pay("a", begin=True))
    turns = []

    async def finish():
        with anyio.move_on_after(0.01):
            await row.agent("billing").aio.finish("a", outcome="done")

    async def main():
        loop = asyncio.get_running_loop()
        call_soon = loop.call_soon
        loop.call_soon = lambda *args, **more: turns.append(1) or call_soon(*args, **more)
        with locked():
            finishing = asyncio.create_task(finish())
            await asyncio.sleep(0.4)
            assert not finishing.done()
        await finishing

    asyncio.run(main())
    assert status(row, "a") == "done"
    assert len(turns) < 50
