"""Group commit: several requests in one transaction, so that they share one sync to disk."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from rightofway.engine import lookahead
from rightofway.engine.jobs import Outcome, Task
from rightofway.engine.session import ClockStepped, Overdue, PolicyReplaced, Session
from rightofway.protocol.decisions import AbortRequest
from rightofway.store.base import OutOfOrder, RolledBackError
from rightofway.values.errors import InvalidValueError, StoreError


class _GroupFailed(Exception):  # noqa: N818 - a signal to `commit`, not a fault
    """The group was rolled back, because of one of the requests at these places in it."""

    def __init__(self, places: Iterable[int]) -> None:
        self.places = places


def commit(
    tasks: Sequence[Task], commit_together: Callable[[Sequence[Task]], Sequence[Outcome]]
) -> list[Outcome]:
    """Runs each task in order, in as few transactions as it can.

    When a task raises, its group is rolled back and run again, with that task in a transaction of
    its own. Failures are rare, so that costs less than a savepoint around every request would.
    """
    outcomes: list[Outcome] = []
    suspects: set[int] = set()
    while (start := len(outcomes)) < len(tasks):
        later = [place for place in suspects if place >= start]
        group = tasks[start : max(min(later), start + 1)] if later else tasks[start:]
        try:
            outcomes += commit_together(group)
        except _GroupFailed as failed:
            suspects.update(start + place for place in failed.places)
        except Exception as error:
            if isinstance(error, RolledBackError) and len(group) > 1:
                suspects.update(range(start, start + len(group)))
                continue
            # A store error is one task's own only if that task was a suspect and the task before
            # it had none. Otherwise the store is out of reach, and the rest would wait in vain.
            follows_store_error = bool(outcomes) and isinstance(outcomes[-1], StoreError)
            fails_all = isinstance(error, StoreError) and (
                start not in suspects or follows_store_error
            )
            outcomes += [error] * (len(tasks) - start if fails_all else len(group))
    return outcomes


def run(tasks: Sequence[Task], session: Session) -> list[Outcome]:
    """Runs the tasks in the session's transaction, up to the first deadline that they set off."""
    if len(tasks) == 1:
        lookahead.send(session, tasks)
        return [tasks[0].run(session)]
    outcomes: list[Outcome] = []
    try:
        session.share_among(len(tasks))
        lookahead.send(session, tasks)
        if session.read_clock() is not None:
            raise Overdue
        for task in tasks:
            if outcomes:
                if session.read_clock() is not None:
                    break
                # The tasks before this one may have changed some of what was read for it.
                lookahead.repeat(session, task)
            outcomes.append(task.run(session))
            session.append_entries()
    except (OutOfOrder, Overdue, PolicyReplaced, ClockStepped):
        raise
    except (InvalidValueError, AbortRequest) as error:
        raise _GroupFailed([len(outcomes)]) from error
    except Exception as error:
        raise _GroupFailed(range(len(tasks))) from error
    return outcomes
