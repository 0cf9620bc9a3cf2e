"""Whatever is pinned must stay. An addition passes, and `make pins` pins it once the user docs show it."""

import os
from pathlib import Path

import pytest
from declarations import declarations, declared_name
from documented import words_in_code

from surface import HERE, ROOT, SURFACES, flags_in, is_documented


@pytest.mark.parametrize("name", SURFACES)
def test_nothing_pinned_has_gone_or_changed(name):
    pinned = (HERE / f"{name}.txt").read_text().splitlines()
    present = set(SURFACES[name](Path(os.environ["INGOT"]).resolve()))
    assert len(pinned) > 20
    assert [line for line in pinned if line not in present] == []


@pytest.mark.parametrize("name", SURFACES)
def test_the_user_docs_show_all_that_is_pinned(name):
    assert [line for line in (HERE / f"{name}.txt").read_text().splitlines() if not is_documented(name, line)] == []


def test_only_names_in_code_count_as_shown():
    page = "Call `engine.run` to wait.\n```sh\ningot build --time-limit 0\n```"
    assert {"run", "--time-limit", "time_limit"} <= words_in_code(page)
    assert "wait" not in words_in_code(page)
    assert not is_documented("headers", "ingot::Engine:: void never_shown(int run)")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("#include <ingot/ingot.h>", "ingot"),
        ("ingot:: class INGOT_API Error:public std::runtime_error", "Error"),
        ("ingot::Calibration:: std::function<void(const std::string&)>write_cache={} [field 6]", "write_cache"),
        ("ingot::Engine:: INGOT_API static Engine load(const std::string&path)", "load"),
        ("ingot::Device:: friend bool operator==(Device a, Device b)", "Device"),
        ("ingot::Precision:: fp16 = 2", "fp16"),
    ],
)
def test_a_declaration_goes_by_its_name(line, name):
    assert declared_name(line) == name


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
