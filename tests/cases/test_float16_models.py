"""A model that is stored in float16 runs its layers in float32 on a CPU."""

import json
import os

import make_variants
import numpy as np
import onnx
import oracles
import pytest
from onnx import numpy_helper
from random_inputs import normal
from test_cases import faults

from process import run

LAYER = """
g (TYPE[n, 4, 6] x, TYPE[n, p, 8] past) => (TYPE[n, 6, 8] y, TYPE[n, t, 8] present, bool[n, 6, 8] is_large) {
  planes = Conv<pads = [1, 1]>(x, filters, bias)
  rows = Transpose<perm = [0, 2, 1]>(planes)
  unit = LayerNormalization(rows, bias)
  keys = MatMul(unit, weights)
  present = Concat<axis = 1>(past, keys)
  mixed = Attention<q_num_heads = 2, kv_num_heads = 2>(unit, present, present)
  y = Add(mixed, rows)
  is_large = Greater(y, limit)
}"""
ROUNDING = """
g (float16[1, 2] x) => (float[1, 1] y) {
  sums = MatMul(x, ones)
  wide = Cast<to = 1>(sums)
  scaled = Mul(wide, factor)
  rounded = Cast<to = 10>(scaled)
  y = Cast<to = 1>(rounded)
}"""


@pytest.fixture(autouse=True)
def _as_users_run_it(monkeypatch):
    monkeypatch.delenv("INGOT_CPU_EMULATE_HALF")


def model_of(text, constants):
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 23]>' + text)
    model.graph.initializer.extend(map(numpy_helper.from_array, constants.values(), constants))
    return model


def test_only_the_results_are_rounded(tmp_path):
    shapes = {"filters": (8, 4, 3), "bias": (8,), "weights": (8, 8), "x": (2, 4, 6), "past": (2, 3, 8)}
    halves = {name: np.float16(normal(seed, *shape)) for seed, (name, shape) in enumerate(shapes.items())}
    halves["limit"] = np.array(1, np.float16)
    floats = {name: value.astype(np.float32) for name, value in halves.items()}
    feeds, wide_feeds = ({name: each.pop(name) for name in ("x", "past")} for each in (halves, floats))
    exact = oracles.run(model_of(LAYER.replace("TYPE", "float"), floats), [wide_feeds])[0]
    results = [np.float16(exact[0]), np.float16(exact[1]), np.float16(exact[0]) > 1]
    case = tmp_path / "case"
    make_variants.write_expected(case, model_of(LAYER.replace("TYPE", "float16"), halves), [(feeds.values(), results)])
    # Rounding each value in between would give ten times this.
    (case / "case.json").write_text(json.dumps({"fp32_rel_l2": 1e-4}))
    assert faults("run_cases", "--device", "cpu", tmp_path) == (["case"], {})
    shown = run(os.environ["INGOT"], "inspect", case / "model.onnx", "--json", "--device", "cpu", "--time-limit", "0")
    layers = [step for step in json.loads(shown.stdout)["steps"] if step["kind"] in ("conv", "matmul", "attention")]
    assert len(layers) == 3
    assert "float16" not in json.dumps(layers)


def test_the_models_own_casts_still_round(tmp_path):
    factor = np.array(1 + 2**-13, np.float32)
    model = model_of(ROUNDING, {"ones": np.ones((2, 1), np.float16), "factor": factor})
    make_variants.write_expected(tmp_path / "case", model, [([np.float16([[1, 2]])], [np.float32([[3]])])])
    (tmp_path / "case/case.json").write_text(json.dumps({"rtol": 0, "atol": 0}))
    assert faults("run_cases", "--device", "cpu", tmp_path) == (["case"], {})
