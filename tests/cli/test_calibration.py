import io
import os
import re
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from random_inputs import normal

from accuracy import relative_error

WIDTH = 32
INT8 = ("--precision", "int8", "--time-limit", 0)


def weights(layer):
    """The first layer has one huge output, which the second ignores: so the second is the one that suffers."""
    matrix = normal(layer, WIDTH, WIDTH) / WIDTH**0.5
    if layer == 1:
        matrix[:, 0] *= 800
    if layer == 2:
        matrix[0] = 0
    return matrix


def exact(x):
    return np.maximum(x @ weights(1), 0) @ weights(2) @ weights(3)


def save_layers(model, rows="batch"):
    path = model(
        f"""layers (float[{rows}, {WIDTH}] x) => (float[{rows}, {WIDTH}] y) {{
            [first] a = MatMul(x, w1)
            b = Relu(a)
            [second] c = MatMul(b, w2)
            [third] y = MatMul(c, w3)
        }}"""
    )
    proto = onnx.load(path)
    proto.graph.initializer.extend(numpy_helper.from_array(weights(layer), f"w{layer}") for layer in (1, 2, 3))
    onnx.save(proto, path)
    return path


@pytest.fixture
def layers(model):
    """A model, with eight samples in `samples`."""
    os.mkdir("samples")
    for index in range(8):
        np.save(f"samples/{index}.npy", normal(10 + index, 64, WIDTH))
    return save_layers(model)


def error_of(ingot, engine, *flags):
    x = normal(99, 64, WIDTH)
    np.save("x.npy", x)
    ingot("run", engine, "--input", "x.npy", "--output", "out", *flags)
    return relative_error(np.load("out/output_0.npy"), exact(x))


def ranges_from(ingot, model, samples, *flags):
    ingot("build", model, "-o", "a.ingot", *INT8, "--calibration", samples, "--save-calibration", "cache", *flags)
    header, *lines = Path("cache").read_text().splitlines()
    assert header.startswith("TRT-")
    pairs = (line.split(": ") for line in lines if not line.startswith(("bounds ", "means ")))
    return {name: 127 * struct.unpack(">f", bytes.fromhex(bits))[0] for name, bits in pairs}


def refusal(ingot, model, *flags):
    return ingot.refusal("build", model, "-o", "refused.ingot", *INT8, *flags)


def test_min_max_measures_what_each_layer_reads(ingot, layers):
    x = np.concatenate([np.load(file) for file in Path("samples").iterdir()])
    b = np.maximum(x @ weights(1), 0)
    want = {"x": abs(x).max(), "b": b.max(), "c": abs(b @ weights(2)).max()}
    assert ranges_from(ingot, layers, "samples") == pytest.approx(want, rel=1e-5)
    assert 0.1 < error_of(ingot, "a.ingot") < 0.6


def channels_in_cache(tensor):
    lines = Path("cache").read_text().splitlines()
    at = [line.partition(":")[0] for line in lines].index(tensor)
    return {kind: np.array(numbers, float) for kind, *numbers in map(str.split, lines[at + 1 : at + 3])}


