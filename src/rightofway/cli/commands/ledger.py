"""Commands for an account's books."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import click

from rightofway.cli import options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.protocol.decisions import NOTHING_TO_DO

if TYPE_CHECKING:
    from rightofway.protocol.ledger import Finding, Reconciliation, Statement

HELP = HelpSection.STATE, 15

_FILE = click.Path(exists=True, dir_okay=False)
_CSV = (
    *("date", "type", "amount", "currency", "balance", "resource", "action", "payee", "approvers"),
    *("rule", "id", "reservation", "provider_key", "reference", "entered"),
)
_TABLE = (
    *("date", "type", "amount", "balance", "resource", "payee", "approvers", "rule", "reservation"),
    *("reference", "provider_key"),
)
_TITLES = {
    "paid_twice": "Paid twice",
    "failed_but_paid": "Failed in the books, and paid by the bank",
    "unknown": "Unknown outcomes",
    "amount_differs": "Amounts that differ",
    "ambiguous": "More than one candidate",
    "only_in_books": "Only in the books",
    "only_at_bank": "Only at the bank",
}
_reference = click.option("--reference", help="What the bank calls it, such as a cheque's number.")
_zone = click.option("--zone", metavar="NAME", help="The time zone of dates. Default: UTC.")


def _columns(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Any:
    if not all("=" in each for each in given):
        raise click.BadParameter("Write ROLE=NAME, such as date=Booked or amount=3.")
    return dict(each.split("=", 1) for each in given)


def _layout(command: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the options that settle what a CSV file leaves open."""
    for option in (
        click.option(
            "--column",
            "columns",
            metavar="ROLE=NAME",
            multiple=True,
            callback=_columns,
            help="CSV: the heading or number of a column, such as date=Booked.",
        ),
        click.option(
            "--decimal", type=click.Choice(["point", "comma"]), help="CSV: the decimal mark."
        ),
        click.option(
            "--dates", type=click.Choice(["dmy", "mdy", "ymd"]), help="CSV: a date's order."
        ),
        click.option("--encoding", help="CSV: such as latin-1 or shift_jis."),
    ):
        command = option(command)
    return command


@click.group("ledger")
def ledger() -> None:
    """List, correct and reconcile an account's books."""


