"""The policies that a store has held, and which was active at any entry."""

from __future__ import annotations

from bisect import bisect_right
from functools import lru_cache, partial

from rightofway.audit.search import body_of
from rightofway.engine import adoption
from rightofway.policy.model import Policy
from rightofway.store import log
from rightofway.store.base import Store
from rightofway.values.errors import StoreError


class Versions:
    def __init__(self, store: Store) -> None:
        adoptions = [e for e in log.stream(store, subject="policy") if e.type == "policy"]
        if not adoptions:
            raise StoreError("The log names no policy. Run `rightofway log verify`.")
        self.began = adoptions[0].at
        self._seqs = [entry.seq for entry in adoptions]
        self._adoptions = [body_of(entry) for entry in adoptions]
        self._load = lru_cache(maxsize=16)(partial(adoption.at_revision, store))

    def _adoption(self, seq: int) -> dict[str, object]:
        return self._adoptions[max(bisect_right(self._seqs, seq) - 1, 0)]

    def at(self, seq: int) -> Policy:
        return self._load(self._adoption(seq)["revision"])

    def approval(self, seq: int) -> dict[str, object]:
        """Who approved the version that was active at an entry, when and why."""
        adopted = self._adoption(seq)
        return {name: adopted[name] for name in ("approved_by", "date", "reason")}

    def deciding(self, end: int) -> list[Policy]:
        """The last two that decided anything up to the entry `end`, or else the first of all."""
        spans = zip(self._seqs, [*self._seqs[1:], end + 1], strict=True)
        used = [seq for seq, following in spans if min(following, end + 1) > seq + 1]
        return [self.at(seq) for seq in used[-2:] or self._seqs[:1]]
