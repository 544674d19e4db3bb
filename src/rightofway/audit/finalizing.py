"""Turns a draft into a final version, in the file and in the store, or in neither."""

from __future__ import annotations

from pathlib import Path

from rightofway.engine import adoption
from rightofway.policy import editing, loading
from rightofway.policy.meaning import differences
from rightofway.policy.model import Policy
from rightofway.store.base import Store
from rightofway.values.errors import PolicyError


def finalize(store: Store, path: Path, draft: Policy, by: str) -> None:
    """It keeps its version. Raises `PolicyError` if the store would not adopt it."""
    with store.reading() as reader:
        active = adoption.stored(reader)
    if active is not None and active.policy.version > draft.version:
        fault = f"The store already has version {active.policy.version}. Finalize a later one."
        raise PolicyError([draft.document.problem(("policy_version",), fault)])
    before = path.read_bytes().decode()
    after = editing.set_value(before, "draft", "false")
    final = loading.parse(after.removeprefix("\ufeff"), str(path), loading.decimals_in(draft))
    if [each.setting for each in differences(draft.spec, final.spec)] != ["draft"]:
        fault = "Its layout is unusual. Write `draft: false` by hand."
        raise PolicyError([draft.document.problem(("draft",), fault)])
    # The file goes first. A store that was final before its file would refuse every agent.
    editing.replace(path, after)
    try:
        adoption.adopt(store, loading.read_source(path), str(path), by=by)
    except BaseException:
        editing.replace(path, before)
        raise
