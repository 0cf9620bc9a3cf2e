"""Installs the Python package into clean virtual environments, and uses it from outside the tree.

Both builds take the settings of the one that INGOT lies in, so that ccache has already compiled nearly everything.
"""

import os
import platform
import re
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import numpy as np
import pytest

import hosts
from process import run_installed as run

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ["INGOT"]).resolve().parents[1]
SAME_SETTINGS = r"^(CMAKE_CXX_FLAGS\w*|CMAKE_CXX_COMPILER|INGOT_WERROR|INGOT_\w+_ROOTS?):\w+=(.*)$"

USE = """
import re, sys, numpy as np, ingot, ingot.tensorrt
warnings = []
engine = ingot.build("digits.onnx", logger=lambda severity, text: severity == "warning" and warnings.append(text))
engine.save("digits.ingot")
(y,) = engine.run({engine.inputs[0].name: np.load("seven.npy")}).values()
files = set(re.findall(r"/\\S*lib(?:ingot|hwy|fmt|xxhash)\\S*", open("/proc/self/maps").read()))
print(y.argmax(), warnings, len(files) > 3, [file for file in files if not file.startswith(sys.prefix)])
"""

ONNX_RUNTIME = """
import numpy as np, onnxruntime, ingot.onnxruntime
ingot.onnxruntime.register()
session = onnxruntime.InferenceSession("digits.onnx", providers=["IngotExecutionProvider"])
print(session.get_providers()[0], session.run(None, {"image": np.load("seven.npy")})[0].argmax())
"""
TORCH = """
import importlib.metadata, importlib.util, warnings
assert "ingot" in importlib.metadata.entry_points(group="torch_dynamo_backends").names
if importlib.util.find_spec("torch"):
    import torch
    warnings.filterwarnings("error", "ingot")
    assert torch.compile(lambda x: x.relu() * 2, backend="ingot")(torch.tensor([-1.0, 3.0])).tolist() == [0, 6]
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


def manylinux_wheel(python, checkout, folder):
    """As `make wheels` does."""
    pip_building(python, checkout.parent, "wheel", "--no-deps", "--wheel-dir", folder / "unrepaired", checkout)
    shutil.rmtree(checkout / "build")
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    run("auditwheel", "repair", "--wheel-dir", folder, *(folder / "unrepaired").iterdir(), PATH=path)
    return next(folder.glob("ingot_engine-*manylinux*.whl"))


@pytest.fixture(scope="module")
def wheel(checkout):
    return manylinux_wheel(sys.executable, checkout, checkout.parent)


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


def each_way_in_works(venv):
    include, lib, backends = (run(venv / "bin/ingot", "paths", part).strip() for part in ("include", "lib", "triton"))
    run("cc", "-std=c99", ROOT / "examples/c/classify.c", f"-I{include}", f"-L{lib}", "-lingot", f"-Wl,-rpath,{lib}")
    assert run("./a.out", "digits.onnx", "c.ingot").endswith("it is a 7\n")
    cmake = f"-Dingot_DIR={run(venv / 'bin/ingot', 'paths', 'cmake').strip()}"
    run("cmake", "-S", ROOT / "tests/install/consumer", "-B", "consumer", "-G", "Ninja", cmake)
    run("cmake", "--build", "consumer")
    assert run("consumer/native").endswith(" 11\n")

    other_packages = sysconfig.get_path("purelib")
    assert run(venv / "bin/python", "-c", ONNX_RUNTIME, PYTHONPATH=other_packages) == "IngotExecutionProvider 7\n"
    run(venv / "bin/python", "-c", TORCH, PYTHONPATH=other_packages)

    Path("models/digits.ingot/1").mkdir(parents=True)
    shutil.copy("c.ingot", "models/digits.ingot/1/model.ingot")
    image = {"name": "image", "datatype": "FP32", "shape": [1, 1, 8, 8], "data": np.load("seven.npy").ravel().tolist()}
    with hosts.triton(Path("models").resolve(), backends) as server:
        server.post("/v2/repository/models/digits.ingot/load")
        assert np.argmax(server.post("/v2/models/digits.ingot/infer", {"inputs": [image]})["outputs"][0]["data"]) == 7


def test_a_wheel_builds_and_runs_a_model(wheel, venv):
    run(venv / "bin/pip", "install", wheel)
    builds_and_runs(venv)
    each_way_in_works(venv)

    (packages,) = venv.glob("lib/python*/site-packages")
    (packages / "nvidia/cu13/lib").mkdir(parents=True)
    source = "import os, ingot; print(os.environ['INGOT_CUDA_LIBRARY_PATH'])"
    assert run(venv / "bin/python", "-c", source) == f"{packages}/nvidia/cu13/lib\n"


def test_an_install_from_git_builds_and_runs_a_model(checkout, venv, tmp_path):
    pip_building(venv / "bin/python", tmp_path, "install", f"git+file://{checkout}")
    builds_and_runs(venv)
    each_way_in_works(venv)


@pytest.mark.skipif(not shutil.which("python3.12"), reason="optional: there is no python3.12")
def test_the_wheel_of_python_3_12_serves_later_ones(checkout, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/digits", tmp_path / "work"))
    wheel = manylinux_wheel("python3.12", checkout, tmp_path)
    assert "-cp312-abi3-manylinux_" in wheel.name
    for python in filter(shutil.which, (f"python3.{minor}" for minor in range(12, 20))):
        run(python, "-m", "venv", tmp_path / python)
        run(tmp_path / python / "bin/pip", "install", wheel)
        builds_and_runs(tmp_path / python)


@pytest.mark.skipif(platform.libc_ver() != ("glibc", "2.36"), reason="optional: the floor is that of Debian 12")
def test_the_glibc_floor_is_as_documented(wheel, tmp_path):
    shutil.unpack_archive(wheel, tmp_path, "zip")
    binaries = [file for file in tmp_path.rglob("*") if file.is_file() and file.read_bytes().startswith(b"\x7fELF")]
    symbols = run("objdump", "-T", *binaries)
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
    assert re.findall(r"Provides-Extra: (\w+)", metadata) == [
        "cuda12",
        "cuda13",
        "onnxruntime",
        "torch",
        "generate",
        "serve",
    ]
