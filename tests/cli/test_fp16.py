"""In fp16 the run checks for overflow, the build measures the error, and the user decides what stays in FP32."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from random_inputs import normal

from accuracy import relative_error

RANDOM = np.random.default_rng(2)
CHANNELS = 16
SHAPE = (2, CHANNELS, 8, 8)
OVERFLOW = "too large for fp16"


def square(matrix):
    return np.float32(matrix).reshape(CHANNELS, CHANNELS, 1, 1)


def rotation():
    return np.linalg.qr(normal(RANDOM, CHANNELS, CHANNELS))[0]


CONSTANTS = {
    **{f"w{k}": square(2.6 * rotation()) for k in range(9)},
    "even": square(rotation()),
    "bias": normal(RANDOM, CHANNELS, scale=0.5),
    "offset": np.float32(300),
    "lowest": np.float32(-3.4e38),
    "some": np.float32(3),
    "planes": np.array([2, 3]),
    "zero": np.float32(0),
    "sinking": square(np.vstack([np.full(CHANNELS, -6), rotation()[1:] / 4])),
}
PIXELS = np.float32(RANDOM.uniform(0, 1000, SHAPE))
STANDARD = normal(RANDOM, *SHAPE)


def growth(activation):
    """Makes `m` of `a0`, and doubles it about once a layer."""
    layers = (
        f"[conv{k}] c{k} = Conv(a{k}, w{k}, bias) " + activation.format(c=f"c{k}", a=f"a{k + 1}") for k in range(9)
    )
    return " ".join(layers) + " m = Identity(a9)"


ACTIVATIONS = {
    "relu": "{a} = Relu({c})",
    "leaky relu": "{a} = LeakyRelu<alpha = 0.1>({c})",
    "silu": "s{c} = Sigmoid({c}) {a} = Mul({c}, s{c})",
    "hard swish": "{a} = HardSwish({c})",
    "gelu": "{a} = Gelu({c})",
    "pooling": "p{c} = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>({c}) {a} = Relu(p{c})",
}
RELU = ACTIVATIONS["relu"]
# What is added to 300 in fp16 keeps no more than its quarters.
CANCELLING = "a = Tanh(x) b = Add(a, offset) [near] c = Conv(b, even) d = ReduceMean(c, planes) [apart] m = Sub(c, d)"


@pytest.fixture
def network(model):
    def save(body):
        graph = f"network (float{list(SHAPE)} x) => (float[?, ?, ?, ?] y) {{ {body} [last] y = Conv(m, even) }}"
        return model(graph, constants=CONSTANTS)

    return save


@pytest.fixture
def growing(network):
    return lambda activation=RELU: network("a0 = Identity(x) " + growth(activation))


def build(ingot, path, *flags, sample=None, precision="fp16"):
    if sample is not None:
        os.makedirs("samples", exist_ok=True)
        np.save("samples/0.npy", sample)
        flags += ("--calibration", "samples")
    return ingot("build", path, "-o", "a.ingot", "--precision", precision, "--time-limit", 0, *flags).stderr


def fp32_layers(ingot):
    """The notes of each, by the name of its first node."""
    steps = json.loads(ingot("inspect", "a.ingot", "--json").stdout)["steps"]
    layers = (step for step in steps if step["kind"] in ("conv", "matmul") and step["precision"] in ("fp32", "tf32"))
    return {step["nodes"][0]["name"]: " ".join(step["notes"]) for step in layers}


def run(ingot, path, x):
    """The engine's error against FP32, and what the run said."""
    np.save("x.npy", x)
    ingot("run", path, "--time-limit", 0, "--input", "x.npy", "--output", "fp32")
    said = ingot("run", "a.ingot", "--input", "x.npy", "--output", "fp16").stderr
    got, want = (np.load(f"{folder}/output_0.npy").astype(np.float64) for folder in ("fp16", "fp32"))
    finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~finite], want[~finite])
    return relative_error(got[finite], want[finite]), said


