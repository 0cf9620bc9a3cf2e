#!/usr/bin/env python3
"""Times each operator family beside a peer, to find slow corners, and prints a Markdown table.

    operators.py INGOT [GLOB ...] [--device cpu|cuda] [--threads N] [--at-least RATIO]

On the CPU the peer is ONNX Runtime, with equal threads. On a GPU it is eager PyTorch, timed by CUDA events over calls
in a row. Each side's best time counts. The exit status is 1 if Ingot's speed, as a multiple of the peer's, is below
--at-least in some case.
Needs numpy, onnx and onnxruntime, and on a GPU torch.
"""

import argparse
import fnmatch
import os
import statistics
import sys
import tempfile
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx

from command import Ingot
from cpu import open_peer
from operator_cases import CASES, Case

PEER_RUNS = 15


def write_case(case: Case, folder: Path) -> None:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> case () => () {{ {case.nodes} }}')
    folder.mkdir(parents=True, exist_ok=True)
    for number, array in enumerate(case.inputs):
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(f"x{number}", element, array.shape))
        np.save(folder / f"x{number}.npy", array)
    model.graph.output.add().name = "y"
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(w), name) for name, w in case.weights.items()
    )
    onnx.save(onnx.shape_inference.infer_shapes(model), folder / "model.onnx")


def onnxruntime_ms(case: Case, folder: Path, threads: int) -> float:
    session = open_peer(folder / "model.onnx", threads)
    feed = {f"x{number}": array for number, array in enumerate(case.inputs)}
    return 1000 * min(timeit.repeat(lambda: session.run(None, feed), number=1, repeat=PEER_RUNS))


def pytorch_ms(case: Case) -> float:
    import torch

    assert case.eager is not None
    torch.backends.cudnn.allow_tf32 = False
    operands = [torch.as_tensor(array, device="cuda") for array in (*case.inputs, *case.weights.values())]
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    times = []
    for _ in range(PEER_RUNS):
        start.record()
        for _ in range(PEER_RUNS):
            case.eager(torch, *operands)
        end.record()
        end.synchronize()
        times.append(float(start.elapsed_time(end)) / PEER_RUNS)
    return min(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ingot", type=Path, help="the ingot command")
    parser.add_argument("globs", nargs="*", metavar="GLOB", default=["*"], help="cases to time; all by default")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.1, help="to time Ingot for, in each case")
    parser.add_argument("--at-least", type=float, default=0.5)
    parser.add_argument("--folder", type=Path, help="keeps the models and the engines")
    args = parser.parse_args()
    ingot, on_gpu = Ingot(args.ingot), args.device == "cuda"
    cases = {
        name: case
        for name, case in CASES.items()
        if any(fnmatch.fnmatch(name, glob) for glob in args.globs) and (case.eager or not on_gpu)
    }
    if not cases:
        parser.error("no case matches")

    with tempfile.TemporaryDirectory() as scratch:
        root = args.folder or Path(scratch)

        def build(name: str) -> None:
            write_case(cases[name], root / name)
            ingot.call(
                "build", root / name / "model.onnx", "-o", root / name / "model.ingot", f"--device={args.device}"
            )

        # Builds on a GPU spend their time compiling, and take turns to tune.
        with ThreadPoolExecutor(4 if on_gpu else 1) as pool:
            list(pool.map(build, cases))

        print(
            f"| case | Ingot (ms) | {'PyTorch' if on_gpu else 'ONNX Runtime'} (ms) | speed-up |\n|---|---:|---:|---:|"
        )
        ratios = {}
        for name, case in cases.items():
            flags = [f"--input={root / name}/x{number}.npy" for number in range(len(case.inputs))]
            flags += [f"--duration={args.seconds}"] + ([] if on_gpu else [f"--threads={args.threads}"])
            ours = ingot.bench(root / name / "model.ingot", *flags)["min_ms"]
            theirs = pytorch_ms(case) if on_gpu else onnxruntime_ms(case, root / name, args.threads)
            ratios[name] = theirs / ours
            print(f"| {name} | {ours:.3f} | {theirs:.3f} | {ratios[name]:.2f} |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios.values()):.2f} |")
    return int(min(ratios.values()) < args.at_least)


if __name__ == "__main__":
    sys.exit(main())
