"""One-node models of ONNX Runtime's own operators. Results are its CPU kernels', or NumPy's where it has none."""

import json
import math
import os
from dataclasses import dataclass

import make_variants
import numpy as np
import onnx
import oracles
from onnx import TensorProto, ValueInfoProto, helper, numpy_helper
from random_inputs import normal

from process import run


@dataclass
class Fed:
    """An input of the graph, where a plain array is a constant. Each letter of `axes` names an axis; a dot fixes it."""

    value: np.ndarray
    axes: str = ""


class Case:
    """`wanted` has an x for each output that the node names."""

    def __init__(self, op, *inputs, wanted="x", expected=None, domain="com.microsoft", opset=None, **attributes):
        self.op, self.expected = op, expected
        names = ["" if value is None else f"in{i}" for i, value in enumerate(inputs)]
        outputs = [f"out{i}" if mark == "x" else "" for i, mark in enumerate(wanted)]
        node = helper.make_node(op, names, outputs, domain=domain, **attributes)
        graph = helper.make_graph([node], op, [], [ValueInfoProto(name=name) for name in outputs if name])
        self.feeds = {}
        for name, given in zip(names, inputs, strict=True):
            if isinstance(given, Fed):
                axes = given.axes.ljust(given.value.ndim, ".")
                shape = [size if axis == "." else axis for axis, size in zip(axes, given.value.shape, strict=True)]
                graph.input.append(helper.make_tensor_value_info(name, element_type(given.value), shape))
                self.feeds[name] = given.value
            elif given is not None:
                graph.initializer.append(numpy_helper.from_array(given, name))
        versions = {"": 14, "com.microsoft": 1} | ({domain: opset} if opset else {})
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        self.model = helper.make_model(graph, ir_version=10, opset_imports=opsets)

    def showing(self, output, is_specified):
        """Has the model clear the other elements of that output."""
        graph, name = self.model.graph, self.model.graph.output[output].name
        dtype = next(iter(self.feeds.values())).dtype
        constants = {f"{name}_mask": is_specified, f"{name}_zero": np.zeros((), dtype)}
        graph.initializer.extend(map(numpy_helper.from_array, constants.values(), constants))
        graph.node.append(helper.make_node("Where", [f"{name}_mask", name, f"{name}_zero"], [f"{name}_shown"]))
        graph.output[output].name = f"{name}_shown"
        return self

    def results(self):
        return self.expected or oracles.run(self.model, [self.feeds])[0]

    def refusal(self, folder):
        """What the command says as it fails to build the model."""
        onnx.save(self.model, folder / "model.onnx")
        flags = "-o", folder / "out", "--device", "cpu"
        return run(os.environ["INGOT"], "build", folder / "model.onnx", *flags, status=1).stderr

    def write(self, folder):
        results = self.results()
        for output, value in zip(self.model.graph.output, results, strict=True):
            output.type.tensor_type.elem_type = element_type(value)
        make_variants.write_expected(folder, self.model, [(self.feeds.values(), results)])
        half = results[0].dtype == np.float16
        (folder / "case.json").write_text(json.dumps({"fp32_rel_l2": 3e-3} if half else {"rtol": 1e-4, "atol": 2e-5}))


def element_type(array):
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def i32(values):
    return np.array(values, np.int32)


def f32(values):
    return np.array(values, np.float32)


def gelu(x):
    return f32(x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2)


def activations(rng):
    x, bias, skip = Fed(normal(rng, 2, 3, 8, scale=2), "bs"), normal(rng, 8), Fed(normal(rng, 2, 3, 8), "bs")
    yield Case("Gelu", x)
    yield Case("BiasGelu", x, bias)
    yield Case("FastGelu", x)
    yield Case("FastGelu", x, bias)
    yield Case("QuickGelu", x)
    yield Case("QuickGelu", x, alpha=1.0)
    biased = x.value + bias
    yield Case("BiasSplitGelu", x, bias, expected=[biased[..., :4] * gelu(biased[..., 4:])])
    yield Case("BiasAdd", x, bias, skip, expected=[biased + skip.value])
    scores = Fed(normal(rng, 2, 3, 4, 5), "bhst")
    for axis, inner, shape, axes in [(3, 1, (2, 1, 1, 5), "b..t"), (3, 0, (4, 5), "st"), (2, 0, (1, 3, 4, 5), ".hst")]:
        mask = Fed(normal(rng, *shape), axes)
        powers = np.exp(scores.value + mask.value)
        expected = [powers / powers.sum(tuple(range(axis, 4)), keepdims=True)]
        yield Case("BiasSoftmax", scores, mask, axis=axis, is_inner_broadcast=inner, expected=expected)


