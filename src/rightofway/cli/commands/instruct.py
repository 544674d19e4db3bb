from __future__ import annotations

import os

import click

from rightofway.cli import options, output


def _names(ctx: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for each in given for name in each.split(",")]


def _listed(flag: str, name: str, text: str, *, required: bool = False) -> click.Option:
    return click.Option(
        [flag, name], metavar="GLOB", multiple=True, required=required, callback=_names, help=text
    )


@click.command(
    "instruct",
    params=[
        _listed("--to", "to", "The agents that must wait: '*' for all. Repeatable.", required=True),
        _listed("--action", "actions", "Hold only this action or op. Default: all. Repeatable."),
        _listed("--except", "exceptions", "Let this action or op go on. Repeatable."),
    ],
)
@click.argument("text", required=False)
@click.option("--ttl", metavar="DURATION", help="When it ends by itself. Default: never.")
@click.option("--key", help="Names it, for a retry. Default: a new one.")
@options.caller
@options.as_json
def command(
    text: str | None,
    to: list[str],
    actions: list[str],
    exceptions: list[str],
    ttl: str | None,
    key: str | None,
    as_json: bool,
) -> None:
    """Tell agents to hold their work. `cancel` lifts it."""
    # Not made from its terms: saying "wait" again must not replay an instruction since lifted.
    key = key or f"i-{os.urandom(4).hex()}"
    answer = options.open_handle().instruct(
        to, text, key=key, actions=actions or None, except_=exceptions or None, ttl=ttl
    )
    output.conclude(answer, as_json=as_json)
