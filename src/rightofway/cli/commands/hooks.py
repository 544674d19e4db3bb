from __future__ import annotations

from pathlib import Path

import click

from rightofway.api import locate
from rightofway.cli import options, output
from rightofway.integrations.hooks import installing, places
from rightofway.integrations.hooks.installing import SettingsChange
from rightofway.integrations.hooks.programs import PROGRAMS

_programs = click.argument("names", metavar="[PROGRAM]...", nargs=-1, type=click.Choice(PROGRAMS))
_NEXT = {
    "codex": "Codex runs new hooks only once you have trusted them: type /hooks in it.",
    "gemini": "Gemini CLI runs a project's hooks only in a folder that you have trusted.",
}


@click.group("hooks")
def command() -> None:
    """Put coding agents' edits under the policy: claude-code, codex, gemini and cursor."""


@command.command()
@_programs
@options.places
@options.as_json
def install(names: tuple[str, ...], as_json: bool) -> None:
    """Add the hooks to this repository's settings, and a pre-commit check to git.

    With no PROGRAM: claude-code, and any of codex, gemini and cursor that has settings here or is
    on the PATH. Other settings and hooks are kept, and running it again is harmless.
    """
    root = installing.repository(Path.cwd())
    programs = [PROGRAMS[name] for name in dict.fromkeys(names)] or installing.in_use(root)
    _check_policy([program.name for program in programs])
    changes = installing.install(root, programs)
    _report(changes, root, as_json)
    if as_json:
        return
    output.say("Commit the settings and the policy, so that every worktree has them.")
    output.say("Then restart any agent that is running.")
    for change in changes:
        if change.result == "skipped":
            output.warn(f"Other repositories share {change.file}. To check commits, add to it:")
            output.verbatim(installing.check_line().strip())
        elif change.name in _NEXT:
            output.say(_NEXT[change.name])
    if others := [name for name in PROGRAMS if PROGRAMS[name] not in programs and not names]:
        output.say(f"For other programs: rightofway hooks install {' '.join(others)}")


@command.command()
@_programs
@options.places
@options.as_json
def uninstall(names: tuple[str, ...], as_json: bool) -> None:
    """Take the hooks out again: all of them, or those of each PROGRAM."""
    root = installing.repository(Path.cwd())
    programs = [PROGRAMS[name] for name in dict.fromkeys(names or PROGRAMS)]
    _report(installing.uninstall(root, programs), root, as_json)


def _check_policy(agents: list[str]) -> None:
    """Hooks that find no policy would do nothing, and with the wrong one would refuse all edits."""
    tree = places.tree_of(places.real("."))
    if tree is None:
        raise click.UsageError("There is no policy here. Run: rightofway init --template coding")
    named = locate.deciding_policy(options.policy_path()).resolve()
    if named != tree.policy.resolve() or options.given("store"):
        raise click.UsageError(
            f"Hooks use the nearest {locate.POLICY_FILE} and the store beside it. For others, set "
            f"{locate.POLICY_VARIABLE} or {locate.STORE_VARIABLE}, here and for the agents."
        )
    policy = options.open_store().engine.policy
    if policy.kind("file") is None:
        raise click.UsageError(f"Add `file: {{}}` to scope.resources in {tree.policy} first.")
    for agent in agents:
        if policy.identify(agent, None) is None:
            output.warn(
                f"The policy does not know the agent {agent}, so its edits will be refused. Add it "
                "to scope.agents, or start it with RIGHTOFWAY_AGENT set to a name that is there."
            )


def _report(changes: list[SettingsChange], root: Path, as_json: bool) -> None:
    if as_json:
        output.json_line({"changes": [change._asdict() for change in changes]})
        return
    for name, file, result in changes:
        shown = file.relative_to(root) if file.is_relative_to(root) else file
        output.say(f"{result:10}{name:13}{shown}")
