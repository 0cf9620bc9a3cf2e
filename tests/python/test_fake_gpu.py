"""A GPU's memory and NVIDIA's libraries, on the fake driver."""

import os
from pathlib import Path

import pytest
from python_support import run_python

FAKES = Path(os.environ["INGOT"]).resolve().parents[1] / "fake_cuda"
pytestmark = pytest.mark.skipif(not FAKES.is_dir(), reason="Ingot was built without CUDA")


def on_fake_gpu(source, nvrtc=FAKES / "nvrtc", **variables):
    folders = f"{FAKES}/driver:{nvrtc}"
    variables.setdefault("INGOT_TENSORRT", "8")  # It has the calls of release 10 too.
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
    assert on_fake_gpu(source, tmp_path, FAKE_CUDA_VERSION="12000") == "-5.0 True\n"


EMULATING = """
    import ingot
    from python_support import X, build

    said = []
    try:
        engine = build("g (float[2, 2] x) => (float[2, 2] y) { y = Neg(x) }", logger=lambda _, text: said.append(text))
        print(engine.run({"x": X})["y"].sum(), said[0])
    except ingot.Error as error:
        print(error.cause)
"""


def test_a_gpu_stands_in_for_an_older_architecture_only():
    assert on_fake_gpu(EMULATING, INGOT_CUDA_ARCH="75").startswith("-5.0 device: cuda:0 (Fake GPU through PTX")
    assert "only sm_80" in on_fake_gpu(EMULATING, INGOT_CUDA_ARCH="86", FAKE_CUDA_ARCHITECTURE="80")
    assert "not 61, 70, 75" in on_fake_gpu(EMULATING, INGOT_CUDA_ARCH="turing")


def test_a_loaded_engine_keeps_its_file_out_of_memory_and_outlives_it(tmp_path):
    source = f"""
        import numpy as np, onnx, ingot
        from pathlib import Path
        from python_support import build, model

        def resident():
            return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

        graph = "g (int64[n] x, float[2] shift) => (float[n, 2] y) {{ row = Gather(table, x) y = Add(row, shift) }}"
        lookup = onnx.load_from_string(model(graph))
        table = np.arange(1 << 23, dtype=np.float32).reshape(-1, 2)
        for name, value in ("table", table), ("shift", np.float32([0, 0])):
            lookup.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
        path = Path("{tmp_path}/lookup.ingot")
        build(lookup.SerializeToString()).save(path)
        file = path.read_bytes()

        before = resident()
        engine = ingot.Engine.load(path)
        on_host = resident() - before - table.nbytes  # The fake GPU's memory is this process's.
        assert on_host < len(file) / 10, on_host
        path.write_bytes(b"")
        path.unlink()
        assert engine.to_bytes() == file
        engine.save(path)
        assert resident() - before - table.nbytes < len(file) / 10
        assert path.read_bytes() == file
        print(engine.run({{"x": np.int64([4000000]), "shift": np.float32([1, 2])}})["y"].astype(int))
    """
    folder = Path(os.environ["INGOT"]).parent  # The temporary folder may be in memory.
    assert on_fake_gpu(source, INGOT_SPILL_FOLDER=str(folder)) == "[[8000001 8000003]]\n"


TENSORRT_LOOKUP = """
        import ctypes, numpy as np
        from ingot._device_memory import _call, _on_gpu
        from ingot._frameworks import Framework
        from test_tensorrt import LOOKUP, context_for, trt

        class Printer(trt.ILogger):
            def log(self, severity, message):
                if severity <= trt.Logger.ERROR:
                    print(message)

        def on_gpu(array, number):
            return Framework().copy_of((array.ctypes.data, number, array.shape, -1), 0, 0)

        context = context_for(Printer(), LOOKUP)
        indices, results = np.int64([1, 9]), np.float32([0])
        good, bad, y = on_gpu(indices[:1], 7), on_gpu(indices[1:], 7), on_gpu(results, 1)
        context.set_input_shape("x", [1])
        context.set_tensor_address("y", y.address)
"""


@pytest.mark.parametrize(
    "ending",
    [
        "del context; print('told')",
        "context.__exit__(); print('told')",
        "assert not context.execute_v2([good.address, y.address]); print('told')",
        "np.asarray(y); assert not context.execute_async_v2([good.address, y.address], 0); print('told')",
        "",
    ],
)
def test_an_error_after_execute_async_v3_is_logged(ending):
    source = f"""
        context.set_tensor_address("x", bad.address)
        assert context.execute_async_v3(0)
        {ending}
    """
    first, *rest = on_fake_gpu(TENSORRT_LOOKUP + source).splitlines()
    assert '"lookup" (Gather): an index is out of range' in first
    assert rest == ["told"] * bool(ending)


