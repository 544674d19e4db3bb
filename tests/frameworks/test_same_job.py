"""Which calls are one job, in each framework."""

import dataclasses
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from ipaddress import IPv4Address
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, HttpUrl, SecretStr, computed_field

import rightofway
from rightofway.api.plans import run
from rightofway.integrations.pauses import PausingGuard, approve
from rightofway.integrations.tools import Action, ToolCall
from support.frameworks import LARGE, SMALL, DeclinedError, refunding
from support.frameworks.talks import TALKS, LangChain, LangChainWithNoThread
from support.serving import Served

REMIND = Action("remind", resource="order:{order}")
MOVE = Action("change_address", resource="order:{order}")


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    def refund(order: int, amount: str = "1", note: str = "none") -> str:
        """Refunds an order."""
        ran.append(note)
        return f"receipt {len(ran)}"

    return refund


@pytest.fixture(params=TALKS)
def talk(request, row, refund):
    def begin(action, tool=refund, agent=None):
        return TALKS[request.param](agent or row.agent("support"), tool, action)

    return begin


def log_of(row, resource="order:1"):
    return row.person("dana").history(resource).to_json()


def test_a_repeat_gets_the_first_result_however_it_is_spelt(talk):
    chat = talk(refunding())
    again = {"order": "01", "amount": "20", "note": "none"}
    assert chat.say(SMALL, again) + chat.say(again) == ["receipt 1"] * 3


def test_a_key_that_holds_the_amount_has_one_spelling(talk):
    action = refunding(key="{order}-{amount}")
    assert (
        talk(action).say(SMALL) + talk(action).say({**SMALL, "amount": "20"}) == ["receipt 1"] * 2
    )


def test_equal_calls_in_one_message_are_one_job(talk, ran):
    assert talk(REMIND).say([SMALL] * 3) == ["receipt 1"] * 3


def test_a_conversation_with_no_thread_is_known_by_its_transcript(row, refund):
    one, two = (LangChainWithNoThread(row.agent("support"), refund, REMIND) for _ in "12")
    assert one.say([SMALL, SMALL], SMALL) + one.say(SMALL) == ["receipt 1"] * 4
    assert two.say(SMALL) == ["receipt 2"]


def test_a_repeatable_tool_runs_each_time(talk):
    chat = talk(Action("remind", resource="order:{order}", repeatable=True))
    assert sorted(chat.say(SMALL, [SMALL, SMALL])) == ["receipt 1", "receipt 2", "receipt 3"]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("second", [SMALL, {"order": 2}])
def test_two_calls_that_share_an_id_both_run(row, refund, ran, is_async, second):
    action = Action("remind", resource="order:{order}", repeatable=second is SMALL)
    chat = LangChain(row.agent("support"), refund, action, is_async)
    chat.run([[("same", SMALL), ("same", second)]])
    assert len(ran) == 2


def test_two_calls_that_share_an_id_both_wait(row, refund):
    chat = LangChain(row.agent("support"), refund, refunding())
    chat.run([[("same", LARGE), ("same", {**LARGE, "order": 2})]])
    assert len(row.person("dana").inbox().reviews) == 2


def test_a_repeat_after_a_failure_runs(talk, ran):
    def refund(order: int, amount: str) -> str:
        """Refunds an order."""
        ran.append(order)
        if len(ran) == 1:
            raise DeclinedError
        return "sent"

    chat = talk(refunding(), refund)
    with suppress(DeclinedError):
        chat.say(SMALL)
    assert chat.say(SMALL) == ["sent"]


@pytest.mark.parametrize("key", [None, "{order}-{note}"])
def test_a_repeat_after_a_later_act_is_no_success(talk, ran, key):
    chat = talk(Action("change_address", resource="order:{order}", key=key))
    told = chat.say(*({"order": 1, "note": each} for each in ("open", "closed", "open")))
    assert ran == ["open", "closed"]
    assert "not carried out (lost, rule superseded)" in told[2] and "on purpose" in told[2]


def test_the_very_same_call_gets_its_result_after_a_later_act(row):
    guard = PausingGuard(row.agent("support"), {})
    calls = [ToolCall("move", {"order": 1, "to": to}, to, "message", "chat") for to in "aba"]
    told = [
        run(guard.carry_out(MOVE, call, lambda n=n: n), guard.transport)
        for n, call in enumerate(calls)
    ]
    assert told == [0, 1, 0]


def test_a_reversed_payments_repeat_is_no_success(talk, row, ran):
    chat = talk(refunding())
    chat.say(SMALL)
    row.person("dana").reverse(id=row.person("dana").history("order:1").entries[0]["id"])
    [told] = chat.say(SMALL)
    assert "rule reversed" in told and "new conversation" in told and len(ran) == 1


