#!/usr/bin/env python3
"""Times Ingot on the GPU in fp16, and rewrites the GPU tables and the chart of docs/performance.md.

    gpu.py INGOT FOLDER [--only SECTION ...] [--peers] [--jobs N]

FOLDER holds the cases of tools/zoo.py and tools/extra_models.py. Every engine is checked against its case at the
batch size that is timed. Figures are kept in gpu_figures.json, so what is not measured again stays as it was.
--peers measures PyTorch again, with tools/peers.py; that takes about ten minutes on 16 cores.
"""

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from command import Ingot, read_tensors, shape_flags
from gpu_report import BATCHES, EXTRA, MAIN, PEER_MODES, Figures, read_figures, save_figures, write_report

HERE = Path(__file__).parent
STREAMS = 4


@dataclass(frozen=True)
class Section:
    models: list[str]
    flags: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    batches: tuple[int, ...] = BATCHES
    ranged: bool = False  # one engine for batches of 1 to 32 and 8 to 512 tokens


SECTIONS = {
    "main": Section(list(MAIN)),
    "extra": Section(list(EXTRA)),
    "ranged": Section(["bert_base"], ranged=True),
    "shared": Section(list(MAIN), ["--streams", str(STREAMS)], batches=(1,)),
    "no_hopper": Section(list(MAIN), ["--exclude-tactic", "ingot/wgmma*"]),
    "no_libraries": Section(list(MAIN), environment={"INGOT_CUDA_DISABLE": "cudnn,cublaslt"}),
}


def measure(name: str, args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    section = SECTIONS[name]
    ingot = Ingot(args.ingot, section.environment)
    engines = {
        (model, batch): scratch / f"{model}_{batch}.ingot" for model in section.models for batch in section.batches
    }

    def build(key: tuple[str, int]) -> None:
        case, batch = args.folder / key[0], key[1]
        shapes = shape_flags(case, batch)
        if section.ranged:
            shapes = [f"--shape={input}=1x8:{batch}x128:32x512" for input in read_tensors(case, "input", batch)]
        fp16 = ("--device", "cuda", "--precision", "fp16")
        ingot.call("build", case / "model.onnx", "-o", engines[key], *fp16, *shapes, *section.flags)

    def check(key: tuple[str, int]) -> float:
        case = args.folder / key[0]
        error = ingot.error(engines[key], case, key[1])
        if not error <= json.loads((case / "case.json").read_text())["fp16_rel_l2"]:
            raise SystemExit(f"{name}: {key[0]} at batch {key[1]} is wrong: its relative error is {error:.1e}")
        return error

    # Builds lock the GPU while they time tactics. Checks do not, so they start after the last build.
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(build, engines))
        errors = dict(zip(engines, pool.map(check, engines), strict=True))

    rows = {}
    for (model, batch), engine in engines.items():
        streams = ("--streams", STREAMS) if name in ("main", "shared") and batch == 1 else ()
        timed = ingot.bench(engine, "--duration", 0.25, *streams)
        row = {key: timed[key] for key in ("median_ms", "kernels", "enqueue_us", "runs_per_second")}
        rows[f"{model}:{batch}"] = row | {"error": round(errors[model, batch], 5)}
        print(name, model, batch, rows[f"{model}:{batch}"], flush=True)
    return rows


def measure_peers(figures: Figures) -> Iterator[None]:
    """Yields after each case."""
    modes = {"max-autotune": list(MAIN), "default": [*MAIN, *EXTRA]}
    cases = [f"{mode}:{model}:{batch}" for mode, models in modes.items() for model in models for batch in BATCHES]
    figures["peers"] = {}
    command = [sys.executable, str(HERE.parent / "tools/peers.py"), *cases]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as peers:
        for line in peers.stdout or ():
            if line.startswith("{"):
                print(line, end="", flush=True)
                row = json.loads(line)
                times = figures["peers"].setdefault(f"{row['model']}:{row['batch']}", {})
                for mode in row.keys() & PEER_MODES:
                    times[mode] = min(row[mode]["ms"], times.get(mode, math.inf))
                yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ingot", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="*", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--jobs", type=int, default=10, help="builds at once")
    args = parser.parse_args()

    figures = read_figures()
    for name in args.only:
        with tempfile.TemporaryDirectory() as scratch:
            figures[name] = measure(name, args, Path(scratch))
        save_figures(figures)
    for _ in measure_peers(figures) if args.peers else ():
        save_figures(figures)
    write_report(figures)


if __name__ == "__main__":
    main()
