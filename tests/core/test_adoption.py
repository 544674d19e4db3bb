"""What a store goes on deciding by: its newest draft, its decimals, and a version that it holds."""

import os
import warnings
from contextlib import closing

import iso4217
import pytest

import rightofway
from rightofway.audit import calibration
from rightofway.audit.replay import replay
from rightofway.engine import activation
from rightofway.policy import hazards, loader
from rightofway.store import open_store
from support import outcome

SHOP = """\
policy_version: 1
scope:
  people: {dana: admin}
  agents: {clerk: payables, cash: finance}
  rules: [{id: stop, actions: [void], then: deny}]
ladder:
  - {id: roles, order: [finance, payables]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge: {memory: {slots: {diet: one}, writers: {clerk: {authority: 0.9}}}}
money: {accounts: {till: {currency: SEK, writer: clerk, approval_above: never}}}
"""
FIRST = "draft: true\n" + SHOP
SECOND = FIRST.replace("[void]", "[mail]")
HAZARDS = pytest.mark.parametrize(
    "slip", [("[finance,", "[finanse,"), ("0.9", "0.6")], ids=["role", "authority"]
)


@pytest.fixture
def offer(store, write_policy):
    """Opens the store with a file, and says whether mail is then denied."""

    def denies_mail(text, name="rightofway.yaml", saved=None):
        path = write_policy(text, name)
        if saved is not None:
            os.utime(path, (saved, saved))
        with rightofway.open(path, store=store, create=True) as row:
            asked = row.agent("clerk").act("mail", "invoice:1", key="k", dry_run=True)
        return asked.status == "denied"

    return denies_mail


@pytest.mark.parametrize(
    ("text", "name", "saved"),
    [
        (FIRST, "copy.yaml", None),
        ("# A copy.\n" + FIRST, "copy.yaml", None),
        (FIRST, "rightofway.yaml", 1_000_000),
        (FIRST.replace("[void]", "[freeze]"), "copy.yaml", 1_000_000),
    ],
    ids=["a copy", "with a comment", "an old image", "never opened"],
)
def test_an_earlier_draft_undoes_nothing(offer, text, name, saved):
    assert (offer(FIRST), offer(SECOND)) == (False, True)
    with pytest.warns(rightofway.PolicyWarning, match="earlier draft"):
        assert offer(text, name, saved)


def test_the_same_path_on_another_machine_is_another_file(offer, monkeypatch):
    offer(FIRST), offer(SECOND)
    monkeypatch.setattr("platform.node", lambda: "worker-2")
    with pytest.warns(rightofway.PolicyWarning, match="earlier draft"):
        assert offer(FIRST)


def test_a_process_that_read_the_file_before_the_edit_undoes_nothing(offer, store, tmp_path):
    offer(FIRST), offer(SECOND)
    with closing(open_store(store)) as opened, pytest.warns(rightofway.PolicyWarning):
        assert activation.adopt(opened, FIRST, str(tmp_path / "rightofway.yaml")).revision == 2


def test_an_edit_is_undone_in_any_file_that_had_it(offer):
    assert [offer(text) for text in (FIRST, SECOND, FIRST, SECOND)] == [False, True, False, True]
    assert [offer(text, "pulled.yaml") for text in (SECOND, FIRST)] == [True, False]
    with pytest.warns(rightofway.PolicyWarning, match="earlier draft"):
        assert not offer(SECOND)


def test_a_file_dated_in_the_future_holds_back_no_edit(offer):
    offer(FIRST, saved=4_000_000_000)
    assert offer(SECOND)


def withdraw(monkeypatch, code):
    real = iso4217.Currency
    monkeypatch.setattr(iso4217, "Currency", lambda asked: real("" if asked == code else asked))


def pay(row, key):
    clerk = row.agent("clerk")
    return clerk.act("pay", f"invoice:{key}", key=key, account="till", amount="1.5").amount


@pytest.mark.parametrize("change", ["withdrawn", "redefined"])
def test_a_store_keeps_its_decimals(open_row, store, cli, monkeypatch, change):
    assert pay(open_row(SHOP), "a") == "1.50"
    if change == "withdrawn":
        withdraw(monkeypatch, "SEK")
    else:
        yen = iso4217.Currency("JPY")
        monkeypatch.setattr(iso4217, "Currency", lambda code: yen)
    assert pay(open_row(SHOP), "b") == pay(open_row("# Read.\n" + SHOP), "c") == "1.50"
    monkeypatch.setenv("RIGHTOFWAY_STORE", store)
    monkeypatch.setenv("RIGHTOFWAY_PERSON", "dana")
    for command in ("check", "policy bump --reason Again.", "balance"):
        ran = cli(*command.split())
        assert (ran.exit_code, ran.stderr) == (0, ""), ran.output
    assert cli("replay", "--all").exit_code == 0
    with rightofway.open() as row:
        assert (pay(row, "d"), row.engine.policy.version) == ("1.50", 2)