def is_right_in_fp16(ingot, path, x):
    error, said = run(ingot, path, x)
    return error < 0.005 and OVERFLOW not in said


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_a_run_that_overflows_is_repeated_in_fp32_and_warns_once(ingot, growing, name):
    path = growing(ACTIVATIONS[name])
    build(ingot, path)
    assert not fp32_layers(ingot)
    assert is_right_in_fp16(ingot, path, STANDARD)
    error, said = run(ingot, path, PIXELS)
    assert error < 0.005
    assert said.count(OVERFLOW) == 1
    assert re.search(r'warning: nodes? "conv\d" \(Conv\).*--calibration', said)


@pytest.mark.usefixtures("each_device")
def test_the_conversion_of_an_input_is_checked_although_a_tanh_hides_it(ingot, network):
    path = network("[first] a = Conv(x, even) m = Tanh(a)")
    build(ingot, path)
    x = STANDARD.copy()
    x[:, :2] = 7e4
    error, said = run(ingot, path, x)
    assert error < 0.005 and '"first" (Conv)' in said


def test_sums_that_sink_below_the_range_before_a_gelu_make_no_nan(ingot, network):
    path = network("s = Conv(x, sinking) m = Gelu(s)")
    build(ingot, path)
    assert run(ingot, path, PIXELS * 3)[0] < 0.005


@pytest.mark.usefixtures("each_device")
@pytest.mark.parametrize("special", [np.nan, -np.inf])
def test_a_nan_or_a_mask_of_infinity_is_no_overflow(ingot, network, special):
    path = network("a = Tanh(x) scores = Conv(a, w0) masked = Add(scores, x) m = Softmax<axis = 1>(masked)")
    build(ingot, path)
    x = STANDARD.copy()
    x[0, 3, 2, 2] = special
    assert is_right_in_fp16(ingot, path, x)


def test_a_mask_of_the_lowest_float_is_no_overflow(ingot, network):
    hide = "hidden = Less(x, zero) mask = Where(hidden, lowest, zero)"
    path = network(f"{hide} scores = Conv(x, even) masked = Add(scores, mask) m = Softmax<axis = 1>(masked)")
    build(ingot, path)
    assert not fp32_layers(ingot)
    assert is_right_in_fp16(ingot, path, STANDARD)


def test_a_model_stored_in_fp16_keeps_its_own_overflows(ingot, model):
    path = model(
        """mixed (float[2, 2] x) => (float16[2, 2] y) <float[2, 2] w = {1, 0, 0, 1}> {
            a = MatMul(x, w)
            b = Cast<to = 10>(a)
            y = MatMul(b, b)
        }"""
    )
    build(ingot, path)
    np.save("x.npy", np.float32([[300, 0], [0, 2]]))
    assert OVERFLOW not in ingot("run", "a.ingot", "--input", "x.npy", "--output", "out").stderr
    assert np.load("out/output_0.npy").tolist() == [[np.inf, 0], [0, 4]]


def test_an_overflow_does_not_keep_a_loop_running(ingot, model):
    path = model(
        """halving (float[1, 8] x) => (float[1, 8] y) <float one = {1}, bool yes = {1}> {
            y = Loop("", yes, x) <body = step (int64 i, bool go, float[1, 8] v) => (bool on, float[1, 8] w) {
                w = MatMul(v, half)
                largest = ReduceMax<keepdims = 0>(w)
                done = Less(largest, one)
                on = Not(done)
            }>
        }""",
        constants={"half": np.eye(8, dtype=np.float32) / 2},
    )
    build(ingot, path)
    error, said = run(ingot, path, np.full((1, 8), 2.0**20, np.float32))
    assert error == 0 and OVERFLOW in said


def test_the_build_prints_its_error_and_leaves_an_ordinary_model_in_fp16(ingot, growing):
    error = re.search(r"the error of fp16 against FP32 is (\S+), on 4 generated inputs", build(ingot, growing()))
    assert 1e-4 < float(error[1]) < 0.005
    assert not fp32_layers(ingot)


