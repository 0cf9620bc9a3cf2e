"""A folder includes only folders above it in the pipeline, and only their owners see heavy libraries.

The Python package has no import cycle, and no folder is too large to take in.
"""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIPELINE = (
    "base options expr network graph plugin reference import passes precision "
    "kernel plan lower runtime tune compile engine_file engine generate calibrate inspect verify api c_api cli_support"
).split()
# Below the pipeline, with what else each may include. Each sees all of the pipeline.
FRONT_ENDS = {
    "compat/include": {"nvinfer_detail", ".."},
    "compat/core": set(),
    "compat/nvinfer": {"compat/core"},
    "compat/trtexec": {"compat/core", "backends/cuda"},  # It times copies with the CUDA driver.
    "compat/python": {"python", "compat/core"},  # It binds the public headers of compat/nvinfer.
    "cli": {"compat/trtexec", "compat/core"},
    "python": set(),
    "integrations/common": set(),
    "integrations/triton": {"integrations/common"},
    "integrations/onnxruntime": {"integrations/common"},
}
MOST_FILES_IN_A_FOLDER = 32
BACK_END_SEES = {"base", "expr", "graph", "reference", "kernel", "plan"}
LIBRARY_OWNERS = {
    r"hwy/": "backends/cpu",
    r"cuda\.h|nvrtc|cudnn|cublas": "backends/cuda",
    r"protozero/": "network",
    r"zlib\.h": "calibrate",
    r"flatbuffers/": "engine_file",
}


def folder_of(path):
    parts = Path(path).parts
    return "/".join(parts[:2]) if parts[0] in ("backends", "compat", "integrations") else parts[0]


def may_include(folder, delimiter, header):
    if delimiter == "<":
        return all(folder == owner for pattern, owner in LIBRARY_OWNERS.items() if re.match(pattern, header))
    if "/" not in header:  # Generated, or a neighbour.
        return True
    included = folder_of(header)
    if folder in FRONT_ENDS:
        return included in (folder, *FRONT_ENDS[folder], *PIPELINE)
    if folder.startswith("backends/"):
        return included == folder or included in BACK_END_SEES or included == "hwy"
    return included in PIPELINE[: PIPELINE.index(folder) + 1]


def includes_of(file):
    return re.findall(r'^#include ([<"])([^>"]+)', file.read_text(), re.MULTILINE)


def files_under(top):
    files = [file for file in (ROOT / top).rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    assert files
    return files


@pytest.mark.parametrize("top", ["src", "cli", "compat", "python", "integrations"])
def test_folders_include_only_folders_above_them(top):
    sources = [file for file in files_under(top) if file.suffix in (".cpp", ".h", ".cuh")]
    assert sources
    assert [
        f"{file.relative_to(ROOT)} includes {header}"
        for file in sources
        for delimiter, header in includes_of(file)
        if not may_include(folder_of(file.relative_to(ROOT / "src" if top == "src" else ROOT)), delimiter, header)
    ] == []


@pytest.mark.parametrize("top", ["src", "cli", "compat", "python", "integrations"])
def test_no_folder_holds_too_many_files(top):
    counts = Counter(str(file.parent.relative_to(ROOT)) for file in files_under(top))
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES_IN_A_FOLDER} == {}


def test_the_rule_catches_includes_that_point_the_wrong_way():
    assert not may_include("graph", '"', "compile/optimize.h")
    assert not may_include("runtime", '"', "backends/cpu/module.h")
    assert not may_include("backends/cpu", '"', "backends/cuda/tactics.h")
    assert not may_include("api", "<", "cuda.h")
    assert not may_include("compat/trtexec", '"', "cli/commands.h")
    assert not may_include("compat/core", '"', "compat/nvinfer/log.h")
    assert not may_include("cli_support", '"', "compat/core/conventions.h")


def test_public_headers_include_only_each_other_and_the_standard_library():
    for file in (ROOT / "include/ingot").iterdir():
        for _, header in includes_of(file):
            assert re.fullmatch(r"ingot/\w+\.h|\w+|std(def|int)\.h", header), f"{file.name} includes {header}"


def imports_of(path, source, modules):
    """Every import counts: those inside functions, and those for type checking."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = Path(path).parts[: -node.level] if node.level else ()
            base = ".".join(filter(None, (*package, node.module)))
            yield from (name if (name := f"{base}.{alias.name}") in modules else base for alias in node.names)


def import_cycle(sources):
    """Of the modules whose texts are given by path; empty if there is none."""
    names = {path: ".".join(Path(path).with_suffix("").parts).removesuffix(".__init__") for path in sources}
    modules = {*names.values(), "ingot._core"}  # The extension has no source in Python.
    graph = {names[path]: set(imports_of(path, source, modules)) for path, source in sources.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_the_python_package_has_no_import_cycle():
    files = [file for file in files_under("python/ingot") if file.suffix == ".py"]
    assert import_cycle({file.relative_to(ROOT / "python"): file.read_text() for file in files}) == []


@pytest.mark.parametrize(
    "way_back",
    [
        "import p.a",
        "from p import a",
        "def lazy():\n    from .. import a",
        "if TYPE_CHECKING:\n    from ..a import Name",
    ],
)
def test_a_cycle_is_caught_however_it_is_written(way_back):
    sources = {"p/a.py": "from p import q", "p/q/__init__.py": "from .b import name", "p/q/b.py": way_back}
    assert set(import_cycle(sources)) == {"p.a", "p.q", "p.q.b"}
