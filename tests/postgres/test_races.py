"""Real processes, held at a lock so that they meet at the worst moment."""

import random
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

import pytest

import rightofway
from rightofway.state import log_entries, timeouts
from rightofway.store import log
from rightofway.store.base import ACCOUNT, LOG_HEAD, RESOURCE, WHOLE_WORLD, OutOfOrder
from support import POLICIES


@pytest.fixture
def holding(cluster):
    @contextmanager
    def hold(row, lock):
        with cluster.connect() as db:
            key = [row.engine.store.key_of(lock)]
            db.execute("SELECT pg_advisory_lock(%s)", key)
            yield
            # A forked process shares the socket, so closing it may not end the session.
            db.execute("SELECT pg_advisory_unlock(%s)", key)

    return hold


@pytest.fixture
def line_up(cluster, fork, holding):
    """Sends each request from its own process, and lets them go once they all wait, in order."""

    def race(row, lock, *requests):
        racers = []
        with holding(row, lock):
            for request in requests:
                racers.append(fork(row.submit, request))
                cluster.await_waiters(len(racers))
        return [racer.result() for racer in racers]

    return race


def test_a_grant_that_is_displaced_while_its_begin_waits_does_not_start(open_row, line_up, pay):
    row = open_row("payables")
    row.submit(pay(1, observation={"source": "erp", "sequence_number": 1}))
    fresher = pay(1, key="fresher", observation={"source": "erp", "sequence_number": 2})
    begin = {"op": "begin", "agent": "invoice-agent", "key": "pay-1"}
    raced = line_up(row, (RESOURCE, "invoice:1"), fresher, begin)
    assert [each.status for each in raced] == ["granted", "lost"]


@pytest.mark.parametrize("second_key", ["pay-1", "another"])
def test_one_invoice_starts_once(open_row, line_up, pay, second_key):
    first, second = pay(1, begin=True), pay(1, begin=True, key=second_key)
    raced = line_up(open_row("payables"), LOG_HEAD, first, second)
    assert [each.status == "started" for each in raced] == [True, False]


def test_two_invoices_cannot_both_take_the_last_of_the_money(open_row, line_up, pay):
    requests = [pay(number, account="petty", amount="0.20") for number in (1, 2)]
    raced = line_up(open_row("payables"), LOG_HEAD, *requests)
    assert [each.rule for each in raced] == ["unopposed", "reserve_held"]


@pytest.mark.parametrize("account", ["operating", "card"], ids=["its own", "a rival's"])
def test_the_clock_is_read_after_the_wait_for_an_account(
    open_row, cluster, holding, fork, pay, store, checked_log, account
):
    row = open_row("payables")
    row.submit(pay(1, key="rival", account="card", payee="v-1"))
    with holding(row, (ACCOUNT, account)):
        payer = fork(row.submit, pay(1))
        cluster.await_waiters(1)
        time.sleep(0.01)
        released = time.time_ns() // 1_000_000 * 1000
    payer.result()
    assert checked_log(store)[-1].effective >= released


def test_answers_on_unrelated_resources_all_count_towards_a_threshold(
    open_row, line_up, store, checked_log
):
    row = open_row("team")
    row.submit({"op": "instruct", "person": "dana", "key": "wait", "to": ["writer"]})
    answers = []
    for number in range(timeouts.FEWEST_SAMPLES + 2):
        held = row.agent("writer").act("post", f"paper:{number}", key=str(number))
        answers.append({"op": "approve", "person": "dana", "id": held.id, "review": held.review.id})
    for answer in answers[:-3]:
        row.submit(answer)
    line_up(row, LOG_HEAD, *answers[-3:])
    with row.engine.store.reading() as reader:
        assert timeouts.load(reader)["instructor:dana"].samples == len(answers)
    assert [entry.type for entry in checked_log(store)].count("threshold") == 1


def test_a_proposal_meets_the_precedent_that_is_logged_before_it(open_row, line_up):
    row = open_row("team")
    propose = {"op": "propose", "key": "k", "concern": "Rework."}
    row.submit({**propose, "agent": "back-1", "topic": "db/pool", "choice": "bouncer"})
    finish = {"op": "finish", "agent": "back-1", "key": "k", "outcome": "done"}
    against = {**propose, "agent": "front", "topic": "db/pool/replica", "choice": "none"}
    assert line_up(row, LOG_HEAD, finish, against)[1].rule == "novelty"