@ledger.command("record")
@run_by(Who.PERSON)
@click.argument("account")
@click.argument("resource", metavar="[RESOURCE AMOUNT | FILE]", required=False)
@click.argument("amount", metavar="", required=False)
@click.option("--reason", help="How it was paid. It is needed, unless each row has one.")
@click.option("--action", help="The action that it was. Default: pay.")
@click.option("--payee", help="Who was paid.")
@click.option("--date", metavar="DATE", help="When it was paid, as 2030-01-31. Default: today.")
@_reference
@click.option("--total", help="The resource's total, if this is one instalment.")
@click.option("--key", help="Your name for it. Default: one made from the payment.")
@click.option("--again", is_flag=True, help="It is a second payment, like one in the books.")
@_layout
@options.caller
@options.as_json
def record(
    account: str,
    resource: str | None,
    amount: str | None,
    reason: str | None,
    action: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """Enter what was paid by hand or before adoption, so that it is not paid again.

    FILE is a CSV file with the columns resource and amount, and any of payee, date, reference,
    action, total, key and reason. Running either form again adds nothing.
    """
    layout = {name: given.pop(name) for name in ("columns", "decimal", "dates", "encoding")}
    if resource is not None and amount is not None:
        handle = options.open_handle()
        answer = handle.record(account, resource, amount, reason=reason, action=action, **given)
        output.conclude(answer, as_json=as_json)
    path = resource
    if path is None or (":" in path and not path.lower().endswith(".csv")):
        raise click.UsageError("Give a RESOURCE and an AMOUNT, or one CSV file.")
    if single := [name for name, value in given.items() if value]:
        raise click.UsageError(f"--{single[0]} is for one payment. In a file, use a column.")
    whole = options.open_handle().record_file(account, path, reason=reason, action=action, **layout)
    for row in () if as_json else whole.entries or ():
        if row["status"] != "done" or (row["next"] != NOTHING_TO_DO and not row["replayed"]):
            output.warn(f"{path}:{row['line']}: {row['message']} {row['next']}")
    output.conclude(whole, as_json=as_json, succeeded=whole.next == NOTHING_TO_DO)


@ledger.command("amend")
@run_by(Who.PERSON)
@click.argument("request_id", metavar="ID")
@click.argument("outcome", type=click.Choice(["done", "failed"]))
@click.option("--reason", required=True, help="How you know. It is logged.")
@_reference
@options.caller
@options.as_json
def amend(
    request_id: str,
    outcome: Literal["done", "failed"],
    reason: str,
    reference: str | None,
    as_json: bool,
) -> None:
    """Correct an outcome that was reported wrongly.

    Ask the bank first: `failed` frees the money and lets the act run again.
    """
    answer = options.open_handle().amend(request_id, outcome, reason=reason, reference=reference)
    output.conclude(answer, as_json=as_json, is_own=False)


@ledger.command("reverse")
@run_by(Who.PERSON)
@click.argument("request_id", metavar="ID")
@click.option("--amount", help="The part that came back. Default: all that is left.")
@click.option("--reason", required=True, help="Why it came back. It is logged.")
@_reference
@click.option("--minutes", type=float, help="How long the clean-up took, for the report.")
@options.caller
@options.as_json
def reverse(request_id: str, as_json: bool, **given: Any) -> None:
    """Take back a payment that came back or a wrong deposit, or a part of one."""
    output.conclude(options.open_handle().reverse(request_id, **given), as_json=as_json)


@ledger.command("statement")
@run_by(Who.PERSON)
@click.argument("account")
@click.option("--month", metavar="YYYY-MM", help="Only what was entered in this month.")
@_zone
@click.option("--format", "form", type=click.Choice(["text", "jsonl", "csv"]), default="text")
@options.caller
@options.as_json
def statement(account: str, month: str | None, zone: str | None, form: str, as_json: bool) -> None:
    """List what went into and out of an account. Payments are negative."""
    found = options.open_handle(reads_only=True).statement(account, month=month, zone=zone)
    if found.refused:
        output.conclude(found, as_json=as_json)
    rows = _statement_rows(found)
    if as_json or form == "jsonl":
        for row in rows:
            output.json_line(row)
    elif form == "csv":
        output.verbatim(",".join(_CSV))
        for row in rows:
            cells = (
                row.get(name, "")
                if name in ("amount", "balance")
                else output.csv_cell(_cell(row, name))
                for name in _CSV
            )
            output.verbatim(",".join(cells))
    else:
        output.say(f"{account}, in {found.currency}" + (f", {month}" if month else ""), bold=True)
        for name in ("amount", "balance"):
            width = max(len(row.get(name, "")) for row in rows)
            rows = [{**row, name: row.get(name, "").rjust(width)} for row in rows]
        headers = [name.replace("_", " ").capitalize() for name in _TABLE]
        output.long_table(headers, [[[_cell(row, name) for name in _TABLE] for row in rows]])


def _statement_rows(found: Statement) -> list[dict[str, Any]]:
    opening, closing = (
        {"type": name, "balance": getattr(found, name), "currency": found.currency}
        for name in ("opening", "closing")
    )
    return [opening, *(line.to_dict() for line in found.lines), closing]


def _cell(row: dict[str, Any], name: str) -> object:
    return " ".join(row.get(name, ())) if name == "approvers" else row.get(name)


@ledger.command("reconcile")
@run_by(Who.PERSON)
@click.argument("account")
@click.argument("file", metavar="BANK.csv", type=_FILE)
@click.option("--apply", is_flag=True, help="Record each proposed outcome that is certain.")
@click.option("--days", default=5, show_default=True, help="How long a payment may take to show.")
@click.option("--since", metavar="DATE", help="The export's first day. Default: its month's.")
@click.option("--until", metavar="DATE", help="The export's last day. Default: its month's.")
@_zone
@click.option(
    "--spending", type=click.Choice(["negative", "positive"]), help="CSV: a payment's sign."
)
@_layout
@options.caller
@options.as_json
def reconcile(account: str, file: str, as_json: bool, **given: Any) -> None:
    """Compare an account's books with a bank's CSV export.

    It changes nothing without --apply, and exits with 1 if anything is left to look at.
    """
    handle = options.open_handle(reads_only=not given["apply"])
    result = handle.reconcile(account, file, **given)
    if result.refused or as_json:
        output.conclude(result, as_json=as_json, succeeded=result.agrees)
    for kind, title in _TITLES.items():
        if findings := [each for each in result.findings if each.type == kind]:
            output.say(f"{title} ({len(findings)})", bold=True)
            for finding in findings:
                _show(finding)
            output.say()
    _sum_up(result)
    sys.exit(int(not result.agrees))


def _show(finding: Finding) -> None:
    sides: list[tuple[str | None, ...]] = [
        (each.date, each.amount, each.id, each.resource, each.payee, each.reference)
        for each in finding.books
    ]
    sides += [
        (
            each.date,
            each.amount,
            f"line {each.line}",
            each.payee,
            each.description,
            *each.references,
        )
        for each in finding.bank
    ]
    for day, amount, *rest in sides:
        output.verbatim(f"  {day}  {amount or '':>12}  {'  '.join(filter(None, rest))}")
    words = finding.message
    if finding.proposed and finding.applied:
        words += f" Recorded as {finding.proposed}."
    elif finding.proposed:
        words += (
            f" Proposed: {finding.proposed}{'' if finding.certain else ', once you have checked'}."
        )
    if not finding.type.startswith("only_") or words.count(".") > 1:
        output.say(f"    {words}")


def _sum_up(result: Reconciliation) -> None:
    output.say(
        f"{result.since} to {result.until}: the bank has {result.bank_total} {result.currency} "
        f"and the books {result.books_total}, a difference of {result.difference}."
    )
    skipped = f" Pending and balance rows left out: {result.skipped}." if result.skipped else ""
    output.say(f"Bank lines: {result.bank_lines}.{skipped} {result.message}")
    if certain := sum(bool(each.certain) and each.applied is None for each in result.findings):
        output.say(f"--apply would record {certain} of the proposed outcomes.")
