"""A replay returns what the first call did, or says that it cannot. Nobody else sees a result."""

from collections import OrderedDict, deque
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import msgspec
import pytest
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, RootModel, SecretStr

import rightofway
from rightofway.api import results
from rightofway.audit.explain import explain
from rightofway.audit.replay import replay
from rightofway.store import log

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money:
  accounts: {operating: {currency: USD, writer: billing, approval_above: never}}
"""


class Slip(BaseModel):
    model_config = ConfigDict(extra="allow")

    number: str = Field(alias="slipNo")
    link: HttpUrl | None = None
    cents: Annotated[int, AfterValidator(lambda dollars: dollars * 100)] = 0
    anything: Any = None


class Login(BaseModel):
    token: SecretStr


@dataclass(frozen=True, slots=True)
class Receipt:
    rate: float
    lines: tuple[Slip, ...] = ()


@dataclass
class Total:
    cents: int

    def __post_init__(self):
        self.dollars = self.cents / 100


class Pair(NamedTuple):
    left: int
    right: date


class Row(msgspec.Struct, rename="camel"):
    row_id: UUID


class Plan(Enum):
    PRO = "pro"


SLIP = Slip(slipNo="s-4", link="https://example.invalid/4", cents=3, anything=(1, 0.5), more=1)
VALUES = [
    *(None, "", 0, False, {"a": [1, None]}, 0.1, 2.0, float("inf"), Decimal("5"), b"\xff", "a\0b"),
    *((1, [2.5]), {1: "a", (2, 3): {4}}, deque([1]), OrderedDict(a=1), ["float", "1"]),
    *(timedelta(seconds=90), -timedelta(microseconds=1), Path("a/b"), ip_address("10.0.0.1")),
    datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris")),
    *(SLIP, [SLIP], Receipt(0.1, (SLIP,)), Pair(1, date(2030, 1, 1)), Row(UUID(int=1)), Plan.PRO),
    *(HttpUrl("https://example.invalid/"), RootModel[list[float]]([0.5])),
]


@pytest.fixture
def row(simulate):
    return simulate(POLICY)


def guard(row, function, key="k"):
    terms = {"resource": f"invoice:{key}", "account": "operating", "amount": 5, "payee": "v-7"}
    return row.agent("billing").action("pay", key=key, fails_on=(), **terms)(function)


def test_a_replay_is_equal_and_of_the_same_type_with_no_annotation(row):
    for key, value in enumerate(VALUES):
        calls = iter([value])
        pay = guard(row, lambda: next(calls), str(key))  # noqa: B023
        assert pay() is value
        again = pay()
        assert (again, repr(again)) == (value, repr(value))


def test_another_process_finds_the_class_by_its_module(row):
    pay = guard(row, lambda: (Receipt(0.1, (SLIP,)), Total(250)))
    first = pay()
    results._seen.clear()
    assert (pay(), pay()[1].dollars) == (first, 2.5)


def test_a_class_that_has_moved_is_rebuilt_from_the_annotation(row):
    @dataclass
    class Moved:
        rate: float

    guard(row, lambda: Moved(0.1))()
    results._seen.clear()

    def pay() -> Receipt:
        raise AssertionError

    assert guard(row, pay)() == Receipt(0.1)
    with pytest.raises(rightofway.ResultNotKept):
        guard(row, lambda: None)()


@pytest.mark.parametrize(
    "value", [object(), "x" * 2_000_000, [SecretStr("needle")], Login(token="needle")], ids=type
)
def test_a_result_that_was_not_kept_raises(row, value):
    pay = guard(row, lambda: value)
    assert pay() is value
    with pytest.raises(rightofway.ResultNotKept, match="billing:k is done") as raised:
        pay()
    assert not isinstance(raised.value, rightofway.Refused)
    assert "needle" not in row.agent("billing").status("k").to_json()


def test_an_erased_result_raises(row):
    pay = guard(row, lambda: "receipt")
    pay()
    assert row.submit({"op": "erase", "person": "dana", "resource": "invoice:k"}).status == "ok"
    with pytest.raises(rightofway.ResultNotKept):
        pay()


def test_what_a_person_reports_is_typed_by_the_annotation_or_raises(row):
    def pay() -> Slip:
        raise TimeoutError

    def send() -> None:
        raise TimeoutError

    for key, result in (("a", {"slipNo": "s"}), ("b", None), ("c", "paid"), ("d", None)):
        with pytest.raises(TimeoutError):
            guard(row, pay, key)()
        row.person("dana").finish(id=f"billing:{key}", outcome="done", result=result)
    assert guard(row, pay, "a")() == Slip(slipNo="s")
    assert guard(row, send, "d")() is None
    for key in "bc":
        with pytest.raises(rightofway.ResultNotKept):
            guard(row, pay, key)()


def test_a_reversed_payment_is_refused_with_the_way_to_pay_again(row):
    pay = guard(row, lambda: "receipt")
    pay()
    row.person("dana").reverse("billing:k", reason="The bank returned it.")
    with pytest.raises(rightofway.Reversed, match="new `key`") as raised:
        pay()
    assert raised.value.decision.result is None


def test_only_its_author_reads_a_result(row):
    guard(row, lambda: ("needle", 0.5))()
    assert row.agent("billing").status("k").result == ["needle", Decimal("0.5")]
    dana = row.person("dana")
    others = (
        *(each.status(id="billing:k") for each in (dana, row.agent("audit"))),
        dana.finish(id="billing:k", outcome="done"),
        dana.history("invoice:k"),
        explain(row.engine, "billing:k"),
        [entry.body for entry in log.stream(row.engine.store)],
    )
    assert "needle" not in repr(others)
    with replay(row.engine, row.engine.policy) as replayed:
        assert replayed.changed == 0
