from __future__ import annotations

from typing import TYPE_CHECKING

import click

from rightofway.cli import auditing, options, output
from rightofway.values.errors import InvalidValueError

if TYPE_CHECKING:
    from rightofway.audit.explain import Explanation, RivalComparison


@click.command("explain")
@click.argument("request_id", metavar="ID")
@options.places
@options.as_json
def command(request_id: str, as_json: bool) -> None:
    """Show why a request is as it is: the ladder rung by rung, its gates and its approvers."""
    from rightofway.audit.explain import explain

    engine = options.open_to_read()
    try:
        told = explain(engine, request_id)
    except InvalidValueError as error:
        output.fail([str(error)], 1)
    if as_json:
        output.json_line(told)
    else:
        _show(told)


def _show(told: Explanation) -> None:
    decision = told.decision
    output.decision(decision, as_json=False)
    output.say()
    about = {
        "Request": " on ".join(filter(None, (decision.action, told.resource))),
        "Amount": decision.amount and f"{decision.amount} {decision.currency}, {decision.account}",
        "Approvers": ", ".join(told.approvers) or "none",
        "Policy": auditing.version_words(told.policy_version, told.policy),
        "Values": "erased" if told.erased else None,
    }
    output.table(("", ""), [row for row in about.items() if row[1]])
    for comparison in told.comparisons:
        _show_comparison(told.id, comparison)
    if not told.comparisons and told.facts:
        _heading("Facts (it met no rival on the ladder)")
        output.table(("", ""), told.facts.items(), indent=2)
    if told.reviews:
        _heading("Gates and reviews")
        rows = [
            (review.rule, review.queue, *map(event.get, ("time", "event", "by", "reason")))
            for review in told.reviews
            for event in review.events
        ]
        output.table(("Rule", "Queue", "When", "Event", "By", "Reason"), rows, indent=2)
    _heading("Steps")
    steps = [(s.seq, s.time, s.type, s.by, s.status, s.rule, s.policy_version) for s in told.steps]
    output.table(("#", "When", "Event", "By", "Status", "Rule", "Policy"), steps, indent=2)


def _heading(text: str) -> None:
    output.say()
    output.say(text, bold=True)


def _show_comparison(own: str, met: RivalComparison) -> None:
    verdict = f"{met.verdict} {met.rule}"
    _heading(f"Against {met.rival}, it {verdict} (entry {met.seq}, version {met.policy_version})")
    rungs = [(each.rung, each.test, each.own, each.rival, each.result) for each in met.rungs]
    output.table(("Rung", "Test", own, met.rival, "Result"), rungs, indent=2)
    output.say()
    names = {**met.facts, **met.rival_facts}
    facts = [(name, met.facts.get(name), met.rival_facts.get(name)) for name in names]
    output.table(("Fact", own, met.rival), facts, indent=2)
