#!/usr/bin/env python3
"""Trains the demo's digit classifier, and writes digits.onnx and seven.npy beside this script.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and C. Kaynak
(UCI Machine Learning Repository, CC BY 4.0). Needs the packages in requirements/full.txt.
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn

HELD_OUT = 297
SEVEN = """
.+####+.
.+++##+.
....##..
...+#+..
...##...
..+#+...
..##....
..#+....
"""


def make_model() -> nn.Module:
    def block(c_in: int, c_out: int) -> list[nn.Module]:
        return [nn.Conv2d(c_in, c_out, 3, padding=1), nn.BatchNorm2d(c_out), nn.ReLU(), nn.MaxPool2d(2)]

    return nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(128, 10))


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    images = torch.tensor(digits.images, dtype=torch.float32)[:, None] / 16
    labels = torch.tensor(digits.target)

    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(20):
        for batch in torch.randperm(len(images) - HELD_OUT).split(50):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()

    classifier = nn.Sequential(model, nn.Softmax(1)).eval()
    right = classifier(images[-HELD_OUT:]).argmax(1) == labels[-HELD_OUT:]
    print(f"{int(right.sum())} of {HELD_OUT} held-out digits are right")

    folder = Path(__file__).parent
    ink = {".": 0.0, "+": 0.5, "#": 1.0}
    np.save(folder / "seven.npy", np.array([[[[ink[mark] for mark in row] for row in SEVEN.split()]]], np.float32))
    torch.onnx.export(
        classifier,
        (images[:1],),
        folder / "digits.onnx",
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
