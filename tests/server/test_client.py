"""`connect`, when replies are lost and servers go away."""

import os
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import rightofway
from rightofway.access import calls
from rightofway.api.connections import HttpPool
from support import run_cli
from support.serving import POLICY, Relay, Served, one_backend, payment, serve_process


@pytest.fixture
def lossy(simulated):
    """A relay, and a handle for billing whose calls go through it."""
    token = simulated.row.tokens.create(agent="billing")
    with Relay(simulated.url) as relay, rightofway.connect(relay.url, token=token) as billing:
        yield relay, billing


def paying(agent, paid):
    terms = {"resource": "invoice:{key}", "account": "operating", "amount": 1}

    @agent.action("pay", key="{key}", fails_on=(), **terms)
    def pay(key):
        paid.append(key)
        return key

    return pay


def test_a_guarded_call_runs_once_though_replies_are_lost(lossy):
    (relay, billing), paid = lossy, []
    relay.lose_a_reply()
    relay.lose_a_reply()
    assert [paying(billing, paid)("a") for _ in range(2)] == ["a", "a"]
    assert (paid, relay.losses, billing.balance("operating").spent) == (["a"], [], "1.00")


def test_only_the_call_that_began_it_hears_started(simulated, lossy):
    (relay, billing), twin, heard = lossy, simulated.agent("billing"), []
    billing.submit(payment("a"))
    relay.lose_a_reply(lambda: heard.append(twin.begin("a").status))
    decision = billing.begin("a")
    assert (decision.status, decision.attempt, heard) == ("started", 1, ["running"])
    assert billing.begin("a").status == "running"


@pytest.mark.parametrize("action", ["pay", "charge"])
def test_a_retry_that_comes_after_the_ttl_starts_nothing(simulated, lossy, action):
    relay, billing = lossy
    relay.lose_a_reply(lambda: simulated.advance("16m"))
    decision = billing.submit(payment("a", action=action, begin=True))
    assert (decision.status, decision.attempt) == ("unknown", 1)


def test_a_retry_does_not_take_up_someone_elses_later_attempt(simulated, lossy):
    (relay, billing), twin = lossy, simulated.agent("billing")

    def start_again():
        twin.finish("a", outcome="failed")
        twin.submit(payment("a", begin=True))

    relay.lose_a_reply(start_again)
    decision = billing.submit(payment("a", begin=True))
    assert (decision.status, decision.attempt) == ("running", 2)


def test_a_start_that_was_heard_late_has_its_whole_ttl(simulated, lossy):
    relay, billing = lossy
    relay.lose_a_reply(lambda: simulated.advance("14m"))
    decision = billing.submit(payment("a", begin=True))
    assert (decision.status, decision.expires) == ("started", "2030-01-01T00:29:00Z")


def test_a_write_with_no_key_is_not_applied_twice(simulated):
    token, other = simulated.row.tokens.create(person="dana"), simulated.person("dana")
    with Relay(simulated.url) as relay, rightofway.connect(relay.url, token=token) as dana:
        relay.lose_a_reply(lambda: other.assign("invoice:1", "treasury"))
        assert dana.assign("invoice:1", "billing").status == "ok"
    owners = [entry["request"]["owner"] for entry in other.history("invoice:1").entries]
    assert owners == ["billing", "treasury"]


def test_a_request_that_is_given_a_key_on_arrival_is_filed_once(open_row):
    with Served(open_row("assistant")) as served, Relay(served.url) as relay:
        token = served.row.tokens.create(person="ada")
        with rightofway.connect(relay.url, token=token) as ada:
            relay.lose_a_reply()
            decision = ada.remember("ada", "diet", "vegan")
            assert (decision.status, decision.replayed) == ("done", False)
            assert len(ada.recall("ada", "diet").history) == 1


def test_a_release_that_is_retried_does_not_free_the_next_claim(simulated, lossy):
    (relay, billing), twin = lossy, simulated.agent("billing", instance="one")
    twin.submit({"op": "claim", "resources": ["invoice:1"]})
    relay.lose_a_reply(lambda: twin.submit({"op": "claim", "resources": ["invoice:2"]}))
    billing.submit({"op": "release", "instance": "one"})
    assert [each["resource"] for each in twin.submit({"op": "claims"}).claims] == ["invoice:2"]


def test_a_call_id_belongs_to_one_token_and_one_body_for_a_while(simulated):
    billing, twin = simulated.http(agent="billing"), simulated.http(agent="billing")

    def send(client, key):
        body = {"requests": [payment(key, begin=True, ttl="1h")]}
        reply = client.post("/v1/batch", json=body, headers={"Rightofway-Call": "0" * 16})
        return reply.json()["decisions"][0]["status"]

    assert [send(billing, "a"), send(billing, "a"), send(twin, "a"), send(billing, "b")] == [
        *("started", "started", "running", "started")
    ]
    simulated.advance("16m")
    calls.forget_old(simulated.row.engine)
    assert send(billing, "a") == "running"


def test_nothing_listening_is_a_store_error():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(rightofway.StoreError, match="gave no decision") as raised:
            rightofway.connect(url, token="row_secret", retry_for=0)
    assert "row_secret" not in str(raised.value)


