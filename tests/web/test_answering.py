"""Answering through the forms alone, as a browser with no script does."""

import pytest

from rightofway.server.web.inbox import CARDS_ON_A_PAGE
from support import outcome
from support.office import POLICY, Visit
from support.serving import one_backend

DANA_APPROVES = POLICY.replace("  queues:", "  queues:\n    approvals: {answered_by: [dana]}")


@pytest.fixture
def dana(served):
    return Visit(served, "dana")


def test_every_type_of_review_can_be_settled(office, dana):
    reviews = office.every_type()
    assert "For you 9" in dana.open("/").text
    for kind, button, request, status in (
        ("tie", "approve:1", "treasury:void-eu-4471", "granted"),
        ("deferral", "approve:1", "billing:amend-90", "rejected"),
        ("dispute", "approve:0", "planner:keys", "rejected"),
        ("field", "approve:0", "crm:u", "done"),
        ("payment", "approve:0", "billing:pay-us-1207", "granted"),
        ("booking", "reject:0", "planner:b", "rejected"),
        ("unknown", "failed:0", "billing:pay-uk-33", "failed"),
    ):
        reason = "" if "approve" in button else "I asked."
        after = dana.send(dana.open("/review", id=reviews[kind]), answer=button, reason=reason)
        assert (after.code, after.buttons, office.status(request).status) == (200, [], status)
        assert "You " in after.text
    dana.send(dana.open("/review", id=reviews["claim"]), answer="approve:0")
    assert "file:release/notes.mdplanner" in dana.open("/holds").text
    assert "For you 1" in dana.open("/").text


@one_backend
def test_a_card_holds_what_a_reviewer_needs(office, dana):
    tie = dana.open("/review", id=office.tie()).text
    for part in ("400.00 USD", "Nordwind", "late fee", "twice", "above escalate", "30m left"):
        assert part in tie
    assert "since it moves no money" in tie and "It moves to the queue leads." in tie
    field = dana.open("/review", id=office.field()).text
    assert "Stands now phone (in dispute) 555-0100 She gave it" in field
    assert "phone (in dispute) 555-0199 It is on the signed contract." in field
    assert dana.open("/review", id=office.deferral()).buttons == [
        *("approve:0", "approve:1", "reject:0")
    ]
    assert "2031-03-04 08:00 UTC" in dana.open("/review", id=office.booking()).text


@one_backend
def test_a_rejection_needs_a_reason_and_the_agent_is_told_it(office, dana):
    page = dana.open("/review", id=office.payment())
    refused = dana.send(page, answer="reject:0", reason=" ")
    assert refused.code == 400 and "Give a reason" in refused.text
    assert office.status("billing:pay-us-1207").status == "pending"
    too_long = dana.send(refused, answer="reject:0", reason="no " * 2000)
    assert too_long.code == 400 and "no no no" in too_long.text
    dana.send(too_long, answer="reject:0", reason="Wrong payee.")
    assert office.status("billing:pay-us-1207").message == "dana rejected it: Wrong payee."


def test_a_late_answer_is_told_who_was_first(office, dana):
    review = office.tie()
    page = dana.open("/review", id=review)
    office.answer("lee", "approve", "treasury:void-eu-4471", review)
    late = dana.send(page, answer="approve:0", reason="my words")
    assert late.code == 409
    for part in ("not recorded", "lee approved treasury:void-eu-4471.", "my words"):
        assert part in late.text
    assert office.status("billing:pay-eu-4471").status == "rejected"


@one_backend
@pytest.mark.parametrize("policy", [DANA_APPROVES], ids=["dana"])
def test_an_answer_does_not_carry_over_to_the_next_review(office, served, dana):
    office.pay("1", "2400", "big")
    stale, lee = dana.open("/"), Visit(served, "lee")
    office.act("treasury", "void", "1", "a newcomer")
    assert dana.send(stale, answer="approve:0").code == 409
    tie = lee.open("/")
    assert "It then waits for this: 2400.00 USD is above" in tie.text
    after = lee.send(tie, answer="approve:0")
    assert "You approved billing:pay-1, but it still waits." in after.text
    assert f"review?id={office.status('billing:pay-1').review.id}" in after.reply.text
    assert "recorded the first time" in lee.send(tie, answer="approve:0").text
    assert outcome(office.status("billing:pay-1")) == ("pending", "approval_threshold")


