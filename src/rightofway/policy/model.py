"""A loaded policy, compiled for deciding."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import msgspec

from rightofway.policy import modes, spelling
from rightofway.policy.accounts import Account
from rightofway.policy.conditions import Condition, compile_condition
from rightofway.policy.ladder import Ladder
from rightofway.policy.queues import APPROVALS, MANAGER, Queue, build_queues
from rightofway.policy.spec import (
    ActionSpec,
    AgentSpec,
    KindSpec,
    PolicySpec,
    RuleSpec,
    RungSpec,
    Strategy,
)
from rightofway.policy.yaml_document import Document
from rightofway.protocol.acts import canonical_topic
from rightofway.protocol.base import Request
from rightofway.values import names

_ANY_ACTION = ActionSpec()
_MEMORY_LADDER = (
    RungSpec(id="authority", when="belief.trust >= first_party"),
    RungSpec(id="recency", compare="belief.as_of"),
    RungSpec(id="confidence", compare="belief.confidence"),
    RungSpec(id="stable_tiebreak", compare="belief.digest"),
)


class Caller(NamedTuple):
    """Someone whom the policy knows. A person's role is admin, approver or viewer."""

    name: str
    is_person: bool
    role: str | None
    confirms: bool = False

    @property
    def is_admin(self) -> bool:
        return self.is_person and self.role == "admin"

    @property
    def is_viewer(self) -> bool:
        return self.is_person and self.role == "viewer"


class Rule(NamedTuple):
    spec: RuleSpec
    holds: Condition

    def covers(self, op: str, name: str) -> bool:
        """A glob is tried on the name alone, or `a*` would cover every `act`."""
        actions = self.spec.actions
        return actions is None or op in actions or names.first_match(name, actions) is not None


class Terms(msgspec.Struct, frozen=True):
    """What the policy says of one op or action on one kind of resource, whoever asks for it."""

    action: ActionSpec
    ladder: Ladder
    # The hard rules that cover it, those that deny first.
    rules: list[Rule]
    # Whether the most specific mode is `confirm`.
    confirms: bool
    # Whether the most specific mode is `observe`. `Policy.observes` has the last word.
    observes: bool


class ResourceKind:
    """The settings of one kind of resource."""

    def __init__(self, name: str, spec: KindSpec, ladder: Ladder) -> None:
        self.name = name
        self.spec = spec
        self.paths = _has_paths(name, spec)
        self.ladder = ladder
        owners = {"*": spec.owner} if isinstance(spec.owner, str) else spec.owner or {}
        self._owners = [
            (self._fold(spelling.path_glob(glob) if self.paths else glob), owner)
            for glob, owner in owners.items()
        ]

    def _fold(self, name: str) -> str:
        if self.spec.ignore_case:
            return spelling.fold_case(name)
        return unicodedata.normalize("NFC", name)

    def canonical_name(self, name: str) -> str:
        return names.normalise_path(self._fold(name)) if self.paths else self._fold(name)

    def owner(self, name: str) -> str | None:
        for glob, owner in self._owners:
            if spelling.matches(name, glob):
                return owner
        return None


def _has_paths(name: str, spec: KindSpec) -> bool:
    return name == "file" if spec.paths is None else spec.paths


def _spellings(kinds: Mapping[str, KindSpec]) -> spelling.Spellings:
    unlisted = kinds.get("*", KindSpec())
    has_case_test = any(kind.ignore_case for kind in kinds.values())
    return spelling.Spellings(
        (lambda name: kinds.get(name, unlisted).ignore_case) if has_case_test else None,
        lambda name: _has_paths(name, kinds.get(name, unlisted)),
    )


