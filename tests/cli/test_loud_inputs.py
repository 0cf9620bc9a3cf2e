"""fp16 holds whatever inputs of up to 1,024 make, by scaling it down where it can. Samples replace that guess."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

RANDOM = np.random.default_rng(2)
CHANNELS = 16
SHAPE = (2, CHANNELS, 8, 8)
FP16 = ("--precision", "fp16", "--time-limit", 0)
HINT = "give samples"


def noise(deviation, *shape):
    return (deviation * RANDOM.standard_normal(shape)).astype(np.float32)


def square(matrix):
    return np.float32(matrix).reshape(CHANNELS, CHANNELS, 1, 1)


def rotation():
    return np.linalg.qr(noise(1, CHANNELS, CHANNELS))[0]


PATTERN = np.float32(RANDOM.choice([-1, 1], (1, CHANNELS, 8, 8)))
CONSTANTS = {
    **{f"w{k}": square(2.6 * rotation()) for k in range(9)},
    "even": square(rotation()),
    "bias": noise(0.5, CHANNELS),
    "white": np.float32(255),
    "high": np.float32([-750]),
    "sinking": square(np.vstack([np.full(CHANNELS, -6), rotation()[1:] / 4])),
    "pattern": PATTERN / 24,
    "threshold": np.float32([-20]),
    "fan": noise(4, CHANNELS, 1, 1, 1),
}
PIXELS = np.float32(RANDOM.uniform(0, 1000, SHAPE))
STANDARD = noise(1, *SHAPE)


def growth(activation, count=9):
    """Makes `m` of `a0`, and doubles it about once a layer."""
    layers = (f"c{k} = Conv(a{k}, w{k}, bias) " + activation.format(c=f"c{k}", a=f"a{k + 1}") for k in range(count))
    return " ".join(layers) + f" m = Identity(a{count})"


SCALABLE = {
    "relu": "{a} = Relu({c})",
    "leaky relu": "{a} = LeakyRelu<alpha = 0.1>({c})",
    "silu": "s{c} = Sigmoid({c}) {a} = Mul({c}, s{c})",
    "hard swish": "{a} = HardSwish({c})",
    "pooling": "p{c} = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>({c}) {a} = Relu(p{c})",
}
UNSCALABLE = "{a} = Gelu({c})"


@pytest.fixture
def network(model):
    def save(body):
        path = model(f"loud (float{list(SHAPE)} x) => (float[?, ?, ?, ?] y) {{ {body} y = Conv(m, even) }}")
        proto = onnx.load(path)
        proto.graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in CONSTANTS.items())
        onnx.save(proto, path)
        return path

    return save


@pytest.fixture
def growing(network):
    return lambda activation: network("a0 = Identity(x) " + growth(activation))


def build(ingot, path, *flags, sample=None):
    if sample is not None:
        os.makedirs("samples", exist_ok=True)
        np.save("samples/0.npy", sample)
        flags += ("--calibration", "samples")
    return ingot("build", path, "-o", "a.ingot", *FP16, *flags).stderr


def wide_layers(ingot):
    steps = json.loads(ingot("inspect", "a.ingot", "--json").stdout)["steps"]
    return [step for step in steps if step["kind"] in ("conv", "matmul") and step["precision"] != "fp16"]


def exact(ingot, path, x):
    np.save("x.npy", x)
    ingot("run", path, "--time-limit", 0, "--input", "x.npy", "--output", "fp32")
    return np.load("fp32/output_0.npy").astype(np.float64)


def error(ingot, path, x):
    want = exact(ingot, path, x)
    ingot("run", "a.ingot", "--input", "x.npy", "--output", "fp16")
    return np.linalg.norm(np.load("fp16/output_0.npy") - want) / np.linalg.norm(want)


@pytest.mark.parametrize("name", SCALABLE)
def test_what_is_scaled_down_fits_on_loud_and_on_quiet_inputs(ingot, growing, name):
    path = growing(SCALABLE[name])
    assert HINT not in build(ingot, path)
    assert not wide_layers(ingot)
    assert np.abs(exact(ingot, path, PIXELS)).max() > 65504
    for x in (PIXELS, STANDARD, STANDARD / 100):
        assert error(ingot, path, x) < 0.005


def test_pixels_that_the_model_makes_are_scaled_down_too(ingot, network):
    path = network("a0 = Mul(x, white) " + growth(SCALABLE["relu"], 2))
    build(ingot, path)
    assert not wide_layers(ingot)
    for x in (PIXELS, PIXELS / 1000):
        assert error(ingot, path, x) < 0.005


def test_what_cannot_be_scaled_stays_wide_and_the_build_says_what_would_help(ingot, growing):
    path = growing(UNSCALABLE)
    assert HINT in build(ingot, path)
    assert error(ingot, path, PIXELS) < 0.005


CHECKS = np.float32(np.indices((8, 8)).sum(0) % 2 * 2 - 1)
ORDERED = {
    "flat": np.ones(SHAPE[1:], np.float32),
    "negative": -np.ones(SHAPE[1:], np.float32),
    "checkered": np.broadcast_to(CHECKS, SHAPE[1:]),
    **{
        colour: np.float32(np.where(np.indices(SHAPE[1:])[0] % 3 == k, 1, -1))
        for k, colour in enumerate(["red", "green", "blue"])
    },
}
CONSTANTS |= {name: np.float32(order[None] / order.size) for name, order in ORDERED.items()}


@pytest.mark.parametrize("name", ORDERED)
def test_ordered_inputs_are_rehearsed(ingot, network, name):
    """Nothing else passes the threshold."""
    path = network(f"p = Conv(x, {name}, high) q = Relu(p) a0 = Conv(q, fan, bias) " + growth(UNSCALABLE))
    build(ingot, path)
    x = np.broadcast_to(ORDERED[name] * 1020, SHAPE)
    assert np.abs(exact(ingot, path, x)).max() > 65504
    assert error(ingot, path, x) < 0.005


def test_sums_that_overflow_before_their_activation_stay_wide(ingot, network):
    """A library's kernel may store them, and GELU makes a NaN of minus infinity."""
    path = network(
        "a0 = Identity(x) " + growth(UNSCALABLE, 1).replace("m =", "g =") + " s = Conv(g, sinking) m = Gelu(s)"
    )
    build(ingot, path, "--exclude-tactic", "ingot/*")
    assert error(ingot, path, PIXELS) < 0.005
    assert any("its result comes of sums" in str(layer["notes"]) for layer in wide_layers(ingot))


