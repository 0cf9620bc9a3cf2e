"""Which requests are joined, and that joining changes no answer. Needs no Ray."""

import threading
import time

import numpy as np
import pytest
from random_inputs import normal
from serving import DOUBLE, LOOKUP, PATIENCE, build, lookup_inputs, lookup_of

import ingot
from ingot.serve._batching import Batcher
from ingot.serve._model import Model
from ingot.serve._protocol import Refusal
from ingot.serve._settings import ServeError

CONSTANTS = "<int64[1] first = {0}, int64[1] second = {1}, int64 zero = {0}, float large = {500}>"
# As long-context rotary embeddings do, it changes its frequencies once the batch's largest position passes a limit.
SWITCH = """limit = Constant<value_int = 4096>() [longest] m = ReduceMax<keepdims = 0>(x) c = Greater(m, limit)
    y = If<then_branch = long () => (int64[n, 16] a) { a = Add(x, x) },
           else_branch = short () => (int64[n, 16] b) { b = Identity(x) }>(c)"""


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
        (over_rows("[across] y = Softmax<axis = 0>(x)"), 'node "across" (Softmax) may mix the rows'),
        (over_rows("[mean] m = ReduceMean(x, first) y = Sub(x, m)"), '"mean" (ReduceMean)'),
        (over_rows("m = ReduceMax(x, first) y = Add(x, m)"), "(ReduceMax) may mix the rows"),
        (over_rows("m = ReduceMin(x, first) y = Add(x, m)", "int32"), "(ReduceMin) may mix the rows"),
        (over_rows("y = CumSum(x, zero)"), "(CumSum) may mix the rows"),
        (over_rows("y = CumSum<reverse = 1>(x, zero)"), "(CumSum) may mix the rows"),
        (over_rows("t = Transpose(x) s = MatMul(x, t) y = MatMul(s, x)"), "(MatMul) may mix the rows"),
        (over_rows("m = ReduceMax(x) c = Greater(m, large) y = Where(c, large, x)"), "(ReduceMax) may mix the rows"),
        (over_rows("n = Shape<end = 1>(x) f = Cast<to = 1>(n) y = Div(x, f)"), "depend on the size of the batch"),
        (over_rows("r = RandomUniformLike(x) y = Add(x, r)"), "a row's place in it"),
        (over_rows("f = ReduceMax<keepdims = 0>(x, second) y = Gather(x, f)", "int64"), "(Gather) may mix the rows"),
        (over_rows(SWITCH, "int64"), '"longest" (ReduceMax) may mix the rows'),
        ("graph (float[n, n] x) => (float[n, n] y) { y = Relu(x) }", "on another axis too"),
        ("graph (float[n] x, int64[n] s) => (float[n] y) { y = ReduceSum(x, s) }", 'depends on the values of "s"'),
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
        info.name: np.zeros([1 if size == "n" else size for size in info.shape], info.dtype)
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


