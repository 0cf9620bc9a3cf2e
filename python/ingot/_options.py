"""The values that options of a build or a load take."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ingot._errors import choose, refusal
from ingot._frameworks import Held, hold, ready_stream
from ingot._tensor import Memory, Shape, as_shape

Path = str | os.PathLike[str]
Bytes = bytes | bytearray | memoryview
Logger = Callable[[str, str], object]
Progress = Callable[[str, int, int], object]

# In the order of their C++ enumerations.
PRECISIONS = {"fp32": 0, "tf32": 1, "fp16": 2, "bf16": 3, "int8": 4, "fp8": 5}
WEIGHTS = {"as_given": 0, "int8": 1, "int4": 2}
_METHODS = {"min_max": 0, "percentile": 1, "entropy": 2}
_SEVERITIES = ("verbose", "info", "warning")


class ShapeRange(NamedTuple):
    """The shapes that an input may take, and the one to tune for."""

    min: Shape
    opt: Shape
    max: Shape


@dataclasses.dataclass(kw_only=True)
class Calibration:
    """Where int8 and fp8 find the range of each tensor."""

    samples: Iterable[Any] | None = None
    """Read once. Each is a tensor for every input by name, or the tensor of a model's only input."""
    path: Path | None = None
    """A folder of .npy or .npz samples, or a file that holds a cache."""
    cache: str = ""
    """The text of a cache, in TensorRT's format. With it, samples are used only for `max_error`."""
    method: str = "min_max"
    """Or "percentile", or "entropy"."""
    percentile: float = 99.999
    write_cache: Callable[[str], object] | None = None
    """Receives the text of a cache, once ranges have been measured."""
    plain: bool = False
    """Skips per-channel statistics: int8 is less exact, and the cache holds only what TensorRT's does."""


def shape_range(name: str, given: Sequence[Any]) -> tuple[Shape, Shape, Shape]:
    """(min, opt, max), from one shape or from three."""
    if len(given) == 0 or not hasattr(given[0], "__len__"):
        return as_shape(given), as_shape(given), as_shape(given)
    if len(given) != 3:
        raise refusal(f"it was given {len(given)} shapes", "give one, or (min, opt, max)", f'input "{name}"')
    return as_shape(given[0]), as_shape(given[1]), as_shape(given[2])


def callback_options(logger: Logger | None, progress: Progress | None) -> dict[str, object]:
    for name, callback in (("logger", logger), ("progress", progress)):
        if callback is not None and not callable(callback):
            raise TypeError(f"{name} must be callable, not {type(callback).__name__}")
    return {
        "logger": None if logger is None else lambda severity, message: logger(_SEVERITIES[severity], message),
        # Python handles Ctrl-C only while it runs Python code, so this is never None.
        "progress": lambda *now: progress is None or progress(*now) is not False,
    }


def calibration_options(given: Calibration | Path | Iterable[Any] | None, inputs: Sequence[str]) -> dict[str, object]:
    if isinstance(given, str | os.PathLike):
        given = Calibration(path=given)
    elif not isinstance(given, Calibration):
        given = Calibration(samples=given)
    fields = vars(given) | {
        "path": os.fsencode(given.path or ""),
        "samples": None if given.samples is None else _SampleSource(given.samples, inputs),
        "method": choose(_METHODS, given.method, "a calibration method"),
        "plain": bool(given.plain),
    }
    return {f"calibration.{name}": value for name, value in fields.items()}


class _SampleSource:
    def __init__(self, samples: Iterable[Any], inputs: Sequence[str]) -> None:
        if isinstance(samples, Mapping):
            raise refusal("calibration was given one sample, not a sequence of them", "put it in a list")
        self._samples = iter(samples)
        self._inputs = inputs
        self._current: dict[str, Held] = {}

    def __call__(self) -> tuple[dict[str, Memory], int] | None:
        """The next sample, and the stream on which it is ready."""
        for sample in self._samples:
            if not isinstance(sample, Mapping):
                if len(self._inputs) != 1:
                    raise refusal("a calibration sample names no input", "give a dictionary of tensors by name")
                sample = {self._inputs[0]: sample}
            stream = ready_stream(sample.values())
            self._current = {name: hold(name, tensor, stream) for name, tensor in sample.items()}
            return {name: memory for name, (memory, _) in self._current.items()}, stream
        return None
