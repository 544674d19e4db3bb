from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from rightofway.cli import auditing, options, output
from rightofway.values.json_values import same

if TYPE_CHECKING:
    from rightofway.audit.replay import Replayed, ReplayOutcome


@click.command("replay")
@click.argument("file", metavar="[NEW_POLICY]", required=False)
@click.option(
    "--all",
    "every_version",
    is_flag=True,
    help="Also list what differs only because an earlier version decided it.",
)
@options.places
@options.as_json
def command(file: str | None, every_version: bool, as_json: bool) -> None:
    """Decide the log again under a policy, and list what would change.

    The store is only read, and does not adopt the policy. Exits with 1 if anything would change.
    """
    from rightofway.audit.replay import replay
    from rightofway.engine import activation
    from rightofway.policy import loader

    path = options.policy_path(file)
    source, engine = loader.read_source(path), options.open_as_stored(near=path)
    policy = activation.read(engine.store, source, str(path))
    ctx = click.get_current_context()
    with auditing.tracking("Replaying") as track:
        result = ctx.with_resource(replay(engine, policy, every_version=every_version, track=track))
    if as_json:
        output.json_document(result._asdict())
    else:
        _show(result)
    sys.exit(int(result.changed > 0))


def _show(result: Replayed) -> None:
    for change in result.changes:
        output.say(change.resource, bold=True)
        for each in change.requests:
            output.say(f"  {each.request} (entry {each.seq})")
            output.say(f"    was:       {_words(each.was, each.would_be)}")
            output.say(f"    would be:  {_words(each.would_be, each.was)}")
        output.say()
    how = "each by the version of its day" if result.as_logged else "under this policy"
    changed = {0: "No outcome", 1: "1 resource"}.get(result.changed, f"{result.changed} resources")
    output.say(f"{changed} would change. {result.requests} requests were decided again, {how}.")
    if result.erased:
        output.say(f"{result.erased} erased entries were left out, with any money that they moved.")
    elif result.passed_over:
        output.say(
            f"{result.passed_over} more requests differ only because a version before "
            f"{result.compared_with} decided them. --all lists those too."
        )


def _words(outcomes: list[ReplayOutcome], others: list[ReplayOutcome]) -> str:
    before = others[-1].values or {} if others else {}
    parts = []
    for each in outcomes:
        values = {k: v for k, v in (each.values or {}).items() if not same(v, before.get(k))}
        reviewed = ", after a review" * (each.reviewed and each.status != "pending")
        parts.append(f"{each.status} ({each.rule}){reviewed} {output.cell(values or None)}".strip())
    return "; sent again: ".join(parts) or "no decision"
