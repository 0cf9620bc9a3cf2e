"""Write seeded random graphs of 5 to 15 nodes, with branches, opsets 11 to 23 and two data sets of different sizes.

Usage: python make_graphs.py OUT_DIR [COUNT] [FIRST_SEED]

Each case is a folder in the ONNX backend-test layout; oracles.py gives the expected outputs. A graph grows a step at a
time. Each step is run at once, which gives its shapes, and is undone if it is invalid or its result is ill-conditioned.
"""

import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import oracles
from make_variants import INT64_MAX, Variant, window, write_checked_case
from onnx import TensorProto, helper

FEWEST_NODES, MOST_NODES = 5, 15
# Given the same inputs, every implementation of these gives the same bits.
EXACT = set(
    "Abs ArgMax ArgMin Cast Ceil Clip Concat Expand Flatten Floor Gather Greater Identity Less Max MaxPool Min Neg Pad "
    "ReduceMax ReduceMin Relu Reshape Round Shape Sign Slice Split Squeeze Tile TopK Transpose Trilu Unsqueeze "
    "Where".split()
)


@dataclass
class Value:
    """A float tensor, with its shape in each data set."""

    name: str
    shapes: list[tuple[int, ...]]
    is_exact: bool = True

    @property
    def rank(self) -> int:
        return len(self.shapes[0])

    def least(self, axis: int) -> int:
        return min(shape[axis] for shape in self.shapes)

    def fixed(self, axis: int) -> int:
        """The size of an axis that both data sets share, else 1."""
        return self.least(axis) if self.shapes[0][axis] == self.shapes[1][axis] else 1


class Graph(Variant):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.opset = self.between(11, 23)
        self.data_sets: list[oracles.Feeds] = [{}, {}]
        self.values: list[Value] = []
        rank = self.between(2, 4)
        first, dynamic = self.numbers(rank, 2, 7), self.rng.permutation(rank)[: self.between(1, 2)]
        second = [self.pick(1, size + 1, size + 10) if axis in dynamic else size for axis, size in enumerate(first)]
        declared = [f"d{axis}" if axis in dynamic else size for axis, size in enumerate(first)]
        for name in "xy"[: self.between(1, 2)]:
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, declared))
            for feeds, shape in zip(self.data_sets, (first, second), strict=True):
                feeds[name] = self.normal(*shape)
            self.values.append(Value(name, [tuple(first), tuple(second)]))

    def axis(self, x: Value) -> int:
        return self.axes(x.rank, 1)[0]

    def like(self, x: Value) -> Value:
        """A value of the same shape, through which branches join."""
        return self.pick(*([other for other in self.values if other.shapes == x.shapes and other is not x] or [x]))

    def with_axes(self, op_type: str, since: int, x: str, axes: list[int], **attributes: Any) -> str:
        """For operators whose axes became an input in opset `since`."""
        if self.opset >= since:
            return self.node(op_type, x, np.array(axes), **attributes)
        return self.node(op_type, x, axes=axes, **attributes)

    def grow(self) -> None:
        nodes, constants = len(self.graph.node), len(self.graph.initializer)
        self.pick(*STEPS)(self, self.pick(self.values[-1], self.pick(*self.values)))
        added = self.graph.node[nodes:]
        # ONNX Runtime takes LayerNormalization even in opsets that lack it.
        is_valid = added and all(onnx.defs.has(node.op_type, self.opset) for node in added)
        if is_valid and len(self.graph.node) <= MOST_NODES and (shapes := self.shapes_if_fit()):
            sources = {name for node in added for name in node.input}
            is_exact = all(node.op_type in EXACT for node in added)
            is_exact &= all(value.is_exact for value in self.values if value.name in sources)
            self.values.append(Value(added[-1].output[0], shapes, is_exact))
        else:
            del self.graph.node[nodes:], self.graph.initializer[constants:]

    def shapes_if_fit(self) -> list[tuple[int, ...]] | None:
        """A result that cancels to nothing, or is huge, would compare only rounding errors."""
        try:
            results = [outputs[0] for outputs in oracles.run(self.model(), self.data_sets)]
        except oracles.Refusal:
            return None
        is_fit = all(1 <= y.ndim <= 5 and 0 < y.size <= 5000 and 0.1 < abs(y).max() < 100 for y in results)
        return [y.shape for y in results] if is_fit else None

    def finish(self) -> onnx.ModelProto:
        """The outputs are the values that nothing reads, and one that something may."""
        read = {name for node in self.graph.node for name in node.input}
        read.discard(self.pick(*self.values).name)
        del self.graph.output[:]
        for value in self.values[len(self.graph.input) :]:
            if value.name not in read:
                self.graph.output.append(helper.make_tensor_value_info(value.name, TensorProto.FLOAT, None))
        return self.model()


