"""The three levels of urgency and of reversibility."""

from __future__ import annotations

from typing import Literal

Level = Literal["low", "medium", "high"]
LEVELS: tuple[Level, ...] = ("low", "medium", "high")


def level_of(value: bool | Level) -> Level:
    """Reads true as `high` and false as `low`."""
    if isinstance(value, bool):
        return "high" if value else "low"
    return value
