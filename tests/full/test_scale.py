"""Build cost is linear in the graph, and weights may pass the 2 GiB of one ONNX file. INGOT names the command."""

import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from process import measure

WIDTH = 8


class Graph:
    def __init__(self):
        self.nodes = []
        self.constants = []

    def add(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def weights(self, *shape):
        values = np.random.default_rng(len(self.constants)).random(shape, np.float32)
        self.constants.append(numpy_helper.from_array(values, f"w{len(self.constants)}"))
        return self.constants[-1].name

    def save(self, result, path, width=WIDTH):
        x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", width]) for name in ("x", result))
        graph = helper.make_graph(self.nodes, "scale", [x], [y], self.constants)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)


def chain(graph, nodes):
    x = "x"
    while len(graph.nodes) < nodes:
        x = graph.add("Add", x, graph.add("Sin", x))
    return x


def layers(graph, nodes):
    x = "x"
    while len(graph.nodes) < nodes:
        normal = graph.add("LayerNormalization", x, graph.weights(WIDTH))
        linear = graph.add("Add", graph.add("MatMul", normal, graph.weights(WIDTH, WIDTH)), graph.weights(WIDTH))
        x = graph.add("Add", x, graph.add("Softmax", graph.add("Relu", linear)))
    return x


def branches(graph, nodes):
    """All are alive at once."""
    ends = [graph.add("MatMul", "x", graph.weights(WIDTH, WIDTH)) for _ in range(nodes // 2)]
    total = ends.pop()
    while ends:
        total = graph.add("Add", total, ends.pop())
    return total


def shapes(graph, nodes):
    """As exporters write them: each reshape works out its sizes from the tensor."""
    x = "x"
    while len(graph.nodes) < nodes:
        turned = graph.add("Transpose", graph.add("Tanh", x))
        x = graph.add("Reshape", graph.add("Transpose", turned), graph.add("Shape", x))
    return x


def ingot(*words):
    """The command's CPU time in seconds, and its peak memory in MiB."""
    usage = measure(os.environ["INGOT"], *words, "--device", "cpu")
    return np.array([usage.cpu_seconds, usage.peak_bytes / 2**20])


@pytest.mark.parametrize("write", [chain, layers, branches, shapes])
def test_ten_times_the_nodes_cost_at_most_fifteen_times_as_much(write, tmp_path):
    costs = {13_000: [], 130_000: []}
    for nodes in costs:
        graph = Graph()
        graph.save(write(graph, nodes), tmp_path / f"{nodes}.onnx")
    # A shared machine's speed drifts by half within seconds, so the two sizes take turns.
    for nodes in ([13_000] * 4 + [130_000]) * 5:
        costs[nodes].append(ingot("build", tmp_path / f"{nodes}.onnx", "-o", tmp_path / "engine", "--time-limit", 0))
    small, large = (np.mean(runs, axis=0) for runs in costs.values())
    print(f"{write.__name__}: seconds and MiB {small.round(3)} to {large.round(3)}")
    assert (large <= 15 * small).all()
    ingot("run", tmp_path / "engine", "--random")


def test_a_build_of_large_convolutions_peaks_below_four_times_the_model_and_300_mb(tmp_path):
    """Without a memory budget, Winograd's method would store each layer's weights at four times their size."""
    channels, side = 512, 64
    graph = Graph()
    graph.constants.append(numpy_helper.from_array(np.array([-1, channels, side, side]), "image"))
    x = graph.add("Reshape", "x", "image")
    for _ in range(32):
        x = graph.add("Conv", x, graph.weights(channels, channels, 3, 3), pads=[1, 1, 1, 1])
    graph.save(graph.add("Flatten", x), tmp_path / "model.onnx", channels * side * side)
    _, mebibytes = ingot("build", tmp_path / "model.onnx", "-o", tmp_path / "engine", "--time-limit", 0)
    assert mebibytes * 2**20 < 4 * (tmp_path / "model.onnx").stat().st_size + 300e6


def test_three_gigabytes_of_external_weights_build_and_run(tmp_path):
    width = 8192
    random = np.random.default_rng(0)
    matrix = (random.random((width, width), np.float32) - 0.5) * np.float32((12 / width) ** 0.5)
    want = random.standard_normal((1, width), np.float32)
    np.save(tmp_path / "x.npy", want)
    graph = Graph()
    x = "x"
    with open(tmp_path / "weights", "wb") as file:
        for layer in range(12):
            weights = graph.constants
            weights.append(TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=matrix.shape))
            weights[-1].data_location = TensorProto.EXTERNAL
            for key, value in {"location": "weights", "offset": file.tell(), "length": matrix.nbytes}.items():
                weights[-1].external_data.add(key=key, value=str(value))
            matrix = np.roll(matrix, 1, axis=0)
            matrix.tofile(file)
            x = graph.add("MatMul", x, f"w{layer}")
            want = want @ matrix
        assert file.tell() == 3 << 30
    graph.save(x, tmp_path / "model.onnx", width)
    try:
        print("build", ingot("build", tmp_path / "model.onnx", "-o", tmp_path / "engine", "--time-limit", 0))
        (tmp_path / "weights").unlink()
        print("run", ingot("run", tmp_path / "engine", "-i", tmp_path / "x.npy", "-o", tmp_path))
    finally:
        for name in ("weights", "engine"):
            (tmp_path / name).unlink(missing_ok=True)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), want, atol=1e-3)