@pytest.mark.parametrize(
    "start",
    [
        "context.execute_async_v2([good.address, y.address], 0, input_consumed=event.value)",
        "context.set_input_consumed_event(event.value) and context.execute_async_v3(0)",
    ],
)
def test_the_event_for_the_inputs_follows_the_run(start):
    source = f"""
        before, event, ms = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_float()
        context.set_tensor_address("x", good.address)
        with _on_gpu(0):
            _call("cuEventCreate", ctypes.byref(before), 0)
            _call("cuEventCreate", ctypes.byref(event), 0)
            _call("cuEventRecord", before, None)
            assert {start}
            _call("cuEventSynchronize", event)
            _call("cuEventElapsedTime", ctypes.byref(ms), before, event)
        print(ms.value > 0, np.asarray(y))
    """
    assert on_fake_gpu(TENSORRT_LOOKUP + source) == "True [20.]\n"


def test_execute_v2_recovers_from_an_overflow_and_execute_async_v2_reports_it():
    source = """
        import numpy as np, onnx
        from ingot._frameworks import Framework
        from test_tensorrt import Recorder, model, prepare, trt

        product = onnx.load_from_string(model("g (float[8, 64] x) => (float[8, 64] y) { y = MatMul(x, w) }"))
        product.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((64, 64), np.float32), "w"))
        large = np.full((8, 64), 1 << 17, np.float32)
        for waits in True, False:
            builder, network, config = prepare(logger := Recorder(), product.SerializeToString())
            config.set_flag(trt.BuilderFlag.FP16)
            context = builder.build_engine(network, config).create_execution_context()
            x, y = (Framework().copy_of((large.ctypes.data, 1, large.shape, -1), 0, 0) for _ in range(2))
            if not waits:
                assert context.execute_async_v2([x.address, y.address], 0) and np.asarray(y).size
                assert not context.execute_async_v2([x.address, y.address], 0)
            assert context.execute_v2([x.address, y.address])
            print(np.unique(y), "results are wrong" in "".join(logger.problems))

        # Runs are being checked now, which a capture does not allow.
        import ctypes
        from ingot._device_memory import _call, _on_gpu

        stream, graph = ctypes.c_void_p(), ctypes.c_void_p()
        with _on_gpu(0):
            _call("cuStreamCreate", ctypes.byref(stream), 0)
            _call("cuStreamBeginCapture_v2", stream, 0)
            assert context.execute_async_v2([x.address, y.address], stream.value), logger.problems
            _call("cuStreamEndCapture", stream, ctypes.byref(graph))
    """
    assert on_fake_gpu(source) == "[8.388608e+06] False\n[8.388608e+06] True\n"


def test_a_generator_that_runs_ahead_of_the_host_gives_the_same_tokens():
    source = """
        import ingot, onnx
        from toy_decoder import Oracle, counting_from_its_cache, toy_decoder

        onnx.save(counting_from_its_cache(toy_decoder("concat")), "model.onnx")
        generator = ingot.Generator(".", max_length=20, max_batch=2, prompt_chunk=2, time_limit=0)
        prompts = [[5, 900, 7], [1, 2, 3, 4, 5, 6]]
        next(generator.stream([[9]]))  # Its steps are still running when the next request starts.
        print(generator.generate(prompts) == [Oracle().greedy(prompt, 20 - len(prompt)) for prompt in prompts])
    """
    assert on_fake_gpu(source).split() == ["True"]


def test_the_profiles_of_a_loaded_engine_share_their_weights_on_the_device():
    source = f"""
        import ctypes, os
        os.environ["INGOT_CUDA_LIBRARY_PATH"] = "{FAKES}/spy:" + os.environ["INGOT_CUDA_LIBRARY_PATH"]
        from test_tensorrt_layers import *

        case = Case()
        table = case.constant(normal(1 << 19, 4), np.float32)  # 8 MiB.
        case.net.mark_output(case.net.add_gather(table, case.input(np.int32([0]), (-1,)), 0).get_output(0))
        for most in 2, 4, 8:
            profile = case.builder.create_optimization_profile()
            profile.set_shape("in0", [1], [most], [most])
            case.config.add_optimization_profile(profile)
        engine = case.build()
        print(engine.num_optimization_profiles, ctypes.CDLL("{FAKES}/spy/libcuda.so.1").spy_bytes_in_use() >> 23)
    """
    assert on_fake_gpu(source, INGOT_TENSORRT="10", LD_LIBRARY_PATH=f"{FAKES}/driver") == "3 1\n"
