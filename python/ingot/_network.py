"""ONNX models: from a file, from bytes, or built in code."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ingot import _core
from ingot._attributes import plain_attribute
from ingot._frameworks import hold
from ingot._options import Bytes, Path
from ingot._plugin import Plugin, native_plugin
from ingot._types import NAMES, type_number


class TensorInfo(NamedTuple):
    """An input or an output. A size that each run decides is its name, or None if it has none."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...]


def tensor_infos(described: Iterable[tuple[str, int, tuple[int | str | None, ...]]]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(name, NAMES[number], shape) for name, number, shape in described)


def _names(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class Network:
    """An ONNX model. Values go by name; each is defined once, and before it is used."""

    def __init__(self, opset: int = 20) -> None:
        """An empty network, whose operators have the meaning of that ONNX operator set."""
        self._native = _core.Network(opset)

    @classmethod
    def from_onnx(cls, path: Path) -> "Network":
        """External data is read from the model's folder."""
        network = cls()
        network._native = _core.Network.from_onnx(os.fsencode(path))
        return network

    @classmethod
    def from_bytes(cls, data: Bytes) -> "Network":
        network = cls()
        with memoryview(data) as view:
            network._native = _core.Network.from_bytes(_core.address_of(view), view.nbytes)
        return network

    def save(self, path: Path) -> None:
        """Writes an ONNX file, atomically. Weights beyond ONNX's 2 GB go to a second, whose name ends in ".data"."""
        self._native.save(os.fsencode(path))

    def to_bytes(self) -> bytes:
        return self._native.to_bytes()

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return tensor_infos(self._native.inputs())

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        """As the model declares them. An engine's are exact."""
        return tensor_infos(self._native.outputs())

    def add_input(self, name: str, dtype: Any, shape: Sequence[int | str | None]) -> None:
        """Equal names in shapes mean equal sizes."""
        axes = ["" if axis is None else axis if isinstance(axis, str) else operator.index(axis) for axis in shape]
        self._native.add_input(name, type_number(dtype), axes)

    def add_constant(self, name: str, value: Any) -> None:
        """The elements are copied."""
        held = hold(name, value)
        self._native.add_constant(name, held[0])

    def add_node(
        self,
        op_type: str | Plugin,
        inputs: str | Sequence[str],
        outputs: str | Sequence[str],
        attributes: Mapping[str, Any] | None = None,
    ) -> None:
        """An ONNX operator or a plugin. An empty name leaves out an optional input or output."""
        held = [plain_attribute(name, value) for name, value in (attributes or {}).items()]
        operation = native_plugin(op_type) if isinstance(op_type, Plugin) else op_type
        self._native.add_node(operation, _names(inputs), _names(outputs), [attribute for attribute, _ in held])

    def mark_output(self, name: str) -> None:
        self._native.mark_output(name)
