"""Finds the request that a tool call belongs to: one that the store has already, or a new one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import msgspec

from rightofway.api.plans import Plan, Send
from rightofway.api.refusals import refusal
from rightofway.protocol.decisions import FullDecision, answer
from rightofway.values import limits

Request = Mapping[str, Any]
Entry = Mapping[str, Any]

# Jobs that differ only in a secret share a key but for its number, and are tried one by one.
_NUMBERED_KEYS = 1000
ENDED = ("lost", "expired")
DECIDED_AFRESH = ("failed", "denied", *ENDED)
_BEGUN = ("running", "unknown", "done")


class ToolJob(NamedTuple):
    request: Request
    # The same call in each form that release 0.1 may have filed, the likeliest first.
    former: Sequence[Request]
    # The application named the job, so there is one key to look under.
    is_named: bool
    # As a `key_reused` names them.
    secret_fields: set[str]
    # Another call in its message has its id, so that id cannot show that it was edited.
    shares_id: bool
    # How the origins begin of the calls for this job that the transcript shows.
    earlier_origins: tuple[str, ...]

    @property
    def origin(self) -> str | None:
        return self.request.get("origin")


class Found(NamedTuple):
    request: Request
    # None if the request is yet to be decided.
    state: FullDecision | None = None
    # This very call made the request, and is being run again.
    is_rerun: bool = False

    @property
    def id(self) -> str:
        return f"{self.request['agent']}:{self.request['key']}"


def find(job: ToolJob) -> Plan[Found]:
    """Raises `Refused` if this very call has ended, since sending it would open it again."""
    if job.is_named:
        found = found_as(job, job.request, (yield from state_of(job.request)))
        if found.state is not None and found.is_rerun and found.state.status in ENDED:
            raise refusal(found.state)
        return found
    vacant = ended = None
    for number in range(1, _NUMBERED_KEYS + 1):
        request = _under(job.request, job.request["key"] + f".{number}" * (number > 1))
        state = yield from state_of(request)
        if state is None:
            return (yield from _start(job, vacant or request, ended, is_first=number == 1))
        is_rerun = job.origin is not None and state.origin == job.origin
        if taken := (yield from _taken_over(job, state)):
            return taken._replace(is_rerun=is_rerun)
        if state.status in DECIDED_AFRESH:
            if is_rerun and state.status in ENDED:
                ended = state
            elif not (vacant or (state.rule == "duplicate" and job.secret_fields)):
                vacant = None if (yield from try_out(request)).rule == "key_reused" else request
        elif state.status == "cancelled" and job.origin is not None:
            ended = state if is_rerun else ended
        elif not (yield from _differs_only_in_secrets(job, request)):
            return Found(request, state, is_rerun)
        elif is_rerun and state.status in _BEGUN and not job.shares_id:
            # This call has run with another secret. The store will refuse it, and say so.
            return Found(request, state, is_rerun)
    message = f"This job has been asked for in {_NUMBERED_KEYS} ways that differ only in a secret."
    cure = "Ask the developer to name in the tool's `resource` or `key` what tells them apart."
    raise refusal(answer("denied", "too_many_rivals", message, cure))


def _differs_only_in_secrets(job: ToolJob, request: Request) -> Plan[bool]:
    if not job.secret_fields:
        return False
    tried = yield from try_out(request)
    return not tried.replayed and job.secret_fields.issuperset(tried.disputed or ())


def _start(
    job: ToolJob, request: Request, ended: FullDecision | None, *, is_first: bool
) -> Plan[Found]:
    """Looks for the job under another key before making a new request."""
    if job.origin is None and "amount" not in request:
        return Found(request)
    is_repeat = is_first and job.earlier_origins
    if is_repeat and (found := (yield from _in_history(job, partial(_is_in_transcript, job)))):
        return found
    bearing = {"resource": request.get("resource"), "origin": job.origin}
    own: FullDecision = yield asking(request, "inbox", own=True, limit=limits.PAGE, **bearing)
    waiting = {each.id: each.request for each in own.ready or ()}
    waiting |= {each["id"]: each["request"] for each in own.waiting or ()}
    if job.origin is None:
        # A call with a lowered amount makes another key, and must still find its approval.
        lowered = {each.id: each.request for each in own.ready or () if each.lowered_from}
        return (yield from _take_over(job, request, lowered)) or Found(request)
    for id, sent in waiting.items():
        if sent.get("origin") == job.origin and not job.shares_id:
            if found := (yield from _same_job(job, id)):
                return found
            # The arguments were edited during the pause. No approval of the old ones holds.
            yield from withdraw(request, id)
            ended = None
    if ended is not None:
        raise refusal(ended)
    return (yield from _take_over(job, request, waiting)) or Found(request)


def _take_over(
    job: ToolJob, request: Request, waiting: Mapping[str | None, Request]
) -> Plan[Found | None]:
    """An approved request of this agent's for the job. A trace leads this call's repeats to it."""
    tried, note = (yield from try_out(request)), f"Taken over by {request['key']}."
    may_be_repeat = tried.status == "pending" or tried.rule == "already_done"
    if may_be_repeat and (found := (yield from _in_history(job, _has_reason(note)))):
        return found
    for id, sent in waiting.items():
        is_alike = (sent["action"], sent.get("resource")) == (request["action"], tried.resource)
        if is_alike and (found := (yield from _approved(job, id))):
            # Its own request loses and names the winner, unless the action has no rivals.
            is_twin = tried.rule == "duplicate"
            yield Send(request) if is_twin else asking(request, "renew", id=id, reason=note)
            return found
    return None


def _taken_over(job: ToolJob, state: FullDecision) -> Plan[Found | None]:
    for rival in state.rivals or ():
        is_own_twin = state.rule == "duplicate" and rival.agent == job.request["agent"]
        if is_own_twin and (found := (yield from _approved(job, rival.id))):
            return found
    return None


def _approved(job: ToolJob, id: str | None) -> Plan[Found | None]:
    found = yield from _same_job(job, id)
    if found is None or found.state is None or found.state.refused:
        return None
    return found if found.state.approvers else None


def _is_in_transcript(job: ToolJob, entry: Entry) -> bool:
    """A conversation that has no name of its own is known by the calls that it has made."""
    origin: str = entry.get("decision", {}).get("origin") or entry["key"]
    return entry.get("outcome") in _BEGUN and origin.startswith(job.earlier_origins)


def _has_reason(reason: str) -> Callable[[Entry], bool]:
    return lambda entry: entry.get("request", {}).get("reason") == reason


def _in_history(job: ToolJob, is_wanted: Callable[[Entry], bool]) -> Plan[Found | None]:
    """The latest request for this job that has such an entry, and has not ended unused."""
    request = job.request
    ids: dict[str, None] = {}
    cursor: int | str | None = 0 if "resource" in request else None
    while cursor is not None:
        page: FullDecision = yield asking(
            request, "history", resource=request["resource"], cursor=cursor, limit=limits.PAGE
        )
        for entry in page.entries or ():
            if entry.get("agent") == request["agent"] and "key" in entry and is_wanted(entry):
                ids[entry["id"]] = None
        cursor = page.cursor
    for id in reversed(ids):
        if found := (yield from _same_job(job, id)):
            return found
    return None


def _same_job(job: ToolJob, id: str | None) -> Plan[Found | None]:
    """Asks the store whether the request is this job, since only it has the secrets' digests."""
    for form in (job.request, *job.former[:1]):
        request = _under(form, str(id).partition(":")[2])
        if (yield from try_out(request)).replayed:
            return found_as(job, request, (yield from state_of(request)))
    return None


