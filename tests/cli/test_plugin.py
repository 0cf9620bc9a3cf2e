"""--plugin, with libraries that other compilers built."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

from process import run

ROOT = Path(__file__).parents[2]
REPEAT = ROOT / "tests/plugin/foreign/repeat.c"
QUICK = ("--time-limit", 0)


def compile_library(compiler, name, *words):
    if shutil.which(compiler) is None:
        pytest.skip(f"optional: {compiler} is not installed")
    flags = ["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-pedantic", f"-I{ROOT}/include"]
    run(compiler, *flags, *words, "-o", name)
    return name


def c_library(name, text):
    Path("source.c").write_text(text)
    return compile_library("cc", name, "source.c")


def save(graph, path="model.onnx", domain="test"):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20, "{domain}": 1]>' + graph), path)
    return path


@pytest.fixture
def repeating(ingot):
    np.save("x.npy", np.array([1, -2], np.float32))
    return save("g (float[n] x) => (float[m] y) { [thrice] y = test.Repeat <times = 3> (x) }")


def test_a_plugin_in_c_serves_every_command(ingot, repeating):
    plugin = ("--plugin", compile_library("cc", "librepeat.so", "-std=c99", REPEAT))
    assert "test.Repeat" in ingot.refusal("build", repeating, "-o", "a.ingot")
    ingot("build", repeating, "-o", "a.ingot", *plugin, *QUICK)
    ingot("run", "a.ingot", "-i", "x.npy", "-o", "out", *plugin)
    assert np.load("out/output_0.npy").tolist() == [1, -2] * 3
    assert "plugin/cpu" in ingot("bench", "a.ingot", "--duration", 0.01, "--profile", *plugin).stdout
    assert '"test.Repeat" (version 1) has a CPU function' in ingot("doctor", *plugin).stdout


def test_exec_takes_plugins_by_trtexecs_flags(ingot, repeating):
    library = compile_library("cc", "librepeat.so", REPEAT)
    np.load("x.npy").tofile("x.raw")
    ingot("exec", f"--onnx={repeating}", "--saveEngine=a.plan", "--skipInference", f"--staticPlugins={library}")
    flags = ["--shapes=x:2", "--loadInputs=x:x.raw", "--dumpOutput", "--dumpLayerInfo", "--duration=0", "--warmUp=0"]
    assert "] 1 -2 1 -2 1 -2\n" in ingot("exec", "--loadEngine=a.plan", f"--plugins={library}", *flags).stdout


def test_an_engine_names_its_plugin_and_never_loads_it(ingot, repeating):
    Path("mark.c").write_text(
        '#include <stdio.h>\n__attribute__((constructor)) static void mark(void) { fclose(fopen("loaded", "w")); }\n'
    )
    library = compile_library("cc", "librepeat.so", REPEAT, "mark.c")
    ingot("build", repeating, "-o", "a.ingot", "--plugin", library, *QUICK)
    Path("loaded").unlink()
    assert 'needs plugin "test.Repeat" (version 1)' in ingot.refusal("run", "a.ingot", "-i", "x.npy")
    assert b"librepeat" not in Path("a.ingot").read_bytes()


def test_the_guides_class_works_when_clang_builds_it_with_another_string_abi(ingot):
    Path("guide.cpp").write_text(re.search(r"```cpp\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)[1])
    library = compile_library("clang++-19", "libguide.so", "-std=c++17", "-D_GLIBCXX_USE_CXX11_ABI=0", "guide.cpp")
    np.save("x.npy", np.array([1, -2], np.float32))
    graph = "g (float[2] x) => (float[2] y) { y = example.Scale <%s = 3.0> (x) }"
    ingot("run", save(graph % "factor", domain="example"), "-i", "x.npy", "-o", "out", "--plugin", library, *QUICK)
    assert np.load("out/output_0.npy").tolist() == [3, -6]
    misspelt = save(graph % "facter", domain="example")
    assert '"facter" is not one of' in ingot.refusal("run", misspelt, "-i", "x.npy", "--plugin", library)


def test_a_tensorrt_library_is_refused_unrun_with_the_way_to_the_guide(ingot, dense):
    library = c_library(
        "libtrt.so",
        """#include <stdio.h>
        void* getPluginRegistry(void);
        __attribute__((constructor)) static void start(void) { fclose(fopen("loaded", "w")); getPluginRegistry(); }
        """,
    )
    section = "Porting a TensorRT plugin"
    assert f'"{section}" in docs/plugins.md' in ingot.refusal("build", dense, "-o", "a.ingot", "--plugin", library)
    assert f"## {section}\n" in (ROOT / "docs/plugins.md").read_text()


def test_what_is_no_plugin_library_is_refused_by_name(ingot, dense):
    entry = "const void* ingot_plugin(int index) { static int version = 99; return index ? 0 : &version; }\n"
    crash = "#include <stdlib.h>\n__attribute__((constructor)) static void start(void) { abort(); }\n"
    whole = Path(compile_library("cc", "librepeat.so", REPEAT)).read_bytes()
    Path("cut.so").write_bytes(whole[: len(whole) // 3])
    Path("empty.so").write_bytes(b"")
    for path, words in {
        c_library("plain.so", "int answer(void) { return 42; }\n"): "does not define ingot_plugin",
        c_library("future.so", entry): "version 99 of the interface",
        c_library("crash.so", crash + entry): "crashed with SIGABRT in the worker, while being loaded",
        c_library("needy.so", "int absent(void); int ingot_plugin(void) { return absent(); }\n"): "absent",
        "cut.so": "",
        "empty.so": "neither a shared library nor an ONNX file",
        "missing.so": "No such file",
        dense: "with no functions",
    }.items():
        message = ingot.refusal("build", dense, "-o", "a.ingot", "--plugin", path)
        assert path in message and words in message


def test_a_function_from_a_file_fuses_and_stays_in_the_engine(ingot):
    save(
        """g (float[1] x) => (float[1] y) { y = Identity(x) }
        <domain: "test", opset_import: ["": 20]>
        Leaky <slope> (x) => (y) { s = Constant <value_float: float = @slope> ()  z = Mul(x, s)  y = Max(x, z) }""",
        "leaky.onnx",
    )
    model = save(
        """g (float[1, 2] x) => (float[1, 2] y) <float[2, 2] w = {1, 0, 0, 2}> {
            sums = MatMul(x, w)  y = test.Leaky <slope = 0.25> (sums)
        }"""
    )
    ingot("build", model, "-o", "a.ingot", "--plugin", "leaky.onnx", *QUICK)
    np.save("x.npy", np.array([[1, -2]], np.float32))
    ingot("run", "a.ingot", "-i", "x.npy", "-o", "out")
    assert np.load("out/output_0.npy").tolist() == [[1, -1]]
    assert json.loads(ingot("bench", "a.ingot", "--duration", 0.01, "--json").stdout)["kernels"] == 1
