"""Tokens: making, listing and ending them. Each change is logged, and no secret is stored."""

from __future__ import annotations

import os
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from rightofway.engine import monitor, signing_key
from rightofway.engine.core import Engine
from rightofway.engine.session import Session
from rightofway.protocol.admin import ANY_CHANNEL, Token
from rightofway.store.base import WHOLE_WORLD, Reader, Row
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import decoder, to_json
from rightofway.values.text import quote, suggest
from rightofway.values.times import format_time, parse_duration, parse_time

# The subject has no colon, so `history`, which takes a resource, cannot reach these entries.
_SUBJECT = "tokens"
_PREFIX = "row_"
_SELECT = "SELECT body, expires, revoked FROM tokens"


def digest(secret: str) -> str:
    """A token is 256 random bits, so a fast hash with no salt is enough."""
    return sha256(secret.encode(errors="replace")).hexdigest()


class Tokens:
    """A store's tokens. `by` is who the log says made a change."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def create(
        self,
        *,
        agent: str | None = None,
        person: str | None = None,
        channels: Sequence[str] = (),
        ttl: object = None,
        note: str | None = None,
        by: str | None = None,
    ) -> str:
        """Makes a token for one `agent` or one `person`, and returns it. It is never shown again.

        `channels` are those that its requests may name, and `"*"` allows any. `ttl` is how long
        the token lasts, such as `"90d"`. Raises `InvalidValueError`.
        """
        if (agent is None) == (person is None):
            raise InvalidValueError("A token speaks for one agent or one person. Name one.")
        what, name = ("agent", agent) if agent is not None else ("person", person or "")
        names.check_name(what, name)
        allowed = [channels] if isinstance(channels, str) else list(dict.fromkeys(channels))
        for channel in allowed:
            names.check_name("channel", channel)
        names.check_text("note", note)
        length = None if ttl is None else parse_duration(ttl)
        if length == 0:
            raise InvalidValueError("`ttl` must be longer than zero, such as 90d.")
        token_id = os.urandom(6).hex()
        secret = f"{_PREFIX}{token_id}_{os.urandom(32).hex()}"

        def work(session: Session) -> None:
            session.read_clock()
            if session.policy.identify(agent, person) is None:
                section = "agents" if agent else "people"
                known = getattr(session.policy.spec.scope, section) or ()
                raise InvalidValueError(
                    f"The policy's scope.{section} does not have {quote(name)}. "
                    f"{suggest(name, known)}"
                )
            expires = None if length is None else session.now + length
            token = Token(
                id=token_id,
                agent=agent,
                person=person,
                channels=sorted(allowed, key=lambda channel: channel == ANY_CHANNEL),
                note=note,
                created=format_time(session.now),
                expires=None if expires is None else format_time(expires),
                state="active",
            )
            session.tx.run(
                "INSERT INTO tokens (id, digest, expires, body) VALUES (?, ?, ?, ?)",
                (token_id, digest(secret), expires, to_json(token)),
            )
            _log(session, "created", token, by)

        self._engine.transact(work)
        return secret

    def list(self) -> list[Token]:
        """Every token ever made, oldest first."""

        def work(session: Session) -> list[Token]:
            session.read_clock()
            return [_read(row, session.now) for row in session.tx.rows(f"{_SELECT} ORDER BY seq")]

        return self._engine.transact(work)

    def find(self, secret: str) -> Token | None:
        """The token with this secret, in whatever state. A guess takes no write lock."""
        return self._with("digest", digest(secret))

    def get(self, id: str) -> Token | None:
        """The token with this id, in whatever state."""
        return self._with("id", id)

    def _with(self, column: str, value: str) -> Token | None:
        with self._engine.store.reading() as reader:
            row = reader.row(f"{_SELECT} WHERE {column} = ?", (value,))
        if row is None:
            return None
        return _read(row, monitor.now(self._engine))

    def revoke(self, id: str, *, by: str | None = None) -> Token:
        """Ends a token, named by its id or by itself. No request gets in after this returns.

        If it leaves a person with no token, it ends their links too.
        """

        def work(session: Session) -> Token:
            token, _ = _named(session, id)
            if token.state != "revoked":
                token.state = "revoked"
                sql = "UPDATE tokens SET revoked = ? WHERE id = ?"
                session.tx.run(sql, (session.now, token.id))
                _end_links_if_last(session, token)
                _log(session, "revoked", token, by)
            return token

        return self._engine.transact(work, [WHOLE_WORLD])

    def expire(self, id: str, *, after: object = 0, by: str | None = None) -> Token:
        """Brings a token's end forward, leaving time to hand out the next. It never extends one."""
        length = parse_duration(after)

        def work(session: Session) -> Token:
            token, expires = _named(session, id)
            ends = session.now + length
            if token.state == "active" and (expires is None or ends < expires):
                token.expires = format_time(ends)
                token.state = "active" if length else "expired"
                sql = "UPDATE tokens SET expires = ? WHERE id = ?"
                session.tx.run(sql, (ends, token.id))
                if not length:
                    _end_links_if_last(session, token)
                _log(session, "shortened", token, by)
            return token

        return self._engine.transact(work, [WHOLE_WORLD])

    def revoke_links(self, *, by: str | None = None) -> None:
        """Ends every review link and every browser's sign-in. Tokens go on working."""

        def work(session: Session) -> None:
            session.read_clock()
            signing_key.forget(session.tx)
            _log(session, "links revoked", None, by)

        self._engine.transact(work, [WHOLE_WORLD])


