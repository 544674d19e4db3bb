"""`rightofway hooks`: installs, inspects and removes the coding agents' hooks."""

from __future__ import annotations

from pathlib import Path

import click

from rightofway.api import locate
from rightofway.cli import options, output
from rightofway.cli.registry import Who, run_by
from rightofway.integrations.hooks import git, places, precommit, settings
from rightofway.integrations.hooks.programs import PROGRAMS, Program
from rightofway.integrations.hooks.settings import LOCAL, PROJECT, SCOPES, USER, SettingsChange
from rightofway.integrations.hooks.status import HookStatus, survey

_programs = click.argument("names", metavar="[PROGRAM]...", nargs=-1, type=click.Choice(PROGRAMS))
_NEXT = {
    "codex": "Codex runs new hooks only once you have trusted them: type /hooks in it.",
    "gemini": "Gemini CLI runs a project's hooks only in a folder that you have trusted.",
}
_REACH = {
    PROJECT: "Commit the settings and the policy, so that every worktree has them.",
    LOCAL: "The settings are for this checkout alone, and git ignores them.",
    USER: "The hooks now run in each of your repositories that has a policy.",
}


@click.group("hooks")
def hooks() -> None:
    """Put coding agents' edits under the policy: Claude Code, Codex, Gemini, Cursor, Copilot."""


@hooks.command()
@run_by(Who.PERSON)
@_programs
@click.option(
    "--scope",
    type=click.Choice(SCOPES),
    default=PROJECT,
    show_default=True,
    help="Settings to commit, settings for this checkout alone, or your own for every repository.",
)
@options.places
@options.as_json
def install(names: tuple[str, ...], scope: str, as_json: bool) -> None:
    """Add the hooks to the programs' settings, and a commit check to git.

    With no PROGRAM: claude-code, and any of codex, gemini and cursor that has settings here or is
    on the PATH. Other settings and hooks are kept, and running it again is harmless.
    """
    if scope == USER and "copilot" in names:
        raise click.UsageError("Copilot CLI needs `--scope project` or `--scope local`.")
    root = _governed_worktree() if scope == USER else _worktree()
    programs = _hosts(names) or settings.in_use(None if scope == USER else root)
    if root is not None:
        _check_policy(list(names) or [program.name for program in programs])
    changes = settings.install(root, programs, scope)
    _report(changes, root, as_json)
    if as_json:
        return
    output.say(_REACH[scope])
    output.say("Restart any agent that is running, and then see `rightofway hooks status`.")
    for change in changes:
        if change.result == "skipped":
            output.warn(f"Others share {change.file}. To check commits, add to it:")
            output.verbatim(precommit.check_line().strip())
        elif change.name in _NEXT:
            output.say(_NEXT[change.name])
    if others := [each.name for each in settings.HOSTS if each not in programs and not names]:
        option = f" --scope {scope}" * (scope != PROJECT)
        output.say(f"For other programs: rightofway hooks install {' '.join(others)}{option}")


@hooks.command()
@run_by(Who.ANYONE)
@options.places
@options.as_json
def status(as_json: bool) -> None:
    """Say whether each program's hooks are installed and trusted, and when they last fired."""
    found = survey(_worktree())
    if as_json:
        output.json_line({"programs": [each._asdict() for each in found]})
        return
    output.table(("Program", "Installed", "Trusted", "Last fired"), map(_status_row, found))
    steps = [step for each in found for step in each.steps]
    if _governed_worktree() is None:
        steps.insert(0, "With no policy, hooks do nothing. Run: rightofway init --template coding")
    for step in ["", *steps] if steps else ():
        output.say(step)


@hooks.command()
@run_by(Who.PERSON)
@_programs
@click.option("--scope", type=click.Choice(SCOPES), help="Default: both project and local.")
@options.places
@options.as_json
def uninstall(names: tuple[str, ...], scope: str | None, as_json: bool) -> None:
    """Take the hooks out again: all of them, or those of each PROGRAM."""
    root = _governed_worktree() if scope == USER else _worktree()
    scopes = [scope] if scope else [PROJECT, LOCAL]
    _report(settings.uninstall(root, _hosts(names) or settings.HOSTS, scopes), root, as_json)


def _hosts(names: tuple[str, ...]) -> list[Program]:
    return [PROGRAMS[name] for name in dict.fromkeys(PROGRAMS[n].host or n for n in names)]


def _worktree() -> Path:
    if (root := git.worktree_of(str(places.real(".")))) is None:
        raise click.UsageError("This is not a git repository's worktree. Run `git init` first.")
    return Path(root)


def _governed_worktree() -> Path | None:
    here = places.real(".")
    root = git.worktree_of(str(here))
    return Path(root) if root and places.tree_of(here) else None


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


def _status_row(found: HookStatus) -> tuple[str, ...]:
    installed = ", ".join(found.scopes) or ("yes" if found.installed else "no")
    trusted = {True: "yes", False: "no", None: "unknown" if found.scopes else "-"}[found.trusted]
    return found.name, installed, trusted, found.last_fired or "never"


def _report(changes: list[SettingsChange], root: Path | None, as_json: bool) -> None:
    if as_json:
        output.json_line({"changes": [change._asdict() for change in changes]})
        return
    for name, file, result in changes:
        shown = file.relative_to(root) if root and file.is_relative_to(root) else file
        output.say(f"{result:10}{name:13}{shown}")
