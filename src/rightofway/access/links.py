"""Signed text that expires, and the links that let one person answer one review."""

from __future__ import annotations

import hmac
from base64 import b32decode, b32encode
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from rightofway.access import tokens
from rightofway.engine import monitor, signing_key
from rightofway.engine.core import Engine
from rightofway.engine.session import Session
from rightofway.store.base import KEY
from rightofway.values import names
from rightofway.values.errors import InvalidValueError

PATH = "/link/"
_PURPOSE = "link"
_MAC_CHARS = 40


class Expired(Exception):  # noqa: N818 - a verdict on a signed text, not a fault
    """The signed text is genuine, but its time is over."""


def sign(engine: Engine, purpose: str, words: Sequence[str], expires: int) -> str:
    """Signs `words` for one purpose, until `expires`.

    The text has only lower-case letters and digits, which no chat app takes for markup.
    """
    with engine.store.reading() as reader:
        key = signing_key.find(reader)
    body = b32encode(msgspec.json.encode([expires, words])).decode().rstrip("=").lower()
    key = key or engine.transact(lambda session: signing_key.find_or_make(session.tx))
    return body + _mac(key, purpose, body)


def check(engine: Engine, purpose: str, signed: str) -> list[str] | None:
    """Returns the signed words, or None if they were signed out or not signed for this purpose.

    Raises `Expired`. It writes nothing, and a guess takes no write lock.
    """
    with engine.store.reading() as reader:
        key = signing_key.find(reader)
        if reader.row("SELECT 1 FROM sign_outs WHERE digest = ?", (_digest(signed),)):
            return None
    body, mac = signed[:-_MAC_CHARS], signed[-_MAC_CHARS:]
    if key is None or not signed.isascii():
        return None
    if not hmac.compare_digest(mac, _mac(key, purpose, body)):
        return None
    plain = b32decode(body + "=" * (-len(body) % 8), casefold=True)
    expires, words = msgspec.json.decode(plain, type=tuple[int, list[str]])
    if expires <= monitor.now(engine):
        raise Expired
    return words


def sign_out(engine: Engine, signed: str, lasts: int) -> None:
    """Ends one signed text, which would have expired within `lasts`."""

    def work(session: Session) -> None:
        session.read_clock()
        session.tx.run("DELETE FROM sign_outs WHERE expires <= ?", (session.now,))
        sql = (
            "INSERT INTO sign_outs (digest, expires) VALUES (?, ?) ON CONFLICT (digest) DO NOTHING"
        )
        session.tx.run(sql, (_digest(signed), session.now + lasts))

    engine.transact(work, [(KEY, "sign-outs")])


class Link(NamedTuple):
    person: str
    review: str


def make_link(engine: Engine, address: str, person: str, review: str, expires: int) -> str:
    """Makes a link under `address`, where the server is reached. No server need be running.

    `review` is a review's id, and `expires` is in microseconds on the store's clock. Whoever holds
    the URL can answer as `person`, so it is a secret. Call this outside any transaction.
    """
    names.check_name("person", person)
    names.check_label("review", review)
    words = [person, review, str(tokens.link_generation(engine, person))]
    return check_address(address) + PATH + sign(engine, _PURPOSE, words, expires)


def read_link(engine: Engine, signed: str) -> Link | None:
    """Reads the last part of a link's URL, or gives None if it is no good. Raises `Expired`."""
    words = check(engine, _PURPOSE, signed)
    if words is None:
        return None
    # A link made under store format 1 names no generation, and belongs to the first.
    person, review, made_in, *_ = [*words, "0"]
    present = tokens.link_generation(engine, person)
    return Link(person, review) if present is not None and made_in == str(present) else None


def check_address(address: str) -> str:
    """Returns a public address with no closing slash. An error never repeats the address."""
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


def _digest(signed: str) -> str:
    return sha256(signed.encode(errors="replace")).hexdigest()


def _mac(key: str, purpose: str, body: str) -> str:
    return hmac.new(key.encode(), f"{purpose}|{body}".encode(), "sha256").hexdigest()[:_MAC_CHARS]
