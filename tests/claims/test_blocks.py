"""A claim or a budget is kept for as long as its block runs, and no longer."""

import asyncio
import contextlib
import gc
import itertools
import sys
import threading
import time

import pytest

from rightofway.api import renewals
from rightofway.api.handles import Agent
from rightofway.api.plans import Identity, Transport
from rightofway.api.requests import parts_of
from support.serving import one_backend

pytestmark = one_backend

BUDGET = """
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money:
  accounts:
    models: {currency: USD, metered: true, writer: coder, opening_balance: 9000, approval_above: 9}
"""


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_renewed(agent):
    """Whether any beat on the agent's store would go on, if it came now."""
    pacemaker = renewals._pacemakers.get(id(parts_of(agent)[0]))
    return pacemaker is not None and any(beat.renew() for beat in list(pacemaker.beats))


def test_a_claim_is_true_only_while_it_is_held(row):
    coder = row.agent("coder")
    assert not coder.claim("task:1", dry_run=True)
    with coder.claim("task:1") as lease:
        assert lease and not row.agent("other").claim("task:1")
    assert not lease
    assert not coder.claim("vault:1") and not coder.claim("file:secrets/a")
    unsent = coder.aio.claim("task:1")
    with pytest.raises(TypeError, match="await"):
        bool(unsent)
    assert asyncio.run(unsent)


def test_under_a_loop_a_claim_that_nobody_reads_is_sent(row):
    async def main():
        row.agent("coder").claim("task:1", wait="1m")
        _kept = row.agent("coder").claim("task:2", wait="1m")
        return len(row.person("dana").claims().claims)

    assert asyncio.run(main()) == 2


@pytest.mark.parametrize("where", ["function", "coroutine"])
def test_under_a_loop_sync_code_waits_its_turn(row, where):
    coder, other, dana = row.agent("coder"), row.agent("other", instance="a"), row.person("dana")
    other.claim("task:1")
    threading.Thread(target=lambda: (until(lambda: dana.claims().waiting), other.release())).start()

    def function():
        _kept = coder.claim("task:1", wait="2m")

    async def main():
        if where == "function":
            function()
        else:
            coder.claim("task:1", wait="2m")
        return [each["agent"] for each in dana.claims().claims]

    assert asyncio.run(main()) == ["coder"]


def test_a_lease_that_is_passed_on_to_async_with_does_not_stop_the_loop(row):
    other = row.agent("other", instance="a")
    other.claim("task:1")

    def lock():
        return row.agent("coder").claim("task:1", wait="1m")

    async def main():
        asyncio.get_running_loop().call_soon(other.release)
        async with contextlib.AsyncExitStack() as stack:
            return bool(await stack.enter_async_context(lock()))

    assert asyncio.run(main())


def test_a_blocked_store_holds_up_no_other_stores_renewals(row):
    transport, is_blocked, may_go_on = (
        parts_of(row.agent("coder"))[0],
        *(threading.Event() for _ in range(2)),
    )

    class Blocked(Transport):
        def submit(self, request):
            if request.get("renew"):
                is_blocked.set()
                may_go_on.wait()
            return transport.submit(request)

    slow = Agent(Blocked(), Identity({"agent": "other"}))
    with contextlib.ExitStack() as stack:
        stack.enter_context(slow.claim("task:1"))
        stack.callback(may_go_on.set)
        assert is_blocked.wait(60)
        with row.agent("coder").claim("task:2", ttl="6s") as lease:
            first = lease.expires
            until(lambda: lease.expires != first)


def interrupt(block, at):
    """Raises at the API's `at`th step, as a signal would. Returns the error, if it got so far."""
    steps = itertools.count()

    def trace(frame, event, argument):
        if "/rightofway/api/" not in frame.f_code.co_filename:
            return None
        # A signal is not handled between a lock's last use and its release.
        is_unlocking = event == "line" and frame.f_code.co_filename.endswith("renewals.py")
        if event != "exception" and not is_unlocking and next(steps) == at:
            raise KeyboardInterrupt
        return trace

    sys.settrace(trace)
    try:
        block()
    except KeyboardInterrupt as error:
        return error
    finally:
        sys.settrace(None)
    return None if next(steps) <= at else "absorbed"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("what", ["claim", "spend"])
