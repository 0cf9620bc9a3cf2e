#!/usr/bin/env python3
"""Times `ingot serve` against the bare engine on the CPU, and prints a Markdown table.

    serve.py MODEL.onnx [--rounds N] [--seconds S] [--update docs/serving.md]

The model needs a first axis of variable size, and fixed sizes otherwise. A request is one row, sent by tritonclient
from this machine. The bare engine is as many contexts as there are replicas, with the same threads, each running full
batches back to back. It alternates with the server, whose processes are suspended meanwhile, so that a change in the
machine's speed affects both. Needs the packages in requirements/serve.txt.
"""

import argparse
import contextlib
import functools
import operator
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import np_to_triton_dtype

import ingot
import tools_path  # noqa: F401
from accuracy import relative_error
from command import Tensors

CORES = len(os.sched_getaffinity(0))
HEADER = (
    "| replicas | batch | through | clients | requests/s | of bare | p50 (ms) | p99 (ms) | gateway CPU (ms) "
    "| all CPU (ms) |\n|---:|---:|---|---:|---:|---:|---:|---:|---:|---:|"
)
Caller = Callable[[], contextlib.AbstractContextManager[Callable[[], object]]]


@dataclass(frozen=True)
class Timing:
    latencies: list[float]
    requests: int
    seconds: float
    cpu_seconds: float
    gateway_seconds: float

    def __add__(self, other: "Timing") -> "Timing":
        return Timing(*(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


def cells(rounds: list[Timing], bare_rounds: list[Timing]) -> str:
    total = functools.reduce(operator.add, rounds)
    share = ""
    if bare_rounds:
        each = [served.rate / bare.rate for served, bare in zip(rounds, bare_rounds, strict=True)]
        share = f"{total.rate / functools.reduce(operator.add, bare_rounds).rate:.0%} ({min(each):.0%}–{max(each):.0%})"
    p50, p99 = 1000 * np.percentile(total.latencies, [50, 99])
    gateway = f"{1000 * total.gateway_seconds / total.requests:.1f}" if total.gateway_seconds else ""
    cpu = 1000 * total.cpu_seconds / total.requests
    return f"{total.rate:.1f} | {share} | {p50:.1f} | {p99:.1f} | {gateway} | {cpu:.1f}"


def cpu_seconds(title: str = "") -> float:
    """Of this process and all below it, or of those with the title."""
    total = 0.0
    for process in psutil.Process(), *psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if title in " ".join(process.cmdline()):
                total += sum(process.cpu_times()[:2])
    return total


def measure(caller: Caller, clients: int, seconds: float, rows: int = 1) -> Timing:
    """Each client makes one call after another. The time runs until the last has ended."""

    def client(_: int) -> list[float]:
        with caller() as call:
            times = [time.perf_counter()]
            while times[-1] < start + seconds:
                call()
                times.append(time.perf_counter())
        return list(np.diff(times))

    cpu, gateway, start = cpu_seconds(), cpu_seconds(":gateway"), time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        latencies = [latency for each in pool.map(client, range(clients)) for latency in each]
    elapsed = time.perf_counter() - start
    return Timing(latencies, rows * len(latencies), elapsed, cpu_seconds() - cpu, cpu_seconds(":gateway") - gateway)


def bare_caller(engine: ingot.Engine, row: Tensors, replicas: int, batch: int) -> Caller:
    inputs = {name: np.repeat(array, batch, 0) for name, array in row.items()}
    contexts = [engine.create_context(max(1, CORES // replicas)) for _ in range(replicas)]
    for context in contexts:
        context.run(inputs)

    @contextlib.contextmanager
    def caller() -> Iterator[Callable[[], object]]:
        context = contexts.pop()
        yield lambda: context.run(inputs)
        contexts.append(context)

    return caller


def triton_caller(module: Any, port: int, row: Tensors, expected: Tensors) -> Caller:
    @contextlib.contextmanager
    def caller() -> Iterator[Callable[[], object]]:
        inputs = [
            module.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for name, array in row.items()
        ]

        def call() -> None:
            result = client.infer("model", inputs)
            for name, want in expected.items():
                if not relative_error(result.as_numpy(name), want) <= 1e-3:
                    raise SystemExit(f"the server's \"{name}\" is not the bare engine's")

        with module.InferenceServerClient(f"127.0.0.1:{port}") as client:
            yield call

    return caller


@contextlib.contextmanager
def server(engine: Path, port: int, replicas: int, batch: int) -> Iterator[None]:
    flags = [f"--port={port}", f"--replicas={replicas}", f"--max-batch={batch}", "--address=local"]
    with subprocess.Popen([sys.executable, "-m", "ingot", "serve", engine, *flags], stdout=subprocess.PIPE) as process:
        try:
            if not process.stdout or not process.stdout.readline().startswith(b"ready"):
                raise SystemExit("the server did not start")
            yield
        finally:
            process.terminate()


@contextlib.contextmanager
def children_suspended() -> Iterator[None]:
    """Even an idle Ray takes some of a core."""

    def for_each(action: Callable[[psutil.Process], None]) -> None:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                action(process)

    try:
        for_each(psutil.Process.suspend)
        yield
    finally:
        for_each(psutil.Process.resume)


def compare(path: Path, row: Tensors, replicas: int, batch: int, args: argparse.Namespace) -> Iterator[str]:
    engine = ingot.Engine.load(path)
    expected = engine.run(row)
    http = triton_caller(tritonclient.http, args.port, row, expected)
    grpc = triton_caller(tritonclient.grpc, args.port + 1, row, expected)
    bare = bare_caller(engine, row, replicas, batch)
    clients = replicas * max(4, 2 * batch)  # One batch fills while another runs.
    loads = [("HTTP", http, 1)] if replicas == batch == 1 else []
    loads += [("HTTP", http, clients), ("gRPC", grpc, clients)]
    bare_rounds: list[Timing] = []
    served_rounds: list[list[Timing]] = [[] for _ in loads]
    with server(path, args.port, replicas, batch):
        measure(http, clients, 1)
        for _ in range(args.rounds):
            with children_suspended():
                bare_rounds.append(measure(bare, replicas, args.seconds, batch))
            for rounds, (_, caller, count) in zip(served_rounds, loads, strict=True):
                rounds.append(measure(caller, count, args.seconds))
    yield f"| {replicas} | {batch} | bare | | {cells(bare_rounds, [])} |"
    for rounds, (name, _, count) in zip(served_rounds, loads, strict=True):
        yield f"| {replicas} | {batch} | {name} | {count} | {cells(rounds, bare_rounds)} |"


def build(model: Path, batch: int, path: Path) -> Tensors:
    """Returns the inputs of one request."""
    generator = np.random.default_rng(0)
    row = {}
    for info in ingot.Network.from_onnx(model).inputs:
        rest = [size for size in info.shape[1:] if isinstance(size, int)]
        if len(rest) != len(info.shape) - 1:
            raise SystemExit(f'input "{info.name}" must have a variable size in its first axis only')
        row[info.name] = generator.random((1, *rest)).astype(info.dtype)
    shapes = {name: (array.shape, array.shape, (batch, *array.shape[1:])) for name, array in row.items()}
    ingot.build(model, device="cpu", shapes=shapes).save(path)
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--replicas", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 8], help="1 is no batching")
    parser.add_argument("--rounds", type=int, default=3, help="for each row of the table")
    parser.add_argument("--seconds", type=float, default=10, help="for each round")
    parser.add_argument("--port", type=int, default=18000)
    parser.add_argument("--update", type=Path, metavar="PAGE", help="replace the table in that Markdown file")
    args = parser.parse_args()

    lines = [HEADER]
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.ingot")
        row = build(args.model, max(args.batches), path)
        for replicas in args.replicas:
            for batch in args.batches:
                for line in compare(path, row, replicas, batch, args):
                    lines.append(line)
                    print(line, flush=True)
    if args.update:
        table = re.compile(re.escape(HEADER) + r"(\n\|.*)*")
        page, count = table.subn("\n".join(lines), args.update.read_text())
        if count != 1:
            raise SystemExit(f"{args.update} has no such table")
        args.update.write_text(page)


if __name__ == "__main__":
    main()
