"""What a hook tells a model."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rightofway.protocol.decisions import Decision

_HOLDERS_NAMED = 5


class Blocked(Exception):  # noqa: N818 - an answer, not a fault
    def __init__(self, rule: str, text: str) -> None:
        super().__init__(f"rightofway refused this (rule: {rule}). {text}")


def describe(claims: list[dict[str, Any]]) -> str:
    sentences = []
    for held in claims[:_HOLDERS_NAMED]:
        holder = held.get("agent") or held.get("person")
        instance = f" ({held['instance']})" if "instance" in held else ""
        because = f": {held['reason'].rstrip('.')}" if "reason" in held else ""
        sentences.append(
            f"{holder}{instance} holds {held['resource']} until {held['expires']}{because}."
        )
    if len(claims) > _HOLDERS_NAMED:
        sentences.append(f"`rightofway claims` lists {len(claims) - _HOLDERS_NAMED} more.")
    return " ".join(sentences)


def advice(answer: Decision) -> str:
    if answer.status == "pending":
        return (
            f"Ask the user to run `rightofway approve {answer.id}`, and make the edit again once "
            "they have. Until then, work on something else."
        )
    if answer.rule == "held":
        return (
            "Do not change it in another way. Work on other files and try again later, reading it "
            "afresh, or work in a checkout of your own (`git worktree add`), or tell the user."
        )
    return answer.next


def warnings(answers: list[Decision]) -> list[str]:
    told = (
        f"{other.caller} ({other.instance}) is changing {other.resource} too, in "
        f"the worktree {other.worktree}. Carry on, but keep your change to it small: the two will "
        "have to be merged."
        for answer in answers
        for other in answer.warnings or ()
    )
    return list(dict.fromkeys(told))[:_HOLDERS_NAMED]
