"""Models from ONNX Runtime's own quantiser give its results, within one quantisation step of the output."""

import json
import logging
import os

import make_variants
import numpy as np
import onnx
import oracles
import pytest
from make_contrib import Case, Fed, write_family
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from random_inputs import normal
from test_cases import both_ways, faults

from process import run

CONVOLUTIONS = """
g (float[n, 3, 12, 12] x) => (float[n, 10] y) {
  stem = Conv<pads = [1, 1, 1, 1]>(x, w_16_3_3_3, b_16)
  active = Relu(stem)
  pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
  each = Conv<pads = [1, 1, 1, 1], group = 16>(pooled, w_16_1_3_3)
  mixed = Conv(each, w_16_16_1_1, c_16)
  sum = Add(mixed, pooled)
  leaky = LeakyRelu<alpha = 0.1>(sum)
  gate = Sigmoid(sum)
  gated = Mul(leaky, gate)
  joined = Concat<axis = 1>(gated, pooled)
  smooth = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(joined)
  mean = GlobalAveragePool(smooth)
  flat = Flatten(mean)
  y = Gemm<transB = 1>(flat, w_10_32, b_10)
}"""
MATMULS = """
g (float[n, 5, 600] x) => (float[n, 5, 24] y) {
  q = MatMul(x, w_600_24)
  k = MatMul(x, u_600_24)
  turned = Transpose<perm = [0, 2, 1]>(k)
  scores = MatMul(q, turned)
  weights = Softmax<axis = -1>(scores)
  mixed = MatMul(weights, k)
  y = Where(mask_24, mixed, q)
}"""
SELF_ATTENTION = """
g (float[n, 5, 3] x) => (float[n, 5, 3] y) {
  turned = Transpose<perm = [0, 2, 1]>(x)
  scores = MatMul(x, turned)
  weights = Softmax<axis = -1>(scores)
  y = MatMul(weights, x)
}"""
ONE_MATMUL = "g (float[n, 5, 600] x) => (float[n, 5, 24] y) { y = MatMul(x, w_600_24) }"
FEED_FORWARD = """
g (float[n, 5, 24] x) => (float[n, 5, 24] y) {
  sums = MatMul(x, w_24_24)
  biased = Add(sums, b_24)
  active = Relu(biased)
  y = Add(active, x)
}"""
ONE_CONVOLUTION = "g (float[n, 3, 12, 12] x) => (float[n, 16, 10, 10] y) { y = Conv(x, w_16_3_3_3, b_16) }"
MICROSOFTS = "Add Mul LeakyRelu Sigmoid Concat AveragePool GlobalAveragePool Softmax Where".split()


def float_model(text):
    """A name that ends in sizes is a random constant of that shape."""
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)
    random = np.random.default_rng(0)
    for number, node in enumerate(model.graph.node):
        node.name = f"node{number}"
        for name in (name for name in node.input if "_" in name):
            shape = [int(size) for size in name.split("_")[1:]]
            value = random.standard_normal(shape) / np.sqrt(np.prod(shape) / min(shape[0], 24))
            value = value > 0 if name.startswith("mask") else value.astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(value, name))
    return model


def samples(model, batches):
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    random = np.random.default_rng(len(batches))
    return [{"x": normal(random, batch, *shape)} for batch in batches]


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, model):
        self.samples = iter(samples(model, [4] * 4))

    def get_next(self):
        return next(self.samples, None)


def write_case(folder, model, tolerance):
    feeds = samples(model, [2, 1])
    runs = [([feed["x"]], outputs) for feed, outputs in zip(feeds, oracles.run(model, feeds), strict=True)]
    make_variants.write_expected(folder, model, runs)
    (folder / "case.json").write_text(json.dumps({"rtol": 0, "atol": tolerance}))
    return {node.op_type for node in model.graph.node}


def output_step(model):
    last = next(node for node in model.graph.node if node.output[0] == "y")
    return next(float(numpy_helper.to_array(t).item()) for t in model.graph.initializer if t.name == last.input[1])


