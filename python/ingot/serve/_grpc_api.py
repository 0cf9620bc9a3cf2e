"""The protocol over gRPC."""

import functools
from typing import Any

import grpc
from google.protobuf.message import DecodeError

from ._dispatcher import SERVER_METADATA, Dispatcher
from ._messages import METHODS, SERVICE
from ._protocol import VERSION, Declared, Refusal, Status, Tensors, add_input, check_parameters, describe, invalid

CODES = {
    Status.INVALID: grpc.StatusCode.INVALID_ARGUMENT,
    Status.NOT_FOUND: grpc.StatusCode.NOT_FOUND,
    Status.FAILED: grpc.StatusCode.INTERNAL,
    Status.UNAVAILABLE: grpc.StatusCode.UNAVAILABLE,
    Status.TIMED_OUT: grpc.StatusCode.DEADLINE_EXCEEDED,
}
CONTENTS = {
    **{f"INT{bits}": "int_contents" for bits in (8, 16, 32)},
    **{f"UINT{bits}": "uint_contents" for bits in (8, 16, 32)},
    **{datatype: f"{datatype.lower()}_contents" for datatype in ("BOOL", "INT64", "UINT64", "FP32", "FP64")},
}
LONGEST_DETAILS = 600  # Clients drop trailers above 8 KiB, and a character can take 12 bytes there.

Fields = dict[str, Any]


def read_inputs(request: Any) -> Tensors:
    raw = request.raw_input_contents
    if raw and len(raw) != len(request.inputs):
        raise invalid(f"there are {len(request.inputs)} inputs, but {len(raw)} raw_input_contents")
    inputs: Tensors = {}
    for index, tensor in enumerate(request.inputs):
        check_parameters(tensor.name, (parameter.key for parameter in tensor.parameters))
        declared = Declared(tensor.name, tensor.datatype, list(tensor.shape))
        if raw and tensor.contents.ListFields():
            raise declared.refusal("it has both contents and raw_input_contents")
        if raw:
            array = declared.from_bytes(raw[index])
        elif tensor.datatype in CONTENTS:
            array = declared.from_values(list(getattr(tensor.contents, CONTENTS[tensor.datatype])))
        else:
            raise declared.refusal(f"{tensor.datatype} can only come in raw_input_contents")
        add_input(inputs, tensor.name, array)
    return inputs


class GrpcApi:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def handler(self) -> Any:
        # On the wire a unary call is a stream of one. As a stream it is not read until there is room for it.
        handlers = {name: grpc.stream_unary_rpc_method_handler(functools.partial(self._call, name)) for name in METHODS}
        return grpc.method_handlers_generic_handler(SERVICE, handlers)

    async def _call(self, method: str, _: Any, context: Any) -> bytes:
        try:
            if method == "ModelInfer":
                fields = await self._infer(context)
            else:
                async with self._dispatcher.deadline():
                    fields = await self._answer(method, await self._read(method, context))
            return bytes(METHODS[method][1](**fields).SerializeToString())
        except Refusal as refusal:
            context.set_code(CODES[refusal.status])
            context.set_details(refusal.message[:LONGEST_DETAILS])
            return b""

    async def _read(self, method: str, context: Any) -> Any:
        data = await context.read()
        try:
            return METHODS[method][0].FromString(data)
        except (DecodeError, TypeError):  # The latter for a call that ends without a message.
            raise invalid(f"the message is no request for {method}") from None

    async def _answer(self, method: str, request: Any) -> Fields:
        match method:
            case "ServerLive":
                return {"live": True}
            case "ServerReady":
                return {"ready": await self._dispatcher.is_ready()}
            case "ServerMetadata":
                return SERVER_METADATA
            case "ModelReady":
                is_known = self._dispatcher.has_model(request.name, request.version)
                return {"ready": is_known and await self._dispatcher.is_ready(request.name)}
            case "ModelStatistics" if not request.name:
                return self._dispatcher.statistics()
        self._dispatcher.check_model(request.name, request.version)
        if method == "ModelStatistics":
            return self._dispatcher.statistics(request.name)
        if method == "ModelConfig":
            config = await self._dispatcher.config(request.name)
            parameters = [{"key": key, "value": value} for key, value in config["parameters"].items()]
            return {"config": config | {"parameters": parameters}}
        return await self._dispatcher.metadata(request.name)

    async def _infer(self, context: Any) -> Fields:
        async with self._dispatcher.reading() as places:
            request = await places.upload(self._read("ModelInfer", context))
        async with self._dispatcher.admitted(request.model_name, request.model_version):
            for output in request.outputs:
                check_parameters(output.name, (parameter.key for parameter in output.parameters))
            wanted = [output.name for output in request.outputs]
            outputs = await self._dispatcher.infer(request.model_name, read_inputs(request), wanted)
        return {
            "model_name": request.model_name,
            "model_version": VERSION,
            "id": request.id,
            "outputs": [describe(name, array) for name, array in outputs.items()],
            "raw_output_contents": [array.tobytes() for array in outputs.values()],
        }
