"""fp16 gives the right answer where the weights or the inputs take values out of its range."""

import numpy as np
import pytest
from random_inputs import normal

from accuracy import relative_error

RANDOM = np.random.default_rng(1)
CHANNELS = 16
SQUARE = (CHANNELS, CHANNELS, 1, 1)


def channels(*first, rest):
    return np.float32([*first] + [rest] * (CHANNELS - len(first))).reshape(1, -1, 1, 1)


CONSTANTS = {
    "first": normal(RANDOM, *SQUARE, scale=0.25),
    "last": normal(RANDOM, *SQUARE, scale=0.25),
    "bias": normal(RANDOM, CHANNELS, scale=0.5),
    "slight": normal(RANDOM, CHANNELS, scale=1e-3),
    **{f"triple{k}": normal(RANDOM, *SQUARE, scale=0.75) for k in range(14)},
    **{f"even{k}": normal(RANDOM, *SQUARE, scale=0.23) for k in range(16)},
    "leaning": normal(RANDOM, *SQUARE, scale=0.25) + np.float32(0.2),
    "windows": normal(RANDOM, CHANNELS, 1, 3, 3, scale=16),
    "large": channels(rest=900) * (1 + normal(RANDOM, 1, CHANNELS, 1, 1, scale=0.01)),
    "shift": normal(RANDOM, 1, CHANNELS, 1, 1),
    "ones": np.ones(CHANNELS, np.float32),
    "zeros": np.zeros(CHANNELS, np.float32),
    "scaled_down": normal(RANDOM, *SQUARE, scale=0.25) * channels(1e-8, rest=1).reshape(-1, 1, 1, 1),
    "scale_up": channels(1e4, rest=1),
    "lead": channels(20, rest=0),
    "others": channels(0, rest=1e8),
    **{name: np.float32(number) for name, number in {"pixel": 255, "twenty": 20, "tiny": 1e-30}.items()},
    "space": np.array([2, 3]),
}


def chain(count, layer):
    """`layer` makes `b` of `a`, with `k` for its number."""
    layers = " ".join(layer.format(a=f"a{k}", b=f"a{k + 1}", k=k) for k in range(count))
    return f"a0 = Neg(h) {layers} m = Neg(a{count})"


DEPTHWISE = "Conv<group = 16, pads = [1, 1, 1, 1]>"
GROWING = chain(14, "c{k} = Conv({a}, triple{k}, bias) {b} = Abs(c{k})")
# Each makes `m` of `h`, between two convolutions, and fails on inputs of that deviation if all is in 16 bits.
MODELS = {
    "growth through biased convolutions": (1, GROWING),
    "growth through residual blocks": (
        1,
        chain(14, "c{k} = Conv({a}, triple{k}, bias) r{k} = Relu(c{k}) {b} = Add(r{k}, {a})"),
    ),
    "weights with a mean": (1, chain(12, "c{k} = Conv({a}, leaning, bias) {b} = Abs(c{k})")),
    "depthwise twice": (200, f"a = {DEPTHWISE}(h, windows) b = Abs(a) m = {DEPTHWISE}(b, windows)"),
    "a large scale and shift": (200, "a = Abs(h) b = Mul(a, large) m = Add(b, shift)"),
    "a leap after many biased layers": (
        200,
        chain(16, "c{k} = Conv({a}, even{k}, bias) {b} = Abs(c{k})").replace("m = Neg(a16)", "b = Mul(a16, large)")
        + " m = Add(b, shift)",
    ),
    "pixels made of pixels": (200, "a = Abs(x) m = Mul(a, pixel)"),
    "the tail of a sigmoid": (1, "a = Sub(h, twenty) m = Sigmoid(a)"),
    "the tail of a softplus": (1, "a = Sub(h, twenty) m = Softplus(a)"),
    "the tail of a softmax": (
        1,
        "a = Add(h, lead) b = Softmax<axis = 1>(a) c = Conv(b, even0) d = Tanh(c) e = Mul(b, others) m = Add(e, d)",
    ),
    "a small channel that is normalised": (
        1,
        "a = Conv(h, scaled_down) b = Relu(a) m = InstanceNormalization<epsilon = 1e-30>(b, ones, zeros)",
    ),
    "a sum of tails": (
        1,
        "a = Sub(h, twenty) b = Sigmoid(a) c = Conv(b, even0) d = Abs(c) e = ReduceSum(d, space) f = Div(e, tiny)"
        " m = Mul(f, h)",
    ),
    "a comparison of tails": (
        1,
        "a = Sub(h, twenty) b = Sigmoid(a) c = Conv(b, even0) d = Greater(c, tiny) m = Where(d, h, x)",
    ),
    "a small channel, scaled up in two steps": (
        1,
        "a = Conv(h, scaled_down) b = Abs(a) c = Mul(b, scale_up) d = Abs(c) e = Tanh(d) m = Mul(e, scale_up)",
    ),
    "growth in a branch": (
        1,
        "r = ReduceMax<keepdims = 0>(h) c = Less(r, twenty) n = If(c) <"
        f" then_branch = t () => (float[?, ?, ?, ?] m) {{ {GROWING} }},"
        " else_branch = e () => (float[?, ?, ?, ?] q) { q = Neg(h) }> m = Neg(n)",
    ),
}


