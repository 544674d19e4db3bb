"""Real bugs, planted one at a time in a scratch copy, to show that the tests catch each."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from support import ROOT

SIMULATION = (
    "tests/proof/test_simulation.py::test_promises_hold_through_every_request_and_every_crash"
)
DOORS = (
    "tests/proof/test_doors.py"
    "::test_no_job_is_paid_twice_no_success_is_made_up_and_no_secret_is_kept"
)
CASES = "tests/test_cases.py"


class Plant(NamedTuple):
    bug: str
    file: str
    right: str
    wrong: str
    caught_by: str = SIMULATION

    def applied_to(self, root):
        """The file's text with the bug in it."""
        text = (root / "src" / "rightofway" / self.file).read_text()
        assert text.count(self.right) == 1, f"{self.file} has changed: plant `{self.bug}` anew."
        return text.replace(self.right, self.wrong)


PLANTS = [
    Plant(
        "let a process of release 0.1 write on after the migration",
        "store/migrations/0002/core.sql",
        "DEFAULT 'format 2 (upgrade rightofway and restart this program, with the same store)'",
        "DEFAULT NULL",
        "tests/formats/test_upgrade.py::test_a_process_of_the_first_release_that_still_runs_is_stopped",
    ),
    Plant(
        "let a later total reopen a resource that was paid in full while observed",
        "handlers/acts/observed.py",
        "if is_first and (total :=",
        "if (total :=",
        "tests/observing/test_late_accounts.py::test_a_later_total_does_not_reopen_what_was_paid_in_full",
    ),
    Plant(
        "let an agent skip the commit check in a script",
        "integrations/hooks/commits.py",
        "if is_last and (committer is None or is_checked):",
        "if is_last:",
        "tests/hooks/test_installed.py::test_an_agent_cannot_skip_the_commit_check_and_a_person_can",
    ),
    Plant(
        "carry an approval over to a field's value that its giver never saw",
        "handlers/records/disputes.py",
        'token = f"field:{name}@{record.contests[name].written}"',
        'token = f"field:{name}"',
        "tests/records/test_one_answer.py::test_a_value_that_changed_after_the_card_is_asked_about_again",
    ),
    Plant(
        "miss a twin that was recorded with no payee",
        "handlers/acts/sql.py",
        "return tickets.with_twin_key(reader, key) + recorded",
        "return tickets.with_twin_key(reader, key)",
        "tests/books/test_mistakes.py::test_a_payment_recorded_with_no_payee_is_a_twin_of_any",
    ),
    Plant(
        "take another calendar for an earlier copy",
        "handlers/bookings/calendar_sql.py",
        "is_namesake and 2 *",
        "2 *",
        "tests/bookings/test_reimports.py::test_a_file_that_may_be_another_calendar_frees_nothing_and_says_so",
    ),
    Plant(
        "measure a sum from a deleted row's total",
        "api/rows.py",
        "name in self._shown or name not in was",
        "True",
        "tests/records/test_row_failures.py::test_a_sum_starts_again_after_its_row_is_deleted",
    ),
    Plant(
        "let two agents save a row at once",
        "handlers/records/rows.py",
        "(may_take and is_free)",
        "may_take",
        "tests/records/test_rows.py::test_async_saves_never_interleave",
    ),
    Plant(
        "let a load replace a record's own values",
        "handlers/records/rows.py",
        "state.record.values and request.person is None",
        "False",
        "tests/records/test_rows.py::test_a_load_cannot_replace_a_record_that_has_its_own_values",
    ),
    Plant(
        "take an unreported save for a person's change",
        "handlers/records/rows.py",
        "name in row.saving and not request.saved",
        "False",
        "tests/records/test_rows.py::test_a_failed_save_is_mended_once_and_is_not_a_persons",
    ),
    Plant(
        "let a weaker reader undo a ranked value",
        "handlers/records/rules.py",
        "change.strategy == RANKED and",
        "False and",
        "tests/records/test_rows.py::test_a_ranked_value_stands_until_a_review",
    ),
    Plant(
        "forget whom a dead waiter kept out",
        "handlers/claims/decide.py",
        "if ticket.waits_for != before:",
        "if False:",
        "tests/core/test_growth.py::test_a_dead_waiter_frees_one_that_a_holder_kept_out_when_it_came",
    ),
    Plant(
        "list a person's own request in their inbox",
        "state/inboxes.py",
        '"asker <> ?"',
        "\"'' <> ?\"",
        "tests/disputes/test_inbox_pages.py::test_the_index_finds_what_asking_about_each_review_would",
    ),
    Plant(
        "let an agent's expired belief put aside a person's",
        "handlers/memory/expiry.py",
        "self._beating(bool(belief.is_person), own)",
        "self._beating(False, own)",
        "tests/memory/test_expiry.py::test_an_agent_cannot_empty_a_person_s_slot_by_a_short_ttl",
    ),
    Plant(
        "leave a beaten value in a LangGraph store",
        "integrations/langgraph_store.py",
        "if winners == before:",
        "if before:",
        "tests/frameworks/test_langgraph_store.py::test_a_slow_writer_mends_what_it_put_back",
    ),
    Plant(
        "take a time past a calendar's horizon for free",
        "handlers/bookings/decide.py",
        "if start < calendar.starts or calendar.ends < end:",
        "if start < calendar.starts:",
        "tests/bookings/test_calendars.py::test_a_booking_past_the_horizon_waits_until_the_time_is_known",
    ),
    Plant(
        "let an agent displace a booking",
        "handlers/bookings/decide.py",
        "if book.displace and book.person is None:",
        "if False:",
        "tests/bookings/test_calendars.py::test_a_person_displaces_an_agent_only_on_purpose",
    ),
    Plant(
        "apply an import that lacks a part",
        "handlers/bookings/calendar_sql.py",
        "if len(earlier) < request.parts - 1:",
        "if False:",
        "tests/bookings/test_calendars.py::test_a_large_import_applies_all_its_parts_or_none",
    ),
    Plant(
        "leave open acts out of an action's limit",
        "handlers/acts/counts.py",
        "if use.spent + held >= use.limit.units:",
        "if use.spent >= use.limit.units:",
        "tests/history/test_counts.py::test_a_hold_counts_until_it_fails_is_cancelled_or_expires",
    ),
    Plant(
        "leave a person's request in nobody's inbox",
        "engine/activation.py",
        "inboxes.time_out_stranded(tx, new, now)",
        "pass",
        "tests/money/test_people.py",
    ),
    Plant(
        "hide who holds an action's limit",
        "state/tallies.py",
        "if after.held:",
        "if False:",
    ),
    Plant(
        "run one more than at_once allows",
        "handlers/acts/counts.py",
        "state.running < most",
        "state.running <= most",
        "tests/history/test_counts.py::test_a_place_is_taken_only_while_an_act_runs",
    ),
    Plant(
        "let an observed kind pay from an enforced account",
        "policy/model.py",
        "return account in self._observed_accounts or account not in self.accounts",
        "return True",
        "tests/observing/test_modes.py",
    ),
    Plant(
        "let an observed action pass an enforced claim",
        "engine/admission.py",
        " and context.policy.observes_kind(request.filed_under)",
        "",
        "tests/observing/test_modes.py",
    ),
    Plant(
        "give an observed repeat a new provider key",
        "engine/observation.py",
        "= earlier.decision.provider_key",
        "= None",
        "tests/observing/test_modes.py",
    ),
    Plant(
        "go on in an outage under a policy that has been replaced",
        "api/last_policy.py",
        "path.unlink()",
        "pass",
        "tests/observing/test_doors.py",
    ),
    Plant(
        "begin a lowered payment without stating its amount",
        "handlers/acts/lifecycle.py",
        "lowered.check_begin(ticket, request.amount)",
        "pass",
        "tests/money/test_answers.py",
    ),
    Plant(
        "count an answer for a gate that its review did not list",
        "state/gates.py",
        "if listed.token == review.gate and ",
        "if ",
        "tests/money/test_answers.py",
    ),
    Plant(
        "count an answer for a gate that its giver may not pass",
        "state/gates.py",
        " and reviews.may_sign(policy, caller, ticket, review)",
        "",
        "tests/money/test_answers.py",
    ),
    Plant(
        "let an instalment pass the total",
        "handlers/acts/funds.py",
        "money.decimals)) < money.asked:",
        "money.decimals)) < 0:",
        "tests/books/test_instalments.py",
    ),
    Plant(
        "judge an instalment and not its total",
        "policy/gates.py",
        "if above and whole > max(above, units):",
        "if False:",
        "tests/books/test_instalments.py",
    ),
    Plant(
        "return a part twice",
        "handlers/acts/corrections.py",
        "else name in ticket.returns",
        "else False",
        "tests/books/test_corrections.py",
    ),
    Plant(
        "record one payment twice",
        "handlers/acts/corrections.py",
        "() if request.again else state.paid_before",
        "()",
        "tests/books/test_corrections.py",
    ),
    Plant(
        "call a payment failed before the bank has had time",
        "audit/books/matches.py",
        "shown_by <= self._covered.last",
        "True",
        "tests/books/test_reconciling.py",
    ),
    Plant(
        "pay a near twin unasked",
        "handlers/acts/twins.py",
        "return age < _SIMILAR_RESOURCE and",
        "return age < 0 and",
    ),
    Plant(
        "pay from an account that the action does not name",
        "policy/money.py",
        "action.accounts is not None and account.name not in action.accounts",
        "False",
    ),
    Plant(
        "let splitting get past the threshold",
        "policy/gates.py",
        "units + unapproved > above",
        "units > above",
    ),
    Plant(
        "skip an action's prerequisite",
        "policy/rivalry.py",
        "for earlier in action.only_after:",
        "for earlier in ():",
    ),
    Plant(
        "refund more than was paid",
        "policy/money.py",
        "if action.capped_by:",
        "if False:",
    ),
    Plant(
        "let a person approve their own request",
        "state/reviews.py",
        'review.type == "unknown" or policy.queue(review.queue).self_approval',
        "True",
    ),
    Plant(
        "run a stronger act inside a lease",
        "handlers/acts/decide.py",
        "holdings = state.claims.get(ticket.id)",
        "holdings = None",
    ),
    Plant(
        "reject one side where all were meant",
        "engine/answers.py",
        "is_for_all=request.all",
        "is_for_all=False",
    ),
    Plant(
        "let a carried signature pass gates that its giver never saw",
        "state/gates.py",
        "if name not in carried]",
        "]",
        "tests/proof/test_faults_in_the_books.py"
        "::test_a_carried_signature_does_not_pass_a_gate_that_its_giver_never_saw",
    ),
    Plant(
        "erase the receipt of an act that started",
        "handlers/erasure/sql.py",
        "'{\"ticket\":%'",
        '""',
        "tests/proof/test_faults_in_the_books.py"
        "::test_an_erasure_keeps_the_receipt_of_an_observed_act_that_started",
    ),
    Plant(
        "log the text of a tool's error",
        "api/attempts.py",
        'f"it raised {type(error).__name__}"',
        'f"it raised {error}"',
        DOORS,
    ),
    Plant(
        "take a tool's timeout for a failure",
        "api/attempts.py",
        '"failed" if _is_definite(error, fails_on) else "unknown"',
        '"failed"',
        DOORS,
    ),
    Plant(
        "show a result to everyone",
        "engine/session.py",
        "return decision if any(reviews.is_caller(caller, ticket, n) for n in owners) else bare",
        "return decision",
        DOORS,
    ),
    Plant(
        "go on with a store that has gone",
        "store/sqlite.py",
        "raise schema.replaced(self.location)",
        "pass",
        DOORS,
    ),
    Plant(
        "skip the key check",
        "engine/idempotency.py",
        "return not request.repeats",
        "return False",
    ),
    Plant(
        "release the hold of an unknown outcome",
        "handlers/acts/lifecycle.py",
        'effects.move(ticket, "unknown", rule, message, next)',
        'effects.move(ticket, "unknown", rule, message, next); funds.release(effects, ticket)',
    ),
    Plant(
        "swap two rungs",
        "policy/ladder.py",
        "for spec in specs)",
        "for spec in [specs[0], *specs[2:0:-1], *specs[3:]])",
    ),
    Plant(
        "forget that a resource was paid",
        "handlers/acts/past.py",
        "done = done_before(state, ticket)",
        "done = None",
    ),
    Plant(
        "start beside a rival that has begun",
        "handlers/acts/contest.py",
        "if begun := [",
        "if begun := False and [",
    ),
    Plant(
        "skip the last check at begin",
        "handlers/acts/lifecycle.py",
        "if not decide.qualify(",
        'if ticket.status != "granted" and not decide.qualify(',
        "tests/proof/test_faults_found.py",
    ),
    Plant(
        "retry an unknown attempt that is not safe to retry",
        "handlers/acts/lifecycle.py",
        "remembered = state.action(ticket).retry_safe",
        "remembered = True",
    ),
    Plant(
        "give a retry a new provider key",
        "handlers/acts/lifecycle.py",
        "ticket.id, ticket.series)",
        "ticket.id, ticket.attempt)",
        "tests/api/test_guard.py",
    ),
    Plant(
        "trust a retry's failure, though the first attempt may have paid",
        "handlers/acts/lifecycle.py",
        "and was_retried and",
        "and False and",
        CASES,
    ),
    Plant(
        "ignore others' holds",
        "handlers/acts/contest.py",
        "cap.room - cap.held < money.asked",
        "cap.room < money.asked",
    ),
    Plant(
        "let a timeout approve what cannot be undone",
        "state/proposals.py",
        'return reversibility(policy, request) == "high"',
        "return True",
    ),
    Plant(
        "forget a person's no",
        "state/reviews.py",
        "if by.is_person and ticket.request.person is None:",
        "if False:",
        CASES,
    ),
    Plant(
        "let a rule that cannot be evaluated pass",
        "policy/conditions.py",
        'raise RuleError(f"`{text.strip()}` cannot be evaluated, since {error}") from None',
        "return False",
    ),
    Plant(
        "go on deciding by a replaced policy",
        "engine/session.py",
        "raise PolicyReplaced",
        "pass",
    ),
    Plant(
        "commit when a crash interrupts",
        "store/sqlite.py",
        "connection.rollback()",
        "connection.commit()",
    ),
    Plant(
        "carry a repeated call out again",
        "access/calls.py",
        "if row is None:",
        "if row is None or request.op == 'release':",
    ),
    Plant(
        "drop a losing value",
        "handlers/records/merges.py",
        "record.losses.append(Loss(name, change.value,",
        "[].append(Loss(name, change.value,",
    ),
    Plant(
        "reuse a fencing token",
        "handlers/claims/decide.py",
        "state.highest_token + 1",
        "max(state.highest_token, 1)",
    ),
    Plant(
        "hide who won",
        "handlers/acts/contest.py",
        "each.as_rival() for each in winners",
        "each.as_rival() for each in winners[:0]",
    ),
    Plant(
        "acknowledge a commit that is not on disk",
        "store/sqlite.py",
        "synchronous=FULL",
        "synchronous=OFF",
        "tests/proof/test_kills.py::test_sqlite_syncs_each_commit",
    ),
    Plant(
        "approve in full although a reason to reject was typed",
        "server/web/forms.py",
        'self._choice == "approve" and self._reason is not None',
        "False",
        "tests/web/test_truth.py::test_a_reason_to_reject_never_goes_along_with_approve",
    ),
    Plant(
        "take a new amount in one press",
        "server/web/forms.py",
        'self.fields.get("warned") == confirmation',
        "True",
        "tests/web/test_truth.py::test_an_outcome_with_another_amount_is_read_back",
    ),
    Plant(
        "send a request that was taken back",
        "engine/jobs.py",
        "if not self.fate.begin():",
        "if False:",
        "tests/core/test_shared_commits.py::test_a_request_that_times_out_unsent_is_never_sent",
    ),
    Plant(
        "apply a deadline before an earlier one that its batch set",
        "engine/deadlines.py",
        "session.soonest_saved <= due or ",
        "",
        "tests/core/test_deadline_batches.py",
    ),
    Plant(
        "call values erased while an archive holds them",
        "handlers/erasure/__init__.py",
        "if files := archives.since(reader, first):",
        "if files := []:",
        "tests/audit/test_archive.py::test_erase_says_that_it_cannot_reach_an_archive",
    ),
    Plant(
        "trust an altered archive",
        "store/archives.py",
        "if sha256(packed).hexdigest() != block.digest:",
        "if False:",
        "tests/audit/test_archive.py::test_an_altered_archive_fails_verification",
    ),
    Plant(
        "let a group overlook its own claim",
        "engine/session.py",
        "isinstance(each, holdings.Put)",
        "False",
        "tests/core/test_shared_commits.py"
        "::test_a_group_sees_the_claim_and_the_instruction_that_it_made",
    ),
    Plant(
        "leave running agents on the policy from before a bump",
        "cli/commands/policy.py",
        "return options.open_store().engine.policy.version",
        "return active.policy.version",
        "tests/core/test_versions.py",
    ),
    Plant(
        "refill an account under a new name",
        "state/fixed_settings.py",
        "    _check_renaming(reader, new, old, known)\n",
        "",
        "tests/core/test_versions.py",
    ),
    Plant(
        "let an export cover days that are to come",
        "api/ledger.py",
        "min(covered.last, today)",
        "covered.last",
        "tests/books/test_reconciling.py",
    ),
    Plant(
        "fail a payment that the bank lists as pending",
        "audit/books/matches.py",
        "elif self._may_be_pending(entry):",
        "elif False:",
        "tests/books/test_reconciling.py",
    ),
    Plant(
        "fail a payment by another account's export",
        "audit/books/matches.py",
        "elif is_foreign:",
        "elif False:",
        "tests/books/test_reconciling.py",
    ),
    Plant(
        "take a row with a strange status for paid",
        "audit/books/matches.py",
        "if lines[0].is_doubtful and",
        "if False and",
        "tests/books/test_reconciling.py",
    ),
    Plant(
        "give the bank time only from the first try",
        "audit/books/matches.py",
        "entry.shown.last_tried or ",
        "",
        "tests/books/test_reconciling.py",
    ),
    Plant(
        "let a repeated resolve fail a later attempt",
        "cli/commands/reviews.py",
        "(act.attempt or 0) > 1",
        "False",
        "tests/books/test_corrections.py",
    ),
    Plant(
        "let a repeated amendment undo a later attempt",
        "handlers/acts/corrections.py",
        "name not in ticket.amendments",
        "True",
        "tests/books/test_corrections.py",
    ),
    Plant(
        "record a payment that is also in doubt",
        "handlers/acts/corrections.py",
        "None if request.again else next(begun, None)",
        "None",
        "tests/books/test_corrections.py",
    ),
    Plant(
        "take out more than was deposited",
        "handlers/acts/corrections.py",
        "units - ticket.notes.get(_TAKEN_OUT, 0)",
        "units",
        "tests/books/test_corrections.py",
    ),
    Plant(
        "forget a person's lower amount",
        "engine/answers.py",
        "lowered.remember(effects.context, ticket, review.lowered_to)",
        "pass",
        "tests/money/test_answers.py",
    ),
    Plant(
        "save a column that was not loaded",
        "handlers/records/rows.py",
        "or name not in seen]",
        "or seen.get(name) is None]",
        "tests/records/test_row_failures.py",
    ),
    Plant(
        "take a person's equal increment for the agent's",
        "handlers/records/rows.py",
        " and not is_theirs",
        "",
        "tests/records/test_row_failures.py",
    ),
    Plant(
        "call a save done that the row ignored",
        "handlers/records/rows.py",
        "if _was_not_taken(request, row, name):",
        "if False:",
        "tests/records/test_row_failures.py",
    ),
    Plant(
        "bring erased values back from an old base",
        "handlers/records/sql.py",
        "0 < request.base < head.erased_at",
        "False",
        "tests/records/test_row_failures.py",
    ),
    Plant(
        "grant a person's waiting booking over an event",
        "handlers/bookings/decide.py",
        "for event in state.events:",
        "for event in state.events if book.person is None else ():",
        "tests/bookings/test_calendars.py",
    ),
    Plant(
        "take the time after an export's end for free",
        "values/ics/busy_times.py",
        "until or max(ends)",
        "until",
        "tests/bookings/test_calendars.py",
    ),
    Plant(
        "let an agreement's ttl end another's belief",
        "handlers/memory/expiry.py",
        "each.value_key != belief.value_key for each in rivals",
        "rivals",
        "tests/memory/test_expiry.py",
    ),
    Plant(
        "count one person's two spellings as two signatures",
        "engine/answers.py",
        "caller.name.casefold() in map(str.casefold, signed)",
        "caller.name in signed",
        "tests/money/test_people.py",
    ),
    Plant(
        "miss the twin of an erased payment",
        "handlers/acts/twins.py",
        " or ticket.fingerprint is not None",
        "",
        "tests/proof/test_faults_in_the_books.py",
    ),
]


def catch(plant):
    """What the first failing test said, or None if all passed."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for name in ("src", "tests"):
            shutil.copytree(ROOT / name, scratch / name)
        shutil.copy(ROOT / "pyproject.toml", scratch)
        (scratch / "src" / "rightofway" / plant.file).write_text(plant.applied_to(ROOT))
        ran = subprocess.run(
            [
                sys.executable,
                "-m",
                "pytest",
                "-x",
                "--tb=line",
                "-k",
                "not postgres",
                plant.caught_by,
            ],
            cwd=scratch,
            env={**os.environ, "PYTHONPATH": str(scratch / "src"), "COLUMNS": "220"},
            capture_output=True,
            text=True,
        )
    assert ran.returncode in (0, 1), ran.stdout + ran.stderr
    said = (
        line.partition(" - ")[2] for line in ran.stdout.splitlines() if line.startswith("FAILED")
    )
    return next(said, None)
