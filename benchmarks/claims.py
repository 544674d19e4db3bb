"""Claiming a literal name with 50,000 live claims, against the same with 500."""

from collections.abc import Callable
from contextlib import ExitStack

import rightofway
from harness import Ratio, rates, workspace

POLICY = """
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
"""
PER_HOLDER = 10


def name(number: int) -> str:
    """Mostly files, with a pattern and a task in every ten."""
    folder = f"file:src/package{number % 97}/module{number}"
    return {0: f"{folder}/**/*.py", 1: f"task:{number}"}.get(number % 10, f"{folder}.py")


def claiming(stack: ExitStack, live: int) -> Callable[[int], None]:
    folder = stack.enter_context(workspace(POLICY))
    row = stack.enter_context(rightofway.open(folder / "rightofway.yaml"))
    for first in range(0, live, PER_HOLDER):
        holder = row.agent("coder", instance=str(first))
        assert holder.claim(map(name, range(first, first + PER_HOLDER)), ttl="1d").token
    agent = row.agent("coder", instance="timed")

    def claim(number: int) -> None:
        # Released again, so that the number of live claims stays what it was.
        assert agent.claim(f"file:src/package{number % 97}/new{number}.py").token
        agent.release()

    return claim


def measure() -> list[Ratio]:
    with ExitStack() as stack:
        many, few = rates(claiming(stack, 50_000), claiming(stack, 500))
    work = "claim and release a file, 50,000 live claims"
    return [Ratio(work, "the same with 500", many, few)]
