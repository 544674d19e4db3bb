"""A handle's methods for following requests, answering reviews and giving instructions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import (
    Any,
    Literal,
    Unpack,
)

from rightofway.api.plans import Plan, Span
from rightofway.api.requests import Amount, BaseHandle, Common, sends
from rightofway.protocol.decisions import Decision, FullDecision
from rightofway.protocol.views import History, Inbox


class ReviewRequests(BaseHandle):
    @sends
    def status(
        self, key: str | None = None, *, id: str | None = None, wait: Span | None = None
    ) -> Plan[FullDecision]:
        """Reads a request's present state.

        Args:
            key: The key of the caller's own request.
            id: Any request's id, in place of `key`.
            wait: How long to wait for the request to be settled.

        Returns:
            The request's decision as it stands, or `error` if there is no such request.
        """
        return self._send(FullDecision, "status", wait, key=key, id=id)

    @sends
    def cancel(
        self, key: str | None = None, *, id: str | None = None, **common: Unpack[Common]
    ) -> Plan[FullDecision]:
        """Withdraws a request that has not begun. Only its author or a person may.

        Args:
            key: The key of the caller's own request.
            id: Any request's id, in place of `key`.

        Returns:
            `cancelled`; `denied`; or `error` if the request has begun.
        """
        return self._send(FullDecision, "cancel", key=key, id=id, **common)

    @sends
    def inbox(
        self,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        queue: str | None = None,
        type: Literal["tie", "gate", "unknown"] | None = None,
        resource: str | None = None,
    ) -> Plan[Inbox]:
        """Reads the reviews that this caller may answer, and the acts that it may begin.

        Args:
            limit: The most items in each list.
            cursor: The `cursor` of the previous page.
            queue: List only the reviews in this queue.
            type: List only the reviews of this type.
            resource: List only the reviews and acts that are about this resource or topic.

        Returns:
            `ok` with the lists, or a refusal with empty ones.
        """
        return self._send(
            Inbox, "inbox", limit=limit, cursor=cursor, queue=queue, type=type, resource=resource
        )

    @sends
    def approve(
        self,
        id: str,
        *,
        review: str | None = None,
        amount: Amount | None = None,
        **common: Unpack[Common],
    ) -> Plan[FullDecision]:
        """Says yes to a request that waits in a review.

        Args:
            id: The id of the request.
            review: The id of the review that was read. Only a simulation may leave it out.
            amount: A lower amount to allow, for a payment.

        Returns:
            The request's new state, which is `pending` if more must approve; `denied` if the caller
            may not answer; or `error` if the question has changed.
        """
        return self._send(FullDecision, "approve", id=id, review=review, amount=amount, **common)

    @sends
    def reject(
        self, id: str, *, review: str | None = None, all: bool = False, **common: Unpack[Common]
    ) -> Plan[FullDecision]:
        """Says no to a request that waits in a review.

        Args:
            id: The id of the request.
            review: The id of the review that was read. Only a simulation may leave it out.
            all: Rejects every side of a tie. Without it, a side that is left alone goes ahead.

        Returns:
            `rejected`; `denied` if the caller may not answer; or `error` if the question has
            changed.
        """
        return self._send(FullDecision, "reject", id=id, review=review, all=all, **common)

    @sends
    def recommend(
        self, id: str, *, review: str | None = None, **common: Unpack[Common]
    ) -> Plan[FullDecision]:
        """Names one side of a tie as its default. Only the manager or a reviewer may.

        Args:
            id: The id of the request.
            review: The id of the review that was read. Only a simulation may leave it out.

        Returns:
            `pending`, since the review stays open; `denied` if the caller may not answer; or
            `error` if the request is in no tie, or the question has changed.
        """
        return self._send(FullDecision, "recommend", id=id, review=review, **common)

    @sends
    def history(
        self, resource: str, *, cursor: int | None = None, limit: int | None = None
    ) -> Plan[History]:
        """Reads what happened to a resource, oldest first.

        Args:
            resource: The resource.
            cursor: The `cursor` of the previous page.
            limit: The most items on a page.

        Returns:
            `ok` with a page of `entries`, or a refusal with none.
        """
        return self._send(History, "history", resource=resource, cursor=cursor, limit=limit)

    @sends
    def instruct(
        self,
        to: str | Sequence[str],
        text: str | None = None,
        *,
        key: str,
        actions: Sequence[str] | None = None,
        except_: Sequence[str] | None = None,
        ttl: Span | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Tells agents to hold their requests.

        Args:
            to: The agents' names, which may be globs.
            text: The instruction in words.
            key: Names this job. A retry with the same key gets the same request's state.
            actions: The actions or ops to hold, by default all.
            except_: The actions or ops to let through.
            ttl: How long the instruction lasts.

        Returns:
            `granted` while the instruction is in force, or `denied`.
        """
        fields = {"to": [to] if isinstance(to, str) else to, "except": except_, "text": text}
        return self._send(
            Decision, "instruct", key=key, actions=actions, ttl=ttl, **fields, **common
        )

    @sends
    def correct(
        self, id: str, *, wait: Span | None = None, **common: Unpack[Common]
    ) -> Plan[Decision]:
        """Records that a decision was wrong.

        Args:
            id: The id of the request.
            wait: The timeout to use from now on for whoever the request waited on.

        Returns:
            `ok`; `denied`; or `error` if `wait` is given for a request that never waited.
        """
        return self._send(Decision, "correct", id=id, wait=wait, **common)

    @sends
    def calibrate(
        self,
        *,
        instructor: str | None = None,
        queue: str | None = None,
        waits: Sequence[Mapping[str, Any]] | None = None,
        spells: Sequence[Span] | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Replaces the imported history from which timeouts are learnt. Only an admin may.

        Args:
            instructor: The instructor whose history it is.
            queue: The queue whose history it is, in place of `instructor`.
            waits: Past waits, each with a `length` and `answered`.
            spells: The lengths of past work sessions.

        Returns:
            `ok`; `denied`; or `error` if the policy has no such instructor or queue.
        """
        fields = {"instructor": instructor, "queue": queue, "waits": waits, "spells": spells}
        return self._send(Decision, "calibrate", **fields, **common)
