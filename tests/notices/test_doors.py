import json
import os
import signal
import subprocess
import sys
import time

import pytest

from rightofway.engine import monitor
from rightofway.notices import deliveries
from rightofway.notices.sender import Sender
from support import COMMAND, run_cli
from support.receiving import PATIENCE_SECONDS
from support.serving import Served

ACT = {"op": "act", "agent": "bot", "key": "a", "action": "ship", "resource": "order:1"}
on_sqlite = pytest.mark.parametrize("backend", ["sqlite"])


def until_sent(row):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while deliveries.listed(row.engine, finished=False, limit=1):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_command_ends_before_its_receiver_answers(open_row, store, policy, receiver, tmp_path):
    row = open_row(policy())
    receiver.answering.clear()
    ran = run_cli("submit", "--store", store, cwd=tmp_path, input=json.dumps(ACT))
    assert (json.loads(ran.stdout)["status"], ran.stderr) == ("pending", "")
    first = receiver.next()
    receiver.statuses = [503]
    receiver.answering.set()
    assert receiver.next().headers["webhook-id"] == first.headers["webhook-id"]
    until_sent(row)


@on_sqlite
def test_a_plain_program_sends_through_one_courier_that_then_ends(open_row, policy, receiver, ask):
    row = open_row(policy())
    ask(row)
    courier = row.engine.notifier._process
    ask(row, "b")
    assert row.engine.notifier._process is courier
    until_sent(row)
    row.close()
    assert (courier.wait(PATIENCE_SECONDS), len(receiver.received)) == (0, 2)


@on_sqlite
@pytest.mark.parametrize("lack", ["secret", "extra"])
def test_what_one_process_cannot_send_waits_for_another(
    open_row, store, policy, receiver, ask, cli, monkeypatch, caplog, lack
):
    row = open_row(policy())
    with monkeypatch.context() as lacking:
        if lack == "secret":
            lacking.delenv("HOOK")
        else:
            lacking.setitem(sys.modules, "standardwebhooks", None)
        cure = "HOOK is not set" if lack == "secret" else 'pip install ".[notify]"'
        ask(row), ask(row, "b")
        assert caplog.text.count(cure) == 1
        assert cli("watch", "--once", "--store", store).exit_code == 1
        assert cure in cli("notices", "--store", store).stdout
    assert [n.attempts for n in deliveries.listed(row.engine, finished=False, limit=9)] == [0, 0]
    assert cli("watch", "--once", "--store", store).exit_code == 0
    assert len(receiver.received) == 2


def test_a_server_sends_notices_and_reminders_unasked(open_row, policy, receiver):
    row = open_row(policy("dana=env:HOOK", timeout="1s", then="wait"))
    with Served(row, public_url="https://row.example") as served:
        served.agent("bot").submit(ACT)
        while (event := receiver.next().json)["type"] != "review.reminder":
            assert event["type"] == "review.opened"
        page = served.http().get(event["data"]["link"].removeprefix("https://row.example"))
    assert page.status_code == 200 and "order:1" in page.text
    assert row.agent("bot").status(key="a").status == "pending"


@on_sqlite
def test_a_killed_watchs_notice_is_sent_by_the_next(
    open_row, store, policy, receiver, ask, tmp_path, monkeypatch
):
    monkeypatch.setenv("RIGHTOFWAY_COURIER", "off")
    row = open_row(policy())
    ask(row)
    receiver.answering.clear()
    with subprocess.Popen([*COMMAND, "watch", "--store", store], cwd=tmp_path) as watch:
        first = receiver.next()
        os.kill(watch.pid, signal.SIGKILL)
    receiver.answering.set()
    row.engine.store.simulated_now = monitor.now(row.engine) + deliveries.LEASE
    Sender(row.engine).flush()
    assert receiver.next().headers["webhook-id"] == first.headers["webhook-id"]


def test_a_test_notice_reports_on_each_target(write_policy, policy, receiver, cli):
    write_policy(policy("env:HOOK", "env:CHAT", "env:NOT_SET"))
    ran = cli("notices", "test", "--json")
    states = {each["target"]: each["state"] for each in map(json.loads, ran.stdout.splitlines())}
    assert states == {"env:HOOK": "sent", "env:CHAT": "sent", "env:NOT_SET": "failed"}
    assert (ran.exit_code, len(receiver.received)) == (1, 2)
    assert "Did you mean 'approvals'" in cli("notices", "test", "aprovals").stderr
