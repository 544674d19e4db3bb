"""Rules and reviewers get a call's arguments. Nothing gets its secrets, yet they still count."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from threading import Barrier
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, HttpUrl, PostgresDsn, SecretStr

import rightofway
from rightofway.api import templates
from rightofway.api.remote import Remote
from rightofway.audit.replay import replay
from rightofway.protocol.decisions import ok
from rightofway.store import transfer
from rightofway.values import secrets

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  rules:
    - {id: weak, actions: [guess], when: 'action.params.card.pin == "0000"', then: deny}
    - {id: typed, actions: [typed], when: '"x" in action.params.words', then: deny}
    - {id: carded, actions: [look], when: 'action.params.card.brand == "x"', then: review}
    - {id: closed, actions: [close], then: deny}
    - id: blocked
      actions: [pay]
      when: 'action.payee in ["V-13"] or matches(action.payee, "evil-*") or "Ωx" == action.payee'
      then: deny
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money:
  accounts: {operating: {currency: USD, writer: billing, approval_above: 1000}}
"""


class Login(BaseModel):
    user: str
    token: SecretStr


@dataclass
class Card:
    brand: str
    cardNumber: str  # noqa: N815


@pytest.fixture
def row(simulate):
    return simulate(POLICY)


def everything_in(row):
    with row.engine.store.reading() as reader:
        return repr([reader.rows(f"SELECT * FROM {table.name}") for table in transfer.tables()])


def guard(row, **fields):
    terms = {"resource": "invoice:{n}", "key": "k{n}", "account": "operating", "payee": "{vendor}"}

    @row.agent("billing").action("pay", amount="{amount}", fails_on=(), **terms | fields)
    def pay(n, amount="400.00", vendor="v-7", **more):
        return rightofway.current().id

    return pay


@pytest.mark.parametrize(
    "name",
    [
        "api_key",
        "X-Api-Key",
        "stripeAPIKey",
        "APIKEY",
        "accessToken",
        "client_secret",
        "PGPASSWORD",
        "pAsSwOrD",
        "Proxy-Authorization",
        "pin",
        "userPIN",
        "CVV2",
        "card.number",
    ],
)
def test_a_secret_name_is_known_in_any_style(name):
    assert secrets.is_secret_name(name)


@pytest.mark.parametrize(
    "name",
    [
        "key",
        "issue_key",
        "max_tokens",
        "spin",
        "pinned",
        "pin_count",
        "secretary",
        "discard_number",
    ],
)
def test_other_names_stay_visible(name):
    assert not secrets.is_secret_name(name)


def test_no_secret_is_stored_and_the_rest_is_shown(row):
    pay = guard(row, reason="For {more[card]}, {more[pin]} and {more[login].user}.")
    arguments = {
        "pin": "needle",
        "card": Card("visa", "needle"),
        "login": Login(user="ada", token="needle"),
        "calls": [{"headers": {"Authorization": "needle"}}],
        "database": PostgresDsn("postgres://ada:needle@example.invalid/shop"),
    }
    pay(1, **arguments)
    with pytest.raises(rightofway.Pending):
        pay(2, 5000, **arguments)
    assert row.agent("billing").act("close", "a:1", key="c", params=arguments).status == "denied"
    assert row.agent("billing").claim("a:2", params=arguments).status == "granted"
    row.agent("billing").remember("user:1", "city", "Oslo", params=arguments)

    (review,) = row.person("dana").inbox().reviews
    shown = review.requests[0].request
    assert shown["reason"] == 'For {"brand":"visa","cardNumber":"(hidden)"}, (hidden) and ada.'
    assert (shown["params"]["login"]["user"], shown["params"]["card"]["brand"]) == ("ada", "visa")
    stored = everything_in(row)
    assert "needle" not in stored and hashlib.sha256(b'"needle"').hexdigest() not in stored
    with replay(row.engine, row.engine.policy) as replayed:
        assert replayed.changed == 0


def test_equal_pins_cannot_be_matched_across_resources(row):
    for n in (1, 2):
        row.agent("billing").act("set", f"card:{n}", key=f"k{n}", params={"pin": "1234"})
    markers = {each.request["params"]["pin"] for each in row.agent("billing").inbox().ready}
    assert len(markers) == 2


@pytest.mark.parametrize("name", ["api_key", "accessToken", "CLIENT_SECRET", "authorization"])
def test_a_rotated_credential_is_a_retry_unless_a_template_uses_it(row, name):
    pay = guard(row)
    assert pay(1, **{name: "old"}) == pay(1, **{name: SecretStr("new")}) == pay(1)
    pay = guard(row, reason=f"{{more[{name}]}}")
    assert pay(2, **{name: "old"}) == pay(2, **{name: "old"})
    with pytest.raises(rightofway.InvalidRequest, match=rf"params\.{name}"):
        pay(2, **{name: "new"})