def write_static(root, file):
    operators = set()
    schemes = {
        "u8": {"activation_type": QuantType.QUInt8, "weight_type": QuantType.QUInt8},
        # Without VNNI, ONNX Runtime's accumulators saturate unless the weights have only 7 bits.
        "u8_by_channel": {"activation_type": QuantType.QUInt8, "per_channel": True, "reduce_range": True},
        "i8": {"reduce_range": True, "extra_options": {"ActivationSymmetric": True}},
    }
    for name, text in (("convolutions", CONVOLUTIONS), ("matmuls", MATMULS)):
        for style in (QuantFormat.QDQ, QuantFormat.QOperator):
            for scheme, options in schemes.items():
                source = float_model(text)
                options = options | {
                    "extra_options": options.get("extra_options", {}) | {"ForceQuantizeNoInputCheck": True}
                }
                quantization.quantize_static(source, file, Calibration(float_model(text)), style, **options)
                model = onnx.load(file)
                operators |= write_case(root / f"{name}_{style.name}_{scheme}", model, 1.001 * output_step(model))
    return operators


def write_dynamic(root, file):
    operators = set()
    for name, text, options in [
        ("matmul_u8", ONE_MATMUL, {"weight_type": QuantType.QUInt8}),
        ("matmul_i8_by_channel", ONE_MATMUL, {"per_channel": True, "reduce_range": True}),
        ("feed_forward", FEED_FORWARD, {"reduce_range": True}),
        ("attention", SELF_ATTENTION, {"extra_options": {"MatMulConstBOnly": False}}),
        ("convolution", ONE_CONVOLUTION, {"weight_type": QuantType.QUInt8}),
    ]:
        quantization.quantize_dynamic(float_model(text), file, **options)
        operators |= write_case(root / f"dynamic_{name}", onnx.load(file), 1e-5)
    return operators


def write_weights_only(root):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    operators = set()
    for bits, style in [(4, QuantFormat.QDQ), *((bits, QuantFormat.QOperator) for bits in (2, 4, 8))]:
        for symmetric in (False, True):
            options = {"bits": bits, "block_size": 32, "is_symmetric": symmetric, "quant_format": style}
            quantizer = MatMulNBitsQuantizer(float_model(ONE_MATMUL), **options)
            quantizer.process()
            operators |= write_case(root / f"bits{bits}_{style.name}_{symmetric}", quantizer.model.model, 2e-5)
    return operators


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    root, file = tmp_path_factory.mktemp("quantized"), tmp_path_factory.mktemp("scratch") / "model.onnx"
    logging.disable(logging.WARNING)
    operators = write_static(root, file) | write_dynamic(root, file) | write_weights_only(root)
    logging.disable(logging.NOTSET)
    assert operators >= {f"QLinear{name}" for name in ["Conv", "MatMul", *MICROSOFTS]}
    assert operators >= {"QGemm", "MatMulNBits", "MatMulInteger", "ConvInteger", "DynamicQuantizeLinear"}
    return root


@both_ways
def test_results_are_onnx_runtimes(quantized, program):
    passed, failed = faults(program, quantized)
    assert failed == {}
    assert len(passed) == len(list(quantized.iterdir()))


def integer_convolutions(rng):
    windows = [
        ((9,), (5,), {"pads": [4, 2], "dilations": [2]}),
        ((6, 7), (1, 1), {}),
        ((6, 7), (3, 2), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
        ((6, 7), (3, 3), {"auto_pad": "SAME_LOWER", "strides": [2, 2]}),
        ((3, 4, 5), (2, 3, 2), {"pads": [1] * 6}),
        ((6, 7), (3, 3), {"pads": [1] * 4, "group": 2}),
    ]
    for space, kernel, attributes in windows:
        x = Fed(rng.integers(0, 256, (2, 70, *space), np.uint8), "b." + "dhw"[: len(space)])
        weights = rng.integers(0, 256, (6, 70 // attributes.get("group", 1), *kernel), np.uint8)
        for zero_points in [(), (Fed(np.array(77, np.uint8)), np.array(140, np.uint8))]:
            yield Case("ConvInteger", x, weights, *zero_points, domain="", **attributes)


@both_ways
def test_integer_convolutions_are_exact(tmp_path, program):
    write_family(tmp_path, integer_convolutions)
    passed, failed = faults(program, tmp_path)
    assert (len(passed), failed) == (12, {})


def test_an_integer_convolution_takes_the_int8_kernels(quantized):
    model = quantized / "dynamic_convolution/model.onnx"
    assert (
        "ingot/int8_gemm" in run(os.environ["INGOT"], "inspect", model, "--device", "cpu", "--time-limit", "0").stdout
    )


def test_a_dynamically_quantised_layer_ends_in_its_gemm(quantized):
    model = quantized / "dynamic_feed_forward/model.onnx"
    found = run(os.environ["INGOT"], "inspect", model, "--device", "cpu", "--time-limit", "0", "--json")
    assert json.loads(found.stdout)["steps"][-1]["tactic"].startswith("ingot/int8_gemm")
