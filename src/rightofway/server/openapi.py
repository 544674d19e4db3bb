"""The OpenAPI document, made from the structs in `protocol`, so a new op appears by itself."""

from __future__ import annotations

from functools import cache, reduce
from operator import or_
from typing import Any

import msgspec

from rightofway import __version__
from rightofway.protocol.admin import CALL_HEADER, Token
from rightofway.protocol.base import Request
from rightofway.protocol.decisions import FullDecision
from rightofway.protocol.decoder import OPS
from rightofway.server import limits
from rightofway.values.json_values import to_json
from rightofway.values.times import Duration

Schema = dict[str, Any]

CALL_PATTERN = "^[A-Za-z0-9-]{16,64}$"
# Generated clients name their types after the schemas, so a renamed class keeps its schema name.
_PUBLISHED_NAMES = {"FullDecision": "Decision", "Instruction": "Standing"}
_FAILURES = {
    400: "Malformed.",
    401: "No token, or one that is unknown, expired or revoked.",
    403: "It names a caller or a channel that is not the token's.",
    404: "There is no such route.",
    408: "The body came too slowly.",
    413: "Too large.",
    422: "The key belongs to a different request.",
    429: "Too many requests from this token.",
    503: "The store cannot be used just now.",
}
_WAIT = {
    "name": "wait",
    "in": "query",
    "description": "How long to hold the reply while the request is pending or running, or has "
    "no place to run. "
    f"More than {limits.WAIT_SECONDS}s counts as that.",
    "schema": {"type": "string", "examples": ["30s"]},
}
_CALL = {
    "name": CALL_HEADER,
    "in": "header",
    "description": "A new random id for each call, repeated only when its reply was lost.",
    "schema": {"type": "string", "pattern": CALL_PATTERN},
}
_ID = {
    "name": "id",
    "in": "path",
    "required": True,
    "description": "NAME:KEY",
    "schema": {"type": "string", "minLength": 1},
}


def _own_type(kind: type) -> Schema:
    if kind is Duration:
        return {"type": ["string", "number"], "description": "Such as 90s, 15m or 7d, or seconds."}
    # This is how a `schema_hook` tells msgspec that a type is not one of its own.
    raise NotImplementedError


def _describable(shape: type[Request]) -> type:
    """Returns a twin of a request class, named for its op, with `Duration` defaults as text.

    msgspec cannot describe a default that is a `Duration`.
    """
    durations = [
        (field.name, field.type, str(field.default))
        for field in msgspec.structs.fields(shape)
        if isinstance(field.default, Duration)
    ]
    described = {"__doc__": shape.__doc__}
    name = shape.__name__.removesuffix("Request")
    return msgspec.defstruct(name, durations, bases=(shape,), kw_only=True, namespace=described)


def _adapt(schema: Schema) -> None:
    """Rewrites what msgspec describes in a way that would mislead a generator of clients."""
    if schema.get("format") == "decimal":
        schema["type"] = ["string", "number"]
    # Generators take an object with no word on its keys to be empty.
    if schema.get("type") == "object" and "properties" not in schema:
        schema.setdefault("additionalProperties", True)
    # Generators take a field with a default to be always there, so the default is only described.
    if (default := schema.pop("default", None)) not in (None, {}, []):
        said = f"The default is {to_json(default)}."
        schema["description"] = f"{schema.get('description', '')} {said}".lstrip()
    parts = [schema.get("items"), schema.get("additionalProperties")]
    parts += [*schema.get("anyOf", ()), *schema.get("prefixItems", ())]
    for part in (*parts, *schema.get("properties", {}).values()):
        if isinstance(part, dict):
            _adapt(part)


def _with_published_names(schemas: Schema) -> Schema:
    text = to_json(schemas)
    for name, published in _PUBLISHED_NAMES.items():
        text = text.replace(f'/schemas/{name}"', f'/schemas/{published}"')
    renamed = {}
    for name, schema in msgspec.json.decode(text).items():
        published = _PUBLISHED_NAMES.get(name, name)
        renamed[published] = {**schema, "title": published}
    return renamed


def _json(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _holding(name: str, schema: Schema) -> Schema:
    return {"type": "object", "required": [name], "properties": {name: schema}}


def _operation(name: str, summary: str, gives: Schema, *codes: int, **more: Any) -> Schema:
    responses = {"200": {"description": "The answer.", "content": gives}}
    for code in codes:
        responses[str(code)] = {"description": _FAILURES[code], "content": _json(_ref("Decision"))}
    security: list[Schema] = [{"token": []}] if 401 in codes else []
    heading = {"operationId": name, "summary": summary, "security": security}
    return {**heading, **more, "responses": responses}


def _paths() -> Schema:
    decision = _json(_ref("Decision"))
    many = {"type": "array", "minItems": 1, "maxItems": limits.BATCH_REQUESTS}
    requests = _holding("requests", {**many, "items": _ref("Request")})
    requests["additionalProperties"] = False
    submit = _operation(
        "submit",
        "Decide one request. A refusal by the policy is a 200.",
        decision,
        *(400, 401, 403, 408, 413, 422, 429, 503),
        parameters=[_WAIT, _CALL],
        requestBody={"required": True, "content": _json(_ref("Request"))},
    )
    status = _operation(
        "status",
        "Read a request's state, or wait for it to settle.",
        decision,
        *(400, 401, 404, 429, 503),
        parameters=[_ID, _WAIT],
    )
    batch = _operation(
        "batch",
        "Decide several requests in order. A malformed one gets an `error` in its place.",
        _json(_holding("decisions", {**many, "items": _ref("Decision")})),
        *(400, 401, 408, 413, 429, 503),
        parameters=[_CALL],
        requestBody={"required": True, "content": _json(requests)},
    )
    whoami = _operation("whoami", "Describe the token.", _json(_ref("Token")), 401, 429, 503)
    healthy = _json(_holding("status", {"const": "ok"}))
    text = {"text/plain": {"schema": {"type": "string"}}}
    return {
        "/v1/requests": {"post": submit},
        "/v1/requests/{id}": {"get": status},
        "/v1/batch": {"post": batch},
        "/v1/whoami": {"get": whoami},
        "/health": {"get": _operation("health", "Check that the store answers.", healthy, 503)},
        "/metrics": {"get": _operation("metrics", "Read the Prometheus metrics.", text)},
    }


@cache
def document() -> Schema:
    (request, *_), schemas = msgspec.json.schema_components(
        [reduce(or_, map(_describable, OPS.values())), FullDecision, Token],
        schema_hook=_own_type,
        ref_template="#/components/schemas/{name}",
    )
    for schema in schemas.values():
        _adapt(schema)
    schemas = _with_published_names(schemas)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "rightofway",
            "version": __version__,
            "description": "The token names the caller, so leave `agent` and `person` out.",
        },
        "paths": _paths(),
        "components": {
            "schemas": {**schemas, "Request": request},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
