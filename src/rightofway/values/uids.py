"""The UIDs of calendar events."""

from hashlib import sha256

_ERASED = "erased-"
DIGEST_CHARS = 16


def booking_uid(series: str) -> str:
    """The UID under which a booking, and each booking that it is moved to, is exported."""
    return f"{sha256(series.encode()).hexdigest()[:32]}@rightofway"


def event_digest(uid: str) -> str:
    """What is kept of a UID, whose text may hold an address or a title."""
    return sha256(uid.encode(errors="replace")).hexdigest()[:DIGEST_CHARS]


def erased_source(source: str) -> str:
    """What an erased calendar is called, since a file's name can be personal."""
    return source if source.startswith(_ERASED) else _ERASED + event_digest(source)[:8]
