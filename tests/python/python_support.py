"""Models and helpers for the tests of the Python package."""

import contextlib
import os
import sys
import textwrap

import numpy as np
import onnx
import pytest

import ingot
import process

DENSE = """dense (float[batch, 2] x) => (float[batch, 3] y)
    <float[2, 3] weights = {1, 2, 3, 4, 5, 6}, float[3] bias = {0, -10, 0}> {
        [projection] sums = Gemm(x, weights, bias)
        [activation] y = Relu(sums)
    }"""
X = np.array([[1, 1], [0, 3]], np.float32)
Y = [[5, 0, 9], [12, 5, 18]]

NONZERO = "nonzero (float[n] x) => (int64[1, found] y) { y = NonZero(x) }"
LOOKUP = "lookup (int64[n] x) => (float[n] y) <float[3] table = {10, 20, 30}> { [lookup] y = Gather(table, x) }"


def model(graph):
    """The bytes of a graph in ONNX's text form."""
    header = '<ir_version: 9, opset_import: ["": 20, "test": 1]>'
    return onnx.parser.parse_model(header + graph).SerializeToString()


def build(graph, **options):
    return ingot.build(model(graph) if isinstance(graph, str) else graph, time_limit=0, **options)


@contextlib.contextmanager
def refused(code, match):
    with pytest.raises(ingot.Error, match=match) as raised:
        yield raised
    assert raised.value.code == code


def run_python(source, *arguments, **variables):
    command = [sys.executable, "-c", textwrap.dedent(source), *arguments]
    paths = ":".join([os.environ.get("PYTHONPATH", ""), *map(os.path.dirname, (__file__, process.__file__))])
    environment = os.environ | {"PYTHONPATH": paths} | variables
    return process.run(*command, status=None, env=environment, timeout=300)


class Foreign:
    """A tensor that offers DLPack and nothing else."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__
