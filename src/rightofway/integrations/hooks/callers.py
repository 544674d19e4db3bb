"""Finds the conversation and subagent whose shell command started this process."""

from __future__ import annotations

import os
from contextlib import closing

from rightofway.integrations.hooks import processes
from rightofway.integrations.hooks.programs import AGENT_VARIABLE, PROGRAMS
from rightofway.integrations.hooks.work_db import (
    WorkDb,
    WorkHolder,
    WorkRow,
    db_folder_of,
    exists,
)

_OWN_VARIABLE = "RIGHTOFWAY_INSTANCE"
# Codex alone tells a subagent's shell which subagent it is.
_THREAD_VARIABLE = "CODEX_THREAD_ID"


def find_caller() -> WorkHolder | None:
    """The holder that runs this process in the current folder, or None if a person does.

    Where overlapping commands cannot be told apart, it is the one that began last.
    """
    shared = db_folder_of(os.path.realpath("."))
    with closing(WorkDb(shared if exists(shared) else None)) as db:
        return next(iter(candidates(db)), None)


def candidates(db: WorkDb, verb: str | None = None) -> list[WorkHolder]:
    """The holders that may be running this process, which may be part of `git VERB`."""
    running = list({each.holder: each for each in db.commands()}.values())
    variables = {_OWN_VARIABLE: "agent", **{p.shell_variable: p.name for p in PROGRAMS.values()}}
    named = {
        os.environ[name]: agent
        for name, agent in variables.items()
        if name and os.environ.get(name)
    }
    if not named:
        # Gemini and Cursor tell a shell nothing, so only the command itself can show whose it is.
        unmarked = [each for each in running if not each.is_marked]
        matching = _in_ancestry(running) or [
            each for each in unmarked if verb in each.verbs.split()
        ]
        return [each.owner for each in matching]
    # An agent that another agent started has the variables of both.
    known = [each for each in db.holders() if each.conversation[1] in named]
    thread = os.environ.get(_THREAD_VARIABLE)
    if exact := [each for each in known if thread and each.instance.rpartition("/")[2] == thread]:
        if len(named) == 1:
            return exact
    own = [each for each in running if each.owner.conversation[1] in named]
    if len(own) > 1:
        own = _in_ancestry(own) or [each for each in own if verb in each.verbs.split()] or own
    if own:
        return [each.owner for each in own]
    instance, agent = next(iter(named.items()))
    conversations = [each for each in known if each.parent is None]
    return conversations[:1] or [db.enter(os.environ.get(AGENT_VARIABLE) or agent, instance)]


def _in_ancestry(commands: list[WorkRow]) -> list[WorkRow]:
    """The commands whose text is in the command line of this process's nearest such ancestor."""
    texts = [(processes.letters(each.text), each) for each in commands]
    lines = [processes.letters(line) for line in processes.ancestors()] if commands else []
    for line in lines:
        # A shell that has one command left becomes that command, and then only that part is seen.
        found = [(text, each) for text, each in texts if processes.is_in(text, line)]
        if found:
            longest = max(len(text) for text, _ in found)
            return [each for text, each in found if len(text) == longest]
    parts = [line for line in lines if line.startswith(("git", "rightofway")) and len(line) > 8]
    return [each for text, each in texts if any(part in text for part in parts)]
