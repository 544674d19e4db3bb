"""Reading banks' exports, and matching them with the books."""

import pytest

from rightofway import FileError
from rightofway.audit.books.files import Layout, read_export
from rightofway.values.times import DAY
from support.serving import Served


@pytest.fixture
def export(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "bank.csv").write_bytes(text.encode(encoding))
        return tmp_path / "bank.csv"

    return write


@pytest.fixture
def reconcile(shop, export):
    def run(*rows, **options):
        file = export("\n".join(["Date,Amount,Payee,Reference", *rows]))
        return shop.dana.reconcile("till", file, **options)

    return run


def types(result):
    return sorted(finding.type for finding in result.findings)


EXPORTS = {
    "two columns": "Account 12\n\nDate,Details,Paid out (EUR),Paid in (EUR)\n"
    "13/01/2030,Opening balance,,9.00\n"
    '14/01/2030,Rent,"1,200.50",\n,January,,\n15/01/2030,Sale,,20\n',
    "negative debits": "Date,Debit,Credit\n2030-01-14,-1200.50,0.00\n2030-01-15,0.00,20.00\n",
    "a column of marks": "Datum;Af Bij;Bedrag (EUR)\n20300114;Af;1200,50\n20300115;Bij;20,00\n",
    "marks in cells": "Date,Amount\n14 Jan 2030,1200.50 DR\n15 Jan 2030,20.00CR\n",
    "a card": "Posted date,Amount,\nPending,€5.00,\n01/14/2030,€1200.50,\n01/15/2030,€20.00,CR\n",
    "a status": "Buchungstag;Betrag;Info\n14.01.30;-1.200,50 EUR;Umsatz gebucht\n"
    "15.01.30;20,00 EUR;Umsatz gebucht\n16.01.30;-3,00 EUR;Umsatz vorgemerkt\n",
    "brackets": "Date\tAmount\n2030-01-14\t(1,200.50)\n2030-01-15\t20.00\nEnd of statement\n",
}


@pytest.mark.parametrize("form", EXPORTS)
def test_an_export_reads_alike_in_each_form(export, form):
    lines = read_export(export(EXPORTS[form]), Layout(), "EUR", 2).lines
    assert [(line.shown.date, line.units) for line in lines] == [
        ("2030-01-14", -120050),
        ("2030-01-15", 2000),
    ]


@pytest.mark.parametrize(
    ("text", "option", "layout"),
    [
        ("Date,Amount\n01/02/2030,-5\n", "--dates", {"dates": "dmy"}),
        ("Date,Amount\n2030-02-01,5\n", "--spending", {"spending": "positive"}),
        ("Date,Amount,Amount\n2030-02-01,-7,-5\n", "--column", {"columns": {"amount": "3"}}),
        ("2030-02-01,-5,x\n", "--column", {"columns": {"date": "1", "amount": "2"}}),
    ],
)
def test_doubt_names_the_option_that_settles_it(export, text, option, layout):
    file = export(text, "latin-1")
    with pytest.raises(FileError, match=option):
        read_export(file, Layout(), "EUR", 2)
    (line,) = read_export(file, Layout(**layout), "EUR", 2).lines
    assert (line.shown.date, line.units) == ("2030-02-01", -500)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
def test_an_export_is_read_in_the_encodings_that_banks_use(export, encoding):
    file = export("Date,Amount,Payee\n2030-02-01,-5,Müller\n", encoding)
    (line,) = read_export(file, Layout(), "EUR", 2).lines
    assert (line.shown.payee, line.units) == ("Müller", -500)


def test_a_card_that_counts_up_what_is_owed_is_not_read_backwards(export):
    file = export(
        "Date,Amount,Memo\n2030-02-01,5,\n2030-02-02,6,\n2030-02-03,-9,Payment received\n"
    )
    with pytest.raises(FileError, match="--spending"):
        read_export(file, Layout(), "EUR", 0)
    lines = read_export(file, Layout(spending="positive"), "EUR", 0).lines
    assert [line.units for line in lines] == [-5, -6, 9]


