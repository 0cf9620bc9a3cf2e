"""Write valid ONNX models of kinds that inference engines are known to get wrong.

Usage: python make_valid.py OUT_DIR

Each case is a folder in the ONNX backend-test layout, plus a case.json:

    about        what the case exercises
    precisions   the engine precisions it must pass in
    rtol, atol   fp32: |got - want| <= atol + rtol * |want| for every element
    fp16_rel_l2  fp16: norm(got - want) <= fp16_rel_l2 * norm(want) for every output

Shapes, element types and integer values must always match exactly. Expected
outputs come from ONNX Runtime on the CPU with graph optimizations off, and are
written only if the ONNX reference evaluator, or the case's NumPy oracle, agrees.
"""

import json
import sys
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from random_inputs import normal

INT64_MAX = np.iinfo(np.int64).max
INT64_MIN = np.iinfo(np.int64).min
MAX_CASE_BYTES = 40_000


@dataclass
class Case:
    about: str
    model: onnx.ModelProto
    data_sets: list[list[np.ndarray]]  # each in the order of the graph's inputs
    rtol: float = 1e-4
    atol: float = 1e-5
    fp16_rel_l2: float | None = None
    oracle: Callable | None = None  # replaces the reference evaluator
    side_files: dict[str, bytes] = field(default_factory=dict)


def f32(values):
    return np.asarray(values, np.float32)


def i64(values):
    return np.asarray(values, np.int64)


def finish(graph, opset):
    opsets = [helper.make_opsetid("", opset)]
    ir_version = helper.find_min_ir_version_for(opsets)
    return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def build(text, opset, **initializers):
    """Make a model from a graph in ONNX text syntax and its named initializers."""
    graph = onnx.parser.parse_graph(text)
    for name, value in initializers.items():
        graph.initializer.append(numpy_helper.from_array(value, name))
    return finish(graph, opset)


def layernorm_fp16_overflow(rng):
    model = build(
        """
        block (float[batch, seq, 32] x) => (float[batch, seq, 16] y) {
            hidden = Add(x, shift)
            mean = ReduceMean <axes = [-1]> (hidden)
            centred = Sub(hidden, mean)
            squared = Pow(centred, two)
            variance = ReduceMean <axes = [-1]> (squared)
            guarded = Add(variance, epsilon)
            deviation = Sqrt(guarded)
            unit = Div(centred, deviation)
            scaled = Mul(unit, gamma)
            normed = Add(scaled, beta)
            y = MatMul(normed, weight)
        }
        """,
        opset=13,
        shift=f32(np.arange(32) % 4),
        two=f32(2),
        epsilon=f32(1e-12),
        gamma=1 + normal(rng, 32, scale=0.1),
        beta=normal(rng, 32, scale=0.1),
        weight=normal(rng, 32, 16, scale=0.2),
    )

    def tokens(batch, seq):
        x = normal(rng, batch, seq, 32, scale=120)
        x[..., 5] += 2500  # an outlier channel: it fits in fp16, its square does not
        return f32(x.astype(np.float16))

    with_flat_token = tokens(3, 7)
    with_flat_token[1, 6] = -(np.arange(32) % 4)  # zero variance: only epsilon is left
    return Case(
        "A LayerNorm spelled out in primitive operators sees values whose squares "
        "overflow fp16, and a flat token whose epsilon underflows it.",
        model,
        [[tokens(1, 1)], [tokens(2, 16)], [with_flat_token]],
        fp16_rel_l2=5e-3,
    )


