#!/usr/bin/env python3
"""Writes cases from models that people deploy: decoders with a cache, speech, detectors and a voice.

    published.py OUT_DIR [NAME ...] [--seeded]

Trained weights come from Hugging Face. With --seeded nothing is downloaded: the same architectures get seeded
weights, as the two torchvision detectors always do. Expected outputs are ONNX Runtime's; check.py runs the cases.
"""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
import transformers
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from torch import Tensor, nn
from torchvision.models import detection

Feed = dict[str, Tensor]
BOXES = 25
ANY_TEXT = {0: "batch", 1: "sequence"}
ANY_IMAGE = {0: "batch", 2: "height", 3: "width"}


class Called(nn.Module):
    """A model behind a function of plain tensors."""

    def __init__(self, model: nn.Module, call: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, *inputs: Tensor) -> Any:
        return self.call(self.model, *inputs)


@dataclass
class Case:
    source: Called | Path
    feeds: list[Feed]  # The first is traced, and is the one that benchmarks time.
    dynamic_axes: dict[str, dict[int, str]]
    fp16_rel_l2: float | None = None  # Unset where rounding may change which boxes or how many samples come out.


def load(class_name: str, repository: str, seeded: bool, **settings: Any) -> Any:
    """The settings are those in which the repository's configuration differs from the class's defaults."""
    model = getattr(transformers, class_name)
    return model(model.config_class(**settings)) if seeded else model.from_pretrained(repository)


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(100, 30000, (batch, length))


def picture(height: int, width: int) -> Tensor:
    """A synthetic image in [0, 1]: smooth patches plus fine noise."""
    blobs = nn.functional.interpolate(torch.rand(1, 3, 9, 12), (height, width), mode="bilinear")
    return 0.8 * blobs + 0.2 * torch.rand_like(blobs)


def distilgpt2(seeded: bool) -> Case:
    layers = 6
    past_names = [f"past_{layer}_{kind}" for layer in range(layers) for kind in ("key", "value")]

    def call(model: nn.Module, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> Any:
        cache = transformers.DynamicCache()
        for layer in range(layers):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        result = model(input_ids=ids, attention_mask=mask, position_ids=positions, past_key_values=cache)
        return result.logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))

    def feed(batch: int, length: int, past: int) -> Feed:
        return {
            "input_ids": tokens(batch, length),
            "attention_mask": torch.ones(batch, past + length, dtype=torch.int64),
            "position_ids": torch.arange(past, past + length).repeat(batch, 1),
        } | {name: torch.randn(batch, 12, past, 64) for name in past_names}

    axes = {"input_ids": ANY_TEXT, "attention_mask": {0: "batch", 1: "total"}, "position_ids": ANY_TEXT}
    axes |= {name: {0: "batch", 2: "past"} for name in past_names}
    model = load("GPT2LMHeadModel", "distilbert/distilgpt2", seeded, n_layer=layers)
    return Case(Called(model, call), [feed(1, 4, 28), feed(2, 9, 0), feed(1, 1, 40)], axes, 1e-2)


def whisper_tiny(seeded: bool) -> Case:
    model = load("WhisperForConditionalGeneration", "openai/whisper-tiny", seeded)
    source = Called(model, lambda model, x, ids: model(x, decoder_input_ids=ids).logits)
    feeds = [{"features": 0.3 * torch.randn(1, 80, 3000), "tokens": tokens(1, length)} for length in (8, 1)]
    return Case(source, feeds, {"features": {0: "batch"}, "tokens": ANY_TEXT}, 2e-2)


def t5_small(seeded: bool) -> Case:
    def call(model: nn.Module, ids: Tensor, mask: Tensor, target: Tensor) -> Any:
        return model(input_ids=ids, attention_mask=mask, decoder_input_ids=target, use_cache=False).logits

    def feed(batch: int, length: int, target: int) -> Feed:
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, -3:] = 0
        return {"input_ids": tokens(batch, length), "attention_mask": mask, "target_ids": tokens(batch, target)}

    axes = {"input_ids": ANY_TEXT, "attention_mask": ANY_TEXT, "target_ids": {0: "batch", 1: "target_sequence"}}
    model = load("T5ForConditionalGeneration", "google-t5/t5-small", seeded)
    return Case(Called(model, call), [feed(1, 64, 16), feed(2, 9, 1)], axes, 1e-2)


def detr_resnet_50(seeded: bool) -> Case:
    backbone = transformers.ResNetConfig(out_features=["stage4"])
    model = load("DetrForObjectDetection", "facebook/detr-resnet-50", seeded, backbone_config=backbone, num_labels=91)
    if seeded:
        normalize_layers(model, [m for m in model.modules() if isinstance(m, nn.Conv2d)], picture(320, 320))
    source = Called(model, lambda model, pixels: model(pixels)[:2])
    return Case(source, [{"pixels": picture(480, 640)}, {"pixels": picture(230, 301)}], {"pixels": ANY_IMAGE}, 3e-2)


