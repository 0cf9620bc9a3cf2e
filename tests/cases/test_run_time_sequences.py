"""Sequences, steps and ranks that only the run knows, against ONNX Runtime."""

import make_variants
import numpy as np
import onnx
import onnxruntime as ort
from test_cases import both_ways, faults

CONSTANTS = """<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}, int64[1] front = {0},
    int64[1] unit = {1}, int64[1] far = {9223372036854775807}, bool yes = {1}, float nothing = {0}>"""


def floats(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def ints(values):
    return np.array(values, np.int64)


def split_and_join(axis):
    """The last part is read and put in front too, so that a wrong layout cannot cancel out."""
    shapes = [[2, 3, 4], [3, 2, 2], [2, 2, 2]]
    runs = []
    for shape, lengths in zip(shapes, ([2, 0, 3], [1], [0, 1, 1, 4]), strict=True):
        shape[axis] = sum(lengths)
        runs.append([floats(*shape), ints(lengths)])
    return (
        "(float[a, b, c] x, int64[n] lengths) => (float[] y, float[] part, int64 count)",
        f"""parts = SplitToSequence <axis = {axis}> (x, lengths)
        part = SequenceAt(parts, last)
        count = SequenceLength(parts)
        more = SequenceInsert(parts, part, zero)
        y = ConcatFromSequence <axis = {axis}> (more)""",
        runs,
    )


def appending_loop(body, join):
    return (
        "(float[n, m] x) => (float[] y)",
        f"""shape = Shape(x)
        trips = Gather(shape, zero)
        none = SequenceEmpty()
        all = Loop (trips, yes, none) <body = b (int64 i, bool go, seq(float[]) done) => (bool on, seq(float[]) more) {{
            on = Identity(go)
            row = Gather(x, i)
            {body}
        }}>
        y = ConcatFromSequence <{join}> (all)""",
        [[floats(*shape)] for shape in [(4, 3), (1, 2), (5, 5)]],
    )


PREFIX = "at = Unsqueeze(i, front)  head = Slice(x, front, at, unit)  more = SequenceInsert(done, head)"
EVERY_OTHER = """odd = Mod(i, two)  is_even = Equal(odd, zero)
    more = If (is_even) <then_branch = t () => (seq(float[]) a) { a = SequenceInsert(done, row) },
                         else_branch = e () => (seq(float[]) b) { b = Identity(done) }>"""
INNER_LOOP = """longer = SequenceInsert(done, row)
    more = Loop (i, yes, longer) <body = c (int64 j, bool stay, seq(float[]) p) => (bool again, seq(float[]) q) {
        again = Identity(stay)  earlier = Gather(x, j)  q = SequenceInsert(p, earlier)
    }>"""
ROWS = [[floats(*shape)] for shape in [(5, 3), (1, 4), (4, 1)]]
BOUNDS = [(0, 9, 2), (-1, -9, -1), (5, 1, -3), (1, 5, -1), (4, 2, 1), (-20, 20, 7), (20, -20, -20)]

CASES = {
    **{f"split_{axis}": split_and_join(axis) for axis in (0, 1, -1)},
    "append_and_stack": appending_loop("more = SequenceInsert(done, row)", "axis = 1, new_axis = 1"),
    "prepend_and_join": appending_loop("more = SequenceInsert(done, row, zero)", "axis = 0"),
    "append_scalars": appending_loop(
        "top = ReduceMax <keepdims = 0> (row)  more = SequenceInsert(done, top)", "axis = 0, new_axis = 1"
    ),
    "append_growing_parts": appending_loop(PREFIX, "axis = 1"),
    "append_in_a_branch": appending_loop(EVERY_OTHER, "axis = 0, new_axis = 1"),
    "append_in_an_inner_loop": appending_loop(INNER_LOOP, "axis = 0"),
    "append_and_read": appending_loop(
        "longer = SequenceInsert(done, row)  first = SequenceAt(longer, zero)  more = SequenceInsert(longer, first)",
        "axis = 0",
    ),
    "append_or_start_again": appending_loop(
        EVERY_OTHER.replace("Identity(done)", "SequenceConstruct(row, row)"), "axis = 0"
    ),
    "append_to_a_start": (
        "(float[n, m] x, int64 trips) => (float[] y, float[] z)",
        """start = SequenceConstruct(x)
        rows = SplitToSequence(x)
        a, b = Loop (trips, yes, start, rows) <
            body = b (int64 i, bool go, seq(float[]) p, seq(float[]) q) => (bool on, seq(float[]) r, seq(float[]) s) {
                on = Identity(go)
                at = Unsqueeze(i, front)
                tail = Slice(x, at, far)
                r = SequenceInsert(p, tail)
                s = Identity(q)
            }>
        y = ConcatFromSequence <axis = 0> (a)
        z = ConcatFromSequence <axis = 1> (b)""",
        [[floats(3, 2), ints(trips)] for trips in (2, 0, 4)],
    ),
    "unbind": (
        "(float[n, m] x) => (float[] y)",
        "columns = SplitToSequence <axis = 1, keepdims = 0> (x, one)  y = SequenceAt(columns, last)",
        ROWS,
    ),
    "mean_of_an_empty_bag": (
        "(float[n, 3] x) => (float[] y)",
        "bag = Slice(x, unit, far)  y = ReduceMean(bag, front)",
        [[floats(rows, 3)] for rows in (4, 1)],
    ),
    "equal_parts": (
        "(float[n, m] x, int64[k] counts) => (float[] y)",
        """shape = Shape(counts)
        twos = ConstantOfShape <value = int64[1] {2}> (shape)
        parts = SplitToSequence <axis = 1> (x, twos)
        y = ConcatFromSequence <axis = 0> (parts)""",
        [[floats(3, 2 * count), ints([0] * count)] for count in (3, 1)],
    ),
    "bounds_of_unknown_length": (
        "(float[n, m] x, int64[k, 2] table) => (float[] y, float[] z)",
        """bounds = ReduceMax <keepdims = 0> (table, front)
        count = ReduceMin <keepdims = 0> (table)
        length = Unsqueeze(count, front)
        starts = Slice(bounds, front, length)
        ends = Add(starts, two)
        y = Slice(x, starts, ends)
        first = Slice(starts, front, unit)
        z = Slice(x, first, far)""",
        [[floats(5, 4), ints(table)] for table in ([[1, 2]], [[2, 3]])],
    ),
    "squeeze_of_a_count": (
        "(float[n, 2] x) => (float[] y)",
        """column = Gather <axis = 1> (x, zero)
        is_positive = Greater(column, nothing)
        found = NonZero(is_positive)
        rows = Squeeze(found)
        chosen = Gather(x, rows)
        total = ReduceSum(chosen, front)
        y = Flatten <axis = 0> (total)""",
        [[np.float32([[1, 2], [sign, 3], [-1, 4]])] for sign in (1, -1)],
    ),
    "chunks_mapped": (
        "(float[n, m] x) => (float[] y)",
        """parts = SplitToSequence(x, two)
        sums = SequenceMap (parts) <body = b (float[] part) => (float[] sum) { sum = ReduceSum(part, front) }>
        y = ConcatFromSequence <axis = 1> (sums)""",
        ROWS,
    ),
    "unstacked": (
        "(float[n, m] x) => (float[] y)",
        """columns = SplitToSequence <axis = 1, keepdims = 0> (x)
        end = SequenceAt(columns, last)
        more = SequenceInsert(columns, end, one)
        fewer = SequenceErase(more, zero)
        y = ConcatFromSequence <axis = 0, new_axis = 1> (fewer)""",
        ROWS,
    ),
    "positions_from_data": (
        "(float[n] x, float[m] z, int64 at) => (float[] y, float[] picked)",
        """three = SequenceConstruct(x, z, x)
        picked = SequenceAt(three, at)
        fewer = SequenceErase(three, at)
        y = ConcatFromSequence <axis = 0> (fewer)""",
        [[floats(3), floats(2), ints(at)] for at in (0, 1, -1, -2)],
    ),
    "step_from_a_shape": (
        "(float[n, m] x) => (float[] y)",
        "step = Shape <start = 1> (x)  y = Slice(x, front, far, front, step)",
        ROWS,
    ),
    "step_from_data": (
        "(float[n] x, int64[k, 3] table) => (float[] y)",
        """bounds = ReduceMax <keepdims = 0> (table, front)
        start, end, step = Split <num_outputs = 3> (bounds)
        y = Slice(x, start, end, front, step)""",
        [[floats(7), ints([bounds])] for bounds in BOUNDS],
    ),
    "carried_value_gains_an_axis": (
        "(float[n, m] x) => (float[] y, float[] steps)",
        """shape = Shape(x)
        trips = Gather(shape, zero)
        total, steps = Loop (trips, yes, nothing) <
            body = b (int64 i, bool go, float[] so_far) => (bool on, float[] next, float[] seen) {
                on = Identity(go)
                row = Gather(x, i)
                sum = Add(so_far, row)
                next = Tanh(sum)
                seen = Neg(next)
            }>
        y = Add(total, x)""",
        ROWS,
    ),
}
# Some of their shapes need another plan, which only an engine compiles.
FITTED_CASES = {
    "axis_from_a_shape": (
        "(float[n, m] x) => (float[] y)",
        "rows = Shape <end = 1> (x)  axes = Mod(rows, two)  y = ReduceSum(x, axes)",
        ROWS,
    ),
    "rank_from_a_shape": (
        "(float[n, m] x) => (float[] y)",
        "rows = Shape <end = 1> (x)  ones = ConstantOfShape <value = int64[1] {1}> (rows)  y = Expand(x, ones)",
        ROWS,
    ),
    "an_axis_on_each_trip": (
        "(float[n, m] x) => (float[] y)",
        """trips = Shape <end = 1> (x)
        y = Loop (trips, yes, x) <body = b (int64 i, bool go, float[] p) => (bool on, float[] q) {
            on = Identity(go)  q = Unsqueeze(p, front)
        }>""",
        ROWS,
    ),
    "an_empty_part_need_not_fit": (
        "(float[n, m] past, float[a, b] x) => (float[] y)",
        "y = Concat <axis = 0> (past, x)",
        [[floats(*shape), floats(2, 3)] for shape in [(1, 3), (0, 0), (0, 5)]],
    ),
}


def model_of(signature, nodes):
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> g {signature} {CONSTANTS} {{ {nodes} }}')


def write_cases(root, cases):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    for name, (signature, nodes, runs) in cases.items():
        model = model_of(signature, nodes)
        session = ort.InferenceSession(model.SerializeToString(), options)
        names = [value.name for value in model.graph.input]
        results = [(inputs, session.run(None, dict(zip(names, inputs, strict=True)))) for inputs in runs]
        make_variants.write_expected(root / name, model, results)


@both_ways
def test_results_are_onnx_runtimes(tmp_path, program):
    cases = CASES | (FITTED_CASES if program == "run_cases" else {})
    write_cases(tmp_path, cases)
    passed, failed = faults(program, tmp_path)
    assert failed == {}
    assert sorted(passed) == sorted(cases)
