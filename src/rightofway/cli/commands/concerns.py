from __future__ import annotations

import click

from rightofway.cli import auditing, disputing, options, output
from rightofway.values.text import counted


@click.command("concerns")
@click.option("--topic", help="Only disputes on this topic or below it.")
@click.option("--resource", metavar="GLOB", help="Only this resource. 'topic:*' is every dispute.")
@click.option("--agent", metavar="GLOB", help="Only this loser's.")
@auditing.since
@auditing.until
@options.places
@options.as_json
def command(
    topic: str | None,
    resource: str | None,
    agent: str | None,
    since: int | None,
    until: int | None,
    as_json: bool,
) -> None:
    """List what past losers said would be lost, for a retrospective."""
    from rightofway.audit import concerns, search
    from rightofway.protocol.acts import canonical_topic
    from rightofway.values import names

    within = "" if topic is None else f"topic:{canonical_topic(topic)}/"
    query = search.Query(resource=resource, since=since, until=until)
    count = 0
    for concern in concerns.concerns(search.search(options.open_to_read(), query)):
        is_theirs = agent is None or names.matches(concern.loser or "", agent)
        if is_theirs and f"{concern.resource}/".startswith(within):
            count += 1
            if as_json:
                output.json_line(concern)
            else:
                disputing.show(concern)
                output.say()
    if not as_json:
        output.say(f"{counted(count, 'concern')}." if count else "No concerns.")
