"""A released store kept secrets and results in the clear. It replays, and shows neither."""

import gzip
from datetime import timedelta
from pathlib import Path

import pytest
from pydantic import BaseModel, Field

import rightofway
from rightofway.audit import chain
from rightofway.audit.explain import explain
from rightofway.engine.simulation import START, Simulation
from rightofway.policy import loader
from rightofway.store.sqlite import SqliteStore
from rightofway.values.times import MINUTE

# The released decorator ran `guard` below with pin="needle-pin" and api_key="needle-key". Its
# `paid` returned "needle-result", `slip` a Slip, `span` 90 seconds and `nothing` None. `erased`
# and `erased-plain` (with no secrets) were erased, a person resolved `resolved`, and `waits` waits.
POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    till: {currency: USD, writer: clerk, opening_balance: 90000, approval_above: 900}
"""
SECRETS = {"pin": "needle-pin", "api_key": "needle-key"}


class Slip(BaseModel):
    slip_no: str = Field(alias="slipNo")


def guard(row, effect, returns=None, **fields):
    def pay(name, amount="400.00", **more):
        return effect()

    if returns:
        pay.__annotations__ = {"return": returns}
    terms = {"resource": "invoice:{name}", "key": "{name}", "amount": "{amount}", "payee": "V-7"}
    return row.agent("clerk").action("pay", account="till", fails_on=(), **terms | fields)(pay)


def never():
    pytest.fail("It was paid again.")


@pytest.fixture
def row(tmp_path):
    path = tmp_path / "old.db"
    kept = Path(__file__).with_name("format-1-secrets.db.gz")
    path.write_bytes(gzip.decompress(kept.read_bytes()))
    store = SqliteStore(path)
    with Simulation(loader.parse(POLICY, "rightofway.yaml"), store, START + MINUTE) as simulation:
        yield rightofway.RightOfWay(simulation)
        assert chain.verify(store).ok


def test_a_retry_replays_and_another_pin_does_not(row):
    pay = guard(row, never)
    assert pay("paid", **SECRETS) == "needle-result"
    assert pay("paid", "400", pin="needle-pin", api_key="rotated") == "needle-result"
    assert guard(row, never, reason="{more[api_key]}")("paid", **SECRETS) == "needle-result"
    with pytest.raises(rightofway.InvalidRequest, match=r"params\.pin"):
        pay("paid", pin="other", api_key="needle-key")


def test_results_come_back_as_they_were(row):
    assert guard(row, never, Slip)("slip", **SECRETS) == Slip(slipNo="s-4")
    assert guard(row, never, timedelta)("span", **SECRETS) == timedelta(seconds=90)
    assert guard(row, never)("nothing", **SECRETS) is None


@pytest.mark.parametrize(
    ("name", "more"), [("erased", SECRETS), ("erased-plain", {}), ("resolved", SECRETS)]
)
def test_what_has_no_result_is_still_done(row, name, more):
    with pytest.raises(rightofway.ResultNotKept):
        guard(row, never)(name, **more)
    with pytest.raises(rightofway.InvalidRequest):
        guard(row, never)(name, "401", **more)


def test_an_open_request_is_approved_and_carried_out(row):
    (review,) = row.person("dana").inbox().reviews
    row.person("dana").approve("clerk:waits", review=review.id)
    assert guard(row, lambda: "receipt")("waits", "5000", **SECRETS) == "receipt"


def test_nobody_else_is_shown_a_secret_or_a_result(row):
    dana, shown = row.person("dana"), []
    for name in ("paid", "waits"):
        shown += [dana.history(f"invoice:{name}"), dana.status(id=f"clerk:{name}")]
        shown += [explain(row.engine, f"clerk:{name}"), dana.inbox()]
    assert "400.00" in repr(shown) and "needle" not in repr(shown)
