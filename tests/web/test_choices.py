"""What a card offers: a lower amount, rejecting every side, and all that one answer covers."""

import pytest

from support.office import Visit
from support.serving import one_backend

pytestmark = one_backend
PAYMENT = "billing:pay-us-1207"


@pytest.fixture
def dana(served):
    return Visit(served, "dana")


def test_a_lower_amount_is_read_back_and_then_granted(office, dana):
    first = dana.open("/review", id=office.payment())
    for wrong in (
        {"answer": "approve:0", "amount": "400"},
        {"answer": "reject:0", "amount": "400", "reason": "Too much."},
        {"answer": "lower:0", "amount": "400", "reason": "Too much."},
        *({"answer": "lower:0", "amount": each} for each in ("", "0", "-4", "2401", "4,00")),
    ):
        assert dana.send(first, **wrong).code == 400
    page = dana.send(first, answer="lower:0", amount="1.400")
    assert "1.40 USD is less than the 2,400.00 USD" in page.text
    page = dana.send(page, answer="lower:0", amount="1,400.00")
    assert office.status(PAYMENT).status == "pending"
    assert "granted 1,400.00 USD" in dana.send(page, answer="lower:0", amount="1,400.00").text
    assert office.send("billing", "balance", account="operating").held == "1400.00"
    assert "first time" in dana.send(page, answer="lower:0", amount="1,400.00").text
    assert "not recorded" in dana.send(first, answer="approve:0").text


def test_only_a_payment_can_be_lowered(office, dana):
    page = dana.open("/review", id=office.tie())
    assert [each for each in page.buttons if "lower" in each] == ["lower:0"]
    assert dana.send(page, answer="lower:1", amount="1").code == 400


def test_one_button_rejects_every_side(office, dana):
    page = dana.open("/review", id=office.tie())
    assert dana.send(page, answer="reject_all:0").code == 400
    assert "You rejected every side." in dana.send(page, answer="reject_all:0", reason="Fake.").text
    sides = ("billing:pay-eu-4471", "treasury:void-eu-4471")
    assert [office.status(each).status for each in sides] == ["rejected", "rejected"]
    assert "first time" in dana.send(page, answer="reject_all:0", reason="Fake.").text


def test_a_card_shows_the_gates_that_its_answer_passes(office, dana):
    office.pay("1", "2400", "Due.")
    page = dana.open("/review", id=office.act("treasury", "void", "1", "A duplicate.").review.id)
    assert "Your approval also covers this: 2400.00 USD is above" in page.text
    assert "You approved billing:pay-1." in dana.send(page, answer="approve:0").text
    assert office.status("billing:pay-1").status == "granted"


def test_each_button_says_what_goes_ahead(office, dana):
    office.tie()
    review = office.row.person("dana").inbox().reviews[0]
    text = dana.open("/").text
    for party in review.requests:
        assert f"Approve {party.agent} {party.if_approved}" in text
        assert f"Reject {party.agent} {party.if_rejected}" in text
    assert review.if_all_rejected in text and review.proposed.reason in text


def test_nothing_is_proposed_between_equal_sides(office, dana):
    assert "ProposedNothing" in dana.open("/review", id=office.dispute()).text


def test_a_resent_payment_shows_the_earlier_amount_and_refusal(office, dana):
    office.answer("lee", "reject", PAYMENT, office.payment(), reason="We agreed on less.")
    again = {"account": "operating", "amount": "2300", "payee": "Nordwind GmbH"}
    sent = office.send("billing", "act", key="2", action="pay", resource="invoice:us-1207", **again)
    text = dana.open("/review", id=sent.review.id).text
    assert "Sent before for 2,400.00 USD lee rejected it: We agreed on less." in text


def test_a_belief_shows_what_its_slot_holds_now(office, dana):
    review = office.belief()
    for person in ("dana", "lee"):
        office.answer(person, "approve", "crm:m", review)
    newer = office.send("crm", "remember", key="n", subject="ada", slot="allergy", value="none")
    assert "Stands now valuepeanuts" in dana.open("/review", id=newer.review.id).text