def test_an_export_in_another_currency_is_refused(export):
    with pytest.raises(FileError, match="It is in GBP"):
        read_export(export("Date,Amount,Currency\n2030-02-01,-5,GBP\n"), Layout(), "EUR", 2)


def test_each_difference_is_listed(shop, reconcile):
    for number, reference in enumerate(["R1", "R2", None, None, "R5", "R6"], 1):
        shop.pay(f"k{number}", number * 10, invoice=number, reference=reference)
    result = reconcile(
        *("2030-01-20,-10,,r1", "2030-01-02,-20,,R2", "2030-01-03,-20,,R2"),
        *("2030-01-02,-30,ACME LTD,", "2030-01-02,-40,Brandt,", "2030-01-02,-51,,R5"),
        *("2030-01-02,-60,Acme,R6", "2030-01-02,-60,Acme,R7"),
    )
    assert types(result) == ["amount_differs", "only_at_bank", "only_in_books", *["paid_twice"] * 2]
    assert (len(result.matches), result.difference) == (2, "-81.00")


def test_two_candidates_are_never_guessed_between(shop, reconcile):
    shop.pay("a", 50, outcome="unknown")
    shop.pay("b", 50, invoice=2, outcome="unknown")
    result = reconcile("2030-01-02,-50,Acme,", until="2030-01-31", apply=True)
    assert types(result) == ["ambiguous"]
    assert shop.dana.balance("till").held == "100.00"


def test_outcomes_are_proposed_and_change_only_with_apply(shop, reconcile):
    paid = shop.pay("paid", 10, outcome="unknown")
    shop.pay("unpaid", 20, invoice=2, outcome="unknown")
    failed = shop.pay("failed", 30, invoice=3, outcome="failed")
    rows = (f"2030-01-01,-10,,{paid.provider_key}", f"2030-01-02,-30,,{failed.provider_key}")

    def statuses():
        return [shop.clerk.status(key).status for key in ("paid", "unpaid", "failed")]

    assert [each.proposed for each in reconcile(*rows).findings] == ["done", "done", "failed"]
    assert statuses() == ["unknown", "unknown", "failed"]
    # The bank may still pay what a short export lacks.
    assert not reconcile(*rows, apply=True).agrees
    assert statuses() == ["done", "unknown", "done"]
    shop.advance("5d")
    assert reconcile(*rows, until="2030-01-06", apply=True).agrees
    assert statuses() == ["done", "failed", "done"]


@pytest.mark.parametrize("lead", ["-10,Someone,", "-11,Acme,", "-35,Batch,"])
def test_an_unexplained_line_that_could_be_it_keeps_an_outcome_unknown(shop, reconcile, lead):
    shop.pay("a", 10, outcome="unknown")
    shop.pay("b", 25, invoice=2, payee="Brandt")
    reconcile("2030-01-01,-1,,", f"2030-01-20,{lead}", apply=True)
    assert shop.clerk.status("a").status == "unknown"


def test_an_outcome_that_is_settled_late_still_matches(shop, reconcile):
    shop.pay("a", 10, outcome="unknown")
    shop.advance("20d")
    reconcile("2030-01-02,-10,Acme,", apply=True)
    assert reconcile("2030-01-02,-10,Acme,").agrees


def test_an_amended_payment_is_not_looked_for_and_a_reversal_is(shop, reconcile):
    shop.pay("a", 10)
    shop.dana.amend("clerk:a", "failed", reason="It never went.")
    shop.pay("b", 20, invoice=2, reference="R2")
    rows = ("2030-01-01,-20,,R2", "2030-01-03,20,,R2")
    assert "reverse" in reconcile(*rows).findings[0].message
    shop.dana.reverse("clerk:b")
    assert reconcile(*rows).agrees


