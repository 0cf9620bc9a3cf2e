"""Inference requests and responses as HTTP bodies: JSON, followed by the tensors that travel in binary."""

import json
import math
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ._protocol import DTYPES, VERSION, Array, Declared, Tensors, add_input, check_parameters, describe, invalid

T = TypeVar("T")
KINDS = {dict: "an object", list: "a list", str: "a string", int: "a whole number", bool: "true or false"}


@dataclass(frozen=True)
class Inference:
    id: str
    inputs: Tensors
    wanted: dict[str, bool]  # For each output that is asked for, whether in binary. Empty: all of them.
    binary: bool  # The default for that.


def member(parent: Any, place: str, key: str, kind: type[T], default: T | None = None) -> T:
    if not isinstance(parent, dict):
        raise invalid(f"{place} must be an object")
    value = default if parent.get(key) is None else parent[key]
    if type(value) is not kind:
        raise invalid(f'{place} needs "{key}" as {KINDS[kind]}')
    return value


def tensor_parameters(item: Any, role: str) -> tuple[str, str, dict[str, Any]]:
    """The name of an input or an output, how to refer to it, and its parameters."""
    name = member(item, f"each {role}", "name", str)
    place = f'{role} "{name}"'
    parameters = member(item, place, "parameters", dict, {})
    check_parameters(name, parameters)
    return name, place, parameters


def read_inputs(items: list[Any], rest: memoryview) -> Tensors:
    inputs: Tensors = {}
    for item in items:
        name, place, parameters = tensor_parameters(item, "input")
        declared = Declared(name, member(item, place, "datatype", str), member(item, place, "shape", list))
        if "binary_data_size" not in parameters:
            add_input(inputs, name, declared.from_values(member(item, place, "data", list)))
            continue
        if "data" in item:
            raise declared.refusal("it has both data and a binary_data_size")
        size = member(parameters, place, "binary_data_size", int)
        if not 0 <= size <= len(rest):
            raise declared.refusal(f"its binary_data_size is {size}, but {len(rest)} bytes of the body are left")
        add_input(inputs, name, declared.from_bytes(rest[:size]))
        rest = rest[size:]
    if rest:
        raise invalid(f"{len(rest)} bytes at the end of the body belong to no input")
    return inputs


def read_inference(body: bytes, json_length: int | None) -> Inference:
    length = len(body) if json_length is None else json_length
    if length > len(body):
        raise invalid(f"Inference-Header-Content-Length is {length}, but the body has {len(body)} bytes")
    try:
        request = json.loads(body[:length])
    except (ValueError, RecursionError) as error:
        raise invalid(f"the body does not start with valid JSON: {error}") from None
    place = "the request"
    inputs = read_inputs(member(request, place, "inputs", list), memoryview(body)[length:])
    binary = member(member(request, place, "parameters", dict, {}), place, "binary_data_output", bool, False)
    outputs = [tensor_parameters(item, "output") for item in member(request, place, "outputs", list, [])]
    wanted = {name: member(parameters, where, "binary_data", bool, binary) for name, where, parameters in outputs}
    return Inference(member(request, place, "id", str, ""), inputs, wanted, binary)


def read_raw(body: bytes, inputs: list[dict[str, Any]]) -> Inference:
    """A body without JSON holds the elements of the model's only input. Its length decides one dynamic size."""
    if len(inputs) != 1:
        raise invalid(f"a raw binary request needs a model with one input, and this has {len(inputs)}")
    name, datatype, shape = inputs[0]["name"], inputs[0]["datatype"], list(inputs[0]["shape"])
    if shape.count(-1) > 1 and shape[0] == -1:
        shape[0] = 1
    if shape.count(-1) > 1:
        raise invalid(f'input "{name}": a raw binary request cannot decide the sizes of {inputs[0]["shape"]}')
    if -1 in shape:
        shape[shape.index(-1)] = len(body) // max(1, -math.prod(shape) * DTYPES[datatype].itemsize)
    return Inference("", {name: Declared(name, datatype, shape).from_bytes(body)}, {}, binary=True)


def json_values(array: Array) -> list[Any]:
    """JSON has no numbers that are not finite. They become the strings that protobuf's JSON has for them."""
    values: list[Any] = array.ravel().tolist()
    for index in np.flatnonzero(~np.isfinite(array)):
        values[index] = json.dumps(values[index])
    return values


def write_result(model: str, inference: Inference, outputs: Tensors) -> tuple[bytes, list[bytes]]:
    """The JSON, and what follows it."""
    items, blobs = [], []
    for name, array in outputs.items():
        items.append(item := describe(name, array))
        if inference.wanted.get(name, inference.binary):
            blobs.append(array.tobytes())
            item["parameters"] = {"binary_data_size": array.nbytes}
        else:
            item["data"] = json_values(array)
    identity = {"id": inference.id} if inference.id else {}
    return json.dumps({"model_name": model, "model_version": VERSION, **identity, "outputs": items}).encode(), blobs
