"""An action's `limits` and `at_once`, and when a limit says that it will have room."""

import json
import random
import subprocess
import sys
import threading
from datetime import timedelta
from functools import partial

import pytest

import rightofway
from rightofway.api.embedded import SimulatedRightOfWay
from rightofway.engine import activation
from rightofway.values.times import format_time, parse_time
from support import outcome, run_cli
from support.serving import Served, one_backend

POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  agents: {ann: sales, bob: sales, boss: finance}
  resources:
    invoice:
      actions:
        mail: {MAIL}
        pay: {money: true, PAY}
ladder:
  - {id: seniority, order: [finance, sales]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    till: {currency: USD, writer: ann, approval_above: never, limits: [TILL]}
"""
TWO_AN_HOUR = "limits: [{count: 2, per: 1h}]"


def policy(mail="", pay="", till="", version=1):
    text = POLICY.replace("MAIL", mail).replace("PAY", pay).replace("TILL", till)
    change = f"changes: [{{version: {version}, date: 2030-01-01, approved_by: dana, reason: Why.}}]"
    return text.replace("policy_version: 1", f"policy_version: {version}\n{change}")


@pytest.fixture
def start(simulate):
    return lambda *args, **terms: SimulatedRightOfWay(simulate(policy(*args, **terms)).engine)


def adopt(row, text):
    activation.adopt(row.engine.store, text, "rightofway.yaml")


def mail(row, number, ending="done", agent="ann", key=None, **more):
    handle, key = row.agent(agent), key or f"mail-{number}"
    asked = handle.act("mail", f"invoice:{number}", key=key, **{"begin": True, **more})
    if ending and asked.status == "started":
        return handle.finish(key, outcome=ending, attempt=asked.attempt)
    return asked


def pay(row, number, amount, **more):
    ann, key = row.agent("ann"), f"pay-{number}"
    terms = {"account": "till", "amount": amount, "payee": f"v-{number}", "begin": True, **more}
    asked = ann.act("pay", f"invoice:{number}", key=key, **terms)
    return ann.finish(key, outcome="done") if asked.status == "started" else asked


def test_a_limit_has_room_exactly_when_it_says(start):
    row = start(TWO_AN_HOUR)
    mail(row, 1)
    row.advance("10m")
    mail(row, 2, agent="bob")
    denied = mail(row, 3)
    assert (outcome(denied), denied.room_at) == (("denied", "limit"), "2030-01-01T01:00:00Z")
    assert denied.room_at in repr(row.explain("ann:mail-3"))
    assert mail(row, 1).replayed
    row.advance(timedelta(minutes=50, microseconds=-1))
    assert mail(row, 3).status == "denied"
    row.advance(timedelta(microseconds=1))
    assert (mail(row, 3).status, mail(row, 4).room_at) == ("done", "2030-01-01T01:10:00Z")


def test_each_agent_and_resource_has_its_own_limit_and_the_latest_room_is_given(start):
    by_agent = "{count: 2, per: day, zone: Asia/Tokyo, by: agent}"
    row = start(f"limits: [{{count: 1, per: 1h, by: resource}}, {by_agent}]")
    assert mail(row, 1).status == "done"
    assert mail(row, 1, agent="bob").room_at == "2030-01-01T01:00:00Z"
    assert [mail(row, n).status for n in (2, 3)] == ["done", "denied"]
    assert mail(row, 1, key="again").room_at == "2030-01-01T15:00:00Z"
    assert mail(row, 3, agent="bob").status == "done"


def test_a_hold_counts_until_it_fails_is_cancelled_or_expires(start):
    row = start("limits: [{count: 1, per: 1d}]")
    ann = row.agent("ann")
    endings = [lambda: ann.cancel("mail-0"), lambda: row.advance("16m")]
    for number, end in enumerate([*endings, lambda: mail(row, 2, "failed")]):
        assert mail(row, number, begin=False).status == "granted"
        assert outcome(mail(row, 9)) == ("lost", "reserve_held")
        end()
    assert mail(row, 9).status == "done"


def test_a_winner_takes_over_the_hold_of_the_rival_that_it_beats(start):
    row = start("limits: [{count: 1, per: 1h}]")
    mail(row, 1, begin=False)
    assert mail(row, 1, agent="boss").status == "done"


def test_an_unknown_outcome_counts_once_however_often_it_is_retried(start):
    row = start(f"retry_safe: true, {TWO_AN_HOUR}")
    assert [mail(row, 1, "unknown").attempt for _ in range(3)] == [1, 2, 3]
    mail(row, 2, "unknown")
    assert mail(row, 3).status == "denied"
    row.person("dana").finish(id="ann:mail-2", outcome="failed")
    assert [mail(row, n).status for n in (3, 4)] == ["done", "denied"]
    row.advance("1h")
    assert [mail(row, n).status for n in (4, 5)] == ["done", "done"]


def test_a_reversed_payment_gives_its_count_back_and_a_refused_one_holds_no_money(start):
    row = start(pay="limits: [{count: 1, per: 1h}]")
    assert [pay(row, n, "5").status for n in (1, 2)] == ["done", "denied"]
    assert row.agent("ann").balance("till").held == "0.00"
    row.person("dana").reverse(id="ann:pay-1", reason="Sent in error.")
    assert pay(row, 2, "5").status == "done"


def test_a_later_version_counts_what_came_before_it(start):
    row = start()
    mail(row, 0)
    row.advance("2h")
    mail(row, 1)
    mail(row, 2, "failed")
    mail(row, 3, None)
    adopt(row, policy("at_once: 1, limits: [{count: 3, per: 1h, by: agent}]", version=2))
    assert outcome(mail(row, 4)) == ("lost", "at_once")
    row.agent("ann").finish("mail-3", outcome="done")
    assert [mail(row, n).status for n in (4, 5)] == ["done", "denied"]
    adopt(row, policy("limits: [{count: 5, per: 1d}]", version=3))
    assert [mail(row, n).status for n in (5, 6)] == ["done", "denied"]


@pytest.mark.parametrize("by", ["account", "agent"])
def test_an_account_has_room_exactly_when_it_says(start, by):
    row, dice = start(till=f"{{amount: 100, per: 1h, by: {by}}}"), random.Random(1)
    assert (pay(row, "big", "101").status, pay(row, "big", "101").room_at) == ("denied", None)
    denials = 0
    for number in range(30):
        amount = str(dice.choice([5, 10, 20, 70]))
        if (decision := pay(row, number, amount)).status == "denied":
            denials += 1
            just_before = format_time(parse_time(decision.room_at) - 1)
            row.submit({"op": "inbox", "person": "dana", "at": just_before})
            assert pay(row, number, amount).status == "denied"
            row.advance(timedelta(microseconds=1))
            assert pay(row, number, amount).status == "done"
        if number % 4 == 0:
            row.person("dana").reverse(id=f"ann:pay-{number}", reason="Sent in error.")
        row.advance(dice.randrange(300))
    assert denials > 3


def test_a_payment_that_was_entered_late_leaves_the_period_by_its_own_date(start):
    row = start(till="{amount: 100, per: 10d}")
    terms = {"resource": "invoice:0", "account": "till", "amount": "60", "date": "2029-12-28"}
    row.submit({"op": "record", "person": "dana", "key": "r", "reason": "By hand.", **terms})
    pay(row, 1, "30")
    assert pay(row, 2, "50").room_at.startswith("2030-01-07")
    assert pay(row, 3, "90").room_at == "2030-01-11T00:00:00Z"


def test_unlisted_kinds_share_their_counts_until_one_is_listed(simulate):
    def any_kind(*args, **terms):
        return policy(*args, **terms).replace("    invoice:", '    "*":')

    row = simulate(any_kind())
    mail(row, 1, None)
    adopt(row, any_kind("at_once: 1", version=2))
    letter = partial(row.agent("ann").act, "mail", "letter:1", key="letter", begin=True)
    assert outcome(letter()) == ("lost", "at_once")
    adopt(row, any_kind("at_once: 1", version=3).replace('    "*":', '    invoice: {}\n    "*":'))
    assert letter().status == "started"


def test_a_place_is_taken_only_while_an_act_runs(start):
    row = start("at_once: 2")
    assert [mail(row, n, None).status for n in (1, 2, 3)] == ["started", "started", "lost"]
    row.agent("ann").finish("mail-1", outcome="unknown")
    assert mail(row, 3, None).status == "started"
    # The two that are running never report, so their places come free when their ttl ends.
    assert mail(row, 4, wait="1h").status == "done"
    assert format_time(row.engine.now) == "2030-01-01T00:15:00Z"


def test_an_approval_outlasts_the_want_of_a_place(start):
    row = start("at_once: 1, mode: confirm")
    for number in (1, 2):
        assert mail(row, number).status == "pending"
        row.person("dana").approve(id=f"ann:mail-{number}")
    assert mail(row, 1, None).status == "started"
    assert outcome(row.agent("ann").begin("mail-2")) == ("granted", "at_once")
    assert mail(row, 2, wait="1h").status == "done"


def test_a_retry_of_an_unknown_attempt_needs_a_place(start):
    row = start("at_once: 1, retry_safe: true")
    mail(row, 1, "unknown")
    mail(row, 2, None)
    assert outcome(mail(row, 1)) == ("unknown", "at_once")


def test_observing_passes_both_rules_and_still_counts(start):
    row = start(f"mode: observe, at_once: 1, {TWO_AN_HOUR}")
    answers = [mail(row, n, None) for n in (1, 2, 3)]
    assert [(each.status, each.would.rule) for each in answers] == [
        ("started", rule) for rule in ("unopposed", "at_once", "reserve_held")
    ]
    adopt(row, policy(f"at_once: 1, {TWO_AN_HOUR}", version=2))
    for number in (1, 2, 3):
        row.agent("ann").finish(f"mail-{number}", outcome="done")
    assert outcome(mail(row, 4)) == ("denied", "limit")


RACER = """
import sys, rightofway
policy, store, name = sys.argv[1:]
ann = rightofway.open(policy, store=store).agent("ann")
print(flush=True), input()
for n in range(8):
    if ann.act("mail", f"invoice:{name}-{n}", key=f"{name}-{n}", begin=True).status == "started":
        print("started")
        if "limits" in open(policy).read().partition("pay:")[0]:
            ann.finish(f"{name}-{n}", outcome="done")
"""


@pytest.mark.parametrize("rule", ["limits: [{count: 9, per: 1h}]", "at_once: 9"])
def test_racing_processes_keep_to_the_rule(open_row, store, tmp_path, rule):
    open_row(policy(rule))
    command = [sys.executable, "-c", RACER, tmp_path / "rightofway.yaml", store]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([*command, name], **pipes) for name in "abcd"]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    assert sum(racer.communicate()[0].count("started") for racer in racers) == 9
    assert [racer.returncode for racer in racers] == [0] * 4


@one_backend
@pytest.mark.parametrize("door", ["client", "http", "command"])
def test_each_door_waits_for_a_place(open_row, store, tmp_path, door):
    row, answers = open_row(policy("at_once: 1")), []
    mail(row, 1, None)
    second = {"op": "act", "action": "mail", "resource": "invoice:2", "key": "k", "begin": True}

    def ask():
        if door == "client":
            answers.append(served.agent("bob").submit(second, wait="30s").status)
        elif door == "http":
            headers = {"Rightofway-Call": "a" * 16}
            client = served.http(agent="bob")
            for _ in range(2):
                reply = client.post("/v1/requests?wait=30s", json=second, headers=headers)
                answers.append(reply.json()["status"])
        else:
            line = json.dumps({**second, "agent": "bob"})
            ran = run_cli("submit", "--wait", "30s", "--store", store, cwd=tmp_path, input=line)
            answers.append(json.loads(ran.stdout)["status"])

    with Served(row) as served:
        waiter = threading.Thread(target=ask)
        waiter.start()
        while waiter.is_alive() and not list(row.log(rule="at_once")):
            waiter.join(0.02)
        row.agent("ann").finish("mail-1", outcome="done")
        waiter.join()
    assert set(answers) == {"started"}
    assert [entry["outcome"] for entry in row.log(id="bob:k")] == ["lost", "started"]


def test_deciding_without_a_store_keeps_to_a_limit(write_policy):
    rules = rightofway.load_policy(write_policy(policy(f"shared: true, {TWO_AN_HOUR}")))
    sides = [
        {"agent": name, "action": "mail", "resource": "invoice:1"}
        for name in ("ann", "bob", "boss")
    ]
    ruling = rules.decide(sides)
    assert (len(ruling.winners), [each.rule for each in ruling.losers]) == (2, ["reserve_held"])


@pytest.mark.parametrize(
    ("rule", "fault"),
    [
        ("at_once: 0", "1 or more"),
        ("limits: [{count: 0, per: 1h}]", "1 or more"),
        ("limits: [{count: 1, per: 0}]", "longer than zero"),
        ("limits: [{count: 1, per: day, zone: Mars/Base}]", "Mars/Base"),
        ("limits: [{count: 1, per: 1h, by: account}]", "resource"),
    ],
)
def test_a_senseless_rule_does_not_load(write_policy, rule, fault):
    with pytest.raises(rightofway.PolicyError, match=fault):
        rightofway.load_policy(write_policy(policy(rule)))


@pytest.mark.parametrize("is_recounted", [False, True])
def test_a_loser_is_told_who_holds_its_own_limit(start, is_recounted):
    each = "limits: [{count: 2, per: 1h, by: agent}]"
    row = start("" if is_recounted else each)
    mail(row, 1, None, "bob"), mail(row, 2, None), mail(row, 3, None, begin=False)
    mail(row, 4, "failed", "bob")
    adopt(row, policy(each, version=2))
    lost = mail(row, 5)
    assert (lost.rule, lost.writeup.owner) == ("reserve_held", "ann")
    assert [rival.id for rival in lost.rivals] == ["ann:mail-2", "ann:mail-3"]


def test_a_loser_is_told_who_is_running(start):
    row = start("at_once: 2")
    mail(row, 1), mail(row, 2, None, begin=False), mail(row, 3, None, "bob"), mail(row, 4, None)
    lost = mail(row, 5)
    assert (lost.rule, lost.writeup.owner) == ("at_once", "bob")
    assert [rival.id for rival in lost.rivals] == ["bob:mail-3", "ann:mail-4"]
