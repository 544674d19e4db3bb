"""Spans and trace ids, with OpenTelemetry's real SDK."""

import asyncio
import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from support.serving import POLICY, Served, one_backend, payment

pytestmark = one_backend
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # A provider can be set only once in a process, and other tests must run with none.
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)
    return exporter.get_finished_spans


def job():
    return trace.get_tracer("test").start_as_current_span("job")


@pytest.mark.parametrize("is_async", [False, True])
def test_each_decision_is_a_span_under_the_callers_with_no_parameter(open_row, spans, is_async):
    row = open_row(POLICY)

    def void(invoice, memo):
        return memo

    async def void_async(invoice, memo):
        return memo

    guard = row.agent("billing").action(
        "void", resource="invoice:{invoice}", key="void-{invoice}", fails_on=()
    )
    guarded = guard(void_async if is_async else void)
    call = (lambda *args: asyncio.run(guarded(*args))) if is_async else guarded
    with job() as first:
        call("private-1", "private-2")
    with job():
        assert call("private-1", "private-2") == "private-2"
    act, finish, _, retry, _ = spans()
    assert act.parent == finish.parent == first.get_span_context()
    said = [each.attributes["rightofway.status"] for each in (act, finish, retry)]
    assert (said, act.attributes["rightofway.rule"]) == (["started", "done", "done"], "unopposed")
    assert "private" not in "".join(each.to_json() for each in spans())
    logged = [entry["trace_id"] for entry in row.log(id="billing:void-private-1")]
    assert logged == [f"{first.get_span_context().trace_id:032x}"] * 2


def test_a_trace_crosses_http(open_row, spans):
    row = open_row(POLICY)
    with Served(row) as served:
        billing = served.agent("billing")
        with job() as caller:
            billing.submit(payment("1"))
    server, client, _ = spans()
    assert (client.parent, server.parent.span_id) == (caller.context, client.context.span_id)
    assert server.attributes["rightofway.status"] == "granted"
    assert next(row.log(id="billing:1"))["trace_id"] == f"{caller.context.trace_id:032x}"


@pytest.mark.parametrize(
    ("header", "logged"),
    [(f"00-{TRACE}-00f067aa0ba902b7-01", TRACE), ("junk", None), (f"00-{0:032}-{1:016}-01", None)],
)
def test_a_server_with_no_provider_logs_the_callers_trace(open_row, header, logged):
    row = open_row(POLICY)
    with Served(row) as served:
        client, batch = served.http(agent="billing"), {"requests": [payment("1")]}
        client.post("/v1/batch", json=batch, headers={"traceparent": header})
    assert next(row.log(id="billing:1")).get("trace_id") == logged


def test_a_program_that_does_not_trace_never_loads_opentelemetry(write_policy, backend):
    program = (
        "import sys, rightofway; rightofway.simulate(sys.argv[1]).agent('billing').inbox(); "
        "print([name for name in sys.modules if 'opentelemetry' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", program, write_policy(POLICY)]) == b"[]\n"
