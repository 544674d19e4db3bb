"""The hook's refusal, and the phrases that its messages share."""

from __future__ import annotations

import time

from rightofway.integrations.hooks.work_db import WorkDb, WorkHolder, WorkRow, shown

_NAMED = 5
_COMMAND_CHARS = 60


class Blocked(Exception):  # noqa: N818 - an answer, not a fault
    """A refusal. `paths` are the files that it protects, and `is_logged` marks the engine's own."""

    def __init__(
        self, rule: str, text: str, paths: list[str] | None = None, *, is_logged: bool = False
    ) -> None:
        super().__init__(f"rightofway refused this (rule: {rule}). {text}")
        self.rule = rule
        self.paths = paths or []
        self.is_logged = is_logged
        # Others' shares that the caller now waits for, and whether the end of a turn frees them.
        self.shares: list[WorkRow] = []
        self.is_edit = False


def held(
    caller: WorkHolder | None, shares: list[WorkRow], problem: str, cure: str, *, edit: bool
) -> Blocked:
    """The refusal for others' work, which says who holds it and how to wait."""
    sentences = []
    for some in _by_holder(shares)[:_NAMED]:
        owner = some[0].owner
        names = files(
            [f"file:{each.path.removeprefix(f'{each.worktree}/')}" for each in some], None
        )
        sentences.append(f"{owner.name} ({owner.instance}) holds {names} ({_activity(owner)}).")
    wait = f"rightofway work wait {'' if edit else '--clean '}{word(shares[0].path)}"
    waiting = f" You will be told when it is free, or `{wait}` waits for that." * bool(caller)
    text = f"{problem} {' '.join(sentences)} {cure}{waiting}"
    refusal = Blocked("held", text, [share.path for share in shares])
    refusal.shares, refusal.is_edit = shares, edit
    return refusal


def start_to_wait(db: WorkDb, caller: WorkHolder, shares: list[WorkRow], *, edit: bool) -> None:
    """Notes that the caller waits for some files, and tells their holders once."""
    known = {row.path for row in db.run("SELECT path FROM waits WHERE holder = ?", caller.id)}
    for some in _by_holder(shares):
        owner, paths = some[0].owner, [share.path for share in some[:_NAMED]]
        for path in paths:
            db.run("REPLACE INTO waits VALUES (?, ?, ?)", caller.id, path, not edit)
        if new := [path for path in paths if path not in known]:
            db.tell(
                owner,
                f"{caller.name} is waiting for {files(new, owner)}. When you can, commit your work "
                f"there, or run `rightofway work give {word(new[0])} --to {caller.name}`.",
            )


def _by_holder(shares: list[WorkRow]) -> list[list[WorkRow]]:
    groups: dict[int, list[WorkRow]] = {}
    for share in shares:
        groups.setdefault(share.holder, []).append(share)
    return list(groups.values())


def introduce(holder: WorkHolder) -> str:
    return f"{holder.name} ({_activity(holder)})"


def _activity(holder: WorkHolder) -> str:
    task = f'task: "{holder.task}", ' if holder.task else ""
    return f"{task}last active {ago(holder.active)}"


def ago(moment: float) -> str:
    minutes = int(time.time() - moment) // 60
    for unit, length in (("day", 1440), ("hour", 60), ("minute", 1)):
        if (count := minutes // length) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def files(paths: list[str], reader: WorkHolder | None) -> str:
    names = [shown(path, reader) for path in dict.fromkeys(paths)]
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def word(path: str) -> str:
    """A path for a command to copy. It is absolute, since the agent's shell may be anywhere."""
    import shlex

    return shlex.quote(path)


def brief(text: str, most: int = _COMMAND_CHARS) -> str:
    """The start of a prompt or a command, fit to be kept and shown to others."""
    from rightofway.integrations.hooks.redaction import redact

    return shortened(redact(" ".join(text[: most * 4].split())), most)


def shortened(line: str, most: int = _COMMAND_CHARS) -> str:
    return line if len(line) <= most else line[:most] + "..."