def layer_norms(rng):
    x, skip = Fed(normal(rng, 2, 3, 8), "bs"), Fed(normal(rng, 2, 3, 8), "bs")
    gamma, beta, bias = (normal(rng, 8) for _ in range(3))
    yield Case("LayerNormalization", x, gamma, beta, domain="")
    yield Case("SimplifiedLayerNormalization", x, gamma, domain="", wanted="xx", epsilon=0.1)
    yield Case("SimplifiedLayerNormalization", x, normal(rng, 3, 8), domain="", axis=1)
    yield Case("SkipLayerNormalization", x, skip, gamma)
    yield Case("SkipLayerNormalization", x, skip, gamma, beta, bias, wanted="x..x", epsilon=0.1)
    yield Case("SkipLayerNormalization", x, skip, gamma, beta, wanted="xxxx")
    yield Case("SkipLayerNormalization", x, Fed(normal(rng, 3, 8), "s"), gamma, beta)
    yield Case("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, wanted="x..x")
    halves = [Fed(each.value.astype(np.float16), "bs") for each in (x, skip)]
    yield Case("SkipLayerNormalization", *halves, gamma.astype(np.float16), beta.astype(np.float16))


def embeddings(rng):
    ids, segments, places = (Fed(i32(rng.integers(0, count, (2, 4))), "bs") for count in (9, 2, 6))
    mask = Fed(i32([[1, 1, 1, 1], [1, 1, 0, 0]]), "bs")
    shapes = [(9, 8), (6, 8), (2, 8), (8,), (8,)]
    words, positions, kinds, gamma, beta = (normal(rng, *shape) for shape in shapes)
    op = "EmbedLayerNormalization"
    yield Case(op, ids, None, words, positions, None, gamma, beta, wanted="xx")
    yield Case(op, ids, segments, words, positions, kinds, gamma, beta, mask, wanted="xxx")
    yield Case(op, ids, None, words, positions, None, gamma, beta, None, places, wanted="xx")
    codes = [rng.integers(0, 256, shape, np.uint8) for shape in shapes]
    scales, zero_points = [f32(0.01 + i / 500) for i in range(5)], [np.array(120 + i, np.uint8) for i in range(5)]
    yield Case("Q" + op, ids, segments, *codes, mask, *scales, *zero_points, wanted="xx")


def group_norms(rng):
    x, gamma, beta, bias = normal(rng, 2, 3, 5, 8), normal(rng, 8), normal(rng, 8), normal(rng, 8)

    def normed(x):
        groups = x.reshape(2, 15, 2, 4)
        unit = (groups - groups.mean((1, 3), keepdims=True)) / np.sqrt(groups.var((1, 3), keepdims=True) + 1e-5)
        return unit.reshape(x.shape) * gamma + beta

    y = normed(x)
    yield Case("GroupNorm", Fed(x, "bhw"), gamma, beta, groups=2, activation=1, expected=[y / (1 + np.exp(-y))])
    planar, expected = Fed(np.moveaxis(x, 3, 1), "b.hw"), [np.moveaxis(y, 3, 1)]
    yield Case("GroupNorm", planar, gamma, beta, groups=2, activation=0, channels_last=0, expected=expected)
    for skip in (Fed(normal(rng, *x.shape), "bhw"), Fed(normal(rng, 2, 1, 1, 8), "b"), Fed(normal(rng, 2, 8), "b")):
        total = x + bias + (skip.value if skip.value.ndim == 4 else skip.value[:, None, None])
        inputs = Fed(x, "bhw"), gamma, beta, skip, bias
        yield Case("SkipGroupNorm", *inputs, groups=2, activation=0, wanted="xx", expected=[normed(total), total])


def layers(rng):
    image, filters, bias = Fed(normal(rng, 2, 4, 5, 6), "b.hw"), normal(rng, 6, 2, 3, 2), normal(rng, 6)
    window = {"group": 2, "pads": [1, 0, 1, 1]}
    residual = Fed(normal(rng, 2, 6, 5, 6), "b.hw")
    yield Case("FusedConv", image, filters, bias, residual, activation="Relu", **window)
    for name, parameters in [("LeakyRelu", [0.2]), ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.3, 0.4])]:
        yield Case("FusedConv", image, filters, bias, activation=name, activation_params=parameters, **window)
    plain = Case("Conv", image, filters, bias, domain="", **window).results()[0]
    pixels, expected = Fed(np.moveaxis(image.value, 1, 3), "bhw"), [np.moveaxis(plain, 1, 3)]
    yield Case("NhwcConv", pixels, np.moveaxis(filters, 1, 3), bias, expected=expected, **window)
    skip = Fed(np.moveaxis(residual.value, 1, 3), "bhw")
    expected = [np.maximum(expected[0] + skip.value, 0)]
    yield Case("NhwcFusedConv", pixels, filters, bias, skip, activation="Relu", expected=expected, **window)
    codes = Fed(rng.integers(0, 256, (2, 5, 6, 4), np.uint8), "bhw")
    yield Case("NhwcMaxPool", codes, kernel_shape=[2, 3], strides=[2, 1])
    # Whole scales keep every result clear of a tie in rounding.
    one, zero, small = f32(1), np.array(128, np.uint8), rng.integers(127, 130, (6, 2, 3, 2), np.uint8)
    yield Case("QLinearConv", codes, one, zero, small, one, zero, f32(3), zero, channels_last=1, **window)

    rows, weights = Fed(normal(rng, 3, 4), "b"), normal(rng, 6, 4)
    for name in "Relu Tanh Sigmoid Softplus Softsign LeakyRelu Elu ThresholdedRelu".split():
        yield Case("FusedGemm", rows, weights, bias, transB=1, alpha=0.5, activation=name, activation_alpha=0.3)
    for name in "HardSigmoid", "ScaledTanh", "ParametricSoftplus":
        yield Case("FusedGemm", rows, weights.T, activation=name, activation_alpha=0.3, activation_beta=0.4)
    powers = np.exp(rows.value @ weights.T / 2)
    expected = [powers / powers.sum(1, keepdims=True)]
    yield Case("FusedMatMulActivation", rows, weights, transB=1, alpha=0.5, activation="Softmax", expected=expected)
    yield Case("FusedGemm", rows, weights.T, activation="Selu", activation_alpha=1.5, activation_gamma=1.1)
    expected = Case("FastGelu", Fed(rows.value @ weights.T), bias).results()
    yield Case("GemmFastGelu", rows, weights.T, bias, expected=expected)
    a, b = (Fed(normal(rng, 3, 3, 3, 3)) for _ in range(2))
    for flags in ("transA", "transB", "transBatchA transB", "transBatchA transA transBatchB"):
        yield Case("FusedMatMul", a, b, alpha=0.5, **dict.fromkeys(flags.split(), 1))
    yield Case("TransposeMatMul", a, b, transA=1)


