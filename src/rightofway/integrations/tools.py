"""What every door for tool calls shares: a call as an act, and a refusal as text for a model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, TypeVar

from rightofway.api import templates
from rightofway.api.attempts import Failures, as_tuple, check_failures
from rightofway.api.guard import Effect, perform
from rightofway.api.plans import Plan, Span
from rightofway.api.refusals import Denied, InvalidRequest, Lost, Refused
from rightofway.api.requests import Amount, BaseHandle, parts_of
from rightofway.api.waits import try_dry
from rightofway.integrations import jobs
from rightofway.protocol.acts import REVERSED
from rightofway.protocol.decisions import Decision, answer, invalid
from rightofway.values import names, secrets
from rightofway.values.amounts import parse_amount
from rightofway.values.arguments import comparable
from rightofway.values.errors import InvalidValueError, StoreError
from rightofway.values.json_values import digest, to_json_value
from rightofway.values.levels import Level
from rightofway.values.text import listing, printable, quote

Result = TypeVar("Result")
Arguments = Mapping[str, Any]
# Text with `{argument}` or `{argument.field}` in it, or a function of the arguments as one mapping.
Template = str | Callable[[Arguments], Any]

# Among the `params` that a function gives, it stands for the arguments that were left out.
ALL_ARGUMENTS = "all_arguments"
_TEMPLATED = (
    *("resource", "account", "amount", "currency", "payee", "total"),
    *("key", "reason", "params", "observation"),
)
_SHOWN_ID_CHARS = 64
_HOW_TO_REPEAT = (
    "Tell the user. To do it again on purpose, they can ask in a new conversation, or the "
    "developer can mark this tool `repeatable`."
)
_HOW_TO_REPEAT_NAMED = (
    "Tell the user. To do it again on purpose, the call needs arguments that give it a new `key`."
)


class ToolCall(NamedTuple):
    name: str
    arguments: Arguments
    # The provider's. Some reuse ids, so `scope` names the message in which this one was made.
    id: str | None = None
    scope: str = ""
    # Equal calls within it are one job.
    conversation: str = ""
    # The arguments before a door normalised them, if it did.
    as_sent: Arguments | None = None
    # The arguments that name the job, if not all do. A difference in the rest is `key_reused`.
    essence: Arguments | None = None
    # Tells apart calls that share both an id and a message.
    place: str | None = None
    # The calls of this tool that the transcript shows before it.
    earlier: Sequence[ToolCall] = ()

    @property
    def origin(self) -> str | None:
        """A name that each re-run of this call shares. Release 0.1 used it as the key."""
        if not self.id:
            return None
        return f"{_shown(self.id)}.{digest([self.scope, self.name, self.id])[:24]}"


def _shown(name: str) -> str:
    return printable(name)[:_SHOWN_ID_CHARS].strip()


@dataclass(frozen=True)
class Action:
    """The act that a tool's calls are. `action` defaults to the tool's name.

    The fields are those of `Agent.action`, but a function is given the arguments as one mapping.
    `params` defaults to the arguments. With no `key`, equal calls in one conversation are one job,
    unless the tool is `repeatable`. `hide` names arguments to treat as secrets.
    """

    action: str | None = None
    _: KW_ONLY
    resource: Template | None = None
    account: Template | None = None
    amount: Template | Amount | None = None
    currency: Template | None = None
    payee: Template | None = None
    total: Template | Amount | None = None
    key: Template | None = None
    reason: Template | None = None
    params: Arguments | Callable[[Arguments], Arguments] | None = None
    observation: Callable[[Arguments], Arguments] | None = None
    hide: Collection[str] = ()
    repeatable: bool = False
    fails_on: Failures = ()
    reconcile: Callable[[Arguments], Any] | None = None
    ttl: Span | None = None
    urgent: bool | Level = False
    wait: Span | None = None

    def __post_init__(self) -> None:
        if self.resource is None and self.account is None:
            raise InvalidValueError("It needs a `resource`, such as 'order:{order_id}'.")
        if (self.account is None) != (self.amount is None):
            raise InvalidValueError("A payment needs both `account` and `amount`.")
        if self.repeatable and self.key is not None:
            raise InvalidValueError(
                "A `key` says which calls are one job, and `repeatable` that none are. Keep one."
            )
        if isinstance(self.hide, str):
            raise InvalidValueError(f"`hide` is a list of names, as in [{self.hide!r}].")
        check_failures(self.fails_on)
        self._templates()

    def _templates(self) -> dict[str, templates.Template]:
        given = {name: getattr(self, name) for name in _TEMPLATED}
        return {name: _parse(name, text) for name, text in given.items() if isinstance(text, str)}

    def fields(self, call: ToolCall) -> dict[str, Any]:
        """The fields of the act. Raises `InvalidRequest` if the arguments do not make one."""
        try:
            if not isinstance(call.arguments, Mapping):
                raise InvalidValueError("The arguments must be a JSON object.")
            fields = self._fill(call, call.arguments)
            if self.key is None:
                self._name_job(call, fields)
            elif isinstance(self.key, str):
                spelt = self._with_amount_as_number(call.arguments, fields.get("amount"))
                fields["key"] = _parse("key", self.key).fill(spelt, strict=True)
        except InvalidValueError as error:
            raise InvalidRequest(invalid(str(error))) from error
        return fields

    def released_fields(self, call: ToolCall) -> dict[str, Any]:
        """The fields as release 0.1 made them, whose templates read the arguments as JSON."""
        sent = call._replace(arguments=call.arguments if call.as_sent is None else call.as_sent)
        as_json = to_json_value(sent.arguments, on_secret=lambda secret: secrets.HIDDEN)
        return {"key": call.origin, **self._fill(sent, as_json)}

    def _fill(self, call: ToolCall, for_templates: Arguments) -> dict[str, Any]:
        fields: dict[str, Any] = {"action": self.action or call.name, "params": call.arguments}
        parsed = self._templates()
        for name in _TEMPLATED:
            source = getattr(self, name)
            if name in parsed:
                fields[name] = parsed[name].fill(for_templates, strict=True, hide=self.hide)
            elif callable(source):
                fields[name] = _compute(name, source, call.arguments)
            elif source is not None:
                fields[name] = source
        if not isinstance(fields["params"], Mapping | None):
            raise InvalidValueError("`params` must be a mapping.")
        fields["params"] = self._conceal(fields["params"] or {})
        return {**fields, "ttl": self.ttl, "urgent": self.urgent or None, "origin": call.origin}

    def _with_amount_as_number(self, arguments: Arguments, amount: Any) -> Arguments:
        """Gives the amount one form, so that "400" and "400.00" make the same key."""
        roots = _parse("amount", self.amount).roots if isinstance(self.amount, str) else []
        numbers = {name: parse_amount(amount) for name in roots if arguments[name] == amount}
        return {**arguments, **numbers}

    def _conceal(self, arguments: Arguments) -> Any:
        parsed = self._templates()
        used = [name for field in parsed if field != "reason" for name in parsed[field].names]
        return secrets.conceal(arguments, hide=self.hide, used=used)

    def _name_job(self, call: ToolCall, fields: dict[str, Any]) -> None:
        """Makes the key only from what the log shows anyway, since the key is logged."""
        amount, payee = fields.get("amount"), fields.get("payee")
        normalise = functools.partial(
            comparable,
            amount=None if amount is None else parse_amount(amount),
            payee=payee if isinstance(payee, str) else None,
        )
        given = call.arguments if call.essence is None else call.essence
        arguments = shown = normalise(self._conceal(given))
        if self.params is not None:
            params = normalise(fields["params"])
            shown = {name: item for name, item in arguments.items() if params.get(name) == item}
            if len(shown) < len(arguments):
                fields["params"] |= secrets.conceal(
                    {ALL_ARGUMENTS: arguments}, hide=[ALL_ARGUMENTS]
                )
        is_own_job = self.repeatable and call.id
        among = [call.origin, call.place] if is_own_job else call.conversation or call.scope
        about = to_json_value([fields.get(name) for name in ("action", "resource", "account")])
        job = digest([among, call.name, about, secrets.blank(shown)])
        fields["key"] = f"{_shown(call.name)}.{job[:24]}"


@functools.lru_cache(maxsize=1024)
def _parse(field: str, text: str) -> templates.Template:
    return templates.Template(field, text)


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

    def __init__(
        self, agent: BaseHandle, tools: Mapping[str, Action | None], *, key_prefix: str = ""
    ) -> None:
        if "agent" not in agent.caller:
            raise InvalidValueError("A model may not act as a person. Pass `row.agent(NAME)`.")
        for name, action in tools.items():
            if not isinstance(action, Action | None):
                raise TypeError(f"The tool {quote(name)} needs an `Action`, or None.")
        self.transport, self.identity = parts_of(agent)
        self._tools, self._key_prefix = dict(tools), key_prefix

    def action_for(self, name: str) -> Action | None:
        """A tool's action, by exact name or else the first glob. Raises `Denied` if none fits."""
        listed = name if name in self._tools else names.first_match(name, self._tools)
        if listed is None:
            message = f"The tool {quote(name)} is not among those that this agent may call."
            cure = "Ask the developer to list it, with an action or as unguarded."
            raise Denied(answer("denied", "out_of_scope", message, cure))
        return self._tools[listed]

    def request(self, action: Action, call: ToolCall) -> dict[str, Any]:
        """The act, not yet begun. The caller and the channel come only from the handle."""
        return self._sign(action, call, action.fields(call))

    def _sign(self, action: Action, call: ToolCall, fields: dict[str, Any]) -> dict[str, Any]:
        if isinstance(key := fields["key"], str):
            # With no id, a conversation is a label that the caller gave in order to repeat a job.
            if action.key is not None and call.conversation and not call.id:
                key += f".{digest(call.conversation)[:12]}"
            fields["key"] = self._key_prefix + key
        return self.identity.request("act", **fields)

    def perform(
        self,
        action: Action,
        call: ToolCall,
        tool: Callable[[], Any],
        also_fails_on: Failures = (),
        revive: Callable[[Any], Any] = lambda stored: stored,
        *,
        released: Arguments | None = None,
        how_to_repeat: str | None = None,
    ) -> Plan[Any]:
        """What `tool` returns, now or as stored JSON from an earlier run. Raises `Refused`.

        `released` holds the fields that the door itself gave this call in release 0.1.
        """
        attempt = functools.partial(self._run, action, call, tool, also_fails_on, revive)
        return self._pursue(action, call, attempt, released, how_to_repeat)

    def _run(
        self,
        action: Action,
        call: ToolCall,
        tool: Callable[[], Any],
        also_fails_on: Failures,
        revive: Callable[[Any], Any] | None,
        found: jobs.Found,
    ) -> Plan[Any]:
        reconcile = action.reconcile and functools.partial(action.reconcile, call.arguments)
        failures = (*as_tuple(action.fails_on), *as_tuple(also_fails_on))
        effect = Effect(tool, failures, reconcile, revive)
        return perform(self.transport, {**found.request, "begin": True}, effect, action.wait)

    def _pursue(
        self,
        action: Action,
        call: ToolCall,
        attempt: Callable[[jobs.Found], Plan[Result]],
        released: Arguments | None = None,
        how_to_repeat: str | None = None,
    ) -> Plan[Result]:
        """Finds the call's request and attempts it, unless it is done and no longer stands."""
        job = self._job(action, call, released or {})
        cure = how_to_repeat or (_HOW_TO_REPEAT_NAMED if job.is_named else _HOW_TO_REPEAT)
        taken = set()
        while True:
            found = yield from _find(job, cure)
            try:
                return (yield from attempt(found))
            except Refused as refused:
                # A call that differs only in a secret may have taken the key meanwhile.
                decision = refused.decision
                is_taken = (decision.rule, decision.id) == ("key_reused", found.id)
                if not is_taken or found.state is not None or found.id in taken:
                    raise
                taken.add(found.id)

    def _job(self, action: Action, call: ToolCall, released: Arguments) -> jobs.ToolJob:
        request = self.request(action, call)
        if not isinstance(request.get("key"), str):
            raise InvalidRequest(invalid("The `key` must be text."))
        former = request
        # What cannot be spelt in the released way was never sent in it.
        with suppress(InvalidValueError):
            former = {**self._sign(action, call, action.released_fields(call)), **released}
        origins = []
        for each in () if action.repeatable or action.key is not None else call.earlier:
            with suppress(Refused):
                as_now = call._replace(arguments=each.arguments)
                if each.id and self.request(action, as_now)["key"] == request["key"]:
                    origins.append(f"{_shown(each.id)}.")
        return jobs.ToolJob(
            request,
            former,
            is_named=action.key is not None,
            secret_fields={
                f"params.{name}"
                for name, item in comparable(request["params"]).items()
                if secrets.holds_hidden(item)
            },
            shares_id=call.place is not None,
            earlier_origins=tuple(origins),
        )


def _find(job: jobs.ToolJob, cure: str) -> Plan[jobs.Found]:
    """The job's request. Nothing that the look-up meets may stop a call that is observed."""
    found = jobs.Found(job.request)
    try:
        found = yield from jobs.find(job)
        _check_still_stands(found, cure)
    except (Refused, StoreError):
        if not (yield from try_dry(found.request)).observed:
            raise
    return found


def _check_still_stands(found: jobs.Found, cure: str) -> None:
    """Refuses to replay a result that no longer holds, since it would mislead the model."""
    state = found.state
    if state is None or state.status != "done":
        return
    if state.rule == REVERSED:
        rule, since = REVERSED, "that payment was then reversed"
    elif state.superseded_by is not None and not found.is_rerun:
        rule, since = "superseded", f"{state.superseded_by} has acted on {state.resource} since"
    else:
        return
    message = f"An identical call was carried out earlier ({state.id}), but {since}."
    raise Lost(answer("lost", rule, message, cure, id=state.id, resource=state.resource))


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
