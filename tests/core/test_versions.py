import json
import os
import time

import pytest

import rightofway
from rightofway.store import log
from support import POLICIES, outcome

PAYABLES = (POLICIES / "payables.yaml").read_text()


def second(text):
    change = "changes: [{version: 2, date: 2030-01-06, approved_by: dana, reason: Tighter.}]"
    return text.replace("policy_version: 1", f"policy_version: 2\n{change}")


def pay(row, key="k", amount=10, account="operating", **more):
    agent = row.agent("invoice-agent")
    return agent.act("pay", f"invoice:{key}", key=key, account=account, amount=amount, **more)


def test_every_process_follows_a_new_version_and_open_requests_face_it(open_row):
    old = open_row(PAYABLES)
    assert pay(old).status == "granted"
    new = open_row(second(PAYABLES).replace("approval_above: 5000", "approval_above: 5"))
    begun = old.agent("invoice-agent").begin("k")
    assert (*outcome(begun), begun.policy_version) == ("pending", "approval_threshold", 2)
    entry = json.loads(list(log.stream(new.engine.store, subject="policy"))[-1].body)
    assert (entry["approved_by"], entry["reason"]) == ("dana", "Tighter.")
    assert entry["changes"] == [
        {"setting": "money.accounts.operating.approval_above", "old": 5000, "new": 5}
    ]


def test_an_approval_does_not_get_past_a_new_rule(open_row):
    asked = pay(open_row(PAYABLES), amount=6000)
    dana = open_row(second(PAYABLES).replace("[reassign]", "[pay]")).person("dana")
    assert dana.approve(asked.id, review=asked.review.id).status == "denied"
    assert dana.balance("operating").held == "0.00"


def test_a_payment_is_settled_after_its_account_is_dropped(open_row):
    pay(open_row(PAYABLES), begin=True)
    row = open_row(second(PAYABLES).replace("    operating:", "    renamed:"))
    assert row.agent("invoice-agent").finish("k", outcome="done", amount=4).amount == "4.00"


def test_a_new_limit_for_each_agent_counts_earlier_spending(open_row):
    row = open_row(PAYABLES)
    pay(row, "a", 100, "card", payee="v-1", begin=True)
    row.agent("invoice-agent").finish("a", outcome="done", amount=60)
    pay(row, "b", 30, "card", payee="v-1")
    row = open_row(second(PAYABLES).replace("per: 24h", "per: 24h, by: agent"))
    used = [row.agent(a).balance("card").limits[0].used for a in ("invoice-agent", "cash-agent")]
    assert used == ["90.00", "0.00"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (PAYABLES.replace("window: 10s", "window: 1s"), r"pay_later\.window.*policy bump"),
        ("draft: true\n" + PAYABLES, "draft"),
        (PAYABLES.replace("policy_version: 1", "policy_version: 2"), "needs an entry"),
        (second(PAYABLES).replace("10000", "99999"), r"fixed once stored.*deposit"),
        (second(PAYABLES).replace("EUR", "GBP"), "was EUR"),
    ],
    ids=["same version", "back to a draft", "no changes", "opening balance", "currency"],
)
def test_what_cannot_replace_the_stored_policy(open_row, text, said):
    row = open_row(PAYABLES)
    with pytest.raises(rightofway.PolicyError, match=said):
        open_row(text)
    assert row.person("dana").inbox().policy_version == 1


def test_a_comment_is_no_change_and_an_older_file_gives_way(open_row):
    open_row(second(PAYABLES))
    open_row("# Reviewed.\n" + second(PAYABLES))
    with pytest.warns(rightofway.PolicyWarning, match="already has version 2"):
        assert pay(open_row(PAYABLES)).policy_version == 2


def test_a_draft_changes_freely_and_moves_money_only_in_a_simulation(open_row, simulate):
    draft = "draft: true\n" + PAYABLES
    assert outcome(pay(open_row(draft))) == ("denied", "draft")
    assert pay(simulate(draft)).status == "granted"
    final = open_row(PAYABLES.replace("10000", "20"))
    assert pay(final).status == "granted"
    assert final.person("dana").balance("operating").available == "10.00"


@pytest.mark.parametrize(
    "header",
    [
        "policy_version: 1  # kept\n",
        "policy_version: 1  # kept\nchanges: []\n",
        "\ufeffpolicy_version: 1  # kept\nchanges:\n- version: 1\n  date: 2030-01-01\n"
        "  approved_by: gone\n  reason: First.\n".replace("gone", "lee"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_bump_edits_only_the_header(cli, tmp_path, header, newline):
    path, body = tmp_path / "rightofway.yaml", PAYABLES.partition("\n")[2].replace("\n", newline)
    path.write_bytes((header.replace("\n", newline) + body).encode())
    for _ in range(2):
        bumped = cli("policy", "bump", "--approved-by", "dana", "--reason", 'Say "no": #1, é')
        assert bumped.exit_code == 0, bumped.output
    text, spec = path.read_bytes().decode(), rightofway.load_policy(path).policy.spec
    assert text.endswith(body) and "policy_version: 3  # kept" in text
    assert spec.changes[0].reason == 'Say "no": #1, é'
    assert cli("policy", "bump", "--approved-by", "nobody", "--reason", "x").exit_code == 2
    assert path.read_bytes().decode() == text


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give a file away.")
def test_a_bump_by_root_leaves_the_file_with_its_owner(cli, tmp_path):
    path = tmp_path / "rightofway.yaml"
    path.write_text(PAYABLES)
    os.chown(path, 4321, 4322)
    assert cli("policy", "bump", "--approved-by", "dana", "--reason", "Why not.").exit_code == 0
    assert (path.stat().st_uid, path.stat().st_gid) == (4321, 4322)


def test_a_bump_reaches_agents_that_are_running(open_row, cli, store, tmp_path):
    clerk = open_row(PAYABLES).agent("treasury-agent")
    bump = ("policy", "bump", "--approved-by", "dana", "--reason", "Why.", "--store", store)
    (tmp_path / "candidate.yaml").write_text(PAYABLES)
    assert "still decides by version 1" in cli(*bump, "candidate.yaml").output
    assert clerk.inbox().policy_version == 1
    assert "The store decides by it" in cli(*bump).output
    assert clerk.inbox().policy_version == 2


def test_a_used_account_is_not_refilled_by_a_new_name(open_row):
    row = open_row(PAYABLES)
    row.person("dana").deposit("operating", 5, key="k")
    with pytest.raises(rightofway.PolicyError, match="operating under a new name"):
        open_row(second(PAYABLES).replace("operating", "main"))


def test_a_deadline_that_has_passed_falls_under_the_policy_of_its_time(open_row):
    lapsing = PAYABLES.replace("{answered_by: [dana]}", "{timeout: 0.001s}")
    row = open_row(lapsing)
    row.agent("cash-agent").act("void", "invoice:1", key="k")
    assert row.agent("treasury-agent").act("freeze", "invoice:1", key="k").status == "pending"
    time.sleep(0.01)
    row = open_row(second(lapsing).replace("0.001s", "0.001s, on_timeout: wait"))
    assert row.agent("cash-agent").status("k").status == "expired"
