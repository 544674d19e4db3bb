"""The options that commands share, and opening what they name."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rightofway.api import locate
from rightofway.cli import output
from rightofway.values.errors import StoreError

if TYPE_CHECKING:
    from rightofway.api.embedded import RightOfWay
    from rightofway.api.handles import Agent
    from rightofway.engine.pipeline import Engine
    from rightofway.store.base import Store

Command = TypeVar("Command", bound=Callable[..., Any])


def _remembered(name: str, metavar: str, text: str, envvar: str | None = None) -> Any:
    """An option that is read with `given`, so that it can come before or after the command."""

    def remember(ctx: click.Context, parameter: click.Parameter, value: str | None) -> None:
        if value is not None:
            ctx.meta[name] = value

    return click.option(
        f"--{name}",
        metavar=metavar,
        help=text,
        envvar=envvar,
        expose_value=False,
        callback=remember,
    )


def given(name: str) -> str | None:
    value: str | None = click.get_current_context().meta.get(name)
    return value


policy = _remembered(
    "policy", "FILE", "The policy. Default: $RIGHTOFWAY_POLICY, or the nearest rightofway.yaml."
)
store = _remembered(
    "store", "PATH|URL", "The store. Default: $RIGHTOFWAY_STORE, or .rightofway/ beside the policy."
)
_person = _remembered(
    "person",
    "NAME",
    "Who you are. Default: $RIGHTOFWAY_PERSON, or your login.",
    locate.PERSON_VARIABLE,
)
_agent = _remembered("agent", "NAME", "Speak as this agent instead of as a person.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def places(command: Command) -> Command:
    """Adds --policy and --store."""
    with_both: Command = policy(store(command))
    return with_both


def caller(command: Command) -> Command:
    """Adds --policy, --store, --person and --agent."""
    with_caller: Command = _person(_agent(command))
    return places(with_caller)


def policy_path(argument: str | None = None) -> Path:
    return locate.find_policy(argument or given("policy"))


def open_store() -> RightOfWay:
    """The store, closed again when the command ends."""
    from rightofway.api.embedded import open

    ctx = click.get_current_context()
    if "opened" not in ctx.meta:
        usual = _store_passed_over()
        ctx.meta["opened"] = ctx.with_resource(open(given("policy"), store=given("store")))
        if usual is not None:
            made = ctx.meta["opened"].engine.store.location
            output.warn(f"{made} is a new store, and knows nothing of what {usual} has decided.")
    row: RightOfWay = ctx.meta["opened"]
    return row


def _store_passed_over() -> Path | None:
    """The store beside the policy, if one that does not exist is named instead, as by a typo."""
    if locate.named_store(given("store")) is None:
        return None
    usual = locate.usual_store(locate.deciding_policy(path := policy_path()))
    if not usual.exists():
        return None
    if (named := open_if_made(path)) is None:
        return usual
    named.close()
    return None


def open_as_stored(near: Path | None = None) -> Engine:
    """The store under the policy that it holds. Nothing is created, adopted or settled.

    With --store it needs no policy file. Otherwise it is the store of the policy, or of `near`.
    """
    from rightofway.engine import adoption
    from rightofway.engine.pipeline import Engine
    from rightofway.store import is_url

    location = locate.named_store(given("store"))
    if not location:
        is_named = given("policy") or os.environ.get(locate.POLICY_VARIABLE)
        found = None if is_named else locate.nearest_policy(Path.cwd()) or near
        location = locate.find_store(locate.deciding_policy(found or policy_path()))
    if not is_url(location) and not Path(location).expanduser().exists():
        raise StoreError(f"There is no store at {location}. Name the one to read with --store.")
    opened = _open_for_command(location, create=False)
    return Engine(opened, adoption.current(opened))


def open_unadopted(policy: Path) -> Store:
    """That policy's store, created if need be, and not offered the policy."""
    return _open_for_command(locate.find_store(policy, given("store")), create=True)


def open_if_made(policy: Path) -> Store | None:
    """That policy's store, if it has one that can be reached."""
    try:
        return _open_for_command(locate.find_store(policy, given("store")), create=False)
    except StoreError:
        return None


def _open_for_command(location: str, *, create: bool) -> Store:
    from rightofway.store import open_store as open_location

    opened = open_location(location, create=create)
    click.get_current_context().call_on_close(opened.close)
    return opened


def open_to_read() -> Engine:
    """The store with its deadlines applied, or just as it is if there is no policy file."""
    is_named = given("policy") or os.environ.get(locate.POLICY_VARIABLE)
    if not is_named and locate.nearest_policy(Path.cwd()) is None:
        return open_as_stored()
    engine = open_store().engine
    engine.settle()
    return engine


def open_handle(*, reads_only: bool = False) -> Agent:
    """A handle for whoever runs the command.

    Whoever can open the store can read it, so a read needs no name: it is made as an admin.
    """
    row = open_store()
    if (agent := given("agent")) is not None:
        return row.agent(agent)
    if (person := given("person")) is not None:
        return row.person(person)
    login, people = locate.find_person(), row.engine.policy.spec.scope.people
    if people is None or login in people:
        return row.person(login)
    if reads_only and (reader := row.engine.policy.default_reader()):
        return row.person(reader)
    raise click.UsageError(
        "Say who you are with --person NAME, or set RIGHTOFWAY_PERSON. "
        f"The policy's people are: {', '.join(people) or 'none'}."
    )
