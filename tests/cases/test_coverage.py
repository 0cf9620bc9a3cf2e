"""Nothing that ONNX Runtime defines is passed over: it is imported, or refused, or known to change no result."""

import re
from pathlib import Path

from onnxruntime.capi import _pybind_state as runtime

ROOT = Path(__file__).parents[2]
MANUAL, TABLES = (ROOT / "docs/operators.md").read_text().split("<!-- Generated from here on. -->")
IMPORTED = set(re.findall(r"^\| (\S+) \|", TABLES, re.MULTILINE))
LATEST_OPSET = 27

UNREAD_ATTRIBUTES = {
    "hints": "accuracy_level chunk_size consumed_inputs multi_class nodes_hitrates nodes_hitrates_as_tensor "
    "plugin_version softmax_precision",
    "told by the inputs and outputs": "hidden_size mask_index_type num_outputs output_sequence type",
    "only for what is refused": "default_string height_scale k_quant_type kv_cache_bit_width paddings pool_strings "
    "qk_output v_quant_type width_scale",
    "only for training": "ratio",
    "renamed by the reader": "sparse_value",
}
# The importer puts these names together from parts.
COMPOSED = r"trans(Batch)?[AB]|fc\d_expert_weight_bits|(keys|values|class|target|nodes_(true|false))_?\w+|\w+_as_tensor"


def full_name(domain, name):
    return f"{domain}.{name}" if domain else name


def test_each_cpu_kernel_is_imported_or_listed_as_not_supported():
    kernels = {(kernel.domain, kernel.op_name) for kernel in runtime.get_all_opkernel_def()}
    lacking = {(domain, name) for domain, name in kernels if full_name(domain, name) not in IMPORTED}
    section = MANUAL.split("## Not supported")[1].split("\n## ")[0]
    listed = set(re.findall(r"`([\w.]+)`", section))
    assert {
        name for domain, name in lacking if name not in listed and not (domain.endswith("nchwc") and domain in listed)
    } == set()


def test_the_importer_names_each_attribute_of_the_operators_that_it_takes():
    sources = "".join(file.read_text() for file in (ROOT / "src/import").rglob("*.cpp"))
    known = {*re.findall(r'"(\w+)"', sources), *" ".join(UNREAD_ATTRIBUTES.values()).split()}
    unknown = {
        (schema.name, name)
        for schema in runtime.get_all_operator_schema()
        if full_name(schema.domain, schema.name) in IMPORTED and schema.since_version <= LATEST_OPSET
        for name in schema.attributes
        if name not in known and not re.fullmatch(COMPOSED, name)
    }
    assert unknown == set()