def test_each_channel_gets_its_mean_and_a_bound_with_room_to_spare(ingot, layers):
    b = np.maximum(np.concatenate([np.load(file) for file in Path("samples").iterdir()]) @ weights(1), 0)
    ranges_from(ingot, layers, "samples")
    bounds = b.max(axis=0) ** 2 / b.mean(axis=0)
    assert channels_in_cache("b")["means"] == pytest.approx(b.mean(axis=0), rel=1e-3)
    assert channels_in_cache("b")["bounds"] == pytest.approx(bounds.clip(np.sort(bounds)[WIDTH // 2 - 1]), rel=1e-3)


def test_the_channels_of_a_convolution_are_its_second_axis(ingot, model):
    path = model(
        """image (float[batch, 2, 1, 3] x) => (float[batch, 1, 1, 3] y) <float[1, 2, 1, 1] w = {1, 1}> {
            y = Conv(x, w)
        }"""
    )
    np.save("sample.npy", np.tile(np.float32([[[1, 2, 3]], [[-8, 0, 2]]]), (16, 1, 1, 1)))
    ranges_from(ingot, path, "sample.npy")
    assert {kind: list(row) for kind, row in channels_in_cache("x").items()} == {"bounds": [3, 8], "means": [2, -2]}


def test_channels_are_equalised_unless_calibration_is_plain_or_has_few_rows(ingot, layers, each_device):
    ranges_from(ingot, layers, "samples")
    amplified = error_of(ingot, "a.ingot")
    ranges_from(ingot, layers, "samples", "--plain-calibration")
    assert "bounds" not in Path("cache").read_text()
    assert amplified < error_of(ingot, "a.ingot") / 3
    np.save("few.npy", normal(0, 15, WIDTH))
    ranges_from(ingot, layers, "few.npy")
    assert "bounds" not in Path("cache").read_text()


@pytest.fixture
def saturating(model):
    """A tanh follows the layer, so that the size of an outlier matters little."""
    x = normal(0, 4096, WIDTH)
    x[0, 0] = 300
    np.save("outlier.npy", x)
    graph = f"layer (float[batch, {WIDTH}] x) => (float[batch, {WIDTH}] y) {{ a = MatMul(x, w) y = Tanh(a) }}"
    return model(graph, constants={"w": weights(3)})


def test_percentile_and_entropy_ignore_an_outlier(ingot, saturating):
    def range_by(*flags):
        return ranges_from(ingot, saturating, "outlier.npy", *flags)["x"]

    assert range_by() == pytest.approx(300)
    assert range_by("--calibration-method", "99") == pytest.approx(2.576, rel=0.02)
    assert 3 < range_by("--calibration-method", "entropy") < 40


@pytest.mark.parametrize("method", ["99", "entropy"])
def test_no_range_is_clipped_where_the_outputs_depend_on_outliers(ingot, layers, method):
    x = normal(0, 512, WIDTH)
    x[::128, 1] = 300
    np.save("outliers.npy", x)
    assert ranges_from(ingot, layers, "outliers.npy", "--calibration-method", method)["x"] == pytest.approx(300)


def test_samples_may_be_npz_compressed_wider_or_without_their_batch_axis(ingot, layers):
    x = normal(0, WIDTH)
    savers = {
        "named.npz": lambda file: np.savez(file, x=x[None], label=np.array(3)),
        "packed.NPZ": lambda file: np.savez_compressed(file, x[None]),
        "wide.npy": lambda file: np.save(file, x.astype(">f8")),
    }
    for name, save in savers.items():
        with open(name, "wb") as file:
            save(file)
        assert ranges_from(ingot, layers, name)["x"] == pytest.approx(abs(x).max())


def test_a_sample_may_hold_several_batches_of_a_fixed_size(ingot, model, layers):
    want = ranges_from(ingot, layers, "samples")
    assert ranges_from(ingot, save_layers(model, rows=16), "samples") == pytest.approx(want, rel=1e-5)


def test_samples_need_not_have_the_engines_shape(ingot, layers):
    assert ranges_from(ingot, layers, "samples", "--shape", f"x=1x{WIDTH}") == ranges_from(ingot, layers, "samples")


@pytest.mark.parametrize(
    "resaved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", " \r\n\r\n").encode(),
        lambda text: (text + "(Unnamed Layer* 4) [Shuffle]_output: 3c010a14").encode(),
    ],
)
def test_a_cache_gives_the_same_engine_however_it_was_saved(ingot, layers, resaved):
    ranges_from(ingot, layers, "samples")
    Path("resaved").write_bytes(resaved(Path("cache").read_text()))
    ingot("build", layers, "-o", "b.ingot", *INT8, "--calibration", "resaved")
    assert error_of(ingot, "b.ingot") == error_of(ingot, "a.ingot")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("x: 3c010a14\n", "line 1"),
        ("TRT-8601-EntropyCalibration2\nx: 3c010a14\nb: 3c01", "line 3"),
        ("TRT-8601-EntropyCalibration2\nx: 7fc00000\n", "NaN"),
        ("TRT-8601-EntropyCalibration2\nbounds 1 2\n", "line 2"),
        ("TRT-8601-EntropyCalibration2\nx: 3c010a14\nbounds 1 -2\nmeans 0 0", "for each channel"),
        ("TRT-8601-EntropyCalibration2\nx: 3c010a14\nbounds 1 2\nmeans 0 3e38", 'beyond its bound for "x"'),
        ("TRT-8601-EntropyCalibration2\nx: 3c010a14\nbounds 1 2\nmeans 0 nan", "line 4"),
        ("TRT-8601-EntropyCalibration2\nx: 3c010a14\nbounds 1 2\nmeans 0", '2 bounds but 1 means for "x"'),
        ("TRT-8601-EntropyCalibration2\nx: 3c010a14\n/conv1/Conv_output_0: 3c010a14\n", "for another model"),
        ("TRT-8601-EntropyCalibration2\ny: 3c010a14\n", "no range for any layer"),
    ],
)
def test_a_bad_cache_is_refused(ingot, layers, text, words):
    Path("cache").write_text(text)
    message = refusal(ingot, layers, "--calibration", "cache")
    assert words in message and '"cache"' in message


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def npz(**arrays):
    np.savez_compressed(file := io.BytesIO(), **arrays)
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (npy(normal(0, 2, 5)), "its shape is 2x5, but the model takes [batch, 32]"),
        (npy(np.full((1, WIDTH), np.nan, np.float32)), "is NaN"),
        (npy(np.full((1, WIDTH), np.inf, np.float32)), "infinite"),
        (npy(np.zeros((1, WIDTH), np.uint8)), "it must be float32, but uint8 was given"),
        (npz(image=normal(0, 1, WIDTH), label=np.array(1)), 'nothing for input "x"'),
        (npz(x=normal(0, 1, WIDTH))[:-30], "cut short"),
        (npz(x=normal(0, 1, WIDTH)).replace(b"x.npy", b"x.np", 1), "the .npz file"),
        (b"1,2,3", "neither .npy nor .npz"),
    ],
    ids=range(8),
)
def test_a_bad_sample_is_refused_by_name(ingot, layers, content, words):
    Path("samples/5.npy").write_bytes(content)
    message = refusal(ingot, layers, "--calibration", "samples")
    assert words in message and "samples/5.npy" in message


