"""The store's clock, for code outside a request. Every deadline and expiry is measured by it."""

from __future__ import annotations

from rightofway.engine.core import Engine
from rightofway.engine.session import Session


def now(engine: Engine) -> int:
    """Reads the store's time in microseconds. Call this outside any transaction.

    It brings `engine.policy` up to date, and applies no deadline.
    """

    def read(session: Session) -> int:
        session.read_clock()
        return session.now

    return engine.read(read)
