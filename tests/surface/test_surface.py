"""Whatever is pinned must stay. An addition passes, and `make pins` pins it."""

import os
from pathlib import Path

import pytest
from declarations import declarations

from surface import HERE, ROOT, SURFACES, flags_in


@pytest.mark.parametrize("name", SURFACES)
def test_nothing_pinned_has_gone_or_changed(name):
    pinned = (HERE / f"{name}.txt").read_text().splitlines()
    present = set(SURFACES[name](Path(os.environ["INGOT"]).resolve()))
    assert len(pinned) > 20
    assert [line for line in pinned if line not in present] == []


def breaks(header, before, after):
    source = (ROOT / header).read_text()
    assert before in source
    return not set(declarations(source)) <= set(declarations(source.replace(before, after, 1)))


@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        ("include/ingot/options.h", "fp32, tf32", "tf32, fp32"),
        ("include/ingot/options.h", "Precision::fp32;", "Precision::fp16;"),
        ("include/ingot/options.h", "struct LoadOptions {", "struct LoadOptions { int first;"),
        ("include/ingot/engine.h", "Device device()", "int device()"),
        ("include/ingot/engine.h", "options = {}) const", "options) const"),
        ("include/ingot/engine.h", " public:", " private:"),
        ("include/ingot/tensor.h", "void* raw_data()", "void* bytes()"),
        ("include/ingot/plugin_abi.h", "void* self;", "int self;"),
        (
            "compat/include/NvInferRuntime.h",
            "  virtual bool enqueueV3",
            "virtual void first() = 0; virtual bool enqueueV3",
        ),
    ],
)
def test_a_break_in_a_header_is_caught(header, before, after):
    assert breaks(header, before, after)


@pytest.mark.parametrize(
    ("header", "before", "after"),
    [
        ("include/ingot/options.h", "info, warning", "info, warning, error"),
        ("include/ingot/options.h", "int64_t total = 0;", "int64_t total = 0; int last = 0;"),
        ("include/ingot/engine.h", " public:", " public: void added() const;"),
        ("include/ingot/engine.h", "std::shared_ptr<State> state_;", "std::shared_ptr<State> renamed_;"),
        ("include/ingot/tensor.h", "return elements_.get();", "return nullptr;"),
    ],
)
def test_an_addition_or_a_private_change_is_not(header, before, after):
    assert not breaks(header, before, after)


def test_flags_are_read_from_each_form_of_help():
    text = (
        "  -o,--output ENGINE REQUIRED  Its --path\n  --json Excludes: --step  Print\n  --vc, --plugins=LIB   A library"
    )
    assert list(flags_in(text)) == ["-o=", "--output=", "--json", "--vc=", "--plugins="]
