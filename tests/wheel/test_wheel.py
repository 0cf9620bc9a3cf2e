"""Installs the Python package into clean virtual environments, and uses it from outside the tree.

Both builds take the settings of the one that INGOT lies in, so that ccache has already compiled nearly everything.
"""

import os
import platform
import re
import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from process import run_installed as run

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["INGOT"]).resolve().parents[1]
SAME_SETTINGS = r"^(CMAKE_CXX_FLAGS\w*|CMAKE_CXX_COMPILER|INGOT_WERROR|INGOT_CUDA_ROOTS):\w+=(.*)$"

USE = """
import re, sys, numpy as np, ingot, ingot.tensorrt
warnings = []
engine = ingot.build("digits.onnx", logger=lambda severity, text: severity == "warning" and warnings.append(text))
engine.save("digits.ingot")
(y,) = engine.run({engine.inputs[0].name: np.load("seven.npy")}).values()
files = set(re.findall(r"/\\S*lib(?:ingot|hwy|fmt|xxhash)\\S*", open("/proc/self/maps").read()))
print(y.argmax(), warnings, len(files) > 3, [file for file in files if not file.startswith(sys.prefix)])
"""


def pip_building(python, folder, *words):
    """Sources lie under `folder`, and the build folder lies as deep in them as the main one does."""
    cache = (BUILD / "CMakeCache.txt").read_text()
    settings = [f"cmake.define.{name}={value}" for name, value in re.findall(SAME_SETTINGS, cache, re.MULTILINE)]
    settings.append("cmake.build-type=" + re.search(r"^CMAKE_BUILD_TYPE:\w+=(.*)$", cache, re.MULTILINE)[1])
    settings.append(f"build-dir={BUILD.relative_to(ROOT) if BUILD.is_relative_to(ROOT) else 'build'}")
    options = [f"--config-settings={setting}" for setting in settings]
    run(python, "-m", "pip", *words, *options, TMPDIR=folder, CCACHE_BASEDIR=folder)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A repository that holds the working tree as it is now."""
    copy = tmp_path_factory.mktemp("source") / "ingot"
    for name in run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(ROOT / name, copy / name)
    identity = "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"
    for command in ["init"], ["add", "--all"], ["commit", "--message", "Snapshot"]:
        run("git", *identity, *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(checkout):
    pip_building(sys.executable, checkout.parent, "wheel", "--no-deps", "--wheel-dir", checkout.parent, checkout)
    shutil.rmtree(checkout / "build")
    return next(checkout.parent.glob("ingot_engine-*.whl"))


@pytest.fixture
def venv(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/digits", tmp_path / "work"))
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    return tmp_path / "venv"


def builds_and_runs(venv):
    assert run(venv / "bin/python", "-c", USE) == "7 [] True []\n"
    run(venv / "bin/ingot", "build", "digits.onnx", "-o", "command.ingot")
    for engine in "digits.ingot", "command.ingot":
        run(venv / "bin/ingot", "run", engine, "--input", "seven.npy", "--output", "results")
        assert np.load("results/output_0.npy").argmax() == 7


def test_a_wheel_builds_and_runs_a_model(wheel, venv):
    run(venv / "bin/pip", "install", wheel)
    builds_and_runs(venv)

    (packages,) = venv.glob("lib/python*/site-packages")
    (packages / "nvidia/cu13/lib").mkdir(parents=True)
    source = "import os, ingot; print(os.environ['INGOT_CUDA_LIBRARY_PATH'])"
    assert run(venv / "bin/python", "-c", source) == f"{packages}/nvidia/cu13/lib\n"


def test_an_install_from_git_builds_and_runs_a_model(checkout, venv, tmp_path):
    pip_building(venv / "bin/python", tmp_path, "install", f"git+file://{checkout}")
    builds_and_runs(venv)


@pytest.mark.skipif(platform.libc_ver() != ("glibc", "2.36"), reason="optional: the floor is that of Debian 12")
def test_the_glibc_floor_is_as_documented(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    symbols = run("objdump", "-T", *tmp_path.rglob("*.so*"), *tmp_path.glob("ingot/bin/*"))
    floor = max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols)))
    assert f"glibc 2.{floor}" in (ROOT / "docs/python.md").read_text()


def test_the_wheel_carries_types_extras_and_each_back_end(wheel):
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
        metadata = archive.read(next(name for name in names if name.endswith("/METADATA"))).decode()
    sources = {str(file.relative_to(ROOT / "python")) for file in (ROOT / "python/ingot").rglob("*.*")}
    back_ends = {f"ingot/lib/ingot/{file.name}" for file in BUILD.glob("lib/ingot/*.so")}
    assert {name for name in sources if "__pycache__" not in name} | back_ends <= set(names)
    assert {"ingot/py.typed", "ingot/_core.pyi"} <= set(names)
    assert re.findall(r"Provides-Extra: (\w+)", metadata) == ["cuda12", "cuda13", "serve"]
