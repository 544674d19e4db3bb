"""`with`, `claim`, `claims` and `release`.

In a coding agent's shell they act as that agent and subagent, and elsewhere as a person.
"""

from __future__ import annotations

import os
import secrets
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from rightofway.api import locate
from rightofway.api.refusals import Refused
from rightofway.cli import options, output
from rightofway.cli.options import Command
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.integrations.hooks import callers, git, places, work

if TYPE_CHECKING:
    from rightofway.api.handles import Agent
    from rightofway.api.leases import Lease
    from rightofway.integrations.hooks.work_db import WorkHolder

HELP = HelpSection.STATE, 20

# A person's commands are one holder, unless they name an instance.
_PERSONS_INSTANCE = "shell"
_COMMAND = "with.command"
_HEADERS = ("Resource", "Holder", "Instance", "Mode", "Token", "Expires", "Worktree", "Reason")


def _name_worktree(ctx: click.Context, parameter: click.Parameter, given: str | None) -> object:
    """Names a worktree as the hook does. Two names for one would let two holders have one file."""
    if given is None or not os.path.isdir(given):
        return given
    folder = places.real(given)
    root = git.worktree_of(str(folder))
    # A bare name may be any label, and only happen to be a folder's too.
    is_path = given.startswith(".") or os.sep in given or root == str(folder)
    return root if root and is_path else given


_instance = click.option("--instance", metavar="NAME", help="Which running copy of the agent.")
_shared = click.option("--shared", is_flag=True, help="Let other shared claims in.")
_worktree = click.option(
    "--worktree",
    metavar="FOLDER",
    callback=_name_worktree,
    help="The git worktree of the paths: its folder, or a name of your own.",
)


def _terms(default_ttl: str) -> Callable[[Command], Command]:
    """Adds the options of a claim."""
    ttl = click.option(
        "--ttl",
        metavar="DURATION",
        default=default_ttl,
        show_default=True,
        help="How long it lasts unless it is renewed.",
    )
    return lambda command: ttl(_shared(options.wait(options.reason(_instance(_worktree(command))))))


class _With(click.Command):
    """Keeps all that follows `--` away from the parser."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        cut = args.index("--") if "--" in args else len(args)
        ctx.meta[_COMMAND] = args[cut + 1 :]
        return super().parse_args(ctx, args[:cut])


@click.command("with", cls=_With)
@run_by(Who.HOLDER)
@click.argument("resources", metavar="RESOURCE... -- COMMAND...", nargs=-1, required=True)
@_terms(default_ttl="30s")
@options.caller
@options.as_json
def with_(resources: tuple[str, ...], as_json: bool, **terms: Any) -> None:
    """Hold a claim while a command runs, and stop the command if the claim is lost.

    The command gets $RIGHTOFWAY_FENCING_TOKEN. The exit status is the command's, or 1 if the claim
    is refused or lost.
    """
    words: list[str] = click.get_current_context().meta[_COMMAND]
    if not words:
        raise click.UsageError("Put the command after `--`: rightofway with port:3000 -- npm test")
    if sys.platform == "win32":
        raise click.UsageError("`with` needs POSIX signals. Use `claim` and `release`, or WSL.")
    from rightofway.cli import process

    # Until the command runs, these end the wait tidily, so that no place or claim is left behind.
    with process.handling([signal.SIGTERM, signal.SIGHUP], lambda number: sys.exit(128 + number)):
        try:
            with _hold(_named(resources), terms) as (token, is_lost):
                environment = {**os.environ, "RIGHTOFWAY_FENCING_TOKEN": str(token)}
                status = process.run(words, environment, must_stop=is_lost)
        except Refused as refused:
            if as_json:
                output.json_line(refused.decision)
            else:
                output.complain(str(refused.decision))
            status = 1
    sys.exit(status)


@click.command("claim")
@run_by(Who.HOLDER)
@click.argument("resources", metavar="RESOURCE...", nargs=-1, required=True)
@_terms(default_ttl="15m")
@options.caller
@options.as_json
def claim(resources: tuple[str, ...], as_json: bool, **terms: Any) -> None:
    """Claim resources, all or none, until they are released or expire.

    Run it again to renew. To hold them only while a command runs, use `rightofway with`.
    """
    names, caller = _named(resources), _calling_agent(terms)
    handle = _lasting_handle(caller, terms)
    answer = handle.claim(names, **(_as_its_edits(caller, names, terms) if caller else terms))
    if not as_json:
        _warn_of_worktrees(answer)
    output.conclude(answer, as_json=as_json, succeeded=answer.status == "granted")


@click.command("claims")
@run_by(Who.ANYONE)
@click.argument("resources", metavar="[RESOURCE]...", nargs=-1)
@_worktree
@options.caller
@options.as_json
def claims(resources: tuple[str, ...], worktree: str | None, as_json: bool) -> None:
    """List the live claims and who waits: all, or those that collide with a name or pattern."""
    handle, names = options.open_handle(reads_only=True), _named(resources)
    pages = list(
        output.pages(
            lambda cursor: handle.claims(*names, worktree=worktree, cursor=cursor), as_json=as_json
        )
    )
    if as_json:
        return
    if held := [_row(claim) for page in pages for claim in page.claims or ()]:
        output.table(_HEADERS, held)
    else:
        output.say("Nothing is claimed.")
    if waiting := pages[-1].waiting:
        output.say()
        output.table(
            ("Waiting for", "Waiter", "Instance", "Reason"),
            [(" ".join(w["resources"]), *_holder(w), w.get("reason")) for w in waiting],
        )


@click.command("release")
@run_by(Who.HOLDER)
@click.argument("resources", metavar="[RESOURCE]...", nargs=-1)
@click.option("--own", is_flag=True, help="As a person, free only your own claims.")
@_instance
@_worktree
@options.reason
@options.caller
@options.as_json
def release(resources: tuple[str, ...], as_json: bool, **terms: Any) -> None:
    """Free claims.

    A person frees anyone's claims on or within the resources: 'file:**' frees every file. An agent
    frees its own, by default all of them.
    """
    names, caller = _named(resources), _calling_agent(terms)
    answer = _lasting_handle(caller, terms).release(*names, **terms)
    if not (caller or options.given("agent") or terms["own"] or answer.refused):
        if (ended := work.release(".", names)) and not as_json:
            output.say(f"Agents no longer own {', '.join(map(os.path.relpath, ended))}.")
    is_still_held = bool(answer.rivals) and not answer.resources
    output.conclude(answer, as_json=as_json, succeeded=not (answer.refused or is_still_held))


def _named(resources: Sequence[str]) -> list[str]:
    """Resolves the paths of files as the hook does, inside the project whose policy decides."""
    tree = places.tree_of(places.real("."))
    if (
        tree is None
        or tree.policy.resolve() != locate.deciding_policy(options.policy_path()).resolve()
    ):
        return list(resources)
    return [places.file_resource(tree, resource) for resource in resources]


def _calling_agent(terms: dict[str, Any]) -> WorkHolder | None:
    """Finds the coding agent whose shell this is, unless the options name someone else."""
    # RIGHTOFWAY_PERSON is inherited from whoever started the agent, so only --person counts.
    if click.get_current_context().get_parameter_source("person") is ParameterSource.COMMANDLINE:
        return None
    caller = callers.find_caller()
    if caller is None or options.given("agent") not in (None, caller.agent):
        return None
    terms["instance"] = terms["instance"] or caller.instance
    return caller


def _as_its_edits(caller: WorkHolder, names: list[str], terms: dict[str, Any]) -> dict[str, Any]:
    """Completes the terms so that an agent's claim on a file is the one that its edit takes."""
    tree = places.tree_of(places.real("."))
    has_files = any(name.startswith("file:") for name in names)
    worktree = terms["worktree"] or (tree.worktree if tree and has_files else None)
    return {**terms, "parent": caller.parent, "worktree": worktree}


