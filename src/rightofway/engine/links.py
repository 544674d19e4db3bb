"""Expiring links, each of which lets one person read and answer one review in the web inbox."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urlsplit

from rightofway.engine import signing, tokens
from rightofway.values import names
from rightofway.values.errors import InvalidValueError

if TYPE_CHECKING:
    from rightofway.engine.pipeline import Engine

PATH = "/link/"
_PURPOSE = "link"


class Link(NamedTuple):
    person: str
    review: str


def make_link(engine: Engine, address: str, person: str, review: str, expires: int) -> str:
    """A URL under `address`, where the server is reached. No server need be running.

    `review` is a review's id, and `expires` is in microseconds on the store's clock. Whoever holds
    the URL can answer as `person`, so it is a secret. Call this outside any transaction.
    """
    names.check_name("person", person)
    names.check_label("review", review)
    words = [person, review, str(tokens.link_generation(engine, person))]
    return check_address(address) + PATH + signing.sign(engine, _PURPOSE, words, expires)


def read_link(engine: Engine, signed: str) -> Link | None:
    """What the last part of a link's URL says, if it is still good. Raises `signing.Expired`."""
    words = signing.check(engine, _PURPOSE, signed)
    if words is None:
        return None
    # A link made under store format 1 names no generation, and belongs to the first.
    person, review, made_in, *_ = [*words, "0"]
    present = tokens.link_generation(engine, person)
    return Link(person, review) if present is not None and made_in == str(present) else None


def check_address(address: str) -> str:
    """Returns a public address with no closing slash. A message never repeats it."""
    address = address.strip()
    try:
        parts = urlsplit(address)
        is_web = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or not address.isprintable() or any(mark in address for mark in "@?# "):
        raise InvalidValueError(
            "A public address is a URL with no password or query, such as https://row.example.com."
        )
    return address.rstrip("/")
