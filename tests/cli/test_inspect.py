import json
import os
import re
import unicodedata
from pathlib import Path

import onnx
import pytest

HOSTILE = '</script><img src=x onerror=alert(1)><!-- {{data}} "\\ \x1b[2J\x9b\u202e\n*/'


@pytest.fixture
def layers(model):
    return model(
        """layers (float[batch, 2] x) => (float[batch, 3] y) <float[2, 3] weights = {1, 2, 3, 4, 5, 6}> {
            [projection] sums = MatMul(x, weights)
            [activation] positive = Relu(sums)
            [choice] y = Softmax(positive)
        }"""
    )


@pytest.fixture
def hostile(layers):
    proto = onnx.load(layers)
    graph = proto.graph
    graph.input[0].name = graph.node[0].input[0] = HOSTILE + "x"
    for port in graph.input[0], graph.output[0]:
        port.type.tensor_type.shape.dim[0].dim_param = HOSTILE + "batch"
    for node in graph.node:
        node.name = HOSTILE + node.name
    onnx.save(proto, layers)
    return layers


def is_plain(text):
    return not any(unicodedata.category(letter) in ("Cc", "Cf") for letter in text.replace("\n", ""))


def test_describes_ports_memory_and_steps(ingot, layers):
    engine = json.loads(ingot("inspect", layers, "--json", "--shape", "x=1x2:4x2:8x2", "--time-limit", 0).stdout)
    assert engine["inputs"] == [
        {"name": "x", "type": "float32", "shape": ["batch", 2], "tuned_shape": [4, 2], "steps": [1]}
    ]
    assert engine["memory"]["weight_bytes"] == 24
    assert engine["memory"]["arena_bytes"] >= 4 * 3 * 4
    matmul, softmax = engine["steps"]
    assert matmul["nodes"] == [{"name": "projection", "op_type": "MatMul"}, {"name": "activation", "op_type": "Relu"}]
    assert (matmul["precision"], matmul["layout"], matmul["ms"]) == ("fp32", "row-major by row-major", None)
    assert softmax["after"] == [1]
    assert "fold max" in engine["sources"][softmax["source"]]["text"]


def test_an_engine_remembers_its_rejected_tactics_and_is_still_reproducible(ingot, model):
    conv = model("conv (float[1, 32, 16, 16] x, float[32, 32, 3, 3] w) => (float[1, 32, 14, 14] y) { y = Conv(x, w) }")
    for name in "cold", "warm":
        ingot("build", conv, "-o", f"{name}.ingot", "--timing-cache", "timings")
    assert Path("cold.ingot").read_bytes() == Path("warm.ingot").read_bytes()
    (step,) = (s for s in json.loads(ingot("inspect", "warm.ingot", "--json").stdout)["steps"] if s["kind"] == "conv")
    rejected = step["losers"][0]
    assert rejected["reason"] == "slower"
    assert rejected["ms"] >= 0.99 * step["tuned_ms"] > 0
    shown = ingot("inspect", "warm.ingot").stdout
    assert re.search(
        rf"tactic +{re.escape(step['tactic'])}, .* in tuning\n +lost +{re.escape(rejected['tactic'])}", shown
    )


def test_a_step_in_full_has_its_operands_and_source(ingot, layers):
    shown = ingot("inspect", layers, "--step", 2, "--time-limit", 0).stdout
    assert all(words in shown for words in ['"choice" (Softmax)', 'in output "y"', "fold sum"])
    assert "no step 3: the engine has 2" in ingot.refusal("inspect", layers, "--step", 3, "--time-limit", 0)


def test_steps_inside_a_branch_have_the_numbers_of_a_profile(ingot, model):
    branching = model(
        """branching (bool flag, float[4] x) => (float[4] y) {
            chosen = If(flag) <then_branch = a () => (float[4] p) { [taken] p = Sin(x) },
                               else_branch = b () => (float[4] q) { [skipped] q = Cos(x) }>
            y = Softmax(chosen)
        }"""
    )
    steps = json.loads(ingot("inspect", branching, "--json", "--profile").stdout)["steps"]
    taken, skipped = (next(s for s in steps if s["nodes"][0]["name"] == name) for name in ("taken", "skipped"))
    assert steps[taken["parent"] - 1]["kind"] == "if"
    assert taken["ms"] > 0 and skipped["ms"] is None


