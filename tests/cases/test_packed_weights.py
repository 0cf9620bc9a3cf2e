"""Quantised weights stay packed, and give what the same weights do as floats."""

import os

import numpy as np
import onnx
import oracles
import pytest
from make_contrib import Case, Fed, random_bytes
from onnx import TensorProto, helper, numpy_helper
from random_inputs import normal

from accuracy import relative_error
from process import run

K, N = 200, 40
RANGES = {
    TensorProto.INT4: (-8, 8),
    TensorProto.UINT4: (0, 16),
    TensorProto.INT8: (-128, 128),
    TensorProto.UINT8: (0, 256),
}


def dequantized(code_type, block, is_transposed):
    """The nodes and initializers that give "w", and its value."""
    random, blocks = np.random.default_rng(1), -(-K // (block or K))
    dtype = helper.tensor_dtype_to_np_dtype(code_type)
    if code_type in RANGES:
        codes, zeros = (random.integers(*RANGES[code_type], (rows, N)).astype(dtype) for rows in (K, blocks))
    else:
        codes, zeros = (normal(1, K, N) * 10).astype(dtype), np.zeros((blocks, N), dtype)
    scales = normal(2, blocks, N)
    spread = np.arange(K) // (block or K)
    value = (np.float32(codes) - np.float32(zeros)[spread]) * scales[spread]
    stored = [np.ascontiguousarray(x.T if is_transposed else x) for x in (codes, scales, zeros)]
    stored[1:] = stored[1:] if block else map(np.ravel, stored[1:])
    how = {"axis": int(is_transposed), "block_size": block} if block else {"axis": int(not is_transposed)}
    nodes = [helper.make_node("DequantizeLinear", ["codes", "scales", "zeros"], ["w"], **how)]
    nodes.append(helper.make_node("Gemm", ["x", "w"], ["y"], transB=is_transposed))
    return nodes, stored, value


def nbits(bits, block):
    random, blocks = np.random.default_rng(1), -(-K // block)
    codes, zeros = (
        random.integers(0, 2**bits, (N, count), np.uint8) for count in (blocks * block, blocks + blocks % 2)
    )
    scales, spread = normal(2, N, blocks), np.arange(K) // block
    value = (np.float32(codes[:, :K]) - zeros[:, spread]) * scales[:, spread]
    codes, zeros = (x[:, ::2] | x[:, 1::2] << 4 for x in (codes, zeros)) if bits == 4 else (codes, zeros[:, :blocks])
    how = {"domain": "com.microsoft", "K": K, "N": N, "bits": bits, "block_size": block}
    node = helper.make_node("MatMulNBits", ["x", "codes", "scales", "zeros"], ["y"], **how)
    return [node], [codes.reshape(N, blocks, -1), scales, zeros], value.T


def with_value(op, stored, **how):
    """The weights' value is ONNX Runtime's product of the identity by them."""
    value = Case(op, Fed(np.eye(K, dtype=np.float32)), *stored, K=K, N=N, **how).results()[0]
    names = ["x", "codes", "scales", "zeros"][: 1 + len(stored)]
    return [helper.make_node(op, names, ["y"], domain="com.microsoft", K=K, N=N, **how)], stored, value


def nbits_by_onnx_runtime(bits, has_float_zero_points):
    random, blocks = np.random.default_rng(1), -(-K // 32)
    stored = [random_bytes(random, N, blocks, 4 * bits), normal(2, N, blocks)]
    stored += [8 + normal(3, N, blocks)] if has_float_zero_points else []
    return with_value("MatMulNBits", stored, bits=bits, block_size=32)


@pytest.mark.parametrize(
    ("bits", "make", "arguments"),
    [
        (4, nbits, (4, 16)),
        (8, nbits, (8, 128)),
        (4, nbits_by_onnx_runtime, (2, False)),
        (4, nbits_by_onnx_runtime, (4, True)),
        (4, dequantized, (TensorProto.INT4, 32, False)),
        (4, dequantized, (TensorProto.UINT4, 64, True)),
        (8, dequantized, (TensorProto.INT8, 0, False)),
        (8, dequantized, (TensorProto.UINT8, 16, True)),
        (8, dequantized, (TensorProto.FLOAT8E4M3FN, 0, True)),
    ],
)
def test_the_codes_are_multiplied_as_they_are(tmp_path, bits, make, arguments):
    nodes, stored, value = make(*arguments)
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["m", size])] for name, size in (("x", K), ("y", N))
    ]
    graph = helper.make_graph(
        nodes, "g", *ends, list(map(numpy_helper.from_array, stored, ["codes", "scales", "zeros"]))
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    onnx.save(helper.make_model(graph, opset_imports=opsets), tmp_path / "model.onnx")
    ingot, engine = os.environ["INGOT"], tmp_path / "model.ingot"
    run(ingot, "build", tmp_path / "model.onnx", "-o", engine, "--time-limit", "0")
    assert f"{bits}-bit" in run(ingot, "inspect", engine).stdout
    for rows in 1, 9:
        np.save(tmp_path / "x.npy", x := normal(3, rows, K))
        run(ingot, "run", engine, "-i", tmp_path / "x.npy", "-o", tmp_path)
        assert relative_error(np.load(tmp_path / "output_0.npy"), x @ np.float64(value)) < 2e-6


def test_bnb4_layers_stay_packed_and_merge_only_if_they_share_a_codebook(tmp_path):
    random, x, outputs = np.random.default_rng(1), normal(3, 2, 64), ["y0", "y1", "y2"]
    graph = helper.make_graph([], "g", [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["m", 64])], [])
    for name, kind in zip(outputs, [1, 1, 0], strict=True):
        stored = {f"{name}_codes": random_bytes(random, 64 * 32), f"{name}_scales": normal(random, 64)}
        how = {"domain": "com.microsoft", "K": 64, "N": 64, "block_size": 64, "quant_type": kind}
        graph.initializer.extend(map(numpy_helper.from_array, stored.values(), stored))
        graph.node.append(helper.make_node("MatMulBnb4", ["x", *stored], [name], **how))
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["m", 64]))
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    onnx.save(model, tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", x)
    ingot, engine = os.environ["INGOT"], tmp_path / "model.ingot"
    run(ingot, "build", tmp_path / "model.onnx", "-o", engine, "--time-limit", "0")
    assert run(ingot, "inspect", engine).stdout.count("4-bit") in (2, 3)
    run(ingot, "run", engine, "-i", tmp_path / "x.npy", "-o", tmp_path)
    for number, want in enumerate(oracles.run(model, [{"x": x}])[0]):
        assert relative_error(np.load(tmp_path / f"output_{number}.npy"), want) < 2e-6
