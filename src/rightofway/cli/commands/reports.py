"""Commands that draw conclusions from the whole log."""

from __future__ import annotations

import sys
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rightofway.cli import log_views, options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import same
from rightofway.values.text import counted, quote, suggest

if TYPE_CHECKING:
    from rightofway.audit.replay import Replayed, ReplayOutcome
    from rightofway.audit.report import Costs, Report
    from rightofway.policy.model import Policy

HELP = HelpSection.AFTER, 20


@click.command("replay")
@run_by(Who.ANYONE)
@click.argument("file", metavar="[NEW_POLICY]", required=False)
@click.option(
    "--all",
    "every_version",
    is_flag=True,
    help="Also list what differs only because an earlier version decided it.",
)
@options.places
@options.as_json
def replay_command(file: str | None, every_version: bool, as_json: bool) -> None:
    """Decide the log again under a policy, and list what would change.

    The store is only read, and does not adopt the policy. Exits with 1 if anything would change.
    """
    from rightofway.audit.replay import replay
    from rightofway.engine import activation
    from rightofway.policy import loader

    path = options.policy_path(file)
    source, engine = loader.read_source(path), options.stored_engine(near=path, reads_only=True)
    policy = activation.read(engine.store, source, str(path))
    ctx = click.get_current_context()
    with log_views.tracking("Replaying") as track:
        result = ctx.with_resource(replay(engine, policy, every_version=every_version, track=track))
    if as_json:
        output.json_document(result._asdict())
    else:
        _show_replay(result)
    sys.exit(int(result.changed > 0))


def _show_replay(result: Replayed) -> None:
    for change in result.changes:
        output.say(change.resource, bold=True)
        for each in change.requests:
            output.say(f"  {each.request} (entry {each.seq})")
            output.say(f"    was:       {_words(each.was, each.would_be)}")
            output.say(f"    would be:  {_words(each.would_be, each.was)}")
        output.say()
    how = "each by the version of its day" if result.as_logged else "under this policy"
    changed = {0: "No outcome", 1: "1 resource"}.get(result.changed, f"{result.changed} resources")
    output.say(f"{changed} would change. {result.requests} requests were decided again, {how}.")
    if result.erased:
        output.say(f"{result.erased} erased entries were left out, with any money that they moved.")
    elif result.passed_over:
        output.say(
            f"{result.passed_over} more requests differ only because a version before "
            f"{result.compared_with} decided them. --all lists those too."
        )


def _words(outcomes: list[ReplayOutcome], others: list[ReplayOutcome]) -> str:
    before = others[-1].values or {} if others else {}
    parts = []
    for each in outcomes:
        values = {k: v for k, v in (each.values or {}).items() if not same(v, before.get(k))}
        reviewed = ", after a review" * (each.reviewed and each.status != "pending")
        parts.append(f"{each.status} ({each.rule}){reviewed} {output.cell(values or None)}".strip())
    return "; sent again: ".join(parts) or "no decision"


@click.command("report")
@run_by(Who.ANYONE, person_options=("mark_reviewed",))
@options.since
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
def report_command(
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
    if mark_reviewed:
        # The first opening is kept, and one to read may be a snapshot that would lose the mark.
        options.open_store()
    engine = options.engine_to_read()
    costs = _costs(engine.policy, approval_minutes, hourly_cost)
    if mark_reviewed:
        marked = options.open_handle().submit({"op": "reviewed"})
        if marked.refused:
            output.conclude(marked, as_json=as_json)
    with log_views.tracking("Reading the log") as track:
        report = build(engine, since=since, costs=costs, track=track)
    if html is not None:
        html.write_bytes(page.page(report).encode())
    if as_json:
        output.json_line(report)
    elif html is not None:
        output.say(f"Wrote {html}.")
    else:
        _show_report(report)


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


def _show_report(report: Report) -> None:
    from rightofway.audit.report.sections import ReportTable, Text, sections

    for place, (title, blocks) in enumerate(sections(report).items()):
        if place:
            output.say()
        output.say(title, bold=True)
        shown = [block for block in blocks if isinstance(block, ReportTable | Text)]
        for before, block in zip([None, *shown], shown, strict=False):
            is_apart = isinstance(block, ReportTable) or block.look == "subheading"
            if before is not None and (is_apart or isinstance(before, ReportTable)):
                output.say()
            if isinstance(block, ReportTable):
                output.table(block.headers, block.rows, indent=2)
            elif block.look == "code":
                output.verbatim(f"    {block.text}")
            else:
                colour = "yellow" if block.look == "finding" else None
                output.say(f"  {block.text}", colour=colour, bold=block.look == "subheading")


@click.command("concerns")
@run_by(Who.ANYONE)
@click.option("--topic", help="Only disputes on this topic or below it.")
@click.option("--resource", metavar="GLOB", help="Only this resource. 'topic:*' is every dispute.")
@click.option("--agent", metavar="GLOB", help="Only this loser's.")
@options.since
@options.until
@options.places
@options.as_json
def concerns_command(
    topic: str | None,
    resource: str | None,
    agent: str | None,
    since: int | None,
    until: int | None,
    as_json: bool,
) -> None:
    """List what past losers said would be lost, for a retrospective."""
    from rightofway.audit import concerns, search
    from rightofway.protocol.acts import canonical_topic
    from rightofway.values import names

    within = "" if topic is None else f"topic:{canonical_topic(topic)}/"
    query = search.Query(resource=resource, since=since, until=until, field="concern")
    count = 0
    for concern in concerns.concerns(search.search(options.engine_to_read(), query)):
        is_theirs = agent is None or names.matches(concern.loser or "", agent)
        if is_theirs and f"{concern.resource}/".startswith(within):
            count += 1
            if as_json:
                output.json_line(concern)
            else:
                log_views.show_concern(concern)
                output.say()
    if not as_json:
        output.say(f"{counted(count, 'concern')}." if count else "No concerns.")