class Policy:
    """A compiled policy. `loader` builds it, after checking the spec."""

    def __init__(self, spec: PolicySpec, source: str, document: Document) -> None:
        self.spec = spec
        self.source = source
        self.document = document
        self.version = spec.policy_version
        self._spellings = spellings = _spellings(spec.scope.kinds)
        self.ladder = Ladder(spec.ladder, spellings=spellings)
        self.queues = build_queues(spec)
        self.calibrates = any(queue.timeout == "calibrated" for queue in self.queues.values())
        self.rules = [
            Rule(rule, compile_condition(rule.when or "true", strict=True, spellings=spellings))
            for rule in spec.scope.rules
        ]
        # These scan the agents, compile a ladder and scan the rules, which grow with the policy.
        self.identify = lru_cache(maxsize=4096)(self._identify)
        self.kind = lru_cache(maxsize=4096)(self._kind)
        self._terms = lru_cache(maxsize=4096)(self._work_out_terms)

    @cached_property
    def accounts(self) -> dict[str, Account]:
        return {name: Account(name, spec) for name, spec in self.spec.money.accounts.items()}

    @cached_property
    def observes_anything(self) -> bool:
        return bool(modes.unenforced(self.spec))

    @cached_property
    def _observed_accounts(self) -> set[str]:
        return modes.observed_accounts(self.spec)

    @cached_property
    def dispute_ladder(self) -> Ladder:
        escalation, last = self.spec.escalation, self.spec.ladder[-1]
        manager = RungSpec(id="manager", queue=MANAGER, when="position.scope == 0")
        usual = [
            RungSpec(id="human_override", when='action.source == "human"'),
            RungSpec(id="closest_scope", compare="position.scope"),
            *([manager] if escalation.manager else []),
            RungSpec(id="precedent", when="position.precedent"),
            RungSpec(id="escalate", queue=last.queue, timeout_minutes=last.timeout_minutes),
        ]
        return Ladder(escalation.dispute_ladder or usual)

    @cached_property
    def memory_ladder(self) -> Ladder:
        memory = self.spec.merge.memory
        constants = {"first_party": memory.first_party}
        return Ladder(memory.ladder or _MEMORY_LADDER, constants, self._spellings)

    @cached_property
    def areas(self) -> dict[str, list[str]]:
        return {
            role: list(map(canonical_topic, own)) for role, own in self.spec.scope.areas.items()
        }

    @cached_property
    def precedents(self) -> dict[str, str]:
        return {canonical_topic(topic): to for topic, to in self.spec.scope.precedents.items()}

    def _identify(self, agent: str | None, person: str | None) -> Caller | None:
        people, agents = self.spec.scope.people, self.spec.scope.agents
        if person is not None:
            if people is None:
                return None if self.names_an_agent(person) else Caller(person, True, "admin")
            return Caller(person, True, people[person]) if person in people else None
        if agent is None or agent in (people or ()):
            return None
        if agents is None:
            return Caller(agent, False, None)
        if (glob := names.first_match(agent, agents)) is None:
            return None
        own = agents[glob]
        if isinstance(own, AgentSpec):
            return Caller(agent, False, own.role, own.mode == "confirm")
        return Caller(agent, False, own)

    def default_reader(self) -> str | None:
        """The person to read as, for someone who can open the store and so needs no name."""
        people = self.spec.scope.people or {}
        return min(people, key=lambda name: people[name] != "admin", default=None)

    def names_an_agent(self, name: str) -> bool:
        """Whether a name in the policy, such as one in `answered_by`, stands for an agent."""
        scope = self.spec.scope
        if scope.people is not None:
            return name not in scope.people
        if scope.agents is None:
            return name == self.spec.escalation.manager
        return any(glob != "*" and names.matches(name, glob) for glob in scope.agents)

    def _kind(self, name: str) -> ResourceKind | None:
        listed = self.spec.scope.resources
        spec = KindSpec() if listed == "*" else listed.get(name) or listed.get("*")
        if spec is None:
            return None
        own = spec.ladder and Ladder(spec.ladder, spellings=self._spellings)
        return ResourceKind(name, spec, own or self.ladder)

    def kind_of(self, resource: str | None) -> ResourceKind | None:
        """A resource's kind. None if there is no resource, or its kind is out of scope."""
        return None if resource is None else self.kind(resource.partition(":")[0])

    def canonical_name(self, resource: str) -> str:
        """The one spelling of a resource, so that two spellings never count as two."""
        name, _, rest = resource.partition(":")
        kind = self.kind(name)
        return resource if kind is None else f"{name}:{kind.canonical_name(rest)}"

    def has_paths(self, resource: str) -> bool:
        kind = self.kind_of(resource)
        return kind is not None and kind.paths

    def is_mistaken_for_pattern(self, resource: str) -> bool:
        """Whether a name such as `task:*` is of a kind that has no patterns."""
        # A URL has a `?` in the middle.
        return ("*" in resource or resource[-1] == "?") and not self.has_paths(resource)

    def owner_of(self, resource: str) -> str | None:
        kind = self.kind_of(resource)
        return None if kind is None else kind.owner(resource.partition(":")[2])

    def terms(self, request: Request) -> Terms:
        targets = request.targets
        return self._terms(request.op, request.name, self.kind_of(targets[0]) if targets else None)

    def confirms(self, request: Request) -> bool:
        """Whether the mode is `confirm` for any resource that the request names."""
        kinds = map(self.kind_of, request.targets or [None])
        return any(self._terms(request.op, request.name, kind).confirms for kind in kinds)

    def _work_out_terms(self, op: str, name: str, kind: ResourceKind | None) -> Terms:
        spec = KindSpec() if kind is None else kind.spec
        action = (spec.actions or {}).get(name, _ANY_ACTION)
        if op == "propose":
            ladder = self.dispute_ladder
        elif op == "remember":
            ladder = self.memory_ladder
        else:
            ladder = self.ladder if kind is None else kind.ladder
        rules = [
            rule
            for then in ("deny", "review")
            for rule in self.rules
            if rule.spec.then == then and rule.covers(op, name)
        ]
        mode = modes.mode_of(self.spec, spec, action)
        # A deferral exists to stop acts, so it binds while any of them is enforced.
        guards_enforced = op == "defer" and modes.enforces_any(self.spec, spec)
        observes = mode == modes.OBSERVE and not guards_enforced
        return Terms(action, ladder, rules, mode == "confirm", observes)

    def observes(self, request: Request) -> bool:
        """Whether the request goes ahead whatever the policy says of it."""
        if not (self.observes_anything and request.governed and self.terms(request).observes):
            return False
        if not all(map(self.observes_kind, request.targets[1:])):
            return False
        if (account := getattr(request, "account", None)) is None:
            return True
        # No action that is observed, or not listed, is a way round enforced payments.
        kind = self.kind_of(request.filed_under)
        if kind is not None and modes.enforces_any(self.spec, kind.spec, only_money=True):
            return False
        return account in self._observed_accounts or account not in self.accounts

    def observes_kind(self, resource: str | None) -> bool:
        """Whether the resource's kind is observed, and with it the claims on the resource."""
        kind = self.kind_of(resource)
        return modes.mode_of(self.spec, kind.spec if kind else None) == modes.OBSERVE

    def action_of(self, request: Request) -> ActionSpec:
        """The settings of the request's action, or the defaults."""
        return self.terms(request).action

    def ladder_of(self, request: Request) -> Ladder:
        return self.terms(request).ladder

    def ladder_on(self, resource: str | None) -> Ladder:
        kind = self.kind_of(resource)
        return self.ladder if kind is None else kind.ladder

    def strategies(self, resource: str) -> Mapping[str, Strategy]:
        """Field -> how it is merged, for this resource's kind."""
        tables = self.spec.merge.records
        return tables.get(resource.partition(":")[0], tables.get("*", {}))

    def strategy(self, resource: str, field: str) -> Strategy | None:
        table = self.strategies(resource)
        return table.get(field, table.get("*"))

    def queue(self, name: str) -> Queue:
        """The named queue, or else `approvals`: a review can outlive the version that named it."""
        return self.queues.get(name) or self.queues[APPROVALS]
