"""The methods for memory. docs/memory.md describes them."""

from __future__ import annotations

from datetime import datetime
from decimal import Decimal
from typing import Any, Unpack

from rightofway.api.sending import Common, Reply, Sender
from rightofway.api.waiting import Span


class MemoryRequests(Sender[Reply]):
    def remember(
        self,
        subject: str,
        slot: str,
        value: Any = None,
        *,
        key: str | None = None,
        as_of: datetime | str | None = None,
        zone: str | None = None,
        confidence: Decimal | float | None = None,
        relayed: bool = False,
        retract: bool = False,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """States a belief. It is `done` while its value is the slot's, and otherwise `lost`.

        `as_of` is when it was said, by default now. Set `relayed` for what someone else said,
        and `retract` to say that the value does not hold.
        """
        return self._send(
            "remember",
            wait,
            subject=subject,
            slot=slot,
            value=value,
            key=key,
            as_of=as_of,
            zone=zone,
            confidence=confidence,
            relayed=relayed,
            retract=retract,
            concern=concern,
            **common,
        )

    def recall(
        self,
        subject: str,
        slot: str | None = None,
        *,
        as_of: datetime | str | None = None,
        zone: str | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Reply:
        """A slot's `value`, `agent`, `trust` and `history`, or with no slot, all `values`.

        With `as_of`, only what had been said by then counts.
        """
        page = {"cursor": cursor, "limit": limit}
        return self._send("recall", subject=subject, slot=slot, as_of=as_of, zone=zone, **page)