@one_backend
def test_an_answer_is_pinned_to_the_rivals_that_were_shown(office, dana):
    office.tie("1")
    review = office.act("audit", "amend", "1", "a third").review.id
    page = dana.open("/review", id=review)
    office.answer("lee", "reject", "audit:amend-1", review)
    assert office.status("billing:pay-1").review.id == review
    changed = dana.send(page, answer="reject:1", reason="no")
    assert changed.code == 409 and "has changed" in changed.text
    assert {office.status(id).status for id in ("billing:pay-1", "treasury:void-1")} == {"pending"}


@one_backend
def test_two_signatures_need_two_people(office, served, dana):
    review, lee = office.belief(), Visit(served, "lee")
    first, second = (each.open("/review", id=review) for each in (dana, lee))
    for _ in range(2):
        assert "1 of 2 approvals: dana" in dana.send(first, answer="approve:0").text
    lee.send(second, answer="approve:0")
    assert office.status("crm:m").approvers == ["dana", "lee"]


@one_backend
def test_an_unknown_outcome_takes_the_amount_that_was_spent(office, served, dana):
    review = office.unknown()
    page = dana.open("/review", id=review)
    assert office.status("billing:pay-uk-33").provider_key in page.text
    for wrong in ({"answer": "approve:0"}, {"answer": "done:1"}, {"answer": "failed:0"}):
        assert dana.send(page, **wrong).code == 400
    assert dana.send(page, answer="done:0", amount="1,80").code == 400
    assert Visit(served, "lee").open("/review", id=review).buttons == []
    dana.send(dana.send(page, answer="done:0", amount="170"), answer="done:0", amount="170")
    assert office.send("billing", "balance", account="operating").spent == "170.00"


@one_backend
def test_more_than_was_held_needs_a_second_press(office, dana):
    page = dana.open("/review", id=office.unknown())
    for amount, shown in (("180500", "180,500.00"), ("190", "190.00")):
        page = dana.send(page, answer="done:0", amount=amount)
        assert f"{shown} USD is more than the" in page.text
        assert office.status("billing:pay-uk-33").status == "unknown"
    dana.send(page, answer="done:0", amount="190")
    assert office.status("billing:pay-uk-33").amount == "190.00"


@one_backend
def test_a_viewer_reads_and_cannot_answer(office, served):
    review, vic = office.payment(), Visit(served, "vic")
    page = vic.open("/")
    assert "2,400.00 USD" in page.text and page.buttons == []
    assert vic.send(page, answer="approve:0").code == 403
    assert office.status("billing:pay-us-1207").review.id == review


@one_backend
def test_a_deadline_moves_a_review_to_other_people_and_then_ends_it(office, served):
    review, lee = office.tie(), Visit(served, "lee")
    page = lee.open("/")
    office.send("crm", "inbox", after="31m")
    assert lee.send(page, answer="approve:0").code == 403
    assert "Waits fordana" in lee.open("/?others").text
    office.send("crm", "inbox", after="4h")
    assert "Nobody answered in time." in lee.open("/review", id=review).text


@one_backend
def test_a_long_inbox_has_pages(office, dana):
    for number in range(CARDS_ON_A_PAGE + 2):
        office.pay(str(number), "1", "small")
        office.act("treasury", "void", str(number), "no")
    pages = [dana.open("/", skip=skip) for skip in (0, CARDS_ON_A_PAGE)]
    assert [page.buttons.count("approve:0") for page in pages] == [CARDS_ON_A_PAGE, 2]
    assert ["Next" in page.text for page in pages] == [True, False]