def test_no_interrupt_leaves_a_block_renewed(simulate, what, is_async):
    row, kept = simulate(BUDGET), []
    for at in itertools.count():
        agent = row.agent("coder", instance=str(at))
        manager = agent.claim(f"task:{at}") if what == "claim" else agent.spend("models", up_to=1)

        def block(manager=manager):
            with manager:
                pass

        async def async_block(manager=manager):
            async with manager:
                pass

        error = interrupt((lambda: asyncio.run(async_block())) if is_async else block, at)
        # Holding these must keep nothing alive.
        kept.append((manager, error))
        assert not is_renewed(agent), at
        if error is None:
            break
    assert at > 20
    kept.clear()
    gc.collect()


def test_a_block_that_nobody_can_end_is_not_renewed(row):
    agent = row.agent("coder", instance="a")
    lease = agent.claim("task:1").__enter__()
    assert is_renewed(agent)
    del lease
    assert not is_renewed(agent)
    with agent.claim("task:1"):
        pass
    assert not agent.claims().claims


@pytest.mark.parametrize("form", ["plain", "aio"])
def test_a_block_on_a_closed_loop_is_not_renewed(row, form):
    agent = row.agent("coder")

    async def stream():
        async with (agent if form == "plain" else agent.aio).claim("task:1"):
            yield

    loop, abandoned = asyncio.new_event_loop(), stream()
    loop.run_until_complete(anext(abandoned))
    assert is_renewed(agent)
    loop.close()
    assert not is_renewed(agent)
    asyncio.run(abandoned.aclose())


def test_an_abandoned_generator_releases_its_claim(row):
    def stream():
        with row.agent("coder").claim("task:1"):
            yield

    next(stream())
    gc.collect()
    assert not row.agent("coder").claims().claims


def test_nothing_else_passes_for_a_yes(simulate):
    agent = simulate(BUDGET).agent("coder")
    unsent = agent.aio.act("mail", "doc:1", key="k")
    booked = agent.book("room:1", "2031-01-01T09:00Z", "2031-01-01T10:00Z", key="b")
    for answer in (unsent, asyncio.run(unsent), booked, agent.spend("models", up_to=1)):
        with pytest.raises(TypeError):
            bool(answer)


def test_a_block_renews_by_the_length_that_was_granted(open_row):
    agent = open_row(BUDGET + "scope: {resources: {task: {max_claim: 6s}}}").agent("coder")
    with agent.claim("task:1", ttl="30d") as lease:
        first = lease.expires
        assert lease.ttl == "6s"
        until(lambda: lease.expires != first)


@pytest.mark.parametrize(
    ("outer", "inner", "worktree"),
    [
        ("url:a/", "url:a", None),
        ("task:1", "task:1", None),
        ("file:src", "file:src/", None),
        ("task:1", "task:1", "w"),
    ],
)
def test_an_inner_block_of_another_spelling_frees_nothing(open_row, outer, inner, worktree):
    row, again = open_row(BUDGET), open_row(BUDGET)
    with row.agent("coder").claim(outer):
        with again.agent("coder").claim(inner, worktree=worktree):
            pass
        assert not row.agent("rival").claim(outer)
    assert row.agent("rival").claims().claims == []


def test_an_inner_block_in_another_worktree_is_released_in_the_end(open_row):
    coder = open_row(BUDGET).agent("coder")
    with coder.claim("file:a.py", worktree="one"), coder.claim("file:a.py", worktree="two"):
        assert len(coder.claims().claims) == 2
    assert coder.claims().claims == []
