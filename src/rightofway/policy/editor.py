"""Edits a policy file's header in place, and leaves every other byte as it was."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from rightofway.policy import loader
from rightofway.policy.accounts import KeptDecimals
from rightofway.policy.differences import differences
from rightofway.policy.spec import ChangeSpec
from rightofway.values.errors import PolicyError, Problem


def bump(
    path: Path, *, date: str, approved_by: str, reason: str, kept: KeptDecimals | None = None
) -> ChangeSpec:
    """Raises the version by one, and adds its entry to `changes`.

    It refuses a hazard even in a version that a store holds, since none would take the new one.
    """
    before = loader.parse(loader.read_source(path), str(path), kept)
    if (before.spec.scope.people or {}).get(approved_by) == "viewer":
        fault = f"{approved_by} is a viewer, who only reads. Name an approver or an admin."
        raise PolicyError([before.document.problem(("scope", "people", approved_by), fault)])
    change = ChangeSpec(
        version=before.version + 1, date=date, approved_by=approved_by, reason=reason
    )
    who, why = (json.dumps(text, ensure_ascii=False) for text in (approved_by, reason))
    entry = f"{{version: {change.version}, date: {date}, approved_by: {who}, reason: {why}}}"
    text = set_value(path.read_bytes().decode(), "policy_version", str(change.version))
    text = _add_change(text, entry)
    after = loader.parse(text.removeprefix("\ufeff"), str(path), kept)
    if differences(before.spec, after.spec) or change not in after.spec.changes:
        fault = f"Its layout is unusual. Raise policy_version by hand, and add to changes: {entry}"
        raise PolicyError([Problem(str(path), None, fault)])
    replace(path, text)
    return change


def _header(text: str) -> tuple[Any, dict[str, tuple[Any, Any]]]:
    root = YAML(typ="safe", pure=True).compose(text)
    return root, {key.value: (key, value) for key, value in root.value}


def set_value(text: str, key: str, value: str) -> str:
    """Replaces the value of an existing top-level key."""
    _, node = _header(text)[1][key]
    return text[: node.start_mark.index] + value + text[node.end_mark.index :]


def _add_change(text: str, entry: str) -> str:
    """Puts an entry first in `changes`, so that it need not find where the others end."""
    newline = "\r\n" if "\r\n" in text else "\n"
    root, header = _header(text)
    key, version = header["policy_version"]
    if "changes" in header:
        changes = header["changes"][1]
        at = changes.start_mark.index
        if changes.flow_style:
            at, added = at + 1, entry + ", " * bool(changes.value)
        else:
            at = text.rindex("-", 0, changes.value[0].start_mark.index)
            indent = at - text.rfind("\n", 0, at) - 1
            added = f"- {entry}{newline}{' ' * indent}"
    elif root.flow_style:
        at, added = version.end_mark.index, f", changes: [{entry}]"
    else:
        end = text.find(newline, version.end_mark.index)
        at, indent = len(text) if end < 0 else end, key.start_mark.column
        added = f"{newline}{' ' * indent}changes:{newline}{' ' * indent}  - {entry}"
    return text[:at] + added + text[at:]


def replace(path: Path, text: str) -> None:
    """Replaces the file atomically, so that no agent ever reads half a policy."""
    real = path.resolve()
    draft = real.with_name(f".{real.name}.new")
    draft.write_bytes(text.encode())
    # Under root, the file must stay readable by the service that it belongs to.
    with suppress(OSError, AttributeError):
        os.chown(draft, -1, real.stat().st_gid)
        os.chown(draft, real.stat().st_uid, -1)
    shutil.copymode(real, draft)
    draft.replace(real)
