"""Write models with control flow, functions, sequences, unusual types and TensorRT's NMS plugins.

Usage: python make_structures.py OUT_DIR

Each case is a folder in the ONNX backend-test layout. Expected outputs come from ONNX Runtime, and for the plugins
from plain loops written here.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from make_variants import write_case, write_expected
from onnx import TensorProto, helper
from random_inputs import normal

HEADER = '<ir_version: 10, opset_import: ["" : 21, "local" : 1]>'
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


def floats(*shape: int) -> np.ndarray:
    return normal(shape, *shape)


# By name: the model in ONNX's text syntax, and the inputs of each run.
MODELS: dict[str, tuple[str, list[list[Any]]]] = {
    "nested_control_flow_reads_outer_values": (
        """
        g (float[n, 3] x, int64 trips, float[3] step) => (float[n, 3] y, float[?, n] sums)
            <float zero = {0}, int64[1] last = {1}, int64 two = {2}> {
            doubled = Add(step, step)
            y, sums = Loop (trips, "", x) <body = outer (int64 i, bool go, float[n, 3] state)
                => (bool again, float[n, 3] next, float[n] total) {
                again = Identity(go)
                total = ReduceSum <keepdims = 0> (state, last)
                all = ReduceSum <keepdims = 0> (total)
                positive = Greater(all, zero)
                next = If (positive) <
                    then_branch = down () => (float[n, 3] lowered) {
                        lowered = Loop (two, "", state) <body = inner (int64 j, bool on, float[n, 3] s)
                            => (bool more, float[n, 3] t) {
                            more = Identity(on)
                            t = Sub(s, doubled)
                        }>
                    },
                    else_branch = up () => (float[n, 3] raised) { raised = Max(state, x, step) }>
            }>
        }""",
        [[floats(2, 3), 5, abs(floats(3))], [floats(7, 3), 1, floats(3)]],
    ),
    "a_slice_of_one_stretches_over_its_own_axis": (
        """
        g (float[n, m, 3] x) => (float[n, m, 3] first, float[n, m, 3] last, float[n, m, 3] spread)
            <int64[1] zero = {0}, int64[1] one = {1}, int64[1] back = {-1}, int64[1] end = {9223372036854775807}> {
            head = Slice(x, zero, one, one)
            first = Sub(x, head)
            tail = Slice(x, back, end, one)
            last = Sub(tail, x)
            row = Slice(x, zero, one, zero)
            shape = Shape(x)
            spread = Expand(row, shape)
        }""",
        [[floats(2, 4, 3)], [floats(1, 1, 3)], [floats(3, 0, 3)]],
    ),
    "an_inner_slice_of_one_stretches_too": (
        """
        g (float[n] x) => (float[n] y, float[n] z)
            <int64[1] one = {1}, int64[1] two = {2}, int64[1] back_one = {-1}, int64[1] back_two = {-2}> {
            second = Slice(x, one, two)
            y = Sub(x, second)
            last_but_one = Slice(x, back_two, back_one)
            z = Sub(x, last_but_one)
        }""",
        [[floats(5)], [floats(2)]],
    ),
    "loop_grows_its_state": (
        """
        g (float[n, 2] x, int64 trips) => (float[?, 2] y, int64[2] shape) <int64[1] rows = {0}> {
            y = Loop (trips, "", x) <body = b (int64 i, bool go, float[?, 2] so_far)
                => (bool again, float[?, 2] longer) {
                again = Identity(go)
                row = ReduceSum(so_far, rows)
                longer = Concat <axis = 0> (so_far, row)
            }>
            shape = Shape(y)
        }""",
        [[floats(1, 2), 4], [floats(3, 2), 0], [floats(0, 2), 2]],
    ),
    "loop_slices_by_its_trip": (
        """
        g (float[n] x) => (float[n] prefix_maxima) <int64[1] zero = {0}, int64[1] one = {1}> {
            count = Size(x)
            prefix_maxima = Loop (count, "") <body = b (int64 i, bool go) => (bool again, float best) {
                again = Identity(go)
                end = Add(i, one)
                head = Slice(x, zero, end)
                best = ReduceMax <keepdims = 0> (head)
            }>
        }""",
        [[floats(6)], [floats(1)]],
    ),
    "branches_define_their_own_sizes": (
        """
        g (float[n] x, bool positives) => (float[?] y, int64 count) <float zero = {0}> {
            kept = If (positives) <
                then_branch = some () => (float[?] chosen) {
                    mask = Greater(x, zero)
                    chosen = Compress(x, mask)
                },
                else_branch = twice () => (float[?] both) { both = Concat <axis = 0> (x, x) }>
            y = Neg(kept)
            count = Size(kept)
        }""",
        [[floats(9), True], [floats(4), False], [-abs(floats(3)), True]],
    ),
    "branch_that_cannot_work_is_not_taken": (
        """
        g (float[2, 3] x, bool safe) => (float[?, ?] y) {
            y = If (safe) <
                then_branch = fine () => (float[?, ?] a) { a = Relu(x) },
                else_branch = broken () => (float[?, ?] b) {
                    shape = Shape(x)
                    larger = Add(shape, shape)
                    b = Reshape(x, larger)
                }>
        }""",
        [[floats(2, 3), True]],
    ),
    "scan_over_a_dynamic_axis": (
        """
        g (float[2] start, float[2, t] x, float[t] gains) => (float[2] end, float[2, t] trail) {
            end, trail = Scan <num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [1, 0],
                scan_output_axes = [-1], scan_output_directions = [1],
                body = b (float[2] state, float[2] column, float gain) => (float[2] next, float[2] record) {
                    scaled = Mul(state, gain)
                    next = Add(scaled, column)
                    record = Neg(next)
                }> (start, x, gains)
        }""",
        [[floats(2), floats(2, t), floats(t)] for t in (1, 19)],
    ),
    "functions_pass_attributes_on": (
        f"""
        g (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) {{
            y = local.Twice <slope = 0.5> (x)
            z = local.Twice (x)
        }}
        {FUNCTION} Twice <slope: float = 0.25> (x) => (y) {{
            z = local.Leak <amount: float = @slope> (x)
            y = local.Leak (z)
        }}
        {FUNCTION} Leak <amount> (x) => (y) {{ y = LeakyRelu <alpha: float = @amount> (x) }}""",
        [[floats(3, 4)]],
    ),
    "sequences_of_known_length": (
        """
        g (float[3, n] x, int64 which) => (float[?, n] stacked, float[n] chosen, int64 length)
            <int64 two = {2}, int64 first = {0}> {
            rows = SplitToSequence <keepdims = 0> (x)
            chosen = SequenceAt(rows, which)
            longer = Loop (two, "", rows) <body = b (int64 i, bool go, seq(float[n]) s)
                => (bool again, seq(float[n]) t) {
                again = Identity(go)
                old = SequenceAt(s, i)
                new = Mul(old, chosen)
                t = SequenceInsert(s, new)
            }>
            shorter = SequenceErase(longer, first)
            mapped = SequenceMap <body = m (float[n] a, float[n] b) => (float[n] c) { c = Sub(a, b) }> (shorter, chosen)
            stacked = ConcatFromSequence <axis = 0, new_axis = 1> (mapped)
            length = SequenceLength(mapped)
        }""",
        [[floats(3, 5), 1], [floats(3, 1), -1]],
    ),
    "wide_types_are_not_narrowed": (
        """
        g (int64[2] ids, double[2] x) => (int64[2] hashed, int64[1] largest, double[2] tiny)
            <int64 factor = {1000003}, int64 modulus = {2305843009213693951}, double one = {1}, double gain = {1e12}> {
            product = Mul(ids, factor)
            hashed = Mod(product, modulus)
            largest = ArgMax(ids)
            raised = Add(x, one)
            back = Sub(raised, one)
            tiny = Mul(back, gain)
        }""",
        [[[2**42 + 1, 2**42 + 2], [1e-12, -3e-12]]],
    ),
    "empty_batches_pass_through": (
        """
        g (float[n, 2, 4, 4] x, float[2, 2, 3, 3] w, float[8, 3] head) => (float[n, 3] y, float[3] total)
            <int64[2] flat = {-1, 8}, int64[1] rows = {0}> {
            filtered = Conv <pads = [1, 1, 1, 1]> (x, w)
            pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (filtered)
            features = Reshape(pooled, flat)
            logits = MatMul(features, head)
            y = Softmax(logits)
            total = ReduceSum <keepdims = 0> (y, rows)
        }""",
        [[floats(n, 2, 4, 4), floats(2, 2, 3, 3), floats(8, 3)] for n in (0, 2)],
    ),
}


def overlap(a: np.ndarray, b: np.ndarray, extra: float, shared_extra: float) -> float:
    shared = (np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]) + shared_extra).clip(0).prod()
    return float(shared / ((a[2:] - a[:2] + extra).prod() + (b[2:] - b[:2] + extra).prod() - shared))


def detect(boxes: np.ndarray, scores: np.ndarray, most: int, **rules: Any) -> list[np.ndarray]:
    """Boxes are [image, anchor, class, corners]. Gives counts, boxes, scores and classes."""
    counts = np.zeros((len(scores), 1), np.int32)
    found = np.zeros((len(scores), most, 6), np.float32)
    found[..., 5] = rules.get("no_class", 0)
    extra = rules.get("extra", 0)
    for image, table in enumerate(scores):
        kept: list[Any] = []
        for anchor, label in sorted(np.ndindex(table.shape), key=lambda at: -table[at]):
            box, score = boxes[image, anchor, label % boxes.shape[2]], table[anchor, label]
            if score < 0.4 or label == rules["background"] or (table[:, label] > score).sum() >= rules.get("top", 99):
                continue
            rivals = [np.array(row[:4]) for row in kept if rules.get("agnostic") or row[5] == label]
            if all(overlap(box, rival, extra, rules.get("shared_extra", extra)) <= 0.3 for rival in rivals):
                kept.append([*box, score, label])
        counts[image] = min(len(kept), most)
        found[image, : len(kept)] = np.reshape(kept[:most], (-1, 6))
    return [counts, found[..., :4], found[..., 4], found[..., 5]]


def write_plugin(folder: Path, op_type: str, runs: list[tuple[Any, Any]], **attributes: Any) -> None:
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, "anchors", *value.shape[2:]])
        for name, value in zip(("boxes", "scores", "priors"), runs[0][0], strict=False)
    ]
    outputs = ["count", "best_boxes", "best_scores", "classes"]
    node = helper.make_node(op_type, [value.name for value in inputs], outputs, domain="TRT", **attributes)
    graph = helper.make_graph([node], "detect", inputs, [onnx.ValueInfoProto(name=name) for name in outputs])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("TRT", 1)]
    write_expected(folder, helper.make_model(graph, opset_imports=opsets), runs)


def scenes(box_classes: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Corners and scores: a crowd, fewer candidates than outputs, and nothing above the threshold."""
    rng, made = np.random.default_rng(box_classes), []
    for images, anchors, best in ((2, 25, 1), (1, 2, 1), (1, 6, 0.3)):
        start = rng.uniform(-0.2, 0.6, (images, anchors, box_classes, 2))
        corners = np.concatenate([start, start + rng.uniform(0.3, 0.6, start.shape)], -1)
        made.append((corners.astype(np.float32), rng.uniform(0, best, (images, anchors, 3)).astype(np.float32)))
    return made


