"""Kills real workers with SIGKILL while they pay, then holds the store to what they were told.

Workers are forked from this process, which is warm, so that a kill costs no start-up. Each has
several threads, whose requests share commits.
"""

import json
import os
import random
import select
import signal
import threading
import time
import traceback
from itertools import count

import rightofway
from proof.checker import chain
from proof.checker.history import require
from rightofway.state import abridgement
from rightofway.store import log

POLICY = """
policy_version: 1
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
money: {accounts: {main: {currency: USD, writer: "*", approval_above: never}}}
"""
WORKERS = 4
THREADS = 4
# Workers move on to the next invoices as their shared diary grows, so they keep colliding.
_BYTES_AN_INVOICE = 500
_PATIENCE_SECONDS = 300


def _work(row, diary, ready, seed, thread):
    def note(*words):
        os.write(diary, json.dumps([[seed, thread], *words]).encode() + b"\n")

    def send(**request):
        note("sent")
        reply = row.submit({"agent": agent, "key": key, **request})
        note("told", reply.id, reply.status, reply.attempt, reply.resource)
        return reply

    pick = random.Random(f"{seed}.{thread}")
    for turn in count(-pick.randrange(6)):
        invoice = f"invoice:{os.fstat(diary).st_size // _BYTES_AN_INVOICE + pick.randrange(3)}"
        agent, key = (
            pick.choice(["ann", "bob"]),
            pick.choice([invoice, f"{seed}.{thread}/{invoice}"]),
        )
        reply = send(op="act", action="pay", resource=invoice, account="main", amount=1, begin=True)
        if reply.status == "started":
            outcome = pick.choice(["done"] * 4 + ["failed"])
            if outcome == "done":
                note("paid", invoice)
            send(op="finish", outcome=outcome, attempt=reply.attempt)
        if turn == thread == 0:
            os.close(ready)


def _fork(row, diary, seed):
    """Returns its pid, and a pipe that closes once it is at work."""
    waiting, ready = os.pipe()
    if pid := os.fork():
        os.close(ready)
        return pid, waiting
    try:
        # It ends by itself if this process is killed first.
        signal.alarm(_PATIENCE_SECONDS)
        threading.excepthook = lambda failed: (traceback.print_exception(failed[1]), os._exit(1))
        row.engine.on_group = lambda size: size > 1 and os.write(diary, b'[null, "shared"]\n')
        for thread in range(1, THREADS):
            threading.Thread(target=_work, args=(row, diary, ready, seed, thread)).start()
        _work(row, diary, ready, seed, 0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _kill(pid, waiting):
    os.kill(pid, signal.SIGKILL)
    os.close(waiting)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def _kill_in_turn(row, diary, kills):
    pick, workers = random.Random(0), []
    try:
        for seed in range(kills + WORKERS - 1):
            workers.append(_fork(row, diary, seed))
            if len(workers) == WORKERS:
                require(select.select([workers[0][1]], [], [], _PATIENCE_SECONDS)[0], "it is stuck")
                time.sleep(pick.random() * 0.01)
                require(_kill(*workers.pop(0)) == -signal.SIGKILL, "a worker failed by itself")
    finally:
        for worker in workers:
            _kill(*worker)


def run(folder, store, kills):
    """Returns what happened, counted."""
    (folder / "rightofway.yaml").write_text(POLICY)
    with (
        (folder / "diary").open("ab") as diary,
        rightofway.open(folder / "rightofway.yaml", store=store, create=True) as row,
    ):
        row.submit({"op": "act", "agent": "ann", "key": "w", "action": "warm", "resource": "u:p"})
        _kill_in_turn(row, diary.fileno(), kills)
    notes = [json.loads(line) for line in (folder / "diary").read_text().splitlines()]
    with rightofway.open(folder / "rightofway.yaml", store=store) as row:
        counts = _check(row, notes)
    last_words = {tuple(who): word for who, word, *_ in notes if who and who[0] < kills}
    shared = sum(word == "shared" for _, word, *_ in notes)
    require(shared, "no threads shared a commit")
    return {
        "kills": kills,
        "kills inside a request": len(
            {who[0] for who, word in last_words.items() if word == "sent"}
        ),
        "commits that threads shared": shared,
        **counts,
    }


def _check(row, notes):
    balance = row.submit({"op": "balance", "agent": "ann", "account": "main"})
    entries = list(log.stream(row.engine.store))
    chain.verify(row.engine.store.id, entries)
    bodies = (json.loads(abridgement.full_text(entry.body)) for entry in entries)
    logged = [body["decision"] for body in bodies if "amount" in body.get("decision", ())]
    states = {(each["id"], each["status"], each.get("attempt")) for each in logged}
    told = [tuple(note[2:5]) for note in notes if note[1] == "told"]
    for name, status, attempt in told:
        as_logged = "started" if status == "running" else status
        require((name, as_logged, attempt) in states, "a reply was lost", name, status)
    starts = [each for each in told if each[1] == "started"]
    require(len(starts) == len(set(starts)), "an attempt started twice")
    paid = [note[2] for note in notes if note[1] == "paid"]
    require(len(paid) == len(set(paid)), "an invoice was paid twice")

    latest = {each["id"]: each for each in logged}
    ends = {"done": set(), "running": set(), "unknown": set()}
    for name, decision in latest.items():
        stored = row.submit({"op": "status", "agent": "ann", "id": name}).status
        is_same = stored == decision["status"].replace("started", "running")
        require(is_same, "the state and the log differ", name, stored)
        ends.get(stored, set()).add(decision["resource"])
    in_doubt = ends["running"] | ends["unknown"]
    require(ends["done"] <= set(paid) <= ends["done"] | in_doubt, "the bank differs")
    books = (f"{len(ends['done'])}.00", f"{len(in_doubt)}.00")
    require((balance.spent, balance.held) == books, "the books differ", balance, books)
    return {
        "replies": len(told),
        "starts": len(starts),
        "payments": len(paid),
        "left in doubt, and held": len(in_doubt),
        "entries": len(entries),
    }
