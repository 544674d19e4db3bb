"""A policy with no store, for a caller that holds all the contenders itself."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any

from rightofway.api import held, locate
from rightofway.api.merges import Merged, merge
from rightofway.api.rulings import Ruling, decide
from rightofway.policy.model import Policy


class Rules:
    """A loaded policy. It remembers nothing, so it answers as a new, empty store would."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.version = policy.version

    def decide(self, contenders: Iterable[Mapping[str, Any]], **shared: Any) -> Ruling:
        """Ranks rivals on the ladder. The order in which they are given does not matter.

        Each is written like an `act`, `defer` or `propose` request, of which only the caller is
        needed. `shared` fields, such as `resource` or `topic`, apply to all of them.
        """
        return decide(self.policy, contenders, shared)

    def merge(
        self, kind: str, base: Mapping[str, Any], updates: Iterable[Mapping[str, Any]]
    ) -> Merged:
        """Merges updates that all read the values in `base`, by the kind's `merge.records`.

        Each is written like an `update` request, of which only the caller and `set` are needed.
        `kind` may be a whole resource, such as "customer:42", where owners or rules need its name.
        Raises `InvalidValueError` for a value that its field's strategy cannot merge.
        """
        return merge(self.policy, kind, base, updates)


def load_policy(path: str | PathLike[str] | None = None) -> Rules:
    """Raises `PolicyError`, with the line and the cure for each fault."""
    return Rules(held.load(locate.find_policy(path)))
