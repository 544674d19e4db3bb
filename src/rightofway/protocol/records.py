"""Requests that read and change records."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from rightofway.protocol.acts import ResourceRequest
from rightofway.protocol.base import Canonicalizer, KeyedRequest, check_page
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError
from rightofway.values.times import SECOND

RECORD_FIELDS = 1000
# A turn at a row passes to the next caller if it is not renewed within this time.
TURN_KEPT = 10 * SECOND
# The rules in a `sync`'s `fields`: the row lacks the value, or an outside change has replaced it.
UNSAVED = "unsaved"
OUTSIDE = "outside_change"


def _check_revision(field: str, revision: int) -> None:
    if not 0 <= revision < 2**63:
        raise InvalidValueError(f"`{field}` must be a revision that `get` returned, or 0 if new.")


def _check_fields(field: str, fields: Collection[str]) -> None:
    if len(fields) > RECORD_FIELDS:
        raise InvalidValueError(
            f"`{field}` has more than {RECORD_FIELDS} fields. Split the record."
        )
    for name in fields:
        names.check_label(f"a field's name in {field}", name, limits.NAME_CHARS)


class GetRequest(ResourceRequest, kw_only=True):
    """Reads a record, with the latest of the values that lost."""

    handler = "records"
    min_role = "reader"

    # Reads the values as they were then.
    revision: int | None = None
    # These three choose a page of the shadow.
    field: str | None = None
    cursor: int = 0
    limit: int = 100

    def check(self) -> None:
        super().check()
        check_page(self.limit, self.cursor)
        _check_revision("revision", self.revision or 0)
        if self.field is not None:
            names.check_label("field", self.field, limits.NAME_CHARS)


class UpdateRequest(KeyedRequest, kw_only=True):
    """Changes fields of the record that was read at revision `base`. Null clears a field."""

    handler = "records"
    governed = True
    confirmable = True
    yields_to_claims = True
    needs_key = False

    resource: str
    base: int
    set: dict[str, Any]
    atomic: bool = False

    @property
    def targets(self) -> tuple[str, ...]:
        return (self.resource,)

    def canonicalize(self, canonical: Canonicalizer) -> None:
        self.resource = canonical(self.resource)

    def check(self) -> None:
        super().check()
        names.check_resource("resource", self.resource)
        _check_revision("base", self.base)
        _check_fields("set", self.set)


class SyncRequest(ResourceRequest, kw_only=True):
    """One step in keeping a record and a row of the user's alike."""

    handler = "records"
    min_role = "writer"
    # The log has only the values that changed, and a replay takes no turns.
    unlogged_fields = ("values", "turn")

    # A random name for the caller's turn at the row. Each request renews the turn.
    turn: str | None = None
    take: bool = False
    release: bool = False
    # The row as just loaded, and whether the save just before that load wrote anything.
    values: dict[str, Any] | None = None
    saved: bool | None = None
    # The fields among `values` that the load lacked, and that are null only for that reason.
    absent: list[str] | None = None
    # Begins a save of the decided values that the row lacks, among these fields.
    saving: list[str] | None = None
    # Fields to leave out of that save, though the row lacks their values.
    skip: list[str] | None = None

    def check(self) -> None:
        super().check()
        if self.turn is not None:
            names.check_label("turn", self.turn)
        _check_fields("values", self.values or ())
        _check_fields("absent", self.absent or ())
        _check_fields("saving", self.saving or ())
        _check_fields("skip", self.skip or ())
