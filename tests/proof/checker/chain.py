"""The log's hash chain, worked out again from its format."""

import json
from hashlib import sha256

from proof.checker.history import require


def verify(store_id, entries):
    previous, time = bytes(32), 0
    for seq, entry in enumerate(entries, 1):
        require(entry.seq == seq, "the log has a gap", seq)
        is_set_back = entry.type == "clock" and json.loads(entry.body)["event"] == "set back"
        require(entry.at >= time or is_set_back, "the log's time goes back", seq)
        if entry.salt is not None:
            digest = sha256(entry.salt + entry.body.encode()).digest()
            require(digest == entry.digest, "a body does not match its digest", seq)
        envelope = (1, store_id, seq, entry.at, entry.effective, entry.type, entry.policy_version)
        text = "|".join(map(str, (*envelope, entry.cause or 0, "")))
        previous, time = sha256(previous + text.encode() + entry.digest).digest(), entry.at
        require(previous == entry.hash, "the chain is broken", seq)
