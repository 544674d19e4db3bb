"""Commands that send notices, and show the ones that are not sent."""

from __future__ import annotations

import os
import signal
import sys
import threading
from base64 import b64encode
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from rightofway.cli import options, output
from rightofway.cli.registry import Who, run_by
from rightofway.values.text import counted, quote, suggest

if TYPE_CHECKING:
    from rightofway.notices.deliveries import Delivery, Failure


@click.group("notices", invoke_without_command=True)
@run_by(Who.PERSON)
@click.option("--all", "finished", is_flag=True, help="Also those sent or skipped this week.")
@click.option("--limit", type=click.IntRange(1, 100_000), default=200, help="Default: 200.")
@options.places
@options.as_json
def notices_command(finished: bool, limit: int, as_json: bool) -> None:
    """List the notices that have not gone out, and why."""
    ctx = click.get_current_context()
    if ctx.invoked_subcommand is not None:
        ctx.default_map = {ctx.invoked_subcommand: {"as_json": as_json}}
        return
    from rightofway.notices import deliveries
    from rightofway.notices.background import UnusableError
    from rightofway.notices.sender import Sender

    sender = Sender(options.open_store(reads_only=True).engine)
    found = deliveries.listed(sender.engine, finished=finished, limit=limit + 1)
    more, found, known = len(found) > limit, found[-limit:], sender.targets()
    for notice in found:
        if notice.state == "waiting" and notice.problem is None:
            try:
                with suppress(KeyError):
                    sender.channel(known[notice.target])
                notice.problem = None if notice.attempts else "No sender has tried it yet."
            except UnusableError as why:
                notice.problem = f"It cannot be sent from here. {why}"
    gone = sorted(label for label, stop in deliveries.stops(sender.engine).items() if not stop.ends)
    if as_json:
        output.json_line({"notices": found, "more": more, "gone": gone})
        return
    for label in gone:
        output.say(
            f"{label} answered 410, so nothing is sent there. "
            "Change its URL, or run `rightofway notices retry`."
        )
    if not found:
        output.say("There are no notices." if finished else "No notice is waiting or has failed.")
    else:
        rows = (
            (n.at, n.review, n.occasion, n.target, n.state, n.attempts, n.next_attempt, n.problem)
            for n in found
        )
        output.table(("At", "Review", "About", "Target", "State", "Tries", "Next", "Why"), rows)
        if more:
            output.say(f"These are the latest {limit}. Raise --limit for more.")
        if any(notice.state in ("waiting", "failed") for notice in found):
            output.say("`rightofway notices retry` tries them all now.")


@notices_command.command()
@run_by(Who.PERSON)
@click.argument("queue", required=False)
@options.places
@options.as_json
def test(queue: str | None, as_json: bool) -> None:
    """Send a test notice to each target of QUEUE, or of every queue."""
    from rightofway.notices.sender import Sender
    from rightofway.policy.queues import targets_of

    sender = Sender(options.open_store().engine)
    queues = sender.engine.policy.queues
    if queue is not None and queue not in queues:
        raise click.UsageError(f"{quote(queue)} is not a queue. {suggest(queue, queues)}")
    chosen = sender.targets() if queue is None else targets_of([queues[queue]])
    if not chosen:
        place = f"escalation.queues.{queue or 'approvals'}.notify"
        raise click.UsageError(f"There is nobody to notify. Set {place} in the policy.")
    problems = {label: sender.test(target) for label, target in chosen.items()}
    for label, problem in problems.items():
        state = "failed" if problem else "sent"
        if as_json:
            output.json_line({"target": label, "state": state, "problem": problem})
        else:
            output.say(f"{state:8}{label}  {problem or ''}".rstrip())
    sys.exit(int(any(problems.values())))


@notices_command.command()
@run_by(Who.PERSON)
@options.places
@options.as_json
def retry(as_json: bool) -> None:
    """Try every waiting or failed notice now, and give each all its attempts again."""
    from rightofway.notices import deliveries
    from rightofway.notices.sender import Sender

    engine = options.open_store().engine
    count = deliveries.retry(engine)
    Sender(engine).flush()
    left = len(deliveries.listed(engine, finished=False, limit=count + 1))
    if as_json:
        output.json_line({"retried": count, "unsent": left})
    else:
        output.say(f"Retried {counted(count, 'notice')}. Still unsent: {left}.")
    sys.exit(int(left > 0))


@notices_command.command()
@run_by(Who.PERSON)
@options.places
@options.as_json
def secret(as_json: bool) -> None:
    """Print a new secret for signing webhooks. It is not stored."""
    made = "whsec_" + b64encode(os.urandom(33)).decode()
    if as_json:
        output.json_line({"secret": made})
    else:
        output.say(made)


@click.command("watch")
@run_by(Who.PERSON)
@click.option("--once", is_flag=True, help="Do what is due and stop, as from cron.")
@options.places
@options.as_json
def watch(once: bool, as_json: bool) -> None:
    """Apply deadlines as they pass, and send notices and reminders.

    With --once, the exit status is 1 if a notice is left unsent.
    """
    from rightofway.notices import deliveries
    from rightofway.notices.sender import Sender

    engine = options.open_store().engine
    with closing(Sender(engine, observe=partial(_show_delivery, as_json))) as sender:
        if not sender.targets():
            output.warn("No queue in the policy has `notify`, so nobody is told of its reviews.")
        if once:
            sender.flush()
            sys.exit(int(bool(deliveries.listed(engine, finished=False, limit=1))))
        if not as_json:
            output.say(f"Watching {engine.store.location} (Ctrl-C stops it)")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            sender.run(threading.Event())


def _show_delivery(as_json: bool, delivery: Delivery, state: str, failure: Failure | None) -> None:
    notice, problem = delivery.notice, failure and failure.problem
    if as_json:
        about = {"occasion": notice.occasion, "review": notice.review, "target": notice.target}
        output.json_line({"id": delivery.id, **about, "state": state, "problem": problem})
    else:
        what = f"{notice.review} ({notice.occasion}) to {notice.target}"
        output.say(f"{state:8}{what}. {problem or ''}".rstrip())
