"""The rules of docs/code-map.md that import-linter cannot see."""

import ast
import re

from rightofway.handlers.erasure import sql as erasing
from rightofway.store import transfer
from support import ROOT

SOURCE = ROOT / "src" / "rightofway"
MODULES = {
    path.relative_to(SOURCE).as_posix(): list(ast.walk(ast.parse(path.read_bytes())))
    for path in SOURCE.rglob("*.py")
}
SQL = re.compile(r"\b(SELECT |INSERT INTO |DELETE FROM |UPDATE \w+ SET )")


def modules_with(is_found):
    return {name for name, nodes in MODULES.items() if any(map(is_found, nodes))}


def folders(modules):
    return {name.partition("/")[0] for name in modules}


def calls(*methods):
    return lambda node: isinstance(node, ast.Call) and getattr(node.func, "attr", "") in methods


def test_no_door_holds_sql():
    found = modules_with(
        lambda node: isinstance(node, ast.Constant) and SQL.search(str(node.value))
    )
    allowed = {"store", "state", "handlers", "engine", "access", "notices", "audit"}
    # The demo's bank and the hooks' database are files of their own, and no part of the store.
    own_files = {name for name in found if name.startswith(("demo/bank", "integrations/hooks/"))}
    assert folders(found - own_files) == allowed


def test_only_the_engine_and_the_store_open_a_write_transaction():
    assert folders(modules_with(calls("transaction"))) == {"engine", "store"}


def test_no_door_asks_the_engine_for_a_transaction():
    found = modules_with(calls("transact"))
    assert folders(found - {"audit/replay.py"}) == {"engine", "access", "notices"}


def test_nothing_imports_a_private_name():
    def is_private(node):
        return isinstance(node, ast.ImportFrom) and any(
            re.match("_[^_]", each.name) and each.name != "_exports" for each in node.names
        )

    assert modules_with(is_private) == set()


def test_a_private_attribute_is_used_only_where_it_is_defined():
    def strays(nodes):
        attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
        own = {getattr(node, "name", None) for node in nodes}
        own |= {node.attr for node in attributes if ast.unparse(node.value) in ("self", "cls")}
        return {node.attr for node in attributes if re.match("_[^_]", node.attr)} - own

    found = {attribute for nodes in MODULES.values() for attribute in strays(nodes)}
    standard = {"_asdict", "_fields", "_make", "_replace"}
    standard |= {"_exit", "_getframe", "_get_running_loop", "_is_owned"}
    of_the_openai_sdk = {"_context", "_is_agent_tool"}
    assert found - standard == of_the_openai_sdk


def test_erasure_knows_every_table_that_is_filed_by_resource():
    wiped = {re.match(r"(?:DELETE FROM|UPDATE) (\w+)", sql)[1] for sql in erasing._WIPES}
    filed = {table.name for table in transfer.tables() if "resource" in table.columns}
    # These keep no value: a slot's times, a revision, and claims, which must have ended.
    # Of the marks only a precedent is one, and `Wipe.save` lifts it.
    assert filed - wiped == {"bookings", "holdings", "marks"}


def test_nothing_says_to_install_the_package_by_name():
    folders = (ROOT / "docs", ROOT / "examples", SOURCE)
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    texts = [path for path in (ROOT / "README.md", *files) if path.suffix in (".md", ".py")]
    by_name = re.compile(r"rightofway\[|(pipx?|tool) install ['\"]?rightofway|uv add rightofway")
    assert [path for path in texts if by_name.search(path.read_text(encoding="utf-8"))] == []
