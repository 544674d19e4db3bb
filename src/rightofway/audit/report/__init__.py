"""What a log says about its policy. `build` gives plain data; `sections` and `page` render it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import msgspec

from rightofway.audit.report.approvals import (
    ApprovalAdvice,
    Confirmations,
    Confirmed,
    Costs,
    ModeChange,
    Payments,
    mode_history,
)
from rightofway.audit.report.enforcement import Enforcement, EnforcementTally, Readiness
from rightofway.audit.report.escalations import Cluster, Escalations
from rightofway.audit.report.rules import Day, Responses, ResponseTimes, RuleStatistics, RuleUse
from rightofway.audit.report.saved_work import SavedWork, SavedWorkTally
from rightofway.audit.search import Shown, Track, Versions, untracked, view, whole_log
from rightofway.engine import monitor
from rightofway.engine.core import Engine
from rightofway.policy import modes
from rightofway.state import log_entries
from rightofway.store import log
from rightofway.store.log import Entry
from rightofway.values.times import format_time

__all__ = ["Costs", "Report", "build"]


class ReviewStatus(msgspec.Struct):
    """When a person last marked the log as reviewed, and when `review_every` next asks."""

    every: str | None
    last: str | None
    by: str | None
    due: str | None
    is_due: bool


class Report(msgspec.Struct, kw_only=True):
    """What a period of the log says about the policy's rules, reviews and thresholds."""

    policy_version: int
    since: str
    until: str
    requests: int
    erased: int
    # What the policy only observes, what enforcing that would have stopped, and what was stopped.
    not_enforced: list[str]
    observed: Enforcement
    prevented: Enforcement
    readiness: list[Readiness]
    # The ids of the observed acts whose outcome nobody knows.
    unknown: list[str]
    conflicts: int
    escalations: int
    escalation_rate: float | None
    # What settled conflicts, and what denied or held requests.
    rules: list[RuleUse]
    stops: list[RuleUse]
    dominant: str | None
    never_fired: list[str]
    days: list[Day]
    clusters: list[Cluster]
    response_times: list[ResponseTimes]
    modes: list[ModeChange]
    confirmations: list[Confirmed]
    thresholds: list[ApprovalAdvice]
    review: ReviewStatus
    saved_work: SavedWork | None = None


def build(
    engine: Engine,
    *,
    since: int | None = None,
    costs: Costs | None = None,
    track: Track = untracked,
) -> Report:
    """Builds the report in one pass over the log, in memory that does not grow with it."""
    now, versions = monitor.now(engine), Versions(engine.store)
    rules, escalations, responses = (
        RuleStatistics(engine.policy),
        Escalations(engine.policy),
        Responses(),
    )
    confirmations, payments = Confirmations(engine), Payments(engine, since)
    saved = SavedWorkTally()
    enforcement = EnforcementTally(engine.policy)
    requests = erased = 0
    for group in _transactions(whole_log(engine.store, track)):
        if since is None or group[0].effective >= since:
            erased += sum(entry.salt is None for entry in group)
            if group[0].type not in log_entries.TYPES:
                shown = [view(entry) for entry in group if entry.salt is not None]
                requests += any("request" in each for each in shown)
                rules.add(shown, versions.at(group[0].seq))
                for tally in (escalations, responses, confirmations, payments, saved, enforcement):
                    tally.add(shown)
    return Report(
        policy_version=engine.policy.version,
        since=format_time(max(since or 0, versions.began)),
        until=format_time(now),
        requests=requests,
        erased=erased,
        not_enforced=modes.unenforced(engine.policy.spec),
        observed=enforcement.observed.result(),
        prevented=enforcement.prevented.result(),
        readiness=enforcement.readiness(),
        unknown=list(enforcement.unknown),
        conflicts=rules.conflicts,
        escalations=rules.escalations,
        escalation_rate=rules.escalations / rules.conflicts if rules.conflicts else None,
        rules=rules.settling(),
        stops=rules.stopping(),
        dominant=rules.dominant(),
        never_fired=[rule for rule in rules.never_fired() if rule not in enforcement.rules],
        days=rules.days(),
        clusters=escalations.clusters(),
        response_times=responses.times(),
        modes=mode_history(engine, versions),
        confirmations=confirmations.actions(),
        thresholds=payments.thresholds(costs or Costs()),
        review=review_status(engine, versions.began, now),
        saved_work=saved.total(),
    )


def _transactions(entries: Iterable[Entry]) -> Iterator[list[Entry]]:
    """Each entry that has no cause, with those that it caused."""
    group: list[Entry] = []
    for entry in entries:
        if entry.cause is None and group:
            yield group
            group = []
        group.append(entry)
    if group:
        yield group


def review_status(engine: Engine, began: int, now: int) -> ReviewStatus:
    every = engine.policy.spec.escalation.review_every
    last: Shown = {}
    for entry in log.stream(engine.store, subject="reviewed"):
        last, began = view(entry), entry.effective
    return ReviewStatus(
        every=None if every is None else str(every),
        last=last.get("effective"),
        by=last.get("by"),
        due=None if every is None else format_time(began + every),
        is_due=every is not None and now >= began + every,
    )
