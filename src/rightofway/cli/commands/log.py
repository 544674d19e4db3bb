from __future__ import annotations

import click

from rightofway.books import entries
from rightofway.cli import options, output
from rightofway.store import log

_COLUMNS = ("seq", "effective", "type", "id", "resource", "outcome", "rule", "amount", "by")
_HEADERS = ("#", "When", "Event", "Request", "Resource", "Outcome", "Rule", "Amount", "By")


@click.command("log")
@click.option("--resource", help="Only the entries about this resource.")
@options.places
@options.as_json
def command(resource: str | None, as_json: bool) -> None:
    """Show what was decided, and by which rule."""
    engine = options.open_store().engine
    engine.settle()
    subject = resource and engine.policy.spell(resource)
    shown = map(entries.view, log.stream(engine.store, subject=subject))
    if as_json:
        for entry in shown:
            output.json_line(entry)
    else:
        output.table(_HEADERS, ([entry.get(name) for name in _COLUMNS] for entry in shown))
