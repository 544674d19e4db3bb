"""What a well-shaped policy must still get right: names that exist, and settings that agree."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal

from rightofway.policy import modes, queues
from rightofway.policy.accounts import KeptDecimals, decimals_of
from rightofway.policy.conditions import compile_condition
from rightofway.policy.hours import parse_period
from rightofway.policy.ladder import Rung
from rightofway.policy.queues import ENDINGS, build_queues, written_ladders
from rightofway.policy.spec import (
    GOVERNED_OPS,
    AccountSpec,
    ActionSpec,
    CountSpec,
    KindSpec,
    LimitSpec,
    PolicySpec,
    RuleSpec,
    RungSpec,
)
from rightofway.policy.yaml_document import Document, Place
from rightofway.protocol.acts import canonical_topic
from rightofway.values import limits, names
from rightofway.values.amounts import to_units
from rightofway.values.errors import InvalidValueError
from rightofway.values.text import closest, quote, suggest
from rightofway.values.times import find_zone

_ALIKE = 0.8


def store_variable(document: Document) -> str | None:
    """The variable that `store` names. A malformed one is added to the problems."""
    written = document.root.get("store") if isinstance(document.root, dict) else None
    if written is None:
        return None
    if isinstance(written, str) and (found := re.fullmatch(r"env:([A-Za-z_]\w*)", written, re.A)):
        return found[1]
    # The value is not quoted, since it may be a URL with a password.
    document.complain(
        ("store",),
        "Write `store: env:NAME`, with no space after `env:`, and set the variable NAME to the "
        "store's path or URL.",
    )
    return None


def validate(spec: PolicySpec, document: Document, kept: KeptDecimals) -> None:
    """Checks a well-shaped policy, and adds each fault to the document's problems."""
    store_variable(document)
    if not spec.ladder:
        document.complain(("ladder",), "It is empty. End it with a rung that names a `queue`.")
        return
    checks = _Checks(spec, document)
    checks.header()
    checks.scope()
    checks.roles()
    for place, ladder in written_ladders(spec):
        checks.ladder(place, ladder)
    checks.memory()
    checks.rates()
    for name, account in spec.money.accounts.items():
        checks.account(("money", "accounts", name), account, kept.get((name, account.currency)))
    checks.escalation()
    for place, fault in modes.faults(spec):
        document.complain(place, fault)


def _look_of(role: str) -> str:
    return unicodedata.normalize("NFKC", role).casefold().strip(" .,;")


def _prerequisites(action: ActionSpec, siblings: dict[str, ActionSpec]) -> set[str]:
    """The actions that `only_after` needs, directly or through one another."""
    found, unvisited = set(), list(action.only_after)
    while unvisited:
        if (name := unvisited.pop()) not in found and name in siblings:
            found.add(name)
            unvisited += siblings[name].only_after
    return found


