"""Keys the digests of hidden arguments, so that nothing stored can be tried against guesses."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import msgspec

from rightofway.protocol.base import Request
from rightofway.store import digest_key
from rightofway.store.base import Transaction
from rightofway.values import secrets
from rightofway.values.plain import canonical

if TYPE_CHECKING:
    from rightofway.engine.pipeline import Engine


def seal(tx: Transaction, request: Request, ticket_id: str | None) -> Request:
    """A copy, since a transaction that is rolled back takes a new key with it."""
    if request.needs == "reader" or not secrets.holds_hidden(request.params):
        return request

    @cache
    def get_key() -> str:
        if request.dry_run:
            return digest_key.find(tx) or digest_key.generate()
        return digest_key.find_or_make(tx)

    # Rivals share a resource. Beyond it, the log must not show that two PINs are the same.
    params = secrets.seal(request.params, get_key, request.about or ticket_id or "")
    return msgspec.structs.replace(request, params=params)


def keyed_digest(engine: Engine, value: Any) -> str:
    """Of a plain value, in hex, for a door that makes a request's key from hidden arguments."""
    import hmac

    with engine.store.reading() as reader:
        key = digest_key.find(reader)
    key = key or engine.transact(lambda session: digest_key.find_or_make(session.tx))
    return hmac.digest(key.encode(), canonical(["key", value]).encode(), "sha256").hex()
