"""A handle's methods for an account's books: corrections, statements and reconciling."""

from __future__ import annotations

import calendar
import datetime
import os
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, Literal, TypedDict, Unpack

import msgspec

from rightofway.api.plans import Plan
from rightofway.api.requests import Amount, BaseHandle, Common, sends
from rightofway.protocol.decisions import NOTHING_TO_DO, Decision, FullDecision, ok
from rightofway.protocol.ledger import Finding, Reconciliation, Statement, parse_date
from rightofway.protocol.views import Balance
from rightofway.values import limits, names
from rightofway.values.amounts import format_units, parse_amount, places_in
from rightofway.values.errors import FileError, InvalidValueError, Problem
from rightofway.values.json_values import digest
from rightofway.values.text import counted, quote


class FileLayout(TypedDict, total=False):
    """The keyword arguments that a method shown with `**layout` takes, where a file leaves doubt.

    `dates` is dmy, mdy or ymd, and `decimal` is point or comma. `spending` is the sign of a
    payment: negative or positive. `columns` maps a role, such as "date", to a heading.
    """

    encoding: str
    dates: str | None
    decimal: str | None
    spending: str | None
    columns: Mapping[str, str]


def with_key(fields: dict[str, Any]) -> dict[str, Any]:
    """Names a recorded payment after its particulars, so that entering it again adds nothing."""
    if fields.get("key") is not None:
        return fields
    parts = [fields.get(name) for name in ("account", "resource", "date", "reference")]
    parts += [fields.get("action") or "pay", names.fold_payee(fields.get("payee") or "")]
    try:
        parts.append(parse_amount(fields["amount"]))
    except InvalidValueError:
        parts.append(None)
    return {**fields, "key": f"record-{digest(parts)[:16]}"}


def with_cure(answer: Decision) -> Decision:
    """Says how to enter a second payment whose particulars, and so whose key, are a first one's."""
    if not (answer.replayed or answer.rule == "key_reused"):
        return answer
    cure = "Nothing was added. If this is another payment, give it its own `reference` or `date`."
    return msgspec.structs.replace(answer, next=cure)