def attention_mask_lowest_float(rng):
    model = build(
        """
        attention (float[batch, seq, 16] x, int64[batch, seq] mask)
            => (float[batch, seq, 16] y) {
            q_flat = MatMul(x, wq)
            k_flat = MatMul(x, wk)
            v_flat = MatMul(x, wv)
            q_heads = Reshape(q_flat, split_heads)
            k_heads = Reshape(k_flat, split_heads)
            v_heads = Reshape(v_flat, split_heads)
            q = Transpose <perm = [0, 2, 1, 3]> (q_heads)
            k = Transpose <perm = [0, 2, 3, 1]> (k_heads)
            v = Transpose <perm = [0, 2, 1, 3]> (v_heads)
            products = MatMul(q, k)
            scores = Mul(products, scale)
            mask_4d = Unsqueeze(mask, new_axes)
            keep = Cast <to = 1> (mask_4d)
            drop = Sub(one, keep)
            bias = Mul(drop, lowest)
            masked = Add(scores, bias)
            weights = Softmax <axis = -1> (masked)
            mixed = MatMul(weights, v)
            by_token = Transpose <perm = [0, 2, 1, 3]> (mixed)
            y = Reshape(by_token, merge_heads)
        }
        """,
        opset=17,
        wq=normal(rng, 16, 16, scale=0.3),
        wk=normal(rng, 16, 16, scale=0.3),
        wv=normal(rng, 16, 16, scale=0.3),
        split_heads=i64([0, 0, 2, 8]),
        merge_heads=i64([0, -1, 16]),
        new_axes=i64([1, 2]),
        scale=f32(8**-0.5),
        one=f32(1),
        lowest=f32(np.finfo(np.float32).min),
    )

    def padded(seq, lengths):
        mask = np.arange(seq) < i64(lengths)[:, None]
        return [normal(rng, len(lengths), seq, 16), i64(mask)]

    return Case(
        "Attention adds (1 - mask) * the lowest float32, which is 0 * -inf in fp16; "
        "the last data set has a wholly masked row, which must attend uniformly.",
        model,
        [padded(5, [5]), padded(13, [13, 4, 1]), padded(8, [6, 0])],
        fp16_rel_l2=1e-2,
    )


def slice_int64_sentinels(rng):
    model = build(
        """
        slices (float[rows, cols] x) => (
            float[?, ?] tail, float[?, ?] flipped, float[?, ?] thinned, float[?, ?] nothing
        ) {
            tail = Slice(x, one, int64_max, last_axis)
            flipped = Slice(x, both_last, both_int64_min, both_axes, both_backward)
            thinned = Slice(x, int64_max, minus_int64_max, last_axis, minus_three)
            nothing = Slice(x, minus_one, past_int32, last_axis, minus_one)
        }
        """,
        opset=13,
        one=i64([1]),
        minus_one=i64([-1]),
        minus_three=i64([-3]),
        last_axis=i64([-1]),
        int64_max=i64([INT64_MAX]),
        minus_int64_max=i64([-INT64_MAX]),
        past_int32=i64([2**32]),
        both_axes=i64([0, 1]),
        both_last=i64([-1, -1]),
        both_backward=i64([-1, -1]),
        both_int64_min=i64([INT64_MIN, INT64_MIN]),
    )
    return Case(
        "Slice bounds far outside int32, with forward and backward steps, must be "
        "clamped to dynamic dimensions and not truncated.",
        model,
        [[normal(rng, *shape)] for shape in [(3, 10), (1, 1), (6, 17)]],
        rtol=0,
        atol=0,
    )


def uint8_image_input(rng):
    model = build(
        """
        stem (uint8[batch, height, width, 3] image)
            => (float[batch, 4, ?, ?] features, uint8[batch, height, width, 3] swapped) {
            swapped = Gather <axis = 3> (image, bgr_to_rgb)
            planar = Transpose <perm = [0, 3, 1, 2]> (swapped)
            pixels = Cast <to = 1> (planar)
            centred = Sub(pixels, mean)
            unit = Div(centred, deviation)
            filtered = Conv <strides = [2, 2], pads = [0, 0, 1, 1]> (unit, weight, bias)
            features = Relu(filtered)
        }
        """,
        opset=11,
        bgr_to_rgb=i64([2, 1, 0]),
        mean=f32([120, 115, 105]).reshape(3, 1, 1),
        deviation=f32([60, 55, 58]).reshape(3, 1, 1),
        weight=normal(rng, 4, 3, 3, 3, scale=0.2),
        bias=normal(rng, 4, scale=0.1),
    )

    def image(*shape):
        pixels = rng.randint(0, 256, (*shape, 3)).astype(np.uint8)
        pixels[0, 0, 0] = [0, 128, 255]
        return [pixels]

    return Case(
        "A uint8 channels-last image is reordered while still uint8, then normalized "
        "and fed to a Conv padded only at the bottom and right.",
        model,
        [image(1, 16, 16), image(3, 9, 14)],
        fp16_rel_l2=5e-3,
    )


