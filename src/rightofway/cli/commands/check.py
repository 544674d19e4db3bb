from __future__ import annotations

import sys
from contextlib import suppress

import click

from rightofway.api import stores
from rightofway.cli import options, output
from rightofway.engine import activation, clock_leaps
from rightofway.policy import hazards
from rightofway.policy.model import Policy
from rightofway.store.base import Store
from rightofway.values.errors import PolicyError, Problem, StoreError
from rightofway.values.text import counted
from rightofway.workbench import advice


@click.command("check")
@click.argument("file", metavar="[POLICY]", required=False)
@click.option("--strict", is_flag=True, help="Fail on advice too.")
@click.option(
    "--ignore",
    multiple=True,
    metavar="CODE",
    type=click.Choice(list(advice.CHECKS)),
    help="Leave out one sort of advice, by the code in its brackets. It may be repeated.",
)
@options.places
@options.as_json
def command(file: str | None, strict: bool, ignore: tuple[str, ...], as_json: bool) -> None:
    """Check a policy: its errors first, then advice, each with its line and its cure."""
    path = options.policy_path(file)
    policy = stores.load_held_policy(
        path, options.given("store"), tolerated=[hazards.NEAR_FIRST_PARTY]
    )
    errors, found = advice.failures(policy), advice.advise(policy, ignore)
    store = options.open_if_made(path)
    clock: list[str] = []
    if store is not None:
        _warn_if_refused(store, policy)
        with suppress(StoreError):
            clock = clock_leaps.report(store)
    ok = not errors and not (strict and found)
    if as_json:
        listed = {"errors": errors, "advice": found}
        findings = {name: [each._asdict() for each in some] for name, some in listed.items()}
        about_clock = {"clock": clock} if clock else {}
        output.json_line({"ok": ok, **findings, **about_clock, "policy_version": policy.version})
        sys.exit(not ok)
    for each in errors:
        output.say(f"error: {Problem(*each[1:])}", colour="red")
    for each in found:
        output.say(f"advice: {Problem(*each[1:])} [{each.code}]")
    for line in clock:
        output.say(f"clock: {line}", colour="yellow")
    verdict = f"fails, with {counted(len(errors), 'error')}" if errors else "is valid"
    more = f" It has {counted(len(found), 'piece')} of advice" if found else ""
    if found:
        more += ", which --strict does not allow." if strict else "."
    output.say(
        f"{path}: version {policy.version} {verdict}.{more}", colour="green" if ok else "red"
    )
    sys.exit(not ok)


def _warn_if_refused(store: Store, policy: Policy) -> None:
    """The file alone decides the exit status, so that a check in CI agrees with one at a desk."""
    try:
        activation.check_fit(store, policy)
    except PolicyError as error:
        output.warn(f"Its store will refuse it as it is. {error}")
