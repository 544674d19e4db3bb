"""`store copy` and `store backup`, from and to each back end."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import count

import pytest

import rightofway
from rightofway.engine import activation
from rightofway.engine.simulation import Simulation
from rightofway.store import open_store, transfer
from rightofway.values.errors import StoreError
from rightofway.workbench.cases import load_cases, orders
from support import CASES


@pytest.fixture(params=["sqlite", "postgres"])
def backend(request):
    return request.param


@pytest.fixture
def target(backend, request, tmp_path):
    """A new store on the other back end."""
    if backend == "sqlite":
        return request.getfixturevalue("cluster").new_store()
    return str(tmp_path / "target.db")


def contents(store):
    with store.reading() as reader:
        return {
            table.name: sorted(reader.rows(f"SELECT * FROM {table.name}"), key=repr)
            for table in transfer.tables()
        }


def pay_until_stopped(row, pay, stop, under_way):
    started = []
    with suppress(StoreError):
        for number in count():
            if row.submit(pay(number, amount="0.01", begin=True)).status == "started":
                started.append(number)
            if number == 5:
                under_way.set()
            if stop.is_set():
                break
    return started


@pytest.mark.parametrize("path", sorted(CASES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_table_arrives_as_it_was(path, store, target, monkeypatch):
    monkeypatch.setattr(transfer, "_PAGE", 2)
    case = max(load_cases(path), key=lambda case: len(case.steps))
    with (
        Simulation(case.policy, open_store(store)) as expected,
        closing(open_store(target)) as copy,
    ):
        for step in next(orders(case)):
            expected.submit(step.request)
        transfer.move(expected.store, copy)
        assert contents(copy) == contents(expected.store)


def test_a_moved_store_goes_on_where_the_old_one_stopped(
    cli, open_row, write_policy, store, target, pay, checked_log
):
    old = open_row("payables")
    first = old.submit(pay(1, begin=True))
    old.submit(pay(2))
    report = json.loads(cli("store", "copy", store, target, "--json").output)
    assert checked_log(target) == checked_log(store)
    assert report["head"] == checked_log(store)[-1].hash.hex()

    for stale in (old, open_row("payables")):
        with pytest.raises(StoreError, match="has moved to"):
            stale.submit(pay(2, begin=True))
    assert old.person("dana").balance("operating").held == "20.00"
    with rightofway.open(write_policy("payables"), store=target) as new:
        again = new.submit(pay(1, begin=True))
        assert (again.status, again.provider_key) == ("running", first.provider_key)
        assert [new.submit(pay(each, begin=True)).status for each in (2, 3)] == ["started"] * 2
    assert len(checked_log(target)) == 5


def test_nothing_that_an_agent_started_during_a_move_is_missed(
    cli, open_row, write_policy, store, target, pay
):
    stop, under_way = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        paying = pool.submit(pay_until_stopped, open_row("payables"), pay, stop, under_way)
        under_way.wait()
        moved = cli("store", "copy", target, "--store", store)
        stop.set()
    assert moved.exit_code == 0
    with rightofway.open(write_policy("payables"), store=target) as new:
        assert {new.submit(pay(each, amount="0.01")).status for each in paying.result()} == {
            "running"
        }


def test_a_store_moves_only_once_and_only_to_an_empty_one(
    cli, open_row, write_policy, store, target, tmp_path, pay
):
    row = open_row("payables")
    rightofway.open(write_policy("payables"), store=target, create=True).close()
    for used in (target, store):
        refused = cli("store", "copy", store, used)
        assert (refused.exit_code, "is not empty" in refused.output) == (2, True)
    assert row.submit(pay(1)).status == "granted"
    assert cli("store", "copy", store, tmp_path / "first.db").exit_code == 0
    for command, name in (("copy", "second.db"), ("backup", "backup.db")):
        assert "has moved to" in cli("store", command, store, tmp_path / name).output


def test_a_move_that_fails_leaves_the_old_store_running(
    cli, open_row, store, target, pay, checked_log
):
    row = open_row("payables")
    with closing(open_store(target)) as broken, broken.transaction() as tx:
        tx.run("ALTER TABLE accounts DROP COLUMN currency")
    assert cli("store", "copy", store, target).exit_code == 2
    assert row.submit(pay(1)).status == "granted"
    assert checked_log(target) == []


def test_a_move_that_is_killed_can_be_run_again(
    cli, open_row, store, target, fork, pay, checked_log
):
    row = open_row("payables")

    def die_while_copying():
        transfer._rows = lambda *args: os.kill(os.getpid(), signal.SIGKILL)
        transfer.move(open_store(store), open_store(target))

    fork(die_while_copying).process.join()
    with pytest.raises(StoreError, match="has moved to"):
        row.submit(pay(1))
    assert cli("store", "copy", store, target).exit_code == 0
    assert checked_log(target) == checked_log(store)


def test_a_backup_is_one_instant_of_a_store_in_use(
    cli, open_row, write_policy, store, tmp_path, pay, checked_log, monkeypatch
):
    row, rows, numbers = open_row("payables"), transfer._rows, count(1)

    def pay_before_each_table(reader, table):
        assert row.submit(pay(next(numbers))).status == "granted"
        return rows(reader, table)

    row.submit(pay(0))
    monkeypatch.setattr(transfer, "_rows", pay_before_each_table)
    path = tmp_path / "backups" / "monday.db"
    assert cli("store", "backup", path, "--store", store).exit_code == 0
    assert list(path.parent.iterdir()) == [path]
    assert checked_log(str(path)) == checked_log(store)[:2]
    with rightofway.open(write_policy("payables"), store=path) as restored:
        assert restored.person("dana").balance("operating").held == "10.00"
    assert "already exists" in cli("store", "backup", store, path).output


@pytest.mark.parametrize("command", ["copy", "backup"])
def test_a_mistyped_source_is_not_taken_for_an_empty_store(cli, no_store, tmp_path, command):
    refused = cli("store", command, no_store, "new.db")
    assert (refused.exit_code, "There is no store" in refused.output) == (2, True)
    assert list(tmp_path.iterdir()) == []


def test_a_backup_can_be_restored_again_and_again(cli, open_row, store, target, pay, checked_log):
    open_row("payables").submit(pay(1, begin=True))
    assert cli("store", "backup", store, "monday.db").exit_code == 0
    for each in (target, "second.db"):
        assert cli("store", "restore", "monday.db", each).exit_code == 0
        assert checked_log(each) == checked_log(store)
    assert "is not empty" in cli("store", "restore", "monday.db", target).output
    assert "no empty store" in cli("store", "restore", "monday.db", "rightofway.yaml").output
    assert "is one file" in cli("store", "backup", store, "backups/").output


def test_verifying_a_mistyped_store_makes_none(cli, no_store):
    assert "There is no store" in cli("log", "verify", "--store", no_store).output
    with pytest.raises(StoreError, match="There is no store"):
        open_store(no_store, create=False)


def test_a_finished_move_is_not_made_again_when_its_target_has_gone(cli, open_row, store, tmp_path):
    open_row("payables")
    assert cli("store", "copy", store, "volume/store.db").exit_code == 0
    (tmp_path / "volume").rename(tmp_path / "unmounted")
    assert "does not know what was paid" in cli("store", "copy", store, "volume/store.db").output
    assert not (tmp_path / "volume").exists()


def test_reading_a_backup_changes_nothing(cli, open_row, store, target, pay, tmp_path):
    row = open_row("payables")
    row.submit(pay(1, ttl="0.001s"))
    assert cli("store", "backup", store, "backups/monday.db").exit_code == 0
    path = tmp_path / "backups" / "monday.db"
    before = path.read_bytes()
    for command in (["log"], ["log", "verify"], ["report"], ["inbox"], ["balance"]):
        assert cli(*command, "--store", path).exit_code == 0
    for command in ("check", "notices", "token list", "store backup again.db"):
        assert cli("--store", path, *command.split()).exit_code == 0
    assert cli("store", "restore", path, target).exit_code == 0
    assert (list(path.parent.iterdir()), path.read_bytes()) == ([path], before)


@pytest.mark.parametrize("is_named", [False, True])
@pytest.mark.parametrize(
    "command", ["log", "inbox", "notices", "token list", "cancel a:k", "submit"]
)
def test_another_projects_policy_is_not_offered_to_a_named_store(
    cli, open_row, store, tmp_path, monkeypatch, command, is_named
):
    row, elsewhere = open_row("payables"), tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.chdir(elsewhere)
    (elsewhere / "rightofway.yaml").write_text(
        "policy_version: 99\nladder: [{id: ask, queue: conflicts, timeout_minutes: 30}]\n"
        "changes: [{version: 99, date: 2030-01-01, approved_by: lee, reason: Ours.}]"
    )
    if is_named:
        monkeypatch.setenv("RIGHTOFWAY_STORE", str(elsewhere / "own.db"))
    with rightofway.open(create=True) as own:
        own.agent("bot").claim("task:1")
    ran = cli("--store", store, *command.split())
    assert ("with --policy" in ran.output) is (command in ("cancel a:k", "submit"))
    assert activation.current(row.engine.store).policy.version == row.engine.policy.version != 99


def test_a_write_to_a_store_that_was_moved_by_hand_is_kept(cli, open_row, store, checked_log):
    open_row("payables")
    cli("store", "backup", store, "moved.db")
    assert (
        cli("report", "--mark-reviewed", "--person", "dana", "--store", "moved.db").exit_code == 0
    )
    assert len(checked_log("moved.db")) == len(checked_log(store)) + 1
