"""A store that is missing is never made anew, since it would pay everything again."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import rightofway
from rightofway.store import open_store, transfer
from rightofway.values.errors import MissingStoreError
from support import run_cli
from support.coding import Claude, change_policy, make_repository

FINAL = """\
policy_version: 1
scope:
  people: {dana: admin}
  agents: {clerk: payables}
  resources:
    invoice: {actions: {pay: {money: true}, mail: {once: true}}}
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    till: {currency: USD, writer: clerk, opening_balance: 900, approval_above: never}
"""
DRAFT = FINAL + "draft: true\n"
NAMING = FINAL + "store: env:SHOP_STORE\n"
MAIL = {"op": "act", "agent": "clerk", "key": "m", "action": "mail", "resource": "invoice:1"}
DEFAULT = Path(".rightofway", "store.db")
READS = ["balance", "inbox", "claims", "log", "report", "check", "log verify", "signoff --status"]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(text):
    Path("rightofway.yaml").write_text(text)


def is_first(**options):
    """Whether the store has not seen the request before."""
    with rightofway.open(**options) as row:
        decision = row.submit(MAIL)
    assert decision.status == "granted"
    return not decision.replayed


def exists(location):
    try:
        open_store(location, create=False).close()
    except MissingStoreError:
        return False
    return True


def test_only_creating_makes_a_final_policys_store(cli, no_store):
    write(FINAL)
    with pytest.raises(rightofway.StoreError, match=r"check the spelling.*store create.*again"):
        rightofway.open(store=no_store)
    doors = ["submit", "serve --port 0", "watch", "mcp --agent clerk", "policy finalize"]
    for command in [*doors, "token create --agent clerk", "signoff --show", "store backup b.db"]:
        refused = cli(*command.split(), "--store", no_store, input=json.dumps(MAIL))
        assert (refused.exit_code, "There is no store at" in refused.stderr) == (2, True), command
    assert not exists(no_store)

    def create():
        return json.loads(cli("store", "create", "--store", no_store, "--json").stdout)["created"]

    assert (create(), is_first(store=no_store)) == (True, True)
    assert (create(), is_first(store=no_store, create=True)) == (False, False)


def test_the_cure_tells_a_clone_a_typo_and_a_loss_apart(cli):
    write(FINAL)
    assert "a fresh clone has none" in cli("balance").stderr
    assert is_first(create=True)
    assert str(DEFAULT.absolute()) in cli("balance", "--store", "data/stroe.db").stderr
    DEFAULT.unlink()
    assert "deleted or moved" in cli("balance").stderr
    assert "does not know what it paid" in cli("store", "create").stderr


def test_an_empty_file_is_no_store():
    write(FINAL)
    Path("mounted.db").touch()
    with pytest.raises(MissingStoreError):
        rightofway.open(store="mounted.db")
    assert is_first(store="mounted.db", create=True)


def test_a_missing_stores_password_is_not_shown(cluster):
    write(FINAL)
    url = cluster.new_store()
    with pytest.raises(MissingStoreError) as raised:
        rightofway.open(store=url)
    assert urlsplit(url).password not in str(raised.value)


def test_a_template_can_be_edited_until_its_store_is_used(cli):
    cli("init", "--template", "payments")
    assert (cli("check").exit_code, cli("store", "create").exit_code) == (0, 0)
    write(FINAL)
    assert is_first()


@pytest.mark.parametrize("policy", [FINAL, DRAFT], ids=["final", "draft"])
def test_no_read_makes_a_store(cli, tmp_path, policy):
    write(policy)
    for command in READS:
        cli(*command.split())
        cli(*command.split(), "--store", "typo/store.db")
    assert [path.name for path in tmp_path.iterdir()] == ["rightofway.yaml"]
    assert cli("balance", "--store", "typo/store.db").exit_code == 2


def test_a_draft_makes_its_store_with_its_first_write(no_store):
    write(DRAFT)
    with rightofway.open(store=no_store) as reader, rightofway.open(store=no_store) as writer:
        assert reader.agent("clerk").status("m").rule == "not_found"
        assert writer.submit({**MAIL, "dry_run": True}).status == "granted"
        assert not exists(no_store)
        with ThreadPoolExecutor(4) as pool:
            assert sum(not each.replayed for each in pool.map(writer.submit, [MAIL] * 4)) == 1
        assert reader.agent("clerk").status("m").status == "granted"
        assert reader.engine.store_id == writer.engine.store_id


def test_a_waiting_draft_keeps_its_place_and_yields_to_a_later_one(tmp_path, monkeypatch):
    write(DRAFT)
    with rightofway.open("rightofway.yaml", store="store.db") as early:
        write(DRAFT.replace("clerk: payables", "clerk: payables, temp: payables"))
        assert is_first(store="store.db")
        monkeypatch.chdir(tmp_path.parent)
        assert early.submit(MAIL).replayed
        assert early.agent("temp").act("mail", "invoice:2", key="k").status == "granted"


def test_finalizing_a_draft_makes_its_store(cli):
    write(DRAFT)
    assert cli("policy", "finalize", "--person", "dana").exit_code == 0
    assert is_first()


@pytest.mark.parametrize("how", ["command", "python", "draft", "made before"])
def test_a_store_elsewhere_retires_an_unused_default(cli, no_store, how):
    write(DRAFT if how == "draft" else FINAL)
    cli("store", "create")
    assert cli("balance").exit_code == 0
    if how == "command":
        cli("store", "create", no_store)
    elif how == "made before":
        open_store(no_store).close()
    assert is_first(store=no_store, create=how == "python")
    for create in (False, True):
        with pytest.raises(rightofway.StoreError, match=r"retired unused.*RIGHTOFWAY_STORE"):
            rightofway.open(create=create)


def test_a_variable_that_names_a_store_in_use_retires_an_unused_default(cli, monkeypatch):
    write(FINAL)
    assert is_first(store="shared.db", create=True)
    cli("store", "create")
    assert cli("balance", "--store", "shared.db").exit_code == cli("balance").exit_code == 0
    monkeypatch.setenv("RIGHTOFWAY_STORE", "shared.db")
    assert not is_first()
    monkeypatch.delenv("RIGHTOFWAY_STORE")
    assert "retired unused" in cli("balance").stderr


def test_a_damaged_default_does_not_stop_a_named_store():
    write(FINAL)
    DEFAULT.parent.mkdir()
    DEFAULT.write_text("not a database" * 100)
    assert is_first(store="other.db", create=True)


def test_a_default_store_in_use_is_not_retired(cli):
    write(FINAL)
    assert is_first(create=True)
    assert "store copy" in cli("store", "create", "other.db").stderr
    with rightofway.open() as row:
        assert row.agent("clerk").act("mail", "invoice:2", key="k").status == "granted"


def test_a_restore_that_fails_leaves_no_store_that_would_pay(cli, no_store, monkeypatch):
    write(FINAL)
    assert is_first(store="old.db", create=True)
    cli("store", "backup", "old.db", "backup.db")
    cli("store", "create")

    def fail(*_):
        raise rightofway.StoreError("The disk is full.")

    with monkeypatch.context() as patch:
        patch.setattr(transfer, "_rows", fail)
        assert cli("store", "restore", "backup.db", no_store).exit_code == 2
    with pytest.raises(rightofway.StoreError, match="has not finished"):
        rightofway.open(store=no_store)
    assert cli("store", "restore", "backup.db", no_store).exit_code == 0
    assert not is_first(store=no_store)
    with pytest.raises(rightofway.StoreError, match="retired unused"):
        rightofway.open()


def test_an_unused_store_is_not_copied(cli):
    cli("init", "--template", "payments")
    assert "store create TARGET" in cli("store", "copy", "new.db").stderr
    assert not Path("new.db").exists()


@pytest.mark.parametrize("policy", [NAMING, NAMING + "draft: true\n"], ids=["final", "draft"])
def test_a_policy_names_its_store(cli, no_store, monkeypatch, policy):
    write(policy)
    with closing(open_store(DEFAULT)), pytest.raises(rightofway.StoreError, match="not set here"):
        rightofway.open(create=True)
    assert "SHOP_STORE is not set" in cli("store", "create").stderr
    assert cli("check").exit_code == 0
    monkeypatch.setenv("SHOP_STORE", no_store)
    assert cli("store", "create").exit_code == 0
    assert (is_first(), is_first(store=no_store)) == (True, False)
    assert cli("log", "verify").exit_code == 0

    open_store("other.db").close()
    assert "names another" in cli("balance", "--store", "other.db").stderr
    monkeypatch.setenv("RIGHTOFWAY_STORE", "other.db")
    assert "RIGHTOFWAY_STORE names another" in cli("balance").stderr
    monkeypatch.delenv("SHOP_STORE")
    assert "SHOP_STORE is not set" in cli("balance").stderr
    assert not is_first(store=no_store)


@pytest.mark.parametrize(
    "value", ["SHOP", "$SHOP", "'env: SHOP'", "{env: SHOP}", "'env:'", "postgresql://u:needle@h/d"]
)
def test_a_mistyped_store_setting_names_its_line(cli, value):
    write(f"store: {value}\n{FINAL}")
    for command in ("balance", "check"):
        refused = cli(command)
        assert (refused.exit_code, "rightofway.yaml:1: store" in refused.stderr) == (2, True)
        assert "needle" not in refused.stderr


def test_a_missing_store_ends_a_command_without_a_traceback():
    write(FINAL)
    ran = run_cli("submit", input=json.dumps(MAIL))
    assert (ran.returncode, ran.stdout, "Traceback" in ran.stderr) == (2, "", False)


def test_hooks_make_only_a_drafts_store_and_leave_creating_to_people(tmp_path):
    repo = make_repository(tmp_path / "repo")
    agent = Claude(repo, "one")
    assert (agent.run("rm docs/guide.md"), agent.stop()) == (None, None)
    assert not (repo / ".rightofway").exists()
    assert agent.edit("src/a.py") is None
    shutil.rmtree(repo / ".rightofway")
    change_policy(repo, "draft: true", "")
    for command in ("rightofway store create", "python -m rightofway --store x.db store create"):
        assert "Only a person" in agent.run(command)
    assert "There is no store at" in agent.edit("src/a.py")
    assert not (repo / ".rightofway").exists()
