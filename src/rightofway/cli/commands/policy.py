"""Commands that sign a policy off, version it, and describe its format."""

from __future__ import annotations

import sys
from contextlib import closing
from datetime import date
from pathlib import Path

import click
import msgspec

from rightofway.api import locate, stores
from rightofway.cli import log_views, options, output, terminal
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.engine import activation
from rightofway.policy import editor, loader, schema
from rightofway.policy.model import Policy
from rightofway.store.base import Store
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import MissingStoreError, StoreError
from rightofway.values.names import check_name
from rightofway.workbench import signoff
from rightofway.workbench.examples import conflicts
from rightofway.workbench.examples.conflicts import Answer, Conflict

HELP = HelpSection.BEFORE, 20

_HOW = """Read the policy, and say how each conflict ends. Nothing has begun, and every
approval that a request needs by itself is given.
  a, b     that side goes, or its value stands, and the other does not
  review   the rules cannot choose, so a review decides
  both     they do not exclude each other, or their values are merged
  neither  both are refused"""


@click.command("signoff")
@run_by(Who.PERSON)
@click.argument("file", metavar="[POLICY]", required=False)
@click.option(
    "--person",
    metavar="NAME",
    help="Who answers. Default: $RIGHTOFWAY_PERSON, or your login.",
)
@click.option("--show", is_flag=True, help="Only list the conflicts.")
@click.option("--answers", metavar="LIST", help="All the answers, in order, as in a,b,review,...")
@click.option("--status", is_flag=True, help="Say who has signed off. Fails until three have.")
@options.places
@options.as_json
def signoff_command(
    file: str | None,
    person: str | None,
    show: bool,
    answers: str | None,
    status: bool,
    as_json: bool,
) -> None:
    """Answer ten conflicts without seeing the engine's answers.

    A version is signed off when three people match the engine on all ten. A mismatch is shown as an
    ambiguity. The answers are logged, and the store does not adopt the policy.
    """
    if show + status + (answers is not None) > 1:
        raise click.UsageError("Give only one of --show, --answers and --status.")
    path = options.policy_path(file)
    policy, person = (
        options.load_policy(path),
        locate.find_person(person),
    )
    only_lists = show or (as_json and answers is None and not status)
    if not (status or only_lists):
        _check_person(policy, person)
    writes = not (status or only_lists)
    store, sitting = _open_for_signoff(path, policy, writes=writes), None
    if not status:
        with terminal.progress_bar("Choosing conflicts") as advance:
            asked = signoff.questions(store, policy, person, advance)
        if only_lists:
            _list(policy, asked, as_json)
            return
        words = _ask(asked) if answers is None else answers.replace(",", " ").split()
        sitting = signoff.sit(store, policy, person, asked, [*map(signoff.parse_answer, words)])
    standing = signoff.standing(store, policy)
    if as_json:
        output.json_line({**msgspec.structs.asdict(standing), "sitting": sitting})
    else:
        _show_signoff(policy, standing, sitting)
    sys.exit(not (standing.signed_off if sitting is None else sitting.matched))


def _open_for_signoff(path: Path, policy: Policy, *, writes: bool = True) -> Store:
    """Opens the policy's store. A draft may have none yet, and then its first write makes one."""
    site = options.site_of(path)
    try:
        return options.open_unadopted(site)
    except MissingStoreError:
        if not policy.spec.draft:
            raise
    made = stores.make(site) if writes else SqliteStore(None)
    return click.get_current_context().with_resource(closing(made))


def _check_person(policy: Policy, person: str) -> None:
    check_name("person", person)
    if policy.identify(None, person) is None:
        people = ", ".join(policy.spec.scope.people or ()) or "anyone who is not an agent"
        raise click.UsageError(f"Say who you are with --person NAME. The people are: {people}.")


def _list(policy: Policy, asked: list[Conflict], as_json: bool) -> None:
    if as_json:
        sides = [{"a": each.a, "b": each.b} for each in asked]
        choices = list(conflicts.ANSWERS)
        output.json_line({"policy_version": policy.version, "choices": choices, "conflicts": sides})
        return
    for number, conflict in enumerate(asked, 1):
        _put(number, conflict)


def _put(number: int, conflict: Conflict) -> None:
    if number == 1:
        for line in _HOW.splitlines():
            output.say(line)
    output.say()
    output.say(f"{number:2}. A: {conflicts.request(conflict.a)}")
    output.say(f"    B: {conflicts.request(conflict.b)}")


def _ask(asked: list[Conflict]) -> list[Answer]:
    choices, given = click.Choice(list(conflicts.ANSWERS), case_sensitive=False), []
    for number, conflict in enumerate(asked, 1):
        _put(number, conflict)
        try:
            given.append(click.prompt("    Who goes?", type=choices))
        except click.Abort:
            raise click.UsageError(
                f"Nothing was recorded: it takes {len(asked)} answers."
            ) from None
    output.say()
    return given


