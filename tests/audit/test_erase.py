import json
import subprocess
from pathlib import Path

import pytest

import rightofway
from rightofway.audit import chain
from rightofway.audit.explain import authorisations, explain
from rightofway.audit.replay import replay
from rightofway.audit.report import build
from rightofway.state import tickets
from support import outcome
from support.workload import Workload, policy_text

SECRET = "hunter2"
COPY_A_BLANK = (
    "UPDATE log SET salt = NULL, body = (SELECT body FROM log WHERE seq = 5) WHERE seq = 3"
)
BELIEF = {"slot": "diet", "value": SECRET}
PAY = {"op": "act", "agent": "payer", "key": "p", "action": "pay", "resource": "invoice:1"}
PAY |= {"account": "operating", "amount": 900, "payee": SECRET, "params": {"iban": SECRET}}


def erase(row, resource, **more):
    return row.submit({"op": "erase", "person": "dana", "resource": resource, **more})


def everything(engine, backend):
    """Every row of every table, so that a table which erasure has not heard of shows up."""
    listing = {
        "sqlite": "SELECT name FROM sqlite_master WHERE type = 'table'",
        "postgres": "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()",
    }
    with engine.store.reading() as reader:
        names = [name for (name,) in reader.rows(listing[backend])]
        return [f"{name}: {row}" for name in names for row in reader.rows(f"SELECT * FROM {name}")]


def pay(row):
    review = row.submit({**PAY, "reason": SECRET}).review.id
    row.submit({"op": "approve", "person": "lee", "id": "payer:p", "review": review})
    row.submit({**PAY, "begin": True})
    done = {"op": "finish", "id": "payer:p", "outcome": "done", "result": SECRET * 2000}
    assert row.submit({**done, "agent": "cash"}).status == "denied"
    assert row.submit({**done, "agent": "payer"}).status == "done"


def close_all(row, resource):
    while (refusal := erase(row, resource, dry_run=True)).rule == "wrong_state":
        for rival in refusal.rivals:
            about = {"person": "dana", "id": rival.id}
            attempt = row.submit({"op": "status", **about}).attempt or 1
            if row.submit({"op": "cancel", **about}).status == "error":
                ended = row.submit({"op": "finish", **about, "outcome": "done", "attempt": attempt})
                assert ended.status == "done", ended


def test_a_precedent_is_erased_with_its_topic(simulate, backend):
    row = simulate(policy_text())
    own = {"person": "dana", "key": "k"}
    row.submit({"op": "propose", **own, "topic": "api", "choice": SECRET, "concern": "Speed."})
    assert row.submit({"op": "finish", **own, "outcome": "done"}).status == "done"
    marks = [each for each in everything(row.engine, backend) if each.startswith("marks:")]
    assert any(SECRET in each for each in marks)
    assert erase(row, "topic:api").status == "ok"
    assert [each for each in everything(row.engine, backend) if SECRET in each] == []


@pytest.mark.parametrize("seed", [0, 1])
def test_nothing_of_a_mixed_workload_is_left_and_the_rest_goes_on(simulate, backend, seed):
    row = simulate(policy_text())
    engine, doomed = row.engine, ["invoice:1", "customer:0", "subject:0", "room:0"]
    doomed += ["file:a/**", "topic:api"]
    work = Workload(engine, seed, mark=lambda about: SECRET if about in doomed else "other")
    work.run(300)
    head = chain.head(engine.store)
    for resource in doomed:
        close_all(row, resource)
        assert erase(row, resource).status == "ok"
    rows = everything(engine, backend)
    assert [each for each in rows if SECRET in each] == []
    assert any(each.startswith("beliefs") and "other" in each for each in rows)
    work.run(80)
    verified = chain.verify(engine.store, [head])
    assert verified.ok and verified.erased
    assert build(engine).erased == verified.erased
    with replay(engine, engine.policy) as result:
        assert (result.changed, result.erased) == (0, verified.erased)


def test_no_byte_is_left_in_the_files_while_others_have_them_open(open_row, backend, store):
    row, other = open_row(policy_text()), open_row(policy_text())

    def stored():
        if backend == "sqlite":
            # In a process of its own: closing a file would drop this one's locks on it.
            files = Path(store).parent.glob("store.db*")
            return subprocess.run(["cat", *files], capture_output=True).stdout
        with row.engine.store.reading() as reader:
            return repr(reader.rows("SELECT body FROM log")).encode()

    pay(row)
    other.submit({"op": "remember", "agent": "payer", "subject": "ada"} | BELIEF)
    assert SECRET.encode() in stored()
    assert erase(row, "invoice:1").status == erase(row, None, subject="ada").status == "ok"
    assert SECRET.encode() not in stored()
    assert other.submit({"op": "recall", "agent": "payer", "subject": "ada"}).values == {}


def test_no_sample_is_left_in_the_statistics_of_an_emptied_table(cluster, write_policy):
    url = cluster.new_store()
    with rightofway.open(write_policy(policy_text()), store=url, create=True) as row:
        for value in (SECRET, f"{SECRET}!"):
            row.agent("payer").remember("ada", "diet", value)
        row.engine.store.purge()

        def samples():
            with row.engine.store.reading() as reader:
                sql = "SELECT pg_stats::text FROM pg_stats WHERE schemaname = current_schema()"
                return repr(reader.rows(sql))

        assert SECRET in samples()
        assert erase(row, None, subject="ada").status == "ok"
        assert SECRET not in samples()
        assert row.agent("payer").remember("ada", "diet", "fish").status == "done"


