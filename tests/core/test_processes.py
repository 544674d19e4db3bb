"""Real processes on one real store."""

import json
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest

import rightofway
from rightofway.store.sqlite import SqliteStore
from support import run_cli

INVOICES = 120
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def race(process, killed_after):
    decisions = []
    for line in process.stdout:
        decisions.append(json.loads(line))
        if len(decisions) == killed_after:
            process.send_signal(signal.SIGKILL)
    return decisions, process.communicate()[1], process.returncode


def test_eight_processes_create_a_store_and_race_while_some_are_killed(write_policy, store):
    policy = write_policy("payables")
    racer = [sys.executable, Path(__file__).with_name("racer.py"), policy, store]
    processes = [subprocess.Popen([*racer, str(n), str(INVOICES)], **PIPES) for n in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(race, processes, [1, 4, 9, 20, None, None, None, None]))

    assert [errors for _, errors, _ in results] == [b""] * 8
    assert -signal.SIGKILL in [status for _, _, status in results]
    seen = [decision for decisions, _, _ in results for decision in decisions]
    assert {d["status"] for d in seen} <= {"started", "running", "done", "lost"}
    starts = Counter(d["resource"] for d in seen if d["status"] == "started")
    assert set(starts.values()) == {1}

    with rightofway.open(policy, store=store) as row:
        dana = row.person("dana")
        logged = [e for n in range(INVOICES) for e in dana.history(f"invoice:{n}").entries]
        books = dana.balance("operating")
    outcomes = Counter(entry["outcome"] for entry in logged)
    acknowledged = {(d["id"], d["status"]) for d in seen if not d["replayed"]}
    assert acknowledged <= {(entry["id"], entry["outcome"]) for entry in logged}
    assert outcomes["started"] == INVOICES == Decimal(books.spent) + Decimal(books.held)
    assert outcomes["done"] == Decimal(books.spent)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_handle_works_after_fork_even_once_its_parent_has_closed(open_row):
    row = open_row("payables")
    agent, context = row.agent("invoice-agent"), multiprocessing.get_context("fork")
    agent.balance("operating")
    parent_closed, statuses = context.Event(), context.SimpleQueue()

    def child():
        parent_closed.wait()
        paying = agent.act("pay", "invoice:1", key="k", account="operating", amount=1, begin=True)
        statuses.put(paying.status)

    children = [context.Process(target=child) for _ in range(3)]
    for process in children:
        process.start()
    row.close()
    parent_closed.set()
    for process in children:
        process.join()
    assert [process.exitcode for process in children] == [0, 0, 0]
    assert sorted(statuses.get() for _ in children) == ["running", "running", "started"]
    assert open_row("payables").agent("invoice-agent").status("k").status == "running"


def test_a_stopped_holder_gives_a_time_out_and_a_dead_one_frees_the_lock(tmp_path):
    path = tmp_path / "store.db"
    waiting = SqliteStore(path, lock_seconds=0.2)
    hold = (
        "import sys; from rightofway.store import open_store\n"
        "with open_store(sys.argv[1]).transaction(): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", hold, path], **PIPES) as holder:
        holder.stdout.readline()
        os.kill(holder.pid, signal.SIGSTOP)
        with pytest.raises(rightofway.StoreError, match="may be stopped"), waiting.transaction():
            pass
        threading.Timer(0.1, holder.kill).start()
        waiting.lock_seconds = 60
        with waiting.transaction() as tx:
            assert tx.head().policy_revision is None


def test_the_demo_pays_rightly_only_with_rightofway():
    ran = run_cli("demo", "--json")
    reports = [json.loads(line) for line in ran.stdout.splitlines()]
    assert (ran.returncode, ran.stderr, len(reports)) == (0, "", 4)
    assert [report["with"]["dollars"] for report in reports] == [0, 1000, 750, 882]
    assert all(report["without"]["payments"] > report["right"] for report in reports[:3])
