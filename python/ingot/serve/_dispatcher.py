"""Admits requests, within the limits of the queue and of time, and hands them to Ray Serve."""

import asyncio
import functools
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from ray import serve

import ingot

from ._bundling import Bundler
from ._metrics import Metrics
from ._places import Places
from ._protocol import VERSION, Refusal, Status, Tensors, listed, refusal_for
from ._settings import Settings
from ._statistics import Statistics
from ._transport import RemoteModel

if sys.version_info >= (3, 11):
    from asyncio import timeout
else:
    from async_timeout import timeout  # Ray brings it, through aiohttp.

EXTENSIONS = ["binary_tensor_data", "model_configuration", "statistics"]
SERVER_METADATA = {"name": "ingot", "version": ingot.__version__, "extensions": EXTENSIONS}
UNREAD = ""  # The model name of a gRPC request whose message has not been read yet.


class Dispatcher:
    def __init__(self, settings: Settings, models: dict[str, Any]) -> None:
        self.metrics = Metrics()
        self._settings = settings
        self._application = serve.get_replica_context().app_name
        self._models = {name: RemoteModel(handle) for name, handle in models.items()}
        # Serve's autoscaler counts calls, so requests are not bundled when it sets the number of replicas.
        most = settings.max_batch if settings.replicas else 1
        self._bundlers = {name: Bundler(model.infer, most) for name, model in self._models.items()}
        self._places = {name: Places(settings.max_queue) for name in (*models, UNREAD)}
        self._statistics = {name: Statistics(name) for name in models}
        for name in models:
            self.metrics.held.labels(name).set_function(functools.partial(getattr, self._places[name], "taken"))

    def has_model(self, model: str, version: str = "") -> bool:
        return model in self._models and version in ("", VERSION)

    def check_model(self, model: str, version: str) -> None:
        if model not in self._models:
            raise Refusal(Status.NOT_FOUND, f'there is no model "{model}"; there are {listed(self._models)}')
        if version not in ("", VERSION):
            raise Refusal(Status.NOT_FOUND, f'model "{model}" has no version "{version}", only "{VERSION}"')

    @asynccontextmanager
    async def deadline(self) -> AsyncIterator[None]:
        try:
            async with timeout(self._settings.timeout):
                yield
        except asyncio.TimeoutError:
            raise Refusal(Status.TIMED_OUT, f"the request took more than {self._settings.timeout:g} s") from None

    @asynccontextmanager
    async def reading(self, model: str = UNREAD) -> AsyncIterator[Places]:
        """Holds a place in a queue, for a bounded time."""
        with self._places[model].take():
            async with self.deadline():
                yield self._places[model]

    @asynccontextmanager
    async def admitted(self, model: str, version: str) -> AsyncIterator[Places]:
        """Surrounds an inference, from before its body is read."""
        self.check_model(model, version)
        start = time.monotonic()
        try:
            async with self.reading(model) as places:
                yield places
        except Refusal as refusal:
            self.metrics.requests.labels(model, int(refusal.status)).inc()
            self._statistics[model].observe_failure(time.monotonic() - start)
            raise
        self.metrics.requests.labels(model, 200).inc()

    async def infer(self, model: str, inputs: Tensors, wanted: list[str]) -> Tensors:
        start = time.monotonic()
        reply = await self._bundlers[model].ask((inputs, wanted))
        if isinstance(reply, Refusal):
            raise refusal_for(reply)
        seconds = time.monotonic() - start
        self.metrics.observe(model, reply, seconds)
        self._statistics[model].observe(reply, seconds)
        return reply.outputs

    async def metadata(self, model: str) -> dict[str, Any]:
        return await self._models[model].describe("metadata")

    async def config(self, model: str) -> dict[str, Any]:
        return await self._models[model].describe("config")

    def statistics(self, model: str = "") -> dict[str, Any]:
        """Of that model, or by default of all."""
        return {"model_stats": [each.describe() for name, each in self._statistics.items() if model in ("", name)]}

    async def is_ready(self, model: str = "") -> bool:
        """Whether that model, or by default every model, has a replica that is past its warm-up."""
        application = (await asyncio.to_thread(serve.status)).applications.get(self._application)
        deployments = application.deployments if application else {}
        running = {name for name, status in deployments.items() if status.replica_states.get("RUNNING")}
        return running >= ({model} if model else self._models.keys())