def _show_signoff(
    policy: Policy, standing: signoff.SignoffStatus, sitting: signoff.Sitting | None
) -> None:
    # Someone who matched has no need of the answers, and might pass them on.
    for each in standing.ambiguities if sitting is None or not sitting.matched else ():
        output.say("Ambiguity:", colour="yellow")
        output.say(f"  A: {each.a}")
        output.say(f"  B: {each.b}")
        for person, answer in each.readings.items():
            output.say(f"  {person}: {conflicts.ANSWERS[answer]}")
        output.say(f"  The engine: {conflicts.outcome(each.engine)}")
        output.say()
    if sitting is not None:
        right = sum(each.matches for each in sitting.answers)
        output.say(f"{sitting.by} matched the engine on {right} of {len(sitting.answers)}.")
        if not sitting.matched:
            output.say("Change the policy if the engine is wrong, or try again on another draw.")
    output.say(standing.sentence, colour="green" if standing.signed_off else None)
    people = policy.spec.scope.people
    if people is not None and len(people) < standing.needed:
        output.warn(f"scope.people lists {len(people)}. Add more, as viewers if they only read.")


@click.group("policy")
@options.places
def policy_command() -> None:
    """Change the policy's version, make a draft final, or draft a policy from the log."""


@policy_command.command()
@run_by(Who.ANYONE)
@options.places
@options.as_json
def suggest(as_json: bool) -> None:
    """Print a policy that lists the agents, kinds, actions and amounts in the log.

    It is the store's policy with those added, for a person to edit. Nothing is changed. Send it to
    a new file, and not to the policy's own, which the shell would empty first.
    """
    from rightofway.audit import suggestion

    with log_views.tracking("Reading the log") as track:
        drafted = suggestion.suggest(options.stored_engine(reads_only=True), track)
    if not drafted.requests:
        output.warn("The log has no requests yet, so there is nothing to add to the policy.")
    if as_json:
        output.json_line({"requests": drafted.requests, "policy": drafted.text()})
        return
    for line in drafted.text().splitlines():
        output.verbatim(line)


@policy_command.command()
@run_by(Who.PERSON)
@click.argument("file", metavar="[POLICY]", required=False)
@click.option("--reason", required=True, help="What changed, and why.")
@click.option(
    "--approved-by",
    "--person",
    metavar="NAME",
    help="Who approved the change. Default: $RIGHTOFWAY_PERSON, or your login.",
)
@options.places
@options.as_json
def bump(file: str | None, reason: str, approved_by: str | None, as_json: bool) -> None:
    """Raise policy_version by one, and record who approved the change.

    The store adopts it at once, so running agents and servers decide by it from their next request.
    A POLICY other than the project's own is adopted when the store is first opened with it.
    """
    path = options.policy_path(file)
    approver, today = locate.find_person(approved_by), date.today().isoformat()
    policy = options.load_policy(path)
    try:
        store = options.open_unadopted(options.site_of(path))
    except StoreError:
        store = None  # The file can be bumped where its store is out of reach.
    if store is not None:
        activation.check_fit(store, policy, once_bumped=True)
    kept = loader.decimals_in(policy)
    change = editor.bump(path, date=today, approved_by=approver, reason=reason, kept=kept)
    in_force = None if store is None else _adopt_bumped(store, path)
    if as_json:
        versions = {"policy_version": change.version, "store_version": in_force}
        output.json_line({"file": path, **versions, "change": change})
        return
    output.say(f"{path} is now version {change.version}, approved by {approver}.")
    if in_force == change.version:
        output.say("The store decides by it from now on.")
    elif in_force:
        output.warn(f"The store still decides by version {in_force}.")
    else:
        output.say("A store adopts it when it is next opened with this file.")


def _adopt_bumped(store: Store, path: Path) -> int | None:
    """Offers the project's own policy to a store in use. Returns the version that then decides."""
    with store.reading() as reader:
        active = activation.stored(reader)
    if active is None:
        return None
    if (own := options.nearby_policy()) is None or not own.samefile(path):
        return active.policy.version
    return options.open_store().engine.policy.version


@policy_command.command()
@run_by(Who.PERSON)
@click.argument("file", metavar="[POLICY]", required=False)
@click.option(
    "--person",
    metavar="NAME",
    help="Who finalizes it, for the log. Default: $RIGHTOFWAY_PERSON, or your login.",
)
@options.places
@options.as_json
def finalize(file: str | None, person: str | None, as_json: bool) -> None:
    """Turn a draft into a final version, and log whether it was signed off.

    It keeps its version, and the store adopts it at once. From then on it may move money, and each
    edit needs `policy bump`.
    """
    path = locate.deciding_policy(options.policy_path(file))
    policy, person = (
        options.load_policy(path),
        locate.find_person(person),
    )
    check_name("person", person)
    store = _open_for_signoff(path, policy)
    if policy.spec.draft:
        signoff.finalize(store, path, policy, person)
    standing = signoff.standing(store, policy)
    if as_json:
        fields = msgspec.structs.asdict(standing)
        output.json_line({"file": path, "finalized": policy.spec.draft, **fields})
        return
    state = "is now final" if policy.spec.draft else "was final already"
    output.say(f"{path}: version {policy.version} {state}.")
    output.say(standing.sentence, colour="green" if standing.signed_off else "yellow")


@click.command("schema")
@run_by(Who.ANYONE)
@options.places
@options.as_json
def schema_command(as_json: bool) -> None:
    """Print the JSON Schema of a policy file, for editors.

    `init` writes it beside the policy. After an upgrade, renew it with
    `rightofway schema > rightofway.schema.json`.
    """
    if as_json:
        output.json_line(schema.json_schema())
        return
    for line in schema.schema_text().splitlines():
        output.verbatim(line)
