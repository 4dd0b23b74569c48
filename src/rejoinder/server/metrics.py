"""Counts and times for Prometheus. No label holds anything that a caller chose."""

import time
from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_NAMESPACE = "rejoinder"


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        counter = partial(Counter, namespace=_NAMESPACE, registry=self.registry)
        gauge = partial(Gauge, namespace=_NAMESPACE, registry=self.registry)
        histogram = partial(Histogram, namespace=_NAMESPACE, registry=self.registry)
        self.requests = counter("requests", "Requests answered.", ["route", "status"])
        self.seconds = histogram("request_seconds", "Time to answer.", ["route"])
        self.waiting = gauge("waiting", "Requests queued or being answered.")
        self.batch = histogram("batch_size", "Requests in a batch.", buckets=(1, 2, 4, 8))
        self.silences = counter("silences", "Answers without a suggestion.")
        self.memory_alone = counter("memory_alone", "Answers given without the network, because the queue was long.")
        self.reloads = counter("reloads", "Changes to the model's folder.", ["result"])
        self.loaded_at = gauge("model_loaded_timestamp_seconds", "When the model that is answering was taken up.")
        self.feedback = counter("feedback", "Replies sent, by what became of the suggestions.", ["outcome"])
        self.uptake = gauge("feedback_share", "The same, as shares of all replies sent.", ["outcome"])
        self.characters = counter("sent_characters", "Characters of the replies sent.")
        self.keystrokes = counter("keystrokes", "Keys pressed to write the replies sent.")
        self.saved = gauge("keystrokes_saved_share", "The share of the replies' characters that needed no key.")


def counter_total(counter: Counter, **labels: str) -> float:
    """A counter's present value for exactly these labels."""
    (family,) = counter.collect()
    return sum(sample.value for sample in family.samples if sample.name.endswith("_total") and sample.labels == labels)


class MetricsMiddleware:
    """Counts and times every request."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        def record(status: int) -> None:
            route = getattr(scope.get("route"), "path", "other")
            self._metrics.requests.labels(route, status).inc()
            self._metrics.seconds.labels(route).observe(time.monotonic() - began)

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                record(message["status"])
            await send(message)

        try:
            await self._app(scope, receive, record_and_send)
        except Exception:
            record(500)  # an outer middleware sends that response
            raise
