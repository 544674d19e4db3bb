"""What the hooks ask of the engine: claims, the policy's rules, and entries in the log."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from rightofway.api import stores
from rightofway.integrations.hooks.places import EVERYTHING, Tree
from rightofway.integrations.hooks.refusals import Blocked
from rightofway.policy import modes
from rightofway.protocol.claims import MOST_PATTERNS, MOST_RESOURCES
from rightofway.protocol.decisions import FullDecision
from rightofway.state import holdings
from rightofway.values.errors import InvalidValueError

# The reason on the claim that an edit takes, which tells it from a claim that was asked for.
EDIT_REASON = "Editing it in this turn."
_HOLDERS_NAMED = 5
Held = dict[str, Any]


class HookClient:
    """An open store. A `caller` is the `agent` and `instance`, or the `person`, who is asking."""

    def __init__(self, tree: Tree) -> None:
        self.engine = stores.open_engine(tree.site)

    def close(self) -> None:
        self.engine.close()

    def send(self, op: str, caller: dict[str, str], **fields: object) -> FullDecision:
        return self.engine.submit({"op": op, **caller, **fields})

    def claim(self, caller: dict[str, str], resources: list[str], **fields: object) -> None:
        """Claims files for an edit, or raises `Blocked`."""
        _require(self.send("claim", caller, resources=resources, reason=EDIT_REASON, **fields))

    def has_enforced_rule(self) -> bool:
        rules = self.engine.policy.rules
        return any(modes.binds(rule.spec, is_request_observed=True) for rule in rules)

    def mode_notice(self) -> str | None:
        return modes.notice(self.engine.policy.spec)

    def would_preempt(self, caller: dict[str, str], resource: str, **fields: object) -> bool:
        answer = self.send("claim", caller, resources=[resource], dry_run=True, **fields)
        rungs = {rung.id for rung in self.engine.policy.spec.ladder}
        return answer.status == "granted" and answer.rule in rungs

    def renew(self, caller: dict[str, str], resources: list[str], **fields: object) -> None:
        live = {held["resource"] for held in self.claims(caller, own=True)}
        canonical = map(self.engine.policy.canonical_name, resources)
        for some in _batches([each for each in canonical if each in live]):
            self.send("claim", caller, resources=some, renew=True, reason=EDIT_REASON, **fields)

    def release(self, caller: dict[str, str], resources: list[str], **fields: object) -> None:
        for some in _batches(resources):
            self.send("release", caller, resources=some, **fields)

    def release_all(self, caller: dict[str, str], *, subagents: bool) -> None:
        if subagents:
            self.send("release", caller)
        else:
            self.release(caller, [held["resource"] for held in self.claims(caller, own=True)])

    def check_rules(self, caller: dict[str, str], resources: list[str], **fields: object) -> None:
        """Claims only what a hard rule stops, so that it is logged and can be approved."""
        rules = {"rule_error", *(rule.spec.id for rule in self.engine.policy.rules)}
        for start in range(0, len(resources) if self.engine.policy.rules else 0, MOST_PATTERNS):
            some = resources[start : start + MOST_PATTERNS]
            if self.send("claim", caller, resources=some, dry_run=True, **fields).rule in rules:
                self.claim(caller, some, **fields)

    def claims(self, caller: dict[str, str] | None = None, **filters: object) -> Iterator[Held]:
        """With no `caller` it reads as an admin, since whoever can open the store can read it."""
        reader = caller or {"person": self.engine.policy.default_reader() or "pre-commit"}
        cursor: int | str | None = 0
        while cursor is not None:
            page = self.send("claims", reader, cursor=cursor, **filters)
            if page.refused:
                raise InvalidValueError(f"{page.message} {page.next}")
            yield from page.claims or ()
            cursor = page.cursor

    def covering(self, tree: Tree, names: Iterable[str]) -> list[Held]:
        """The claims in a checkout that collide with these paths."""
        live = list(self.claims(resources=[f"file:{EVERYTHING}"], worktree=tree.worktree))
        policy = self.engine.policy
        wanted = (policy.canonical_name(f"file:{name}") for name in names)
        pairs = holdings.colliding_pairs(policy, wanted, {held["resource"] for held in live})
        met = {resource for _, resource in pairs}
        return [held for held in live if held["resource"] in met]


def _batches(resources: list[str]) -> Iterator[list[str]]:
    for start in range(0, len(resources), MOST_RESOURCES):
        yield resources[start : start + MOST_RESOURCES]


def _require(answer: FullDecision) -> None:
    if answer.status == "granted":
        return
    advice = answer.next
    if answer.status == "pending":
        advice = (
            f"Ask the user to run `rightofway approve {answer.id}`, and make the edit again once "
            "they have. Until then, work on something else."
        )
    elif answer.rule == "held":
        advice = (
            "Do not change it in another way. Work on other files and try again later, reading it "
            "afresh, or work in a checkout of your own (`git worktree add`), or tell the user."
        )
    raise Blocked(answer.rule, f"{answer.message} {advice}", is_logged=True)


def describe(claims: list[Held]) -> str:
    sentences = []
    for held in claims[:_HOLDERS_NAMED]:
        holder = held.get("agent") or held.get("person")
        instance = f" ({held['instance']})" if "instance" in held else ""
        because = f": {held['reason'].rstrip('.')}" if "reason" in held else ""
        sentences.append(
            f"{holder}{instance} holds {held['resource']} until {held['expires']}{because}."
        )
    if len(claims) > _HOLDERS_NAMED:
        sentences.append(f"`rightofway claims` lists {len(claims) - _HOLDERS_NAMED} more.")
    return " ".join(sentences)
