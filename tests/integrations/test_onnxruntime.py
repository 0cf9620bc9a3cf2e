"""The execution provider inside ONNX Runtime's stock wheel, whose own kernels are the oracle."""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from random_inputs import normal

import hosts
import ingot.onnxruntime
from process import run

DIGITS = Path(__file__).parents[2] / "examples/digits"
INGOT = "IngotExecutionProvider"
CPU = "CPUExecutionProvider"
DENSE = "g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1.001, 2, 3, 4}> { y = MatMul(x, w) }"
X = np.float32([[1, -2], [3, 4], [0, 5]])


@pytest.fixture(scope="module", autouse=True)
def _registered():
    ingot.onnxruntime.register()
    ingot.onnxruntime.register()


def parse(graph):
    return onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20, "ai.onnx.ml": 3]>' + graph
    ).SerializeToString()


def open_session(model, profile=None, **options):
    settings = onnxruntime.SessionOptions()
    if profile:
        settings.enable_profiling, settings.profile_file_prefix = True, str(profile / "profile")
    providers = [(INGOT, {"time_limit": 0} | options)]
    return onnxruntime.InferenceSession(model, settings, providers=providers, enable_fallback=0)


def check(graph, feeds, folder):
    """Compares with ONNX Runtime's own results. Returns the nodes that ran: each engine, and the others' operators."""
    model = graph if isinstance(graph, Path) else parse(graph)
    session, oracle = open_session(model, folder), onnxruntime.InferenceSession(model, providers=[CPU])
    for feed in feeds:
        for result, expected in zip(session.run(None, feed), oracle.run(None, feed), strict=True):
            if getattr(expected, "dtype", None) == np.float32:
                np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6, strict=True)
            else:
                np.testing.assert_equal(result, expected)
    events = [event for event in json.loads(Path(session.end_profiling()).read_text()) if event["cat"] == "Node"]
    ran = {event["name"]: event["args"] for event in events}
    return sorted("engine" if args["provider"] == INGOT else args["op_name"] for args in ran.values())


def test_a_whole_model_is_one_engine_for_any_shape(tmp_path):
    feeds = [{"image": normal(0, rows, 1, 8, 8)} for rows in (1, 5, 0, 1)]
    assert check(DIGITS / "digits.onnx", feeds, tmp_path) == ["engine"]


def test_only_what_ingot_lacks_is_left_to_onnx_runtime(tmp_path):
    graph = """g (float[n, 2] x, string[n] words) => (float[n, 2] y, string[n] labels, float[n, 2] early) {
        early = Relu(x)
        scaled = ai.onnx.ml.LinearRegressor<
            coefficients = [0.01, 0.02], intercepts = [0.4], post_transform = "PROBIT">(early)
        codes = ai.onnx.ml.LabelEncoder<keys_strings = ["a", "b"], values_floats = [1.0, 2.0]>(words)
        one = Constant<value_ints = [1]>()
        column = Unsqueeze(codes, one)
        y = Sum(scaled, early, column)
        best = ArgMax<axis = 1, keepdims = 0>(y)
        labels = Cast<to = 8>(best)
    }"""
    ran = check(graph, [{"x": X, "words": np.array(["b", "a", "c"], object)}], tmp_path)
    assert ran == ["Cast", "LabelEncoder", "LinearRegressor", "engine", "engine"]


def test_a_sequence_stays_inside_an_engine_but_cannot_leave_one(tmp_path):
    graph = """g (float[3, 2] x) => (float[1, 2] y, seq(float[1, 2]) rows) <int64 last = {2}> {
        negated = Neg(x)
        parts = SplitToSequence(negated)
        y = SequenceAt(parts, last)
        rows = SplitToSequence(x)
    }"""
    assert check(graph, [{"x": X}], tmp_path) == ["SplitToSequence", "engine"]


