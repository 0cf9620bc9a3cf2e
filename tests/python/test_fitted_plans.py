"""Runs that the built plan does not take, though the model does: other ranks, unequal sizes, optional inputs."""

import time

import numpy as np
import pytest
from python_support import build, refused

import ingot

SQUEEZE = "g (float[batch, 1, time] x) => (float[] y) { y = Squeeze(x) }"
DROP_BATCH = """g (float[batch, 2] x) => (float[] y) <int64[1] one = {1}, int64[1] first = {0}> {
    count = Shape <end = 1> (x)
    is_single = Equal(count, one)
    y = If (is_single) <then_branch = t () => (float[] a) { a = Squeeze(x, first) },
                        else_branch = e () => (float[] b) { b = Neg(x) }>
}"""
ADD = "g (float[n, 2] a, float[n, 2] b) => (float[?, 2] y) { y = Add(a, b) }"
MERGED = """g (float[1, frames] hidden, float[1, frames] past, bool cached) => (float[1, ?] y) {
    y = If (cached) <then_branch = t () => (float[] a) { a = Add(past, hidden) },
                     else_branch = e () => (float[] b) { b = Neg(hidden) }>
}"""
OPTIONAL = """g (float[n] x, optional(float[1]) gain) => (float[n] y) {
    is_given = OptionalHasElement(gain)
    y = If (is_given) <then_branch = t () => (float[] a) { factor = OptionalGetElement(gain)  a = Mul(x, factor) },
                       else_branch = e () => (float[] b) { b = Identity(x) }>
}"""
DEFAULT = "g (float[1] gain, float[n] x) => (float[n] y) <float[1] gain = {1}> { y = Mul(x, gain) }"


def values(*shape):
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)


def reloaded(graph, **options):
    return ingot.Engine.from_bytes(build(graph, **options).to_bytes())


