"""The hook's refusal, and the phrases that its messages share."""

from __future__ import annotations

import time

from rightofway.integrations.hooks.ledger import Holder, Ledger, Row, shown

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


def held(
    ledger: Ledger, caller: Holder | None, shares: list[Row], problem: str, cure: str, *, edit: bool
) -> Blocked:
    """The refusal for others' work. The caller starts to wait for it, and its holders are told."""
    by_owner: dict[int, list[str]] = {}
    for share in shares:
        by_owner.setdefault(share.holder, []).append(share.path)
    sentences = []
    for number, paths in by_owner.items():
        owner = ledger.holder(number)
        root = next(share.worktree for share in shares if share.holder == number)
        names = files([f"file:{path.removeprefix(f'{root}/')}" for path in paths], None)
        sentences.append(f"{owner.name} ({owner.instance}) holds {names} ({_activity(owner)}).")
        if caller is not None and (new := _start_to_wait(ledger, caller, paths[:_NAMED], edit)):
            ledger.tell(
                owner,
                f"{caller.name} is waiting for {files(new, owner)}. When you can, commit your work "
                f"there, or run `rightofway work give {word(new[0])} --to {caller.name}`.",
            )
    wait = f"rightofway work wait {'' if edit else '--clean '}{word(shares[0].path)}"
    waiting = f" You will be told when it is free, or `{wait}` waits for that." * bool(caller)
    text = f"{problem} {' '.join(sentences[:_NAMED])} {cure}{waiting}"
    return Blocked("held", text, [share.path for share in shares])


def _start_to_wait(ledger: Ledger, caller: Holder, paths: list[str], edit: bool) -> list[str]:
    known = {row.path for row in ledger.run("SELECT path FROM waits WHERE holder = ?", caller.id)}
    for path in paths:
        ledger.run("REPLACE INTO waits VALUES (?, ?, ?)", caller.id, path, not edit)
    return [path for path in paths if path not in known]


def introduce(holder: Holder) -> str:
    return f"{holder.name} ({_activity(holder)})"


def _activity(holder: Holder) -> str:
    task = f'task: "{holder.task}", ' if holder.task else ""
    return f"{task}last active {ago(holder.active)}"


def ago(moment: float) -> str:
    minutes = int(time.time() - moment) // 60
    for unit, length in (("day", 1440), ("hour", 60), ("minute", 1)):
        if (count := minutes // length) > 0:
            return f"{count} {unit}{'s' * (count > 1)} ago"
    return "just now"


def files(paths: list[str], reader: Holder | None) -> str:
    names = [shown(path, reader) for path in dict.fromkeys(paths)]
    return ", ".join(names[:_NAMED]) + f" and {len(names) - _NAMED} more" * (len(names) > _NAMED)


def word(path: str) -> str:
    """A path for a command to copy. It is absolute, since the agent's shell may be anywhere."""
    import shlex

    return shlex.quote(path)


def brief(text: str, most: int = _COMMAND_CHARS) -> str:
    line = " ".join(text[: most * 4].split())
    return line if len(line) <= most else line[:most] + "..."
