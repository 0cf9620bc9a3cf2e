import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from random_inputs import normal

DENSE_OUTPUT = [[5, 0, 9], [12, 5, 18]]
LOOKUP = """lookup (int64[batch, 9] ids, float[batch, 9] mask) => (float[batch, 9] y) <float[3] table = {10, 20, 30}> {
    [embedding] rows = Gather(table, ids)
    y = Mul(rows, mask)
}"""
CHAIN = """chain (float[n, 64] a, float[n, 64] b) => (float[n, n] y) {
    turned = Transpose(b)
    square = MatMul(a, turned)
    y = MatMul(square, square)
}"""


@pytest.mark.parametrize(
    "nodes",
    [
        'squares = Einsum<equation="ij,ij->i">(x, x)  y = Sqrt(squares)',
        "gram = Gemm<transB=1, alpha=0.5>(x, x)  most = ReduceMax<keepdims=0>(gram, last)"
        "  twice = Add(most, most)  y = Sqrt(twice)",
        "turned = Transpose(x)  gram = MatMul(x, turned)  most = ReduceMax<keepdims=0>(gram, last)  y = Sqrt(most)",
    ],
    ids=["Einsum", "Gemm", "MatMul"],
)
def test_a_sum_of_squares_spelled_as_a_matmul_does_not_overflow_in_fp16(ingot, model, nodes):
    x = normal(0, 2, 512, scale=20)
    np.save("x.npy", x)
    path = model(f"norms (float[2, 512] x) => (float[2] y) <int64[1] last = {{1}}> {{ {nodes} }}")
    ingot("run", path, "--precision", "fp16", "--time-limit", 0, "--input", "x.npy", "--output", "out")
    assert np.load("out/output_0.npy") == pytest.approx(np.linalg.norm(x, axis=1), rel=1e-3)


def test_run_prints_a_summary_and_writes_either_format(ingot, engine):
    done = ingot("run", engine, "--input", "x.npy", "--output", "new/folder")
    assert done.stdout.splitlines() == [
        'output "y": float32 2x3',
        "  [5, 0, 9, 12, 5, 18]",
        "  largest 18 at [1, 2], smallest 0, mean 8.16667",
    ]
    assert np.load("new/folder/output_0.npy").tolist() == DENSE_OUTPUT
    onnx.save_tensor(numpy_helper.from_array(np.load("x.npy")), "x.pb")
    ingot("run", engine, "--input", "x.pb", "--output", ".", "--format", "pb")
    assert numpy_helper.to_array(onnx.load_tensor("output_0.pb")).tolist() == DENSE_OUTPUT


def test_names_and_paths_may_hold_equals_signs(ingot, model):
    subtract = onnx.load(model("subtract (float[1] a, float[1] b) => (float[1] y) { y = Sub(a, b) }"))
    subtract.graph.input[0].name = subtract.graph.node[0].input[0] = "a=1"
    onnx.save(subtract, "model.onnx")
    np.save("n=5.npy", np.float32([5]))
    np.save("n=2.npy", np.float32([2]))
    assert "[3]" in ingot("run", "model.onnx", "-i", "n=5.npy", "-i", "n=2.npy", "--shape", "a=1=1").stdout
    assert "[-3]" in ingot("run", "model.onnx", "-i", "n=5.npy", "-i", "a=1=n=2.npy").stdout


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("dtype", ["<f4", ">f4", "<f8", ">f2", ">i4", "u1"])
def test_any_npy_gives_the_clean_result(ingot, model, version, dtype):
    clean = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(clean.astype(dtype)), version)
    negate = model("negate (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Neg(x) }")
    done = ingot("run", negate, "--input", "x.npy", "--output", ".")
    np.testing.assert_array_equal(np.load("output_0.npy"), -clean)
    assert ("converted" in done.stderr) == ("f4" not in dtype)


@pytest.mark.parametrize("shape", [(), (0, 3), (3,)])
@pytest.mark.parametrize("kind, dtype", [("bool", "?"), ("uint64", "u8"), ("double", "f8"), ("float16", "f2")])
def test_types_scalars_and_empty_tensors_come_back_whole(ingot, model, shape, kind, dtype):
    declared = kind + (str(list(shape)) if shape else "")
    given = np.full(shape, 2**64 - 1 if kind == "uint64" else 0.1, dtype)
    np.save("x.npy", given)
    ingot("run", model(f"same ({declared} x) => ({declared} y) {{ y = Identity(x) }}"), "-i", "x.npy", "-o", ".")
    np.testing.assert_array_equal(np.load("output_0.npy"), given, strict=True)


