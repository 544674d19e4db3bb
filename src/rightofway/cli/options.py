"""The options that commands share, and opening what they name."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rightofway.api import locate
from rightofway.cli import output
from rightofway.values.errors import MissingStoreError, StoreError

if TYPE_CHECKING:
    from rightofway.api.embedded import RightOfWay
    from rightofway.api.handles import Agent
    from rightofway.engine.core import Engine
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
zone = click.option("--zone", metavar="NAME", help="The time zone of times with no UTC offset.")
reason = click.option("--reason", help="Why. Rivals are told, and it is logged.")
wait = click.option("--wait", metavar="DURATION", help="How long to wait for a turn or a review.")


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


def nearby_policy(near: Path | None = None) -> Path | None:
    """The deciding policy, for a command that can do without one."""
    is_named = given("policy") or os.environ.get(locate.POLICY_VARIABLE)
    found = policy_path() if is_named else locate.nearest_policy(Path.cwd()) or near
    return found and locate.deciding_policy(found)


def site(named: str | None = None, near: Path | None = None) -> locate.Site:
    """The store, for a command that decides nothing, and so takes any store that it is given."""
    policy, named = nearby_policy(near), named or given("store")
    return locate.named_site(policy, named) if named else locate.find_site(policy)


def open_store(*, reads_only: bool = False) -> RightOfWay:
    """The store, closed again when the command ends."""
    from rightofway.api.embedded import open

    ctx = click.get_current_context()
    if "opened" not in ctx.meta:
        ctx.meta["opened"] = ctx.with_resource(open(given("policy"), store=given("store")))
        _speak_up_if_unmade(ctx.meta["opened"].engine, reads_only=reads_only)
    row: RightOfWay = ctx.meta["opened"]
    return row


def _speak_up_if_unmade(engine: Engine, *, reads_only: bool) -> None:
    """A draft opens with no store, which must not hide a typo."""
    from rightofway.api import stores
    from rightofway.engine.startup import DraftEngine

    if isinstance(engine, DraftEngine) and (unmade := site()).named_by is not None:
        if reads_only:
            raise stores.missing(unmade)
        output.warn(f"There is no store at {unmade.shown}. The draft's first write makes one.")


def open_as_stored(near: Path | None = None) -> Engine:
    """The store under the policy that it holds. Nothing is created, adopted or settled.

    With --store it needs no policy file. Otherwise it is the store of the policy, or of `near`.
    """
    from rightofway.api import stores
    from rightofway.engine import activation
    from rightofway.engine.core import Engine

    opened = _for_command(stores.reach(site(near=near)))
    return Engine(opened, activation.current(opened))


def open_unadopted(path: Path, *, is_draft: bool, writes: bool = True) -> Store:
    """That policy's store, which is not offered the policy. A draft's write may make it."""
    from rightofway.api import stores
    from rightofway.store.sqlite import SqliteStore

    found = locate.find_site(path, given("store"))
    try:
        return _for_command(stores.reach(found))
    except MissingStoreError:
        if not is_draft:
            raise
    return _for_command(stores.make(found) if writes else SqliteStore(None))


def open_if_made(policy: Path) -> Store | None:
    """That policy's store, if it has one that can be reached."""
    from rightofway.api import stores

    try:
        return _for_command(stores.reach(locate.find_site(policy, given("store"))))
    except StoreError:
        return None


def _for_command(opened: Store) -> Store:
    click.get_current_context().call_on_close(opened.close)
    return opened


def open_to_read() -> Engine:
    """The store with its deadlines applied, or just as it is if there is no policy file."""
    if nearby_policy() is None:
        return open_as_stored()
    engine = open_store(reads_only=True).engine
    engine.settle()
    return engine


def open_handle(*, reads_only: bool = False) -> Agent:
    """A handle for whoever runs the command.

    Whoever can open the store can read it, so a read needs no name: it is made as an admin.
    """
    row = open_store(reads_only=reads_only)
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