def padding_masks(keys):
    kept = np.arange(keys) < [[keys], [2]]
    yield Fed(i32([keys, 2]), "b")
    yield Fed(i32(kept), "bt")
    yield Fed(i32(kept[:, None] | np.eye(3, keys, 2, bool)), "bst")


def self_attention(rng):
    x, weights, bias = Fed(normal(rng, 2, 3, 8), "bs"), normal(rng, 8, 24, scale=0.4), normal(rng, 24)
    past = Fed(normal(rng, 2, 2, 2, 4, 4), ".b.p")
    yield Case("Attention", x, weights, bias, num_heads=2, scale=0.3)
    yield Case("Attention", x, weights, bias, num_heads=2, unidirectional=1)
    yield Case("Attention", x, weights, bias, num_heads=2, qkv_hidden_sizes=[6, 6, 12])
    yield Case("Attention", x, weights, bias, None, None, Fed(normal(rng, 1, 2, 3, 3), "..ss"), num_heads=2)
    yield Case("Attention", x, weights, bias, Fed(i32([3, 2, 1, 0]), "m"), num_heads=2)
    yield Case("Attention", x, weights, bias, Fed(i32([3, 1]), "m"), num_heads=2, mask_filter_value=-2.0)
    lowest = float(np.finfo(np.float32).min)
    yield Case("Attention", x, weights, bias, Fed(i32([2, 0]), "b"), num_heads=2, mask_filter_value=lowest)
    empty = Fed(past.value[:, :, :, :0], past.axes)
    yield Case("Attention", x, weights, bias, None, empty, num_heads=2, unidirectional=1, wanted="xx")
    for mask in padding_masks(7):
        yield Case("Attention", x, weights, bias, mask, past, num_heads=2, unidirectional=1, wanted="xx")
    codes, small = Fed(rng.integers(0, 256, (2, 3, 8), np.uint8), "bs"), rng.integers(-60, 60, (8, 24), np.int8)
    mask, zero = Fed(i32([3, 2]), "b"), Fed(np.array(120, np.uint8))
    yield Case("QAttention", codes, small, bias, Fed(f32(0.01)), f32(0.01), mask, zero, num_heads=2)
    by_column = f32(rng.uniform(0.005, 0.01, 24)), None, zero, rng.integers(-3, 3, 24, np.int8)
    yield Case(
        "QAttention", codes, small, bias, f32(0.01), *by_column, past, num_heads=2, unidirectional=1, wanted="xx"
    )


