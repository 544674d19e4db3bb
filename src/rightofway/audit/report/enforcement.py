"""What enforcing would have stopped while the policy observed, and what it did stop."""

from __future__ import annotations

from collections import Counter
from decimal import Decimal
from typing import Any

import msgspec

from rightofway.audit.search import Shown, is_filing, resources_of, reviews_of
from rightofway.policy.model import Policy
from rightofway.protocol.acts import ActRequest
from rightofway.values.times import DAY, parse_time

EXAMPLES = 3
# An observed action looks ready once enforcing would have denied none of this many in a row.
READY_STREAK = 20
_DUPLICATES = ("already_done", "duplicate", "key_reused")


class StopExample(msgspec.Struct):
    """One request that enforcing stopped, or would have."""

    id: str | None
    time: str
    action: str | None
    resource: str | None
    amount: str | None
    currency: str | None
    status: str
    rule: str
    message: str


class Stops(msgspec.Struct):
    """The requests that were stopped in one way, with the latest examples of each rule."""

    count: int = 0
    rules: dict[str, int] = {}
    # Currency, or account where that is unknown -> what was paid, or kept from being paid.
    money: dict[str, Decimal] = {}
    examples: list[StopExample] = []

    def add(self, shown: Shown, verdict: dict[str, Any]) -> None:
        rule = _rule_of(verdict)
        self.count += 1
        self.rules[rule] = self.rules.get(rule, 0) + 1
        amount, currency = _money_of(shown)
        place = ", ".join(resources_of(shown)[:EXAMPLES]) or None
        about = (shown.get("id"), shown["effective"], shown.get("action"), place, amount, currency)
        alike = [each for each in self.examples if each.rule == rule]
        if len(alike) == EXAMPLES:
            self.examples.remove(alike[0])
        message = "It repeats an earlier request: " * (rule == "same_key") + verdict["message"]
        self.examples.append(StopExample(*about, verdict["status"], rule, message))

    def add_money(self, shown: Shown) -> None:
        amount, currency = _money_of(shown)
        if amount is not None and currency is not None:
            self.money[currency] = self.money.get(currency, Decimal(0)) + Decimal(amount)


class Enforcement(msgspec.Struct):
    """The requests that enforcing stopped, or would have, by the way in which they stop."""

    requests: int = 0
    duplicates: Stops = msgspec.field(default_factory=Stops)
    collisions: Stops = msgspec.field(default_factory=Stops)
    denials: Stops = msgspec.field(default_factory=Stops)
    reviews: Stops = msgspec.field(default_factory=Stops)
    # Over the time from the first request to the last, and at least one day.
    reviews_a_day: float = 0.0


class Readiness(msgspec.Struct):
    """How one action that is still observed would have fared."""

    kind: str
    action: str
    requests: int = 0
    stopped: int = 0
    # Requests since the last that enforcing would have denied.
    streak: int = 0
    is_ready: bool = False


def _rule_of(verdict: dict[str, Any]) -> str:
    return "same_key" if verdict.get("replayed") else str(verdict["rule"])


def _money_of(shown: Shown) -> tuple[str | None, str | None]:
    amount = shown.get("amount") or shown.get("facts", {}).get("action.amount")
    currency = shown.get("currency") or shown.get("facts", {}).get("action.currency")
    account = shown.get("account") or shown.get("request", {}).get("account")
    return None if amount is None else str(amount), currency or (account and f"from {account}")


def _sort_of(shown: Shown, verdict: dict[str, Any]) -> str | None:
    """The field of `Enforcement` that counts a decision or a `would`. None if it goes ahead."""
    status, rule = verdict["status"], verdict["rule"]
    if verdict.get("replayed"):
        return "duplicates" if status in ("done", "running", "unknown") else None
    is_same_payment = rule == "in_progress" and any(
        "amount" in rival
        and (rival["amount"], rival["action"]) == (shown.get("amount"), shown["action"])
        for rival in verdict.get("rivals", ())
    )
    if rule in _DUPLICATES or is_same_payment:
        return "duplicates"
    if status in ("lost", "partial") or (status, rule) == ("pending", "held"):
        return "collisions"
    if status in ("denied", "error"):
        return "denials"
    return "reviews" if status == "pending" and rule != "window" else None


class _Period:
    def __init__(self) -> None:
        self.totals = Enforcement()
        self._first = self._last = ""

    def count_request(self, shown: Shown) -> None:
        self.totals.requests += 1
        self._first, self._last = self._first or shown["effective"], shown["effective"]

    def stops(self, sort: str) -> Stops:
        found: Stops = getattr(self.totals, sort)
        return found

    def result(self) -> Enforcement:
        length = parse_time(self._last) - parse_time(self._first) if self._first else 0
        self.totals.reviews_a_day = self.totals.reviews.count / max(length / DAY, 1)
        return self.totals


