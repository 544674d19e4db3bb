from __future__ import annotations

import signal
import sys
import threading
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING

import click

from rightofway.cli import options, output

if TYPE_CHECKING:
    from rightofway.notices.deliveries import Delivery, Failure


@click.command("watch")
@click.option("--once", is_flag=True, help="Do what is due and stop, as from cron.")
@options.places
@options.as_json
def command(once: bool, as_json: bool) -> None:
    """Apply deadlines as they pass, and send notices and reminders.

    With --once, the exit status is 1 if a notice is left unsent.
    """
    from rightofway.notices import deliveries
    from rightofway.notices.sender import Sender

    engine = options.open_store().engine
    with closing(Sender(engine, observe=partial(_show, as_json))) as sender:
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


def _show(as_json: bool, delivery: Delivery, state: str, failure: Failure | None) -> None:
    notice, problem = delivery.notice, failure and failure.problem
    if as_json:
        about = {"occasion": notice.occasion, "review": notice.review, "target": notice.target}
        output.json_line({"id": delivery.id, **about, "state": state, "problem": problem})
    else:
        what = f"{notice.review} ({notice.occasion}) to {notice.target}"
        output.say(f"{state:8}{what}. {problem or ''}".rstrip())
