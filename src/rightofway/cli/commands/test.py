from __future__ import annotations

import sys
from pathlib import Path

import click

from rightofway.api import stores
from rightofway.cli import options, output, progress
from rightofway.values.json_values import to_json
from rightofway.values.text import counted
from rightofway.workbench import cases
from rightofway.workbench.cases import Results, run_suite


@click.command("test")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path))
@click.option("--strict", is_flag=True, help="Also fail if no case reaches some rung or rule.")
@options.places
@options.as_json
def command(files: tuple[Path, ...], strict: bool, as_json: bool) -> None:
    """Run test cases, and show which rungs and rules no case reaches.

    With no FILE, it runs cases.yaml and *.cases.yaml beside the policy. With --policy, the cases
    run against that policy instead of the one that they name. No store is touched.
    """
    cases = _load(files)
    with progress.bar("Running cases", sum(case.order_count for case in cases)) as advance:
        results = run_suite(cases, advance)
    if strict and any(each.unreached for each in results.coverage):
        results.ok = False
    if as_json:
        output.json_line(results)
    else:
        _show(results)
    sys.exit(not results.ok)


def _load(files: tuple[Path, ...]) -> list[cases.Case]:
    paths = files or cases.beside(options.policy_path())
    if not paths:
        raise click.UsageError("Name a file of cases, or put a cases.yaml beside the policy.")
    policy = (
        stores.load_held_policy(options.policy_path(), options.given("store"))
        if options.given("policy")
        else None
    )
    return [case for path in dict.fromkeys(paths) for case in cases.load_cases(path, policy)]


def _show(results: Results) -> None:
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
