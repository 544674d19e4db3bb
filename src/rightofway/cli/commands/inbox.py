from __future__ import annotations

import shlex

import click

from rightofway.cli import options, output, reviewing


@click.command("inbox")
@options.caller
@options.as_json
def command(as_json: bool) -> None:
    """List the reviews that wait for you."""
    handle = options.open_handle(reads_only=True)
    inbox = output.require(handle.inbox(), as_json=as_json)
    output.say(inbox.message)
    ((kind, name),) = handle.caller.items()
    for review in inbox.reviews or ():
        output.say()
        reviewing.show(review, f" --{kind} {shlex.quote(name)}")
    if inbox.ready:
        output.say()
        rows = [(act.id, act.action, act.resource, act.amount, act.expires) for act in inbox.ready]
        output.table(("Ready to begin", "Action", "Resource", "Amount", "Until"), rows)
    if inbox.instructions:
        output.say()
        told = [(each.id, each.text, each.since, each.expires) for each in inbox.instructions]
        output.table(("Instruction", "Text", "Since", "Until"), told)
    if inbox.more:
        output.say()
        output.say("There are more. Answer these to see the rest.")
