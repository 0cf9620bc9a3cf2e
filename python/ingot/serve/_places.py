"""The bounded number of requests that one model holds, from before their bodies are read."""

import asyncio
import contextlib
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

from ._protocol import Refusal, Status

T = TypeVar("T")


class Places:
    """When all are taken, the upload that began first gives way. So clients that stall lock nobody out."""

    def __init__(self, most: int) -> None:
        self.taken = 0
        self._most = most
        self._uploads: dict[asyncio.Task[Any], None] = {}

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        if self.taken >= self._most:
            oldest = next((upload for upload in self._uploads if not upload.done()), None)
            if oldest is None:
                raise Refusal(Status.UNAVAILABLE, f"the queue is full, with {self._most} requests; try again")
            del self._uploads[oldest]
            oldest.cancel()
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1

    async def upload(self, reading: Coroutine[Any, Any, T]) -> T:
        """For the holder of a place, who may lose it meanwhile."""
        task = asyncio.create_task(reading)
        self._uploads[task] = None
        try:
            return await task
        except asyncio.CancelledError:
            if task in self._uploads:
                raise
            raise Refusal(Status.UNAVAILABLE, "the queue is full, and this upload was the oldest; try again") from None
        finally:
            self._uploads.pop(task, None)
