"""Commands for bookings."""

from __future__ import annotations

from typing import Any

import click

from rightofway.cli import options, output
from rightofway.cli.registry import Section, Who, run_by
from rightofway.values.names import is_glob
from rightofway.values.times import find_zone, parse_time, to_datetime

HELP = Section.STATE, 30


@click.command("book")
@run_by(Who.AGENT)
@click.argument("resource")
@click.argument("start")
@click.argument("end")
@click.option("--key", required=True, help="Your name for it. A retry with it books nothing twice.")
@click.option("--replaces", metavar="KEY", help="Move this booking of yours, or change nothing.")
@options.zone
@options.wait
@options.reason
@options.caller
@options.as_json
def book(resource: str, start: str, end: str, as_json: bool, **terms: Any) -> None:
    """Book a resource from START up to END, written as 2030-03-01T09:00+01:00."""
    output.conclude(options.open_handle().book(resource, start, end, **terms), as_json=as_json)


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
        (each.resource, shown(each.start), shown(each.end), each.status, each.id, each.reason)
        for page in pages
        for each in page.bookings or ()
    ]
    if rows:
        output.table(("Resource", "Start", "End", "Status", "Id", "Reason"), rows)
    elif resource is not None and is_glob(resource) and not as_json:
        raise click.UsageError("It takes one name, and no pattern. Leave it out to list them all.")
    elif not as_json:
        output.say("Nothing is booked.")