def test_an_instruction_holds_the_request_that_waited_behind_it(open_row, line_up):
    instruct = {"op": "instruct", "person": "dana", "key": "wait", "to": ["writer"]}
    post = {"op": "act", "agent": "writer", "key": "k", "action": "post", "resource": "paper:1"}
    raced = line_up(open_row("team"), LOG_HEAD, instruct, {**post, "begin": True})
    assert (raced[1].status, raced[1].rule) == ("pending", "instruction")


def test_a_request_that_waited_behind_a_new_policy_is_decided_by_it(
    open_row, write_policy, cluster, holding, fork, pay, store
):
    row = open_row("payables")
    text = (POLICIES / "payables.yaml").read_text().replace("version: 1", "version: 2")
    text = text.replace("approval_above: 5000", "approval_above: 5")
    text += "changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: Caution.}]\n"
    with holding(row, LOG_HEAD):
        fork(lambda: rightofway.open(write_policy(text, "new.yaml"), store=store).close())
        cluster.await_waiters(1)
        payer = fork(row.submit, pay(1, begin=True))
        cluster.await_waiters(2)
    decision = payer.result()
    assert (decision.status, decision.policy_version) == ("pending", 2)


def test_each_deadline_is_settled_once_and_in_order(simulate, line_up, pay):
    row = simulate("payables")
    for number in range(12):
        row.submit(pay(number, ttl=f"{20 - number}m"))
    row.engine.set_clock(row.engine.now + 3600 * 10**6)
    balance = {"op": "balance", "person": "dana", "account": "operating"}
    assert [each.held for each in line_up(row, LOG_HEAD, *[balance] * 4)] == ["0.00"] * 4
    with row.engine.store.reading() as reader:
        found = log.page(reader, 0, 100)
    expired = [log_entries.view(entry)["key"] for entry in found if entry.type == "timeout"]
    assert expired == [f"pay-{number}" for number in reversed(range(12))]


def test_crossing_accounts_and_resources_never_deadlock(open_row, fork, pay, store, checked_log):
    row = open_row("payables")

    def work(seed):
        chance, started = random.Random(seed), []
        for step in range(30):
            number, key = chance.randrange(25), f"{seed}-{step}"
            account = chance.choice(["operating", "tokyo", "cautious"])
            more = {"account": account, "begin": chance.random() < 0.4, "ttl": "1s"}
            seen = {"source": "erp", "sequence_number": chance.randrange(1000)}
            decision = row.submit(pay(number, key=key, observation=seen, **more))
            if decision.status == "started":
                started.append((number, account))
                row.submit(
                    {"op": "finish", "agent": "invoice-agent", "key": key, "outcome": "done"}
                )
        return started

    racers = [fork(work, seed) for seed in range(6)]
    started = [each for racer in racers for each in racer.result()]
    assert set(Counter(number for number, _ in started).values()) == {1}
    spent = row.person("dana").balance("tokyo").spent
    assert int(spent) == 10 * sum(account == "tokyo" for _, account in started)
    assert len(checked_log(store)) > 180


def test_wide_claims_take_one_lock_and_spare_the_servers_lock_table(open_row, line_up):
    claims = [
        {"op": "claim", "agent": "writer", "instance": each, "resources": names}
        for each in "abc"
        for names in [[f"paper:{each}{number}" for number in range(60)]]
    ]
    row = open_row("team")
    assert [each.status for each in line_up(row, LOG_HEAD, *claims)] == ["granted"] * 3
    with pytest.raises(OutOfOrder) as raised, row.engine.store.transaction() as tx:
        tx.lock((RESOURCE, name) for name in claims[0]["resources"])
    assert raised.value.locks == {WHOLE_WORLD}


def test_many_processes_create_one_store(write_policy, no_store, fork, checked_log):
    create = partial(rightofway.open, write_policy("payables"), store=no_store, create=True)
    racers = [fork(lambda: create().engine.store_id) for _ in range(5)]
    assert len({racer.result() for racer in racers}) == 1
    assert [entry.type for entry in checked_log(no_store)] == ["policy"]
