"""Recording, amending and reversing, and the statement that shows them."""

import csv
import json
from decimal import Decimal

import pytest

from rightofway import FileError
from support import outcome


def used(shop):
    return shop.dana.balance("till").limits[0].used


def test_a_recorded_payment_counts_as_any_other(shop):
    waiting = shop.ask("w", 1500)
    assert shop.record(400).status == "done"
    assert shop.record("400.00").replayed
    assert outcome(shop.dana.status(id=waiting.id)) == ("lost", "already_done")
    assert shop.pay("twin", 400, invoice="001").rule == "possible_duplicate"
    assert shop.pay("r", 401, action="refund").rule == "capped_by"
    assert shop.clerk.act("thank", "invoice:1", key="t").status == "granted"
    shop.record(900, invoice=2, action="tip")
    assert shop.pay("tip", 200, invoice=2, action="tip").rule == "approval_threshold"


def test_a_recorded_payment_counts_in_the_limits_of_its_own_day(shop):
    shop.advance("3d")
    shop.record(4000, date="2030-01-02", action="gift")
    assert (used(shop), shop.ask("g", 1, 2, "gift", dry_run=True).status) == ("0.00", "granted")
    shop.record(4800, invoice=3, action="gift")
    assert (used(shop), shop.ask("g", 1, 2, "gift").rule) == ("4800.00", "limit")
    assert shop.pay("a", 300, invoice=4).rule == "limit"
    shop.advance("1d")
    assert (used(shop), shop.dana.balance("till").spent) == ("0.00", "8800.00")
    assert shop.record(1, invoice=5, date="2030-02-01").rule == "invalid_request"


def test_what_the_books_have_is_recorded_again_only_on_purpose(shop):
    shop.pay("a", 400)
    assert outcome(shop.record(400, payee=None)) == ("lost", "already_done")
    assert "clerk:a" in shop.record(400, again=True).message
    shop.record(50, invoice=2, action="tip")
    other = shop.row.person("omar")
    again = other.record("till", "invoice:2", 50, action="tip", payee="Acme", reason="Imported.")
    assert again.status == "lost"


def test_only_an_admin_corrects_and_must_say_why(shop):
    shop.pay("a", 400)
    for handle in (shop.clerk, shop.row.person("lee")):
        assert handle.record("till", "invoice:2", 1, reason="x").rule == "not_allowed"
        assert handle.amend("clerk:a", "failed", reason="x").rule == "not_allowed"
    assert shop.record(1, invoice=2, reason=None).rule == "invalid_request"
    assert shop.dana.amend("clerk:a", "failed").rule == "invalid_request"
    assert shop.clerk.statement("till").rule == "not_allowed"


def test_amending_to_done_stops_a_retry_even_after_a_cancellation(shop):
    shop.pay("a", 400, outcome="failed")
    shop.dana.cancel(id="clerk:a")
    assert shop.dana.amend("clerk:a", "done", reason="It went.").status == "done"
    assert shop.dana.amend("clerk:a", "done", reason="It went.").replayed
    assert (shop.pay("a", 400).replayed, shop.pay("b", 400).rule) == (True, "already_done")
    assert used(shop) == "400.00"


def test_amending_to_failed_frees_all_that_the_payment_took(shop):
    shop.pay("a", 400, reference="TX-1")
    shop.ask("r", 400, action="refund")
    assert shop.dana.amend("clerk:a", "failed", reason="It never went.").status == "failed"
    assert (shop.clerk.status("r").rule, used(shop)) == ("capped_by", "0.00")
    assert shop.clerk.act("thank", "invoice:1", key="t").rule == "only_after"
    assert shop.pay("b", 400).status == "done"
    # The key is used for something else, and the old lines still say what they said.
    shop.pay("a", 70, invoice=2, payee="Brandt")
    lines = [line for line in shop.dana.statement("till").lines if line.id == "clerk:a"]
    assert [(each.type, each.amount, each.payee, each.reference) for each in lines] == [
        ("payment", "-400.00", "Acme", "TX-1"),
        ("amendment", "400.00", "Acme", "TX-1"),
        ("payment", "-70.00", "Brandt", None),
    ]


