"""`rightofway-hook`: one process for each tool call, so it imports only what that call needs.

These programs run the tool if a hook crashes, and keep the agent going if a stop hook refuses. So
before a tool every failure is a refusal, and at any other time nothing is.
"""

from __future__ import annotations

import gc
import json
import os
import sys
from typing import NoReturn

from rightofway.integrations.hooks import places
from rightofway.integrations.hooks.guarding import HookGuard
from rightofway.integrations.hooks.programs import AFTER, BEFORE, PROGRAMS, HookCall, Program
from rightofway.integrations.hooks.wording import Blocked
from rightofway.values.errors import InvalidValueError, PolicyError, RightOfWayError
from rightofway.values.text import printable

PRE_COMMIT = "pre-commit"
MOST_INPUT_BYTES = 64 * 2**20
_USAGE = (
    f"usage: rightofway-hook {'|'.join([*PROGRAMS, PRE_COMMIT])}\n"
    "Coding agents and git call this. `rightofway hooks install` sets it up."
)


def main() -> NoReturn:
    gc.disable()
    status = run(sys.argv[1:])
    sys.stdout.flush()
    sys.stderr.flush()
    # Every answer is on disk by now, and taking the interpreter apart costs as much as starting it.
    os._exit(status)


def run(arguments: list[str]) -> int:
    if arguments == [PRE_COMMIT]:
        return _check_commit()
    if len(arguments) == 1 and arguments[0] in PROGRAMS:
        return _answer(PROGRAMS[arguments[0]], sys.stdin.buffer.read(MOST_INPUT_BYTES + 1))
    wants_help = arguments in (["-h"], ["--help"])
    print(_USAGE, file=sys.stdout if wants_help else sys.stderr)
    # Not 2, which would keep an agent from stopping.
    return int(not wants_help)


def _answer(program: Program, sent: bytes) -> int:
    try:
        call = HookCall(program, _decode(sent))
        moment = call.moment
    except InvalidValueError as error:
        return _answer_unread(program, sent, error)
    guard, reply = HookGuard(call), None
    try:
        if moment in (BEFORE, AFTER):
            warnings = guard.before() if moment == BEFORE else guard.after()
            if warnings:
                reply = call.program.warning(printable(" ".join(["rightofway:", *warnings])))
        elif moment is not None:
            guard.stop()
    except Exception as error:
        if moment != BEFORE:
            print(printable(f"rightofway: {_fault(error)}"), file=sys.stderr)
        elif _is_governed(guard):
            reply = call.program.refusal(_refusal(error))
    if reply is not None:
        print(json.dumps(reply), flush=True)
    guard.close()
    return 0


def _decode(sent: bytes) -> dict[str, object]:
    if len(sent) > MOST_INPUT_BYTES:
        raise InvalidValueError(f"The hook's input is over {MOST_INPUT_BYTES} bytes. Send less.")
    try:
        payload = json.loads(sent)
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise InvalidValueError(
            "The hook's input is not a JSON object. Run `rightofway hooks install` again."
        )
    return payload


def _answer_unread(program: Program, sent: bytes, error: Exception) -> int:
    """With no event to go by, only an exit status can refuse."""
    others = (event for event, moment in program.events.items() if moment != BEFORE)
    if any(f'"{event}"'.encode() in sent for event in others):
        return 0
    if not _is_governed(HookGuard(HookCall(program, {}))):
        return 0
    print(_refusal(error), file=sys.stderr)
    return 2


def _is_governed(guard: HookGuard) -> bool:
    try:
        return bool(guard.trees or guard.homes())
    except (OSError, ValueError):
        # Not even that can be told.
        return True


def _check_commit() -> int:
    from rightofway.integrations.hooks import commits

    try:
        folder = places.real(os.getcwd())
        commits.check(places.worktree_of(folder) or folder)
    except Exception as error:
        print(_refusal(error), file=sys.stderr)
        return 1
    return 0


def _refusal(error: Exception) -> str:
    if isinstance(error, Blocked):
        return printable(str(error))
    return printable(f"rightofway could not check this, so it is refused. {_fault(error)}")


def _fault(error: Exception) -> str:
    if isinstance(error, PolicyError):
        problems = " ".join(map(str, error.problems[:3]))
        return f"{problems} A person must mend the policy: `rightofway check` shows how."
    if isinstance(error, RightOfWayError | Blocked):
        return str(error)
    return (
        f"{type(error).__name__}: {error}. A person should run `rightofway check`, and then "
        "`rightofway hooks install` again."
    )
