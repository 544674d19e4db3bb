"""Precedents: the established choice for a topic, from the policy or from a finished proposal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rightofway.books.marks import PRECEDENT, Marks, load_known
from rightofway.policy.model import Policy
from rightofway.store.base import Reader
from rightofway.values.plain import decode, to_json


def _outwards(topic: str) -> list[str]:
    parts = topic.split("/")
    return ["/".join(parts[:length]) for length in range(len(parts), 0, -1)]


def load(reader: Reader, policy: Policy, topic: str) -> str | None:
    """The choice of the closest precedent."""
    known = load_known(reader, [f"topic:{each}" for each in _outwards(topic)])
    finished = {
        resource.removeprefix("topic:"): decode(detail)
        for resource, marks in known.items()
        if (detail := marks.detail(PRECEDENT)) is not None
    }
    return closest(policy, topic, finished)


def closest(policy: Policy, topic: str, finished: Mapping[str, Any]) -> str | None:
    """`finished` has each topic's last finished choice, and the written one that it replaced."""
    for each in _outwards(topic):
        written = policy.precedents.get(each)
        choice, replaced = finished.get(each, (None, None))
        # A precedent that was written into the policy since is the later word.
        if choice is not None and written in (None, replaced):
            return str(choice)
        if written is not None:
            return written
    return None


def establish(marks: Marks, policy: Policy, topic: str, choice: str) -> None:
    marks.put(PRECEDENT, 1, to_json([choice, policy.precedents.get(topic)]))
