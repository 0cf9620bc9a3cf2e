"""Ingot's exception, and how Python exceptions pass through C++."""

import collections
import contextlib
import enum
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class ErrorCode(str, enum.Enum):
    """Each equals its name. The order is that of ingot::Error::Code."""

    invalid_argument = "invalid_argument"
    invalid_model = "invalid_model"
    unsupported = "unsupported"
    invalid_engine = "invalid_engine"
    io = "io"
    out_of_memory = "out_of_memory"
    device_unavailable = "device_unavailable"
    device_failure = "device_failure"
    busy = "busy"
    cancelled = "cancelled"
    shutting_down = "shutting_down"
    internal = "internal"
    plugin = "plugin"

    def __str__(self) -> str:
        return self.name


class Error(RuntimeError):
    """A failure, with the ONNX node, tensor or file concerned, and what to do about it."""

    def __init__(self, code: ErrorCode, cause: str, place: str = "", remedy: str = "") -> None:
        super().__init__(code, cause, place, remedy)
        self.code = ErrorCode(code)
        self.cause = cause
        self.place = place
        self.remedy = remedy

    def __str__(self) -> str:
        return (self.place and self.place + ": ") + self.cause + (self.remedy and "; " + self.remedy)


Error.__module__ = ErrorCode.__module__ = "ingot"


def refusal(cause: str, remedy: str = "", place: str = "") -> Error:
    return Error(ErrorCode.invalid_argument, cause, place, remedy)


def choose(choices: Mapping[str, T], name: str, what: str) -> T:
    if name not in choices:
        raise refusal(f'"{name}" is not {what}', "use one of " + ", ".join(choices))
    return choices[name]


# C++ carries only an exception's text, possibly to another thread, so the exception is looked up here by its text.
_passing_through: collections.deque[tuple[str, BaseException]] = collections.deque(maxlen=16)


def remember(exception: BaseException) -> str:
    """Called when a callback raises. The text is short enough for a plugin's message."""
    text = f"{type(exception).__name__}: {exception}".removesuffix(": ").replace("\0", " ")
    text = text.encode(errors="replace")[:900].decode(errors="ignore")
    _passing_through.append((text, exception))
    return text


def exception_for(number: int, cause: str, place: str, remedy: str) -> BaseException:
    """Called when C++ throws. What cancelled the work is raised as itself, and a plugin's failure as a cause."""
    error = Error(list(ErrorCode)[number], cause, place, remedy)
    for entry in list(_passing_through):
        text, original = entry
        if text in cause:
            with contextlib.suppress(ValueError):
                _passing_through.remove(entry)
            error.__cause__ = original
    if error.__cause__ and (error.code is ErrorCode.cancelled or not isinstance(error.__cause__, Exception)):
        return error.__cause__
    return error
