"""Shapes, types, logging and the choice of device."""

import functools
import math
import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np

import ingot
from ingot._device_memory import current_gpu
from ingot._errors import refusal
from ingot._tensor import as_shape
from ingot.tensorrt._enums import DataType, Severity

TYPE_NAMES = {
    DataType.FLOAT: "float32",
    DataType.HALF: "float16",
    DataType.INT8: "int8",
    DataType.INT32: "int32",
    DataType.BOOL: "bool",
    DataType.UINT8: "uint8",
    DataType.FP8: "float8_e4m3fn",
    DataType.BF16: "bfloat16",
    DataType.INT64: "int64",
}
TYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}


def data_type(tensor: ingot.TensorInfo) -> DataType:
    if tensor.dtype not in TYPES:
        raise refusal(f"TensorRT has no type {tensor.dtype}", "build it with another type", f'tensor "{tensor.name}"')
    return TYPES[tensor.dtype]


def nearest_type(tensor: ingot.TensorInfo) -> str:
    """What a network's tensor becomes if TensorRT lacks its type."""
    return tensor.dtype if tensor.dtype in TYPES else "float32" if "float" in tensor.dtype else "int64"


def nptype(trt_type: DataType) -> type[np.generic]:
    if trt_type in (DataType.BF16, DataType.FP8):
        raise TypeError(f"NumPy has no type for {trt_type}")
    kind: type[np.generic] = np.dtype(TYPE_NAMES[trt_type]).type
    return kind


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


class Dims(list[int]):
    """A shape, with -1 for each size that is not known. As in TensorRT, it equals, prints and slices as a tuple."""

    MAX_DIMS = 8

    def __init__(self, shape: Sequence[int] = (), *more: int) -> None:
        super().__init__(as_shape((shape, *more) if more else shape))  # type: ignore[arg-type]

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, list | tuple) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(tuple(self))


Dims2 = Dims3 = Dims4 = Dims


def dims_of(tensor: ingot.TensorInfo) -> Dims:
    return Dims([size if isinstance(size, int) else -1 for size in tensor.shape])


S = TypeVar("S", bound="Scoped")


class Scoped:
    """TensorRT's objects work in `with`. Leaving it releases nothing: they last while they are referred to."""

    def __enter__(self: S) -> S:
        return self

    def __exit__(self, *_: object) -> None:
        return None


class IHostMemory(bytes, Scoped):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)


class ILogger(Scoped):
    Severity = Severity
    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity

    def log(self, severity: Any, msg: str) -> None:
        raise NotImplementedError


class Logger(ILogger):
    """Prints to the standard error."""

    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[{time.strftime('%m/%d/%Y-%H:%M:%S')}] [Ingot] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


def forward_to(logger: ILogger) -> Callable[[str, str], None]:
    return lambda severity, message: logger.log(Severity[severity.upper()], message)


class _Logging(Protocol):
    logger: ILogger


L = TypeVar("L", bound=_Logging)
P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F")


def logged(failure: F) -> Callable[[Callable[Concatenate[L, P], R]], Callable[Concatenate[L, P], R | F]]:
    """Makes a method log an `ingot.Error` and return `failure`, as TensorRT's do."""

    def decorate(method: Callable[Concatenate[L, P], R]) -> Callable[Concatenate[L, P], R | F]:
        @functools.wraps(method)
        def call(self: L, /, *arguments: P.args, **options: P.kwargs) -> R | F:
            try:
                return method(self, *arguments, **options)
            except ingot.Error as error:
                self.logger.log(Severity.ERROR, str(error))
                return failure

        return call

    return decorate


def device() -> str:
    """Callers pass bare addresses, so the CPU is never chosen for them."""
    return os.environ.get("INGOT_DEVICE") or f"cuda:{current_gpu()}"
