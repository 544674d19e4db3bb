"""The history of modes, and which confirmed actions have earned `auto`."""

from __future__ import annotations

import msgspec

from rightofway.audit.explain import find
from rightofway.audit.search import Shown, Versions, reviews_of, view
from rightofway.engine.core import Engine
from rightofway.policy.model import Policy
from rightofway.policy.spec import AgentSpec
from rightofway.protocol.acts import ActRequest
from rightofway.store import log

STREAK = 20


class ModeChange(msgspec.Struct):
    time: str
    policy_version: int
    setting: str
    # None: it was not set, so a wider setting counted.
    old: str | None
    new: str | None
    approved_by: str | None
    reason: str | None


class Confirmed(msgspec.Struct):
    kind: str
    action: str
    approved: int = 0
    rejected: int = 0
    # Approvals since the last rejection, correction or reversal.
    streak: int = 0
    still_confirmed: bool = True
    earned_auto: bool = False


def _modes(policy: Policy) -> dict[str, str | None]:
    scope = policy.spec.scope
    modes: dict[str, str | None] = {"scope.mode": scope.mode}
    for name, agent in (scope.agents or {}).items():
        is_confirmed = isinstance(agent, AgentSpec) and agent.mode == "confirm"
        modes[f"scope.agents.{name}.mode"] = "confirm" if is_confirmed else None
    for name, kind in scope.kinds.items():
        modes[f"scope.resources.{name}.mode"] = kind.mode
        for action, spec in (kind.actions or {}).items():
            modes[f"scope.resources.{name}.actions.{action}.mode"] = spec.mode
    return modes


def mode_history(engine: Engine, versions: Versions) -> list[ModeChange]:
    changes: list[ModeChange] = []
    before: dict[str, str | None] = {}
    for shown in map(view, log.stream(engine.store, subject="policy")):
        after = _modes(versions.at(shown["seq"]))
        when = (shown["effective"], shown["policy_version"])
        why = (shown.get("approved_by"), shown.get("reason"))
        for setting in {**before, **after}:
            if (old := before.get(setting)) != (new := after.get(setting)):
                changes.append(ModeChange(*when, setting, old, new, *why))
        before = after
    return changes


class Confirmations:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._actions: dict[tuple[str, str], Confirmed] = {}
        self._latest: dict[tuple[str, str], Shown] = {}

    def add(self, transaction: list[Shown]) -> None:
        for shown in transaction:
            if shown["type"] in ("correct", "reverse") and shown.get("outcome") == "ok":
                self._break_streak(shown["id"])
            for review in reviews_of(shown):
                if review["rule"] == "confirm_mode" and review["event"] in ("approved", "rejected"):
                    key = (shown.get("resource", "").partition(":")[0], shown["action"])
                    tally = self._actions.setdefault(key, Confirmed(*key))
                    is_yes = review["event"] == "approved"
                    tally.approved += is_yes
                    tally.rejected += not is_yes
                    tally.streak = tally.streak + 1 if is_yes else 0
                    self._latest[key] = shown

    def _break_streak(self, request_id: str) -> None:
        if self._actions and (ticket := find(self._engine, request_id)) is not None:
            key = ((ticket.request.filed_under or "").partition(":")[0], ticket.request.name)
            if key in self._actions:
                self._actions[key].streak = 0

    def actions(self) -> list[Confirmed]:
        policy = self._engine.policy
        for key, tally in self._actions.items():
            # The mode depends only on who asks for what, so an act can stand for any op.
            latest = self._latest[key]
            resource = None if tally.action == "remember" else latest.get("resource")
            like_it = ActRequest(agent=latest["agent"], action=tally.action, resource=resource)
            caller = policy.identify(like_it.agent, None)
            by_mode = policy.terms(like_it).confirms
            tally.still_confirmed = caller is not None and (by_mode or caller.confirms)
            tally.earned_auto = tally.still_confirmed and tally.streak >= STREAK
        return [self._actions[key] for key in sorted(self._actions)]
