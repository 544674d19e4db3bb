"""The sender: applies deadlines, and gives each target a thread, so that none waits for another."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from rightofway.access import links
from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.notices import background, channels, deliveries, messages
from rightofway.notices.background import Address, UnusableError
from rightofway.notices.channels import Channel
from rightofway.notices.deliveries import Backlog, Delivery, Failure, State
from rightofway.policy import queues
from rightofway.policy.queues import Target
from rightofway.values.errors import StoreError

LOOK_EVERY_SECONDS = 0.5
_TIDY_EVERY_SECONDS = 600
_GRACE_SECONDS = 3

_logger = logging.getLogger("rightofway")

Observer = Callable[[Delivery, State, Failure | None], None]


def _log_failure(delivery: Delivery, state: State, failure: Failure | None) -> None:
    if failure is not None:
        then = "It is tried again" if state == "waiting" else "See `rightofway notices`"
        _logger.warning(
            "A notice for %s failed. %s %s.", delivery.notice.target, failure.problem, then
        )


class Sender:
    """Sends a store's notices. Any number of senders can share a store.

    `public_url` is where this process serves the inbox.
    """

    def __init__(
        self, engine: Engine, public_url: str | None = None, observe: Observer = _log_failure
    ) -> None:
        self.engine = engine
        self._public_url = public_url and links.check_address(public_url)
        self._observe = observe
        self._name = os.urandom(8).hex()
        self._channels: dict[Address, Channel] = {}
        self._threads: dict[str, threading.Thread] = {}
        self._said: set[str] = set()
        # When the sender last tidied, and under which revision of the policy.
        self._tidied: tuple[float, int] | None = None
        self._is_closed = False
        # This process has a sender now, and needs no other beside it.
        if engine.notifier is not None:
            engine.notifier.dismiss()
        engine.notifier = None

    def targets(self) -> dict[str, Target]:
        return queues.targets_of(self.engine.policy.queues.values())

    def channel(self, target: Target) -> Channel:
        """Returns the target's channel, opening it on first use. Raises `UnusableError`."""
        address = background.resolve(target)
        if address not in self._channels:
            self._channels[address] = channels.open_channel(address)
        return self._channels[address]

    def test(self, target: Target) -> str | None:
        """Sends a test notice at once, and returns what went wrong."""
        try:
            failure = self.channel(target)(messages.trial(target, monitor.now(self.engine)))
        except UnusableError as why:
            return str(why)
        return failure and failure.problem

    def look(self) -> None:
        """Applies deadlines, and starts to send what is due. It waits for no receiver."""
        # This look is also how the sender learns of a new policy, whose targets tidying may add.
        waiting = deliveries.backlogs(self.engine)
        if self._tidy_now_and_then():
            waiting = deliveries.backlogs(self.engine)
        due = {each.target for each in waiting if each.is_due and not self._is_stopped(each)}
        for label, target in self.targets().items():
            channel = self._usable(target)
            is_busy = label in self._threads and self._threads[label].is_alive()
            if channel is not None and label in due and not is_busy:
                self._threads[label] = threading.Thread(
                    target=self._drain, args=(target, channel), name="rightofway-send", daemon=True
                )
                self._threads[label].start()

    def flush(self) -> None:
        """Tries everything that is due, and waits for that."""
        self.look()
        for thread in self._threads.values():
            thread.join()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            with self._surviving():
                self.look()
            stop.wait(LOOK_EVERY_SECONDS)

    def is_needed(self, since: int) -> bool:
        """Whether notices wait that this sender could send, and no other has taken up `since`."""
        waiting, known = deliveries.backlogs(self.engine), self.targets()
        return any(
            each.target in known
            and self._usable(known[each.target]) is not None
            and not (self._is_stopped(each) and each.stop and each.stop.ends is None)
            and (each.holder == self._name or each.held_since < since)
            for each in waiting
        )

    def close(self) -> None:
        """Stops taking notices, and gives attempts under way a moment. A lease covers the rest."""
        self._is_closed = True
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._threads.values():
            thread.join(max(deadline - time.monotonic(), 0))

    def _tidy_now_and_then(self) -> bool:
        now, revision, last = time.monotonic(), self.engine.active.revision, self._tidied
        if last is None or last[1] != revision or now - last[0] > _TIDY_EVERY_SECONDS:
            deliveries.tidy(self.engine)
            deliveries.remind_of_unknown_outcomes(self.engine)
            if self._public_url:
                deliveries.announce(self.engine, self._public_url)
            self._tidied = now, revision
        return self._tidied != last

    def _is_stopped(self, backlog: Backlog) -> bool:
        target = backlog.stop and self.targets().get(backlog.target)
        with suppress(UnusableError):
            if backlog.stop and target:
                return backlog.stop.address == background.resolve(target).mark
        return False

    def _usable(self, target: Target) -> Channel | None:
        try:
            return self.channel(target)
        except UnusableError as why:
            self._say_once(background.left_waiting(target, why))
            return None

    def _drain(self, target: Target, channel: Channel) -> None:
        with self._surviving():
            mark = background.resolve(target).mark
            while not self._is_closed:
                delivery = deliveries.take(self.engine, target.label, self._name, mark)
                if delivery is None:
                    return
                if isinstance(delivery, Delivery):
                    address = self._public_url or deliveries.announced(self.engine, delivery.now)
                    failure = channel(messages.compose(self.engine, delivery, target, address))
                    state = deliveries.report(self.engine, delivery, self._name, failure)
                    self._observe(delivery, state, failure)

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except StoreError as error:
            if not self._is_closed:
                self._say_once(f"Notices wait until the store can be used. {error}")
        except Exception as error:
            self._say_once(f"Sending notices failed ({type(error).__name__}), and is tried again.")

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            _logger.warning("%s", message)
