"""Each field's versions, and the abridged updates that refer to them.

A long value is stored as a patch wherever it recurs, so a record's history takes space in
proportion to its changes. docs/records.md describes what the log then holds.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from rightofway.handlers.records import patches
from rightofway.handlers.records.patches import Patch
from rightofway.handlers.records.state import Version, Writer
from rightofway.protocol.records import UpdateRequest
from rightofway.state import tickets
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.store.base import Reader, Store, Transaction
from rightofway.values.json_values import decode, decoder, encode, to_json

# The key of a request's patches, in its ticket's `notes` and in its log entry.
_PATCHES = "patches"
# A stored decision leaves out `values` that are larger.
_VALUES_BYTES = 512
# Every 16th version is a patch to the 16th before it, every 256th to the 256th, and so on. Any
# version is then a few dozen patches from a whole one.
_STRIDE = 16

_decode_writer = decoder(Writer | None).decode
_LATEST = (
    "SELECT revision, ordinal, patch_of, value, writer, is_human FROM record_versions "
    "WHERE resource = ? AND field = ? AND revision <= ? ORDER BY revision DESC LIMIT 1"
)
_CHAIN = (
    "SELECT * FROM (WITH RECURSIVE chain AS ("
    "SELECT revision, ordinal, patch_of, value FROM record_versions "
    "WHERE resource = ? AND field = ? AND revision = ? UNION ALL "
    "SELECT older.revision, older.ordinal, older.patch_of, older.value "
    "FROM chain JOIN record_versions AS older "
    "ON older.resource = ? AND older.field = ? AND older.revision = chain.patch_of"
    ") SELECT * FROM chain) AS links ORDER BY revision"
)
_SAVE = (
    "INSERT INTO record_versions (resource, field, revision, ordinal, patch_of, value, writer, "
    "is_human) VALUES (?, ?, ?, ?, ?, ?, ?, ?)"
)


class _Link(NamedTuple):
    revision: int
    ordinal: int
    patch_of: int | None
    stored: str


def _chain(reader: Reader, resource: str, name: str, last: _Link) -> list[_Link]:
    """The versions that lead from a whole value to `last`."""
    if last.patch_of is None:
        return [last]
    rows = reader.rows(_CHAIN, (resource, name, last.patch_of, resource, name))
    return [*(_Link(*row) for row in rows), last]


def _text(chain: list[_Link]) -> str:
    text = chain[0].stored
    for link in chain[1:]:
        text = patches.apply(text, decode(link.stored))
    return text


def load_version(reader: Reader, resource: str, name: str, revision: int) -> Version:
    row = reader.row(_LATEST, (resource, name, revision))
    if row is None:
        return Version()
    text = _text(_chain(reader, resource, name, _Link(*row[:4])))
    return Version(decode(text), _decode_writer(row[4]), bool(row[5]))


def values_at(reader: Reader, resource: str, revision: int) -> dict[str, Any]:
    rows = reader.rows(
        "SELECT fields.field, revision, ordinal, patch_of, versions.value "
        "FROM record_fields AS fields JOIN record_versions AS versions "
        "ON versions.resource = fields.resource AND versions.field = fields.field AND revision = ("
        "SELECT max(revision) FROM record_versions "
        "WHERE resource = fields.resource AND field = fields.field AND revision <= ?"
        ") WHERE fields.resource = ?",
        (revision, resource),
    )
    texts = {row[0]: _text(_chain(reader, resource, row[0], _Link(*row[1:]))) for row in rows}
    return {name: decode(text) for name, text in sorted(texts.items()) if text != "null"}


def save_version(
    tx: Transaction, resource: str, name: str, revision: int, version: Version
) -> None:
    link = _Link(revision, 0, None, to_json(version.value))
    if len(link.stored) >= patches.LONG_CHARS and (
        row := tx.row(_LATEST, (resource, name, revision))
    ):
        chain = _chain(tx, resource, name, _Link(*row[:4]))
        ordinal, reach = chain[-1].ordinal + 1, 1
        while ordinal % (reach * _STRIDE) == 0:
            reach *= _STRIDE
        chain = [each for each in chain if each.ordinal <= ordinal - reach]
        if patch := patches.make(_text(chain), link.stored):
            link = _Link(revision, ordinal, chain[-1].revision, to_json(patch))
    tx.run(_SAVE, (resource, name, *link, to_json(version.writer), int(version.is_human)))


def abridge(
    effects: Effects, ticket: Ticket, bases: Mapping[str, Version], *, is_new: bool
) -> None:
    """Has an update saved and logged without the long values that the versions can give back."""
    request, decision = ticket.request, ticket.decision
    assert isinstance(request, UpdateRequest)
    if decision.values and len(encode(decision.values)) > _VALUES_BYTES:
        decision = msgspec.structs.replace(decision, values=None)
    patched: dict[str, Patch] = {}
    for name, base in bases.items():
        text = to_json(request.set.get(name))
        if len(text) >= patches.LONG_CHARS and (patch := patches.make(to_json(base.value), text)):
            patched[name] = patch
    if not patched and decision is ticket.decision:
        return
    short = effects.abridged[ticket.id] = msgspec.structs.replace(ticket, decision=decision)
    if patched:
        rest = {name: value for name, value in request.set.items() if name not in patched}
        short.request = msgspec.structs.replace(request, set=rest)
        short.notes = {**ticket.notes, _PATCHES: patched}
        # An erasure keeps the fingerprint, and does not see the whole request.
        short.fingerprint = tickets.fingerprint(request)
        if is_new:
            effects.touch(ticket, **{_PATCHES: patched})


def _patched_values(
    reader: Reader, resource: str, base: int, patched: Mapping[str, Patch]
) -> dict[str, Any]:
    return {
        name: decode(patches.apply(to_json(load_version(reader, resource, name, base).value), each))
        for name, each in patched.items()
    }


def restore_ticket(reader: Reader, ticket: Ticket) -> None:
    """Puts back what `abridge` left out of a ticket."""
    request, decision = ticket.request, ticket.decision
    assert isinstance(request, UpdateRequest)
    if patched := ticket.notes.pop(_PATCHES, None):
        request.set = request.set | _patched_values(reader, request.resource, request.base, patched)
        ticket.fingerprint = None
    # An erased decision has no `fields`.
    if decision.fields is not None and decision.values is None:
        decision.values = values_at(reader, request.resource, decision.revision or 0)


def restore_entry(store: Store, body: dict[str, Any]) -> None:
    """Puts back what a log entry's body leaves out of its request and decision."""
    request, decision = body.get("request", {}), body.get("decision", {})
    if request.get("op") == "sync":
        request["values"] = body.get("loaded")
    if patched := body.pop(_PATCHES, None):
        with store.reading() as reader:
            request["set"] |= _patched_values(reader, request["resource"], request["base"], patched)
    if decision.get("action") == "update" and "fields" in decision and "values" not in decision:
        with store.reading() as reader:
            decision["values"] = values_at(reader, decision["resource"], decision["revision"])