def test_lists_all_that_would_not_import(ingot, model):
    broken = model(
        """broken (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y, float[1, 1, 4, 4] z) {
            [first] a = acme.Warp(x)
            [after] b = Relu(a)
            [second] c = acme.Warp(b)
            [third] y = Frobnicate(c)
            [fine] d = Relu(x)
            [bent] z = Transpose <perm = [0, 0, 1, 2]> (d)
        }"""
    )
    survey = json.loads(ingot("inspect", broken, "--json", status=1).stdout)
    assert [[node["name"] for node in obstacle["nodes"]] for obstacle in survey["obstacles"]] == [
        ["first", "second"],
        ["third"],
        ["bent"],
    ]
    assert survey["untried_nodes"] == 1
    assert 'unsupported operator "acme.Warp"' in ingot("inspect", broken, status=1).stdout


def test_hostile_names_stay_text(ingot, hostile):
    for words in ["inspect"], ["inspect", "--verbose"], ["verify"], ["bench", "--profile", "--duration", 0]:
        done = ingot(*words, hostile, "--time-limit", 0, env=os.environ | {"INGOT_DUMP_IR": "dumps"})
        assert is_plain(done.stdout + done.stderr)
        assert not re.search(r"^\*/", done.stdout + done.stderr, re.MULTILINE)
    assert all(is_plain(dump.read_text()) for dump in Path("dumps").iterdir())

    text = ingot("inspect", hostile, "--json", "--time-limit", 0).stdout
    engine = json.loads(text)
    assert is_plain(text)
    assert engine["inputs"][0]["shape"][0] == HOSTILE + "batch"
    assert engine["steps"][0]["nodes"][0]["name"] == HOSTILE + "projection"


def test_the_page_holds_its_data_as_escaped_json_and_needs_no_other_file(ingot, hostile):
    ingot("inspect", hostile, "--html", "page.html", "--time-limit", 0)
    before, data, after = re.fullmatch(
        r'(.*<script id="data" type="application/json">)([^<]*)(</script>.*)', Path("page.html").read_text(), re.DOTALL
    ).groups()
    steps = json.loads(data)["engine"]["steps"]
    assert steps[0]["nodes"][0]["name"] == HOSTILE + "projection"
    assert all(step["ms"] > 0 for step in steps)
    assert not re.search(r"onerror|src=|https?:|url\(|innerHTML", before + after)


def test_the_page_replaces_neither_the_model_nor_the_engine(ingot, dense, engine):
    for path in dense, engine:
        assert "give --html another path" in ingot.refusal("inspect", path, "--html", path)


def test_each_pass_and_the_plan_are_dumped(ingot, layers):
    environment = os.environ | {"INGOT_DUMP_IR": "deep/dumps"}
    log = ingot("build", layers, "-o", "e.ingot", "--time-limit", 0, "--verbose", env=environment).stderr
    dumps = sorted(Path("deep/dumps").iterdir())
    passes = re.findall(r"^(\w+): \d+ nodes, \d+ ms$", log, re.MULTILINE)
    assert [dump.stem[3:] for dump in dumps] == ["import", *passes, "plan"]
    assert "activation=relu" not in dumps[0].read_text() and "activation=relu" in dumps[-2].read_text()
    assert all('# "projection" (MatMul)' in dump.read_text() for dump in dumps)


def test_steps_are_nvtx_ranges_with_their_onnx_names(ingot, layers):
    def ranges(library):
        done = ingot("run", layers, "--random", "--time-limit", 0, env=os.environ | {"NVTX_INJECTION64_PATH": library})
        return [re.sub(r", \S+\]", "]", line) for line in done.stderr.splitlines() if line.startswith("nvtx")]

    assert ranges(str(ingot.path.parent / "libnvtx_recorder.so")) == [
        'nvtx push "projection" (MatMul), "activation" (Relu) [step 1]',
        "nvtx pop",
        'nvtx push "choice" (Softmax) [step 2]',
        "nvtx pop",
    ]
    assert ranges("/no/such/library.so") == []


def test_a_recognised_pattern_keeps_all_its_nodes(ingot, model):
    spelt_out = model(
        """spelt_out (float[4, 8] x) => (float[4, 8] y) <int64[1] axes = {1}> {
            [exponential] e = Exp(x)
            [total] t = ReduceSum(e, axes)
            [share] y = Div(e, t)
        }"""
    )
    (step,) = json.loads(ingot("inspect", spelt_out, "--json").stdout)["steps"]
    assert [node["name"] for node in step["nodes"]] == ["exponential", "total", "share"]
