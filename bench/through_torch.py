"""through_torch.py resnet50|bert BATCH: times torch.compile beside the very engine that it built, in float16 on a GPU.

"back to back" is a call's share of a loop that waits only at its end. "alone" waits after each call.
"""

import argparse
import fcntl
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch

import ingot
from ingot._torch import runner

CALLS = 100
ROUNDS = 3


def make_model(name: str, batch: int) -> tuple[Any, tuple[Any, ...]]:
    if name == "resnet50":
        import torchvision

        return torchvision.models.resnet50(), (torch.randn(batch, 3, 224, 224).half(),)
    import transformers

    ids = torch.randint(1000, (batch, 128))
    return transformers.BertModel(transformers.BertConfig()), (ids, torch.ones_like(ids))


def microseconds(call: Callable[[], object], waits: bool) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        call()
        if waits:
            torch.cuda.current_stream().synchronize()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / CALLS * 1e6


def bare_call(engine: ingot.Engine) -> Callable[[], object]:
    context = engine.create_context()
    shapes = {name: shapes.opt for name, shapes in engine.shape_ranges.items()}
    shapes |= engine.output_shapes(shapes)
    for info in (*engine.inputs, *engine.outputs):
        context.bind(info.name, torch.ones(shapes[info.name], dtype=getattr(torch, info.dtype), device="cuda"))
    return context.enqueue


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=["resnet50", "bert"])
    parser.add_argument("batch", type=int)
    parser.add_argument("--time-limit", type=float)
    args = parser.parse_args()
    with torch.device("cuda"):
        model, inputs = make_model(args.model, args.batch)
    model = model.eval().half()
    engines: list[ingot.Engine] = []

    def recording_build(*given: Any, **options: Any) -> ingot.Engine:
        engines.append(ingot.build(*given, **options))
        return engines[-1]

    compiled = torch.compile(model, backend="ingot", options={"time_limit": args.time_limit})
    with mock.patch.object(runner, "build", recording_build):
        result = compiled(*inputs)[0].float()
    (engine,) = engines
    calls = {"bare": bare_call(engine), "compiled": lambda: compiled(*inputs)}
    with Path(tempfile.gettempdir(), "ingot-bench.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Several may compile at once, and then take turns.
        for label, waits in ("back to back", False), ("alone", True):
            rounds = [{name: microseconds(call, waits) for name, call in calls.items()} for _ in range(ROUNDS)]
            times = (f"{name} {statistics.median(each[name] for each in rounds):.0f} µs" for name in calls)
            print(f"{args.model} at batch {args.batch}, {label}: {', '.join(times)}", flush=True)
        expected = model(*inputs)[0].float()
        print(f"{args.model} differs from eager by {float((result - expected).norm() / expected.norm()):.1e}")


if __name__ == "__main__":
    main()
