"""Reads a shell script far enough to know which commands it would run, and where.

It runs nothing. Every branch counts as taken, and what only running could tell is `UNKNOWN`.
"""

from __future__ import annotations

import os
import re
from collections import ChainMap
from collections.abc import Callable

from rightofway.integrations.hooks import git
from rightofway.integrations.hooks.refusals import Blocked

UNKNOWN = "\0"
MOST_CHARS = 1_000_000
MOST_DEPTH = 32
# Of a variable or a folder, which could otherwise grow at each step.
_LONGEST_VALUE = 4096
_LONGEST_SUM = 1000
_ENDS_WORD = " \t\r\n;&|()<>"
_REDIRECTS = ("&>>", "<<<", "<<-", "&>", ">>", ">|", ">&", "<<", "<&", "<>", ">", "<")


class Command:
    def __init__(self) -> None:
        self.words: list[str] = []
        # The files that its output replaces, and those that it is added to.
        self.outputs: list[str] = []
        self.appends: list[str] = []
        # What a here-document or here-string feeds it.
        self.input = ""


class Scope:
    """What earlier commands leave for later ones. A subshell gets a copy."""

    def __init__(self, folder: str, variables: ChainMap[str, str], depth: int = 0) -> None:
        if depth > MOST_DEPTH:
            raise Blocked("limit", f"The command nests more than {MOST_DEPTH} deep. Split it up.")
        self.folder = folder
        self.variables = variables
        self.depth = depth
        self.earlier_folders: list[str] = []

    def inner(self) -> Scope:
        return Scope(self.folder, self.variables.new_child(), self.depth + 1)

    def value(self, name: str) -> str:
        value = self.folder if name == "PWD" else self.variables.get(name, UNKNOWN)
        return value if len(value) <= _LONGEST_VALUE else UNKNOWN


Visit = Callable[[Command, Scope], None]


def read(script: str, scope: Scope, visit: Visit) -> None:
    """Calls `visit` with each command, in the order in which they would run."""
    if len(script) > MOST_CHARS:
        raise Blocked(
            "limit",
            f"The command is longer than {MOST_CHARS} characters. Split it up, or use an edit.",
        )
    _Reader(script, visit).script(scope)


