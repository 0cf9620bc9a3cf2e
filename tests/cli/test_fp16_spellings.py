"""fp16 gives the right answer for what leaves its range, in each of the spellings that exporters have for it."""

import json

import numpy as np
import onnxruntime
import pytest
from random_inputs import normal

from accuracy import relative_error

RANDOM = np.random.default_rng(0)
X = normal(RANDOM, 16, 16, scale=200)
CONSTANTS = {
    **{name: normal(RANDOM, 16, 16, scale=0.25) for name in ("first", "inner", "last")},
    "channels": RANDOM.uniform(0.8, 1.2, 16).astype(np.float32),
    **{name: normal(RANDOM, 16, 16, scale=4) for name in ("strong", "stronger")},
    "medium_weights": normal(RANDOM, 16, 16) * 0.7,
    "small": normal(RANDOM, 16, 16) / 4000,
    "outliers": np.float32([900] + [1] * 15),
    "steps": np.tril(np.ones((1024, 16), np.float32)),
    **{name: np.float32(number) for name, number in {"one": 1, "two": 2, "three": 3, "thirty": 30}.items()},
    "spectrum": np.cos(np.outer(np.arange(1024), np.arange(16)) * np.pi / 512).astype(np.float32),
    "one_large_column": normal(RANDOM, 16, 1024, scale=0.25) * np.float32([900] + [1] * 1023),
    "zeros": np.zeros((16, 16), np.float32),
    "targets": np.zeros((1024, 16), np.int64),
    "table": np.arange(16) * 100_000,
    "codes": RANDOM.integers(0, 256, (16, 1, 8)).astype(np.uint8),
    "code_scales": np.full(16, 0.05, np.float32),
    "rate": np.float32(1.009),
    "tiny": np.float32(1e-3),
    "zero": np.float32(0),
    "down": np.array([64, 1]),
    "rows": np.array([0]),
    "thousand": np.array(1000),
    "forty": np.array(40),
    "bands": np.eye(16, dtype=np.float32)[np.arange(1024) % 4],
    "tiny_weights": normal(RANDOM, 16, 16) / 1e8,
    "lowest": np.float32(-np.inf),
    "floor": np.float32(-1e5),
    "ceiling": np.float32(1e5),
    "step": np.float32(25),
    "middle": np.uint16(32768),
    "ten_thousand": np.array(10_000),
    "causal": np.triu(np.full((16, 16), -np.inf, np.float32), 1),
    "boxes": np.ones((16, 1, 15), np.float32) * np.float32([0] + [3] * 15)[:, None, None],
    "nearly_one": np.float32(1 - 1e-5),
    "narrow": np.eye(16, dtype=np.float32) / 2.5,
    "trips": np.array(200),
    "columns": np.array([1]),
    "all": np.array([16]),
    "twice": np.array([1, 2]),
    "often": np.array([1, 64]),
    "matrix": np.array([16, 16]),
    "lines": np.array([1, 16, 16]),
    "pixels": np.array([16, 16, 1, 1]),
}
HALVES = "r = Relu(c) a, b = Split<axis = 1, num_outputs = 2>(r) m = Mul(a, b)"
LOOP = (
    "m = Loop({}, , h) <body = b (int64 i, bool go, float[16, 16] s) => (bool on, float[16, 16] t)"
    " {{ on = Identity(go) {} }}>"
)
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
    "one large channel": "a = Abs(h) m = Mul(a, outliers)",
    "gated": "g = MatMul(x, inner) a = Gelu(g) m = Mul(a, h)",
    "gated halves": "c = Concat<axis = 1>(first, inner) g = MatMul(x, c)"
    " a, b = Split<axis = 1, num_outputs = 2>(g) m = Mul(a, b)",
    "gated by the input": "m = Mul(x, h)",
    "gated after a normalisation": "n = LayerNormalization(h, channels) k = Mul(strong, three) l = Mul(stronger, three)"
    " a = MatMul(n, k) b = MatMul(n, l) r = Relu(a) p = Mul(r, b) m = MatMul(p, k)",
    "scores": "g = MatMul(x, inner) t = Transpose(g) m = MatMul(h, t)",
    "over another activation": "g = MatMul(x, inner) s = Sigmoid(g) t = Div(one, outliers) a = Add(s, t) m = Div(h, a)",
    "strong layers": "a = MatMul(h, strong) b = Add(a, channels) c = Relu(b) m = MatMul(c, stronger)",
    "many medium_weights layers": "a0 = Relu(h) "
    + " ".join(f"b{k} = Gemm(a{k}, medium_weights, channels) a{k + 1} = Abs(b{k})" for k in range(6))
    + " m = Neg(a6)",
    "doubled often": "a0 = Neg(h) " + " ".join(f"a{k + 1} = Add(a{k}, a{k})" for k in range(8)) + " m = Neg(a8)",
    "into a branch": "s = Mul(h, h) r = ReduceMax<keepdims = 0>(h) c = Greater(r, one) m = If(c) <"
    " then_branch = t () => (float[16, 16] p) { p = MatMul(s, inner) },"
    " else_branch = e () => (float[16, 16] q) { q = Neg(h) }>",
    "summed by a loop": LOOP.format("trips", "t = Add(s, h)"),
    "slowly grown by a loop": LOOP.format("thousand", "t = Mul(s, rate)"),
    "handed on by a loop": "a, b, m = Loop(trips, , h, h, h) <body = l (int64 i, bool go, float[16, 16] p,"
    " float[16, 16] q, float[16, 16] r) => (bool on, float[16, 16] s, float[16, 16] t, float[16, 16] u)"
    " { on = Identity(go) s = Mul(h, h) t = Neg(p) u = Neg(q) }>",
    "sum by scattering": 'a = Abs(h) b = Tile(a, down) m = ScatterElements<reduction = "add">(zeros, targets, b)',
    "sum across a softmax": "a = Abs(h) b = Tile(a, down) s = Softmax(b) t = Transpose(s)"
    " c = MatMul(t, b) m = Add(c, c)",
    "sum by a mask": "a = Add(h, outliers) b = Tile(a, down) c = Greater(b, one) d = Cast<to = 1>(c) t = Transpose(d)"
    " m = MatMul(t, b)",
    "sum in a spectrum": "a = Abs(h) b = Tile(a, often) m = MatMul(b, spectrum)",
    "sum over a gate": "a = Abs(h) b = Tile(a, often) c = ReduceSum(b, columns) s = Sigmoid(h) d = Add(s, one)"
    " m = Div(c, d)",
    "one large column": "a = MatMul(h, one_large_column) b = Abs(a) c = ReduceMax(b, columns) m = Add(c, h)",
    "over its own part": "a = Relu(h) b = Add(a, tiny) m = Div(h, b)",
    "exponential of the positives": "a = Div(h, thirty) b = Exp(a) c = Greater(h, zero) m = Where(c, b, h)",
    "sum in bands": "a = Abs(h) b = Tile(a, often) c = Add(b, b) m = MatMul(c, bands)",
    "sum by chosen ones": "a = Abs(h) b = Tile(a, down) c = Greater(b, one) d = Where(c, one, zero) t = Transpose(d)"
    " m = MatMul(t, b)",
    "counted by a loop": LOOP.format("ten_thousand", "t = Add(s, thirty)"),
    "grown by halves": "a0 = Neg(h) "
    + " ".join(f"b{k} = Relu(a{k}) c{k} = Div(b{k}, two) a{k + 1} = Add(a{k}, c{k})" for k in range(15))
    + " m = Neg(a15)",
    "clamped infinity": "c = Greater(h, zero) a = Where(c, h, lowest) m = Clip(a, floor, ceiling)",
    "clamped mask": "a = Add(h, causal) m = Clip(a, floor, ceiling)",
    "clamped logarithm": "a = Relu(h) b = Log(a) m = Clip(b, floor, ceiling)",
    "pruned box filter": "a = Abs(h) b = Reshape(a, lines) c = Conv<group = 16, pads = [7, 7]>(b, boxes)"
    " d = Relu(c) e = Reshape(d, matrix) m = Mul(e, step)",
    "sum by a repeated softmax": "s = Softmax(h) a = Tile(s, often) b = Abs(h) c = Tile(b, down) d = MatMul(a, c)"
    " e = Relu(d) m = Mul(e, step)",
    "sixteen-bit codes": "a = Mul(h, h) q = QuantizeLinear(a, step, middle) m = DequantizeLinear(q, step, middle)",
    "table of integers": "a = ArgMax<axis = 1>(h) b = Gather(table, a) c = Cast<to = 1>(b) m = Add(c, h)",
}
# The same, for what would be lost below float16's smallest numbers.
SMALL_VALUE_SPELLINGS = {
    "small layers": "a = MatMul(h, small) b = Relu(a) c = MatMul(b, small) d = Relu(c) m = MatMul(d, small)",
    "product of small layers": "t = Tanh(h) a = MatMul(t, small) b = Abs(a) c = Mul(a, b) m = Mul(c, b)",
    "divided often": "a = Tanh(h) b = Pow(thirty, three) c = Div(a, b) d = Abs(c) m = Div(d, b)",
    "bell curve": "a = Tanh(h) b = Abs(a) c = Add(b, thirty) d = Neg(c) m = Exp(d)",
    "inverse cube": "a = Abs(h) b = Add(a, thirty) c = Mul(b, thirty) d = Neg(three) m = Pow(c, d)",
    "in one branch": "a = Tanh(h) r = ReduceMax<keepdims = 0>(h) c = Greater(r, one) m = If(c) <"
    " then_branch = t () => (float[16, 16] p) { p = MatMul(a, tiny_weights) },"
    " else_branch = e () => (float[16, 16] q) { q = Neg(a) }>",
    "beside a sibling": "a = Tanh(h) b = MatMul(a, tiny_weights) c = MatMul(a, inner) d = Sigmoid(c) m = Mul(b, d)",
    "halved by a loop": LOOP.format("forty", "t = Div(s, two)"),
    "over a large offset": "a = Tanh(h) b = Pow(thirty, three) c = Mul(b, b) d = Abs(h) e = Add(d, c) m = Div(a, e)",
}
PACKED = "com.microsoft.MatMulNBits<K = 16, N = 16, bits = 4, block_size = 16>(n, codes, code_scales)"
# These leave the layer after them in 16 bits.
TAME_SPELLINGS = {
    "cosines": "n = ReduceL2(h, columns) a = Div(h, n) t = Transpose(a) m = MatMul(a, t)",
    "linear attention": "q = Relu(h) g = MatMul(x, inner) k = Softplus(g) t = Transpose(k) s = MatMul(t, h)"
    " a = MatMul(q, s) r = ReduceSum(t, columns) b = MatMul(q, r) c = Add(b, tiny) m = Div(a, c)",
    "pooled by attention": "a = Tile(h, down) b = Div(a, thirty) s = Softmax<axis = 0>(b) p = Mul(s, a)"
    " c = ReduceSum(p, rows) m = Add(c, h)",
    "gated with packed weights": f"n = LayerNormalization(h, channels) a = {PACKED} b = Gelu(a) m = Mul(a, b)",
    "gated recurrence": LOOP.format(
        "thousand",
        "g = MatMul(s, inner) a = Add(g, h) z = Sigmoid(h) r = Sub(one, z) b = Mul(z, s) c = Tanh(a) d = Mul(r, c)"
        " t = Add(d, b)",
    ),
    "ELU": "m = Elu(h)",
}


