"""Requests about what is believed of a subject."""

from __future__ import annotations

import unicodedata
from decimal import Decimal
from typing import Any

from rightofway.protocol.base import KeyedRequest, Request, check_page, check_ttl, in_utc
from rightofway.values import limits, names
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import check_number, encode
from rightofway.values.times import Duration

# What a subject's beliefs, log entries and reviews are filed under, before its name.
SUBJECT = "subject:"
VALUE_BYTES = 64 * 1024


def canonical_name(name: str) -> str:
    """The one spelling of a subject or a slot."""
    return unicodedata.normalize("NFC", name)


def _checked_name(field: str, name: str) -> str:
    names.check_label(field, name)
    return canonical_name(name)


def _as_of(as_of: str | None, zone: str | None) -> str | None:
    return None if as_of is None else in_utc("as_of", as_of, zone)


class RememberRequest(KeyedRequest, kw_only=True):
    """States a belief about one slot of a subject, or retracts a value."""

    handler = "memory"
    needs_key = False
    governed = True
    confirmable = True

    subject: str
    slot: str
    value: Any = None
    as_of: str | None = None
    zone: str | None = None
    # None stands for 1.
    confidence: Decimal | None = None
    relayed: bool = False
    retract: bool = False
    # How long the belief counts after it was said.
    ttl: Duration | None = None

    @property
    def filed_under(self) -> str:
        return SUBJECT + self.subject

    def check(self) -> None:
        super().check()
        self.subject = _checked_name("subject", self.subject)
        self.slot = _checked_name("slot", self.slot)
        self.as_of, self.zone = _as_of(self.as_of, self.zone), None
        check_ttl(self.ttl)
        if self.value is None and not self.retract:
            raise InvalidValueError("`remember` needs a `value`. To take one back, add `retract`.")
        if len(encode(self.value)) > VALUE_BYTES:
            raise InvalidValueError(
                f"`value` is larger than {VALUE_BYTES} bytes. Store it elsewhere, and link to it."
            )
        if self.confidence is not None:
            if not (self.confidence.is_finite() and 0 <= self.confidence <= 1):
                raise InvalidValueError("`confidence` must be from 0 to 1, such as 0.8.")
            self.confidence = None if self.confidence == 1 else check_number(self.confidence)


class RecallRequest(Request, kw_only=True):
    """Reads a slot's value and a page of its history, or with no slot, a subject's values."""

    handler = "memory"
    min_role = "reader"

    subject: str
    slot: str | None = None
    as_of: str | None = None
    zone: str | None = None
    min_trust: Decimal | None = None
    cursor: int = 0
    limit: int = limits.PAGE

    @property
    def filed_under(self) -> str:
        return SUBJECT + self.subject

    def check(self) -> None:
        super().check()
        self.subject = _checked_name("subject", self.subject)
        self.slot = None if self.slot is None else _checked_name("slot", self.slot)
        self.as_of, self.zone = _as_of(self.as_of, self.zone), None
        check_page(self.limit, self.cursor)
        if self.min_trust is not None:
            if not (self.min_trust.is_finite() and 0 <= self.min_trust <= 1):
                raise InvalidValueError("`min_trust` must be from 0 to 1, such as 0.5.")
            check_number(self.min_trust)
