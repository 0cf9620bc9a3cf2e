"""Prometheus metrics. Replicas send their timings with each reply, so one scrape covers every node."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from ._batching import Reply

SECONDS = [step * 10.0**power for power in range(-4, 2) for step in (1, 2.5, 5)]
ROWS = [2**power for power in range(11)]


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def histogram(name: str, meaning: str, buckets: list[float]) -> Histogram:
            return Histogram(name, meaning, ["model"], registry=registry, buckets=buckets)

        self.requests = Counter("ingot_requests", "Requests by HTTP status", ["model", "status"], registry=registry)
        self.held = Gauge(
            "ingot_requests_held", "Requests being read, waiting or running", ["model"], registry=registry
        )
        self._queue = histogram("ingot_queue_seconds", "A request's time to a replica, in its queue and back", SECONDS)
        self._compute = histogram("ingot_compute_seconds", "A batch's time in the engine", SECONDS)
        self._rows = histogram("ingot_batch_size", "A batch's rows", ROWS)

    def observe(self, model: str, reply: Reply, seconds: float) -> None:
        self._queue.labels(model).observe(seconds - reply.compute_seconds)
        if reply.is_first:
            self._compute.labels(model).observe(reply.compute_seconds)
            self._rows.labels(model).observe(reply.batch_rows)

    def text(self) -> bytes:
        return generate_latest(self._registry)
