"""Commands for a first try: the demo, a new policy, and requests from a file."""

from __future__ import annotations

import os
import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import IO, TYPE_CHECKING

import click

from rightofway.api import stores
from rightofway.api.locate import POLICY_FILE, POLICY_VARIABLE
from rightofway.cli import json_lines, options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.protocol.decisions import Decision
from rightofway.store import is_url, open_postgres
from rightofway.store.base import Store
from rightofway.store.sqlite import SqliteStore
from rightofway.values.text import counted

if TYPE_CHECKING:
    from rightofway.demo.scenarios import DemoReport, Tally

HELP = HelpSection.START, 10

_TEMPLATES = Path(__file__).parents[2] / "templates"
_TEMPLATE_NAMES = sorted(policy.parent.name for policy in _TEMPLATES.glob(f"*/{POLICY_FILE}"))


def _paid(tally: Tally) -> str:
    return f"{counted(tally.payments, 'payment')}, ${tally.dollars:,}"


def _show_scenario(number: int, report: DemoReport) -> None:
    output.say()
    output.say(f"{number}. {report.title}", bold=True)
    output.say(f"   {report.setting}")
    for label, tally in (("Without:", report.without), ("With:   ", report.guarded)):
        colour = "green" if tally.payments == report.right else "red"
        output.say(f"   {label} {_paid(tally)}", colour=colour)
    for line in report.story:
        output.say(f"   {line}")
    if report.log:
        columns = ("type", "id", "outcome", "rule", "by")
        rows = [[entry.get(name) for name in columns] for entry in report.log]
        output.table(("The log", "Request", "Outcome", "Rule", "By"), rows, indent=3)


@click.command("demo")
@run_by(Who.ANYONE)
@options.as_json
def demo(as_json: bool) -> None:
    """Watch real processes collide over invoices, without rightofway and with it.

    It uses a temporary folder and a fake bank, and plays the part of dana, the person on call.
    """
    from rightofway.demo import scenarios

    if not as_json:
        output.say("Each scene runs twice, with real processes. The counts are the bank's own.")
    reports = []
    for number, report in enumerate(scenarios.run_all(), 1):
        reports.append(report)
        if as_json:
            output.json_line(report)
        else:
            _show_scenario(number, report)
    if not as_json:
        output.say()
        rows = [(r.title, r.right, r.without.payments, r.guarded.payments) for r in reports]
        output.table(("Payments made", "Should be", "Without", "With rightofway"), rows)
        output.say()
        output.say("Next: `rightofway init --template payments` writes a policy like this one.")
    sys.exit(any(report.guarded.payments != report.right for report in reports))


@click.command("init")
@run_by(Who.PERSON)
@click.option(
    "--template", type=click.Choice(_TEMPLATE_NAMES), default="starter", show_default=True
)
@click.option("--observe", is_flag=True, help="Write a policy that admits and logs everything.")
@options.places
@options.as_json
def init(template: str, observe: bool, as_json: bool) -> None:
    """Write a policy to start from, in this folder, and make its store. It overwrites nothing."""
    from rightofway.policy import schema

    if observe and template not in ("starter", "observe"):
        raise click.UsageError(
            "--observe writes a policy of its own. To observe a template, leave it out, and add "
            "`mode: observe` under `scope`."
        )
    template = "observe" if observe else template
    policy = Path(options.given("policy") or os.environ.get(POLICY_VARIABLE) or POLICY_FILE)
    policy = policy / POLICY_FILE if policy.is_dir() else policy
    sources = [path for path in (_TEMPLATES / template).iterdir() if path.is_file()]
    sources.sort(key=lambda path: (path.name != POLICY_FILE, path.name))
    targets = {policy if s.name == POLICY_FILE else policy.parent / s.name: s for s in sources}
    if taken := [str(target) for target in targets if target.exists()]:
        raise click.UsageError(f"{taken[0]} is there already. Edit it, or move it away first.")
    policy.parent.mkdir(parents=True, exist_ok=True)
    # The store is made first, so that `init` can be run again if it cannot be reached.
    with closing(stores.make(options.site_of(policy))) as store:
        location = store.location
    for target, source in targets.items():
        target.write_bytes(source.read_bytes())
    written = list(targets)
    # Several policies in one folder share one schema file.
    if not (for_editors := policy.parent / schema.FILE).exists():
        for_editors.write_text(schema.schema_text(), encoding="utf-8")
        written.append(for_editors)
    if as_json:
        output.json_line({"template": template, "files": written, "store": location})
        return
    output.say(f"Wrote {', '.join(map(str, written))} from the {template} template.")
    output.say(f"Its store is {location}.")
    if template == "coding":
        output.say("Next: run `rightofway hooks install`.")
    elif template == "observe":
        output.say("It only observes: nothing is enforced, and everything goes ahead.")
        output.say("Next: guard a function or wrap an MCP server, then run `rightofway report`.")
    else:
        output.say("Next: put your own agents and people in it, and run `rightofway check`.")
    for target in targets:
        if target.suffix == ".jsonl":
            output.verbatim(f"To see it decide: rightofway simulate {policy} {target}")


@click.command("simulate")
@run_by(Who.ANYONE)
@click.argument("files", nargs=-1, metavar="[POLICY] FILE")
@options.places
@options.as_json
def simulate(files: tuple[str, ...], as_json: bool) -> None:
    """Answer requests on a throwaway store, with a clock that they set.

    FILE has one JSON request a line; - is standard input. A request may carry `at` (a time) or
    `after` (a duration). The clock starts at 2030-01-01T00:00:00Z. With --store URL it runs on
    that PostgreSQL server, in a schema of its own that is dropped afterwards.
    """
    from rightofway.engine.simulation import Simulation

    if len(files) not in (1, 2):
        raise click.UsageError("Give a file of requests, or - for standard input.")
    policy = options.load_policy(options.policy_path(files[0] if len(files) == 2 else None))
    with (
        click.open_file(files[-1], "rb") as requests,
        closing(_throwaway(options.given("store"))) as store,
    ):
        simulation = Simulation(policy, store)
        for decision in json_lines.decisions(requests, simulation.submit):
            output.decision(decision, as_json=as_json)


def _throwaway(location: str | None) -> Store:
    if location is None or not is_url(location):
        return SqliteStore(None)
    # SIGTERM must still drop the schema.
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    click.get_current_context().call_on_close(lambda: signal.signal(signal.SIGTERM, before))
    return open_postgres(location, temporary=True)


@click.command("submit")
@run_by(Who.PERSON)
@click.argument("file", type=click.File("rb"), default="-")
@options.wait
@options.places
@options.as_json
def submit(file: IO[bytes], wait: str | None, as_json: bool) -> None:
    """Answer requests, one JSON object a line, from FILE or standard input.

    It prints one line of JSON for each, or text if it is writing to a terminal.
    """
    from rightofway.api import plans, waits

    row, store_failed = options.open_store(), False
    # A malformed `--wait` stops the command here, before any request is sent.
    is_waiting = waits.Wait(wait).seconds_left() > 0

    def decide(sent: object) -> Decision:
        if is_waiting and isinstance(sent, dict):
            return plans.run(waits.ask(sent, waits.Wait(wait)), row)
        return row.submit(sent) if isinstance(sent, dict) else row.engine.submit(sent)

    for decision in json_lines.decisions(file, decide):
        output.decision(decision, as_json=as_json or not sys.stdout.isatty())
        store_failed |= decision.rule == json_lines.STORE_ERROR
    if store_failed:
        sys.exit(2)