class _Reader:
    def __init__(self, text: str, visit: Visit) -> None:
        self.text = text
        self.visit = visit
        self.at = 0

    def script(self, scope: Scope, closer: str = "") -> None:
        # A line's commands wait for its here-documents, which begin on the next line.
        line, command = list[Command](), Command()
        documents: list[tuple[Command, str, bool]] = []
        while True:
            char = self.text[self.at : self.at + 1]
            if char in (" ", "\t", "\r") or self._sees("\\\n"):
                self.at += 1 + (char == "\\")
            elif char == "#":
                self._until("\n", keep=True)
            elif self._arithmetic(scope):
                pass
            elif char == "(" or self._sees("<(", ">("):
                self._until("(")
                self.script(scope.inner(), ")")
            elif self._sees("<", ">", "&>"):
                self._redirect(command, scope, documents)
            elif char in ";&|)\n":
                self.at += 1
                line.append(command)
                command = Command()
                if char in ("\n", ""):
                    self._feed(documents, scope)
                if not documents or char == closer:
                    for each in line:
                        self.visit(each, scope)
                    line.clear()
                if char in (closer, ""):
                    return
            else:
                word = self._word(scope)
                if not (word.isdigit() and self._sees("<", ">")):
                    command.words.append(word)

    def _redirect(
        self, command: Command, scope: Scope, documents: list[tuple[Command, str, bool]]
    ) -> None:
        operator = next(filter(self._sees, _REDIRECTS))
        self.at += len(operator)
        while self._sees(" ", "\t"):
            self.at += 1
        start = self.at
        word = self._word(scope)
        is_descriptor = operator == ">&" and (word.isdigit() or word == "-")
        if operator == "<<<":
            command.input = word
        elif operator in ("<<", "<<-"):
            documents.append((command, word, self.text[start : self.at] == word))
        elif ">" in operator and word and not is_descriptor and "[[" not in command.words[:3]:
            (command.appends if operator in (">>", "&>>", "<>") else command.outputs).append(word)

    def _feed(self, documents: list[tuple[Command, str, bool]], scope: Scope) -> None:
        for command, last_line, expands in documents:
            lines = []
            while self.at < len(self.text) and (line := self._until("\n")).strip() != last_line:
                lines.append(line)
            body = "\n".join(lines)
            command.input = _Reader(body, self.visit).expanded(scope, "") if expands else body
        documents.clear()

    def _word(self, scope: Scope) -> str:
        parts, start = [], self.at
        while (char := self.text[self.at : self.at + 1]) not in _ENDS_WORD:
            self.at += 1
            if char == "\\":
                parts.append(self.text[self.at : self.at + 1].strip("\n"))
                self.at += 1
            elif char == "'":
                parts.append(self._until("'"))
            elif char == '"':
                parts.append(self.expanded(scope, '"'))
            elif char == "$" and self._sees("'"):
                self.at += 1
                parts.append(self._escaped_until("'"))
            else:
                parts.append(self._substitute(char, scope))
        word = "".join(parts)
        is_home = self.text.startswith("~", start) and word.partition("/")[0] == "~"
        return scope.value("HOME") + word[1:] if is_home else word

    def expanded(self, scope: Scope, closer: str) -> str:
        """Text as it is between double quotes."""
        parts = []
        while (char := self.text[self.at : self.at + 1]) not in (closer, ""):
            self.at += 1
            if char == "\\" and self._sees('"', "$", "`", "\\", "\n"):
                parts.append(self.text[self.at].strip("\n"))
                self.at += 1
            else:
                parts.append(self._substitute(char, scope))
        self.at += 1
        return "".join(parts)

    def _substitute(self, char: str, scope: Scope) -> str:
        """What the character just read stands for, with all that it begins."""
        if char == "`":
            _Reader(self._escaped_until("`"), self.visit).script(scope.inner())
            return UNKNOWN
        if char != "$":
            return char
        if self._arithmetic(scope):
            return UNKNOWN
        if self._sees("("):
            start = self.at = self.at + 1
            self.script(scope.inner(), ")")
            if self.text[start : self.at] == "git rev-parse --show-toplevel)":
                return (UNKNOWN not in scope.folder and git.worktree_of(scope.folder)) or UNKNOWN
            return scope.folder if self.text[start : self.at] == "pwd)" else UNKNOWN
        if self._sees("{"):
            return scope.value(self._until("}")[1:])
        start = self.at
        while self._sees("_") or self.text[self.at : self.at + 1].isalnum():
            self.at += 1
        if self.at == start and self._sees("@", "*", "$", "?", "!", "#"):
            self.at += 1
        return scope.value(self.text[start : self.at]) if self.at > start else char

    def _arithmetic(self, scope: Scope) -> bool:
        """Reads `((...))`. Where the two do not close together, they open two subshells."""
        if not self._sees("(("):
            return False
        start, depth = self.at + 2, 1
        for bracket in re.finditer("[()]", self.text[start : start + _LONGEST_SUM]):
            if not (depth := depth + (1 if bracket[0] == "(" else -1)):
                if not self.text.startswith("))", end := start + bracket.start()):
                    return False
                _Reader(self.text[start:end], self.visit).expanded(scope.inner(), "")
                self.at = end + 2
                return True
        return False

    def _sees(self, *starts: str) -> bool:
        return self.text.startswith(starts, self.at)

    def _until(self, end: str, *, keep: bool = False) -> str:
        start, stop = self.at, self.text.find(end, self.at)
        stop = len(self.text) if stop < 0 else stop
        self.at = stop if keep else stop + len(end)
        return self.text[start:stop]

    def _escaped_until(self, end: str) -> str:
        start = self.at
        while self.at < len(self.text) and not self._sees(end):
            self.at += 1 + self._sees("\\")
        self.at += 1
        return self.text[start : self.at - 1]


class Arguments:
    """A command's options and operands. `valued` names the options that take a value."""

    def __init__(self, words: list[str], valued: str = "", *, stop: bool = False) -> None:
        """With `stop`, the first operand ends the options, as it does for `sudo` or `git`."""
        self.options: dict[str, list[str]] = {}
        self.operands: list[str] = []
        # The operands after `--`, if there is one.
        self.separated: list[str] | None = None
        takes_value, rest = valued.split(), iter(words)
        for word in rest:
            if word == "--":
                self.separated = list(rest)
                self.operands += self.separated
            elif word.startswith("--"):
                name, has_value, value = word.partition("=")
                self._note(name, next(rest, "") if name in takes_value and not has_value else value)
            elif word.startswith("-") and word != "-":
                for place, letter in enumerate(word[1:], 2):
                    if f"-{letter}" in takes_value:
                        self._note(f"-{letter}", word[place:] or next(rest, ""))
                        break
                    self._note(f"-{letter}", "")
            else:
                self.operands += [word, *rest] if stop else [word]

    def _note(self, name: str, value: str) -> None:
        self.options.setdefault(name, []).append(value)

    def has(self, names: str) -> bool:
        return any(name in self.options for name in names.split())

    def values(self, names: str) -> list[str]:
        return [value for name in names.split() for value in self.options.get(name, ())]


def within(folder: str, *paths: str) -> str:
    """Where changing to each path in turn leads. It has `UNKNOWN` in it if that cannot be told."""
    joined = os.path.join(folder, *paths)
    return joined if len(joined) <= _LONGEST_VALUE else UNKNOWN


def expand_braces(word: str) -> list[str]:
    """The words that `a{b,c}` stands for. A word with more braces than that is `UNKNOWN`."""
    head, _, rest = word.partition("{")
    choices, is_closed, tail = rest.partition("}")
    if not is_closed or not ("," in choices or ".." in choices):
        return [word]
    if "{" in rest or "," not in choices:
        return [UNKNOWN]
    return [head + choice + tail for choice in choices.split(",")]
