"""Which requests are joined, and that joining changes no answer. Needs no Ray."""

import threading
import time

import numpy as np
import pytest
from serving import DOUBLE, LOOKUP, PATIENCE, build, lookup_inputs, lookup_of

import ingot
from ingot.serve._batching import Batcher
from ingot.serve._independence import TRIALS, has_bias, is_close
from ingot.serve._model import Model
from ingot.serve._protocol import Refusal
from ingot.serve._settings import ServeError

CONSTANTS = "<int64[1] first = {0}, int64[1] second = {1}, int64 zero = {0}, float large = {500}>"


def model_of(graph, max_batch=4, pad=None, **options):
    return Model("model", build(graph, **options), 1, max_batch, pad or {})


def over_rows(nodes, kind="float", output="[n, 16]"):
    return f"graph ({kind}[n, 16] x) => ({kind}{output} y) {CONSTANTS} {{ {nodes} }}"


def submit(model, requests, max_wait=PATIENCE):
    batcher = Batcher(model, max_wait)
    return [batcher.submit(model.accept(inputs, [])) for inputs in requests]


def rows_of_batches(model, requests, max_wait=PATIENCE):
    """Checks each answer of LOOKUP, and tells the size of the batch that gave it."""
    replies = [each.result(PATIENCE / 2) for each in submit(model, map(lookup_inputs, requests), max_wait)]
    for ids, reply in zip(requests, replies, strict=True):
        for name, expected in lookup_of(ids).items():
            np.testing.assert_array_equal(reply.outputs[name], expected, strict=True)
    return [reply.batch_rows for reply in replies]


@pytest.mark.parametrize(
    "graph, reason",
    [
        (over_rows("y = Softmax<axis = 0>(x)"), "depends on the other rows"),
        (over_rows("m = ReduceMean(x, first) y = Sub(x, m)"), "depends on the other rows"),
        (over_rows("m = ReduceMax(x, first) y = Add(x, m)"), "depends on the other rows"),
        (over_rows("m = ReduceMin(x, first) y = Add(x, m)", "int32"), "depends on the other rows"),
        (over_rows("y = CumSum(x, zero)"), "depends on the other rows"),
        (over_rows("y = CumSum<reverse = 1>(x, zero)"), "depends on the other rows"),
        (over_rows("t = Transpose(x) s = MatMul(x, t) y = MatMul(s, x)"), "depends on the other rows"),
        (over_rows("m = ReduceMax(x) c = Greater(m, large) y = Where(c, large, x)"), "depends on the other rows"),
        (over_rows("n = Shape<end = 1>(x) f = Cast<to = 1>(n) y = Div(x, f)"), "depends on the size of the batch"),
        (over_rows("y = ReduceSum(x, first)", output="[1, 16]"), "one row of a known shape"),
        (over_rows("y = Transpose(x)", output="[16, n]"), "one row of a known shape"),
        (over_rows("y = Concat<axis = 0>(x, x)", output="[m, 16]"), "one row of a known shape"),
        (over_rows("i = NonZero(x) y = Transpose(i)", "int64", "[m, 2]"), "one row of a known shape"),
        ("graph (float[1, 4] x) => (float[1, 4] y) { y = Relu(x) }", 'input "x" has no first axis'),
        ("graph (float[n] x, float k) => (float[n] y) { y = Mul(x, k) }", 'input "k" has no first axis'),
    ],
)
def test_rows_that_are_not_independent_run_alone(graph, reason):
    model = model_of(graph)
    assert reason in model.summary()
    inputs = {
        info.name: np.ones([1 if size == "n" else size for size in info.shape], info.dtype)
        for info in model.signature.engine.inputs
    }
    assert [each.result(PATIENCE / 2).batch_rows for each in submit(model, [inputs] * 4)] == [1] * 4


@pytest.mark.parametrize("nodes", ["y = Softmax<axis = 1>(x)", "m = ReduceMax(x, second) y = Sub(x, m)", "y = Log(x)"])
def test_independent_rows_are_batched(nodes):
    assert model_of(over_rows(nodes)).max_rows == 4


@pytest.mark.parametrize("kind, number", [("float", 1), ("float16", 10), ("int64", 7)])
@pytest.mark.parametrize("column, rows", [("CumSum<exclusive = 1>(ones, zero)", 1), ("Identity(ones)", 4)])
def test_a_batch_index_shows_beside_large_coordinates(kind, number, column, rows):
    graph = f"""graph (float[n, 99] x) => ({kind}[n, 100] y)
        <int64[1] second = {{1}}, int64 zero = {{0}}, float large = {{400}}> {{
            n = Shape<end = 1>(x) shape = Concat<axis = 0>(n, second)
            ones = ConstantOfShape<value = float[1] {{1}}>(shape) index = {column}
            boxes = Add(x, large) row = Concat<axis = 1>(index, boxes) y = Cast<to = {number}>(row)
        }}"""
    assert model_of(graph).max_rows == rows