def with_scores(case):
    """ONNX Runtime cannot infer their type."""
    case.model.graph.output[1].type.tensor_type.elem_type = TensorProto.FLOAT
    return case


def multi_head_attention(rng):
    op, bias = "MultiHeadAttention", normal(rng, 24)
    q, k, v = (Fed(normal(rng, 2, 3, 8), "bs") for _ in range(3))
    keys, values = Fed(normal(rng, 2, 5, 8), "bt"), Fed(normal(rng, 2, 5, 12), "bt")
    cache = [Fed(normal(rng, 2, 2, 4, 4), "b.p") for _ in range(2)]
    yield Case(op, q, k, v, num_heads=2, unidirectional=1)
    yield Case(op, q, k, v, bias, None, None, *cache, num_heads=2, unidirectional=1, wanted="xxx")
    yield Case(op, q, *cache, bias, num_heads=2)
    yield with_scores(Case(op, q, *cache, num_heads=2, wanted="x..x"))
    inputs = q, keys, values, None, None, Fed(normal(rng, 2, 1, 3, 5), "b.st")
    yield with_scores(Case(op, *inputs, num_heads=2, wanted="x..x"))
    yield Case(op, q, keys, values, None, None, Fed(normal(rng, 2, 1, 3, 5), "b.st"), num_heads=2, scale=1.0)
    for mask in padding_masks(5):
        yield Case(op, q, keys, values, normal(rng, 28), mask, num_heads=2)
    expected = Case(op, q, k, v, num_heads=2).results()
    packed = np.stack([each.value.reshape(2, 3, 2, 4) for each in (q, k, v)], 3)
    yield Case(op, Fed(packed, "bs"), num_heads=2, expected=expected)
    yield Case(op, q, Fed(packed[:, :, :, 1:], "bs"), num_heads=2, expected=expected)


def rotary_tables(rng, half):
    angles = normal(rng, 12, half)
    return np.cos(angles), np.sin(angles)