Step = Callable[[Graph, Value], None]
STEPS: list[Step] = []


def step(make: Step) -> Step:
    STEPS.append(make)
    return make


@step
def activation(g: Graph, x: Value) -> None:
    op_type = g.pick(*"Relu Sigmoid Tanh Erf Neg Abs Exp Sin Cos Atan Softplus Softsign HardSwish Mish Gelu".split())
    g.node(op_type, x.name, approximate=g.pick("none", "tanh") if op_type == "Gelu" else None)


@step
def shaped_activation(g: Graph, x: Value) -> None:
    op_type = g.pick("LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid", "Clip")
    if op_type == "Clip":
        g.node(op_type, x.name, g.pick(None, np.array(-0.5, "f")), np.array(0.8, "f"))
    else:
        g.node(op_type, x.name, alpha=g.pick(None, 0.3, 1.5))


@step
def join(g: Graph, x: Value) -> None:
    g.node(g.pick("Add", "Sub", "Mul", "Max", "Min", "Sum", "Mean"), x.name, g.like(x).name)


@step
def broadcast(g: Graph, x: Value) -> None:
    weights = g.normal(*(g.pick(1, x.fixed(axis)) for axis in range(g.between(0, x.rank), x.rank)))
    g.node(g.pick("Add", "Sub", "Mul", "PRelu"), x.name, weights)


@step
def quotient(g: Graph, x: Value) -> None:
    positive = g.node("Add", g.node("Abs", g.like(x).name), np.array(1.5, "f"))
    g.node("Div", x.name, g.node(g.pick("Sqrt", "Log", "Reciprocal", "Identity"), positive))


@step
def decision(g: Graph, x: Value) -> None:
    """These are discontinuous, so they read only values that carry no rounding error."""
    if not x.is_exact:
        return
    op_type, axis = g.pick("Less", "Greater", "ArgMax", "ArgMin", "Floor", "Ceil", "Round", "Sign"), g.axis(x)
    if op_type in ("Less", "Greater"):
        g.node("Where", g.node(op_type, x.name, g.normal()), g.like(x).name, g.pick(x.name, g.normal()))
    elif op_type.startswith("Arg"):
        g.node("Cast", g.node(op_type, x.name, axis=axis, keepdims=g.pick(0, 1)), to=TensorProto.FLOAT)
    else:
        g.node(op_type, x.name)


