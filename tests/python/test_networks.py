"""Networks in code, and calibration."""

import numpy as np
import onnxruntime
import pytest
from python_support import DENSE, X, build, model, refused
from random_inputs import normal

import ingot
from accuracy import relative_error

rng = np.random.default_rng(0)


def random(*shape):
    return normal(rng, *shape)


def test_layers_agree_with_onnx_runtime_on_the_saved_network():
    network = ingot.Network()
    x = network.add_input("x", np.float32, ["batch", 3, 8, 8])
    x = network.conv(x, random(4, 3, 3, 3), random(4), strides=2, pads=1)
    x = network.batch_norm(x, random(4), random(4), random(4), np.ones(4, np.float32))
    x = network.conv_transpose(network.apply("LeakyRelu", x, alpha=0.1), random(4, 2, 2, 2), strides=(2, 2))
    x = network.average_pool(network.max_pool(x, 2, strides=2), (3, 3), pads=1)
    x = network.slice(network.resize(x, [1, 1, 2, 2]), -1, 0, 6)
    assert network.info(x)[1:] == ("float32", ("batch", 2, 8, 6))
    x = network.layer_norm(network.reshape(x, [0, -1]), random(96), random(96))
    network.mark_output(network.apply("Add", network.linear(x, random(5, 96)), network.constant(random(5))), "y")
    inputs = {"x": random(2, 3, 8, 8)}
    (expected,) = onnxruntime.InferenceSession(network.to_bytes()).run(None, inputs)
    np.testing.assert_allclose(build(network).run(inputs)["y"], expected, rtol=1e-4, atol=1e-4)


def test_attributes_of_every_kind():
    network = ingot.Network()
    network.add_input("which", bool, [])
    branches = {}
    for name, attribute in ("then_branch", {"value_floats": [1, 2.5]}), ("else_branch", {"value": X[1]}):
        branches[name] = network.subgraph()
        branches[name].mark_output(branches[name].apply("Constant", **attribute))
    network.add_node("If", "which", "chosen", branches)
    padded = network.apply("Pad", "chosen", network.apply("Constant", value_ints=(1, 0)), mode="edge")
    network.mark_output(network.apply("Cast", padded, to=11), "y")
    engine = build(network)
    assert [engine.run({"which": which})["y"].tolist() for which in (True, False)] == [[1, 1, 2.5], [0, 0, 3]]


def test_a_loaded_model_is_edited():
    network = ingot.Network.from_bytes(model(DENSE))
    assert network.nodes[1] == ingot.NodeInfo("activation", "", "Relu", ("sums",), ("y",))
    network.replace_node("activation", "Abs", "sums")
    network.mark_output("sums")
    assert [y[0].tolist() for y in build(network).run({"x": X}).values()] == [[5, 3, 9], [5, -3, 9]]
    network.unmark_output("y")
    assert [output.name for output in network.outputs] == ["sums"]
    with refused("invalid_argument", "missing"):
        network.apply("Relu", "missing")


@pytest.fixture
def layers():
    network = ingot.Network()
    x = network.add_input("x", "float32", ["batch", 64])
    network.mark_output(network.linear(network.apply("Relu", network.linear(x, random(64, 64))), random(32, 64)), "y")
    return network


def error_of(engine, network):
    inputs = {"x": random(64, 64)}
    exact = build(network).run(inputs)["y"]
    return relative_error(engine.run(inputs)["y"], exact)


def test_calibration_reads_an_iterator_and_its_cache_serves_again(layers):
    caches = []
    calibration = ingot.Calibration(samples=(random(16, 64) for _ in range(8)), write_cache=caches.append)
    engine = build(layers, precision="int8", calibration=calibration)
    assert 2e-3 < error_of(engine, layers) < 5e-2
    again = build(layers, precision="int8", calibration=ingot.Calibration(cache=caches[0]))
    assert np.array_equal(again.run({"x": X.repeat(32, 1)})["y"], engine.run({"x": X.repeat(32, 1)})["y"])


def test_max_error_keeps_layers_in_higher_precision(layers):
    samples = [{"x": random(16, 64)} for _ in range(8)]
    assert error_of(build(layers, precision="int8", calibration=samples, max_error=2e-3), layers) < 2e-3


def test_an_iterator_raises_its_own_exception(layers):
    def samples():
        yield random(4, 64)
        raise LookupError("no more images")

    with pytest.raises(LookupError, match="no more images"):
        build(layers, precision="int8", calibration=samples())
