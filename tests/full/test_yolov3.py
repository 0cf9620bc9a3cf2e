"""The YOLOv3 that examples/yolov3 builds in code, with its plugins, gives PyTorch's results."""

import os
import sys
from pathlib import Path

from process import run

ROOT = Path(__file__).parents[2]


def test_the_example_matches_the_zoo(tmp_path: Path) -> None:
    run(sys.executable, ROOT / "tools/zoo.py", tmp_path, "yolov3", "--batch", "1")
    program = Path(os.environ["INGOT"]).with_name("yolov3")
    compare = ROOT / "examples/yolov3/compare.py"
    run(sys.executable, compare, program, tmp_path / "yolov3", "--runs", "2")