def test_a_part_is_reversed_once_and_the_rest_stays_paid(shop):
    shop.pay("a", 400)
    replays = [shop.dana.reverse("clerk:a", amount=100, reference=r).replayed for r in "xxy"]
    assert (replays, used(shop)) == ([False, True, False], "200.00")
    assert shop.dana.reverse("clerk:a", amount=201).rule == "wrong_state"
    assert shop.dana.amend("clerk:a", "failed", reason="x").rule == "wrong_state"
    assert shop.pay("b", 200).rule == "already_done"
    assert shop.pay("r", 201, action="refund").rule == "capped_by"
    assert shop.dana.reverse("clerk:a").amount == "200.00"
    assert shop.pay("b", 400).status == "done"


def test_months_add_up_and_follow_one_another(shop):
    shop.pay("a", "400.10")
    shop.dana.deposit("till", 50, key="d")
    shop.advance("31d")
    shop.dana.reverse("clerk:a", amount="0.10")
    january, february = (shop.dana.statement("till", month=f"2030-0{n}") for n in (1, 2))
    assert (january.opening, january.closing) == ("90000.00", "89649.90")
    assert (february.opening, february.closing) == ("89649.90", "89650.00")
    assert [line.amount for line in january.lines] == ["-400.10", "50.00"]
    assert len(shop.dana.statement("till", month="2030-01", zone="America/Lima").lines) == 1


def test_pages_of_a_statement_miss_nothing(shop):
    for number in range(5):
        shop.pay(f"k{number}", 10 + number, invoice=number)
        shop.advance(f"{number % 2}s")
    cursor, amounts = 0, []
    while cursor is not None:
        page = shop.dana.submit(
            {"op": "statement", "account": "till", "limit": 1, "cursor": cursor}
        )
        cursor, amounts = page.cursor, amounts + [line.amount for line in page.lines]
    assert amounts == [f"-{10 + number}.00" for number in range(5)]


def test_an_erasure_leaves_amounts_and_no_payee(shop):
    shop.pay("a", 400, reference="TX-1")
    shop.dana.reverse("clerk:a", amount=100, reference="TX-2")
    assert (
        shop.dana.submit({"op": "erase", "resource": "invoice:1", "reason": "Asked."}).status
        == "ok"
    )
    lines = [
        (each.amount, each.payee, each.reference) for each in shop.dana.statement("till").lines
    ]
    assert lines == [("-400.00", None, None), ("100.00", None, None)]


def test_a_file_is_recorded_whole_or_not_at_all_and_only_once(shop, tmp_path):
    file, rows = tmp_path / "paid.csv", "Invoice;Amount;Paid on\n1;1.250,50;24.12.2029\n"
    file.write_text(rows + "order:2;5,00;\n1;1.250,50;24.12.2029\n")
    with pytest.raises(FileError) as raised:
        shop.dana.record_file("till", file, reason="Before adoption.")
    assert [problem.line for problem in raised.value.problems] == [3, 4]
    assert shop.dana.statement("till").lines == []
    file.write_text(rows)
    for _ in range(2):
        shop.dana.record_file("till", file, reason="Before adoption.")
    (line,) = shop.dana.statement("till").lines
    assert (line.resource, line.amount, line.date) == ("invoice:1", "-1250.50", "2029-12-24")


def test_the_commands_the_log_and_a_replay(real_shop, cli):
    real_shop.pay("a", 400, payee="=Acme", total=800)
    real_shop.pay("f", 7, invoice=3, outcome="failed")
    real_shop.clerk.reverse("clerk:a")
    real_shop.dana.correct("clerk:a")
    for words in ("record till invoice:2 30", "reverse clerk:a --amount 1", "amend clerk:f done"):
        assert cli("ledger", *words.split(), "--reason", "Checked.").exit_code == 0
    real_shop.pay("b", 30, invoice=2)
    rows = list(
        csv.DictReader(cli("ledger", "statement", "till", "--format", "csv").stdout.splitlines())
    )
    assert (rows[1]["amount"], rows[1]["payee"]) == ("-400.00", "'=Acme")
    moved = sum(Decimal(row["amount"]) for row in rows[1:-1])
    assert Decimal(rows[0]["balance"]) + moved == Decimal(rows[-1]["balance"]) == 89564
    for name in ("invoice:1", "invoice:*"):
        found = map(json.loads, cli("log", "--resource", name, "--json").stdout.splitlines())
        types = [entry["type"] for entry in found if entry["resource"] == "invoice:1"]
        assert types == ["act", "finish", "reverse", "correct", "reverse"]
    log = list(csv.DictReader(cli("log", "--csv").stdout.splitlines()))
    finish = next(row for row in log if row["type"] == "finish")
    assert (finish["payee"], finish["reservation"]) == ("'=Acme", "clerk:a#1")
    assert log[-1]["rivals"].startswith("dana:record-")
    for words in (["replay"], ["explain", log[-1]["rivals"]], ["explain", "clerk:f"], ["report"]):
        ran = cli(*words)
        assert ran.exit_code == 0, ran.output


