"""Checking the log's hash chain, and saving its head so that a cut tail shows."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from hashlib import sha256
from typing import NamedTuple

import msgspec

from rightofway.audit.search import Track, untracked, whole_log
from rightofway.state import log_entries
from rightofway.store import archives, log
from rightofway.store.base import Store
from rightofway.store.log import Entry
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import decode, digest
from rightofway.values.text import quote


class SavedHead(NamedTuple):
    seq: int
    hash: str

    def __str__(self) -> str:
        return f"{self.seq}:{self.hash}"


class ChainFault(msgspec.Struct):
    seq: int
    message: str


class Verification(msgspec.Struct, kw_only=True):
    ok: bool = True
    # How many entries are sound, how many of those are erased, and the last of them.
    entries: int = 0
    erased: int = 0
    head: str | None = None
    # The archive files that were checked with the store.
    archives: list[str] = []
    fault: ChainFault | None = None


def head(store: Store) -> SavedHead:
    with store.reading() as reader:
        last = log.last(reader)
    if last is None:
        raise StoreError("The log is empty, so it has no head. Run `rightofway log verify`.")
    return SavedHead(last.seq, last.hash.hex())


def parse_heads(text: str) -> list[SavedHead]:
    """Every head in what `log head` printed, with or without --json, once or many times."""
    found = re.findall(r"\b([1-9][0-9]{0,17}):([0-9a-f]{64})\b", text.lower())
    if not found or len(found) < len([line for line in text.splitlines() if _HEAD.search(line)]):
        raise InvalidValueError(
            f"{quote(text.strip())} is not a head. Give what `rightofway log head` printed, or a "
            "file that holds it."
        )
    return [SavedHead(int(seq), saved) for seq, saved in found]


# The pattern is loose, so that a head that lost a character is refused and not passed over.
_HEAD = re.compile(r"[0-9]:[0-9a-fA-F]{8}")


def verify(store: Store, heads: Sequence[SavedHead] = (), track: Track = untracked) -> Verification:
    """Checks the chain up to the first entry that is altered, missing or unlike a saved head."""
    with store.reading() as reader:
        blocks = archives.blocks(reader)
    files = list(dict.fromkeys(block.path for block in blocks))
    try:
        for block in blocks:
            archives.read_packed(block)
    except archives.UnreadableArchiveError as error:
        return Verification(ok=False, archives=files, fault=ChainFault(error.seq, str(error)))
    result, previous = Verification(archives=files), log.GENESIS
    saved: dict[int, set[str]] = {}
    for each in heads:
        saved.setdefault(each.seq, set()).add(each.hash)
    vouched = lru_cache(maxsize=64)(partial(_vouched, store))
    for entry in whole_log(store, track):
        seq = result.entries + 1
        fault = "is missing" if entry.seq != seq else _fault(store, entry, previous, vouched)
        if fault is None and seq in saved and saved[seq] != {entry.hash.hex()}:
            fault = (
                "is not the one that the head saved: the log was rewritten at or before it, or "
                "the head is from another store"
            )
        if fault is not None:
            result.fault = ChainFault(seq, f"Entry {seq} {fault}.")
            break
        result.entries, previous = seq, entry.hash
        result.erased += entry.salt is None
    # Every store logs its first policy, so an empty log is a cut one.
    if result.fault is None and (wanted := max(saved, default=1)) > result.entries:
        message = f"The log ends at entry {result.entries}, and it once reached entry {wanted}"
        result.fault = ChainFault(result.entries + 1, f"{message}: its tail was cut.")
    result.ok = result.fault is None
    result.head = str(SavedHead(result.entries, previous.hex())) if result.entries else None
    return result


def _is_intact(entry: Entry) -> bool:
    if not (isinstance(entry.salt, bytes) and isinstance(entry.body, str)):
        return False
    # A salt of any length could take over the start of the body and leave the digest the same.
    is_salt = len(entry.salt) == log.SALT_BYTES
    return is_salt and sha256(entry.salt + entry.body.encode()).digest() == entry.digest


def _fault(
    store: Store, entry: Entry, previous: bytes, vouched: Callable[[str], frozenset[int]]
) -> str | None:
    if entry.salt is None:
        voucher = log_entries.voucher_of(str(entry.body))
        if voucher is None or entry.seq not in vouched(voucher):
            return "was altered: it looks erased, and no logged erasure accounts for that"
    elif not _is_intact(entry):
        return "was altered: its body does not match its digest"
    if entry.hash != log.link(previous, store.id, entry[:6], entry.digest):
        return "was altered, or the one before it was replaced: its hash does not follow"
    if entry.type == "policy" and not _has_its_policy(store, entry):
        return "adopted a policy whose stored text has been altered"
    return None


def _vouched(store: Store, name: str) -> frozenset[int]:
    """The entries that a voucher accounts for. Its own link is checked when its turn comes."""
    with store.reading() as reader:
        found = log.page(reader, 0, 1, name)
    if not found or found[0].type != log_entries.VOUCHER or not _is_intact(found[0]):
        return frozenset()
    return frozenset(decode(found[0].body)["entries"])


def _has_its_policy(store: Store, entry: Entry) -> bool:
    body = decode(entry.body)
    with store.reading() as reader:
        sql = "SELECT source, compiled FROM policies WHERE revision = ?"
        row = reader.row(sql, (body["revision"],))
    return row is not None and digest(list(row)) == body["digest"]
