import json
from pathlib import Path

import pytest

from rightofway.store import log
from support.serving import POLICY, payment

INBOX = {"op": "inbox"}


def code(client):
    return client.post("/v1/requests", json=INBOX).status_code


def test_create_prints_only_the_token_and_nothing_keeps_it(cli, write_policy, store, open_row):
    write_policy(POLICY)
    made = cli("token", "create", "--agent", "billing", "--channel", "phone", "--store", store)
    (secret,) = made.stdout.split()
    listed = cli("token", "list", "--json", "--store", store).stdout
    (token,) = json.loads(listed)["tokens"]
    assert (token["agent"], token["channels"], token["state"]) == ("billing", ["phone"], "active")
    assert "is revoked" in cli("token", "revoke", secret, "--store", store).stdout
    assert "revoked" in cli("token", "list", "--store", store).stdout

    entries = [e.body for e in log.stream(open_row(POLICY).engine.store) if e.type == "token"]
    assert [json.loads(body)["event"] for body in entries] == ["created", "revoked"]
    files = [path.read_bytes() for path in Path().glob("store.db*")]
    for kept in (*files, listed.encode(), "".join(entries).encode()):
        assert secret.rpartition("_")[2].encode() not in kept


@pytest.mark.parametrize(
    ("args", "said"),
    [
        (["create"], "one of --agent"),
        (["create", "--agent", "billing", "--person", "dana"], "one of --agent"),
        (["create", "--agent", "biling"], "billing"),
        (["create", "--person", "billing"], "scope.people"),
        (["create", "--agent", "billing", "--ttl", "0s"], "longer than zero"),
        (["create", "--agent", "billing", "--ttl", "soon"], "soon"),
        (["revoke", "row_abc_secret"], "no token"),
    ],
)
def test_mistakes_are_named(cli, write_policy, args, said):
    write_policy(POLICY)
    ran = cli("token", *args)
    assert (ran.exit_code, ran.stdout) == (2, "")
    assert said in ran.stderr
    assert "secret" not in ran.stderr


def test_a_revoked_token_fails_on_the_very_next_call(served):
    token = served.row.tokens.create(agent="billing")
    client, other = served.http(token), served.http(agent="billing")
    assert code(client) == 200
    served.row.tokens.revoke(token)
    assert (code(client), code(client), code(other)) == (401, 401, 200)


def test_a_write_with_an_expired_token_leaves_nothing(simulated):
    client = simulated.http(agent="billing", ttl="1h")
    assert client.post("/v1/requests", json=payment("a", ttl="9h")).status_code == 200
    simulated.advance("1h")
    batch = {"requests": [payment("b"), payment("c", "1.001")]}
    assert client.post("/v1/batch", json=batch).status_code == 401
    assert simulated.row.agent("billing").balance("operating").held == "10.00"


def test_a_token_ends_by_the_stores_clock_and_is_never_extended(simulated):
    tokens = simulated.row.tokens
    token = tokens.create(agent="billing", ttl="2h")
    client = simulated.http(token)
    assert tokens.expire(token, after="1h").expires == "2030-01-01T01:00:00Z"
    assert tokens.expire(token, after="9h").expires == "2030-01-01T01:00:00Z"
    simulated.advance("59m")
    assert code(client) == 200
    simulated.advance("1m")
    assert code(client) == 401
    assert tokens.expire(token, after="1h").state == "expired"