@one_backend
def test_a_bad_token_or_url_is_named(served, monkeypatch):
    for token in ("wrong", "", "two\nlines"):
        with pytest.raises(rightofway.TokenError):
            rightofway.connect(served.url, token=token)
    token = served.row.tokens.create(agent="billing")
    for url in (served.url.removeprefix("http://"), served.url.replace("//", "//a:b@")):
        with pytest.raises(ValueError, match="URL is like"):
            rightofway.connect(url, token=token)
    with pytest.raises(rightofway.StoreError, match="Not Found"):
        rightofway.connect(f"{served.url}/elsewhere", token=token)
    monkeypatch.setenv("RIGHTOFWAY_URL", f"{served.url}/")
    monkeypatch.setenv("RIGHTOFWAY_TOKEN", f"{token}\n")
    with rightofway.connect() as billing:
        assert billing.caller == {"agent": "billing"}


def test_plain_http_to_another_machine_is_refused_before_anything_is_opened():
    with pytest.raises(ValueError, match="unencrypted"):
        HttpPool("http://rightofway.invalid", 1, allow_http=False)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@one_backend
def test_a_forked_child_has_connections_of_its_own(open_row, write_policy, store):
    token = open_row(POLICY).tokens.create(agent="billing")
    with (
        serve_process(write_policy(POLICY), store) as (_, url),
        rightofway.connect(url, token=token) as billing,
    ):
        child, is_right = os.fork(), False
        keys = [f"{bool(child)}-{n}" for n in range(30)]
        try:
            is_right = all(billing.submit(payment(key)).id == f"billing:{key}" for key in keys)
        finally:
            if not child:
                os._exit(not is_right)
        assert (is_right, os.waitpid(child, 0)[1]) == (True, 0)


@one_backend
@pytest.mark.skipif(not shutil.which("openssl"), reason="It makes a certificate with openssl.")
def test_https_needs_a_certificate_that_the_client_trusts(
    open_row, write_policy, store, tmp_path, monkeypatch
):
    token, pem = open_row(POLICY).tokens.create(agent="billing"), tmp_path / "cert.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", pem, "-keyout", f"{pem}.key"]
    subprocess.run([*make.split(), *files], check=True, capture_output=True)
    tls = ("--tls-cert", pem, "--tls-key", f"{pem}.key")
    with serve_process(write_policy(POLICY), store, *tls) as (_, url):
        with pytest.raises(rightofway.StoreError, match="certificate"):
            rightofway.connect(url, token=token, retry_for=0)
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        with rightofway.connect(url, token=token) as billing:
            assert billing.submit(payment("a")).status == "granted"


def test_two_servers_share_a_store_and_one_is_killed(open_row, write_policy, store):
    row, policy = open_row(POLICY), write_policy(POLICY)
    token, paid, halfway = row.tokens.create(agent="billing"), [], threading.Event()
    keys = [f"k{n}" for n in range(40)]

    def work(urls):
        with rightofway.connect(urls, token=token, retry_for="60s") as billing:
            for key in keys:
                try:
                    assert paying(billing, paid)(key) == key
                except rightofway.InProgress:
                    continue
                if len(paid) >= 10:
                    halfway.set()

    with (
        serve_process(policy, store) as (doomed, first),
        serve_process(policy, store) as (_, second),
        ThreadPoolExecutor(6) as pool,
    ):
        workers = [pool.submit(work, urls) for urls in [[first, second]] * 5 + [[second]]]
        assert halfway.wait(60)
        doomed.kill()
        for worker in workers:
            worker.result()
    assert sorted(paid) == sorted(keys)
    balance = row.agent("billing").balance("operating")
    assert (balance.spent, balance.held) == ("40.00", "0.00")


@one_backend
def test_a_server_that_is_told_to_stop_answers_its_long_polls(open_row, write_policy, store):
    row, policy = open_row(POLICY), write_policy(POLICY)
    headers = {"Authorization": f"Bearer {row.tokens.create(agent='billing')}"}
    with (
        serve_process(policy, store) as (process, url),
        httpx.Client(base_url=url, headers=headers, timeout=90, trust_env=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        poll = pool.submit(client.post, "/v1/requests?wait=60s", json=payment("a", "900"))
        while "rightofway_waiting 1.0" not in client.get("/metrics").text:
            assert not poll.done()
        port = url.rpartition(":")[2]
        second = run_cli("serve", "--port", port, "--policy", policy, "--store", store)
        assert (second.returncode, "Choose another" in second.stderr) == (2, True)
        process.send_signal(signal.SIGINT)
        assert (poll.result().json()["status"], process.wait()) == ("pending", 0)


def test_an_update_with_no_key_is_added_once(open_row):
    with Served(open_row("crm")) as served, Relay(served.url) as relay:
        token = served.row.tokens.create(person="dana")
        with rightofway.connect(relay.url, token=token) as dana:
            relay.lose_a_reply()
            update = {"op": "update", "resource": "customer:1", "base": 0, "set": {"visits": 1}}
            decision = dana.submit(update)
            assert (decision.status, decision.revision, decision.replayed) == ("done", 1, False)
            assert decision.values == dana.get("customer:1").values == {"visits": 1}