@pytest.mark.parametrize("value", [np.int64(2**31), np.uint64(2**64 - 1), np.float32(1.5), np.float32("nan")])
def test_values_that_do_not_fit_are_refused(ingot, model, value):
    np.save("x.npy", np.array([value]))
    message = ingot.refusal("run", model("negate (int32[1] x) => (int32[1] y) { y = Neg(x) }"), "-i", "x.npy")
    assert "x.npy" in message and "does not fit" in message


def test_bad_inputs_are_refused_by_cause(ingot, engine):
    np.savez("x.npz", np.ones(2))
    np.save("words.npy", np.array(["a"]))
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    Path("x.txt").write_text("1 1\n0 3\n")
    for inputs, mentions in [
        ([], "--random"),
        (["z=x.npy"], 'no input "z"; the inputs are "x"'),
        (["x.npy", "x.npy"], "no input is left"),
        (["x=x.npy", "x=x.npy"], "twice"),
        (["absent.npy"], "absent.npy"),
        (["x.npz"], ".npz archive"),
        (["words.npy"], "no plain number type"),
        (["cut.npy"], "cut short"),
        (["x.txt"], "neither a .npy nor a .pb"),
    ]:
        assert mentions in ingot.refusal("run", engine, *(f"--input={given}" for given in inputs), "--output", "out")


def test_bad_engines_are_refused_by_cause(ingot, engine):
    whole = Path(engine).read_bytes()
    for name, content, mentions in [
        ("a.ingot", whole[:-1], "cut short"),
        ("a.ingot", whole[:4100] + b"?" + whole[4101:], "damaged"),
        ("a.ingot", b"?" + whole[1:], "not an Ingot engine"),
        (
            "a.engine",
            b"ftrt" + bytes(100),
            "TensorRT engine, which only TensorRT can read; build an engine from the ONNX",
        ),
    ]:
        Path(name).write_bytes(content)
        assert mentions in ingot.refusal("run", name, "--random")
    assert "--precision cannot change" in ingot.refusal("run", engine, "--random", "--precision", "fp16")


def test_run_builds_a_model_for_the_shapes_of_its_files(ingot, dense):
    assert "takes any" not in ingot("run", dense, "-i", "x.npy", "--time-limit", 0).stderr
    rankless = onnx.load(dense)
    rankless.graph.input[0].type.tensor_type.ClearField("shape")
    onnx.save(rankless, dense)
    reader, writer = os.pipe()  # It can be read only once.
    os.write(writer, Path("x.npy").read_bytes())
    os.close(writer)
    with open(reader, "rb") as pipe:
        assert "[5, 0, 9, 12, 5, 18]" in ingot("run", dense, "-i", "/dev/stdin", "--time-limit", 0, stdin=pipe).stdout


def test_a_range_holds_for_all_inputs_that_share_its_dimension(ingot, model):
    np.save("x.npy", np.ones((2, 64), np.float32))
    files = ["-i", "x.npy", "-i", "x.npy"]
    done = ingot("bench", model(CHAIN), *files, "--shape", "a=1x64:2x64:512x64", "--json", "--duration", 0)
    assert "takes any" not in done.stderr
    assert json.loads(done.stdout)["arena_bytes"] >= 4 * 512 * 512


@pytest.mark.parametrize("most", [10**8, 2 * 10**9])
def test_an_impossible_maximum_is_named_as_the_cause(ingot, model, most):
    ranges = [f"--shape={name}=1x64:2x64:{most}x64" for name in "ab"]
    ingot("build", model(CHAIN), "-o", "a.ingot", *ranges, "--time-limit", 0)
    message = ingot.refusal("run", "a.ingot", "--random")
    assert f"{most}x64" in message and "build the engine with a smaller maximum" in message


def test_no_wider_range_is_advised_where_the_model_rules_a_size_out(ingot, model):
    conv = model("conv (float[1, 1, n] x) => (float[1, 1, m] y) <float[1, 1, 3] w = {1, 2, 3}> { y = Conv(x, w) }")
    ingot("build", conv, "-o", "a.ingot", "--time-limit", 0)
    np.save("x.npy", np.ones((1, 1, 1), np.float32))
    message = ingot.refusal("run", "a.ingot", "-i", "x.npy")
    assert "the model takes no other" in message and "wider" not in message


