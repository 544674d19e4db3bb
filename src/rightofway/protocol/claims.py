"""Requests that take, free and list claims."""

from __future__ import annotations

from typing import Any, Literal

from rightofway.protocol.acts import DEFAULT_TTL
from rightofway.protocol.base import (
    Canonicalizer,
    KeyedRequest,
    Request,
    check_bytes,
    check_page,
    check_ttl,
)
from rightofway.values import limits, names, secrets
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest
from rightofway.values.text import quote
from rightofway.values.times import SECOND, Duration

# A waiter that does not ask again within this time loses its place.
PLACE_KEPT = 15 * SECOND
# A waiter whose turn has come holds its resources this long, until it asks again.
TURN_KEPT = 5 * SECOND
MOST_RESOURCES = 1000
# These two bound the time that comparing two patterns can take.
MOST_PATTERN_PARTS = 64
MOST_PATTERNS = 64
MOST_FILES_LOGGED = 20


class ClaimRequest(KeyedRequest, kw_only=True):
    """Takes resources for a while, all or none. Claiming again renews.

    With `queue`, a claim that is held waits for its turn. With `renew`, it takes nothing new.
    A `shared` claim weakens its holder's exclusive one, unless it has `renew` or `keep_exclusive`.
    `parent` is the instance that started this one, whose claims it may take over.
    """

    handler = "claims"
    governed = True
    needs_key = False
    repeats = True

    resources: list[str]
    ttl: Duration = DEFAULT_TTL
    shared: bool = False
    worktree: str | None = None
    parent: str | None = None
    queue: bool = False
    renew: bool = False
    keep_exclusive: bool = False

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.resources)

    def check(self) -> None:
        _check_holder(self)
        _check_names(self.resources, self.worktree)
        check_ttl(self.ttl)
        if self.parent is not None:
            names.check_label("parent", self.parent)
        if self.key is None:
            # One holder asking for one thing is one request, however often it renews or waits.
            self.key = "claim-" + digest(secrets.blank(self.payload()))[:20]
        super().check()

    def canonicalize(self, canonical: Canonicalizer) -> None:
        self.resources = _spelt(self.resources, canonical)

    def check_size(self) -> None:
        holder = self.caller + (self.instance or "") + (self.worktree or "")
        what = "The resource (counted twice), caller, instance and worktree"
        for resource in self.resources:
            check_bytes(what, resource * 2 + holder, limits.CLAIM_NAMES_BYTES)

    def payload(self) -> dict[str, Any]:
        fields = {**super().payload(), "resources": sorted(set(self.resources))}
        fields.update(instance=self.instance, queue=None, renew=None, keep_exclusive=None)
        return fields


class ReleaseRequest(Request, kw_only=True):
    """Frees the caller's claims: by default all, its subagents' too.

    A person frees anyone's claims on or within `resources`, or with `own` only their own.
    """

    handler = "claims"

    resources: list[str] | None = None
    worktree: str | None = None
    own: bool = False

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.resources or ())

    @property
    def is_forced(self) -> bool:
        return self.person is not None and not self.own

    def check(self) -> None:
        super().check()
        _check_holder(self)
        _check_names(self.resources, self.worktree)
        if self.is_forced and self.resources is None:
            raise InvalidValueError("A person frees anyone's claims, so must name the `resources`.")

    def canonicalize(self, canonical: Canonicalizer) -> None:
        self.resources = self.resources and _spelt(self.resources, canonical)


class ClaimsRequest(Request, kw_only=True):
    """Lists the live claims: all, or those that collide with `resources` or bind `worktree`.

    With `own`, only the caller's are listed.
    """

    handler = "claims"
    min_role = "reader"

    resources: list[str] | None = None
    worktree: str | None = None
    own: bool = False
    limit: int = limits.PAGE
    cursor: int = 0

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.resources or ())

    def check(self) -> None:
        super().check()
        _check_names(self.resources, self.worktree)
        check_page(self.limit, self.cursor)

    def canonicalize(self, canonical: Canonicalizer) -> None:
        self.resources = self.resources and _spelt(self.resources, canonical)


def _spelt(resources: list[str], canonical: Canonicalizer) -> list[str]:
    return list(dict.fromkeys(map(canonical, resources)))


class WorkRequest(Request, kw_only=True):
    """Logs that a hook refused a coding agent's tool call, or that files were restored."""

    handler = "work"

    # `observed` is a call that would have been refused, had the policy been enforced.
    event: Literal["refused", "observed", "restored"]
    files: list[str] = []
    rule: str | None = None

    def check(self) -> None:
        super().check()
        if len(self.files) > MOST_FILES_LOGGED:
            raise InvalidValueError(f"`files` may name at most {MOST_FILES_LOGGED} files.")
        for file in self.files:
            names.check_label("files", file, limits.RESOURCE_CHARS)
        if self.rule is not None:
            names.check_label("rule", self.rule)


def _check_holder(request: Request) -> None:
    if request.agent is not None and request.instance is None:
        raise InvalidValueError(
            f"`{request.op}` needs an `instance`: a name for this one running copy of the agent."
        )


def _check_names(resources: list[str] | None, worktree: str | None) -> None:
    if worktree is not None:
        names.check_label("worktree", worktree, limits.RESOURCE_CHARS)
    if resources is None:
        return
    if not 1 <= len(resources) <= MOST_RESOURCES:
        raise InvalidValueError(
            f"`resources` must name from 1 to {MOST_RESOURCES} resources, such as file:src/a.py."
        )
    for resource in resources:
        names.check_resource("resources", resource)
    patterns = list(filter(names.is_glob, resources))
    if len(patterns) > MOST_PATTERNS:
        raise InvalidValueError(
            f"`resources` has more than {MOST_PATTERNS} patterns. Name their folder instead."
        )
    for pattern in patterns:
        if pattern.count("/") + pattern.count("\\") >= MOST_PATTERN_PARTS:
            raise InvalidValueError(
                f"{quote(pattern)} has more than {MOST_PATTERN_PARTS} parts. Use `**` for some."
            )