def found_as(job: ToolJob, request: Request, state: FullDecision | None) -> Found:
    is_rerun = state is not None and job.origin is not None and state.origin == job.origin
    return Found(request, state, is_rerun)


def withdraw(request: Request, id: str | None) -> Plan[None]:
    decision: FullDecision = yield asking(request, "cancel", id=id)
    if decision.status != "cancelled":
        raise refusal(decision)


def state_of(request: Request) -> Plan[FullDecision | None]:
    decision: FullDecision = yield asking(request, "status", key=request["key"])
    # Whatever else is wrong, the request itself will meet it too.
    return None if decision.status == "error" or decision.rule == "unknown_caller" else decision


def try_out(request: Request) -> Plan[FullDecision]:
    decision: FullDecision = yield Send({**request, "dry_run": True})
    would = decision.would
    if would is None or not decision.observed:
        return decision
    # An observed job must get the key that it will have once it is enforced.
    return msgspec.structs.replace(
        decision,
        status=would.status,
        rule=would.rule,
        replayed=would.replayed,
        disputed=would.disputed,
    )


def _under(request: Request, key: str) -> Request:
    return {**request, "key": key}


def asking(request: Request, op: str, **fields: Any) -> Send:
    return Send({"op": op, "agent": request["agent"], **fields})
