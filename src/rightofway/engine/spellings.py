"""A policy may not respell the resources that a store knows: a paid invoice would look unpaid."""

from __future__ import annotations

from functools import cache

from rightofway.policy import loading
from rightofway.policy.model import Kind, Policy
from rightofway.store.base import Reader
from rightofway.values.errors import InvalidValueError, PolicyError

# Claims are left out, since they end by themselves.
_KNOWN = (
    "SELECT resource FROM marks UNION SELECT resource FROM records "
    "UNION SELECT resource FROM bookings "
    "UNION SELECT open_on FROM tickets WHERE open_on IS NOT NULL AND action <> ':claim'"
)
_NOT_KINDS = ("topic", "subject")


def check(reader: Reader, new: Policy, old: Policy) -> None:
    """Raises `PolicyError`."""
    listed = (policy.spec.scope.resources for policy in (new, old))
    names = {"*", "file", *(name for kinds in listed for name in kinds)}
    if all(_settings(new.kind(name)) == _settings(old.kind(name)) for name in names):
        return
    earlier = cache(lambda name: old.kind(name) or _last_listed(reader, name))
    for (resource,) in reader.rows(_KNOWN):
        name, _, rest = resource.partition(":")
        if not rest or name in _NOT_KINDS or (now := new.kind(name)) is None:
            continue
        was = earlier(name)
        if was is not None and (key := _respelt_by(was, now, rest)):
            message = (
                f"With this `{key}`, a request for {resource} could miss what the store knows of "
                "it, such as that it is paid. Put the setting back. A new kind may have its own."
            )
            place = ("scope", "resources", name, key)
            raise PolicyError([new.document.problem(place, message)])


def _settings(kind: Kind | None) -> dict[str, bool]:
    return {} if kind is None else {"ignore_case": kind.spec.ignore_case, "paths": kind.paths}


def _last_listed(reader: Reader, name: str) -> Kind | None:
    rows = reader.rows("SELECT source, compiled FROM policies ORDER BY revision DESC")
    return next(filter(None, (loading.restore(*row).kind(name) for row in rows)), None)


def _respelt_by(was: Kind, now: Kind, stored: str) -> str | None:
    """The setting at fault. Turning one off always is, since how callers spelt it is not kept."""
    for key, is_on in _settings(now).items():
        if is_on != _settings(was)[key] and not (is_on and _keeps(now, stored)):
            return key
    return None


def _keeps(kind: Kind, stored: str) -> bool:
    try:
        return kind.spell(stored) == stored
    except InvalidValueError:
        return False