def test_the_layer_that_causes_most_of_the_error_stays_in_fp32(ingot, network):
    path = network(CANCELLING)
    assert '"near" stays in FP32' in build(ingot, path)
    assert list(fp32_layers(ingot)) == ["near"]
    assert is_right_in_fp16(ingot, path, STANDARD)


def test_the_error_is_measured_where_nothing_can_overflow(ingot, model):
    weights = normal(RANDOM, 32, 32, scale=0.2)
    path = model(
        """bounded (float[4, 32] x) => (float[4, 32] y) {
            n = LayerNormalization(x, ones)
            a = Gemm(n, weights, offsets)
            b = Gemm(n, nearly, offsets)
            y = Sub(a, b)
        }""",
        constants={
            "ones": np.ones(32, np.float32),
            "weights": weights,
            "nearly": weights + normal(RANDOM, 32, 32, scale=0.002),
            "offsets": np.full(32, 300, np.float32),
        },
    )
    build(ingot, path)
    assert is_right_in_fp16(ingot, path, normal(RANDOM, 4, 32))


def test_labels_count_where_a_model_gives_no_floats(ingot, model):
    path = model(
        "labels (float[400, 32] x) => (int64[400, 1] y) "
        "{ scores = Gemm(x, weights, offsets) y = ArgMax<axis = 1>(scores) }",
        constants={"weights": normal(RANDOM, 32, 32, scale=0.2), "offsets": np.full(32, 5000, np.float32)},
    )
    build(ingot, path)
    assert list(fp32_layers(ingot)) == ["scores"]


def test_the_lowest_ids_are_among_the_generated_inputs(ingot, model):
    table = normal(RANDOM, 5000, 8)
    table[1] *= 10_000
    path = model(
        "special (int64[32] x) => (float[32, 8] y) { rows = Gather(table, x) y = MatMul(rows, weights) }",
        constants={"table": table, "weights": normal(RANDOM, 8, 8, scale=10)},
    )
    build(ingot, path)
    assert is_right_in_fp16(ingot, path, np.arange(32))


def test_only_the_generated_inputs_that_a_model_cannot_take_are_left_out(ingot, network):
    assert "on 3 generated inputs" in build(ingot, network("m = Sqrt(x)"))


def test_a_model_that_magnifies_all_rounding_stays_in_fp16_and_the_build_warns(ingot, network):
    # Each difference loses as many digits as the others.
    block = "b{k} = Add(a{k}, some) c{k} = Conv(b{k}, even) d{k} = ReduceMean(c{k}, planes) a{n} = Sub(c{k}, d{k})"
    path = network("a0 = Identity(x) " + " ".join(block.format(k=k, n=k + 1) for k in range(24)) + " m = Neg(a24)")
    assert re.search(r"warning: the error of fp16 .* spread over many layers", build(ingot, path))
    assert not fp32_layers(ingot)


def test_a_model_that_refuses_generated_inputs_still_builds(ingot, model):
    path = model(
        """picky (float[4, 4] x) => (float[4, 4] y) <float far = {1000}> {
            a = MatMul(x, x)
            b = Add(x, far)
            places = Cast<to = 7>(b)
            y = GatherElements(a, places)
        }"""
    )
    assert "not measured on generated inputs: an index is out of range" in build(ingot, path)
    flags = ("-o", "b.ingot", "--precision", "fp16", "--max-error", 0.1)
    assert "give samples" in ingot.refusal("build", path, *flags)


@pytest.mark.parametrize("factor", [1, 3e4])
def test_samples_keep_what_would_overflow_in_fp32_with_headroom(ingot, growing, factor):
    path = growing()
    assert "on 1 samples" in build(ingot, path, sample=PIXELS * factor)
    assert ("conv0" in fp32_layers(ingot)) == (factor > 1)
    assert "as measured" in fp32_layers(ingot)["last"]
    assert is_right_in_fp16(ingot, path, PIXELS * factor * 3)


