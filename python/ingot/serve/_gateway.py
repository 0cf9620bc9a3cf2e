"""The deployment that listens.

Serve's own proxies cannot stand here: the HTTP one reads every body whole, whatever its size and however full the
queue, and the gRPC one listens on all interfaces.
"""

import asyncio
import contextlib
from typing import Any

import grpc
import uvicorn

from ._dispatcher import Dispatcher
from ._grpc_api import GrpcApi
from ._http_api import HttpApi
from ._loopback import confine_replica
from ._ports import address_of, listen
from ._settings import Settings

KEEP_ALIVE_SECONDS = 90  # Longer than load balancers keep a connection, so that they are the ones to close it.


class HttpServer(uvicorn.Server):
    def capture_signals(self) -> Any:
        return contextlib.nullcontext()  # Ray handles signals.


class Gateway:
    async def __init__(self, settings: Settings, models: dict[str, Any]) -> None:  # type: ignore[misc]
        confine_replica()
        self._timeout = settings.timeout
        dispatcher = Dispatcher(settings, models)
        http_port, grpc_port = settings.ports
        listener = listen(settings.host, http_port)

        options = [("grpc.max_receive_message_length", settings.max_body), ("grpc.so_reuseport", 0)]
        self._grpc = grpc.aio.server(handlers=[GrpcApi(dispatcher).handler()], options=options)
        self._grpc.add_insecure_port(address_of(listener.getsockname()[0], grpc_port))
        await self._grpc.start()

        config = uvicorn.Config(
            HttpApi(dispatcher, settings.max_body),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=int(settings.timeout) + 1,
        )
        self._http = HttpServer(config)
        self._serving = asyncio.create_task(self._http.serve([listener]))

    async def check_health(self) -> None:
        if self._serving.done():
            self._serving.result()

    async def drain(self) -> None:
        """Stops listening, and answers the requests in flight."""
        self._http.should_exit = True
        await asyncio.gather(self._grpc.stop(self._timeout + 1), self._serving)

    async def __del__(self) -> None:  # Serve awaits this before it stops the replica.
        if hasattr(self, "_serving"):
            await self.drain()
