"""What HTTP and gRPC share of the Open Inference Protocol: tensors, their types, and refusals."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = dict[str, Array]

VERSION = "1"  # Of every model.
LARGEST_RANK = 32
LARGEST_SIZE = 2**31 - 1
UNSUPPORTED_PARAMETERS = ("classification", "shared_memory_region")
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    **{f"FP{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"{kind}{bits}": np.dtype(f"{kind.lower()}{bits}") for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)},
}
VALUE_TYPES: dict[str, set[type]] = {"b": {bool}, "i": {int}, "u": {int}}  # By NumPy's kind; floats take any number.
NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}  # As strings in JSON.
DATATYPES = {dtype.name: datatype for datatype, dtype in DTYPES.items()}


class Status(IntEnum):
    INVALID = 400
    NOT_FOUND = 404
    WRONG_METHOD = 405
    TOO_LARGE = 413
    FAILED = 500
    UNAVAILABLE = 503
    TIMED_OUT = 504


class Refusal(Exception):
    """Why a request gets no result."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message


def invalid(message: str) -> Refusal:
    return Refusal(Status.INVALID, message)


def refusal_for(error: Exception) -> Refusal:
    """A new one, which keeps no traceback and so no tensors alive."""
    if isinstance(error, Refusal):
        return Refusal(error.status, error.message)
    return Refusal(Status.FAILED, f"the server failed: {error!r}")


def listed(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def check_parameters(name: str, parameters: Iterable[str]) -> None:
    """Refuses parameters that cannot be ignored without changing the answer."""
    for parameter in parameters:
        if parameter in UNSUPPORTED_PARAMETERS:
            raise invalid(f'tensor "{name}": the parameter "{parameter}" is not supported')


def narrowed(values: Array, dtype: np.dtype[Any]) -> Array:
    with np.errstate(over="ignore"):
        result = values.astype(dtype)
    if np.any(np.isinf(result) & ~np.isinf(values)):
        raise OverflowError
    return result


def converted(values: Array, dtype: np.dtype[Any]) -> Array:
    """From Python's numbers. Raises `OverflowError` for one that does not fit, which NumPy 1 would wrap around."""
    if dtype.kind not in VALUE_TYPES:
        return narrowed(values.astype(float), dtype)
    if dtype.kind != "b" and values.size > 0:
        limits = np.iinfo(dtype)
        if values.min() < limits.min or values.max() > limits.max:
            raise OverflowError
    return values.astype(dtype)


@dataclass(frozen=True)
class Declared:
    """An input as a request describes it. Nothing is allocated before its data proves to be that large."""

    name: str
    datatype: str
    shape: list[int]

    def __post_init__(self) -> None:
        if self.datatype not in DTYPES:
            raise self.refusal(f'the datatype "{self.datatype}" is none of {", ".join(DTYPES)}')
        if len(self.shape) > LARGEST_RANK:
            raise self.refusal(f"its shape has {len(self.shape)} axes, and the limit is {LARGEST_RANK}")
        if not all(type(size) is int and 0 <= size <= LARGEST_SIZE for size in self.shape):
            raise self.refusal(f"its shape {self.shape} must hold whole numbers from 0 to {LARGEST_SIZE}")

    def refusal(self, cause: str) -> Refusal:
        return invalid(f'input "{self.name}": {cause}')

    def from_bytes(self, data: bytes | memoryview) -> Array:
        dtype = DTYPES[self.datatype]
        needed = math.prod(self.shape) * dtype.itemsize
        if len(data) != needed:
            raise self.refusal(f"{self.datatype} {self.shape} takes {needed} bytes, but {len(data)} came")
        return self._shaped(np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype))

    def from_values(self, values: Sequence[Any]) -> Array:
        """The values may be flat, or nested like the shape."""
        dtype = DTYPES[self.datatype]
        given = np.array(values, object)  # Any other type would round large integers, and read strings as numbers.
        allowed = VALUE_TYPES.get(dtype.kind, {int, float})
        kinds = set(map(type, given.ravel()))
        if str in kinds and float in allowed:
            given = np.frompyfunc(lambda value: NOT_FINITE.get(value, value) if type(value) is str else value, 1, 1)(
                given
            )
            kinds = set(map(type, given.ravel()))
        if strange := kinds - allowed:
            raise self.refusal(f"its data holds a {strange.pop().__name__}, which is no {self.datatype}")
        if given.size != math.prod(self.shape):
            raise self.refusal(f"the shape {self.shape} takes {math.prod(self.shape)} values, but {given.size} came")
        if given.ndim > 1 and list(given.shape) != self.shape:
            raise self.refusal(f"its data is nested as {list(given.shape)}, but its shape is {self.shape}")
        try:
            return self._shaped(converted(given, dtype))
        except OverflowError:
            raise self.refusal(f"its data holds a value outside the range of {self.datatype}") from None

    def _shaped(self, elements: Array) -> Array:
        try:
            return elements.reshape(self.shape)
        except ValueError:  # Empty, yet with more elements in its other axes than NumPy can count.
            raise self.refusal(f"the shape {self.shape} is too large") from None


def add_input(inputs: Tensors, name: str, array: Array) -> None:
    if name in inputs:
        raise invalid(f'input "{name}" is given twice')
    inputs[name] = array


def describe(name: str, array: Array) -> dict[str, Any]:
    return {"name": name, "datatype": DATATYPES[array.dtype.name], "shape": list(array.shape)}
