"""What an erasure leaves in the log: blank entries, and vouchers that account for each of them.

A blank holds nothing but its voucher's name, so there is nothing in it to forge. A voucher is an
ordinary entry, so adding one is as visible as any other entry.
"""

from __future__ import annotations

import re

# The entries of an erasure: the request, each request's state after it, and the vouchers.
ERASE, ERASED, VOUCHER = TYPES = ("erase", "erased", "voucher")
# What every erasure is found by.
SUBJECT = "erasures"
_BLANK = re.compile(r'\{"erased":"(erasure [0-9a-f]{24})"\}')


def blank(voucher: str) -> str:
    return f'{{"erased":"{voucher}"}}'


def voucher_of(body: str) -> str | None:
    """The name that a blank's voucher is found by. None if the body is anything but a blank."""
    found = _BLANK.fullmatch(body)
    return None if found is None else found[1]