def test_branches_and_loops_read_outer_values(tmp_path):
    graph = """g (float[n, 2] x, bool flag, int64 trips) => (float[n, 2] y) <float[2] w = {2, 3}> {
        chosen = If<then_branch = a () => (float[n, 2] p) { p = Mul(x, w) },
                    else_branch = b () => (float[n, 2] q) <float three = {3}> { q = Sub(x, three) }>(flag)
        y = Loop<body = c (int64 i, bool go, float[n, 2] sum) => (bool again, float[n, 2] next) {
            again = Identity(go)
            next = Add(sum, chosen)
        }>(trips, , x)
    }"""
    feeds = [{"x": X, "flag": np.array(flag), "trips": np.array(trips)} for flag, trips in ((True, 2), (False, 3))]
    assert check(graph, feeds, tmp_path) == ["engine"]


def test_sizes_that_depend_on_data_and_initializers_that_are_overridden(tmp_path):
    graph = """g (float[n, 2] x, float limit) => (int64[2, k] places, float total) <float limit = {1}> {
        above = Greater(x, limit)
        places = NonZero(above)
        total = ReduceSum<keepdims = 0>(x)
    }"""
    assert check(graph, [{"x": X}, {"x": X, "limit": np.array(9, np.float32)}], tmp_path) == ["engine"]


def test_threads_share_a_session_and_a_bad_run_fails_alone():
    session = open_session(parse("g (int64[n] i) => (float[n] y) <float[3] t = {5, 6, 7}> { y = Gather(t, i) }"))
    with pytest.raises(Exception, match="index"):
        session.run(None, {"i": np.array([3])})
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: session.run(None, {"i": np.full(n, n % 3)})[0].tolist(), range(200))
        assert list(results) == [[5 + n % 3] * n for n in range(200)]


def test_options_reach_the_build():
    def first(**options):
        return open_session(parse(DENSE), device="cpu", **options).run(None, {"x": np.float32([[1, 0]])})[0][0, 0]

    assert (first(), first(precision="bf16")) == (np.float32(1.001), 1)
    with pytest.raises(Exception, match="at most 2|1 to 2|\\[1, 2\\]"):
        open_session(parse(DENSE), shape="x=1x2:1x2:2x2").run(None, {"x": X})
    for options, cause in [
        ({"precison": "fp16"}, 'no option "precison"'),
        ({"device": "cuda:99"}, "cuda:99"),
        ({"shape": "z=1x2"}, "which is no input"),
    ]:
        with pytest.raises(Exception, match=cause):
            open_session(parse(DENSE), **options)


def test_the_cache_tells_weights_and_options_apart_and_survives_damage(tmp_path):
    def result(graph, **options):
        return open_session(parse(graph), engine_cache=tmp_path, **options).run(None, {"x": X})[0][2].tolist()

    assert result(DENSE) == [15, 20]
    (entry,) = tmp_path.iterdir()
    written = entry.stat().st_mtime_ns
    assert (result(DENSE), entry.stat().st_mtime_ns) == ([15, 20], written)
    entry.write_bytes(entry.read_bytes()[:100])
    assert result(DENSE) == [15, 20]
    assert result(DENSE.replace("3, 4}", "3, 5}")) == [15, 25]
    result(DENSE, precision="bf16")
    assert len(list(tmp_path.iterdir())) == 3


def test_the_oldest_supported_onnx_runtime():
    source = f"""
import numpy, onnxruntime, ingot.onnxruntime
ingot.onnxruntime.register()
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession("digits.onnx", options, providers=[("{INGOT}", {{"threads": 1}})])
(scores,) = session.run(None, {{"image": numpy.load("seven.npy")}})
print(onnxruntime.__version__, session.get_providers()[0], scores.argmax())
"""
    path = f"{hosts.installed('oldest_onnxruntime')}:{os.environ['PYTHONPATH']}"
    printed = run(sys.executable, "-c", source, cwd=DIGITS, env=os.environ | {"PYTHONPATH": path}).stdout
    assert printed.split() == ["1.23.2", INGOT, "7"]
