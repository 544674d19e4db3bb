"""The books in the web inbox."""

import pytest

from rightofway.server.web import books
from support.office import Visit
from support.serving import one_backend

pytestmark = one_backend
PAID = "billing:pay-1"
CHEQUE = {"resource": "invoice:9", "amount": "1,250.50", "reason": "By cheque."}


@pytest.fixture
def dana(served, office):
    office.pay("1", "400", "Due.", begin=True)
    office.send("billing", "finish", id=PAID, outcome="done", reference="TX-1")
    return Visit(served, "dana")


def spent(served):
    return served.row.person("dana").balance("operating").spent


def test_a_cheque_is_read_back_and_entered_once(served, dana):
    asked = dana.send(dana.open("/record", account="operating"), **CHEQUE)
    assert "1,250.50 USD as paid on invoice:9" in asked.text and spent(served) == "400.00"
    assert "1.25 USD" in dana.send(asked, **{**CHEQUE, "amount": "1.250"}).text
    assert "Entered in the books" in dana.send(asked, **CHEQUE).text
    assert "Already in the books" in dana.send(asked, **CHEQUE).text
    assert spent(served) == "1650.50"


def test_the_pages_of_a_statement_add_up(served, dana, monkeypatch):
    served.row.engine.advance(1)
    served.row.person("dana").reverse(PAID, amount=50, reason="Overcharged.")
    whole = dana.open("/books").text
    assert "Opening balance: 25,000.00" in whole and "Closing balance: 24,650.00" in whole
    assert "-400.00" in whole and "TX-1" in whole
    monkeypatch.setattr(books, "LINES_ON_A_PAGE", 1)
    assert "Carried forward: 24,600.00" in dana.open("/books").text
    assert "No money moved" in dana.open("/books", month="2001-01").text
    assert dana.open("/books", month="May").code == 400
    assert dana.open("/books", account="x").code == 404


@pytest.mark.parametrize(
    ("typed", "left"),
    [({"answer": "failed"}, "0.00"), ({"answer": "reverse", "amount": "50"}, "350.00")],
)
def test_a_correction_takes_two_presses_and_counts_once(served, dana, typed, left):
    assert "Correct this payment" in dana.open("/request", id=PAID).text
    form = dana.open("/correct", id=PAID)
    assert "Give a reason" in dana.send(form, **typed).text
    asked = dana.send(form, reason="The bank says so.", **typed)
    assert spent(served) == "400.00"
    for _ in range(2):
        dana.send(asked, reason="The bank says so.", **typed)
        assert spent(served) == left


def test_only_an_admin_changes_the_books(served, dana):
    lee = Visit(served, "lee")
    assert "Record a payment" not in lee.open("/books").text
    asked = lee.send(lee.open("/record", account="operating"), **CHEQUE)
    assert lee.send(asked, **CHEQUE).code == 403 and spent(served) == "400.00"
