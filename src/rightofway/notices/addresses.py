"""Where a notice goes from this process, found without loading the libraries that send it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from importlib.util import find_spec
from urllib.parse import urlsplit

from rightofway.policy.queues import Target, scheme_of
from rightofway.values.errors import RightOfWayError, how_to_install
from rightofway.values.json_values import digest

SECRET_VARIABLE = "RIGHTOFWAY_WEBHOOK_SECRET"
# These hosts' URLs take a chat message, which Apprise writes, and no signed event.
_CHAT_HOSTS = (
    *(".hooks.slack.com", ".discord.com", ".discordapp.com", ".chat.googleapis.com"),
    *(".logic.azure.com", ".powerplatform.com"),
)


class UnusableError(RightOfWayError):
    """This process cannot send to a target, though another may. The message holds no secret."""


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    # A webhook's signing secrets. An address without any is for Apprise.
    secrets: tuple[str, ...] = field(default=(), repr=False)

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