INDEPENDENT = {
    "inputs whose first axes have other names": "(float[n, 4] x, float[m, 4] z) => (float[n, 4] y) { y = Add(x, z) }",
    "rows merged with the next axis": """(float[n, t, 4] x) => (float[n, t, 4] y) <int64[2] flat = {-1, 4}> {
        f = Reshape(x, flat) s = Softmax(f) shape = Shape(x) y = Reshape(s, shape) }""",
    "rows merged with the axis before": """(float[n, 3, 4] x) => (float[n, 3, 4] y)
        <int64[2] flat = {-1, 4}, int64[3] back = {3, -1, 4}> {
        t = Transpose<perm = [1, 0, 2]>(x) f = Reshape(t, flat) s = Softmax(f) b = Reshape(s, back)
        y = Transpose<perm = [1, 0, 2]>(b) }""",
    "two inputs through one tower": """(float[n, 4] x, float[n, 4] z) => (float[n, 4] y) {
        both = Concat<axis = 0>(x, z) s = Softmax(both) a, b = Split<num_outputs = 2>(s) y = Mul(a, b) }""",
    "a recurrent layer": """(float[n, t, 1] x) => (float[n, t, 1, 1] y)
        <float[1, 4, 1] w = {1, 2, 3, 4}, float[1, 4, 1] r = {0.5, -1, 1, 0.25}> {
        s = Transpose<perm = [1, 0, 2]>(x) h = LSTM<hidden_size = 1>(s, w, r)
        y = Transpose<perm = [2, 0, 1, 3]>(h) }""",
    "a branch on the length": """(float[n, t] x) => (float[n, t] y) <int64[1] two = {2}> {
        t = Shape<start = 1>(x) c = Greater(t, two)
        y = If<then_branch = a () => (float[n, t] p) { p = Neg(x) },
               else_branch = b () => (float[n, t] q) { q = Abs(x) }>(c) }""",
    "a gather by row numbers": """(float[n, 4] x) => (float[n] y)
        <int64 zero = {0}, int64 one = {1}, int64[1] last = {1}> {
        shape = Shape(x) n = Gather(shape, zero) rows = Range(zero, n, one) column = Unsqueeze(rows, last)
        best = ArgMax<axis = 1>(x) at = Concat<axis = 1>(column, best) y = GatherND(x, at) }""",
    "a scatter of the largest": """(float[n, 4] x) => (float[n, 4] y) <int64[1] k = {2}> {
        top, at = TopK(x, k) m = Neg(top) y = ScatterElements<axis = 1>(x, at, m) }""",
    "a pool and a resize": """(float[n, 1, 4, 4] x) => (float[n, 1, 4, 4] y) <float[4] by = {1, 1, 2, 2}> {
        p = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)
        y = Resize<mode = "linear">(p, "", by) }""",
}


@pytest.mark.parametrize("name", INDEPENDENT)
def test_what_is_proved_gives_each_request_its_own_answer(name):
    model, random = model_of("graph " + INDEPENDENT[name]), np.random.default_rng(0)
    assert "batches of up to 4 rows" in model.summary()
    engine = model.signature.engine

    def request(rows):
        shapes = {info.name: [3 if size == "t" else size for size in info.shape[1:]] for info in engine.inputs}
        return {name: normal(random, rows, *shape) for name, shape in shapes.items()}

    requests = [request(1), request(2), request(1)]
    for inputs, future in zip(requests, submit(model, requests), strict=True):
        reply = future.result(PATIENCE / 2)
        assert reply.batch_rows == 4
        np.testing.assert_allclose(reply.outputs["y"], engine.run(inputs)["y"], rtol=1e-5)


def test_a_neighbour_cannot_throw_a_models_switch():
    short, long = ({"x": np.full((1, 16), position, np.int64)} for position in (7, 5000))
    replies = [each.result(PATIENCE / 2) for each in submit(model_of(over_rows(SWITCH, "int64")), [short, long] * 2)]
    assert [reply.outputs["y"][0, 0] for reply in replies] == [7, 10000] * 2


def test_a_loaded_engine_is_proved_from_the_model_that_it_holds():
    for nodes, rows in ("y = Softmax<axis = 1>(x)", 4), ("y = Softmax<axis = 0>(x)", 1):
        engine = ingot.Engine.from_bytes(build(over_rows(nodes)).to_bytes())
        assert Model("model", engine, 1, 4, {}).max_rows == rows


def test_a_plugin_is_not_taken_on_trust():
    class Center(ingot.Plugin):
        domain, name = "test", "Center"

        def outputs(self, inputs):
            return [inputs[0]]

        def cpu(self, inputs, outputs):
            outputs[0][:] = inputs[0] - inputs[0].mean(0)

    network = ingot.Network()
    network.mark_output(network.apply(Center(), network.add_input("x", "float32", ["n", 4])), "y")
    engine = ingot.build(network, device="cpu", time_limit=0)
    assert 'not batched: the plugin "Center"' in Model("model", engine, 1, 4, {}).summary()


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
