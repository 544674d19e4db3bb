from __future__ import annotations

import sys
from typing import Any

import click

from rightofway.cli import options, output
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import parse_json
from rightofway.values.text import quote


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
@click.argument("resource")
@click.argument("assignments", metavar="FIELD=TEXT|FIELD:=JSON...", nargs=-1, required=True)
@click.option("--base", type=int, required=True, help="The revision that you read. 0 if new.")
@click.option("--atomic", is_flag=True, help="Write every field or none.")
@click.option("--key", help="Makes it safe to send again.")
@click.option("--reason", help="Why. It is logged, and a reviewer sees it.")
@options.caller
@options.as_json
def command(resource: str, assignments: tuple[str, ...], as_json: bool, **terms: Any) -> None:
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
