"""What an erasure sees: every place that holds a copy of the values."""

from __future__ import annotations

from typing import NamedTuple

from rightofway.state.tickets import Ticket


class Traces(NamedTuple):
    is_known: bool
    entries: list[int]
    own: list[Ticket]
    # Requests about something else, whose decisions quoted these.
    quoting: list[Ticket]
    # Requests about something else, under a key that one of these had.
    reused: list[Ticket]
