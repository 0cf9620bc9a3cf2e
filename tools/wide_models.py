"""What people deploy beyond the five models of zoo.py: one or two of each family, with seeded weights.

Needs torch, torchvision and transformers, and for their own models diffusers and ultralytics.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import torch
import torchvision.models as vision
import transformers as hf
from torch import Tensor, nn

os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")

T = TypeVar("T")
Inputs = Callable[[int], dict[str, Tensor]]


@dataclass(frozen=True)
class Model:
    make: Callable[[], nn.Module]
    inputs: Inputs
    batches: tuple[int, ...] = (1,)
    stored_half: bool = False  # exported in float16, as large language models are


class Pick(nn.Module):
    """Gives a model that takes keywords and returns a record a plain signature."""

    def __init__(self, body: nn.Module, names: str, result: str, **fixed: object) -> None:
        super().__init__()
        self.body, self.names, self.results, self.fixed = body, names.split(), result.split(), fixed

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        record = self.body(**dict(zip(self.names, inputs, strict=True)), **self.fixed)
        return tuple(record[name] for name in self.results)


def noise(*shape: int) -> Inputs:
    return lambda batch: {"input": torch.randn(batch, *shape)}


def text(length: int) -> Inputs:
    def make(batch: int) -> dict[str, Tensor]:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, -7:] = 0
        return {"input_ids": torch.randint(1000, 30000, (batch, length)), "attention_mask": mask}

    return make


def encoder(body: nn.Module) -> nn.Module:
    return Pick(body, "input_ids attention_mask", "last_hidden_state")


class Yolo(nn.Module):
    def __init__(self, config: str) -> None:
        super().__init__()
        from ultralytics.nn import tasks

        self.body = tasks.DetectionModel(config, verbose=False)
        head = self.body.model[-1]
        head.export, head.format = True, "onnx"

    def forward(self, image: Tensor) -> Tensor:
        return self.body(image)


class UNet(nn.Module):
    """Transposed convolutions and skip connections; in three dimensions, nnU-Net's instance norms."""

    def __init__(self, axes: int, channels: list[int]) -> None:
        super().__init__()
        conv, up = (nn.Conv2d, nn.ConvTranspose2d) if axes == 2 else (nn.Conv3d, nn.ConvTranspose3d)

        def layer(c_in: int, c: int, stride: int = 1) -> nn.Module:
            norm = nn.BatchNorm2d(c) if axes == 2 else nn.InstanceNorm3d(c, affine=True)
            return nn.Sequential(conv(c_in, c, 3, stride, 1, bias=False), norm, nn.ReLU())

        pairs = list(pairwise([1, *channels]))
        self.down = nn.ModuleList(nn.Sequential(layer(a, b, 1 + (a > 1)), layer(b, b)) for a, b in pairs)
        self.up = nn.ModuleList(up(b, a, 2, 2) for a, b in pairs[:0:-1])
        self.join = nn.ModuleList(nn.Sequential(layer(2 * a, a), layer(a, a)) for a, _ in pairs[:0:-1])
        self.head = conv(channels[0], 3, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = [x := down(x) for down in self.down][:-1]
        for up, join, skip in zip(self.up, self.join, reversed(skips), strict=True):
            x = join(torch.cat([up(x), skip], 1))
        return self.head(x)


class DenseBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(64 + 32 * i, 32 if i < 4 else 64, 3, 1, 1) for i in range(5))

    def forward(self, x: Tensor) -> Tensor:
        parts = [x]
        for conv in self.convs[:-1]:
            parts.append(nn.functional.leaky_relu(conv(torch.cat(parts, 1)), 0.2))
        return x + 0.2 * self.convs[-1](torch.cat(parts, 1))


def upscaler(blocks: int) -> nn.Module:
    """ESRGAN's dense blocks, then two doublings."""
    layers = [nn.Conv2d(3, 64, 3, 1, 1), *(DenseBlock() for _ in range(blocks))]
    for _ in range(2):
        layers += [nn.Upsample(scale_factor=2), nn.Conv2d(64, 64, 3, 1, 1), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.Conv2d(64, 3, 3, 1, 1))


