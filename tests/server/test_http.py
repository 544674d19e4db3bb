"""The routes, as a caller with any HTTP client sees them."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from rightofway.protocol.decoder import OPS
from rightofway.server import limits
from rightofway.values.limits import REQUEST_BYTES
from support.serving import POLICY, Served, one_backend, payment

BALANCE = {"op": "balance", "account": "operating"}


def post(client, body, **more):
    response = client.post("/v1/requests", json=body, **more)
    return response.status_code, response.json()["status"], response.json()["rule"]


def until_waiting(served, count):
    deadline = time.monotonic() + 60
    while len(served.app.state.shared.watcher) < count:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_each_outcome_has_its_code_and_a_decision(served):
    billing = served.http(agent="billing")
    assert post(billing, payment("a")) == (200, "granted", "unopposed")
    assert post(billing, payment("b", action="burn")) == (200, "denied", "out_of_scope")
    assert post(billing, payment("a", "11")) == (422, "error", "key_reused")
    assert post(billing, {"op": "begin", "key": "z"}) == (200, "error", "not_found")
    for malformed in ([], "act", {"op": ["act"]}, payment("c", "1.001"), payment("c", x=1)):
        assert post(billing, malformed) == (400, "error", "invalid_request")
    for raw in (b"", b"{", b"\xff\xfe", b"[" * 100_000, b'{"op": "inbox", "op": "act"}', b"NaN"):
        assert billing.post("/v1/requests", content=raw).status_code == 400
    assert post(billing, payment("d"), params={"dry_run": "true"})[0] == 400
    assert billing.get("/v1/nothing").json()["rule"] == "not_found"
    assert billing.put("/v1/requests").json()["status"] == "error"
    assert served.row.agent("billing").balance("operating").held == "10.00"


@one_backend
def test_too_large_is_refused_whether_or_not_its_length_is_declared(served):
    billing, body = served.http(agent="billing"), b" " * (REQUEST_BYTES + 1)
    for content in (body, iter([body])):
        response = billing.post("/v1/requests", content=content)
        assert (response.status_code, response.json()["status"]) == (413, "error")
    assert billing.post("/v1/batch", json={"requests": [BALANCE] * 101}).status_code == 413


@pytest.mark.parametrize("route", ["/v1/requests", "/v1/batch", "/v1/requests/a:b", "/v1/whoami"])
@one_backend
def test_no_token_or_a_wrong_one_is_401(served, route):
    real = served.row.tokens.create(agent="billing")
    method = "POST" if route in ("/v1/requests", "/v1/batch") else "GET"
    for token in (None, "nonsense", real[:-1] + "x"):
        response = served.http(token).request(method, route)
        assert (response.status_code, response.json()["rule"]) == (401, "bad_token")
        assert response.headers["www-authenticate"] == "Bearer"


@one_backend
def test_a_body_cannot_change_the_caller(served):
    billing = served.http(agent="billing")
    for other in ({"agent": "treasury"}, {"person": "dana"}, {"person": "billing"}):
        assert post(billing, payment("a", **other)) == (403, "denied", "wrong_identity")
    assert billing.post("/v1/requests", json=payment("a", agent="billing")).json()["id"] == (
        "billing:a"
    )
    deposit = {"op": "deposit", "key": "d", "account": "operating", "amount": 1}
    assert post(billing, deposit) == (200, "denied", "not_allowed")


@pytest.mark.parametrize(
    ("tied", "named", "expected"),
    [
        ([], None, (200, "denied", "channel")),
        ([], "phone", (403, "denied", "wrong_identity")),
        (["email"], None, (200, "denied", "channel")),
        (["email"], "phone", (403, "denied", "wrong_identity")),
        (["phone"], None, (200, "granted", "unopposed")),
        (["chat", "phone"], None, (200, "pending", "channel")),
        (["chat", "phone"], "phone", (200, "granted", "unopposed")),
        (["*"], "phone", (200, "granted", "unopposed")),
    ],
)
@one_backend
def test_the_token_decides_the_channel(served, tied, named, expected):
    remind = {"op": "act", "key": "r", "action": "remind", "resource": "invoice:1"}
    client = served.http(agent="billing", channels=tied)
    assert post(client, {**remind, "channel": named}) == expected


@one_backend
def test_the_clock_cannot_be_set_even_on_a_simulated_store(simulated):
    billing = simulated.http(agent="billing")
    for field in ({"after": "1h"}, {"at": "2031-01-01T00:00:00Z"}):
        assert post(billing, {**BALANCE, **field}) == (400, "error", "invalid_request")


def test_an_agent_does_not_see_the_values_of_anothers_request(served):
    billing = served.agent("billing")
    billing.submit(payment("a", begin=True, params={"iban": "private"}))
    billing.finish("a", outcome="failed", reason="private", result="private")
    rival, ask = served.http(agent="treasury"), {"id": "billing:a"}
    for request in (
        {"op": "status", **ask},
        {"op": "approve", "review": "r", **ask},
        {"op": "history", "resource": "invoice:a"},
    ):
        response = rival.post("/v1/requests", json=request)
        assert "failed" in response.text
        assert "private" not in response.text
        assert "provider_key" not in response.text
    assert billing.status("a").result == "private"
    assert served.person("vic").status(id="billing:a").result is None


def test_a_batch_runs_in_order_and_each_request_stands_alone(served):
    requests = [
        payment("a", begin=True),
        payment("b", "1.001"),
        7,
        payment("c", agent="treasury"),
        {"op": "finish", "key": "a", "outcome": "done"},
        BALANCE,
    ]
    billing = served.http(agent="billing")
    decisions = billing.post("/v1/batch", json={"requests": requests}).json()["decisions"]
    statuses = [decision["status"] for decision in decisions]
    assert statuses == ["started", "error", "error", "denied", "done", "ok"]
    assert decisions[-1]["spent"] == "10.00"
    for malformed in ([BALANCE], {"requests": []}, {"requests": [BALANCE], "atomic": True}):
        assert billing.post("/v1/batch", json=malformed).status_code == 400


def test_long_polls_hold_no_thread_and_end_with_the_review(served):
    billing = served.http(agent="billing")
    review = billing.post("/v1/requests", json=payment("big/1", "900")).json()["review"]["id"]
    assert billing.get("/v1/requests/billing:big/1?wait=0.05s").json()["status"] == "pending"
    before = set(threading.enumerate())
    with ThreadPoolExecutor(50, "caller") as pool:
        polls = [pool.submit(billing.get, "/v1/requests/billing:big/1?wait=60s") for _ in range(50)]
        until_waiting(served, 50)
        added = [t for t in set(threading.enumerate()) - before if "caller" not in t.name]
        assert len(added) < 5
        # Not through the server: the answer may come from any process.
        served.row.person("dana").approve("billing:big/1", review=review)
        assert {poll.result().json()["status"] for poll in polls} == {"granted"}


def test_a_long_poll_sees_a_deadline_pass_with_nobody_else_about(served):
    slow = {"op": "act", "key": "s", "action": "slow", "resource": "invoice:1"}
    assert post(served.http(agent="billing"), slow, params={"wait": "60s"})[1] == "granted"


def test_a_token_that_is_revoked_during_a_long_poll_learns_nothing(served):
    token = served.row.tokens.create(agent="billing")
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(post, served.http(token), payment("a", "900"), params={"wait": "60s"})
        until_waiting(served, 1)
        served.row.tokens.revoke(token)
        served.row.person("dana").cancel(id="billing:a")
        assert poll.result() == (401, "error", "bad_token")


@one_backend
def test_a_token_past_its_rate_waits_and_others_do_not(open_row):
    with Served(open_row(POLICY), rate=1) as served:
        greedy = served.http(agent="billing")
        assert greedy.post("/v1/batch", json={"requests": [BALANCE] * 100}).status_code == 200
        response = greedy.post("/v1/requests", json=BALANCE)
        assert (response.status_code, response.headers["retry-after"]) == (429, "1")
        assert post(served.http(agent="treasury"), BALANCE)[0] == 200


@one_backend
def test_a_tokens_long_polls_are_counted_apart_from_its_calls(open_row, monkeypatch):
    monkeypatch.setattr(limits, "WAITS_AT_ONCE", 1)
    with Served(open_row(POLICY)) as served, ThreadPoolExecutor() as pool:
        billing = served.http(agent="billing")
        poll = pool.submit(post, billing, payment("a", "900"), params={"wait": "60s"})
        until_waiting(served, 1)
        assert billing.get("/v1/requests/billing:a?wait=1s").status_code == 429
        assert post(billing, {"op": "cancel", "key": "a"})[0] == 200
        assert poll.result()[1] == "cancelled"


def test_a_store_that_fails_is_a_503_that_names_nothing(served, caplog):
    billing, anyone = served.http(agent="billing"), served.http()
    assert anyone.get("/health").json() == {"status": "ok", "policy_version": 1}
    assert post(billing, BALANCE)[0] == 200
    location = served.row.engine.store.location
    served.row.close()
    for response in (
        anyone.get("/health"),
        billing.post("/v1/requests", json=payment("a")),
        billing.post("/v1/batch", json={"requests": [BALANCE, BALANCE]}),
    ):
        assert (response.status_code, response.json()["rule"]) == (503, "store_error")
        assert location not in response.text
    assert location in caplog.text
    assert "rightofway_store_up 0.0" in anyone.get("/metrics").text


def test_metrics_count_decisions_and_hold_no_callers_text(served):
    billing = served.http(agent="billing")
    post(billing, payment("mine", "900"))
    post(billing, {"op": "mine"})
    billing.get("/v1/requests/billing:mine")
    billing.get("/mine")
    text = served.http().get("/metrics").text
    assert "mine" not in text
    assert "billing" not in text
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["rightofway_decisions_total", "act", "pending"] == 1
    assert values["rightofway_decisions_total", "other", "error"] == 1
    assert values["rightofway_http_seconds_count", "200", "/v1/requests/{id}"] == 1
    assert values[("rightofway_open_reviews",)] == 1


@one_backend
def test_the_description_has_every_op(served):
    schemas = served.http().get("/openapi.json").json()["components"]["schemas"]
    assert set(schemas["Request"]["discriminator"]["mapping"]) == set(OPS)


def test_a_store_that_has_moved_is_not_healthy(served, cli, store):
    assert cli("store", "copy", store, "moved.db").exit_code == 0
    assert served.http().get("/health").status_code == 503
    assert "has moved" in cli("serve", "--port", "0", "--store", store).stderr
