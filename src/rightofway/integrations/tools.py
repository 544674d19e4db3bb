"""What every door for tool calls shares: a call as an act, and a refusal as text for a model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from string import Formatter
from typing import Any, NamedTuple

from rightofway.api.attempts import Failures, as_tuple, check_failures
from rightofway.api.guard import Effect, perform
from rightofway.api.plans import Plan
from rightofway.api.refusals import Denied, InvalidRequest
from rightofway.api.sending import Amount, Sender, parts_of
from rightofway.api.waiting import Span
from rightofway.protocol.decisions import Decision, answer, invalid
from rightofway.values import names
from rightofway.values.errors import InvalidValueError
from rightofway.values.plain import canonical, digest, is_number, plain
from rightofway.values.spelling import listing, printable, quote

Arguments = Mapping[str, Any]
# Text with `{argument}` or `{argument.field}` in it, or a function of the arguments as one mapping.
Template = str | Callable[[Arguments], Any]

_TEMPLATED = (
    *("resource", "account", "amount", "currency", "payee"),
    *("key", "reason", "params", "observation"),
)
_SHOWN_ID_CHARS = 64


class ToolCall(NamedTuple):
    """`id` is the provider's. Some reuse ids, so `scope` says where this one is unique."""

    name: str
    arguments: Arguments
    id: str | None = None
    scope: str = ""

    @property
    def key(self) -> str:
        """The same for each re-run of this call. With no id, the arguments stand in for one."""
        parts = [self.scope, self.name, self.id or plain(self.arguments)]
        shown = printable(self.id or self.name)[:_SHOWN_ID_CHARS].strip()
        return f"{shown}.{digest(parts)[:24]}"


@dataclass(frozen=True)
class Action:
    """The act that a tool's calls are. `action` defaults to the tool's name.

    The fields are those of `Agent.action`, but a function is given the arguments as one mapping.
    `key` defaults to the tool call's id, and `params` to the arguments.
    """

    action: str | None = None
    _: KW_ONLY
    resource: Template | None = None
    account: Template | None = None
    amount: Template | Amount | None = None
    currency: Template | None = None
    payee: Template | None = None
    key: Template | None = None
    reason: Template | None = None
    params: Arguments | Callable[[Arguments], Arguments] | None = None
    observation: Callable[[Arguments], Arguments] | None = None
    fails_on: Failures = ()
    reconcile: Callable[[Arguments], Any] | None = None
    ttl: Span | None = None
    urgent: bool = False
    wait: Span | None = None

    def __post_init__(self) -> None:
        if self.resource is None and self.account is None:
            raise InvalidValueError("It needs a `resource`, such as 'order:{order_id}'.")
        if (self.account is None) != (self.amount is None):
            raise InvalidValueError("A payment needs both `account` and `amount`.")
        check_failures(self.fails_on)
        for name in _TEMPLATED:
            if isinstance(template := getattr(self, name), str):
                _pieces(template)

    def fields(self, call: ToolCall) -> dict[str, Any]:
        """The fields of the act. Raises `InvalidRequest` if the arguments do not make one."""
        try:
            if not isinstance(call.arguments, Mapping):
                raise InvalidValueError("The arguments must be a JSON object.")
            fields = {"params": plain(call.arguments), "key": call.key}
            for name in _TEMPLATED:
                template = getattr(self, name)
                if isinstance(template, str):
                    fields[name] = _fill(template, plain(call.arguments))
                elif callable(template):
                    fields[name] = _compute(name, template, call.arguments)
                elif template is not None:
                    fields[name] = template
        except InvalidValueError as error:
            raise InvalidRequest(invalid(str(error))) from error
        action = self.action or call.name
        return {**fields, "action": action, "ttl": self.ttl, "urgent": self.urgent or None}


@functools.lru_cache(maxsize=1024)
def _pieces(template: str) -> list[tuple[str, str | None]]:
    try:
        parsed = list(Formatter().parse(template))
    except ValueError:
        parsed = [("", "", None, None)]
    if any(path == "" or "[" in (path or "") or spec or cast for _, path, spec, cast in parsed):
        raise InvalidValueError(
            f"{quote(template)} is not a template. Write {{argument}} or {{argument.field}}, "
            "and {{ for a brace."
        )
    return [(text, path) for text, path, _, _ in parsed]


