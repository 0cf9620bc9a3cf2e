"""ingot.tensorrt, driven as deployment scripts drive TensorRT. Their addresses are the host's here."""

from pathlib import Path

import numpy as np
import pytest
from python_support import DENSE, NONZERO, X, Y, model, run_python

import ingot.tensorrt as trt


class Recorder(trt.ILogger):
    def __init__(self):
        trt.ILogger.__init__(self)
        self.problems = []

    def log(self, severity, msg):
        if severity <= trt.Logger.WARNING:
            self.problems.append(msg)


@pytest.fixture
def logger(monkeypatch):
    monkeypatch.setenv("INGOT_DEVICE", "cpu")
    return Recorder()


def prepare(logger, graph=DENSE, *ranges):
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    assert trt.OnnxParser(network, logger).parse(model(graph) if isinstance(graph, str) else graph)
    config = builder.create_builder_config()
    config.builder_optimization_level = 0
    for shapes in ranges:
        profile = builder.create_optimization_profile()
        profile.set_shape("x", *shapes)
        config.add_optimization_profile(profile)
    return builder, network, config


def test_a_script_in_the_style_of_10(logger):
    builder, network, config = prepare(logger, DENSE, [(1, 2), (2, 2), (3, 2)], [(4, 2), (4, 2), (8, 2)])
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, 1 << 20)
    network.get_output(0).dtype = trt.float16
    assert (network.get_input(0).shape, network.get_layer(0).type) == ([-1, 2], trt.LayerType.MATRIX_MULTIPLY)
    Path("dense.engine").write_bytes(builder.build_serialized_network(network, config))
    assert trt.init_libnvinfer_plugins(logger, "")
    with trt.Runtime(logger) as runtime:
        engine = runtime.deserialize_cuda_engine(Path("dense.engine").read_bytes())

    names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
    assert [engine.get_tensor_mode(name) for name in names] == [trt.TensorIOMode.INPUT, trt.TensorIOMode.OUTPUT]
    assert engine.get_tensor_profile_shape("x", 0) == [(1, 2), (2, 2), (8, 2)]
    context = engine.create_execution_context()
    assert context.get_tensor_shape("y") == (-1, 3)
    for x, expected in (X, Y), (X[1:], Y[1:]):
        assert context.set_input_shape("x", x.shape)
        y = np.zeros(context.get_tensor_shape("y"), trt.nptype(engine.get_tensor_dtype("y")))
        assert context.set_tensor_address("x", x.ctypes.data) and context.set_tensor_address("y", y.ctypes.data)
        assert context.execute_async_v3(stream_handle=0)
        assert (y.dtype, y.tolist()) == (np.float16, expected)
    assert logger.problems == []


def test_a_script_in_the_style_of_8(logger):
    builder, network, config = prepare(logger)
    config.max_workspace_size = 1 << 20
    network.get_input(0).shape = [2, 2]
    with builder.build_engine(network, config) as engine, engine.create_execution_context() as context:
        arrays = [
            np.zeros(engine.get_binding_shape(name), trt.nptype(engine.get_binding_dtype(name))) for name in engine
        ]
        assert [engine.binding_is_input(index) for index in range(engine.num_bindings)] == [True, False]
        assert trt.volume(engine.get_binding_shape(engine.get_binding_index("y"))) == 6
        arrays[0][:] = X
        for execute in context.execute_v2, lambda addresses: context.execute_async_v2(addresses, stream_handle=0):
            arrays[1][:] = 0
            assert execute([array.ctypes.data for array in arrays])
            assert arrays[1].tolist() == Y


