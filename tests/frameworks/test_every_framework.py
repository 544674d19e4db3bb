"""What holds in each framework, with a model that always uses the id `call_0`."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import rightofway
from rightofway.integrations.pauses import approve, reject
from rightofway.integrations.tools import Action
from support import ROOT
from support.frameworks import LARGE, POLICY, RIGS, SMALL, DeclinedError, make_rig, refunding
from support.serving import Served


@pytest.fixture(params=RIGS)
def framework(request):
    return request.param


@pytest.fixture
def sent():
    return []


@pytest.fixture
def rig(framework, row, sent, tmp_path):
    def make(action=None, agent=None, error=None):
        def refund(order: int, amount: str, note: str = "none") -> str:
            """Refunds an order."""
            sent.append((order, amount, rightofway.current().attempt))
            if error:
                raise error
            return f"sent {amount}"

        agent = agent or row.agent("support")
        return make_rig(framework, agent, refund, action or refunding(), tmp_path)

    return make


def test_an_order_is_refunded_once_however_it_is_spelt(rig, sent):
    assert rig().start(SMALL).told == "sent 20.00"
    told = rig().start({**SMALL, "order": "001"}, "b").told
    assert "already_done" in told and "support" in told and "Do not try it again" in told
    assert sent == [(1, "20.00", 1)]


def test_a_denial_reaches_the_model(rig, sent):
    assert "frozen forbids this: Order 13 is frozen" in rig().start({**SMALL, "order": 13}).told
    assert "`amount`" in rig().start({**SMALL, "amount": "-5"}, "b").told
    assert "amount" in rig().start({"order": 1}, "c").told
    assert sent == []


def test_an_id_that_another_conversation_used_is_a_new_call(rig, sent):
    reminding = rig(Action("remind", resource="order:{order}"))
    assert [reminding.start(SMALL, name).told for name in "ab"] == ["sent 20.00"] * 2
    assert len(sent) == 2


def test_a_key_of_ones_own_spans_conversations(rig, sent):
    keyed = rig(refunding(key="refund-{order}"))
    assert [keyed.start(SMALL, name).told for name in "ab"] == ["sent 20.00"] * 2
    assert "key_reused" in keyed.start({**SMALL, "amount": "21"}, "c").told
    assert len(sent) == 1


@pytest.mark.parametrize("is_served", [False, True])
def test_each_review_pauses_the_run(rig, row, sent, is_served):
    with Served(row) as server:
        door = server if is_served else row
        run = rig(agent=door.agent("support"))
        [first] = run.start({**LARGE, "order": 7}).pauses
        assert json.loads(json.dumps(first)) == first
        assert (first["rule"], first["amount"]) == ("fraud_check", "400.00")
        assert first["params"] == {"order": 7, "amount": "400.00", "note": "none"}
        assert run.resume().pauses == [first]
        assert "above shop's threshold" in first["message"]
        assert approve(door.person("dana"), first).status == "granted"
        door.person("dana").instruct("support", key="wait")
        [second] = run.resume().pauses
        with pytest.raises(rightofway.InvalidRequest, match="question has changed"):
            approve(door.person("dana"), first)
        assert sent == []
        assert approve(door.person("dana"), second).approvers == ["dana"]
        assert run.resume().told == "sent 400.00"
    assert len(sent) == 1


def test_resuming_approves_nothing(rig, row, sent):
    [pause] = rig().start(LARGE).pauses
    for outsider in (row.agent("support"), row.person("vic"), row.person("nobody")):
        with pytest.raises(rightofway.Denied):
            approve(outsider, pause)
    turn = rig().insist()
    assert turn.pauses == [pause] or "not carried out" in turn.told
    assert sent == []


def test_no_means_no(rig, row, sent):
    [pause] = rig().start(LARGE).pauses
    reject(row.person("dana"), pause, "Outside the returns period.")
    assert "Outside the returns period" in rig().resume().told
    assert rig().start(SMALL, "b").pauses[0]["rule"] == "refused_before"
    assert sent == []


@pytest.mark.parametrize("key", [None, "refund-{order}"])
def test_a_review_that_timed_out_is_not_reopened(rig, simulate, sent, key):
    row = simulate(POLICY)
    run = rig(refunding(key=key), agent=row.agent("support"))
    run.start(LARGE)
    row.submit({"op": "inbox", "person": "dana", "after": "25h"})
    assert "(expired, rule timeout)" in run.resume().told
    assert sent == []


def test_a_window_is_sat_out(rig):
    assert rig(refunding("slow_refund")).start(SMALL).told == "sent 20.00"


def test_a_call_waits_its_turn_behind_a_running_rival(rig, row, sent):
    rival = row.agent("shipping")
    rival.act("change_address", "order:1", key="k", begin=True)
    before = rival.history("order:1").entries
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(rig().start, SMALL)
        while not turn.done() and rival.history("order:1").entries == before:
            time.sleep(0.01)
        assert sent == []
        rival.finish("k", outcome="done")
    assert turn.result().told == "sent 20.00"


def test_a_payment_waits_for_the_accounts_writer(rig, row, sent):
    run, writer = rig(agent=row.agent("sales")), row.agent("support")
    [pause] = run.start(SMALL).pauses
    approve(writer, pause)
    assert run.resume().pauses[0]["review"] is None
    writer.begin(id=pause["id"])
    writer.finish(id=pause["id"], outcome="done", result={"receipt": 1.5})
    assert "1.5" in run.resume().told
    assert sent == []


@pytest.mark.parametrize(("error", "held"), [(DeclinedError, "0.00"), (TimeoutError, "20.00")])
def test_only_a_named_exception_is_a_failure(rig, row, sent, error, held):
    with suppress(error):
        rig(error=error()).start(SMALL)
    assert row.agent("support").balance("shop").held == held
    rig().start(SMALL, "b")
    assert len(sent) == (2 if error is DeclinedError else 1)


RESUME = """
import pathlib, sys, rightofway
from support.frameworks import make_rig, refunding

def refund(order: int, amount: str, note: str = "none") -> str:
    "Refunds an order."
    return f"sent {amount} from afar"

row = rightofway.open(store="store.db", create=True)
rig = make_rig(sys.argv[1], row.agent("support"), refund, refunding(), pathlib.Path())
print(rig.resume().told)
"""


@pytest.mark.parametrize("framework", RIGS[1:])
def test_another_process_resumes_and_a_second_resume_repeats_nothing(
    rig, framework, row, sent, tmp_path
):
    [pause] = rig().start(LARGE).pauses
    saved = {path: path.read_bytes() for path in tmp_path.glob("checkpoints.db")}
    approve(row.person("dana"), pause)
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests")}
    printed = subprocess.check_output(
        [sys.executable, "-c", RESUME, framework], cwd=tmp_path, env=environment, text=True
    )
    for path, content in saved.items():
        path.write_bytes(content)
    assert printed.strip() == rig().resume().told == "sent 400.00 from afar"
    assert sent == []
