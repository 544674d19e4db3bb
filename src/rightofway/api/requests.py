"""The methods for acts, money, reviews and instructions. docs/requests.md describes each op."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, Literal, Unpack

from rightofway.api.sending import Amount, Common, Reply, Sender
from rightofway.api.waiting import Span


class ActRequests(Sender[Reply]):
    def act(
        self,
        action: str,
        resource: str | None = None,
        *,
        key: str,
        account: str | None = None,
        amount: Amount | None = None,
        currency: str | None = None,
        payee: str | None = None,
        ttl: Span | None = None,
        concern: str | None = None,
        urgent: bool = False,
        begin: bool = False,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Asks to carry out an action. Go ahead only on `started`, from `begin`."""
        return self._send(
            "act",
            wait,
            action=action,
            resource=resource,
            key=key,
            account=account,
            amount=amount,
            currency=currency,
            payee=payee,
            ttl=ttl,
            concern=concern,
            urgent=urgent,
            begin=begin,
            **common,
        )

    def defer(
        self,
        resource: str,
        *,
        key: str,
        ttl: Span | None = None,
        concern: str | None = None,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Says "not now" to acts on a resource."""
        return self._send(
            "defer", wait, resource=resource, key=key, ttl=ttl, concern=concern, **common
        )

    def propose(
        self,
        topic: str,
        choice: str,
        *,
        key: str,
        concern: str,
        ttl: Span | None = None,
        urgent: bool = False,
        wait: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Takes a position in a dispute. `concern` is what is lost if it is not chosen."""
        fields = {"topic": topic, "choice": choice, "key": key, "concern": concern}
        return self._send("propose", wait, ttl=ttl, urgent=urgent, **fields, **common)

    def begin(
        self, key: str | None = None, *, id: str | None = None, **common: Unpack[Common]
    ) -> Reply:
        """Starts a granted act. Exactly one caller gets `started`."""
        return self._send("begin", key=key, id=id, **common)

    def renew(
        self,
        key: str | None = None,
        *,
        id: str | None = None,
        ttl: Span | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Extends a granted or running act, or a deferral."""
        return self._send("renew", key=key, id=id, ttl=ttl, **common)

    def finish(
        self,
        key: str | None = None,
        *,
        id: str | None = None,
        outcome: Literal["done", "failed", "unknown"],
        attempt: int | None = None,
        result: Any = None,
        amount: Amount | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Reports how an attempt ended. `failed` means that it definitely did not happen."""
        fields = {"outcome": outcome, "attempt": attempt, "result": result, "amount": amount}
        return self._send("finish", key=key, id=id, **fields, **common)

    def balance(self, account: str) -> Reply:
        return self._send("balance", account=account)

    def deposit(self, account: str, amount: Amount, *, key: str, **common: Unpack[Common]) -> Reply:
        """Adds money to an account. Admins only."""
        return self._send("deposit", account=account, amount=amount, key=key, **common)

    def reverse(
        self, id: str, *, minutes: Decimal | float | None = None, **common: Unpack[Common]
    ) -> Reply:
        """Returns a done payment's money, and lets its resource be paid again. Admins only."""
        return self._send("reverse", id=id, minutes=minutes, **common)

    def assign(self, resource: str, owner: str | None, **common: Unpack[Common]) -> Reply:
        """Makes an agent a resource's owner; None goes back to the policy's. Admins only."""
        return self.submit({"op": "assign", "resource": resource, "owner": owner, **common})


class ReviewRequests(Sender[Reply]):
    def status(
        self, key: str | None = None, *, id: str | None = None, wait: Span | None = None
    ) -> Reply:
        return self._send("status", wait, key=key, id=id)

    def cancel(
        self, key: str | None = None, *, id: str | None = None, **common: Unpack[Common]
    ) -> Reply:
        """Withdraws a request that has not begun."""
        return self._send("cancel", key=key, id=id, **common)

    def inbox(self, *, limit: int | None = None) -> Reply:
        """The reviews that this caller may answer, and the acts that it may begin."""
        return self._send("inbox", limit=limit)

    def approve(self, id: str, *, review: str | None = None, **common: Unpack[Common]) -> Reply:
        """`review` is the id of the review that was read. Only a simulation may leave it out."""
        return self._send("approve", id=id, review=review, **common)

    def reject(self, id: str, *, review: str | None = None, **common: Unpack[Common]) -> Reply:
        """`review` is the id of the review that was read. Only a simulation may leave it out."""
        return self._send("reject", id=id, review=review, **common)

    def history(
        self, resource: str, *, cursor: int | None = None, limit: int | None = None
    ) -> Reply:
        """A page of what happened to a resource, oldest first."""
        return self._send("history", resource=resource, cursor=cursor, limit=limit)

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
    ) -> Reply:
        """Tells agents (globs) to hold these actions or ops, by default all, but for `except_`."""
        fields = {"to": [to] if isinstance(to, str) else to, "except": except_, "text": text}
        return self._send("instruct", key=key, actions=actions, ttl=ttl, **fields, **common)

    def correct(self, id: str, *, wait: Span | None = None, **common: Unpack[Common]) -> Reply:
        """Records that a decision was wrong. `wait` is the timeout to use from now on."""
        return self._send("correct", id=id, wait=wait, **common)

    def calibrate(
        self,
        *,
        instructor: str | None = None,
        queue: str | None = None,
        waits: Sequence[Mapping[str, Any]] | None = None,
        spells: Sequence[Span] | None = None,
        **common: Unpack[Common],
    ) -> Reply:
        """Replaces imported history. Each wait has a `length` and `answered`. Admins only."""
        fields = {"instructor": instructor, "queue": queue, "waits": waits, "spells": spells}
        return self._send("calibrate", **fields, **common)