class _Lifetime(NamedTuple):
    created: str
    expires: int | None
    revoked: int | None
    link_endings: int | None

    def outlasts(self, time: int) -> bool:
        return all(end is None or end > time for end in (self.expires, self.revoked))


def link_generation(engine: Engine, person: str) -> int | None:
    """Counts how often the person's last token was ended. A link is good only in its generation.

    Returns None from such an ending until the person has a token again: no link works meanwhile.
    """
    with engine.store.reading() as reader:
        lives = _lifetimes(reader, person)
    endings = sum(_link_endings(life, lives) for life in lives)
    if endings == 0:
        return 0
    now = monitor.now(engine)
    return endings if any(_is_active(life, now) for life in lives) else None


def _is_active(life: _Lifetime, now: int) -> bool:
    return life.revoked is None and life.outlasts(now)


def _link_endings(life: _Lifetime, lives: list[_Lifetime]) -> int:
    if life.link_endings is not None or (at := life.revoked) is None:
        return life.link_endings or 0
    # Store format 1 kept only the times.
    return int(not any(parse_time(each.created) < at and each.outlasts(at) for each in lives))


def _lifetimes(reader: Reader, person: str) -> list[_Lifetime]:
    sql = "SELECT body, expires, revoked, link_endings FROM tokens WHERE body LIKE ?"
    rows = (
        (decoder(Token).decode(body), ends) for body, *ends in reader.rows(sql, ('%"person":%',))
    )
    return [_Lifetime(token.created, *ends) for token, ends in rows if token.person == person]


def _end_links_if_last(session: Session, token: Token) -> None:
    if token.person is not None:
        is_last = not any(
            _is_active(life, session.now) for life in _lifetimes(session.tx, token.person)
        )
        sql = "UPDATE tokens SET link_endings = coalesce(link_endings, 0) + ? WHERE id = ?"
        session.tx.run(sql, (int(is_last), token.id))


def _read(row: Row, now: int) -> Token:
    body, expires, revoked = row
    token: Token = decoder(Token).decode(body)
    token.expires = None if expires is None else format_time(expires)
    if revoked is not None:
        token.state = "revoked"
    elif expires is not None and expires <= now:
        token.state = "expired"
    return token


def _named(session: Session, given: str) -> tuple[Token, int | None]:
    session.read_clock()
    # Only the id is ever repeated in a message, even when the whole token was given.
    token_id = given.strip().removeprefix(_PREFIX).partition("_")[0][:16]
    row = _by_id(session.tx, token_id)
    if row is None:
        raise InvalidValueError(
            f"There is no token {quote(token_id)}. `rightofway token list` shows their ids."
        )
    return _read(row, session.now), row[1]


def _by_id(reader: Reader, token_id: str) -> Row | None:
    is_possible = token_id.isascii() and token_id.isalnum()
    return reader.row(f"{_SELECT} WHERE id = ?", (token_id,)) if is_possible else None


def _log(session: Session, event: str, token: Token | None, by: str | None) -> None:
    session.log("token", _SUBJECT, {"event": event, "token": token, "by": by})
