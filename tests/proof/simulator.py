"""One seeded run: a crowd of callers, three engines on one store, and all that goes wrong."""

import json
import random
from collections import Counter, deque
from contextlib import closing, nullcontext
from functools import cache
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from proof import policies
from proof.bank import Bank
from proof.checker import Call, Checker
from proof.crashes import Crash, crashing
from proof.crowd import Crowd
from rightofway.access.calls import Submission
from rightofway.engine import activation, archival
from rightofway.engine.core import Engine
from rightofway.engine.simulation import START
from rightofway.policy import loader
from rightofway.store import log
from rightofway.store.sqlite import SqliteStore
from rightofway.values.errors import PolicyError
from rightofway.values.times import DAY, HOUR, MINUTE, SECOND

_JUMPS = [20 * SECOND, 5 * MINUTE, 15 * MINUTE] * 3 + [3 * HOUR, DAY, -MINUTE, -HOUR, -2 * DAY]
_ROUNDS_TO_END = 60


class RunFailedError(AssertionError):
    pass


@cache
def _parsed(version, variant):
    """Without reading it as YAML, which would take longer than the requests do."""
    text = json.dumps(policies.policy(version, variant))
    return loader.restore(text, text)


class Run:
    def __init__(self, seed, store, folder=None):
        """Without a `folder`, nothing is archived."""
        self.pick, self.store, self.folder = random.Random(seed), store, folder
        self.counts, self.replies = Counter(), sha256()
        self.bank, self.checker = Bank(), Checker(store.id)
        self.crowd = Crowd(self.pick, self.send, self.bank)
        self.is_calm = True
        self.version = self.logged = self.calls = self.ahead = 0
        # Calls that the network may deliver again, however late, and those that were answered.
        self.echoes, self.heard = deque(maxlen=60), set()
        store.simulated_now = START
        self.change_policy()
        self.processes = [self._start(activation.current(store)) for _ in range(3)]

    def _start(self, active):
        engine = Engine(self.store, active)
        # So that keys and ids are the same on every run.
        engine.store_id = "proof"
        engine.new_key = lambda: f"~{self.pick.getrandbits(64)}"
        return engine

    def play(self, moves):
        self.is_calm = False
        for _ in range(moves):
            self._disturb()
            self.crowd.move()
        self.is_calm = True
        # The unknown outcomes of observed acts reach an inbox only once they are enforced.
        while self.checker.observes_anything:
            self.change_policy()
        self._wind_down()
        self.checker.finish(self.bank.record, list(log.stream(self.store)))
        self.counts.update({f"checked: {name}": n for name, n in self.checker.seen.items()})
        self.counts.update(effects=len(self.bank.record), entries=self.logged)

    def _wind_down(self):
        self.crowd.lift_instructions()
        for _ in range(_ROUNDS_TO_END):
            if self.crowd.answer_everything():
                continue
            # The clock may have been set back a long way.
            self.store.simulated_now += 60 * DAY
            if not self.crowd.answer_everything():
                break
        self.store.simulated_now += 60 * DAY
        self.crowd.take_stock()

    def _disturb(self):
        pick = self.pick
        self.store.simulated_now += pick.choice([0, 0, SECOND, 3 * SECOND])
        chance = pick.random()
        if chance < 0.02:
            jump = pick.choice(_JUMPS)
            # A clock that was set back is put right by the next jump forward.
            behind = max(self.checker.now - self.store.simulated_now, 0) if jump > 0 else 0
            self.store.simulated_now += jump + behind
            self.counts["clock forward" if jump > 0 else "clock back"] += 1
        elif chance < 0.024:
            self.change_policy()
        elif chance < (0.04 if self.ahead else 0.025):
            self._leap()
        elif chance > 0.9985 and self.folder:
            self._archive()
        elif chance < 0.07 and self.echoes:
            late = pick.sample(self.echoes, min(len(self.echoes), pick.choice([1, 1, 3])))
            self.counts["repeated"] += len(late)
            self._deliver(late)

    def _leap(self):
        """Throws the clock far ahead, or puts it right again."""
        change = -self.ahead or self.pick.choice([3 * DAY, 400 * DAY])
        self.store.simulated_now += change
        self.ahead += change
        self.counts["clock leaps"] += change > 0

    def _archive(self):
        """Archives what is more than an hour old, or brings everything back."""
        is_back = self.pick.random() < 0.4
        file = Path(self.folder, f"{self.pick.getrandbits(64)}.gz")
        try:
            with self._danger(0.4):
                if is_back:
                    moved = archival.unarchive(self.store)
                else:
                    moved = archival.archive(self.store, self.checker.now - HOUR, file)
            self.counts["entries unarchived" if is_back else "entries archived"] += moved.entries
        except Crash as crash:
            self.counts[f"crash: {crash.step}"] += 1
        self.checker.see([], self._news())

    def change_policy(self):
        version, variant = self.version + 1, self.pick.randrange(policies.VARIANTS)
        self.checker.offered(policies.policy(version, variant))
        new = _parsed(version, variant)
        try:
            with self._danger(0.2):
                activation.adopt(self.store, new.source, "rightofway.yaml", new)
        except Crash as crash:
            self.counts[f"crash: {crash.step}"] += 1
        self.checker.see([], self._news())
        self.counts["policies"] += self.checker.version - self.version
        self.version = self.checker.version
        if not self.is_calm:
            self._offer_unbumped_edit()

    def _offer_unbumped_edit(self):
        other = _parsed(self.version, self.pick.randrange(policies.VARIANTS))
        try:
            activation.adopt(self.store, other.source, "rightofway.yaml", other)
        except PolicyError:
            self.counts["policies refused"] += 1
        self.checker.see([], self._news())

    def send(self, request):
        """The reply, or None if the caller gave up. Half of the calls are named, as over HTTP."""
        self.calls += 1
        name = f"call-{self.calls}"
        job = Submission(
            {**request, "reason": name}, call=name if self.pick.random() < 0.5 else None
        )
        # An `amend` says what is true now, so only its call's name can make a late copy harmless.
        is_repeatable = request["op"] != "amend" or job.call
        if is_repeatable and request["op"] not in ("inbox", "status", "get", "erase"):
            self.echoes.append(job)
        while (reply := self._deliver([job])[0]) is None and self.pick.random() < 0.7:
            pass
        return reply

    def _danger(self, share):
        pick = self.pick
        if self.is_calm or pick.random() >= share:
            return nullcontext()
        step = int(pick.expovariate(1 / 9))
        return crashing(
            self.store, pick.choice([step, step, step, "before commit", "after commit"])
        )

    def _deliver(self, jobs):
        place, step = self.pick.randrange(len(self.processes)), None
        if jobs[0].sent["op"] == "erase":
            # The checker must read what deadlines log before an erasure blanks it.
            self.processes[place].settle()
            self.checker.see([], self._news())
        try:
            with self._danger(0.06):
                replies = [_as_seen(each) for each in self.processes[place].submit_many(jobs)]
        except Crash as crash:
            replies, step = [None] * len(jobs), crash.step
            self.counts[f"crash: {step}"] += 1
            self.processes[place] = self._start(self.processes[place].active)
        # A group that is cut short may have committed its first part.
        is_undone = step not in (None, "after commit") and len(jobs) == 1
        calls = [Call(j.sent, r, j.call, is_undone) for j, r in zip(jobs, replies, strict=True)]
        self.checker.see(calls, self._news())
        self.counts["requests"] += len(jobs)
        self.replies.update(json.dumps(replies, sort_keys=True, default=str).encode())
        if step is None and not self.is_calm and self.pick.random() < 0.03:
            self.counts["replies lost"] += len(jobs)
            return [None] * len(jobs)
        for call in calls:
            self._hand_over(call)
        return replies

    def _hand_over(self, call):
        if call.reply is None or call.name in self.heard:
            return
        if call.name:
            self.heard.add(call.name)
        self.counts[f"op: {call.request['op']}"] += 1
        self.counts[f"status: {call.reply['status']}"] += 1
        if call.reply["status"] in ("denied", "lost", "pending"):
            self.counts[f"rule: {call.reply['rule']}"] += 1
        self.crowd.hear(call.request, call.reply)

    def _news(self):
        with self.store.reading() as reader:
            entries = log.page(reader, self.logged, 100_000)
        self.logged += len(entries)
        return entries


def _as_seen(outcome):
    if isinstance(outcome, Exception):
        raise outcome
    return outcome.to_dict()


def simulate(seed, store, moves=1500):
    """Returns what happened, counted. A failure says how to see it again."""
    try:
        with TemporaryDirectory() as folder:
            run = Run(seed, store, folder)
            run.play(moves)
    except Exception as error:
        again = f"python -m proof simulate --seed {seed} --moves {moves} --requests 1"
        raise RunFailedError(f"Seed {seed}: {error!r}\nTo repeat it, in tests: {again}") from error
    finally:
        store.close()
    return run.counts


def fingerprint(seed, moves=1500):
    """A run's requests, a digest of its replies, and its log's last hash, which covers each byte.

    Nothing crashes, since a crash is placed by counting statements, which a refactoring may change.
    """
    with patch("os.urandom", random.Random(seed).randbytes), closing(SqliteStore(None)) as store:
        run = Run(seed, store)
        run._danger = lambda share: nullcontext()
        run.play(moves)
        with store.reading() as reader:
            return run.counts["requests"], run.replies.hexdigest(), log.last(reader).hash.hex()