def grouped_attention(rng):
    def step(tokens, capacity, ends, *more, packed=False, dtype=np.float32, **attributes):
        def fed(axes, *shape):
            return Fed(normal(rng, len(ends), *shape).astype(dtype), axes)

        qkv = [fed("bs", tokens, 128), None, None] if packed else [fed("bs", tokens, width) for width in (64, 32, 32)]
        cache = [None if capacity is None else fed("b.p", 2, capacity, 16) for _ in range(2)]
        inputs = *qkv, *cache, Fed(i32(ends) - 1, "b"), Fed(i32(max(ends))), *more
        case = Case("GroupQueryAttention", *inputs, num_heads=4, kv_num_heads=2, wanted="xxx", **attributes)
        # Rows past a sequence's end are unspecified: ONNX Runtime clears them in a copy, and Ingot leaves them.
        is_filled = (np.arange(max(capacity or 0, *ends)) < np.array(ends)[:, None])[:, None, :, None]
        return case.showing(1, is_filled).showing(2, is_filled)

    tables = rotary_tables(rng, 8)
    yield step(3, None, [3, 3])
    yield step(3, 0, [3, 3], packed=True, scale=0.2)
    yield step(1, 5, [6, 3])
    yield step(1, 8, [4, 6])
    yield step(3, 4, [7], local_window_size=2)
    yield step(3, 4, [7], causal=0)
    yield step(3, 4, [7], softcap=1.5)
    yield step(3, 4, [7], smooth_softmax=1)
    yield step(3, 4, [7], dtype=np.float16)
    yield step(3, 0, [3, 3], *tables, do_rotary=1, packed=True)
    yield step(1, 5, [6, 3], *tables, do_rotary=1, rotary_interleaved=1)
    yield step(1, 5, [6, 6], *tables, Fed(np.array([[9], [2]]), "bs"), do_rotary=1)
    yield step(3, 4, [7], None, None, None, Fed(normal(rng, 1, 4, 3, 7), "b.st"), normal(rng, 4))

    # ONNX Runtime's CPU kernel has no norms, so it gets queries and keys that have been through them.
    gains = normal(rng, 16), normal(rng, 16)
    case = step(3, 4, [7], *tables, *[None] * 5, *gains, do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=2.0)
    plain = step(3, 4, [7], *tables, do_rotary=1)
    plain.feeds = dict(case.feeds)
    for name, gain, epsilon in zip(["in0", "in1"], gains, [0.5, 2], strict=True):
        heads = case.feeds[name].reshape(1, 3, -1, 16)
        plain.feeds[name] = (heads / np.sqrt((heads**2).mean(3, keepdims=True) + epsilon) * gain).reshape(1, 3, -1)
    case.expected = plain.results()
    yield case


def position_encodings(rng):
    x, positions = Fed(normal(rng, 2, 3, 16), "bs"), Fed(rng.integers(0, 12, (2, 3)), "bs")
    yield Case("RotaryEmbedding", x, positions, *rotary_tables(rng, 4))
    yield Case("RotaryEmbedding", x, Fed(np.array([5])), *rotary_tables(rng, 4), interleaved=1)
    yield Case("RotaryEmbedding", x, positions, *rotary_tables(rng, 2), num_heads=2, rotary_embedding_dim=4)
    yield Case("RotaryEmbedding", Fed(normal(rng, 2, 2, 3, 8), "b.s"), positions, *rotary_tables(rng, 4))

    streams = Fed(rng.integers(0, 12, (3, 2, 3)), ".bs")
    for layout in 0, 1:
        how = {"mrope_section": [4, 3, 1], "mrope_layout": layout, "num_heads": 1}
        yield Case("MRotaryEmbedding", x, streams, *rotary_tables(rng, 8), **how)

    table, length = normal(rng, 32, 2), Fed(np.array(140))
    offsets = np.arange(140) - np.arange(140)[:, None]
    for both_ways, count, distance in [(1, 16, abs(offsets)), (0, 32, np.maximum(-offsets, 0))]:
        exact = count // 2
        far = exact + np.log2(np.maximum(distance, 1) / exact) / np.log2(128 / exact) * exact
        buckets = np.where(distance < exact, distance, np.minimum(far.astype(int), count - 1))
        expected = [np.moveaxis(table[buckets + both_ways * count * (offsets > 0)], 2, 0)[None]]
        inputs = table.T.reshape(table.shape), length, length  # As ONNX Runtime's optimiser stores it.
        yield Case("RelativePositionBias", *inputs, max_distance=128, is_bidirectional=both_ways, expected=expected)

    shift, relative, weights, bias, by_head = (
        normal(rng, *s) for s in [(16,), (1, 2, 3, 3), (8, 6), (6,), (1, 2, 1, 1)]
    )
    projected = (x.value + shift).reshape(2, 3, 2, 8).swapaxes(1, 2) @ weights + bias
    update, reset = (1 / (1 + np.exp(-half.sum(3, keepdims=True))) for half in np.split(projected, 2, 3))
    inputs, expected = (x, shift, relative, weights, bias, by_head), [(update * (reset * by_head - 1) + 2) * relative]
    yield Case("GatedRelativePositionBias", *inputs, num_heads=2, expected=expected)


