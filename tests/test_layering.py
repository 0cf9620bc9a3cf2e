"""A folder includes only folders above it in the pipeline, and only their owners see heavy libraries."""

import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PIPELINE = (
    "base expr network graph plugin reference import passes precision "
    "kernel plan lower runtime tune compile engine_file engine calibrate inspect verify api"
).split()
BACK_END_SEES = {"base", "expr", "graph", "reference", "kernel", "plan"}
LIBRARY_OWNERS = {
    r"(oneapi/)?dnnl|hwy/|omp\.h": "backends/cpu",
    r"cuda\.h|nvrtc|cudnn|cublas": "backends/cuda",
    r"protozero/": "network",
    r"zlib\.h": "calibrate",
    r"flatbuffers/": "engine_file",
}


def folder_of(path):
    parts = Path(path).parts
    return "/".join(parts[:2]) if parts[0] == "backends" else parts[0]


def may_include(folder, delimiter, header):
    if delimiter == "<":
        return all(folder == owner for pattern, owner in LIBRARY_OWNERS.items() if re.match(pattern, header))
    if "/" not in header:  # generated, or a kernel's neighbour
        return True
    included = folder_of(header)
    if folder.startswith("backends/"):
        return included == folder or included in BACK_END_SEES or included == "hwy"
    return included in PIPELINE[: PIPELINE.index(folder) + 1]


def includes_of(file):
    return re.findall(r'^#include ([<"])([^>"]+)', file.read_text(), re.MULTILINE)


def test_folders_include_only_folders_above_them():
    sources = [file for file in (ROOT / "src").rglob("*") if file.suffix in (".cpp", ".h", ".cuh")]
    assert sources
    assert [
        f"{file.relative_to(ROOT)} includes {header}"
        for file in sources
        for delimiter, header in includes_of(file)
        if not may_include(folder_of(file.relative_to(ROOT / "src")), delimiter, header)
    ] == []


def test_the_rule_catches_includes_that_point_the_wrong_way():
    assert not may_include("graph", '"', "compile/optimize.h")
    assert not may_include("runtime", '"', "backends/cpu/module.h")
    assert not may_include("backends/cpu", '"', "backends/cuda/tactics.h")
    assert not may_include("api", "<", "cuda.h")


def test_public_headers_include_only_each_other_and_the_standard_library():
    for file in (ROOT / "include/ingot").iterdir():
        for _, header in includes_of(file):
            assert re.fullmatch(r"ingot/\w+\.h|\w+|std(def|int)\.h", header), f"{file.name} includes {header}"
