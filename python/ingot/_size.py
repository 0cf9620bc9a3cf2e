"""Symbolic sizes, in which a plugin states the shapes of its outputs."""

from __future__ import annotations

import operator

from ingot import _core

_ADD, _SUBTRACT, _MULTIPLY, _DIVIDE, _MIN, _MAX = range(6)  # As in plugin_abi.h.


class Size:
    """The size of an axis that each run decides. It takes +, -, *, // and %, within one call of `Plugin.outputs`."""

    def __init__(self, call: _core.ShapeCall, handle: int) -> None:
        self._call = call
        self._handle = handle

    def _combine(self, operation: int, a: Size | int, b: Size | int) -> Size | int:
        return size_of(self._call, self._call.combine(operation, handle_of(self._call, a), handle_of(self._call, b)))

    def __add__(self, other: Size | int) -> Size | int:
        return self._combine(_ADD, self, other)

    def __sub__(self, other: Size | int) -> Size | int:
        return self._combine(_SUBTRACT, self, other)

    def __rsub__(self, other: int) -> Size | int:
        return self._combine(_SUBTRACT, other, self)

    def __mul__(self, other: Size | int) -> Size | int:
        return self._combine(_MULTIPLY, self, other)

    def __floordiv__(self, other: Size | int) -> Size | int:
        return self._combine(_DIVIDE, self, other)

    def __rfloordiv__(self, other: int) -> Size | int:
        return self._combine(_DIVIDE, other, self)

    def __mod__(self, other: Size | int) -> Size | int:
        return self - self // other * other

    __radd__ = __add__
    __rmul__ = __mul__

    def min(self, other: Size | int) -> Size | int:
        return self._combine(_MIN, self, other)

    def max(self, other: Size | int) -> Size | int:
        return self._combine(_MAX, self, other)

    def require_at_most(self, other: Size | int, message: str) -> None:
        """Where it does not hold, the run fails with the message."""
        self._call.require_at_most(self._handle, handle_of(self._call, other), message)

    def require_at_least(self, other: Size | int, message: str) -> None:
        self._call.require_at_most(handle_of(self._call, other), self._handle, message)

    def __eq__(self, other: object) -> bool:
        raise TypeError("only a run can compare this size; use require_at_most and require_at_least")

    def __bool__(self) -> bool:
        raise TypeError("only a run can tell whether this size is 0")


def size_of(call: _core.ShapeCall, handle: int) -> Size | int:
    constant = call.value(handle)
    return Size(call, handle) if constant is None else constant


def handle_of(call: _core.ShapeCall, size: Size | int) -> int:
    if not isinstance(size, Size):
        return call.constant(operator.index(size))
    if size._call is not call:
        raise ValueError("this size was given to an earlier call of outputs")
    return size._handle
