"""Turning the conflicts in a log into test cases."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import groupby, islice
from typing import Any, NamedTuple

from rightofway.audit.search import Shown, is_conflict, is_filing, resources_of, view
from rightofway.engine.core import Engine
from rightofway.engine.router import restored
from rightofway.engine.simulation import Simulation
from rightofway.store import log
from rightofway.values.times import format_duration, parse_time
from rightofway.workbench.cases import matches

MOST_ENTRIES = 200


class Made(NamedTuple):
    name: str
    resource: str
    # None if its requests alone, under the active policy, do not end as they did.
    steps: list[dict[str, Any]] | None


def cases(engine: Engine, found: Iterable[Shown]) -> Iterator[Made]:
    """One case for each resource that has a conflict among these entries."""
    seen: set[str] = set()
    for shown in filter(is_conflict, found):
        own = resources_of(shown)
        if own and own[0] not in seen:
            rivals = shown.get("decision", {}).get("rivals", ())
            resources = {*own, *(rival["resource"] for rival in rivals if "resource" in rival)}
            seen |= resources
            name = f"{own[0]}: {shown['rule']} (entry {shown['seq']})"
            yield Made(name, own[0], _steps(engine, resources))


def _steps(engine: Engine, resources: set[str]) -> list[dict[str, Any]] | None:
    streams = (log.stream(engine.store, subject=resource) for resource in sorted(resources))
    ordered = groupby(merge(*streams, key=lambda entry: entry.seq), lambda entry: entry.seq)
    history = [
        restored(engine.store, view(next(same))) for _, same in islice(ordered, MOST_ENTRIES + 1)
    ]
    if not 0 < len(history) <= MOST_ENTRIES:
        return None
    steps, clock = [], parse_time(history[0]["time"])
    for shown in history:
        if (step := _step(shown)) is not None:
            now = parse_time(shown["time"])
            steps.append({"after": format_duration(now - clock), **step} if now > clock else step)
            clock = now
    with Simulation(engine.policy) as simulation:
        for step in steps:
            sent = {name: value for name, value in step.items() if name != "expect"}
            if not matches(step["expect"], simulation.submit(sent).to_dict()):
                return None
    return steps or None


def _step(shown: Shown) -> dict[str, Any] | None:
    """The entry's request or, where a rival displaced it, a check that it lost."""
    expect = {"status": shown.get("outcome"), "rule": shown.get("rule")}
    if shown["type"] == "displaced":
        caller = "agent" if "agent" in shown else "person"
        return {"op": "status", caller: shown[caller], "id": shown["id"], "expect": expect}
    if "request" not in shown or shown["type"] == "erase":
        return None
    # Review ids belong to one store. A key that the engine chose is spelt out, for later steps.
    request = {name: value for name, value in shown["request"].items() if name != "review"}
    if is_filing(shown) and "key" in shown:
        request["key"] = shown["key"]
    return {**request, "expect": expect}
