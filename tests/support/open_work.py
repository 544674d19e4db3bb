"""A day's work of every kind, left unfinished as an upgrade would find it."""

from support import workload

POLICY = (
    workload.policy_text()
    .replace("conflicts: {timeout: 30m,", 'conflicts: {notify: ["env:KEPT_CHAT"], timeout: 30m,')
    .replace(
        "  accounts:\n",
        "  accounts:\n"
        "    till: {currency: USD, writer: payer, opening_balance: 90000, approval_above: 900}\n",
    )
)
# Each payment's key says where it was left.
AMOUNTS = {"done": 110, "unknown": 120, "running": 130, "granted": 140, "asked": 5000}
SLOT = {"resource": "room:9", "start": "2031-05-01T09:00:00Z", "end": "2031-05-01T10:00:00Z"}


def payment(name, **changes):
    terms = {"account": "till", "amount": AMOUNTS[name], "payee": f"vendor-{name}"}
    act = {"op": "act", "agent": "payer", "action": "pay", "resource": f"invoice:{name}"}
    return {**act, **terms, "key": name, "begin": name != "granted", **changes}


def leave(engine):
    def send(status, **request):
        decision = engine.submit(request)
        assert decision.status == status, decision.message

    # The workload's instructions end before this work begins.
    engine.set_clock(engine.now + 3600 * 10**6)
    for name in ("done", "unknown", "running"):
        send("started", **payment(name))
    send("done", op="finish", agent="payer", key="done", outcome="done", result="receipt")
    send("unknown", op="finish", agent="payer", key="unknown", outcome="unknown")
    send("granted", **payment("granted"))
    send("pending", **payment("asked"))
    send("granted", op="claim", agent="cash", instance="1", resources=["file:kept/**"], ttl="1h")
    send("granted", op="book", agent="cash", key="slot", **SLOT)
    send("done", op="update", agent="cash", resource="customer:9", base=0, set={"name": "Ada"})
    send("done", op="remember", agent="payer", subject="9", slot="diet", value="vegan")


def questions(ids):
    yield from ({"op": "status", "id": each} for each in ids)
    yield from ({"op": "status", "id": f"payer:{name}"} for name in AMOUNTS)
    yield from ({"op": "balance", "account": name} for name in ("operating", "till"))
    yield from ({"op": op} for op in ("inbox", "claims", "bookings"))
    for number in "019":
        yield {"op": "get", "resource": f"customer:{number}"}
        yield {"op": "recall", "subject": number}
