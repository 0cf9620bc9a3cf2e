"""Without a logger, warnings go to Python's `logging`, and cost no result."""

import concurrent.futures
import subprocess

import numpy as np
import pytest
from python_support import DENSE, build, model, run_python

import ingot
from ingot._program import native_program

TWICE = "twice (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {2, 0, 0, 2}> { [twice] y = MatMul(x, w) }"
LARGE = np.array([[40000, 1]], np.float32)


def logged(caplog):
    return [(record.name, record.levelname, record.getMessage()) for record in caplog.records]


def test_an_overflow_is_logged_once_from_any_thread(caplog):
    engine = build(TWICE, precision="fp16")
    assert logged(caplog) == []
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: engine.run({"x": LARGE})["y"].tolist(), range(8)))
    assert results == [[[80000, 2]]] * 8
    [(name, level, text)] = logged(caplog)
    assert (name, level) == ("ingot", "WARNING") and '"twice"' in text and "too large for fp16" in text


def test_a_build_and_a_load_log_their_warnings(caplog, tmp_path):
    build(DENSE, exclude_tactics=["100%s"])
    (tmp_path / "dense.onnx").write_bytes(model(DENSE))
    flags = "--onnx=dense.onnx", "--int8", "--builderOptimizationLevel=0", "--skipInference", "--saveEngine=dense.ingot"
    subprocess.run([native_program(), "exec", *flags], check=True)
    ingot.Engine.load("dense.ingot")
    built, loaded = (text for _, _, text in logged(caplog))
    assert "100%s" in built and "calibrated on random data" in loaded


def test_a_logger_takes_the_warnings_instead(caplog):
    heard = []
    build(TWICE, precision="fp16", logger=lambda *entry: heard.append(entry)).run({"x": LARGE})
    assert [severity for severity, text in heard if "too large for fp16" in text] == ["warning"]
    assert logged(caplog) == []


PROGRAM = """
    import atexit, os, sys
    import numpy as np

    def infer():
        print(run(inputs)["y"].tolist(), end="")

    class Last:
        def __init__(self):
            self.run, self.inputs, self.write = run, inputs, os.write
        def __del__(self):
            self.write(1, b"%r" % self.run(self.inputs)["y"].tolist())

    if sys.argv[1] == "atexit":
        atexit.register(infer)  # It runs after Ingot's own handler.

    import ingot

    inputs = {"x": np.array([[40000, 1]], np.float32)}
    run = ingot.Engine.load("twice.ingot").run
    run({"x": np.ones((1, 2), np.float32)})
    if sys.argv[1] == "main":
        infer()
    if sys.argv[1] == "finalizer":
        last = Last()
"""


@pytest.mark.parametrize("moment", ["main", "atexit", "finalizer"])
def test_the_warning_is_printed_even_at_exit_and_is_never_an_error(moment):
    build(TWICE, precision="fp16").save("twice.ingot")
    done = run_python(PROGRAM, moment, PYTHONWARNINGS="error")
    assert (done.returncode, done.stdout) == (0, "[[80000.0, 2.0]]"), done.stderr
    [line] = done.stderr.splitlines()
    assert "too large for fp16" in line
