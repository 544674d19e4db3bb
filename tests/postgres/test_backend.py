import json
import logging
import signal
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

import rightofway
from rightofway.store import open_store
from rightofway.store.base import Ahead
from rightofway.values.errors import StoreError
from support import COMMAND


@contextmanager
def database(cluster, options):
    with cluster.connect() as db:
        db.execute(f"CREATE DATABASE other TEMPLATE template0 {options}")
        try:
            yield cluster.url.removesuffix("postgres") + "other"
        finally:
            db.execute("DROP DATABASE other WITH (FORCE)")


def schemas(cluster):
    with cluster.connect() as db:
        return set(db.execute("SELECT nspname FROM pg_namespace"))


def test_text_sorts_by_bytes_in_a_database_that_sorts_by_language(cluster):
    with cluster.connect() as db:
        if db.info.server_version < 150000:
            pytest.skip("A database with an ICU locale needs PostgreSQL 15.")
    names = ["a/b", "B", "a-c", "é", "a", "Z", "a0", "\U0001f600", "\uffee"]
    with (
        database(cluster, "LOCALE_PROVIDER icu ICU_LOCALE 'en'") as url,
        closing(open_store(url)) as store,
        store.transaction() as tx,
    ):
        for name in names:
            tx.run("INSERT INTO marks VALUES (?, 'what? 100%')", (name,))
        found = tx.rows("SELECT resource FROM marks WHERE body = 'what? 100%' ORDER BY resource")
        below = tx.rows("SELECT resource FROM marks WHERE resource BETWEEN ? AND ?", ("a/", "a/~"))
    assert found == [(name,) for name in sorted(names)]
    assert below == [("a/b",)]


def test_a_database_that_cannot_hold_every_name_is_refused(cluster):
    with database(cluster, "ENCODING LATIN1") as url, pytest.raises(StoreError, match="UTF8"):
        open_store(url)


def test_weaker_defaults_are_overridden(store):
    weaker = "-csynchronous_commit%3Doff%20-cdefault_transaction_isolation%3Dserializable"
    with closing(open_store(f"{store}&options={weaker}")) as opened, opened.transaction() as tx:
        shown = [tx.row(f"SHOW {name}") for name in ("synchronous_commit", "transaction_isolation")]
    assert shown == [("on",), ("read committed",)]


def test_a_read_that_was_sent_ahead_is_not_used_after_a_write(store):
    count = "SELECT count(*) FROM marks"
    with closing(open_store(store)) as opened, opened.transaction() as tx:
        Ahead(tx).row(count)
        tx.head()
        tx.run("INSERT INTO marks VALUES ('a', '{}')")
        assert tx.row(count) == (1,)


def test_a_payment_takes_two_round_trips_and_its_finish_three(open_row, pay, monkeypatch):
    row, trips = open_row("payables"), []
    from rightofway.store.postgres_connection import PipelinedConnection

    exchange = PipelinedConnection.exchange
    monkeypatch.setattr(
        PipelinedConnection, "exchange", lambda *args: trips.append(1) or exchange(*args)
    )
    assert row.submit(pay(1, begin=True)).status == "started"
    assert len(trips) == 2
    row.submit({"op": "finish", "agent": "invoice-agent", "key": "pay-1", "outcome": "done"})
    assert len(trips) == 5


def test_a_schema_with_other_tables_is_left_alone(cluster):
    with cluster.connect() as db:
        db.execute("CREATE SCHEMA shop; CREATE TABLE shop.accounts (name TEXT)")
    with pytest.raises(StoreError, match="is not a rightofway store"):
        open_store(f"{cluster.url}?schema=shop")


def test_a_user_needs_no_more_than_a_schema_of_their_own(cluster, write_policy, pay):
    with cluster.connect() as db:
        db.execute(f"CREATE USER clerk PASSWORD '{cluster.password}'")
        url = cluster.url.replace("tester", "clerk") + "?schema=desk"
        with pytest.raises(StoreError, match="permission denied"):
            open_store(url)
        db.execute("CREATE SCHEMA desk AUTHORIZATION clerk")
    with rightofway.open(write_policy("payables"), store=url, create=True) as row:
        assert row.submit(pay(1)).status == "granted"


def test_a_user_with_no_rights_is_not_told_that_the_store_is_damaged(cluster):
    url = cluster.new_store()
    open_store(url).close()
    with cluster.connect() as db:
        db.execute(f"CREATE USER outsider PASSWORD '{cluster.password}'")
    with pytest.raises(StoreError, match="may not use the schema"):
        open_store(url.replace("tester", "outsider"))


def test_threads_share_the_one_connection_that_the_server_allows(cluster, write_policy, pay):
    with cluster.connect() as db:
        db.execute(f"CREATE USER lone PASSWORD '{cluster.password}' CONNECTION LIMIT 1")
        db.execute("CREATE SCHEMA booth AUTHORIZATION lone")
    url = cluster.url.replace("tester", "lone") + "?schema=booth"
    with (
        rightofway.open(write_policy("payables"), store=url, create=True) as row,
        ThreadPoolExecutor(6) as pool,
    ):
        decisions = list(pool.map(row.submit, map(pay, range(30))))
    assert {each.status for each in decisions} == {"granted"}


