"""Building, saving and loading."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from python_support import DENSE, X, Y, build, model, refused

import ingot
from process import run


def test_a_model_comes_from_a_path_from_bytes_or_as_a_network():
    Path("dense.onnx").write_bytes(model(DENSE))
    for source in "dense.onnx", Path("dense.onnx"), bytearray(model(DENSE)), ingot.Network.from_onnx("dense.onnx"):
        assert ingot.build(source, time_limit=0).run({"x": X})["y"].tolist() == Y


def test_a_tuned_build_finds_its_worker_and_reports():
    messages, phases = [], set()
    engine = ingot.build(
        model(DENSE), logger=lambda *entry: messages.append(entry), progress=lambda phase, *_: phases.add(phase)
    )
    assert engine.run({"x": X})["y"].tolist() == Y
    assert any(severity == "info" and engine.device in text for severity, text in messages)
    assert [text for severity, text in messages if severity == "warning"] == []
    assert {"importing", "tuning"} <= phases


def test_an_engine_goes_to_a_file_and_to_bytes(dense):
    dense.save(Path("dense.ingot"))
    assert Path("dense.ingot").read_bytes() == dense.to_bytes()
    for engine in ingot.Engine.load("dense.ingot", allow_rebuild=False), ingot.Engine.from_bytes(dense.to_bytes()):
        assert engine.rebuild_reason == ""
        assert engine.run({"x": X})["y"].tolist() == Y


def test_an_engine_describes_its_tensors():
    engine = build(DENSE, shapes={"x": ((1, 2), (2, 2), (8, 2))}, io_types={"y": np.float16})
    assert engine.inputs == (ingot.TensorInfo("x", "float32", ("batch", 2)),)
    assert engine.outputs == (ingot.TensorInfo("y", "float16", ("batch", 3)),)
    assert engine.shape_ranges == {"x": ingot.ShapeRange((1, 2), (2, 2), (8, 2))}
    assert engine.output_shapes({"x": (5, 2)}) == {"y": (5, 3)}
    assert engine.output_shapes({}) == {"y": (-1, 3)}
    assert build(DENSE, shapes={"x": [4, 2]}).outputs[0].shape == (4, 3)


def test_an_error_has_its_parts_and_survives_pickling(dense):
    with refused("invalid_argument", "float64") as raised:
        dense.run({"x": X.astype(np.float64)})
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.code is ingot.ErrorCode.invalid_argument
    assert error.place == 'input "x"'
    assert str(error) == f"{error.place}: {error.cause}; {error.remedy}"


def test_error_codes_are_those_of_the_header():
    header = (Path(__file__).parents[2] / "include/ingot/error.h").read_text()
    names = [line.split(",")[0].strip() for line in header.splitlines() if "///<" in line]
    assert names == [code.name for code in ingot.ErrorCode]


@pytest.mark.parametrize(
    ("code", "match", "call"),
    [
        ("io", "missing.onnx", lambda: ingot.build("missing.onnx")),
        ("invalid_model", "", lambda: ingot.build(b"no model")),
        ("invalid_engine", "", lambda: ingot.Engine.from_bytes(b"")),
        ("invalid_argument", "null", lambda: ingot.Engine.load("a\0b")),
        ("invalid_argument", "fp16", lambda: build(DENSE, precision="half")),
        ("invalid_argument", "tpu", lambda: build(DENSE, device="tpu")),
        ("invalid_argument", "2 shapes", lambda: build(DENSE, shapes={"x": [(1, 2), (2, 2)]})),
        ("invalid_argument", "complex64", lambda: build(DENSE, io_types={"x": np.complex64})),
    ],
)
def test_failures_are_errors(code, match, call):
    with refused(code, match or None):
        call()


@pytest.mark.parametrize("option", [{"workspace_limit": -1}, {"exclude_tactics": "cudnn/*"}, {"logger": 3}])
def test_an_option_of_the_wrong_type_is_named(option):
    with pytest.raises(TypeError, match=next(iter(option))):
        build(DENSE, **option)


def test_progress_cancels_and_a_callback_raises_its_own_exception():
    with refused("cancelled", "importing"):
        build(DENSE, progress=lambda *_: False)
    with pytest.raises(ZeroDivisionError):
        build(DENSE, logger=lambda *_: 1 / 0)


def test_the_package_runs_the_command(dense):
    dense.save("dense.ingot")
    np.save("x.npy", X)
    run(sys.executable, "-m", "ingot", "run", "dense.ingot", "--input", "x.npy", "--output", ".")
    assert np.load("output_0.npy").tolist() == Y
