"""Finds the memory of NumPy's, PyTorch's and DLPack's tensors, and makes results of the same kind.

PyTorch is never imported here: whoever has one of its tensors has done that.
"""

import contextlib
import operator
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from ingot import _core
from ingot._device_memory import DeviceMemory
from ingot._errors import Error, refusal
from ingot._tensor import DLPACK_CPU, DLPACK_CUDA, HOST, Memory, Shape, Tensor, byte_count, tensor_at
from ingot._types import NAMES, NUMBERS_FROM_DLPACK, numpy_type, type_number

DLPACK_PINNED = 3
DLPACK_MANAGED = 13

# Memory, and what keeps it alive.
Held = tuple[Memory, Any]


def _not_dense() -> Error:
    return refusal("its elements are not contiguous and in row-major order", "make a contiguous copy")


def _read_only() -> Error:
    return refusal("it is read-only, so it cannot take an output")


class Framework:
    """Any producer of DLPack. Its results are NumPy arrays on the host, and `Tensor`s on a GPU."""

    def gpu_of(self, tensor: Any) -> int:
        kind, ordinal = tensor.__dlpack_device__()
        if kind in (DLPACK_CUDA, DLPACK_MANAGED):
            return int(ordinal)
        if kind in (DLPACK_CPU, DLPACK_PINNED):
            return HOST
        raise refusal(f"it is on DLPack's device type {kind}", "move it to the CPU or to an NVIDIA GPU")

    def current_stream(self, gpu: int) -> int:
        return 0

    def on_stream(self, stream: int, gpu: int) -> contextlib.AbstractContextManager[object] | None:
        """A context manager that makes the framework allocate and copy on that stream, if one is needed."""
        return None

    def hold(self, tensor: Any, stream: int | None, may_copy: bool, is_written: bool) -> Held:
        if isinstance(tensor, Tensor):
            if is_written and not tensor._is_writable:
                raise _read_only()
            return tensor._memory, tensor
        gpu = self.gpu_of(tensor)
        # DLPack calls the default stream 1. The producer orders its own work before that stream's.
        options = {} if gpu == HOST else {"stream": stream or 1}
        try:
            capsule = tensor.__dlpack__(max_version=(1, 1), **options)
        except TypeError:
            capsule = tensor.__dlpack__(**options)
        address, element, shape, is_dense, is_writable = _core.read_capsule(capsule)
        if element not in NUMBERS_FROM_DLPACK:
            raise refusal("Ingot knows no DLPack type of code {}, {} bits and {} lanes".format(*element))
        if is_written and not is_writable:
            raise _read_only()
        if is_dense:
            return (address, NUMBERS_FROM_DLPACK[element], shape, gpu), capsule
        if may_copy and gpu == HOST:
            return NUMPY.hold(np.from_dlpack(tensor), stream, may_copy, is_written)
        raise _not_dense()

    def empty(self, number: int, shape: Shape, gpu: int) -> Held:
        if gpu == HOST and (dtype := numpy_type(number)) is not None:
            array = np.empty(shape, dtype)
            return (_core.address_of(array), number, shape, HOST), array
        size = byte_count((0, number, shape, gpu))
        owner = np.empty(size, np.uint8) if gpu == HOST else DeviceMemory(size, gpu)
        address = owner.address if isinstance(owner, DeviceMemory) else _core.address_of(owner)
        return (address, number, shape, gpu), tensor_at((address, number, shape, gpu), owner)

    def copy_of(self, source: Memory, gpu: int, stream: int) -> Any:
        memory, tensor = self.empty(source[1], source[2], gpu)
        _core.copy(source, memory, stream)
        return tensor

    def start_of(self, tensor: Any, held: Held, shape: Shape) -> Any:
        """The first elements of a tensor, under another shape."""
        (address, number, _, gpu), owner = held
        return tensor_at((address, number, shape, gpu), owner)


class NumPy(Framework):
    def gpu_of(self, tensor: Any) -> int:
        return HOST

    def hold(self, tensor: Any, stream: int | None, may_copy: bool, is_written: bool) -> Held:
        flags = tensor.flags
        if is_written and not flags.writeable:
            raise _read_only()
        if not flags.c_contiguous:
            if not may_copy:
                raise _not_dense()
            tensor = tensor.copy()
        return (_core.address_of(tensor), type_number(tensor.dtype), tensor.shape, HOST), tensor

    def start_of(self, tensor: Any, held: Held, shape: Shape) -> Any:
        return np.ndarray(shape, tensor.dtype, tensor)