def resize_coordinate_modes(rng):
    model = build(
        """
        resizes (float[1, 2, height, width] x) => (
            float[1, 2, 7, 9] half_pixel, float[1, 2, 7, 9] corners,
            float[1, 2, 7, 9] asymmetric, float[1, 2, 1, 3] single_row,
            float[1, 2, ?, ?] fractional, float[1, 2, ?, ?] ties_down, float[1, 2, ?, ?] ties_up
        ) {
            half_pixel = Resize <mode = "linear"> (x, "", "", size)
            corners = Resize <mode = "linear",
                coordinate_transformation_mode = "align_corners"> (x, "", "", size)
            asymmetric = Resize <mode = "linear",
                coordinate_transformation_mode = "asymmetric"> (x, "", "", size)
            single_row = Resize <mode = "linear",
                coordinate_transformation_mode = "pytorch_half_pixel"> (x, "", "", row_size)
            fractional = Resize <mode = "linear"> (x, "", uneven_scales)
            ties_down = Resize <mode = "nearest", nearest_mode = "round_prefer_floor",
                coordinate_transformation_mode = "asymmetric"> (x, "", double)
            ties_up = Resize <mode = "nearest", nearest_mode = "round_prefer_ceil",
                coordinate_transformation_mode = "asymmetric"> (x, "", double)
        }
        """,
        opset=13,
        size=i64([1, 2, 7, 9]),
        row_size=i64([1, 2, 1, 3]),
        uneven_scales=f32([1, 1, 1.5, 0.75]),
        double=f32([1, 1, 2, 2]),
    )

    def linear(x, sizes, position):
        for axis, size in zip((2, 3), sizes, strict=False):
            length = x.shape[axis]
            where = position(np.arange(size), length, size, axis)
            weights = [np.interp(where, np.arange(length), row) for row in np.eye(length)]
            x = np.moveaxis(np.tensordot(x, np.array(weights), (axis, 0)), -1, axis)
        return x

    def doubled(x, tie):
        for axis in (2, 3):
            x = x.take((np.arange(2 * x.shape[axis]) + tie) // 2, axis, mode="clip")
        return x

    def oracle(x):
        scales = {2: 1.5, 3: 0.75}
        scaled = [int(x.shape[axis] * scale) for axis, scale in scales.items()]
        return [
            linear(x, (7, 9), lambda i, n, m, _: (i + 0.5) * n / m - 0.5),
            linear(x, (7, 9), lambda i, n, m, _: i * (n - 1) / (m - 1)),
            linear(x, (7, 9), lambda i, n, m, _: i * n / m),
            linear(x, (1, 3), lambda i, n, m, _: (i + 0.5) * n / m - 0.5 if m > 1 else i),
            linear(x, scaled, lambda i, n, m, axis: (i + 0.5) / scales[axis] - 0.5),
            doubled(x, tie=0),
            doubled(x, tie=1),
        ]

    return Case(
        "One image is resized under four coordinate modes, by scales that do not give "
        "a whole size, and with both nearest-neighbour tie rules.",
        model,
        [[normal(rng, 1, 2, *size)] for size in [(4, 5), (11, 13), (1, 6)]],
        fp16_rel_l2=5e-3,
        oracle=oracle,
    )


def pool_ceil_mode(rng):
    model = build(
        """
        pools (float[1, 2, height, width] x) => (
            float[1, 2, ?, ?] largest, float[1, 2, ?, ?] mean_inside,
            float[1, 2, ?, ?] mean_with_pads, float[1, 2, ?, ?] short_window
        ) {
            largest = MaxPool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1> (x)
            mean_inside = AveragePool <kernel_shape = [3, 3], strides = [2, 2],
                pads = [1, 1, 1, 1], ceil_mode = 1, count_include_pad = 0> (x)
            mean_with_pads = AveragePool <kernel_shape = [3, 3], strides = [2, 2],
                pads = [1, 1, 1, 1], ceil_mode = 1, count_include_pad = 1> (x)
            short_window = MaxPool <kernel_shape = [2, 2], strides = [2, 2],
                pads = [1, 1, 1, 1], ceil_mode = 1> (x)
        }
        """,
        opset=22,
    )

    def pool(x, reduce, kernel, pad, count_pads=False):
        for axis in (2, 3):
            length = x.shape[axis]
            count = -(-(length + 2 * pad - kernel) // 2) + 1
            windows = []
            for start in range(-pad, min(2 * count - pad, length), 2):
                inside = x.take(range(max(start, 0), min(start + kernel, length)), axis)
                share = inside.shape[axis] / (min(start + kernel, length + pad) - start)
                windows.append(reduce(inside, axis) * (share if count_pads else 1))
            x = np.stack(windows, axis)
        return x

    return Case(
        "With ceil_mode the last pooling window overhangs the padding: the overhang is "
        "never counted, and a window that would start in the padding is dropped.",
        model,
        [[normal(rng, 1, 2, *size) - 2] for size in [(6, 6), (7, 10), (5, 3)]],
        fp16_rel_l2=5e-3,
        oracle=lambda x: [
            pool(x, np.max, kernel=3, pad=0),
            pool(x, np.mean, kernel=3, pad=1),
            pool(x, np.mean, kernel=3, pad=1, count_pads=True),
            pool(x, np.max, kernel=2, pad=1),
        ],
    )


def if_branch_shapes(rng):
    model = build(
        """
        branches (float[batch, channels, 4] x, bool wide)
            => (float[batch, channels, ?] head, int64[?] squeezed_shape, float[?] flat) {
            head = If (wide) <
                then_branch = wide_head () => (float[batch, channels, 6] six) {
                    six = MatMul(x, to_six)
                },
                else_branch = narrow_head () => (float[batch, channels, 1] single) {
                    single = MatMul(x, to_one)
                }
            >
            shape = Shape(x)
            channel_count = Gather(shape, one)
            is_single = Equal(channel_count, one)
            squeezed = If (is_single) <
                then_branch = drop_axis () => (float[?, 4] rank_two) {
                    rank_two = Squeeze(x, channel_axis)
                },
                else_branch = keep_axis () => (float[?, ?, 4] rank_three) {
                    rank_three = Identity(x)
                }
            >
            squeezed_shape = Shape(squeezed)
            shares = Softmax <axis = 1> (squeezed)
            flat = Reshape(shares, everything)
        }
        """,
        opset=16,
        to_six=normal(rng, 4, 6),
        to_one=normal(rng, 4, 1),
        one=i64(1),
        channel_axis=i64([1]),
        everything=i64([-1]),
    )
    runs = [(2, 1, True), (2, 1, False), (1, 3, False), (3, 2, True)]
    return Case(
        "One If returns different widths depending on a scalar input, and another "
        "returns different ranks depending on a dynamic dimension.",
        model,
        [[normal(rng, batch, n, 4), np.array(wide)] for batch, n, wide in runs],
    )


def nms_no_detections(rng):
    model = build(
        """
        detect (float[1, anchors, 4] boxes, float[1, 2, anchors] scores) => (
            float[found, 4] kept, int64[found] labels, int64 count, float extent
        ) {
            selected = NonMaxSuppression(boxes, scores, per_class, max_overlap, min_score)
            labels = Gather <axis = 1> (selected, label_column)
            chosen = Gather <axis = 1> (selected, box_column)
            all_boxes = Squeeze(boxes, batch_axis)
            kept = Gather(all_boxes, chosen)
            count = Size(labels)
            largest = ReduceMax <keepdims = 0> (kept)
            extent = Max(largest, when_none)
        }
        """,
        opset=18,
        per_class=i64([INT64_MAX]),
        max_overlap=f32([0.4]),
        min_score=f32([0.5]),
        label_column=i64(1),
        box_column=i64(2),
        batch_axis=i64([0]),
        when_none=f32(-1),
    )

    def scene(anchors, best_score):
        corner = rng.uniform(0, 20, (1, anchors, 2))
        boxes = np.concatenate([corner, corner + rng.uniform(15, 30, corner.shape)], -1)
        scores = rng.permutation(np.linspace(0.01, best_score, 2 * anchors))
        return [f32(boxes), f32(scores.reshape(1, 2, anchors))]

    def overlap(a, b):
        shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])).clip(0).prod()
        return shared / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - shared)

    def oracle(boxes, scores):
        kept, labels = [], []
        for label, row in enumerate(scores[0]):
            winners = []
            for box in boxes[0, np.argsort(-row)[: (row > 0.5).sum()]]:
                if all(overlap(box, winner) <= 0.4 for winner in winners):
                    winners.append(box)
            kept += winners
            labels += [label] * len(winners)
        kept = f32(kept).reshape(-1, 4)
        return [kept, i64(labels), i64(len(labels)), kept.max(initial=-1)]

    return Case(
        "NonMaxSuppression keeps many boxes, then none, then one, and the possibly "
        "empty result is gathered, counted and reduced.",
        model,
        [scene(40, 0.99), scene(40, 0.3), scene(5, 0.52), scene(1, 0.1)],
        rtol=0,
        atol=0,
        oracle=oracle,
    )


