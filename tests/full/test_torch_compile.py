"""`torch.compile(backend="ingot")` and `ingot.build` on a module, against PyTorch's eager results."""

import warnings

import pytest
import torch
from torch import nn

import ingot
from ingot._torch import export, runner, weights

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    with torch.no_grad():
        yield request.param


@pytest.fixture(autouse=True)
def engines(monkeypatch):
    """Those that are built. A warning of Ingot's is an error, unless a test expects it."""
    built = []
    monkeypatch.setattr(runner, "build", lambda *a, **k: built.append(ingot.build(*a, **k)) or built[-1])
    monkeypatch.setattr(export, "_warned", set())
    torch._dynamo.reset()
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "ingot")
        yield built


def compiled(function, **keywords):
    return torch.compile(function, backend="ingot", options={"time_limit": 0}, **keywords)


def assert_same(result, expected):
    torch.testing.assert_close(result, expected, rtol=1e-4, atol=1e-5)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Linear(4, 3)
        self.norm.running_mean.normal_()
        self.eval()

    def forward(self, x):
        y = self.norm(self.conv(x))
        y += x
        y.relu_()
        return y, self.head(y.view(x.shape[0], 4, x.shape[2] * x.shape[3]).mean(2))


@pytest.mark.parametrize(("dynamic", "builds"), [(None, 2), (True, 1)])
def test_one_engine_takes_every_shape(device, engines, dynamic, builds):
    model = Block().to(device)
    fast = compiled(model, dynamic=dynamic)
    for rows, side in (2, 6), (3, 7), (9, 5), (2, 11):
        x = torch.randn(rows, 4, side, side, device=device)
        assert_same(fast(x), model(x))
    assert [engine.device.partition(":")[0] for engine in engines] == [device] * builds


def test_channels_last_tensors_keep_their_layout(device, engines):
    model = Block().to(device, memory_format=torch.channels_last)
    x = torch.randn(2, 4, 5, 6, device=device).contiguous(memory_format=torch.channels_last)
    result, expected = compiled(model)(x), model(x)
    assert_same(result, expected)
    assert result[0].stride() == expected[0].stride()
    assert engines[0].inputs[0].shape == (2, 5, 6, 4)


@pytest.mark.parametrize("reads_directly", [True, False])
def test_changed_weights_are_noticed_however_they_are_written(device, engines, monkeypatch, reads_directly):
    assert weights._probe() is not weights._ask_pytorch
    if not reads_directly:
        monkeypatch.setattr(weights, "_probe", lambda: weights._ask_pytorch)
    first, second = (nn.Sequential(nn.Linear(4, 4), nn.Tanh()).to(device) for _ in range(2))
    x = torch.randn(2, 4, device=device)
    fast = {model: compiled(model) for model in (first, second)}

    def builds_after(change):
        change()
        for model in (first, second) * 2:
            assert_same(fast[model](x), model(x))
        return len(engines)

    weight = first[0].weight
    assert builds_after(lambda: None) == 2
    assert builds_after(lambda: weight.data_ptr()) == 2
    assert builds_after(lambda: weight.mul_(2)) == 3
    assert builds_after(lambda: weight.data[0].neg_()) == 4
    assert builds_after(lambda: setattr(weight, "data", weight.data.flip(0))) == 5
    assert builds_after(lambda: setattr(weight, "data", weight.data.t())) == 6


def test_weights_in_memory_that_pytorch_does_not_own_are_read_in_each_call(engines, tmp_path):
    """As those of Transformers' from_pretrained are, into which adapters get merged through `.data`."""
    model, x = Block(), torch.randn(2, 4, 5, 5)
    torch.save(model.state_dict(), tmp_path / "weights.pt")
    model.load_state_dict(torch.load(tmp_path / "weights.pt", mmap=True), assign=True)
    fast = compiled(model)
    with torch.no_grad():
        for _ in range(2):
            assert_same(fast(x), model(x))
            model.conv.weight.data[0] += 1
    assert len(engines) == 1


def test_weights_that_move_to_such_memory_stay_in_pytorch():
    model, x, array = nn.Sequential(nn.Linear(2, 2)), torch.randn(3, 2), torch.randn(2, 2).numpy()
    fast = compiled(model)
    with torch.no_grad():
        fast(x)
        model[0].weight.data = torch.from_numpy(array)
        with pytest.warns(UserWarning, match="does not own"):
            fast(x)
        array += 1
        assert_same(fast(x), model(x))


def test_weights_that_change_with_every_call_stay_in_pytorch(device, engines):
    model, x = nn.Sequential(nn.Linear(4, 4)).to(device), torch.randn(2, 4, device=device)
    fast = compiled(model)

    def train():
        for _ in range(8):
            model[0].bias.add_(1)
            assert_same(fast(x), model(x))

    with pytest.warns(UserWarning, match="weights change with every call"):
        train()
    assert len(engines) == 3


@torch.library.custom_op("tests::reversed", mutates_args=())
def reversed_rows(x: torch.Tensor) -> torch.Tensor:
    return x.flip(0)


reversed_rows.register_fake(torch.empty_like)


