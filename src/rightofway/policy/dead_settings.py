"""Agents, kinds and queues whose settings no request can reach."""

from __future__ import annotations

from collections.abc import Iterator

from rightofway.policy.queues import APPROVALS, INSTRUCTIONS, MANAGER, written_ladders
from rightofway.policy.slips import MOST_GLOBS, Slip, is_near
from rightofway.policy.spec import AgentSpec, PolicySpec
from rightofway.values import names
from rightofway.values.text import quote

HIDDEN_AGENT = "hidden_agent"
GLOB_KIND = "glob_kind"
UNUSED_QUEUE = "unused_queue"
CODES = (HIDDEN_AGENT, GLOB_KIND, UNUSED_QUEUE)
_BUILT_IN = (APPROVALS, INSTRUCTIONS, MANAGER)


def find(spec: PolicySpec) -> list[Slip]:
    return [*hidden_agents(spec), *_glob_kinds(spec), *unused_queues(spec)]


def hidden_agents(spec: PolicySpec) -> Iterator[Slip]:
    earlier: dict[str, AgentSpec] = {}
    for name, written in (spec.scope.agents or {}).items():
        own = AgentSpec(role=written) if isinstance(written, str) else written
        glob = next((glob for glob in earlier if _covers(glob, name)), None)
        if glob is not None and earlier[glob] != own:
            yield Slip(
                HIDDEN_AGENT,
                ("scope", "agents", name),
                f"Its role and mode never apply, since {quote(glob)} matches first. Move it above "
                "that entry, or remove it.",
                # A glob may have been put on top to have everything confirmed for a while.
                is_certain=earlier[glob].mode != "confirm" or own.mode == "confirm",
            )
        if names.is_glob(name) and len(earlier) < MOST_GLOBS:
            earlier[name] = own


def _covers(glob: str, name: str) -> bool:
    """Whether `glob` matches all that `name` does. A `?` cannot stand for a `*`."""
    return not ("?" in glob and "*" in name) and names.matches(name, glob)


def _glob_kinds(spec: PolicySpec) -> Iterator[Slip]:
    for name in spec.scope.kinds:
        if name != "*" and names.is_glob(name):
            yield Slip(
                GLOB_KIND,
                ("scope", "resources", name),
                "Its settings never apply, since a kind's name is not a glob. List each kind by "
                'name, or write "*" for all that are not listed.',
            )


def unused_queues(spec: PolicySpec) -> Iterator[Slip]:
    written = spec.escalation.queues or {}
    used = {rung.queue for _, ladder in written_ladders(spec) for rung in ladder}
    used |= {rule.queue for rule in spec.scope.rules}
    used |= {queue.on_timeout for queue in written.values()}
    for name in written:
        if name not in used and name not in _BUILT_IN:
            meant = next((each for each in _BUILT_IN if is_near(name, each)), None)
            cure = f"If you meant {quote(meant)}, rename it. Otherwise name" if meant else "Name"
            yield Slip(
                UNUSED_QUEUE,
                ("escalation", "queues", name),
                f"No review goes to this queue, so its settings never apply. {cure} it in a rule, "
                "a rung or an `on_timeout`, or remove it.",
                is_certain=meant is not None,
            )
