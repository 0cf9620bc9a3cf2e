"""Under load several requests travel in one call, since Serve takes milliseconds of processor time for each.

This is only transport: the replica still checks each request and decides which to batch.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from ._batching import Reply
from ._protocol import Refusal, Tensors, refusal_for

Query = tuple[Tensors, list[str]]  # The inputs, and the outputs that are wanted.
Answer = Reply | Refusal

LARGEST_DIRECT = 4 * 2**20 - 2**16
# While other calls are in flight, a request waits for more to bundle with, for this fraction of the last call's time.
LINGER_FRACTION = 0.05
LONGEST_LINGER = 0.02


def pickled_size(tensors: Tensors, texts: list[str]) -> int:
    """An upper bound on their pickled size, in bytes."""
    elements = sum(array.nbytes + 1000 for array in tensors.values())
    return 1000 + elements + sum(4 * len(text) + 16 for text in (*tensors, *texts))


class Bundler:
    def __init__(self, send: Callable[[list[Query]], Awaitable[list[Answer]]], most: int) -> None:
        self._send = send
        self._most = most
        self._open: dict[asyncio.Future[Answer], Query] = {}
        self._bytes = 0
        self._timer: asyncio.TimerHandle | None = None
        self._calls: set[asyncio.Task[None]] = set()
        self._linger = 0.0

    async def ask(self, query: Query) -> Answer:
        loop, size = asyncio.get_running_loop(), pickled_size(*query)
        if self._bytes + size > LARGEST_DIRECT:
            self._flush()
        answer = loop.create_future()
        self._open[answer] = query
        self._bytes += size
        if not self._calls or len(self._open) >= self._most or self._bytes + size > LARGEST_DIRECT:
            self._flush()
        elif not self._timer:
            self._timer = loop.call_later(self._linger, self._flush)
        result: Answer = await answer
        return result

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        bundle = {answer: query for answer, query in self._open.items() if not answer.done()}
        self._open, self._bytes, self._timer = {}, 0, None
        if not bundle:
            return
        call = asyncio.create_task(self._call(bundle))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)

        def cancel_if_abandoned(_: object) -> None:
            if bundle and all(answer.cancelled() for answer in bundle):
                call.cancel()

        for answer in bundle:
            answer.add_done_callback(cancel_if_abandoned)

    async def _call(self, bundle: dict[asyncio.Future[Answer], Query]) -> None:
        start = time.monotonic()
        try:
            results = await self._send(list(bundle.values()))
        except Exception as error:
            results = [refusal_for(error) for _ in bundle]
        self._linger = min(LINGER_FRACTION * (time.monotonic() - start), LONGEST_LINGER)
        for answer, result in zip(bundle, results, strict=True):
            if not answer.done():
                answer.set_result(result)
        bundle.clear()  # Its callbacks refer back to it, so the tensors would wait for the garbage collector.
