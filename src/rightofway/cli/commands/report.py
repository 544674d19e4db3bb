from __future__ import annotations

from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rightofway.cli import auditing, options, output
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote, suggest

if TYPE_CHECKING:
    from rightofway.audit.report import Costs, Report
    from rightofway.policy.model import Policy


@click.command("report")
@auditing.since
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    is_flag=False,
    flag_value="report.html",
    help="Write one self-contained page with charts. Default name: report.html.",
)
@click.option("--mark-reviewed", is_flag=True, help="Log that you read it: restarts review_every.")
@click.option(
    "--approval-minutes", metavar="N", default="5", help="The work of one approval. Default: 5."
)
@click.option(
    "--hourly-cost",
    metavar="[CURRENCY=]AMOUNT",
    multiple=True,
    help="The cost of an hour of a person's time. Default: 60 dollars, euros, pounds or francs.",
)
@options.caller
@options.as_json
def command(
    since: int | None,
    html: Path | None,
    mark_reviewed: bool,
    approval_minutes: str,
    hourly_cost: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show which rules do the work, what escalates, and what to change."""
    from rightofway.audit.report import build, page

    if html is not None and html.suffix.lower() not in (".html", ".htm"):
        raise click.BadParameter("End the page's name with .html.", param_hint="--html")
    engine = options.open_to_read()
    costs = _costs(engine.policy, approval_minutes, hourly_cost)
    if mark_reviewed:
        marked = options.open_handle().submit({"op": "reviewed"})
        if marked.refused:
            output.conclude(marked, as_json=as_json)
    with auditing.tracking("Reading the log") as track:
        report = build(engine, since=since, costs=costs, track=track)
    if html is not None:
        html.write_bytes(page.page(report).encode())
    if as_json:
        output.json_line(report)
    elif html is not None:
        output.say(f"Wrote {html}.")
    else:
        _show(report)


def _positive(option: str, text: str) -> Decimal:
    try:
        number = parse_amount(text)
    except InvalidValueError as error:
        raise click.BadParameter(str(error), param_hint=option) from None
    if not 0 < number < 10**12:
        raise click.BadParameter("It must be above 0 and under 10^12.", param_hint=option)
    return number


def _costs(policy: Policy, minutes: str, hourly: tuple[str, ...]) -> Costs:
    from rightofway.audit.report import Costs

    currencies = {each.currency.upper(): each.currency for each in policy.accounts.values()}
    rates = {}
    for each in hourly:
        code, _, amount = each.upper().rpartition("=")
        if code and code not in currencies:
            fault = f"No account is in {quote(code)}. {suggest(code, currencies)}"
            raise click.BadParameter(fault, param_hint="--hourly-cost")
        rates[currencies.get(code)] = _positive("--hourly-cost", amount)
    return Costs(_positive("--approval-minutes", minutes), rates)


def _show(report: Report) -> None:
    from rightofway.audit.report.sections import Table, Text, sections

    for place, (title, blocks) in enumerate(sections(report).items()):
        if place:
            output.say()
        output.say(title, bold=True)
        shown = [block for block in blocks if isinstance(block, Table | Text)]
        for before, block in zip([None, *shown], shown, strict=False):
            is_apart = isinstance(block, Table) or block.look == "subheading"
            if before is not None and (is_apart or isinstance(before, Table)):
                output.say()
            if isinstance(block, Table):
                output.table(block.headers, block.rows, indent=2)
            elif block.look == "code":
                output.verbatim(f"    {block.text}")
            else:
                colour = "yellow" if block.look == "finding" else None
                output.say(f"  {block.text}", colour=colour, bold=block.look == "subheading")