def _fill(template: str, arguments: Arguments) -> str:
    return "".join(
        text if path is None else text + _spell(path, arguments) for text, path in _pieces(template)
    )


def _spell(path: str, arguments: Arguments) -> str:
    """One spelling for a value, so that 42 and 42.0 cannot pass for two resources."""
    value: Any = arguments
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    if is_number(value):
        return canonical(value)
    if not isinstance(value, str) or not value.strip():
        raise InvalidValueError(f"The argument `{path}` must be given, as text or a number.")
    if value != value.strip():
        raise InvalidValueError(f"The argument `{path}` has a space at one end. Remove it.")
    return value


def _compute(name: str, function: Callable[[Arguments], Any], arguments: Arguments) -> Any:
    try:
        return function(arguments)
    except InvalidValueError:
        raise
    except (LookupError, TypeError, ValueError, ArithmeticError) as error:
        # Only the type: the text is the application's, and this goes to a model.
        raise InvalidValueError(
            f"The {name} cannot be worked out from these arguments ({type(error).__name__})."
        ) from error


class ToolGuard:
    """An agent and its tools: a name or a glob -> an `Action`, or None to run it unguarded.

    A tool that is not listed is refused, so that a new or misspelt one is never left unguarded.
    """

    def __init__(self, agent: Sender[Any], tools: Mapping[str, Action | None]) -> None:
        if "agent" not in agent.caller:
            raise InvalidValueError("A model may not act as a person. Pass `row.agent(NAME)`.")
        for name, action in tools.items():
            if not isinstance(action, Action | None):
                raise TypeError(f"The tool {quote(name)} needs an `Action`, or None.")
        self.transport, self.identity = parts_of(agent)
        self._tools = dict(tools)

    def action_for(self, name: str) -> Action | None:
        """By the exact name, else the first glob that matches. Raises `Denied` if none does."""
        listed = name if name in self._tools else names.first_match(name, self._tools)
        if listed is None:
            message = f"The tool {quote(name)} is not among those that this agent may call."
            cure = "Ask the developer to list it, with an action or as unguarded."
            raise Denied(answer("denied", "out_of_scope", message, cure))
        return self._tools[listed]

    def request(self, action: Action, call: ToolCall) -> dict[str, Any]:
        """The act, not yet begun. The caller and the channel come only from the handle."""
        return self.identity.request("act", **action.fields(call))

    def perform(
        self,
        action: Action,
        call: ToolCall,
        tool: Callable[[], Any],
        also_fails_on: Failures = (),
        revive: Callable[[Any], Any] = lambda stored: stored,
    ) -> Plan[Any]:
        """What `tool` returns, now or as stored JSON from an earlier run. Raises `Refused`."""
        request = {**self.request(action, call), "begin": True}
        reconcile = action.reconcile and functools.partial(action.reconcile, call.arguments)
        failures = (*as_tuple(action.fails_on), *as_tuple(also_fails_on))
        effect = Effect(tool, failures, reconcile, revive)
        return (yield from perform(self.transport, request, effect, action.wait))


_LEAVE_IT = "Do not try it again or another way. Tell the user."
_LATER = "Do other work, then call it again if it is still needed."
_WAIT = "Do not try another way. Tell the user that it is waiting."
# A decision's own `next` speaks of keys and requests, which a model that calls tools cannot send.
_ADVICE = {
    "already_done": "Do not try it again. Tell the user that this has already been done.",
    "duplicate": "Leave it to that agent.",
    "in_progress": _LATER,
    "reserve_held": _LATER,
    "insufficient_funds": "Tell the user that the account needs more money.",
    "key_reused": "This job was already asked for with other arguments. Tell the user.",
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
    by_rule = _ADVICE.get(decision.rule) if status in ("lost", "denied", "error") else None
    sentences.append(by_rule or _ADVICE.get(status) or decision.next)
    return printable(" ".join(sentences))