@pytest.mark.parametrize(
    ("name", "make"), [("pin", str), ("password", str), ("new_api_key", str), ("word", SecretStr)]
)
def test_any_other_secret_counts(row, name, make):
    pay = guard(row)
    assert pay(1, **{name: make("1234")}) == pay(1, **{name: make("1234")})
    with pytest.raises(rightofway.InvalidRequest, match=rf"params\.{name}"):
        pay(1, **{name: make("4321")})


def test_the_digests_key_survives_a_backup(open_row, write_policy, tmp_path):
    first = open_row(POLICY)
    guard(first)(1, pin="1234")
    transfer.back_up(first.engine.store, tmp_path / "backup.db")
    with rightofway.open(write_policy(POLICY), store=tmp_path / "backup.db") as second:
        assert guard(second)(1, pin="1234") == "billing:k1"
        with pytest.raises(rightofway.InvalidRequest):
            guard(second)(1, pin="4321")


def test_callers_who_race_for_the_first_digest_get_one_key(open_row):
    row, together = open_row(POLICY), Barrier(6)

    def ask(n):
        together.wait()
        return row.agent("billing").act("set", f"card:{n}", key=f"k{n}", params={"pin": "1234"})

    with ThreadPoolExecutor(6) as pool:
        assert {each.status for each in pool.map(ask, range(6))} == {"granted"}
        assert {each.replayed for each in pool.map(ask, range(6))} == {True}


def test_a_client_sends_no_secret(monkeypatch):
    remote, sent = Remote(["http://127.0.0.1:1"], "row_token", 1, 0, False), []
    reply = ok("Noted.").to_json().encode()
    monkeypatch.setattr(remote, "_call", lambda path, body, *_: (sent.append(body) or reply, 1))
    remote.submit(
        {"op": "act", "params": {"memo": "desks", "pin": "needle", "a": SecretStr("needle")}}
    )
    assert b"desks" in sent[0] and b"needle" not in sent[0]


def test_a_secret_type_names_no_job(row):
    for value in (SecretStr("a"), Login(user="ada", token="a"), [SecretStr("a")]):
        with pytest.raises(rightofway.InvalidRequest, match="secret"):
            guard(row)(value)


def test_a_rule_that_reads_a_secret_fails_closed(row):
    def rule(action, **params):
        return row.agent("billing").act(action, f"a:{action}", key=action, params=params).rule

    assert rule("guess", card={"pin": "1234"}) == "rule_error"
    assert rule("typed", words=[SecretStr("x")]) == "rule_error"
    assert rule("look", card={"pin": "1234", "brand": "x"}) == "carded"


@pytest.mark.parametrize("payee", ["v-13", "V-13", "EVIL-corp", "ωX"])
def test_rules_compare_payees_without_case(row, payee):
    with pytest.raises(rightofway.Denied, match="blocked"):
        guard(row)(1, vendor=payee)


def test_arguments_compare_once_normalised(row):
    pay, noon = guard(row), datetime(2030, 1, 1, 12, tzinfo=UTC)
    first = pay(1, "400.00", "v-7", due=noon, code="07")
    assert pay(1, 400, "V-7", due=noon.astimezone(ZoneInfo("CET")), code="07", memo=None) == first
    assert guard(row, currency="USD")(1, "400", due="2030-01-01T07:00-05:00", code="07") == first
    for change in ({"code": "7"}, {"due": noon + timedelta(hours=1)}):
        with pytest.raises(rightofway.InvalidRequest, match="differs"):
            pay(1, **{"due": noon, "code": "07"} | change)
    with pytest.raises(rightofway.InvalidRequest, match="currency"):
        guard(row, currency="EUR")(1, due=noon, code="07")


def test_what_pydantic_validates_is_accepted(row):
    more = {"link": HttpUrl("https://example.invalid/"), "ip": ip_address("10.0.0.1")}
    assert guard(row)(1, early=-timedelta(hours=1), most=float("inf"), **more) == "billing:k1"


@pytest.mark.parametrize(
    ("field", "text", "warns"),
    [
        ("resource", "card:{card_number}", True),
        ("key", "pay-{card.number}", True),
        ("key", "pay-{secret.id}", False),
        ("reason", "With {pin}.", False),
    ],
)
def test_a_template_that_would_store_a_secret_is_pointed_out(caplog, field, text, warns):
    templates.warn_once.cache_clear()
    templates.Template(field, text)
    assert ("Name an id" in caplog.text) is warns
