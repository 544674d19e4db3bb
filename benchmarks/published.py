"""The tables in docs/benchmarks.md, which are the one record of the published figures."""

import re
from pathlib import Path

from harness import Ratio

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
# A ratio may be worse than the published one by this factor, since a machine's speed drifts.
DRIFT = 1.5
_ROW = re.compile(r"^\| (.+) \| [\d,.]+ \| (.+) \| [\d,.]+ \| ([\d,.]+) \|$", re.MULTILINE)


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"


def as_row(found: Ratio) -> str:
    ours, theirs, ratio = map(_number, (found.ours, found.theirs, found.ratio))
    return f"| {found.work} | {ours} | {found.against} | {theirs} | {ratio} |"


def ratios() -> dict[tuple[str, str], float]:
    rows = _ROW.findall(PAGE.read_text())
    return {(work, against): float(ratio.replace(",", "")) for work, against, ratio in rows}


def has_regressed(found: Ratio, published: float) -> bool:
    return found.ratio > published * DRIFT if found.is_cost else found.ratio < published / DRIFT


def write(heading: str, found: list[Ratio]) -> None:
    """Replaces these rows in the first table under a heading, or adds them to it."""
    text = PAGE.read_text()
    table = re.compile(r"^\| ---.*\n((?:\|.*\n)*)", re.MULTILINE).search(
        text, text.index(f"\n## {heading}\n")
    )
    rows = {row.group(1, 2): row[0] for row in _ROW.finditer(table[1])}
    rows |= {each.key: as_row(each) for each in found}
    lines = "".join(f"{row}\n" for row in rows.values())
    PAGE.write_text(text[: table.start(1)] + lines + text[table.end(1) :])
