"""Shapes, types, weights, and the base of the classes that wrap the C++ interface."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from ingot import _core
from ingot._tensor import as_shape
from ingot.tensorrt._enums import RELEASE, DataType, Severity

native: Any = _core.tensorrt

_NUMPY_TYPES = {
    "FLOAT": "float32",
    "HALF": "float16",
    "INT8": "int8",
    "INT32": "int32",
    "BOOL": "bool",
    "UINT8": "uint8",
    "INT64": "int64",
}
_TYPES = {name: DataType[key] for key, name in _NUMPY_TYPES.items() if key in DataType.__members__}


def nptype(trt_type: DataType) -> type[np.generic]:
    if trt_type.name not in _NUMPY_TYPES:
        raise TypeError(f"NumPy has no type for {trt_type}")
    kind: type[np.generic] = np.dtype(_NUMPY_TYPES[trt_type.name]).type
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


Dims2 = Dims3 = Dims4 = DimsHW = Permutation = Dims


def dims_or_none(sizes: Sequence[int] | None) -> Dims | None:
    return None if sizes is None else Dims(sizes)


class Weights:
    """Refers to an array, or to `count` values at an address. They are read when the engine is built."""

    def __init__(self, a: Any = DataType.FLOAT, ptr: int = 0, count: int = 0, *, type: DataType | None = None) -> None:
        self._array = None
        if not isinstance(a, DataType):
            array = np.asarray(a)
            # As in TensorRT, an array of 64 bits is narrowed where the release lacks its type.
            nearest = {"float64": "float32", "int64": "int32"}.get(array.dtype.name)
            if array.dtype.name not in _TYPES and nearest is None:
                raise TypeError(f"weights cannot be of {array.dtype}")
            self._array = np.ascontiguousarray(array, None if array.dtype.name in _TYPES else nearest)
            a, ptr, count = _TYPES[self._array.dtype.name], self._array.ctypes.data, array.size
        self.dtype: DataType = a if type is None else type
        self.size = count
        self._plain = self.dtype, int(ptr), count

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def numpy(self) -> Any:
        return self if self._array is None else self._array.reshape(-1)

    def __len__(self) -> int:
        return self.size


def as_weights(given: Any) -> Weights:
    return given if isinstance(given, Weights) else Weights() if given is None else Weights(given)


def buffer_of(data: Any) -> Any:
    """An array over any bytes, which gives their address."""
    return np.frombuffer(data, np.uint8)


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


def host_memory(made: Any) -> IHostMemory | None:
    return None if made is None else IHostMemory(made.bytes())


class Wrapper(Scoped):
    """An object of the C++ interface. It takes only the attributes that it honours, and ignores none."""

    _native: Any
    _until_8: ClassVar[str] = ""  # The members that later releases lack.
    _until_10: ClassVar[str] = ""

    def __init_subclass__(cls) -> None:
        for last, key in (8, "_until_8"), (10, "_until_10"):
            for name in vars(cls).get(key, "").split() if RELEASE > last else ():
                delattr(cls, name)

    def __setattr__(self, name: str, value: object) -> None:
        is_taken = name[0] == "_" or name == "logger" or hasattr(getattr(type(self), name, None), "__set__")
        if is_taken:
            super().__setattr__(name, value)
        elif value != getattr(self, name, None):  # Such as None for an allocator.
            raise AttributeError(f"Ingot cannot honour {type(self).__name__}.{name} in release {RELEASE}")


def forwarded(getter: str, setter: str = "", kind: Callable[[Any], Any] = lambda value: value) -> Any:
    """A property that is a getter, and perhaps a setter, of the C++ interface."""
    return property(
        lambda self: kind(getattr(self._native, getter)()),
        (lambda self, value: getattr(self._native, setter)(value)) if setter else None,
    )


def hint(name: str, default: object = None) -> Any:
    """A property that cannot change a result. It is only stored, and the logger is told so."""

    def store(self: Any, value: object) -> None:
        if value != getattr(self, name):
            self.logger.log(Severity.INFO, f"{type(self).__name__}.{name} changes nothing in Ingot")
        vars(self)[f"_{name}"] = value

    return property(lambda self: vars(self).get(f"_{name}", default), store)
