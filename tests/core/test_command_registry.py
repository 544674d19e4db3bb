"""Commands are found by their definitions, loaded lazily, and declare who may run them."""

import json
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

import click
import pytest

from rightofway.cli import commands, registry
from rightofway.cli.permissions import requirement


def with_subcommands(command):
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from with_subcommands(each)


def reachable():
    return [each for name in registry.names() for each in with_subcommands(registry.find(name))]


def test_every_command_that_a_file_defines_can_be_reached():
    modules = [
        import_module(f"{commands.__name__}.{each.name}")
        for each in iter_modules(commands.__path__)
    ]
    defined = {c for m in modules for c in vars(m).values() if isinstance(c, click.Command)}
    assert defined == set(reachable())


def test_the_help_lists_each_command_once():
    listed = [name for section in registry.HelpSection for name in registry.listed_under(section)]
    assert sorted(listed) == registry.names()


def test_every_command_declares_who_may_run_it():
    runnable = [each for each in reachable() if getattr(each, "invoke_without_command", True)]
    assert [each.name for each in runnable if registry.permission(each) is None] == []


def test_finding_a_command_imports_only_its_file():
    code = (
        "import sys; from rightofway.cli import main, registry; registry.find('balance');"
        "print(*(name for name in sys.modules if name.startswith('rightofway.cli.commands.')))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == ["rightofway.cli.commands.money"]


@pytest.mark.parametrize(
    ("line", "command", "who"),
    [
        ("", "", "anyone"),
        ("--store x log --last 3", "log", "anyone"),
        ("log verify", "log verify", "anyone"),
        ("log $FILTER", "log $FILTER", "anyone"),
        ("memory trust", "memory trust", "anyone"),
        ("memory remember ada city Oslo", "memory remember", "agent"),
        ("memory $WHAT", "memory $WHAT", "agent"),
        ("store $WHAT", "store $WHAT", "person"),
        ("$COMMAND", "$COMMAND", "person"),
        ("--policy log approve a:1", "approve", "person"),
        ("approve --help", "approve", "anyone"),
        ("deposit operating 5 --key --help", "deposit", "person"),
        ("deposit --unknown", "deposit", "person"),
        ("report", "report", "anyone"),
        ("report --mark-reviewed", "report --mark-reviewed", "person"),
    ],
)
def test_who_may_run_a_command_line(line, command, who):
    assert requirement(line.split())[:2] == (command, who)


def test_the_hook_is_told_the_name_that_the_command_would_use():
    words = ["cancel", "a:1", "--agent", "codex", "--agent=claude", "--reason", "--agent"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "rightofway.cli.permissions"], input=json.dumps(words), text=True
    )
    told = {"command": "cancel", "who": "agent", "agent": "claude", "instance": None}
    assert json.loads(printed) == told
