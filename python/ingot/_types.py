"""Element types, which go by NumPy's names."""

import functools
import importlib
from typing import Any

import numpy as np

from ingot._errors import choose

# ONNX's number, and DLPack's code and bits.
_TYPES = {
    "float32": (1, 2, 32),
    "uint8": (2, 1, 8),
    "int8": (3, 0, 8),
    "uint16": (4, 1, 16),
    "int16": (5, 0, 16),
    "int32": (6, 0, 32),
    "int64": (7, 0, 64),
    "bool": (9, 6, 8),
    "float16": (10, 2, 16),
    "float64": (11, 2, 64),
    "uint32": (12, 1, 32),
    "uint64": (13, 1, 64),
    "bfloat16": (16, 4, 16),
    "float8_e4m3fn": (17, 10, 8),
    "float8_e4m3fnuz": (18, 11, 8),
    "float8_e5m2": (19, 12, 8),
    "float8_e5m2fnuz": (20, 13, 8),
    "float8_e8m0fnu": (24, 14, 8),
}
# Several to a byte, which no array of NumPy's or PyTorch's matches.
PACKED = {21: "uint4", 22: "int4", 23: "float4_e2m1fn", 25: "uint2", 26: "int2"}
NUMBERS = {name: number for name, (number, _, _) in _TYPES.items()}
NAMES = {number: name for name, number in NUMBERS.items()} | PACKED
DLPACK_TYPES = {number: (code, bits, 1) for number, code, bits in _TYPES.values()}
NUMBERS_FROM_DLPACK = {element: number for number, element in DLPACK_TYPES.items()}


@functools.cache
def type_number(dtype: Any) -> int:
    """Of a name, or of a type of NumPy's or PyTorch's."""
    name = str(np.dtype(dtype) if isinstance(dtype, type) else dtype)
    return choose(NUMBERS, name.removeprefix("torch."), "a type that Ingot knows")


def item_size(number: int) -> int:
    return DLPACK_TYPES[number][1] // 8


@functools.cache
def numpy_type(number: int) -> np.dtype[Any] | None:
    """NumPy has bfloat16 and float8 only with the package ml_dtypes."""
    try:
        return np.dtype(NAMES[number])
    except TypeError:
        pass
    try:
        extension: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), NAMES[number])
    except ImportError:
        return None
    return np.dtype(extension)
