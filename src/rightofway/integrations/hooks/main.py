"""`rightofway-hook`: one process for each tool call, so it imports only what that call needs.

These programs run the tool if a hook crashes, and keep the agent going if a stop hook refuses. So
before a tool every failure is a refusal, and at any other time nothing is.
"""

from __future__ import annotations

import gc
import json
import os
import sys

from rightofway.integrations.hooks import relay
from rightofway.integrations.hooks.commands import Plan, plan_of
from rightofway.integrations.hooks.conversation import Conversation
from rightofway.integrations.hooks.git import LAST_CHECK, LAST_REFUSAL, PRE_COMMIT
from rightofway.integrations.hooks.programs import (
    BEFORE,
    END,
    PROGRAMS,
    PROMPT,
    SHELL,
    START,
    STOP,
    HookCall,
    Program,
)
from rightofway.integrations.hooks.refusals import Blocked
from rightofway.integrations.hooks.work_db import FILE, WorkDbError
from rightofway.values.text import printable

# Importing `typing` would take a sixth of a read-only call.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from rightofway.integrations.hooks.guard import HookGuard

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
    if arguments in ([PRE_COMMIT], [LAST_CHECK]):
        return _check_commit(is_last=arguments == [LAST_CHECK])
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
    except ValueError as error:
        return _answer_unread(program, sent, error)
    if moment is None:
        return 0
    hook = _Hook(call)
    reply: object = None
    try:
        if told := hook.run():
            reply = call.notice(printable(" ".join(["rightofway:", *told])))
        reply = relay.assist(call, reply)
    except Exception as error:
        if moment != BEFORE or (hook.is_read_only and not isinstance(error, Blocked)):
            print(printable(f"rightofway: {_fault(error)}"), file=sys.stderr)
        elif hook.is_governed():
            reply = call.program.refusal(_refusal(error))
    if reply is not None:
        print(json.dumps(reply), flush=True)
    return 0


class _Hook:
    """Does what one call needs, and loads the guard only if that is more than taking notes."""

    def __init__(self, call: HookCall) -> None:
        self.call, self.conversation = call, Conversation(call)
        self.is_read_only = False
        self._guard: HookGuard | None = None

    @property
    def guard(self) -> HookGuard:
        if self._guard is None:
            from rightofway.integrations.hooks.guard import HookGuard

            self._guard = HookGuard(self.conversation)
        return self._guard

    def run(self) -> list[str]:
        """Returns what to tell the model, once everything is on disk. Raises `Blocked`."""
        try:
            try:
                self._act()
            finally:
                if self._guard is not None or self.conversation.has_claims_to_settle():
                    self.guard.finish()
            return self.conversation.take_messages() if self.call.can_tell else []
        finally:
            self.conversation.close()

    def is_governed(self) -> bool:
        try:
            return bool(self.guard.stores.trees or self.guard.homes())
        except (OSError, ValueError):
            # Not even that can be told.
            return True

    def _act(self) -> None:
        moment = self.call.moment
        if moment == START:
            self.guard.start()
        elif moment in (STOP, END):
            self.guard.stop()
        elif (plan := Plan() if moment == PROMPT else plan_of(self.call)).is_read_only:
            self._take_notes(plan)
        elif moment == BEFORE:
            self.guard.before(plan)
        else:
            self.guard.after(plan)

    def _take_notes(self, plan: Plan) -> None:
        moment, self.is_read_only = self.call.moment, True
        if not self.conversation.open_existing():
            self.guard.open_homes()
        if moment == PROMPT:
            self.conversation.note_prompt()
        # A command's file is noted before it is shown, so a change in between counts as unseen.
        elif (moment == BEFORE) == (self.call.tool == SHELL) and not self.call.failed:
            self.conversation.note_reads(plan.reads)


def _decode(sent: bytes) -> dict[str, object]:
    if len(sent) > MOST_INPUT_BYTES:
        raise _bad_input(f"The hook's input is over {MOST_INPUT_BYTES} bytes. Send less.")
    try:
        payload = json.loads(sent)
    except (ValueError, RecursionError):
        payload = None
    if not isinstance(payload, dict):
        raise _bad_input(
            "The hook's input is not a JSON object. Run `rightofway hooks install` again.",
        )
    return payload


def _bad_input(text: str) -> ValueError:
    from rightofway.values.errors import InvalidValueError

    return InvalidValueError(text)


def _answer_unread(program: Program, sent: bytes, error: Exception) -> int:
    """With no event to go by, only an exit status can refuse."""
    others = (event for event, moment in program.events.items() if moment != BEFORE)
    if any(f'"{event}"'.encode() in sent for event in others):
        return 0
    if not _Hook(HookCall(program, {})).is_governed():
        return 0
    print(_refusal(error), file=sys.stderr)
    return 2


def _check_commit(*, is_last: bool) -> int:
    from rightofway.integrations.hooks import commits

    try:
        commits.check(os.getcwd(), is_last=is_last)
    except Exception as error:
        if is_last and not isinstance(error, Blocked):
            return 0
        print(_refusal(error), file=sys.stderr)
        return LAST_REFUSAL if is_last else 1
    return 0


def _refusal(error: Exception) -> str:
    if isinstance(error, Blocked):
        return printable(str(error))
    return printable(f"rightofway could not check this, so it is refused. {_fault(error)}")


def _fault(error: Exception) -> str:
    from rightofway.values.errors import PolicyError, RightOfWayError

    if isinstance(error, WorkDbError):
        return (
            f"The record of agents' work ({FILE} in the git folder) cannot be used: {error}. Try "
            "again. If it is damaged, a person should move it aside, and a new one is made."
        )
    if isinstance(error, PolicyError):
        problems = " ".join(map(str, error.problems[:3]))
        return f"{problems} A person must mend the policy: `rightofway check` shows how."
    if isinstance(error, RightOfWayError | Blocked):
        return str(error)
    return (
        f"{type(error).__name__}: {error}. A person should run `rightofway check`, and then "
        "`rightofway hooks install` again."
    )
