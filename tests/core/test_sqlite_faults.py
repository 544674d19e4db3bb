"""A store that cannot be trusted grants nothing, and says why."""

import json
import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

import rightofway
from rightofway.store.sqlite_files import refuse_network_disk
from support import COMMAND


def payment(number):
    who = {"op": "act", "agent": "invoice-agent", "key": f"k{number}", "begin": True}
    what = {"action": "pay", "resource": f"invoice:{number}", "account": "operating", "amount": 1}
    return {**who, **what}


@pytest.fixture
def policy(write_policy):
    return write_policy("payables")


@pytest.fixture
def path(policy):
    """A closed store, in which invoice 1 has begun."""
    with rightofway.open(policy) as row:
        row.submit(payment(1))
    return policy.parent / ".rightofway" / "store.db"


def run_sql(path, sql):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(sql)


DAMAGE = {
    "emptied": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:10_000]),
    "overwritten": lambda path: path.write_bytes(b"not a database" * 999),
    "zeroed": lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(200_000, b"\0")),
    "a table gone": lambda path: run_sql(path, "DROP TABLE marks"),
    "a row garbled": lambda path: run_sql(path, "UPDATE tickets SET body = '{'"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_store(policy, path, damage):
    DAMAGE[damage](path)
    for _ in range(2):
        with pytest.raises(rightofway.StoreError, match=r"damaged.*backup"):
            rightofway.open(policy).submit(payment(1))


def test_a_store_from_a_later_release(policy, path):
    run_sql(path, "UPDATE store SET format = format + 1")
    with pytest.raises(rightofway.StoreError, match="Upgrade rightofway"):
        rightofway.open(policy)


def test_someone_elses_database_is_left_alone(policy, tmp_path):
    other = tmp_path / "orders.db"
    run_sql(other, "CREATE TABLE orders (id)")
    before = other.read_bytes()
    with pytest.raises(rightofway.StoreError, match="not a rightofway store"):
        rightofway.open(policy, store=other)
    assert other.read_bytes() == before


def test_a_store_deleted_while_open(policy, path):
    row = rightofway.open(policy)
    path.unlink()
    with pytest.raises(rightofway.StoreError, match="deleted or replaced"):
        row.submit(payment(2))


def test_a_path_that_cannot_be_a_store(policy, tmp_path):
    causes = {tmp_path: "is a folder", policy / "store.db": "cannot be read or written"}
    for location, cause in causes.items():
        with pytest.raises(rightofway.StoreError, match=cause):
            rightofway.open(policy, store=location, create=True)


def test_a_full_disk_grants_only_what_it_kept(policy, path):
    def fill_early():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    requests = "".join(json.dumps(payment(number)) + "\n" for number in range(2, 40))
    ran = subprocess.run(
        [*COMMAND, "submit", "--policy", policy],
        input=requests,
        capture_output=True,
        text=True,
        preexec_fn=fill_early,
    )
    decisions = [json.loads(line) for line in ran.stdout.splitlines()]
    assert (ran.returncode, ran.stderr, len(decisions)) == (2, "", 38)
    assert {decision["status"] for decision in decisions} == {"started", "error"}
    assert "disk is not full" in decisions[-1]["message"]
    started = sum(decision["status"] == "started" for decision in decisions)
    assert rightofway.open(policy).person("dana").balance("operating").held == f"{1 + started}.00"


def test_a_network_file_system_is_refused(tmp_path, monkeypatch):
    mounts = tmp_path / "mounts"
    monkeypatch.setattr("rightofway.store.sqlite_files._MOUNTS", mounts)
    mounts.write_text("a / ext4 rw\nb /my\\040share nfs4 rw\nc /my\\040share/local ext4 rw\n")
    root = type(tmp_path)("/")
    refuse_network_disk(root / "my share/local/store.db")
    refuse_network_disk(root / "my shared/store.db")
    with pytest.raises(rightofway.StoreError, match="PostgreSQL"):
        refuse_network_disk(root / "my share/store.db")


def test_a_new_store_is_private_synced_and_out_of_git(policy, path):
    assert (path.stat().st_mode & 0o077, (path.parent / ".gitignore").read_text()) == (0, "*\n")
    with rightofway.open(policy).engine.store.reading() as reader:
        settings = [reader.row(f"PRAGMA {name}") for name in ("journal_mode", "synchronous")]
    assert settings == [("wal",), (2,)]
