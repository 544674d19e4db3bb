"""Keys the digests of hidden arguments, so that nothing stored can be tried against guesses."""

from __future__ import annotations

from functools import cache
from typing import Any

import msgspec

from rightofway.protocol.base import KeyedRequest, Request
from rightofway.state.tickets import Ticket
from rightofway.store import digest_key
from rightofway.store.base import Transaction
from rightofway.values import secrets


def seal(tx: Transaction, request: Request, ticket_id: str | None) -> Request:
    """Returns a copy with keyed digests. A rollback can undo a new key, so the original stays."""
    if request.min_role == "reader" or not secrets.holds_hidden(request.params):
        return request

    @cache
    def get_key() -> str:
        if request.dry_run:
            return digest_key.find(tx) or digest_key.generate()
        return digest_key.find_or_make(tx)

    # Rivals share a resource. Beyond it, the log must not show that two PINs are the same.
    params = secrets.seal(request.params, get_key, request.filed_under or ticket_id or "")
    return msgspec.structs.replace(request, params=params)


def as_first_sent(tx: Transaction, request: KeyedRequest, earlier: Ticket) -> KeyedRequest:
    """A copy to compare with `earlier`, which may hold in the clear what is now hidden.

    The upgrade from format 1 cannot find a secret whose name JSON dropped, as in a named tuple.
    """

    def get_key() -> str:
        return digest_key.find(tx) or digest_key.generate()

    def restore(new: Any, old: Any) -> Any:
        if isinstance(new, dict) and isinstance(old, dict):
            return {name: restore(item, old.get(name)) for name, item in new.items()}
        if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
            return list(map(restore, new, old))
        if not secrets.is_hidden(new) or old is None or secrets.is_hidden(old):
            return new
        if new == secrets.HIDDEN:
            # With no digest to check, the request may get an old result but start nothing.
            return old if earlier.status == "done" else new
        concealed = secrets.conceal({"old": old}, hide=["old"])["old"]
        return (
            old
            if new == secrets.seal(concealed, get_key, request.filed_under or earlier.id)
            else new
        )

    if not secrets.holds_hidden(request.params):
        return request
    return msgspec.structs.replace(request, params=restore(request.params, earlier.request.params))
