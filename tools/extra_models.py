#!/usr/bin/env python3
"""Three more benchmark models, of kinds that zoo.py lacks: two with depthwise convolutions, and a decoder.

    extra_models.py OUT_DIR [NAME ...] [--exporter dynamo|torchscript] [--batch N]

The options and the output are those of zoo.py.
"""

from typing import Any

import torchvision
from torch import Tensor, nn

from zoo import Spec, images, main, tokens


class Gpt2(nn.Module):
    """GPT-2 small, without its head or a key-value cache."""

    def __init__(self) -> None:
        super().__init__()
        from transformers import GPT2Config, GPT2Model

        self.decoder = GPT2Model(GPT2Config(use_cache=False))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.decoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


MODELS = {
    "mobilenet_v2": Spec(torchvision.models.mobilenet_v2, images(224), fp16_rel_l2=3e-2),
    "convnext_tiny": Spec(lambda: torchvision.models.convnext_tiny(layer_scale=0.25), images(224)),
    "gpt2": Spec(Gpt2, tokens, dynamic={0: "batch", 1: "sequence"}),
}

if __name__ == "__main__":
    main(MODELS)
