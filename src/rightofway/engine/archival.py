"""Moves old log entries and finished acts' values to an archive file, and back.

Each block moves in a short transaction of its own, which commits after the block is on disk. No
decision ever needs the file: every ticket stays, with its status, its money and its fingerprint.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec

from rightofway.protocol.acts import ARCHIVED_NEXT, NOT_KEPT
from rightofway.state import log_entries, tickets
from rightofway.state.tickets import Ticket
from rightofway.store import archives, log, schema, transfer
from rightofway.store.archives import Archive, Line, UnreadableArchiveError
from rightofway.store.base import WHOLE_WORLD, NewEntry, Reader, Store, Transaction, placeholders
from rightofway.store.log import Entry
from rightofway.values import secrets
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import decode, encode
from rightofway.values.times import format_time

_ENTRY_TYPE = "archive"
# The entries that stay in the store, since it reads them itself.
_KEPT_TYPES = {"policy", "signoff", "token", _ENTRY_TYPE, log.CLOCK_ENTRY, *log_entries.TYPES}
# A request in any other status can still be decided again from its stored params.
_FINAL_STATUSES = ("done", "rejected")
_BLOCK_ROWS = 200


class Moved(NamedTuple):
    files: list[str]
    entries: int
    requests: int


def archive(store: Store, before: int, path: Path) -> Moved:
    """Moves what is older than `before` to a new file."""
    if (opened := _begin(store, before, path)) is None:
        return Moved([], 0, 0)
    entries = requests = 0
    with store.reading() as reader:
        after, end = archives.last_seq(reader), log.length(reader)
        last_ticket = tickets.last_number(reader)
    is_old = True
    while is_old and after < end:
        with _writing(store, opened) as tx:
            page = log.page(tx, after, min(_BLOCK_ROWS, end - after))
            old = _older(page, before, tx.head().now)
            if movable := _movable(tx, old):
                archives.append(tx, opened, [archives.as_line(entry) for entry in movable])
                seqs = [entry.seq for entry in movable]
                tx.run(f"DELETE FROM log WHERE seq IN ({placeholders(seqs)})", seqs)
        entries, after, is_old = entries + len(movable), page[-1].seq, len(old) == len(page)
    for start in range(0, last_ticket, _BLOCK_ROWS):
        with _writing(store, opened) as tx:
            if finished := _finished(tx, start, before):
                archives.append(tx, opened, [_take_values(ticket) for ticket in finished])
                for ticket in finished:
                    tickets.save(tx, ticket)
        requests += len(finished)
    with _writing(store, opened) as tx:
        archives.finish(tx, opened)
    return Moved([opened.path] if entries or requests else [], entries, requests)


def unarchive(store: Store) -> Moved:
    """Brings back everything that is archived, newest first, and leaves the files in place."""
    with _alone(store) as tx:
        _finish_interrupted(tx)
        files = [each.path for each in archives.every(tx)]
        if files:
            _log(tx, "Everything that is archived returns to the store.", files=files)
    entries = requests = 0
    insert = f"INSERT INTO log ({log.COLUMNS}) VALUES ({placeholders(Entry._fields)})"
    while True:
        with _alone(store) as tx:
            _finish_interrupted(tx)
            if (block := archives.newest_block(tx)) is None:
                return Moved(files, entries, requests)
            for line in archives.read(block):
                if block.first_seq:
                    tx.run(insert, archives.as_row(line))
                    entries += 1
                else:
                    requests += _return_values(tx, line)
            sql = "DELETE FROM archive_blocks WHERE archive = ? AND starts = ?"
            tx.run(sql, (block.archive, block.starts))
            if block.starts == 0:
                tx.run("DELETE FROM archives WHERE id = ?", (block.archive,))


def attach(store: Store, path: Path) -> str:
    """Notes where an archive file now is, and returns where it was."""
    with store.reading() as reader:
        blocks = archives.blocks(reader)
    for first in (block for block in blocks if block.starts == 0):
        try:
            for block in blocks:
                if block.archive == first.archive:
                    archives.read_packed(block._replace(path=str(path)))
        except UnreadableArchiveError:
            continue
        with store.transaction([WHOLE_WORLD]) as tx:
            tx.run("UPDATE archives SET path = ? WHERE id = ?", (str(path), first.archive))
        return first.path
    raise InvalidValueError(f"{path} is not an archive of this store, or has been altered.")


def _begin(store: Store, before: int, path: Path) -> Archive | None:
    """Notes the file before it exists, so that `erase` knows of whatever a crash leaves in it."""
    with _alone(store) as tx:
        _finish_interrupted(tx)
        known = archives.every(tx)
        if os.path.lexists(path) or str(path) in (each.path for each in known):
            raise InvalidValueError(f"{path} already exists. Give the archive a new name.")
        if not transfer.is_used(tx):
            return None
        opened = Archive(known[-1].id + 1 if known else 1, str(path), 0)
        tx.run("INSERT INTO archives (id, path, is_finished) VALUES (?, ?, ?)", opened)
        _log(tx, f"What is older than {format_time(before)} is archived.", files=[opened.path])
    return opened


def _finish_interrupted(tx: Transaction) -> None:
    for each in archives.every(tx):
        if not each.is_finished:
            archives.finish(tx, each)


@contextmanager
def _alone(store: Store) -> Iterator[Transaction]:
    with store.transaction([WHOLE_WORLD]) as tx:
        if (successor := transfer.successor_of(tx)) is not None:
            raise schema.moved(store.location, successor)
        yield tx


@contextmanager
def _writing(store: Store, opened: Archive) -> Iterator[Transaction]:
    with _alone(store) as tx:
        if opened not in archives.every(tx):
            raise StoreError(
                "Another `store archive` or `store unarchive` has taken over. Nothing is lost."
            )
        yield tx


def _log(tx: Transaction, message: str, files: list[str]) -> None:
    ((version,),) = tx.rows("SELECT version FROM policies ORDER BY revision DESC LIMIT 1")
    body = encode({"message": message, "files": files})
    tx.append([NewEntry(_ENTRY_TYPE, tx.head().now, version, body, [_ENTRY_TYPE])])


def _older(page: list[Entry], before: int, now: int) -> list[Entry]:
    """The entries up to the first recent one. A clock that leapt has dated some in the future."""
    return list(takewhile(lambda entry: not before <= entry.at <= now, page))


def _movable(reader: Reader, old: list[Entry]) -> list[Entry]:
    """Leaves out the blanks of an erasure, and the entries of requests that are still open."""
    found = [entry for entry in old if entry.salt is not None and entry.type not in _KEPT_TYPES]
    if not found:
        return []
    ids = [decode(entry.body).get("decision", {}).get("id") or "" for entry in found]
    sql = f"SELECT id, open_on FROM tickets WHERE id IN ({placeholders(ids)})"
    still_open = {each for each, open_on in reader.rows(sql, ids) if open_on is not None}
    return [entry for entry, each in zip(found, ids, strict=True) if each not in still_open]


def _finished(reader: Reader, start: int, before: int) -> list[Ticket]:
    """The acts in one block of tickets that ended before `before`, and have values to move."""
    return [
        ticket
        for ticket in tickets.where(reader, "seq > ? AND seq <= ?", (start, start + _BLOCK_ROWS))
        if ticket.request.op == "act"
        and ticket.status in _FINAL_STATUSES
        and ticket.due is None
        and (ticket.ended or ticket.arrived) < before
        and ticket.fingerprint is None
        and archives.NOTE not in ticket.notes
        and (_can_move_params(ticket) or ticket.decision.result is not None)
    ]


def _can_move_params(ticket: Ticket) -> bool:
    """A lowered amount or a hidden secret needs the params themselves to tell a retry."""
    params = ticket.request.params
    return bool(params) and not (ticket.decision.lowered_from or secrets.holds_hidden(params))


def _take_values(ticket: Ticket) -> Line:
    decision = ticket.decision
    line: Line = {"id": ticket.id, "params": ticket.request.params, "next": decision.next}
    if _can_move_params(ticket):
        ticket.fingerprint = tickets.fingerprint(ticket.request)
        ticket.request = msgspec.structs.replace(ticket.request, params={})
    if decision.result is not None:
        line |= {"result": decision.result, "python_result": decision.python_result}
        decision.result, decision.python_result = None, NOT_KEPT
    decision.next = ARCHIVED_NEXT
    ticket.notes = {**ticket.notes, archives.NOTE: True}
    return line


def _return_values(tx: Transaction, line: Line) -> bool:
    """Puts a ticket's values back, unless its key has been decided afresh since."""
    ticket = tickets.find(tx, line["id"])
    if ticket is None or not ticket.notes.pop(archives.NOTE, False):
        return False
    decision, ticket.fingerprint = ticket.decision, None
    ticket.request = msgspec.structs.replace(ticket.request, params=line["params"])
    if "result" in line and decision.python_result == NOT_KEPT:
        decision.result, decision.python_result = line["result"], line["python_result"]
    if decision.next == ARCHIVED_NEXT:
        decision.next = line["next"]
    tickets.save(tx, ticket)
    return True
