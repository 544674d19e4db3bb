"""What the inbox says of an answer, a page or a search is so."""

import json
import re

import pytest

from rightofway.policy import modes
from rightofway.server.web.inbox import CARDS_ON_A_PAGE
from support.office import POLICY, Office, Visit
from support.serving import Served, one_backend

pytestmark = one_backend
PAYMENT = "billing:pay-us-1207"
SECOND_POLICY = POLICY.replace(
    "version: 1",
    "version: 2\nchanges: [{version: 2, date: 2030-01-06, approved_by: dana, reason: Trust.}]",
)


@pytest.fixture
def dana(served):
    return Visit(served, "dana")


def test_a_reason_to_reject_never_goes_along_with_approve(office, dana):
    page = dana.open("/review", id=office.payment())
    refused = dana.send(page, answer="approve:0", reason="Only 400 of this.")
    assert refused.code == 400 and "Only 400 of this." in refused.text
    assert office.status(PAYMENT).status == "pending"


def test_an_approval_that_then_loses_is_no_success(office, dana):
    review = office.payment()
    approved = dana.send(dana.open("/review", id=review), answer="approve:0")
    assert "outcome is-good" in approved.reply.text
    void = {"op": "act", "key": "v", "action": "void", "resource": "invoice:us-1207"}
    office.row.submit({**void, "person": "lee"})
    after = dana.open("/review", id=review)
    assert f"You approved {PAYMENT}, but it then lost." in after.text
    assert "outcome is-bad" in after.reply.text


def test_an_approval_that_is_carried_out_is_not_shown_as_a_failure(office, dana):
    payment, claim = office.payment(), office.claim()
    for review in (payment, claim):
        dana.send(dana.open("/review", id=review), answer="approve:0")
    office.send("billing", "begin", id=PAYMENT)
    office.send("planner", "release", instance="one", resources=["file:release/notes.md"])
    assert "outcome is-good" in dana.open("/review", id=payment).reply.text
    assert "outcome is-plain" in dana.open("/review", id=claim).reply.text


def test_an_approval_that_is_then_denied_is_no_success(open_row):
    with Served(open_row(POLICY)) as served:
        office, dana = Office(served.row), Visit(served, "dana")
        review = office.payment("1")
        dana.send(dana.open("/review", id=review), answer="approve:0")
        freeze = "  rules:\n    - {id: freeze, actions: [pay], then: deny, reason: year end}\n"
        open_row(SECOND_POLICY.replace("  rules:\n", freeze))
        office.send("billing", "begin", id="billing:pay-1")
        after = dana.open("/review", id=review)
        assert "You approved billing:pay-1, but it was then denied." in after.text
        assert "outcome is-bad" in after.reply.text


def test_a_page_past_the_end_says_how_many_wait(office, dana):
    for number in range(2):
        office.payment(str(number))
    text = dana.open("/", skip=CARDS_ON_A_PAGE).text
    assert "2 wait for you on earlier pages" in text and "Nothing waits" not in text


def three_sides(office):
    office.tie("1")
    return office.act("audit", "amend", "1", "a third").review.id


@pytest.mark.parametrize(
    ("opened", "answer", "another"),
    [
        (Office.payment, {"answer": "approve:0"}, {"answer": "reject:0", "reason": "No."}),
        (Office.tie, {"answer": "approve:1"}, {"answer": "approve:0"}),
        (
            three_sides,
            {"answer": "reject:0", "reason": "No."},
            {"answer": "reject:1", "reason": "No."},
        ),
        (Office.unknown, {"answer": "done:0"}, {"answer": "done:0", "amount": "17"}),
        (Office.unknown, {"answer": "failed:0", "reason": "I rang."}, {"answer": "done:0"}),
    ],
)
def test_a_second_press_is_told_that_the_first_was_recorded(office, dana, opened, answer, another):
    page = dana.open("/review", id=opened(office))
    dana.send(page, **answer)
    again = dana.send(page, **answer)
    assert again.code == 200 and "recorded the first time" in again.text
    assert "not recorded" not in again.text
    assert "not recorded" in dana.send(page, **another).text


def test_an_outcome_with_another_amount_is_read_back(office, dana):
    office.answer("lee", "approve", "billing:pay-1", office.pay("1", "1250.50", "Due.").review.id)
    office.send("billing", "begin", id="billing:pay-1")
    review = office.send("billing", "finish", id="billing:pay-1", outcome="unknown").review.id
    page = dana.send(dana.open("/review", id=review), answer="done:0", amount="1.250")
    assert "1.25 USD is less than the 1,250.50 USD" in page.text
    assert office.status("billing:pay-1").status == "unknown"
    assert dana.send(page, answer="done:0", amount="1,250").code == 400
    dana.send(page, answer="done:0", amount="1,250.50")
    assert office.status("billing:pay-1").amount == "1250.50"


