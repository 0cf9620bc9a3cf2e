"""Tensors in and out, and contexts."""

import gc
import tracemalloc
import weakref

import ml_dtypes
import numpy as np
import pytest
from python_support import DENSE, LOOKUP, NONZERO, Foreign, X, Y, build, refused

import ingot

TYPES = "float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 bool".split()


@pytest.mark.parametrize("dtype", [*TYPES, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn])
def test_every_type_passes_through_numpy_and_dlpack(dtype):
    network = ingot.Network(21)
    network.add_input("x", dtype, [2, None])
    network.add_node("Transpose", "x", "y")
    network.mark_output("y")
    engine = build(network)
    x = np.array([[0, 1, 2], [3, 0, 5]]).astype(dtype)
    for given in x, Foreign(ingot.Tensor(x.ctypes.data, x.dtype, x.shape, owner=x)):
        y = engine.run({"x": given})["y"]
        assert y.dtype == x.dtype
        assert y.tolist() == x.T.tolist()


@pytest.mark.parametrize("wrap", [lambda array: array, Foreign])
def test_bound_tensors_are_used_in_place(dense, wrap):
    x, y = np.zeros((2, 2), np.float32), np.full((4, 3), -1, np.float32)
    context = dense.create_context(threads=1)
    context.bind("x", wrap(x))
    context.bind("y", wrap(y))
    x[:] = X
    context.enqueue()
    result = np.from_dlpack(context.output("y"))
    assert y.tolist() == [*Y, [-1] * 3, [-1] * 3]
    assert result.shape == (2, 3)
    assert np.shares_memory(result, y)


def test_a_run_makes_no_copy():
    engine = build("g (float[n] x) => (float[n] y) { y = Neg(x) }", device="cpu")
    x = np.ones(1 << 20, np.float32)
    x.flags.writeable = False
    context = engine.create_context()
    tracemalloc.start()
    try:
        assert context.run({"x": x})["y"][-1] == -1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert x.nbytes <= peak < 1.5 * x.nbytes
    assert context.memory_bytes < x.nbytes


def test_results_go_to_the_tensors_given_and_are_otherwise_the_callers(dense):
    y = np.zeros((2, 3), np.float32)
    assert dense.run({"x": X}, {"y": y})["y"] is y
    first = dense.run({"x": X})["y"]
    dense.run({"x": X * 0})
    assert y.tolist() == first.tolist() == Y


def test_a_run_copies_what_is_not_dense_and_bind_refuses_it(dense):
    strided = np.asfortranarray(X)
    for given in strided, Foreign(strided):
        assert dense.run({"x": given})["y"].tolist() == Y
        with refused("invalid_argument", 'tensor "x".*contiguous'):
            dense.create_context().bind("x", given)


def test_sizes_that_depend_on_data_and_empty_tensors(dense):
    engine = build(NONZERO)
    context = engine.create_context()
    context.bind("x", np.array([0, 4, 0, 7], np.float32))
    context.enqueue()
    kept = context.output("y")
    assert context.run({"x": np.ones(5000, np.float32)})["y"].shape == (1, 5000)
    assert kept.tolist() == [[1, 3]]
    assert engine.run({"x": np.zeros(3, np.float32)})["y"].shape == (1, 0)
    assert dense.run({"x": X[:0]})["y"].shape == (0, 3)


def test_scalars_and_an_input_that_is_an_output():
    engine = build("g (float x) => (float y, float x) { y = Neg(x) }")
    assert {name: y.tolist() for name, y in engine.run({"x": np.float32(3)}).items()} == {"y": -3, "x": 3}


def test_an_input_whose_value_decides_the_graph():
    engine = build("g (float[2, 2] x, int64[1] axes) => (float[] y) { y = ReduceSum<keepdims = 1>(x, axes) }")
    assert engine.run({"x": X, "axes": [0]})["y"].tolist() == [[1, 4]]
    assert engine.run({"x": X, "axes": [1]})["y"].tolist() == [[2], [3]]


