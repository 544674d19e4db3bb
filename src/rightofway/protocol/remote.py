"""What a server and its clients agree on, besides requests and decisions."""

from __future__ import annotations

from typing import Literal

from rightofway.protocol.decisions import Part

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
