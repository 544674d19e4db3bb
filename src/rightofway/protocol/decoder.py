"""Turns what a caller sent into a checked request, or says what is wrong with it."""

from __future__ import annotations

import re
from typing import Any, get_args

import msgspec

from rightofway.protocol.accounts import BalanceRequest, DepositRequest
from rightofway.protocol.acts import (
    ActRequest,
    AssignRequest,
    BeginRequest,
    DeferRequest,
    FinishRequest,
    ProposeRequest,
    RenewRequest,
    ReverseRequest,
)
from rightofway.protocol.admin import EraseRequest, ReviewedRequest
from rightofway.protocol.base import Request
from rightofway.protocol.bookings import BookingsRequest, BookRequest, ExportRequest, ImportRequest
from rightofway.protocol.claims import ClaimRequest, ClaimsRequest, ReleaseRequest, WorkRequest
from rightofway.protocol.ledger import AmendRequest, RecordRequest, StatementRequest
from rightofway.protocol.memory import RecallRequest, RememberRequest
from rightofway.protocol.records import GetRequest, SyncRequest, UpdateRequest
from rightofway.protocol.reviews import (
    ApproveRequest,
    CalibrateRequest,
    CancelRequest,
    CorrectRequest,
    HistoryRequest,
    InboxRequest,
    InstructRequest,
    RecommendRequest,
    RejectRequest,
    StatusRequest,
)
from rightofway.values.amounts import parse_amount
from rightofway.values.errors import InvalidValueError
from rightofway.values.json_values import decode_other, to_json_value
from rightofway.values.secrets import conceal_request
from rightofway.values.text import quote, suggest
from rightofway.values.times import check_datetimes

AnyRequest = (
    ActRequest
    | DeferRequest
    | ProposeRequest
    | BeginRequest
    | RenewRequest
    | FinishRequest
    | ReverseRequest
    | AssignRequest
    | BalanceRequest
    | DepositRequest
    | RecordRequest
    | AmendRequest
    | StatementRequest
    | ClaimRequest
    | ReleaseRequest
    | ClaimsRequest
    | BookRequest
    | BookingsRequest
    | ImportRequest
    | ExportRequest
    | GetRequest
    | UpdateRequest
    | SyncRequest
    | RememberRequest
    | RecallRequest
    | StatusRequest
    | CancelRequest
    | ApproveRequest
    | RejectRequest
    | RecommendRequest
    | InboxRequest
    | HistoryRequest
    | InstructRequest
    | CorrectRequest
    | CalibrateRequest
    | EraseRequest
    | ReviewedRequest
    | WorkRequest
)
OPS: dict[str, type[Request]] = {shape.op: shape for shape in get_args(AnyRequest)}

_TYPE_NAMES = {
    "str": "text",
    "int": "a whole number",
    "bool": "true or false",
    "decimal": "a number",
    "array": "a list",
    "object": "a mapping",
}


def decode_request(sent: object) -> Request:
    """Raises `InvalidValueError`, naming the field and the cure."""
    check_datetimes(sent)
    fields = conceal_request(sent)
    if not isinstance(fields, dict):
        raise InvalidValueError('A request is a JSON object, such as {"op": "inbox", ...}.')
    op = fields.get("op")
    shape = OPS.get(op) if isinstance(op, str) else None
    if shape is None:
        fault = "A request needs an `op`." if op is None else f"{quote(op)} is not an op."
        raise InvalidValueError(f"{fault} {suggest(str(op or ''), OPS)}")
    for name in ("amount", "total"):
        if fields.get(name) is not None:
            fields[name] = parse_amount(fields[name])
    request = _convert(fields, shape)
    request.check()
    return request


def _convert(fields: dict[str, Any], shape: type[Request]) -> Request:
    try:
        return msgspec.convert(fields, shape, dec_hook=decode_other)
    except msgspec.ValidationError as error:
        fraction = re.fullmatch(r"Expected `int[^`]*`, got `decimal` - at `\$\.(.+)`", str(error))
        if fraction is None:
            raise InvalidValueError(_explain(str(error), shape, fields)) from None
    _make_whole(fields, fraction[1])
    return _convert(fields, shape)


def _make_whole(fields: dict[str, Any], path: str) -> None:
    """Data frames and some models write 3 as 3.0, which JSON Schema counts as an integer."""
    *parents, name = path.split(".")
    for parent in parents:
        fields = fields[parent]
    number = fields[name]
    if number != int(number):
        raise InvalidValueError(f"`{path}` must be a whole number, not {number}.")
    fields[name] = to_json_value(int(number))


def _explain(error: str, shape: type[Request], fields: dict[str, Any]) -> str:
    fault, _, place = error.partition(" - at `$.")
    field = place.rstrip("`")
    known = shape.__struct_encode_fields__
    unknown = next((name for name in fields if name != "op" and name not in known), None)
    if unknown in ("at", "after"):
        return f"`{unknown}` sets the clock, which only a simulation may do. Remove it."
    if unknown is not None:
        return f"`{shape.op}` has no field {quote(unknown)}. {suggest(unknown, known)}"
    if missing := re.fullmatch(r"Object missing required field (`\w+`)", fault):
        return f"`{field or shape.op}` needs {missing[1]}."
    if wrong := re.fullmatch(r"Expected `(\w+)[^`]*`, got `(\w+)`", fault):
        wanted, got = (_TYPE_NAMES.get(name, name) for name in wrong.groups())
        return f"`{field}` must be {wanted}, not {got}."
    if fault.startswith("Invalid enum value") and field in known:
        hint = {item.encode_name: item.type for item in msgspec.structs.fields(shape)}[field]
        members = (each for member in get_args(hint) for each in get_args(member) or (member,))
        choices = [choice for choice in members if isinstance(choice, str)]
        return f"`{field}` cannot be {quote(fields[field])}. {suggest(str(fields[field]), choices)}"
    return f"`{field}`: {fault[:200].rstrip('.')}."
