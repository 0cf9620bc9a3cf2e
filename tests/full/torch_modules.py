"""Seeded PyTorch modules, with inputs at any size. Each entry takes a `random.Random`, and draws its own settings."""

import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F  # noqa: N812
import torchvision
from torch import nn

C = 8
# The first sizes are those of the export. They differ from each other, so that no exporter takes two for one.
SIZES = [
    {"b": 3, "s": 7, "t": 5, "h": 12, "w": 10},
    {"b": 1, "s": 1, "t": 1, "h": 8, "w": 8},
    {"b": 2, "s": 20, "t": 9, "h": 17, "w": 23},
    {"b": 1, "s": 6, "t": 6, "h": 5, "w": 32},
]


@dataclass
class Input:
    """`axes` has a letter for each dynamic size. With `below`, it holds integers up to that number or size."""

    axes: tuple
    below: int | str | None = None

    def draw(self, sizes):
        shape = [sizes.get(axis, axis) for axis in self.axes]
        return torch.randn(shape) if self.below is None else torch.randint(sizes.get(self.below, self.below), shape)


IMAGE, TOKENS, MEMORY = Input(("b", C, "h", "w")), Input(("b", "s", C)), Input(("b", "t", C))
ROWS, IDS, COUNTS = Input(("s", C)), Input(("b", "s"), 10), Input(("s",), 4)


class Calls(nn.Module):
    """Calls `function` with the layers or constants, and then the inputs."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, layers
        self.registered = nn.ModuleList(layer for layer in layers if isinstance(layer, nn.Module))

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


def given(r, function, *choices):
    """Draws each of the function's first arguments from a list."""
    return Calls(function, *(r.choice(each) for each in choices))


BOTH = [False, True]
PADDINGS = ["zeros", "reflect", "replicate", "circular"]
ACTIVATIONS = [
    *(nn.ReLU, nn.ReLU6, nn.GELU, nn.SiLU, nn.Mish, nn.ELU, nn.CELU, nn.SELU, nn.Softplus, nn.Softsign, nn.Tanh),
    *(nn.Hardswish, nn.Hardsigmoid, nn.Hardtanh, nn.LeakyReLU, nn.LogSigmoid, nn.Softshrink, nn.Tanhshrink, nn.PReLU),
]


def convolution(r):
    settings = r.randint(1, 3), r.randint(1, 2), r.randint(0, 2), r.randint(1, 2), r.choice([1, 2, C])
    return nn.Conv2d(C, C, *settings, bias=r.choice(BOTH), padding_mode=r.choice(PADDINGS))


def transposed_convolution(r):
    stride = r.randint(1, 2)
    return nn.ConvTranspose2d(C, C, r.randint(2, 4), stride, r.randint(0, 1), r.randrange(stride), r.choice([1, 2, C]))


def resize(r):
    mode = r.choice(["nearest", "bilinear", "bicubic"])
    target = r.choice([{"scale_factor": 2}, {"scale_factor": 1.5}, {"scale_factor": (0.5, 0.75)}, {"size": (9, 6)}])
    return nn.Upsample(mode=mode, align_corners=None if mode == "nearest" else r.choice(BOTH), **target)


