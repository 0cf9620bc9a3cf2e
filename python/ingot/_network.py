"""ONNX models: from a file, from bytes, or built in code."""

import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ingot import _core
from ingot._attributes import plain_attribute
from ingot._frameworks import hold, ready_stream
from ingot._options import Bytes, Path
from ingot._plugin import Plugin, native_plugin
from ingot._types import NAMES, type_number

Names = str | Sequence[str]
Axes = Sequence[int | str | None]
Attributes = Mapping[str, Any] | None
# One number for every spatial axis, or one for each.
Sizes = int | Sequence[int]


class TensorInfo(NamedTuple):
    """An input, an output or any value. A size that each run decides is its name, or None if it has none."""

    name: str
    dtype: str
    shape: tuple[int | str | None, ...]


class NodeInfo(NamedTuple):
    name: str
    domain: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


def tensor_infos(described: Iterable[tuple[str, int, tuple[int | str | None, ...]]]) -> tuple[TensorInfo, ...]:
    return tuple(TensorInfo(name, NAMES[number], shape) for name, number, shape in described)


def _names(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _axes(shape: Axes) -> list[int | str]:
    return ["" if axis is None else axis if isinstance(axis, str) else operator.index(axis) for axis in shape]


def _sizes(sizes: Sizes) -> list[int]:
    return list(sizes) if isinstance(sizes, Iterable) else [sizes]


def _window(strides: Sizes, pads: Sizes, dilations: Sizes) -> _core.Window:
    return _core.Window(_sizes(strides), _sizes(pads), _sizes(dilations))


def _weights(tensor: Any, name: str = "weights") -> _core.Weights:
    stream = ready_stream([tensor])
    held = hold(name, tensor, stream)
    return _core.Weights.copy_of(held[0], stream)


def _bias(tensor: Any) -> _core.Weights | None:
    return None if tensor is None else _weights(tensor, "bias")


def _operation(op_type: str | Plugin) -> str | _core.Plugin:
    return op_type if isinstance(op_type, str) else native_plugin(op_type)


class _PlainAttributes(dict[str, object]):
    """Keeps the memory of its values alive."""

    def __init__(self, attributes: Attributes) -> None:
        self._owners = []
        for name, value in (attributes or {}).items():
            if isinstance(value, Network):
                self[name] = value._native
            elif isinstance(value, list | tuple) and value and all(isinstance(item, str) for item in value):
                self[name] = value
            else:
                self[name], owner = plain_attribute(name, value)
                self._owners.append(owner)


class Network:
    """An ONNX model. While one thread changes it, no other may use it.

    Values go by name; each is defined once, and before it is used. Tensors of any framework are copied.
    """

    def __init__(self, opset: int = 20) -> None:
        """An empty network, whose operators have the meaning of that ONNX operator set."""
        self._native = _core.Network(opset)

    @classmethod
    def _around(cls, native: _core.Network) -> "Network":
        network = cls.__new__(cls)
        network._native = native
        return network

    @classmethod
    def from_onnx(cls, path: Path) -> "Network":
        """External data is read from the model's folder."""
        # Python handles Ctrl-C only while it runs Python code.
        return cls._around(_core.Network.from_onnx(os.fsencode(path), lambda: None))

    @classmethod
    def from_bytes(cls, data: Bytes, path: Path | None = None) -> "Network":
        """With `path`, external data is read from that file's folder. The file itself is not read."""
        with memoryview(data) as view:
            return cls._around(_core.Network.from_bytes(_core.address_of(view), view.nbytes, os.fsencode(path or "")))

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
        """As declared, or else as inferred."""
        return tensor_infos(self._native.outputs())

    @property
    def nodes(self) -> tuple[NodeInfo, ...]:
        return tuple(NodeInfo(*node) for node in self._native.nodes())

    def info(self, value: str) -> TensorInfo:
        return tensor_infos([self._native.info(value)])[0]

    def add_input(self, name: str, dtype: Any, shape: Axes) -> str:
        """Equal names in shapes mean equal sizes. Returns `name`."""
        return self._native.add_input(name, type_number(dtype), _axes(shape))

    def add_constant(self, name: str, value: Any) -> str:
        return self._native.add_constant(name, _weights(value, name))

    def add_node(self, op_type: str | Plugin, inputs: Names, outputs: Names, attributes: Attributes = None) -> None:
        """Any ONNX operator, or a plugin. An empty name leaves out an optional input or output."""
        self._native.add_node(_operation(op_type), _names(inputs), _names(outputs), _PlainAttributes(attributes))

    def replace_node(self, node: str, op_type: str | Plugin, inputs: Names, attributes: Attributes = None) -> None:
        """`node` is a node's name, or one of its outputs. The new node keeps both."""
        self._native.replace_node(node, _operation(op_type), _names(inputs), _PlainAttributes(attributes))

    def mark_output(self, value: str, name: str | None = None, *, dtype: Any = None, shape: Axes = ()) -> None:
        """Under `name`, if one is given. `dtype` and `shape` are for a value whose type cannot be inferred."""
        if dtype is not None:
            if name is not None:
                self.add_node("Identity", value, name)
            self._native.mark_output(name or value, type_number(dtype), _axes(shape))
        elif name is not None:
            self._native.mark_output(value, name)
        else:
            self._native.mark_output(value)

    def unmark_output(self, name: str) -> None:
        self._native.unmark_output(name)

    def subgraph(self) -> "Network":
        """An empty network that may read this one's values, to be an attribute of an If, a Loop or a Scan."""
        return self._around(self._native.subgraph())

    # The rest add a node with one output, and return a generated name for it.

    def apply(self, op_type: str | Plugin, /, *inputs: str, **attributes: Any) -> str:
        """As in `network.apply("LeakyRelu", x, alpha=0.1)`."""
        return self._native.apply(_operation(op_type), list(inputs), _PlainAttributes(attributes))

    def constant(self, value: Any) -> str:
        return self._native.constant(_weights(value, "constant"))

    def conv(
        self,
        x: str,
        weights: Any,
        bias: Any = None,
        *,
        strides: Sizes = 1,
        pads: Sizes = 0,
        dilations: Sizes = 1,
        groups: int = 1,
    ) -> str:
        """x is [N, C, space...], and the weights are [outputs, C / groups, window...]."""
        return self._native.conv(x, _weights(weights), _bias(bias), _window(strides, pads, dilations), groups)

    def conv_transpose(
        self,
        x: str,
        weights: Any,
        bias: Any = None,
        *,
        strides: Sizes = 1,
        pads: Sizes = 0,
        dilations: Sizes = 1,
        groups: int = 1,
    ) -> str:
        """The weights are [C, outputs / groups, window...]."""
        return self._native.conv_transpose(x, _weights(weights), _bias(bias), _window(strides, pads, dilations), groups)

    def linear(self, x: str, weights: Any, bias: Any = None) -> str:
        """Along the last axis. The weights are [outputs, inputs], as in PyTorch."""
        return self._native.linear(x, _weights(weights), _bias(bias))

    def batch_norm(self, x: str, scale: Any, bias: Any, mean: Any, variance: Any, epsilon: float = 1e-5) -> str:
        return self._native.batch_norm(x, _weights(scale), _weights(bias), _weights(mean), _weights(variance), epsilon)

    def layer_norm(self, x: str, scale: Any, bias: Any, epsilon: float = 1e-5) -> str:
        """Over as many of the last axes as `scale` has."""
        return self._native.layer_norm(x, _weights(scale), _weights(bias), epsilon)

    def max_pool(self, x: str, size: Sizes, *, strides: Sizes = 1, pads: Sizes = 0, dilations: Sizes = 1) -> str:
        return self._native.max_pool(x, _sizes(size), _window(strides, pads, dilations))

    def average_pool(self, x: str, size: Sizes, *, strides: Sizes = 1, pads: Sizes = 0, dilations: Sizes = 1) -> str:
        """Padding is left out of the average."""
        return self._native.average_pool(x, _sizes(size), _window(strides, pads, dilations))

    def resize(self, x: str, scales: Sequence[float], mode: str = "nearest") -> str:
        """By a factor for each axis; `mode` is "nearest", "linear" or "cubic", as in PyTorch's `interpolate`."""
        return self._native.resize(x, scales, mode)

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        """0 keeps an axis's size, and -1 takes what is left."""
        return self._native.reshape(x, shape)

    def slice(self, x: str, axis: int, start: int, end: int, step: int = 1) -> str:
        return self._native.slice(x, axis, start, end, step)
