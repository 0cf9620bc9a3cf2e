"""`ingot serve` prints its engines' warnings without -v."""

import os
import subprocess

import numpy as np
from serving import PATIENCE, binary_body, build, parse

TWICE = "twice (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {2, 0, 0, 2}> { [twice] y = MatMul(x, w) }"


def test_warnings_of_a_load_and_of_an_overflow_are_printed_and_the_answer_is_right(site):
    build(TWICE, precision="fp16").save(site.folder / "half.ingot")
    (site.folder / "twice.onnx").write_bytes(parse(TWICE))
    flags = "--onnx=twice.onnx", "--int8", "--builderOptimizationLevel=0", "--skipInference", "--saveEngine=int8.ingot"
    subprocess.run([os.environ["INGOT"], "exec", *flags], check=True, cwd=site.folder, env=site.environment)

    program, server = site.serve("half.ingot", "int8.ingot")
    program.printed("ready: ")
    assert 'warning: model "int8": this engine was calibrated on random data' in program.log.read_text()
    assert "fp16" not in program.log.read_text()

    for _ in range(2):
        status, answer = server.request("/v2/models/half/infer", *binary_body(np.array([[40000, 1]], np.float32)))
        assert (status, answer["outputs"][0]["data"]) == (200, [80000, 2])
    for _ in range(4):
        status, answer = server.request("/v2/models/half/infer", *binary_body(np.array([[2049, 1]], np.float32)))
    assert answer["outputs"][0]["data"] == [4096, 2]  # It is rounded, so the engine is back in fp16.
    program.printed('warning: model "half": .*"twice".*too large for fp16')
    program.terminate()
    assert program.process.wait(PATIENCE) == 0
    assert program.log.read_text().count("too large for fp16") == 1