def test_explain_keeps_each_amount_and_links_to_the_policy_that_decided(open_row, cli, store):
    with Served(open_row(POLICY)) as served:
        office, vic = Office(served.row), Visit(served, "vic")
        assert office.pay("1", "77000", "Due.").status == "denied"
        office.pay("1", "700", "Due.")
        open_row(SECOND_POLICY.replace("1000}", "3000}"))
        page = vic.open("/request", id="billing:pay-1")
        assert "77,000.00 USD" in page.text and "700.00 USD" in page.text
        then = vic.open(re.search(r'href="\.(/policy[^"]*)">version 1', page.reply.text)[1]).text
        assert "Policy version 1" in then and "Version 2 is active now" in then
        assert re.search(r"approval_above ?1000", then.partition("History")[0])
        assert "77000.00" in cli("explain", "billing:pay-1", "--store", store).output


def test_search_finds_what_the_pages_show(open_row, cli, store):
    with Served(open_row(POLICY)) as served:
        office, vic = Office(served.row), Visit(served, "vic")
        office.pay("4471", "7500", "Annual licence.")
        office.pay("other", "17500", "Licence, not annual.")
        time = next(iter(served.row.log(id="billing:pay-4471")))["effective"]
        shown = f"{time[:10]} {time[11:19]}"

        def found(text):
            page = vic.open("/log", text=text).text
            lines = cli("log", "--search", text, "--json", "--store", store).output.splitlines()
            ids = {json.loads(line).get("id") for line in lines} - {None}
            assert ids == set(re.findall(r"billing:pay-(?:4471|other)", page))
            return ids

        for text in ("7,500.00", "$7,500", "7500.00 USD", "Invoice pay-4471", '"annual licence"'):
            assert found(text) == {"billing:pay-4471"}
        for text in ("invoice 4471", time[:10], shown, f"{shown} UTC", time):
            assert "billing:pay-4471" in found(text)
        assert found("1999-01-01") == found("7,500.01") == found("licence zebra") == set()
        assert "pay-4471" in vic.open("/log", since=shown).text
        assert "pay-4471" not in cli("log", "--until", shown, "--store", store).output


def test_an_unknown_address_gets_a_page_in_a_browser_and_json_elsewhere(served):
    http = served.http()
    for address, root in (("/inbox", "./"), ("/a/b%2Fc/d", "../../"), ("/static/x", "../")):
        reply = http.get(address, headers={"Accept": "text/html"})
        assert reply.status_code == 404 and f'<a href="{root}">Go to the inbox' in reply.text
    assert http.get("/inbox").json()["rule"] == "not_found"


@pytest.mark.parametrize(
    "policy", [POLICY.replace("scope:", "scope:\n  mode: observe")], ids=["observing"]
)
def test_an_observing_policy_is_announced_with_what_it_would_have_done(office, dana):
    office.pay("1", "77000", "Due.")
    assert modes.notice(office.row.engine.policy.spec) in dana.open("/").text
    assert "enforcing: denied by insufficient_funds" in dana.open("/log").text
    assert "would have given: denied" in dana.open("/request", id="billing:pay-1").text


def test_explain_keeps_the_first_amount_of_a_key_that_then_named_another_invoice(office):
    payment = {"key": "k", "action": "pay", "account": "operating", "payee": "v-7"}
    for invoice, amount in (("invoice:1", 77000), ("invoice:2", 66000), ("invoice:1", 700)):
        office.send("billing", "act", **payment, resource=invoice, amount=amount)
    steps = office.row.explain("billing:k").steps
    assert [step.amount for step in steps] == ["77000.00", "66000.00", "700.00"]


def test_the_address_narrows_the_inbox_and_the_tabs_keep_it(office, dana):
    office.payment("1")
    office.tie("2")

    def cards(**only):
        return dana.open("/", **only).reply.text.count("<article")

    assert [cards(), cards(type="tie"), cards(queue="approvals")] == [2, 1, 1]
    assert cards(resource="invoice:none") == 0
    page = dana.open("/", type="tie")
    assert "Only reviews with type tie" in page.text
    assert 'href="./?others&amp;type=tie&amp;"' in page.reply.text
    assert "<b>x" not in dana.open("/", queue="<b>x").reply.text