def write_efficient_nms(root: Path) -> None:
    shared = {"score_threshold": 0.4, "iou_threshold": 0.3, "max_output_boxes": 12, "plugin_version": "1"}

    def expected(corners: np.ndarray, scores: np.ndarray, **rules: Any) -> list[np.ndarray]:
        *others, classes = detect(corners, scores, 12, **rules)
        return [*others, classes.astype(np.int32)]

    runs = [([boxes, scores], expected(boxes, scores, background=1)) for boxes, scores in scenes(3)]
    write_plugin(root / "efficient_nms_corners", "EfficientNMS_TRT", runs, background_class=1, **shared)

    runs = []
    for boxes, scores in scenes(1):
        priors = 1 + abs(floats(1, boxes.shape[1], 4))
        centres, sizes = (boxes[:, :, 0, :2] + boxes[:, :, 0, 2:]) / 2, boxes[:, :, 0, 2:] - boxes[:, :, 0, :2]
        coded = np.concatenate([(centres - priors[..., :2]) / priors[..., 2:], np.log(sizes / priors[..., 2:])], -1)
        inputs = [coded, np.log(scores / (1 - scores)), priors]
        runs.append((inputs, expected(boxes, scores, background=-1, agnostic=True)))
    options = {"box_coding": 1, "score_activation": 1, "class_agnostic": 1}
    write_plugin(root / "efficient_nms_anchors", "EfficientNMS_TRT", runs, **options, **shared)


