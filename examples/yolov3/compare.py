#!/usr/bin/env python3
"""Runs the example with the weights of the YOLOv3 that tools/zoo.py exports, and compares the outputs with PyTorch's.

compare.py PROGRAM ZOO/yolov3 [OPTIONS FOR THE PROGRAM]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

EPSILON = 1e-5


def convolutions_in_darknet_order(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Darknet finishes each output before it starts on the next."""
    producers = {name: node for node in graph.node for name in node.output}
    found = []

    def visit(name: str) -> None:
        if (node := producers.pop(name, None)) is None:
            return
        for operand in node.input:
            visit(operand)
        if node.op_type == "Conv":
            found.append(node)

    for output in graph.output:
        visit(output.name)
    return found


def write_darknet_weights(graph: onnx.GraphProto, path: Path) -> None:
    """The export has folded each batch normalisation away, so the file gets ones that only add the bias."""
    tensors = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    outputs = {output.name for output in graph.output}
    with path.open("wb") as file:
        file.write(np.array([0, 2, 0, 0, 0], np.int32).tobytes())
        for node in convolutions_in_darknet_order(graph):
            filters, bias = tensors[node.input[1]], tensors[node.input[2]]
            norm = [] if node.output[0] in outputs else [np.full_like(bias, value) for value in (1, 0, 1 - EPSILON)]
            for tensor in (bias, *norm, filters):
                file.write(tensor.tobytes())


def read_tensor(path: Path) -> np.ndarray:
    return numpy_helper.to_array(onnx.load_tensor(path))


def main(program: str, case: Path, options: list[str]) -> bool:
    graph = onnx.load(case / "model.onnx").graph
    limit = json.loads((case / "case.json").read_text())["fp16_rel_l2" if "--fp16" in options else "fp32_rel_l2"]
    data = case / "test_data_set_0"
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_darknet_weights(graph, folder / "weights")
        read_tensor(data / "input_0.pb")[0].tofile(folder / "image")
        files = ["--weights", folder / "weights", "--input", folder / "image", "--output", folder]
        subprocess.run([program, *map(str, files), *options], check=True)
        errors = []
        for position, output in enumerate(graph.output):
            want = read_tensor(data / f"output_{position}.pb")[0].ravel()
            got = np.fromfile(folder / f"{output.name}.bin", np.float32)
            errors.append(np.linalg.norm(got - want) / np.linalg.norm(want))
            print(f"{output.name}: relative error {errors[-1]:.2e} against PyTorch; the limit is {limit}")
    return all(error <= limit for error in errors)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    sys.exit(0 if main(sys.argv[1], Path(sys.argv[2]), sys.argv[3:]) else 1)
