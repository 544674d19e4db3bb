import multiprocessing
from contextlib import closing

import pytest

from rightofway.store import log, open_store


class Forked:
    """Runs a function in a process of its own."""

    def __init__(self, work, *args):
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        self.process = context.Process(target=self._run, args=(theirs, work, args))
        self.process.start()
        theirs.close()

    @staticmethod
    def _run(pipe, work, args):
        try:
            pipe.send(work(*args))
        except Exception as error:
            pipe.send(error)

    def result(self):
        assert self._pipe.poll(90), "the process did not finish"
        outcome = self._pipe.recv()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@pytest.fixture
def backend():
    return "postgres"


@pytest.fixture
def fork():
    started = []

    def start(work, *args):
        started.append(Forked(work, *args))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.join()


@pytest.fixture
def pay():
    def request(number, **more):
        money = {"account": "operating", "amount": "10"}
        what = {"key": f"pay-{number}", "action": "pay", "resource": f"invoice:{number}"}
        return {"op": "act", "agent": "invoice-agent", **what, **money, **more}

    return request


@pytest.fixture
def checked_log():
    """A store's entries, once each link of their chain has been worked out again here."""

    def read(location):
        with closing(open_store(location)) as store:
            entries, previous = list(log.stream(store)), log.GENESIS
        for entry in entries:
            previous = log.link(previous, store.id, entry[:6], entry.digest)
            assert entry.hash == previous
        assert [entry.seq for entry in entries] == list(range(1, len(entries) + 1))
        assert [entry.at for entry in entries] == sorted(entry.at for entry in entries)
        return entries

    return read