def test_quiet_samples_win_layers_back(ingot, growing):
    path = growing(UNSCALABLE)
    assert HINT not in build(ingot, path, sample=STANDARD / 2)
    assert not wide_layers(ingot)
    assert error(ingot, path, STANDARD) < 0.005


@pytest.mark.parametrize("factor", [30, 3e4])
@pytest.mark.parametrize("activation", [SCALABLE["relu"], UNSCALABLE])
def test_loud_samples_make_louder_inputs_safe(ingot, growing, activation, factor):
    path = growing(activation)
    build(ingot, path)
    assert not error(ingot, path, PIXELS * factor) < 0.005
    build(ingot, path, sample=PIXELS * factor / 3)
    assert error(ingot, path, PIXELS * factor) < 0.005


def test_what_loud_samples_make_is_scaled_down_too(ingot, growing):
    path = growing(SCALABLE["relu"])
    build(ingot, path, sample=PIXELS)
    assert not wide_layers(ingot)
    assert error(ingot, path, PIXELS * 3) < 0.005


def test_faint_samples_make_faint_inputs_safe(ingot, network):
    path = network("m = Conv(x, even)")
    build(ingot, path)
    assert error(ingot, path, STANDARD * 1e-7) > 0.05
    build(ingot, path, sample=STANDARD * 1e-7)
    assert error(ingot, path, STANDARD * 1e-7) < 0.005


def test_samples_show_what_noise_does_not_set_off(ingot, network):
    detector = "p = Conv(x, pattern, threshold) q = Relu(p) a0 = Conv(q, fan, bias) "
    path = network(detector + growth(UNSCALABLE))
    x = np.broadcast_to(PATTERN * 3, SHAPE)
    build(ingot, path, sample=x)
    assert any("on the samples" in str(layer["notes"]) for layer in wide_layers(ingot))
    assert error(ingot, path, x) < 0.005


def test_the_peaks_are_saved_as_a_cache_and_in_the_engine(ingot, growing):
    path = growing(UNSCALABLE)
    build(ingot, path, "--save-calibration", "cache", sample=PIXELS * 30)
    from_samples = Path("a.ingot").read_bytes()
    build(ingot, path, "--calibration", "cache")
    assert Path("a.ingot").read_bytes() == from_samples
    assert Path("cache").read_bytes() in from_samples


def test_ranges_that_may_be_clipped_are_refused(ingot, growing):
    path = growing(UNSCALABLE)
    build(ingot, path, "--save-calibration", "cache", sample=STANDARD)
    Path("cache").write_text(Path("cache").read_text().replace("MinMaxCalibration", "EntropyCalibration2"))
    for flags in (("cache",), ("samples", "--calibration-method", "entropy")):
        assert "needs each tensor's peak" in ingot.refusal(
            "build", path, "-o", "b.ingot", *FP16, "--calibration", *flags
        )


def test_samples_of_zeros_are_refused_although_biases_fill_the_layers(ingot, growing):
    np.save("zeros.npy", np.zeros(SHAPE, np.float32))
    flags = ("-o", "a.ingot", *FP16, "--calibration", "zeros.npy")
    assert "empty or zero" in ingot.refusal("build", growing(UNSCALABLE), *flags)