def test_closing_ends_the_connection_that_was_kept(store):
    with closing(open_store(store)) as opened:
        connection = opened.connections.take()
        opened.connections.give_back(connection)
        assert not connection.closed
    assert connection.closed


def test_a_store_that_is_replaced_while_open_grants_nothing(open_row, cluster, pay):
    row = open_row("payables")
    row.submit(pay(1, begin=True))
    with cluster.connect() as db:
        db.execute(f"DROP SCHEMA {row.engine.store.schema} CASCADE")
    with pytest.raises(StoreError, match="damaged"):
        row.submit(pay(1, begin=True))
    open_row("payables")
    with pytest.raises(StoreError, match="deleted or replaced"):
        row.submit(pay(1, begin=True))


def test_threads_and_forks_share_one_handle(open_row, fork, pay, store, checked_log):
    row = open_row("payables")

    def work():
        with ThreadPoolExecutor(12) as pool:
            decisions = pool.map(row.submit, [pay(number, begin=True) for number in range(30)])
            return [each.resource for each in decisions if each.status == "started"]

    closer, children = fork(row.close), [fork(work), fork(work)]
    closer.result()
    started = work() + [each for child in children for each in child.result()]
    assert sorted(started) == sorted(f"invoice:{number}" for number in range(30))
    assert len(checked_log(store)) == 31
    row.close()
    with pytest.raises(StoreError, match="has been closed"):
        row.submit(pay(1))


def test_a_program_that_never_closes_its_store_ends_quietly(store, write_policy):
    script = "import rightofway, sys; row = rightofway.open(sys.argv[1], store=sys.argv[2])"
    command = [sys.executable, "-W", "error", "-c", script, write_policy("payables"), store]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://tester:hunter2@{host}/postgres", "password authentication failed"),
        ("postgres://{host}/postgres?user=tester&password=hunter2", "authentication failed"),
        ("postgresql+psycopg://tester:hunter2@{host}/postgres", "authentication failed"),
        ("postgresql://tester:a@hunter2@{host}/postgres", "write @ as %40"),
        ("postgresql://tester:1/hunter2@{host}/postgres", "/ as %2F"),
        ("postgresql://tester:hunter2%zz@{host}/postgres", "% as %25"),
        ("postgresql://tester:hunter2%ff@{host}/postgres", "cannot be read"),
        ("postgresql://{host}/postgres?password=a&hunter2", "& as %26"),
        ("postgresql://127.0.0.1:hunter2", "cannot be read"),
        ("postgresql:/tester:hunter2@{host}/postgres", "cannot be read"),
        ("postgresql://tester:hunter2@{host}/postgres?schema=a%22b", "small letters"),
        ("postgresql://tester:hunter2@{host}/postgres?options=-csearch_path%3Da", "schema=NAME"),
        ("postgresql//tester:hunter2@{host}/postgres", "cannot be read"),
        ("tester:hunter2@{host}/postgres", "not supported"),
        ("postgresql://tester@{host}/postgres&password=hunter2", "after a `?`"),
        ("host=127.0.0.1 password=hunter2", "not supported"),
        ("mysql://tester:hunter2@{host}/db", "not supported"),
    ],
)
def test_a_password_is_never_shown(url, cause, cluster, caplog, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.DEBUG)
    with pytest.raises(StoreError) as raised:
        open_store(url.format(host=f"127.0.0.1:{cluster.port}"))
    assert cause in str(raised.value)
    shown = [*traceback.format_exception(raised.value), repr(raised.value.__context__), caplog.text]
    assert "hunter2" not in "".join(shown)
    assert list(tmp_path.iterdir()) == []


def test_a_missing_driver_is_explained(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("rightofway.store.postgres")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreError, match="needs the `postgres` extra"):
        open_store("postgresql://127.0.0.1/unused")


def test_simulate_answers_as_on_sqlite_and_leaves_the_store_alone(
    cli, open_row, cluster, store, pay, checked_log
):
    open_row("payables")
    before = schemas(cluster)
    requests = [pay(1, begin=True), pay(1, key="b"), {**pay(2), "after": "1d"}, pay(1)]
    lines = "\n".join(map(json.dumps, requests))
    on_postgres = cli("simulate", "-", "--json", "--store", store, input=lines).output
    assert on_postgres == cli("simulate", "-", "--json", input=lines).output
    assert json.loads(on_postgres.splitlines()[-1])["status"] == "unknown"
    assert (schemas(cluster), len(checked_log(store))) == (before, 1)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_simulation_drops_its_schema(cluster, write_policy, pay, ending):
    before = schemas(cluster)
    command = [*COMMAND, "simulate", write_policy("payables"), "-", "--store", cluster.url]
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as running:
        print(json.dumps(pay(1)), file=running.stdin, flush=True)
        assert "granted" in running.stdout.readline()
        assert len(schemas(cluster) - before) == 1
        running.send_signal(ending)
        running.wait()
    assert schemas(cluster) == before
