"""The store works behind PgBouncer in transaction mode, and leaves its sessions as they were."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import rightofway
from rightofway.store import open_store
from rightofway.values.errors import StoreError

SESSION = """SELECT
    (SELECT array_agg(name || '=' || setting ORDER BY name) FROM pg_settings),
    (SELECT count(*) FROM pg_prepared_statements),
    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
    pg_backend_pid()
"""


@pytest.fixture
def pooled(cluster):
    """Starts a pooler with this many server sessions, and returns a new store's URL through it."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("These tests need PgBouncer.")
    started = []

    def start(sessions):
        process, port = cluster.start_pooler(program, sessions)
        started.append(process)
        return cluster.new_store().replace(f":{cluster.port}/", f":{port}/")

    yield start
    for process in started:
        process.kill()
        process.wait()


def other_application(url):
    import psycopg

    return psycopg.connect(url.partition("?")[0], autocommit=True, prepare_threshold=None)


def test_more_callers_than_sessions_start_each_payment_once(
    pooled, write_policy, fork, pay, checked_log
):
    url, policy = pooled(2), write_policy("payables")
    rightofway.open(policy, store=url, create=True).close()

    def work():
        with rightofway.open(policy, store=url) as row, ThreadPoolExecutor(4) as pool:
            decisions = pool.map(row.submit, [pay(number, begin=True) for number in range(30)])
            return [each.resource for each in decisions if each.status == "started"]

    children = [fork(work) for _ in range(3)]
    started = [each for child in children for each in child.result()]
    assert sorted(started) == sorted(f"invoice:{number}" for number in range(30))
    assert len(checked_log(url)) == 31


def test_another_application_finds_the_session_unchanged(pooled, write_policy, pay):
    url = pooled(1)
    with other_application(url) as db:
        before = db.execute(SESSION).fetchone()
        with rightofway.open(write_policy("payables"), store=url, create=True) as row:
            assert {row.submit(pay(number)).status for number in range(10)} == {"granted"}
            assert db.execute(SESSION).fetchone() == before
        with closing(open_store(url)) as opened:
            opened.purge()
        assert db.execute(SESSION).fetchone() == before


def test_what_another_application_leaves_on_the_session_does_no_harm(pooled):
    url = pooled(1)
    with closing(open_store(url)) as opened, other_application(url) as db:
        db.execute("SET search_path = public; SET synchronous_commit = off")
        db.execute("SET default_transaction_isolation = serializable")
        db.execute("CREATE TEMPORARY TABLE store (name TEXT)")
        with opened.transaction() as tx:
            assert tx.row("SELECT id FROM store") == (opened.id,)
            assert tx.row("SHOW synchronous_commit") == ("on",)
            assert tx.row("SHOW transaction_isolation") == ("read committed",)


def test_a_purge_gives_up_on_a_table_that_stays_in_use(pooled):
    from rightofway.store.postgres import PostgresStore

    with closing(PostgresStore(pooled(2), 1)) as opened, opened.reading() as reader:
        reader.rows("SELECT seq FROM log")
        with pytest.raises(StoreError, match="has been locked for 1 seconds"):
            opened.purge()


def test_a_direct_connection_still_prepares_its_statements(store):
    with closing(open_store(store)) as opened, opened.reading() as reader:
        for _ in range(3):
            reader.rows("SELECT 42")
        assert ("SELECT 42",) in reader.rows("SELECT statement FROM pg_prepared_statements")