@pytest.fixture
def spelled(model):
    """Saves a spelling between its two products."""

    def save(spelling):
        body = f"h = MatMul(x, first) {spelling} y = MatMul(m, last)"
        graph = f"spelled (float[16, 16] x) => (float[16, 16] y) {{ {body} }}"
        return model(graph, constants=CONSTANTS, opsets='"": 21, "com.microsoft": 1')

    return save


@pytest.fixture
def checked_in_fp16(ingot, spelled):
    """Holds the fp16 engine of a spelling to ONNX Runtime's result, and gives that result."""

    def check(spelling):
        path = spelled(spelling)
        np.save("x.npy", X)
        want = onnxruntime.InferenceSession(path).run(None, {"x": X})[0].astype(np.float64)
        ingot("run", path, "--precision", "fp16", "--time-limit", 0, "--input", "x.npy", "--output", "out")
        assert relative_error(np.load("out/output_0.npy"), want) < 0.02
        return want

    return check


def precisions_of(ingot, path, kind):
    ingot("build", path, "-o", "a.ingot", "--precision", "fp16", "--time-limit", 0)
    steps = json.loads(ingot("inspect", "a.ingot", "--json").stdout)["steps"]
    return [step["precision"] for step in steps if step["kind"] == kind]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_what_overflows_comes_out_right(checked_in_fp16, spelling):
    assert np.abs(checked_in_fp16(SPELLINGS[spelling])).max() > 65504