def test_a_score_that_the_batch_scales_shows_beside_large_coordinates():
    want = np.random.default_rng(0).uniform(0, [400, 400, 1], (TRIALS, 3))
    assert is_close(want * [1, 1, 0.5], want) and has_bias(want * [1, 1, 0.5], want)


@pytest.mark.parametrize("variety", [1, 0.01])
@pytest.mark.parametrize(
    "finish",
    [
        lambda y: (100 * y).astype(np.float16),
        lambda y: np.maximum(y, 0),
        lambda y: np.exp(y) / np.exp(y).sum(-1, keepdims=True),
        lambda y: np.round(25 * y) / 25,
        lambda y: np.round(25 * y).astype(np.int8),
        lambda y: y.argmax(-1),
        lambda y: y > 0,
    ],
)
def test_rounding_is_not_taken_for_dependence(finish, variety):
    normal, shape = np.random.default_rng(0).standard_normal, (TRIALS, 1000, 20)
    exact = normal(shape[1:]) + variety * normal(shape)
    got, want = finish(exact + 0.003 * normal(shape)), finish(exact)
    assert np.any(got != want) and is_close(got, want) and not has_bias(got, want)


def test_a_full_batch_does_not_wait():
    assert rows_of_batches(model_of(LOOKUP), [[[1]], [[2], [3]], [[4]]]) == [4, 4, 4]


def test_a_batch_waits_no_longer_than_told():
    model, start = model_of(LOOKUP), time.monotonic()
    assert rows_of_batches(model, [[[1]]], max_wait=0.2) == [1]
    assert time.monotonic() - start >= 0.2


def test_only_equal_shapes_are_joined():
    assert rows_of_batches(model_of(LOOKUP, 2), [[[1]], [[2, 3]], [[4, 5]], [[6]]]) == [2, 2, 2, 2]
    assert rows_of_batches(model_of(LOOKUP, 2), [[[1]], [[2, 3]]], max_wait=0.2) == [1, 1]


def test_padding_joins_other_shapes_and_is_cut_off_again():
    model = model_of(LOOKUP, pad={"ids": 7, "mask": 0})
    assert rows_of_batches(model, [[[1]], [[2, 3, 4], [5, 6, 7]], [[4, 5]]]) == [4, 4, 4]


def test_every_input_that_differs_needs_its_padding():
    assert rows_of_batches(model_of(LOOKUP, 2, {"ids": 0}), [[[1]], [[2, 3]]], max_wait=0.2) == [1, 1]


def test_padding_does_not_multiply_long_axes():
    model = model_of("graph (float[n, h, w] x) => (float[n, h, w] y) { y = Relu(x) }", pad={"x": 0})
    tall, wide, short = (model.accept({"x": np.ones(s, np.float32)}, []) for s in [(1, 99, 1), (1, 1, 99), (1, 2, 1)])
    assert model.can_join([tall], short) and not model.can_join([tall], wide)


def test_padding_must_fit_the_type():
    with pytest.raises(ServeError, match='input "ids" is int64, and cannot be padded with 0.5'):
        model_of(LOOKUP, pad={"ids": 0.5})


def test_batches_stay_within_the_engines_range():
    model = model_of(LOOKUP, 100, shapes={"ids": ((2, 1), (2, 1), (4, 1))})
    assert rows_of_batches(model, [[[1], [2]]] * 4) == [4] * 4


def test_a_request_above_the_largest_batch_runs_alone():
    assert rows_of_batches(model_of(LOOKUP, 2), [[[1], [2], [3]]]) == [3]


def test_one_bad_request_fails_alone():
    first, bad, *others = submit(model_of(LOOKUP), map(lookup_inputs, [[[1]], [[99]], [[2]], [[3]]]))
    assert bad.exception(PATIENCE).status == 400
    assert [each.result(PATIENCE).outputs["total"].tolist() for each in (first, *others)] == [
        [[2, 3]],
        [[4, 5]],
        [[6, 7]],
    ]


def test_a_cancelled_request_is_not_run():
    model = model_of(LOOKUP, 2)
    batcher = Batcher(model, PATIENCE)
    assert batcher.submit(model.accept(lookup_inputs([[1]]), [])).cancel()
    assert batcher.submit(model.accept(lookup_inputs([[2]]), [])).result(PATIENCE).batch_rows == 1


def test_a_device_is_lost_only_if_it_fails_on_everything(monkeypatch):
    model, real_run, gone = model_of(DOUBLE), ingot.Context.run, threading.Event()

    def run(context, inputs):
        if gone.is_set() or inputs["x"].max() == 13:
            raise ingot.Error(ingot.ErrorCode.device_failure, "injected")
        return real_run(context, inputs)

    def status(value):
        with pytest.raises(Refusal, match="injected") as caught:
            model.run([model.accept({"x": np.full((1, 1), value, np.float32)}, [])])
        return caught.value.status

    monkeypatch.setattr(ingot.Context, "run", run)
    assert status(13) == 500 and not model.lost
    gone.set()
    assert status(1) == 503 and model.lost
