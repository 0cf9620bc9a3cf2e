"""The oracle for a calibrated engine: its model in float32 on ONNX Runtime, rounding where docs/precision.md says.

It shares nothing with the engine but the calibration cache, and reads models as PyTorch exports them.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from command import Tensors

FP8_LARGEST = 448
FP8_SMALLEST_NORMAL = 2.0**-6
KEEP_SIGN = {"MaxPool", "GlobalAveragePool", "ReduceMean", "Flatten", "Reshape", "Resize", "Concat"}


def read_ranges(cache: Path) -> dict[str, float]:
    lines = (line.rpartition(": ") for line in cache.read_text().splitlines()[1:])
    return {name: 127 * struct.unpack(">f", bytes.fromhex(bits))[0] for name, colon, bits in lines if colon}


def round_weights(weights: NDArray[Any], channel_axis: int, precision: str) -> NDArray[Any]:
    others = tuple(axis for axis in range(weights.ndim) if axis != channel_axis)
    scale = np.abs(weights).max(others, keepdims=True).clip(1e-30) / (127 if precision == "int8" else FP8_LARGEST)
    steps = weights / scale
    unit = 1 if precision == "int8" else np.exp2(np.floor(np.log2(np.abs(steps).clip(FP8_SMALLEST_NORMAL))) - 3)
    return np.asarray(np.round(steps / unit) * unit * scale, np.float32)


class Simulator:
    def __init__(self, model: onnx.ModelProto, ranges: dict[str, float], precision: str) -> None:
        self.graph, self.ranges, self.precision = model.graph, ranges, precision
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self.nodes: list[onnx.NodeProto] = []
        self.non_negative: set[str] = set()
        self.rounded: dict[str, str] = {}

    def constant(self, value: object) -> str:
        name = f"simulated.constant.{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name

    def apply(self, op_type: str, *operands: str | float) -> str:
        inputs = [operand if isinstance(operand, str) else self.constant(operand) for operand in operands]
        self.nodes.append(helper.make_node(op_type, inputs, [f"simulated.{len(self.nodes)}"]))
        return str(self.nodes[-1].output[0])

    def round_tensor(self, name: str) -> str:
        if name in self.rounded:
            return self.rounded[name]
        low, high = (0, 255) if name in self.non_negative else (-128, 127)
        scale = self.ranges[name] / high
        if self.precision == "fp8":
            low, high = -FP8_LARGEST, FP8_LARGEST
            scale = float(np.exp2(np.ceil(np.log2(self.ranges[name] / high))))
        steps = self.apply("Clip", self.apply("Div", name, scale), low, high)
        unit: str | float = 1.0
        if self.precision == "fp8":
            logarithm = self.apply("Log", self.apply("Max", self.apply("Abs", steps), FP8_SMALLEST_NORMAL))
            exponent = self.apply("Floor", self.apply("Div", logarithm, float(np.log(2))))
            unit = self.apply("Pow", 2.0, self.apply("Sub", exponent, 3.0))
        whole = self.apply("Mul", self.apply("Round", self.apply("Div", steps, unit)), unit)
        self.rounded[name] = self.apply("Mul", whole, scale)
        return self.rounded[name]

    def round_layer(self, node: onnx.NodeProto) -> None:
        weights = numpy_helper.to_array(self.weights[node.input[1]])
        is_transposed = any(attribute.name == "transB" and attribute.i for attribute in node.attribute)
        channel_axis = 0 if node.op_type == "Conv" or is_transposed else 1
        strides = next((tuple(attribute.ints) for attribute in node.attribute if attribute.name == "strides"), ())
        is_patches = weights.ndim > 2 and strides == weights.shape[2:]
        if (weights[0].size if is_patches else weights.shape[1 - channel_axis]) % 16 == 0:
            node.input[0] = self.round_tensor(node.input[0])
            node.input[1] = self.constant(round_weights(weights, channel_axis, self.precision))

    def run(self) -> None:
        positions: dict[str, int] = {}
        for position, node in enumerate(list(self.graph.node)):
            inputs = list(node.input)
            if node.op_type in ("Conv", "Gemm", "MatMul") and inputs[0] in self.ranges and inputs[1] in self.weights:
                self.round_layer(node)
            elif node.op_type == "Add" and self.precision == "int8" and all(name in self.ranges for name in inputs):
                residual = min(inputs, key=lambda name: positions.get(name, -1))
                node.input[inputs.index(residual)] = self.round_tensor(residual)
            data = inputs if node.op_type == "Concat" else inputs[:1]
            if node.op_type == "Relu" or (node.op_type in KEEP_SIGN and self.non_negative.issuperset(data)):
                self.non_negative.add(node.output[0])
            positions.update(dict.fromkeys(node.output, position))
            self.nodes.append(node)
        del self.graph.node[:]
        self.graph.node.extend(self.nodes)


def simulate(model_file: Path, cache: Path, precision: str, inputs: Tensors) -> list[NDArray[Any]]:
    model = onnx.load(model_file)
    Simulator(model, read_ranges(cache), precision).run()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return list(session.run(None, inputs))
