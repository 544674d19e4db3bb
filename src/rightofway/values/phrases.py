"""Abbreviates the JSON of a finished ticket, which is kept for ever and seldom read.

Each stock phrase becomes a control character, which JSON never holds unescaped. So nothing is
lost, and text with no abbreviation in it expands to itself. The list is part of the store's format:
a phrase may never be changed or moved.
"""

from __future__ import annotations

_PHRASES = (
    '{"id":"',
    '","request":{"op":"act","agent":"',
    '","instance":"',
    '","key":"',
    '","begin":true,"action":"',
    '},"decision":',
    '","status":"done","rule":"',
    ' took effect.","next":"Nothing to do.',
    '","replayed":false,"policy_version":',
    'unopposed","message":"',
    ',"resource":"',
    '","action":"',
    '","approvers":[],"attempt":1,"provider_key":"',
    '},"arrived":',
    ',"contending":true,',
    '"money":{"account":"',
    '","account":"',
    ',"amount":',
    '","currency":"',
    '","reservation":"',
    '","decimals":2,"asked":',
    ',"spent":',
    ',"spent_at":',
    '"left_marks":["done:',
    '","done::payment"],"ended":',
    ',"holds_made":1',
    ',"attempt":1,"series":1,"series_began":',
    ',"reported":"done"}',
)
# PostgreSQL's text cannot hold NUL, and JSON may hold tabs and line ends between its tokens.
_CODES = [chr(code) for code in range(1, 32) if chr(code) not in "\t\n\r"]
_PAIRS = tuple(zip(_PHRASES, _CODES, strict=True))


def shorten(text: str) -> str:
    for phrase, code in _PAIRS:
        text = text.replace(phrase, code)
    return text


def expand(text: str) -> str:
    # A ticket starts with its id, so one that was shortened starts with a code.
    if text.startswith("{"):
        return text
    for phrase, code in _PAIRS:
        text = text.replace(code, phrase)
    return text
