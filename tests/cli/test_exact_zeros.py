"""A convolution of zeros gives 0 beside large values too, with Winograd's method as its tactic."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)
CHANNELS = 64
X = np.float32(RANDOM.uniform(0, 1e4, (1, CHANNELS, 32, 32)) * (np.arange(32) % 16 < 6))
CONSTANTS = {
    "blur": np.float32(RANDOM.uniform(0, 0.01, (CHANNELS, CHANNELS, 3, 3))),
    "ones": np.ones(CHANNELS, np.float32),
    "guard": np.full(CHANNELS, 1e-6, np.float32),
    "zero": np.float32(0),
    "epsilon": np.float32(1e-6),
}
BLUR = "Conv<pads = [1, 1, 1, 1]>"


def branch(taken, result):
    return (
        f"r = ReduceMax<keepdims = 0>(x) c = Greater(r, zero) {result} = If(c) <"
        f" then_branch = t () => (float[?, ?, ?, ?] p) {{ {taken} }},"
        " else_branch = e () => (float[?, ?, ?, ?] q) { q = Abs(x) }>"
    )


READERS = {
    "a root": "y = Sqrt(h)",
    "a root after a second blur": f"g = {BLUR}(h, blur) y = Sqrt(g)",
    "a root after a guard in a bias": f"g = {BLUR}(h, blur, guard) y = Sqrt(g)",
    "a root in a branch": branch("p = Sqrt(h)", "y"),
    "a root after a branch": branch(f"p = {BLUR}(x, blur)", "g") + " y = Sqrt(g)",
    "a logarithm": "g = Add(h, epsilon) y = Log(g)",
    "a divisor": "g = Add(h, epsilon) y = Div(h, g)",
    "a comparison": "g = Greater(h, zero) y = Cast<to = 1>(g)",
    "a layer norm": "g = Transpose<perm = [0, 2, 3, 1]>(h) y = LayerNormalization(g, ones)",
}


@pytest.fixture
def blurred(model):
    def save(reader):
        path = model(f"zeros (float{list(X.shape)} x) => (float[?, ?, ?, ?] y) {{ h = {BLUR}(x, blur) {reader} }}")
        proto = onnx.load(path)
        proto.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in CONSTANTS.items())
        onnx.save(proto, path)
        return path

    return save


@pytest.mark.parametrize("name", READERS)
def test_zeros_stay_exact_before(ingot, blurred, name):
    path = blurred(READERS[name])
    np.save("x.npy", X)
    ingot("run", path, "--time-limit", 0, "--input", "x.npy", "--output", "out")
    (want,) = onnxruntime.InferenceSession(path).run(None, {"x": X})
    np.testing.assert_allclose(np.load("out/output_0.npy"), want, rtol=1e-3, atol=1e-3)


def test_such_convolutions_still_take_winograd(ingot, blurred):
    ingot("build", blurred(READERS["a root"]), "-o", "a.ingot", "--time-limit", 0)
    steps = json.loads(ingot("inspect", "a.ingot", "--json").stdout)["steps"]
    assert any("winograd" in step["tactic"] for step in steps)
