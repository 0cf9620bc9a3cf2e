"""ONNX's checker accepts what a Network saves, and ONNX Runtime computes from it what each call meant."""

import math
import os
import runpy
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from random_inputs import normal

import process

FOREIGN = """<ir_version: 3, opset_import: ["": 8, "other": 1]>
g (float[2] x) => (float[2] y) { a = Neg(x)  [odd] b = other.Mystery(a)  y = Relu(b) }"""


def wave(*shape):
    return np.cos(np.arange(math.prod(shape), dtype=np.float32)).reshape(shape)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    onnx.save(onnx.parser.parse_model(FOREIGN), folder / "foreign.onnx")
    process.run(Path(os.environ["INGOT"]).resolve().with_name("save_networks"), cwd=folder)

    def check_and_run(name, **inputs):
        onnx.checker.check_model(folder / name, full_check=True)
        session = onnxruntime.InferenceSession(folder / name, providers=["CPUExecutionProvider"])
        return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))

    return check_and_run


def test_each_helper_means_what_it_says(run):
    x = normal(0, 2, 4, 6, 6)
    windows = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (2, 2)]), (3, 5), (2, 3))[:, :, ::2, :, :, ::2]
    conv = np.einsum("ngchwij,gocij->ngohw", windows.reshape(2, 2, 2, 3, 6, 3, 3), wave(2, 3, 2, 3, 3))
    variance, per_channel = np.arange(1, 5).reshape(4, 1, 1), wave(4, 1, 1)
    centered = x - x.mean((2, 3), keepdims=True)
    want = {
        "conv": conv.reshape(2, 6, 3, 6) + wave(6, 1, 1),
        "conv_transpose": np.einsum("nchw,coij->nohiwj", x, wave(4, 3, 2, 2)).reshape(2, 3, 12, 12),
        "linear": x @ wave(5, 6).T + wave(5),
        "batch_norm": (x - per_channel) / np.sqrt(variance + 0.5) * per_channel + variance,
        "layer_norm": (centered / np.sqrt(x.var((2, 3), keepdims=True) + 1e-5) + 1) * wave(6, 6),
        "max_pool": x.reshape(2, 4, 3, 2, 3, 2).max((3, 5)),
        "average_pool": (x + x[:, :, [0, 0, 1, 2, 3, 4]]) / 2,
        "global_average_pool": x.mean((2, 3), keepdims=True),
        "resize": x.repeat(2, 2).repeat(3, 3),
        "relu": np.maximum(x, 0),
        "leaky_relu": np.maximum(x, x / 4),
        "sigmoid": 1 / (1 + np.exp(-x)),
        "gelu": x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
        "softmax": np.exp(x) / np.exp(x).sum(1, keepdims=True),
        "arithmetic": x * x + x @ wave(6, 6),
        "movement": np.concatenate([x, x], 1).transpose(0, 2, 3, 1).reshape(2, 3, -1),
        "slice": x[:, :, -1:0:-2],
    }
    got = run("helpers.onnx", x=x)
    assert got.keys() == want.keys()
    for name, tensor in want.items():
        np.testing.assert_allclose(got[name], tensor, rtol=1e-4, atol=1e-5, err_msg=name)


def test_subgraphs_and_function_plugins_are_valid_onnx(run):
    x = np.array([1, -2], np.float32)
    assert run("branch.onnx", x=x, flag=np.array(True))["y"].tolist() == [4, -5]
    assert run("branch.onnx", x=x, flag=np.array(False))["y"].tolist() == [1, -2]


def test_an_edited_model_is_valid_onnx(run):
    got = run("repaired.onnx", x=np.array([1, -2], np.float32))
    assert {name: tensor.tolist() for name, tensor in got.items()} == {"y": [0, 2, 0, 3], "a": [-1, 2]}


def test_the_table_of_signatures_is_that_of_the_pinned_onnx():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/schemas.py"))
    assert tool["TABLE"].read_text() == tool["table"](), "run tools/schemas.py"