def topk_large_k(rng):
    model = build(
        """
        proposals (float[1, 4200] scores) => (int32[1, 4000] order, float[1, 40] sampled) {
            values, indices = TopK(scores, k)
            order = Cast <to = 6> (indices)
            sampled = Slice(values, start, k, axis, step)
        }
        """,
        opset=17,
        k=i64([4000]),
        start=i64([99]),
        axis=i64([1]),
        step=i64([100]),
    )
    return Case(
        "TopK selects 4000 of 4200 scores with many ties, which must come out lowest index first.",
        model,
        [[f32(rng.randint(-700, 700, (1, 4200)) / 8)]],
        rtol=0,
        atol=0,
    )


def scatternd_interleave(rng):
    def positions(channels):
        grid = np.meshgrid([0], channels, range(3), range(5), indexing="ij")
        return i64(np.stack(grid, -1))

    model = build(
        """
        interleave (float[1, 3, 3, 5] even, float[1, 3, 3, 5] odd)
            => (float[1, 7, 3, 5] woven, float[1, 7, 3, 5] change, float[1, 7, 3, 5] half_done) {
            half_done = ScatterND(canvas, even_elements, even)
            odd_planes = Squeeze(odd, batch_axis)
            woven = ScatterND(half_done, odd_channels, odd_planes)
            change = Sub(woven, canvas)
        }
        """,
        opset=13,
        canvas=normal(rng, 1, 7, 3, 5),
        even_elements=positions([0, 2, 4]),
        odd_channels=i64([[0, 1], [0, -4], [-1, 5]]),
        batch_axis=i64([0]),
    )
    return Case(
        "Two ScatterND nodes fill alternate channels of a constant, by element and by "
        "plane with negative indices, while both of their sources are still needed.",
        model,
        [[normal(rng, 1, 3, 3, 5), normal(rng, 1, 3, 3, 5)] for _ in range(2)],
        rtol=1e-6,
        atol=1e-6,
    )


