"""ONNX's own tests and the generated cases, on the reference evaluator and on the CPU. INGOT names the command."""

import os
import re
import sys
import tempfile
from pathlib import Path

import make_corners
import make_graphs
import make_structures
import make_variants
import onnx
import oracles
import pytest
from onnx import TensorProto

from process import run

HERE = Path(__file__).parent
ONNX_TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data"
PLAIN_TYPES = {*range(TensorProto.FLOAT, TensorProto.STRING), *range(TensorProto.BOOL, TensorProto.COMPLEX64)}
PLAIN_TYPES.update(range(TensorProto.BFLOAT16, TensorProto.INT2 + 1))
VARIANTS_PER_KIND = int(os.environ.get("INGOT_TEST_VARIANTS", 25))
GRAPHS = int(os.environ.get("INGOT_TEST_GRAPHS", 60))

both_ways = pytest.mark.parametrize("program", ["evaluate_cases", "run_cases"])


def faults(program, *arguments):
    """The names of the cases that passed, and the verdicts of those that neither passed nor were skipped."""
    done = run(Path(os.environ["INGOT"]).with_name(program), *arguments, status=None, errors="replace", timeout=900)
    verdicts = dict(line.split(" ", 1) for line in done.stdout.splitlines()[:-1])
    failed = {name: verdict for name, verdict in verdicts.items() if verdict not in ("passed", "skipped")}
    assert done.returncode == 0, (failed, done.stdout[-300:], done.stderr)
    return [name for name, verdict in verdicts.items() if verdict == "passed"], failed


def is_promised(case):
    """Whether a test of ONNX's keeps to plain tensors and the standard operators."""
    graph = onnx.load(case / "model.onnx").graph
    return all(value.type.tensor_type.elem_type in PLAIN_TYPES for value in [*graph.input, *graph.output]) and all(
        node.domain == "" and node.op_type != "ImageDecoder" for node in graph.node
    )


@both_ways
@pytest.mark.parametrize(
    ("suite", "least"), [("node", 1670), ("pytorch-converted", 82), ("pytorch-operator", 35), ("simple", 12)]
)
def test_onnxs_tests_pass_or_lie_outside_the_promise(program, suite, least):
    passed, failed = faults(program, ONNX_TESTS / suite)
    assert {name: verdict for name, verdict in failed.items() if is_promised(ONNX_TESTS / suite / name)} == {}
    assert len(passed) >= least


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    for kind in ("valid", "invalid"):
        run(sys.executable, HERE / f"make_{kind}.py", root / kind)
    make_structures.write_structures(root / "structures")
    make_corners.write_corners(root / "corners")
    for kind, written in make_variants.write_variants(root / "variants", VARIANTS_PER_KIND).items():
        assert len(written) >= 0.8 * VARIANTS_PER_KIND, f"ONNX Runtime refuses too many {kind}"
    verdicts = make_graphs.write_graphs(root / "graphs", GRAPHS)
    assert verdicts["agreed"] >= 0.9 * verdicts.total(), verdicts
    return root


@both_ways
@pytest.mark.parametrize("kind", ["valid", "invalid", "structures", "corners", "variants", "graphs"])
def test_generated_cases_hold(cases, program, kind):
    passed, failed = faults(program, cases / kind)
    assert failed == {}
    assert sorted(passed) == sorted(model.parent.name for model in (cases / kind).glob("*/model.onnx"))


def test_invalid_models_are_refused_within_the_limits_of_time_and_memory(cases):
    command = [sys.executable, HERE.parents[1] / "tools/check.py", os.environ["INGOT"], cases / "invalid"]
    assert "16 of 16 cases hold" in run(*command).stdout


def test_half_precision_is_safe_where_a_case_declares_it(cases):
    passed, failed = faults("run_cases", "--precision", "fp16", cases / "valid")
    assert (len(passed), failed) == (8, {})


def test_a_wrong_answer_is_noticed(tmp_path):
    model = onnx.parser.parse_model(make_structures.HEADER + "g (float[2] x) => (float[2] y) { y = Neg(x) }")
    x = make_structures.floats(2)
    make_variants.write_expected(tmp_path / "off", model, [([x], [x * -1.01])])
    with pytest.raises(AssertionError, match="wrong: data set 0, output 0: element 0"):
        faults("run_cases", tmp_path)


def test_oracles_may_disagree_only_for_a_known_reason(monkeypatch):
    header = '<ir_version: 10, opset_import: ["" : 11]>'
    model = onnx.parser.parse_model(header + "g (float[2, 3] x) => (float[2, 3] y) { y = Softmax<axis = 0>(x) }")
    data_sets = [{"x": make_structures.floats(2, 3)}]
    assert oracles.cross_check(model, data_sets) == {"explained": 1}
    monkeypatch.setattr(oracles, "REFERENCE_FAULTS", [])
    with pytest.raises(oracles.Disagreement, match="Softmax of opset 11"):
        oracles.cross_check(model, data_sets)


def waits(case):
    """The kinds of step that, by a build's verbose log, wait for the device."""
    flags = ["--device", "cpu", "--time-limit", "0", "--verbose"]
    with tempfile.TemporaryDirectory() as scratch:
        command = [os.environ["INGOT"], "build", case / "model.onnx", "-o", Path(scratch) / "engine", *flags]
        log = run(*command, timeout=60).stderr
    return set(re.findall(r"waits for the device: (\w+) at ", log))


def test_control_flow_and_sizes_from_data_wait_for_the_device(cases):
    assert waits(cases / "structures" / "nested_control_flow_reads_outer_values") >= {"if", "loop"}
    assert waits(ONNX_TESTS / "node" / "test_nonzero_example") == {"read_size"}


@pytest.mark.parametrize(
    "name", ["efficient_nms_corners", "efficient_nms_anchors", "batched_nms_normalized", "batched_nms_pixels"]
)
def test_tensorrts_nms_nodes_never_wait_for_the_device(cases, name):
    assert waits(cases / "structures" / name) == set()
