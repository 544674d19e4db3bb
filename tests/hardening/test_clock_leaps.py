"""A clock that is wrong for a while, in either direction, freezes nothing and resets no limit."""

import json
import time
from contextlib import closing

import pytest
from proof.simulator import Run

import rightofway
from rightofway.access import links
from rightofway.access.tokens import Tokens
from rightofway.audit import chain
from rightofway.audit.replay import replay
from rightofway.engine import clock_leaps, monitor
from rightofway.engine.simulation import START
from rightofway.notices import deliveries
from rightofway.store import log
from rightofway.store.sqlite import SqliteStore
from rightofway.values.times import DAY, HOUR, MINUTE, SECOND, format_time

YEAR = 365 * DAY
POLICY = """
policy_version: 1
scope:
  people: {dana: admin}
  agents: {clerk: sales, rival: sales}
  resources:
    invoice:
      actions:
        pay: {money: true}
        charge: {money: true, retry_safe: true}
        later: {window: 10s}
        amend: {mode: confirm}
        mail: {}
ladder:
  - {id: human_override, when: action.source == "human", beats: all}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    card: {currency: USD, writer: clerk, approval_above: never, limits: [LIMIT]}
merge: {memory: {slots: {tone: one}, writers: {clerk: {authority: 0.9, competence: [tone]}}}}
"""
DAILY = "{amount: 100, per: 24h}"


class Office:
    def __init__(self, row):
        self.engine, self.store = row.engine, row.engine.store

    def at(self, time):
        """Sets the clock, counting from when the store was made."""
        self.store.simulated_now = START + time
        return self

    def send(self, op, agent="clerk", **fields):
        who = {"person" if agent == "dana" else "agent": agent}
        decision = self.engine.submit({"op": op, **who, **fields})
        assert decision.status != "error", decision.message
        return decision

    def act(self, action, key, **fields):
        return self.send("act", action=action, resource=f"invoice:{key}", key=key, **fields)

    def pay(self, key, amount):
        decision = self.act("pay", key, account="card", amount=amount, begin=True)
        if decision.status == "started":
            decision = self.send("finish", key=key, attempt=1, outcome="done")
        return decision.status

    def claim(self, agent, ttl="1m"):
        return self.send("claim", agent, resources=["invoice:held"], ttl=ttl, instance="one")

    def status(self, key):
        return self.send("status", key=key).status

    def steps(self):
        return [json.loads(e.body)["event"] for e in log.stream(self.store, subject="clock")]


@pytest.fixture
def open_office(simulate):
    offices = []

    def start(limit=DAILY):
        offices.append(Office(simulate(POLICY.replace("LIMIT", limit))))
        return offices[-1]

    yield start
    for office in offices:
        assert chain.verify(office.store).ok
        with replay(office.engine, office.engine.policy) as replayed:
            assert list(replayed.changes) == []


@pytest.fixture
def office(open_office):
    return open_office()


def test_a_claim_made_in_a_leap_keeps_its_length_and_then_lapses(office):
    office.at(YEAR).claim("clerk")
    held = office.at(HOUR).claim("rival")
    assert (held.status, held.rivals[0].expires) == ("lost", format_time(START + HOUR + MINUTE))
    assert office.at(HOUR + MINUTE).claim("rival").status == "granted"
    assert office.steps() == ["set back"]


def test_windows_deferrals_and_reviews_from_a_leap_end_on_time(office):
    office.at(YEAR).act("later", "window")
    review = office.act("amend", "review").review
    office.send("defer", resource="invoice:deferred", key="deferral", ttl="1h")
    keys = ("window", "deferral", "review")
    assert [office.at(0).status(key) for key in keys] == ["pending", "granted", "pending"]
    assert format_time(START + HOUR) in office.send("status", key="deferral").message
    assert office.send("status", key="review").review.deadline == review.deadline.replace(
        "2031", "2030"
    )
    assert office.at(10 * SECOND).status("window") == "granted"
    assert office.at(HOUR).status("deferral") == "expired"
    assert office.at(30 * DAY).status("review") == "expired"


