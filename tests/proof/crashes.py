"""Stops a process at a chosen step of its transactions: any statement, or either side of COMMIT."""

from contextlib import contextmanager

STEPS = ("lock", "head", "row", "rows", "run", "append")


class Crash(BaseException):
    """Not an `Exception`, since a process that dies handles nothing."""

    def __init__(self, step):
        self.step = step


@contextmanager
def crashing(store, at):
    """`at` is how many steps succeed first, or `before commit`, or `after commit`."""
    real, left = store.transaction, [at]

    def guarded(name, method):
        def step(*args, **named):
            left[0] -= 1
            if left[0] < 0:
                raise Crash(name)
            return method(*args, **named)

        return step

    @contextmanager
    def transaction(*args, **named):
        with real(*args, **named) as tx:
            if isinstance(at, int):
                for name in STEPS:
                    setattr(tx, name, guarded(name, getattr(tx, name)))
            yield tx
            if at == "before commit" or left[0] == 0:
                raise Crash("before commit")
        if at == "after commit":
            raise Crash(at)

    store.transaction = transaction
    try:
        yield
    finally:
        del store.transaction
