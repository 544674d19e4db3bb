from __future__ import annotations

from datetime import date

import click
import msgspec

from rightofway.api import locate, stores
from rightofway.cli import options, output
from rightofway.engine import activation
from rightofway.policy import editor, loader
from rightofway.values.names import check_name
from rightofway.workbench import signoff


@click.group("policy")
@options.places
def command() -> None:
    """Change the policy's version, or make a draft final."""


@command.command()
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

    A store adopts the new version the next time that it is opened.
    """
    path = options.policy_path(file)
    approver, today = locate.find_person(approved_by), date.today().isoformat()
    policy = stores.load_held_policy(path, options.given("store"))
    if (store := options.open_if_made(path)) is not None:
        activation.check_fit(store, policy, once_bumped=True)
    kept = loader.decimals_in(policy)
    change = editor.bump(path, date=today, approved_by=approver, reason=reason, kept=kept)
    if as_json:
        output.json_line({"file": path, "policy_version": change.version, "change": change})
    else:
        output.say(f"{path} is now version {change.version}, approved by {approver}.")


@command.command()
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
        stores.load_held_policy(path, options.given("store")),
        locate.find_person(person),
    )
    check_name("person", person)
    store = options.open_unadopted(path, is_draft=policy.spec.draft)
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
