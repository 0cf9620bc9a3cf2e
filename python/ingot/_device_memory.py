"""GPU memory for results, where the caller's framework offers no allocator that Ingot knows; and CUDA events."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Iterator

from ingot._errors import Error, ErrorCode


def _call(function: str, *arguments: object) -> None:
    if status := getattr(_driver(), function)(*arguments):
        code = ErrorCode.out_of_memory if status == 2 else ErrorCode.device_failure
        raise Error(code, f"a call to the CUDA driver failed: {function} returned {status}")


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)  # An engine or the caller has opened it.


@functools.cache
def _primary_context(ordinal: int) -> ctypes.c_void_p:
    device, context = ctypes.c_int(), ctypes.c_void_p()
    _call("cuDeviceGet", ctypes.byref(device), ordinal)
    _call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


@contextlib.contextmanager
def _on_gpu(ordinal: int) -> Iterator[None]:
    _call("cuCtxPushCurrent_v2", _primary_context(ordinal))
    try:
        yield
    finally:
        _call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


def current_gpu() -> int:
    """The one that this thread has selected in CUDA, if it has."""
    device = ctypes.c_int()
    with contextlib.suppress(OSError, Error):
        _call("cuCtxGetDevice", ctypes.byref(device))
    return device.value


def record_event(event: int, stream: int, ordinal: int) -> None:
    current = ctypes.c_void_p()
    _call("cuCtxGetCurrent", ctypes.byref(current))
    # The event belongs to the caller's context, which need not be the primary one.
    with contextlib.nullcontext() if current and current_gpu() == ordinal else _on_gpu(ordinal):
        _call("cuEventRecord", ctypes.c_void_p(event), ctypes.c_void_p(stream))


def _free(address: int, ordinal: int) -> None:
    with contextlib.suppress(Error), _on_gpu(ordinal):
        _call("cuMemFree_v2", ctypes.c_uint64(address))


class DeviceMemory:
    def __init__(self, size: int, ordinal: int) -> None:
        address = ctypes.c_uint64()
        with _on_gpu(ordinal):
            _call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(size, 1)))
        self.address = address.value
        weakref.finalize(self, _free, self.address, ordinal).atexit = False