def outputs_without_compute(rng):
    model = build(
        """
        plumbing (float[batch, 3] x, float[2] unused, float gain) => (
            float[batch, 3] x, float[3] anchors, int64 version,
            float[batch, 3] first, float[batch, 3] second, float[batch, 6] twice
        ) {
            version = Constant <value = int64 {7}> ()
            squared = Mul(x, x)
            scaled = Mul(squared, gain)
            moved = Add(scaled, anchors)
            first = Identity(moved)
            second = Identity(moved)
            twice = Concat <axis = 1> (first, first)
        }
        """,
        opset=17,
        anchors=f32([0.5, 1.25, 3]),
    )
    return Case(
        "The outputs include an input, an initializer, a scalar Constant and two names "
        "for one tensor, and one input is never read.",
        model,
        [[normal(rng, n, 3), normal(rng, 2), f32(gain)] for n, gain in [(1, 2), (5, -0.5)]],
        fp16_rel_l2=5e-3,
    )


def awkward_tensor_names(rng):
    def matrix(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch size", 4])

    inputs = ["serving/input:0", "serving_input_0", "onnx::Add_1"]
    outputs = ["Score", "score", "größe, 出力 (α=1)", "head\\left 100%"]
    weight = 'layer "one".weight'
    nodes = [
        helper.make_node("Sub", inputs[:2], ["0"], name="/stem/Sub"),
        helper.make_node("MatMul", ["0", weight], ["float"], name="it's a MatMul"),
        helper.make_node("Add", ["float", inputs[2]], ["a.b"], name="0"),
        helper.make_node("Tanh", ["a.b"], ["a/b"]),
        helper.make_node("Neg", ["a.b"], ["a_b"]),
        helper.make_node("Mul", ["a/b", "a_b"], [outputs[0]], name="Score"),
        helper.make_node("Sub", ["a/b", "a_b"], [outputs[1]]),
        helper.make_node("Relu", ["a.b"], [outputs[2]], name="活性化"),
        helper.make_node("Add", ["0", "a/b"], [outputs[3]]),
    ]
    graph = helper.make_graph(
        nodes,
        "my model (v2)",
        [matrix(name) for name in inputs],
        [matrix(name) for name in outputs],
        [numpy_helper.from_array(normal(rng, 4, 4, scale=0.5), weight)],
    )
    return Case(
        "Names hold colons, slashes, quotes, commas, spaces and non-ASCII letters, and "
        "several collide once punctuation or letter case is normalized.",
        finish(graph, opset=17),
        [[normal(rng, batch, 4) for _ in inputs] for batch in (1, 6)],
        fp16_rel_l2=5e-3,
    )


def loop_data_dependent_exit(rng):
    model = build(
        """
        grow (float[3] start, float limit) => (float[3] end, int64 steps, float[?, 3] trail) {
            first_total = ReduceSum <keepdims = 0> (start)
            enter = Less(first_total, limit)
            end, steps, trail = Loop ("", enter, start, zero) <
                body = step (int64 index, bool going, float[3] state, int64 taken)
                    => (bool again, float[3] grown, int64 now_taken, float[3] record) {
                    grown = Mul(state, growth)
                    now_taken = Add(taken, one)
                    position = Cast <to = 1> (index)
                    record = Add(grown, position)
                    total = ReduceSum <keepdims = 0> (grown)
                    again = Less(total, limit)
                }
            >
        }
        """,
        opset=16,
        growth=f32([1.5, 1.25, 2]),
        zero=i64(0),
        one=i64(1),
    )

    def oracle(state, limit):
        trail = []
        while state.sum() < limit:
            state = state * f32([1.5, 1.25, 2])
            trail.append(state + len(trail))
        return [state, i64(len(trail)), f32(trail).reshape(-1, 3)]

    return Case(
        "A Loop with no trip count stops on a computed condition after many, one or "
        "zero iterations, and stacks one scan output for each.",
        model,
        [[f32(rng.uniform(1, 1.1, 3)), f32(limit)] for limit in (800, 4, 1, 30)],
        oracle=oracle,
    )


def external_data_files(rng):
    weights = {
        "w1": normal(rng, 8, 12, scale=0.4),
        "b1": normal(rng, 12),
        "w2": normal(rng, 6, 12, scale=0.4),
        "b2": normal(rng, 6),
    }
    model = build(
        """
        mlp (float[batch, 8] x) => (float[batch, 6] y) {
            hidden = Gemm(x, w1, b1)
            active = Relu(hidden)
            y = Gemm <transB = 1> (active, w2, b2)
        }
        """,
        opset=17,
        **weights,
    )
    files = {"model.onnx.data": b"", "fc1.weight": weights["w1"].tobytes()}
    places = {"w1": {"location": "fc1.weight"}}
    for name, gap in [("w2", 0), ("b2", 64), ("b1", 2)]:
        offset = len(files["model.onnx.data"]) + gap
        files["model.onnx.data"] += bytes(gap) + weights[name].tobytes()
        places[name] = {
            "location": "model.onnx.data",
            "offset": offset,
            "length": weights[name].nbytes,
        }
    for tensor in model.graph.initializer:
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in places[tensor.name].items():
            tensor.external_data.add(key=key, value=str(value))
    return Case(
        "Weights live in two files beside the model, one named with no offset or "
        "length and one packed out of order with gaps and an unaligned offset.",
        model,
        [[normal(rng, batch, 8)] for batch in (1, 7)],
        fp16_rel_l2=5e-3,
        side_files=files,
    )


CASES = [
    layernorm_fp16_overflow,
    attention_mask_lowest_float,
    slice_int64_sentinels,
    uint8_image_input,
    resize_coordinate_modes,
    pool_ceil_mode,
    if_branch_shapes,
    nms_no_detections,
    topk_large_k,
    scatternd_interleave,
    outputs_without_compute,
    awkward_tensor_names,
    loop_data_dependent_exit,
    external_data_files,
]


def open_session(model_path):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return ort.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])


