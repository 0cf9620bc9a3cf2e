"""Write model files that an engine must refuse, each the result of an ordinary accident.

Usage: python make_invalid.py OUT_DIR

Each case is a folder with a model.onnx and a case.json:

    about             what is wrong with the file
    message_mentions  lower-case alternatives; a helpful error contains at least one

No alternative occurs in its folder's name, so an error cannot pass merely by
repeating the path. OUT_DIR also gets one loose file, which a case points at.
"""

import hashlib
import io
import json
import pickle
import sys
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WEIGHT = (np.arange(16 * 8, dtype="<f4") / 128).reshape(16, 8)


@dataclass
class Case:
    about: str
    message_mentions: list[str]
    content: bytes
    side_files: dict[str, bytes] = field(default_factory=dict)  # relative to the case


def make_model(graph):
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def from_text(text):
    return make_model(onnx.parser.parse_graph(text))


def dense_layer(weight=WEIGHT):
    """A model that is valid with the default weight; most cases damage it in one way."""
    model = from_text(
        """
        dense (float[2, 16] x) => (float[2, 8] y) {
            [projection] hidden = MatMul(x, fc_kernel)
            [activation] y = Relu(hidden)
        }
        """
    )
    model.graph.initializer.append(numpy_helper.from_array(weight, "fc_kernel"))
    return model


def dense_layer_stored_in(location):
    model = dense_layer()
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in [("location", location), ("offset", 0), ("length", WEIGHT.nbytes)]:
        tensor.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def zero_length_file():
    return Case(
        "The file was created but nothing was written to it.",
        ["empty", "0 bytes", "zero bytes"],
        b"",
    )


