"""Requests by which people look after a store, and the tokens of a server's callers."""

from __future__ import annotations

from typing import Literal

from rightofway.protocol import memory
from rightofway.protocol.acts import canonical_topic
from rightofway.protocol.base import Canonicalizer, Request
from rightofway.protocol.decisions import Part
from rightofway.values import names
from rightofway.values.errors import InvalidValueError


class EraseRequest(Request, kw_only=True):
    """Removes callers' values about one resource, or one subject of memory, for good."""

    handler = "erasure"
    purges_store = True
    min_role = "admin"

    resource: str | None = None
    subject: str | None = None

    @property
    def filed_under(self) -> str:
        """It is no target, since a kind that has left the policy's scope must stay erasable."""
        return self.resource or memory.SUBJECT + memory.canonical_name(self.subject or "")

    def check(self) -> None:
        super().check()
        if (self.resource is None) == (self.subject is None):
            raise InvalidValueError("Name what to erase with one of `resource` and `subject`.")
        if self.subject is not None:
            names.check_label("subject", self.subject)
        else:
            names.check_resource("resource", self.filed_under)

    def canonicalize(self, canonical: Canonicalizer) -> None:
        kind, _, name = self.filed_under.partition(":")
        if kind == "topic":
            self.resource = f"topic:{canonical_topic(name)}"
        elif self.resource is not None:
            self.resource = memory.canonical_name(canonical(self.resource))


class ReviewedRequest(Request, kw_only=True):
    """Records that a person has reviewed the log, which restarts `review_every`."""

    handler = "overview"
    min_role = "person"


# Names one call, and is the same only on that call's retries.
CALL_HEADER = "Rightofway-Call"
# How long a server remembers a call. A client stops retrying well before that.
CALL_MEMORY_SECONDS = 15 * 60

ANY_CHANNEL = "*"
BAD_TOKEN = "bad_token"
NEEDS_TOKEN = "Send `Authorization: Bearer TOKEN`, with a token from `rightofway token create`."
WRONG_IDENTITY = "wrong_identity"


class Token(Part, kw_only=True):
    """Whom a token speaks for, and over which channels. It does not hold the secret."""

    id: str
    agent: str | None = None
    person: str | None = None
    # The first is used for a request that names none. With none, a request may name none.
    channels: list[str] = []
    note: str | None = None
    created: str
    expires: str | None = None
    state: Literal["active", "expired", "revoked"]

    @property
    def caller(self) -> dict[str, str]:
        return {"agent": self.agent} if self.agent else {"person": self.person or ""}
