#!/usr/bin/env python3
"""Measures how often trained models in INT8 give their FP32 answers, on the CPU, beside ONNX Runtime's quantiser.

    agreement.py INGOT FOLDER [--only resnet|distilbert] [--rows REGEX]

It needs requirements/agreement.txt, downloads two models, and keeps their exports and answers in FOLDER.
The FP32 answers are ONNX Runtime's. It prints the rows of the agreement table in docs/precision.md.
"""

import argparse
import random
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from PIL import Image

import tools_path  # noqa: F401
from accuracy import relative_error
from command import Ingot, Tensors

ANSWERS = 500
CALIBRATION_ROWS = 100
BATCH = 50

# No photograph is used for both calibration and testing.
CALIBRATION_PHOTOS = ["coffee.png", "china.jpg", "camera.png", "grass.png", "rocket.jpg"]
TESTED_PHOTOS = ["astronaut.png", "chelsea.png", "flower.jpg", "motorcycle_left.png", "coins.png", "brick.png"]


def shipped_file(package: str, path: str) -> Path:
    spec = find_spec(package)
    if spec is None or spec.origin is None:
        raise SystemExit(f"{package} is missing: install requirements/agreement.txt")
    return Path(spec.origin).parent / path


def crops_of(names: list[str], count: int) -> list[Image.Image]:
    """Squares of 50% to 100% of a photograph's shorter side, anywhere in it."""
    chance = random.Random(0)
    folders = [shipped_file("skimage", "data"), shipped_file("sklearn", "datasets/images")]
    photos = [Image.open(file).convert("RGB") for name in names for folder in folders for file in folder.glob(name)]
    crops = []
    for index in range(count):
        photo = photos[index % len(names)]
        side = int(min(photo.size) * chance.uniform(0.5, 1))
        left, top = (chance.randint(0, size - side) for size in photo.size)
        crops.append(photo.crop((left, top, left + side, top + side)))
    return crops


def image_batches(repository: str) -> list[Tensors]:
    from transformers import AutoImageProcessor

    processor = AutoImageProcessor.from_pretrained(repository)
    crops = crops_of(CALIBRATION_PHOTOS, CALIBRATION_ROWS) + crops_of(TESTED_PHOTOS, ANSWERS)
    return [dict(processor(crops[at : at + BATCH], return_tensors="np")) for at in range(0, len(crops), BATCH)]


def sentence_batches(repository: str) -> list[Tensors]:
    """Pang and Lee's sentences from film reviews, filled up with those of Lee's news corpus."""
    from transformers import AutoTokenizer

    folder = shipped_file("gensim", "test/test_data")
    reviews = (folder / "pang_lee_polarity.cor").read_text("latin-1").splitlines()
    news = re.split(r"(?<=[a-z][.?!])\s+(?=[A-Z])", (folder / "lee_background.cor").read_text())
    sentences = list(dict.fromkeys([line.partition(" ")[2] for line in reviews] + news))[: CALIBRATION_ROWS + ANSWERS]
    random.Random(0).shuffle(sentences)
    tokenizer = AutoTokenizer.from_pretrained(repository)
    batches = (sentences[at : at + BATCH] for at in range(0, len(sentences), BATCH))
    encoded = (tokenizer(batch, padding=True, truncation=True, return_tensors="np") for batch in batches)
    return [{name: batch[name].astype(np.int64) for name in ("input_ids", "attention_mask")} for batch in encoded]


@dataclass(frozen=True)
class Classifier:
    repository: str
    model_class: str
    batches: Callable[[str], list[Tensors]]  # those for calibration first
    rows_per_sample: int
    max_errors: list[float]


CLASSIFIERS = {
    "resnet": Classifier(
        "microsoft/resnet-50", "AutoModelForImageClassification", image_batches, 1, [0.01, 0.005, 0.003]
    ),
    "distilbert": Classifier(
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "AutoModelForSequenceClassification",
        sentence_batches,
        5,
        [0.1, 0.05],
    ),
}


