"""A secret's name counts even where the JSON form of the value drops or changes it."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import NamedTuple

import msgspec
import pytest
from pydantic import BaseModel, Field

import rightofway
from rightofway.store import transfer
from rightofway.values import secrets

POLICY = """
policy_version: 1
scope:
  resources:
    order:
      actions: {refund: {money: true, once: false}, remind: {}}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money:
  accounts: {operating: {currency: USD, writer: billing, approval_above: 1000}}
"""
SECRET = "hunter2-planted"


class Login(NamedTuple):
    user: str
    password: str


class Aliased(BaseModel):
    token: str = Field(alias="apiKey")
    login: Login | None = None


class Shortened(BaseModel, serialize_by_alias=True):
    password: str = Field(alias="pw")


class Renamed(msgspec.Struct, rename={"password": "pw"}):
    password: str


@dataclass
class Holder:
    logins: list


def stored(row):
    with row.engine.store.reading() as reader:
        return repr([reader.rows(f"SELECT * FROM {table.name}") for table in transfer.tables()])


def guard(row, **fields):
    terms = {"resource": "order:1", "key": "k", "reason": "for {thing}", "fails_on": ()}
    return row.agent("billing").action("remind", **terms | fields)(lambda thing: "sent")


@pytest.mark.parametrize(
    "thing",
    [
        Login("ann", SECRET),
        Aliased(apiKey=SECRET, login=Login("ann", SECRET)),
        Shortened(pw=SECRET),
        Renamed(SECRET),
        Holder([Login("ann", SECRET)]),
        [("Accept", "*/*"), ("Authorization", SECRET)],
        [(b"x-api-key", SECRET)],
        {b"password": SECRET},
        {"creditcardnumber": SECRET, "\uff30\uff29\uff2e": SECRET},
    ],
)
def test_it_is_not_stored_and_the_call_replays(simulate, thing):
    row = simulate(POLICY)
    assert [guard(row)(thing), guard(row)(thing)] == ["sent"] * 2
    assert SECRET not in stored(row)


def test_a_call_that_was_stored_without_the_names_still_replays(simulate):
    remind = guard(simulate(POLICY), reason=None)
    assert remind({"token": "first", "login": ["ann", SECRET]}) == "sent"
    assert remind(Aliased(apiKey="rotated", login=Login("ann", SECRET))) == "sent"
    with pytest.raises(rightofway.InvalidRequest, match=r"params\.thing"):
        remind(Aliased(apiKey="first", login=Login("ann", "another")))


def test_what_lies_beside_it_stays_visible():
    concealed = secrets.conceal({"login": Login("ann", SECRET), "fields": ["pin", "email"]})
    assert secrets.blank(concealed) == {"login": ["ann", "(hidden)"], "fields": ["pin", "email"]}
    assert secrets.conceal(concealed) == concealed


def test_a_reason_does_not_print_an_object_that_shows_it(simulate):
    row = simulate(POLICY)
    guard(row, params=lambda thing: {})(SimpleNamespace(password=SECRET))
    assert SECRET not in stored(row)


def test_an_error_names_the_argument_and_not_its_value(simulate):
    with pytest.raises(rightofway.InvalidRequest, match="password") as caught:
        guard(simulate(POLICY))({"password": SECRET + "\0"})
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("payee", [None, "v-7"])
def test_a_key_that_spells_the_amount_anew_does_not_pay_again(simulate, payee):
    terms = {"resource": "order:1", "account": "operating", "amount": "{amount}", "payee": payee}
    action = (
        simulate(POLICY).agent("billing").action("refund", key="r{amount}", fails_on=(), **terms)
    )
    refund = action(lambda amount: "sent")
    assert refund("400") == "sent"
    with pytest.raises(rightofway.Refused) as caught:
        refund("400.00")
    assert caught.value.decision.rule == "possible_duplicate"


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: SECRET} for name in ("stripe_secret_key", "aws_secret_access_key", "privateKey")),
        *({name: SECRET} for name in ("refresh_token", "X-Auth-Token", "cvc", "key_passphrase")),
        {"api_keys": [SECRET]},
        {"card": {"number": SECRET}},
        {"paid_by": {"card": [{"number": SECRET}]}},
        {"dsn": f"postgresql+psycopg://app:{SECRET}@db/shop"},
        {"brokers": [f"redis://:{SECRET}@cache:6379"]},
    ],
    ids=str,
)
def test_the_usual_credentials_are_hidden(arguments):
    concealed = secrets.conceal(arguments)
    assert SECRET not in str(concealed) + str(secrets.mask(arguments))
    assert secrets.conceal(concealed) == concealed


def test_their_lookalikes_stay_visible():
    arguments = {
        "issue": {"key": "OPS-1", "number": 7},
        "page_token": "p2",
        "public_key": "ssh-ed25519 AAAA",
        "links": ["https://shop.example:8443/a@b", "ssh://git@host/repo", "mailto:a@b.example"],
    }
    assert secrets.conceal(arguments) == secrets.mask(arguments) == arguments
