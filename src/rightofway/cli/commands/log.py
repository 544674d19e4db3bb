"""Commands that show the log, and what it says of one request or resource."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rightofway.cli import log_views, options, output
from rightofway.cli.log_views import FORMATS
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import listing

if TYPE_CHECKING:
    from rightofway.audit.explain import Authorisation, Explanation, RivalComparison
    from rightofway.audit.search import Shown
    from rightofway.engine.core import Engine

HELP = HelpSection.AFTER, 10

_SEQ = click.IntRange(0, 2**62)
_MOST_CASES = 1000


@click.group("log", invoke_without_command=True, subcommand_metavar="[verify | head]")
@run_by(Who.ANYONE)
@click.option("--resource", metavar="GLOB", help="Only entries about this resource.")
@click.option("--id", metavar="GLOB", help="Only entries about this request, as NAME:KEY.")
@click.option("--agent", metavar="GLOB", help="Only what this agent asked for or caused.")
@click.option("--person", metavar="GLOB", help="Only what this person asked for or caused.")
@click.option("--type", metavar="GLOB", help="Only this event: an op, timeout, displaced, policy.")
@click.option("--outcome", "--status", metavar="GLOB", help="Only this status, such as lost.")
@click.option("--rule", metavar="GLOB", help="Only what this rung, rule or gate decided.")
@click.option("--account", metavar="GLOB", help="Only entries about this account.")
@click.option("--search", "text", metavar="WORDS", help="Only entries that hold all these words.")
@click.option("--policy-version", type=int, metavar="N", help="Only under this version.")
@options.since
@options.until
@click.option("--after", type=_SEQ, default=0, metavar="SEQ", help="Only after this entry.")
@click.option("--last", "-n", type=_SEQ, metavar="N", help="Only the last N that match.")
@click.option("--follow", "-f", is_flag=True, help="Keep printing entries as they are logged.")
@click.option(
    "--format",
    "form",
    type=click.Choice([*FORMATS, "markdown"]),
    help="Default: text. Markdown tells the story of each instruction conflict.",
)
@click.option("--csv", "as_csv", is_flag=True, help="The same as --format csv.")
@click.option("--as-cases", is_flag=True, help="Print the conflicts as cases for `test`.")
@options.places
@options.as_json
def log(
    last: int | None,
    follow: bool,
    form: str | None,
    as_csv: bool,
    as_cases: bool,
    as_json: bool,
    **filters: Any,
) -> None:
    """Show what was decided, and by which rule."""
    from rightofway.audit import search

    ctx, query = click.get_current_context(), search.Query(**filters)
    forms = {each for each in (form, "csv" * as_csv, "jsonl" * as_json) if each}
    if ctx.invoked_subcommand is not None:
        if query != search.Query() or last is not None or follow or as_cases or forms - {"jsonl"}:
            raise click.UsageError(f"`log {ctx.invoked_subcommand}` takes no filter or format.")
        ctx.default_map = {ctx.invoked_subcommand: {"as_json": bool(forms)}}
        return
    if len(forms) > 1:
        raise click.UsageError("Give one of --format, --csv and --json.")
    if as_cases and (follow or forms - {"jsonl"}):
        raise click.UsageError("--as-cases prints one file, so leave out --follow and --format.")
    if follow and form == "markdown":
        raise click.UsageError("Markdown tells how each conflict ended, so leave out --follow.")
    engine = options.engine_to_read()
    if last is not None:
        query = query._replace(after=search.before_last(engine, query, last))
    if form == "markdown":
        from rightofway.audit.instruction_log import markdown

        for line in markdown(engine, query):
            output.verbatim(line)
        return
    form = min(forms, default="text")

    def show(pages: log_views.Pages) -> None:
        FORMATS[form](search.with_payments(engine, pages) if form == "csv" else pages)

    if as_cases:
        _print_cases(engine, search.search(engine, query), as_json=bool(forms))
    elif follow:
        with suppress(KeyboardInterrupt):
            show(search.follow(engine, query))
    else:
        show(search.pages(search.search(engine, query)))


def _print_cases(engine: Engine, found: Iterable[Shown], *, as_json: bool) -> None:
    from rightofway.workbench.logged_cases import cases

    made = []
    for tried, case in enumerate(cases(engine, found)):
        if tried == _MOST_CASES:
            output.warn(f"It stops at {_MOST_CASES} conflicts. Choose others with the filters.")
            break
        if case.steps is None:
            output.warn(
                f"{case.resource} is left out: its history is too long, or depends on other "
                "resources, erased values or an earlier policy."
            )
        else:
            made.append({"name": case.name, "steps": case.steps})
    policy = str(options.policy_path().resolve())
    if not made:
        output.fail(["No conflict among these entries makes a case."], 1)
    if as_json:
        output.json_line({"policy": policy, "cases": made})
        return
    output.json_line(policy, prefix="policy: ")
    output.say("cases:")
    for each in made:
        output.json_line(each["name"], prefix="  - name: ")
        output.say("    steps:")
        for step in each["steps"]:
            output.json_line(step, prefix="      - ")


@log.command()
@run_by(Who.ANYONE)
@click.option(
    "--head",
    "heads",
    multiple=True,
    metavar="HEAD",
    help="What `log head` printed earlier, or a file that holds it. It shows a cut tail.",
)
@options.places
@options.as_json
def verify(heads: tuple[str, ...], as_json: bool) -> None:
    """Check the hash chain, and name the first altered entry."""
    from rightofway.audit import chain
    from rightofway.policy.yaml_document import read_text

    texts = (read_text(Path(head)) if os.path.isfile(head) else head for head in heads)
    saved = [head for text in texts for head in chain.parse_heads(text)]
    with log_views.tracking("Verifying") as track:
        result = chain.verify(options.stored_engine(reads_only=True).store, saved, track)
    if as_json:
        output.json_line(result)
    elif result.fault is not None:
        output.say(result.fault.message, colour="red")
        output.say("Keep a copy of the store as it is, and compare it with a backup.")
    else:
        erased = f", {result.erased} of them erased by an admin" * bool(result.erased)
        output.say(f"The log is intact: {result.entries} entries{erased}.", colour="green")
        for file in result.archives:
            output.say(f"That includes the archive {file}.")
        if not saved:
            output.say("To catch a cut tail or a rewrite too, give --head: see `log head`.")
    sys.exit(int(not result.ok))


@log.command()
@run_by(Who.ANYONE)
@options.places
@options.as_json
def head(as_json: bool) -> None:
    """Print the last entry's number and hash. Keep it where the store's users cannot write."""
    from rightofway.audit import chain

    store = options.stored_engine(reads_only=True).store
    last = chain.head(store)
    if as_json:
        output.json_line({"head": str(last), **last._asdict(), "store": store.id})
    else:
        output.say(str(last))


@click.command("explain")
@run_by(Who.ANYONE)
@click.argument("request_id", metavar="ID")
@options.places
@options.as_json
def explain_command(request_id: str, as_json: bool) -> None:
    """Show why a request is as it is: the ladder rung by rung, its gates and its approvers."""
    from rightofway.audit.explain import explain

    engine = options.engine_to_read()
    try:
        told = explain(engine, request_id)
    except InvalidValueError as error:
        output.fail([str(error)], 1)
    if as_json:
        output.json_line(told)
    else:
        _show_explanation(told)


def _show_explanation(told: Explanation) -> None:
    decision = told.decision
    output.decision(decision, as_json=False)
    output.say()
    about = {
        "Request": " on ".join(filter(None, (decision.action, told.resource))),
        "Amount": decision.amount and f"{decision.amount} {decision.currency}, {decision.account}",
        "Approvers": ", ".join(told.approvers) or "none",
        "Policy": log_views.version_words(told.policy_version, told.policy),
        "Values": "erased" if told.erased else None,
    }
    output.table(("", ""), [row for row in about.items() if row[1]])
    for comparison in told.comparisons:
        _show_comparison(told.id, comparison)
    if not told.comparisons and told.facts:
        _heading("Facts (it met no rival on the ladder)")
        output.table(("", ""), told.facts.items(), indent=2)
    if told.reviews:
        _heading("Gates and reviews")
        rows = [
            (review.rule, review.queue, *map(event.get, ("time", "event", "by", "reason")))
            for review in told.reviews
            for event in review.events
        ]
        output.table(("Rule", "Queue", "When", "Event", "By", "Reason"), rows, indent=2)
    _heading("Steps")
    steps = [
        (s.seq, s.time, s.type, s.by, s.status, s.rule, s.amount, s.policy_version)
        for s in told.steps
    ]
    headers = ("#", "When", "Event", "By", "Status", "Rule", "Amount", "Policy")
    output.table(headers, steps, indent=2)


def _heading(text: str) -> None:
    output.say()
    output.say(text, bold=True)


def _show_comparison(own: str, met: RivalComparison) -> None:
    verdict = f"{met.verdict} {met.rule}"
    _heading(f"Against {met.rival}, it {verdict} (entry {met.seq}, version {met.policy_version})")
    rungs = [(each.rung, each.test, each.own, each.rival, each.result) for each in met.rungs]
    output.table(("Rung", "Test", own, met.rival, "Result"), rungs, indent=2)
    output.say()
    names = {**met.facts, **met.rival_facts}
    facts = [(name, met.facts.get(name), met.rival_facts.get(name)) for name in names]
    output.table(("Fact", own, met.rival), facts, indent=2)


@click.command("history")
@run_by(Who.ANYONE)
@click.argument("resource")
@options.places
@options.as_json
def history(resource: str, as_json: bool) -> None:
    """Show what happened to a resource, and who authorised it."""
    from rightofway.audit import explain, search

    names.check_resource("RESOURCE", resource)
    engine = options.engine_to_read()
    entries, allowed = explain.history(engine, resource), explain.authorisations(engine, resource)
    if as_json:
        spelt = engine.canonical_name(resource)
        output.json_document({"resource": spelt, "authorisations": allowed, "entries": entries})
        return
    first = next(entries, None)
    if first is None:
        output.say(f"The log has nothing about {resource}.")
        return
    log_views.as_text(search.pages(chain([first], entries)))
    for each in allowed:
        _show_authorisation(each)


def _show_authorisation(allowed: Authorisation) -> None:
    amount = f" of {allowed.amount} {allowed.currency}" if allowed.amount else ""
    output.say()
    output.say(f"{allowed.id}: {allowed.action}{amount} is {allowed.status}.", bold=True)
    by = listing(allowed.approvers) or f"the policy, with no approver ({allowed.rule})"
    lines = {
        "Asked by": allowed.asked_by,
        "Authorised by": by + (f", at {allowed.time}" if allowed.time else ""),
        "Carried out by": allowed.carried_out_by != allowed.asked_by and allowed.carried_out_by,
        "Policy": log_views.version_words(allowed.policy_version, allowed.policy),
    }
    for label, text in lines.items():
        if text:
            output.say(f"  {label:16}{text}")
