"""Small seeded models, as ONNX Runtime's optimiser and quantisers save them. INGOT names the command."""

import json
import os
from collections import Counter

import make_variants
import onnx
import onnxruntime
import oracles
import pytest
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import fusion_options, optimizer
from test_cases import faults
from torch import nn

from process import run

WIDTH, HEADS = 32, 2
EAGER = {"vocab_size": 50, "attn_implementation": "eager"}


class Text(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[0]


class Speech(nn.Module):
    def __init__(self):
        super().__init__()
        sizes = {"layers": 1, "attention_heads": HEADS, "ffn_dim": 64}
        sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()}
        sizes |= {"d_model": WIDTH, "num_mel_bins": 8, "max_source_positions": 10, "pad_token_id": 0}
        self.model = transformers.WhisperModel(transformers.WhisperConfig(init_std=0.2, **sizes, **EAGER))

    def forward(self, features, input_ids, attention_mask):
        return self.model(features, None, input_ids, attention_mask, use_cache=False)[0]


class UnetBlock(nn.Module):
    """The residual block and the gated feed-forward layer of a diffusion UNet."""

    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList(nn.GroupNorm(4, WIDTH) for _ in range(2))
        self.convolutions = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, 3, padding=1) for _ in range(2))
        self.time, self.up, self.down = nn.Linear(8, WIDTH), nn.Linear(WIDTH, 128), nn.Linear(64, WIDTH)
        self.norm = nn.LayerNorm(WIDTH)
        for parameter in (*self.norms.parameters(), *self.norm.parameters()):
            nn.init.normal_(parameter)

    def forward(self, latents, time):
        x = self.convolutions[0](nn.functional.silu(self.norms[0](latents))) + self.time(time)[:, :, None, None]
        x = latents + self.convolutions[1](nn.functional.silu(self.norms[1](x)))
        tokens = x.flatten(2).transpose(1, 2)
        value, gate = self.up(self.norm(tokens)).chunk(2, -1)
        return self.down(value * nn.functional.gelu(gate)) + tokens


def make_model(kind):
    """The module and its inputs. The kinds are the optimiser's, which treats Whisper as BART."""
    torch.manual_seed(0)
    text = {"input_ids": torch.randint(0, 50, (2, 7)), "attention_mask": torch.tensor([[1] * 7, [1] * 4 + [0] * 3])}
    if kind == "unet":
        return UnetBlock(), {"latents": torch.randn(2, WIDTH, 4, 4), "time": torch.randn(2, 8)}
    if kind == "bart":
        return Speech(), {"features": torch.randn(2, 8, 20)} | text
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 2, "num_attention_heads": HEADS, "use_cache": False} | EAGER
    if kind == "bert":
        model = transformers.BertModel(transformers.BertConfig(intermediate_size=64, initializer_range=0.2, **sizes))
    elif kind == "gpt2":
        model = transformers.GPT2Model(transformers.GPT2Config(initializer_range=0.2, **sizes))
    else:
        model = transformers.T5EncoderModel(transformers.T5Config(d_kv=16, d_ff=64, **sizes))
    return Text(model), text


@pytest.fixture(scope="module", params=["bert", "gpt2", "t5", "bart", "unet"])
def exported(request, tmp_path_factory):
    module, inputs = make_model(request.param)
    file = tmp_path_factory.mktemp(request.param) / "plain.onnx"
    axes = {name: {0: "batch"} | ({} if x.is_floating_point() else {1: "tokens"}) for name, x in inputs.items()}
    options = {"input_names": list(inputs), "dynamic_axes": axes, "opset_version": 14, "dynamo": False}
    torch.onnx.export(module.eval(), tuple(inputs.values()), file, **options)
    return request.param, file, {name: x.numpy() for name, x in inputs.items()}


def optimized(kind, file, level):
    """At Optimum's levels: 2 adds the transformer fusions, 3 approximates GELU, and 4 converts to float16."""
    options = fusion_options.FusionOptions(kind)
    options.enable_gelu_approximation = level >= 3
    sizes = (0, 0) if kind == "unet" else (HEADS, WIDTH)
    runtime_level = 1 if level == 1 or kind == "unet" else 2
    result = optimizer.optimize_model(str(file), kind, *sizes, options, runtime_level, only_onnxruntime=level == 1)
    if level == 4:
        result.convert_float_to_float16(keep_io_types=True)
    return result.model


def own_operators(model):
    return {node.op_type for node in model.graph.node if node.domain == "com.microsoft"}


def check(folder, model, feeds, oracle, limit):
    feeds = {value.name: feeds[value.name] for value in model.graph.input}  # The optimiser drops Whisper's mask.
    make_variants.write_expected(folder / "case", model, [(feeds.values(), oracles.run(oracle, [feeds])[0])])
    (folder / "case/case.json").write_text(json.dumps({"fp32_rel_l2": limit}))
    assert faults("run_cases", folder) == (["case"], {})


def step_kinds(file):
    shown = run(os.environ["INGOT"], "inspect", file, "--json", "--device", "cpu", "--time-limit", "0").stdout
    return Counter(step["kind"] for step in json.loads(shown)["steps"])


@pytest.mark.parametrize("level", [1, 2, 3, 4])
def test_an_optimised_model_keeps_its_results_and_takes_no_more_steps(exported, level, tmp_path):
    kind, file, feeds = exported
    model = optimized(kind, file, level)
    assert level == 1 or own_operators(model)
    # ONNX Runtime has no CPU kernels for the UNet's operators, so there the plain model gives the results.
    oracle = onnx.load(file) if kind == "unet" else model
    check(tmp_path, model, feeds, oracle, 1e-2 if level == 4 else 1e-3 if (kind, level) == ("unet", 3) else 1e-5)
    plain, fused = step_kinds(file), step_kinds(tmp_path / "case/model.onnx")
    assert fused["attention"] == plain["attention"]
    assert level == 4 or fused.total() <= plain.total()


def quantized_dynamically(model, folder):
    # Without VNNI, ONNX Runtime's accumulators saturate unless the weights have only 7 bits.
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    onnx.save(model, folder / "float.onnx")
    quantization.quantize_dynamic(folder / "float.onnx", folder / "int8.onnx", reduce_range=True, extra_options=extra)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "fused.onnx")
    onnxruntime.InferenceSession(folder / "int8.onnx", options, providers=["CPUExecutionProvider"])
    return onnx.load(folder / "fused.onnx")


def processed(quantizer):
    quantizer.process()
    return quantizer.model.model


# An activation that is rounded the other way moves the result; weights alone leave nothing to round at run time.
QUANTIZERS = {
    "DynamicQuantizeMatMul": (quantized_dynamically, 1e-2),
    "MatMulBnb4": (lambda model, _: processed(MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 16)), 1e-5),
    "MatMulNBits": (lambda model, _: processed(MatMulNBitsQuantizer(model, block_size=16)), 1e-5),
}


@pytest.mark.parametrize("operator", QUANTIZERS)
def test_a_quantised_model_gives_onnx_runtimes_results(exported, operator, tmp_path):
    kind, file, feeds = exported
    quantize, limit = QUANTIZERS[operator]
    model = quantize(optimized(kind, file, 1 if kind == "unet" else 2), tmp_path)
    assert operator in own_operators(model)
    check(tmp_path / "cases", model, feeds, model, limit)