def require_agreement(label, case, expected, second_opinion):
    for index, (want, other) in enumerate(zip(expected, second_opinion, strict=True)):
        where = f"{label}, output {index}"
        if want.shape != np.shape(other):
            raise ValueError(f"{where}: shapes {want.shape} and {np.shape(other)} differ")
        if want.dtype.kind == "f":
            np.testing.assert_allclose(other, want, case.rtol, case.atol, equal_nan=False, err_msg=where)
        else:
            np.testing.assert_array_equal(other, want, err_msg=where)


def write_tensors(folder, kind, values, arrays):
    for index, (value, array) in enumerate(zip(values, arrays, strict=True)):
        tensor = numpy_helper.from_array(array, value.name)
        (folder / f"{kind}_{index}.pb").write_bytes(tensor.SerializeToString())


def write_case(folder, case):
    folder.mkdir(parents=True, exist_ok=True)
    model_path = folder / "model.onnx"
    model_path.write_bytes(case.model.SerializeToString(deterministic=True))
    for name, content in case.side_files.items():
        (folder / name).write_bytes(content)
    onnx.checker.check_model(model_path, full_check=True)

    graph = case.model.graph
    session = open_session(model_path)
    for number, inputs in enumerate(case.data_sets):
        feeds = {value.name: array for value, array in zip(graph.input, inputs, strict=True)}
        expected = session.run(None, feeds)
        if case.oracle:
            second_opinion = case.oracle(*inputs)
        else:
            second_opinion = ReferenceEvaluator(onnx.load(model_path)).run(None, feeds)
        require_agreement(f"{folder.name}, data set {number}", case, expected, second_opinion)
        data_folder = folder / f"test_data_set_{number}"
        data_folder.mkdir(exist_ok=True)
        write_tensors(data_folder, "input", graph.input, inputs)
        write_tensors(data_folder, "output", graph.output, expected)

    settings = {"about": case.about, "precisions": ["fp32"], "rtol": case.rtol, "atol": case.atol}
    if case.fp16_rel_l2 is not None:
        settings["precisions"].append("fp16")
        settings["fp16_rel_l2"] = case.fp16_rel_l2
    (folder / "case.json").write_text(json.dumps(settings, indent=2) + "\n")

    size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    if size >= MAX_CASE_BYTES:
        raise ValueError(f"{folder.name} takes {size} bytes")
    print(f"{folder.name}: {len(case.data_sets)} data sets, {size} bytes")


def main():
    if len(sys.argv) != 2:
        sys.exit("usage: make_valid.py OUT_DIR")
    for make in CASES:
        rng = np.random.RandomState(zlib.crc32(make.__name__.encode()))
        write_case(Path(sys.argv[1]) / make.__name__, make(rng))


if __name__ == "__main__":
    main()
