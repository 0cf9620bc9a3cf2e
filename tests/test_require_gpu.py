"""INGOT_TEST_REQUIRE_GPU turns a skip into a failure, in C++ and in Python, unless the skip is marked optional."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from process import run

FORBIDDEN = "INGOT_TEST_REQUIRE_GPU forbids this skip"


@pytest.mark.parametrize(
    ("suite", "tests", "required", "status"),
    [
        ("plugin", "*RebuildsAGpuEngine*", "0", 0),
        ("plugin", "*RebuildsAGpuEngine*", "1", 1),
        ("verify", "*RealModel", "1", 0),
    ],
)
def test_a_cpp_test_that_skips(suite, tests, required, status):
    program = Path(os.environ["INGOT"]).with_name(f"test_{suite}")
    variables = {"INGOT_TEST_REQUIRE_GPU": required, "INGOT_DEVICE": "cpu", "INGOT_TEST_NODE": ""}
    output = run(program, f"--gtest_filter={tests}", status=status, env=os.environ | variables).stdout
    assert (FORBIDDEN in output) == (status == 1)
    # CTest counts a test that prints this as skipped, whatever its status.
    assert ("[  SKIPPED ]" in output) == (status == 0)


@pytest.mark.parametrize(
    ("source", "required", "status"),
    [
        ("def test(): pytest.skip('no GPU')", "0", 0),
        ("def test(): pytest.skip('no GPU')", "1", 1),
        ("@pytest.mark.skipif(True, reason='no GPU')\ndef test(): assert False", "1", 1),
        ("pytest.skip('no GPU', allow_module_level=True)", "1", 2),
        ("def test(): pytest.skip('optional: no browser')", "1", 0),
    ],
)
def test_a_python_test_that_skips(tmp_path, source, required, status):
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_skipping.py").write_text(f"import pytest\n{source}\n")
    environment = os.environ | {"INGOT_TEST_REQUIRE_GPU": required, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = run(sys.executable, "-m", "pytest", status=status, cwd=tmp_path, env=environment).stdout
    assert ("1 skipped" if status == 0 else FORBIDDEN) in output