def general_operators(rng):
    x, points = Fed(normal(rng, 2, 3, 4, 5), "b.hw"), Fed(normal(rng, 3, 4), "n")
    for metric in "euclidean", "sqeuclidean":
        yield Case("CDist", points, normal(rng, 5, 4), metric=metric)
    yield Case("ExpandDims", x, i32(-2))
    yield Case("GatherND", x, Fed(i32([[1, 2], [0, 1]]), "n"))
    yield Case("GridSample", x, Fed(normal(rng, 2, 3, 3, 2), "b"), mode="bilinear", padding_mode="border")
    yield Case("MatMulInteger16", *(Fed(rng.integers(-9999, 9999, (4, 4), np.int16)) for _ in range(2)))
    yield Case("Pad", x, np.array([0, 0, 1, 2, 0, 1, 0, -1]), f32([2]))
    yield Case("Range", Fed(i32(2)), Fed(i32(7)))
    yield Case("Trilu", x, np.array(1), upper=0)
    yield Case("UnfoldTensor", x, dim=2, size=2, step=2)
    yield Case("MemcpyToHost", x, domain="", expected=[x.value])
    for size, axes in [(3, "b"), (20, "bnn")]:
        # Its largest elements lie off the diagonal, so rows must be swapped.
        yield Case("Inverse", Fed(normal(rng, 2, size, size, scale=0.1) + f32(np.eye(size)[::-1]), axes))


def quantized_layers(rng):
    # Without VNNI, ONNX Runtime's accumulators saturate unless the weights have only 7 bits.
    x, weights, bias = Fed(normal(rng, 2, 3, 16), "bs"), rng.integers(-60, 60, (16, 6), np.int8), normal(rng, 6)
    scales, zero_points = f32(rng.uniform(0.01, 0.02, 6)), rng.integers(-3, 3, 6, np.int8)
    yield Case("DynamicQuantizeMatMul", x, weights, f32(0.01))
    yield Case("DynamicQuantizeMatMul", x, weights, scales, zero_points, bias)
    yield Case("DynamicQuantizeMatMul", x, weights.view(np.uint8), f32(0.01), np.array(130, np.uint8))
    codes, zero = Fed(rng.integers(0, 256, (2, 3, 16), np.uint8), "bs"), Fed(np.array(120, np.uint8))
    yield Case("MatMulIntegerToFloat", codes, weights, Fed(f32(0.01)), scales, zero, zero_points, bias)
    yield Case("MatMulIntegerToFloat", codes, weights, scales, Fed(f32(0.01)))
    keys = Fed(rng.integers(0, 256, (2, 16, 5), np.uint8), "b.t")
    yield Case("MatMulInteger", codes, keys, zero, Fed(np.array(3, np.uint8)), domain="")
    for sides, direction, shape in [(1, "forward", [1]), (2, "bidirectional", [2, 16])]:
        matrices = [rng.integers(-60, 60, (sides, rows, 16), np.int8) for rows in (5, 4)]
        parameters = [
            each for _ in range(2) for each in (f32(rng.uniform(0.005, 0.01, shape)), np.zeros(shape, np.int8))
        ]
        inputs = Fed(normal(rng, 4, 2, 5), "sb"), *matrices, normal(rng, sides, 32), *[None] * 4, *parameters
        yield Case("DynamicQuantizeLSTM", *inputs, hidden_size=4, direction=direction, wanted="xxx")


def random_bytes(rng, *shape):
    return rng.integers(0, 256, shape, np.uint8)


