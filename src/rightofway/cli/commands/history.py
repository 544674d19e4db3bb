from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

import click

from rightofway.cli import auditing, log_formats, options, output
from rightofway.values import names
from rightofway.values.text import listing

if TYPE_CHECKING:
    from rightofway.audit.explain import Authorisation


@click.command("history")
@click.argument("resource")
@options.places
@options.as_json
def command(resource: str, as_json: bool) -> None:
    """Show what happened to a resource, and who authorised it."""
    from rightofway.audit import explain, search

    names.check_resource("RESOURCE", resource)
    engine = options.open_to_read()
    entries, allowed = explain.history(engine, resource), explain.authorisations(engine, resource)
    if as_json:
        spelt = engine.canonical_name(resource)
        output.json_document({"resource": spelt, "authorisations": allowed, "entries": entries})
        return
    first = next(entries, None)
    if first is None:
        output.say(f"The log has nothing about {resource}.")
        return
    log_formats.as_text(search.pages(chain([first], entries)))
    for each in allowed:
        _show(each)


def _show(allowed: Authorisation) -> None:
    amount = f" of {allowed.amount} {allowed.currency}" if allowed.amount else ""
    output.say()
    output.say(f"{allowed.id}: {allowed.action}{amount} is {allowed.status}.", bold=True)
    by = listing(allowed.approvers) or f"the policy, with no approver ({allowed.rule})"
    lines = {
        "Asked by": allowed.asked_by,
        "Authorised by": by + (f", at {allowed.time}" if allowed.time else ""),
        "Carried out by": allowed.carried_out_by != allowed.asked_by and allowed.carried_out_by,
        "Policy": auditing.version_words(allowed.policy_version, allowed.policy),
    }
    for label, text in lines.items():
        if text:
            output.say(f"  {label:16}{text}")
