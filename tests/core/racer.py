"""Pays invoices as fast as it can, and prints each decision once it has been acknowledged."""

import os
import random
import sys

import rightofway


def main(policy, store, name, invoices):
    print("ready", flush=True)
    sys.stdin.readline()
    row = rightofway.open(policy, store=store)
    agent = row.agent("invoice-agent")
    order = random.Random(name).sample(range(int(invoices)), int(invoices))
    for invoice in order:
        # Half of the racers share their keys, and the rest each make up their own.
        key = f"pay-{invoice}" if int(name) % 2 else f"{name}-{invoice}"
        decision = agent.act(
            "pay", f"invoice:{invoice}", key=key, account="operating", amount=1, begin=True
        )
        os.write(1, decision.to_json().encode() + b"\n")
        if decision.status == "started":
            os.write(1, agent.finish(key, outcome="done").to_json().encode() + b"\n")


main(*sys.argv[1:])
