"""Drives the `ingot` command on cases as tools/zoo.py writes them."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Finished:
    output: str
    seconds: float
    peak_bytes: int  # of the largest process, children included
    errors: str


def read_tensors(case: Path, kind: str, batch: int) -> Tensors:
    """The inputs or outputs of the first data set, cut or repeated to the batch unless that is 0."""
    tensors = {}
    for file in sorted((case / "test_data_set_0").glob(f"{kind}_*.pb")):
        tensor = onnx.load_tensor(str(file))
        array = numpy_helper.to_array(tensor)
        tensors[tensor.name or file.stem] = array[np.arange(batch) % len(array)] if batch else array
    return tensors


def shape_flags(case: Path, batch: int) -> list[str]:
    inputs = read_tensors(case, "input", batch)
    return [f"--shape={name}={'x'.join(map(str, array.shape))}" for name, array in inputs.items()]


@dataclass(frozen=True)
class Ingot:
    path: Path
    environment: dict[str, str] = field(default_factory=dict)

    def call(self, *words: object) -> Finished:
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            start = time.perf_counter()
            process = subprocess.Popen(
                [self.path, *map(str, words)], stdout=output, stderr=errors, env=os.environ | self.environment
            )
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
            seconds = time.perf_counter() - start
            output.seek(0)
            errors.seek(0)
            if process.returncode:
                raise SystemExit(f"{self.path.name} {' '.join(map(str, words))} failed: {errors.read().strip()}")
            return Finished(output.read(), seconds, usage.ru_maxrss * 1024, errors.read())

    def bench(self, engine: Path, *flags: object) -> dict[str, Any]:
        return dict(json.loads(self.call("bench", engine, "--json", *flags).output))

    def error(self, engine: Path, case: Path, batch: int) -> float:
        """The largest relative L2 error of an output."""
        with tempfile.TemporaryDirectory() as folder:
            flags = []
            for index, array in enumerate(read_tensors(case, "input", batch).values()):
                np.save(f"{folder}/input_{index}.npy", array)
                flags.append(f"--input={folder}/input_{index}.npy")
            self.call("run", engine, *flags, "--output", folder, "--format", "npy")
            errors = [
                np.linalg.norm(np.load(f"{folder}/output_{index}.npy") - want) / np.linalg.norm(want)
                for index, want in enumerate(read_tensors(case, "output", batch).values())
            ]
        return float(np.max(errors))
