"""Triton's statistics extension, which `perf_analyzer` reads. It counts what went through one gateway."""

import time
from collections import defaultdict
from dataclasses import asdict, dataclass
from typing import Any

from ._batching import Reply
from ._protocol import VERSION

# Copies are part of `compute_infer` here, and there is no cache.
PHASES = ("compute_input", "compute_infer", "compute_output")
OUTCOMES = ("success", "fail", "queue", *PHASES, "cache_hit", "cache_miss")


@dataclass
class Duration:
    count: int = 0
    ns: int = 0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.ns += round(seconds * 1e9)


class Statistics:
    """Of one model."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._last_ms = 0
        self._rows = 0
        self._requests = {outcome: Duration() for outcome in OUTCOMES}
        self._batches: dict[int, dict[str, Duration]] = defaultdict(lambda: {phase: Duration() for phase in PHASES})

    def observe(self, reply: Reply, seconds: float) -> None:
        self._last_ms = round(time.time() * 1000)
        self._requests["success"].add(seconds)
        self._requests["queue"].add(seconds - reply.compute_seconds)
        self._rows += reply.rows
        for durations in [self._requests, *([self._batches[reply.batch_rows]] if reply.is_first else [])]:
            for phase in PHASES:
                durations[phase].add(reply.compute_seconds if phase == "compute_infer" else 0)

    def observe_failure(self, seconds: float) -> None:
        self._requests["fail"].add(seconds)

    def describe(self) -> dict[str, Any]:
        def plain(durations: dict[str, Duration]) -> dict[str, Any]:
            return {name: asdict(duration) for name, duration in durations.items()}

        return {
            "name": self._name,
            "version": VERSION,
            "last_inference": self._last_ms,
            "inference_count": self._rows,
            "execution_count": sum(batch["compute_infer"].count for batch in self._batches.values()),
            "inference_stats": plain(self._requests),
            "batch_stats": [{"batch_size": rows, **plain(batch)} for rows, batch in sorted(self._batches.items())],
        }
