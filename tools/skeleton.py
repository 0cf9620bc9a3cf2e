#!/usr/bin/env python3
"""Moves cases to a machine where exporting them is slow, without their weights.

    skeleton.py strip  CASE SKELETON     keeps the graph, the inputs, and each large weight's mean and deviation
    skeleton.py refill SKELETON CASE     draws those weights from a seed, and has ONNX Runtime give the outputs

Needs onnx, onnxruntime and numpy.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

from check import numbered

LARGE_ELEMENTS = 8192


def copy_inputs(source: Path, target: Path) -> None:
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("model.onnx*", "output_*"), dirs_exist_ok=True)


def strip(case: Path, skeleton: Path) -> None:
    model = onnx.load(case / "model.onnx")
    for tensor in model.graph.initializer:
        values = numpy_helper.to_array(tensor)
        if values.dtype == np.float32 and values.size >= LARGE_ELEMENTS:
            tensor.ClearField("raw_data")
            tensor.doc_string = json.dumps([float(values.mean()), float(values.std())])
    for node in model.graph.node:
        node.ClearField("metadata_props")
    copy_inputs(case, skeleton)
    onnx.save(model, skeleton / "model.onnx")


def refill(skeleton: Path, case: Path) -> None:
    model = onnx.load(skeleton / "model.onnx")
    random = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.doc_string and not tensor.raw_data:
            mean, deviation = json.loads(tensor.doc_string)
            tensor.raw_data = (random.standard_normal(tuple(tensor.dims), np.float32) * deviation + mean).tobytes()
    copy_inputs(skeleton, case)
    onnx.save(model, case / "model.onnx")

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 2
    session = onnxruntime.InferenceSession(case / "model.onnx", options, providers=["CPUExecutionProvider"])
    for data in case.glob("test_data_set_*"):
        inputs = [onnx.load_tensor(file) for file in numbered(data, "input")]
        for index, output in enumerate(session.run(None, {t.name: numpy_helper.to_array(t) for t in inputs})):
            onnx.save_tensor(numpy_helper.from_array(output), data / f"output_{index}.pb")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["strip", "refill"])
    parser.add_argument("source", type=Path)
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    (strip if args.action == "strip" else refill)(args.source, args.target)


if __name__ == "__main__":
    main()
