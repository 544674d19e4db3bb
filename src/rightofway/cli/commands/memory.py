"""Commands for shared memory."""

from __future__ import annotations

from collections.abc import Mapping
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from rightofway.cli import options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import parse_json, to_json
from rightofway.values.text import clip, quote, suggest
from rightofway.values.times import format_time

if TYPE_CHECKING:
    from rightofway.audit.disagreements import Conflicts

HELP = HelpSection.STATE, 50

_CLAIM_CHARS = 40


@click.group("memory")
@options.places
def memory_command() -> None:
    """Read and write beliefs, and see whose word counts."""


def _time(instant: int | None) -> str | None:
    return None if instant is None else format_time(instant)


@memory_command.command()
@run_by(Who.AGENT)
@click.argument("subject")
@click.argument("slot")
@click.argument("text", metavar="[VALUE]", required=False)
@click.option("--value-json", metavar="JSON", help="A value that is not text, such as 42.")
@click.option(
    "--as-of",
    metavar="WHEN",
    # A local time that passed for UTC could make the newest belief look old.
    callback=partial(options.moment, needs_offset=True),
    help="When it was said: a date, a time with its UTC offset, or how long ago (7d).",
)
@click.option("--confidence", metavar="NUMBER", help="From 0 to 1. Default: 1.")
@click.option("--relayed", is_flag=True, help="Someone else said it.")
@click.option("--retract", is_flag=True, help="Say that the value does not hold.")
@click.option("--ttl", metavar="DURATION", help="How long it counts after it was said, such as 7d.")
@click.option("--key", help="Makes it safe to retry.")
@click.option("--reason", help="How you know. It is logged.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and store nothing.")
@options.caller
@options.as_json
def remember(
    text: str | None, value_json: str | None, as_of: int | None, as_json: bool, **fields: Any
) -> None:
    """State a belief about a subject. Exits with 1 if a better one stands."""
    if text is not None and value_json is not None:
        raise click.UsageError("Give one of VALUE and --value-json.")
    try:
        value = text if value_json is None else parse_json(value_json)
    except InvalidValueError as error:
        raise click.BadParameter(str(error), param_hint="--value-json") from None
    answer = options.open_handle().remember(value=value, as_of=_time(as_of), **fields)
    output.conclude(answer, as_json=as_json)


@memory_command.command()
@run_by(Who.AGENT)
@click.argument("subject")
@click.argument("slot", required=False)
@click.option(
    "--as-of", metavar="WHEN", callback=options.moment, help=f"As it was at {options.WHEN}"
)
@click.option("--min-trust", metavar="NUMBER", help="Leave out what has less trust. From 0 to 1.")
@click.option("--limit", type=int, help=f"How much history to show. Default: {limits.PAGE}.")
@click.option("--cursor", type=int, help="Where the last page of history ended.")
@options.caller
@options.as_json
def recall(as_of: int | None, as_json: bool, **fields: Any) -> None:
    """Show a slot's value and history, or all of a subject's values."""
    handle = options.open_handle(reads_only=True)
    answer = output.require(handle.recall(as_of=_time(as_of), **fields), as_json=as_json)
    if answer.values:
        held = [
            (slot, each.value, each.writer + " (relayed)" * each.relayed, each.trust, each.expires)
            for slot, sources in (answer.sources or {}).items()
            for each in sources
        ]
        output.table(("Slot", "Value", "Writer", "Trust", "Expires"), held)
        return
    if answer.agent is not None:
        output.say(output.cell(answer.value), bold=True)
    output.say(answer.message)
    if answer.history:
        output.say()
        rows = [
            (b["as_of"], _writer(b), b["trust"], b["status"], b["rule"], _claim(b))
            for b in answer.history
        ]
        output.long_table(("Said", "Writer", "Trust", "Status", "Rule", "Belief"), [rows])
    if answer.cursor is not None:
        output.say(f"There is more history. Add --cursor {answer.cursor}.")


def _writer(belief: Mapping[str, Any]) -> str:
    return str(belief.get("agent") or belief["person"])


def _claim(belief: Mapping[str, Any], most: int | None = None) -> str:
    value = "any value" if belief["value"] is None else to_json(belief["value"])
    if most is not None:
        value = clip(value, most)
    return f"{'retracts ' * belief['retract']}{value}{' (relayed)' * belief['relayed']}"


