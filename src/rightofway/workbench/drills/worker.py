"""One process of a drill. Each line that it reads names a store, the time there, and a request."""

from __future__ import annotations

import sys

from rightofway.engine import activation
from rightofway.engine.core import Engine
from rightofway.store import open_store
from rightofway.values.json_values import decode, encode


def main() -> None:
    engines: dict[str, Engine] = {}
    for line in sys.stdin.buffer:
        location, now, request = decode(line)
        if location not in engines:
            store = open_store(location)
            engines[location] = Engine(store, activation.current(store))
        engine = engines[location]
        engine.store.simulated_now = now
        # With no request, it only opens the store, so that a race starts level.
        sys.stdout.buffer.write(encode(request and engine.submit(request)) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