@step
def reduction(g: Graph, x: Value) -> None:
    op_type = "Reduce" + g.pick("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    axes, keepdims = g.axes(x.rank, g.between(1, min(2, x.rank))), g.pick(0, 1)
    reduced = g.with_axes(op_type, 13 if op_type == "ReduceSum" else 18, x.name, axes, keepdims=keepdims)
    if keepdims and g.pick(True, False):
        g.node(g.pick("Add", "Mul"), g.like(x).name, reduced)


@step
def along_an_axis(g: Graph, x: Value) -> None:
    op_type, axis = g.pick("Softmax", "LogSoftmax", "CumSum", "TopK"), g.axis(x)
    if op_type == "CumSum":
        g.node(op_type, x.name, np.array(axis), exclusive=g.pick(0, 1), reverse=g.pick(0, 1))
    elif op_type == "TopK":
        g.node(op_type, x.name, np.array([g.between(1, x.least(axis))]), axis=axis, largest=g.pick(0, 1), outputs=2)
    else:
        g.node(op_type, x.name, axis=axis)


@step
def normalization(g: Graph, x: Value) -> None:
    op_type = g.pick("Layer", "RMS", "Instance") + "Normalization"
    size = x.fixed(1 % x.rank if op_type.startswith("Instance") else -1)
    g.node(op_type, x.name, *(g.normal(size) for _ in range(1 if op_type.startswith("RMS") else 2)), epsilon=0.25)


@step
def transposition(g: Graph, x: Value) -> None:
    g.node("Transpose", x.name, perm=g.pick(None, g.rng.permutation(x.rank).tolist()))


@step
def reshaping(g: Graph, x: Value) -> None:
    op_type = g.pick("Reshape", "Flatten", "Unsqueeze", "Squeeze")
    if op_type == "Reshape":
        g.node(op_type, x.name, np.array(g.pick([0, -1], [-1, x.fixed(-1)], [0, 1, -1], [0, 0, -1, 2])))
    elif op_type == "Flatten":
        g.node(op_type, x.name, axis=g.axis(x))
    else:
        g.with_axes(op_type, 13, x.name, [g.axis(x)])


@step
def computed_shape(g: Graph, x: Value) -> None:
    shape = g.node("Shape", x.name)
    if g.pick(True, False):
        g.node("Reshape", g.like(x).name, g.node("Gather", shape, g.rng.permutation(x.rank)))
    else:
        g.node("Add", x.name, g.node("Expand", g.normal(x.fixed(-1)), shape))


@step
def part(g: Graph, x: Value) -> None:
    op_type, axis = g.pick("Slice", "Gather", "Split", "Trilu"), g.axis(x)
    if op_type == "Slice":
        start, end, stride = g.pick((1, INT64_MAX, 1), (0, -1, 1), (0, INT64_MAX, 2), (-1, -99, -1), (-3, 4, 1))
        g.node(op_type, x.name, *(np.array([number]) for number in (start, end, axis, stride)))
    elif op_type == "Gather":
        g.node(op_type, x.name, g.indices(x.least(axis), *g.numbers(g.between(0, 2), 1, 3)), axis=axis)
    elif op_type == "Split":
        g.node(op_type, x.name, axis=axis, num_outputs=2 if g.opset >= 18 else None, outputs=2)
    else:
        g.node(op_type, x.name, np.array(g.between(-1, 1)), upper=g.pick(0, 1))


@step
def enlargement(g: Graph, x: Value) -> None:
    op_type = g.pick("Concat", "Pad", "Tile")
    if op_type == "Concat":
        g.node(op_type, x.name, g.like(x).name, axis=g.axis(x))
    elif op_type == "Pad":
        g.node(op_type, x.name, np.array(g.numbers(2 * x.rank, 0, 1)), mode=g.pick("constant", "edge"))
    else:
        g.node(op_type, x.name, np.array(g.numbers(x.rank, 1, 2)))


@step
def matmul(g: Graph, x: Value) -> None:
    weights = g.normal(x.fixed(-1), g.between(1, 9)) / np.float32(2)
    if x.rank == 2 and g.pick(True, False):
        g.node("Gemm", x.name, weights, g.normal(weights.shape[1]), alpha=g.pick(1.0, 0.5), beta=g.pick(1.0, 2.0))
    elif x.rank >= 2 and g.pick(True, False):
        swap = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        g.node("MatMul", x.name, g.node("Transpose", g.like(x).name, perm=swap))
    else:
        g.node("MatMul", x.name, weights)


@step
def sliding_window(g: Graph, x: Value) -> None:
    if x.rank < 3 or min(map(x.least, range(2, x.rank))) < 3:
        return
    op_type, attributes = g.pick("Conv", "Conv", "MaxPool", "AveragePool"), window(g, x.rank - 2, dilated=False)
    attributes.pop("dilations", None)
    if op_type == "Conv":
        weights = g.normal(g.between(1, 5), x.fixed(1), *attributes["kernel_shape"]) / np.float32(3)
        g.node(op_type, x.name, weights, g.pick(None, g.normal(len(weights))), **attributes)
    else:
        g.node(op_type, x.name, count_include_pad=g.pick(0, 1) if op_type == "AveragePool" else None, **attributes)


def write_graphs(root: Path, count: int, first_seed: int = 0) -> Counter[str]:
    """The reference evaluator's verdicts."""
    verdicts: Counter[str] = Counter()
    for seed in range(first_seed, first_seed + count):
        graph = Graph(seed)
        size = graph.between(FEWEST_NODES, MOST_NODES)
        while len(graph.graph.node) < size:
            graph.grow()
        verdicts += write_checked_case(root / f"graph_{seed}", graph.finish(), graph.data_sets)
    return verdicts


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit("usage: make_graphs.py OUT_DIR [COUNT] [FIRST_SEED]")
    print(dict(write_graphs(Path(sys.argv[1]), *map(int, sys.argv[2:] or [100]))))
