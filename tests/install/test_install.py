"""Installs and packages the build that INGOT lies in, and uses the result from outside the tree."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from process import run_installed as run

ROOT = Path(__file__).parent.parent.parent
BUILD = Path(os.environ["INGOT"]).resolve().parent.parent
DIGITS = ROOT / "examples/digits"


@pytest.fixture(scope="module")
def version():
    return run(BUILD / "bin/ingot", "--version").split()[1]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has moved since."""
    folder = tmp_path_factory.mktemp("installed")
    for component in ("runtime", "cli", "compat", "development"):
        run("cmake", "--install", BUILD, "--prefix", folder / "first", "--component", component)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def consumer(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "consumer", tmp_path / "consumer"))


def test_find_package_gives_both_interfaces(prefix, consumer, version):
    run("cmake", "-S", ".", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert run("build/native") == f"{version} 11\n"
    assert (run("build/migrated"), run("build/migrated8")) == ("100000\n", "8601\n")


def test_pkg_config_gives_both_interfaces(prefix, consumer, version):
    search = {"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}
    assert run("pkg-config", "--modversion", "ingot", **search) == f"{version}\n"
    for package, program, printed in ("ingot", "native", f"{version} 11\n"), ("ingot-nvinfer", "migrated", "100000\n"):
        flags = run("pkg-config", "--cflags", "--libs", package, **search).split()
        run("g++", "-std=c++17", f"{program}.cpp", "-o", program, *flags, f"-Wl,-rpath,{prefix}/lib")
        assert run(f"./{program}") == printed


def test_each_release_has_a_name_and_tensorrts_library_names_link(prefix, consumer):
    flags = run("pkg-config", "--cflags", "--libs", "ingot-nvinfer7", PKG_CONFIG_PATH=prefix / "lib/pkgconfig").split()
    run("g++", "-std=c++11", "migrated.cpp", "-o", "old", *flags, f"-Wl,-rpath,{prefix}/lib")
    assert run("./old") == "7203\n"
    folder, libraries = prefix / "lib/ingot/nvinfer", ["-lnvinfer", "-lnvonnxparser", "-lnvinfer_plugin"]
    run("g++", "migrated.cpp", "-o", "plain", f"-I{prefix}/include/ingot/nvinfer", f"-L{folder}", *libraries)
    assert run("./plain", LD_LIBRARY_PATH=folder) == "100000\n"


def test_nothing_installed_points_into_the_tree(prefix):
    for path in prefix.rglob("*"):
        if path.is_file():
            is_binary = path.read_bytes().startswith(b"\x7fELF")
            assert str(ROOT) not in (run("readelf", "--dynamic", path) if is_binary else path.read_text()), path


def test_the_library_is_versioned_and_needs_no_heavy_library(prefix):
    dynamic = run("readelf", "--dynamic", prefix / "lib/libingot.so")
    assert "soname: [libingot.so.1]" in dynamic
    assert not re.search("cuda|nvrtc|hwy", " ".join(re.findall(r"Shared library: (.*)", dynamic)))


def exported(library):
    """Without arguments: "ingot::Engine::load"."""
    lines = run("nm", "--dynamic", "--defined-only", "--demangle", library).splitlines()
    return {re.split(r"[(\[<]", line.split(maxsplit=2)[2])[0].split(" for ")[-1] for line in lines}


def test_libraries_export_only_what_the_headers_declare(prefix):
    headers = re.sub("//.*", "", "".join(path.read_text() for path in (prefix / "include/ingot").glob("*.h")))
    classes = re.findall(r"^(?:class|struct) (?:INGOT_API )?(\w+) [{:]", headers, re.MULTILINE)
    marked = re.findall(r"INGOT_API [^;(]*?(\w+)\(", headers)
    whole = re.findall(r"class INGOT_API (\w+)", headers)
    public = rf"ingot::(({'|'.join(whole)})(::[^:]+)?|(({'|'.join(classes)})::)?({'|'.join(marked)}))"
    names = exported(prefix / "lib/libingot.so")
    assert "ingot::Engine::load" in names
    c_names = {name for name in marked if name.startswith("ingot_")} - {"ingot_plugin"}
    assert {name for name in names if name.startswith("ingot_")} == c_names
    names -= c_names
    # The rest are for Ingot's own Python binding and TensorRT layer.
    private = "".join(path.read_text() for path in (ROOT / "src/api").glob("*_exports.h"))
    internal = {f"ingot::internal::{name}" for name in re.findall(r"INGOT_API [^;(]*?(\w+)\(", private)}
    assert {name for name in names if not re.fullmatch(public, name)} == internal
    assert {name.partition("_")[0] for name in exported(prefix / "lib/ingot/libtriton_ingot.so")} == {"TRITONBACKEND"}
    assert exported(prefix / "lib/ingot/libingot_cpu.so") == {"ingot_backend"}
    assert exported(prefix / "lib/libingot_nvinfer.so") == {
        "nvinfer1::detail::createBuilder",
        "nvinfer1::detail::createRuntime",
        "nvinfer1::createInferRefitter",
        "nvonnxparser::createParser",
        "nvonnxparser::createParserRefitter",
        "getLogger",
        "getPluginRegistry",
    }


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="optional: this is no Debian system")
def test_the_deb_names_its_libraries_and_runs_a_model(prefix, tmp_path, version):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path, "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=gzip")
    (package,) = tmp_path.glob(f"ingot_{version}_*.deb")
    assert {"libc6", "libhwy1"} <= set(re.findall(r"[\w.+-]+", run("dpkg-deb", "--field", package, "Depends")))
    run("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root/usr"
    assert {path.relative_to(usr) for path in usr.rglob("*")} == {
        path.relative_to(prefix) for path in prefix.rglob("*")
    }
    run(usr / "bin/ingot", "run", DIGITS / "digits.onnx", "--input", DIGITS / "seven.npy", "--output", tmp_path)
    assert np.load(tmp_path / "output_0.npy").argmax() == 7
