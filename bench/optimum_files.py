"""Small seeded models as Optimum exports, optimises and quantises them. It needs requirements/optimum.txt.

Each model gets a folder, with one folder in it for each form: `plain`, `O1` to `O4`, and the quantisers' names.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import diffusers
import onnx
import torch
import transformers
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import fusion_options, optimizer
from optimum.exporters.onnx import onnx_export_from_model
from optimum.onnx import merge_decoders
from optimum.onnxruntime import AutoOptimizationConfig, AutoQuantizationConfig, ORTOptimizer, ORTQuantizer

from optimum_inputs import DECODERS, VOCABULARY, Feeds, session, steps_of

WIDTH, HEADS, LAYERS = 128, 4, 2
LEVELS = ["O1", "O2", "O3", "O4"]
TEXT = {"vocab_size": VOCABULARY, "hidden_size": WIDTH, "num_hidden_layers": LAYERS, "num_attention_heads": HEADS}
TOKENS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "decoder_start_token_id": 1}
MERGED = "decoder_model_merged.onnx"


def varied(module: torch.nn.Module) -> torch.nn.Module:
    """Biases and the scales of norms start as constants, which would hide a mistake."""
    for parameter in module.parameters():
        if parameter.ndim == 1:
            parameter.data += torch.randn_like(parameter) / 10
    return module.eval()


def transformer(name: str) -> tuple[torch.nn.Module, str]:
    """The module, and Optimum's name for its task."""
    if name == "bert":
        config = transformers.BertConfig(intermediate_size=4 * WIDTH, initializer_range=0.05, **TEXT)
        return transformers.BertModel(config), "feature-extraction"
    if name == "gpt2":
        config = transformers.GPT2Config(initializer_range=0.05, **TEXT, **TOKENS)
        return transformers.GPT2LMHeadModel(config), "text-generation-with-past"
    if name == "t5":
        sizes = {"d_model": WIDTH, "d_kv": WIDTH // HEADS, "d_ff": 4 * WIDTH, "num_layers": LAYERS, "num_heads": HEADS}
        config = transformers.T5Config(VOCABULARY, **sizes, **TOKENS)
        return transformers.T5ForConditionalGeneration(config), "text2text-generation-with-past"
    each = {"layers": LAYERS, "attention_heads": HEADS, "ffn_dim": 4 * WIDTH}
    sizes = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in each.items()}
    config = transformers.WhisperConfig(VOCABULARY, d_model=WIDTH, init_std=0.05, **sizes, **TOKENS)
    return transformers.WhisperForConditionalGeneration(config), "automatic-speech-recognition-with-past"


def parts_in(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("*.onnx")) if file.name != MERGED]


def merge(folder: Path) -> None:
    """As Optimum's exporter does, after it has optimised the parts."""
    if (folder / DECODERS[0]).exists():
        merge_decoders(*(folder / name for name in DECODERS), save_path=folder / MERGED, strict=False)


def write_transformer(name: str, root: Path) -> None:
    module, task = transformer(name)
    onnx_export_from_model(varied(module), root / "plain", task=task, do_validation=False)
    names = [file.name for file in parts_in(root / "plain")]
    for level in LEVELS:
        config = AutoOptimizationConfig.with_optimization_level(level, for_gpu=level == "O4")
        # O4's conversion to float16 fails without the shapes, and the fusions may fail to infer them.
        config.disable_shape_inference = level != "O4"
        ORTOptimizer.from_pretrained(root / "plain", file_names=names).optimize(config, root / level, file_suffix="")
        merge(root / level)


class Unet(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        blocks = {
            "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
            "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
        }
        sizes = {"block_out_channels": [32, 64], "layers_per_block": 1, "cross_attention_dim": 32}
        self.model = diffusers.UNet2DConditionModel(**blocks, **sizes)
        self.model.set_default_attn_processor()

    def forward(self, sample: torch.Tensor, timestep: torch.Tensor, text: torch.Tensor) -> torch.Tensor:
        return self.model(sample, timestep, text).sample


def write_unet(root: Path) -> None:
    """Optimum leaves a UNet to ONNX Runtime's optimiser, so this calls that with each level's settings."""
    example = torch.randn(2, 4, 16, 16), torch.ones(2), torch.randn(2, 9, 32)
    axes = {"sample": {0: "batch", 2: "height", 3: "width"}, "timestep": {0: "batch"}}
    axes["encoder_hidden_states"] = {0: "batch", 1: "tokens"}
    for form in "plain", *LEVELS:
        (root / form).mkdir(parents=True, exist_ok=True)
    plain = root / "plain/model.onnx"
    options = {"input_names": list(axes), "output_names": ["noise"], "dynamic_axes": axes, "opset_version": 14}
    torch.onnx.export(varied(Unet()), example, plain, dynamo=False, **options)
    for level in LEVELS:
        fusions = fusion_options.FusionOptions("unet")
        fusions.enable_gelu_approximation = level >= "O3"
        model = optimizer.optimize_model(str(plain), "unet", 0, 0, fusions, 1, only_onnxruntime=level == "O1")
        if level == "O4":
            model.convert_float_to_float16(keep_io_types=True)
        model.save_model_to_file(str(root / level / "model.onnx"))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, file: Path) -> None:
        self.feeds: Iterator[Feeds] = iter(steps_of(file)[-2:])

    def get_next(self) -> Feeds | None:
        return next(self.feeds, None)


# Without VNNI, ONNX Runtime's accumulators saturate unless the weights have only 7 bits.
def quantize_by_optimum(source: Path, target: Path) -> None:
    config = AutoQuantizationConfig.avx2(is_static=False, reduce_range=True)
    ORTQuantizer(source).quantize(config, target.parent, file_suffix="")


def quantize_fused(source: Path, target: Path) -> None:
    extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    unfused = target.with_suffix(".part")
    quantization.quantize_dynamic(source, unfused, reduce_range=True, extra_options=extra)
    session(unfused, "ORT_ENABLE_EXTENDED", save_as=target)


def quantize_statically(form: quantization.QuantFormat) -> Callable[[Path, Path], None]:
    settings = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul", "Gemm", "Conv"]}
    return lambda source, target: quantization.quantize_static(source, target, Samples(source), form, **settings)


def quantize_weights(make: Callable[[onnx.ModelProto], MatMulBnb4Quantizer]) -> Callable[[Path, Path], None]:
    def write(source: Path, target: Path) -> None:
        quantizer = make(onnx.load(source))
        quantizer.process()
        onnx.save(quantizer.model.model, target)

    return write


# Each with the form that it starts from.
QUANTIZERS = {
    "dynamic": ("plain", quantize_by_optimum),
    "dynamic_fused": ("O2", quantize_fused),
    "static_qdq": ("plain", quantize_statically(quantization.QuantFormat.QDQ)),
    "static_operators": ("plain", quantize_statically(quantization.QuantFormat.QOperator)),
    "nbits": ("O2", quantize_weights(lambda model: MatMulNBitsQuantizer(model, block_size=32))),
    "bnb4": ("O2", quantize_weights(lambda model: MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 32))),
}


def write_model(name: str, root: Path) -> None:
    torch.manual_seed(0)
    if name == "unet":
        write_unet(root)
    else:
        write_transformer(name, root)
    for form, (start, quantize) in QUANTIZERS.items():
        (root / form).mkdir(exist_ok=True)
        # ONNX Runtime has no CPU kernels for the UNet's fused operators.
        for file in parts_in(root / ("plain" if name == "unet" else start)):
            quantize(file, root / form / file.name)
        merge(root / form)