def _lasting_handle(caller: WorkHolder | None, terms: dict[str, Any]) -> Agent:
    """Returns a handle whose claims outlive the command, so that a later one can free them."""
    if caller is not None:
        return options.open_store().agent(caller.agent)
    if terms["instance"] is None and options.given("agent") is not None:
        raise click.UsageError("Add --instance NAME: a claim's holder is an agent and an instance.")
    terms["instance"] = terms["instance"] or _PERSONS_INSTANCE
    return options.open_handle()


@contextmanager
def _hold(names: list[str], terms: dict[str, Any]) -> Iterator[tuple[object, Callable[[], bool]]]:
    """Holds the claim of `with`. Yields its token, and a function that tells if it is lost."""
    if (caller := _calling_agent(terms)) is None:
        handle = options.open_handle()
    else:
        handle, terms = _lasting_handle(caller, terms), _as_its_edits(caller, names, terms)
        own = _own_claims(handle, caller, names, terms["worktree"])
        # What the agent holds already stays its own after the command.
        kept = {x["resource"]: x["token"] for x in own if terms["shared"] or not x["shared"]}
        policy = options.open_store().engine.policy
        names = [name for name in names if policy.canonical_name(name) not in kept]
        if not names:
            yield max(kept.values()), lambda: False
            return
        if not own and terms["worktree"] is None:
            # Two commands of one agent must not share a port, and a server outlasts the turn.
            terms |= {"instance": f"{terms['instance']}+{secrets.token_hex(3)}", "parent": None}
    with handle.claim(names, **terms) as lease:
        _warn_of_worktrees(lease)
        yield lease.token, lambda: lease.lost


def _own_claims(
    handle: Agent, caller: WorkHolder, names: list[str], worktree: str | None
) -> list[dict[str, Any]]:
    """Lists the claims of the agent, and of a subagent's parent, that collide with the names."""
    holders = [(caller.agent, caller.instance), (caller.agent, caller.parent)]
    pages = output.pages(
        lambda cursor: handle.claims(*names, worktree=worktree, cursor=cursor), as_json=False
    )
    return [claim for page in pages for claim in page.claims or () if _holder(claim) in holders]


def _warn_of_worktrees(answer: Lease) -> None:
    for other in answer.warnings or ():
        output.warn(f"{other.caller} holds {other.resource} too, in the worktree {other.worktree}.")


def _holder(claim: dict[str, Any]) -> tuple[object, object]:
    return claim.get("agent") or claim.get("person"), claim.get("instance")


def _row(claim: dict[str, Any]) -> tuple[object, ...]:
    mode = "shared" if claim["shared"] else "exclusive"
    rest = map(claim.get, ("token", "expires", "worktree", "reason"))
    return claim["resource"], *_holder(claim), mode, *rest
