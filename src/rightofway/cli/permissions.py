"""Says who may run a command line, without running it.

The coding hook may not import the CLI, so it runs this module when an agent's shell command
calls `rightofway`. Standard input is the arguments as a JSON list, and standard output is a
`Requirement` as a JSON object.
"""

from __future__ import annotations

import json
import sys
from typing import Any, NamedTuple

import click

from rightofway.cli import registry
from rightofway.cli.main import main
from rightofway.cli.registry import Permission, Who


class Requirement(NamedTuple):
    """Who may run a command line, and the --agent and --instance that the line gives."""

    command: str
    who: Who
    agent: str | None = None
    instance: str | None = None


def requirement(words: list[str]) -> Requirement:
    """Reads the arguments with the commands' own parsers, so the two cannot disagree."""
    command: click.Command = main
    ctx = click.Context(main, **main.context_settings)
    path: list[str] = []
    given: dict[str, Any] = {}
    while True:
        try:
            options, words, _ = command.make_parser(ctx).parse_args(list(words))
        except click.UsageError:
            return Requirement(" ".join(path), _strictest(command))
        given |= options
        if (help_option := command.get_help_option(ctx)) and options.get(help_option.name or ""):
            return Requirement(" ".join(path), Who.ANYONE)
        if not (isinstance(command, click.Group) and words):
            break
        name, *words = words
        path.append(name)
        if (subcommand := command.get_command(ctx, name)) is None:
            # The shell may yet expand the word to any of the group's commands.
            return Requirement(" ".join(path), _strictest(command))
        command, ctx = subcommand, click.Context(subcommand, parent=ctx)
    who, person_options = _permission(command)
    if reserved := [name for name in person_options if name in given]:
        path.append("--" + reserved[0].replace("_", "-"))
        who = Who.PERSON
    agent, instance = (_text(given.get(name)) for name in ("agent", "instance"))
    return Requirement(" ".join(path), who, agent, instance)


def _permission(command: click.Command) -> Permission:
    """A command that declares nothing is a person's. A bare group only prints its help."""
    if isinstance(command, click.Group) and not command.invoke_without_command:
        return Permission(Who.ANYONE)
    return registry.permission(command) or Permission(Who.PERSON)


def _strictest(command: click.Command) -> Who:
    if command is main:
        return Who.PERSON
    subcommands = command.commands.values() if isinstance(command, click.Group) else ()
    return max([_permission(command).who, *map(_strictest, subcommands)], key=list(Who).index)


def _text(value: object) -> str | None:
    return value if isinstance(value, str) else None


if __name__ == "__main__":
    json.dump(requirement(json.load(sys.stdin))._asdict(), sys.stdout)
