"""A tool call, and the `Action` that says which act it is."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

from rightofway.api import templates
from rightofway.api.attempts import Failures, check_failures
from rightofway.api.plans import Span
from rightofway.api.refusals import InvalidRequest
from rightofway.api.requests import Amount
from rightofway.integrations.schemas import names_in, shape_of
from rightofway.protocol.decisions import invalid
from rightofway.values import secrets
from rightofway.values.amounts import parse_amount
from rightofway.values.arguments import comparable
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import digest, to_json_value
from rightofway.values.levels import Level
from rightofway.values.text import listing, printable, quote, suggest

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


class MisfitError(TypeError):
    """An `Action` names what its tool does not have. That is for the developer to mend."""


class ToolCall(NamedTuple):
    name: str
    arguments: Arguments
    # The provider's. Some reuse ids, so `scope` names the message in which this one was made.
    id: str | None = None
    scope: str = ""
    # Equal calls within it are one job.
    conversation: str = ""
    # The JSON Schema of `arguments`, if the door has one.
    schema: Mapping[str, Any] = {}
    # The arguments with the defaults that factories made, if `arguments` has None for them.
    for_templates: Arguments | None = None
    # The arguments as release 0.1 read them, if it read them otherwise.
    former: Arguments | None = None
    # An MCP call's arguments in each way that a client is likely to have written them before.
    spellings: Sequence[Arguments] = ()
    # The arguments that name the job, if not all do. A difference in the rest is `key_reused`.
    essence: Arguments | None = None
    # Tells apart calls that share both an id and a message.
    place: str | None = None
    # The calls of this tool that the transcript shows before it.
    earlier: Sequence[ToolCall] = ()
    # With no id, a label that the caller keeps on a retry. It is no part of the job.
    label: str = ""

    @property
    def filled(self) -> Arguments:
        return self.arguments if self.for_templates is None else self.for_templates

    @property
    def origin(self) -> str | None:
        """A name that each re-run of this call shares. Release 0.1 used it as the key."""
        if not self.id:
            return None
        return f"{in_key(self.id)}.{digest([self.scope, self.name, self.id])[:24]}"


def in_key(name: str) -> str:
    """A tool's name or a call's id, as a key begins with it."""
    return printable(name)[:_SHOWN_ID_CHARS].strip()


@dataclass(frozen=True)
class Action:
    """The act that a tool's calls are. `action` defaults to the tool's name.

    The fields are those of `Agent.action`, but a function is given the arguments as one mapping.
    `params` defaults to the arguments. With no `key`, equal calls in one conversation are one job,
    unless the tool is `repeatable`. `hide` names further secrets, at any depth.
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
        # Reading them refuses a broken one at once.
        _ = self._templates

    @functools.cached_property
    def _templates(self) -> dict[str, templates.Template]:
        given = {name: getattr(self, name) for name in _TEMPLATED}
        return {name: _parse(name, text) for name, text in given.items() if isinstance(text, str)}

    def check_hide(self, call: ToolCall) -> None:
        """Raises `MisfitError` for a name in `hide` that the tool cannot have."""
        for name in self.hide:
            if name not in call.arguments and name not in (known := names_in(call.schema)).listed:
                fault = (
                    f"`hide` has {quote(name)}, which the tool {quote(call.name)} does not list."
                )
                if not known.may_be_more:
                    raise MisfitError(f"{fault} {suggest(name, known.listed)}")
                templates.warn_once(f"{fault} It is hidden only where a call has that very name.")

    def fields(self, call: ToolCall) -> dict[str, Any]:
        """The fields of the act. Raises `InvalidRequest` if the arguments do not make one.

        Raises `MisfitError` if no arguments of this tool could.
        """
        try:
            if not isinstance(call.arguments, Mapping):
                raise InvalidValueError("The arguments must be a JSON object.")
            fields = self.fill(call, call.filled)
            if self.key is None:
                self._name_job(call, fields)
            elif isinstance(self.key, str):
                spelt = self._with_amount_as_number(call.filled, fields.get("amount"))
                fields["key"] = _parse("key", self.key).fill(spelt, strict=True)
        except InvalidValueError as error:
            if isinstance(error, templates.MissingArgumentError):
                self._check_could_be_given(call, error)
            raise InvalidRequest(invalid(str(error))) from error
        return fields

    def _check_could_be_given(self, call: ToolCall, error: templates.MissingArgumentError) -> None:
        *outer, missing = error.steps
        shape = shape_of(call.schema)
        for step in outer:
            shape = shape.field(step) if isinstance(step, str) else shape.items()[: step + 1][-1]
        if isinstance(missing, int) or missing in shape.names or shape.is_open:
            return
        owner = f"Its argument `{'.'.join(map(str, outer))}`" if outer else "It"
        has = f"has {listing(f'`{each}`' for each in shape.names)}" if shape.names else "has none"
        raise MisfitError(
            f"The `{error.field}` of the tool {quote(call.name)} is "
            f"{quote(getattr(self, error.field))}, but the tool has no "
            f"{'field' if outer else 'argument'} {quote(missing)}. {owner} {has}."
        ) from None

    def fill(self, call: ToolCall, for_templates: Arguments) -> dict[str, Any]:
        """The fields, with no default `key`. Raises `InvalidValueError`."""
        fields: dict[str, Any] = {"action": self.action or call.name, "params": call.arguments}
        parsed, hide = self._templates, self._hidden(call)
        for name in _TEMPLATED:
            source = getattr(self, name)
            if name in parsed:
                fields[name] = parsed[name].fill(for_templates, strict=True, hide=hide)
            elif callable(source):
                # A retry must have the same `params`, whatever its factories make.
                given = call.arguments if name == "params" else call.filled
                fields[name] = _compute(name, source, given)
            elif source is not None:
                fields[name] = source
        if not isinstance(fields["params"], Mapping | None):
            raise InvalidValueError("`params` must be a mapping.")
        fields["params"] = self._conceal(fields["params"] or {}, hide)
        return {**fields, "ttl": self.ttl, "urgent": self.urgent or None, "origin": call.origin}

    def _hidden(self, call: ToolCall) -> Collection[str]:
        return names_in(call.schema).passwords.union(self.hide)

    def _with_amount_as_number(self, arguments: Arguments, amount: Any) -> Arguments:
        """Gives the amount one form, so that "400" and "400.00" make the same key."""
        roots = _parse("amount", self.amount).roots if isinstance(self.amount, str) else []
        numbers = {name: parse_amount(amount) for name in roots if arguments[name] == amount}
        return {**arguments, **numbers}

    @functools.cached_property
    def _used_names(self) -> list[str]:
        parsed = self._templates
        return [name for field in parsed if field != "reason" for name in parsed[field].names]

    def _conceal(self, arguments: Arguments, hide: Collection[str]) -> Any:
        return secrets.conceal(arguments, hide=hide, used=self._used_names)

    def _name_job(self, call: ToolCall, fields: dict[str, Any]) -> None:
        """Makes the key only from what the log shows anyway, since the key is logged."""
        amount, payee = fields.get("amount"), fields.get("payee")
        normalise = functools.partial(
            comparable,
            amount=None if amount is None else parse_amount(amount),
            payee=payee if isinstance(payee, str) else None,
        )
        concealed = fields["params"]
        if self.params is not None or call.essence is not None:
            given = call.arguments if call.essence is None else call.essence
            concealed = self._conceal(given, self._hidden(call))
        arguments = shown = normalise(concealed)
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
        fields["key"] = f"{in_key(call.name)}.{job[:24]}"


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