def test_missing_or_pointless_calibration_is_refused(ingot, layers):
    os.mkdir("empty")
    assert "--calibration" in refusal(ingot, layers)
    assert "holds no .npy or .npz samples" in refusal(ingot, layers, "--calibration", "empty")
    assert "No such file" in refusal(ingot, layers, "--calibration", "nowhere")
    assert "does nothing in bf16" in refusal(ingot, layers, "--calibration", "samples", "--precision", "bf16")
    assert "do nothing in tf32" in refusal(ingot, layers, "--max-error", 0.1, "--precision", "tf32")
    assert 'named "fourth"' in refusal(ingot, layers, "--calibration", "samples", "--float-layer", "fourth")
    assert "at least two samples" in refusal(ingot, layers, "--calibration", "samples/0.npy", "--max-error", 0.1)


def test_float_layers_are_not_quantised(ingot, layers):
    ingot("build", layers, "-o", "a.ingot", *INT8, "--calibration", "samples", "--float-layer", "*")
    assert error_of(ingot, "a.ingot") < 1e-5


def test_a_bound_on_the_error_keeps_the_sensitive_layer_and_no_other(ingot, layers):
    done = ingot("build", layers, "-o", "a.ingot", *INT8, "--calibration", "samples", "--max-error", "3%")
    assert "on 6 samples" in done.stderr and "on 2 held-out samples" in done.stderr
    assert re.findall(r'"(\w+)": alone', done.stderr) == ["second"]
    assert "the cost in time" in done.stderr
    assert 0.005 < error_of(ingot, "a.ingot") < 0.03


def test_an_engine_is_rebuilt_for_another_device_without_data(ingot, layers, each_device):
    ranges_from(ingot, layers, "samples", "--device", "cpu", "--float-layer", "second")
    done = ingot("build", layers, "-o", "b.ingot", *INT8, "--calibration", "cache", "--float-layer", "second")
    assert "2 of 3 convolutions and GEMMs run in 8 bits" in done.stderr
    shutil.rmtree("samples")
    os.remove("cache")
    assert error_of(ingot, "b.ingot", "--device", "cpu") == error_of(ingot, "a.ingot")


def test_a_bound_that_holds_keeps_no_layer(ingot, layers):
    done = ingot("build", layers, "-o", "a.ingot", *INT8, "--calibration", "samples", "--max-error", 0.9)
    assert "within 0.9" in done.stderr and "alone" not in done.stderr


def test_without_fp8_the_engine_says_so_and_computes_in_floats(ingot, layers):
    done = ingot("build", layers, "-o", "a.ingot", "--precision", "fp8", "--calibration", "samples", "--time-limit", 0)
    assert "warning: FP8 needs a GPU of sm_89" in done.stderr
    assert error_of(ingot, "a.ingot") < 1e-5


def test_a_bound_needs_the_device_to_have_fp8(ingot, layers):
    flags = ("--precision", "fp8", "--calibration", "samples", "--max-error", 0.01)
    assert "has no FP8" in ingot.refusal("build", layers, "-o", "a.ingot", *flags)


