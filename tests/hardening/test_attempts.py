"""An attempt is settled truly, whatever else its process gets up to."""

import subprocess
import sys
import textwrap
import threading

import pytest

import rightofway
from rightofway.api.renewals import Renewal
from support.serving import Served

POLICY = """
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
"""
PRELUDE = """
import asyncio, os, sys, threading, rightofway
agent = rightofway.open().agent("worker")
guard = agent.action("send", key="k", resource="job:1", fails_on=())
"""


@pytest.fixture
def run_script(write_policy):
    def run(script):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        folder = write_policy(POLICY).parent
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
        return done.stdout.split()

    return run


@pytest.mark.skipif(sys.platform == "win32", reason="It has no fork.")
def test_a_forked_child_does_not_report_for_its_parent(run_script):
    script = """
        @guard
        def send():
            if not (child := os.fork()):
                sys.exit()
            os.waitpid(child, 0)
            return agent.status("k").status
        print(send())
    """
    assert run_script(script) == ["running"]


def test_an_async_call_that_outlives_the_main_thread_is_settled(run_script):
    script = """
        has_begun = threading.Event()
        @guard
        async def send():
            has_begun.set()
            threading.main_thread().join()
            return "sent"
        def work():
            print(asyncio.run(send()), agent.status("k").status)
        threading.Thread(target=work).start()
        has_begun.wait()
    """
    assert run_script(script) == ["sent", "done"]


def test_a_renewal_that_raises_does_not_end_the_heartbeat():
    errors, renewed = [KeyError()], threading.Event()

    def renew():
        if errors:
            raise errors.pop()
        renewed.set()
        return False

    Renewal(1000, renew).start()
    assert renewed.wait(60)


def test_an_on_lost_that_blocks_holds_up_no_other_lease(open_row):
    row = open_row(POLICY)
    told, is_over, renewed = threading.Event(), threading.Event(), threading.Event()
    claim = row.agent("worker").claim("job:1", on_lost=lambda _: (told.set(), is_over.wait()))
    with pytest.raises(rightofway.LeaseLost), claim:
        row.person("dana").release("job:1")
        assert told.wait(60)
        Renewal(1000, renewed.set).start()
        went_on = renewed.wait(60)
        is_over.set()
    assert went_on


def test_spend_checks_fails_on_before_it_holds_anything(simulate):
    with pytest.raises(TypeError, match="fails_on"):
        simulate(POLICY).agent("worker").spend("models", up_to=1, fails_on=[KeyError])


def test_history_shows_an_agent_none_of_its_rivals_values(simulate):
    row = simulate(POLICY)
    row.agent("first").act("send", "job:1", key="k", params={"iban": "DE-first"})
    second = row.agent("second")
    second.act("void", "job:1", key="k", params={"iban": "DE-second"})
    seen = repr(second.history("job:1").entries)
    assert "DE-second" in seen and "DE-first" not in seen
    assert "DE-first" in repr(row.person("dana").history("job:1").entries)


def test_a_url_with_an_accent_in_its_path_gets_a_plain_error(open_row):
    with Served(open_row(POLICY)) as served, pytest.raises(rightofway.StoreError, match="URL"):
        rightofway.connect(f"{served.url}/café", token="any")