def test_a_packed_type_is_described_and_refused():
    network = ingot.Network(21)
    network.mark_output(network.apply("Cast", network.add_input("x", "float32", [2, 2]), to=22), "y")
    engine = build(network)
    assert engine.outputs[0].dtype == "int4"
    with refused("unsupported", 'tensor "y".*int4'):
        engine.run({"x": X})


def test_a_context_keeps_its_engine_and_its_tensors():
    context, x = build(DENSE).create_context(), X.copy()
    context.bind("x", x)
    watched = weakref.ref(x)
    del x
    gc.collect()
    assert context.run({"x": X * 0})["y"].tolist() == [[0] * 3] * 2
    context.enqueue()
    assert context.output("y").tolist() == Y
    del context
    assert watched() is None


def test_what_does_not_fit_is_refused_by_name(dense):
    read_only = np.broadcast_to(np.zeros((2, 3), np.float32), (2, 3))
    for match, inputs, outputs in [
        ('input "x".*float64', {"x": X.astype(float)}, None),
        (">f4", {"x": X.astype(">f4")}, None),
        ('"x"', {"x": np.zeros((2, 5), np.float32)}, None),
        ('input "x": no tensor', {}, None),
        ('"z" is no input', {"x": X, "z": X}, None),
        ('"z" is no output', {"x": X}, {"z": X}),
        ("read-only", {"x": X}, {"y": read_only}),
        ("read-only", {"x": X}, {"y": Foreign(read_only)}),
        ("holds only", {"x": X}, {"y": np.zeros(3, np.float32)}),
    ]:
        with refused("invalid_argument", match):
            dense.run(inputs, outputs)
    with pytest.raises(TypeError, match="NoneType"):
        dense.run({"x": None})
    with pytest.raises(TypeError, match='by name.*"x"'):
        dense.run(X)
    context = dense.create_context()
    context.run({"x": X})
    with refused("invalid_argument", "nothing is bound"):
        context.enqueue()
    with refused("invalid_argument", "enqueue first"):
        context.output("y")


def test_an_index_out_of_range_names_its_node():
    engine = build(LOOKUP)
    with refused("invalid_argument", "lookup"):
        engine.run({"x": [3]})
    assert engine.run({"x": [2]})["y"].tolist() == [30]


TALL = "g (float[n, 6] x) => (float[6, n] y) { y = Transpose(x) }"
WIDE = np.arange(12, dtype=np.float32).reshape(2, 6)


@pytest.mark.parametrize("shape", [(2, 6), (3, 4), (2, 3, 2), (6, 3)])
def test_run_refuses_an_output_in_which_the_elements_would_move(shape):
    y = np.zeros(shape, np.float32)
    with refused("invalid_argument", r'output "y": its shape is \(6, 2\)'):
        build(TALL).run({"x": WIDE}, {"y": y})
    assert not y.any()


@pytest.mark.parametrize("shape", [(6, 2), (9, 2), (1, 6, 2), (12,), (20,)])
def test_run_fills_an_output_that_is_flat_or_has_more_rows(shape):
    y = np.zeros(shape, np.float32)
    np.testing.assert_array_equal(build(TALL).run({"x": WIDE}, {"y": y})["y"].reshape(6, 2), WIDE.T)
    np.testing.assert_array_equal(y.reshape(-1, 2)[:6], WIDE.T)


def test_a_bound_output_may_be_larger_but_not_reshaped():
    context = build(TALL).create_context()
    context.bind("x", WIDE)
    context.bind("y", np.zeros((6, 8), np.float32))
    context.enqueue()
    np.testing.assert_array_equal(context.output("y"), WIDE.T)
    context.bind("y", np.zeros((2, 6), np.float32))
    with refused("invalid_argument", "a flat one"):
        context.enqueue()


def test_an_output_whose_shape_depends_on_data_is_checked_after_the_run():
    engine = build("g (float[12] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
    with refused("invalid_argument", "a flat one"):
        engine.run({"x": WIDE.ravel(), "shape": np.int64([6, 2])}, {"y": np.zeros((2, 6), np.float32)})
