"""A request's fate: whether it is decided, or taken back by a caller who has stopped waiting."""

from __future__ import annotations

from contextvars import ContextVar


class Fate(dict[str, bool]):
    """The first to call `begin` or `cancel` wins. Neither takes a lock that a signal could leak."""

    def begin(self) -> bool:
        return self.setdefault("runs", True)

    def cancel(self) -> bool:
        return not self.setdefault("runs", False)

    @property
    def is_cancelled(self) -> bool:
        return not self.get("runs", True)


# The fate of the request that this thread is sending for a task.
TASK_FATE: ContextVar[Fate | None] = ContextVar("rightofway_fate", default=None)