class _Checks:
    def __init__(self, spec: PolicySpec, document: Document) -> None:
        self.spec = spec
        self.complain = document.complain
        self.people = spec.scope.people
        self.agents = spec.scope.agents
        self.kinds = spec.scope.kinds
        self.queues = build_queues(spec)

    @contextmanager
    def at(self, *place: str | int) -> Iterator[None]:
        try:
            yield
        except InvalidValueError as error:
            self.complain(place, str(error))

    def names(self, place: Place, keys: Iterable[str]) -> None:
        for key in keys:
            with self.at(*place, key):
                names.check_name("name", key)

    def unique_ids(self, place: Place, items: Iterable[RungSpec | RuleSpec]) -> None:
        seen = set()
        for index, item in enumerate(items):
            with self.at(*place, index, "id"):
                names.check_name("id", item.id)
                if item.id in seen:
                    raise InvalidValueError(f"{quote(item.id)} is used twice. Rename one.")
            seen.add(item.id)

    def defined(self, place: Place, name: str, known: Iterable[str], what: str) -> None:
        if name not in known:
            self.complain(place, f"{quote(name)} is not {what}. {suggest(name, known)}")

    def agent(self, place: Place, name: str) -> None:
        if name in (self.people or ()):
            self.complain(place, f"{quote(name)} is a person. Name an agent.")
        elif self.agents is not None and not any(
            names.matches(name, glob) or names.matches(glob, name) for glob in self.agents
        ):
            self.defined(place, name, self.agents, "an agent in scope.agents")

    def someone(self, place: Place, name: str) -> None:
        if self.people is None or name in self.people:
            return
        if self.agents is None and not closest(name, self.people, _ALIKE):
            return
        if not names.first_match(name, self.agents or ()):
            known = [*self.people, *(self.agents or ())]
            self.defined(place, name, known, "a person or an agent in scope")

    def answerers(self, place: Place, listed: list[str] | None) -> None:
        for index, name in enumerate(listed or ()):
            self.someone((*place, index), name)

    def queue(self, place: Place, name: str) -> None:
        if name not in self.queues:
            hint = suggest(name, self.queues) if closest(name, self.queues) else ""
            cure = "Define it under escalation.queues"
            if self.spec.escalation.queues is None and "ladder" in place:
                cure += ", or give this rung `timeout_minutes`"
            self.complain(place, f"{quote(name)} is not a queue. {hint or cure + '.'}")

    def header(self) -> None:
        version = self.spec.policy_version
        if not 1 <= version < 2**53:
            self.complain(("policy_version",), "It must be a whole number from 1 up.")
        for index, change in enumerate(self.spec.changes):
            try:
                date.fromisoformat(change.date)
            except ValueError:
                self.complain(("changes", index, "date"), "Write the date as 2030-01-31.")
            if change.version > version:
                self.complain(
                    ("changes", index, "version"),
                    f"It is later than policy_version {version}. Raise policy_version too.",
                )
            # Those who approved earlier versions may have left since.
            if change.version == version and self.people is not None:
                place = ("changes", index, "approved_by")
                self.defined(place, change.approved_by, self.people, "a person in scope.people")

    def scope(self) -> None:
        scope = self.spec.scope
        self.names(("scope", "people"), self.people or ())
        self.names(("scope", "agents"), self.agents or ())
        self.names(("scope", "resources"), self.kinds)
        for name in (self.people or {}).keys() & (self.agents or {}).keys():
            self.complain(("scope", "agents", name), "A person has this name too. Rename one.")
        for role, topics in scope.areas.items():
            for topic in topics:
                with self.at("scope", "areas", role):
                    canonical_topic(topic)
        for topic in scope.precedents:
            with self.at("scope", "precedents", topic):
                canonical_topic(topic)
        for name, kind in self.kinds.items():
            self.kind(("scope", "resources", name), kind)
        self.unique_ids(("scope", "rules"), scope.rules)
        for index, rule in enumerate(scope.rules):
            self.rule(("scope", "rules", index), rule)

    def roles(self) -> None:
        """Looks for misspelt roles. A role that no rung lists would quietly rank last."""
        ladders = (ladder for _, ladder in written_ladders(self.spec))
        named = [role for ladder in ladders for rung in ladder for role in rung.order or ()]
        named += [*self.spec.escalation.instructors, *self.spec.scope.areas]
        listed, by_look = set(named), {_look_of(role): role for role in named}
        for name, agent in (self.agents or {}).items():
            role = agent if isinstance(agent, str) else agent.role
            if role and role not in listed and (meant := by_look.get(_look_of(role))):
                fault = f"Its role is {quote(role)}, and is {quote(meant)} elsewhere. Keep one."
                self.complain(("scope", "agents", name), fault)

    def kind(self, place: Place, kind: KindSpec) -> None:
        owners = {"": kind.owner} if isinstance(kind.owner, str) else kind.owner or {}
        for glob, owner in owners.items():
            self.agent((*place, "owner", glob) if glob else (*place, "owner"), owner)
        actions = kind.actions or {}
        self.names((*place, "actions"), actions)
        for name, action in actions.items():
            self.action((*place, "actions", name), action, actions)
        for index, period in enumerate(kind.hours):
            with self.at(*place, "hours", index):
                parse_period(period)
        with self.at(*place, "zone"):
            find_zone(kind.zone)
        if kind.max_claim == 0:
            self.complain((*place, "max_claim"), "It must be longer than zero, such as 7d.")

    def action(self, place: Place, action: ActionSpec, siblings: dict[str, ActionSpec]) -> None:
        for key in ("not_after", "only_after"):
            for index, earlier in enumerate(getattr(action, key)):
                self.defined((*place, key, index), earlier, siblings, "an action of this kind")
        if place[-1] in _prerequisites(action, siblings):
            fault = "It would have to succeed before itself, so it never could. Remove one."
            self.complain((*place, "only_after"), fault)
        if action.within is not None and not (action.within and action.only_after):
            self.complain((*place, "within"), "It goes with `only_after`, and must be above zero.")
        if action.at_once is not None:
            self.count((*place, "at_once"), action.at_once)
        for index, limit in enumerate(action.limits):
            self.count((*place, "limits", index, "count"), limit.count)
            self.period((*place, "limits", index), limit)
        paying = [name for name, other in siblings.items() if other.money and name != place[-1]]
        for index, name in enumerate(action.capped_by):
            what = "another money action of this kind"
            self.defined((*place, "capped_by", index), name, paying, what)
        for index, name in enumerate(action.accounts or ()):
            self.defined((*place, "accounts", index), name, self.spec.money.accounts, "an account")
        if action.accounts == []:
            self.complain((*place, "accounts"), "It is empty. Name one, or leave it out.")
        for key in ("accounts", "capped_by"):
            if getattr(action, key) and not action.money:
                self.complain((*place, key), "It goes with `money: true`. Add that, or remove it.")

    def count(self, place: Place, count: int) -> None:
        if count < 1:
            self.complain(place, "It must be 1 or more. To forbid the action, write a hard rule.")

    def period(self, place: Place, limit: CountSpec | LimitSpec) -> None:
        with self.at(*place, "zone"):
            find_zone(limit.zone)
        if limit.per == 0:
            self.complain((*place, "per"), "It must be longer than zero.")

    def rule(self, place: Place, rule: RuleSpec) -> None:
        if rule.when is not None:
            with self.at(*place, "when"):
                compile_condition(rule.when)
        if rule.queue is not None and rule.then == "deny":
            self.complain((*place, "queue"), "A queue goes with `then: review`. Change one.")
        elif rule.queue is not None:
            self.queue((*place, "queue"), rule.queue)
        if rule.actions == []:
            self.complain((*place, "actions"), "It is empty. Leave it out to cover every action.")
        listed = [name for kind in self.kinds.values() for name in kind.actions or ()]
        any_action = not self.kinds or any(kind.actions is None for kind in self.kinds.values())
        known = [*dict.fromkeys(listed), *GOVERNED_OPS]
        if any(account.metered for account in self.spec.money.accounts.values()):
            known.append("spend")
        for index, name in enumerate(rule.actions or ()):
            if names.is_glob(name) and (any_action or any(names.matches(a, name) for a in known)):
                continue
            # Where any action may be asked for, only a near miss can be told from a real name.
            if not any_action or closest(name, listed, _ALIKE):
                self.defined((*place, "actions", index), name, known, "an action or an op")

    def ladder(self, place: Place, rungs: list[RungSpec]) -> None:
        is_memory = "memory" in place[:2]
        constants = {"first_party": self.spec.merge.memory.first_party} if is_memory else None
        self.unique_ids(place, rungs)
        for index, rung in enumerate(rungs):
            at = (*place, index)
            self.rung(at, rung, is_last=index == len(rungs) - 1)
            with self.at(*at, "when" if rung.when is not None else "compare"):
                Rung(rung, constants)
            if rung.queue is not None and is_memory:
                self.complain((*at, "queue"), "Memory never waits for a review. Remove this rung.")
            elif rung.queue is not None:
                self.queue((*at, "queue"), rung.queue)
            self.beats((*at, "beats"), rung, rungs[index + 1 :])
        last = rungs[-1] if rungs else RungSpec(id="")
        if is_memory and last.compare != "belief.digest":
            self.complain(place, "Its last rung must separate any two: `compare: belief.digest`.")
        elif not is_memory and (last.queue is None or last.when is not None):
            self.complain(
                (*place, len(rungs) - 1) if rungs else place,
                "A ladder must end with a queue for ties, such as "
                "{id: escalate, queue: conflicts, timeout_minutes: 30}. Is the file cut short?",
            )

    def rung(self, at: Place, rung: RungSpec, *, is_last: bool) -> None:
        tests = [key for key in ("when", "order", "compare", "queue") if getattr(rung, key)]
        if len(tests) != 1 and tests != ["when", "queue"]:
            self.complain(at, "A rung takes exactly one of `when`, `order`, `compare` and `queue`.")
        elif tests == ["queue"] and not is_last:
            self.complain(at, "It takes every tie, so no rung below could decide. Move it last.")
        if rung.order and len(set(rung.order)) < len(rung.order):
            self.complain((*at, "order"), "A role is listed twice. Keep one.")
        if rung.prefer == "low" and rung.compare is None:
            self.complain((*at, "prefer"), "It goes with `compare`. Remove it.")
        if rung.timeout_minutes is not None:
            if rung.queue is None:
                self.complain((*at, "timeout_minutes"), "It goes with `queue`. Remove it.")
            elif not Decimal("0.001") <= rung.timeout_minutes <= limits.DURATION_DAYS * 1440:
                self.complain((*at, "timeout_minutes"), "It must be above 0 and under 100 years.")

    def beats(self, at: Place, rung: RungSpec, below: list[RungSpec]) -> None:
        if not isinstance(rung.beats, list):
            return
        deciding = [other.id for other in below if other.queue is None]
        if sorted(rung.beats) != sorted(deciding):
            stray = next((name for name in rung.beats if name not in deciding), None)
            meant = stray and closest(stray, deciding)
            hint = f" Did you mean {quote(meant)}?" if meant else ""
            self.complain(
                at,
                "The order of the rungs decides, and `beats` must agree with it: "
                f"write `all` or [{', '.join(deciding)}], or move the rung.{hint}",
            )

    def memory(self) -> None:
        place, memory = ("merge", "memory"), self.spec.merge.memory
        if self.kinds and "*" not in self.kinds:
            for kind in self.spec.merge.records.keys() - {"*"}:
                at = ("merge", "records", kind)
                self.defined(at, kind, self.kinds, "a kind in scope.resources")
        scores: dict[Place, Decimal] = {
            ("first_party",): memory.first_party,
            ("out_of_domain",): memory.out_of_domain,
        }
        for name, writer in memory.writers.items():
            self.agent((*place, "writers", name), name)
            scores["writers", name, "authority"] = writer.authority
        for within, score in scores.items():
            if not 0 <= score <= 1:
                self.complain((*place, *within), "It must be from 0 to 1.")
        for slot, ttl in memory.ttl.items():
            if ttl == 0:
                self.complain((*place, "ttl", slot), "It must be longer than zero, such as 30d.")
            if not names.is_glob(slot) and names.first_match(slot, memory.slots) is None:
                self.defined((*place, "ttl", slot), slot, memory.slots, "a slot in merge.memory")
        if memory.out_of_domain >= memory.first_party:
            self.complain(
                (*place, "out_of_domain"),
                f"It must be below first_party ({memory.first_party}), or hearsay would rank "
                "with the user's own word.",
            )

    def rates(self) -> None:
        rates = self.spec.money.rates
        for currency, rate in rates.items():
            if not (rate.is_finite() and 0 < rate < 10**18):
                self.complain(("money", "rates", currency), "It must be above 0 and under 10^18.")
        if rates and 1 not in rates.values():
            cure = "Give the currency that the rules are written in the rate 1, as in USD: 1."
            self.complain(("money", "rates"), cure)

    def account(self, place: Place, account: AccountSpec, kept_decimals: int | None) -> None:
        self.names(place[:-1], [str(place[-1])])
        self.agent((*place, "writer"), account.writer)
        self.answerers((*place, "approvers"), account.approvers)
        if (rates := self.spec.money.rates) and account.currency not in rates:
            self.complain(
                (*place, "currency"), f"money.rates has no rate for {account.currency}. Add one."
            )
        amounts: dict[Place, object] = {
            (key,): getattr(account, key)
            for key in ("opening_balance", "approval_above", "max_per_action", "max_per_resource")
        }
        for index, limit in enumerate(account.limits):
            amounts["limits", index, "amount"] = limit.amount
            self.period((*place, "limits", index), limit)
        with self.at(*place, "currency" if account.decimals is None else "decimals"):
            decimals = decimals_of(account, kept_decimals)
            if not 0 <= decimals <= limits.DECIMALS:
                raise InvalidValueError(f"It must be from 0 to {limits.DECIMALS}.")
            for within, amount in amounts.items():
                with self.at(*place, *within):
                    if isinstance(amount, Decimal) and to_units(amount, decimals) < 0:
                        raise InvalidValueError("It must not be negative.")

    def escalation(self) -> None:
        escalation = self.spec.escalation
        if escalation.manager is not None:
            self.someone(("escalation", "manager"), escalation.manager)
        self.names(("escalation", "queues"), escalation.queues or ())
        for name, queue in (escalation.queues or {}).items():
            place = ("escalation", "queues", name)
            self.answerers((*place, "answered_by"), queue.answered_by)
            for index, target in enumerate(map(queues.parse_target, queue.notify)):
                with self.at(*place, "notify", index):
                    target.check()
                    if target.person is not None and self.people is not None:
                        what = "a person in scope.people"
                        self.defined((*place, "notify", index), target.person, self.people, what)
            if name in ENDINGS:
                self.complain(place, "`on_timeout` uses this word. Give the queue another name.")
            for level, timeout in queue.timeout_by_urgency.items():
                at = (*place, "timeout_by_urgency", level)
                if timeout == 0:
                    self.complain(at, "It must be longer than zero.")
                elif isinstance(queue.timeout, int) and timeout > queue.timeout:
                    self.complain(at, "Urgent work may not wait longer than `timeout`. Shorten it.")
            if queue.timeout == 0:
                self.complain((*place, "timeout"), "It must be longer than zero, or `never`.")
            if queue.signatures < 1:
                self.complain((*place, "signatures"), "It must be 1 or more.")
            if queue.on_timeout is not None:
                known = [*ENDINGS, *self.queues]
                self.defined((*place, "on_timeout"), queue.on_timeout, known, "a choice or a queue")
            route: dict[str, None] = {}
            following = name
            while following in self.queues and following not in route:
                route[following] = None
                following = self.queues[following].on_timeout
            if following == name:
                self.complain(
                    (*place, "on_timeout"),
                    f"The queues go round in a circle ({' -> '.join([*route, name])}). "
                    "End with `wait` or `expire`.",
                )
