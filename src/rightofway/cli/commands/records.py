"""Commands for records that several callers edit."""

from __future__ import annotations

import shlex
import sys
from typing import Any

import click

from rightofway.cli import options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import parse_json, to_json
from rightofway.values.text import quote

HELP = HelpSection.STATE, 40


@click.command("get")
@run_by(Who.ANYONE)
@click.argument("resource")
@click.option("--revision", type=int, help="Show the values as they were at this revision.")
@click.option("--field", metavar="NAME", help="Show only this field's losing values.")
@click.option("--cursor", type=int, help="Show older losing values, from the last page's cursor.")
@click.option("--limit", type=int, help="How many losing values to show. Default: 100.")
@options.caller
@options.as_json
def get(resource: str, as_json: bool, **page: Any) -> None:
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


def _values(assignments: tuple[str, ...]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for assignment in assignments:
        left, equals, text = assignment.partition("=")
        name = left.removesuffix(":")
        if not equals:
            raise click.UsageError(f"Write {quote(assignment)} as FIELD=TEXT or FIELD:=JSON.")
        if name in values:
            raise click.UsageError(f"The field {quote(name)} is given twice. Keep one.")
        try:
            values[name] = text if name == left else parse_json(text)
        except InvalidValueError as error:
            raise click.UsageError(f"{quote(name)}: {error} For text, use = and not :=.") from None
    return values


@click.command("update")
@run_by(Who.AGENT)
@click.argument("resource")
@click.argument("assignments", metavar="FIELD=TEXT|FIELD:=JSON...", nargs=-1, required=True)
@click.option("--base", type=int, required=True, help="The revision that you read. 0 if new.")
@click.option("--atomic", is_flag=True, help="Write every field or none.")
@click.option("--key", help="Makes it safe to send again.")
@click.option("--reason", help="Why. It is logged, and a reviewer sees it.")
@options.caller
@options.as_json
def update(resource: str, assignments: tuple[str, ...], as_json: bool, **terms: Any) -> None:
    """Merge new values into a record.

    name=Ada is text. Numbers, lists and null, which clears a field, are JSON: visits:=4.
    It exits with 1 if any field lost.
    """
    values = _values(assignments)
    answer = options.open_handle().update(resource, values, **terms)
    output.decision(answer, as_json=as_json)
    fields = answer.fields or {}
    if fields and not as_json:
        rows = [(name, each.status, each.rule) for name, each in fields.items()]
        output.table(("Field", "Status", "Rule"), rows, indent=10)
        output.say(f"{'':10}{answer.resource} is at revision {answer.revision}.")
    has_lost = any(each.status not in ("done", "pending") for each in fields.values())
    sys.exit(int(answer.refused or has_lost))
