"""Checks the files of optimum_files.py against ONNX Runtime, and times each beside its plain form and ONNX Runtime.

optimized.py FOLDER [MODEL ...] [--device cpu]
"""

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import ingot
import tools_path  # noqa: F401
from accuracy import relative_error
from optimum_inputs import session, steps_of

MODELS = ["bert", "gpt2", "t5", "whisper", "unet"]
ROUNDS = 9
# An activation that is rounded the other way moves the result, and float16 rounds at other places.
LIMITS = {"O4": 1e-2, "dynamic": 5e-2, "dynamic_fused": 5e-2, "static_qdq": 5e-2, "static_operators": 5e-2}


def worst_error(context: ingot.Context, file: Path, oracle: Path) -> float:
    control = session(oracle)
    errors = []
    for feeds in steps_of(file):
        results = context.run(feeds)
        for output, want in zip(control.get_outputs(), control.run(None, feeds), strict=True):
            got = results[output.name]
            errors.append(np.inf if got.shape != want.shape else relative_error(got, want) if want.size else 0)
    return float(np.max(errors))


def best_times(runs: dict[str, Callable[[], object]], clock: Callable[[], float]) -> dict[str, float]:
    """In milliseconds. The runs take turns, so that a slow spell of the machine falls on all."""
    best = dict.fromkeys(runs, np.inf)
    for _ in range(ROUNDS):
        for name, run in runs.items():
            run()
            start = clock()
            run()
            best[name] = min(best[name], (clock() - start) * 1000)
    return best


def compare_forms(root: Path, part: str, device: str) -> bool:
    """Prints a line for each form. Returns whether all are right."""
    runs: dict[str, Callable[[], object]] = {}
    errors, limits = {}, {}
    for file in sorted(root.glob(f"*/{part}")):
        form, feeds = file.parent.name, steps_of(file)[-1]
        # ONNX Runtime has no CPU kernels for the UNet's fused operators, so there the plain model gives the results.
        is_fused_unet = root.name == "unet" and form in ("O2", "O3", "O4")
        oracle = root / "plain" / part if is_fused_unet else file
        context = ingot.build(file, device=device, time_limit=0).create_context(threads=1)
        errors[form] = worst_error(context, file, oracle)
        limits[form] = LIMITS.get(form, 1e-3 if is_fused_unet and form == "O3" else 2e-5)
        runs[form] = partial(context.run, feeds)
        runs[f"{form} there"] = partial(session(oracle, "ORT_ENABLE_ALL").run, None, feeds)
    ms = best_times(runs, time.thread_time if device == "cpu" else time.perf_counter)
    for form, error in errors.items():
        ratios = f"{ms[form] / ms['plain']:5.2f} of plain {ms[form] / ms[f'{form} there']:5.2f} of ONNX Runtime"
        verdict = "" if error <= limits[form] else "  WRONG"
        print(f"{root.name:8} {part:29} {form:17} {ms[form]:8.3f} ms {ratios}  error {error:.0e}{verdict}", flush=True)
    return all(errors[form] <= limits[form] for form in errors)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the models are written, unless they are there")
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    verdicts = []
    for name in args.models:
        root = args.folder / name
        if not (root / "complete").exists():
            from optimum_files import write_model  # Only this needs Optimum.

            write_model(name, root)
            (root / "complete").touch()
        verdicts += [compare_forms(root, file.name, args.device) for file in sorted(root.glob("plain/*.onnx"))]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
