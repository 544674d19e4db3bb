"""The store's clock, for code outside a request. Every deadline and expiry is measured by it."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rightofway.engine.core import Engine
    from rightofway.engine.session import Session


class ClockStepped(Exception):  # noqa: N818 - a signal to the engine, not a fault
    """The clock has stepped. Follow it in a transaction of its own, and start again."""


def now(engine: Engine) -> int:
    """It brings `engine.policy` up to date, and applies no deadline. Not inside a transaction."""

    def read(session: Session) -> int:
        session.read_clock()
        return session.now

    return engine.transact(read)
