"""The attributes of nodes, which cross to and from C++ as a name, ONNX's number for their kind, and a tensor."""

import numbers
from typing import Any

import numpy as np

from ingot._frameworks import hold
from ingot._tensor import Memory, tensor_at

FLOAT, INT, STRING, TENSOR, FLOATS, INTS = 1, 2, 3, 4, 6, 7

Attribute = tuple[str, int, Memory]


def _classify(value: Any) -> tuple[int, Any]:
    if isinstance(value, str | bytes):
        return STRING, np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8)
    if isinstance(value, numbers.Integral):
        return INT, np.array(value, np.int64)
    if isinstance(value, numbers.Real):
        return FLOAT, np.array(value, np.float32)
    if isinstance(value, list | tuple):
        if all(isinstance(item, numbers.Integral) for item in value):
            return INTS, np.array(value, np.int64)
        if all(isinstance(item, numbers.Real) for item in value):
            return FLOATS, np.array(value, np.float32)
    return TENSOR, value


def plain_attribute(name: str, value: Any) -> tuple[Attribute, object]:
    """With what keeps its memory alive."""
    kind, tensor = _classify(value)
    memory, owner = hold(name, tensor)
    return (name, kind, memory), owner


def attribute_value(kind: int, memory: Memory) -> Any:
    array = tensor_at(memory).numpy()
    if kind == STRING:
        return array.tobytes().decode(errors="surrogateescape")
    return array.copy() if kind == TENSOR else array.tolist()
