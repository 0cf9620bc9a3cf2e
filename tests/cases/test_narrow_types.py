"""Casts to and from the types of 8 bits and fewer, on every code and at every tie, against ONNX's reference."""

import warnings

import make_variants
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from test_cases import both_ways, faults

FLOATS = ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT8E5M2FNUZ", "FLOAT4E2M1"]
INTEGERS = ["INT4", "UINT4", "INT2", "UINT2"]


def every_value(name):
    bits = 8 if name.startswith("FLOAT8") else 2 if name.endswith("INT2") else 4
    return np.arange(2**bits, dtype=np.uint8).view(helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name)))


def around_each_tie(name):
    values = every_value(name).astype(np.float64)
    values = np.unique(values[np.isfinite(values)])
    if name != "FLOAT8E8M0":
        beyond = 2 * values[-1] - values[-2]
        values = np.r_[-1e30, -beyond, values, beyond, 1e30]
    ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
    return np.r_[values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)].astype(np.float32)


def write_case(folder, nodes, x, output_type):
    """The length is dynamic, and most runs end in a part of a byte."""
    source = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), ["n"])
    graph = helper.make_graph(nodes, "g", [source], [helper.make_tensor_value_info("y", output_type, None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)])
    with warnings.catch_warnings(action="ignore"):
        runs = [([part], ReferenceEvaluator(model).run(None, {"x": part})) for part in (x, x[1:], x[:1], x[:0])]
    make_variants.write_expected(folder, model, runs)
    (folder / "case.json").write_text('{"rtol": 0, "atol": 0}')


@pytest.fixture(scope="module")
def casts(tmp_path_factory):
    root = tmp_path_factory.mktemp("casts")

    def write_cast(label, x, name, **attributes):
        to = getattr(TensorProto, name)
        write_case(root / label, [helper.make_node("Cast", ["x"], ["y"], to=to, **attributes)], x, to)

    for name in [*FLOATS, *INTEGERS, "FLOAT8E8M0"]:
        write_cast(f"from_{name}", every_value(name), "FLOAT")
        identity = helper.make_node("Identity", ["x"], ["y"])
        write_case(root / f"through_{name}", [identity], every_value(name), getattr(TensorProto, name))
    for name in FLOATS:
        for saturate in (0, 1):
            x = np.r_[around_each_tie(name), np.inf, -np.inf, np.nan, -0.0].astype(np.float32)
            write_cast(f"to_{name}_{saturate}", x, name, saturate=saturate)
    for name in INTEGERS:
        write_cast(f"to_{name}", np.arange(-20, 21, dtype=np.int32), name)
    for mode in ("up", "down", "nearest"):
        # The reference rounds the first value up, though the type holds it.
        write_cast(f"to_FLOAT8E8M0_{mode}", around_each_tie("FLOAT8E8M0")[1:], "FLOAT8E8M0", round_mode=mode)
    return root


@both_ways
def test_casts_are_exact(casts, program):
    passed, failed = faults(program, casts)
    assert failed == {}
    assert len(passed) == len(list(casts.iterdir()))