def test_a_deadline_from_before_a_leap_and_beyond_it_stays(office):
    before = office.send("defer", "dana", resource="invoice:1", key="freeze", ttl="700d")
    office.at(YEAR).act("mail", "leap")
    assert office.at(HOUR).send("status", "dana", key="freeze").expires == before.expires


@pytest.mark.parametrize(
    "limit", [DAILY, "{amount: 100, per: day}", "{amount: 100, per: 24h, by: agent}"]
)
def test_a_limit_counts_what_was_spent_before_and_in_a_leap(open_office, limit):
    office = open_office(limit)
    assert (office.pay("before", 50), office.at(YEAR).pay("during", 40)) == ("done", "done")
    assert (office.at(HOUR).pay("over", 11), office.pay("within", 10)) == ("denied", "done")
    assert office.at(DAY + 2 * HOUR).pay("tomorrow", 100) == "done"


def test_reversing_a_payment_from_a_leap_frees_no_later_days_limit(office):
    office.at(YEAR).pay("during", 40)
    office.at(HOUR).act("mail", "right")
    assert office.at(2 * DAY).pay("later", 100) == "done"
    office.send("reverse", "dana", id="clerk:during", reason="Returned.")
    assert office.pay("more", 1) == "denied"


def test_a_payment_from_a_leap_counts_towards_an_approval_for_thirty_days(simulate):
    policy = POLICY.replace("never, limits: [LIMIT]", "50")
    office = Office(
        simulate(policy.replace("pay: {money: true}", "pay: {money: true, once: false}"))
    )
    office.at(YEAR).pay("1", 40)
    again = {"action": "pay", "resource": "invoice:1", "account": "card", "dry_run": True}
    assert office.at(HOUR).send("act", key="soon", amount=20, **again).status == "pending"
    assert office.at(31 * DAY).send("act", key="late", amount=20, **again).status == "granted"


def test_a_provider_is_not_trusted_to_remember_a_key_for_longer_after_a_leap(office):
    office.at(YEAR).act("charge", "k", account="card", amount=5, begin=True)
    office.at(3 * DAY).act("mail", "right")
    assert office.at(3 * DAY + 12 * HOUR).send("begin", key="k").status == "unknown"


def test_a_belief_from_a_leap_is_not_the_newest_for_a_year(office):
    office.at(YEAR).send("remember", subject="ann", slot="tone", value="formal")
    office.at(HOUR).send("remember", subject="ann", slot="tone", value="casual")
    assert office.send("recall", subject="ann", slot="tone").value == "casual"


def test_tokens_and_links_end_when_they_should(office):
    tokens = Tokens(office.engine)
    earlier, ended = tokens.create(agent="clerk", ttl="90d"), tokens.create(agent="clerk")
    office.at(YEAR)
    during = tokens.create(agent="clerk", ttl="1h")
    tokens.expire(ended)
    link = links.sign(office.engine, "test", ["dana"], monitor.now(office.engine) + HOUR)

    def states():
        return [tokens.find(each).state for each in (earlier, during, ended)]

    office.at(MINUTE)
    monitor.now(office.engine)
    assert states() == ["active", "active", "expired"]
    office.at(2 * HOUR)
    assert states() == ["active", "expired", "expired"]
    assert links.check(office.engine, "test", link) is None


def test_a_notice_from_a_leap_is_due_at_once(simulate):
    queue = "escalation: {queues: {approvals: {notify: ['env:HOOK']}, conflicts: {}}}"
    office = Office(simulate(POLICY.replace("LIMIT", DAILY) + queue))
    office.at(YEAR).act("amend", "review")
    assert [each.is_due for each in deliveries.backlogs(office.at(HOUR).engine)] == [True]


def test_a_sender_in_a_leap_does_not_hold_its_target_for_a_year(simulate):
    queues = "escalation: {queues: {approvals: {timeout: never, notify: ['env:A']}, conflicts: {}}}"
    office = Office(simulate(POLICY.replace("LIMIT", DAILY) + queues))
    office.act("amend", "review")
    (backlog,) = deliveries.backlogs(office.at(YEAR).engine)
    assert deliveries.take(office.engine, backlog.target, "first").attempt == 1
    assert deliveries.backlogs(office.at(HOUR).engine)[0].is_due
    assert deliveries.take(office.engine, backlog.target, "second").attempt == 2


