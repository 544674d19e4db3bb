"""The options that commands share, and the two ways to open the store that they name.

`open_store` offers the store the policy file, as an agent does. `open_unadopted` leaves the store
as it is. The functions that return an engine or a handle are built on those two.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from rightofway.api import locate
from rightofway.cli import output
from rightofway.values.errors import InvalidValueError

if TYPE_CHECKING:
    from rightofway.api.embedded import RightOfWay
    from rightofway.api.handles import Agent
    from rightofway.engine.core import Engine
    from rightofway.policy.model import Policy
    from rightofway.store.base import Store

Command = TypeVar("Command", bound=Callable[..., Any])

WHEN = "a date or time in UTC, or how long ago (7d)."


def _remembered(name: str, metavar: str, text: str, envvar: str | None = None) -> Any:
    """Makes an option that is read with `given`, so it can come before or after the command."""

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


def moment(
    ctx: click.Context, parameter: click.Parameter, text: str | None, *, needs_offset: bool = False
) -> int | None:
    """Parses the value of an option that takes a time."""
    from rightofway.audit.search import parse_moment

    try:
        return None if text is None else parse_moment(text, needs_offset=needs_offset)
    except InvalidValueError as error:
        raise click.BadParameter(str(error)) from None


since = click.option("--since", metavar="WHEN", callback=moment, help=f"From {WHEN}")
until = click.option("--until", metavar="WHEN", callback=moment, help=f"Before {WHEN}")


def policy_path(argument: str | None = None) -> Path:
    return locate.find_policy(argument or given("policy"))


def nearby_policy(near: Path | None = None) -> Path | None:
    """Finds the deciding policy, for a command that can do without one."""
    is_named = given("policy") or os.environ.get(locate.POLICY_VARIABLE)
    found = policy_path() if is_named else locate.nearest_policy(Path.cwd()) or near
    return found and locate.deciding_policy(found)


def site(named: str | None = None, near: Path | None = None) -> locate.Site:
    """Finds the store for a command that decides nothing, which may be any store at all."""
    policy, named = nearby_policy(near), named or given("store")
    return locate.named_site(policy, named) if named else locate.find_site(policy)


def site_of(policy: Path) -> locate.Site:
    """Finds the store that a policy decides in."""
    return locate.find_site(policy, given("store"))


def load_policy(path: Path, *, tolerated: Collection[str] = ()) -> Policy:
    """Loads a policy as its store would read it, without offering it to the store."""
    from rightofway.api import stores

    return stores.load_held_policy(path, given("store"), tolerated=tolerated)


def open_store(*, reads_only: bool = False) -> RightOfWay:
    """Opens the store under the policy file, until the command ends."""
    from rightofway.api import embedded, stores

    ctx = click.get_current_context()
    if "opened" not in ctx.meta:
        opened = None
        # The nearest policy may be another project's, and nobody has said that it is this store's.
        if given("store") and not given("policy"):
            if reads_only:
                opened = embedded.open_to_read(site())
            elif not os.environ.get(locate.POLICY_VARIABLE):
                stores.refuse_stray_policy(site())
        opened = opened or embedded.open_quietly(given("policy"), store=given("store"))
        ctx.meta["opened"] = ctx.with_resource(opened)
        _report_missing_store(opened.engine, reads_only=reads_only)
    row: RightOfWay = ctx.meta["opened"]
    return row


def warn_if_observing(row: RightOfWay) -> None:
    """Says what is not enforced, as a command that serves agents starts."""
    from rightofway.policy import modes

    if (notice := modes.notice(row.engine.policy.spec)) is not None:
        output.warn(notice)


def _report_missing_store(engine: Engine, *, reads_only: bool) -> None:
    """Reports a named store that is missing. A draft opens without one, which would hide a typo."""
    from rightofway.api import stores
    from rightofway.engine.startup import DraftEngine

    if isinstance(engine, DraftEngine) and (unmade := site()).named_by is not None:
        if reads_only:
            raise stores.missing(unmade)
        output.warn(f"There is no store at {unmade.shown}. The draft's first write makes one.")


def open_unadopted(where: locate.Site, *, reads_only: bool = False) -> Store:
    """Opens a store that exists, until the command ends. Nothing is created, adopted or settled."""
    from rightofway.api import stores

    opened = stores.reach_to_read(where) if reads_only else stores.reach(where)
    click.get_current_context().call_on_close(opened.close)
    return opened


def stored_engine(near: Path | None = None, *, reads_only: bool = False) -> Engine:
    """Returns an engine under the policy that the store holds, whatever the file now says.

    With --store it needs no policy file. Otherwise the store is the policy's, or that of `near`.
    """
    from rightofway.engine import activation
    from rightofway.engine.core import Engine

    opened = open_unadopted(site(near=near), reads_only=reads_only)
    return Engine(opened, activation.current(opened))


def engine_to_read() -> Engine:
    """Returns an engine with deadlines applied. With no policy file, the store is left as it is."""
    from rightofway.store.snapshot import Snapshot

    if nearby_policy() is None:
        return stored_engine(reads_only=True)
    engine = open_store(reads_only=True).engine
    if not isinstance(engine.store, Snapshot):
        engine.settle()
    return engine


def open_handle(*, reads_only: bool = False) -> Agent:
    """Returns a handle for whoever runs the command.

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
