"""A LangGraph store whose writes to chosen namespaces compete as beliefs, under the policy."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Self

from rightofway.api.handles import Agent
from rightofway.api.plans import Plan, RunFunction, run, run_async
from rightofway.api.refusals import refusal
from rightofway.api.requests import parts_of
from rightofway.integrations.namespaces import Namespace, Namespaces
from rightofway.protocol.decisions import BeliefSource, Decision
from rightofway.protocol.memory import canonical_name
from rightofway.protocol.views import BeliefDecision, Recall
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError, needing
from rightofway.values.json_values import same, to_json_value
from rightofway.values.times import SECOND, parse_time

with needing("langgraph", "rightofway.integrations.langgraph", ImportError):
    from langgraph.config import get_config
    from langgraph.store.base import BaseStore, GetOp, Op, PutOp, Result, SearchOp

# Slot -> the write that gives the inner store the slot's value, and the id of the belief behind it.
Winners = dict[str, tuple[PutOp, str | None]]


class RefereedStore(BaseStore):
    """Wraps a LangGraph store, so that only the values that win reach it.

    The beliefs are the record, and the inner store is a copy that is brought up to date at each
    write and before each read. So it follows approvals, expiry and changes of policy too.

    Args:
        store: The store that keeps the items and searches them.
        agent: Who reads and writes, unless `nodes` names someone else.
        namespaces: The namespace prefixes to referee, such as `("users", "{subject}")`. A mapping
            also gives the text that each one's slots begin with.
        nodes: Who writes from each node of a graph, by the node's name.
        on_decision: Is given the decision on each refereed write, since `put` returns nothing.
    """

    supports_ttl = True

    def __init__(
        self,
        store: BaseStore,
        agent: Agent,
        namespaces: Sequence[Namespace] | Mapping[Namespace, str],
        *,
        nodes: Mapping[str, Agent] | None = None,
        on_decision: Callable[[BeliefDecision], object] | None = None,
    ) -> None:
        self.inner, self.ttl_config = store, store.ttl_config
        self._agent, self._nodes, self._relayed = agent, dict(nodes or {}), False
        self._namespaces = Namespaces(namespaces)
        self._on_decision = on_decision
        # The id of each write that waits for a review, and its subject.
        self._pending: dict[str, str] = {}

    def as_writer(self, agent: Agent, *, relayed: bool = False) -> Self:
        """The same store, written by someone else. `relayed` marks its writes as hearsay."""
        other = copy.copy(self)
        other._agent, other._nodes, other._relayed = agent, {}, relayed
        return other

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Runs the reads and then the writes. It raises `Refused` if the policy denies a write."""
        return run(self._call(is_async=False).batch(list(ops)), parts_of(self._agent)[0])

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        """The async form of `batch`."""
        return await run_async(self._call(is_async=True).batch(list(ops)), parts_of(self._agent)[0])

    def refresh(self, subject: str) -> None:
        """Brings a subject's items up to date, for code that reads the inner store itself."""
        run(self._call(is_async=False).mirror(canonical_name(subject)), parts_of(self._agent)[0])

    async def arefresh(self, subject: str) -> None:
        """The async form of `refresh`."""
        await run_async(
            self._call(is_async=True).mirror(canonical_name(subject)), parts_of(self._agent)[0]
        )

    def erase(self, subject: str, *, admin: Agent) -> None:
        """Erases a subject's beliefs and all items in its namespaces, or raises `Refused`."""
        run(self.as_writer(admin)._call(is_async=False).erase(subject), parts_of(admin)[0])

    async def aerase(self, subject: str, *, admin: Agent) -> None:
        """The async form of `erase`."""
        plan = self.as_writer(admin)._call(is_async=True).erase(subject)
        await run_async(plan, parts_of(admin)[0])

    def _call(self, *, is_async: bool) -> _Call:
        named = (name for name in (self._nodes and _running_nodes()) if name in self._nodes)
        agent = self._nodes.get(next(named, ""), self._agent)
        return _Call(self, agent.aio if is_async else agent, is_async)


def _running_nodes() -> list[str]:
    """The running node, after the nodes whose subgraphs it is in."""
    try:
        metadata = get_config().get("metadata", {})
    except RuntimeError:
        # No graph is running.
        return []
    steps = str(metadata.get("langgraph_checkpoint_ns", "")).split("|")
    return [step.partition(":")[0] for step in steps if not step.isdigit()]


