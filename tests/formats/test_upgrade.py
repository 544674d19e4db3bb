"""A release's store, on either back end, is upgraded with its work unfinished."""

import base64
import json
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from rightofway.access.tokens import Tokens
from rightofway.audit import chain
from rightofway.engine import activation, archival
from rightofway.engine.simulation import Simulation
from rightofway.store import open_store, schema
from rightofway.values.amounts import finest
from rightofway.values.json_values import decode
from rightofway.workbench.cases import matches
from support import open_work, outcome, workload
from support.open_work import payment
from support.released import RELEASED, connect, contents, kept, put_back, without_wording

# Opens a store once a line arrives, and is killed after the first statement that has some words.
OPENER = """
import os, signal, sys
from rightofway.store import open_store, schema

location, words = sys.argv[1:]
migrate = schema.migrate

def migrate_until_killed(tx, *rest):
    if "?schema=" not in location:
        # A small cache spills uncommitted pages to the disk, as a large store's migration does.
        tx.run("PRAGMA cache_size=1")
    run = tx.run

    def run_and_die(sql, args=()):
        run(sql, args)
        if words in sql:
            tx.row("SELECT 1")
            os.kill(os.getpid(), signal.SIGKILL)

    tx.run = run_and_die
    migrate(tx, *rest)

schema.migrate = migrate_until_killed
print(flush=True)
input()
store = open_store(location, create=False)
if words == "COMMIT":
    os.kill(os.getpid(), signal.SIGKILL)
store.close()
"""
KILLED_AFTER = ["ADD COLUMN", "RENAME COLUMN", "SET audience", "UPDATE marks", "SET format"]


def open_in_processes(location, count=1, killed_after="nothing at all"):
    """Returns the exit status of each."""
    command = [sys.executable, "-c", OPENER, location, killed_after]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen(command, **pipes) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        process.communicate()
    return [process.returncode for process in processes]


@pytest.fixture(params=RELEASED)
def known(request, backend, no_store):
    """What the release said of the store that is now at `no_store`."""
    put_back(request.param, no_store)
    return json.loads(kept(f"format-{request.param}-open.json"))[backend]


@pytest.fixture
def engine(known, no_store, tmp_path):
    store = open_store(no_store, create=False)
    if "archive" in known:
        (tmp_path / "archive.gz").write_bytes(base64.b64decode(known["archive"]))
        archival.attach(store, tmp_path / "archive.gz")
    with Simulation(activation.current(store).policy, store, known["now"]) as simulation:
        yield simulation
        assert chain.verify(store).ok


@pytest.fixture
def first_format(no_store):
    put_back(1, no_store)
    return no_store


def test_it_gives_the_same_answers_and_goes_on(engine, known):
    for question, answer in zip(known["asked"], known["answers"], strict=True):
        assert matches(without_wording(decode(answer)), engine.submit(question).to_dict()), question
    for state, secret in known["tokens"].items():
        assert Tokens(engine).find(secret).state == state
    workload.Workload(engine, seed=2, versions=False).run(50)


def test_it_pays_nothing_again(engine):
    balance = {"op": "balance", "person": "dana", "account": "till"}
    before = engine.submit(balance)
    assert (before.spent, before.held) == ("110.00", "5390.00")
    for name, rule in [
        ("done", "already_done"),
        *[(n, "in_progress") for n in ("unknown", "running")],
    ]:
        assert engine.submit(payment(name)).status == name
        assert outcome(engine.submit(payment(name, key="new"))) == ("lost", rule)
    assert engine.submit(payment("done")).result == "receipt"
    assert engine.submit(payment("asked")).status == "pending"
    assert engine.submit(balance) == before


def test_its_open_work_can_be_finished(engine):
    def send(op, **request):
        return engine.submit({"op": op, **request})

    reviews = send("inbox", person="dana").reviews
    assert {"invoice:asked", "invoice:unknown"} <= {review.resource for review in reviews}
    assert "payer:granted" in [each.id for each in send("inbox", agent="payer").ready]
    assert send("approve", person="dana", id="payer:asked").status == "granted"
    for name in ("asked", "granted"):
        begun = [send("begin", agent="payer", key=name).status for _ in range(2)]
        assert begun == ["started", "running"]
    for name in ("asked", "granted", "running", "unknown"):
        assert send("finish", agent="payer", key=name, outcome="done").status == "done"
    balance = send("balance", person="dana", account="till")
    assert (balance.spent, balance.held) == ("5500.00", "0.00")
    assert send("claim", agent="bank", instance="1", resources=["file:kept/a"]).status == "lost"
    assert send("book", agent="bank", key="same", **open_work.SLOT).status == "lost"


def test_the_log_and_the_waiting_notices_are_not_touched(first_format):
    before = contents(first_format)
    open_store(first_format).close()
    after = contents(first_format)
    assert any("waiting" in row for row in before["outbox"][1])
    assert (after["log"], after["outbox"]) == (before["log"], before["outbox"])


def assert_migrated_once(location):
    """A second pass over the payments would double what each resource has been paid."""
    with closing(open_store(location)) as store, store.reading() as reader:
        assert schema.identify(reader, location)[1] == schema.FORMAT
        (marks,) = reader.row("SELECT body FROM marks WHERE resource = 'invoice:done'")
    assert decode(marks)["paid:pay:USD"][0] == finest(11000, 2)
    with closing(open_store(location)) as store:
        assert chain.verify(store).ok


def test_a_kill_in_mid_migration_loses_nothing(first_format):
    before = contents(first_format)
    for words in KILLED_AFTER:
        assert open_in_processes(first_format, killed_after=words) == [-signal.SIGKILL]
        assert contents(first_format) == before, words
    assert open_in_processes(first_format, killed_after="COMMIT") == [-signal.SIGKILL]
    assert contents(first_format).keys() > before.keys()
    assert_migrated_once(first_format)


def test_processes_that_open_it_at_once_migrate_it_once(first_format):
    assert open_in_processes(first_format, count=3) == [0, 0, 0]
    assert_migrated_once(first_format)


def test_a_process_of_the_first_release_that_still_runs_is_stopped(first_format):
    # That release reads this before each write, and refuses to go on unless it is null.
    standing = "SELECT moved_to FROM store"
    with connect(first_format) as running:
        assert running.execute(standing).fetchall() == [(None,)]
        open_store(first_format).close()
        assert "upgrade rightofway" in running.execute(standing).fetchall()[0][0]