def test_bench_counts_one_thread_in_the_singular(ingot, engine):
    assert ", 1 thread\n" in ingot("bench", engine, "--threads", 1, "--duration", 0).stdout


def test_an_index_out_of_range_names_its_node(ingot, model):
    np.save("ids.npy", np.full((1, 9), 3, np.int32))
    message = ingot.refusal("run", model(LOOKUP), "-i", "ids.npy", "--random", "-o", "out")
    assert '"embedding" (Gather)' in message and "out of range" in message


def test_random_inputs_are_valid(ingot, model):
    ingot("run", model(LOOKUP), "--random", "--shape", "ids=8x9", "-o", ".")
    assert set(np.load("output_0.npy").flat) == {10, 20, 30}


def test_the_checking_mode_names_the_node_that_makes_a_nan(ingot, model):
    root = model("root (float[2] x) => (float[2] y) { [root] y = Sqrt(x) }")
    np.save("x.npy", np.float32([1, -1]))
    assert "1 NaN" in ingot("run", root, "-i", "x.npy").stdout
    message = ingot.refusal("run", root, "-i", "x.npy", env=os.environ | {"INGOT_CHECK": "1"})
    assert '"root" (Sqrt)' in message and "wrote NaN" in message


def test_bench_times_the_tuned_shape_unless_told_otherwise(ingot, dense):
    ingot("build", dense, "-o", "a.ingot", "--shape", "x=1x2:4x2:8x2", "--time-limit", 0)

    def bench(*words):
        return json.loads(ingot("bench", "a.ingot", "--json", "--duration", 0.02, *words).stdout)

    report = bench()
    assert 0 < report["min_ms"] <= report["median_ms"] <= report["p99_ms"]
    assert (report["device"], report["kernels"], report["inputs"]) == ("cpu", 1, {"x": [4, 2]})
    assert bench("--shape", "x=7x2")["inputs"] == {"x": [7, 2]}
    drawn = bench("--draw-shapes")["new_shapes"]
    assert "new_shapes" not in report and 1 <= drawn["count"] <= 8 and drawn["first_ms"] > 0
    assert bench("--input", "x.npy", "--streams", 2, "--threads", 1)["inputs"] == {"x": [2, 2]}
    assert "size 9 of axis 0 is outside the range 1 to 8" in ingot.refusal("bench", "a.ingot", "--shape", "x=9x2")


def test_drawn_shapes_that_only_a_run_refuses_are_passed_over(ingot, model):
    path = model("""g (float[n] x, int64[m] steps) => (float[m] y) <int64 axis = {0}> {
        at = CumSum(steps, axis)  y = Gather(x, at) }""")
    shapes = ["--shape", "x=1:5:6", "--shape", "steps=1:2:6"]
    report = json.loads(ingot("bench", path, *shapes, "--draw-shapes", "--json", "--duration", 0.02).stdout)
    assert 5 <= report["new_shapes"]["count"] <= 15


def test_a_profile_names_tactics_and_nodes(ingot, dense):
    words = ["bench", dense, "--profile", "--duration", 0.02, "--time-limit", 0]
    (step,) = json.loads(ingot(*words, "--json").stdout)["steps"]
    assert step["ms"] > 0
    assert '"projection" (Gemm)' in step["nodes"]
    assert step["tactic"] in ingot(*words).stdout


def test_a_profile_gives_each_steps_floor(ingot, model):
    def only_step(graph):
        rates = ["--peak-tflops", 1, "--peak-gbps", 1000]
        words = ["bench", model(graph), "--profile", "--json", "--duration", 0, "--time-limit", 0, *rates]
        (step,) = json.loads(ingot(*words).stdout)["steps"]
        return step["operations"], step["bytes"], step["floor_ms"]

    matmul = "matmul (float[20, 30] a, float[30, 40] b) => (float[20, 40] y) { y = MatMul(a, b) }"
    assert only_step(matmul) == (2 * 20 * 30 * 40, 4 * (600 + 1200 + 800), pytest.approx(48e-6))
    lookup = "lookup (float[1000] table, int64[5] ids) => (float[5] y) { y = Gather(table, ids) }"
    assert only_step(lookup) == (0, 5 * (4 + 8 + 4), pytest.approx(80e-9))