class _Call(NamedTuple):
    """The plans of one call to the store, by one handle."""

    store: RefereedStore
    handle: Any
    is_async: bool

    def inner(self, ops: Sequence[Op]) -> Plan[list[Any]]:
        if not ops:
            return []
        batch = self.store.inner.abatch if self.is_async else self.store.inner.batch
        results: list[Any] = yield RunFunction(lambda: batch(ops))
        return results

    def batch(self, ops: list[Op]) -> Plan[list[Result]]:
        store, refereed, plain = self.store, [], []
        for op in (op for op in ops if isinstance(op, PutOp)):
            if store._namespaces.covers(op.namespace):
                refereed.append((op, *store._namespaces.slot_of(op.namespace, op.key)))
            elif op.ttl is not None and not store.inner.supports_ttl:
                raise NotImplementedError(f"{type(store.inner).__name__} does not support `ttl`.")
            else:
                plain.append(op)
        found = iter((yield from self.read([op for op in ops if not isinstance(op, PutOp)])))
        yield from self.inner(plain)
        denied = []
        for op, subject, slot in refereed:
            decision = yield from self.write(op, subject, slot)
            if decision.status in ("denied", "error"):
                denied.append(decision)
        if denied:
            raise refusal(denied[0])
        return [None if isinstance(op, PutOp) else next(found) for op in ops]

    def write(self, op: PutOp, subject: str, slot: str) -> Plan[Decision]:
        yield from self.check_slot(subject, slot)
        decision: BeliefDecision = yield RunFunction(
            lambda: self.handle.remember(
                subject,
                slot,
                None if op.value is None else dict(op.value),
                retract=op.value is None,
                relayed=self.store._relayed,
                ttl=None if op.ttl is None else timedelta(minutes=op.ttl),
                # The belief keeps `index`, since it may win later and in another process.
                params=None if op.index is None else {"index": op.index},
            )
        )
        if decision.status == "pending" and decision.id:
            self.store._pending[decision.id] = subject
        elif decision.status in ("done", "lost"):
            yield from self.mirror(subject, slot, written=decision.id)
        if self.store._on_decision is not None:
            self.store._on_decision(decision)
        return decision

    def check_slot(self, subject: str, slot: str) -> Plan[None]:
        """Refuses a slot of many values, which `recall` gives as a list of its sources' values."""
        answer: Recall = yield RunFunction(lambda: self.handle.recall(subject, slot, limit=1))
        sources = (answer.sources or {}).get(slot) or []
        if isinstance(answer.value, list) and not (sources and sources[0].value == answer.value):
            raise InvalidValueError(
                f"The slot {slot} holds `many` values, and an item is one. Make the slot `one` in "
                "the policy, or add and retract its values with `remember`."
            )

    def read(self, ops: list[Any]) -> Plan[list[Result]]:
        namespaces, current, is_wide = self.store._namespaces, set(), False
        for op in ops:
            if isinstance(op, GetOp):
                if namespaces.covers(op.namespace):
                    yield from self.mirror(*namespaces.slot_of(op.namespace, op.key))
                continue
            for prefix in _prefixes(op):
                current |= namespaces.subjects_under(prefix)
                is_wide = is_wide or namespaces.spans_subjects(prefix)
        for subject in sorted(current):
            yield from self.mirror(subject)
        if is_wide:
            yield from self.follow_reviews()
        # A search across subjects is run again until all that it finds has been checked.
        while True:
            results = yield from self.inner(ops)
            searches = (r for op, r in zip(ops, results, strict=True) if isinstance(op, SearchOp))
            hits = {namespaces.subject_of(item.namespace) for items in searches for item in items}
            has_changed = False
            for subject in sorted(each for each in hits - current if each is not None):
                has_changed |= yield from self.mirror(subject)
                current.add(subject)
            if not has_changed:
                return results

    def follow_reviews(self) -> Plan[None]:
        """Copies in this store's own writes that have been approved since."""
        for write_id, subject in list(self.store._pending.items()):
            decision = yield from self.submit({"op": "status", "id": write_id})
            if decision.status != "pending":
                yield from self.mirror(subject)
                if decision.status != "denied":
                    self.store._pending.pop(write_id, None)

    def submit(self, request: Mapping[str, Any]) -> Plan[Decision]:
        decision: Decision = yield RunFunction(lambda: self.handle.submit(request))
        return decision

    def winners(self, subject: str, slot: str | None) -> Plan[Winners]:
        answer: Recall = yield RunFunction(lambda: self.handle.recall(subject, slot, limit=1))
        # No belief can be stored in a slot that the policy lacks, or whose name is not valid.
        if answer.rule in ("no_merge_rule", "invalid_request"):
            return {}
        if answer.status != "ok":
            raise refusal(answer)
        values = answer.values or {} if slot is None else {slot: answer.value}
        return {
            name: (
                self.put_of(*item, values.get(name), sources),
                sources[0].id if sources else None,
            )
            for name, sources in (answer.sources or {}).items()
            if (item := self.store._namespaces.item_of(subject, name))
        }

    def put_of(
        self, namespace: Namespace, key: str, value: Any, sources: list[BeliefSource]
    ) -> PutOp:
        if not sources:
            return PutOp(namespace, key, None)
        source, minutes = sources[0], None
        if source.expires and self.store.inner.supports_ttl:
            minutes = (parse_time(source.expires) - parse_time(source.as_of)) / SECOND / 60
        item = _with_floats(value if isinstance(value, dict) else {"value": value})
        index = (source.params or {}).get("index")
        is_index = index is False or isinstance(index, list)
        return PutOp(namespace, key, item, index if is_index else None, minutes)

    def mirror(
        self, subject: str, slot: str | None = None, written: str | None = None
    ) -> Plan[bool]:
        """Gives the inner store the winning values, and says whether it had to change.

        Whoever writes to the inner store asks again afterwards. So if a slow writer puts back a
        value that has just been beaten, that same writer mends it, and no lock is needed.
        """
        winners, has_changed = (yield from self.winners(subject, slot)), False
        while True:
            gets = [GetOp(put.namespace, put.key, refresh_ttl=False) for put, _ in winners.values()]
            items = yield from self.inner(gets)
            stale = {
                name: put
                for (name, (put, belief)), item in zip(winners.items(), items, strict=True)
                if (written and belief == written) or not _holds(item, put)
            }
            if not stale:
                return has_changed
            yield from self.inner(list(stale.values()))
            before, winners = winners, (yield from self.winners(subject, slot))
            if winners == before:
                return True
            # A slot that has gone was erased meanwhile, and must not be left behind.
            erased = stale.keys() - winners.keys()
            yield from self.inner([stale[name]._replace(value=None) for name in erased])
            has_changed, written = True, None

    def erase(self, subject: str) -> Plan[None]:
        namespaces, spelt, subject = self.store._namespaces, subject, canonical_name(subject)
        prefixes = {*namespaces.prefixes_of(subject), *namespaces.prefixes_of(spelt)}
        if not prefixes:
            raise InvalidValueError(f"No namespace of this store belongs to {subject!r}.")
        decision = yield from self.submit({"op": "erase", "subject": subject})
        # Items from before the store was wrapped have no beliefs, and must go too.
        if decision.status != "ok" and decision.rule != "not_found":
            raise refusal(decision)
        for prefix in prefixes:
            others = 0
            while True:
                page = SearchOp(prefix, limit=limits.PAGE, offset=others, refresh_ttl=False)
                (items,) = yield from self.inner([page])
                if not items:
                    break
                # A store may match a prefix as text, and so find "adam" under "ada".
                own = [i for i in items if namespaces.subject_of(i.namespace) == subject]
                others += len(items) - len(own)
                yield from self.inner([PutOp(item.namespace, item.key, None) for item in own])


def _prefixes(op: Any) -> list[Namespace]:
    """The prefixes under which a search or a listing of namespaces looks."""
    if isinstance(op, SearchOp):
        return [tuple(op.namespace_prefix)]
    paths = [tuple(each.path) for each in op.match_conditions or () if each.match_type == "prefix"]
    return [path[: path.index("*")] if "*" in path else path for path in paths] or [()]


def _holds(item: Any, put: PutOp) -> bool:
    if item is None or put.value is None:
        return item is None and put.value is None
    try:
        return same(to_json_value(item.value), to_json_value(put.value))
    except InvalidValueError:
        # An item from before the store was wrapped need not be JSON.
        return False


def _with_floats(value: Any) -> Any:
    """Turns exact numbers back into floats, which are what LangGraph's stores can save."""
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_floats(item) for item in value]
    return float(value) if isinstance(value, Decimal) else value
