"""A queue's `notify` entries: `[PERSON=]ADDRESS`, where an address is a URL or `env:NAME`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from rightofway.policy.queues import Queue
from rightofway.values.errors import InvalidValueError
from rightofway.values.plain import digest

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*(?=://)")
_VARIABLE = re.compile(r"env: *([A-Za-z_][A-Za-z0-9_]*)")


@dataclass(frozen=True)
class Target:
    # What it is called in the store and in messages. It holds no secret.
    label: str
    address: str = field(repr=False)
    variable: str | None
    # The one person who reads it. Without one, it counts as shared.
    person: str | None

    def check(self) -> None:
        if self.variable is None and scheme_of(self.address) is None:
            raise InvalidValueError(
                "Write env:NAME or a URL, with PERSON= before it if only that person reads it."
            )


def scheme_of(address: str) -> str | None:
    found = _SCHEME.match(address)
    return found and found[0].lower()


def parse(entry: str) -> Target:
    person, equals, address = (part.strip() for part in entry.partition("="))
    if not equals or ":" in person:
        person, address = "", entry.strip()
    named = _VARIABLE.fullmatch(address)
    label = f"env:{named[1]}" if named else f"{scheme_of(address) or 'url'} {digest(address)[:8]}"
    if person and (named or scheme_of(address)):
        label = f"{person}={label}"
    return Target(label, address, named and named[1], person or None)


def of_queues(queues: Iterable[Queue]) -> dict[str, Target]:
    """By label, each once."""
    return {target.label: target for queue in queues for target in map(parse, queue.notify)}
