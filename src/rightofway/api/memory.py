"""A handle's methods for stating and recalling beliefs."""

from __future__ import annotations

from datetime import datetime
from decimal import Decimal
from typing import (
    Any,
    Unpack,
)

from rightofway.api.plans import Plan, Span
from rightofway.api.requests import BaseHandle, Common, sends
from rightofway.protocol.views import BeliefDecision, Recall


class MemoryRequests(BaseHandle):
    @sends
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
        ttl: Span | None = None,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[BeliefDecision]:
        """States a belief.

        Args:
            subject: Who or what the belief is about.
            slot: The property that it gives a value.
            value: A JSON value.
            key: Names this job. A retry with the same key gets the same request's state.
            as_of: When it was said, by default now.
            zone: The time zone of a time that has no UTC offset.
            confidence: How sure the caller is, from 0 to 1.
            relayed: Marks what someone else said.
            retract: Says that the value does not hold.
            ttl: How long the belief counts after it was said. The policy may set less.
            concern: What is lost if this request does not go.
            wait: How long to wait for the request to be settled.

        Returns:
            `done` while its value is the slot's; otherwise `lost`, `pending` or `denied`.
        """
        return self._send(
            BeliefDecision,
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
            ttl=ttl,
            concern=concern,
            **common,
        )

    @sends
    def recall(
        self,
        subject: str,
        slot: str | None = None,
        *,
        as_of: datetime | str | None = None,
        zone: str | None = None,
        min_trust: Decimal | float | None = None,
        cursor: int | None = None,
        limit: int | None = None,
    ) -> Plan[Recall]:
        """Reads what is believed about a subject.

        Args:
            subject: Who or what the beliefs are about.
            slot: One slot to read with its history, by default the values of all.
            as_of: Counts only what had been said by then.
            zone: The time zone of a time that has no UTC offset.
            min_trust: Leaves out the values and history that have less trust, from 0 to 1.
            cursor: The `cursor` of the previous page.
            limit: The most items on a page.

        Returns:
            `ok` with the beliefs, or a refusal with none.
        """
        shown = {"min_trust": min_trust, "cursor": cursor, "limit": limit}
        return self._send(
            Recall, "recall", subject=subject, slot=slot, as_of=as_of, zone=zone, **shown
        )