def test_a_repeated_amendment_does_not_undo_a_later_attempt(shop):
    paid = shop.pay("k", 200)
    assert shop.dana.amend(paid.id, "failed", reason="It never went.").status == "failed"
    shop.pay("k", 200)
    again = shop.dana.amend(paid.id, "failed", reason="It never went.")
    assert again.rule == "wrong_state" and "another `reason`" in again.next
    assert shop.dana.balance("till").spent == "200.00"
    assert shop.dana.amend(paid.id, "failed", reason="Nor did this.").status == "failed"


def test_a_repeated_resolve_does_not_fail_a_later_attempt(real_shop, cli):
    unknown = real_shop.pay("k", 200, outcome="unknown")
    assert f"resolve {unknown.id} done --attempt 1" in cli("inbox").output
    assert cli("resolve", unknown.id, "failed").exit_code == 0
    real_shop.pay("k", 200, outcome="unknown")
    assert "--attempt 2" in cli("resolve", unknown.id, "failed").output
    assert cli("resolve", unknown.id, "failed", "--attempt", "1").exit_code != 0
    assert real_shop.dana.status(id=unknown.id).status == "unknown"
    assert cli("resolve", unknown.id, "failed", "--attempt", "2").exit_code == 0


def test_a_payment_in_doubt_is_resolved_and_not_recorded_as_well(shop):
    unknown = shop.pay("k", 100, outcome="unknown")
    refused = shop.record(100, reference="TX9")
    assert (refused.rule, refused.rivals[0].id) == ("in_progress", unknown.id)
    assert shop.record(60).status == shop.record(100, reference="TX9", again=True).status == "done"


def test_a_wrong_deposit_is_taken_back_once_and_no_further(shop):
    dana = shop.dana
    typed = dana.deposit("till", 50000, key="top-up")
    assert "`reverse`" in dana.amend(typed.id, "failed", reason="A slip.").next
    for _ in range(2):
        assert dana.reverse(typed.id, amount=45000, reason="A slip.").status == "ok"
        assert dana.deposit("till", 50000, key="top-up").replayed
    assert dana.balance("till").balance == "95000.00"
    assert dana.reverse(typed.id, amount=5001, reason="More.").rule == "wrong_state"
    assert [dana.reverse(typed.id).amount, dana.reverse(typed.id).replayed] == ["5000.00", True]
    statement = dana.statement("till")
    assert [(line.type, line.amount) for line in statement.lines] == [
        ("deposit", "50000.00"),
        ("reversal", "-45000.00"),
        ("reversal", "-5000.00"),
    ]
    assert statement.closing == "90000.00"
    assert shop.row.report() and shop.row.explain(typed.id)


def test_a_reversed_deposit_keeps_its_reference_and_says_what_is_short(shop):
    typed = shop.dana.deposit("till", 900, key="top-up")
    shop.record(89_950, date="2029-01-01")
    assert shop.ask("k", 800, invoice=2).status == "granted"
    taken = shop.dana.reverse(typed.id, reference="RT-1")
    assert "750.00 USD short" in taken.message and "`cancel`" in taken.next
    assert shop.dana.statement("till").lines[-1].reference == "RT-1"


def test_an_amendment_that_changed_nothing_is_not_kept_for_a_later_payment(shop):
    failed = shop.pay("k", 200, outcome="failed")
    assert shop.dana.amend(failed.id, "failed", reason="Not there.").status == "failed"
    shop.pay("k", 200)
    assert shop.dana.amend(failed.id, "failed", reason="Not there.").rule == "wrong_state"


def test_a_file_says_which_rows_it_did_not_enter(real_shop, cli, tmp_path):
    real_shop.ask("k", 100, invoice="INV-7", begin=True)
    (tmp_path / "paid.csv").write_text("resource,amount,payee\ninvoice:inv-007,100,Acme\n")
    ran = cli("ledger", "record", "till", "paid.csv", "--reason", "By hand.")
    assert ran.exit_code == 1 and "already had 0. Not entered: 1." in ran.output
