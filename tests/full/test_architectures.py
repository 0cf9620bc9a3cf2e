"""Each model in tools/architectures.py gives PyTorch's results. INGOT names the command."""

import os
import sys
from pathlib import Path

import pytest

import ingot
from process import run

TOOLS = Path(__file__).parents[2] / "tools"


@pytest.fixture(scope="module", params=["torchscript", "dynamo"])
def cases(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp(request.param)
    run(sys.executable, TOOLS / "architectures.py", folder, "--exporter", request.param)
    return folder


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_architecture_matches_pytorch(cases: Path, precision: str) -> None:
    run(sys.executable, TOOLS / "check.py", os.environ["INGOT"], cases, "--precision", precision)


def test_every_architecture_is_proved_fit_for_batching(cases: Path) -> None:
    engines = {
        model.parent.name: ingot.build(model, device="cpu", time_limit=0) for model in cases.glob("*/model.onnx")
    }
    assert engines
    assert {name: why for name, engine in engines.items() if (why := engine._native.why_unbatchable())} == {}
