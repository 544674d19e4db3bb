"""Knowing that a `with` block is over, even when its `__exit__` never ran.

A signal can raise just after `__enter__` or on the first instruction of `__exit__`, where no `try`
reaches. But the statement holds the `__exit__` that it looked up for exactly as long as it runs.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

_LOOKED_UP = "looked_up_exit"


class _Ending:
    def __init__(self, method: Callable[..., Any]) -> None:
        self._method = method

    def __get__(self, manager: object, kind: type | None = None) -> Callable[..., Any]:
        if manager is None:
            return self._method
        bound = partial(self._method, manager)
        vars(manager)[_LOOKED_UP] = weakref.ref(bound)
        return bound


def ending(method: Method) -> Method:
    """Goes on the `__exit__` and `__aexit__` of a manager that calls `watch`."""
    return cast(Method, _Ending(method))


def watch(manager: object, *, is_async: bool = False) -> Callable[[], bool]:
    """Call it on entering. It returns a test of whether the block can still end by itself."""
    statement = vars(manager).pop(_LOOKED_UP, None)
    if statement is None or statement() is None:
        # An `ExitStack` has no statement, and holds the manager instead.
        owner = weakref.ref(manager)
        return lambda: owner() is not None
    if not is_async:
        return lambda: statement() is not None
    import asyncio

    loop = asyncio.get_running_loop()
    return lambda: statement() is not None and not loop.is_closed()
