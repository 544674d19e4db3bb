"""A policy with no store, for a caller that holds all the contenders itself."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from rightofway.api import locate
from rightofway.api.rulings import Ruling, decide
from rightofway.policy import loading
from rightofway.policy.model import Policy


class Rules:
    """A loaded policy. It remembers nothing, so it cannot know what has begun or been paid."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.version = policy.version

    def decide(self, contenders: Iterable[Mapping[str, Any]], **shared: Any) -> Ruling:
        """Ranks rivals on the ladder. The order in which they are given does not matter.

        Each is written like an `act`, `defer` or `propose` request, of which only the caller is
        needed. `shared` fields, such as `resource` or `topic`, apply to all of them.
        """
        return decide(self.policy, contenders, shared)


def load_policy(path: str | PathLike[str] | None = None) -> Rules:
    """Raises `PolicyError`, with the line and the cure for each fault."""
    return Rules(loading.load(locate.find_policy(path)))
