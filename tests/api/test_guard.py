import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from decimal import Decimal, localcontext

import pytest

import rightofway
from support import outcome


class DeclinedError(Exception):
    pass


class Bank:
    """Records the idempotency key of each call, and raises what it has been told to."""

    def __init__(self, *errors):
        self.errors, self.keys = list(errors), []

    def send(self, invoice, amount=100):
        self.keys.append(rightofway.current().provider_key)
        if self.errors:
            raise self.errors.pop(0)
        return f"receipt-{len(self.keys)}"


def guard(handle, action="pay", **settings):
    fields = {"key": "pay-{invoice}", "account": "operating", "amount": "{amount}", **settings}
    return handle.action(action, resource="invoice:{invoice}", fails_on=DeclinedError, **fields)


@pytest.fixture
def billing(agents):
    return agents.agent("billing")


def funds(handle):
    balance = handle.balance("operating")
    return balance.held, balance.spent


def when_pending(person):
    while not (reviews := person.inbox().reviews):
        time.sleep(0.01)
    return reviews[0]


def test_a_repeated_call_returns_the_stored_result(billing):
    bank = Bank()
    pay = guard(billing)(bank.send)
    assert [pay("1"), pay("1", amount=Decimal("100.00")), pay("1", 100.0)] == ["receipt-1"] * 3
    assert funds(billing) == ("0.00", "100.00")


def test_other_arguments_under_the_same_key_are_refused(billing):
    pay = guard(billing)(Bank().send)
    pay("1")
    with pytest.raises(rightofway.InvalidRequest, match="amount"):
        pay("1", 101)


def test_a_definite_failure_frees_the_money_and_gets_a_new_provider_key(billing):
    bank = Bank(DeclinedError())
    pay = guard(billing)(bank.send)
    with pytest.raises(DeclinedError):
        pay("1")
    assert funds(billing) == ("0.00", "0.00")
    assert pay("1") == "receipt-2"
    assert len(set(bank.keys)) == 2


@pytest.mark.parametrize("error", [TimeoutError("card 4242"), KeyboardInterrupt()])
def test_any_other_exception_leaves_it_unknown_and_held(billing, error):
    bank = Bank(error)
    pay = guard(billing)(bank.send)
    with pytest.raises(type(error)):
        pay("1")
    with pytest.raises(rightofway.OutcomeUnknown) as refused:
        pay("1")
    assert len(bank.keys) == 1
    assert funds(billing) == ("100.00", "0.00")
    assert "4242" not in str(refused.value)


def test_a_retry_safe_action_is_tried_again_with_the_same_provider_key(billing):
    bank = Bank(TimeoutError())
    pay = guard(billing, "charge")(bank.send)
    with pytest.raises(TimeoutError):
        pay("1")
    assert pay("1") == "receipt-2"
    assert len(set(bank.keys)) == 1


def _not_found(invoice, amount=100):
    raise rightofway.DidNotHappen


def _turned_away(invoice, amount=100):
    raise DeclinedError


def _unreachable(invoice, amount=100):
    raise ConnectionError


@pytest.mark.parametrize(
    ("reconcile", "result", "calls"),
    [(lambda invoice: "found", "found", 1), (_not_found, "receipt-2", 2)],
)
def test_reconcile_settles_an_unknown_outcome(billing, reconcile, result, calls):
    bank = Bank(TimeoutError())
    pay = guard(billing, reconcile=reconcile)(bank.send)
    with pytest.raises(TimeoutError):
        pay("1")
    assert [pay("1"), pay("1")] == [result, result]
    assert (len(bank.keys), funds(billing)) == (calls, ("0.00", "100.00"))


def test_a_reconcile_that_cannot_tell_settles_nothing(billing):
    bank = Bank(TimeoutError())
    with pytest.raises(TimeoutError):
        guard(billing)(bank.send)("1")
    vague = [lambda _: None, lambda _: False, lambda _: [], lambda _: asyncio.sleep(0)]
    for reconcile in (*vague, _unreachable, _turned_away):
        with pytest.raises(rightofway.OutcomeUnknown):
            guard(billing, reconcile=reconcile)(bank.send)("1")
    assert (len(bank.keys), funds(billing)) == (1, ("100.00", "0.00"))


class Undumpable:
    def model_dump(self):
        raise RuntimeError("The session is closed.")


@pytest.mark.parametrize(
    "result", [object(), Undumpable(), float("nan"), "x" * 2_000_000, "a\0b"], ids=type
)
def test_a_result_that_cannot_be_stored_is_still_a_success(billing, result):
    pay = guard(billing)(lambda invoice, amount: result)
    assert pay("1", 100) is result
    assert billing.status("pay-1").status == "done"


@dataclass
class Receipt:
    number: str
    fee: float
    total: Decimal


def test_a_stored_result_comes_back_as_its_annotated_type(billing):
    @guard(billing)
    def pay(invoice, amount) -> Receipt:
        return Receipt("r-1", 0.1, Decimal("100.10"))

    assert pay("1", 100) == pay("1", 100) == Receipt("r-1", 0.1, Decimal("100.10"))


def test_a_refusal_carries_its_decision_and_runs_nothing(agents, billing):
    agents.agent("treasury").defer("invoice:1", key="hold", reason="Cash is low.")
    bank = Bank()
    with pytest.raises(rightofway.Lost) as refused:
        guard(billing)(bank.send)("1")
    assert refused.value.decision.rivals[0].reason == "Cash is low."
    assert bank.keys == []


