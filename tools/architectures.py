#!/usr/bin/env python3
"""Small seeded models of many architectures, to test the breadth of the compiler.

    architectures.py OUT_DIR [NAME ...] [--exporter dynamo|torchscript] [--batch N]

The options and the output are those of zoo.py, and check.py runs the cases.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torchvision import models
from torchvision.models.convnext import CNBlockConfig

from zoo import Spec, images, main

CLASSES = 10
VOCABULARY = 500
TEXT_AXES = {0: "batch", 1: "sequence"}
# The sizes of a transformer, under the names that most configurations use.
SMALL: dict[str, Any] = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}


class OneOutput(nn.Module):
    """Picks one of the named results of a model of one input."""

    def __init__(self, model: nn.Module, output: str) -> None:
        super().__init__()
        self.model, self.output = model, output

    def forward(self, x: Tensor) -> Any:
        return self.model(x)[self.output]


class OnText(OneOutput):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:  # type: ignore[override]
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[self.output]


def transformer(
    name: str, output: str = "last_hidden_state", wrapper: type[OneOutput] = OneOutput, **settings: Any
) -> Callable[[], nn.Module]:
    """The model class of that name in transformers, with those settings."""

    def make() -> nn.Module:
        model = getattr(transformers, name)
        return wrapper(model(model.config_class(**settings)), output)

    return make


def whisper_encoder() -> nn.Module:
    config = transformers.WhisperConfig(
        d_model=64, encoder_layers=2, encoder_attention_heads=4, encoder_ffn_dim=128, max_source_positions=50
    )
    return OneOutput(transformers.models.whisper.modeling_whisper.WhisperEncoder(config), "last_hidden_state")


def deeplab() -> nn.Module:
    model = models.segmentation.deeplabv3_mobilenet_v3_large(weights_backbone=None, num_classes=CLASSES)
    return OneOutput(model, "out")


def convnext() -> nn.Module:
    stages = [CNBlockConfig(32, 64, 2), CNBlockConfig(64, 96, 2), CNBlockConfig(96, None, 1)]
    model: nn.Module = models.ConvNeXt(stages, layer_scale=0.5, num_classes=CLASSES)
    return model


def swin_v2() -> nn.Module:
    model: nn.Module = models.SwinTransformer(
        patch_size=[4, 4],
        embed_dim=32,
        depths=[2, 2],
        num_heads=[2, 4],
        window_size=[4, 4],
        num_classes=CLASSES,
        block=models.swin_transformer.SwinTransformerBlockV2,
        downsample_layer=models.swin_transformer.PatchMergingV2,
    )
    return model


def signals(*shape: int) -> Callable[[int], dict[str, Tensor]]:
    return lambda batch: {"input": torch.randn(batch, *shape)}


def text(batch: int, length: int = 60) -> dict[str, Tensor]:
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length - 7 :] = 0
    return {"input_ids": torch.randint(VOCABULARY, (batch, length)), "attention_mask": mask}


def classifier(make: Callable[..., nn.Module], fp16_rel_l2: float = Spec.fp16_rel_l2, **settings: Any) -> Spec:
    return Spec(partial(make, num_classes=CLASSES, **settings), images(96), fp16_rel_l2=fp16_rel_l2)


def language_model(name: str, output: str, **settings: Any) -> Spec:
    make = transformer(name, output, OnText, vocab_size=VOCABULARY, use_cache=False, **settings)
    return Spec(make, text, dynamic=TEXT_AXES)


# Untrained batch normalisations amplify rounding. Each limit is about twice PyTorch's own error in half precision.
MODELS = {
    # Mobile CNNs
    "mobilenet_v2": classifier(models.mobilenet_v2, fp16_rel_l2=5e-2, width_mult=0.5),
    "mobilenet_v3": classifier(models.mobilenet_v3_small),
    "shufflenet_v2": classifier(models.shufflenet_v2_x0_5, fp16_rel_l2=6e-2),
    # Modern CNNs
    "efficientnet": classifier(models.efficientnet_b0, fp16_rel_l2=3e-2),
    "regnet": classifier(models.regnet_y_400mf, fp16_rel_l2=4e-2),
    "densenet": classifier(models.DenseNet, growth_rate=12, block_config=(3, 4, 3), num_init_features=24),
    "convnext": Spec(convnext, images(64)),
    # Segmentation
    "deeplab_v3": Spec(deeplab, images(96), fp16_rel_l2=2e-2),
    "segformer": Spec(
        transformer("SegformerForSemanticSegmentation", "logits", depths=[1, 1, 1, 1], num_labels=CLASSES), images(96)
    ),
    # Vision transformers
    "dinov2": Spec(transformer("Dinov2Model", image_size=112, **SMALL), images(70)),
    "swin_v2": Spec(swin_v2, images(56)),
    "mobilevit": Spec(transformer("MobileViTModel", hidden_sizes=[32, 48, 64]), images(128), fp16_rel_l2=1e-2),
    # Speech encoders
    "whisper_encoder": Spec(whisper_encoder, signals(80, 100)),
    "wav2vec2": Spec(transformer("Wav2Vec2Model", conv_dim=[32] * 7, **SMALL), signals(8000)),
    # Language models
    "llama": language_model("LlamaForCausalLM", "logits", num_key_value_heads=2, **SMALL),
    "gpt2": language_model("GPT2LMHeadModel", "logits", n_embd=64, n_layer=2, n_head=4, bos_token_id=0, eos_token_id=0),
    "t5_encoder": language_model("T5EncoderModel", "last_hidden_state", d_model=64, d_kv=16, d_ff=128, num_layers=2),
}

if __name__ == "__main__":
    main(MODELS)
