"""ingot.tensorrt, driven as deployment scripts drive TensorRT. Their addresses are the host's here."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from python_support import DENSE, LOOKUP, NONZERO, X, Y, model, run_python

import ingot.tensorrt as trt
import process
from accuracy import relative_error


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


def prepare(logger, graph=DENSE, *ranges, flags=1):
    builder = trt.Builder(logger)
    network = builder.create_network(flags)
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
    assert engine.get_tensor_profile_shape("x", 1) == [(4, 2), (4, 2), (8, 2)]
    context = engine.create_execution_context()
    assert context.get_tensor_shape("y") == (-1, 3)
    for x, expected in (X, Y), (X[1:], Y[1:]):
        assert context.set_input_shape("x", x.shape)
        y = np.zeros(context.get_tensor_shape("y"), trt.nptype(engine.get_tensor_dtype("y")))
        assert context.set_tensor_address("x", x.ctypes.data) and context.set_tensor_address("y", y.ctypes.data)
        assert context.execute_async_v3(stream_handle=0)
        assert (y.dtype, y.tolist()) == (np.float16, expected)
    assert logger.problems == []


def test_scripts_for_release_8():
    cases = Path(__file__).with_name("tensorrt_8_cases.py")
    process.run(
        sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", cases, env=os.environ | {"INGOT_TENSORRT": "8"}
    )


def test_an_output_allocator_gets_a_size_that_depends_on_data(logger):
    class Allocator(trt.IOutputAllocator):
        def reallocate_output(self, tensor_name, memory, size, alignment):
            self.memory = np.zeros(size, np.uint8)
            return self.memory.ctypes.data

        def notify_shape(self, tensor_name, shape):
            self.shape = shape

    builder, network, config = prepare(logger, NONZERO)
    context = builder.build_engine_with_config(network, config).create_execution_context()
    allocator, x = Allocator(), np.array([0, 4, 0, 7], np.float32)
    context.set_output_allocator("y", allocator)
    context.set_input_shape("x", x.shape)
    context.set_tensor_address("x", x.ctypes.data)
    assert context.execute_async_v3(0)
    assert allocator.shape == context.get_tensor_shape("y") == (1, 2)
    assert allocator.memory.view(np.int64).tolist() == [1, 3]


def test_failures_are_logged_and_return_none_or_false(logger):
    builder, network, config = prepare(logger, DENSE, [(1, 2), (2, 2), (3, 2)])
    context = builder.build_engine_with_config(network, config).create_execution_context()
    parser = trt.OnnxParser(builder.create_network(), logger)
    config.default_device_type = trt.DeviceType.DLA
    for cause, call in [
        ("missing.onnx", lambda: parser.parse_from_file("missing.onnx")),
        ("engine", lambda: trt.Runtime(logger).deserialize_cuda_engine(b"ftrt" * 100)),
        ("DLA", lambda: builder.build_serialized_network(network, config)),
        ("was given no shape", lambda: context.execute_async_v3(0)),
        ("9", lambda: context.set_input_shape("x", (9, 2))),
        ("has no address", lambda: context.set_input_shape("x", (2, 2)) and context.execute_async_v3(0)),
        ('"z"', lambda: context.set_tensor_address("z", 8)),
        ("2 bindings", lambda: context.execute_v2([8])),
    ]:
        assert not call()
        assert cause in logger.problems.pop()
    assert parser.num_errors == 1 and "missing.onnx" in str(parser.get_error(0))


def context_for(logger, graph):
    builder, network, config = prepare(logger, graph)
    return builder.build_engine_with_config(network, config).create_execution_context()


def addresses(*arrays):
    return [array.ctypes.data for array in arrays]


def test_an_input_that_is_also_an_output_has_two_bindings(logger):
    context = context_for(logger, "g (float[2] x) => (float[2] x, float[2] y) { y = Neg(x) }")
    assert list(context.engine) == ["x", "x", "y"]
    x, same, y, other = np.float32([[1, 2], [0, 0], [0, 0], [3, 4]])
    assert context.execute_v2(addresses(x, same, y))
    assert (same.tolist(), y.tolist()) == ([1, 2], [-1, -2])
    assert context.set_tensor_address("x", other.ctypes.data) and context.execute_async_v3(0)
    assert (same.tolist(), y.tolist()) == ([1, 2], [-3, -4])


def test_the_run_that_meets_an_error_reports_it(logger):
    context, x, y = context_for(logger, LOOKUP), np.int64([9]), np.float32([0])
    assert context.set_input_shape("x", [1]) and not context.execute_v2(addresses(x, y))
    x[0] = 1
    assert context.execute_v2(addresses(x, y)) and y[0] == 20 and len(logger.problems) == 1


@pytest.mark.parametrize(
    "side, member, value, cause",
    [
        ("get_input", "dtype", trt.int8, "not scaled"),
        ("get_output", "dtype", trt.int8, "not scaled"),
    ],
)
def test_a_change_that_would_not_be_honoured_is_refused(logger, side, member, value, cause):
    builder, network, config = prepare(logger, "g (int32[n, m] x) => (int32[n, m] y) { y = Neg(x) }")
    tensor = getattr(network, side)(0)
    declared = getattr(tensor, member)
    setattr(tensor, member, value)
    assert builder.build_engine_with_config(network, config) is None and cause in logger.problems.pop()
    setattr(tensor, member, declared)
    assert builder.build_engine_with_config(network, config)


@pytest.mark.parametrize("flag", [trt.BuilderFlag.INT8, trt.BuilderFlag.FP8])
def test_a_quantised_build_calibrates_on_whole_batches_or_warns(logger, flag):
    class Calibrator(trt.IInt8MinMaxCalibrator):
        def __init__(self):
            self.batches = iter([addresses(X)])

        def get_batch_size(self):
            return len(X)

        def get_batch(self, names):
            return next(self.batches, None)

        def write_calibration_cache(self, cache):
            self.scales = dict(line.split(": ") for line in bytes(cache).decode().splitlines()[1:])

    builder, network, config = prepare(logger)
    config.set_flag(flag)
    assert (
        builder.build_engine_with_config(network, config)
        and f"{flag.name.lower()} changes nothing" in logger.problems.pop()
    )
    config.int8_calibrator = calibrator = Calibrator()
    assert builder.build_engine_with_config(network, config)
    assert np.frombuffer(bytes.fromhex(calibrator.scales["x"]), ">f4")[0] == pytest.approx(X.max() / 127)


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
        context, y = (
            builder.build_engine_with_config(network, config).create_execution_context(),
            np.zeros_like(batches[0]),
        )
        assert context.set_input_shape("x", y.shape) and context.execute_v2([batches.ctypes.data, y.ctypes.data])
        return relative_error(y, batches[0] @ weights)

    calibrated = error()
    assert 1e-3 < calibrated < 5e-2
    assert (error(), config.int8_calibrator.given) == (calibrated, 5)

    config.int8_calibrator = None
    network.get_input(0).set_dynamic_range(-1, 1)
    assert 1e-3 < error() < 5e-2
    network.get_layer(0).precision = trt.float32
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    assert error() < 1e-5


def test_parse_builds_the_bytes_and_takes_only_external_data_from_the_path(logger):
    saved = onnx.load_from_string(model(DENSE))
    for tensor in saved.graph.initializer:
        tensor.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), tensor.name))
    Path("models").mkdir()
    onnx.save(saved, "models/dense.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    edited = onnx.load("models/dense.onnx", load_external_data=False)
    edited.graph.node[1].op_type = "Neg"
    builder = trt.Builder(logger)
    for path in "models/dense.onnx", "models/unsaved.onnx":
        network, y = builder.create_network(), np.zeros((2, 3), np.float32)
        assert trt.OnnxParser(network, logger).parse(edited.SerializeToString(), path)
        context = builder.build_engine_with_config(network, prepare(logger)[2]).create_execution_context()
        assert context.set_input_shape("x", X.shape) and context.execute_v2(addresses(X, y))
        assert y.tolist() == [[-5, 3, -9], [-12, -5, -18]]
    assert not trt.OnnxParser(builder.create_network(), logger).parse(b"no model", "models/dense.onnx")


def test_what_cannot_be_honoured_cannot_be_set(logger):
    builder, network, config = prepare(logger)
    context = builder.build_engine_with_config(network, config).create_execution_context()
    for owner, name in [
        (builder, "gpu_allocator"),
        (config, "algorithm_selector"),
        (config, "max_workspace_size"),
        (context.engine, "weight_streaming_budget"),
        (network.get_layer(0), "num_inputs"),
        (network, "has_implicit_batch_dimension"),
    ]:
        with pytest.raises(AttributeError, match=f"{name}|no setter"):
            setattr(owner, name, 4096)
    builder.gpu_allocator = None
    assert logger.problems == []


def test_allowed_formats_cannot_all_be_vectorised(logger):
    builder, network, config = prepare(logger)
    network.get_input(0).allowed_formats = 1 << trt.TensorFormat.CHW16
    assert builder.build_engine_with_config(network, config) is None and "LINEAR" in logger.problems.pop()
    network.get_input(0).allowed_formats |= 1 << trt.TensorFormat.LINEAR
    assert builder.build_engine_with_config(network, config) and logger.problems == []


@pytest.mark.parametrize(
    "change, words",
    [
        (lambda network, config: setattr(network.get_layer(0).get_output(0), "dtype", trt.float16), "no input or"),
        (lambda network, config: setattr(network.get_layer(0), "precision", trt.float32), "without OBEY"),
        (lambda network, config: network.get_input(0).set_dynamic_range(-1, 1), "neither INT8 nor FP8"),
    ],
)
def test_a_setting_that_the_build_does_not_use_is_warned_of(logger, change, words):
    builder, network, config = prepare(logger)
    change(network, config)
    assert builder.build_engine_with_config(network, config)
    assert len(logger.problems) == 1 and words in logger.problems[0]


def test_a_strongly_typed_network_keeps_its_types(logger):
    builder, network, config = prepare(logger, flags=1 << trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED)
    config.set_flag(trt.BuilderFlag.FP16)
    assert builder.build_engine_with_config(network, config) and "strongly typed" in logger.problems.pop()


def test_a_layers_precision_and_output_types_are_kept_apart(logger):
    layer = prepare(logger)[1].get_layer(0)
    layer.set_output_type(0, trt.float16)
    assert (layer.precision_is_set, layer.output_type_is_set(0), layer.get_output_type(0)) == (False, True, trt.float16)
    layer.reset_output_type(0)
    assert (layer.output_type_is_set(0), layer.get_output_type(0)) == (False, trt.float32)
    with pytest.raises(IndexError):
        layer.set_output_type(1, trt.float32)


@pytest.mark.parametrize("precision", [trt.BuilderFlag.FP16, trt.BuilderFlag.BF16])
@pytest.mark.parametrize("by_output_type", [False, True])
def test_a_layer_is_held_in_fp32(logger, precision, by_output_type):
    """The name `dense[0]`, read as a glob, would match `dense0`."""
    weights = np.random.default_rng(0).uniform(0.5, 1, (2, 64, 64)).astype(np.float32)
    graph = "g (float[8, 64] x) => (float[8, 64] y, float[8, 64] z) { y = MatMul(x, v) n = Abs(x) z = MatMul(n, w) }"
    two = onnx.load_from_string(model(graph))
    two.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, "vw"))
    two.graph.node[0].name, two.graph.node[2].name = "dense[0]", "dense0"
    builder, network, config = prepare(logger, two.SerializeToString())
    config.set_flag(precision)

    def which_are_exact():
        x, results = weights[1, :8], np.zeros((2, 8, 64), np.float32)
        assert (
            builder.build_engine_with_config(network, config)
            .create_execution_context()
            .execute_v2(addresses(x, *results))
        )
        return np.isclose(results, x @ weights, rtol=2e-6, atol=0).all((1, 2)).tolist()

    assert which_are_exact() == [False, False]
    if by_output_type:
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        network.get_layer(0).set_output_type(0, trt.float32)
    else:
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
        network.get_layer(0).precision = trt.float32
    assert which_are_exact() == [True, False] and logger.problems == []


@pytest.mark.parametrize("dtype", [trt.float16, trt.int8, trt.int32])
def test_a_constraint_that_cannot_be_met_fails_or_warns(logger, dtype):
    builder, network, config = prepare(logger)
    network.get_layer(0).precision = dtype
    config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
    assert (
        builder.build_engine_with_config(network, config)
        and 'layer "projection": it cannot be' in logger.problems.pop()
    )
    config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    assert builder.build_engine_with_config(network, config) is None and "computes in float32" in logger.problems.pop()