@pytest.mark.parametrize("is_served", [False, True])
def test_a_new_run_takes_over_its_agents_approved_request(talk, row, ran, is_served):
    with Served(row) as server:
        agent = (server if is_served else row).agent("support")
        [pause] = talk(refunding(), agent=agent).say(LARGE)
        assert "duplicate" in talk(refunding(), agent=agent).say(LARGE)[0]
        approve(row.person("dana"), pause)
        again = {**LARGE, "amount": "400"}
        assert talk(refunding(), agent=agent).say(again, LARGE) == ["receipt 1"] * 2
    assert row.agent("support").status(id=pause["id"]).status == "done"


def test_an_approval_of_a_shared_action_is_taken_over_once(talk, row, ran):
    [pause] = talk(REMIND).say({"order": 7})
    approve(row.person("dana"), pause)
    assert talk(REMIND).say({"order": 7}, {"order": 7}) == ["receipt 1"] * 2
    assert talk(REMIND).say({"order": 7})[0]["rule"] == "fraud_check"


def test_an_approval_serves_no_other_job_or_agent(talk, row, ran):
    approve(row.person("dana"), talk(REMIND).say({"order": 7})[0])
    talk(REMIND).say({"order": 7, "note": "other"})
    talk(REMIND, agent=row.agent("sales")).say({"order": 7})
    assert ran == [] and len(row.person("dana").inbox().reviews) == 2


def test_a_pin_tells_jobs_apart_and_a_rotated_key_does_not(talk, row, ran):
    def unlock(order: int, pin: str, api_key: str, word: SecretStr) -> str:
        """Unlocks an order."""
        ran.append(pin)
        return f"try {len(ran)}"

    def call(pin, api_key="sk-old", word="sesame"):
        return {"order": 1, "pin": pin, "api_key": api_key, "word": word}

    calls = [call("pin-a"), call("pin-a", "sk-new"), call("pin-b"), call("pin-b", "sk-new")]
    told = talk(REMIND, unlock).say(*calls, call("pin-b", word="barley"))
    assert told == ["try 1", "try 1", "try 2", "try 2", "try 3"]
    assert not any(secret in log_of(row) for secret in ("pin-", "sk-", "sesame", "sha256"))
    [pause] = talk(REMIND, unlock).say({**call("pin-a"), "order": 7})
    assert pause["params"] == {"order": 7} | dict.fromkeys(("pin", "api_key", "word"), "(hidden)")


@pytest.mark.parametrize(
    ("name", "terms"),
    [("pin", {}), ("ssn", {"hide": ["ssn"]}), ("ssn", {"params": lambda a: {"order": a["order"]}})],
)
def test_a_key_says_nothing_of_a_secret(row, name, terms):
    action = Action("remind", resource="order:{order}", **terms)
    guard, gate, ran = PausingGuard(row.agent("support"), {}), threading.Barrier(6), []
    calls = [ToolCall("t", {"order": 1, name: f"s-{n % 3}"}, f"c{n}", "m") for n in range(6)]
    assert len({guard.request(action, call)["key"] for call in calls}) == 1

    def send(call):
        gate.wait()
        try:
            run(
                guard.carry_out(action, call, lambda: ran.append(call.arguments[name])),
                guard.transport,
            )
        except rightofway.Lost as lost:
            assert lost.decision.rule == "superseded"

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(send, calls))
    assert sorted(ran) == ["s-0", "s-1", "s-2"] and '"s-' not in log_of(row)


class Line(BaseModel):
    link: HttpUrl
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


def test_whatever_pydantic_validated_is_accepted_and_is_the_same_next_time(talk):
    def mail(
        order: int,
        host: IPv4Address,
        due: datetime,
        lines: list[Line],
        ticket: Annotated[uuid.UUID, Field(default_factory=uuid.uuid4)],
    ) -> str:
        """Sends links."""
        return uuid.uuid4().hex

    call = {"order": 1, "host": "127.0.0.1", "lines": [{"link": "https://example.invalid/1"}]}
    times = ("2030-01-01T08:00:00Z", "2030-01-01T09:00:00+01:00")
    first, second = talk(REMIND, mail).say(*({**call, "due": each} for each in times))
    assert first == second and len(first) == 32


def test_a_result_that_was_not_kept_is_said_to_be_done(talk, row, ran):
    def refund(order: int, amount: str) -> str:
        """Refunds an order."""
        ran.append(order)
        return "x" * 2_000_000

    told = talk(refunding(), refund).say(SMALL, SMALL)
    assert "already been carried out" in told[1] and ran == [1]