def interrupted_download():
    whole = dense_layer().SerializeToString()
    return Case(
        "The file stops in the middle of a weight tensor.",
        ["truncated", "incomplete", "corrupt", "unexpected end", "cut short"],
        whole[: len(whole) * 3 // 5],
    )


def unfetched_large_file():
    whole = dense_layer().SerializeToString()
    pointer = (
        "version https://git-lfs.github.com/spec/v1\n"
        f"oid sha256:{hashlib.sha256(whole).hexdigest()}\n"
        f"size {len(whole)}\n"
    )
    return Case(
        "The file is the Git LFS pointer left by a clone that did not fetch large files.",
        ["lfs"],
        pointer.encode(),
    )


def saved_error_response():
    page = (
        "<!DOCTYPE html>\n<html>\n<head><title>404 Not Found</title></head>\n"
        "<body><h1>Not Found</h1><p>There is no such file here.</p></body>\n</html>\n"
    )
    return Case(
        "A failed download saved the server's HTML error page under the model's name.",
        ["html", "web page"],
        page.encode(),
    )


def renamed_training_file():
    members = {
        "archive/data.pkl": pickle.dumps({"epoch": 3}, protocol=2),
        "archive/byteorder": b"little",
        "archive/data/0": WEIGHT.tobytes(),
        "archive/version": b"3\n",
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name, date_time=(1980, 1, 1, 0, 0, 0))
            entry.create_system = 0
            archive.writestr(entry, content)
    return Case(
        "A zip archive laid out like a PyTorch checkpoint was renamed, not exported.",
        ["pytorch", "zip", "checkpoint"],
        buffer.getvalue(),
    )


def weights_left_behind():
    return Case(
        "The model was copied without the external data file that holds its weights.",
        ["dense_weights.bin"],
        dense_layer_stored_in("dense_weights.bin"),
    )


def weights_partly_copied():
    return Case(
        "The external data file is shorter than the length the model declares.",
        ["dense_weights.bin", "truncated", "shorter", "too short", "out of bounds"],
        dense_layer_stored_in("dense_weights.bin"),
        {"dense_weights.bin": WEIGHT.tobytes()[:200]},
    )


def weights_one_level_up():
    return Case(
        "The external data path leaves the model's folder; the file it names exists "
        "and is intact, but the format forbids such paths.",
        ["outside", "escape", "leaves", "parent directory", "../shared_weights.bin"],
        dense_layer_stored_in("../shared_weights.bin"),
        {"../shared_weights.bin": WEIGHT.tobytes()},
    )


def nodes_feed_each_other():
    model = from_text(
        """
        rewired (float[2, 8] x) => (float[2, 8] y) {
            [merge] total = Add(x, feedback)
            [activation] feedback = Relu(total)
            [head] y = Neg(feedback)
        }
        """
    )
    return Case(
        "A graph edit left two nodes each waiting for the other's output.",
        ["cycle", "cyclic", "circular", "topological"],
        model.SerializeToString(),
    )


def dangling_input_name():
    model = dense_layer()
    model.graph.node[1].input[0] = "hidden_renamed"
    return Case(
        "A node reads a name that no input, initializer or node provides.",
        ["hidden_renamed"],
        model.SerializeToString(),
    )


def unknown_custom_op():
    model = dense_layer()
    model.graph.node[1].op_type = "FancyActivation"
    model.graph.node[1].domain = "com.example"
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    return Case(
        "A node uses an operator from a private domain with no definition supplied.",
        ["fancyactivation"],
        model.SerializeToString(),
    )


def from_the_future():
    model = dense_layer()
    model.opset_import[0].version = 99
    return Case(
        "The model imports version 99 of the standard operator set.",
        ["opset", "operator set"],
        model.SerializeToString(),
    )


def dims_disagree_with_bytes():
    model = dense_layer()
    model.graph.initializer[0].raw_data = WEIGHT.astype("<f2").tobytes()
    return Case(
        "A float32 initializer was overwritten with float16 bytes, half what its dims need.",
        ["fc_kernel"],
        model.SerializeToString(),
    )


def inner_sizes_differ():
    return Case(
        "A MatMul multiplies a 2x16 input by a 12x8 weight.",
        ["matmul", "projection"],
        dense_layer(WEIGHT[:12]).SerializeToString(),
    )


def petabyte_constant():
    model = from_text(
        """
        huge (float[1] x) => (float[100000, 100000, 100000] y)
            <int64[3] extent = {100000, 100000, 100000}> {
            [fill] ones = ConstantOfShape <value = float[1] {1}> (extent)
            [offset] y = Add(ones, x)
        }
        """
    )
    return Case(
        "A well-formed ConstantOfShape asks for 10^15 elements, which no machine can hold.",
        ["constantofshape", "too large", "too big", "memory", "exceeds", "allocat"],
        model.SerializeToString(),
    )


def with_child(message, field_name, child):
    """Serialize a message with an already serialized child added to one of its fields.

    Protobuf libraries cap how deep messages may nest, so the levels are joined as bytes.
    """
    number = message.DESCRIPTOR.fields_by_name[field_name].number
    header = bytearray([number << 3 | 2])
    length = len(child)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    header.append(length)
    return message.SerializeToString() + bytes(header) + child


def chain_of_ifs(depth):
    def vector(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [2])

    def leaf(op_type, name):
        node = helper.make_node(op_type, ["x"], [name])
        return helper.make_graph([node], name, [], [vector(name)])

    inputs = [vector("x"), helper.make_tensor_value_info("flag", TensorProto.BOOL, [])]
    graph = leaf("Relu", "core").SerializeToString()
    for level in reversed(range(depth)):
        name = f"y{level}"
        branch = onnx.AttributeProto(name="then_branch", type=onnx.AttributeProto.GRAPH)
        node = helper.make_node("If", ["flag"], [name], else_branch=leaf("Neg", f"n{level}"))
        node_bytes = with_child(node, "attribute", with_child(branch, "g", graph))
        shell = helper.make_graph([], name, [] if level else inputs, [vector(name)])
        graph = with_child(shell, "node", node_bytes)
    model = onnx.ModelProto(ir_version=8, opset_import=[helper.make_opsetid("", 17)])
    return with_child(model, "graph", graph)


def two_hundred_ifs():
    return Case(
        "A generated chain of conditions nests If subgraphs 200 deep, beyond what protobuf readers accept.",
        ["nested", "nesting", "too deep", "depth", "recursion"],
        chain_of_ifs(200),
    )


CASES = [
    zero_length_file,
    interrupted_download,
    unfetched_large_file,
    saved_error_response,
    renamed_training_file,
    weights_left_behind,
    weights_partly_copied,
    weights_one_level_up,
    nodes_feed_each_other,
    dangling_input_name,
    unknown_custom_op,
    from_the_future,
    dims_disagree_with_bytes,
    inner_sizes_differ,
    petabyte_constant,
    two_hundred_ifs,
]


def write_case(folder, case):
    for word in case.message_mentions:
        if word != word.lower() or word in f"{folder.name}/model.onnx":
            raise ValueError(f"{folder.name}: {word!r} cannot serve as a message check")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(case.content)
    for name, content in case.side_files.items():
        (folder / name).write_bytes(content)
    settings = {"about": case.about, "message_mentions": case.message_mentions}
    (folder / "case.json").write_text(json.dumps(settings, indent=2) + "\n")
    print(f"{folder.name}: {len(case.content)} bytes")


def main():
    if len(sys.argv) != 2:
        sys.exit("usage: make_invalid.py OUT_DIR")
    # The starting points are sound, so each case has only the fault it describes.
    onnx.checker.check_model(dense_layer(), full_check=True)
    onnx.checker.check_model(chain_of_ifs(3), full_check=True)
    for make in CASES:
        write_case(Path(sys.argv[1]) / make.__name__, make())


if __name__ == "__main__":
    main()
