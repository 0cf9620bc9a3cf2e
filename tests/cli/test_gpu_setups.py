"""Old GPUs, broken libraries and shared GPUs, on the fake driver."""

import fcntl
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

# Each candidate takes a second to compile for the fake driver.
FEW_CANDIDATES = ("--exclude-tactic", "*x64*", "--exclude-tactic", "*x128*")


@pytest.fixture
def fakes(ingot, monkeypatch, tmp_path):
    folder = ingot.path.parents[1] / "fake_cuda"
    if not folder.exists():
        pytest.skip("this build has no CUDA back end")
    monkeypatch.setenv("INGOT_DEVICE", "cuda")
    monkeypatch.setenv("INGOT_CUDA_LIBRARY_PATH", f"{folder}/driver:{folder}/nvrtc:{folder}/refusing_cudnn:{tmp_path}")
    monkeypatch.setenv("INGOT_CUDA_DISABLE", "cublaslt")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("FAKE_CUDNN_STARTS", "1")
    return folder


@pytest.fixture
def conv(model):
    """A model for which image.npy gives 54 everywhere."""
    np.save("image.npy", np.full((1, 2, 4, 4), 3, np.float32))
    graph = "conv (float[1, 2, 4, 4] x) => (float[1, 2, 2, 2] y) { y = Conv(x, w) }"
    return model(graph, "conv.onnx", {"w": np.ones((2, 2, 3, 3), np.float32)})


def run_conv(ingot, engine):
    done = ingot("run", engine, "--input", "image.npy", "--output", "out", "--format", "npy")
    assert (np.load("out/output_0.npy") == 54).all()
    return done.stderr


@pytest.mark.parametrize("architecture", ["61", "70"])
def test_pascal_and_volta_take_the_libraries_of_cuda_12(ingot, fakes, conv, monkeypatch, architecture):
    monkeypatch.setenv("FAKE_CUDA_ARCHITECTURE", architecture)
    monkeypatch.setenv("INGOT_CUDA_DISABLE", "cudnn,cublaslt")
    if "libnvrtc.so.12" not in ingot("doctor", status=None).stdout:
        assert "cuda12" in ingot("build", conv, "-o", "conv.ingot", status=1).stderr
    shutil.copy(fakes / "nvrtc/libnvrtc.so", "libnvrtc.so.12")
    assert "libnvrtc.so.12" in ingot("doctor").stdout
    ingot("build", conv, "-o", "conv.ingot", "--time-limit", 0)
    run_conv(ingot, "conv.ingot")


def test_a_library_that_cannot_start_is_left_out(ingot, fakes, conv, monkeypatch):
    monkeypatch.delenv("FAKE_CUDNN_STARTS")
    assert "loads, but cannot start (CUDNN_STATUS_NOT_INITIALIZED)" in ingot("doctor").stdout
    assert "so it is left out" in ingot("build", conv, "-o", "conv.ingot", "--time-limit", 0).stderr
    assert "cudnn/" not in ingot("inspect", "conv.ingot").stdout
    run_conv(ingot, "conv.ingot")


def test_a_size_that_a_library_refuses_runs_on_our_kernel(ingot, fakes, conv):
    ingot("build", conv, "-o", "conv.ingot", "--time-limit", 0)
    assert "cudnn/heuristic" in ingot("inspect", "conv.ingot").stdout
    run_conv(ingot, "conv.ingot")


def test_only_an_engine_that_uses_cudnn_is_rebuilt_when_it_changes(ingot, fakes, conv, monkeypatch):
    ingot("build", conv, "-o", "with.ingot", "--time-limit", 0)
    ingot("build", conv, "-o", "without.ingot", "--time-limit", 0, "--exclude-tactic", "cudnn/*")
    monkeypatch.setenv("FAKE_CUDNN_VERSION", "90200")
    assert "rebuilding" in run_conv(ingot, "with.ingot")
    assert "rebuil" not in run_conv(ingot, "without.ingot")
    monkeypatch.setenv("INGOT_CUDA_DISABLE", "cudnn,cublaslt")
    assert "rebuil" not in run_conv(ingot, "without.ingot")


def test_an_exclusive_gpu_is_tuned_before_the_build_takes_it(ingot, fakes, conv, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_EXCLUSIVE", "gpu.lock")
    said = ingot("build", conv, "-o", "conv.ingot", "--verbose", *FEW_CANDIDATES).stderr
    assert "chose ingot/simt_" in said
    assert "warning" not in said
    run_conv(ingot, "conv.ingot")
    assert "in exclusive-process mode" in ingot("doctor").stdout


def test_an_exclusive_gpu_is_given_back_after_calibration(ingot, fakes, conv, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_EXCLUSIVE", "gpu.lock")
    flags = (
        "--precision",
        "bf16",
        "--max-error",
        0.1,
        "--exclude-tactic",
        "*patch*",
        "--exclude-tactic",
        "*wgmma*",
        *FEW_CANDIDATES,
    )
    assert "chose ingot/" in ingot("build", conv, "-o", "conv.ingot", "--verbose", *flags).stderr


def test_an_exclusive_gpu_that_is_held_is_named(ingot, fakes, conv, monkeypatch):
    monkeypatch.setenv("FAKE_CUDA_EXCLUSIVE", "gpu.lock")
    with open("gpu.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        said = ingot("build", conv, "-o", "conv.ingot", status=1).stderr
    assert "exclusive-process mode, and another process holds it" in said


def await_condition(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_worker_finishes_its_kernel_when_its_build_ends(ingot, fakes, conv, monkeypatch, number):
    log = Path("kernels.log")
    monkeypatch.setenv("FAKE_CUDA_KERNEL_LOG", str(log))
    command = [ingot.path, "build", conv, "-o", "conv.ingot", *FEW_CANDIDATES]
    # A shell's background jobs ignore SIGINT, and so would their children.
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as build:
        await_condition(lambda: log.exists() and log.read_text() == "(")
        (worker,) = Path(f"/proc/{build.pid}/task/{build.pid}/children").read_text().split()
        build.send_signal(number)

    def has_ended():
        try:
            return "zombie" in Path(f"/proc/{worker}/status").read_text()
        except OSError:
            return True

    await_condition(has_ended)
    assert log.read_text().endswith(")")
    assert not Path("conv.ingot").exists()
