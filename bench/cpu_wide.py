#!/usr/bin/env python3
"""Times models of tools/wide_models.py on the CPU, beside ONNX Runtime and OpenVINO, and prints a Markdown table.

    cpu_wide.py FOLDER [NAME ...] [--threads N]

Each model is exported into FOLDER at batch 1, unless it is there. All three sides run in fp32 with equal threads. They
take turns, and each figure is the median of the rounds' medians. Ingot's result is checked against ONNX Runtime's.
Needs the ingot package, openvino, and what tools/wide_models.py needs.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np

import ingot
import tools_path  # noqa: F401
from accuracy import relative_error
from cpu import median_ms, open_peer

NAMES = "yolo11n segformer_b2 mobilenet_v3 resnext50 crnn hifigan rt_detr unet_2d whisper_small".split()  # noqa: SIM905
LARGEST_ERROR = 1e-3
# A peer's threads spin for a while after a run.
PAUSE_SECONDS = 0.1


def export(name: str, case: Path) -> None:
    import torch

    from wide_models import models, seeded

    case.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        model, feed = seeded(models()[name], "cpu"), models()[name].inputs(1)
        for index, tensor in enumerate(feed.values()):
            np.save(case / f"input_{index}.npy", tensor.numpy())
        torch.onnx.export(model, tuple(feed.values()), str(case / "model.onnx"), opset_version=17, dynamo=False)


def open_openvino(model: Path, threads: int) -> Any:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": 1}
    return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()


def race(case: Path, args: argparse.Namespace) -> list[float]:
    """The times of Ingot, ONNX Runtime and OpenVINO."""
    model = case / "model.onnx"
    session, request = open_peer(model, args.threads), open_openvino(model, args.threads)
    engine = ingot.build(model, device="cpu", time_limit=0 if args.untuned else None)
    context = engine.create_context(args.threads)
    feed = {input.name: np.load(case / f"input_{index}.npy") for index, input in enumerate(session.get_inputs())}
    error = relative_error(next(iter(context.run(feed).values())), session.run(None, feed)[0])
    if not error < LARGEST_ERROR:
        sys.exit(f"{case.name}: Ingot differs from ONNX Runtime by {error:.1e}")

    def turn(run: Callable[[], object]) -> float:
        time.sleep(PAUSE_SECONDS)
        return median_ms(run, args.seconds, fewest_runs=1)

    sides = (lambda: context.run(feed), lambda: session.run(None, feed), lambda: request.infer(feed))
    request.infer(feed)
    rounds = [[turn(side) for side in sides] for _ in range(args.rounds)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", default=NAMES)
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each side in each round")
    parser.add_argument("--untuned", action="store_true", help="take Ingot's default tactics")
    args = parser.parse_args()

    print("| model | Ingot (ms) | ONNX Runtime (ms) | OpenVINO (ms) | over ONNX Runtime | over OpenVINO |")
    print("|---|---:|---:|---:|---:|---:|")
    gains = []
    for name in args.names:
        if not (args.folder / name / "model.onnx").exists():
            export(name, args.folder / name)
        times = race(args.folder / name, args)
        gains.append([theirs / times[0] for theirs in times[1:]])
        print(f"| {name} |", *(f"{ms:.1f} |" for ms in times), *(f"{gain:.2f} |" for gain in gains[-1]), flush=True)
    means = (statistics.geometric_mean(column) for column in zip(*gains, strict=True))
    print("| geometric mean | | | |", *(f"{mean:.2f} |" for mean in means))


if __name__ == "__main__":
    main()