def test_a_reason_goes_though_its_key_has_been_used_again(simulate, backend):
    row = simulate(policy_text())
    asked = row.submit(PAY)
    row.person("lee").reject(asked.id, review=asked.review.id, reason=SECRET)
    again = row.submit({**PAY, "resource": "invoice:2", "payee": "v-7", "params": {}})
    assert (again.status, erase(row, "invoice:1").status) == ("pending", "ok")
    assert not [each for each in everything(row.engine, backend) if SECRET in each]


def test_an_erased_payment_cannot_be_made_again_and_still_has_its_approver(simulate):
    row = simulate(policy_text())
    pay(row)
    for _ in range(2):
        assert erase(row, "invoice:1").status == "ok"
        again = row.submit({**PAY, "begin": True})
        assert (again.status, again.replayed, again.result) == ("done", True, None)
        assert outcome(row.submit({**PAY, "payee": "other"})) == ("error", "key_reused")
    assert outcome(row.submit({**PAY, "key": "new"})) == ("lost", "already_done")
    assert row.person("dana").balance("operating").spent == "900.00"
    assert [each.approvers for each in authorisations(row.engine, "invoice:1")] == [["lee"]]
    assert explain(row.engine, "payer:p").erased
    assert row.submit({"op": "reverse", "person": "dana", "id": "payer:p"}).status == "ok"


def test_a_persons_no_outlives_the_values(simulate):
    row = simulate(policy_text())
    row.submit({**PAY, "amount": 600})
    row.submit({"op": "reject", "person": "lee", "id": "payer:p"})
    erase(row, "invoice:1")
    assert row.submit({**PAY, "amount": 600}).status == "rejected"
    assert outcome(row.submit({**PAY, "key": "new", "amount": 5})) == ("pending", "refused_before")


@pytest.mark.parametrize(
    "request_",
    [
        PAY,
        {**PAY, "amount": 5},
        {**PAY, "amount": 5, "begin": True},
        {"op": "defer", "agent": "payer", "key": "p", "resource": "invoice:1"},
        {"op": "claim", "agent": "payer", "key": "p", "instance": "1", "resources": ["invoice:1"]},
    ],
)
def test_it_is_refused_while_a_request_is_open(simulate, request_):
    row = simulate(policy_text())
    before = row.submit(request_)
    refusal = erase(row, "invoice:1")
    assert (outcome(refusal), refusal.rivals[0].id) == (("error", "wrong_state"), before.id)
    with row.engine.store.reading() as reader:
        assert tickets.find(reader, before.id).fingerprint is None


def test_a_request_elsewhere_loses_only_its_quotation(simulate, backend):
    row = simulate(policy_text(above="never"))
    row.submit({**PAY, "amount": 3000, "reason": SECRET})
    rival = {**PAY, "key": "q", "resource": "invoice:2", "payee": "v-7", "params": {}}
    assert row.submit(rival).rivals[0].reason == SECRET
    close_all(row, "invoice:1")
    erase(row, "invoice:1")
    assert not any(SECRET in each for each in everything(row.engine, backend))
    assert explain(row.engine, "payer:q").request["payee"] == "v-7"


def test_only_an_admin_erases_and_a_typo_is_not_a_success(desk):
    assert desk.cli("erase", "invoice:2", "--person", "dana").exit_code == 2
    assert desk.cli("erase", "invoice:2", "--person", "lee", "--yes").exit_code == 1
    assert desk.cli("erase", "invoice:22", "--person", "dana", "--yes").exit_code == 1
    assert desk.cli("erase", "invoice:2", "--person", "dana", "--dry-run").exit_code == 0
    assert "v-13" in desk.cli("log", "--json").stdout
    assert desk.cli("erase", "invoice:2", "--person", "dana", "--yes").exit_code == 0
    assert "v-13" not in desk.cli("log", "--json").stdout
    erasures = desk.lines("log", "--type", "erase")
    assert [(each["by"], each["outcome"]) for each in erasures] == [
        ("lee", "denied"),
        ("dana", "ok"),
    ]


@pytest.mark.parametrize(
    ("forgeries", "seq"),
    [
        (
            [COPY_A_BLANK],
            3,
        ),
        (["UPDATE log SET body = replace(body, '}', ',\"by\":\"lee\"}') WHERE seq = 5"], 5),
        (["DELETE FROM log WHERE seq > 5"], 5),
        (
            [
                COPY_A_BLANK,
                "UPDATE log SET body = '{\"entries\":[3,5]}' WHERE type = 'voucher'",
            ],
            3,
        ),
    ],
)
def test_tampering_cannot_pass_for_erasure(desk, forgeries, seq):
    desk.cli("erase", "invoice:2", "--person", "dana", "--yes")
    assert desk.cli("log", "verify").exit_code == 0
    for forgery in forgeries:
        desk.sql(forgery)
    assert json.loads(desk.cli("log", "verify", "--json").stdout)["fault"]["seq"] == seq
