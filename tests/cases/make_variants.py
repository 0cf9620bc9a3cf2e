"""Write seeded random variants of single operators: modes, ranks, opsets, and static or dynamic shapes.

Usage: python make_variants.py OUT_DIR [COUNT_PER_KIND] [FIRST_SEED]

Each case is a folder in the ONNX backend-test layout. Expected outputs come from oracles.py; a variant that ONNX
Runtime refuses is left out. The kinds stay clear of corners where ONNX Runtime departs from the specification.
"""

import sys
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import oracles
from onnx import helper, numpy_helper
from random_inputs import normal

Shape = Sequence[int]
INT64_MAX = np.iinfo(np.int64).max


@dataclass
class Data:
    """An input of the model, whose sizes may be declared dynamic but for the `fixed` axes."""

    value: np.ndarray
    fixed: Sequence[int] = ()


class Variant:
    """A model under construction, with the random generator that makes its choices."""

    def __init__(self, seed: int) -> None:
        self.rng = np.random.default_rng(seed)
        self.opset = 21
        self.dynamic_share = self.pick(0, 0.5, 1)
        self.graph = helper.make_graph([], "variant", [], [])
        self.feeds: dict[str, np.ndarray] = {}
        self.names = 0

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def numbers(self, count: int, low: int = 1, high: int = 5) -> Any:
        return [self.between(low, high) for _ in range(count)]

    def axes(self, rank: int, count: int) -> Any:
        return [int(axis) - self.pick(0, rank) for axis in self.rng.permutation(rank)[:count]]

    def normal(self, *shape: int) -> np.ndarray:
        return normal(self.rng, *shape)

    def data(self, *shape: int, fixed: Sequence[int] = ()) -> Data:
        return Data(self.normal(*shape), fixed)

    def ties(self, *shape: int) -> Data:
        return Data(np.asarray(self.rng.integers(-2, 3, shape), self.pick(np.float32, np.int32, np.int64)))

    def indices(self, extent: int, *shape: int) -> np.ndarray:
        return np.asarray(self.rng.integers(-extent, extent, shape))

    def setting(self, value: Any, dtype: Any = np.int64) -> Data | np.ndarray:
        """A constant, or now and then an input."""
        array = np.asarray(value, dtype)
        return Data(array, range(array.ndim)) if self.rng.random() < 0.25 else array

    def name(self, value: Data | np.ndarray | str | None) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        self.names += 1
        name = f"v{self.names}"
        if not isinstance(value, Data):
            self.graph.initializer.append(numpy_helper.from_array(value, name))
            return name
        shape = [
            size if axis in value.fixed or self.rng.random() >= self.dynamic_share else self.pick(f"n{size}", None)
            for axis, size in enumerate(value.value.shape)
        ]
        element = helper.np_dtype_to_tensor_dtype(value.value.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        self.feeds[name] = value.value
        return name

    def node(self, op_type: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        """Adds a node, whose outputs are the model's until another is added. Returns the first."""
        sources = [self.name(value) for value in inputs]
        results = [f"n{len(self.graph.node)}_{slot}" for slot in range(outputs)]
        self.graph.node.append(helper.make_node(op_type, sources, results, **attributes))
        del self.graph.output[:]
        self.graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
        return results[0]

    def model(self) -> onnx.ModelProto:
        return helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)


Kind = Callable[[Variant], object]
KINDS: list[Kind] = []


def kind(make: Kind) -> Kind:
    KINDS.append(make)
    return make


def stretchable(v: Variant, shape: Shape) -> list[int]:
    return [v.pick(size, size, 1) for size in shape[v.between(0, len(shape)) :]]


@kind
def broadcasting(v: Variant) -> None:
    shape = v.numbers(v.between(0, 4), 0, 4)
    a, b, c = (v.data(*stretchable(v, shape)) for _ in range(3))
    total = v.node(v.pick("Add", "Mul", "Max"), a, b)
    v.node("Where", v.node("Less", total, c), total, v.node("Expand", c, v.setting(stretchable(v, shape))))


@kind
def size_arithmetic(v: Variant) -> None:
    """Sizes that the importer folds must equal those that a run would compute."""
    shape = v.node("Shape", v.data(*v.numbers(3, 1, 12)))
    is_real = v.pick(False, True)
    dtype = np.float32 if is_real else np.int64
    sizes = [v.node("Cast", v.node("Gather", shape, np.array(axis)), to=1 if is_real else 7) for axis in range(3)]
    numbers = [np.array(n, dtype) for n in ((-3, 2, 7, 0.5, 1.5, 0.7) if is_real else (-3, -1, 2, 7))]
    value = sizes[0]
    for _ in range(v.between(1, 5)):
        other = v.pick(*sizes, *numbers)
        op_type = v.pick("Add", "Sub", "Mul", "Div", "Min", "Max", "Mod", "Where", "Unary")
        if op_type == "Unary":
            value = v.node(v.pick("Neg", "Abs", "Sign", *(("Floor", "Ceil", "Round") if is_real else ())), value)
        elif op_type == "Where":
            value = v.node("Where", v.node(v.pick("Less", "Equal", "GreaterOrEqual"), value, other), sizes[1], value)
        elif op_type == "Mod":
            value = v.node("Mod", value, other, fmod=1 if is_real else v.pick(0, 1))
        else:
            value = v.node(op_type, value, other)
    v.node("Cast", value, to=7)


@kind
def slices(v: Variant) -> None:
    shape = v.numbers(v.between(1, 3), 1, 7)
    count = v.between(1, len(shape))
    steps = [v.pick(1, 1, 2, 3, -1, -2) for _ in range(count)]
    starts = [v.pick(v.between(-9, 9), 0, INT64_MAX, -(2**32)) for _ in steps]
    ends = [v.pick(v.between(-9, 9), v.between(-9, 9), INT64_MAX if step > 0 else -INT64_MAX) for step in steps]
    lists = (starts, ends, v.axes(len(shape), count), steps)
    v.node("Slice", v.data(*shape), *map(v.setting, lists))


@kind
def pads(v: Variant) -> None:
    shape, mode = v.numbers(v.between(1, 4), 3, 6), v.pick("constant", "reflect", "edge", "wrap")
    axes = v.axes(len(shape), v.between(1, len(shape)))
    amounts = v.numbers(2 * len(axes), -1 if mode in ("constant", "edge") else 0, 2)
    v.node("Pad", v.data(*shape), v.setting(amounts), v.setting(1.5, np.float32), v.setting(axes), mode=mode)


@kind
def reshapes(v: Variant) -> None:
    a, b, c = v.numbers(3)
    target = v.pick([0, -1], [-1], [a * b, c], [0, 0, 1, -1], [-1, c, 1], [c, -1, a], [0, c, b])
    moved = v.node("Reshape", v.node("Transpose", v.data(c, a, b), perm=[1, 2, 0]), v.setting(target))
    v.node("Flatten", v.node("Tile", moved, v.setting(v.numbers(len(target), 0, 2))), axis=v.between(-1, len(target)))


@kind
def splits(v: Variant) -> None:
    lengths = v.numbers(v.between(1, 4), 0, 4)
    if v.pick(True, False):
        v.node("Split", v.data(2, sum(lengths)), v.setting(lengths), axis=-1, outputs=len(lengths))
    else:
        v.node("Split", v.data(v.between(4, 13), 2), num_outputs=len(lengths), outputs=len(lengths))


@kind
def blocks(v: Variant) -> None:
    block = v.between(1, 3)
    deep = v.node("SpaceToDepth", v.data(2, v.between(1, 3), 2 * block, 3 * block), blocksize=block)
    v.node("DepthToSpace", deep, blocksize=block, mode=v.pick("DCR", "CRD"))


@kind
def resizes(v: Variant) -> None:
    mode, shape = v.pick("nearest", "linear", "cubic"), [1, 2, *v.numbers(2, 2, 8)]
    transformation = v.pick("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric")
    attributes = {"mode": mode, "coordinate_transformation_mode": transformation}
    if mode == "nearest":
        attributes["nearest_mode"] = v.pick("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
    elif transformation == "half_pixel":
        attributes["antialias"] = attributes["exclude_outside"] = v.pick(0, 1)
    # Powers of two keep nearest's ties exact in ONNX Runtime's float arithmetic.
    if mode != "nearest" and v.pick(True, False):
        v.node("Resize", v.data(*shape), None, None, v.setting([1, 2, *v.numbers(2, 2, 12)]), **attributes)
        return
    whole = transformation == "align_corners" or (mode == "nearest" and transformation == "half_pixel_symmetric")
    scales = [v.pick(1, 2, 4) if whole else v.pick(0.5, 2, 4, 1 if mode == "nearest" else 1.5) for _ in range(2)]
    v.node("Resize", v.data(*shape), None, v.setting([1, 1, *scales], np.float32), **attributes)


@kind
def computed_scales(v: Variant) -> None:
    height = v.node("Add", v.node("ReduceMax", v.data(100), keepdims=1), np.array([0.5], np.float32))
    scales = v.node("Concat", np.ones(2, np.float32), height, np.array([2], np.float32), axis=0)
    v.node("Resize", v.data(1, 2, *v.numbers(2)), None, scales, mode=v.pick("nearest", "linear"))


@kind
def old_resizes(v: Variant) -> None:
    v.opset = v.pick(9, 10)
    scales = [v.pick(1, 1.5, 2, 3, 0.5 if v.opset == 10 else 4) for _ in range(2)]
    inputs = v.data(1, 2, *v.numbers(2, 2, 6)), v.setting([1, 1, *scales], np.float32)
    v.node("Upsample" if v.opset == 9 else "Resize", *inputs, mode=v.pick("nearest", "linear"))


def window(v: Variant, rank: int, dilated: bool = True) -> dict[str, Any]:
    kernel = v.numbers(rank, 1, 3)
    attributes = {"kernel_shape": kernel, "strides": v.numbers(rank, 1, 3)}
    if v.pick(True, False, False):
        attributes["strides"] = [min(pair) for pair in zip(attributes["strides"], kernel, strict=True)]
        return attributes | {"auto_pad": v.pick("VALID", "SAME_UPPER", "SAME_LOWER")}
    dilations = v.numbers(rank, 1, 2 if dilated else 1)
    return attributes | {"pads": [v.between(0, size - 1) for size in kernel * 2], "dilations": dilations}


@kind
def pools(v: Variant) -> None:
    v.opset, rank = 22, v.between(1, 3)
    x, attributes = v.data(2, 2, *v.numbers(rank, 5, 8)), window(v, rank)
    attributes["ceil_mode"] = 0 if "auto_pad" in attributes else v.pick(0, 1)
    op_type = v.pick("MaxPool", "AveragePool", "LpPool")
    if op_type == "MaxPool":
        v.node(op_type, x, outputs=v.pick(1, 2), storage_order=v.pick(0, 1), **attributes)
    elif op_type == "AveragePool":
        v.node(op_type, x, count_include_pad=v.pick(0, 1), **attributes)
    else:
        v.node(op_type, x, p=v.between(1, 3), **attributes)


@kind
def convolutions(v: Variant) -> None:
    rank, groups, inputs, outputs = v.between(1, 3), *v.numbers(3, 1, 3)
    x, attributes = v.data(2, groups * inputs, *v.numbers(rank, 5, 7)), window(v, rank)
    bias = v.pick(None, v.normal(groups * outputs))
    if v.pick(True, False):
        weights = v.normal(groups * outputs, inputs, *attributes["kernel_shape"])
        v.node("Conv", x, v.setting(weights, np.float32), bias, group=groups, **attributes)
        return
    if "pads" in attributes:
        attributes["output_padding"] = [v.between(0, stride - 1) for stride in attributes["strides"]]
    weights = v.normal(groups * inputs, outputs, *attributes["kernel_shape"])
    v.node("ConvTranspose", x, v.setting(weights, np.float32), bias, group=groups, **attributes)


@kind
def reductions(v: Variant) -> None:
    v.opset, shape = v.pick(11, 13, 18), v.numbers(v.between(1, 4))
    op_type = "Reduce" + v.pick("Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "SumSquare", "LogSumExp")
    axes, keepdims = v.axes(len(shape), v.between(1, len(shape))), v.pick(0, 1)
    if v.opset >= (13 if op_type == "ReduceSum" else 18):
        v.node(op_type, v.data(*shape), v.pick(None, v.setting(axes)), keepdims=keepdims)
    else:
        v.node(op_type, v.data(*shape), axes=v.pick(None, axes), keepdims=keepdims)


@kind
def along_an_axis(v: Variant) -> None:
    shape = v.numbers(v.between(1, 4))
    axis, flags = v.axes(len(shape), 1)[0], v.numbers(2, 0, 1)
    op_type = v.pick("ArgMax", "ArgMin", "TopK", "CumSum", "Softmax", "LogSoftmax", "Hardmax")
    if op_type.startswith("Arg"):
        v.node(op_type, v.ties(*shape), axis=axis, keepdims=flags[0], select_last_index=flags[1])
    elif op_type == "TopK":
        k = v.setting([v.between(0, shape[axis])])
        v.node(op_type, v.ties(*shape), k, axis=axis, largest=flags[0], outputs=2)
    elif op_type == "CumSum":
        v.node(op_type, v.ties(*shape), v.setting(axis), exclusive=flags[0], reverse=flags[1])
    else:
        v.opset = v.pick(11, 13)
        v.node(op_type, v.data(*shape), axis=axis)


@kind
def searches(v: Variant) -> None:
    shape = v.numbers(v.between(1, 3))
    x, axis = Data(np.asarray(v.rng.integers(0, 2, shape), np.float32)), v.pick(None, *v.axes(len(shape), 1))
    op_type = v.pick("NonZero", "Unique", "Compress")
    if op_type == "NonZero":
        v.node("GatherND", x, v.node("Transpose", v.node(op_type, v.node("Sub", x, np.array(v.pick(0, 1), "f")))))
    elif op_type == "Unique":
        v.node(op_type, x, axis=axis, sorted=v.pick(0, 1), outputs=4)
    else:
        v.node(op_type, x, Data(v.normal(shape[axis or 0]) > 0), axis=axis)


@kind
def gathers(v: Variant) -> None:
    shape = v.numbers(v.between(1, 3))
    x, axis = v.data(*shape), v.axes(len(shape), 1)[0]
    op_type = v.pick("Gather", "GatherElements", "GatherND")
    if op_type == "Gather":
        indices = v.indices(shape[axis], *v.numbers(v.between(0, 2), 0, 3))
        v.node(op_type, x, v.pick(indices, Data(indices.astype(np.int32))), axis=axis)
    elif op_type == "GatherElements":
        v.node(op_type, x, Data(v.indices(shape[axis], *(v.between(1, size) for size in shape))), axis=axis)
    else:
        batch = v.between(0, len(shape) - 1)
        tuples = np.stack([v.indices(n, *shape[:batch], 3) for n in shape[batch : v.between(batch + 1, 3)]], -1)
        v.node(op_type, x, Data(tuples, [batch + 1]), batch_dims=batch)


@kind
def scatters(v: Variant) -> None:
    shape, reduction = v.numbers(v.between(1, 3)), v.pick("none", "add", "mul", "min", "max")
    if v.pick(True, False):
        axis, part = v.axes(len(shape), 1)[0], [v.between(1, size) for size in shape]
        indices = Data(v.indices(shape[axis], *part))
        v.node("ScatterElements", v.data(*shape), indices, v.data(*part), axis=axis, reduction=reduction)
        return
    depth = v.between(1, len(shape))
    tuples = np.stack([v.indices(size, 4) for size in shape[:depth]], -1)
    v.node("ScatterND", v.data(*shape), v.setting(tuples), v.data(4, *shape[depth:]), reduction=reduction)


@kind
def products(v: Variant) -> None:
    batch, (m, k, n) = v.numbers(v.between(0, 2), 1, 3), v.numbers(3, 1, 4)
    a, b = v.pick([k], [*stretchable(v, batch), m, k]), v.pick([k], [*stretchable(v, batch), k, n])
    v.node("MatMul", v.data(*a), v.pick(v.normal(*b), v.data(*b)))


@kind
def einsums(v: Variant) -> None:
    sizes = dict(zip("abcde", v.numbers(5, 1, 4), strict=True))
    terms = ["".join(v.rng.permutation(list(sizes))[: v.between(1, 3)]) for _ in range(v.between(1, 3))]
    result = "".join(v.rng.permutation(sorted(set("".join(terms))))[: v.between(0, 3)])
    lead = v.pick("", "...")
    equation = ",".join(lead + term for term in terms) + v.pick("", f"->{lead}{result}")
    v.node("Einsum", *(v.data(*([2] if lead else []), *map(sizes.__getitem__, t)) for t in terms), equation=equation)


@kind
def normalizations(v: Variant) -> None:
    shape = [v.between(1, 3), 6, *v.numbers(2, 2, 4)]
    x, scale, bias = v.data(*shape), v.normal(6), v.normal(6)
    op_type = v.pick("Batch", "Instance", "Group", "Layer", "LRN") + "Normalization"
    if op_type.startswith("Batch"):
        v.node(op_type, x, scale, bias, v.normal(6), abs(v.normal(6)) + np.float32(0.5))
    elif op_type.startswith("Layer"):
        axis = v.between(-3, -1)
        v.node(op_type, x, v.normal(*shape[axis:]), v.pick(None, v.normal(*shape[axis:])), axis=axis, outputs=3)
    elif op_type.startswith("LRN"):
        v.node("LRN", x, size=v.pick(1, 3, 5), alpha=0.5)
    else:
        v.node(op_type, x, scale, bias, num_groups=v.pick(1, 2, 3) if op_type.startswith("Group") else None)


@kind
def grid_samples(v: Variant) -> None:
    rank = v.between(2, 3)
    mode, padding = (
        v.pick("linear", "nearest", "cubic" if rank == 2 else "linear"),
        v.pick("zeros", "border", "reflection"),
    )
    inputs = v.data(2, 2, *v.numbers(rank, 2, 5)), v.data(2, *v.numbers(rank, 1, 3), rank)
    v.node("GridSample", *inputs, mode=mode, padding_mode=padding, align_corners=v.pick(0, 1))


def boxes(v: Variant, *shape: int) -> np.ndarray:
    corner = v.rng.uniform(-1, 6, (*shape, 2))
    return np.concatenate([corner, corner + v.rng.uniform(0.5, 6, corner.shape)], -1).astype(np.float32)


@kind
def regions(v: Variant) -> None:
    v.opset, count, bins, scale = v.pick(10, 16), v.between(1, 4), v.numbers(2, 1, 3), v.pick(1.0, 0.5)
    x, corners, images = v.data(2, 3, 7, 9), boxes(v, count), v.rng.integers(0, 2, count)
    if v.pick(True, False, False):
        listed = np.column_stack([images, corners]).astype(np.float32)
        v.node("MaxRoiPool", x, Data(listed), pooled_shape=bins, spatial_scale=scale)
        return
    attributes = {"output_height": bins[0], "output_width": bins[1], "sampling_ratio": v.between(0, 2)}
    v.node("RoiAlign", x, Data(corners), Data(images), mode=v.pick("avg", "max"), spatial_scale=scale, **attributes)


@kind
def suppressions(v: Variant) -> None:
    batch, classes, count = v.between(1, 2), v.between(1, 3), v.between(1, 30)
    limits = v.setting([v.pick(0, 2, INT64_MAX)]), v.setting([v.pick(0.1, 0.5)], "f"), v.setting([v.pick(0, 9)], "f")
    inputs = Data(boxes(v, batch, count)), v.data(batch, classes, count), *limits[: v.between(1, 3)]
    v.node("NonMaxSuppression", *inputs, center_point_box=v.pick(0, 1))


@kind
def recurrences(v: Variant) -> None:
    op_type, gates = v.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = v.pick("forward", "reverse", "bidirectional")
    sides, steps, (batch, width, hidden) = 1 + (direction == "bidirectional"), v.pick(1, 4, 20), v.numbers(3, 1, 4)
    weights = [v.normal(sides, gates * hidden, size) * np.float32(0.4) for size in (width, hidden)]
    lengths, state = Data(np.array(v.numbers(batch, 1, steps), np.int32)), v.data(sides, batch, hidden)
    optional = [v.normal(sides, 2 * gates * hidden), lengths, state]
    attributes = {"direction": direction, "hidden_size": hidden, "clip": v.pick(None, 0.7)}
    if op_type == "LSTM":
        optional += [v.data(sides, batch, hidden), v.normal(sides, 3 * hidden)]
        attributes["input_forget"] = v.pick(0, 1)
    if op_type == "GRU":
        attributes["linear_before_reset"] = v.pick(0, 1)
        attributes["activations"] = v.pick(None, ["Sigmoid", "Softsign"] * sides)
    inputs = v.data(steps, batch, width), *weights, *(v.pick(None, value) for value in optional)
    v.node(op_type, *inputs, outputs=3 if op_type == "LSTM" else 2, **attributes)


@kind
def plain_recurrences(v: Variant) -> None:
    """Those that become one step."""
    op_type, gates = v.pick(("RNN", 1), ("GRU", 3), ("LSTM", 4))
    direction = v.pick("forward", "reverse", "bidirectional")
    sides, steps, batch, hidden = 1 + (direction == "bidirectional"), v.pick(2, 9), v.pick(1, 3, 11), v.pick(3, 36)
    weights = [v.normal(sides, gates * hidden, size) * np.float32(0.15) for size in (5, hidden)]
    optional = [v.normal(sides, 2 * gates * hidden), Data(np.array(v.numbers(batch, 1, steps), np.int32))]
    optional += [v.data(sides, batch, hidden) for _ in range(2 if op_type == "LSTM" else 1)]
    attributes = {"RNN": {"activations": v.pick(None, ["Relu"] * sides)}, "GRU": {"linear_before_reset": 1}}
    inputs = v.data(steps, batch, 5), *weights, *(v.pick(None, value) for value in optional)
    outputs = 3 if op_type == "LSTM" else 2
    v.node(op_type, *inputs, outputs=outputs, direction=direction, hidden_size=hidden, **attributes.get(op_type, {}))


@kind
def attentions(v: Variant) -> None:
    v.opset, (batch, groups, share, queries), past = 23, v.numbers(4, 1, 3), v.pick(0, 3)
    keys = v.data(batch, groups, queries, 8), v.data(batch, groups, queries, 4)
    cache = (v.data(batch, groups, past, 8), v.data(batch, groups, past, 4)) if past else ()
    mask = v.pick(None, v.data(*v.pick([], [batch, 1], [1, groups * share]), queries, queries + past))
    inputs = v.data(batch, groups * share, queries, 8), *keys, mask, *cache
    v.node("Attention", *inputs, is_causal=v.pick(0, 1), outputs=3 if past else 1)


@kind
def generators(v: Variant) -> None:
    dtype, op_type = v.pick(np.int32, np.int64, np.float32), v.pick("Range", "OneHot", "Trilu")
    if op_type == "Range":
        bounds = v.between(-9, 9), v.between(-9, 9), v.pick(1, 2, -1, -3, 2.5)
        v.node(op_type, *(v.setting(bound, dtype) for bound in bounds))
    elif op_type == "OneHot":
        v.node(op_type, Data(v.indices(6, 2, 3)), v.setting(4), v.setting([2, 5], "f"), axis=v.between(-3, 2))
    else:
        v.node(op_type, v.data(2, *v.numbers(2)), v.setting(v.between(-4, 4)), upper=v.pick(0, 1))


def write_case(folder: Path, model: onnx.ModelProto, data_sets: Sequence[dict[str, np.ndarray]]) -> None:
    """With ONNX Runtime's outputs."""
    inputs = [list(feeds.values()) for feeds in data_sets]
    write_expected(folder, model, list(zip(inputs, oracles.run(model, data_sets), strict=True)))


def write_checked_case(folder: Path, model: onnx.ModelProto, data_sets: Sequence[oracles.Feeds]) -> Counter[str]:
    """Also consults the reference evaluator, and returns its verdicts."""
    write_case(folder, model, data_sets)
    try:
        return oracles.cross_check(model, data_sets)
    except oracles.Disagreement as error:
        error.add_note(f"in {folder}")
        raise


def write_expected(folder: Path, model: onnx.ModelProto, runs: Sequence[tuple[Any, Any]]) -> None:
    for number, (inputs, outputs) in enumerate(runs):
        data = folder / f"test_data_set_{number}"
        data.mkdir(parents=True, exist_ok=True)
        for role, arrays in (("input", inputs), ("output", outputs)):
            for index, array in enumerate(arrays):
                onnx.save_tensor(numpy_helper.from_array(np.asarray(array)), str(data / f"{role}_{index}.pb"))
    onnx.save(model, folder / "model.onnx")


def write_variants(root: Path, count: int, first_seed: int = 0) -> dict[str, list[Path]]:
    """The folders written, by kind."""
    written: dict[str, list[Path]] = {}
    for make in KINDS:
        written[make.__name__] = []
        for seed in range(first_seed, first_seed + count):
            variant, folder = Variant(zlib.crc32(make.__name__.encode()) + seed), root / f"{make.__name__}_{seed}"
            make(variant)
            try:
                write_checked_case(folder, variant.model(), [variant.feeds])
            except oracles.Refusal:
                continue
            written[make.__name__].append(folder)
    return written


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit("usage: make_variants.py OUT_DIR [COUNT_PER_KIND] [FIRST_SEED]")
    for name, folders in write_variants(Path(sys.argv[1]), *map(int, sys.argv[2:] or [20])).items():
        print(f"{name}: {len(folders)} cases")
