"""`ingot refit`, and `Engine.refit` behind it."""

import json
import os
from pathlib import Path

import numpy as np
import onnx

import process

HEADER = '<ir_version: 9, opset_import: ["": 20]> g (float[n, 64] x) => (float[n, 64] y)'


def save(path, weights, activation="Relu"):
    model = onnx.parser.parse_model(f"{HEADER} {{ sums = MatMul(x, w) y = {activation}(sums) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, path)


def test_a_refit_keeps_each_profile_and_its_tactics_and_refuses_another_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INGOT_DEVICE", "cpu")

    def ingot(*words, status=0):
        return process.run(os.environ["INGOT"], *words, status=status)

    old, new, x = np.random.default_rng(0).standard_normal((3, 64, 64), np.float32)
    save("old.onnx", old), save("new.onnx", new), save("other.onnx", new, "Neg"), save("small.onnx", new[:, :8])
    profiles = "--profile=0", "--optShapes=x:2x64", "--profile=1", "--optShapes=x:64x64"
    ingot("exec", "--onnx=old.onnx", "--saveEngine=old", "--skipInference", *profiles)
    ingot("refit", "old", "new.onnx", "-o", "new")
    assert (
        json.loads(ingot("inspect", "new", "--json").stdout)["steps"]
        == json.loads(ingot("inspect", "old", "--json").stdout)["steps"]
    )
    x.tofile("x")
    ingot(
        "exec",
        "--loadEngine=new",
        "--useProfile=1",
        "--loadInputs=x:x",
        "--exportOutput=y",
        "--duration=0",
        "--warmUp=0",
    )
    np.testing.assert_allclose(json.loads(Path("y").read_text())[0]["values"], np.maximum(x @ new, 0).flat, atol=1e-3)
    assert '"y" (Relu)' in ingot("refit", "old", "other.onnx", "-o", "bad", status=1).stderr
    assert "64x64, not float32 64x8" in ingot("refit", "old", "small.onnx", "-o", "bad", status=1).stderr
