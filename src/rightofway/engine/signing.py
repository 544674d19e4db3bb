"""Signed text that expires. The key is in the store, so that every server can check it."""

from __future__ import annotations

import hmac
import os
from base64 import b32decode, b32encode
from collections.abc import Sequence
from hashlib import sha256
from typing import TYPE_CHECKING

import msgspec

from rightofway.engine import clock
from rightofway.store.base import KEY, Reader

if TYPE_CHECKING:
    from rightofway.engine.pipeline import Engine
    from rightofway.engine.session import Session

_MAC_CHARS = 40


class Expired(Exception):  # noqa: N818 - a verdict on a signed text, not a fault
    """It is genuine, and its time is over."""


def sign(engine: Engine, purpose: str, words: Sequence[str], expires: int) -> str:
    """Only lower-case letters and digits, which no chat app or mail reader takes for markup."""
    with engine.store.reading() as reader:
        key = _key(reader)
    body = b32encode(msgspec.json.encode([expires, words])).decode().rstrip("=").lower()
    return body + _mac(key or engine.transact(_make_key), purpose, body)


def check(engine: Engine, purpose: str, signed: str) -> list[str] | None:
    """The words, or None if they were signed out, or not signed here for this purpose.

    Raises `Expired`. It writes nothing, and a guess takes no write lock.
    """
    with engine.store.reading() as reader:
        key = _key(reader)
        if reader.row("SELECT 1 FROM sign_outs WHERE digest = ?", (_digest(signed),)):
            return None
    body, mac = signed[:-_MAC_CHARS], signed[-_MAC_CHARS:]
    if key is None or not signed.isascii():
        return None
    if not hmac.compare_digest(mac, _mac(key, purpose, body)):
        return None
    plain = b32decode(body + "=" * (-len(body) % 8), casefold=True)
    expires, words = msgspec.json.decode(plain, type=tuple[int, list[str]])
    if expires <= clock.now(engine):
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


def _digest(signed: str) -> str:
    return sha256(signed.encode(errors="replace")).hexdigest()


def forget_key(session: Session) -> None:
    """Nothing that was signed until now is good any more."""
    session.tx.run("DELETE FROM signing_keys")


def _mac(key: str, purpose: str, body: str) -> str:
    return hmac.new(key.encode(), f"{purpose}|{body}".encode(), "sha256").hexdigest()[:_MAC_CHARS]


def _key(reader: Reader) -> str | None:
    row = reader.row("SELECT secret FROM signing_keys")
    return None if row is None else str(row[0])


def _make_key(session: Session) -> str:
    """Of several processes that make one at once, all get the first."""
    sql = "INSERT INTO signing_keys (id, secret) VALUES (1, ?) ON CONFLICT (id) DO NOTHING"
    session.tx.run(sql, (os.urandom(32).hex(),))
    key = _key(session.tx)
    assert key is not None
    return key
