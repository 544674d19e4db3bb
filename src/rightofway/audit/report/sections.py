"""A report in words and tables, which the terminal and the page both show."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rightofway.audit.report import Report, approvals, charts
from rightofway.audit.report.charts import Bar
from rightofway.audit.report.enforcement import READY_STREAK, Enforcement
from rightofway.audit.report.escalations import FEWEST_ANSWERS, Cluster
from rightofway.audit.report.rules import RuleUse
from rightofway.values.text import counted, listing
from rightofway.values.times import SECOND, format_duration


class ReportTable(NamedTuple):
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]


class Text(NamedTuple):
    text: str
    # finding: something to act on. subheading, code and plain are as they say.
    look: str = "plain"


class Chart(NamedTuple):
    svg: str


Block = ReportTable | Text | Chart


def sections(report: Report) -> dict[str, list[Block]]:
    """Heading -> what goes under it. Empty tables, charts and sections are left out."""
    parts = {
        "What enforcing would have changed": _would_change,
        "What was prevented": _prevented,
        "Summary": _summary,
        "Which rules do the work": _rules,
        "Escalations": _escalations,
        "Response times": _responses,
        "Modes": _modes,
        "Approval thresholds": _thresholds,
    }
    if report.saved_work is not None:
        parts["Coding agents' work"] = _saved_work
    found = {title: [b for b in part(report) if all(b)] for title, part in parts.items()}
    return {title: blocks for title, blocks in found.items() if blocks}


def _saved_work(report: Report) -> Iterator[Block]:
    saved = report.saved_work
    assert saved is not None
    yield Text(
        f"The hooks refused {counted(saved.refusals, 'tool call')}, and "
        f"{counted(saved.restores, 'file')} {'was' if saved.restores == 1 else 'were'} restored."
    )
    if saved.would_refuse:
        yield Text(f"Enforcing would have refused {counted(saved.would_refuse, 'more call')}.")
    yield ReportTable(("Rule", "Refusals"), list(saved.refusals_by_rule.items()))
    rows = [(each.file, each.refusals, each.restores) for each in saved.files]
    yield ReportTable(("File", "Refusals", "Restores"), rows)


def _minute(time: str) -> str:
    return time[:16].replace("T", " ")


def _would_change(report: Report) -> Iterator[Block]:
    if report.not_enforced:
        yield Text(f"Not enforced, only observed: {listing(report.not_enforced)}.", "finding")
    elif not report.observed.requests:
        return
    yield from _stops(report.observed, "observed request", "Money paid")
    if report.unknown:
        yield Text(
            f"The outcome of {counted(len(report.unknown), 'observed act')} is unknown, such as "
            f"{report.unknown[-1]}. Once enforced, each blocks its resource and opens a review. "
            "Settle them with `rightofway resolve`.",
            "finding",
        )
    rows = []
    for each in report.readiness:
        action = f"{each.action} on {each.kind}" if each.kind else each.action
        verdict = "ready for confirm" if each.is_ready else f"needs {READY_STREAK} in a row"
        rows.append(
            (action, f"{each.requests:,}", f"{each.stopped:,}", f"{each.streak:,}", verdict)
        )
    yield ReportTable(
        ("Observed action", "Requests", "Would stop", "Since a denial", "Verdict"), rows
    )


def _prevented(report: Report) -> Iterator[Block]:
    if report.not_enforced and not report.prevented.requests:
        return
    yield from _stops(report.prevented, "enforced request", "Money asked for")
    yield Text("A retry under the same key is answered from the store, and is not counted here.")
    for use in report.confirmations:
        if use.earned_auto:
            yield Text(f"{use.action} on {use.kind} looks ready for `auto`.", "finding")


def _stops(found: Enforcement, noun: str, money_heading: str) -> Iterator[Block]:
    sorts = {
        "Duplicates": found.duplicates,
        "Collisions": found.collisions,
        "Denials": found.denials,
        "Reviews": found.reviews,
    }
    if not any(stops.count for stops in sorts.values()):
        yield Text(f"No duplicate, collision, denial or review in {counted(found.requests, noun)}.")
        return
    yield Text(f"In {counted(found.requests, noun)}:")
    rows = []
    for name, stops in sorts.items():
        money = ", ".join(f"{amount:,f} {unit}" for unit, amount in sorted(stops.money.items()))
        rate = f" ({found.reviews_a_day:,.1f} a day)" * (stops is found.reviews)
        rules = sorted(stops.rules.items(), key=lambda item: (-item[1], item[0]))
        by_rule = ", ".join(f"{rule} ({count:,})" for rule, count in rules)
        rows.append((name, f"{stops.count:,}{rate}", money, by_rule))
    yield ReportTable(("Sort", "Requests", money_heading, "By rule"), rows)
    for name, stops in sorts.items():
        if stops.examples:
            yield Text(f"{name}, for example", "subheading")
        for each in stops.examples:
            what = " on ".join(filter(None, (each.action, each.resource)))
            amount = f", {each.amount} {each.currency}" if each.amount else ""
            yield Text(
                f"{_minute(each.time)} {each.id} ({what}{amount}), by {each.rule}: {each.message}"
            )


def _summary(report: Report) -> Iterator[Block]:
    yield Text(
        f"{counted(report.requests, 'request')} and {counted(report.conflicts, 'conflict')} from "
        f"{_minute(report.since)} to {_minute(report.until)} UTC."
    )
    yield Text(f"The policy is version {report.policy_version}.")
    if report.erased:
        yield Text(f"Erased entries are not counted: there are {report.erased:,}.")
    review = report.review
    if review.last is not None:
        yield Text(f"{review.by} last reviewed the log at {_minute(review.last)}.")
    if review.due is not None and review.is_due:
        cure = "When you have read this, run `rightofway report --mark-reviewed`."
        yield Text(
            f"The log has been due for review since {_minute(review.due)}. {cure}", "finding"
        )
    elif review.due is not None:
        yield Text(f"The next review is due at {_minute(review.due)} (every {review.every}).")
    yield Chart(charts.conflicts_over_time(report.days))


def _uses(headers: Sequence[str], uses: list[RuleUse]) -> ReportTable:
    return ReportTable(headers, [(use.rule, f"{use.count:,}", f"{use.share:.0%}") for use in uses])


def _rules(report: Report) -> Iterator[Block]:
    if not report.conflicts:
        yield Text("No requests have collided.")
    if report.dominant is not None:
        yield Text(
            f"{report.dominant} takes {report.rules[0].share:.0%} of conflicts. Over 60% suggests "
            "that two agents' jobs overlap, or that a more exact rule is missing.",
            "finding",
        )
    if report.never_fired:
        yield Text(f"Never fired: {listing(report.never_fired)}.", "finding")
    shares = [
        Bar(use.rule, use.share, f"{use.share:.0%}", use.rule == report.dominant)
        for use in report.rules
    ]
    yield Chart(charts.bars("Share of conflicts, by rule", shares))
    yield _uses(("Settled by", "Conflicts", "Share"), report.rules)
    yield _uses(("Denied or held by", "Requests", "Share"), report.stops)


def _escalations(report: Report) -> Iterator[Block]:
    if report.escalation_rate is None:
        yield Text("There have been no conflicts to escalate.")
        return
    yield Text(
        f"The escalation rate is {report.escalation_rate:.1%}: {report.escalations:,} of "
        f"{counted(report.conflicts, 'conflict')} went to a queue."
    )
    for cluster in report.clusters:
        yield from _cluster(cluster)


def _cluster(cluster: Cluster) -> Iterator[Block]:
    yield Text(f"{cluster.kind}: {' against '.join(cluster.sides)}", "subheading")
    chosen = listing(f"{side} ({count:,})" for side, count in cluster.chosen.items())
    yield Text(
        f"{counted(cluster.count, 'tie')} at {cluster.rung}, such as {cluster.example}. "
        + (f"Reviewers chose {chosen}." if chosen else "No side was ever chosen.")
    )
    if (candidate := cluster.candidate) is not None:
        yield Text(
            f"This rung would have settled {counted(candidate.would_settle, 'past escalation')}: "
            f"{candidate.agrees:,} as reviewers did, and {candidate.contradicts:,} against them. "
            f"Put it above `{candidate.above}` in `{candidate.ladder}`, add it to any `beats` list "
            "higher up, and try it with `rightofway replay`.",
            "finding",
        )
        yield Text(candidate.yaml, "code")
    elif cluster.answered >= FEWEST_ANSWERS:
        yield Text("No one action, role, agent or amount accounts for their answers.")
    elif cluster.answered:
        yield Text("That is too few answers to suggest a rule.")


def _length(seconds: float | None) -> str | None:
    if seconds is None:
        return None
    unit = 60 if seconds >= 3600 else 1
    return format_duration(round(seconds / unit) * unit * SECOND)


def _responses(report: Report) -> Iterator[Block]:
    times = report.response_times
    if not times:
        yield Text("No review has ended yet.")
    medians = [
        Bar(each.queue, each.median_seconds, f"{_length(each.median_seconds)} (median)")
        for each in times
        if each.median_seconds is not None
    ]
    yield Chart(charts.bars("Median time to answer, by queue", medians))
    rows = []
    for each in times:
        lengths = map(_length, (each.median_seconds, each.p95_seconds, each.longest_seconds))
        rows.append((each.queue, f"{each.answered:,}", f"{each.timed_out:,}", *lengths))
    yield ReportTable(
        ("Queue", "Answered", "Timed out", "Median", "95th percentile", "Longest"), rows
    )


def _modes(report: Report) -> Iterator[Block]:
    changes = []
    for each in report.modes:
        mode = " to ".join(filter(None, (each.old, each.new or "not set")))
        when = (each.time[:10], each.policy_version)
        changes.append((*when, each.setting, mode, each.approved_by, each.reason))
    yield ReportTable(("Date", "Version", "Setting", "Mode", "Approved by", "Reason"), changes)
    rows = []
    for use in report.confirmations:
        action, verdict = f"{use.action} on {use.kind}", f"needs {approvals.STREAK} in a row"
        if use.earned_auto:
            verdict = "earned auto"
            why = f"its last {use.streak:,} confirmations were all approved"
            yield Text(f"{action} has earned `auto`: {why}.", "finding")
        elif not use.still_confirmed:
            verdict = "no longer confirmed"
        rows.append((action, use.approved, use.rejected, use.streak, verdict))
    yield ReportTable(("Confirmed action", "Approved", "Rejected", "In a row", "Verdict"), rows)


def _thresholds(report: Report) -> Iterator[Block]:
    if not report.thresholds:
        yield Text("No payment has been made from a listed account: too little data.")
        return
    rows = [
        (
            f"{each.action} from {each.account}",
            f"{each.payments:,}",
            f"{each.reversals:,} ({each.reversal_rate:.1%})",
            each.current,
            each.note or f"{each.suggested} {each.currency}",
        )
        for each in report.thresholds
    ]
    yield ReportTable(
        ("Class", "Payments", "Reversed", "Approval now above", "Worth it above"), rows
    )
    for each in report.thresholds:
        if each.suggested is not None:
            minutes = each.cleanup_minutes
            cleanup = "no recorded time" if minutes is None else f"{minutes:.0f} minutes"
            yield Text(
                f"{each.action} from {each.account}: an approval is taken to cost "
                f"{each.approval_cost} {each.currency} ({each.approval_minutes} minutes at "
                f"{each.hourly_cost} an hour), and a reversal took {cleanup} to clean up. Given "
                f"how unsure the rate is, the threshold lies between {each.low} and {each.high}."
            )
    yield Text(
        f"A class needs {approvals.FEWEST_PAYMENTS} payments and {approvals.FEWEST_REVERSALS} "
        "reversals. Give your own costs with --approval-minutes and --hourly-cost."
    )
