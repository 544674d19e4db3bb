from __future__ import annotations

import sys

import click

from rightofway.cli import options, output
from rightofway.demo import scenes
from rightofway.demo.scenes import DemoReport, Tally
from rightofway.values.text import counted


def _paid(tally: Tally) -> str:
    return f"{counted(tally.payments, 'payment')}, ${tally.dollars:,}"


def _show(number: int, report: DemoReport) -> None:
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
@options.as_json
def command(as_json: bool) -> None:
    """Watch real processes collide over invoices, without rightofway and with it.

    It uses a temporary folder and a fake bank, and plays the part of dana, the person on call.
    """
    if not as_json:
        output.say("Each scene runs twice, with real processes. The counts are the bank's own.")
    reports = []
    for number, report in enumerate(scenes.run(), 1):
        reports.append(report)
        if as_json:
            output.json_line(report)
        else:
            _show(number, report)
    if not as_json:
        output.say()
        rows = [(r.title, r.right, r.without.payments, r.guarded.payments) for r in reports]
        output.table(("Payments made", "Should be", "Without", "With rightofway"), rows)
        output.say()
        output.say("Next: `rightofway init --template payments` writes a policy like this one.")
    sys.exit(any(report.guarded.payments != report.right for report in reports))
