"""through_onnxruntime.py [MODEL]: times a run through the execution provider and the bare engine, on one core."""

import json
import statistics
import sys
import timeit
from pathlib import Path

import numpy as np
import onnxruntime

import tools_path  # noqa: F401

# isort: split
import ingot.onnxruntime
from ingot._program import native_program
from process import run

CALLS = 200
ROUNDS = 50


def main() -> None:
    model = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parents[1] / "examples/digits/digits.onnx"
    bare = json.loads(run(native_program(), "bench", model, "--device=cpu", "--threads=1", "--json").stdout)
    print(f"the bare engine, from C++: {bare['median_ms'] * 1000:.1f} µs")
    engine = ingot.build(model, device="cpu")
    inputs = {info.name: np.ones(bare["inputs"][info.name], info.dtype) for info in engine.inputs}

    ingot.onnxruntime.register()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for name, settings in ("IngotExecutionProvider", {"device": "cpu", "threads": 1}), ("CPUExecutionProvider", {}):
        session = onnxruntime.InferenceSession(model, options, providers=[(name, settings)], enable_fallback=0)
        names = {"session": session, "inputs": inputs}
        seconds = timeit.repeat("session.run(None, inputs)", globals=names, number=CALLS, repeat=ROUNDS)
        print(f"{name}, from Python: {statistics.median(seconds) / CALLS * 1e6:.1f} µs")


if __name__ == "__main__":
    main()