def windows(size, x):
    """Swin's partition, around a softmax."""
    b, c, h, w = x.shape
    x = F.pad(x, (0, (size - w % size) % size, 0, (size - h % size) % size))
    tiles = x.reshape(b, c, x.shape[2] // size, size, x.shape[3] // size, size).transpose(3, 4)
    mixed = tiles.flatten(4).softmax(-1).reshape(tiles.shape)
    return mixed.transpose(3, 4).reshape(x.shape)[:, :, :h, :w]


def warp(mode, padding, corners, x):
    return F.grid_sample(x, x[:, :2].permute(0, 2, 3, 1), mode, padding, corners)


def assign_slice(step, x):
    y = x.clone()
    y[:, 1:3, ::step] = x[:, 4:6, ::step] * 2
    return y


def heads(x):
    return x.unflatten(-1, (2, C // 2)).transpose(1, 2)


def attention(causal, x):
    return F.scaled_dot_product_attention(heads(x), heads(x.cos()), heads(-x), is_causal=causal).transpose(1, 2)


def masked_attention(fill, x):
    steps = torch.arange(x.shape[1])
    return (x @ x.transpose(1, 2) / C).masked_fill(steps > steps[:, None], fill).softmax(-1) @ x


def rotary(x):
    angles = torch.outer(torch.arange(x.shape[1]).float(), 0.5 ** torch.arange(C // 2)).repeat(1, 2)
    return x * angles.cos() + torch.cat([-x[..., C // 2 :], x[..., : C // 2]], -1) * angles.sin()


def relative_shift(x):
    b, s, _ = x.shape
    return F.pad(x @ x.transpose(1, 2), (1, 0)).reshape(b, s + 1, s)[:, 1:].softmax(-1) @ x


def recurrent(r):
    both = r.choice(BOTH)
    kind = r.choice([nn.LSTM, nn.GRU, nn.RNN])
    layer = kind(C, C // 2 if both else C, r.randint(1, 2), batch_first=True, bidirectional=both)
    return Calls(lambda layer, x: layer(x)[0], layer)


def along_time(layer):
    return Calls(lambda layer, x: layer(x.transpose(1, 2)).transpose(1, 2), layer)


# Each keeps the rank and the channels, so that any may follow any other.
IMAGE_LAYERS = {
    "convolution": convolution,
    "same_padding": lambda r: nn.Conv2d(C, C, (r.randint(1, 4), 2), padding="same", dilation=r.randint(1, 2)),
    "transposed_convolution": transposed_convolution,
    "activation": lambda r: r.choice(ACTIVATIONS)(),
    "norm": lambda r: r.choice([nn.BatchNorm2d(C), nn.GroupNorm(2, C), nn.InstanceNorm2d(C, affine=True)]),
    "local_response": lambda r: nn.LocalResponseNorm(r.choice([2, 3, 5]), 0.1),
    "max_pool": lambda r: nn.MaxPool2d(r.randint(2, 3), r.randint(1, 2), r.randint(0, 1), ceil_mode=r.choice(BOTH)),
    "average_pool": lambda r: nn.AvgPool2d(3, r.randint(1, 2), r.randint(0, 1), r.choice(BOTH), r.choice(BOTH)),
    "resize": resize,
    "resize_back": lambda r: Calls(lambda x: x + F.interpolate(x[:, :, ::2, ::3], x.shape[2:], mode="bilinear")),
    "pad": lambda r: given(r, lambda how, x: F.pad(x, (2, 1, 0, 3), how), ["constant", *PADDINGS[1:]]),
    "crop": lambda r: given(r, lambda n, x: F.pad(x[:, :, n:, :-n], (-1, 2, 1, 0), value=0.5), [1, 2]),
    "roll_and_flip": lambda r: given(r, lambda n, x: x.roll((n, -1), (2, 3)).flip(1, 3).transpose(2, 3), [1, 3]),
    "pixel_shuffle": lambda r: nn.Sequential(nn.Conv2d(C, 4 * C, 1), nn.PixelShuffle(2)),
    "channel_shuffle": lambda r: Calls(lambda x: x.unflatten(1, (2, C // 2)).transpose(1, 2).flatten(1, 2)),
    "gate": lambda r: Calls(lambda f, x: x * f(F.adaptive_avg_pool2d(x, 1)).sigmoid(), nn.Conv2d(C, C, 1)),
    "residual": lambda r: Calls(lambda f, x: F.relu(x + f(x)), nn.Conv2d(C, C, 3, padding=1)),
    "split_and_join": lambda r: Calls(lambda x: torch.cat([part * k for k, part in enumerate(x.split(3, 1), 1)], 1)),
    "windows": lambda r: given(r, windows, [2, 4]),
    "warp": lambda r: given(r, warp, ["bilinear", "bicubic"], ["zeros", "border", "reflection"], BOTH),
    "assign_slice": lambda r: given(r, assign_slice, [1, 2]),
    "patches": lambda r: Calls(lambda x: F.fold(F.unfold(x, 3, padding=1), x.shape[2:], 3, padding=1) / 9),
    "centre": lambda r: given(r, lambda axes, x: x - x.mean(axes, True) * x.amax(axes, True), [(2, 3), (1,), (0, 3)]),
}
TOKEN_LAYERS = {
    "linear": lambda r: nn.Sequential(nn.Linear(C, 2 * C), r.choice(ACTIVATIONS)(), nn.Linear(2 * C, C)),
    "gated": lambda r: nn.Sequential(nn.Linear(C, 2 * C), nn.GLU()),
    "layer_norm": lambda r: r.choice([nn.LayerNorm(C), nn.RMSNorm(C, 1e-5), Calls(lambda x: F.normalize(x, dim=-1))]),
    "attention": lambda r: nn.Sequential(given(r, attention, BOTH), nn.Flatten(2)),
    "masked_attention": lambda r: given(r, masked_attention, [-torch.inf, -1e9, -1e4]),
    "encoder": lambda r: nn.Sequential(
        nn.TransformerEncoderLayer(C, 2, 16, batch_first=True, norm_first=r.choice(BOTH))
    ),
    "rotary": lambda r: Calls(rotary),
    "relative_shift": lambda r: Calls(relative_shift),
    "recurrent": recurrent,
    "causal_convolution": lambda r: along_time(nn.Sequential(nn.ConstantPad1d((3, 0), 0), nn.Conv1d(C, C, 4, 2))),
    "stretch": lambda r: along_time(nn.Upsample(scale_factor=r.choice([2, 2.5]), mode=r.choice(["nearest", "linear"]))),
    "running_mean": lambda r: Calls(lambda x: x.cumsum(1) / torch.arange(1, x.shape[1] + 1)[:, None]),
    "class_token": lambda r: Calls(lambda t, x: torch.cat([t.expand(x.shape[0], -1, -1), x], 1), torch.randn(1, 1, C)),
    "positions": lambda r: Calls(lambda table, x: x + table[: x.shape[1]], torch.randn(512, C)),
    "repeat": lambda r: given(r, lambda n, x: x.repeat_interleave(n, 1) - x.repeat(1, n, 1), [2, 3]),
    "last_tokens": lambda r: given(r, lambda n, x: x[:, -n:], [1, 4, 9]),
    "sort": lambda r: given(r, lambda axis, down, x: x.sort(axis, down)[0], [1, 2], BOTH),
    "einsum": lambda r: Calls(
        lambda w, x: torch.einsum("bsi,ij,btj,btk->bsk", x, w, x, x).tanh(), torch.randn(C, C) / 9
    ),
    "triangle": lambda r: given(r, lambda k, x: (x @ x.transpose(1, 2)).tril(k) @ x / C, [-1, 0, 2]),
    "log_sum": lambda r: given(r, lambda axis, x: x.log_softmax(axis) + x.logsumexp(1, True), [1, -1]),
}


def chain(layers):
    return lambda r: nn.Sequential(*(r.choice(list(layers.values()))(r) for _ in range(4)))


def plain(function):
    return lambda _: Calls(function)


class Scripted(nn.Module):
    """Has control flow that tracing would lose, so the TorchScript exporter gets it as a script."""


class Appends(Scripted):
    def forward(self, x):
        state, states = torch.zeros_like(x[:, 0]), []
        for i in range(x.size(1)):
            state = (state + x[:, i]).tanh()
            states.append(state)
        return torch.stack(states, 1)


class AppendsSome(Scripted):
    def forward(self, x):
        kept = [x[:1]]
        for row in x.unbind(0):
            if bool(row.sum() > 0):
                kept.append(row.expand(2, -1))
        return torch.cat(kept)


class Halves(Scripted):
    def forward(self, x):
        while bool(x.abs().max() > 0.3):
            x = x / 2
        return x


class WritesRows(Scripted):
    def forward(self, x):
        y = torch.zeros_like(x)
        for i in range(x.size(0)):
            y[i] = x[: i + 1].sum(0)
        return y


class Chunks(Scripted):
    def forward(self, x):
        return torch.cat([part.softmax(1) for part in x.split(3, 1)], 1)


class Pools(Scripted):
    def forward(self, x):
        return x.squeeze(0).sum(0) if x.size(1) > 6 else x.squeeze().reshape(-1)


class AppendsAndPops(Scripted):
    def forward(self, x):
        stack = [x[0]]
        for i in range(x.size(0)):
            top = stack.pop()
            stack.append(top + x[i])
            stack.insert(0, top)
        return torch.stack(stack)


class AppendsInNestedLoops(Scripted):
    def forward(self, x):
        pieces = []
        for i in range(x.size(0)):
            for j in range(i + 1):
                pieces.append(x[i, j % 8 :] * x[j, 0])
        return torch.cat(pieces)


class DecodesGreedily(Scripted):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(10, C), nn.Linear(C, 10)

    def forward(self, ids):
        for _ in range(6):
            best = self.head(self.embedding(ids).mean(1)).argmax(-1, keepdim=True)
            ids = torch.cat([ids, best], 1)
            if bool((best == 3).all()):
                break
        return ids


class Accumulates(Scripted):
    def forward(self, x):
        total = torch.tensor(0.0)
        for row in x.unbind(1):
            total = total * 0.5 + row
        return total


def route_to_experts(experts, x):
    y, choice = torch.zeros_like(x), x[:, :2].argmax(1)
    for number, expert in enumerate(experts):
        rows = torch.where(choice == number)[0]
        y = y.index_add(0, rows, expert(x[rows]))
    return y


def assign_masked(x):
    y = x.clone()
    y[x > 0.5] = 0
    y[x[..., 0] < 0] += 1
    return y


def assign_indexed(x, ids):
    y = torch.zeros(10, C).index_put((ids,), x, accumulate=True)
    return y, torch.zeros(10, C).scatter_add(0, ids[:, None].expand(-1, C), x)


def corners(x):
    return torch.cat([x[:, :2].abs(), x[:, :2].abs() + x[:, 2:4].abs() + 1], 1)


def detect(x):
    confident = x[x[:, 4] > -0.5]
    return confident[torchvision.ops.nms(corners(confident), confident[:, 4], 0.3)]


def pool_regions(ratio, aligned, image, x):
    return torchvision.ops.roi_align(image, F.pad(corners(x), (1, 0)), (2, 3), 1.0, ratio, aligned)


def spectrogram(centred, x):
    spectrum = torch.stft(x.flatten(1), 32, 8, window=torch.hann_window(32), center=centred, return_complex=False)
    return spectrum.square().sum(-1)


def bags(layer, ids, lengths):
    return layer(ids.flatten(), (lengths.cumsum(0) - lengths).clamp(max=ids.numel() - 1))


def packed(layer, x, lengths):
    sequence = nn.utils.rnn.pack_padded_sequence(x, (lengths + 1).sort(descending=True)[0], True)
    return layer(sequence)[1]


def padded_attention(layer, x, memory, lengths):
    return layer(x, memory, memory, torch.arange(memory.shape[1]) > lengths[:, None])


def integers(ids):
    signed = ids - 5
    return signed // 3, signed % 3, signed.div(-2, rounding_mode="trunc"), signed.fmod(4), signed**2, signed.abs() / 4


MODULES = {
    **{name: (make, IMAGE) for name, make in IMAGE_LAYERS.items()},
    **{name: (make, TOKENS) for name, make in TOKEN_LAYERS.items()},
    "image_chain": (chain(IMAGE_LAYERS), IMAGE),
    "token_chain": (chain(TOKEN_LAYERS), TOKENS),
    "appends": (lambda _: Appends(), TOKENS),
    "appends_some": (lambda _: AppendsSome(), ROWS),
    "appends_and_pops": (lambda _: AppendsAndPops(), ROWS),
    "nested_appends": (lambda _: AppendsInNestedLoops(), ROWS),
    "decodes": (lambda _: DecodesGreedily(), IDS),
    "accumulates": (lambda _: Accumulates(), TOKENS),
    "experts": (lambda _: Calls(route_to_experts, nn.ModuleList(nn.Linear(C, C) for _ in range(2))), ROWS),
    "squeeze_found": (plain(lambda x: x[(x[:, 0] >= x[0, 0]).nonzero().squeeze()].reshape(-1, C)), ROWS),
    "flat_durations": (plain(lambda counts: torch.repeat_interleave(counts + 1, counts)), COUNTS),
    "inner_durations": (plain(lambda x, counts: x.repeat_interleave(counts + 1, 1)), TOKENS, COUNTS),
    "repeat_by_shape": (plain(lambda x, y: x.repeat_interleave(y.shape[1], 0)), TOKENS, MEMORY),
    "chunk": (lambda r: given(r, lambda n, x: x.repeat(1, 3, 1).chunk(n, 1)[:2], [2, 3]), TOKENS),
    "crop_by_data": (
        plain(lambda x, at: (x[:, : at.max() + 1], x[:, at[0] :], x[0, at[0]])),
        TOKENS,
        Input(("b",), "s"),
    ),
    "pad_to_other": (plain(lambda x, y: F.pad(x, (0, 0, 0, y.shape[1] - x.shape[1])) + y), TOKENS, MEMORY),
    "weighted_bags": (
        lambda _: Calls(lambda f, ids, x: f(ids, per_sample_weights=x[..., 0]), nn.EmbeddingBag(10, C, mode="sum")),
        *(IDS, TOKENS),
    ),
    "buckets": (plain(lambda x: torch.bucketize(x, torch.tensor([-1.0, 0, 0.5]))), ROWS),
    "halves": (lambda _: Halves(), ROWS),
    "writes_rows": (lambda _: WritesRows(), ROWS),
    "chunks": (lambda _: Chunks(), TOKENS),
    "pools": (lambda _: Pools(), TOKENS),
    "cond": (plain(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))), TOKENS),
    "squeeze": (plain(lambda x: x.mean(-1, True).squeeze()), TOKENS),
    "squeeze_batch": (plain(lambda x: x.squeeze(0).squeeze(-2) * 2), TOKENS),
    "head": (lambda _: Calls(lambda f, x: f(x.mean((2, 3), True).squeeze()), nn.Linear(C, 3)), IMAGE),
    "bag": (lambda r: nn.EmbeddingBag(10, C, mode=r.choice(["sum", "mean", "max"])), IDS),
    "bags": (lambda r: Calls(bags, nn.EmbeddingBag(10, C, mode=r.choice(["sum", "mean"]))), IDS, Input(("t",), 3)),
    "durations": (plain(lambda x, counts: x.repeat_interleave(counts, 0)), ROWS, COUNTS),
    "length_mask": (plain(lambda counts: torch.arange(counts.max()) < counts[:, None]), COUNTS),
    "computed_step": (plain(lambda x: x[:, :: x.shape[0]]), TOKENS),
    "split_by_shape": (plain(lambda x, y: torch.cat([x, y], 1).split([y.shape[1], x.shape[1]], 1)), TOKENS, MEMORY),
    "select": (plain(lambda x: (x[x > 0], x[x[..., 0] > 1], (x > 1).nonzero(), *torch.where(x < -1))), TOKENS),
    "assign_masked": (plain(assign_masked), TOKENS),
    "masked_scatter": (plain(lambda x: x.masked_scatter(x > 0, x.flip(1))), TOKENS),
    "assign_indexed": (plain(assign_indexed), ROWS, Input(("s",), 10)),
    "scatter_reduce": (
        lambda r: given(r, lambda how, x, i: x.scatter_reduce(0, i, -x, how), ["sum", "prod", "amax", "amin"]),
        ROWS,
        Input(("s", C), "s"),
    ),
    "pick_tokens": (plain(lambda x, at: (x[torch.arange(x.shape[0]), at], x[:, at, 1:])), TOKENS, Input(("b",), "s")),
    "top_k": (
        plain(lambda x: (*x.topk(3), *x.max(1), x.argmin(), x.argsort(1), x.flatten().topk(x.shape[0])[0])),
        TOKENS,
    ),
    "unique": (plain(lambda ids: ids.unique(return_inverse=True, return_counts=True)), IDS),
    "one_hot": (plain(lambda ids: F.one_hot(ids, 10).sum(1)), IDS),
    "integers": (plain(integers), IDS),
    "logic": (plain(lambda x: ((x > 0).any(1), (x > -2).all(), (x > 0) ^ (x < 1), (x > 0).sum(-1))), TOKENS),
    "rounding": (plain(lambda x: ((x * 4).round(), x.floor(), (x * 3).int(), x.sign(), x % 0.7, x.fmod(0.7))), ROWS),
    "statistics": (plain(lambda x: (x.var(-1), x.std((1, 2)), x.norm(dim=1), x.norm(1, 2), x.prod(-1))), TOKENS),
    "distances": (
        plain(lambda x, y: (torch.cdist(x, y), F.cosine_similarity(x[:, :, None], y[:, None], -1))),
        TOKENS,
        MEMORY,
    ),
    "angles": (plain(lambda x: (torch.atan2(x, x.flip(-1)), x.erf(), x.abs().log1p(), x.abs() ** x)), ROWS),
    "diagonals": (plain(lambda x: ((x @ x.T).diagonal(), (x @ x.T + torch.eye(x.shape[0])), x.diagonal(1))), ROWS),
    "grid": (
        plain(lambda x: torch.stack(torch.meshgrid(*(torch.linspace(-1, 1, n) for n in x.shape[2:]), indexing="ij"))),
        IMAGE,
    ),
    "affine_grid": (
        plain(lambda x: F.grid_sample(x, F.affine_grid(x[:, 0, :2, :3], x.shape, False), align_corners=False)),
        IMAGE,
    ),
    "sliding": (plain(lambda x: x.unfold(3, 4, 2)), IMAGE),
    "pool_indices": (plain(lambda x: F.max_pool2d(x, 2, return_indices=True)), IMAGE),
    "antialias": (plain(lambda x: F.interpolate(x, (4, 5), mode="bilinear", antialias=True)), IMAGE),
    "volume": (lambda _: Calls(lambda f, x: F.max_pool3d(f(x[:, None]), 2), nn.Conv3d(1, 4, 3, padding=1)), IMAGE),
    "detect": (plain(detect), ROWS),
    "regions": (lambda r: given(r, pool_regions, [0, 2], BOTH), IMAGE, ROWS),
    "spectrogram": (lambda r: given(r, spectrogram, BOTH), IMAGE),
    "fourier": (plain(lambda x: torch.fft.irfft2(torch.fft.rfft2(x) * 2, x.shape[2:])), IMAGE),
    "losses": (plain(lambda x, ids: F.cross_entropy(x, ids, ignore_index=3, reduction="sum")), ROWS, COUNTS),
    "packed": (lambda _: Calls(packed, nn.GRU(C, 4, batch_first=True)), TOKENS, Input(("b",), "s")),
    "cross_attention": (
        lambda _: Calls(padded_attention, nn.MultiheadAttention(C, 2, batch_first=True)),
        *(TOKENS, MEMORY, Input(("b",), "t")),
    ),
}


def draw(name, seed):
    """The module, its inputs' descriptions, and its inputs at each of SIZES."""
    make, *inputs = MODULES[name]
    torch.manual_seed(seed)
    module = make(random.Random(f"{name} {seed}")).eval()
    for layer in module.modules():
        # A norm starts as the identity, which would hide a mistake.
        if "Norm" in type(layer).__name__:
            for values in layer.state_dict().values():
                if values.is_floating_point():
                    values.uniform_(0.5, 1.5)
    return module, inputs, [tuple(each.draw(sizes) for each in inputs) for sizes in SIZES]