def dinov2_small(seeded: bool) -> Case:
    model = load("Dinov2Model", "facebook/dinov2-small", seeded, hidden_size=384, num_attention_heads=6, image_size=518)
    source = Called(model, lambda model, pixels: model(pixels).last_hidden_state)
    return Case(source, [{"pixels": picture(224, 224)}, {"pixels": picture(98, 154)}], {"pixels": ANY_IMAGE}, 2e-2)


def piper_voice(seeded: bool) -> Case:
    phonemes = [torch.randint(1, 38, (1, length)) for length in (40, 7)]
    if seeded:  # Piper's voices are VITS models.
        model = transformers.VitsModel(transformers.VitsConfig(noise_scale=0.0, noise_scale_duration=0.0))
        source = Called(model, lambda model, ids: model(ids).waveform)
        return Case(source, [{"input": ids} for ids in phonemes], {"input": {1: "phonemes"}})
    no_noise = torch.tensor([0.0, 1.0, 0.0])
    feeds = [{"input": ids, "input_lengths": torch.tensor([ids.shape[1]]), "scales": no_noise} for ids in phonemes]
    return Case(
        Path(hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")), feeds, {}
    )


def normalize_layers(model: nn.Module, layers: list[nn.Module], sample: Any) -> None:
    """Scales each layer to outputs of unit size, as training would: otherwise scores vanish, overflow or tie."""
    pending = set(layers)

    def rescale(layer: Any, inputs: Any, output: Tensor) -> Tensor:
        factor = 1 / output.std() if layer in pending else 1
        pending.discard(layer)
        for parameter in layer.parameters():
            parameter.mul_(factor)
        return output * factor

    hooks = [layer.register_forward_hook(rescale) for layer in layers]
    model.eval()(sample)
    for hook in hooks:
        hook.remove()


def detector(model: Any, box_layers: list[nn.Module]) -> Case:
    kinds = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)
    feeds = [{"image": picture(*size)[0]} for size in ((320, 416), (250, 200))]
    normalize_layers(model, [m for m in model.modules() if isinstance(m, kinds)], [feeds[0]["image"]])
    for layer in box_layers:
        layer.weight.mul_(0.2)  # Boxes stay near their anchors.
    source = Called(model, lambda model, image: tuple(model([image])[0].values()))
    return Case(source, feeds, {"image": {1: "height", 2: "width"}})


def mask_rcnn(seeded: bool) -> Case:
    sizes = {"min_size": 320, "max_size": 512, "rpn_post_nms_top_n_test": 200, "box_detections_per_img": BOXES}
    model = detection.maskrcnn_resnet50_fpn(weights_backbone=None, num_classes=11, **sizes)
    return detector(model, [model.rpn.head.bbox_pred, model.roi_heads.box_predictor.bbox_pred])


def ssd(seeded: bool) -> Case:
    model = detection.ssd300_vgg16(weights_backbone=None, num_classes=11, score_thresh=0.1, detections_per_img=BOXES)
    return detector(model, list(model.head.regression_head.module_list))


MODELS = {
    make.__name__: make
    for make in (distilgpt2, whisper_tiny, t5_small, detr_resnet_50, dinov2_small, piper_voice, mask_rcnn, ssd)
}


@torch.no_grad()
def write(name: str, folder: Path, seeded: bool = False) -> None:
    torch.manual_seed(0)
    case = MODELS[name](seeded)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    path.unlink(missing_ok=True)
    if isinstance(case.source, Path):
        path.symlink_to(case.source)
    else:
        names, sample = list(case.feeds[0]), tuple(case.feeds[0].values())
        options = {"input_names": names, "dynamic_axes": case.dynamic_axes, "opset_version": 17, "dynamo": False}
        torch.onnx.export(case.source.eval(), sample, path, **options)

    limits: dict[str, Any] = {"precisions": ["fp32"], "fp32_rel_l2": 1e-3}
    if case.fp16_rel_l2:
        limits |= {"precisions": ["fp32", "fp16"], "fp16_rel_l2": case.fp16_rel_l2}
    (folder / "case.json").write_text(json.dumps(limits))
    control = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for index, feed in enumerate(case.feeds):
        inputs = {key: np.ascontiguousarray(value.numpy()) for key, value in feed.items()}
        outputs = dict(zip((value.name for value in control.get_outputs()), control.run(None, inputs), strict=True))
        data = folder / f"test_data_set_{index}"
        data.mkdir(exist_ok=True)
        for kind, arrays in (("input", inputs), ("output", outputs)):
            for i, (key, array) in enumerate(arrays.items()):
                onnx.save_tensor(numpy_helper.from_array(array, key), str(data / f"{kind}_{i}.pb"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MODELS))
    parser.add_argument("--seeded", action="store_true")
    args = parser.parse_args()
    for name in args.names or MODELS:
        write(name, args.out / name, args.seeded)
        print(args.out / name, flush=True)


if __name__ == "__main__":
    main()
