"""A sender that a program starts beside itself, and that briefly outlives it."""

from __future__ import annotations

import json
import sys
import threading
import time
from contextlib import closing

from rightofway.engine import activation, monitor
from rightofway.engine.core import Engine
from rightofway.notices.sender import LOOK_EVERY_SECONDS, Sender
from rightofway.store import open_store

_OUTLIVES_SECONDS = 10 * 60


def main() -> None:
    with closing(open_store(json.loads(sys.stdin.readline()), create=False)) as store:
        sender = Sender(Engine(store, activation.current(store)))
        dismissed = threading.Event()
        sending = threading.Thread(target=sender.run, args=(dismissed,))
        sending.start()
        sys.stdin.read()
        dismissed.set()
        sending.join()

        since, deadline = monitor.now(sender.engine), time.monotonic() + _OUTLIVES_SECONDS
        while sender.is_needed(since) and time.monotonic() < deadline:
            sender.look()
            time.sleep(LOOK_EVERY_SECONDS)
        sender.close()


if __name__ == "__main__":
    main()