@pytest.mark.parametrize("spelling", SMALL_VALUE_SPELLINGS)
def test_what_underflows_comes_out_right(checked_in_fp16, spelling):
    assert np.abs(checked_in_fp16(SMALL_VALUE_SPELLINGS[spelling])).max() < 2**-20


@pytest.mark.parametrize(
    "limited",
    [
        "p = Clip(h, zero, nearly_one)",
        "a = Div(h, step) g = MatMul(a, narrow) p = Sigmoid(g)",
        "p = Min(h, nearly_one)",
    ],
)
@pytest.mark.parametrize("logarithm", ["q = Sub(one, p) m = Log(q)", "q = Sub(one, p) r = Div(one, q) m = Log(r)"])
def test_a_result_stays_short_of_its_limit(checked_in_fp16, limited, logarithm):
    assert np.isfinite(checked_in_fp16(f"{limited} {logarithm}")).all()


@pytest.mark.parametrize("spelling", TAME_SPELLINGS)
def test_what_is_tame_leaves_the_next_layer_in_fp16(ingot, spelled, spelling):
    assert precisions_of(ingot, spelled(TAME_SPELLINGS[spelling]), "matmul")[-1] == "fp16"


@pytest.mark.parametrize(
    "sampling",
    [
        'Resize<mode = "linear">(a, , scales)',
        'Resize<mode = "cubic">(a, , scales)',
        "RoiAlign<output_height = 4, output_width = 4, sampling_ratio = 2>(x, regions, images)",
        'GridSample<mode = "linear">(a, grid)',
        'GridSample<mode = "cubic">(a, grid)',
    ],
)
def test_a_layer_after_interpolation_runs_in_sixteen_bits(ingot, model, sampling):
    path = model(
        f"""sampled (float[1, 1, height, width] x, float[1, 4] regions, int64[1] images, float[1, 5, 5, 2] grid)
        => (float[1, 1, ?, ?] y)
        <float[4] scales = {{1, 1, 0.7, 1.3}}, float[1, 1, 1, 2] w = {{0.5, 0.25}}> {{
            a = Relu(x)
            b = {sampling}
            y = Conv(b, w)
        }}"""
    )
    assert precisions_of(ingot, path, "conv") == ["fp16"]
