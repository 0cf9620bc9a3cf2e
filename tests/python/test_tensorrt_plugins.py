"""TensorRT's plugins from a library: tests/compat/plugins. tests/compat/programs/yolov3_7.cpp has the older kinds."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from python_support import model
from test_tensorrt import logger  # noqa: F401
from test_tensorrt_layers import Case, normal

import ingot.tensorrt as trt
import process

COMMAND = Path(os.environ["INGOT"])
LIBRARY = COMMAND.parent.parent / "lib/libnvinfer_test_plugins.so"
ADD = """g (float[1, 3, 2, w] x) => (float[1, 3, 2, w] y) {{
    y = test.AddChannel<plugin_version = "2", offset = 10.0, format = {}>(x) }}"""


@pytest.fixture
def registry(logger):  # noqa: F811
    trt.get_plugin_registry().load_library(LIBRARY)
    return trt.get_plugin_registry()


@pytest.mark.parametrize("layout", [trt.TensorFormat.LINEAR, trt.TensorFormat.CHW2, trt.TensorFormat.HWC8])
def test_a_node_finds_its_creator_and_each_context_has_a_clone_in_its_format(registry, layout):
    case = Case(graph=model(ADD.format(int(layout))))
    assert case.net.get_layer(0).type == trt.LayerType.PLUGIN_V2
    profile = case.builder.create_optimization_profile()
    profile.set_shape("x", (1, 3, 2, 1), (1, 3, 2, 4), (1, 3, 2, 7))
    case.config.add_optimization_profile(profile)
    engine = case.build()
    first, second = engine.create_execution_context(), engine.create_execution_context()
    for context, width, earlier_runs in (first, 5, 0), (first, 2, 1), (second, 7, 0):
        x = case.inputs["x"] = normal(1, 3, 2, width)
        case.expected["y"] = x + np.float32([0, 10, 20]).reshape(3, 1, 1) + earlier_runs
        case.check(context)


def test_a_v3_plugin_has_shape_inputs_and_sizes_that_depend_on_data(registry):
    case, field = Case(), trt.PluginField("least", np.float32([2]), trt.PluginFieldType.FLOAT32)
    plugin = registry.get_creator("Above", "1").create_plugin("above", [field], trt.TensorRTPhase.BUILD)
    x = case.input(np.float32([3, 1, 4, 1, 5, 9]), (-1,))
    for most, expected in (3, [3, 4, 5]), (5, [3, 4, 5, 9]):
        found = case.net.add_plugin_v3([x], [case.constant([most])], plugin).get_output(0)
        case.expect(case.net.add_unary(found, trt.UnaryOperation.NEG), np.negative(expected))
    case.check()


def test_exec_loads_them_and_names_one_that_is_missing(logger):  # noqa: F811
    Path("add.onnx").write_bytes(model(ADD.format(0)))
    np.zeros(42, np.float32).tofile("x.raw")
    timing = "--builderOptimizationLevel=0", "--duration=0", "--warmUp=0"
    process.run(
        COMMAND,
        "exec",
        "--onnx=add.onnx",
        f"--staticPlugins={LIBRARY}",
        "--shapes=x:1x3x2x7",
        "--saveEngine=e",
        *timing,
    )
    process.run(
        COMMAND,
        "exec",
        "--loadEngine=e",
        f"--staticPlugins={LIBRARY}",
        "--loadInputs=x:x.raw",
        "--exportOutput=y.json",
        *timing,
    )
    assert json.loads(Path("y.json").read_text())[0]["values"] == [0] * 14 + [10] * 14 + [20] * 14
    assert 'creator for plugin "AddChannel"' in process.run(COMMAND, "exec", "--loadEngine=e", status=1).stderr
