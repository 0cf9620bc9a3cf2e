#!/usr/bin/env python3
"""Times the models of tools/wide_models.py on a GPU in fp16, and rewrites their table in docs/performance.md.

    wide.py INGOT FOLDER [NAME[:BATCH] ...] [--peers] [--jobs N]

Each case is exported into FOLDER, built, checked against PyTorch in FP32, and timed. Figures are kept in
gpu_figures.json, so what is not measured again stays as it was. --peers measures PyTorch again, as a CUDA graph, eager
and through torch.compile.
"""

import argparse
import json
import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import peers
import tools_path  # noqa: F401
from accuracy import relative_error
from command import Ingot
from gpu_report import read_figures, save_figures, write_report
from wide_models import models, seeded

MODELS = models()
# For the models that are stored in float16, whose error in PyTorch is not recorded.
DEFAULT_ERROR_LIMIT = 0.01


def halved(tensor: Tensor) -> Tensor:
    return tensor.half() if tensor.is_floating_point() else tensor


def arrays(result: Any) -> list[Any]:
    return [tensor.cpu().numpy() for tensor in (result if isinstance(result, tuple | list) else (result,))]


def worst_error(got: list[Any], want: list[Any]) -> float:
    return float(np.max([relative_error(*pair) for pair in zip(got, want, strict=True)]))


def numbered(folder: Path, kind: str) -> list[Path]:
    return sorted(folder.glob(f"{kind}_*.npy"), key=lambda path: int(path.stem.rpartition("_")[2]))


def expected_outputs(case: Path) -> list[Any]:
    return [np.load(file) for file in numbered(case, "output")]


def instance(key: str) -> tuple[torch.nn.Module, dict[str, Tensor]]:
    name, batch = key.split(":")
    warnings.simplefilter("ignore")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.mha.set_fastpath_enabled(False)
    model = seeded(MODELS[name], "cuda")
    if MODELS[name].stored_half:
        model.half().float()
    return model, {input: tensor.cuda() for input, tensor in MODELS[name].inputs(int(batch)).items()}


@torch.no_grad()
def export(key: str, case: Path) -> None:
    model, feed = instance(key)
    exact = arrays(model(*feed.values()))
    if MODELS[key.split(":")[0]].stored_half:
        model, feed = model.half(), {name: halved(tensor) for name, tensor in feed.items()}
    case.mkdir(parents=True, exist_ok=True)
    for kind, values in (("input", arrays(list(feed.values()))), ("output", exact)):
        for index, array in enumerate(values):
            np.save(case / f"{kind}_{index}.npy", array)
    options = {"opset_version": 17, "dynamo": False, "do_constant_folding": False}
    torch.onnx.export(model, tuple(feed.values()), str(case / "model.onnx"), input_names=list(feed), **options)


@torch.no_grad()
def time_pytorch(key: str, case: Path) -> dict[str, float]:
    model, feed = instance(key)
    peers.fold_batch_norms(model)
    model, inputs = model.half(), [halved(tensor) for tensor in feed.values()]
    for rank, layout in ((4, torch.channels_last), (5, torch.channels_last_3d)):
        if weights := [parameter for parameter in model.parameters() if parameter.ndim == rank]:
            inputs = [tensor.to(memory_format=layout) if tensor.ndim == rank else tensor for tensor in inputs]
            for parameter in weights:
                parameter.data = parameter.data.to(memory_format=layout)
    torch.backends.cudnn.benchmark = True
    row = {"torch_error": worst_error(arrays(model(*inputs)), expected_outputs(case))}
    compiled = torch.compile(model, dynamic=False)
    compiled(*inputs)
    row["compiled_ms"] = min(peers.replay(lambda: compiled(*inputs))["ms"] for _ in range(2))
    try:
        row["eager_ms"] = min(peers.replay(lambda: model(*inputs))["ms"] for _ in range(2))
    except RuntimeError as error:  # Some models read the device while they run, which only the compiler removes.
        print(f"{key} cannot be captured in eager mode: {error}", file=sys.stderr)
    return row


def input_flags(case: Path) -> list[str]:
    return [f"--input={file}" for file in numbered(case, "input")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ingot", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME[:BATCH]", help=", ".join(MODELS))
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--jobs", type=int, default=12, help="exports or builds at once")
    args = parser.parse_args()
    cases = {
        f"{name}:{batch}": args.folder / f"{name}_{batch}"
        for name, _, chosen in (word.partition(":") for word in args.names or MODELS)
        for batch in ([chosen] if chosen else MODELS[name].batches)
    }
    ingot, figures = Ingot(args.ingot), read_figures()
    rows = {key: figures["wide"].setdefault(key, {}) for key in cases}

    def fresh_processes(count: int) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), max_tasks_per_child=1)

    def build(case: Path) -> None:
        ingot.call("build", case / "model.onnx", "-o", case / "engine", "--device", "cuda", "--precision", "fp16")

    def check(case: Path) -> float:
        ingot.call("run", case / "engine", *input_flags(case), "--output", case / "got")
        return worst_error([np.load(file) for file in numbered(case / "got", "output")], expected_outputs(case))

    # The stages run one after the other, since tuning and timing need a quiet GPU.
    with fresh_processes(args.jobs) as processes:
        list(processes.map(export, cases, cases.values()))
    for key in cases if args.peers else ():
        with fresh_processes(1) as process:
            rows[key] |= process.submit(time_pytorch, key, cases[key]).result()
    with ThreadPoolExecutor(args.jobs) as threads:
        list(threads.map(build, cases.values()))
        errors = list(threads.map(check, cases.values()))
    for (key, case), error in zip(cases.items(), errors, strict=True):
        if not error <= 2 * rows[key].get("torch_error", DEFAULT_ERROR_LIMIT / 2):
            raise SystemExit(f"{key} is wrong: its relative error is {error:.1e}")
        timed = ingot.bench(case / "engine", *input_flags(case), "--duration", 0.2)
        rows[key] |= {"median_ms": timed["median_ms"], "kernels": timed["kernels"], "error": round(error, 5)}
        print(key, json.dumps(rows[key]), flush=True)
        save_figures(figures)
    write_report(figures)


if __name__ == "__main__":
    main()
