"""Commands for bookings and calendars."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from rightofway.cli import options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.values.times import find_zone, parse_time, to_datetime

HELP = HelpSection.STATE, 30


@click.command("book")
@run_by(Who.AGENT)
@click.argument("resources", metavar="RESOURCE...", nargs=-1, required=True)
@click.argument("start")
@click.argument("end")
@click.option("--key", required=True, help="Your name for it. A retry with it books nothing twice.")
@click.option("--replaces", metavar="KEY", help="Move this booking of yours, or change nothing.")
@click.option("--displace", is_flag=True, help="As a person, take the slot from agents' bookings.")
@options.zone
@options.wait
@options.reason
@options.caller
@options.as_json
def book(resources: tuple[str, ...], start: str, end: str, as_json: bool, **terms: Any) -> None:
    """Book resources, all or none, from START up to END, written as 2030-03-01T09:00+01:00."""
    output.conclude(options.open_handle().book(resources, start, end, **terms), as_json=as_json)


@click.command("bookings")
@run_by(Who.ANYONE)
@click.argument("resource", required=False)
@click.option("--from", "start", metavar="TIME", help="Only those that end after this.")
@click.option("--to", "end", metavar="TIME", help="Only those that start before this.")
@click.option("--zone", metavar="NAME", help="Read and show times in this time zone.")
@options.caller
@options.as_json
def bookings_command(
    resource: str | None, start: str | None, end: str | None, zone: str | None, as_json: bool
) -> None:
    """List the slots that are taken, on one resource or all."""
    handle = options.open_handle(reads_only=True)
    local = None if zone is None else find_zone(zone)

    def shown(time: str | None) -> str | None:
        if time is None or local is None:
            return time
        return to_datetime(parse_time(time)).astimezone(local).isoformat()

    pages = output.pages(
        lambda cursor: handle.bookings(resource, start, end, zone=zone, cursor=cursor),
        as_json=as_json,
    )
    rows = [
        (
            each.resource,
            shown(each.start),
            shown(each.end),
            each.status or "busy",
            each.id,
            each.reason,
        )
        for page in pages
        for each in page.bookings or ()
    ]
    if rows:
        output.table(("Resource", "Start", "End", "Status", "Id", "Reason"), rows)
    elif not as_json:
        output.say("Nothing is booked.")


@click.group("calendar")
@options.places
def calendar_command() -> None:
    """Import people's calendars, and export the bookings."""


@calendar_command.command("import")
@run_by(Who.PERSON)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("resource")
@click.option("--since", metavar="DATE", help="Leave out what ends by then.")
@click.option("--until", metavar="DATE", help="The horizon. Default: a year past the last event.")
@click.option("--zone", metavar="NAME", help="The time zone of all-day events and floating times.")
@click.option("--source", metavar="NAME", help="Which calendar it is. Default: by the file's path.")
@options.caller
@options.as_json
def import_command(file: Path, resource: str, as_json: bool, **terms: Any) -> None:
    """Enter the events of an .ics file as busy times. Import it again to apply its changes."""
    output.conclude(options.open_handle().import_calendar(file, resource, **terms), as_json=as_json)


@calendar_command.command()
@run_by(Who.PERSON)
@click.argument("resource")
@click.argument("source")
@options.caller
@options.as_json
def forget(resource: str, source: str, as_json: bool) -> None:
    """Remove an imported calendar's busy times, and its horizon."""
    output.conclude(options.open_handle().forget_calendar(resource, source), as_json=as_json)


@calendar_command.command()
@run_by(Who.ANYONE)
@click.argument("resource")
@options.caller
@options.as_json
def export(resource: str, as_json: bool) -> None:
    """Print a resource's bookings as an .ics file."""
    exported = options.open_handle(reads_only=True).export_calendar(resource)
    if as_json:
        output.conclude(exported, as_json=True)
    else:
        # The format is UTF-8 with CRLF, whatever the terminal uses.
        click.echo(output.require(exported, as_json=False).ics.encode(), nl=False)


@calendar_command.command()
@run_by(Who.PERSON)
@click.argument("resource")
@click.option("--url", metavar="URL", default="", help="The address of the server.")
@options.caller
@options.as_json
def link(resource: str, url: str, as_json: bool) -> None:
    """Make a secret link under which the server offers a resource's bookings as a feed."""
    made = options.open_store().feeds.create(resource, person=_person(), address=url)
    if as_json:
        output.json_document({"resource": resource, "url": made})
    else:
        output.verbatim(made)


@calendar_command.command()
@run_by(Who.PERSON)
@click.argument("resource")
@options.caller
@options.as_json
def revoke(resource: str, as_json: bool) -> None:
    """End every link to a resource's feed."""
    count = options.open_store().feeds.revoke(resource, person=_person())
    if as_json:
        output.json_document({"resource": resource, "revoked": count})
    else:
        output.say(f"Links revoked: {count}.")


def _person() -> str:
    name = options.open_handle().caller.get("person")
    if name is None:
        raise click.UsageError("Only a person makes or revokes a link. Leave --agent out.")
    return name
