"""Starts a process that sends notices, for a program that runs no sender of its own.

A thread would either die with a short command or hold up its exit.
"""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING

from rightofway.store import is_url

if TYPE_CHECKING:
    from subprocess import Popen

    from rightofway.notices.addresses import Address
    from rightofway.policy.model import Policy

SWITCH_VARIABLE = "RIGHTOFWAY_COURIER"


class NoticeSubprocess:
    """The process works until its input is closed, and then finishes what it has in hand."""

    def __init__(self, location: str) -> None:
        self._location = (
            location if is_url(location) else os.path.abspath(os.path.expanduser(location))
        )
        self._process: Popen[bytes] | None = None
        # The id of the process that started the sender, and the addresses that it could use then.
        self._started_with: tuple[int, set[Address]] | None = None
        self._said: set[str] = set()

    def wake(self, policy: Policy, labels: set[str]) -> None:
        """Starts the process, unless it runs already or could send to none of these targets."""
        from rightofway.notices import addresses
        from rightofway.policy import queues

        if os.environ.get(SWITCH_VARIABLE) == "off":
            return
        usable = {}
        for label, target in queues.targets_of(policy.queues.values()).items():
            try:
                usable[label] = addresses.resolve(target)
            except addresses.UnusableError as why:
                if label in labels:
                    self._say_once(addresses.left_waiting(target, why))
        terms, process = (os.getpid(), set(usable.values())), self._process
        is_running = process is not None and process.returncode is None
        if labels.isdisjoint(usable) or (is_running and terms == self._started_with):
            return
        self.dismiss()
        try:
            self._process, self._started_with = self._start(), terms
        except OSError as error:
            self._say_once(f"Notices wait for `rightofway watch`: no sender started ({error}).")

    def dismiss(self) -> None:
        process, self._process = self._process, None
        if process is not None and process.stdin is not None:
            with suppress(OSError):
                process.stdin.close()

    def __del__(self) -> None:
        self.dismiss()

    def _start(self) -> Popen[bytes]:
        import json
        from subprocess import DEVNULL, PIPE, Popen

        if getattr(sys, "frozen", False) or not sys.executable:
            raise OSError("this program has no Python to run")
        process = Popen(
            [sys.executable, "-P", "-m", "rightofway.notices"],
            bufsize=0,
            stdin=PIPE,
            # Whoever reads this program's output must not wait for the sender's too.
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
            start_new_session=True,
        )
        assert process.stdin is not None
        # Not an argument, which other users can read: a store's URL may hold a password.
        process.stdin.write(json.dumps(self._location).encode() + b"\n")
        # No thread can start while Python exits, and none is needed then.
        with suppress(RuntimeError):
            threading.Thread(target=process.wait, name="rightofway-courier", daemon=True).start()
        return process

    def _say_once(self, message: str) -> None:
        import logging

        if message not in self._said:
            self._said.add(message)
            logging.getLogger("rightofway").warning("%s", message)
