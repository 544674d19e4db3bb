import gzip
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import rightofway
from rightofway.engine import archival
from rightofway.engine.simulation import START
from rightofway.values.times import DAY

POLICY = """
policy_version: 1
scope:
  resources:
    invoice: {actions: {pay: {money: true}}}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money:
  accounts:
    till: {currency: USD, writer: clerk, opening_balance: 100000, approval_above: 1000}
"""
ARCHIVE = ("store", "archive", "--before", "2200-01-01")
# Runs the command, and kills the process just after its Nth sync of the archive.
KILLED = """
import os, signal, sys
from rightofway.cli.main import main
left, sync = int(sys.argv.pop(1)), os.fsync
def dying(descriptor):
    global left
    sync(descriptor)
    left -= 1
    if not left:
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = dying
main()
"""


class Office:
    def __init__(self, row, folder, store):
        self.row, self.folder, self.store, self.paid = row, folder, str(store), []

        @row.agent("clerk").action(
            "pay", resource="invoice:{n}", key="{n}", account="till", amount=5, fails_on=()
        )
        def pay(n, memo="a private memo"):
            self.paid.append(n)
            return f"receipt-{n}"

        self.pay = pay

    def run(self, *args, program=("-m", "rightofway"), status=0):
        command = [sys.executable, *program, *args, "--store", self.store]
        ran = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        assert ran.returncode == status and "Traceback" not in ran.stderr, ran
        return ran.stdout + ran.stderr

    def archive(self):
        return json.loads(self.run(*ARCHIVE, "--json"))

    def entries(self, *filters):
        found = map(json.loads, self.run("log", "--json", *filters).splitlines())
        return [each for each in found if each["type"] != "archive"]


@pytest.fixture
def office(tmp_path, store):
    (tmp_path / "rightofway.yaml").write_text(POLICY)
    with rightofway.open(tmp_path, store=store) as row:
        office = Office(row, tmp_path, store)
        for n in range(120):
            office.pay(n)
        yield office


def test_readers_of_the_log_say_the_same_after_an_archive(office):
    office.row.agent("clerk").act("pay", "invoice:big", key="big", account="till", amount=5000)
    reads = [("history", "invoice:7"), ("log", "--resource", "invoice:9", "-n", "1")]
    before = [office.entries(), *(office.run(*read) for read in reads)]
    moved = office.archive()
    assert (moved["entries"], moved["requests"]) == (240, 120)
    assert b"receipt-7" in gzip.decompress(Path(moved["files"][0]).read_bytes())
    assert [office.entries(), *(office.run(*read) for read in reads)] == before
    assert office.entries("-n", "100") == before[0][-99:]
    assert moved["files"][0] in office.run("log", "verify")
    assert not json.loads(office.run("explain", "clerk:7", "--json"))["erased"]
    assert moved["files"][0] in office.run("store", "backup", "backup.db")


def test_no_job_runs_again_even_with_the_file_gone(office):
    file = Path(office.archive()["files"][0])
    moved = file.rename(office.folder / "cold.gz")
    with pytest.raises(rightofway.ResultNotKept, match="archived"):
        office.pay(7)
    with pytest.raises(rightofway.RightOfWayError, match="differs"):
        office.pay(7, memo="another")
    again = office.row.agent("clerk").act("pay", "invoice:7", key="new", account="till", amount=5)
    assert again.status != "granted"
    assert office.pay(500) == "receipt-500"
    assert str(file) in office.run("log", "verify", status=1)
    assert str(file) in office.run("history", "invoice:7", status=2)
    office.run("store", "attach", str(moved))
    office.run("store", "unarchive")
    assert office.pay(7) == "receipt-7"
    assert office.paid.count(7) == 1
    office.run("log", "verify")


def test_an_altered_archive_fails_verification(office):
    file = Path(office.archive()["files"][0])
    packed = bytearray(file.read_bytes())
    packed[-20] ^= 1
    file.write_bytes(packed)
    assert "altered" in office.run("log", "verify", status=1)


def test_erase_says_that_it_cannot_reach_an_archive(office):
    (file,) = office.archive()["files"]
    office.pay(500)

    def erase(resource):
        return office.row.submit({"op": "erase", "person": "dana", "resource": resource})

    assert file in erase("invoice:7").message
    assert erase("invoice:500").status == "ok"
    office.run("store", "unarchive")
    assert erase("invoice:7").status == "ok"
    office.archive()
    office.run("log", "verify")


@pytest.mark.parametrize("syncs", [1, 3, 4])
def test_a_kill_in_the_middle_loses_nothing(office, syncs):
    before = office.entries()
    office.run(str(syncs), *ARCHIVE, program=("-c", KILLED), status=-signal.SIGKILL)
    erased = office.row.submit({"op": "erase", "person": "dana", "resource": "invoice:119"})
    assert erased.rule == "wrong_state"
    assert office.entries() == before
    office.archive()
    files = json.loads(office.run("log", "verify", "--json"))["archives"]
    assert sum(gzip.decompress(Path(file).read_bytes()).count(b"\n") for file in files) == 360
    office.run("store", "unarchive")
    assert [office.pay(n) for n in range(120)] == [f"receipt-{n}" for n in range(120)]
    assert len(office.paid) == 120


@pytest.mark.parametrize("syncs", [1, 3])
def test_a_copy_of_the_store_leaves_an_archive_under_way_alone(office, syncs):
    office.run(str(syncs), *ARCHIVE, "--to", "old.gz", program=("-c", KILLED), status=-9)
    written = (office.folder / "old.gz").read_bytes()
    office.run("store", "backup", "monday.db")
    office.store = "drill.db"
    office.run("store", "restore", "monday.db")
    office.run("store", "unarchive")
    office.run("log", "verify")
    assert (office.folder / "old.gz").read_bytes() == written


def pay_on(row, day, number):
    row.engine.store.simulated_now = START + day * DAY
    clerk, terms = row.agent("clerk"), {"account": "till", "amount": 5, "params": {"memo": "x"}}
    started = clerk.act("pay", f"invoice:{number}", key=str(number), begin=True, **terms)
    assert clerk.finish(id=started.id, outcome="done").status == "done"


@pytest.mark.parametrize(("leap", "archived"), [(3650, 8), (390, 2)])
def test_a_leap_of_the_clock_hides_nothing_from_erase(simulate, tmp_path, leap, archived):
    row = simulate(POLICY)
    for number, day in enumerate([0, leap, 1, 2, 400]):
        pay_on(row, day, number)
    moved = archival.archive(row.engine.store, START + 370 * DAY, tmp_path / "old.gz")
    assert moved.entries == archived
    erased = row.submit({"op": "erase", "person": "dana", "resource": "invoice:3"})
    assert "old.gz" in erased.message
