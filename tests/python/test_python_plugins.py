"""Plugins written in Python."""

import concurrent.futures
import dataclasses
import gc
import weakref

import numpy as np
import pytest
from python_support import X, build, refused

import ingot


@dataclasses.dataclass
class Repeat(ingot.Plugin):
    domain = "test"
    name = "Repeat"

    times: int = 2
    scale: float = 1.0

    def outputs(self, inputs):
        dtype, (rows, columns) = inputs[0]
        if isinstance(rows, ingot.Size):
            rows.require_at_most(100, "too many rows")
        return [ingot.TensorType(dtype, (rows * self.times, columns))]

    def cpu(self, inputs, outputs):
        outputs[0][:] = np.repeat(inputs[0], self.times, 0) * self.scale


MODEL = "g (float[n, 2] x) => (float[m, 2] y) { [mine] r = test.Repeat<times = 3>(x) y = Neg(r) }"


def test_a_plugin_serves_a_models_node_with_its_attributes_and_symbolic_sizes():
    engine = build(MODEL, plugins=[Repeat(scale=2.0)])
    assert engine.output_shapes({"x": (5, 2)}) == {"y": (15, 2)}

    def agrees(rows):
        x = np.arange(rows * 2, dtype=np.float32).reshape(rows, 2)
        return np.array_equal(engine.run({"x": x})["y"], np.repeat(x, 3, 0) * -2)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(1, 40)))
    with pytest.raises(ingot.Error, match="too many rows"):
        agrees(101)


def test_an_engine_holds_the_attributes_and_needs_the_plugin_to_load():
    network = ingot.Network()
    network.mark_output(network.apply(Repeat(scale=3.0), network.add_input("x", "float32", [2, 2]), times=1), "y")
    saved = ingot.build(network).to_bytes()
    assert np.array_equal(ingot.Engine.from_bytes(saved, plugins=[Repeat()]).run({"x": X})["y"], X * 3)
    with pytest.raises(ingot.Error, match="Repeat"):
        ingot.Engine.from_bytes(saved)


def test_an_engine_keeps_its_plugin_for_as_long_as_it_lives():
    plugin = Repeat()
    plugin.table = np.zeros(1)
    watched = weakref.ref(plugin.table)
    engine = build(MODEL, plugins=[plugin])
    del plugin
    gc.collect()
    assert engine.run({"x": X})["y"].shape == (6, 2)
    assert watched() is not None
    del engine
    gc.collect()
    assert watched() is None


def test_an_exception_names_the_node_and_is_the_cause():
    class Careless(Repeat):
        def cpu(self, inputs, outputs):
            if inputs[0][0, 0] == 1:
                inputs[0][:] = 0
            if inputs[0][0, 0] == 2:
                raise KeyboardInterrupt
            super().cpu(inputs, outputs)

    engine = build(MODEL, plugins=[Careless()])
    with pytest.raises(ingot.Error, match=r"mine.*ValueError.*read-only") as raised:
        engine.run({"x": X})
    assert isinstance(raised.value.__cause__, ValueError)
    with pytest.raises(KeyboardInterrupt):
        engine.run({"x": X * 2})
    assert engine.run({"x": X * 3})["y"][-1].tolist() == [0, -9]


def test_misuse_is_refused():
    sizes = []

    class Hoarder(Repeat):
        def outputs(self, inputs):
            sizes.append(inputs[0].shape[0])
            return super().outputs(inputs)

    build(MODEL, plugins=[Hoarder()])
    with pytest.raises(ValueError, match="valid only"):
        sizes[0] + 1
    with pytest.raises(ingot.Error, match='"count" is not one'):
        build(MODEL.replace("times", "count"), plugins=[Repeat()])
    for given in Repeat, ingot.Plugin():
        with pytest.raises(TypeError):
            build(MODEL, plugins=[given])
    with refused("io", "missing.so"):
        build(MODEL, plugins=["missing.so"])
