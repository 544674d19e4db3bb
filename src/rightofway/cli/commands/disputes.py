"""The command that takes a position in a dispute."""

from __future__ import annotations

import click

from rightofway.cli import log_views, options, output
from rightofway.cli.registry import HelpSection, Who, run_by

HELP = HelpSection.STATE, 60


@click.command("propose")
@run_by(Who.AGENT)
@click.argument("topic")
@click.argument("choice")
@click.option("--concern", required=True, help="One sentence on what is lost if it is not chosen.")
@click.option("--key", help="Names it, for a retry. Default: made from the topic and the choice.")
@click.option("--ttl", metavar="DURATION", help="How long it stands once granted. Default: 7d.")
@click.option("--done", is_flag=True, help="If it is granted, make it the topic's precedent.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and store nothing.")
@options.caller
@options.as_json
def propose(
    topic: str,
    choice: str,
    concern: str,
    key: str | None,
    ttl: str | None,
    done: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Take a position on a topic, such as db/schema/orders."""
    from rightofway.protocol.acts import canonical_topic
    from rightofway.values.json_values import digest

    handle = options.open_handle()
    key = key or f"p-{digest([canonical_topic(topic), choice])[:10]}"
    (name,) = handle.caller.values()
    with log_views.showing_losers(f"{name}:{key}", as_json=as_json):
        answer = handle.propose(topic, choice, key=key, concern=concern, ttl=ttl, dry_run=dry_run)
        if done and answer.status == "granted" and not dry_run:
            answer = handle.finish(key, outcome="done")
        output.conclude(answer, as_json=as_json)
