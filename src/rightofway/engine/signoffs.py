"""People's answers to a policy's example conflicts, kept in the log."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rightofway.policy.differences import differences
from rightofway.policy.model import Policy
from rightofway.policy.spec import PolicySpec
from rightofway.store import log
from rightofway.store.base import NewEntry, Reader, Store
from rightofway.values.json_values import decode, digest, encode

PEOPLE_NEEDED = 3
_TYPE = "signoff"
_PAGE = 100


def _meaning(policy: Policy) -> str:
    """Digests the policy's settings, for which answers count. Finalizing a draft changes none."""
    settings = differences(PolicySpec(policy_version=0, ladder=[]), policy.spec)
    return digest({each.setting: each.new for each in settings if each.setting != "draft"})


def _subject(policy: Policy) -> str:
    return f"policy {policy.version}"


def record(store: Store, policy: Policy, sitting: Mapping[str, Any]) -> None:
    """Logs one sitting, which has `by` and `matched`. The store does not adopt the policy."""
    body = encode({**sitting, "meaning": _meaning(policy)})
    with store.transaction() as tx:
        now = tx.head().now
        tx.append([NewEntry(_TYPE, now, policy.version, body, [_subject(policy)])])


def sittings(reader: Reader, policy: Policy) -> list[dict[str, Any]]:
    subject, found, after = _subject(policy), [], 0
    while entries := log.page(reader, after, _PAGE, subject):
        found += [decode(entry.body) for entry in entries if entry.type == _TYPE]
        after = entries[-1].seq
    meaning = _meaning(policy) if found else None
    return [sitting for sitting in found if sitting.get("meaning") == meaning]


def signers(every: list[dict[str, Any]]) -> list[str]:
    """Names the people who matched the engine on every conflict of a sitting."""
    return list(dict.fromkeys(sitting["by"] for sitting in every if sitting["matched"]))
