"""The server restarts, an answer is lost, or a client stops."""

import os
import select
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

import rightofway
from rightofway.store import open_store
from rightofway.store.base import KEY, LOG_HEAD
from rightofway.values.errors import StoreError


class Relay:
    """Passes bytes to the cluster. It can swallow the next answer to a COMMIT, or fall silent."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.instead_of_answer = None
        self.is_silent = False
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def url(self, store):
        return store.replace(f":{self.cluster.port}/", f":{self.listener.getsockname()[1]}/")

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self.listener.accept()
                threading.Thread(target=self._pass, args=(client,), daemon=True).start()

    def _pass(self, client):
        address = ("127.0.0.1", self.cluster.port)
        with suppress(OSError), client, socket.create_connection(address) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                if source is server and b"COMMIT\0" in data and self.instead_of_answer:
                    instead, self.instead_of_answer = self.instead_of_answer, None
                    instead()
                    return
                if not self.is_silent:
                    (server if source is client else client).sendall(data)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


@pytest.fixture
def relay(cluster):
    with closing(Relay(cluster)) as running:
        yield running


def impatient(url, seconds):
    from rightofway.store.postgres import PostgresStore

    return closing(PostgresStore(url, seconds))


def test_a_restart_that_loses_the_answer_never_starts_a_payment_twice(
    relay, cluster, write_policy, store, pay, checked_log
):
    with rightofway.open(write_policy("payables"), store=relay.url(store)) as row:
        relay.instead_of_answer = cluster.crash
        with pytest.raises(StoreError, match="may or may not have been recorded"):
            row.submit(pay(1, begin=True))
        cluster.start()
        retried = row.submit(pay(1, begin=True))
        assert (retried.status, retried.attempt) == ("running", 1)
        assert row.person("dana").balance("operating").held == "10.00"
    assert [entry.type for entry in checked_log(store)] == ["policy", "act"]


def test_a_request_with_no_key_is_not_sent_again(relay, write_policy, store, checked_log):
    assign = {"op": "assign", "person": "dana", "resource": "invoice:1", "owner": "cash-agent"}
    with rightofway.open(write_policy("payables"), store=relay.url(store)) as row:
        relay.instead_of_answer = lambda: None
        with pytest.raises(StoreError, match="if it had no key, read its state first"):
            row.submit(assign)
    assert [entry.type for entry in checked_log(store)] == ["policy", "assign"]


def test_a_restart_before_the_commit_leaves_nothing_behind(
    open_row, cluster, store, pay, checked_log
):
    row = open_row("payables")
    with ThreadPoolExecutor() as pool, closing(cluster.connect()) as db:
        db.execute("SELECT pg_advisory_lock(%s)", [row.engine.store.key_of(LOG_HEAD)])
        paying = pool.submit(row.submit, pay(1, begin=True))
        cluster.await_waiters(1)
        cluster.crash()
        cluster.start()
        with pytest.raises(StoreError, match="Send it again with the same key"):
            paying.result()
    assert row.submit(pay(1, begin=True)).status == "started"
    assert [entry.type for entry in checked_log(store)] == ["policy", "act"]


def test_a_server_that_is_down_grants_nothing_and_is_used_again_when_back(
    open_row, cluster, pay, monkeypatch
):
    row, idle = open_row("payables"), open_row("payables")
    cluster.crash()
    try:
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="cannot be reached"):
            patch.setattr("rightofway.store.postgres_connection.RECONNECT_SECONDS", 0.5)
            row.submit(pay(1))
    finally:
        cluster.start()
    assert [row.submit(pay(1)).status, idle.submit(pay(2)).status] == ["granted"] * 2


def test_the_server_frees_the_locks_of_a_stopped_client(open_row, store, fork, pay):
    row = open_row("payables")

    def stop_in_a_transaction():
        lock = (KEY, "invoice-agent:pay-1")
        with impatient(store, 2) as own, own.transaction([lock]) as tx:
            tx.run("DELETE FROM accounts")
            tx.head()
            os.kill(os.getpid(), signal.SIGSTOP)

    stopped = fork(stop_in_a_transaction)
    os.waitpid(stopped.process.pid, os.WUNTRACED)
    assert row.submit(pay(1)).status == "granted"
    os.kill(stopped.process.pid, signal.SIGCONT)
    with pytest.raises(StoreError):
        stopped.result()
    with row.engine.store.reading() as reader:
        assert reader.rows("SELECT name FROM accounts") != []


def test_the_wait_for_a_lock_is_bounded(open_row, store):
    with open_row("payables").engine.store.transaction([(KEY, "k")]) as holder:
        holder.head()
        with (
            impatient(store, 1) as own,
            pytest.raises(StoreError, match="has been locked for 1 seconds"),
            own.transaction([(KEY, "k")]) as tx,
        ):
            tx.head()


def test_the_wait_for_a_silent_server_is_bounded(open_row, relay, store):
    open_row("payables")
    with impatient(relay.url(store), 1) as own:
        relay.is_silent = True
        with pytest.raises(StoreError, match="no answer for 2 seconds"), own.transaction() as tx:
            tx.head()
        relay.is_silent = False


def test_a_signal_just_before_the_commit_frees_the_locks(open_row, cluster, pay, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    row = open_row("payables")
    with monkeypatch.context() as patch:
        patch.setattr("rightofway.store.postgres.PostgresTransaction.__exit__", interrupt)
        with pytest.raises(KeyboardInterrupt) as kept:
            row.submit(pay(1))
    # A notebook keeps the traceback, and so the transaction, alive.
    assert kept.tb is not None
    with cluster.connect() as db:
        db.execute("SET lock_timeout = '5s'")
        db.execute("SELECT pg_advisory_xact_lock(%s)", (row.engine.store.world_key,))
    assert not row.submit(pay(1)).replayed


def test_connections_that_signals_lost_are_made_up_for(store, monkeypatch):
    monkeypatch.setattr("rightofway.store.postgres_connection.RECONNECT_SECONDS", 0.5)
    monkeypatch.setattr("rightofway.store.postgres_connection.MOST_CONNECTIONS", 2)
    with closing(open_store(store)) as opened:
        for _ in range(4):
            opened.connections.take().close()
        with opened.reading() as reader:
            assert reader.row("SELECT 1") == (1,)
