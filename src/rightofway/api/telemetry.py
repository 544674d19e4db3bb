"""A span for each decision, through OpenTelemetry's API.

A program that traces has imported that API already, so this module never loads it for one that
does not. A span names no key, resource or message, since those are made of callers' parameters.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal

from rightofway._version import __version__
from rightofway.protocol.decisions import Decision
from rightofway.protocol.decoder import OPS

if TYPE_CHECKING:
    from opentelemetry.trace import Span

Kind = Literal["INTERNAL", "CLIENT", "SERVER"]

_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}")


def is_on() -> bool:
    """Whether this process has set a tracer provider, or the caller is inside a span."""
    if "opentelemetry.trace" not in sys.modules:
        return False
    from opentelemetry import trace

    has_provider = not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    return has_provider or trace.get_current_span().get_span_context().is_valid


class DecisionSpan:
    """The span of one request, until it is decided."""

    def __init__(self, span: Span) -> None:
        self._span = span

    @property
    def trace_id(self) -> str | None:
        context = self._span.get_span_context()
        return f"{context.trace_id:032x}" if context.is_valid else None

    def headers(self) -> dict[str, str]:
        """The W3C headers that make a server's span a child of this one. No baggage is sent."""
        from opentelemetry import trace
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        headers: dict[str, str] = {}
        TraceContextTextMapPropagator().inject(headers, trace.set_span_in_context(self._span))
        return headers

    def record(self, decision: Decision) -> None:
        """Notes the decision. A refusal is an answer, so only `error` marks the span as failed."""
        would = getattr(decision, "would", None)
        attributes = {
            "status": decision.status,
            "rule": decision.rule,
            "action": decision.action,
            "replayed": decision.replayed,
            "dry_run": decision.dry_run,
            "policy_version": decision.policy_version,
            "would.status": would and would.status,
            "would.rule": would and would.rule,
        }
        for name, value in attributes.items():
            if value is not None:
                self._span.set_attribute(f"rightofway.{name}", value)
        if decision.status == "error":
            self.fail(decision.rule)

    def fail(self, error_type: str) -> None:
        from opentelemetry.trace import StatusCode

        self._span.set_attribute("error.type", error_type)
        self._span.set_status(StatusCode.ERROR)


@contextmanager
def span(
    sent: object, kind: Kind, headers: Mapping[str, str] | None = None
) -> Iterator[DecisionSpan]:
    """Opens a request's span, under the one that `headers` name or else the current one."""
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    op = sent.get("op") if isinstance(sent, Mapping) else None
    name = op if isinstance(op, str) and op in OPS else "request"
    parent = None
    if headers is not None and "traceparent" in headers:
        parent = TraceContextTextMapPropagator().extract(headers)
    started = trace.get_tracer("rightofway", __version__).start_span(
        f"rightofway {name}", parent, trace.SpanKind[kind], {"rightofway.op": name}
    )
    opened = DecisionSpan(started)
    try:
        yield opened
    except BaseException as error:
        # An exception's text can hold a parameter, so only its type is kept.
        opened.fail(type(error).__name__)
        raise
    finally:
        started.end()


def trace_id_in(headers: Mapping[str, str]) -> str | None:
    """The trace that a call belongs to. A server logs it even if it makes no spans itself."""
    found = _TRACEPARENT.match(headers.get("traceparent", ""))
    return found[1] if found else None


def with_trace_id(sent: Any, trace_id: str | None) -> Any:
    """The request with its trace's id, unless it names one itself."""
    if trace_id is None or not isinstance(sent, Mapping) or sent.get("trace_id"):
        return sent
    return {**sent, "trace_id": trace_id}
