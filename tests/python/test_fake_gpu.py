"""A GPU's memory and NVIDIA's libraries, on the fake driver."""

import os
from pathlib import Path

import pytest
from python_support import run_python

FAKES = Path(os.environ["INGOT"]).resolve().parents[1] / "fake_cuda"
pytestmark = pytest.mark.skipif(not FAKES.is_dir(), reason="Ingot was built without CUDA")


def on_fake_gpu(source, nvrtc=FAKES / "nvrtc", **variables):
    folders = f"{FAKES}/driver:{nvrtc}"
    variables |= {"INGOT_CUDA_LIBRARY_PATH": folders, "INGOT_CUDA_DISABLE": "cudnn,cublaslt", "INGOT_DEVICE": "cuda"}
    done = run_python(source, **variables)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_dlpack_on_a_gpu_is_asked_for_the_stream_and_gets_results_there():
    source = """
        import numpy as np, ingot
        from ingot._frameworks import Framework
        from python_support import Foreign, X, build

        engine = build("g (float[n, 2] x) => (float[n, 2] y) { y = Neg(x) }")
        on_gpu, streams = Framework().copy_of((X.ctypes.data, 1, X.shape, -1), 0, 0), []
        given = Foreign(on_gpu)
        given.__dlpack__ = lambda stream, **options: streams.append(stream) or on_gpu.__dlpack__(**options)
        y = engine.run({"x": given})["y"]
        print(y.device, streams, np.array_equal(y, -X), np.array_equal(engine.run({"x": y})["y"], X))
        try:
            engine.run({"x": ingot.Tensor(y.address, y.dtype, y.shape, "cuda:1")})
        except ingot.Error as error:
            print(error.cause)
    """
    assert on_fake_gpu(source) == "cuda:0 [1] True True\nits memory is on cuda:1, and the engine runs on cuda:0\n"


def test_one_build_takes_the_libraries_of_an_older_driver(tmp_path):
    (tmp_path / "libnvrtc.so.12").write_bytes((FAKES / "nvrtc/libnvrtc.so").read_bytes())
    source = """
        from python_support import X, build

        engine = build("g (float[2, 2] x) => (float[2, 2] y) { y = Neg(x) }")
        print(engine.run({"x": X})["y"].sum(), "libnvrtc.so.12" in open("/proc/self/maps").read())
    """
    assert on_fake_gpu(source, tmp_path, FAKE_CUDA_VERSION="12080") == "-5.0 True\n"
