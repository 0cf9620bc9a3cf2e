"""The command. tests/verify plants faults in passes and tactics, which no command line can."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from random_inputs import normal

from process import run

QUICK = ("--time-limit", 0)


def save_data(inputs, outputs, folder="data"):
    Path(folder).mkdir(exist_ok=True)
    for stem, tensors in ("input", inputs), ("output", outputs):
        for number, tensor in enumerate(tensors):
            np.save(f"{folder}/{stem}_{number}.npy", np.asarray(tensor, np.float32))
    return folder


@pytest.fixture
def growing(ingot):
    """Five layers, of which the third overflows fp16, on inputs far larger than the builder assumes."""
    random = np.random.default_rng(1)
    weights = [normal(random, 32, 32) * scale for scale in (0.2, 0.2, 2, 0.2, 0.001)]
    x = 12000 * normal(random, 4, 32)
    graph = helper.make_graph(
        [helper.make_node("MatMul", [f"x{k}", f"w{k}"], [f"x{k + 1}"], f"private{k}") for k in range(5)],
        "private",
        [helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [4, 32])],
        [helper.make_tensor_value_info("x5", onnx.TensorProto.FLOAT, [4, 32])],
        [numpy_helper.from_array(w, f"w{k}") for k, w in enumerate(weights)],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), "growing.onnx")
    save_data([x], [np.linalg.multi_dot([x, *weights])])
    return ["growing.onnx", "--data", "data", *QUICK]


def test_a_model_and_its_engine_match_the_oracle(ingot, dense, engine):
    for words in [dense, *QUICK], [engine], [engine, "--input", "x.npy"]:
        assert "the engine matches the oracle" in ingot("verify", *words).stdout


def test_data_decides_and_wrong_data_is_not_blamed_on_the_engine(ingot, engine):
    x, y = [[1, 1], [0, 3]], [[5, 0, 9], [12, 5, 18]]
    assert "matches the data" in ingot("verify", engine, "--data", save_data([x], [y], "a=b")).stdout
    assert "matches the oracle" in ingot("verify", engine, "--data", save_data([x], [], "inputs")).stdout
    y[1][2] = 19
    shown = ingot("verify", engine, "--data", save_data([x], [y]), "--reduce", "small.onnx", status=1).stdout
    assert "element [1, 2] is 18 instead of 19" in shown and "the engine agrees with the oracle" in shown
    assert not Path("small.onnx").exists()
    ingot("verify", engine, "--data", "data", "--tolerance", 0.1)
    save_data([x], [[1, 2]])
    assert "its shape is 2x3 instead of 2" in ingot("verify", engine, "--data", "data", status=1).stdout


def test_incomplete_data_is_refused(ingot, engine):
    assert "holds no input_0" in ingot.refusal("verify", engine, "--data", "nowhere")
    assert "0 of the model's 1 inputs" in ingot.refusal("verify", engine, "--data", save_data([], [[1]]))
    assert "2 of the model's 1 outputs" in ingot.refusal("verify", engine, "--data", save_data([[[1, 1]]], [[1], [1]]))
    assert "give --reduce another path" in ingot.refusal("verify", engine, "--reduce", engine)


def test_names_the_layer_that_overflows_and_reduces_to_it(ingot, growing):
    ingot("verify", *growing)
    ingot("verify", *growing, "--precision", "bf16")
    shown = ingot("verify", *growing, "--precision", "fp16", "--reduce", "small.onnx", status=1).stdout
    assert re.search(r'first wrong tensor +"x3"', shown)
    assert re.search(r'overflow +at node "private2" \(MatMul\)', shown)
    assert "1 node, with random weights and inputs" in shown

    onnx.checker.check_model("small.onnx", full_check=True)
    assert b"private" not in Path("small.onnx").read_bytes()
    again = shlex.split(re.search(r"to reproduce +ingot (.*)", shown)[1])
    assert 'at node "n1" (MatMul)' in ingot(*again, status=1).stdout


def test_the_command_that_reproduces_keeps_the_tolerance(ingot, growing):
    flags = ("--precision", "bf16", "--tolerance", 1e-5, "--reduce", "small.onnx")
    shown = ingot("verify", *growing, *flags, status=1).stdout
    assert "WRONG" in ingot(*shlex.split(re.search(r"to reproduce +ingot (.*)", shown)[1]), status=1).stdout


def test_quantised_weights_alone_do_not_widen_the_tolerance(ingot, model):
    scaling = model(
        """scaling (float[2] x) => (float[2] y) <int8[2] w = {10, 20}, float s = {0.5}> {
            real = DequantizeLinear(w, s)
            y = Mul(x, real)
        }"""
    )
    ingot("verify", scaling, "--data", save_data([[1, 1]], [[5, 10]]))
    ingot("verify", scaling, "--data", save_data([[1, 1]], [[5.2, 10.4]]), status=1)


def test_a_float16_model_that_overflows_by_itself_is_pointed_out(ingot, model):
    squaring = model("squaring (float16[2] x) => (float16[2] y) { [square] y = Mul(x, x) }")
    assert 'at node "square"' in ingot("verify", squaring, "--data", save_data([[1, 300]], [])).stdout


def test_control_flow_and_shapes_that_depend_on_values(ingot, model):
    np.save("shape.npy", np.array([3, 2]))
    np.save("x.npy", np.array([0, 1, 2, 0, 4, 5], np.float32))
    awkward = model(
        """awkward (float[6] x, int64[n] shape) => (int64[2, m] where, float[6] sum) <int64 trips = {3}> {
            shaped = Reshape(x, shape)
            where = NonZero(shaped)
            sum = Loop(trips, "", x) <body = step (int64 i, bool go, float[6] v) => (bool on, float[6] w) {
                on = Identity(go)
                w = Add(v, x)
            }>
        }"""
    )
    assert ingot("verify", awkward, "-i", "x.npy", "-i", "shape.npy").stdout.count("right, error 0") == 2


def test_a_calibrated_engine_is_judged_by_its_own_scales(ingot, growing):
    Path("samples").mkdir()
    np.save("samples/small.npy", np.load("data/input_0.npy") / 20)
    ingot("build", "growing.onnx", "-o", "clipping.ingot", "--precision", "int8", "--calibration", "samples", *QUICK)
    shown = ingot("verify", "clipping.ingot", "--input", "data/input_0.npy").stdout
    assert float(re.search(r"cost of quantising +error (\S+)", shown)[1]) > 0.5
    assert "the engine agrees with the oracle" in ingot("verify", "clipping.ingot", "--data", "data", status=1).stdout
    assert "; int8, " in ingot("inspect", "clipping.ingot").stdout


def test_a_model_with_quantizers_matches(ingot, model):
    weights = ", ".join(map(str, np.random.default_rng(1).integers(-127, 128, 32 * 8)))
    quantized = model(
        f"""quantized (float[4, 32] x) => (int8[4, 8] y)
        <float fine = {{0.008}}, float coarse = {{0.04}}, int8 zero = {{0}}, int8[32, 8] bytes = {{{weights}}}> {{
            q = QuantizeLinear(x, fine, zero)
            rounded = DequantizeLinear(q, fine, zero)
            weights = DequantizeLinear(bytes, fine, zero)
            sums = MatMul(rounded, weights)
            y = QuantizeLinear(sums, coarse, zero)
        }}"""
    )
    assert "matches the oracle, at a tolerance of 0.1" in ingot("verify", quantized, *QUICK).stdout


def test_a_plugin_is_needed_to_verify_and_not_to_inspect(ingot):
    root = Path(__file__).parents[2]
    source = root / "tests/plugin/foreign/repeat.c"
    run("cc", "-shared", "-fPIC", f"-I{root}/include", source, "-o", "librepeat.so")
    text = """<ir_version: 9, opset_import: ["": 20, "test": 1]> g (float[2] x) => (float[6] y) {
        [thrice] repeated = test.Repeat <times = 3> (x)
        y = Sin(repeated)
    }"""
    onnx.save(onnx.parser.parse_model(text), "model.onnx")
    ingot("build", "model.onnx", "-o", "a.ingot", "--plugin", "librepeat.so", *QUICK)
    assert "plugin/cpu" in ingot("inspect", "a.ingot", "--html", "page.html", "--step", 1).stdout
    assert "matches the oracle" in ingot("verify", "a.ingot", "--plugin", "librepeat.so").stdout
    assert "test.Repeat" in ingot.refusal("verify", "a.ingot")


@pytest.mark.parametrize(
    ("graph", "inputs", "y"),
    [
        ("(float[n, 2] x) => (float[] y) { y = Squeeze(x) }", [[[1, 2]]], [1, 2]),
        ("(float[n] a, float[n] b) => (float[] y) { y = Add(a, b) }", [[1, 2], [3]], [4, 5]),
        (
            "(float[1] gain, float[n] x) => (float[] y) <float[1] gain = {1}> { y = Mul(x, gain) }",
            [[1, 2], [3]],
            [3, 6],
        ),
    ],
)
def test_a_run_that_needs_another_plan_is_verified_on_that_plan(ingot, model, graph, inputs, y):
    ingot("build", model("g " + graph), "-o", "a.ingot", *QUICK)
    assert "the engine matches" in ingot("verify", "a.ingot", "--data", save_data(inputs, [y])).stdout
    files = [word for number in range(len(inputs)) for word in ("-i", f"data/input_{number}.npy")]
    assert "the engine matches the oracle" in ingot("verify", "a.ingot", *files).stdout
    ingot("verify", "a.ingot", "--data", save_data(inputs, [np.add(y, 1)]), status=1)
