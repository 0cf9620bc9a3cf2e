#!/usr/bin/env python3
"""Times INT8 and FP8 engines beside fp16 ones on the GPU, and checks their errors against an oracle's.

    quantized.py INGOT FOLDER [--only MODEL ...] [--batches N ...] [--untuned] [--channels] [--keep DIR] [--jobs N]

FOLDER holds the cases of tools/zoo.py. It prints the rows of the GPU table in docs/precision.md, and fails if an error
is more than 1.5 times that of simulated.py with the same scales. --untuned checks the errors alone, with every layer
that can be quantised. --channels calibrates as the command does by default, with channel equalisation and bias
correction, which the oracle lacks. --keep leaves the engines, the caches and a profile of each quantised engine in DIR.
"""

import argparse
import math
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tools_path  # noqa: F401
from accuracy import relative_error
from command import Ingot, read_tensors, shape_flags
from simulated import simulate

PRECISIONS = {"resnet50": "int8", "yolov3": "int8", "bert_base": "fp8", "vit_b_16": "fp8"}
CALIBRATION_SAMPLES = 4
SAMPLES_FOR_CHANNELS = 16
WORST_ERROR_RATIO = 1.5


@dataclass(frozen=True)
class Model:
    ingot: Ingot
    case: Path
    precision: str
    folder: Path
    flags: list[str]
    channels: bool

    @property
    def cache(self) -> Path:
        return self.folder / f"{self.case.name}.cache"

    def engine(self, precision: str, batch: int) -> Path:
        return self.folder / f"{self.case.name}_{precision}_{batch}.ingot"

    def build(self, precision: str, batch: int, *flags: object) -> None:
        if precision != "fp16" and not flags:
            flags = ("--calibration", self.cache)
        words = ["-o", self.engine(precision, batch), "--precision", precision, *shape_flags(self.case, batch)]
        self.ingot.call("build", self.case / "model.onnx", *words, *self.flags, *flags)

    def calibrate(self) -> None:
        """On the case's inputs with their elements shuffled: other data of the same kind."""
        random = np.random.default_rng(0)
        inputs = read_tensors(self.case, "input", 0)
        with tempfile.TemporaryDirectory() as samples:
            for index in range(SAMPLES_FOR_CHANNELS if self.channels else CALIBRATION_SAMPLES):
                shuffled = [x if "mask" in name else random.permuted(x) for name, x in inputs.items()]
                np.savez(f"{samples}/{index}.npz", *shuffled)
            plain = () if self.channels else ("--plain-calibration",)
            flags = ("--calibration", samples, *plain, "--save-calibration", self.cache)
            self.build(self.precision, 1, *flags, "--time-limit", 0)

    def oracle_errors(self, batches: list[int]) -> dict[int, float]:
        """A batch repeats the case's few rows, so only those are simulated."""
        got = simulate(self.case / "model.onnx", self.cache, self.precision, read_tensors(self.case, "input", 0))
        errors = {}
        for batch in batches:
            pairs = zip(got, read_tensors(self.case, "output", batch).values(), strict=True)
            errors[batch] = max(relative_error(x[np.arange(batch) % len(x)], want) for x, want in pairs)
        return errors


def report(model: Model, batch: int, oracle_error: float, args: argparse.Namespace) -> bool:
    engine = model.engine(model.precision, batch)
    error = model.ingot.error(engine, model.case, batch)
    fp16_ms = ms = math.nan
    if not args.untuned:
        fp16_ms = model.ingot.bench(model.engine("fp16", batch), "--duration", 0.25)["median_ms"]
        ms = model.ingot.bench(engine, "--duration", 0.25)["median_ms"]
    if args.keep:
        profile = model.ingot.call("bench", engine, "--profile", "--duration", 0.05).stdout
        engine.with_suffix(".txt").write_text(profile)
    holds = error <= WORST_ERROR_RATIO * oracle_error
    times = f"{fp16_ms:.3f} | {ms:.3f} | {fp16_ms / ms:.2f}"
    print(
        f"| {model.case.name} | {model.precision} | {batch} | {times} | {error:.4f} | {oracle_error:.4f} |",
        "PASS" if holds else "FAIL",
        flush=True,
    )
    return holds


def measure(models: list[Model], args: argparse.Namespace) -> bool:
    engines = [(model, batch) for model in models for batch in args.batches]
    with ThreadPoolExecutor(args.jobs) as pool, ProcessPoolExecutor(min(args.jobs, len(models))) as oracles:
        oracles.submit(int).result()  # Forks the workers now, before any thread starts.
        calibrations = [pool.submit(model.calibrate) for model in models]
        # A quantised build compares its layers with fp16 ones, and reuses these timings from the cache.
        builds = [] if args.untuned else [pool.submit(model.build, "fp16", batch) for model, batch in engines]
        errors = {}
        for model, calibration in zip(models, calibrations, strict=True):
            calibration.result()
            errors[model.case] = oracles.submit(model.oracle_errors, args.batches)
            builds += [pool.submit(model.build, model.precision, batch) for batch in args.batches]
        for build in builds:
            build.result()
    print("| model | precision | batch | fp16, ms | quantised, ms | speed-up | error | oracle's error |")
    held = [report(model, batch, errors[model.case].result()[batch], args) for model, batch in engines]
    return all(held)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ingot", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=PRECISIONS, default=list(PRECISIONS))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 32])
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--untuned", action="store_true")
    parser.add_argument("--channels", action="store_true")
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--jobs", type=int, default=12, help="builds at once")
    args = parser.parse_args()

    flags = ["--device", args.device, *(["--time-limit", "0"] if args.untuned else [])]
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        models = [
            Model(Ingot(args.ingot), args.folder / name, PRECISIONS[name], folder, flags, args.channels)
            for name in args.only
        ]
        if not measure(models, args):
            raise SystemExit(f"an error is more than {WORST_ERROR_RATIO} times the oracle's")


if __name__ == "__main__":
    main()
