"""Finds the commands in `commands/`, and holds what each one declares about itself.

No list names the commands. A file in `commands/` defines one or more of them, and is imported
only when one of them runs or the help lists them all.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import click

Callback = TypeVar("Callback", bound=Callable[..., Any])

# Searching the files for this line takes a fraction of the time that importing them would.
_DEFINITION = re.compile(r'^@click\.(?:command|group)\(\s*"([\w-]+)"', re.MULTILINE)


class HelpSection(StrEnum):
    """The headings of the help, in order.

    A file places its commands with `HELP = HelpSection.STATE, 10`. Files with lower numbers come
    first. The commands of a file without `HELP` go under the last heading, by name.
    """

    START = "Start"
    ANSWER = "Answer as a person"
    STATE = "Shared state"
    BEFORE = "Before a policy runs"
    AFTER = "After it ran"
    OPERATE = "Connect and operate"


class Who(StrEnum):
    """Who may run a command in a coding agent's shell, from the loosest rule to the strictest."""

    ANYONE = "anyone"
    # An agent that gives its own name with --agent.
    AGENT = "agent"
    # An agent that gives its own --agent and --instance.
    HOLDER = "holder"
    PERSON = "person"


class Permission(NamedTuple):
    who: Who
    person_options: tuple[str, ...] = ()


_PERMISSIONS: dict[object, Permission] = {}


def run_by(who: Who, *, person_options: tuple[str, ...] = ()) -> Callable[[Callback], Callback]:
    """Declares who may run a command. Write it on the line below click's decorator.

    `person_options` names the parameters that only a person may give.
    """

    def declare(callback: Callback) -> Callback:
        _PERMISSIONS[callback] = Permission(who, person_options)
        return callback

    return declare


def permission(command: click.Command) -> Permission | None:
    """Returns what the command declared with `run_by`, if it did."""
    return _PERMISSIONS.get(command.callback)


def names() -> list[str]:
    return sorted(_files())


def find(name: str) -> click.Command | None:
    """Imports the one file that defines the command."""
    if name not in _files():
        return None
    defined = [each for each in vars(_module(name)).values() if isinstance(each, click.Command)]
    groups = (each for each in defined if isinstance(each, click.Group))
    subcommands = [each for group in groups for each in group.commands.values()]
    return next(each for each in defined if each.name == name and each not in subcommands)


def listed_under(section: HelpSection) -> Iterator[str]:
    """Yields the names of the commands under one heading of the help, in order."""
    places = {name: getattr(_module(name), "HELP", None) for name in _files()}
    placed = {name: place[1] for name, place in places.items() if place and place[0] is section}
    yield from sorted(placed, key=placed.__getitem__)
    if section is HelpSection.OPERATE:
        yield from sorted(name for name, place in places.items() if place is None)


@cache
def _files() -> dict[str, str]:
    """Maps each command's name to its file's name, in the order of definition."""
    paths = sorted((Path(__file__).parent / "commands").glob("[a-z]*.py"))
    return {
        name: path.stem
        for path in paths
        for name in _DEFINITION.findall(path.read_text(encoding="utf-8"))
    }


def _module(name: str) -> ModuleType:
    return import_module(f"rightofway.cli.commands.{_files()[name]}")
