"""Expected outputs from ONNX Runtime, checked node by node against ONNX's reference evaluator.

Both get the same inputs for each node, so a known fault in one node excuses no other. Where they disagree, the
specification decides: the verdict is in REFERENCE_FAULTS, and a disagreement that is not there is an error.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Feeds = dict[str, np.ndarray]


class Refusal(Exception):
    """ONNX Runtime does not run the model."""


class Disagreement(Exception):
    """The two oracles differ, and nobody has looked up which is right."""


@dataclass
class Call:
    """A node, with the values that it reads and ONNX Runtime's first result."""

    opset: int
    attributes: dict[str, Any]
    inputs: list[Any]
    output: np.ndarray

    def has(self, name: str, *values: str) -> bool:
        return self.attributes.get(name, b"").decode() in values


def starts_before_the_axis(call: Call) -> bool:
    x, starts, _, axes, steps = call.inputs
    return any(step < 0 and start < -x.shape[axis] for start, axis, step in zip(starts, axes, steps, strict=True))


def pads_with_unit_steps(call: Call) -> bool:
    steps = [*call.attributes.get("strides", []), *call.attributes.get("dilations", [])]
    return any(call.attributes.get("pads", [])) and all(step == 1 for step in steps)


def is_elaborate_recurrence(call: Call) -> bool:
    has_lengths = call.inputs[4] is not None
    return has_lengths or not call.has("direction", "forward") or bool({"clip", "activations"} & set(call.attributes))


# The operators, when it happens, and what the specification says. ONNX Runtime is right in each of these.
REFERENCE_FAULTS: list[tuple[str, Callable[[Call], Any], str]] = [
    ("Slice", starts_before_the_axis, "A backward start is clamped to 0; NumPy's slice is empty."),
    ("Gather", lambda c: c.inputs[1].size == 0, "The result has rank q + r - 1, even if it is empty."),
    ("OneHot", lambda c: ((c.inputs[0] < -c.inputs[1]) | (c.inputs[0] >= c.inputs[1])).any(), "Indices do not wrap."),
    ("Unique", lambda c: not c.attributes["sorted"], "Slices are taken along `axis`, in order of first occurrence."),
    ("Softmax LogSoftmax Hardmax", lambda c: c.opset < 13, "Before opset 13, all axes from `axis` on count as one."),
    (
        "Resize",
        lambda c: c.has("coordinate_transformation_mode", "pytorch_half_pixel") and 1 in c.output.shape[2:],
        "An axis resized to one element is read at 0, not at -0.5.",
    ),
    ("RoiAlign", lambda c: c.opset < 16, "The shift by half a pixel came with opset 16."),
    ("LRN", lambda c: len(c.inputs[0]) != c.inputs[0].shape[1], "Every channel counts, not as many as the batch has."),
    ("Conv", lambda c: "auto_pad" in c.attributes, "SAME pads by the spatial sizes, and VALID does not pad."),
    ("ConvTranspose", lambda c: c.attributes.get("group", 1) > 1, "Each group has its own weights and bias."),
    ("MaxPool", lambda c: c.has("auto_pad", "SAME_LOWER"), "The size is rounded up, and the odd pad goes first."),
    ("MaxPool", pads_with_unit_steps, "`pads` count whatever the strides are."),
    ("AveragePool", lambda c: c.attributes.get("ceil_mode"), "Rounding up adds windows at the end, and moves none."),
    ("LpPool", lambda c: c.attributes.get("ceil_mode"), "A window that overhangs is summed, not scaled to full size."),
    ("RNN GRU", is_elaborate_recurrence, "`direction`, `clip`, `activations` and the lengths have an effect."),
    (
        "GridSample",
        lambda c: c.has("mode", "cubic") and c.has("padding_mode", "border"),
        "As in PyTorch, to which the specification points, each tap is clamped and the position is not.",
    ),
]


def run(model: onnx.ModelProto, data_sets: Sequence[Feeds]) -> list[list[np.ndarray]]:
    """ONNX Runtime's outputs for each data set."""
    onnxruntime.set_default_logger_severity(4)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
        return [session.run(None, feeds) for feeds in data_sets]
    except Exception as error:
        if type(error).__module__.startswith("onnxruntime"):
            raise Refusal(str(error)) from error
        raise


def run_reference(node: onnx.NodeProto, opset: int, values: Feeds) -> list[np.ndarray] | None:
    """None if the evaluator cannot run the node, as with negative pads or two directions."""
    feeds = {name: values[name] for name in node.input if name}
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in feeds.items()
    ]
    graph = helper.make_graph([node], "node", inputs, [onnx.ValueInfoProto(name=name) for name in node.output])
    with warnings.catch_warnings(action="ignore"):
        try:
            return ReferenceEvaluator(graph, opsets={"": opset}).run(None, feeds)
        except Exception:
            return None


def agree(a: np.ndarray, b: np.ndarray) -> bool:
    if a.shape != b.shape:
        return False
    return np.allclose(a, b, rtol=1e-3, atol=1e-4, equal_nan=True) if a.dtype.kind == "f" else np.array_equal(a, b)


def judge(node: onnx.NodeProto, opset: int, values: Feeds) -> str:
    theirs = run_reference(node, opset, values)
    if theirs is None:
        return "unanswered"
    if all(agree(values[name], np.asarray(value)) for name, value in zip(node.output, theirs, strict=True)):
        return "agreed"
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    call = Call(opset, attributes, [values.get(name) for name in node.input], values[node.output[0]])
    if any(node.op_type in names.split() and applies(call) for names, applies, _ in REFERENCE_FAULTS):
        return "explained"
    shapes = [np.shape(value) for value in call.inputs]
    raise Disagreement(f"{node.op_type} of opset {opset}, with {attributes}, on shapes {shapes}")


def cross_check(model: onnx.ModelProto, data_sets: Sequence[Feeds]) -> Counter[str]:
    """How many nodes the reference evaluator agreed on, left unanswered, or got wrong in a way that is explained."""
    names = [name for node in model.graph.node for name in node.output]
    exposed = onnx.ModelProto()
    exposed.CopyFrom(model)
    del exposed.graph.output[:]
    exposed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    verdicts: Counter[str] = Counter()
    for feeds, results in zip(data_sets, run(exposed, data_sets), strict=True):
        values = constants | feeds | dict(zip(names, results, strict=True))
        verdicts.update(judge(node, model.opset_import[0].version, values) for node in model.graph.node)
    return verdicts
