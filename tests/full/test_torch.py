"""The Python package beside PyTorch, on the CPU and on a GPU if there is one."""

import dataclasses

import numpy as np
import pytest
import torch
from python_support import DENSE, NONZERO, Foreign, X, Y, build, model, refused, run_python

import ingot

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def test_tensors_come_back_as_they_went_in(device):
    engine, x = build(DENSE, device=device), torch.tensor(X, device=device)
    for given in x, x.T.contiguous().T, torch.nn.Parameter(x):
        y = engine.run({"x": given})["y"]
        assert (type(y), y.device, y.tolist()) == (torch.Tensor, x.device, Y)
    assert engine.run({"x": x.cpu()})["y"].device.type == "cpu"
    assert torch.from_dlpack(engine.run({"x": Foreign(x)})["y"]).tolist() == Y
    assert np.asarray(engine.run({"x": Foreign(x)})["y"]).tolist() == Y
    halves = build(DENSE, device=device, io_types={"x": torch.bfloat16, "y": torch.float16})
    assert halves.run({"x": x.bfloat16()})["y"].dtype == torch.float16
    found = build(NONZERO, device=device).run({"x": x.flatten()})["y"]
    assert (found.device, found.tolist()) == (x.device, [[0, 1, 3]])
    with refused("invalid_argument", "meta"):
        engine.run({"x": x.to("meta")})


def test_tensors_are_used_in_place(device):
    context = build("g (float[n] x) => (float[n] y) { y = Neg(x) }", device=device).create_context()
    x, y = torch.zeros(1 << 20, device=device), torch.zeros(2 << 20, device=device)
    context.bind("x", x)
    context.bind("y", y)
    x += 3
    context.enqueue()
    result = context.output("y")
    assert (result.data_ptr(), result.shape) == (y.data_ptr(), x.shape)
    assert torch.equal(result, -x) and torch.equal(context.run({"x": x})["y"], -x)
    assert context.memory_bytes < x.nbytes


@needs_gpu
@pytest.mark.parametrize("way", ["current", "given", "dlpack", "enqueue"])
def test_a_run_follows_the_work_on_the_callers_stream(way):
    context, side = build(DENSE, device="cuda").create_context(), torch.cuda.Stream()
    x, y, values = torch.zeros(2, 2).cuda(), torch.zeros(2, 3).cuda(), torch.tensor(X).cuda()
    context.bind("x", x)
    context.bind("y", y)
    for _ in range(3):
        x.copy_(values * 0)
        context.enqueue()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(2_000_000_000 if way == "enqueue" else 200_000_000)
        x.copy_(values)
        if way == "current":
            y = context.run({"x": x})["y"]
        elif way == "dlpack":
            y = torch.from_dlpack(context.run({"x": Foreign(x)})["y"])
        elif way == "enqueue":
            context.enqueue()
            assert not side.query()
    if way == "given":
        y = context.run({"x": x}, stream=side)["y"]
    side.synchronize()
    assert y.tolist() == Y


@needs_gpu
def test_a_run_is_captured_in_a_graph_of_the_callers():
    context, graph = build(DENSE, device="cuda").create_context(), torch.cuda.CUDAGraph()
    x, y = torch.zeros(2, 2).cuda(), torch.zeros(2, 3).cuda()
    context.bind("x", x)
    context.bind("y", y)
    context.enqueue()
    context.wait()
    with torch.cuda.graph(graph):
        context.enqueue()
    x.copy_(torch.tensor(X))
    graph.replay()
    assert y.tolist() == Y


@dataclasses.dataclass
class Scale(ingot.Plugin):
    domain = "test"
    name = "Scale"
    factor: float = 1.0

    def outputs(self, inputs):
        return inputs

    def cpu(self, inputs, outputs):
        np.multiply(inputs[0], self.factor, out=outputs[0])

    def cuda(self, inputs, outputs, stream):
        with torch.cuda.stream(torch.cuda.ExternalStream(stream) if stream else torch.cuda.default_stream()):
            torch.mul(torch.from_dlpack(inputs[0]), self.factor, out=torch.from_dlpack(outputs[0]))


def test_a_plugin_computes_with_torch(device):
    graph = "g (float[n, 2] x) => (float[n, 2] y) { a = Neg(x) b = test.Scale<factor = 3.0>(a) y = Abs(b) }"
    engine = ingot.build(model(graph), device=device, plugins=[Scale()])
    for scale in range(5):
        for x in X * scale, torch.tensor(X * scale, device=device):
            assert engine.run({"x": x})["y"].tolist() == (X * scale * 3).tolist()


def test_calibration_takes_tensors(device):
    network, weights = ingot.Network(), torch.randn(64, 64, device=device)
    network.mark_output(network.linear(network.add_input("x", torch.float32, [32, 64]), weights), "y")
    samples = torch.randn(4, 32, 64, device=device)
    y = build(network, device=device, precision="int8", calibration=samples).run({"x": samples[0]})["y"]
    assert 2e-3 < (y - samples[0] @ weights.T).norm() / y.norm() < 5e-2


@pytest.mark.parametrize("first", ["ingot", "torch"])
def test_either_may_be_imported_and_used_first(device, first):
    source = """
        import sys
        import numpy as np

        first, device = sys.argv[1:]
        x, weights = np.ones((1, 32, 16, 16), np.float32), np.ones((32, 32, 3, 3), np.float32)

        def with_ingot():
            import ingot
            network = ingot.Network()
            network.mark_output(network.conv(network.add_input("x", x.dtype, x.shape), weights), "y")
            return ingot.build(network, device=device, time_limit=0).run({"x": x})["y"].mean()

        def with_torch():
            import torch
            return torch.conv2d(torch.tensor(x, device=device), torch.tensor(weights, device=device)).mean().item()

        uses = [with_ingot, with_torch] if first == "ingot" else [with_torch, with_ingot]
        print(*[round(use()) for use in uses * 2])
    """
    done = run_python(source, first, device)
    assert (done.returncode, done.stdout) == (0, "288 288 288 288\n"), done.stderr
