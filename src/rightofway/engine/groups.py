"""Group commit: several requests in one transaction, so that they share one sync to disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from rightofway.engine.session import Overdue, Session
from rightofway.protocol.decisions import AbortRequest, Decision
from rightofway.store.base import Transaction
from rightofway.values.errors import InvalidValueError, StoreError

Work = Callable[[Session], Decision]


class _GroupFailed(Exception):  # noqa: N818 - a signal to `commit`, not a fault
    """The group was rolled back, because of one of the requests at these places in it."""

    def __init__(self, places: Iterable[int]) -> None:
        self.places = places


def commit(
    works: Sequence[Work],
    commit_one: Callable[[Work], Decision],
    commit_together: Callable[[Sequence[Work]], list[Decision]],
) -> list[Decision | Exception]:
    """Runs each work in order, in as few transactions as it can.

    When a work raises, its group is rolled back and run again, with that work in a transaction of
    its own. Failures are rare, so that costs less than a savepoint around every request would.
    """
    outcomes: list[Decision | Exception] = []
    suspects: set[int] = set()
    while (start := len(outcomes)) < len(works):
        stop = min((place for place in suspects if place >= start), default=len(works))
        group = works[start : max(stop, start + 1)]
        try:
            outcomes += commit_together(group) if len(group) > 1 else [commit_one(group[0])]
        except _GroupFailed as failed:
            suspects.update(start + place for place in failed.places)
        except Exception as error:
            # A store error is one work's own only if that work was a suspect and the work before
            # it had none. Otherwise the store is out of reach, and the rest would wait in vain.
            follows_store_error = bool(outcomes) and isinstance(outcomes[-1], StoreError)
            fails_all = isinstance(error, StoreError) and (
                start not in suspects or follows_store_error
            )
            outcomes += [error] * (len(works) - start if fails_all else len(group))
    return outcomes


def run_all(
    works: Sequence[Work], new_session: Callable[[Transaction], Session], outer: Session
) -> list[Decision]:
    """Runs the works in `outer`'s transaction, up to the first that finds a deadline overdue."""
    tx = outer.tx
    if outer.read_clock() is not None:
        raise Overdue
    decisions: list[Decision] = []
    try:
        # The deadline may be one that this group set, so the group ends there and is kept.
        with suppress(Overdue):
            for work in works:
                session = new_session(tx)
                decisions.append(work(session))
                outer.notified |= session.notified
                if session.drafts:
                    tx.append(session.drafts)
        # A back end may queue its writes. They must fail here, where the failure can be traced.
        tx.row("SELECT 1")
    except (InvalidValueError, AbortRequest) as error:
        raise _GroupFailed([len(decisions)]) from error
    except Exception as error:
        raise _GroupFailed(range(len(works))) from error
    return decisions
