"""Telling from a log entry whether its request met a rival."""

from __future__ import annotations

from rightofway.audit.search import Shown, reviews_of


def merged_by(shown: Shown) -> list[str]:
    """The rules that settled those of an update's fields that met another writer's."""
    fields = shown.get("decision", {}).get("fields", {}).values() if "request" in shown else ()
    settled = (field["rule"] for field in fields if field["status"] in ("done", "lost"))
    return [rule for rule in settled if rule not in ("unopposed", "approved")]


def is_conflict(shown: Shown) -> bool:
    return bool(
        shown.get("against")
        or shown.get("outcome") == "lost"
        or merged_by(shown)
        or any(each["type"] == "tie" and each["event"] == "opened" for each in reviews_of(shown))
    )
