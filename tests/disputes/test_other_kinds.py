"""Instructions hold every kind of write."""

import pytest

from support import outcome

SLOT = {"start": "2030-06-01T09:00:00Z", "end": "2030-06-01T10:00:00Z"}
WRITES = {
    "book": ({"resource": "room:1", **SLOT}, "granted"),
    "update": ({"resource": "customer:1", "base": 0, "set": {"name": "Ada"}}, "done"),
    "remember": ({"subject": "ada", "slot": "diet", "value": "vegan"}, "done"),
    "defer": ({"resource": "page:1", "ttl": "100d"}, "granted"),
    "propose": ({"topic": "ui", "choice": "a", "concern": "Rework."}, "granted"),
}


@pytest.mark.parametrize("op", WRITES)
@pytest.mark.parametrize("ending", ["approved", "instruction_cancelled", "instruction_expired"])
def test_a_write_waits_and_then_goes_on(team, op, ending):
    fields, status = WRITES[op]
    team.instruct(ttl="2h")
    assert outcome(team.send(op, "writer", key="k", **fields)) == ("pending", "instruction")
    assert not team.send("get", "dana", resource="customer:1").values
    assert not team.send("recall", "dana", subject="ada").values
    if ending == "approved":
        team.send("approve", "dana", id="writer:k")
    elif ending == "instruction_cancelled":
        team.send("cancel", "dana", key="w")
    else:
        team.wait("2h")
    assert team.status("writer:k").status == status
    events = [e["event"] for entry in team.entries(id="writer:k") for e in entry.get("reviews", ())]
    assert events == ["opened", ending]


@pytest.mark.parametrize("op", ["book", "update", "remember", "defer"])
@pytest.mark.parametrize(("then", "status"), [("proceed", "pending"), ("expire", "expired")])
def test_silence_does_not_free_it(new_team, op, then, status):
    team = new_team(instructions=f"on_timeout: {then}")
    team.instruct()
    team.send(op, "writer", key="early", **WRITES[op][0])
    assert team.status("writer:early", after="9h").status == status
    team.send("cancel", "writer", key="early")
    assert team.send(op, "writer", key="late", **WRITES[op][0]).status == status


def test_a_later_instruction_leaves_what_took_effect(team):
    for op in ("book", "update", "remember"):
        team.send(op, "writer", key=op, **WRITES[op][0])
    team.instruct()
    found = [team.status(f"writer:{op}").status for op in ("book", "update", "remember")]
    assert found == ["granted", "done", "done"]


def test_new_claims_are_refused_and_old_ones_are_kept(team):
    def claim(name):
        return team.send("claim", "writer", instance="1", resources=[f"file:{name}"])

    claim("a")
    team.instruct()
    assert outcome(claim("b")) == ("denied", "instruction")
    assert claim("a").status == "granted"
    assert team.send("release", "writer", instance="1").status == "ok"
    team.send("cancel", "dana", key="w")
    assert claim("b").status == "granted"
