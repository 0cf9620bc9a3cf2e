"""What a call costs from Python beyond the same call from C++, on an engine that does next to nothing.

PYTHONPATH=build/python python bench/python_overhead.py build/bin/call_time
"""

import argparse
import importlib.util
import statistics
import sys
import tempfile
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import ingot
import tools_path  # noqa: F401
from process import run

MOST_MICROSECONDS = 20


def microseconds(call: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(call, number=20, repeat=500)) / 20 * 1e6


def bound_time(engine: ingot.Engine, x: Any, y: Any) -> float:
    context = engine.create_context()
    context.bind("x", x)
    context.bind("y", y)

    def call() -> None:
        context.enqueue()
        context.wait()

    return microseconds(call)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("call_time", help="the program that times C++")
    program = parser.parse_args().call_time
    network = ingot.Network()
    network.mark_output(network.apply("Relu", network.add_input("x", "float32", [16])), "y")
    engine = ingot.build(network, time_limit=0)
    with tempfile.TemporaryDirectory() as folder:
        engine.save(f"{folder}/relu.ingot")
        run_us, bound_us = map(float, run(program, f"{folder}/relu.ingot").stdout.split())

    array = np.ones(16, np.float32)
    rows = [("`Engine.run`, NumPy", run_us, microseconds(lambda: engine.run({"x": array})))]
    if engine.device == "cpu":
        rows.append(("`enqueue` and `wait`, NumPy", bound_us, bound_time(engine, array, array.copy())))
    if importlib.util.find_spec("torch"):
        import torch

        x = torch.ones(16, device=engine.device)
        # C++ has no `run` on a GPU's memory, so there it is compared with a bound context.
        baseline = run_us if engine.device == "cpu" else bound_us
        rows.append(("`Engine.run`, PyTorch", baseline, microseconds(lambda: engine.run({"x": x}))))
        rows.append(("`enqueue` and `wait`, PyTorch", bound_us, bound_time(engine, x, x.clone())))

    print(f"| call on {engine.device} | C++, µs | Python, µs | more |\n|---|---|---|---|")
    for call, native, python in rows:
        print(f"| {call} | {native:.1f} | {python:.1f} | {python - native:.1f} |")
    return int(any(python - native > MOST_MICROSECONDS for _, native, python in rows))


if __name__ == "__main__":
    sys.exit(main())
