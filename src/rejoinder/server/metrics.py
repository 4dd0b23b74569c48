"""Counts and times for Prometheus. No label holds anything that a caller chose."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.requests = Counter("rejoinder_requests", "Requests answered.", ["route", "status"], registry=self.registry)
        self.seconds = Histogram("rejoinder_request_seconds", "Time to answer.", ["route"], registry=self.registry)
        self.waiting = Gauge("rejoinder_waiting", "Requests queued or being answered.", registry=self.registry)
        self.silences = Counter("rejoinder_silences", "Answers without a suggestion.", registry=self.registry)
        sizes = (1, 2, 4, 8)
        self.batch = Histogram("rejoinder_batch_size", "Requests in a batch.", buckets=sizes, registry=self.registry)


class Measured:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        def count(status: int) -> None:
            route = getattr(scope.get("route"), "path", "other")
            self.metrics.requests.labels(route, status).inc()
            self.metrics.seconds.labels(route).observe(time.monotonic() - began)

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                count(message["status"])
            await send(message)

        try:
            await self.app(scope, receive, counted)
        except Exception:
            count(500)  # which is sent from further out
            raise