class EnforcementTally:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self.observed, self.prevented = _Period(), _Period()
        self._actions: dict[tuple[str, str], Readiness] = {}
        self._accounts: dict[tuple[str, str], str | None] = {}
        # The observed acts that were granted with no objection, and may yet meet one at `begin`.
        self._unbegun: set[str] = set()
        # Instance -> the files of the last call that its hook would have refused.
        self._refused_files: dict[str, set[str]] = {}
        self.unknown: dict[str, None] = {}
        self.rules: Counter[str] = Counter()

    def add(self, transaction: list[Shown]) -> None:
        reviews_seen: set[str] = set()
        for shown in transaction:
            if (decision := shown.get("decision")) is None:
                continue
            if shown["type"] == "work" and decision["status"] == "ok":
                self._add_hook_refusal(shown)
            if "would" in decision:
                self._add_observed(shown, decision)
            if decision.get("observed") and decision["status"] == "unknown":
                self.unknown[shown["id"]] = None
            elif decision["status"] in ("done", "failed", "started"):
                self.unknown.pop(shown["id"], None)
            if not decision.get("observed") and is_filing(shown) and "facts" in shown:
                self.prevented.count_request(shown)
            self._add_enforced(shown, decision, reviews_seen)

    def _add_hook_refusal(self, shown: Shown) -> None:
        """Counts a coding agent's tool call that its hook refused, or would have."""
        request = shown["request"]
        period = {"observed": self.observed, "refused": self.prevented}.get(request["event"])
        if period is None:
            return
        rule, files = request.get("rule", ""), [f"file:{name}" for name in request.get("files", ())]
        is_collision = rule in ("held", "stale") or rule.startswith("others_")
        call = {**shown, "id": shown["by"], "action": "tool call", "decision": {"resources": files}}
        message = "It would disturb another's work." if is_collision else "A hook forbids it."
        verdict = {"status": "lost" if is_collision else "denied", "rule": rule, "message": message}
        period.count_request(shown)
        period.stops("collisions" if is_collision else "denials").add(call, verdict)
        if period is self.observed:
            self._refused_files[request.get("instance", "")] = set(files)

    def _is_counted_by_hook(self, shown: Shown) -> bool:
        """Whether this claim is that of an edit which has just been counted as a collision."""
        request = shown.get("request", {})
        if request.get("op") != "claim":
            return False
        files = self._refused_files.pop(request.get("instance", ""), set())
        return not files.isdisjoint(request["resources"])

    def _add_observed(self, shown: Shown, decision: dict[str, Any]) -> None:
        would, is_new = decision["would"], is_filing(shown)
        sort = _sort_of(shown, would)
        if sort is not None and shown["type"] == "finish" and decision["status"] == "done":
            self.observed.stops(sort).add_money(shown)
        is_unjudged = is_new or shown["id"] in self._unbegun
        if sort is None and decision["status"] == "granted" and shown["type"] in ("act", "propose"):
            self._unbegun.add(shown["id"])
        elif decision["status"] != "granted":
            self._unbegun.discard(shown["id"])
        if not is_unjudged or (self._is_counted_by_hook(shown) and sort == "collisions"):
            return
        key = (shown.get("resource", "").partition(":")[0], shown["action"])
        action = self._actions.setdefault(key, Readiness(*key))
        if is_new:
            self.observed.count_request(shown)
            self._accounts[key] = shown.get("account")
            action.requests += 1
            action.streak = 0 if sort == "denials" else action.streak + 1
        if sort is not None:
            action.stopped += 1
            self.observed.stops(sort).add(shown, would)
            self.rules[would["rule"]] += 1

    def _add_enforced(self, shown: Shown, decision: dict[str, Any], reviews_seen: set[str]) -> None:
        opened = {
            r["id"] for r in reviews_of(shown) if r["event"] == "opened" and r["type"] != "unknown"
        }
        sort = _sort_of(shown, decision)
        if sort == "reviews":
            # Every side of a tie tells of the same review.
            is_news = bool(opened - reviews_seen)
            reviews_seen |= opened
        else:
            is_news = is_filing(shown) or shown["type"] in ("displaced", "begin")
        if sort is not None and is_news:
            self.prevented.stops(sort).add(shown, decision)
            if sort != "reviews":
                self.prevented.stops(sort).add_money(shown)

    def readiness(self) -> list[Readiness]:
        found = []
        for key, action in sorted(self._actions.items()):
            # The mode depends only on the kind, action and account, so an act can stand for any op.
            resource = f"{action.kind}:any" if action.kind not in ("", "topic", "subject") else None
            like_it = ActRequest(
                action=action.action, resource=resource, account=self._accounts.get(key)
            )
            if self._policy.observes(like_it):
                action.is_ready = action.streak >= READY_STREAK
                found.append(action)
        return found
