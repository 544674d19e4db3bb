"""Where notices go from this process, and the background process that sends them.

A thread would either die with a short command or hold up its exit.
"""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from rightofway.policy.queues import Target, scheme_of
from rightofway.store import is_url
from rightofway.values.errors import RightOfWayError, how_to_install
from rightofway.values.json_values import digest

if TYPE_CHECKING:
    from subprocess import Popen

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
        from rightofway.policy import queues

        if os.environ.get(SWITCH_VARIABLE) == "off":
            return
        usable = {}
        for label, target in queues.targets_of(policy.queues.values()).items():
            try:
                usable[label] = resolve(target)
            except UnusableError as why:
                if label in labels:
                    self._say_once(left_waiting(target, why))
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


SECRET_VARIABLE = "RIGHTOFWAY_WEBHOOK_SECRET"
# These hosts' URLs take a chat message, which Apprise writes, and no signed event.
_CHAT_HOSTS = (
    *(".hooks.slack.com", ".discord.com", ".discordapp.com", ".chat.googleapis.com"),
    *(".logic.azure.com", ".powerplatform.com"),
)


class UnusableError(RightOfWayError):
    """This process cannot send to a target, though another may. The message holds no secret."""


class Address(msgspec.Struct, frozen=True):
    url: str
    # A webhook's signing secrets. An address without any is for Apprise.
    secrets: tuple[str, ...] = ()

    def __repr__(self) -> str:
        """Both fields are secrets, and must stay out of tracebacks."""
        return "Address(...)"

    @property
    def mark(self) -> str:
        """Tells one URL from another, and is too short to give it away."""
        return digest(self.url)[:8]


def resolve(target: Target) -> Address:
    """Finds the target's address in the policy or the environment. Raises `UnusableError`."""
    url = os.environ.get(target.variable, "").strip() if target.variable else target.address
    if not url:
        raise UnusableError(f"The variable {target.variable} is not set. Set it to the URL.")
    scheme = scheme_of(url)
    if scheme is None:
        raise UnusableError("It holds no URL. Give one such as slack://... or https://...")
    address = _web_address(url) if scheme in ("http", "https") else Address(url)
    if find_spec("standardwebhooks" if address.secrets else "apprise") is None:
        raise UnusableError(f"Sending needs the `notify` extra. {how_to_install('notify')}")
    return address


def _web_address(url: str) -> Address:
    try:
        parts = urlsplit(url)
        is_whole = parts.hostname and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        is_whole = False
    if not is_whole or not (url.isascii() and url.isprintable()) or " " in url.partition("#")[0]:
        raise UnusableError(
            "A webhook's URL is like https://example.com/hook, in ASCII, with no space or password."
        )
    if f".{parts.hostname}".endswith(_CHAT_HOSTS):
        return Address(url)
    secrets = (parts.fragment or os.environ.get(SECRET_VARIABLE, "")).replace(",", " ").split()
    if not secrets:
        raise UnusableError(
            f"A webhook needs a signing secret. Set {SECRET_VARIABLE}, or end the URL with "
            "#whsec_... `rightofway notices secret` makes one."
        )
    return Address(url.partition("#")[0], tuple(secrets))


def left_waiting(target: Target, why: object) -> str:
    return (
        f"Notices for {target.label} cannot be sent from here, and wait for a process that can "
        f"send them, such as `rightofway watch`. {why}"
    )