def assert_same(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("shapes", [{}, {"x": ((1, 1, 1), (1, 1, 3), (4, 1, 7))}], ids=["any size", "tuned for one"])
def test_a_squeeze_without_axes_drops_each_size_of_one(shapes):
    engine = reloaded(SQUEEZE, shapes=shapes)
    for shape in [(2, 1, 3), (1, 1, 3), (1, 1, 7), (2, 1, 1), (1, 1, 1), (4, 1, 2), (1, 1, 3)]:
        assert engine.output_shapes({"x": shape}) == {"y": values(*shape).squeeze().shape}
        assert_same(engine.run({"x": values(*shape)})["y"], values(*shape).squeeze())


def test_an_outputs_rank_may_follow_a_branch_on_shapes():
    engine = reloaded(DROP_BATCH)
    for rows in (3, 1, 2, 0, 1):
        x = values(rows, 2)
        assert_same(engine.run({"x": x})["y"], x[0] if rows == 1 else -x)


def test_sizes_of_one_name_are_equal_only_where_the_work_needs_it():
    engine = reloaded(ADD)
    for rows in [(3, 3), (3, 1), (1, 4), (5, 1), (2, 2)]:
        a, b = (values(count, 2) for count in rows)
        assert_same(engine.run({"a": a, "b": b})["y"], a + b)
    with refused("invalid_argument", "which is 2 elsewhere"):
        engine.run({"a": values(2, 2), "b": values(3, 2)})


def test_a_stated_range_still_holds():
    engine = build(ADD, shapes={"a": ((2, 2), (2, 2), (4, 2))})
    assert_same(engine.run({"a": values(4, 2), "b": values(1, 2)})["y"], values(4, 2) + values(1, 2))
    for rows in (1, 5):
        with refused("invalid_argument", "outside the range 2 to 4"):
            engine.run({"a": values(rows, 2), "b": values(1, 2)})


def test_a_cache_may_be_empty_unless_the_branch_reads_it():
    engine, hidden = reloaded(MERGED), values(1, 3)
    assert_same(engine.run({"hidden": hidden, "past": values(1, 0), "cached": np.array(False)})["y"], -hidden)
    assert_same(engine.run({"hidden": hidden, "past": hidden, "cached": np.array(True)})["y"], 2 * hidden)
    with refused("invalid_argument", "broadcast"):
        engine.run({"hidden": hidden, "past": values(1, 0), "cached": np.array(True)})


@pytest.mark.parametrize("graph", [OPTIONAL, DEFAULT], ids=["optional type", "initializer"])
def test_an_optional_input_counts_only_while_it_is_given(graph):
    engine, x, gain = reloaded(graph), values(3), np.array([2], np.float32)
    assert [each.name for each in engine.inputs] == ["x"]
    for more, expected in [({}, x), ({"gain": gain}, 2 * x), ({"gain": 2 * gain}, 4 * x), ({}, x)]:
        assert_same(engine.run({"x": x} | more)["y"], expected)
    with refused("invalid_argument", 'input "gain"'):
        engine.run({"x": x, "gain": values(2)})

    context = engine.create_context()
    context.bind("x", x)
    for bound, expected in [(gain, 2 * x), (None, x), (gain, 2 * x)]:
        context.bind("gain", bound)
        context.enqueue()
        assert_same(context.output("y"), expected)
        assert_same(context.run({"x": x})["y"], x)


def test_a_model_may_need_its_optional_input():
    engine = reloaded("g (optional(float[2]) x) => (float[2] y) { given = OptionalGetElement(x)  y = Neg(given) }")
    assert_same(engine.run({"x": values(2)})["y"], -values(2))
    with pytest.raises(ingot.Error, match="the optional value is empty"):
        engine.run({})


@pytest.mark.parametrize(
    ("lengths", "at", "words"),
    [([1, 2], 0, "do not add up"), ([5, -1], 0, "negative length"), ([1, 3], 2, "position 2 lies outside")],
)
def test_a_sequence_is_checked_when_the_run_knows_it(lengths, at, words):
    engine = build("""g (float[n] x, int64[k] lengths, int64 at) => (float[?] y) {
        parts = SplitToSequence(x, lengths)
        y = SequenceAt(parts, at)
    }""")
    with refused("invalid_argument", words):
        engine.run({"x": values(4), "lengths": np.array(lengths), "at": np.array(at)})


def test_an_outputs_type_is_checked_on_every_run_of_an_engine_that_needs_its_optional_input():
    engine = build("g (optional(float[n]) x) => (float[n] y) { given = OptionalGetElement(x) y = Neg(given) }")
    assert engine.run({"x": values(2)})["y"].tolist() == [-1, -2]
    for _ in range(2):
        with refused("invalid_argument", "uint8"):
            engine.run({"x": values(2)}, {"y": np.zeros(2, np.uint8)})


def test_an_outputs_shape_is_checked_when_an_optional_input_is_given():
    engine = build("g (float[1] gain, float[n, m] x) => (float[n, m] y) <float[1] gain = {1}> { y = Mul(x, gain) }")
    inputs = {"x": values(2, 3), "gain": values(1)}
    with refused("invalid_argument", '"y"'):
        engine.run(inputs, {"y": np.zeros((3, 4), np.float32)})
    context = engine.create_context()
    for name, tensor in (inputs | {"y": np.zeros((3, 2), np.float32)}).items():
        context.bind(name, tensor)
    with refused("invalid_argument", '"y"'):
        context.enqueue()


def test_a_fitted_plan_may_depend_on_an_inputs_value():
    engine = build("""g (float[n, 3] x, bool flag) => (float[] y) {
        squeezed = Squeeze(x)
        y = If (flag) <then_branch = t () => (float[] a) { a = Neg(squeezed) },
                       else_branch = e () => (float[] b) { b = Abs(x) }>
    }""")
    assert engine.run({"x": values(1, 3), "flag": np.array(True)})["y"].tolist() == [-1, -2, -3]
    assert engine.run({"x": values(1, 3), "flag": np.array(False)})["y"].tolist() == [[1, 2, 3]]


def test_a_range_that_comes_from_a_shared_name_still_limits_the_size():
    engine = build(ADD, shapes={"a": ((1, 2), (2, 2), (4, 2))})
    assert engine.run({"a": values(1, 2), "b": values(4, 2)})["y"].shape == (4, 2)
    with refused("invalid_argument", "input"):
        engine.run({"a": values(1, 2), "b": values(9, 2)})


def test_an_instance_norm_does_not_broadcast_its_input():
    engine = build("g (float[1, k, 3] x, float[k] b) => (float[1, ?, 3] y) { y = InstanceNormalization(x, b, b) }")
    with refused("invalid_argument", "input"):
        engine.run({"x": values(1, 1, 3), "b": values(2)})


def test_a_squeeze_within_a_loop_drops_a_size_of_one():
    engine = reloaded("""g (float[batch, 2] x, int64 trips) => (float[] y) {
        y = Loop (trips, "") <body = b (int64 i, bool go) => (bool on, float[] s) { on = Identity(go)  s = Squeeze(x) }>
    }""")
    for rows in (3, 1, 2):
        x = values(rows, 2)
        assert_same(engine.run({"x": x, "trips": np.array(2)})["y"], np.stack([x.squeeze()] * 2))


def test_a_range_may_be_tuned_for_one_where_the_model_needs_the_axis():
    graph = "g (float[batch, 1, 2] x) => (float[] y) { rows = Squeeze(x)  y = Transpose <perm = [1, 0]> (rows) }"
    engine = reloaded(graph, shapes={"x": ((1, 1, 2), (1, 1, 2), (4, 1, 2))})
    assert_same(engine.run({"x": values(3, 1, 2)})["y"], values(3, 2).T)
    with refused("invalid_argument", "changes the rank"):
        engine.run({"x": values(1, 1, 2)})
    with refused("invalid_model", "Transpose"):
        build(graph, shapes={"x": (1, 1, 2)})


def test_a_position_is_checked_among_empty_tensors_too():
    engine = build(
        "g (float[n] x, int64 at) => (float[] y) { both = SequenceConstruct(x, x)  y = SequenceAt(both, at) }"
    )
    for size in (0, 2):
        assert_same(engine.run({"x": values(size), "at": np.array(-2)})["y"], values(size))
        with refused("invalid_argument", "position 2 lies outside"):
            engine.run({"x": values(size), "at": np.array(2)})


def test_appending_in_a_loop_does_not_copy_the_sequence_on_each_trip():
    graph = """g (float[n] x, int64 trips) => (float[] y) {
        none = SequenceEmpty()
        all = Loop (trips, "", none) <body = b (int64 i, bool go, seq(float[]) done) => (bool on, seq(float[]) more) {
            on = Identity(go)  more = SequenceInsert(done, x)
        }>
        y = ConcatFromSequence <axis = 0> (all)
    }"""
    context, x = build(graph).create_context(threads=1), values(1000)
    start = time.process_time()
    y = context.run({"x": x, "trips": np.array(5000)})["y"]
    assert time.process_time() - start < 2, "copies would move 100 GB"
    assert_same(y, np.tile(x, 5000))
