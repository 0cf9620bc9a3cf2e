"""Drives the `ingot` command on cases as tools/zoo.py writes them."""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import numpy_helper

import tools_path  # noqa: F401
from accuracy import relative_error
from process import WrongStatus, run

Tensors = dict[str, NDArray[Any]]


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

    def call(self, *words: object) -> subprocess.CompletedProcess[str]:
        try:
            return run(self.path, *words, env=os.environ | self.environment)
        except WrongStatus as error:
            raise SystemExit(error) from None

    def bench(self, engine: Path, *flags: object) -> dict[str, Any]:
        return dict(json.loads(self.call("bench", engine, "--json", *flags).stdout))

    def error(self, engine: Path, case: Path, batch: int) -> float:
        """The largest relative L2 error of an output."""
        with tempfile.TemporaryDirectory() as folder:
            flags = []
            for index, array in enumerate(read_tensors(case, "input", batch).values()):
                np.save(f"{folder}/input_{index}.npy", array)
                flags.append(f"--input={folder}/input_{index}.npy")
            self.call("run", engine, *flags, "--output", folder, "--format", "npy")
            errors = [
                relative_error(np.load(f"{folder}/output_{index}.npy"), want)
                for index, want in enumerate(read_tensors(case, "output", batch).values())
            ]
        return float(np.max(errors))
