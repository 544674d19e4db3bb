import re
from types import SimpleNamespace
from typing import get_args

import pytest

from rightofway.protocol.decisions import Status
from rightofway.state import transitions
from support import ROOT

STATUSES = get_args(Status)


def following(op, before):
    return {after for after in STATUSES if transitions.is_legal(op, before, after)}


@pytest.mark.parametrize("op", ["act", "propose"])
def test_what_has_begun_can_only_get_an_outcome(op):
    assert following(op, "running") == {"done", "failed", "unknown"}
    assert following(op, "unknown") == {"done", "failed", "running"}
    # An admin can amend an act, and `amend` takes no proposal.
    assert following(op, "done") == ({"done", "failed"} if op == "act" else {"done"})


def test_the_table_names_only_real_statuses():
    for table in (transitions.COMMON, *transitions.BY_OP.values()):
        assert set(table).union(*table.values()) <= set(STATUSES)


def test_an_illegal_change_raises_and_changes_nothing():
    decision = SimpleNamespace(status="done")
    ticket = SimpleNamespace(
        id="ap:1", request=SimpleNamespace(op="act"), status="done", decision=decision
    )
    with pytest.raises(transitions.IllegalTransitionError, match="ap:1 cannot go from done"):
        transitions.set_status(ticket, "granted")
    assert decision.status == "done"


def test_no_other_module_writes_a_status():
    package = ROOT / "src" / "rightofway"
    writers = [
        path.name
        for folder in ("state", "handlers", "engine")
        for path in (package / folder).rglob("*.py")
        if re.search(r"(?m)^\s*[\w., ]*\.status(, [\w., ()]+)? = ", path.read_text())
    ]
    assert writers == ["transitions.py"]