def test_an_output_allocator_gets_a_size_that_depends_on_data(logger):
    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory, size, alignment):
            self.memory = np.zeros(size, np.uint8)
            return self.memory.ctypes.data

        def notify_shape(self, tensor_name, shape):
            self.shape = shape

    builder, network, config = prepare(logger, NONZERO)
    context = builder.build_engine(network, config).create_execution_context()
    allocator, x = Allocator(), np.array([0, 4, 0, 7], np.float32)
    context.set_output_allocator("y", allocator)
    context.set_input_shape("x", x.shape)
    context.set_tensor_address("x", x.ctypes.data)
    assert context.execute_async_v3(0)
    assert allocator.shape == context.get_tensor_shape("y") == (1, 2)
    assert allocator.memory.view(np.int64).tolist() == [1, 3]


def test_failures_are_logged_and_return_none_or_false(logger):
    builder, network, config = prepare(logger, DENSE, [(1, 2), (2, 2), (3, 2)])
    context = builder.build_engine(network, config).create_execution_context()
    parser = trt.OnnxParser(builder.create_network(), logger)
    config.default_device_type = trt.DeviceType.DLA
    for cause, call in [
        ("missing.onnx", lambda: parser.parse_from_file("missing.onnx")),
        ("engine", lambda: trt.Runtime(logger).deserialize_cuda_engine(b"ftrt" * 100)),
        ("DLA", lambda: builder.build_serialized_network(network, config)),
        ("shape is not set", lambda: context.execute_async_v3(0)),
        ("9", lambda: context.set_input_shape("x", (9, 2))),
        ("address is not set", lambda: context.set_input_shape("x", (2, 2)) and context.execute_async_v3(0)),
        ('"z"', lambda: context.set_tensor_address("z", 8)),
        ("2 bindings", lambda: context.execute_v2([8])),
    ]:
        assert not call()
        assert cause in logger.problems.pop()
    assert parser.num_errors == 1 and "missing.onnx" in str(parser.get_error(0))


def test_the_cpu_is_never_chosen_unasked(monkeypatch):
    monkeypatch.delenv("INGOT_DEVICE")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = run_python("""
        from test_tensorrt import prepare, trt
        builder, network, config = prepare(trt.Logger())
        print(builder.build_serialized_network(network, config))
    """)
    assert done.stdout == "None\n"
    assert "[E] device cuda:0" in done.stderr


@pytest.mark.parametrize("base", [trt.IInt8MinMaxCalibrator, trt.IInt8EntropyCalibrator2, trt.IInt8LegacyCalibrator])
def test_a_calibrator_gives_batches_once_and_then_its_cache(logger, base):
    rng = np.random.default_rng(0)
    batches, weights = rng.uniform(-1, 1, (4, 32, 64)).astype(np.float32), rng.standard_normal((64, 64), np.float32)

    class Calibrator(base):
        cache, given = None, 0

        def get_batch(self, names):
            self.given += 1
            return [batches[self.given - 1].ctypes.data] if self.given <= len(batches) else None

        def read_calibration_cache(self):
            return self.cache

        def write_calibration_cache(self, cache):
            self.cache = cache.tobytes()

    values = ", ".join(map(str, weights.flat))
    graph = f"g (float[n, 64] x) => (float[n, 64] y) <float[64, 64] w = {{{values}}}> {{ [product] y = MatMul(x, w) }}"
    builder, network, config = prepare(logger, graph, [(1, 64), (32, 64), (32, 64)])
    config.set_flag(trt.BuilderFlag.INT8)
    config.int8_calibrator = Calibrator()

    def error():
        context, y = builder.build_engine(network, config).create_execution_context(), np.zeros_like(batches[0])
        assert context.set_binding_shape(0, y.shape) and context.execute_v2([batches.ctypes.data, y.ctypes.data])
        return np.linalg.norm(y - batches[0] @ weights) / np.linalg.norm(y)

    calibrated = error()
    assert 1e-3 < calibrated < 5e-2
    assert (error(), config.int8_calibrator.given) == (calibrated, 5)

    config.int8_calibrator = None
    network.get_input(0).set_dynamic_range(-1, 1)
    assert 1e-3 < error() < 5e-2
    network.get_layer(0).precision = trt.float32
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    assert error() < 1e-5
