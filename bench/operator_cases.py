"""One or more nodes of each operator family, at sizes that real models use. See operators.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Case:
    """`nodes` is ONNX text that makes y from x0, x1 and so on. `eager` takes the torch module, inputs and weights."""

    nodes: str
    inputs: Sequence[Array]
    eager: Callable[..., Any] | None = None
    weights: dict[str, Array] = field(default_factory=dict)


def real(*shape: int, scale: float = 1) -> Array:
    return (RNG.standard_normal(shape) * scale).astype(np.float32)


def weight(*shape: int) -> Array:
    return real(*shape, scale=0.05)


def uniform(low: float, high: float, *shape: int) -> Array:
    return RNG.uniform(low, high, shape).astype(np.float32)


def below(end: int, *shape: int) -> Array:
    return RNG.integers(0, end, shape)


def octets(*shape: int) -> Array:
    return below(256, *shape).astype(np.uint8)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def floats(*values: float) -> Array:
    return np.array(values, np.float32)


def boxes(count: int, extent: float, smallest: float, largest: float) -> Array:
    corners = uniform(0, extent - largest, count, 2)
    return np.hstack([corners, corners + uniform(smallest, largest, count, 2)])


def nn(torch: Any) -> Any:
    return torch.nn.functional


TOKENS = real(512, 768)
POSITIVE = uniform(0.1, 4, 512, 768)
IMAGE = real(1, 64, 80, 80)
MASK = TOKENS > 0
DOUBLING = {"s": floats(1, 1, 2, 2)}
CHANNELS = {"s": weight(64), "b": weight(64)}
# No biases, one layer, no dropout, not training, one direction, time first.
ONE_LAYER = (False, 1, 0.0, False, False, False)
GRID = uniform(-1, 1, 1, 80, 80, 2)

# fmt: off
CASES = {
    # Elementwise.
    "add": Case("y = Add(x0, x1)", [TOKENS, POSITIVE], lambda t, a, b: a + b),
    "add_row": Case("y = Add(x0, x1)", [TOKENS, real(768)], lambda t, a, b: a + b),
    "mul_channel": Case("y = Mul(x0, x1)", [IMAGE, real(64, 1, 1)], lambda t, a, b: a * b),
    "div": Case("y = Div(x0, x1)", [TOKENS, POSITIVE], lambda t, a, b: a / b),
    "pow": Case("y = Pow(x0, x1)", [POSITIVE, TOKENS], lambda t, a, b: a**b),
    "fmod": Case("y = Mod <fmod=1> (x0, x1)", [TOKENS, POSITIVE], lambda t, a, b: t.fmod(a, b)),
    "exp": Case("y = Exp(x0)", [TOKENS], lambda t, x: t.exp(x)),
    "log": Case("y = Log(x0)", [POSITIVE], lambda t, x: t.log(x)),
    "sqrt": Case("y = Sqrt(x0)", [POSITIVE], lambda t, x: t.sqrt(x)),
    "sin": Case("y = Sin(x0)", [TOKENS], lambda t, x: t.sin(x)),
    "atan": Case("y = Atan(x0)", [TOKENS], lambda t, x: t.atan(x)),
    "sign": Case("y = Sign(x0)", [TOKENS], lambda t, x: t.sign(x)),
    "erf": Case("y = Erf(x0)", [TOKENS], lambda t, x: t.erf(x)),
    "less": Case("y = Less(x0, x1)", [TOKENS, POSITIVE], lambda t, a, b: a < b),
    "and": Case("y = And(x0, x1)", [MASK, POSITIVE > 2], lambda t, a, b: a & b),
    "where": Case("y = Where(x0, x1, x2)", [MASK, TOKENS, POSITIVE], lambda t, c, a, b: t.where(c, a, b)),
    "add_int32": Case("y = Add(x0, x1)", [below(99, 512, 768).astype(np.int32)] * 2, lambda t, a, b: a + b),
    "mul_int64": Case("y = Mul(x0, x1)", [below(99, 512, 768)] * 2, lambda t, a, b: a * b),
    "xor_uint8": Case("y = BitwiseXor(x0, x1)", [octets(512, 768)] * 2, lambda t, a, b: a ^ b),
    "cast_half": Case("y = Cast <to=10> (x0)", [TOKENS], lambda t, x: x.half()),
    "cast_int32": Case("y = Cast <to=6> (x0)", [TOKENS], lambda t, x: x.int()),
    "cast_uint8": Case("y = Cast <to=1> (x0)", [octets(1, 3, 640, 640)], lambda t, x: x.float()),
    # Activations.
    "relu": Case("y = Relu(x0)", [TOKENS], lambda t, x: t.relu(x)),
    "leaky_relu": Case("y = LeakyRelu(x0)", [TOKENS], lambda t, x: nn(t).leaky_relu(x)),
    "prelu": Case("y = PRelu(x0, w)", [IMAGE], lambda t, x, w: t.prelu(x, w.flatten()), {"w": weight(64, 1, 1)}),
    "sigmoid": Case("y = Sigmoid(x0)", [TOKENS], lambda t, x: t.sigmoid(x)),
    "tanh": Case("y = Tanh(x0)", [TOKENS], lambda t, x: t.tanh(x)),
    "gelu": Case("y = Gelu(x0)", [TOKENS], lambda t, x: nn(t).gelu(x)),
    "elu": Case("y = Elu(x0)", [TOKENS], lambda t, x: nn(t).elu(x)),
    "softplus": Case("y = Softplus(x0)", [TOKENS], lambda t, x: nn(t).softplus(x)),
    "mish": Case("y = Mish(x0)", [TOKENS], lambda t, x: nn(t).mish(x)),
    "hard_sigmoid": Case("y = HardSigmoid(x0)", [TOKENS], lambda t, x: nn(t).hardsigmoid(x)),
    "softmax": Case("y = Softmax(x0)", [TOKENS], lambda t, x: x.softmax(-1)),
    "softmax_channels": Case("y = Softmax <axis=1> (x0)", [IMAGE], lambda t, x: x.softmax(1)),
    "log_softmax": Case("y = LogSoftmax(x0)", [real(16, 32000)], lambda t, x: x.log_softmax(-1)),
    # Normalisation.
    "layer_norm": Case("y = LayerNormalization(x0, s, b)", [TOKENS],
                       lambda t, x, s, b: nn(t).layer_norm(x, [768], s, b),
                       {"s": weight(768), "b": weight(768)}),
    "batch_norm": Case("y = BatchNormalization(x0, s, b, b, v)", [IMAGE],
                       lambda t, x, s, b, v: nn(t).batch_norm(x, b, v, s, b), CHANNELS | {"v": uniform(1, 2, 64)}),
    "instance_norm": Case("y = InstanceNormalization(x0, s, b)", [IMAGE],
                          lambda t, x, s, b: nn(t).instance_norm(x, weight=s, bias=b), CHANNELS),
    "group_norm": Case("y = GroupNormalization <num_groups=8> (x0, s, b)", [IMAGE],
                       lambda t, x, s, b: nn(t).group_norm(x, 8, s, b), CHANNELS),
    "lrn": Case("y = LRN <size=5> (x0)", [IMAGE], lambda t, x: nn(t).local_response_norm(x, 5)),
    # Reductions.
    "sum_rows": Case("y = ReduceSum(x0, a)", [TOKENS], lambda t, x, _: x.sum(1), {"a": ints(1)}),
    "sum_columns": Case("y = ReduceSum(x0, a)", [TOKENS], lambda t, x, _: x.sum(0), {"a": ints(0)}),
    "sum_short": Case("y = ReduceSum(x0, a)", [real(100_000, 4)], lambda t, x, _: x.sum(1), {"a": ints(1)}),
    "max_all": Case("y = ReduceMax(x0)", [TOKENS], lambda t, x: x.amax()),
    "product": Case("y = ReduceProd(x0, a)", [TOKENS], lambda t, x, _: x.prod(1), {"a": ints(1)}),
    "arg_max": Case("y = ArgMax <axis=1> (x0)", [real(8, 128_000)], lambda t, x: x.argmax(1)),
    "arg_max_channels": Case("y = ArgMax <axis=1> (x0)", [real(1, 21, 256, 256)], lambda t, x: x.argmax(1)),
    "cum_sum": Case("y = CumSum(x0, a)", [TOKENS], lambda t, x, _: x.cumsum(1), {"a": np.array(1)}),
    "cum_sum_columns": Case("y = CumSum(x0, a)", [TOKENS], lambda t, x, _: x.cumsum(0), {"a": np.array(0)}),
    "top_k": Case("v, y = TopK(x0, k)", [real(8, 50_000)], lambda t, x, _: x.topk(50), {"k": ints(50)}),
    "top_k_short": Case("v, y = TopK(x0, k)", [real(4096, 64)], lambda t, x, _: x.topk(2), {"k": ints(2)}),
    # Pooling.
    "max_pool": Case("y = MaxPool <kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]> (x0)", [IMAGE],
                     lambda t, x: nn(t).max_pool2d(x, 3, 2, 1)),
    "average_pool": Case("y = AveragePool <kernel_shape=[2,2], strides=[2,2]> (x0)", [IMAGE],
                         lambda t, x: nn(t).avg_pool2d(x, 2)),
    "global_pool": Case("y = GlobalAveragePool(x0)", [real(4, 2048, 7, 7)], lambda t, x: x.mean((2, 3))),
    # Movement.
    "transpose": Case("y = Transpose(x0)", [TOKENS], lambda t, x: x.T.contiguous()),
    "to_channels_last": Case("y = Transpose <perm=[0,2,3,1]> (x0)", [IMAGE],
                             lambda t, x: x.permute(0, 2, 3, 1).contiguous()),
    "image_to_planes": Case("y = Transpose <perm=[0,3,1,2]> (x0)", [octets(1, 640, 640, 3)],
                            lambda t, x: x.permute(0, 3, 1, 2).contiguous()),
    "concat": Case("y = Concat <axis=1> (x0, x1)", [TOKENS, POSITIVE], lambda t, a, b: t.cat([a, b], 1)),
    "slice": Case("y = Slice(x0, b, e, a, s)", [IMAGE], lambda t, x, *_: x[..., ::2, ::2].contiguous(),
                  {"b": ints(0, 0), "e": ints(80, 80), "a": ints(2, 3), "s": ints(2, 2)}),
    "pad": Case("y = Pad(x0, p)", [IMAGE], lambda t, x, _: nn(t).pad(x, [1] * 4), {"p": ints(0, 0, 1, 1, 0, 0, 1, 1)}),
    "pad_reflect": Case('y = Pad <mode="reflect"> (x0, p)', [IMAGE], lambda t, x, _: nn(t).pad(x, [3] * 4, "reflect"),
                        {"p": ints(0, 0, 3, 3, 0, 0, 3, 3)}),
    "tile": Case("y = Tile(x0, r)", [real(128, 192)], lambda t, x, _: x.repeat(4, 4), {"r": ints(4, 4)}),
    "depth_to_space": Case('y = DepthToSpace <blocksize=2, mode="CRD"> (x0)', [IMAGE],
                           lambda t, x: t.pixel_shuffle(x, 2)),
    "trilu": Case("y = Trilu(x0)", [TOKENS], lambda t, x: x.triu()),
    # Indexing.
    "embedding": Case("y = Gather(w, x0)", [below(8000, 512)], lambda t, i, w: w[i], {"w": weight(8000, 768)}),
    "gather_columns": Case("y = Gather <axis=1> (x0, x1)", [TOKENS, below(768, 400)], lambda t, x, i: x[:, i]),
    "gather_elements": Case("y = GatherElements <axis=1> (x0, x1)", [TOKENS, below(768, 512, 400)],
                            lambda t, x, i: x.gather(1, i)),
    "scatter_rows": Case("y = ScatterND(x0, x1, x2)", [TOKENS, RNG.permutation(512)[:256, None], real(256, 768)],
                         lambda t, x, i, u: x.index_copy(0, i[:, 0], u)),
    "scatter_add": Case('y = ScatterElements <axis=0, reduction="add"> (x0, x1, x2)',
                        [TOKENS, below(512, 256, 768), real(256, 768)], lambda t, x, i, u: x.scatter_add(0, i, u)),
    "one_hot": Case("y = OneHot(x0, d, v)", [below(1000, 512)], lambda t, i, *_: nn(t).one_hot(i, 1000).float(),
                    {"d": np.array(1000), "v": floats(0, 1)}),
    "non_zero": Case("y = NonZero(x0)", [MASK], lambda t, x: x.nonzero()),
    # Resizing and sampling.
    "resize_nearest": Case('y = Resize(x0, "", s)', [IMAGE], lambda t, x, _: nn(t).interpolate(x, scale_factor=2),
                           DOUBLING),
    "resize_linear": Case('y = Resize <mode="linear"> (x0, "", s)', [IMAGE],
                          lambda t, x, _: nn(t).interpolate(x, scale_factor=2, mode="bilinear"), DOUBLING),
    "resize_image": Case('y = Resize <mode="linear"> (x0, "", "", s)', [real(1, 3, 720, 1280)],
                         lambda t, x, _: nn(t).interpolate(x, (384, 672), mode="bilinear"),
                         {"s": ints(1, 3, 384, 672)}),
    "resize_cubic": Case('y = Resize <mode="cubic"> (x0, "", s)', [IMAGE],
                         lambda t, x, _: nn(t).interpolate(x, scale_factor=2, mode="bicubic"), DOUBLING),
    "grid_sample": Case("y = GridSample(x0, x1)", [IMAGE, GRID],
                        lambda t, x, g: nn(t).grid_sample(x, g, align_corners=False)),
    "roi_align": Case("y = RoiAlign <output_height=7, output_width=7, sampling_ratio=2> (x0, x1, i)",
                      [IMAGE, boxes(100, 80, 5, 40)], None, {"i": np.zeros(100, np.int64)}),
    "roi_align_adaptive": Case("y = RoiAlign <output_height=7, output_width=7> (x0, x1, i)",
                               [real(1, 64, 200, 200), np.vstack([floats(0, 0, 199, 199), boxes(99, 200, 10, 10)])],
                               None,
                               {"i": np.zeros(100, np.int64)}),
    "deform_conv": Case("y = DeformConv <pads=[1,1,1,1]> (x0, w, x1)", [real(1, 64, 40, 40), real(1, 18, 40, 40)], None,
                        {"w": weight(64, 64, 3, 3)}),
    "nms": Case("y = NonMaxSuppression(x0, x1, n, o, s)",
                [boxes(5000, 640, 20, 120)[None], uniform(0, 1, 1, 20, 5000) ** 9],
                None, {"n": ints(100), "o": floats(0.5), "s": floats(0.25)}),
    # GEMMs and convolutions.
    "gemm": Case("y = MatMul(x0, w)", [TOKENS], lambda t, x, w: x @ w, {"w": weight(768, 768)}),
    "gemv": Case("y = MatMul(x0, w)", [real(1, 768)], lambda t, x, w: x @ w, {"w": weight(768, 3072)}),
    "small_matmuls": Case("y = MatMul(x0, x1)", [real(4096, 4, 4)] * 2, lambda t, a, b: a @ b),
    "einsum": Case('y = Einsum <equation="bqc,bchw->bqhw"> (x0, x1)', [real(1, 100, 64), IMAGE],
                   lambda t, a, b: t.einsum("bqc,bchw->bqhw", a, b)),
    "conv": Case("y = Conv <pads=[1,1,1,1]> (x0, w)", [IMAGE], lambda t, x, w: t.conv2d(x, w, padding=1),
                 {"w": weight(64, 64, 3, 3)}),
    "conv_depthwise": Case("y = Conv <pads=[1,1,1,1], group=64> (x0, w)", [IMAGE],
                           lambda t, x, w: t.conv2d(x, w, padding=1, groups=64), {"w": weight(64, 1, 3, 3)}),
    "conv_grouped": Case("y = Conv <pads=[1,1,1,1], group=16> (x0, w)", [IMAGE],
                         lambda t, x, w: t.conv2d(x, w, padding=1, groups=16), {"w": weight(64, 4, 3, 3)}),
    "conv_to_one": Case("y = Conv <pads=[3,3]> (x0, w)", [real(1, 32, 20_000)],
                        lambda t, x, w: t.conv1d(x, w, padding=3),
                        {"w": weight(1, 32, 7)}),
    "conv_transpose": Case("y = ConvTranspose <strides=[8], pads=[4,4]> (x0, w)", [real(1, 256, 200)],
                           lambda t, x, w: t.conv_transpose1d(x, w, stride=8, padding=4), {"w": weight(256, 128, 16)}),
    "conv_transpose_thin": Case("y = ConvTranspose <strides=[2,2]> (x0, w)", [real(1, 24, 240, 320)],
                                lambda t, x, w: t.conv_transpose2d(x, w, stride=2), {"w": weight(24, 1, 2, 2)}),
    # Quantisation.
    "quantize": Case("y = QuantizeLinear(x0, s, z)", [TOKENS], None, {"s": floats(0.02)[0], "z": octets(1)[0]}),
    "dequantize": Case("y = DequantizeLinear(x0, s, z)", [octets(512, 768)], None,
                       {"s": floats(0.02)[0], "z": octets(1)[0]}),
    "dynamic_int8": Case("q, s, z = DynamicQuantizeLinear(x0) i = MatMulInteger(q, w, z) "
                         "f = Cast <to=1> (i) y = Mul(f, s)",
                         [real(128, 384)], None, {"w": octets(384, 1536).view(np.int8)}),
    "conv_integer": Case("y = ConvInteger <pads=[1,1], strides=[2]> (x0, w, z, z)", [octets(1, 384, 500)], None,
                         {"w": octets(384, 384, 3), "z": np.array(128, np.uint8)}),
    # Sequences and signals.
    "lstm": Case("y = LSTM <hidden_size=256> (x0, w, u)", [real(200, 1, 80)],
                 lambda t, x, w, u: t.lstm(x, [x.new_zeros(1, 1, 256)] * 2, [w[0], u[0]], *ONE_LAYER),
                 {"w": weight(1, 1024, 80), "u": weight(1, 1024, 256)}),
    "gru": Case("y = GRU <hidden_size=256, linear_before_reset=1> (x0, w, u)", [real(100, 8, 80)],
                lambda t, x, w, u: t.gru(x, x.new_zeros(1, 8, 256), [w[0], u[0]], *ONE_LAYER),
                {"w": weight(1, 768, 80), "u": weight(1, 768, 256)}),
    "dft": Case("y = DFT(x0)", [real(1, 4000, 1)], lambda t, x: t.fft.fft(x[..., 0])),
    "stft": Case("y = STFT(x0, h, w)", [real(1, 48_000, 1)],
                 lambda t, x, _, w: t.stft(x[..., 0], 512, 160, window=w, center=False, return_complex=True),
                 {"h": np.array(160), "w": weight(512)}),
}
# fmt: on
