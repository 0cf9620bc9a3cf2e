"""The protocol over HTTP, as an ASGI application."""

import json
import re
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST

from ._dispatcher import SERVER_METADATA, Dispatcher
from ._http_bodies import read_inference, read_raw, write_result
from ._protocol import Refusal, Status, invalid

JSON_LENGTH = "inference-header-content-length"
MODEL_ROUTE = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(?:/(ready|infer|config|stats))?")

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Headers = dict[str, str]


@dataclass(frozen=True)
class Response:
    body: bytes
    status: int = 200
    headers: Headers = field(default_factory=dict)

    @classmethod
    def of(cls, value: object, status: int = 200) -> "Response":
        retry = {"retry-after": "1"} if status == Status.UNAVAILABLE else {}
        return cls(json.dumps(value).encode(), status, retry)


def length_in(headers: Headers, name: str) -> int | None:
    if name not in headers:
        return None
    if not re.fullmatch("[0-9]{1,20}", headers[name].strip()):
        raise invalid(f'the header {name} is "{headers[name]}", which is no number of bytes')
    return int(headers[name])


class HttpApi:
    def __init__(self, dispatcher: Dispatcher, max_body: int) -> None:
        self._dispatcher = dispatcher
        self._max_body = max_body

    async def __call__(self, scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]) -> None:
        try:
            response = await self._route(scope, receive)
        except Refusal as refusal:  # The server discards what is unread of the body.
            response = Response.of({"error": refusal.message}, refusal.status)
        headers = {"content-type": "application/json", "content-length": str(len(response.body))} | response.headers
        encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": int(response.status), "headers": encoded})
        await send({"type": "http.response.body", "body": response.body})

    async def _route(self, scope: Message, receive: Receive) -> Response:
        path = scope["path"].rstrip("/")
        match = MODEL_ROUTE.fullmatch(path)
        model, version, action = match.groups("") if match else ("", "", "")
        if not match and path not in ("/v2", "/v2/health/live", "/v2/health/ready", "/metrics"):
            raise Refusal(Status.NOT_FOUND, f"there is no route {scope['path']}")
        if scope["method"] != (method := "POST" if action == "infer" else "GET"):
            raise Refusal(Status.WRONG_METHOD, f"{path} takes {method}")
        if action == "infer":
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
            return await self._infer(model, version, headers, receive)
        if path == "/v2/models/stats" and not self._dispatcher.has_model(model):
            return Response.of(self._dispatcher.statistics())
        if match:
            self._dispatcher.check_model(model, version)
        if action == "stats":
            return Response.of(self._dispatcher.statistics(model))
        async with self._dispatcher.deadline():
            if action == "ready" or path == "/v2/health/ready":
                ready = await self._dispatcher.is_ready(model)
                return Response.of({"ready": ready}, 200 if ready else 400)  # The protocol wants a 4xx for "no".
            if match:
                describe = self._dispatcher.config if action == "config" else self._dispatcher.metadata
                return Response.of(await describe(model))
        if path == "/metrics":
            return Response(self._dispatcher.metrics.text(), headers={"content-type": CONTENT_TYPE_LATEST})
        return Response.of(SERVER_METADATA if path == "/v2" else {"live": True})

    async def _infer(self, model: str, version: str, headers: Headers, receive: Receive) -> Response:
        async with self._dispatcher.admitted(model, version) as places:
            body = await places.upload(self._read_body(headers, receive))
            if (json_length := length_in(headers, JSON_LENGTH)) == 0:
                inference = read_raw(body, (await self._dispatcher.metadata(model))["inputs"])
            else:
                inference = read_inference(body, json_length)
            del body
            outputs = await self._dispatcher.infer(model, inference.inputs, list(inference.wanted))
        text, blobs = write_result(model, inference, outputs)
        binary = {"content-type": "application/octet-stream", JSON_LENGTH: str(len(text))} if blobs else {}
        return Response(b"".join([text, *blobs]), headers=binary)

    async def _read_body(self, headers: Headers, receive: Receive) -> bytes:
        self._check_size(length_in(headers, "content-length") or 0)
        chunks, size, more = [], 0, True
        while more:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise invalid("the client left before the body ended")
            chunks.append(message["body"])
            size += len(message["body"])
            self._check_size(size)
            more = message["more_body"]
        return self._decoded(b"".join(chunks), headers.get("content-encoding", "identity").lower())

    def _decoded(self, body: bytes, encoding: str) -> bytes:
        if encoding == "identity":
            return body
        if encoding not in ("gzip", "deflate"):
            raise invalid(f'the Content-Encoding "{encoding}" is neither gzip nor deflate')
        try:
            body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, self._max_body + 1)  # 32: either kind.
        except zlib.error as error:
            raise invalid(f"the body is not valid {encoding}: {error}") from None
        self._check_size(len(body))
        return body

    def _check_size(self, size: int) -> None:
        if size > self._max_body:
            raise Refusal(Status.TOO_LARGE, f"the body is larger than the limit of {self._max_body} bytes")
