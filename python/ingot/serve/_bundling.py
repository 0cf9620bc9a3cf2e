"""Under load several requests travel in one call, since Serve takes milliseconds of processor time for each.

This only concerns their way to a replica, which still checks each by itself and decides which to join.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable

from ._batching import Reply
from ._protocol import Refusal, Tensors, refusal_for

Question = tuple[Tensors, list[str]]  # The inputs, and the outputs that are wanted.
Answer = Reply | Refusal

LARGEST_DIRECT = 4 * 2**20 - 2**16
# While other calls are out, a request waits for company for this part of the time that the last one took.
PATIENCE = 0.05
LONGEST_LINGER = 0.02


def weight_of(tensors: Tensors, texts: list[str]) -> int:
    """No fewer bytes than these take in a pickle."""
    elements = sum(array.nbytes + 1000 for array in tensors.values())
    return 1000 + elements + sum(4 * len(text) + 16 for text in (*tensors, *texts))


class Bundler:
    def __init__(self, send: Callable[[list[Question]], Awaitable[list[Answer]]], most: int) -> None:
        self._send = send
        self._most = most
        self._open: dict[asyncio.Future[Answer], Question] = {}
        self._weight = 0
        self._timer: asyncio.TimerHandle | None = None
        self._calls: set[asyncio.Task[None]] = set()
        self._linger = 0.0

    async def ask(self, question: Question) -> Answer:
        loop, weight = asyncio.get_running_loop(), weight_of(*question)
        if self._weight + weight > LARGEST_DIRECT:
            self._flush()
        answer = loop.create_future()
        self._open[answer] = question
        self._weight += weight
        if not self._calls or len(self._open) >= self._most or self._weight + weight > LARGEST_DIRECT:
            self._flush()
        elif not self._timer:
            self._timer = loop.call_later(self._linger, self._flush)
        result: Answer = await answer
        return result

    def _flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        bundle = {answer: question for answer, question in self._open.items() if not answer.done()}
        self._open, self._weight, self._timer = {}, 0, None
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

    async def _call(self, bundle: dict[asyncio.Future[Answer], Question]) -> None:
        start = time.monotonic()
        try:
            results = await self._send(list(bundle.values()))
        except Exception as error:
            results = [refusal_for(error) for _ in bundle]
        self._linger = min(PATIENCE * (time.monotonic() - start), LONGEST_LINGER)
        for answer, result in zip(bundle, results, strict=True):
            if not answer.done():
                answer.set_result(result)
        bundle.clear()  # Its callbacks refer back to it, so the tensors would wait for the garbage collector.