@pytest.mark.parametrize("op", ["approve", "reject"])
def test_wait_blocks_until_a_person_answers(agents, billing, op):
    bank, dana = Bank(), agents.person("dana")
    with pytest.raises(rightofway.Pending):
        guard(billing, wait=0.02)(bank.send)("1", 600)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(guard(billing, wait="60s")(bank.send), "1", 600)
        getattr(dana, op)("billing:pay-1", review=when_pending(dana).id)
        if op == "approve":
            assert call.result() == "receipt-1"
        else:
            assert isinstance(call.exception(), rightofway.Rejected)


def test_wait_sits_out_a_window_and_a_rival_in_progress(agents, billing):
    assert billing.act("slow", "invoice:1", key="a", begin=True, wait="60s").status == "started"
    with ThreadPoolExecutor(1) as pool:
        rival = pool.submit(agents.agent("treasury").act, "void", "invoice:1", key="b", wait="60s")
        time.sleep(0.1)
        billing.finish("a", outcome="done")
        assert rival.result().status == "granted"


def test_threads_that_share_a_key_get_one_effect_and_one_result(billing):
    bank, together = Bank(), threading.Barrier(8)
    pay = guard(billing, wait="60s")(bank.send)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: (together.wait(), pay("1"))[1], range(8)))
    assert results == ["receipt-1"] * 8


def test_a_long_call_is_kept_alive(billing):
    @guard(billing, ttl="1.5s")
    def pay(invoice, amount):
        first = billing.status("pay-1").expires
        while (state := billing.status("pay-1")).expires == first:
            time.sleep(0.05)
        return state.status

    assert pay("1", 100) == "running"


def test_the_amount_really_spent_can_be_less(billing):
    @guard(billing)
    def pay(invoice, amount):
        rightofway.current().amount = "99.991"

    with localcontext(prec=2):
        pay("1", Decimal("123.45"))
    assert funds(billing) == ("0.00", "100.00")


def test_an_overrun_on_an_unmetered_account_goes_to_a_person(agents, billing):
    @guard(billing)
    def pay(invoice, amount):
        rightofway.current().amount = 101
        return "receipt"

    assert pay("1", 100) == "receipt"
    assert [review.type for review in agents.person("dana").inbox().reviews] == ["unknown"]


def test_async_calls_run_once(billing):
    bank = Bank()

    @guard(billing, wait="60s")
    async def pay(invoice, amount):
        await asyncio.sleep(0.01)
        return bank.send(invoice)

    async def main():
        results = await asyncio.gather(*(pay("1", 100) for _ in range(5)))
        return results, (await billing.aio.balance("operating")).spent

    assert asyncio.run(main()) == (["receipt-1"] * 5, "100.00")


@pytest.mark.parametrize(("was_called", "status"), [(False, "failed"), (True, "unknown")])
def test_a_cancelled_task_is_unknown_only_if_it_was_called(billing, was_called, status):
    async def main():
        called = asyncio.Event()

        @guard(billing)
        async def pay(invoice, amount):
            called.set()
            await asyncio.sleep(60)

        task = asyncio.create_task(pay("1", 100))
        await (called.wait() if was_called else asyncio.sleep(0))
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        return called.is_set()

    assert asyncio.run(main()) is was_called
    assert billing.status("pay-1").status == status


def test_a_method_can_be_guarded_and_params_can_leave_a_client_out(billing):
    class Payer:
        @guard(billing, params=lambda self, invoice, amount, client: {"invoice": invoice})
        def pay(self, invoice, amount, client):
            return client.send(invoice)

    assert Payer().pay("1", 5, Bank()) == "receipt-1"


def test_mistakes_show_when_the_function_is_decorated(billing):
    with pytest.raises(TypeError, match="Did you mean 'invoice_id'"):
        guard(billing)(lambda invoice_id, amount: None)
    with pytest.raises(TypeError, match="generator"):
        guard(billing)(lambda invoice, amount: (yield))
    with pytest.raises(TypeError, match="fails_on"):
        billing.action("pay", key="k", fails_on="Declined")
    with pytest.raises(rightofway.RightOfWayError, match="inside a function"):
        rightofway.current()


def test_a_request_cannot_change_its_handles_identity_or_channel(agents):
    handle = agents.agent("helper", channel="email")
    request = {"op": "act", "key": "k", "action": "remind", "resource": "invoice:1"}
    decision = handle.submit({**request, "person": "dana", "channel": "phone"})
    assert (decision.id, *outcome(decision)) == ("helper:k", "denied", "channel")


def test_the_librarys_own_error_is_no_proof_that_nothing_happened(billing):
    @billing.action(
        "pay", resource="invoice:1", key="k", account="operating", amount=5, fails_on=ValueError
    )
    def charge():
        rightofway.current().amount = None

    with pytest.raises(ValueError, match="not an amount"):
        charge()
    assert billing.status("k").status == "unknown"


def test_a_future_is_no_result(billing):
    with ThreadPoolExecutor() as pool, pytest.raises(TypeError, match="wait for its future"):
        guard(billing)(lambda invoice, amount: pool.submit(int))(1, 5)
    assert billing.status("pay-1").status == "unknown"


def test_a_signal_before_the_report_stops_the_renewals(billing, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("rightofway.api.attempts.Attempt.report_success", interrupt)
    with pytest.raises(KeyboardInterrupt):
        guard(billing, ttl=0.2)(Bank().send)(1)
    with pytest.raises(rightofway.OutcomeUnknown):
        guard(billing, wait="20s")(Bank().send)(1)
