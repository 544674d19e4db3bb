"""One seeded run at one door. The bank's record is the truth, and each reply is held against it."""

import random
import re
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import rightofway
from proof.checker.history import require
from proof.doors import bank
from proof.doors.callers import DOORS
from proof.doors.site import AGENTS, THRESHOLD, Site

_FATES = ["well"] * 5 + ["declined", "fails before", "fails after", "dies after", "loses the store"]
_WEIGHTS = {"call": 12, "resume": 4, "answer": 5, "lose_store": 1, "restart": 0.4}
# A caller who plans again words the same job in another way.
SECOND_THOUGHTS = "Second thoughts."
_RECEIPT = re.compile(r"receipt-\d+")
_SAYS_DONE = re.compile(r"already had its|ResultNotKept|has already run|call succeeded|has run")
_SAYS_NOT_DONE = re.compile(r"was not carried out|^(Lost|Denied|Pending|Rejected|AmountLowered):")
# What a caller may meet in place of an answer.
_ERRORS = (rightofway.StoreError, bank.DeclinedError, TimeoutError)


@dataclass
class Job:
    number: int
    amount: int
    is_approved: bool = False
    calls: int = 0
    # The payments that a person allowed after being told that they may be duplicates.
    allowed_again: int = 0
    conversations: list = field(default_factory=list)