def test_what_cannot_be_exported_runs_in_pytorch_with_one_warning(device, engines):
    def function(x):
        y = reversed_rows(x.sin() * 2)
        return reversed_rows(y.cos().reshape(x.shape[0] * 2, -1)) + x.shape[0], x.shape[0] + 1

    fast = compiled(function)
    inputs = [torch.randn(rows, 4, device=device) for rows in (2, 3, 5)]
    with pytest.warns(UserWarning, match="ingot") as caught:
        results = [fast(x) for x in inputs]
    assert_same(results, [function(x) for x in inputs])
    (warning,) = (str(each.message) for each in caught if "ingot" in str(each.message))
    assert "reversed" in warning
    assert len(engines) == 2 * 3


def test_mutation_aliasing_and_random_numbers_mean_what_they_do_in_pytorch(device, engines):
    def function(x, state):
        state.add_(x.exp())
        y = (state * 2).tanh()
        return y, y[0], x.t(), y + torch.rand_like(y)

    def call(run):
        torch.manual_seed(1)
        x, state = torch.ones(2, 3, device=device), torch.zeros(2, 3, device=device)
        results = run(x, state), run(x, state)
        results[0][1].zero_()
        results[0][2].add_(1)
        return x, state, results

    with pytest.warns(UserWarning, match="in place.*random|random.*in place"):
        assert_same(call(compiled(function)), call(function))
    assert engines


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.fft.rfft(x.exp()).abs() + 1,
        lambda x: x.exp()[x > 0].sum() * x,
        lambda x: (torch.arange(x.shape[0], device=x.device) * 2, torch.ones(2, device=x.device) + 1),
        lambda x: [part.neg() if part.sum() > 0 else part for part in (x * 3).split(2, 1)],
        lambda x: (x @ torch.tensor([1.0, 2, 3, 4], device=x.device)).softmax(0).to("cpu") + 1,
    ],
    ids=["complex", "size_from_data", "no_inputs", "graph_breaks", "constant"],
)
def test_awkward_graphs(device, engines, function):
    warnings.filterwarnings("ignore", "ingot")
    fast = compiled(function, dynamic=True)
    for rows in 3, 5:
        x = torch.randn(rows, 4, device=device).abs() - 0.1
        assert_same(fast(x), function(x))
    assert engines


def test_training_is_left_to_pytorch(engines):
    model = nn.Sequential(nn.Linear(2, 1))
    with pytest.warns(UserWarning, match="no_grad"):
        compiled(model)(torch.ones(3, 2)).sum().backward()
    assert (model[0].weight.grad.tolist(), engines) == ([[3, 3]], [])


def test_inference_mode_and_autocast(device):
    model, x = Block().to(device), torch.randn(2, 4, 5, 5, device=device)
    with torch.inference_mode():
        assert_same(compiled(model)(x), model(x))
    with torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(compiled(model)(x), model(x), rtol=0.02, atol=0.02)


def test_a_transformer_with_a_mask(device, engines):
    import transformers

    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    model = transformers.BertModel(transformers.BertConfig(vocab_size=50, **sizes)).eval().to(device)
    fast = compiled(model, dynamic=True)
    for rows, length in (2, 7), (3, 12):
        ids = torch.randint(50, (rows, length), device=device)
        mask = (torch.arange(length, device=device) < length - torch.arange(rows, device=device)[:, None]).long()
        assert_same(fast(ids, mask).to_tuple(), model(ids, mask).to_tuple())
    assert len(engines) == 1


def test_unknown_options_are_refused():
    with pytest.raises(Exception, match='no option "precison"'):
        torch.compile(torch.sin, backend="ingot", options={"precison": "fp16"})(torch.ones(1))


@needs_gpu
def test_it_runs_on_the_current_stream_without_waiting():
    fast, stream = compiled(lambda x: x * 2 + 1), torch.cuda.Stream()
    x = torch.zeros(1000, device="cuda")
    fast(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1_000_000_000)
        y = fast(x.add_(3))
        assert not stream.query()
        assert y.unique().tolist() == [7]


def test_build_exports_a_module(device):
    model, x = Block().to(device), torch.randn(3, 4, 5, 5, device=device)
    shapes = {"x": [(rows, 4, 5, 5) for rows in (1, 2, 8)]}
    engine = ingot.build(model, x[:1], shapes=shapes, time_limit=0, device=None if device == "cuda" else "cpu")
    assert engine.device.startswith(device)
    assert_same(tuple(engine.run({"x": x}).values()), model(x))
    by_keyword = ingot.build(model, {"x": x}, device=device, time_limit=0)
    assert_same(tuple(by_keyword.run({"x": x}).values()), model(x))


def test_build_refuses_what_an_engine_cannot_be():
    x = torch.ones(2, 4, 5, 5)
    for arguments, cause in [
        ((Block(),), "needs example inputs"),
        ((Block().train(), x), "in place"),
        ((nn.Dropout(), x), "random numbers"),
        ((Block(), x[:, :3]), "cannot export"),
        (("model.onnx", x), "only for a PyTorch module"),
    ]:
        with pytest.raises(ingot.Error, match=cause):
            ingot.build(*arguments)