def test_the_bound_covers_the_type_of_the_outputs(ingot, layers):
    flags = (*INT8, "--calibration", "samples", "--max-error", 1e-5)
    ingot("build", layers, "-o", "a.ingot", *flags)
    ingot("build", layers, "-o", "b.ingot", *flags, "--io-type", "y=float16", status=1)


def test_a_mask_in_the_output_hides_no_error(ingot, layers):
    proto = onnx.load(layers)
    proto.graph.node[-1].output[0] = "scores"
    proto.graph.node.append(onnx.helper.make_node("Add", ["scores", "mask"], ["y"]))
    proto.graph.initializer.append(numpy_helper.from_array(np.float32(-1e9 * (np.arange(WIDTH) == 0)), "mask"))
    onnx.save(proto, layers)
    done = ingot("build", layers, "-o", "a.ingot", *INT8, "--calibration", "samples", "--max-error", "3%")
    assert '"second": alone' in done.stderr


def test_large_negative_outputs_count_in_full(ingot, layers):
    """One output is far below zero and suffers from the second layer. The others copy the input, and do not."""
    proto = onnx.load(layers)
    proto.graph.node[-1].output[0] = "scores"
    tail = """g () => () {
        size = Abs(scores)  below = Mul(size, factor)  far = Sub(below, offset)  near = Mul(x, offset)
        small = Abs(near)  y = Where(is_first, far, small)
    }"""
    proto.graph.node.extend(onnx.parser.parse_graph(tail).node)
    constants = {"factor": np.float32(-1e8), "offset": np.float32(2e4), "is_first": np.arange(WIDTH) == 0}
    proto.graph.initializer.extend(numpy_helper.from_array(np.array(value), name) for name, value in constants.items())
    onnx.save(proto, layers)
    done = ingot("build", layers, "-o", "a.ingot", *INT8, "--calibration", "samples", "--max-error", "3%")
    assert '"second": alone' in done.stderr


def test_a_kept_layers_name_is_no_pattern(ingot, layers):
    proto = onnx.load(layers)
    proto.graph.node[0].name, proto.graph.node[2].name = "layer0", "layer[0]"
    onnx.save(proto, layers)
    done = ingot("build", layers, "-o", "a.ingot", *INT8, "--calibration", "samples", "--max-error", "3%")
    assert "1 of 3 layers stay" in done.stderr and "2 of 3 convolutions and GEMMs run in 8 bits" in done.stderr


@pytest.mark.parametrize("rows", [0, 4])
def test_samples_that_are_empty_or_zero_are_refused(ingot, layers, rows):
    np.save("nothing.npy", np.zeros((rows, WIDTH), np.float32))
    assert "no range to measure" in refusal(ingot, layers, "--calibration", "nothing.npy")


def test_layers_of_one_name_do_not_share_a_range(ingot, layers):
    proto = onnx.load(layers)
    for node in proto.graph.node:
        node.name = "layer"
    onnx.save(proto, layers)
    ingot("build", layers, "-o", "a.ingot", *INT8, "--calibration", "samples")
    assert error_of(ingot, "a.ingot") < 1e-5


def test_the_cache_does_not_replace_the_model(ingot, layers):
    flags = (*INT8, "--calibration", "samples", "--save-calibration", layers)
    assert "would replace its own model" in ingot.refusal("build", layers, "-o", "a.ingot", *flags)
    onnx.load(layers)


def test_the_cache_replaces_no_sample_or_engine_and_needs_samples(ingot, layers):
    def saving(source, destination):
        return refusal(ingot, layers, "--calibration", source, "--save-calibration", destination)

    assert "would replace" in saving("samples/0.npy", "samples/0.npy")
    assert "would pass for a sample" in saving("samples", "samples/0.npy")
    assert "would replace the saved calibration" in saving("samples", "refused.ingot")
    ranges_from(ingot, layers, "samples")
    assert "nothing to save" in saving("cache", "copy")


def test_memory_does_not_grow_with_the_samples(ingot, layers):
    np.save("large.npy", normal(0, 8192, WIDTH))  # 1 MiB

    def peak_mib(count):
        os.mkdir(folder := f"samples_{count}")
        for index in range(count):
            os.symlink("../large.npy", f"{folder}/{index}.npy")
        words = ["build", layers, "-o", "a.ingot", *INT8, "--calibration", folder, "--calibration-method", "entropy"]
        # The sanitizer would hold on to what is freed.
        environment = os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=1"}
        with subprocess.Popen([ingot.path, *map(str, words)], stderr=subprocess.DEVNULL, env=environment) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        return usage.ru_maxrss / 1024

    assert peak_mib(200) < peak_mib(4) + 30
