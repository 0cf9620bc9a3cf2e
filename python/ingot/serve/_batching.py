"""A replica's queue, and the thread that takes batches from it.

`serve.batch` would join requests whatever their shapes, and fail them all together.
"""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass

from ._model import Model, Request
from ._protocol import Tensors


@dataclass(frozen=True)
class Reply:
    outputs: Tensors
    compute_seconds: float
    rows: int
    batch_rows: int
    is_first: bool  # The first of its batch, so that the metrics count each batch once.


@dataclass(frozen=True, eq=False)
class Job:
    request: Request
    due: float
    future: Future[Reply]


class Batcher:
    def __init__(self, model: Model, max_wait: float) -> None:
        self._model = model
        self._max_wait = max_wait
        self._queue: list[Job] = []
        self._changed = threading.Condition()
        self._running_since: float | None = None
        threading.Thread(target=self._work, name="ingot-batcher", daemon=True).start()

    def submit(self, request: Request) -> Future[Reply]:
        job = Job(request, time.monotonic() + self._max_wait, Future())
        with self._changed:
            self._queue.append(job)
            self._changed.notify()
        return job.future

    def running_seconds(self) -> float:
        """How long the engine has been in its current run."""
        since = self._running_since
        return 0 if since is None else time.monotonic() - since

    def _work(self) -> None:
        while True:
            if batch := [job for job in self._take() if job.future.set_running_or_notify_cancel()]:
                self._run(batch)
                self._running_since = None

    def _take(self) -> list[Job]:
        """Waits for a batch that is full or due. Of several, that with the oldest request goes first."""
        with self._changed:
            while True:
                now = time.monotonic()
                for batch in self._batches():
                    first = batch[0]
                    is_full = sum(job.request.rows for job in batch) >= self._model.max_rows
                    if is_full or first.request.key is None or first.due <= now:
                        self._queue = [job for job in self._queue if job not in batch]
                        return batch
                self._changed.wait(self._queue[0].due - now if self._queue else None)

    def _batches(self) -> list[list[Job]]:
        batches: list[list[Job]] = []
        for job in self._queue:
            for batch in batches:
                if self._model.can_join([other.request for other in batch], job.request):
                    batch.append(job)
                    break
            else:
                batches.append([job])
        return batches

    def _run(self, batch: list[Job]) -> None:
        start = self._running_since = time.monotonic()
        try:
            results = self._model.run([job.request for job in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(error)
            else:
                for job in batch:  # So that only the one to blame fails.
                    self._run([job])
            return
        seconds, rows = time.monotonic() - start, sum(job.request.rows for job in batch)
        for job, outputs in zip(batch, results, strict=True):
            job.future.set_result(Reply(outputs, seconds, job.request.rows, rows, job is batch[0]))
