"""Write models at the corners of operators: scales that give fractional sizes, masks over NaN, sums that overflow.

Usage: python make_corners.py OUT_DIR

Each case is a folder in the ONNX backend-test layout. Expected outputs come from ONNX Runtime or from exact arithmetic.
"""

import itertools
import sys
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import oracles
from make_structures import floats
from make_variants import write_case, write_expected
from onnx import numpy_helper

TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
]
METHODS = {
    "floor": 'mode = "nearest", nearest_mode = "floor"',
    "ceil": 'mode = "nearest", nearest_mode = "ceil"',
    "round": 'mode = "nearest"',
    "linear": 'mode = "linear"',
    "cubic": 'mode = "cubic"',
}


def parse(text: str, opset: int = 19, **constants: Any) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]>{text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    return model


def write_resize(folder: Path, nodes: str, sizes: list[tuple[int, int]], opset: int = 19, **constants: Any) -> None:
    """A case for symbolic sizes, and one for the first of `sizes` as fixed ones."""
    for name, (height, width), runs in [("symbolic", ("h", "w"), sizes), ("fixed", sizes[0], sizes[:1])]:
        model = parse(
            f"g (float[1, 2, {height}, {width}] x) => (float[?, ?, ?, ?] y) {{ {nodes} }}", opset, **constants
        )
        write_case(folder.with_name(f"{folder.name}_{name}"), model, [{"x": floats(1, 2, *size)} for size in runs])


def write_resizes(root: Path) -> None:
    # The scales are exact in binary, so that ONNX Runtime's float arithmetic breaks no tie.
    near_one = np.float32([1, 1, 1.0625, 1.125])
    same_or_not = [(7, 6), (7, 12), (18, 4), (1, 1)]
    for (name, method), transformation in itertools.product(METHODS.items(), TRANSFORMATIONS):
        how = f'{method}, coordinate_transformation_mode = "{transformation}"'
        folder = f"resize_{name}_{transformation}"
        write_resize(root / f"{folder}_same", f"y = Resize <{how}> (x, , s)", same_or_not, s=near_one)
        some_axes = f"y = Resize <{how}, axes = [3, 2]> (x, , s)"
        write_resize(root / f"{folder}_halved", some_axes, [(7, 5), (4, 10)], s=np.float32([0.5, 0.5]))
        write_resize(root / f"{folder}_sized", f"y = Resize <{how}> (x, , , s)", [(5, 9), (10, 9)], s=[1, 2, 5, 9])

    for name in ("linear", "cubic"):
        corners = f'{METHODS[name]}, coordinate_transformation_mode = "align_corners"'
        uneven, odd = np.float32([1, 1, 1.7, 0.6]), [(5, 7), (3, 2), (9, 11)]
        write_resize(root / f"resize_{name}_uneven", f"y = Resize <{corners}> (x, , s)", odd, s=uneven)
        smoothed = f"y = Resize <{corners}, antialias = 1> (x, , s)"
        write_resize(root / f"resize_{name}_antialias", smoothed, [(5, 7), (9, 11)], s=np.float32([1, 1, 0.5, 0.5]))
        smoothed = f"y = Resize <{METHODS[name]}, antialias = 1> (x, , s)"
        write_resize(root / f"resize_{name}_antialias_same", smoothed, [(7, 12), (7, 6), (18, 4)], s=near_one)
        cropped = f'y = Resize <{METHODS[name]}, coordinate_transformation_mode = "tf_crop_and_resize"> (x, roi, s)'
        roi = np.float32([0, 0, 0.25, 0.125, 1, 1, 0.75, 0.875])
        write_resize(root / f"resize_{name}_cropped", cropped, odd, s=uneven, roi=roi)
        for how, policy in itertools.product((corners, METHODS[name]), ("not_larger", "not_smaller")):
            fitted = f'y = Resize <{how}, axes = [2, 3], keep_aspect_ratio_policy = "{policy}"> (x, , , s)'
            folder = f"resize_{name}_{policy}_{'corners' if how == corners else 'centres'}"
            write_resize(root / folder, fitted, [(4, 7), (9, 5), (6, 10)], s=[6, 10])

    # A scale known only at run time: the largest element, clipped to it.
    computed = "m = ReduceMax <keepdims = 0> (x) s = Min(limit, m) t = Max(s, limit)"
    for transformation in ("align_corners", "asymmetric"):
        nodes = f'{computed} y = Resize <mode = "linear", coordinate_transformation_mode = "{transformation}"> (x, , t)'
        write_resize(root / f"resize_computed_{transformation}", nodes, same_or_not, limit=near_one)
    for operator, opset in [("Upsample", 9), ("Resize", 10)]:
        for mode in ("nearest", "linear"):
            nodes = f'y = {operator} <mode = "{mode}"> (x, s)'
            write_resize(root / f"resize_{opset}_{mode}", nodes, same_or_not, opset, s=near_one)


def write_unpools(root: Path) -> None:
    for name, window, sizes in [
        ("line", "kernel_shape = [3], strides = [3]", [(7,), (11,)]),
        ("image", "kernel_shape = [2, 2], strides = [2, 2]", [(4, 6), (5, 7)]),
        ("padded", "kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]", [(6, 8), (5, 4)]),
        ("volume", "kernel_shape = [2, 2, 2], strides = [2, 2, 2]", [(3, 5, 4)]),
    ]:
        shape = ", ".join("ncdhw"[: 2 + len(sizes[0])])
        model = parse(
            f"""g (float[{shape}] x) => (float[{shape}] y) {{
                peaks, places = MaxPool <{window}> (x)
                size = Shape(x)
                y = MaxUnpool <{window}> (peaks, places, size)
            }}"""
        )
        write_case(root / f"unpool_{name}", model, [{"x": floats(2, 3, *size)} for size in sizes])


def attention_inputs(hides_whole_rows: bool) -> oracles.Feeds:
    """Scores too large to vanish beside -1e9, and hidden keys that are NaN, infinite and huge."""
    q, k, v = floats(3, 1, 2, 24, 16) * np.float32([8, 8, 1]).reshape(3, 1, 1, 1, 1)
    k[..., 20:, 0] = [np.nan, np.inf, 1e20, -1e20]
    hidden = np.broadcast_to(np.arange(24) >= 20, (1, 1, 24, 24)).copy()
    hidden[..., 5::6, :] |= hides_whole_rows
    return {"q": q, "k": k, "v": v, "hidden": hidden, "bias": floats(1, 2, 24, 24)}


ATTENTION = """g (float[1, 2, 24, 16] q, float[1, 2, 24, 16] k, float[1, 2, 24, 16] v, bool[1, 1, 24, 24] hidden,
    float[1, 2, 24, 24] bias) => (float[1, 2, 24, 16] y)"""
PAST = "all = Range(zero, length, one) row = Unsqueeze(all, last) past = LessOrEqual(all, row)"
MASKS = {
    "hiding": "logits = Where(hidden, fill, scores)",
    "keeping": "kept = Not(hidden) logits = Where(kept, scores, fill)",
    "masked_fill": """number = Cast <to = 7> (hidden) flag = Equal(number, one) size = Shape(scores)
        wide = Expand(flag, size) logits = Where(wide, fill, scores)""",
    "then_scaled": "masked = Where(hidden, fill, scores) logits = Mul(masked, half)",
    "after_a_bias": "biased = Add(scores, bias) logits = Where(hidden, fill, biased)",
    "before_a_bias": "masked = Where(hidden, fill, scores) logits = Add(masked, bias)",
    "after_causal": f"{PAST} causal = Where(past, scores, nothing) logits = Where(hidden, fill, causal)",
    "before_causal": f"{PAST} masked = Where(hidden, fill, scores) logits = Where(past, masked, nothing)",
    "and_causal": f"{PAST} kept = Not(hidden) both = And(past, kept) logits = Where(both, scores, fill)",
}


def attention_in_steps(mask: str, fill: float) -> onnx.ModelProto:
    return parse(
        f"""{ATTENTION} <int64 zero = {{0}}, int64 one = {{1}}, int64 length = {{24}}, int64[1] last = {{1}}> {{
            turned = Transpose <perm = [0, 1, 3, 2]> (k)
            scores = MatMul(q, turned)
            {mask}
            weights = Softmax(logits)
            y = MatMul(weights, v)
        }}""",
        fill=np.float32(fill),
        nothing=np.float32(-np.inf),
        half=np.float32(0.5),
    )


def write_masks(root: Path) -> None:
    fills = {"infinity": -np.inf, "lowest": np.finfo(np.float32).min, "billion": -1e9}
    for (name, mask), (size, fill) in itertools.product(MASKS.items(), fills.items()):
        write_case(root / f"mask_{name}_{size}", attention_in_steps(mask, fill), [attention_inputs(np.isfinite(fill))])

    feeds = attention_inputs(False)
    capped = "less = Div(scores, half) bent = Tanh(less) capped = Mul(bent, half) logits = Where(hidden, fill, capped)"
    for name, attributes, mask in [
        ("boolean", "", MASKS["hiding"]),
        ("causal", ", is_causal = 1", MASKS["and_causal"]),
        ("capped", ", softcap = 0.5", capped),
    ]:
        nodes = f"kept = Not(hidden) y = Attention <scale = 1.0{attributes}> (q, k, v, kept)"
        (want,) = oracles.run(attention_in_steps(mask, -np.inf), [feeds])
        write_expected(
            root / f"mask_operator_{name}", parse(f"{ATTENTION} {{ {nodes} }}", 23), [(feeds.values(), want)]
        )


def write_integer_reductions(root: Path) -> None:
    for name in ("int32", "uint32", "int64", "uint64"):
        low, high = int(np.iinfo(name).min), int(np.iinfo(name).max)
        rows = [[high] * 3, [low] * 3, [high, high - 1, 5], [low, low + 1, 5], [high, low, 0], [1, 2, 2]]
        if low < 0:
            rows += [[-1, -2, -2], [6, -1, -1], [-6, 1, 1], [high, high, -2]]
        means = [int(Fraction(sum(row), 3)) for row in rows]
        model = parse(f"g ({name}[n, m] x) => ({name}[n] y) {{ y = ReduceMean <keepdims = 0> (x, axes) }}", axes=[1])
        write_expected(root / f"mean_{name}", model, [([np.array(rows, name)], [np.array(means, name)])])

    x = np.int32([[3 << 28, 4 << 28, 0], [2**31 - 1] * 3])
    for operator, rows, want in [("ReduceL2", 1, 5 << 28), ("ReduceLogSum", 2, 22), ("ReduceLogSumExp", 1, 4 << 28)]:
        model = parse(f"g (int32[n, 3] x) => (int32 y) {{ y = {operator} <keepdims = 0> (x) }}")
        write_expected(root / f"{operator}_int32", model, [([x[:rows]], [np.int32(want)])])


def write_loops(root: Path) -> None:
    for counter, condition in itertools.product(("", "[1]"), repeat=2):
        row, flags = "1, 3" if counter else "3", "?, 1" if condition else "?"
        model = parse(
            f"""g (float[n, 3] x) => (float[?, {row}] rows, bool[{flags}] flags) {{
                trips = Shape <end = 1> (x)
                rows, flags = Loop (trips, yes) <body = step (int64{counter} i, bool{condition} going)
                    => (bool{condition} again, float[{row}] row, bool{condition} flag) {{
                    row = Gather(x, i)
                    again = Identity(going)
                    flag = Not(going)
                }}>
            }}""",
            yes=[True] if condition else True,
        )
        write_case(root / f"loop_ranks_{len(counter)}_{len(condition)}", model, [{"x": floats(n, 3)} for n in (4, 1)])

    model = parse(
        """g (float[3, 2] x) => (float[3, 1, 2] y) {
            none = SequenceEmpty()
            rows = Loop (trips, "", none) <body = step (int64[1] i, bool going, seq(float[1, 2]) s)
                => (bool again, seq(float[1, 2]) t) {
                again = Identity(going)
                row = Gather(x, i)
                t = SequenceInsert(s, row)
            }>
            y = ConcatFromSequence <axis = 0, new_axis = 1> (rows)
        }""",
        trips=3,
    )
    write_case(root / "loop_unrolled", model, [{"x": floats(3, 2)}])


def write_corners(root: Path) -> None:
    for write in (write_resizes, write_unpools, write_masks, write_integer_reductions, write_loops):
        write(root)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: make_corners.py OUT_DIR")
    write_corners(Path(sys.argv[1]))
