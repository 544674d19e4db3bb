"""The requests that hooks send for one holder in one checkout."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from rightofway.api import stores
from rightofway.integrations.hooks.places import EVERYTHING, Tree
from rightofway.protocol.acts import DEFAULT_TTL
from rightofway.protocol.claims import MOST_PATTERNS, MOST_RESOURCES
from rightofway.protocol.decisions import Decision
from rightofway.state import holdings
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import MINUTE, SECOND, parse_time

# A claim is renewed once it is this old, so that most calls write nothing for the other files.
_RENEWED_AFTER = MINUTE
Held = dict[str, Any]


class HookClient:
    """An open store, and who is asking."""

    def __init__(self, tree: Tree, caller: dict[str, str] | None = None) -> None:
        """With no `caller` it only reads, as an admin: whoever can open the store can read it."""
        self.engine = stores.open_engine(tree.site)
        self.caller = caller or {"person": self.engine.policy.default_reader() or "pre-commit"}

    def close(self) -> None:
        self.engine.close()

    def send(self, op: str, **fields: object) -> Decision:
        return self.engine.submit({"op": op, **self.caller, **fields})

    def claims(self, **filters: object) -> Iterator[Held]:
        cursor: int | None = 0
        while cursor is not None:
            page = self.send("claims", cursor=cursor, **filters)
            if page.refused:
                raise InvalidValueError(f"{page.message} {page.next}")
            yield from page.claims or ()
            cursor = page.cursor

    def is_own(self, held: Held) -> bool:
        return all(held.get(field) == value for field, value in self.caller.items())

    def holding(self, tree: Tree, names: Iterable[str]) -> list[Held]:
        """The claims in a checkout that collide with these paths or patterns."""
        live = list(self.claims(resources=[f"file:{EVERYTHING}"], worktree=tree.worktree))
        policy = self.engine.policy
        wanted = (policy.canonical_name(f"file:{name}") for name in names)
        pairs = holdings.colliding_pairs(policy, wanted, {held["resource"] for held in live})
        met = {resource for _, resource in pairs}
        return [held for held in live if held["resource"] in met]

    def claim_if_ruled(self, resources: list[str], **fields: object) -> Iterator[Decision]:
        """Claims only what a hard rule stops, so that it is logged and can be approved."""
        if not self.engine.policy.rules:
            return
        rules = {"rule_error", *(rule.spec.id for rule in self.engine.policy.rules)}
        for start in range(0, len(resources), MOST_PATTERNS):
            some = resources[start : start + MOST_PATTERNS]
            if self.send("claim", resources=some, dry_run=True, **fields).rule in rules:
                yield self.send("claim", resources=some, **fields)

    def renew(self) -> list[Decision]:
        """Keeps a working agent's claims alive, and fetches what other worktrees have taken since.

        Only the earlier of two holders has news to fetch: the later was told when it claimed.
        """
        own = [held for held in self.claims(own=True) if "worktree" in held]
        if not own:
            return []
        due = int(time.time() * SECOND) + DEFAULT_TTL - _RENEWED_AFTER
        twins: dict[str, list[Held]] = {}
        for other in chain.from_iterable(self.claims(resources=some) for some in _batches(own)):
            twins.setdefault(other["resource"], []).append(other)
        stale: dict[tuple[str, str | None], list[Held]] = {}
        for held in own:
            later = (t for t in twins.get(held["resource"], ()) if t["token"] > held["token"])
            if parse_time(held["expires"]) < max([due, *(parse_time(t["expires"]) for t in later)]):
                stale.setdefault((held["worktree"], held.get("parent")), []).append(held)
        return [
            self.send("claim", resources=some, worktree=worktree, parent=parent, renew=True)
            for (worktree, parent), group in stale.items()
            for some in _batches(group)
        ]

    def release(self, *, subagents: bool) -> None:
        if subagents:
            self.send("release")
            return
        for some in _batches(list(self.claims(own=True))):
            self.send("release", resources=some)


def _batches(claims: list[Held]) -> Iterator[list[str]]:
    for start in range(0, len(claims), MOST_RESOURCES):
        yield [held["resource"] for held in claims[start : start + MOST_RESOURCES]]
