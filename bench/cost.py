#!/usr/bin/env python3
"""Measures what a build and an engine cost, prints a Markdown table, and fails if a budget is exceeded.

    cost.py INGOT CASE ... [--device D] [--precision P] [--batch N]

A cold build starts with no timing cache and none of NVRTC's; a warm one follows it. Loading is timed after the device
has started. Memory is the peak of the build and its worker together, sampled every 20 ms. The arena is compared with
the largest set of tensors that are live at once.
"""

import argparse
import contextlib
import os
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

import tools_path  # noqa: F401
from command import Ingot, shape_flags
from process import measure

MB = 1e6
COLD_LIMIT_S = 120
WARM_LIMIT_S = 20
LOAD_LIMIT_S = 1
ARENA_LIMIT = 1.2


def children(pid: int) -> Iterator[int]:
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == pid:
                yield int(status.parent.name)


def descendants(pid: int) -> Iterator[int]:
    for child in children(pid):
        yield child
        yield from descendants(child)


def resident_bytes(pid: int) -> int:
    with contextlib.suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 0


@contextlib.contextmanager
def sampled_memory() -> Iterator[list[int]]:
    samples, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(0.02):
            # The direct child is the helper that `measure` starts, which is no part of the build.
            samples.append(sum(resident_bytes(pid) for helper in children(os.getpid()) for pid in descendants(helper)))

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def report(case: Path, args: argparse.Namespace, scratch: Path) -> list[str]:
    """Prints the case's row, and returns the budgets that it exceeds."""
    ingot = Ingot(args.ingot, {"XDG_CACHE_HOME": str(scratch), "CUDA_CACHE_PATH": str(scratch / "nvidia")})
    engine = scratch / "engine.ingot"
    build = ["build", case / "model.onnx", "-o", engine, "--device", args.device, "--precision", args.precision]
    build += shape_flags(case, args.batch)
    with sampled_memory() as samples:
        cold = measure(ingot.path, *build, env=os.environ | ingot.environment)
    warm = measure(ingot.path, *build, env=os.environ | ingot.environment)
    figures = ingot.bench(engine, "--duration", 0.1)

    model_bytes = sum(file.stat().st_size for file in case.glob("model.onnx*"))
    peak_bytes = max(cold.peak_bytes, *samples)
    load_s = figures["load_ms"] / 1000
    arena = figures["arena_bytes"] / figures["peak_live_bytes"]
    print(
        f"| {case.name} | {model_bytes / MB:.0f} | {cold.seconds:.1f} | {warm.seconds:.1f} | {load_s:.2f} "
        f"| {peak_bytes / MB:.0f} | {arena:.2f} |",
        flush=True,
    )
    budgets = {
        "cold build": cold.seconds <= COLD_LIMIT_S,
        "warm build": warm.seconds <= WARM_LIMIT_S,
        "load": args.device == "cpu" or load_s <= LOAD_LIMIT_S,
        "build memory": args.device != "cpu" or peak_bytes < 4 * model_bytes + 300 * MB,
        "arena": arena <= ARENA_LIMIT,
    }
    return [f"{case.name}: {name}" for name, holds in budgets.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ingot", type=Path)
    parser.add_argument("cases", nargs="+", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--batch", type=int, default=1)
    args = parser.parse_args()
    print("| model | size, MB | cold build, s | warm build, s | load, s | build memory, MB | arena / live |")
    print("|---|---|---|---|---|---|---|")
    exceeded = []
    for case in args.cases:
        with tempfile.TemporaryDirectory() as scratch:
            exceeded += report(case, args, Path(scratch))
    if exceeded:
        sys.exit(f"over budget: {', '.join(exceeded)}")


if __name__ == "__main__":
    main()
