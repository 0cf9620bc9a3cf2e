"""A Git LFS pointer is named as such, whichever file it stands in for."""

from pathlib import Path

import numpy as np
import onnx
import pytest

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 123456\n"
NAMED = "it is a Git LFS pointer; run `git lfs pull`"


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.onnx", "build a.onnx -o out.ingot"),
        ("a.ingot", "inspect a.ingot"),
        ("a.npy", "run dense.ingot -i a.npy"),
        ("a.pb", "run dense.ingot -i a.pb"),
        ("a.raw", "exec --loadEngine=dense.ingot --shapes=x:2x2 --loadInputs=x:a.raw"),
        ("a.so", "build model.onnx -o out.ingot --plugin a.so"),
        ("a.npz", "build model.onnx -o out.ingot --precision int8 --calibration a.npz"),
        ("a.cache", "build model.onnx -o out.ingot --precision int8 --calibration a.cache"),
    ],
)
def test_a_file_on_the_command_line(ingot, engine, name, command):
    Path(name).write_text(POINTER)
    assert f'{name}": {NAMED}' in ingot(*command.split(), status=1).stderr


@pytest.mark.parametrize("count", [2, 1000], ids=["shorter than the pointer", "longer"])
def test_external_data(ingot, model, count):
    weights = {"w": np.ones(count, np.float32)}
    path = model(f"g (float[{count}] x) => (float[{count}] y) {{ y = Add(x, w) }}", constants=weights)
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="weights", size_threshold=0)
    Path("weights").write_text(POINTER)
    assert f'weights": {NAMED}' in ingot.refusal("build", path, "-o", "out.ingot")


def test_a_pipe(ingot, engine):
    assert NAMED in ingot.refusal("run", engine, "-i", "/dev/stdin", input=POINTER)


def test_a_timing_cache_is_left_alone(ingot, dense):
    Path("timings").write_text(POINTER)
    assert NAMED in ingot("build", dense, "-o", "out.ingot", "--timing-cache", "timings").stderr
    assert Path("timings").read_text() == POINTER
