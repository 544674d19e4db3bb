"""The command that shows learnt timeouts, and imports history for them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rightofway.cli import options, output
from rightofway.cli.registry import HelpSection, Who, run_by
from rightofway.values.errors import FileError, Problem

if TYPE_CHECKING:
    from rightofway.audit.calibration import Calibration

HELP = HelpSection.AFTER, 30

_FILE_BYTES = 64 * 1024 * 1024
_MOVES_SHOWN = 4
_FILE = click.Path(exists=True, dir_okay=False, allow_dash=True)


@click.command("calibrate")
@run_by(Who.PERSON)
@click.option("--instructor", metavar="NAME", help="Whose timeout to show, or to import for.")
@click.option("--queue", metavar="NAME", help="Which queue's timeout to show, or to import for.")
@click.option("--csv", "sheets", type=_FILE, multiple=True, help="Import response times.")
@click.option("--asked", metavar="COLUMN", help="CSV: when each question was asked.")
@click.option("--answered", metavar="COLUMN", help="CSV: when it was answered, or whether.")
@click.option("--wait", metavar="COLUMN", help="CSV: how long it waited, instead of two times.")
@click.option(
    "--unit", type=click.Choice(["seconds", "minutes", "hours", "days"]), help="Of waits."
)
@click.option("--dates", type=click.Choice(["dmy", "mdy", "ymd"]), help="CSV: the order in a date.")
@click.option("--decimal", type=click.Choice(["point", "comma"]), help="CSV: the decimal mark.")
@click.option("--zone", help="CSV: where times with no offset are local.")
@click.option("--as-of", metavar="TIME", help="CSV: when it was saved. Default: its latest time.")
@click.option(
    "--git",
    type=click.Path(exists=True, allow_dash=True),
    help="Import spells of work from a repository, or from a saved `git log`.",
)
@click.option("--author", "authors", multiple=True, help="Git: whose commits, by name or address.")
@click.option("--gap", default="2h", show_default=True, help="Git: the pause that ends a spell.")
@options.caller
@options.as_json
def calibrate(
    instructor: str | None,
    queue: str | None,
    sheets: tuple[str, ...],
    git: str | None,
    authors: tuple[str, ...],
    gap: str,
    as_json: bool,
    **hints: Any,
) -> None:
    """Show the timeouts that are learnt, or import history for one.

    An import replaces the last one of its sort for that instructor or queue, so it is safe to
    repeat. To combine several sheets, give --csv for each.
    """
    from rightofway.audit import calibration

    whose = {name: given for name, given in (("instructor", instructor), ("queue", queue)) if given}
    is_import = bool(sheets or git)
    if len(whose) > 1 or (is_import and not whose):
        raise click.UsageError("Say whose timeout it is with one of --instructor and --queue.")
    if (any(hints.values()) and not sheets) or (authors and not git):
        raise click.UsageError("Those options describe a file: name it with --csv or --git.")
    if is_import:
        history = {"waits": _waits(sheets, hints), "spells": _work_sessions(git, authors, gap)}
        answer = options.open_handle().submit({"op": "calibrate", **whose, **history})
        if answer.refused:
            output.conclude(answer, as_json=as_json)
        if not as_json:
            output.decision(answer, as_json=False)
            output.say()
    engine = options.engine_to_read()
    subjects = [f"{what}:{name}" for what, name in whose.items()] or calibration.subjects(engine)
    found = [calibration.of(engine, subject) for subject in subjects]
    if as_json:
        for each in found:
            output.json_line(each)
    else:
        _show_timeouts(found)


def _read(file: str, cure: str) -> str:
    with click.open_file(file, "rb") as opened:
        data: bytes = opened.read(_FILE_BYTES + 1)
    if len(data) > _FILE_BYTES:
        message = f"It is over {_FILE_BYTES // 2**20} MB. Keep only its latest part."
    elif b"\0" in data:
        message = f"It has NUL characters, so it is not UTF-8 text. {cure}"
    else:
        # Times and numbers are ASCII, so names in another encoding do no harm.
        return data.decode("utf-8-sig", errors="replace")
    raise FileError([Problem(file, None, message)])


def _waits(files: tuple[str, ...], given: dict[str, Any]) -> list[dict[str, Any]] | None:
    from rightofway.audit.history_import import waits
    from rightofway.values.times import format_duration, parse_time

    if not files:
        return None
    as_of = given["as_of"] and parse_time(given["as_of"], given["zone"] or "UTC")
    hints = waits.Hints(**{**given, "as_of": as_of})
    found = []
    for file in dict.fromkeys(files):
        text = _read(file, 'In a spreadsheet, save it as "CSV UTF-8".')
        found += waits.read_waits(text, file, hints)
    kept = waits.latest(found)
    if len(kept) < len(found):
        output.warn(
            f"A timeout is learnt from {len(kept)} waits, so that many of {len(found)} are kept."
        )
    return [{"length": format_duration(each.length), "answered": each.answered} for each in kept]


def _work_sessions(source: str | None, authors: tuple[str, ...], gap: str) -> list[str] | None:
    from rightofway.audit.history_import import work_sessions
    from rightofway.values.times import format_duration, parse_duration

    if source is None:
        return None
    if Path(source).is_dir():
        log = work_sessions.log_of(Path(source))
    else:
        log = _read(source, "Save it with `git log --output=FILE`, or name the repository.")
    return list(
        map(format_duration, work_sessions.read_sessions(log, source, authors, parse_duration(gap)))
    )


def _show_timeouts(found: list[Calibration]) -> None:
    from rightofway.audit.calibration import about
    from rightofway.state.timeouts import FEWEST_SAMPLES

    if not found:
        output.say("Nothing is calibrated yet. Give a queue `timeout: calibrated`, or `instruct`.")
        return
    rows = []
    for each in found:
        moves = each.moves[-_MOVES_SHOWN:]
        path = [
            *(about(move.was_seconds) for move in moves[:1]),
            *(about(m.seconds) for m in moves),
        ]
        moved = " > ".join(["..."] * (len(each.moves) > len(moves)) + path)
        waits = f"{each.waits} ({each.unanswered} unanswered)"
        last = moves[-1].at[:10] if moves else "never"
        rows.append(
            (each.subject, about(each.seconds), each.basis, each.samples, waits, last, moved)
        )
    output.table(("For", "Timeout", "Basis", "Samples", "Waits", "Moved", "How"), rows)
    for each in found:
        if not each.in_use:
            output.say(f"{each.subject} is not in use: the policy gives it a fixed timeout.")
        elif each.basis in ("default", "work_spells") and each.waits:
            output.say(f"{each.subject} needs {FEWEST_SAMPLES} answers for a percentile.")
