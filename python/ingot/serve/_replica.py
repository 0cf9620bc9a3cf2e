"""The deployment that runs a model."""

import asyncio
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

import ray

import ingot
from ingot._options import Logger

from . import _warnings
from ._batching import Batcher
from ._bundling import Answer, Query
from ._loopback import confine_replica
from ._model import Model
from ._protocol import Tensors, refusal_for
from ._settings import ServeError, Settings
from ._store import StoredFile
from ._transport import fits_direct_call

# Under a shorter --timeout, a run that is merely late would cost a replica.
LEAST_SECONDS_OF_A_HANG = 1


def warning_logger(model: str, application: str | None) -> Logger:
    """Writes to the replica's log, and to the `ingot serve` that deployed `application`, if one did."""

    def log(severity: str, message: str) -> None:
        if severity == "warning":
            text = f'model "{model}": {message}'
            logging.getLogger("ray.serve").warning(text)
            if application:
                _warnings.publish(application, text)

    return log


def load_engine(engine: StoredFile, plugins: dict[str, StoredFile], device: str | None, logger: Logger) -> ingot.Engine:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in plugins]
        for path in paths:
            path.write_bytes(plugins[path.name].read())
        return ingot.Engine.from_bytes(engine.read(), device=device, plugins=paths, logger=logger)


class Replica:
    async def __init__(  # type: ignore[misc]
        self, name: str, engine: StoredFile, plugins: dict[str, StoredFile], settings: Settings, warn_to: str | None
    ) -> None:
        """Serve sends no request, and does not count the replica as running, until this has returned."""
        confine_replica()
        threads = max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))
        log = warning_logger(name, warn_to)

        def open_model() -> Model:
            loaded = load_engine(engine, plugins, settings.device, log)
            return Model(name, loaded, threads, settings.max_batch, settings.pad)

        try:
            self._model = await asyncio.to_thread(open_model)
            self._config = await asyncio.to_thread(self._model.config)
        except (ingot.Error, ServeError) as error:
            raise ServeError(f'model "{name}": {error}') from None
        self._batcher = Batcher(self._model, settings.max_wait_ms / 1000)
        self._watchdog = asyncio.create_task(self._end_if_hung(max(settings.timeout, LEAST_SECONDS_OF_A_HANG), log))

    async def _end_if_hung(self, limit: float, log: Logger) -> None:
        """Nothing can interrupt a run, so the process ends. Serve then stops counting it as ready, and replaces it."""
        while (left := limit - self._batcher.running_seconds()) > 0:
            await asyncio.sleep(left)
        try:
            log("warning", f"a run has taken more than {limit:g} s, so its replica is being replaced")
        finally:
            os._exit(1)

    async def infer(self, queries: list[Query]) -> list[Answer]:
        return await asyncio.gather(*(self._answer(*query) for query in queries))

    async def infer_directly(self, queries: list[Query]) -> list[Answer]:
        """Empty where the answers are too large for a direct call."""
        answers = await self.infer(queries)
        return answers if fits_direct_call(answers) else []

    async def _answer(self, inputs: Tensors, wanted: list[str]) -> Answer:
        try:
            return await asyncio.wrap_future(self._batcher.submit(self._model.accept(inputs, wanted)))
        except Exception as error:
            return refusal_for(error)

    async def metadata(self) -> dict[str, Any]:
        return self._model.signature.metadata()

    async def config(self) -> dict[str, Any]:
        return self._config

    async def summary(self) -> str:
        return self._model.summary()

    async def check_health(self) -> None:
        """Serve replaces a replica for which this raises."""
        if self._model.lost:
            raise RuntimeError(self._model.lost)
