"""Tensors that belong to no framework."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingot import _core
from ingot._errors import refusal
from ingot._types import DLPACK_TYPES, NAMES, item_size, numpy_type, type_number

Shape = tuple[int, ...]
# An address, ONNX's number for the type, the shape, and a GPU's ordinal or HOST.
Memory = tuple[int, int, Shape, int]
HOST = -1

DLPACK_CPU = 1
DLPACK_CUDA = 2


def as_shape(sizes: Sequence[int]) -> Shape:
    return tuple(map(operator.index, sizes))


def byte_count(memory: Memory) -> int:
    return math.prod(memory[2]) * item_size(memory[1])


class Tensor:
    """Dense, row-major memory that any consumer of DLPack can use in place, as in `torch.from_dlpack(tensor)`."""

    __slots__ = ("_is_writable", "_memory", "_owner")

    def __init__(
        self, address: int, dtype: Any, shape: Sequence[int], device: str = "cpu", *, owner: object = None
    ) -> None:
        """Describes memory of yours, unchecked. `owner` is kept alive with the tensor."""
        self._memory: Memory = (operator.index(address), type_number(dtype), as_shape(shape), _core.ordinal(device))
        self._owner = owner
        self._is_writable = True
        if address < 0 or min(shape, default=0) < 0 or (address == 0 and math.prod(shape) > 0):
            raise refusal(f"no tensor of shape {self.shape} lies at address {address}")

    @property
    def address(self) -> int:
        return self._memory[0]

    @property
    def dtype(self) -> str:
        return NAMES[self._memory[1]]

    @property
    def shape(self) -> Shape:
        return self._memory[2]

    @property
    def device(self) -> str:
        return "cpu" if self._memory[3] == HOST else f"cuda:{self._memory[3]}"

    def numpy(self) -> NDArray[Any]:
        """Shares host memory, and copies a GPU's."""
        _, number, shape, gpu = self._memory
        dtype = numpy_type(number)
        if dtype is None:
            raise refusal(f"NumPy has no type {self.dtype}", "pip install ml_dtypes")
        size = byte_count(self._memory)
        if gpu == HOST and size > 0:
            raw = _core.lend((self.address, 2, (size,), HOST), DLPACK_TYPES[2], self._is_writable, self)
            return np.ndarray(shape, dtype, raw)
        array = np.empty(shape, dtype)
        _core.copy(self._memory, (_core.address_of(array), number, shape, HOST), 0)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self._memory[3] != HOST:
            raise ValueError("a tensor on a GPU reaches NumPy only as a copy")
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> object:
        return _core.lend(self._memory, DLPACK_TYPES[self._memory[1]], self._is_writable, self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CPU, 0) if self._memory[3] == HOST else (DLPACK_CUDA, self._memory[3])

    def __reduce__(self) -> Any:
        raise TypeError("an ingot.Tensor only points to its memory; copy or pickle its numpy()")

    def __repr__(self) -> str:
        return f"Tensor({self.address:#x}, {self.dtype!r}, {self.shape}, {self.device!r})"


def tensor_at(memory: Memory, owner: object = None, is_writable: bool = True) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._memory, tensor._owner, tensor._is_writable = memory, owner, is_writable
    return tensor
