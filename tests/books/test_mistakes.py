"""What a newcomer gets wrong, and the places where answers and the books meet."""

import re

import pytest
from click.testing import CliRunner

import rightofway
from rightofway.cli.main import main
from rightofway.engine import activation


def guard(shop, sent, **fields):
    terms = {"resource": "invoice:1", "account": "till", "amount": "{amount}", "payee": "Acme"}

    @shop.clerk.action("pay", fails_on=(), **terms, **fields)
    def pay(amount):
        sent.append(amount)

    with pytest.raises(rightofway.Pending) as waiting:
        pay(4000)
    asked = waiting.value.decision
    shop.dana.approve(asked.id, review=asked.review.id, amount=2500)
    return pay


def test_a_key_that_holds_the_amount_is_told_how_and_the_approval_stands(shop):
    sent = []
    with pytest.raises(rightofway.Lost) as refused:
        guard(shop, sent, key="pay-{amount}")(2500)
    assert "pay-4000" in refused.value.decision.next and not sent
    assert shop.clerk.begin("pay-4000", amount=2500).status == "started"


@pytest.mark.parametrize("fields", [{"total": "{amount}"}, {"params": {"for": "rent"}}])
def test_a_lowered_call_runs_once_whatever_else_its_amount_fills(shop, fields):
    sent = []
    pay = guard(shop, sent, key="k", **fields)
    pay(2500)
    pay(2500)
    assert sent == [2500]
    rest = shop.ask("rest", 1500)
    assert rest.status == ("pending" if "total" in fields else "lost")


def test_a_payment_recorded_with_no_payee_is_a_twin_of_any(shop):
    shop.record(55, "0900", payee=None)
    assert shop.ask("a", 55, "900").rule == "possible_duplicate"
    shop.record(56, "0901", payee="Brandt")
    assert shop.ask("b", 56, "901").status == "granted"


def test_a_second_equal_cheque_is_told_how_to_be_entered(shop):
    shop.record(300, total=900)
    for second in (shop.record(300, total=900, again=True), shop.record(300)):
        assert "`reference` or `date`" in second.next
    assert shop.record(300, reference="559").status == "done"


def test_resolve_reads_back_an_amount_that_is_far_off(real_shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    real_shop.pay("k", "950.50", outcome="unknown")

    def resolve(*more):
        return CliRunner().invoke(main, ["resolve", "clerk:k", "done", "--amount", *more])

    refused = resolve("1.250")
    assert refused.exit_code == 2 and "1.25 USD is less than the 950.50 USD" in refused.output
    assert resolve("1,250.50").exit_code == 0
    assert real_shop.dana.balance("till").spent == "1250.50"


@pytest.mark.parametrize(
    "export",
    [
        "Date;Libellé;Débit;Crédit\n{day} janv. {year};VIR MULLER GMBH;-400,00;\n",
        "Datum;Empfänger;Betrag\n{day}. Jänner {year};MUELLER GMBH;-400,00\n",
        "Date,Payee,Amount\n****,****,****\n{day}-Jan-{year},Muller GmbH,-400.00\n****,*,*\n",
    ],
)
def test_exports_with_other_months_spellings_and_rules_match(shop, tmp_path, export):
    shop.record(400, payee="Müller GmbH", date="2024-01-09")
    (tmp_path / "bank.csv").write_text(export.format(day=9, year=2024), encoding="utf-8")
    (match,) = shop.dana.reconcile("till", tmp_path / "bank.csv").matches
    assert match.message == "By amount, payee and date."


def test_a_wrong_urgency_is_told_the_levels(shop):
    assert "low, medium, high" in shop.ask("k", 5, urgent="huge").message


def test_the_statement_of_a_dropped_account_can_still_be_read(shop):
    shop.pay("a", 400)
    before = shop.dana.statement("till")
    change = "changes: [{version: 2, date: 2030-01-01, approved_by: dana, reason: It is closed.}]"
    kept = re.sub(r"    till:\n(      .*\n)+", "", shop.row.engine.policy.source)
    activation.adopt(
        shop.row.engine.store, kept.replace(": 1\n", f": 2\n{change}\n", 1), "new.yaml"
    )
    assert shop.ask("b", 5, invoice=2).status == "denied"
    after = shop.dana.statement("till")
    assert (after.opening, after.lines, after.closing) == ("90000.00", before.lines, "89600.00")