@pytest.mark.parametrize("age", [0, 2 * YEAR])
def test_a_clock_a_year_behind_for_one_write_does_no_damage(office, age):
    for month in range(0, age + 1, 30 * DAY):
        office.at(month).act("mail", f"month-{month}")
    office.at(age).pay("before", 100)
    office.claim("clerk", "1h")
    assert office.at(age - YEAR).pay("behind", 1) == "denied"
    assert office.at(age + MINUTE).pay("after", 1) == "denied"
    assert office.claim("rival").status == "lost"
    assert monitor.now(office.engine) == START + age + MINUTE
    assert office.steps() == ["behind", "caught up"]


def test_timers_go_on_while_the_clock_stays_behind_the_whole_log(office):
    office.pay("before", 100)
    office.at(-YEAR).claim("clerk")
    assert office.at(MINUTE - YEAR).claim("rival").status == "granted"
    assert office.at(DAY - YEAR).pay("tomorrow", 100) == "done"
    assert "365 days behind the log" in clock_leaps.report(office.store)[-1]


def test_a_small_step_back_is_waited_out_and_not_logged(office):
    office.at(HOUR).claim("clerk")
    assert monitor.now(office.at(HOUR - 30 * SECOND).engine) == START + HOUR
    assert office.steps() == []


def test_a_second_leap_is_put_right_as_the_first_was(office):
    for number in (1, 2):
        office.at(YEAR + number * HOUR).pay(f"during-{number}", 50)
        assert monitor.now(office.at(number * HOUR).engine) == START + number * HOUR
    assert office.pay("over", 1) == "denied"
    assert office.steps() == ["set back", "set back"]


def test_the_log_and_check_say_what_happened(cli, write_policy, monkeypatch):
    real, ahead = time.time_ns, [0]
    monkeypatch.setattr(time, "time_ns", lambda: real() + ahead[0] * 1000)
    with rightofway.open(write_policy(POLICY.replace("LIMIT", DAILY)), create=True) as row:
        row.agent("clerk").act("mail", "invoice:1", key="before")
        assert "clock:" not in cli("check").stdout
        ahead[0] = YEAR
        row.agent("clerk").act("mail", "invoice:2", key="during")
    ahead[0] = 0
    assert "The next request sets the store's time back" in cli("check").stdout
    assert "set back 365 days" in cli("log").stdout
    assert "leapt about 365 days ahead" in json.loads(cli("check", "--json").stdout)["clock"][0]
    assert cli("report").exit_code == 0


def test_a_leap_before_the_first_entry_is_put_right(cli, write_policy, monkeypatch):
    policy, real = write_policy(POLICY.replace("LIMIT", DAILY)), time.time_ns
    cli("store", "create")
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: real() + YEAR * 1000)
        with rightofway.open(policy) as row:
            row.agent("clerk").act("mail", "invoice:1", key="during")
    with rightofway.open(policy) as row:
        assert monitor.now(row.engine) <= real() // 1000
    assert "No outcome would change" in cli("replay", policy).stdout


class LeapingRun(Run):
    """Now and then the clock is a year out, in either direction, for a few moves."""

    error = 0

    def _disturb(self):
        super()._disturb()
        if self.pick.random() < (0.2 if self.error else 0.02):
            error = 0 if self.error else self.pick.choice([YEAR, -YEAR])
            self.store.simulated_now += error - self.error
            self.error = error


@pytest.mark.parametrize("seed", range(2))
def test_every_promise_holds_under_leaps(seed):
    with closing(SqliteStore(None)) as store:
        LeapingRun(seed, store).play(600)
        steps = {json.loads(entry.body)["event"] for entry in log.stream(store, subject="clock")}
    assert steps == {"set back", "behind", "caught up"}