SHORT_GROWTH = chain(6, "c{k} = Conv({a}, triple{k}, slight) {b} = Abs(c{k})")
ROWS = 100_000
PIXELS = RANDOM.integers(0, 1000, (1, CHANNELS, 4, 1))
ODD_ROW = np.arange(ROWS).reshape(1, 1, ROWS, 1) == 54_321
TONES = np.float32(np.sin(np.outer(np.arange(1, 17), np.arange(512)) * np.pi / 32)).reshape(16, 1, 512, 1)
CONSTANTS |= {
    "tones": TONES,
    "soft_tones": TONES / 4,
    "smooth": np.float32([0.25, 0.5, 0.25]).reshape(1, 1, 3, 1),
    "slack": np.float32(1e-3),
    "positive": np.abs(normal(RANDOM, *SQUARE, scale=0.1)),
    "epsilon": np.float32(1e-10),
    "spike": np.where(ODD_ROW, np.float32(900), np.float32(1)),
    "table": normal(RANDOM, 8000, CHANNELS)
    * np.where(np.arange(8000) == 4321, np.float32(300), np.float32(1))[:, None],
    "ends": np.array([0, 3]),
    "rows": np.array([2]),
    "gate": np.float32(-0.1),
}
# Each makes `m` of its inputs, of which there is something that standardised noise lacks.
INPUTS = {
    "pixels as wide integers": ("int64[1, 16, 4, 1] x", "h = Cast<to = 1>(x) " + SHORT_GROWTH, [PIXELS]),
    "the one large token": (
        "int64[3] x",
        "a = Gather(table, x) b = Transpose(a) h = Unsqueeze(b, ends) " + SHORT_GROWTH,
        [np.array([5, 4321, 7])],
    ),
    "the one large token, in a branch": (
        "int64[3] x",
        "r = ReduceMax<keepdims = 0>(x) c = Cast<to = 9>(r) a = If(c) <"
        " then_branch = t () => (float[3, 16] p) { p = Gather(table, x) },"
        " else_branch = e () => (float[3, 16] q) { u = Gather(table, x) q = Tanh(u) }>"
        " b = Transpose(a) h = Unsqueeze(b, ends) " + SHORT_GROWTH,
        [np.array([5, 4321, 7])],
    ),
    "the one large position": (
        f"float[1, 16, {ROWS}, 1] x",
        "a = Tanh(x) h = Add(a, spike) " + SHORT_GROWTH,
        [normal(RANDOM, 1, CHANNELS, ROWS, 1)],
    ),
    "one large input of two": (
        "float[1, 16, 4, 1] x, float[1, 16, 4, 1] z",
        "a = Abs(z) b = Mul(a, gate) c = Sigmoid(b) d = ReduceMin(c) h = Mul(x, d) " + SHORT_GROWTH,
        [np.float32(PIXELS), np.zeros(PIXELS.shape, np.float32)],
    ),
    "a logarithm of silence": (
        "float[1, 16, 4, 1] x",
        "a = Conv(x, positive) b = Add(a, epsilon) m = Log(b)",
        [np.float32(PIXELS * [[1], [1], [0], [0]])],
    ),
    "a logarithm of blurred silence": (
        "float[1, 16, 4, 1] x",
        "a = Add(x, epsilon) b = Conv(a, positive) m = Log(b)",
        [np.float32(PIXELS * [[1], [1], [0], [0]])],
    ),
    "a count of none": (
        "float[1, 16, 4, 1] x",
        "k = Greater(x, gate) a = Cast<to = 1>(k) b = Conv(a, positive) c = Add(b, epsilon) m = Div(a, c)",
        [np.float32(PIXELS * [[1], [1], [-1], [-1]] - 1)],
    ),
    "a tone that a filter is made for": (
        "float[1, 1, 512, 1] x",
        "a = Conv(x, tones) m = Abs(a)",
        [1000 * TONES[3:4]],
    ),
    "a tone that a filter with a bias is made for": (
        "float[1, 1, 512, 1] x",
        "a = Conv(x, soft_tones, bias) m = Abs(a)",
        [1000 * np.sign(TONES[:1])],
    ),
    "a tone that a second filter is made for": (
        "float[1, 1, 514, 1] x",
        "h = Conv(x, smooth) a = Conv(h, soft_tones, bias) m = Abs(a)",
        [np.pad(1000 * np.sign(TONES[:1]), [(0, 0), (0, 0), (1, 1), (0, 0)])],
    ),
    "a flat input over its deviation": (
        "float[1, 16, 4, 1] x",
        "a = ReduceMean(x) b = Sub(x, a) c = Mul(b, b) d = ReduceMean(c) e = Sqrt(d) f = Add(e, slack) m = Div(x, f)",
        [np.full((1, CHANNELS, 4, 1), 255, np.float32)],
    ),
    "a long sequence": (
        "float[1, 16, length, 1] x",
        "a = Sigmoid(x) b = ReduceSum(a, rows) c = Div(a, b) m = Mul(c, c)",
        [normal(RANDOM, 1, CHANNELS, 20_000, 1)],
    ),
}