@memory_command.command()
@run_by(Who.ANYONE)
@click.option("--subject", help="Only this subject.")
@click.option("--slot", help="Only this slot.")
@click.option(
    "--limit",
    type=click.IntRange(0, limits.PAGE),
    default=50,
    show_default=True,
    help="How many pairs to list. The counts cover them all.",
)
@options.places
@options.as_json
def conflicts(subject: str | None, slot: str | None, limit: int, as_json: bool) -> None:
    """Count the pairs of beliefs on which two writers have ever disagreed."""
    from rightofway.audit.disagreements import survey
    from rightofway.policy.trust import arity

    engine = options.engine_to_read()
    found = survey(engine, limit=limit, subject=subject, slot=slot)
    memory = engine.policy.spec.merge.memory
    if slot is not None and not found.beliefs and arity(memory, slot) is None:
        fault = f"The policy has no memory slot {quote(slot)}. {suggest(slot, memory.slots)}"
        raise click.BadParameter(fault, param_hint="--slot")
    if as_json:
        output.json_line(found)
    else:
        _print_conflicts(found)


def _print_conflicts(found: Conflicts) -> None:
    counts = {
        "Beliefs stored": found.beliefs,
        "Conflicting pairs": found.conflicts,
        "  agent against user": found.agent_vs_user,
        "  agent against agent": found.agent_vs_agent,
        "  user against user": found.user_vs_user,
        "Winner differs by raw authority": found.differ_by_raw_authority,
    }
    output.table(("", ""), counts.items())
    if not found.pairs:
        return
    output.say()
    output.table(
        ("Subject", "Slot", "Winner", "Loser", "Rule", "By raw authority"),
        [
            (
                pair.subject,
                pair.slot,
                *(f"{_writer(b)}: {_claim(b, _CLAIM_CHARS)}" for b in (pair.winner, pair.loser)),
                pair.rule,
                "differs" if pair.differs_by_raw_authority else "same",
            )
            for pair in found.pairs
        ],
    )
    if more := found.conflicts - len(found.pairs):
        output.say(f"And {more} more. Narrow it with --subject or --slot, or raise --limit.")


@memory_command.command()
@run_by(Who.ANYONE)
@click.argument("file", metavar="[POLICY]", required=False)
@click.option(
    "--learn",
    is_flag=True,
    help="Propose trust from what people later confirmed or contradicted. It changes nothing.",
)
@options.places
@options.as_json
def trust(file: str | None, learn: bool, as_json: bool) -> None:
    """Show who is above the first-party line for each slot. Only --learn needs a store."""
    from rightofway.policy.hazards import NEAR_FIRST_PARTY
    from rightofway.policy.trust import above_the_line, near_the_line, standings

    policy = options.load_policy(options.policy_path(file), tolerated=[NEAR_FIRST_PARTY])
    if learn:
        from rightofway.audit.track_records import propose

        proposal = propose(options.engine_to_read(), policy)
        if as_json:
            output.json_line(proposal)
        else:
            for line in proposal.policy_text.splitlines():
                output.verbatim(line)
        return
    memory = policy.spec.merge.memory
    slots = standings(memory)
    near = [policy.document.problem(each.place, each.message) for each in near_the_line(memory)]
    if as_json:
        above = above_the_line(memory)
        shown = {
            slot: {"above": above[slot], "writers": [row._asdict() for row in rows]}
            for slot, rows in slots.items()
        }
        lines = {"first_party": memory.first_party, "out_of_domain": memory.out_of_domain}
        output.json_line({**lines, "slots": shown, "warnings": [each._asdict() for each in near]})
        return
    if not slots:
        output.say("The policy has no memory slots. List them in merge.memory.slots.")
        return
    output.table(
        ("Slot", f"Above the line ({memory.first_party})", "Below it"),
        [
            (
                slot,
                *(
                    _scores({r.writer: r.trust for r in rows if r.first_party is side})
                    for side in (True, False)
                ),
            )
            for slot, rows in slots.items()
        ],
    )
    output.say()
    output.say(
        "A person has trust 1 in every slot. Unlisted writers, and anything relayed, have at most "
        f"{memory.out_of_domain}."
    )
    for problem in near:
        output.warn(str(problem))


def _scores(trusts: Mapping[str, Decimal]) -> str:
    return ", ".join(f"{writer} {score}" for writer, score in trusts.items()) or "-"
