"""through_torch.py resnet50|bert BATCH: times torch.compile beside the very engine that it built, in float16 on a GPU.

"back to back" is a call's share of a loop that waits only at its end. "alone" waits after each call. "floor" is
the least that any back end could take: Dynamo's own work, and then the engine on tensors that are already bound.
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
from ingot._torch import backend, runner

CALLS = 100
ROUNDS = 5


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
    """The native call alone, without the checks that `Context.enqueue` makes in Python."""
    context = engine.create_context()
    shapes = {name: shapes.opt for name, shapes in engine.shape_ranges.items()}
    shapes |= engine.output_shapes(shapes)
    for info in (*engine.inputs, *engine.outputs):
        context.bind(info.name, torch.ones(shapes[info.name], dtype=getattr(torch, info.dtype), device="cuda"))
    stream = torch.cuda.current_stream().cuda_stream
    return lambda: context._native.enqueue([], stream, False)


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
    convert = mock.patch.object(
        backend.CompiledGraph, "_convert", autospec=True, side_effect=backend.CompiledGraph._convert
    )
    with mock.patch.object(runner, "build", recording_build), convert as conversion:
        result = compiled(*inputs)[0].float()
    (engine,), (graph, arguments) = engines, conversion.call_args.args
    bare, outputs = bare_call(engine), graph.run(*arguments)

    def time_each(waits: bool) -> dict[str, float]:
        with mock.patch.object(graph, "_function", lambda _: bare() or outputs):
            floor = microseconds(lambda: compiled(*inputs), waits)
        return {
            "bare": microseconds(bare, waits),
            "floor": floor,
            "compiled": microseconds(lambda: compiled(*inputs), waits),
        }

    with Path(tempfile.gettempdir(), "ingot-bench.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Several may compile at once, and then take turns.
        for label, waits in ("back to back", False), ("alone", True):
            rounds = [time_each(waits) for _ in range(ROUNDS)]
            times = (f"{name} {statistics.median(each[name] for each in rounds):.0f} µs" for name in rounds[0])
            print(f"{args.model} at batch {args.batch}, {label}: {', '.join(times)}", flush=True)
        expected = model(*inputs)[0].float()
        print(f"{args.model} differs from eager by {float((result - expected).norm() / expected.norm()):.1e}")


if __name__ == "__main__":
    main()