@pytest.fixture
def before_a_convolution(model):
    def save(inputs, body):
        graph = f"ranges ({inputs}) => (float[?, ?, ?, ?] y) {{ {body} y = Conv(m, last) }}"
        return model(graph, constants=CONSTANTS)

    return save


@pytest.fixture
def between_convolutions(before_a_convolution):
    def save(middle, size):
        return before_a_convolution(f"float[2, {CHANNELS}, {size}, {size}] x", "h = Conv(x, first) " + middle)

    return save


def error_in_fp16(ingot, path, inputs):
    """Against fp32, since ONNX Runtime's sigmoid is only as good as float16 in its tail."""
    flags = ["--time-limit", 0]
    for name, value in zip("xz", inputs, strict=False):
        np.save(name, value)
        flags += ["--input", f"{name}={name}.npy"]
    for precision in ("fp32", "fp16"):
        ingot("run", path, "--precision", precision, *flags, "--output", precision)
    want = np.load("fp32/output_0.npy").astype(np.float64)
    return relative_error(np.load("fp16/output_0.npy"), want)


@pytest.mark.parametrize("name", MODELS)
def test_values_that_the_weights_take_out_of_range(ingot, between_convolutions, name):
    size = 8
    deviation, middle = MODELS[name]
    path = between_convolutions(middle, size)
    x = normal(size, 2, CHANNELS, size, size, scale=deviation)
    assert error_in_fp16(ingot, path, [x]) < 0.02


@pytest.mark.parametrize("name", INPUTS)
def test_values_that_the_inputs_take_out_of_range(ingot, before_a_convolution, name):
    declared, body, inputs = INPUTS[name]
    assert error_in_fp16(ingot, before_a_convolution(declared, body), inputs) < 0.02
