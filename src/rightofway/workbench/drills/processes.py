"""The processes and scratch stores of a drill. The drill sets each process's clock."""

from __future__ import annotations

import copy
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from rightofway.engine import activation
from rightofway.engine.simulation import START
from rightofway.policy import loader, modes
from rightofway.policy.model import Policy
from rightofway.protocol.decisions import FullDecision
from rightofway.store import open_store
from rightofway.values.json_values import decoder, encode, to_json
from rightofway.workbench.examples.callers import Sent

PROCESSES = 3
_PATIENCE_SECONDS = 120
_ANSWER = decoder(FullDecision)


class BrokenPromiseError(Exception):
    """What a drill saw that must never happen."""


def require(holds: object, fault: str) -> None:
    if not holds:
        raise BrokenPromiseError(fault)


def _for_rehearsal(policy: Policy) -> Policy:
    """A copy of the policy that enforces all, notifies nobody, and moves money even as a draft."""
    root = copy.deepcopy(policy.document.root) | {"draft": False}
    modes.enforce_all(root)
    for queue in root.get("escalation", {}).get("queues", {}).values():
        queue.pop("notify", None)
    for name, account in policy.accounts.items():
        # An empty account waits for a deposit, and no payment could be drilled before one.
        if account.opening_balance == 0:
            root["money"]["accounts"][name].pop("opening_balance", None)
    return loader.restore(to_json(root), to_json(root), loader.decimals_in(policy))


class _Worker:
    def __init__(self) -> None:
        # -P: a file in the user's folder must not stand in for a module.
        command = [sys.executable, "-P", "-m", "rightofway.workbench.drills.worker"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def post(self, location: str, now: int, request: Sent | None) -> None:
        assert self.process.stdin is not None
        # If the process has died, `take` says so.
        with suppress(BrokenPipeError):
            self.process.stdin.write(encode([location, now, request]) + b"\n")
            self.process.stdin.flush()

    def take(self) -> bytes:
        assert self.process.stdout is not None
        watchdog = threading.Timer(_PATIENCE_SECONDS, self.process.kill)
        watchdog.start()
        try:
            return self.process.stdout.readline()
        finally:
            watchdog.cancel()

    def kill(self) -> None:
        self.process.kill()
        self.process.communicate()


class DrillProcesses:
    def __init__(self, policy: Policy) -> None:
        self.policy = _for_rehearsal(policy)
        self._folder = TemporaryDirectory(prefix="rightofway-drill-")
        self._workers = [_Worker() for _ in range(PROCESSES)]
        self._stores_made = 0

    def new_store(self) -> DrillStore:
        """Makes an empty store."""
        self._stores_made += 1
        location = str(Path(self._folder.name) / f"{self._stores_made}.db")
        with closing(open_store(location)) as store:
            store.simulated_now = START
            activation.adopt(store, self.policy.source, self.policy.document.file, self.policy)
        return DrillStore(self, location)

    def exchange(self, location: str, now: int, sent: dict[int, Sent | None]) -> list[bytes]:
        """Gives each of these processes its request, and only then waits for any answer."""
        for index, request in sent.items():
            self._workers[index].post(location, now, request)
        answers = {index: self._workers[index].take() for index in sent}
        for index in (index for index, answer in answers.items() if not answer):
            self.kill(index)
        require(all(answers.values()), "A process died, or gave no answer.")
        return list(answers.values())

    def kill(self, index: int) -> None:
        """Kills a process with no chance to clean up, and starts another in its place."""
        self._workers[index].kill()
        self._workers[index] = _Worker()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for worker in self._workers:
            worker.kill()
        self._folder.cleanup()


class DrillStore:
    def __init__(self, processes: DrillProcesses, location: str) -> None:
        self.processes = processes
        self.policy = processes.policy
        self.location = location
        self.now = START

    def send(self, request: Sent, process: int = 0, skew: int = 0) -> FullDecision:
        (answer,) = self.processes.exchange(self.location, self.now + skew, {process: request})
        decision: FullDecision = _ANSWER.decode(answer)
        return decision

    def together(self, requests: Sequence[Sent]) -> list[FullDecision]:
        """Sends each request from a process of its own, all at once."""
        self.processes.exchange(self.location, self.now, dict.fromkeys(range(len(requests))))
        answers = self.processes.exchange(self.location, self.now, dict(enumerate(requests)))
        return [_ANSWER.decode(answer) for answer in answers]
