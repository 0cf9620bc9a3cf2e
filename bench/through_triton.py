"""through_triton.py ENGINE: the rows a second that perf_analyzer gets through Triton, beside `ingot bench`.

The engine takes from 1 row up to its largest batch. Tensors travel in shared memory on its device. INGOT names the
command.
"""

import argparse
import json
import os
import re
import tempfile
from pathlib import Path

import numpy as np

import tools_path  # noqa: F401

# isort: split
import hosts
import ingot
from process import run

CONFIG = """backend: "ingot"
max_batch_size: {rows}
dynamic_batching {{ max_queue_delay_microseconds: {delay} }}
instance_group {{ kind: {kind} count: {instances} }}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("engine", type=Path)
    parser.add_argument("--instances", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=2, help="of each measurement")
    args = parser.parse_args()
    command = Path(os.environ["INGOT"])
    engine = ingot.Engine.load(args.engine)
    on_gpu, ranges = engine.device != "cpu", engine.shape_ranges
    types = {info.name: info.dtype for info in engine.inputs}
    del engine
    rows = min(shapes.max[0] for shapes in ranges.values())
    largest = [f"--shape={name}={'x'.join(map(str, shapes.max))}" for name, shapes in ranges.items()]
    flags = f"--duration={args.seconds}", f"--streams={args.instances}", "--json"
    bare = rows * json.loads(run(command, "bench", args.engine, *largest, *flags).stdout)["runs_per_second"]
    print(f"bare, {args.instances} x {rows} rows at once: {bare:.0f} rows/s", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "models/model")
        (model / "1").mkdir(parents=True)
        (model / "1/model.ingot").symlink_to(args.engine.resolve())
        # perf_analyzer's own data is random bytes, whose huge floats would make an fp16 engine fall back to FP32.
        (data := Path(folder, "data")).mkdir()
        for name, shapes in ranges.items():
            np.random.default_rng(0).random(shapes.max[1:]).astype(types[name]).tofile(data / name)
        kind, delay = ("KIND_GPU", 2000) if on_gpu else ("KIND_CPU", 20000)
        (model / "config.pbtxt").write_text(CONFIG.format(rows=rows, delay=delay, kind=kind, instances=args.instances))
        with hosts.triton(model.parent, command.parents[1] / "lib") as server:
            server.post("/v2/repository/models/model/load")
            for each in rows, max(1, rows // 4), 1:
                clients = (args.instances + 2) * rows // each
                printed = hosts.perf_analyzer(
                    *("-m", "model", "-i", "grpc", "-u", f"127.0.0.1:{server.grpc_port}", "-b", each, "--async"),
                    *("--shared-memory", "cuda" if on_gpu else "system", "--output-shared-memory-size", 1 << 20),
                    *(
                        "--concurrency-range",
                        clients,
                        "-p",
                        int(args.seconds * 1000 / 3),
                        "-s",
                        20,
                        "--input-data",
                        data,
                    ),
                )
                rate = float(re.findall(r"Throughput: ([\d.]+)", printed)[-1])
                print(f"{clients} clients with {each} rows each: {rate:.0f} rows/s, {rate / bare:.0%}")
                print(" ", re.findall("Avg request latency.*", printed)[-1], flush=True)
            print(*re.findall("^[WE].* ingot:.*", server.log.read_text(), re.MULTILINE), sep="\n")


if __name__ == "__main__":
    main()