class Reader(nn.Module):
    """A CRNN for lines of text: convolutions, then a bidirectional LSTM."""

    def __init__(self) -> None:
        super().__init__()
        sizes = [(1, 64, 2), (64, 128, 2), (128, 256, (2, 1)), (256, 512, (2, 1)), (512, 512, (2, 1))]
        stages = [m for a, b, pool in sizes for m in (nn.Conv2d(a, b, 3, 1, 1), nn.ReLU(), nn.MaxPool2d(pool))]
        self.features = nn.Sequential(*stages)
        self.lstm, self.head = nn.LSTM(512, 256, 2, bidirectional=True), nn.Linear(512, 96)

    def forward(self, image: Tensor) -> Tensor:
        return self.head(self.lstm(self.features(image).squeeze(2).permute(2, 0, 1))[0])


class Decoding(nn.Module):
    """One new token against a cache that goes in and comes out, as Optimum exports it."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = hf.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        logits = self.body(ids, mask, positions, past_key_values=cache, use_cache=True).logits
        return logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def cached(config: hf.PretrainedConfig, length: int) -> Inputs:
    def make(batch: int) -> dict[str, Tensor]:
        shape = (batch, config.num_key_value_heads, length, config.head_dim)
        names = [f"past_key_values.{i}.{part}" for i in range(config.num_hidden_layers) for part in ("key", "value")]
        return {
            "input_ids": torch.randint(1000, 30000, (batch, 1)),
            "attention_mask": torch.ones(batch, length + 1, dtype=torch.int64),
            "position_ids": torch.full((batch, 1), length),
        } | {name: torch.randn(shape) for name in names}

    return make


def diffusion_unet(**config: object) -> nn.Module:
    from diffusers import UNet2DConditionModel

    return Pick(
        UNet2DConditionModel(cross_attention_dim=768, **config), "sample timestep encoder_hidden_states", "sample"
    )


def latents(side: int, text_width: int) -> Inputs:
    return lambda batch: {
        "sample": torch.randn(batch, 4, side, side),
        "timestep": torch.full((batch,), 500),
        "text": torch.randn(batch, 77, text_width),
    }


class LargeDiffusionUnet(nn.Module):
    """SDXL's."""

    def __init__(self, **config: object) -> None:
        super().__init__()
        from diffusers import UNet2DConditionModel

        settings = dict(
            block_out_channels=(320, 640, 1280),
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
            transformer_layers_per_block=(1, 2, 10),
            attention_head_dim=(5, 10, 20),
            cross_attention_dim=2048,
            use_linear_projection=True,
            addition_embed_type="text_time",
            addition_time_embed_dim=256,
            projection_class_embeddings_input_dim=2816,
        )
        self.body = UNet2DConditionModel(**settings | config)

    def forward(self, sample: Tensor, timestep: Tensor, text: Tensor, pooled: Tensor, sizes: Tensor) -> Tensor:
        return self.body(sample, timestep, text, added_cond_kwargs={"text_embeds": pooled, "time_ids": sizes}).sample


def large_latents(side: int) -> Inputs:
    return lambda batch: (
        latents(side, 2048)(batch)
        | {
            "pooled": torch.randn(batch, 1280),
            "sizes": torch.tensor([[1024.0, 1024, 0, 0, 1024, 1024]] * batch),
        }
    )


def diffusion_decoder(channels: tuple[int, ...]) -> nn.Module:
    from diffusers.models.autoencoders.vae import Decoder

    return Decoder(4, 3, ("UpDecoderBlock2D",) * len(channels), channels)


