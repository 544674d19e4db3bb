"""Hides what looks like a secret in a prompt or a command, which others will be shown."""

from __future__ import annotations

import re
from functools import cache

_SECRET_WORD = r"(?:token|secret|pass(?:w|phrase)|pwd|key|auth|credential)"
_VALUE = r"""(?:"[^"]*"?|'[^']*'?|\S+)"""
# In each, the first group is what stays.
_SECRETS = (
    # GITHUB_TOKEN=x, "api_key": "x", Authorization: Basic x
    rf"""({_SECRET_WORD}\w*["']? ?[=:] ?(?:bearer |basic |token )?){_VALUE}""",
    # --password x, -u name:x, Bearer x, my password is x
    rf"((?<!\S)--[\w-]*{_SECRET_WORD}\w* |(?<!\S)-u [^\s:]+:|\bbearer |\bpassword is ){_VALUE}",
    r"(://[^\s/:@]*:)[^\s/@]+",
    # Keys with a well-known beginning, and then any word with a long run of letters and digits.
    r"()\b(?:[sr]k[-_](?:ant|proj|live|test)|gh[pousr]|github_pat|glpat|xox[a-z])[-_][\w-]+",
    r"()(?<![\w+-])[\w+-]*?(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16}[\w+/=.-]*",
)


@cache
def redact(text: str) -> str:
    for pattern in _SECRETS:
        text = re.sub(pattern, r"\1(hidden)", text, flags=re.IGNORECASE)
    return text
