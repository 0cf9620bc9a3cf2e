#!/usr/bin/env python3
"""Times Ingot against ONNX Runtime on the CPU, with equal threads, and prints a Markdown table.

    cpu.py INGOT FOLDER [NAME ...] [--batch N] [--threads N] [--int8]

FOLDER holds cases as tools/zoo.py writes them. Both sides get the first data set, cut or repeated to the batch.
They take turns, so that a busy machine slows both alike, and each figure is the median of the rounds' medians.
With --int8, ONNX Runtime's quantiser converts each model as its manual advises for x86, and both sides run the result.
Needs numpy, onnx and onnxruntime.
"""

import argparse
import os
import statistics
import tempfile
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime
from onnxruntime import quantization

from command import Ingot, Tensors, read_tensors, shape_flags

FEWEST_RUNS = 5


@dataclass(frozen=True)
class Timing:
    model: str
    ingot_ms: float
    peer_ms: float

    @property
    def speed_up(self) -> float:
        return self.peer_ms / self.ingot_ms


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feed: Tensors) -> None:
        self.feeds = [feed]

    def get_next(self) -> Tensors | None:
        return self.feeds.pop() if self.feeds else None


def quantize(model: Path, feed: Tensors, scratch: Path) -> Path:
    """In the QDQ format, with uint8 activations and int8 weights by channel."""
    prepared, result = scratch / "prepared.onnx", scratch / "int8.onnx"
    quantization.quant_pre_process(model, prepared, skip_symbolic_shape=True)
    unsigned = quantization.QuantType.QUInt8
    quantization.quantize_static(prepared, result, Calibration(feed), per_channel=True, activation_type=unsigned)
    return result


def open_peer(model: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def median_ms(run: Callable[[], object], seconds: float, fewest_runs: int = FEWEST_RUNS) -> float:
    times: list[float] = []
    while len(times) < fewest_runs or sum(times) < seconds:
        times.append(timeit.timeit(run, number=1))
    return 1000 * statistics.median(times)


def compare(case: Path, args: argparse.Namespace, scratch: Path) -> Timing:
    ingot, model, engine = Ingot(args.ingot), case / "model.onnx", scratch / "model.ingot"
    feed = read_tensors(case, "input", args.batch)
    if args.int8:
        model = quantize(model, feed, scratch)
    flags = [f"--threads={args.threads}", f"--duration={args.seconds}"]
    for number, (name, array) in enumerate(feed.items()):
        np.save(scratch / f"{number}.npy", array)
        flags.append(f"--input={name}={scratch}/{number}.npy")
    tuning = ["--time-limit=0"] if args.untuned else []
    ingot.call("build", model, "-o", engine, "--device=cpu", *shape_flags(case, args.batch), *tuning)
    session = open_peer(model, args.threads)

    ours, theirs = [], []
    for _ in range(args.rounds):
        ours.append(ingot.bench(engine, *flags)["median_ms"])
        theirs.append(median_ms(lambda: session.run(None, feed), args.seconds))
    return Timing(case.name, statistics.median(ours), statistics.median(theirs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ingot", type=Path, help="the ingot command")
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help="cases to time; all by default")
    parser.add_argument("--batch", type=int, default=1, help="0 takes the data as it is")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="for each side in each round")
    parser.add_argument("--int8", action="store_true", help="instead of fp32")
    parser.add_argument("--untuned", action="store_true", help="take Ingot's default tactics")
    args = parser.parse_args()
    cases = [args.folder / name for name in args.names] or sorted(m.parent for m in args.folder.glob("*/model.onnx"))
    if not cases:
        parser.error(f"{args.folder} holds no NAME/model.onnx")

    precision = "INT8" if args.int8 else "FP32"
    print(f"{precision}, batch {args.batch}, threads {args.threads}, ONNX Runtime {onnxruntime.__version__}.\n")
    print("| model | Ingot (ms) | ONNX Runtime (ms) | speed-up |\n|---|---:|---:|---:|")
    speed_ups = []
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            timing = compare(case, args, Path(scratch))
        speed_ups.append(timing.speed_up)
        print(f"| {timing.model} | {timing.ingot_ms:.1f} | {timing.peer_ms:.1f} | {timing.speed_up:.2f} |", flush=True)
    print(f"| geometric mean | | | {statistics.geometric_mean(speed_ups):.2f} |")


if __name__ == "__main__":
    main()