def test_a_layer_that_only_adds_to_a_large_stream_stays_in_fp16(ingot, network):
    path = network("a = Tanh(x) [branch] b = Conv(a, even) m = Add(b, x)")
    build(ingot, path, sample=PIXELS * 100)
    assert list(fp32_layers(ingot)) == ["last"]
    assert is_right_in_fp16(ingot, path, PIXELS * 100)


def test_samples_of_tiny_values_keep_their_layers_in_fp32(ingot, network):
    path = network("m = Conv(x, even)")
    build(ingot, path, sample=STANDARD * 1e-7)
    assert is_right_in_fp16(ingot, path, STANDARD * 1e-7)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_any_node_can_be_named(ingot, growing, precision):
    path = growing()
    build(ingot, path, "--float-layer", "conv[12]", "--float-layer", "a5", precision=precision)
    assert sorted(fp32_layers(ingot)) == ["conv1", "conv2", "conv4"]
    build(ingot, path, "--float-layer", "*", precision=precision)
    assert run(ingot, path, PIXELS)[0] < 1e-6
    assert 'no node is named "conv9"' in ingot.refusal(
        "build", path, "-o", "b.ingot", "--precision", precision, "--float-layer", "conv9"
    )


@pytest.mark.parametrize("name", ["choice", "inner"])
def test_a_name_reaches_into_a_branch(ingot, network, name):
    path = network(
        "r = ReduceMax<keepdims = 0>(x) c = Greater(r, zero) [choice] m = If(c) <"
        " then_branch = t () => (float[?, ?, ?, ?] p) { [inner] p = Conv(x, w0) },"
        " else_branch = e () => (float[?, ?, ?, ?] q) { q = Neg(x) }>"
    )
    build(ingot, path, "--float-layer", name)
    assert list(fp32_layers(ingot)) == ["inner"]


@pytest.mark.parametrize("sample", [None, STANDARD], ids=["generated", "samples"])
@pytest.mark.parametrize(("precision", "bound"), [("fp16", 5e-4), ("bf16", 4e-3)])
def test_a_bound_on_the_error_keeps_as_many_layers_as_it_takes(ingot, growing, precision, bound, sample):
    path = growing()
    build(ingot, path, precision=precision)
    assert run(ingot, path, STANDARD)[0] > bound
    build(ingot, path, "--max-error", bound, sample=sample, precision=precision)
    assert 0 < len(fp32_layers(ingot)) < 10
    assert run(ingot, path, STANDARD)[0] < bound * (1 if sample is not None else 1.5)


def test_the_ranges_are_saved_as_a_cache_and_in_the_engine(ingot, growing):
    path = growing()
    build(ingot, path, "--save-calibration", "cache", sample=PIXELS * 30)
    from_samples = Path("a.ingot").read_bytes()
    build(ingot, path, "--calibration", "cache")
    assert Path("a.ingot").read_bytes() == from_samples
    assert Path("cache").read_bytes() in from_samples


def test_ranges_that_may_be_clipped_are_refused(ingot, growing):
    path = growing()
    build(ingot, path, "--save-calibration", "cache", sample=STANDARD)
    Path("cache").write_text(Path("cache").read_text().replace("MinMaxCalibration", "EntropyCalibration2"))
    for flags in (("cache",), ("samples", "--calibration-method", "entropy")):
        message = ingot.refusal("build", path, "-o", "b.ingot", "--precision", "fp16", "--calibration", *flags)
        assert "needs each tensor's amax" in message


def test_samples_of_zeros_are_refused_although_biases_fill_the_layers(ingot, growing):
    np.save("zeros.npy", np.zeros(SHAPE, np.float32))
    flags = ("-o", "a.ingot", "--precision", "fp16", "--calibration", "zeros.npy")
    assert "empty or zero" in ingot.refusal("build", growing(), *flags)
