from __future__ import annotations

import click

from rightofway.cli import options, output
from rightofway.policy import schema


@click.command("schema")
@options.places
@options.as_json
def command(as_json: bool) -> None:
    """Print the JSON Schema of a policy file, for editors.

    `init` writes it beside the policy. After an upgrade, renew it with
    `rightofway schema > rightofway.schema.json`.
    """
    if as_json:
        output.json_line(schema.json_schema())
        return
    for line in schema.schema_text().splitlines():
        output.verbatim(line)
