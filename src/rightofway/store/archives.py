"""Archive files, and the store's index of them.

A file is gzipped JSON Lines. It is written in blocks, each a gzip member of its own, so that one
entry can be read without the rest.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from hashlib import sha256
from typing import Any, BinaryIO, NamedTuple

from rightofway.store.base import Reader, Row, Transaction
from rightofway.values.errors import StoreError
from rightofway.values.json_values import decode, encode

Line = dict[str, Any]

# The note on a ticket whose values are archived.
NOTE = "archived"
# Makes zlib write and read the gzip format.
_GZIP = 31
_BLOCKS = (
    "SELECT archive, path, starts, length, digest, first_seq, last_seq "
    "FROM archive_blocks JOIN archives ON id = archive"
)


class Archive(NamedTuple):
    id: int
    path: str
    is_finished: int


class Block(NamedTuple):
    archive: int
    path: str
    starts: int
    length: int
    digest: str
    first_seq: int
    last_seq: int


class UnreadableArchiveError(StoreError):
    """A block is missing or altered. `seq` is its first entry, or 0 if it holds only values."""

    def __init__(self, block: Block, problem: str) -> None:
        self.seq = block.first_seq
        held = f"Entries {block.first_seq} to {block.last_seq}" if self.seq else "Requests' values"
        super().__init__(
            f"{held} are archived in {block.path}, which {problem}. Put the file back as it was "
            "written. If it has moved, run `rightofway store attach FILE`."
        )


def every(reader: Reader) -> list[Archive]:
    rows = reader.rows("SELECT id, path, is_finished FROM archives ORDER BY id")
    return [Archive(*row) for row in rows]


def blocks(reader: Reader) -> list[Block]:
    return [Block(*row) for row in reader.rows(f"{_BLOCKS} ORDER BY archive, starts")]


def newest_block(reader: Reader) -> Block | None:
    row = reader.row(f"{_BLOCKS} ORDER BY archive DESC, starts DESC LIMIT 1")
    return None if row is None else Block(*row)


def last_seq(reader: Reader) -> int:
    """The number of the last archived entry, or 0."""
    return int(reader.rows("SELECT max(last_seq) FROM archive_blocks")[0][0] or 0)


def since(reader: Reader, seq: int | None) -> list[str]:
    """The files that may hold anything from entry `seq` on. An unfinished one may hold anything."""
    sql = "SELECT min(archive) FROM archive_blocks WHERE last_seq >= ?"
    found = every(reader)
    first = reader.rows(sql, (seq,))[0][0] if found and seq else None
    return [each.path for each in found if not each.is_finished or (first and each.id >= first)]


def entries(reader: Reader, seqs: Iterable[int]) -> Iterator[Row]:
    """Yields the log's columns for each of these entries that is archived."""
    sql = f"{_BLOCKS} WHERE last_seq >= ? ORDER BY last_seq LIMIT 1"
    lines: dict[int, Line] = {}
    reached = 0
    for seq in sorted(seqs):
        if seq > reached:
            if (row := reader.row(sql, (seq,))) is None:
                return
            if seq < (block := Block(*row)).first_seq:
                continue
            lines, reached = {line["seq"]: line for line in read(block)}, block.last_seq
        if seq in lines:
            yield as_row(lines[seq])


def as_line(entry: NamedTuple) -> Line:
    columns = entry._asdict().items()
    return {name: value.hex() if isinstance(value, bytes) else value for name, value in columns}


def as_row(line: Line) -> Row:
    return tuple(
        bytes.fromhex(value) if name in ("digest", "hash", "salt") else value
        for name, value in line.items()
    )


def read_packed(block: Block) -> bytes:
    """Returns a block's bytes, once they have matched the digest that the store holds."""
    try:
        with open(block.path, "rb") as file:
            file.seek(block.starts)
            packed = file.read(block.length)
    except OSError as error:
        raise UnreadableArchiveError(block, f"cannot be read ({error.strerror})") from None
    if sha256(packed).hexdigest() != block.digest:
        raise UnreadableArchiveError(block, "was altered or cut short")
    return packed


def read(block: Block) -> list[Line]:
    return _unpack(read_packed(block))


@lru_cache(maxsize=2)
def _unpack(packed: bytes) -> list[Line]:
    return [decode(line) for line in zlib.decompress(packed, _GZIP).splitlines()]


def append(tx: Transaction, archive: Archive, lines: Sequence[Line]) -> None:
    """Syncs a block to the file and indexes it, so `tx` may delete what the block holds."""
    packed = zlib.compress(b"".join(encode(line) + b"\n" for line in lines), wbits=_GZIP)
    with _at_end(tx, archive) as file:
        starts = file.tell()
        file.write(packed)
    span = lines[0].get("seq", 0), lines[-1].get("seq", 0)
    tx.run(
        "INSERT INTO archive_blocks (archive, starts, length, digest, first_seq, last_seq) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (archive.id, starts, len(packed), sha256(packed).hexdigest(), *span),
    )


def finish(tx: Transaction, archive: Archive) -> None:
    """Cuts off what a crash left after the last indexed block, and closes the archive."""
    last = newest_block(tx)
    if last is not None and last.archive == archive.id:
        with _at_end(tx, archive):
            tx.run("UPDATE archives SET is_finished = 1 WHERE id = ?", (archive.id,))
        return
    if os.path.isfile(archive.path):
        os.remove(archive.path)
    tx.run("DELETE FROM archives WHERE id = ?", (archive.id,))


def disown(tx: Transaction) -> None:
    """Keeps a copy of a store from taking an archive that its source still writes for a crash's."""
    tx.run("DELETE FROM archives WHERE id NOT IN (SELECT archive FROM archive_blocks)")
    tx.run("UPDATE archives SET is_finished = 1")


@contextmanager
def _at_end(reader: Reader, archive: Archive) -> Iterator[BinaryIO]:
    """Opens the file at the end of its last indexed block, and syncs it afterwards."""
    last, end = newest_block(reader), 0
    if last is not None and last.archive == archive.id:
        read_packed(last)
        end = last.starts + last.length
    try:
        with open(os.open(archive.path, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
            file.truncate(end)
            file.seek(end)
            yield file
            file.flush()
            os.fsync(file.fileno())
        if end == 0:
            sync_folder(os.path.dirname(archive.path))
    except OSError as error:
        raise StoreError(
            f"The archive {archive.path} cannot be written ({error.strerror}). Nothing is lost. "
            "Put that right, and run `rightofway store archive` again."
        ) from None


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Makes the name of a new file in the folder outlast a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