def test_the_books_work_over_http(real_shop, export):
    real_shop.pay("a", 10, outcome="unknown")
    with Served(real_shop.row) as served:
        dana = served.person("dana")
        assert (
            dana.record("till", "invoice:2", 20, reference="558", reason="Cheque.").status == "done"
        )
        day = dana.statement("till").lines[0].date
        file = export(f"Date,Amount,Payee,Cheque\n{day},-10,Acme,\n{day},-20,,558\n")
        assert dana.reconcile("till", file, apply=True).agrees
        assert dana.amend("clerk:a", "failed", reason="Recalled.").status == "failed"


@pytest.fixture
def doubt(shop):
    """A payment of 250 whose outcome is unknown, beside one of 100 that went, on 1 January."""
    shop.pay("went", 100)
    return shop.pay("lost", 250, invoice=2, outcome="unknown", payee="Brandt")


WENT = "2030-01-01,-100,Acme,"


@pytest.mark.parametrize(
    ("waited", "days", "status"), [("1h", 5, "unknown"), ("5d", 5, "failed"), ("5d", 6, "unknown")]
)
def test_an_export_covers_no_day_that_is_to_come(shop, reconcile, doubt, waited, days, status):
    shop.advance(waited)
    reconcile(WENT, until="2030-01-31", days=days, apply=True)
    assert shop.dana.status(id=doubt.id).status == status


@pytest.mark.parametrize(
    ("row", "status"),
    [
        ("-250,,Pending", "unknown"),
        ("-252.50,Brandt,Pending approval", "unknown"),
        ("-250,Brandt,Returned", "unknown"),
        ("-250,Brandt,Rejected", "failed"),
        ("-250,Brandt,Completed", "done"),
    ],
)
def test_only_a_status_that_is_known_settles_a_payment(shop, export, doubt, row, status):
    shop.advance("9d")
    rows = f"2030-01-01,-100,Acme,Booked\n2030-01-01,{row}\n,,,Pending\n"
    file = export("Date,Amount,Payee,Status\n" + rows)
    shop.dana.reconcile("till", file, until="2030-01-09", apply=True)
    assert shop.dana.status(id=doubt.id).status == status


@pytest.mark.parametrize("first", ["2030-01-01,-3100,Payroll,", "2030-01-02,-60,,"])
def test_another_accounts_export_settles_nothing(shop, reconcile, first):
    shop.pay("went", 100)
    shop.advance("1d")
    shop.pay("too", 60, invoice=3)
    doubt = shop.pay("lost", 250, invoice=2, outcome="unknown")
    shop.advance("9d")
    result = reconcile(first, "2030-01-09,-2900,Payroll,", apply=True)
    assert any("Check that it is the right one" in each.message for each in result.findings)
    assert shop.dana.status(id=doubt.id).status == "unknown"


def test_the_bank_is_given_time_from_the_latest_try(simulate, shop_policy, export):
    row = simulate(shop_policy.replace("pay: {money: true}", "pay: {money: true, retry_safe: 9d}"))
    clerk, dana = row.agent("clerk"), row.person("dana")
    for attempt in (1, 2):
        clerk.act("pay", "invoice:1", key="k", account="till", amount=250, begin=True)
        clerk.finish("k", outcome="unknown", attempt=attempt)
        row.engine.advance(6 * DAY if attempt == 1 else DAY)
    file = export("Date,Amount\n2030-01-01,-1\n2030-01-08,-1\n")
    (unknown,) = (f for f in dana.reconcile("till", file).findings if f.type == "unknown")
    assert (unknown.certain, "2030-01-12" in unknown.message) == (False, True)


def test_a_deposit_that_was_put_right_matches_the_bank(shop, reconcile):
    shop.dana.reverse(shop.dana.deposit("till", 50000, key="a").id, amount=45000)
    shop.dana.reverse(shop.dana.deposit("till", 7, key="b").id)
    assert reconcile("2030-01-01,5000,,", spending="negative").agrees
