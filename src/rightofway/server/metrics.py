"""Prometheus metrics. Every label comes from a fixed list, and none is a caller's text."""

from __future__ import annotations

import time
from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rightofway.engine.monitor import Vitals
from rightofway.protocol.decisions import Decision
from rightofway.protocol.decoder import OPS

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 60)
_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.decisions = Counter(
            "rightofway_decisions", "Requests answered.", ["op", "status"], registry=registry
        )
        self.calls = Histogram(
            "rightofway_http_seconds",
            "Time to the start of each reply.",
            ["route", "code"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.groups = Histogram(
            "rightofway_group_requests",
            "Requests handed to the store together.",
            buckets=_SIZES,
            registry=registry,
        )
        self.waiting = Gauge("rightofway_waiting", "Long polls open.", registry=registry)
        self._up = Gauge("rightofway_store_up", "1 if the store can be read.", registry=registry)
        self._vitals = [
            Gauge(f"rightofway_{name}", f"The store's {name.replace('_', ' ')}.", registry=registry)
            for name in Vitals._fields
        ]

    def count(self, sent: object, decision: Decision) -> None:
        op = sent.get("op") if isinstance(sent, Mapping) else None
        label = op if isinstance(op, str) and op in OPS else "other"
        self.decisions.labels(label, decision.status).inc()

    def render(self, vitals: Vitals | None) -> bytes:
        self._up.set(vitals is not None)
        for gauge, value in zip(self._vitals, vitals or (), strict=False):
            gauge.set(value)
        return generate_latest(self.registry)


class TimingMiddleware:
    """Middleware that times each call under its route's pattern, never its path."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path_format", "other")
                calls = self._metrics.calls.labels(route, message["status"])
                calls.observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, timed)