def write_batched_nms(root: Path) -> None:
    shared = {"numClasses": 3, "topK": 5, "keepTopK": 8, "scoreThreshold": 0.4, "iouThreshold": 0.3}
    runs = []
    for boxes, scores in scenes(1):
        counts, best, *others = detect(boxes, scores, 8, background=0, top=5, no_class=-1)
        runs.append(([boxes, scores], [counts, best.clip(0, 1), *others]))
    write_plugin(root / "batched_nms_normalized", "BatchedNMS_TRT", runs, backgroundLabelId=0, **shared)

    runs = [
        ([boxes * 8, scores], detect(boxes * 8, scores, 8, background=-1, top=5, no_class=-1, extra=1))
        for boxes, scores in scenes(3)
    ]
    options = {"shareLocation": 0, "backgroundLabelId": -1, "isNormalized": 0, "clipBoxes": 0}
    write_plugin(root / "batched_nms_pixels", "BatchedNMSDynamic_TRT", runs, **options, **shared)


def write_structures(root: Path) -> None:
    for name, (text, runs) in MODELS.items():
        model = onnx.parser.parse_model(HEADER + text)
        names = [value.name for value in model.graph.input]
        write_case(root / name, model, [dict(zip(names, map(np.asarray, run), strict=True)) for run in runs])
    write_efficient_nms(root)
    write_batched_nms(root)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: make_structures.py OUT_DIR")
    write_structures(Path(sys.argv[1]))