def test_a_repeat_gets_the_types_that_the_first_call_returned(talk):
    def refund(order: int):
        """Refunds an order."""
        return Line(link="https://example.invalid/1")

    first, second = talk(REMIND, refund).say({"order": 1}, {"order": 1})
    assert first == second


def pay(due: datetime) -> str:
    """Pays the order that is due then."""
    return "paid"


def test_one_instant_is_one_resource_at_every_door(talk, row):
    terms = {"resource": "order:{due}", "account": "shop", "amount": 5}
    guarded = row.agent("support").action("refund", key="k", fails_on=(), **terms)(pay)
    guarded(datetime.fromisoformat("2030-01-01T08:00Z"))
    [told] = talk(Action("refund", **terms), pay).say({"due": "2030-01-01T09:00+01:00"})
    assert "already_done" in told


def test_what_was_paid_under_a_time_as_sent_stays_paid(talk, row):
    agent, due = row.agent("support"), "2030-01-01T09:00:00+01:00"
    agent.act("refund", f"order:{due}", key="old", account="shop", amount=5, begin=True)
    agent.finish("old", outcome="done")
    action = Action("refund", resource="order:{due}", account="shop", amount=5)
    assert "already_done" in talk(action, pay).say({"due": due})[0]


@pytest.mark.parametrize("was_done", [False, True])
def test_a_call_under_its_former_key_keeps_its_approval_and_its_result(row, was_done):
    agent, key = row.agent("support"), "call_0.4a165f7eeb8b739ae522c3f3"
    asked = agent.act("refund", "order:1", key=key, account="shop", amount=400, params=LARGE)
    row.person("dana").approve(asked.id, review=asked.review.id)
    if was_done:
        agent.begin(key)
        agent.finish(key, outcome="done", result="then")
    guard = PausingGuard(agent, {})
    plan = guard.carry_out(refunding(), ToolCall("refund", LARGE, "call_0", "a"), lambda: "now")
    assert run(plan, guard.transport) == ("then" if was_done else "now")
    assert agent.status(key).status == "done"


@pytest.mark.parametrize("place", ["parameter", "model", "computed", "tuple", "dataclass"])
def test_a_default_from_a_coarse_clock_makes_no_new_job(talk, ran, place):
    def clock():
        """It moves only while the tool runs."""
        return len(ran)

    class Mail(BaseModel):
        at: int = Field(default_factory=clock)

    class Stamped(Mail):
        @computed_field
        def due(self) -> int:
            return self.at + 1

    @dataclasses.dataclass(frozen=True)
    class Letter:
        at: int = dataclasses.field(default_factory=clock)

    kind, left_out, given = {
        "parameter": (Annotated[int, Field(default_factory=clock)], {}, 77),
        "model": (Mail, {"mail": {}}, {"at": 77}),
        "computed": (Stamped, {"mail": {}}, {"at": 77}),
        "tuple": (tuple[Mail, ...], {"mail": [{}]}, [{"at": 77}]),
        "dataclass": (Letter, {"mail": {}}, {"at": 77}),
    }[place]

    def send(order: int, mail: kind) -> str:
        """Sends a mail."""
        ran.append(order)
        return f"mail {len(ran)}"

    calls = [{"order": 1, **left_out}] * 2 + [{"order": 1, "mail": given}]
    assert talk(REMIND, send).say(*calls) == ["mail 1", "mail 1", "mail 2"]


def test_a_template_reads_a_factorys_default_and_a_constant_one_is_shown(talk):
    settings = {"fee": "400"}

    class Terms(BaseModel):
        amount: str = Field(default_factory=lambda: settings["fee"])
        tags: list[str] = Field(default_factory=list)
        by: list[str] = Field(default_factory=lambda: ["card"])

    def refund(order: int, terms: Terms) -> str:
        """Refunds an order."""

    [pause] = talk(refunding(amount="{terms.amount}"), refund).say({"order": 1, "terms": {}})
    assert pause["amount"] == "400.00"
    assert pause["params"]["terms"] == {"amount": None, "tags": [], "by": ["card"]}


def test_a_lone_dataclass_keeps_what_the_model_gave(row, ran):
    @dataclasses.dataclass
    class Letter:
        order: int
        ticket: str = dataclasses.field(default_factory=lambda: str(len(ran)))

    def send(letter: Letter) -> str:
        ran.append(letter.ticket)
        return "sent"

    action = Action("remind", resource="order:{letter.order}")
    calls = [{"order": 1}] * 2 + [{"order": 1, "ticket": each} for each in "ab"]
    TALKS["pydantic-ai"](row.agent("support"), send, action).say(*calls)
    assert ran == ["0", "a", "b"]
