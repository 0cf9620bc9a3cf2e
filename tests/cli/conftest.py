"""Runs the command that INGOT names, in an empty folder, on the CPU."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from process import run


class Command:
    def __init__(self, path):
        self.path = path

    def __call__(self, *words, status=0, **options):
        return run(self.path, *words, status=status, timeout=120, **options)

    def refusal(self, *words, status=1, **options):
        """The message of a command that must fail, print no result and leave the folder as it was."""

        def files():
            return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

        before = files()
        done = self(*words, status=status, **options)
        assert done.stdout == ""
        assert files() == before
        return done.stderr


@pytest.fixture
def ingot(tmp_path, tmp_path_factory, monkeypatch):
    command = Command(Path(os.environ["INGOT"]).resolve())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_DEVICE", "cpu")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    return command


@pytest.fixture(params=["cpu", "fake_gpu"])
def each_device(request, ingot, monkeypatch):
    fakes = ingot.path.parents[1] / "fake_cuda"
    if request.param == "cpu":
        return
    if not fakes.exists():
        pytest.skip("this build has no CUDA back end")
    monkeypatch.setenv("INGOT_DEVICE", "cuda")
    monkeypatch.setenv("INGOT_CUDA_LIBRARY_PATH", f"{fakes / 'driver'}:{fakes / 'nvrtc'}")
    monkeypatch.setenv("INGOT_CUDA_DISABLE", "cudnn,cublaslt")


@pytest.fixture
def model(ingot):
    """Saves a graph in ONNX's text form, with arrays as its initializers."""

    def save(graph, path="model.onnx", constants=None, opsets='"": 20'):
        proto = onnx.parser.parse_model(f"<ir_version: 9, opset_import: [{opsets}]>{graph}")
        proto.graph.initializer.extend(
            numpy_helper.from_array(value, name) for name, value in (constants or {}).items()
        )
        onnx.save(proto, path)
        return path

    return save


@pytest.fixture
def dense(model):
    """A model for which x.npy gives [[5, 0, 9], [12, 5, 18]]."""
    np.save("x.npy", np.array([[1, 1], [0, 3]], np.float32))
    return model(
        """dense (float[batch, 2] x) => (float[batch, 3] y)
        <float[2, 3] weights = {1, 2, 3, 4, 5, 6}, float[3] bias = {0, -10, 0}> {
            [projection] sums = Gemm(x, weights, bias)
            [activation] y = Relu(sums)
        }"""
    )


@pytest.fixture
def engine(ingot, dense):
    ingot("build", dense, "-o", "dense.ingot", "--time-limit", 0)
    return "dense.ingot"
