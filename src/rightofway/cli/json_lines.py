"""Answers JSON Lines, each as it arrives."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import IO

import msgspec

from rightofway.protocol.decisions import Decision, answer, invalid
from rightofway.values import limits
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import parse_json

STORE_ERROR = "store_error"
_ONE_A_LINE = (
    "Write one JSON object on each line, ended by LF or CRLF, with no list, comma, comment or "
    "code fence around it."
)


def decisions(source: IO[bytes], submit: Callable[[object], Decision]) -> Iterator[Decision]:
    """Yields a decision for each line that is not blank. A bad line does not stop the rest."""
    for number, line in enumerate(_lines(source), 1):
        if not line.removeprefix(b"\xef\xbb\xbf").strip():
            continue
        try:
            decision = submit(parse_json(line.rstrip()))
        except InvalidValueError as error:
            decision = invalid(str(error))
            decision.next = _ONE_A_LINE
        except StoreError as error:
            decision = answer("error", STORE_ERROR, str(error), "Send it again, with the same key.")
        if decision.status == "error":
            message = f"Line {number}: {decision.message}"
            decision = msgspec.structs.replace(decision, line=number, message=message)
        yield decision


def _lines(source: IO[bytes]) -> Iterator[bytes]:
    """Yields each line. Of a line past the limit, it keeps only enough to refuse it."""
    most = limits.REQUEST_BYTES + 3
    while line := source.readline(most):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = source.readline(most)
        yield line if len(line) < most else b"x" * most
