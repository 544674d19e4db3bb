"""Feeds: the secret links under which a server offers a resource's bookings as iCalendar."""

from __future__ import annotations

import os

from rightofway.access.links import check_address
from rightofway.access.tokens import digest
from rightofway.engine.core import Engine
from rightofway.engine.session import Session
from rightofway.store.base import KEY
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import quote

PATH = "/calendar/{secret}.ics"
_LOCKS = [(KEY, "feeds")]


class Feeds:
    """A store's calendar feeds. Each change is logged, and no secret is stored."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def create(self, resource: str, *, person: str, address: str = "") -> str:
        """Makes a link to a resource's bookings, and returns it. It is never shown again.

        Whoever holds the link reads them as `person`, while the policy knows that person.
        `address` is where the server is reached. Without it, the link is only a path.
        """
        address, secret = address and check_address(address), os.urandom(32).hex()

        def work(session: Session) -> None:
            name = _checked(session, resource, person)
            if session.policy.kind_of(name) is None:
                raise InvalidValueError(f"The policy's scope.resources does not cover {name}.")
            sql = "INSERT INTO calendar_feeds (digest, resource, person) VALUES (?, ?, ?)"
            session.tx.run(sql, (digest(secret), name, person))
            _log(session, "created", name, person)

        self._engine.transact(work, _LOCKS)
        return address + PATH.format(secret=secret)

    def revoke(self, resource: str, *, person: str) -> int:
        """Ends every link to a resource's bookings, and returns how many there were."""

        def work(session: Session) -> int:
            name, where = _checked(session, resource, person), "calendar_feeds WHERE resource = ?"
            count = len(session.tx.rows(f"SELECT 1 FROM {where}", (name,)))
            session.tx.run(f"DELETE FROM {where}", (name,))
            _log(session, "revoked", name, person)
            return count

        return self._engine.transact(work, _LOCKS)


def find(engine: Engine, secret: str) -> tuple[str, str] | None:
    """The resource and the person of a link. A guess takes no write lock."""
    with engine.store.reading() as reader:
        sql = "SELECT resource, person FROM calendar_feeds WHERE digest = ?"
        row = reader.row(sql, (digest(secret),))
    return None if row is None else (row[0], row[1])


def _checked(session: Session, resource: str, person: str) -> str:
    """Returns the resource's canonical name, if the person may change its links."""
    session.read_clock()
    names.check_resource("resource", resource)
    names.check_name("person", person)
    caller = session.policy.identify(None, person)
    if caller is None or caller.is_viewer:
        raise InvalidValueError(f"{quote(person)} is no approver or admin in scope.people.")
    return session.policy.canonical_name(resource)


def _log(session: Session, event: str, resource: str, person: str) -> None:
    session.log("feed", "feeds", {"event": event, "resource": resource, "by": person})
