"""One agent with one tool and a scripted model, in each framework, behind the same few methods.

A paused run is kept in files, so that another process can resume it.
"""

import os
from importlib import import_module
from typing import NamedTuple

from rightofway.integrations.tools import Action

os.environ.update(
    LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false", OPENAI_AGENTS_DISABLE_TRACING="1"
)

POLICY = """
policy_version: 1
scope:
  people: {dana: admin, vic: viewer}
  resources:
    order:
      actions:
        refund: {money: true}
        slow_refund: {money: true, window: 0.1s}
        change_address: {}
        remind: {shared: true}
  rules:
    - {id: fraud_check, when: resource.name == "7", then: review, reason: It looks odd.}
    - {id: frozen, when: resource.name == "13", then: deny, reason: Order 13 is frozen.}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    shop: {currency: USD, writer: support, opening_balance: 1000, approval_above: 100}
"""
RIGS = ["langchain.Sync", "langchain.Async", "openai_agents.Rig", "pydantic_ai.Rig"]
SMALL, LARGE = {"order": 1, "amount": "20.00"}, {"order": 1, "amount": "400.00"}


class Turn(NamedTuple):
    """Where a run stopped: what it waits for, or else what the model was told."""

    pauses: list
    told: str | None


class DeclinedError(Exception):
    pass


def refunding(action="refund", **more):
    terms = {"resource": "order:{order}", "account": "shop", "amount": "{amount}"}
    return Action(action, **{**terms, "fails_on": DeclinedError, **more})


def make_rig(name, agent, tool, action, folder):
    module, _, kind = name.partition(".")
    return getattr(import_module(f"{__name__}.{module}"), kind)(agent, tool, action, folder)