def models(small: bool = False) -> dict[str, Model]:
    """`small` gives the same architectures with fewer layers, channels and pixels, which a CPU exports in seconds."""

    def sized(full: T, reduced: T) -> T:
        return reduced if small else full

    llama = hf.LlamaConfig(
        vocab_size=sized(128256, 30000), hidden_size=sized(2048, 128), intermediate_size=sized(8192, 256),
        num_hidden_layers=sized(16, 2), num_attention_heads=sized(32, 4), num_key_value_heads=sized(8, 2), head_dim=64,
        tie_word_embeddings=True,
    )  # fmt: skip
    bert = hf.BertConfig(
        hidden_size=1024, intermediate_size=4096, num_hidden_layers=sized(24, 1), num_attention_heads=16
    )
    whisper = hf.WhisperConfig(
        d_model=768, encoder_layers=sized(12, 1), encoder_attention_heads=12, encoder_ffn_dim=3072,
        decoder_layers=1, decoder_attention_heads=12, max_source_positions=sized(1500, 50),
    )  # fmt: skip
    segformer = hf.SegformerConfig(
        hidden_sizes=[64, 128, 320, 512], depths=sized([3, 4, 6, 3], [1] * 4), decoder_hidden_size=768, num_labels=150
    )
    sam = hf.SamVisionConfig(
        initializer_range=0.02, **sized({}, {"num_hidden_layers": 2, "global_attn_indexes": [1], "image_size": 256})
    )
    detr = hf.RTDetrConfig(num_labels=80, decoder_layers=sized(6, 1))
    unet: dict[str, object] = sized({}, {"block_out_channels": (32, 64, 64, 64), "layers_per_block": 1})
    large_unet: dict[str, object] = sized(
        {},
        {
            "block_out_channels": (64, 64, 128),
            "attention_head_dim": 2,
            "transformer_layers_per_block": 1,
            "layers_per_block": 1,
        },
    )

    def image(channels: int, side: int, axes: int = 2) -> Inputs:
        return noise(channels, *[sized(side, side // 4)] * axes)

    def prefill() -> nn.Module:
        return Pick(hf.LlamaForCausalLM(llama), "input_ids attention_mask", "logits", use_cache=False, logits_to_keep=1)

    return {
        "sdxl_unet": Model(
            lambda: LargeDiffusionUnet(**large_unet), large_latents(sized(128, 16)), (2,), stored_half=True
        ),
        "sd15_unet": Model(lambda: diffusion_unet(**unet), latents(sized(64, 16), 768), (2,)),
        "llama1b_prefill": Model(prefill, text(sized(2048, 64)), stored_half=True),
        "llama1b_decode": Model(
            lambda: Decoding(hf.LlamaForCausalLM(llama)), cached(llama, 1023), (1, 16), stored_half=True
        ),
        "rt_detr": Model(
            lambda: Pick(hf.RTDetrForObjectDetection(detr), "pixel_values", "logits pred_boxes"), image(3, 640)
        ),
        "yolo11n": Model(lambda: Yolo("yolo11n.yaml"), image(3, 640), (1, 16)),
        "bert_large": Model(lambda: encoder(hf.BertModel(bert, add_pooling_layer=False)), text(384), (1, 32)),
        "sd_decoder": Model(lambda: diffusion_decoder(sized((128, 256, 512, 512), (32, 64))), image(4, 64)),
        "sam_encoder": Model(lambda: Pick(hf.SamVisionModel(sam), "pixel_values", "last_hidden_state"), image(3, 1024)),
        "segformer_b2": Model(
            lambda: Pick(hf.SegformerForSemanticSegmentation(segformer), "pixel_values", "logits"), image(3, 512)
        ),
        "whisper_small": Model(
            lambda: Pick(hf.WhisperModel(whisper).encoder, "input_features", "last_hidden_state"),
            noise(80, sized(3000, 100)),
        ),
        "hifigan": Model(
            lambda: hf.SpeechT5HifiGan(hf.SpeechT5HifiGanConfig(initializer_range=0.03)), noise(sized(600, 8), 80)
        ),
        "upscaler": Model(lambda: upscaler(sized(18, 1)), image(3, 256)),
        "unet_2d": Model(lambda: UNet(2, sized([64, 128, 256, 512, 1024], [64, 128])), image(1, 512)),
        "unet_3d": Model(lambda: UNet(3, sized([32, 64, 128, 256, 320], [32, 64])), image(1, 128, 3)),
        "resnext50": Model(vision.resnext50_32x4d, image(3, 224), (1, 32)),
        "mobilenet_v3": Model(vision.mobilenet_v3_large, image(3, 224), (1, 32)),
        "crnn": Model(Reader, noise(1, 32, sized(320, 32)), (1, 32)),
    }


def seeded(spec: Model, device: str) -> nn.Module:
    """Call it without gradients."""
    torch.manual_seed(0)
    with torch.device(device if spec.stored_half else "cpu"):
        model = spec.make().eval().to(device)
    for parameter in model.parameters():
        if parameter.min() == parameter.max():  # zero biases and unit scales would hide a dropped term
            parameter.add_(torch.randn_like(parameter) * 0.02)
    if norms := [m for m in model.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]:
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None
        model(*(t.to(device) for t in spec.inputs(4).values()))
    return model.eval()
