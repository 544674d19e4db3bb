"""Whether a plain call's result may be headed for `async with`, which must not stop its loop."""

from __future__ import annotations

import dis
import inspect
import sys
from functools import lru_cache
from types import CodeType, FrameType
from typing import Literal

_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def use_of_result(caller: FrameType) -> Literal["sync", "async with", "either"]:
    """`caller` is making the call. Only a coroutine that keeps the result can do `either`."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or asyncio._get_running_loop() is None:
        return "sync"
    while True:
        then = _next_instruction(caller.f_code, caller.f_lasti)
        if caller.f_code.co_flags & _ASYNC:
            if then == "BEFORE_ASYNC_WITH":
                return "async with"
            return "sync" if then == "POP_TOP" else "either"
        if then != "RETURN_VALUE" or caller.f_back is None:
            return "sync"
        caller = caller.f_back


@lru_cache(maxsize=256)
def _next_instruction(code: CodeType, offset: int) -> str:
    return next((each.opname for each in dis.get_instructions(code) if each.offset > offset), "")
