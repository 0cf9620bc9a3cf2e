"""What would overflow in fp16 stays in FP32, in each of the spellings that exporters have for it."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

RANDOM = np.random.default_rng(0)
X = (200 * RANDOM.standard_normal((16, 16))).astype(np.float32)
CONSTANTS = {
    **{name: (RANDOM.standard_normal((16, 16)) / 4).astype(np.float32) for name in ("first", "inner", "last")},
    "channels": RANDOM.uniform(0.8, 1.2, 16).astype(np.float32),
    "steps": np.tril(np.ones((1024, 16), np.float32)),
    **{name: np.float32(number) for name, number in {"one": 1, "two": 2, "three": 3, "thirty": 30}.items()},
    "columns": np.array([1]),
    "all": np.array([16]),
    "twice": np.array([1, 2]),
    "often": np.array([1, 64]),
    "matrix": np.array([16, 16]),
    "lines": np.array([1, 16, 16]),
    "pixels": np.array([16, 16, 1, 1]),
}
HALVES = "r = Relu(c) a, b = Split<axis = 1, num_outputs = 2>(r) m = Mul(a, b)"
# Each makes `m` of `h`. A product comes before, and another after.
SPELLINGS = {
    "difference of squares": "a = Add(h, channels) b = Sub(h, channels) m = Mul(a, b)",
    "activation times its input": "a = Mish(h) m = Mul(a, h)",
    "residual times its stream": "g = MatMul(h, inner) a = Add(g, h) m = Mul(a, h)",
    "root of a square": "a = ReduceL2(h, columns) m = Mul(a, h)",
    "sorted": "a, i = TopK(h, all) m = Mul(a, h)",
    "joined halves": "c = Concat<axis = 1>(h, h) " + HALVES,
    "tiled halves": "c = Tile(h, twice) " + HALVES,
    "through integers": "a = Cast<to = 6>(h) b = Mul(a, a) m = Cast<to = 1>(b)",
    "over a reciprocal": "a = Reciprocal(h) m = Div(h, a)",
    "over a vector": "a = Pow(h, two) m = Div(a, channels)",
    "over a gate": "a = Mul(h, h) s = Sigmoid(h) b = Add(s, one) m = Div(a, b)",
    "times a gate's reciprocal": "a = Mul(h, h) s = Sigmoid(h) b = Add(s, one) r = Reciprocal(b) m = Mul(a, r)",
    "cube over its root": "a = Pow(h, three) b = Abs(h) c = Add(b, one) m = Div(a, c)",
    "pooled": "a = Mul(h, h) b = Reshape(a, lines) c = AveragePool<kernel_shape = [3], pads = [1, 1]>(b)"
    " m = Reshape(c, matrix)",
    "larger of two": "a = Div(h, thirty) b = Exp(a) m = Max(b, h)",
    "chosen": "a = Mul(h, h) c = Greater(h, one) m = Where(c, a, h)",
    "in a branch": "r = ReduceMax<keepdims = 0>(h) c = Greater(r, one) m = If(c) <"
    " then_branch = t () => (float[16, 16] p) { p = Mul(h, h) },"
    " else_branch = e () => (float[16, 16] q) { q = Neg(h) }>",
    "Gram matrix": 'm = Einsum<equation = "ij,ik->jk">(h, h)',
    "Gram matrix by convolution": "a = Reshape(h, pixels) b = Conv(a, a) m = Reshape(b, matrix)",
    "sum": "a = Abs(h) b = Tile(a, often) c = ReduceSum(b, columns) m = Add(c, h)",
    "sum by a matrix": "a = Abs(h) b = Tile(a, often) m = MatMul(b, steps)",
    "scaled activation": "a = Abs(h) b = Mul(thirty, thirty) m = Mul(a, b)",
    "two scales": "a = Mul(h, thirty) m = Mul(a, thirty)",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_what_would_overflow_stays_wide(ingot, model, spelling):
    body = f"h = MatMul(x, first) {SPELLINGS[spelling]} y = MatMul(m, last)"
    proto = onnx.load(path := model(f"spelled (float[16, 16] x) => (float[16, 16] y) {{ {body} }}"))
    proto.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in CONSTANTS.items())
    onnx.save(proto, path)
    np.save("x.npy", X)
    want = onnxruntime.InferenceSession(path).run(None, {"x": X})[0]
    assert np.abs(want).max() > 65504

    ingot("run", path, "--precision", "fp16", "--time-limit", 0, "--input", "x.npy", "--output", "out")
    assert np.linalg.norm(np.load("out/output_0.npy") - want) < 0.02 * np.linalg.norm(want)


@pytest.mark.parametrize(
    "sampling",
    [
        'Resize<mode = "linear">(a, , scales)',
        'Resize<mode = "cubic">(a, , scales)',
        "RoiAlign<output_height = 4, output_width = 4, sampling_ratio = 2>(x, regions, images)",
    ],
)
def test_a_layer_after_interpolation_runs_in_sixteen_bits(ingot, model, sampling):
    path = model(
        f"""sampled (float[1, 1, height, width] x, float[1, 4] regions, int64[1] images) => (float[1, 1, ?, ?] y)
        <float pixel = {{255}}, float[4] scales = {{1, 1, 0.7, 1.3}}, float[1, 1, 1, 2] w = {{0.5, -0.5}}> {{
            a = Mul(x, pixel)
            b = {sampling}
            y = Conv(b, w)
        }}"""
    )
    ingot("build", path, "-o", "a.ingot", "--precision", "fp16", "--time-limit", 0)
    steps = json.loads(ingot("inspect", "a.ingot", "--json").stdout)["steps"]
    assert [step["precision"] for step in steps if step["kind"] == "conv"] == ["fp16"]