def test_a_new_account_in_a_withdrawn_currency_needs_its_decimals(open_row, monkeypatch):
    withdraw(monkeypatch, "SEK")
    with pytest.raises(rightofway.PolicyError, match="add `decimals`"):
        open_row(SHOP)


def test_a_draft_in_a_withdrawn_currency_is_still_replayed(open_row, store, cli, monkeypatch):
    open_row(FIRST)
    withdraw(monkeypatch, "SEK")
    assert pay(open_row(SHOP.replace("SEK", "EUR")), "a") == "1.50"
    assert cli("replay", "--all", "--store", store).exit_code == 0


@pytest.mark.parametrize(
    ("listed", "held", "is_slip"),
    [
        ("finanse", "finance", True),
        ("lawyer", "lawyers", True),
        ("laed", "lead", True),
        ("complyence", "compliance", True),
        ("team-lead", "team_lead", True),
        ("teamleed", "team lead", True),
        ("opps", "ops", True),
        ("tier1", "tier2", False),
        ("eu-sales", "us-sales", False),
        ("senior-dev", "junior-dev", False),
        ("editor", "auditor", False),
        ("legal", "finance", False),
    ],
)
def test_a_role_that_nobody_has(cli, write_policy, listed, held, is_slip):
    write_policy(SHOP.replace("[finance,", f"[{listed},").replace("cash: finance", f"cash: {held}"))
    ran = cli("check")
    assert ran.exit_code == 2 * is_slip
    assert f":7: ladder[0].order[0]: No agent has the role '{listed}'" in ran.output
    assert ("[unused_role]" in ran.output) != is_slip


def test_two_alike_roles_may_both_be_listed():
    assert loader.parse(SHOP.replace("[finance,", "[finances, finance,"), "p.yaml").version == 1


@HAZARDS
def test_a_hazard_stops_every_door(open_row, write_policy, slip):
    for door in (open_row, lambda text: rightofway.simulate(write_policy(text))):
        with pytest.raises(rightofway.PolicyError, match=slip[1].strip("[,")):
            door(SHOP.replace(*slip))


@HAZARDS
@pytest.mark.parametrize("comment", ["", "# Read.\n"])
def test_a_version_that_the_store_holds_opens_with_a_warning(
    open_row, store, write_policy, cli, monkeypatch, slip, comment
):
    text = SHOP.replace(*slip)
    with closing(open_store(store, create=True)) as opened:
        activation.adopt(opened, text, "", loader.parse(text, "", tolerated=hazards.EVERY))
    monkeypatch.setenv("RIGHTOFWAY_STORE", store)
    monkeypatch.setenv("RIGHTOFWAY_PERSON", "dana")
    with pytest.warns(rightofway.PolicyWarning, match="has this version already"):
        assert pay(open_row(comment + text), "a") == "1.50"
    for door in (rightofway.load_policy, lambda path: rightofway.simulate(path).close()):
        with pytest.warns(rightofway.PolicyWarning, match="has this version already"):
            door(write_policy(comment + text))
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        for command in ("balance", "replay", "signoff --show", "memory trust", "policy finalize"):
            ran = cli(*command.split())
            assert ran.exit_code == 0, ran.output
        assert cli("check").exit_code == 1
        assert cli("policy", "bump", "--reason", "Kept.").exit_code == 2
        write_policy(SHOP)
        assert cli("diff", write_policy(text, "old.yaml"), "rightofway.yaml").exit_code == 0
        assert cli("policy", "bump", "--reason", "Mended.").exit_code == 0
        assert cli("balance").exit_code == 0
    with pytest.warns(rightofway.PolicyWarning):
        voided = open_row(text).agent("clerk").act("void", "invoice:1", key="v")
    assert (*outcome(voided), voided.policy_version) == ("denied", "stop", 2)


def test_a_queue_that_becomes_calibrated_uses_its_earlier_waits(simulate):
    asking = FIRST.replace("then: deny", "then: review")
    row = simulate(asking)
    clerk, dana = row.agent("clerk"), row.person("dana")
    for number in range(20):
        asked = clerk.act("void", f"invoice:{number}", key=str(number))
        dana.submit({"op": "approve", "id": asked.id, "review": asked.review.id, "after": "20h"})
    text = asking + "escalation: {queues: {conflicts: {}, approvals: {timeout: calibrated}}}"
    activation.adopt(row.engine.store, text, "p.yaml")
    assert clerk.act("void", "invoice:last", key="last").review.basis == "p95"
    (move,) = calibration.of(row.engine, "queue:approvals").moves
    assert move.seconds == 20 * 3600
    with replay(row.engine, row.engine.policy) as replayed:
        assert replayed.changed == 0
