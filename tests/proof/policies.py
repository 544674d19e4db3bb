"""The policies that a simulation moves between, as plain data that the checker can read too."""

import random
from functools import cache

ROLES = ["compliance", "finance", "support", "sales"]
PEOPLE = {"dana": "admin", "lee": "approver", "kim": "approver", "sam": "viewer"}
AGENTS = {
    "payer-1": "sales",
    "payer-2": "sales",
    "treasury": "finance",
    "cash": "finance",
    "audit": "compliance",
    "help-1": "support",
    "help-2": "support",
    "temp": "sales",
}
BLOCKED_PAYEE = "v-13"
_WHOSE = [{}, {"by": "agent"}, {"by": "resource"}]
VARIANTS = 9
# The variant that only observes. The next version is the day of enforcing.
OBSERVING = 6
# The variants that observe only some things, each by chance. The second observes all payments too.
OBSERVING_SOME, OBSERVING_MONEY = 7, 8


@cache
def policy(version, variant):
    """Variants differ in ranks, owners, writers, thresholds, timeouts and who exists at all."""
    pick = random.Random(f"{version}/{variant}")
    agents = {name: role for name, role in AGENTS.items() if name != "temp" or pick.random() < 0.7}
    people = {name: role for name, role in PEOPLE.items() if name != "kim" or pick.random() < 0.7}
    accounts = _accounts(pick)
    change = {"version": version, "date": "2030-01-01", "approved_by": "dana", "reason": "A trial."}
    resources, rules = _resources(pick, has_card="card" in accounts), _rules(pick)
    if variant in (OBSERVING_SOME, OBSERVING_MONEY):
        _observe_some(pick, resources, rules[1], with_money=variant == OBSERVING_MONEY)
    return {
        "policy_version": version,
        "changes": [change],
        "scope": {
            "mode": "observe" if variant == OBSERVING else "auto",
            "people": people,
            "agents": agents,
            "areas": {"finance": ["db"], "support": ["db/schema", "ui"]},
            "precedents": {"api": "rest"},
            "resources": resources,
            "rules": rules,
        },
        "ladder": [
            {"id": "human", "when": 'action.source == "human"'},
            {"id": "owner", "when": "agent.id == resource.owner_agent_id"},
            {"id": "seniority", "order": pick.sample(ROLES, len(ROLES))},
            {"id": "freshness", "compare": "observation.sequence_number"},
            {"id": "escalate", "queue": "conflicts"},
        ],
        "merge": _merge(pick),
        "money": {"accounts": accounts},
        "escalation": _escalation(pick),
    }


def _observe_some(pick, resources, rule, *, with_money):
    actions = resources["invoice"]["actions"].values()
    others = [each for each in actions if not each.get("money")]
    chosen = pick.sample([*others, *(resources[kind] for kind in ("file", "room")), rule], 4)
    for settings in (*chosen, *(each for each in actions if with_money and each.get("money"))):
        settings["mode"] = "observe"


def _resources(pick, has_card):
    actions = {
        "pay": {"money": True, "window": pick.choice([0, 0, "20s"])},
        "charge": {"money": True, "retry_safe": pick.random() < 0.8},
        "tip": {
            "money": True,
            "once": False,
            "accounts": pick.choice([["main"], ["main", "card"]]) if has_card else ["main"],
            "possible_duplicate": pick.random() < 0.7,
        },
        "refund": {"money": True, "once": False, "only_after": ["pay"], "capped_by": ["pay"]},
        "ship": {"shared": True, "only_after": ["mail"], "within": pick.choice(["5m", "1h"])},
        "mail": {
            "shared": True,
            "at_once": pick.choice([1, 2]),
            "limits": [{"count": pick.choice([2, 4]), "per": "1h", **pick.choice(_WHOSE)}],
        },
        "void": {"not_after": ["pay"]},
        "freeze": {"reversible": True},
        "amend": {"mode": "confirm", "reversible": pick.random() < 0.5},
        "welcome": {"shared": True, "once": True},
        "remind": {"shared": True, "channels": {"phone": "allow", "chat": "review"}},
    }
    if pick.random() < 0.2:
        del actions[pick.choice(["tip", "freeze", "remind"])]
    return {
        "invoice": {"owner": pick.choice(["help-1", "cash"]), "actions": actions},
        "file": {},
        "task": {"preempt": pick.random() < 0.7},
        "room": {"mode": pick.choice(["auto", "auto", "confirm"])},
        "customer": {"owner": "help-1", "mode": pick.choice(["auto"] * 4 + ["confirm"])},
    }


def _rules(pick):
    payments = ["pay", "charge", "tip", "refund"]
    blocked = f'action.payee == "{BLOCKED_PAYEE}"'
    risky = "action.params.risk != null and action.params.risk > 5"
    return [
        {"id": "blocked", "actions": payments, "when": blocked, "then": "deny"},
        {"id": "risky", "when": risky, "then": "review", "queue": pick.choice(["pair", "leads"])},
    ]


def _merge(pick):
    fields = {
        "name": "ladder",
        "consent": "ranked",
        "phone": "freshest",
        "plan": "owner",
        "limit": "review",
        "visits": "sum",
        "tags": "union",
        "notes": "append",
        "peak": "max",
    }
    writers = {
        "help-1": {"authority": 1, "competence": ["*"]},
        "cash": {"authority": pick.choice([0.4, 0.9]), "competence": ["diet"]},
    }
    memory = {"slots": {"diet": "one", "languages": "many"}, "writers": writers}
    memory["ttl"] = pick.choice([{}, {"diet": "3h"}])
    return {"records": {"customer": fields}, "memory": memory}


def _accounts(pick):
    usual = {"currency": "USD", "writer": pick.choice(["payer-*", "payer-*", "payer-1", "payer-2"])}
    accounts = {
        "main": {
            **usual,
            "opening_balance": 4000,
            "approval_above": pick.choice([100, 250, 350]),
            "approvers": ["dana", "lee"],
        },
        "card": {
            **usual,
            "approval_above": "never",
            "max_per_action": pick.choice([200, 400]),
            "limits": [{"amount": pick.choice([500, 900]), "per": "24h"}],
        },
        "meter": {"currency": "USD", "writer": "*", "metered": True, "approval_above": "never"},
    }
    if pick.random() < 0.1:
        del accounts["card"]
    return accounts


def _escalation(pick):
    def queue(*endings, **more):
        timeout = pick.choice(["10m", "2h", "calibrated", "never"])
        more["self_approval"] = pick.random() < 0.25
        return {"timeout": timeout, "on_timeout": pick.choice(endings), **more}

    endings = ("expire", "wait", "proceed")
    return {
        "instructors": ["compliance"],
        "manager": "audit",
        "queues": {
            "conflicts": queue(*endings, "leads", answered_by=["dana", "audit"]),
            "approvals": queue(*endings, "leads"),
            "instructions": queue(*endings),
            "leads": queue(*endings, answered_by=["lee"]),
            "pair": queue(*endings, signatures=2),
        },
    }