class LedgerRequests(BaseHandle):
    @sends
    def record(
        self,
        account: str,
        resource: str,
        amount: Amount,
        *,
        key: str | None = None,
        action: str | None = None,
        payee: str | None = None,
        total: Amount | None = None,
        date: datetime.date | str | None = None,
        reference: str | None = None,
        again: bool = False,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Enters a payment made by hand or before adoption. Only an admin may, with a `reason`.

        Args:
            account: The account that paid.
            resource: What was paid, such as "invoice:4471".
            amount: The money that was paid.
            key: Names this entry. The default is made from the other arguments.
            action: The action's name in the policy, by default "pay".
            payee: Who was paid.
            total: All that is to be paid on the resource, if this is one instalment of it.
            date: The day on which it was paid, by default today.
            reference: What the bank calls the payment, such as a cheque's number.
            again: Says that it is a second payment, where the books already have one like it.

        Returns:
            `done`; `lost` if the books already have it; or `denied`.
        """
        fields = {"account": account, "resource": resource, "amount": amount, "key": key}
        fields |= {"action": action, "payee": payee, "total": total, "reference": reference}
        fields |= {"date": None if date is None else str(date), "again": again or None}
        answer = yield from self._send(Decision, "record", **with_key(fields), **common)
        return answer if key else with_cure(answer)

    @sends
    def record_file(
        self,
        account: str,
        file: str | os.PathLike[str],
        *,
        reason: str | None = None,
        action: str | None = None,
        **layout: Unpack[FileLayout],
    ) -> Plan[FullDecision]:
        """Enters each payment in a CSV file, after checking them all. Only an admin may.

        Args:
            account: The account that paid.
            file: A file with the columns `resource` and `amount`, and any others of `record`.
            reason: The reason for the rows that give none.
            action: The action for the rows that give none.
            layout: What the file leaves open, as in `FileLayout`.

        Returns:
            `ok` with each row's decision in `entries`, or the account's refusal. A row that is
            wrong raises `FileError`, and nothing is entered.
        """
        from rightofway.audit.books import files

        balance = yield from self._send(Balance, "balance", account=account)
        if balance.refused:
            return FullDecision.of(balance)
        name, currency = os.fspath(file), balance.currency or ""
        read = files.read_payments(file, files.Layout(**layout), currency, places_in(balance.spent))
        given = {"account": account, "reason": reason, "action": action}
        rows = [(line, with_key(given | fields)) for line, fields in read]
        problems: list[Problem] = []
        first_lines: dict[str, int] = {}
        for line, fields in rows:
            if (first := first_lines.setdefault(fields["key"], line)) != line:
                fault = f"It repeats line {first}. Remove it, or give each its own `key`."
            elif fields["account"] != account:
                fault = f"It is for the account {quote(fields['account'])}, not {account}."
            else:
                tried = yield from self._send(FullDecision, "record", dry_run=True, **fields)
                if tried.rule == "not_allowed":
                    return tried
                fault = (
                    f"{tried.message} {tried.next}" if tried.status in ("denied", "error") else ""
                )
            problems += [Problem(name, line, fault)] if fault else []
            if len(problems) == limits.PROBLEMS_LISTED:
                break
        if problems:
            raise FileError(problems)
        answers = []
        for line, fields in rows:
            answer = yield from self._send(Decision, "record", **fields)
            answers.append(msgspec.structs.replace(answer, line=line))
        new = sum(each.status == "done" and not each.replayed for each in answers)
        known = sum(each.replayed or each.rule == "already_done" for each in answers)
        message = f"Recorded {counted(new, 'payment')}. The books already had {known}."
        left = len(answers) - new - known
        return ok(
            message + f" Not entered: {left}." * bool(left),
            "Do what each of those rows says, then run this again." if left else NOTHING_TO_DO,
            account=account,
            entries=[each.to_dict() for each in answers],
        )

    @sends
    def amend(
        self,
        id: str,
        outcome: Literal["done", "failed"],
        *,
        reference: str | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Corrects an outcome that was reported wrongly. Only an admin may, with a `reason`.

        Args:
            id: The act's id.
            outcome: What really happened. After `failed`, the act can be carried out again.
            reference: What the bank calls the payment.

        Returns:
            `done` or `failed`; `denied`; or `error` if the act has no outcome to correct.
        """
        return self._send(Decision, "amend", id=id, outcome=outcome, reference=reference, **common)

    @sends
    def reverse(
        self,
        id: str,
        *,
        amount: Amount | None = None,
        reference: str | None = None,
        minutes: Decimal | float | None = None,
        **common: Unpack[Common],
    ) -> Plan[Decision]:
        """Takes back a done payment or a deposit, or a part of one. Only an admin may.

        Once all of a payment is back, its resource can be paid again.

        Args:
            id: The payment's or the deposit's id.
            amount: The part to return, by default all that is left. The same amount with the same
                `reference`, or else the same `reason`, is a retry and is returned once.
            reference: What the bank calls the return.
            minutes: How long the clean-up took, for the report.

        Returns:
            `ok`; `denied`; or `error` if it is neither of those, or has less left.
        """
        fields = {"amount": amount, "reference": reference, "minutes": minutes}
        return self._send(Decision, "reverse", id=id, **fields, **common)

    @sends
    def statement(
        self, account: str, *, month: str | None = None, zone: str | None = None
    ) -> Plan[Statement]:
        """Reads all that went into and out of an account. Only a person may.

        Args:
            account: The account's name in the policy.
            month: Only what was entered in this month, such as "2030-01".
            zone: The time zone of months and dates, by default UTC.

        Returns:
            `ok` with the `lines` between `opening` and `closing`, or a refusal with none.
        """
        return self._statement(account=account, month=month, zone=zone)

    def _statement(self, **fields: Any) -> Plan[Statement]:
        whole = page = yield from self._send(Statement, "statement", **fields)
        while page.cursor is not None:
            page = yield from self._send(Statement, "statement", cursor=page.cursor, **fields)
            if page.refused:
                return page
            whole.lines.extend(page.lines)
            whole.attempts.extend(page.attempts)
            whole.closing, whole.cursor, whole.next = page.closing, None, page.next
            whole.message = f"{whole.account} went from {whole.opening} to {whole.closing}."
        return whole

    @sends
    def reconcile(
        self,
        account: str,
        file: str | os.PathLike[str],
        *,
        apply: bool = False,
        days: int = 5,
        since: datetime.date | str | None = None,
        until: datetime.date | str | None = None,
        zone: str | None = None,
        **layout: Unpack[FileLayout],
    ) -> Plan[Reconciliation]:
        """Compares an account's books with a bank's CSV export. Only a person may.

        Args:
            account: The account's name in the policy.
            file: The export. One that can be read in two ways raises `FileError`.
            apply: Records each proposed outcome that is certain. Only an admin may.
            days: How many days a payment may take to show at the bank.
            since: The export's first day, by default the first of its first month.
            until: The export's last day, by default the last of its last month.
            zone: The bank's time zone, by default UTC.
            layout: What the file leaves open, as in `FileLayout`.

        Returns:
            `ok` with the `findings` and `matches`, or a refusal with none.
        """
        from rightofway.audit.books import files, matches

        if not 0 <= days <= 366:
            raise InvalidValueError("`days` must be from 0 to 366.")
        statement = yield from self._statement(account=account, zone=zone, attempts=True)
        if statement.refused:
            return Reconciliation(**_common_fields(statement))
        decimals, currency = places_in(statement.opening), statement.currency or ""
        export = files.read_export(file, files.Layout(**layout), currency, decimals)
        first = since and parse_date("since", str(since))
        last = until and parse_date("until", str(until))
        if not (export.lines or (first and last)):
            message = "It has no booked lines. If that is right, give --since and --until."
            raise FileError([Problem(os.fspath(file), None, message)])
        ends = [each.day for each in export.lines] + [d.toordinal() for d in (first, last) if d]
        covered = matches.Period(min(ends), max(ends))
        start, end = map(datetime.date.fromordinal, covered)
        start = first or start.replace(day=1)
        end = last or end.replace(day=calendar.monthrange(end.year, end.month)[1])
        period = matches.Period(start.toordinal(), end.toordinal())
        attempts = {each.id: each for each in statement.attempts}
        books = matches.entries(statement.lines, list(attempts.values()), decimals)
        # No export can show what the bank does tomorrow.
        today = parse_date("today", statement.today or "").toordinal()
        matcher = matches.Matcher(
            books, export, covered._replace(last=min(covered.last, today)), days
        )
        found = matcher.run(period)
        result = Reconciliation(**_common_fields(statement))
        result.since, result.until = start.isoformat(), end.isoformat()
        result.bank_lines, result.skipped = len(export.lines), export.skipped
        at_bank, in_books = sum(each.units for each in export.lines), matcher.books_total
        result.bank_total, result.books_total, result.difference = (
            format_units(units, decimals) for units in (at_bank, in_books, at_bank - in_books)
        )
        result.matches = [each for each in found if each.type == "matched"]
        result.findings = [each for each in found if each.type != "matched"]
        for finding in result.findings if apply else ():
            if finding.certain:
                answer = yield from self._apply(finding, os.path.basename(file))
                if answer.rule == "not_allowed":
                    return Reconciliation(**_common_fields(answer))
                finding.applied = answer.status == finding.proposed
                finding.message += "" if finding.applied else f" {answer.message}"
        left = sum(not each.applied for each in result.findings)
        result.message = f"{len(result.matches)} matched, and {left} to look at."
        result.next = "Read the `findings`." if left else NOTHING_TO_DO
        return result

    def _apply(self, finding: Finding, file: str) -> Plan[Decision]:
        (entry,) = finding.books
        place = "".join(f", line {line.line}" for line in finding.bank)
        fields: dict[str, Any] = {"id": entry.id, "outcome": finding.proposed}
        fields["reason"] = f"{finding.message.rstrip('.')} ({file}{place})."
        references = (each for line in finding.bank for each in line.references)
        own = next((each for each in references if each != entry.provider_key), None)
        if own and entry.reference is None and own.isprintable() and len(own) <= limits.KEY_CHARS:
            fields["reference"] = own
        if entry.type == "failed":
            return self._send(Decision, "amend", **fields)
        return self._send(Decision, "finish", attempt=entry.attempt, **fields)


def _common_fields(decision: Decision) -> dict[str, Any]:
    return {name: getattr(decision, name) for name in Decision.__struct_fields__}
