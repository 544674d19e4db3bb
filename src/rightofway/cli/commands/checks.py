"""Commands that try a policy out before it runs."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path

import click

from rightofway.cli import options, output, terminal
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.engine import activation, clock_leaps
from rightofway.policy import hazards, modes
from rightofway.policy.model import Policy
from rightofway.store.base import Store
from rightofway.values.errors import PolicyError, Problem, StoreError
from rightofway.values.json_values import to_json
from rightofway.values.text import counted, listing
from rightofway.workbench import advice, cases, diff, drills
from rightofway.workbench.cases import Results, run_suite
from rightofway.workbench.examples import conflicts

HELP = HelpSection.BEFORE, 10

_COLOURS = {"passed": "green", "failed": "red", "not applicable": "yellow"}


@click.command("check")
@run_by(Who.ANYONE)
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
def check(file: str | None, strict: bool, ignore: tuple[str, ...], as_json: bool) -> None:
    """Check a policy: its errors first, then advice, each with its line and its cure."""
    path = options.policy_path(file)
    policy = options.load_policy(path, tolerated=[hazards.NEAR_FIRST_PARTY])
    errors, found = advice.failures(policy), advice.advise(policy, ignore)
    clock: list[str] = []
    try:
        store = options.open_unadopted(options.site_of(path), reads_only=True)
    except StoreError:
        pass  # The file can be checked where its store is out of reach.
    else:
        _warn_if_refused(store, policy)
        with suppress(StoreError):
            clock = clock_leaps.report(store)
    ok = not errors and not (strict and found)
    if as_json:
        listed = {"errors": errors, "advice": found}
        findings = {name: [each._asdict() for each in some] for name, some in listed.items()}
        notes = {"clock": clock, "not_enforced": modes.unenforced(policy.spec)}
        noted = {name: lines for name, lines in notes.items() if lines}
        output.json_line({"ok": ok, **findings, **noted, "policy_version": policy.version})
        sys.exit(not ok)
    for each in errors:
        output.say(f"error: {Problem(*each[1:])}", colour="red")
    for each in found:
        output.say(f"advice: {Problem(*each[1:])} [{each.code}]")
    if (notice := modes.notice(policy.spec)) is not None:
        output.say(notice, colour="yellow")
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
    """Warns if the store will refuse the policy. The exit status depends on the file alone."""
    try:
        activation.check_fit(store, policy)
    except PolicyError as error:
        output.warn(f"Its store will refuse it as it is. {error}")


@click.command("test")
@run_by(Who.ANYONE)
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path))
@click.option("--strict", is_flag=True, help="Also fail if no case reaches some rung or rule.")
@options.places
@options.as_json
def test(files: tuple[Path, ...], strict: bool, as_json: bool) -> None:
    """Run test cases, and show which rungs and rules no case reaches.

    With no FILE, it runs cases.yaml and *.cases.yaml beside the policy. With --policy, the cases
    run against that policy instead of the one that they name. No store is touched.
    """
    loaded = _load_cases(files)
    with terminal.progress_bar(
        "Running cases", sum(case.order_count for case in loaded)
    ) as advance:
        results = run_suite(loaded, advance)
    if strict and any(each.unreached for each in results.coverage):
        results.ok = False
    if as_json:
        output.json_line(results)
    else:
        _show_results(results)
    sys.exit(not results.ok)


def _load_cases(files: tuple[Path, ...]) -> list[cases.Case]:
    paths = files or cases.beside(options.policy_path())
    if not paths:
        raise click.UsageError("Name a file of cases, or put a cases.yaml beside the policy.")
    policy = options.load_policy(options.policy_path()) if options.given("policy") else None
    return [case for path in dict.fromkeys(paths) for case in cases.load_cases(path, policy)]


def _show_results(results: Results) -> None:
    for case in results.cases:
        if (fault := case.fault) is None:
            continue
        output.say(f"FAILED {case.file}:{fault.line}: {case.name}", colour="red")
        output.say(f"  sent   {to_json(fault.sent)}")
        for each in fault.mismatches:
            output.say(f"  {each.field}: wanted {to_json(each.wanted)}, got {to_json(each.got)}")
        output.say(f"  answer {fault.got['status']} ({fault.got['rule']}): {fault.got['message']}")
        if fault.order:
            output.say(f"  order  lines {', '.join(map(str, fault.order))}")
        output.say()
    for coverage in results.coverage:
        total = len(coverage.reached) + len(coverage.unreached)
        output.say(
            f"{coverage.policy}: cases reach {len(coverage.reached)} of {total} rungs and rules."
        )
        for name in coverage.unreached:
            output.say(f"  No case reaches the {name}.", colour="yellow")
        if examples := coverage.counterexamples:
            held = sum(each.holds for each in examples)
            output.say(f"  Counterexamples that hold: {held} of {len(examples)}.")
        for example in examples:
            if example.problem is not None:
                output.say(f"  {example.problem}", colour="red")
    orders = counted(sum(case.orders for case in results.cases), "order")
    output.say(
        f"{results.passed} passed, {results.failed} failed, in {orders} of arrival.",
        colour="green" if results.ok else "red",
    )


@click.command("drill")
@run_by(Who.ANYONE)
@click.argument("file", metavar="[POLICY]", required=False)
@click.option(
    "--only", multiple=True, type=click.Choice(list(drills.DRILLS)), help="Run just this drill."
)
@options.places
@options.as_json
def drill(file: str | None, only: tuple[str, ...], as_json: bool) -> None:
    """Build failure tests from a policy, and run them with real processes.

    They run on scratch stores, whatever --store says, and notify nobody.
    """
    policy = options.load_policy(options.policy_path(file))
    if policy.observes_anything:
        output.warn("The policy observes. The drills try it as it would be if all were enforced.")
    names = [name for name in drills.DRILLS if name in only or not only]
    with terminal.progress_bar("Running drills", len(names)) as advance:
        results = drills.run(policy, names, advance)
    statuses: list[str] = [result.status for result in results]
    # A run in which nothing could be checked has shown nothing.
    ok = "passed" in statuses and "failed" not in statuses
    if as_json:
        output.json_line({"ok": ok, "policy_version": policy.version, "drills": results})
        sys.exit(not ok)
    for result in results:
        output.say(
            f"{result.drill} ({result.about}): {result.status}",
            colour=_COLOURS[result.status],
        )
        for line in result.checked:
            output.say(f"  - {line}")
        for line in result.skipped:
            output.say(f"  - Not checked: {line}", colour="yellow")
        if result.failure is not None:
            output.say(f"  - Failed: {result.failure}", colour="red")
    totals = ", ".join(f"{statuses.count(status)} {status}" for status in _COLOURS)
    output.say(f"{totals}.", colour="green" if ok else "red")
    sys.exit(not ok)


@click.command("diff")
@run_by(Who.ANYONE)
@click.argument("old")
@click.argument("new", required=False)
@click.option("--strict", is_flag=True, help="Fail if the meaning changed.")
@options.places
@options.as_json
def diff_command(old: str, new: str | None, strict: bool, as_json: bool) -> None:
    """Show what changed in meaning between two policies, with conflicts that end differently.

    NEW defaults to the policy in use. Comments and layout do not count. No store is touched.
    """
    paths = (options.policy_path(file) for file in (old, new))
    # The edit may be the one that mends a hazard.
    before, after = (options.load_policy(path, tolerated=hazards.EVERY) for path in paths)
    with terminal.progress_bar("Trying requests") as advance:
        found = diff.compare(before, after, advance)
    if as_json:
        output.json_line(found)
    elif not found.changes:
        output.say("The two policies mean the same.", colour="green")
    else:
        _show_diff(found)
    sys.exit(strict and bool(found.changes))


def _show_diff(found: diff.PolicyDiff) -> None:
    versions = f"From version {found.old_version} to {found.new_version}"
    output.say(f"{versions}, {counted(len(found.changes), 'setting')} changed:", bold=True)
    rows = (
        (each.setting, *("(not set)" if side is None else side for side in (each.old, each.new)))
        for each in found.changes
    )
    output.table(("Setting", "Old", "New"), rows, indent=2)
    for each in found.crossings:
        way = "rises above" if each.rises else "falls below"
        where = f"for {listing(each.slots)}: trust" if each.slots else "in no slot yet: authority"
        output.say()
        output.say(
            f"{each.writer} {way} the first-party line {where} was {each.old}, and is {each.new}.",
            colour="yellow",
        )
    for example in found.examples:
        output.say()
        what = "The winner changes" if example.winner_changes else "What it waits for changes"
        output.say(f"{what} when:", bold=True)
        output.say(f"  A: {conflicts.request(example.a)}")
        output.say(f"  B: {conflicts.request(example.b)}")
        output.say(f"  Old: {conflicts.outcome(example.old)}")
        output.say(f"  New: {conflicts.outcome(example.new)}")
    if not any(example.winner_changes for example in found.examples):
        output.say()
        output.say("No example changes its winner. `rightofway replay` tries the logged conflicts.")
    if found.needs_bump:
        output.warn("The version did not go up, so run `rightofway policy bump` before using it.")