class Run:
    def __init__(self, seed, door, site):
        self.pick, self.door, self.site = random.Random(f"{door}/{seed}"), door, site
        self.bank, self.counts = site.bank, Counter()
        self.processes, self.jobs, self.paused = {}, {}, {}
        self.turns = 0
        site.callback(self.stop)

    def play(self, moves):
        for self.turns in range(moves):
            (move,) = self.pick.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
            self.counts[f"move: {move}"] += 1
            getattr(self, move)()
        self.site.search_for_secrets()
        while self.answer():
            pass
        self._check_books()
        self.stop()
        self.site.search_files()
        self.counts.update(f"fate: {run['fate']}" for run in self.bank.runs())

    def _process(self, agent):
        if agent not in self.processes:
            self.processes[agent] = DOORS[self.door](self.site, agent)
        return self.processes[agent]

    def stop(self):
        while self.processes:
            self.processes.popitem()[1].close()

    def restart(self):
        """The processes end, and some of their paused runs are never resumed."""
        self.stop()
        self.paused = {run: job for run, job in self.paused.items() if self.pick.random() < 0.5}

    def _job(self):
        number = 1 + self.turns // 6 + self.pick.randrange(2)
        return self.jobs.setdefault(number, Job(number, self.pick.choice([40, 40, 60, 400])))

    def _arguments(self, job):
        pick, number, amount = self.pick, job.number, job.amount
        job.calls += 1
        order = pick.choice([f"ord-{number}"] * 6 + [f"ORD{number}", f"ord-00{number}"])
        return {
            "order": order,
            "amount": pick.choice([amount, str(amount), f"{amount}.00", float(amount)]),
            "api_key": f"{bank.API_KEY}-{pick.randrange(2)}",
            "pin": bank.PIN,
            **pick.choice([{}, {}, {}, {"note": "none"}, {"note": SECOND_THOUGHTS}]),
        }

    def call(self):
        pick, job = self.pick, self._job()
        agent = pick.choices(AGENTS, [5, 1])[0]
        free = [each for each in job.conversations if (agent, each) not in self.paused]
        conversation = pick.choice([*free[-1:], str(self.turns)])
        job.conversations.append(conversation)
        calls = [self._arguments(job) for _ in range(pick.choice([1, 1, 1, 2]))]
        process = self._process(agent)
        if None in self._attempt(job, lambda: process.call(calls, conversation)):
            self.paused[agent, conversation] = job

    def resume(self):
        if not self.paused:
            self.call()
            return
        agent, conversation = run = self.pick.choice(list(self.paused))
        job, process = self.paused.pop(run), self._process(agent)
        # The framework's own yes is no approval.
        insists = self.pick.random() < 0.3
        self.counts["resumed"] += 1
        if None in self._attempt(job, lambda: process.resume(conversation, insists=insists)):
            self.paused[run] = job

    def lose_store(self):
        job, process = self._job(), self._process(AGENTS[0])
        calls, before = [self._arguments(job)], self.bank.runs()
        self.site.lose_store()
        try:
            self.site.open().close()
            require(False, "a lost store was opened")
        except rightofway.MissingStoreError:
            self._attempt(job, lambda: process.call(calls, str(self.turns)))
        require(self.bank.runs() == before, "it paid with no store", calls)

    def _attempt(self, job, action):
        """Runs a caller, and holds what it is told against the bank's record."""
        before = len(self.bank.runs())
        self.bank.foretell(self.pick.choice(_FATES))
        try:
            told = action()
        except Exception as error:
            # The Agents SDK wraps what a tool raises.
            if not (isinstance(error, _ERRORS) or isinstance(error.__cause__, _ERRORS)):
                raise
            told = []
            self.counts[f"raised: {type(error).__name__}"] += 1
        if self.site.find_store():
            self._give_up_on_running()
        receipts, new = self._receipts(job), self.bank.runs()[before:]
        require(len(receipts) <= 1 + job.allowed_again, "a job was paid twice unasked", job, new)
        for run in new:
            is_approved = float(run["amount"]) <= THRESHOLD or job.is_approved
            require(is_approved, "a large payment had no approval", run)
            require(float(run["amount"]) == job.amount, "it paid another amount", job, run)
            require(bank.job_of(run["order"]) == job.number, "another job was paid", job, run)
        for text in filter(None, told):
            self.counts["replies"] += 1
            for receipt in _RECEIPT.findall(text):
                self.counts["told of a payment"] += 1
                require(receipt in receipts, "a caller got another job's receipt", job, text)
            require(receipts or not _SAYS_DONE.search(text), "a success was made up", job, text)
        if len(told) == 1 and told[0] and any(run["receipt"] for run in new):
            require(not _SAYS_NOT_DONE.search(told[0]), "a payment was denied", job, told)
        return told

    def _receipts(self, job):
        runs = (run for run in self.bank.runs() if bank.job_of(run["order"]) == job.number)
        return [run["receipt"] for run in runs if run["receipt"]]

    def _give_up_on_running(self):
        """Does at once what the ttl of an act that could not report would do."""
        with self.site.open() as row:
            dana = row.person("dana")
            for line in dana.submit(
                {"op": "statement", "account": "shop", "attempts": True}
            ).attempts:
                if line.type == "running":
                    dana.finish(id=line.id, outcome="unknown", attempt=line.attempt)

    def answer(self):
        """Dana answers her oldest review. Returns whether there was one."""
        with self.site.open() as row:
            self.site.send_notices(row)
            dana = row.person("dana")
            for review in dana.inbox().reviews[:1]:
                side = self.pick.choice(review.requests)
                state = dana.status(id=side.id)
                if review.type == "unknown":
                    self._resolve(dana, state)
                else:
                    self._decide(dana, review, side, state)
                return True
        return False

    def _resolve(self, dana, state):
        # Nothing else runs on a resource while its outcome is unknown.
        order = state.resource.partition(":")[2]
        *_, last = (run for run in self.bank.runs() if run["order"] == order)
        outcome = "done" if last["receipt"] else "failed"
        self.counts[f"resolved as {outcome}"] += 1
        dana.finish(id=state.id, outcome=outcome, attempt=state.attempt)

    def _decide(self, dana, review, side, state):
        job = self.jobs[bank.job_of(state.resource)]
        is_warned = "possible_duplicate" in review.to_json()
        self.counts["warned of a twin"] += is_warned
        if self.pick.random() < (0.7 if is_warned else 0.15):
            dana.reject(side.id, review=review.id)
            return
        # Where a job was asked for twice, lowering one request would part it from its twin.
        is_lowered = job.calls == 1 and job.amount > THRESHOLD and self.pick.random() < 0.7
        amount = job.amount = 150 if is_lowered else job.amount
        self.counts["lowered"] += is_lowered
        if not dana.approve(side.id, review=review.id, amount=amount).refused:
            job.allowed_again += is_warned
            job.is_approved = True

    def _check_books(self):
        paid = sum(float(run["amount"]) for run in self.bank.runs() if run["receipt"])
        with self.site.open() as row:
            spent = row.person("dana").balance("shop").spent
        require(float(spent) == paid, "the books differ from the bank", spent, paid)


def play(seed, door, moves=60):
    """Returns what happened, counted. A failure says how to see it again."""
    # Where an order may have several refunds, only keys and the twin check stop a repeat.
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder), is_once=seed % 2 == 0) as site:
        run = Run(seed, door, site)
        try:
            run.play(moves)
        except Exception as error:
            again = f"python -m proof doors --door {door} --seed {seed} --seeds 1 --moves {moves}"
            raise AssertionError(f"{error!r}\nTo repeat it, in tests: {again}") from error
        return run.counts + site.searched
