"""A report as HTML: no script, no inline style, and nothing to fetch."""

from __future__ import annotations

import re
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from html import escape

from rightofway.audit.report import Report, charts
from rightofway.audit.report.sections import Block, Chart, ReportTable, sections
from rightofway.values.text import printable

# For `fragment`, in a page that sets its own colours and type.
STYLE = (
    charts.STYLE
    + """
.report { --line: #d5d9e0; --wash: #f4f5f7; --mark: #c2570c; overflow-wrap: break-word; }
.report h2 { font-size: 1.25rem; margin: 2.2rem 0 .6rem; }
.report h3 { font-size: 1rem; margin: 1.4rem 0 .2rem; }
.report p { margin: .6rem 0; }
.report .finding { border-left: 3px solid var(--mark); padding-left: .7rem; }
.report .wide { overflow-x: auto; margin: 1rem 0; }
.report .wide .chart { min-width: 560px; }
.report table { border-collapse: collapse; width: 100%; font-size: .9rem;
  font-variant-numeric: tabular-nums; }
.report th, .report td { text-align: left; padding: .35rem 1rem .35rem 0;
  border-bottom: 1px solid var(--line); }
.report pre { background: var(--wash); padding: .7rem; white-space: pre-wrap; }
@media (prefers-color-scheme: dark) {
  .report { --line: #3a414d; --wash: #20252d; --mark: #f59e58; }
}
"""
)
_PAGE_STYLE = f"""
:root {{ color-scheme: light dark; }}
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 52rem; margin: 2rem auto;
  padding: 0 1rem; color: #1b1f27; background: #fff; }}
@media (prefers-color-scheme: dark) {{ body {{ color: #e4e7ec; background: #14171c; }} }}
{STYLE}"""


def page(report: Report) -> str:
    """Renders the report as one self-contained document."""
    allowed = b64encode(sha256(_PAGE_STYLE.encode()).digest()).decode()
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        f"content=\"default-src 'none'; style-src 'sha256-{allowed}'\">\n"
        f"<title>Policy report</title><style>{_PAGE_STYLE}</style></head>\n"
        f"<body><main><h1>Policy report</h1>\n{fragment(report)}</main></body></html>\n"
    )


def fragment(report: Report) -> str:
    """The sections alone, with every caller's text escaped. They need `STYLE`."""
    parts = (
        f"<section><h2>{title}</h2>\n{''.join(map(_block, blocks))}</section>\n"
        for title, blocks in sections(report).items()
    )
    return f'<div class="report">{"".join(parts)}</div>'


def _text(value: object) -> str:
    return "" if value is None else escape(printable(str(value)))


def _row(tag: str, cells: Sequence[object]) -> str:
    return "<tr>" + "".join(f"<{tag}>{_text(cell)}</{tag}>" for cell in cells) + "</tr>"


def _block(block: Block) -> str:
    if isinstance(block, Chart):
        return f'<div class="wide">{block.svg}</div>\n'
    if isinstance(block, ReportTable):
        head, body = _row("th", block.headers), "".join(_row("td", row) for row in block.rows)
        return (
            f'<div class="wide"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>\n'
        )
    text = _text(block.text)
    if block.look == "code":
        return f"<pre><code>{text}</code></pre>\n"
    if block.look == "subheading":
        return f"<h3>{text}</h3>\n"
    return f'<p class="{block.look}">' + re.sub("`(.+?)`", r"<code>\1</code>", text) + "</p>\n"
