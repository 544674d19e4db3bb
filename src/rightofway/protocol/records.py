"""Requests that read and change records."""

from __future__ import annotations

from typing import Any

from rightofway.protocol.acts import ResourceRequest
from rightofway.protocol.base import Canonicalizer, KeyedRequest, check_page
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError

RECORD_FIELDS = 1000


def _check_revision(field: str, revision: int) -> None:
    if not 0 <= revision < 2**63:
        raise InvalidValueError(f"`{field}` must be a revision that `get` returned, or 0 if new.")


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
        if len(self.set) > RECORD_FIELDS:
            raise InvalidValueError(
                f"`set` has more than {RECORD_FIELDS} fields. Split the record."
            )
        for name in self.set:
            names.check_label("a field's name in set", name, limits.NAME_CHARS)
