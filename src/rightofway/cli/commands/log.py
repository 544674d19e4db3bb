from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rightofway.cli import auditing, options, output
from rightofway.cli.log_formats import FORMATS

if TYPE_CHECKING:
    from rightofway.audit.search import Shown
    from rightofway.engine.core import Engine

_SEQ = click.IntRange(0, 2**62)

_MOST_CASES = 1000


@click.group("log", invoke_without_command=True, subcommand_metavar="[verify | head]")
@click.option("--resource", metavar="GLOB", help="Only entries about this resource.")
@click.option("--id", metavar="GLOB", help="Only entries about this request, as NAME:KEY.")
@click.option("--agent", metavar="GLOB", help="Only what this agent asked for or caused.")
@click.option("--person", metavar="GLOB", help="Only what this person asked for or caused.")
@click.option("--type", metavar="GLOB", help="Only this event: an op, timeout, displaced, policy.")
@click.option("--outcome", "--status", metavar="GLOB", help="Only this status, such as lost.")
@click.option("--rule", metavar="GLOB", help="Only what this rung, rule or gate decided.")
@click.option("--account", metavar="GLOB", help="Only entries about this account.")
@click.option("--policy-version", type=int, metavar="N", help="Only under this version.")
@auditing.since
@auditing.until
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
def command(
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
    engine = options.open_to_read()
    if last is not None:
        query = query._replace(after=search.before_last(engine, query, last))
    if form == "markdown":
        from rightofway.audit.instruction_log import markdown

        for line in markdown(engine, query):
            output.verbatim(line)
        return
    show = FORMATS[min(forms, default="text")]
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


@command.command()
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
    with auditing.tracking("Verifying") as track:
        result = chain.verify(options.open_as_stored().store, saved, track)
    if as_json:
        output.json_line(result)
    elif result.fault is not None:
        output.say(result.fault.message, colour="red")
        output.say("Keep a copy of the store as it is, and compare it with a backup.")
    else:
        erased = f", {result.erased} of them erased by an admin" * bool(result.erased)
        output.say(f"The log is intact: {result.entries} entries{erased}.", colour="green")
        if not saved:
            output.say("To catch a cut tail or a rewrite too, give --head: see `log head`.")
    sys.exit(int(not result.ok))


@command.command()
@options.places
@options.as_json
def head(as_json: bool) -> None:
    """Print the last entry's number and hash. Keep it where the store's users cannot write."""
    from rightofway.audit import chain

    store = options.open_as_stored().store
    last = chain.head(store)
    if as_json:
        output.json_line({"head": str(last), **last._asdict(), "store": store.id})
    else:
        output.say(str(last))