class ArrayLike(NumPy):
    """Lists, numbers and the like, which have no memory to share."""

    def hold(self, tensor: Any, stream: int | None, may_copy: bool, is_written: bool) -> Held:
        if may_copy and (array := np.asarray(tensor)).dtype.kind not in "OSU":
            return super().hold(array, stream, may_copy, is_written)
        raise TypeError(f"expected a tensor of NumPy, PyTorch or DLPack, not {type(tensor).__name__}")


class Torch(Framework):
    """Asks PyTorch directly, which is several times faster than its DLPack."""

    def __init__(self) -> None:
        self.torch: Any = sys.modules["torch"]
        self.types = {number: getattr(self.torch, name, None) for number, name in NAMES.items()}
        self.raw_stream = getattr(self.torch._C, "_cuda_getCurrentRawStream", None)

    def gpu_of(self, tensor: Any) -> int:
        if tensor.is_cuda:
            return int(tensor.get_device())
        if tensor.is_cpu:
            return HOST
        raise refusal(f"it is on the device {tensor.device}", "move it to the CPU or to an NVIDIA GPU")

    def current_stream(self, gpu: int) -> int:
        return int(self.raw_stream(gpu) if self.raw_stream else self.torch.cuda.current_stream(gpu).cuda_stream)

    def on_stream(self, stream: int, gpu: int) -> contextlib.AbstractContextManager[object] | None:
        if stream == self.current_stream(gpu):
            return None
        cuda = self.torch.cuda
        scope: contextlib.AbstractContextManager[object] = cuda.stream(
            cuda.ExternalStream(stream, gpu) if stream else cuda.default_stream(gpu)
        )
        return scope

    def hold(self, tensor: Any, stream: int | None, may_copy: bool, is_written: bool) -> Held:
        if not tensor.is_contiguous() or tensor.is_neg():
            if not may_copy:
                raise _not_dense()
            tensor = tensor.resolve_neg().contiguous()
        return (tensor.data_ptr(), type_number(tensor.dtype), tuple(tensor.shape), self.gpu_of(tensor)), tensor

    def empty(self, number: int, shape: Shape, gpu: int) -> Held:
        tensor = self.torch.empty(shape, dtype=self.types[number], device="cpu" if gpu == HOST else gpu)
        return (tensor.data_ptr(), number, shape, gpu), tensor

    def copy_of(self, source: Memory, gpu: int, stream: int) -> Any:
        if HOST in (gpu, source[3]) or byte_count(source) == 0:
            return super().copy_of(source, gpu, stream)
        copy = self.torch.from_dlpack(tensor_at(source)).clone()
        self.torch.cuda.current_stream(gpu).synchronize()  # The next run may be on another stream.
        return copy

    def start_of(self, tensor: Any, held: Held, shape: Shape) -> Any:
        return tensor.view(-1)[: self.torch.Size(shape).numel()].view(shape)


NUMPY = NumPy()
_by_class: dict[type, Framework] = {np.ndarray: NUMPY}


def framework_of(tensor: object) -> Framework:
    kind = type(tensor)
    if kind not in _by_class:
        if isinstance(tensor, np.ndarray):
            _by_class[kind] = NUMPY
        elif isinstance(tensor, getattr(sys.modules.get("torch"), "Tensor", ())):
            _by_class[kind] = Torch()
        else:
            _by_class[kind] = Framework() if hasattr(tensor, "__dlpack__") else ArrayLike()
    return _by_class[kind]


def hold(name: str, tensor: object, stream: int | None = None, may_copy: bool = True, is_written: bool = False) -> Held:
    try:
        return framework_of(tensor).hold(tensor, stream, may_copy, is_written)
    except Error as error:
        raise Error(error.code, error.cause, f'tensor "{name}"', error.remedy) from None


def home_of(tensors: Iterable[object]) -> tuple[Framework, int]:
    """The framework and the GPU of the first tensor on a GPU, or else the first one's framework."""
    first = None
    for tensor in tensors:
        framework = framework_of(tensor)
        if (gpu := framework.gpu_of(tensor)) != HOST:
            return framework, gpu
        first = first or framework
    return first or NUMPY, HOST


def ready_stream(tensors: Iterable[object]) -> int:
    """The stream whose work must be done before these tensors are read."""
    framework, gpu = home_of(tensors)
    return 0 if gpu == HOST else framework.current_stream(gpu)


def stream_handle(stream: Any) -> int:
    """The cudaStream_t of a number, or of a stream of PyTorch, CuPy, PyCUDA or cuda.core."""
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    return operator.index(getattr(stream, "handle", stream))
