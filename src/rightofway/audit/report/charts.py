"""Charts as inline SVG. Classes style them, so they suit a page that forbids inline styles."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from html import escape
from typing import NamedTuple

from rightofway.audit.report.rules import Day
from rightofway.values.text import printable

STYLE = """
.chart { width: 100%; height: auto; font-size: 13px;
  --plain: #3b6fb6; --marked: #c2570c; --grid: #d5d9e0; }
.chart text { fill: currentColor; }
.chart .end { text-anchor: end; }
.chart .plain { fill: var(--plain); }
.chart .marked { fill: var(--marked); }
.chart line { stroke: var(--grid); }
@media (prefers-color-scheme: dark) {
  .chart { --plain: #7aa7e8; --marked: #f59e58; --grid: #3a414d; }
}
"""
_WIDTH, _LABELS, _ROW = 760, 190, 26
_LABEL_CHARS, _MOST_BARS, _MOST_COLUMNS = 24, 15, 60


class Bar(NamedTuple):
    label: str
    size: float
    caption: str
    is_marked: bool = False


def _svg(title: str, height: int, parts: Sequence[str]) -> str:
    return (
        f'<svg class="chart" viewBox="0 0 {_WIDTH} {height}" role="img" '
        f'aria-label="{escape(title)}">{"".join(parts)}</svg>'
    )


def _text(x: float, y: float, text: str, *, end: bool = False) -> str:
    anchor = ' class="end"' * end
    return f'<text x="{x:.0f}" y="{y:.0f}"{anchor}>{escape(printable(text))}</text>'


def _rect(box: tuple[float, float, float, float], tip: str, *, is_marked: bool) -> str:
    place = 'x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}"'.format(*box)
    look = "marked" if is_marked else "plain"
    return f'<rect class="{look}" {place}><title>{escape(printable(tip))}</title></rect>'


def bars(title: str, items: Sequence[Bar]) -> str:
    """Draws a horizontal bar for each of the first items, or nothing if there are none."""
    items, parts = items[:_MOST_BARS], []
    longest = max((item.size for item in items), default=0) or 1
    for row, item in enumerate(items):
        top, width = row * _ROW, max(item.size / longest * (_WIDTH - _LABELS - 130), 1)
        is_long = len(item.label) > _LABEL_CHARS
        label = item.label[: _LABEL_CHARS - 1] + "…" if is_long else item.label
        tip = f"{item.label}: {item.caption}"
        parts += [
            _text(_LABELS - 10, top + 17, label, end=True),
            _rect((_LABELS, top + 4, width, _ROW - 8), tip, is_marked=item.is_marked),
            _text(_LABELS + width + 8, top + 17, item.caption),
        ]
    return _svg(title, len(items) * _ROW, parts) if items else ""


def conflicts_over_time(days: Sequence[Day]) -> str:
    """A column for each day, or for each run of days in a long log. Escalations are marked."""
    if not days:
        return ""
    first, last = (date.fromisoformat(day.date) for day in (days[0], days[-1]))
    span = (last - first).days // _MOST_COLUMNS + 1
    columns = [[0, 0] for _ in range((last - first).days // span + 1)]
    for day in days:
        column = columns[(date.fromisoformat(day.date) - first).days // span]
        column[0] += day.conflicts - day.escalations
        column[1] += day.escalations
    left, top, floor, tallest = 56, 34, 174, max(map(sum, columns))
    step, scale = min((_WIDTH - left) / len(columns), 120), (floor - top) / tallest
    right = left + step * len(columns)
    period = "a day" if span == 1 else f"in {span} days"
    parts = [f'<line x1="{left}" x2="{_WIDTH}" y1="{y}" y2="{y}"/>' for y in (top, floor)]
    parts += [_text(left - 8, top + 4, f"{tallest:,}", end=True)]
    parts += [_text(left - 8, floor + 4, "0", end=True), _text(left, floor + 20, str(first))]
    parts += [_text(right, floor + 20, str(last), end=True)] * (len(columns) > 1)
    for x, label, is_marked in ((left, "settled by a rule", False), (220, "escalated", True)):
        parts += [_rect((x, 4, 12, 12), label, is_marked=is_marked), _text(x + 18, 15, label)]
    parts.append(_text(_WIDTH, 15, f"conflicts {period}", end=True))
    for place, (settled, escalated) in enumerate(columns):
        start, began = left + place * step, first + timedelta(place * span)
        tip = f"{began}: {settled} settled by a rule, {escalated} escalated"
        for count, under, is_marked in ((escalated, 0, True), (settled, escalated, False)):
            box = (start + step * 0.1, floor - (under + count) * scale, step * 0.8, count * scale)
            parts += [_rect(box, tip, is_marked=is_marked)] * bool(count)
    return _svg(f"Conflicts and escalations {period}", floor + 26, parts)
