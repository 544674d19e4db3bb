from __future__ import annotations

import shlex
from typing import Any

import click

from rightofway.cli import options, output
from rightofway.values.json_values import to_json


@click.command("get")
@click.argument("resource")
@click.option("--revision", type=int, help="Show the values as they were at this revision.")
@click.option("--field", metavar="NAME", help="Show only this field's losing values.")
@click.option("--cursor", type=int, help="Show older losing values, from the last page's cursor.")
@click.option("--limit", type=int, help="How many losing values to show. Default: 100.")
@options.caller
@options.as_json
def command(resource: str, as_json: bool, **page: Any) -> None:
    """Show a record, its disputed fields and the values that lost."""
    handle = options.open_handle(reads_only=True)
    record = output.require(handle.get(resource, **page), as_json=as_json)
    values, disputed = record.values or {}, record.disputed or []
    output.say(f"{record.resource}  revision {record.revision}", bold=True)
    if names := sorted({*values, *disputed}):
        rows = [(n, to_json(values.get(n)), "disputed" * (n in disputed)) for n in names]
        output.table(("Field", "Value", ""), rows)
    else:
        output.say("It has no values.")
    if record.shadow:
        output.say()
        lost = [
            (name, to_json(each["value"]), each.get("agent") or each["person"], each["rule"])
            for name, entries in record.shadow.items()
            for each in entries
        ]
        output.table(("Field", "Value that lost", "From", "Rule"), lost)
    if record.cursor is not None:
        only = f" --field {shlex.quote(page['field'])}" if page["field"] else ""
        output.say(f"Older: rightofway get {shlex.quote(resource)}{only} --cursor {record.cursor}")
