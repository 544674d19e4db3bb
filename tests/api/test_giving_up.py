"""A request that was given up keeps neither `close` nor the process waiting for a locked store."""

import subprocess
import sys

import pytest

import rightofway
from rightofway.store.base import LOCK_SECONDS, WHOLE_WORLD

PROGRAM = """
import asyncio, sys, rightofway

async def give_up(row):
    request = {"op": "act", "agent": "clerk", "key": "k", "action": "void", "resource": "invoice:1"}
    try:
        await asyncio.wait_for(row.submit_async(request), 0.2)
    except asyncio.TimeoutError:
        print("gave up", flush=True)

row = rightofway.open(sys.argv[1], store=sys.argv[2])
print("open", flush=True)
input()
asyncio.run(give_up(row))
if sys.argv[3] == "close":
    row.close()
"""
POLICY = """
policy_version: 1
scope: {resources: {invoice: {}}}
ladder: [{id: escalate, queue: conflicts, timeout_minutes: 30}]
"""


@pytest.mark.parametrize("ending", ["close", "exit"])
def test_the_process_ends_while_the_store_is_still_locked(tmp_path, store, ending):
    policy = tmp_path / "rightofway.yaml"
    policy.write_text(POLICY)
    command = [sys.executable, "-c", PROGRAM, str(policy), str(store), ending]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with (
        rightofway.open(policy, store=store, create=True) as row,
        subprocess.Popen(command, text=True, **pipes) as child,
    ):
        assert child.stdout.readline() == "open\n"
        with row.engine.store.transaction([WHOLE_WORLD]) as tx:
            tx.send()
            # The child would give up on the lock by itself only after `LOCK_SECONDS`.
            assert child.communicate("\n", timeout=LOCK_SECONDS * 0.8) == ("gave up\n", "")
        assert child.returncode == 0
        assert row.agent("clerk").status("k").rule == "not_found"
