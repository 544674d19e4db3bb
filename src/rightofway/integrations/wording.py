"""What a model is told when its tool call did not run, or may have."""

from __future__ import annotations

from rightofway.protocol.decisions import Decision, answer
from rightofway.values.text import listing, printable

HOW_TO_REPEAT = (
    "Tell the user. To do it again on purpose, they can ask in a new conversation, or the "
    "developer can mark this tool `repeatable`."
)
HOW_TO_REPEAT_NAMED = (
    "Tell the user. To do it again on purpose, the call needs arguments that give it a new `key`."
)
_LEAVE_IT = "Do not try it again or another way. Tell the user."
_LATER = "Do other work, then call it again if it is still needed."
_WAIT = "Do not try another way. Tell the user that it is waiting."
# A decision's own `next` speaks of keys and requests, which a model that calls tools cannot send.
_ADVICE = {
    "already_done": "Do not try it again. Tell the user that this has already been done.",
    "duplicate": "Leave it to that agent.",
    "in_progress": _LATER,
    "reserve_held": _LATER,
    "at_once": _LATER,
    "insufficient_funds": "Tell the user that the account needs more money.",
    "key_reused": "This job was already asked for with other arguments. Tell the user.",
    "amount_lowered": "Call it again with the lower amount and no other change. Tell the user.",
    "invalid_request": "Correct the arguments and call it again.",
    "pending": _WAIT,
    "granted": _WAIT,
    "running": "Do not call it again. Check later whether it took effect.",
    "unknown": "Do not call it again. Tell the user that a person must check whether it happened.",
    "rejected": _LEAVE_IT,
    "cancelled": _LEAVE_IT,
    "expired": "Ask the user whether it is still needed before you call it again.",
    "failed": "You may call it again.",
}
_ADVISED_BY_RULE = ("lost", "denied", "error", "granted")


def refusal_text(decision: Decision) -> str:
    """Why a tool did not run, by which rule, for which rival, and what the model should do."""
    status = decision.status
    has_begun = status in ("running", "unknown")
    lead = "This call may have taken effect" if has_begun else "This call was not carried out"
    sentences = [f"{lead} ({status}, rule {decision.rule}).", decision.message]
    rivals = {rival.caller for rival in decision.rivals or ()}
    if unnamed := sorted(name for name in rivals if name not in decision.message):
        sentences.append(f"It met {listing(unnamed)}.")
    if decision.review is not None:
        sentences.append(f"{decision.id} waits in the queue {decision.review.queue}.")
    by_rule = _ADVICE.get(decision.rule) if status in _ADVISED_BY_RULE else None
    sentences.append(by_rule or _ADVICE.get(status) or decision.next)
    return printable(" ".join(sentences))


def unknown_text(how: str) -> str:
    """For the model, in place of a framework's error message, which invites a second try."""
    return refusal_text(answer("unknown", "unknown", f"The tool {how}.", ""))
