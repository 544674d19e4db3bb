"""The server's sender of notices."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rightofway.notices.sender import Sender


@asynccontextmanager
async def sending(sender: Sender) -> AsyncIterator[None]:
    """On threads of its own, so that no receiver can take one that a decision needs."""
    stop = threading.Event()
    thread = threading.Thread(
        target=sender.run, args=(stop,), name="rightofway-sender", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stop.set()
        await asyncio.to_thread(thread.join)
        await asyncio.to_thread(sender.close)