def quantized_weights(rng):
    for kind, k, block in [(0, 16, 32), (1, 16, 32), (1, 128, 64), (1, 48, 32), (0, 6, 16), (1, 5, 16)]:
        packed, absmax = random_bytes(rng, math.ceil(k * 7 / 2)), f32(rng.uniform(0.5, 1, math.ceil(k * 7 / block)))
        x = Fed(normal(rng, 2, 3, k), "bs")
        yield Case("MatMulBnb4", x, packed, absmax, K=k, N=7, block_size=block, quant_type=kind)
    x, scales = Fed(normal(rng, 2, 3, 40), "bs"), normal(rng, 6, 3, scale=0.02)
    for bits in 2, 4, 8:
        how = {"K": 40, "N": 6, "bits": bits, "block_size": 16}
        codes, zero_points = random_bytes(rng, 6, 3, 2 * bits), random_bytes(rng, 6, math.ceil(3 * bits / 8))
        yield Case("MatMulNBits", x, codes, scales, **how)
        yield Case("MatMulNBits", x, codes, scales, zero_points, None, normal(rng, 6), **how)
        yield Case("MatMulNBits", x, Fed(codes), scales, zero_points, **how)
    codes, floats, how = random_bytes(rng, 6, 3, 8), f32(rng.uniform(5, 10, (6, 3))), how | {"bits": 4}
    yield Case("MatMulNBits", Fed(x.value[0, 0]), codes, scales, **how)
    yield Case("MatMulNBits", x, codes, scales, floats, **how)
    yield Case("MatMulNBits", x, Fed(codes), scales, floats, **how)
    groups, zero_points = i32(rng.integers(0, 3, 40)), random_bytes(rng, 6, 2)
    yield Case("MatMulNBits", x, codes, scales, None, groups, **how)
    # With `g_idx`, ONNX Runtime's CPU kernel ignores packed zero points.
    wide_codes, wide_zeros = (f32(np.stack([each & 15, each >> 4], -1)).reshape(6, -1) for each in (codes, zero_points))
    expected = [x.value @ ((wide_codes[:, :40] - wide_zeros[:, groups]) * scales[:, groups]).T]
    yield Case("MatMulNBits", x, codes, scales, zero_points, groups, expected=expected, **how)


