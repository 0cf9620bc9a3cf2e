"""ResNet-50 as ONNX Runtime quantises it gives ONNX Runtime's results. INGOT names the command."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import GraphOptimizationLevel, quantization
from onnxruntime.quantization import QuantFormat

from process import run

ZOO = Path(__file__).parents[2] / "tools" / "zoo.py"
IMAGES = np.random.default_rng(0).standard_normal((8, 1, 3, 224, 224), np.float32)


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.samples = ({"input": image} for image in IMAGES[4:])

    def get_next(self):
        return next(self.samples, None)


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    """The model's file in each format."""
    folder = tmp_path_factory.mktemp("zoo")
    run(sys.executable, ZOO, folder, "resnet50")
    # Without VNNI, ONNX Runtime's accumulators saturate unless the weights have only 7 bits.
    options = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    paths = {style: folder / f"{style}.onnx" for style in QuantFormat}
    for style, path in paths.items():
        quantization.quantize_static(folder / "resnet50" / "model.onnx", path, Calibration(), style, **options)
    return paths


def run_peer(model, feeds, level=GraphOptimizationLevel.ORT_ENABLE_ALL):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return session.run(None, feeds)


def run_ingot(model, feeds, folder):
    onnx.save(model, folder / "model.onnx")
    for name, value in feeds.items():
        np.save(folder / name, value)
    inputs = [f"--input={name}={folder / name}.npy" for name in feeds]
    for words in (["build", "model.onnx", "-o", "engine", "--time-limit", "0"], ["run", "engine", *inputs, "-o", "."]):
        run(os.environ["INGOT"], *words, "--device", "cpu", cwd=folder)
    return [np.load(folder / f"output_{k}.npy") for k in range(len(model.graph.output))]


@pytest.mark.parametrize("style", QuantFormat, ids=str)
def test_each_layer_is_within_one_step_given_the_same_input(quantized, style, tmp_path):
    model = onnx.load(quantized[style])
    graph = model.graph
    names = [node.output[0] for node in graph.node if node.op_type.startswith("Q")]
    assert len(names) > 70
    graph.output.extend(helper.make_tensor_value_info(name, TensorProto.UINT8, None) for name in names)
    wanted = run_peer(model, {"input": IMAGES[0]})[1:]

    feeds = {"input": IMAGES[0]}
    for name, value in zip(names, wanted, strict=True):
        given = f"given{len(feeds)}"
        feeds[given] = value
        graph.input.append(helper.make_tensor_value_info(given, TensorProto.UINT8, value.shape))
        for node in graph.node:
            node.input[:] = [given if read == name else read for read in node.input]
    for name, got, want in zip(names, run_ingot(model, feeds, tmp_path)[1:], wanted, strict=True):
        steps = np.abs(got.astype(int) - want)
        assert steps.max() <= 1 and steps.mean() < 1e-3, name


@pytest.mark.parametrize("style", QuantFormat, ids=str)
def test_the_whole_is_nearer_to_onnx_runtime_than_its_two_ways_are_to_each_other(quantized, style, tmp_path):
    """One value that rounds the other way changes every later layer, so no two implementations agree exactly."""
    model, feeds = onnx.load(quantized[style]), {"input": IMAGES[:4, 0]}
    last = next(node for node in model.graph.node if node.output[0] == model.graph.output[0].name)
    step = next(numpy_helper.to_array(tensor) for tensor in model.graph.initializer if tensor.name == last.input[1])
    want = run_peer(model, feeds)[0]
    as_floats = run_peer(onnx.load(quantized[QuantFormat.QDQ]), feeds, GraphOptimizationLevel.ORT_DISABLE_ALL)[0]
    ours, theirs = (np.rint(np.abs(got - want) / step) for got in (run_ingot(model, feeds, tmp_path)[0], as_floats))
    print("logits by steps off:", *(np.bincount(steps.astype(int).ravel()) for steps in (ours, theirs)))
    assert ours.mean() <= theirs.mean() < 1