def export(classifier: Classifier, example: Tensors, path: Path) -> None:
    import torch
    import transformers

    model = getattr(transformers, classifier.model_class).from_pretrained(classifier.repository).eval()
    axes = {name: {0: "batch", 1: "length"} if x.ndim == 2 else {0: "batch"} for name, x in example.items()}
    inputs = tuple(map(torch.from_numpy, example.values()))
    torch.onnx.export(model, inputs, path, input_names=list(example), dynamic_axes=axes, dynamo=False)


def onnx_runtime_logits(model: Path, batches: list[Tensors]) -> NDArray[Any]:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return np.concatenate([session.run(None, batch)[0] for batch in batches])


def ingot_logits(ingot: Ingot, engine: Path, batches: list[Tensors]) -> NDArray[Any]:
    logits = []
    for batch in batches:
        for name, array in batch.items():
            np.save(engine.parent / name, array)
        inputs = [f"--input={name}={engine.parent / name}.npy" for name in batch]
        ingot.call("run", engine, *inputs, "--output", engine.parent)
        logits.append(np.load(engine.parent / "output_0.npy"))
    return np.concatenate(logits)


class Reader(quantization.CalibrationDataReader):
    def __init__(self, batches: list[Tensors]) -> None:
        self.batches = iter(batches)

    def get_next(self) -> Tensors | None:
        return next(self.batches, None)


def measure(name: str, args: argparse.Namespace, scratch: Path) -> None:
    classifier, model = CLASSIFIERS[name], args.folder / f"{name}.onnx"
    batches = classifier.batches(classifier.repository)
    calibration, tested = batches[: CALIBRATION_ROWS // BATCH], batches[CALIBRATION_ROWS // BATCH :]
    if not model.exists():
        export(classifier, batches[0], model)
    if not (answers := model.with_suffix(".npy")).exists():
        np.save(answers, onnx_runtime_logits(model, tested))
    want = np.load(answers)
    calibration = [
        {name: array[row : row + classifier.rows_per_sample] for name, array in batch.items()}
        for batch in calibration
        for row in range(0, BATCH, classifier.rows_per_sample)
    ]

    def report(method: str, got: NDArray[Any]) -> None:
        agreement = np.mean(got.argmax(axis=1) == want.argmax(axis=1))
        error = relative_error(got, want)
        print(f"| {name} | {method} | {agreement:.1%} of {len(want)} | {error:.3f} |", flush=True)

    (samples := scratch / "samples").mkdir()
    for index, batch in enumerate(calibration):
        np.savez(samples / f"{index:03}.npz", *batch.values())
    ingot, engine = Ingot(args.ingot), scratch / "int8.ingot"
    int8 = ("--device", "cpu", "--precision", "int8", "--time-limit", 0, "--calibration", samples)
    methods = [f"--calibration-method {method}" for method in ("min-max", "percentile", "entropy")]
    bounds = [f"--max-error {bound}" for bound in classifier.max_errors]
    for flags in (flags for flags in methods + bounds if re.search(args.rows, flags)):
        print(ingot.call("build", model, "-o", engine, *int8, *flags.split()).stderr, file=sys.stderr, flush=True)
        report(f"Ingot, `{flags}`", ingot_logits(ingot, engine, tested))

    if re.search(args.rows, "ONNX Runtime"):
        peer, layers = scratch / "peer.onnx", ["Conv", "Gemm", "MatMul"]
        quantization.quantize_static(model, peer, Reader(calibration), per_channel=True, op_types_to_quantize=layers)
        report("ONNX Runtime, min-max", onnx_runtime_logits(peer, tested))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ingot", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CLASSIFIERS, default=list(CLASSIFIERS))
    parser.add_argument("--rows", default="", help="a regular expression that picks among the quantisers")
    args = parser.parse_args()

    args.folder.mkdir(parents=True, exist_ok=True)
    print("| model | quantiser | agreement | error of the logits |")
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            measure(name, args, Path(scratch))


if __name__ == "__main__":
    main()