def experts(rng):
    x, router = Fed(normal(rng, 2, 3, 32), "bs"), Fed(normal(rng, 6, 4), "t")
    one = Fed(x.value[0, :1], "t"), Fed(router.value[:1], "t")
    gated = {"activation_type": "swiglu", "swiglu_fusion": 1, "activation_alpha": 1.7, "activation_beta": 1.0}

    def layer(rows, columns):
        return normal(rng, 4, rows, columns, scale=0.2), normal(rng, 4, rows)

    for name in "relu", "gelu", "silu", "identity":
        yield Case("MoE", x, router, *layer(64, 32), *layer(32, 64), k=2, activation_type=name)
    yield Case("MoE", *one, *layer(64, 32), *layer(32, 64), k=3, normalize_routing_weights=1)
    yield Case("MoE", x, router, *layer(128, 32), *layer(32, 64), k=2, swiglu_limit=0.8, **gated)

    def coded(rows, columns, bits, block):
        scales = f32(rng.uniform(0.2, 0.6, (4, rows, columns // block) if block else (4, rows))) / 2**bits
        return random_bytes(rng, 4, rows, columns * bits // 8), scales, normal(rng, 4, rows)

    for bits, block in [(4, 0), (8, 0), (4, 16), (2, 16)]:
        how = gated | {"k": 2, "expert_weight_bits": bits, "normalize_routing_weights": 1}
        how |= {"block_size": block} if block else {}
        inputs = x, router, *coded(128, 32, bits, block), *coded(32, 64, bits, block)
        yield Case("QMoE", *inputs, **how)
        if (bits, block) == (4, 16):
            yield Case("QMoE", *inputs, *[None] * 3, random_bytes(rng, 4, 128, 1), random_bytes(rng, 4, 32, 2), **how)
            yield Case("QMoE", *inputs, *[None] * 6, Fed(f32(rng.uniform(0.1, 1, (6, 4))), "t"), **how)


def linear_attention(rng):
    x, y, gates = (Fed(normal(rng, 2, 3, width, scale=0.5), "bs") for width in (8, 8, 2))
    state, decay = Fed(normal(rng, 2, 2, 4, 4), "b"), Fed(-abs(gates.value), "bs")
    yield Case("LinearAttention", x, y, x, state, decay, gates, q_num_heads=2, kv_num_heads=2, wanted="xx")
    inputs = Fed(normal(rng, 2, 4, 5), "b.s"), normal(rng, 4, 1, 3), normal(rng, 4), Fed(normal(rng, 2, 4, 2), "b")
    yield Case("CausalConvWithState", *inputs, activation="silu", wanted="xx")
    yield Case("LinearAttentionGate", gates, normal(rng, 2), normal(rng, 2), decay, wanted="xx")
    yield Case("GatedRMSNorm", x, normal(rng, 4), y)
    yield Case("GatedRMSNorm", x, normal(rng, 8), y, activation="sigmoid", epsilon=0.1)
    yield Case("GatedAdd", x, y, Fed(normal(rng, 2, 3, 1), "bs"))


def windowed_attention(rng):
    """ONNX's own Attention. Its windows are newer than ONNX's tests here, so each is compared with its mask."""
    q, k, v = (Fed(normal(rng, 2, 2, tokens, 4), "b." + name) for tokens, name in [(3, "s"), (7, "t"), (7, "t")])
    cache = [Fed(normal(rng, 2, 2, 2, 4), "b.p") for _ in range(2)]
    ends = np.array([7, 5])
    for more, offset, valid in [
        ((), 0, np.full((1, 1, 1, 1), 7)),
        ((None, *cache), 2, np.full((1, 1, 1, 1), 9)),
        ((None, None, None, Fed(ends, "b")), ends.reshape(2, 1, 1, 1) - 3, ends.reshape(2, 1, 1, 1)),
    ]:
        ahead = np.arange(valid.max()) - np.arange(3)[:, None] - offset
        wanted = "xxx" if len(more) == 3 else "x"
        for left, right, causal in [(1, -1, 1), (-1, -1, 1), (0, 1, 0), (-1, 2, 0), (2, -1, 0)]:
            seen = (np.arange(valid.max()) < valid) & (ahead <= 0 if causal else right < 0 or ahead <= right)
            seen = np.broadcast_to(seen & (left < 0 or ahead >= -left), (2, 1, 3, valid.max()))
            expected = Case("Attention", q, k, v, seen, *more[1:3], domain="", opset=24, wanted=wanted).results()
            window = {"left_window_size": left, "right_window_size": right, "is_causal": causal}
            yield Case("Attention", q, k, v, *more, domain="", opset=25, wanted=wanted, expected=expected, **window)


def quantized_tables(rng):
    op, ids, scales = "GatherBlockQuantized", Fed(np.array([[0, 4, -2], [1, 5, -6]]), "bs"), normal(rng, 5, 3)
    for bits in (2, 4, 8):
        table, zero_points = (rng.integers(0, 256, (5, math.ceil(n * bits / 8)), np.uint8) for n in (48, 3))
        yield Case(op, table, ids, scales, bits=bits, block_size=16)
        yield Case(op, table, ids, scales, zero_points, bits=bits, block_size=16)
    for kind, low in [(TensorProto.INT4, -8), (TensorProto.UINT4, 0)]:
        dtype = helper.tensor_dtype_to_np_dtype(kind)
        table, zero_points = (rng.integers(low, low + 16, (5, n)).astype(dtype) for n in (40, 3))
        yield Case(op, table, ids, scales, block_size=16)
        yield Case(op, table, ids, scales, zero_points, block_size=16)


FAMILIES = [
    activations,
    layer_norms,
    embeddings,
    group_norms,
    layers,
    self_attention,
    multi_head_attention,
    grouped_attention,
    position_encodings,
    general_operators,
    quantized_layers,
    quantized_weights,
    quantized_tables,
    experts,
    linear_attention,
    windowed_attention,
]


def write_family(root, family):
    for number, case in enumerate(family(np.random.default_rng(0))):
        case.write(root / f"{number}_{case.op}")
