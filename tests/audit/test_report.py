from decimal import Decimal
from html.parser import HTMLParser

import pytest

from rightofway.audit.report import Costs, build, page
from rightofway.values.times import parse_time
from support.workload import Workload, adopt, policy, policy_text


@pytest.fixture
def row(simulate):
    return simulate(policy_text())


def collide(row, n, *sides, pick=None, op="approve", after="10m"):
    for agent, action in sides:
        row.agent(agent).act(action, resource=f"invoice:{n}", key=str(n))
    if pick is not None:
        row.submit({"op": op, "person": "lee", "id": f"{pick}:{n}", "after": after})


def pay(row, n, amount=10):
    payment = {"action": "pay", "resource": f"invoice:{n}", "account": "operating"}
    own = {"agent": "payer", "key": f"p{n}"}
    row.submit({"op": "act", **own, **payment, "amount": amount, "begin": True})
    assert row.submit({"op": "finish", **own, "outcome": "done"}).status == "done"


TIE = (("cash", "void"), ("bank", "freeze"))


def test_each_conflict_counts_once_for_the_rule_that_settled_it(row):
    for n in range(6):
        collide(row, n, *[("payer", "void"), ("audit", "freeze")][:: 1 if n % 2 else -1])
    row.agent("payer").defer("invoice:7", key="d")
    collide(row, 7, ("audit", "freeze"))
    collide(row, 8, *TIE, pick="bank")
    collide(row, 9, *TIE)
    collide(row, 10, ("cash", "void"))
    report = build(row.engine)
    assert [(use.rule, use.count) for use in report.rules] == [
        ("role_seniority", 7),
        ("escalate", 2),
    ]
    assert (report.dominant, report.escalation_rate) == ("role_seniority", 2 / 9)
    assert report.never_fired == [
        *("human_override", "owner_agent", "freshness", "blocked_vendor", "never_used")
    ]
    collide(row, 11, *TIE)
    collide(row, 12, *TIE)
    collide(row, 13, *TIE)
    assert build(row.engine).dominant is None
    assert build(row.engine, since=parse_time("2030-01-01T00:05:00Z")).conflicts == 4


def test_a_candidate_rule_loads_and_settles_what_it_says(row, simulate):
    for n in range(4):
        collide(row, n, *TIE, pick="cash" if n == 0 else "bank", op="approve" if n else "reject")
    collide(row, 4, *TIE)
    (cluster,) = build(row.engine).clusters
    candidate = cluster.candidate
    assert (cluster.count, cluster.answered, cluster.chosen) == (5, 4, {"freeze by bank": 4})
    assert (candidate.would_settle, candidate.agrees, candidate.contradicts) == (5, 4, 0)
    above = f"  - {{id: {candidate.above}"
    edited = simulate(policy_text().replace(above, f"  {candidate.yaml}\n{above}"))
    collide(edited, 0, *TIE)
    assert edited.agent("bank").status(key="0").status == "granted"


def test_no_rule_is_offered_where_people_disagree(row):
    for n in range(6):
        collide(row, n, *TIE, pick=("cash", "bank")[n % 2])
    assert build(row.engine).clusters[0].candidate is None


def test_response_times(row):
    for n, minutes in enumerate([1, 5, 20]):
        collide(row, n, *TIE, pick="bank", after=f"{minutes}m")
    collide(row, 9, *TIE, pick="bank", after="2h")
    (times,) = build(row.engine).response_times
    assert (times.queue, times.answered, times.timed_out) == ("conflicts", 3, 1)
    assert (times.median_seconds, times.longest_seconds) == (300, 1200)


def test_auto_is_earned_by_a_run_of_approvals_and_lost_by_a_correction(row):
    def state():
        (amend,) = build(row.engine).confirmations
        return amend.streak, amend.earned_auto

    collide(row, 99, ("cash", "amend"), pick="cash", op="reject")
    for n in range(19):
        collide(row, n, ("cash", "amend"), pick="cash")
    assert state() == (19, False)
    collide(row, 19, ("cash", "amend"), pick="cash")
    assert state() == (20, True)
    adopt(row.engine, policy(version=2, mode="auto"))
    assert state() == (20, False)
    change = build(row.engine).modes[-1]
    assert (change.old, change.new, change.approved_by) == ("confirm", "auto", "dana")
    row.submit({"op": "correct", "person": "dana", "id": "cash:3"})
    assert state() == (0, False)


def test_the_threshold_is_where_an_error_costs_as_much_as_an_approval(row):
    for n in range(40):
        pay(row, n)
    row.submit({"op": "reverse", "person": "dana", "id": "payer:p0", "minutes": 10})
    (early,) = build(row.engine).thresholds
    assert (early.suggested, early.note) == (None, "too little data")
    row.submit({"op": "reverse", "person": "dana", "id": "payer:p1", "minutes": 30})
    (found,) = build(row.engine, costs=Costs(Decimal(6), {"USD": Decimal(90)})).thresholds
    assert (found.payments, found.reversals, found.cleanup_minutes) == (40, 2, 20)
    per_minute = Decimal(90) / 60
    assert Decimal(2) / 40 * (Decimal(found.suggested) + 20 * per_minute) == 6 * per_minute
    assert Decimal(found.low) < Decimal(found.suggested) < Decimal(found.high)


def test_marking_it_reviewed_restarts_the_period(row):
    row.submit({"op": "inbox", "person": "dana", "after": "7d"})
    assert build(row.engine).review.is_due
    for caller in ({"person": "sam"}, {"agent": "audit"}):
        assert row.submit({"op": "reviewed", **caller}).status == "denied"
    assert build(row.engine).review.is_due
    row.submit({"op": "reviewed", "person": "lee"})
    review = build(row.engine).review
    assert (review.is_due, review.by, review.due) == (False, "lee", "2030-01-15T00:00:00Z")


class Markup(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes = set(), set()
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)


def test_the_page_is_self_contained_and_callers_text_stays_text(row):
    hostile = '<img src=x onerror="1">'
    for agent in ("cash", "bank"):
        for n in range(3):
            row.agent(agent).act(hostile + agent, resource=f"room:x{n}", key=f"{hostile}{n}")
    Workload(row.engine, 2).run(150)
    html = page.page(build(row.engine))
    found = Markup(html)
    assert "&lt;img" in html
    assert {"svg", "rect", "table"} <= found.tags
    assert not found.tags & {"script", "img", "link"}
    assert not found.attributes & {"style", "src", "href", "onerror"}


def test_the_command(desk):
    assert "too little data" in desk.cli("report").stdout
    assert desk.cli("report", "--html").exit_code == 0
    assert (desk.folder / "report.html").read_text().startswith("<!doctype html>")
    assert desk.cli("report", "--html", "rightofway.yaml").exit_code == 2
    assert desk.cli("report", "--hourly-cost", "JPY=1").exit_code == 2
    assert desk.cli("report", "--mark-reviewed", "--person", "sam").exit_code == 1
    (report,) = desk.lines("report", "--mark-reviewed", "--person", "lee")
    assert (report["review"]["by"], report["conflicts"]) == ("lee", 1)
