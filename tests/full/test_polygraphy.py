"""NVIDIA's Polygraphy, unchanged, with ingot.tensorrt standing in for `tensorrt`.

Its runner allocates and copies through libcudart. For the CPU, a few lines that do so in host memory take its place.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from python_support import NONZERO, model, run_python

from accuracy import relative_error

DIGITS = Path(__file__).parents[2] / "examples/digits/digits.onnx"

HOST_CUDART = """
#include <stdlib.h>
#include <string.h>
int cudaMalloc(void** address, size_t size) { return !(*address = malloc(size + 1)); }
int cudaFree(void* address) { return free(address), 0; }
int cudaMemcpy(void* to, const void* from, size_t size) { return memcpy(to, from, size), 0; }
int cudaMemcpyAsync(void* to, const void* from, size_t size) { return cudaMemcpy(to, from, size); }
int cudaStreamCreate(void** stream) { return cudaMalloc(stream, 0); }
int cudaStreamDestroy(void* stream) { return cudaFree(stream); }
int cudaStreamSynchronize() { return 0; }
"""
STAND_IN = "import sys, ingot.tensorrt; sys.modules['tensorrt'] = ingot.tensorrt\n"
COMMAND = STAND_IN + "from polygraphy.tools import main; sys.exit(main())"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def python(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("INGOT_DEVICE", raising=False)
    if request.param == "cpu":
        subprocess.run("cc -shared -fPIC -xc - -o libcudart.so".split(), input=HOST_CUDART, text=True, check=True)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
        monkeypatch.setenv("INGOT_DEVICE", "cpu")

    def run(source, *arguments):
        done = run_python(source, *arguments)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def convnet(python):
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 32, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(1152, 10)
    options = {"input_names": ["x"], "output_names": ["y"], "dynamic_axes": {"x": {0: "batch"}}, "dynamo": False}
    torch.onnx.export(nn.Sequential(*layers), torch.zeros(1, 3, 16, 16), "convnet.onnx", **options)
    return "convnet.onnx"


def test_run_compares_with_onnx_runtime(python):
    assert "PASSED" in python(COMMAND, "run", DIGITS, "--trt", "--onnxrt", "--atol", 1e-5, "--rtol", 1e-4)


def test_run_with_an_output_whose_size_depends_on_data(python):
    Path("nonzero.onnx").write_bytes(model(NONZERO))
    assert "PASSED" in python(COMMAND, "run", "nonzero.onnx", "--trt", "--onnxrt", "--input-shapes", "x:[9]")


def test_convert_with_a_profile_and_fp16_then_run_the_engine(python, convnet):
    shapes = [f"--trt-{end}-shapes=x:[{batch},3,16,16]" for end, batch in [("min", 1), ("opt", 2), ("max", 8)]]
    python(COMMAND, "convert", convnet, "-o", "convnet.engine", "--fp16", "--save-timing-cache", "timings", *shapes)
    assert Path("timings").stat().st_size > 0
    save = "--save-inputs", "inputs.json", "--save-outputs", "outputs.json"
    python(COMMAND, "run", convnet, "--onnxrt", "--input-shapes", "x:[5,3,16,16]", *save)
    compare = "--load-inputs", "inputs.json", "--load-outputs", "outputs.json", "--atol", 2e-3, "--rtol", 1e-2
    assert "PASSED" in python(COMMAND, "run", "convnet.engine", "--trt", *compare)


def test_its_calibrator_makes_an_int8_engine(python, convnet):
    batches = np.random.default_rng(0).random((8, 4, 3, 16, 16), np.float32)
    np.save("batches.npy", batches)
    source = """
import numpy as np
from polygraphy.backend.trt import *

batches = np.load("batches.npy")
loader = ({"x": batch} for batch in batches)
calibrator = Calibrator(loader, cache="cache", BaseClass=ingot.tensorrt.IInt8MinMaxCalibrator)
profile = Profile().add("x", *[batches[0].shape] * 3)
config = CreateConfig(int8=True, calibrator=calibrator, profiles=[profile], builder_optimization_level=0)
with TrtRunner(EngineFromNetwork(NetworkFromOnnxPath("convnet.onnx"), config)) as runner:
    np.save("y.npy", runner.infer({"x": batches[0]})["y"])
"""
    python(STAND_IN + source)
    (exact,) = onnxruntime.InferenceSession(convnet).run(None, {"x": batches[0]})
    assert 2e-3 < relative_error(np.load("y.npy"), exact) < 5e-2
    assert Path("cache").read_text().startswith("TRT-")


def test_debug_precision_finds_the_layers_that_need_fp32(python):
    """Of two outputs, one is held to a tolerance that only FP32 meets. The first two layers make it."""
    graph = """g (float[8, 64] x) => (float[8, 64] exact, float[8, 64] rough) {
        ["/first[0]"] a = MatMul(x, u) ["/second[0]"] exact = MatMul(a, v)
        b = MatMul(exact, w) c = Tanh(b) rough = MatMul(c, w) }"""
    weights = np.random.default_rng(0).normal(0, 0.125, (3, 64, 64)).astype(np.float32)
    network = onnx.load_from_string(model(graph))
    network.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, "uvw"))
    onnx.save(network, "chain.onnx")
    python(COMMAND, "run", "chain.onnx", "--onnxrt", "--save-inputs", "inputs.json", "--save-outputs", "outputs.json")
    Path("polygraphy_on_ingot.py").write_text(COMMAND)
    compare = "--load-inputs", "inputs.json", "--load-outputs", "outputs.json", "--atol", "exact:1e-5", "rough:1e-2"
    check = sys.executable, "polygraphy_on_ingot.py", "run", "polygraphy_debug.engine", "--trt", *compare
    build = "--fp16", "--builder-optimization-level=0"
    log = python(COMMAND, "debug", "precision", "chain.onnx", *build, "--check", *check)
    assert "Failed to create network or engine" not in log
    assert "try running the first 2 layer(s) in higher precision" in log


def test_inspect_shows_layers_and_names_an_unknown_operator(python, convnet):
    assert "LayerType.CONVOLUTION" in python(
        COMMAND, "inspect", "model", convnet, "--display-as=trt", "--show", "layers", "attrs"
    )
    python(COMMAND, "convert", convnet, "-o", "convnet.engine", "--builder-optimization-level=0")
    assert "ingot/" in python(COMMAND, "inspect", "model", "convnet.engine", "--show", "layers", "attrs")
    Path("odd.onnx").write_bytes(model("g (float[2] x) => (float[2] y) { [odd] y = test.Odd(x) }"))
    assert "| Odd " in python(COMMAND, "inspect", "capability", "odd.onnx")
