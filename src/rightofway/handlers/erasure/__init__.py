"""Erasure: callers' values go, and what stops a second payment stays."""

from __future__ import annotations

import os

from rightofway.handlers.erasure import decide
from rightofway.handlers.erasure.sql import Wipe, find_traces
from rightofway.handlers.erasure.state import Traces
from rightofway.policy.model import Policy
from rightofway.protocol.admin import EraseRequest
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import AbortRequest, Decision, answer
from rightofway.state import log_entries, tickets
from rightofway.state.context import Context, Submitted
from rightofway.state.effects import Effects
from rightofway.state.tickets import Ticket
from rightofway.store import archives
from rightofway.store.base import WHOLE_WORLD, Lock, Reader
from rightofway.values import limits
from rightofway.values.text import listing

_ENTRIES_A_VOUCHER = 1000
# An archived entry has no type here. Any entry after this one may quote it.
_FIRST_WITH_VALUES = (
    "SELECT min(seq) FROM mentions LEFT JOIN log USING (seq) "
    "WHERE subject = ? AND (type IS NULL OR (salt IS NOT NULL AND type NOT IN (?, ?, ?)))"
)


def locks(request: Request, policy: Policy) -> list[Lock]:
    return [WHOLE_WORLD]


def _about(context: Context) -> str:
    assert isinstance(context.event, Submitted) and isinstance(context.event.request, EraseRequest)
    return context.event.request.filed_under


def load(reader: Reader, context: Context) -> Traces:
    about = _about(context)
    ((first,),) = reader.rows(_FIRST_WITH_VALUES, (about, *log_entries.TYPES))
    _refuse_if_archived(about, archives.since(reader, first))
    traces = find_traces(reader, about)
    # A request's values can be archived before its entries are.
    if any(archives.NOTE in ticket.notes for ticket in traces.own):
        _refuse_if_archived(about, [each.path for each in archives.every(reader)])
    return traces


def _refuse_if_archived(about: str, files: list[str]) -> None:
    if files:
        raise AbortRequest(
            "error",
            "wrong_state",
            f"Nothing was erased, since `erase` cannot reach an archive, and values of {about} may "
            f"be in {listing(files)}.",
            "Run `rightofway store unarchive`, erase it again, and take a new backup. Then delete "
            "the archive files, with the earlier backups that need them.",
        )


def step(effects: Effects, traces: Traces) -> Decision:
    about = _about(effects.context)
    if not traces.is_known:
        message = f"The log has nothing about {about}, so nothing was erased."
        raise AbortRequest("error", "not_found", message, "Check the name: it must be exact.")
    _refuse_if_open(about, traces.own)
    seqs = traces.entries
    vouchers = {
        f"erasure {os.urandom(12).hex()}": seqs[start : start + _ENTRIES_A_VOUCHER]
        for start in range(0, len(seqs), _ENTRIES_A_VOUCHER)
    }
    own = [decide.without_values(ticket) for ticket in traces.own]
    quoting = [decide.without_quotes(ticket) for ticket in traces.quoting]
    reused = [decide.without_earlier_words(ticket) for ticket in traces.reused]
    effects.save(Wipe(about, [*own, *quoting, *reused], vouchers))
    effects.log(
        log_entries.ERASE, [about, log_entries.SUBJECT], entries=len(seqs), requests=len(own)
    )
    for name, covered in vouchers.items():
        effects.log(log_entries.VOUCHER, [name], entries=covered)
    # Their entries are blank now, and the log must still say who asked and who approved.
    for ticket in (*own, *quoting):
        effects.log(
            log_entries.ERASED,
            tickets.subjects(ticket),
            decision=decide.bare(ticket.decision),
            author={"agent": ticket.request.agent, "person": ticket.request.person},
        )
    done = "would be" if effects.context.dry_run else "were"
    return answer(
        "ok",
        log_entries.ERASED,
        f"The values of {about} {done} erased (requests: {len(own)}, log entries: {len(seqs)}).",
        "Backups, exports and notifications are out of the store's reach: see to those too.",
        resource=about,
    )


def _refuse_if_open(about: str, own: list[Ticket]) -> None:
    """Refuses to erase open requests, which nobody could then approve, carry out or reconcile."""
    waiting = [ticket for ticket in own if ticket.is_open or ticket.due is not None]
    if waiting:
        rivals = [ticket.as_rival() for ticket in waiting[: limits.RIVALS_LISTED]]
        named = [f"{rival.id} ({rival.status})" for rival in rivals]
        raise AbortRequest(
            "error",
            "wrong_state",
            f"Nothing was erased, since requests on {about} are open: {listing(named)}.",
            "Finish those that have begun and cancel the others, then erase it.",
            rivals=rivals,
        )
