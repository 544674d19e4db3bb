"""What a notice says: an event for a program, and the same as text for a person."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

import msgspec

from rightofway.access import links, tokens
from rightofway.engine.core import Engine
from rightofway.notices.deliveries import Delivery
from rightofway.policy.queues import Target
from rightofway.protocol.decisions import Handoff, Party
from rightofway.state import handoff, outbox, reviews
from rightofway.state.tickets import Ticket
from rightofway.values.json_values import to_json
from rightofway.values.text import clip, printable
from rightofway.values.times import DAY, format_time

_LINK_LASTS = DAY
_VALUE_CHARS = 300
_SIDES_SHOWN = 6
_FIELDS_SHOWN = 8
_TITLES = {
    "opened": "Review needed",
    "escalated": "Review escalated",
    "reminder": "Review still waiting",
    "proceeded": "Review timed out and went ahead",
    "expired": "Review expired",
}
_ASKED = ("choice", "params", "set", "value", "start", "end", "resources")
# All that a notice says of a request, unless its queue has `notify_params`.
_TERMS = frozenset(
    {
        *("op", "agent", "person", "instance", "channel", "key", "reason", "concern", "urgent"),
        *("action", "resource", "account", "amount", "currency", "payee", "ttl", "begin"),
        *("topic", "choice", "start", "end", "zone", "replaces", "base", "atomic"),
        *("resources", "shared", "worktree", "parent"),
        *("subject", "slot", "as_of", "confidence", "relayed", "retract"),
    }
)
# Each service has its own markup and its own escapes, and some read markup in "plain" text. The
# full-width twin of a character reads the same to a person, and means nothing to any of them.
_MARKUP = re.compile(r"[@<>*`~|\[\]]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|:(?=//)|(?<=www)\.", re.I)
_TO_FULL_WIDTH = 0xFEE0


class Message(NamedTuple):
    # The id is the same on every attempt, so that a receiver can tell a repeat.
    id: str
    event: dict[str, Any]
    title: str
    # The first line says how to answer, so that it survives a service's limit on length.
    lines: list[str]


def inert(text: str) -> str:
    """Makes one line that no chat service takes for markup, a link or a mention."""
    return _MARKUP.sub(lambda mark: chr(ord(mark[0]) + _TO_FULL_WIDTH), printable(text))


def _short(value: object) -> str:
    return clip(value if isinstance(value, str) else to_json(value), _VALUE_CHARS)


def compose(engine: Engine, delivery: Delivery, target: Target, address: str | None) -> Message:
    """Writes a notice's message, with links if a server has an `address`.

    Call this outside any transaction.
    """
    notice, policy, members = delivery.notice, delivery.policy, delivery.members
    data: dict[str, Any] = {"id": notice.review, "queue": notice.queue, "for": target.person}
    has_params = policy.queue(notice.queue).notify_params
    if notice.occasion in outbox.WHILE_OPEN:
        package = handoff.package(policy, members)
        if not has_params:
            package = _without_params(package, members[0])
        data |= {"open": True, "review": package, "inbox": address and address + "/"}
        if address and target.person and _may_answer(engine, delivery, target.person):
            expires = delivery.now + _LINK_LASTS
            link = links.make_link(engine, address, target.person, notice.review, expires)
            data |= {"link": link, "link_expires": format_time(expires)}
            first = f"Answer as {inert(target.person)} (do not forward this): {link}"
        else:
            first = f"Answer at {address}/" if address else "To answer, run: rightofway inbox"
        lines = _describe(package, reviews.answerers(policy, members[0]))
    else:
        sides = [handoff.party(policy, ticket) for ticket in members]
        sides = sides if has_params else [_terms_only(side) for side in sides]
        data |= {"open": False, "requests": sides}
        first = f"Nobody answered it in time. Review {notice.review} is closed."
        lines = [f"{_wish(side)} It is now {side.status}." for side in sides[:_SIDES_SHOWN]]
    about = _short(members[0].request.filed_under or members[0].request.name)
    title = inert(f"{_TITLES[notice.occasion]}: {about}")
    lines = [first, *map(inert, lines)]
    event = {
        "type": f"review.{notice.occasion}",
        "timestamp": format_time(notice.at),
        "data": {**data, "title": title, "text": "\n".join(lines)},
    }
    return Message(delivery.id, event, title, lines)


def trial(target: Target, now: int) -> Message:
    title = "A test from rightofway"
    text = inert(f"Notices for {target.label} arrive here. There is nothing to answer.")
    data = {"for": target.person, "title": title, "text": text}
    event = {"type": "test", "timestamp": format_time(now), "data": data}
    return Message("msg_" + os.urandom(16).hex(), event, title, [text])


def _terms_only(side: Party) -> Party:
    terms = {name: value for name, value in side.request.items() if name in _TERMS}
    return msgspec.structs.replace(side, request=terms)


def _without_params(package: Handoff, member: Ticket) -> Handoff:
    # A review's own `fields` are a record's values, whatever they are called.
    disputed = {} if member.review and member.review.fields else package.fields
    return msgspec.structs.replace(
        package,
        requests=[_terms_only(side) for side in package.requests],
        fields={name: sides for name, sides in disputed.items() if name in _TERMS},
    )


def _may_answer(engine: Engine, delivery: Delivery, person: str) -> bool:
    caller = delivery.policy.identify(None, person)
    if caller is None or tokens.link_generation(engine, person) is None:
        return False
    return any(reviews.may_answer(delivery.policy, caller, ticket) for ticket in delivery.members)


def _wish(side: Party) -> str:
    request = side.request
    parts = [f"{side.amount} {side.currency} from {request.get('account')}"] if side.amount else []
    parts += [f"to {request['payee']}"] if "payee" in request else []
    parts += [f"{name} {_short(request[name])}" for name in _ASKED if name in request]
    return f"Request {_short(side.id)}: {', '.join([str(side.action), *parts])}."


def _describe(package: Handoff, answerers: str) -> list[str]:
    lines = [f"Question: {_short(package.question)}"]
    for side in package.requests[:_SIDES_SHOWN]:
        lines.append(_wish(side))
        if (reason := side.request.get("reason")) and reason != side.concern:
            lines.append(f"Its reason: {_short(reason)}")
        lines += [f"Its concern: {_short(side.concern)}"] if side.concern else []
        lines += [f"It also needs a review, since {_short(gate.reason)}." for gate in side.gates]
    if (more := len(package.requests) - _SIDES_SHOWN) > 0:
        lines.append(f"And {more} more, in the inbox.")
    lines += [
        f"Proposed: {_short(package.proposed.text) if package.proposed else 'nothing.'}",
        f"Deadline: {package.deadline or 'none'}. {_short(package.then)}",
    ]
    for name, sides in list(package.fields.items())[:_FIELDS_SHOWN]:
        values = " or ".join(map(to_json, list(sides.values())[:_SIDES_SHOWN]))
        lines.append(f"In dispute: {_short(name)} is {_short(values)}")
    rule = f"the rung {package.rung} tied" if package.rung else f"rule {package.rule}"
    return [*lines, f"Review {package.id} in {package.queue} ({rule}), for {answerers}."]
