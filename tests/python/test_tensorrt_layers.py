"""Networks in code, against NumPy. Each network has many outputs, since a build costs more than a layer."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from python_support import DENSE, X, Y, model, run_python
from test_tensorrt import Recorder, logger  # noqa: F401

import ingot.tensorrt as trt
from ingot.tensorrt._layers import LAYER_CLASSES

OP = trt.ElementWiseOperation
RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def onnx_op(op_type, *inputs, **attributes):
    names = [f"x{at}" for at in range(len(inputs))]
    node = onnx.helper.make_node(op_type, names, ["y"], **attributes)
    return ReferenceEvaluator(node).run(None, dict(zip(names, inputs, strict=True)))[0]


class Case:
    def __init__(self, recorder=None, flags=0, graph=None):
        self.logger = recorder or Recorder()
        self.builder = trt.Builder(self.logger)
        self.net = self.builder.create_network(flags)
        self.config = self.builder.create_builder_config()
        self.config.builder_optimization_level = 0
        self.inputs, self.expected = {}, {}
        if graph is not None:
            assert trt.OnnxParser(self.net, self.logger).parse(graph)

    def input(self, array, shape=None):
        name = f"in{len(self.inputs)}"
        self.inputs[name] = array
        dtype = {"f": trt.float32, "i": trt.int32, "b": trt.bool}[array.dtype.kind]
        return self.net.add_input(name, dtype, array.shape if shape is None else shape)

    def constant(self, values, dtype=np.int32):
        array = np.array(values, dtype)
        return self.net.add_constant(array.shape, array).get_output(0)

    def expect(self, layer, expected, output=0, **settings):
        for key, value in settings.items():
            setattr(layer, key, value)
        tensor = layer.get_output(output)
        tensor.name = f"{len(self.expected)}: {layer.name}"
        self.net.mark_output(tensor)
        self.expected[tensor.name] = np.asarray(expected)
        return tensor

    def build(self):
        built = self.builder.build_serialized_network(self.net, self.config)
        assert built, self.logger.problems
        return trt.Runtime(self.logger).deserialize_cuda_engine(built)

    def check(self, context=None, tolerance=2e-5):
        context = context or self.build().create_execution_context()
        for name, array in self.inputs.items():
            assert context.set_input_shape(name, array.shape) and context.set_tensor_address(name, array.ctypes.data)
        results = {}
        for name, expected in self.expected.items():
            results[name] = np.zeros(expected.shape, trt.nptype(context.engine.get_tensor_dtype(name)))
            context.set_tensor_address(name, results[name].ctypes.data)
        assert context.execute_async_v3(0), self.logger.problems
        for name, expected in self.expected.items():
            assert context.get_tensor_shape(name) == expected.shape, name
            np.testing.assert_allclose(results[name], expected, tolerance, tolerance, err_msg=name)
        assert self.logger.problems == []
        return context


@pytest.fixture
def case(logger):  # noqa: F811
    return Case(logger)


def softmax(x, axis):
    exp = np.exp(x - x.max(axis, keepdims=True))
    return exp / exp.sum(axis, keepdims=True)


def test_windows(case):
    a, kernel, bias, net = normal(2, 4, 7, 7), normal(6, 2, 3, 3), normal(6), case.net
    x = case.input(a)
    conv = net.add_convolution_nd(x, 6, (3, 3), kernel, bias)
    conv.num_groups = 2
    assert conv.get_output(0).shape == (2, 6, 5, 5)
    expected = onnx_op("Conv", a, kernel, bias, group=2, strides=[2, 2], pads=[1, 1, 0, 2])
    assert case.expect(conv, expected, stride_nd=(2, 2), padding_nd=(1, 1), post_padding=(0, 2)).shape == (2, 6, 3, 4)
    assert (conv.stride_nd, conv.dilation_nd, conv.num_output_maps) == ((2, 2), (1, 1), 6)
    flipped = normal(4, 3, 2, 2)
    expected = onnx_op("ConvTranspose", a, flipped, strides=[2, 2])
    case.expect(net.add_deconvolution_nd(x, 3, (2, 2), flipped), expected, stride_nd=(2, 2))
    padded = np.pad(a, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan).reshape(2, 4, 4, 2, 4, 2)
    rounding = {"stride_nd": (2, 2), "padding_mode": trt.PaddingMode.EXPLICIT_ROUND_UP}
    case.expect(net.add_pooling_nd(x, trt.PoolingType.MAX, (2, 2)), np.nanmax(padded, (3, 5)), **rounding)
    case.expect(net.add_pooling_nd(x, trt.PoolingType.AVERAGE, (2, 2)), np.nanmean(padded, (3, 5)), **rounding)
    case.expect(net.add_resize(x), a.repeat(2, 2).repeat(3, 3), scales=[1, 1, 2, 3])
    corners = {"resize_mode": 1, "coordinate_transformation": trt.ResizeCoordinateTransformation.ALIGN_CORNERS}
    case.expect(net.add_resize(x), a[:, :, ::3, ::2], shape=(2, 4, 3, 4), **corners)
    case.expect(net.add_padding_nd(x, (1, -2), (0, 1)), np.pad(a[..., 2:], [(0, 0), (0, 0), (1, 0), (0, 1)]))
    grid = np.tanh(normal(2, 3, 3, 2))
    case.expect(net.add_grid_sample(x, case.input(grid)), onnx_op("GridSample", a, grid))
    squares = np.pad(a * a, [(0, 0), (1, 1), (0, 0), (0, 0)])
    sums = squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]
    case.expect(net.add_lrn(x, 3, 0.3, 0.75, 2), a / (2 + 0.1 * sums) ** 0.75)
    case.check()


def test_arithmetic(case):
    a, b, whole, net = normal(2, 4, 3, 5), normal(1, 4, 1, 5), np.int32([[-7, 7, 6]]), case.net
    x, y, kinds = case.input(a), case.input(b), trt.ActivationType
    for kind, expected in [
        (kinds.LEAKY_RELU, np.where(a < 0, 0.5 * a, a)),
        (kinds.CLIP, np.clip(a, 0.5, 1.5)),
        (kinds.SOFTPLUS, 0.5 * np.log1p(np.exp(1.5 * a))),
        (kinds.SCALED_TANH, 0.5 * np.tanh(1.5 * a)),
        (kinds.HARD_SIGMOID, np.clip(0.5 * a + 1.5, 0, 1)),
        (kinds.SELU, 1.5 * np.where(a < 0, 0.5 * np.expm1(a), a)),
    ]:
        case.expect(net.add_activation(x, kind), expected, alpha=0.5, beta=1.5)
    for op, function in (OP.SUB, np.subtract), (OP.MIN, np.minimum), (OP.FLOOR_DIV, np.floor_divide):
        case.expect(net.add_elementwise(x, y, op), function(a, b))
    case.expect(net.add_elementwise(case.input(whole), case.constant([[2]]), OP.FLOOR_DIV), whole // 2)
    case.expect(net.add_select(net.add_elementwise(x, y, OP.GREATER).get_output(0), y, x), np.minimum(a, b))
    case.expect(net.add_unary(x, trt.UnaryOperation.ASINH), np.arcsinh(a))
    case.expect(net.add_parametric_relu(x, y), np.where(a < 0, a * b, a))
    scale, shift = normal(4, 1, 1), normal(4, 1, 1)
    case.expect(net.add_scale(x, trt.ScaleMode.CHANNEL, shift, scale, np.full(4, 2.0)), (a * scale + shift) ** 2)
    case.expect(net.add_reduce(x, trt.ReduceOperation.AVG, 0b1010, False), a.mean((1, 3)))
    case.expect(net.add_cumulative(x, case.constant(3), 0, False, True), a[..., ::-1].cumsum(3)[..., ::-1])
    case.expect(net.add_matrix_multiply(x, 0, y, trt.MatrixOperation.TRANSPOSE), a @ b.swapaxes(2, 3))
    vector = case.constant(b[:, :, 0], np.float32)
    case.expect(net.add_matrix_multiply(x, 0, vector, trt.MatrixOperation.VECTOR), (a * b).sum(3))
    case.expect(net.add_einsum([x, x], "abij,abkj->aik"), np.einsum("abij,abkj->aik", a, a))
    case.expect(net.add_cast(x, trt.int32), a.astype(np.int32))
    case.expect(net.add_fill((4,), trt.FillOperation.LINSPACE), [1, 3, 5, 7], alpha=1, beta=2)
    step = case.constant(0.25, np.float32)
    case.expect(net.add_dequantize(net.add_quantize(x, step).get_output(0), step), np.round(a * 4) / 4)
    case.check()


def test_normalisations_and_attention(case):
    a, net = normal(2, 4, 3, 8), case.net
    x = case.input(a)

    def normalised(values, axes):
        return (values - values.mean(axes, keepdims=True)) / np.sqrt(values.var(axes, keepdims=True) + 1e-5)

    case.expect(net.add_softmax(x), softmax(a, 1))
    bounds = RNG.integers(1, 8, (2, 4, 3, 1), np.int32)
    case.expect(net.add_ragged_softmax(x, case.input(bounds)), softmax(np.where(np.arange(8) < bounds, a, -np.inf), 3))
    for shape, mask, axes in ((1, 1, 1, 8), 0b1000, 3), ((1, 4, 1, 1), 0b1100, (2, 3)):
        gain = case.constant(scale := normal(*shape), np.float32)
        case.expect(net.add_normalization(x, gain, gain, mask), normalised(a, axes) * scale + scale)
    gain, each = case.constant([[[[2]], [[3]]]], np.float32), np.float32([2, 2, 3, 3]).reshape(4, 1, 1)
    grouped = normalised(a.reshape(2, 2, -1), 2).reshape(a.shape)
    case.expect(net.add_normalization(x, gain, gain, 0b1100), grouped * each + each, num_groups=2)

    cache, positions = normal(2, 4, 6, 8), np.int32([1, 3])
    updated = cache.copy()
    updated[0, :, 1:4], updated[1, :, 3:6] = a
    keys = case.expect(net.add_kv_cache_update(case.input(cache), x, case.input(positions), 0), updated)
    for kind, ahead in (trt.CausalMaskKind.UPPER_LEFT, 0), (trt.CausalMaskKind.LOWER_RIGHT, 3):
        scores = np.where(np.tri(3, 6, ahead, bool), a @ updated.swapaxes(2, 3), -np.inf)
        case.expect(net.add_attention_v2(x, keys, keys, 1, kind), softmax(scores, 3) @ updated)
    cos, sin, (low, high) = normal(2, 3, 4), normal(2, 3, 4), np.split(a, 2, 3)
    rotated = np.concatenate([low * cos[:, None] - high * sin[:, None], high * cos[:, None] + low * sin[:, None]], 3)
    case.expect(net.add_rotary_embedding(x, case.input(cos), case.input(sin), False, 0), rotated)
    case.check()


def test_movement_and_selection(case):
    a, net = normal(2, 3, 5), case.net
    x = case.input(a, (-1, 3, 5))
    orders = {"first_transpose": (0, 2, 1), "reshape_dims": (0, 3, -1), "second_transpose": (1, 2, 0)}
    moved = a.transpose(0, 2, 1).reshape(2, 3, 5).transpose(1, 2, 0)
    assert case.expect(net.add_shuffle(x), moved, **orders).shape == (3, 5, -1)
    sizes = case.expect(net.add_shape(x), a.shape)
    reversal = net.add_slice(x, (0, 0, 4), (0, 0, 0), (1, 1, -1))
    reversal.set_input(2, sizes)
    case.expect(reversal, a[..., ::-1])
    for mode, name in ("WRAP", "wrap"), ("CLAMP", "edge"), ("FILL", "constant"), ("REFLECT", "reflect"):
        padded = np.pad(a, [(0, 0), (0, 0), (2, 3)], name)
        case.expect(net.add_slice(x, [-2], [10], [1]), padded, mode=trt.SampleMode[mode], axes=[2])
    case.expect(net.add_concatenation([x, x]), np.concatenate([a, a], 2), axis=2)
    case.expect(net.add_unsqueeze(x, case.constant([1])), a[:, None])
    picks = np.int32([[4, 0], [1, 1]])
    case.expect(net.add_gather(x, case.input(picks), 2), a[..., picks])
    own = np.stack([a[0][:, picks[0]], a[1][:, picks[1]]])
    case.expect(net.add_gather(x, case.input(picks), 2), own, num_elementwise_dims=1)
    top = net.add_topk(x, trt.TopKOperation.MAX, 2, 0b100)
    assert case.expect(top, np.argsort(-a)[..., :2], 1).dtype == trt.int32
    case.expect(net.add_scatter(x, top.get_output(1), top.get_output(0), trt.ScatterMode.ELEMENT), a, axis=2)
    hot = net.add_one_hot(case.input(picks), case.constant([0, 3], np.float32), case.constant(5), -1)
    case.expect(hot, 3 * np.eye(5)[picks])
    lengths = case.input(np.int32([5, 2]))
    case.expect(net.add_reverse_sequence(x, lengths), [a[0, :, ::-1], a[1][:, [1, 0, 2, 3, 4]]], sequence_axis=2)
    case.expect(net.add_non_zero(case.input(picks)), np.nonzero(picks))
    boxes = np.float32([[[0, 0, 2, 2], [0, 0, 2, 2.1], [5, 5, 6, 6]]])
    nms = net.add_nms(case.input(boxes), case.input(np.float32([[[0.5, 0], [0.6, 0], [0.1, 0.9]]])), case.constant(9))
    nms.set_input(3, case.constant(0.5, np.float32))
    case.expect(nms, [[0, 1, 2], [0, 0, 1], [0, 0, 2]])
    case.expect(nms, 3, 1)
    apart = np.float32([[0, 0, 2, 2], [3, 3, 4, 4], [5, 5, 6, 6]])
    own_boxes = np.stack([np.stack([boxes[0], apart], 1), np.stack([apart, boxes[0]], 1)])
    scores = np.float32([[[0.5, 0.4], [0.6, 0.7], [0, 0]]] * 2)
    nms = net.add_nms(case.input(own_boxes), case.input(scores), case.constant(9))
    case.expect(nms, [[0, 1, 1], [0, 0, 1], [0, 1, 0], [1, 1, 1], [1, 0, 1], [1, 0, 0]])
    case.check()


def test_quantisation_in_blocks(case):
    a, net = normal(4, 32), case.net
    a[0, :16] = 0
    x = case.input(a, (-1, 32))

    def amax(rows, columns):
        return np.abs(a).reshape(4 // rows, rows, -1, columns).max((1, 3))

    def rounded(values, name):
        return values.astype(onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, name))).astype(np.float32)

    def restored(steps, round_to):
        steps = np.kron(steps, np.ones(np.array(a.shape) // steps.shape, np.float32))
        return round_to(a / np.where(steps == 0, 1, steps)) * steps

    tiles = net.add_dynamic_quantize_v2(x, (2, 8), trt.int8, trt.float32)
    steps = case.expect(tiles, amax(2, 8) / 127, 1)
    case.expect(
        net.add_dequantize(tiles.get_output(0), steps), restored(amax(2, 8) / 127, np.round), block_shape=(2, 8)
    )
    again = net.add_quantize(x, steps)
    case.expect(again, np.round(a / np.kron(amax(2, 8) / 127 + 1e-30, np.ones((2, 8)))), block_shape=(2, 8))

    nvfp4, outer = net.add_dynamic_quantize(x, 1, 16, trt.fp4, trt.fp8), case.constant(0.125, np.float32)
    nvfp4.set_input(1, outer)
    steps = net.add_dequantize(nvfp4.get_output(1), outer).get_output(0)
    expected = restored(rounded(amax(1, 16) / 6 * 8, "FLOAT8E4M3FN") / 8, lambda y: rounded(y, "FLOAT4E2M1"))
    case.expect(net.add_dequantize(nvfp4.get_output(0), steps), expected)

    mxfp8 = net.add_dynamic_quantize(x, -1, 32, trt.fp8, trt.e8m0)
    expected = restored(2 ** np.ceil(np.log2(amax(1, 32) / 448)), lambda y: rounded(y, "FLOAT8E4M3FN"))
    case.expect(net.add_dequantize(mxfp8.get_output(0), mxfp8.get_output(1), trt.float32), expected)

    stored, scales = RNG.integers(-9, 9, (4, 6), np.int8), normal(2, 6)
    weights = net.add_dequantize(case.constant(stored, np.int8), case.constant(scales, np.float32))
    case.expect(weights, stored * scales.repeat(2, 0))
    nibbles = np.uint8([0x9F, 0x72])
    packed = net.add_constant((4, 1), trt.Weights(trt.int4, nibbles.ctypes.data, 4)).get_output(0)
    assert (packed.dtype, nvfp4.get_output(0).dtype) == (trt.int4, trt.fp4)
    case.expect(net.add_dequantize(packed, case.constant([[1], [2]], np.float32)), [[-1], [-7], [4], [14]])
    case.check()


def test_a_mixture_of_experts(case):
    a, picks, scores = normal(2, 3, 4), RNG.integers(0, 5, (2, 3, 2), np.int32), normal(2, 3, 2)
    weights, biases = (normal(5, 4, 6), normal(5, 4, 6), normal(5, 6, 4)), (normal(5, 6), normal(5, 6), normal(5, 4))
    inputs = [case.input(array, (-1, -1, array.shape[2])) for array in (a, picks, scores)]
    for limit, alpha, beta in (np.inf, 1, 0), (1.5, 1.7, 1):
        layer, has_biases = case.net.add_moe(*inputs), beta != 0
        layer.set_gated_weights(*(case.constant(each, np.float32) for each in weights), trt.MoEActType.SILU)
        if has_biases:
            layer.set_gated_biases(*(case.constant(each, np.float32) for each in biases))
            layer.set_swiglu_params(limit, alpha, beta)
        expected = np.zeros_like(a)
        for (item, time, slot), expert in np.ndenumerate(picks):
            gate, up = (a[item, time] @ weights[at][expert] + has_biases * biases[at][expert] for at in (0, 1))
            gate, up = np.minimum(gate, limit), np.clip(up, -limit, limit)
            y = gate / (1 + np.exp(-alpha * gate)) * (up + beta) @ weights[2][expert] + has_biases * biases[2][expert]
            expected[item, time] += scores[item, time, slot] * y
        case.expect(layer, expected)
    case.check(tolerance=1e-4)


def test_loops_and_conditionals(case):
    a, net = normal(2, 4), case.net
    x, loop = case.input(a), net.add_loop()
    loop.add_trip_limit(case.constant(4), trt.TripLimit.COUNT)
    total, column = loop.add_recurrence(case.constant([0, 0], np.float32)), loop.add_iterator(x, 1, True).get_output(0)
    assert column.shape == (2,)
    added = net.add_elementwise(total.get_output(0), column, OP.SUM).get_output(0)
    total.set_input(1, added)
    case.expect(loop.add_loop_output(total.get_output(0), trt.LoopOutput.LAST_VALUE), a.sum(1))
    case.expect(loop.add_loop_output(added, trt.LoopOutput.REVERSE, 1), a[:, ::-1].cumsum(1)[:, ::-1])

    # Collatz's steps from 6: a conditional in a loop with a condition.
    loop, branch = net.add_loop(), net.add_if_conditional()
    number = loop.add_recurrence(case.input(np.array(6, np.int32)))

    def apply(tensor, op, other):
        return net.add_elementwise(tensor, case.constant(other) if isinstance(other, int) else other, op).get_output(0)

    now = number.get_output(0)
    loop.add_trip_limit(apply(now, OP.GREATER, 1), trt.TripLimit.WHILE)
    branch.set_condition(apply(apply(apply(now, OP.DIV, 2), OP.PROD, 2), OP.EQUAL, now))
    inner = branch.add_input(now).get_output(0)
    number.set_input(
        1, branch.add_output(apply(inner, OP.DIV, 2), apply(apply(inner, OP.PROD, 3), OP.SUM, 1)).get_output(0)
    )
    steps = loop.add_loop_output(now, trt.LoopOutput.CONCATENATE)
    steps.set_input(1, case.constant(10))
    case.expect(steps, [6, 3, 10, 5, 16, 8, 4, 2, 0, 0])
    case.check()


def test_layers_and_nms_follow_a_parsed_model_of_an_old_opset(logger):  # noqa: F811
    old = onnx.load_from_string(model("g (float[1, 3, 5] x) => (float[1, 3, 5] y) { y = Abs(x) }"))
    old.opset_import[0].version = 9
    case = Case(logger, graph=old.SerializeToString())
    case.inputs["x"] = -np.float32([[[1, 1, 2, 2, 0.5], [1, 1, 2, 2.1, 0.75], [8, 8, 2, 2, 0.25]]])
    net, y = case.net, case.net.get_output(0)
    net.unmark_output(y)
    parts = [net.add_slice(y, (0, 0, at), (1, 3, size), (1, 1, 1)).get_output(0) for at, size in ((0, 4), (4, 1))]
    fields = [
        trt.PluginField(name, [value], trt.PluginFieldType.INT32)
        for name, value in [("max_output_boxes", 3), ("box_coding", 1)]
    ]
    fields += [trt.PluginField(f"{name}_threshold", [0.2], trt.PluginFieldType.FLOAT32) for name in ("iou", "score")]
    creator = trt.get_plugin_registry().get_plugin_creator("EfficientNMS_TRT", "1")
    nms = net.add_plugin_v2(parts, creator.create_plugin("nms", trt.PluginFieldCollection(fields)))
    case.expect(nms, [[2]])
    case.expect(nms, [[0.75, 0.25, 0]], 2)
    assert len(list(case.check().engine)) == 3


def test_a_network_in_code_has_the_steps_of_its_onnx_twin(case):
    kernel, scale, net = normal(8, 8, 3, 3), np.abs(normal(8)), case.net
    x = case.input(normal(1, 8, 6, 6))
    conv = net.add_convolution_nd(x, 8, (3, 3), kernel)
    conv.padding_nd = 1, 1
    norm = net.add_scale(conv.get_output(0), trt.ScaleMode.CHANNEL, scale, scale, np.ones(8)).get_output(0)
    net.mark_output(net.add_activation(net.add_elementwise(norm, x, OP.SUM).get_output(0), 0).get_output(0))
    twin = onnx.load_from_string(
        model("""g (float[1, 8, 6, 6] x) => (float[1, 8, 6, 6] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, w) n = BatchNormalization(c, s, s, s, s) a = Add(n, x) y = Relu(a) }""")
    )
    twin.graph.initializer.extend(map(onnx.numpy_helper.from_array, (kernel, scale), "ws"))

    def steps(own):
        layers = json.loads(own.build().create_engine_inspector().get_engine_information(1))["Layers"]
        return [(layer["LayerType"], layer["TacticName"]) for layer in layers]

    assert steps(case) == steps(Case(graph=twin.SerializeToString()))


@pytest.mark.parametrize(
    "add, words",
    [
        (lambda net, x: net.add_convolution_nd(x, 4, (3, 3), normal(5)), "has 5 values, and 4x2x3x3 takes 72"),
        (lambda net, x: net.add_slice(x, (0, 0, 0, 3), (1, 2, 4, 2), (1, 1, 1, 1)), "takes 3 to 4 of axis 3"),
        (lambda net, x: net.add_matrix_multiply(x, 0, net.add_constant((1, 1, 3, 1), normal(3)).get_output(0), 0), "3"),
        (lambda net, x: net.add_resize(x), "no scales"),
        (lambda net, x: net.add_dynamic_quantize(x, 3, 3, trt.fp8, trt.e8m0), "blocks of 3 do not divide axis 3"),
    ],
)
def test_a_mistake_is_logged_with_its_layers_name(case, add, words):
    layer = add(case.net, case.input(normal(1, 2, 4, 4)))
    layer.name = "culprit"
    after = case.net.add_identity(layer.get_output(0)).get_output(0)
    case.net.mark_output(after)
    assert after.shape is None and case.builder.build_serialized_network(case.net, case.config) is None
    assert ['"culprit"' in problem and words in problem for problem in case.logger.problems] == [True, True]


def test_an_assertion_fails_the_runs_that_break_it(case):
    x, net = case.input(normal(2), (-1,)), case.net
    size = net.add_cast(net.add_shape(x).get_output(0), trt.int32).get_output(0)
    net.add_assertion(net.add_elementwise(size, case.constant([3]), OP.LESS).get_output(0), "too long")
    name = case.expect(net.add_identity(x), case.inputs["in0"]).name
    context, longer = case.check(), normal(2, 3)
    context.set_tensor_address("in0", longer[0].ctypes.data), context.set_tensor_address(name, longer[1].ctypes.data)
    assert not (context.set_input_shape("in0", (3,)) and context.execute_async_v3(0))
    assert "too long" in case.logger.problems.pop()


def test_a_shape_tensor_is_read_on_the_host_and_gives_the_outputs_shapes(case):
    a = normal(24)
    shuffle, sizes = case.net.add_shuffle(case.input(a)), case.input(np.int32([4, 6]))
    shuffle.set_input(1, sizes)
    assert sizes.is_shape_tensor and not case.net.get_input(0).is_shape_tensor
    name = case.expect(shuffle, a.reshape(4, 6)).name
    profile = case.builder.create_optimization_profile()
    profile.set_shape_input("in1", (1, 1), (4, 6), (24, 24))
    case.config.add_optimization_profile(profile)
    context = case.check()
    assert context.engine.get_tensor_location("in1") == trt.TensorLocation.HOST
    assert context.engine.get_tensor_profile_values(0, "in1") == [[1, 1], [4, 6], [24, 24]]
    case.inputs["in1"][:] = 12, 2
    assert context.get_tensor_shape(name) == (12, 2)


def test_an_hwc_input_keeps_its_dimensions_and_has_its_channels_last(case):
    a = normal(1, 3, 4, 5)
    x = case.input(np.ascontiguousarray(a.transpose(0, 2, 3, 1)).reshape(a.shape))
    x.allowed_formats = 1 << trt.TensorFormat.HWC
    case.expect(case.net.add_softmax(x), softmax(a, 1))
    context = case.check()
    assert (context.engine.get_tensor_format("in0"), context.get_tensor_strides("in0")) == (8, (60, 1, 15, 3))


def test_profiles_have_their_own_ranges_and_memory(case):
    x = case.input(normal(1024, 16), (-1, -1))
    scores = case.net.add_matrix_multiply(x, trt.MatrixOperation.TRANSPOSE, x, 0).get_output(0)
    name = case.expect(
        case.net.add_reduce(scores, 2, 0b10, False), (case.inputs["in0"].T @ case.inputs["in0"]).max(1)
    ).name
    for largest in (1024, 16), (1, 2048):
        profile = case.builder.create_optimization_profile()
        profile.set_shape("in0", (1, 1), largest, largest)
        case.config.add_optimization_profile(profile)
    context = case.check(tolerance=1e-2)
    engine, row = context.engine, normal(1, 2048)
    assert engine.get_tensor_profile_shape("in0", 1)[2] == (1, 2048)
    assert engine.get_device_memory_size_for_profile(0) < 1 << 20
    assert not context.set_input_shape("in0", row.shape) and "outside the range" in case.logger.problems.pop()
    assert not context.set_optimization_profile_async(2, 0) and "no profile 2" in case.logger.problems.pop()
    assert context.set_optimization_profile_async(1, 0)
    case.inputs["in0"], case.expected[name] = row, (row.T @ row).max(1)
    case.check(context, 1e-2)
    assert context.set_optimization_profile_async(0, 0) and not context.set_input_shape("in0", row.shape)
    assert "outside the range" in case.logger.problems.pop() and context.set_optimization_profile_async(1, 0)
    case.check(context, 1e-2)


def two_products(case):
    a, first, second, net = normal(8, 32), normal(32, 32), normal(32, 32), case.net
    weights = net.add_constant(first.shape, first)
    weights.name = "first"
    net.set_weights_name(second, "second")
    hidden = net.add_matrix_multiply(case.input(a), 0, weights.get_output(0), 0).get_output(0)
    product = net.add_matrix_multiply(hidden, 0, net.add_constant(second.shape, second).get_output(0), 0)
    return case.expect(product, a @ first @ second).name, a, first, second


def test_a_context_keeps_its_activations_in_the_programs_memory_and_reports_its_layers(case):
    _, a, first, _ = two_products(case)
    engine, times = case.build(), {}
    context, memory = (
        engine.create_execution_context_without_device_memory(),
        np.zeros(engine.device_memory_size, np.uint8),
    )
    context.device_memory = memory.ctypes.data
    context.profiler = type("Profiler", (trt.IProfiler,), {"report_layer_time": staticmethod(times.__setitem__)})()
    case.check(context, 1e-3)
    assert np.isclose(memory.view(np.float32), (a @ first)[3, 3], atol=1e-4).any()
    assert len(times) == engine.num_layers == 2 and min(times.values()) > 0


def test_a_refit_reaches_the_contexts_and_keeps_the_tactics(case):
    name, a, _, second = two_products(case)
    case.config.builder_optimization_level = 3
    context = case.check(tolerance=1e-3)
    before, refitter = (
        context.engine.create_engine_inspector().get_engine_information(1),
        trt.Refitter(context.engine, case.logger),
    )
    assert refitter.get_all_weights() == ["first weights", "second"]
    assert not refitter.set_named_weights("second", normal(3)) and "1024 values" in case.logger.problems.pop()
    assert (
        refitter.set_weights("first", trt.WeightsRole.CONSTANT, other := normal(32, 32))
        and refitter.refit_cuda_engine()
    )
    case.expected[name] = a @ other @ second
    case.check(context, 1e-3)
    assert context.engine.create_engine_inspector().get_engine_information(1) == before


def test_a_parser_refits_all_of_a_models_weights_or_none(logger):  # noqa: F811
    def version(bias="b", weight=2, constant=1):
        return model(f"""g (float[1] x) => (float[1] y) <float[1] w = {{{weight}}}, float[1] {bias} = {{{weight}}}> {{
            c = Constant<value = float[1] {{{constant}}}>() p = Mul(x, w) s = Add(p, {bias}) y = Add(s, c) }}""")

    case = Case(logger, graph=version())
    case.inputs["x"], case.expected["y"] = np.float32([10]), np.float32([23])
    context = case.check()
    refitter = trt.Refitter(context.engine, logger)
    parser = trt.OnnxParserRefitter(refitter, logger)
    assert not parser.refit_from_bytes(version("renamed", 3)) and 'initializer "b"' in logger.problems.pop()
    assert not parser.refit_from_bytes(version(weight=3, constant=5)) and "Constant node" in logger.problems.pop()
    assert refitter.refit_cuda_engine()
    case.check(context)
    assert parser.refit_from_bytes(version(weight=3)) and refitter.refit_cuda_engine()
    case.expected["y"] = np.float32([34])
    case.check(context)


def test_a_warm_up_on_garbage_does_not_leave_the_engine_in_fp32(case):
    _, a, _, _ = two_products(case)
    case.config.set_flag(trt.BuilderFlag.FP16)
    context, results = case.build().create_execution_context(), np.zeros((3, 8, 32), np.float32)
    for x, y in zip((a, a * 1e6, a), results, strict=True):
        assert context.execute_v2([x.ctypes.data, y.ctypes.data])
    assert np.isfinite(results[1]).all() and "repeated in FP32" in case.logger.problems[0]
    assert results[2].tolist() == results[0].tolist()


def test_the_parser_names_unsupported_nodes_to_the_logger_and_the_recorder(case):
    graph = model("g (float[2] x) => (float[2] y) { a = Neg(x) [odd] b = test.Odd(a) y = Neg(b) }")
    parser, recorded = trt.OnnxParser(case.net, case.logger), []
    assert parser.supports_model(graph) == (False, [([0], True), ([1], False), ([2], True)])
    error = parser.get_error(0)
    assert (error.code(), error.node(), error.node_name(), error.node_operator()) == (8, 1, "odd", "Odd")
    assert parser.supports_operator("Neg") and not parser.supports_operator("Odd")
    case.builder.error_recorder = type("Recorder", (), {"report_error": lambda _, *error: recorded.append(error)})()
    assert case.builder.build_serialized_network(case.net, case.config) is None
    assert recorded == [(trt.ErrorCodeTRT.UNSUPPORTED_STATE, case.logger.problems[-1])]


def test_release_8_through_the_alias_has_an_implicit_batch_and_no_int64(logger, tmp_path):  # noqa: F811
    wide = Case(logger, graph=model("g (float[3] x) => (int64 y) { y = ArgMax<keepdims = 0>(x) }"))
    (tmp_path / "wide.engine").write_bytes(wide.build().serialize())
    source = f"""
        import runpy, sys
        sys.argv[1:] = "--install", "--target", "{tmp_path}"
        runpy.run_module("ingot.tensorrt", run_name="__main__")
        sys.path.append("{tmp_path}")
        import tensorrt as trt
        from test_tensorrt_layers import *

        case, a, kernel, table = Case(), normal(3, 2, 2, 2), normal(4, 8), normal(1, 1, 1)
        case.builder.max_batch_size = 4
        dense = case.net.add_fully_connected(case.input(a, (2, 2, 2)), 4, kernel).get_output(0)
        assert case.expect(case.net.add_concatenation([dense, case.constant(table, np.float32)]), 0).shape == (5, 1, 1)
        engine, y = case.build(), np.zeros((3, 5), np.float32)
        assert (engine.max_batch_size, engine.get_binding_shape(0)) == (4, (2, 2, 2))
        context = engine.create_execution_context()
        assert context.execute(3, [a.ctypes.data, y.ctypes.data]) and not context.execute(5, [8, 8])
        np.testing.assert_allclose(y, np.hstack([a.reshape(3, 8) @ kernel.T, table[0].repeat(3, 0)]), 1e-4)

        engine = trt.Runtime(case.logger).deserialize_cuda_engine(open("{tmp_path}/wide.engine", "rb").read())
        x, y = np.float32([1, 5, 2]), np.int32([-1, -1])
        assert engine.create_execution_context().execute_v2([x.ctypes.data, y.ctypes.data])
        print(trt.__version__, y)
    """
    assert run_python(source, INGOT_TENSORRT="8").stdout.endswith("8.6.1 [ 1 -1]\n")
    assert not hasattr(trt.ICudaEngine, "num_bindings") and not hasattr(trt.INetworkDefinition, "add_fully_connected")


def test_a_parsed_models_output_can_be_renamed(logger):  # noqa: F811
    case = Case(logger, graph=model(DENSE))
    case.net.get_input(0).name = "features"
    case.inputs["features"] = X
    case.expect(case.net.get_layer(1), Y)
    assert list(case.check().engine) == ["features", "0: activation"]


def test_each_setting_of_a_class_in_cpp_or_python_is_one_of_its_layers(case):
    folder = Path(__file__).parents[2] / "compat/include/nvinfer_detail"
    headers = (folder / "layers.h").read_text() + (folder / "control_flow.h").read_text()
    classes = {
        name: rest
        for name, *rest in re.findall(r"class (\w+) : public (?:detail::)?(\w+) \{(.*?)\};\n(?! )", headers, re.S)
    }

    def keys_of(name):
        base, body = classes.get(name, (None, ""))
        return set(re.findall(r'"(\w+)"', body)) | (keys_of(base) if base else set())

    x, checked = case.input(normal(1)), 0
    for kind, own in LAYER_CLASSES.items():
        layer = next(filter(None, (case.net._add(kind, [x] * count) for count in range(4))), None)
        keys = keys_of(own.__name__) | {member._key for member in vars(own).values() if hasattr(member, "_key")}
        assert [key for key in keys if not layer._native.has(key)] == [], own
        checked += len(keys)
    assert checked > 100
