"""Group commit: several requests in one transaction, so that they share one sync to disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from rightofway.engine.session import Overdue, Session
from rightofway.protocol.decisions import AbortRequest, Decision
from rightofway.store.base import WHOLE_WORLD
from rightofway.values.errors import InvalidValueError, StoreError

if TYPE_CHECKING:
    from rightofway.engine.core import Engine

Work = Callable[[Session], Decision]
Outcome = Decision | Exception


class _Failed(Exception):  # noqa: N818 - a signal to `commit`, not a fault
    """The group was rolled back, because of one of the requests at these places in it."""

    def __init__(self, places: Iterable[int]) -> None:
        self.places = places


def commit(engine: Engine, works: Sequence[Work]) -> list[Outcome]:
    """Runs each work in order, in as few transactions as it can.

    When one raises, its group is rolled back and run again, with that one in a transaction of its
    own. Failures are rare, so that costs less than a savepoint around every request would.
    """
    outcomes: list[Outcome] = []
    alone: set[int] = set()
    while (start := len(outcomes)) < len(works):
        stop = min((place for place in alone if place >= start), default=len(works))
        group = works[start : max(stop, start + 1)]
        try:
            outcomes += _together(engine, group) if group[1:] else [engine.transact(group[0])]
        except _Failed as failed:
            alone.update(start + place for place in failed.places)
        except Exception as error:
            # If the store itself is out of reach, each of the rest would wait as long again.
            is_first_of_its_kind = start in alone and not isinstance(
                outcomes[-1] if outcomes else None, StoreError
            )
            is_general = isinstance(error, StoreError) and not is_first_of_its_kind
            outcomes += [error] * (len(works) - start if is_general else len(group))
    return outcomes


def _together(engine: Engine, works: Sequence[Work]) -> list[Decision]:
    """The decisions of as many of the first as could share a commit."""

    def run_all(outer: Session) -> list[Decision]:
        tx = outer.tx
        if outer.read_clock() is not None:
            raise Overdue
        decisions: list[Decision] = []
        try:
            # A deadline may be one that this group set, so the group ends there and is kept.
            with suppress(Overdue):
                for work in works:
                    session = Session(engine, tx)
                    decisions.append(work(session))
                    outer.notified |= session.notified
                    if session.drafts:
                        tx.append(session.drafts)
            # A back end may queue its writes. They must fail here, where that can be traced.
            tx.row("SELECT 1")
        except (InvalidValueError, AbortRequest) as error:
            raise _Failed([len(decisions)]) from error
        except Exception as error:
            raise _Failed(range(len(works))) from error
        return decisions

    # Locks must be taken in order, and a request's are not all known until it runs.
    return engine.transact(run_all, [WHOLE_WORLD])
