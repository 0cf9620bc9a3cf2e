"""Trained models, as they are published, give their own frameworks' answers. INGOT names the command."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import oracles
import pytest
import torch
from huggingface_hub import hf_hub_download
from sklearn.datasets import load_sample_images
from tokenizers import Tokenizer
from transformers import AutoImageProcessor, AutoTokenizer, ResNetForImageClassification, T5EncoderModel

import ingot
from accuracy import relative_error
from process import run

SENTENCES = [
    "A man is playing the guitar on a street corner.",
    "Someone performs music outdoors.",
    "The central bank left interest rates unchanged for the third month in a row, citing weak demand.",
    "Hello!",
]
INGOT = os.environ["INGOT"]


def build(model: Path, folder: Path, precision: str) -> Path:
    engine = folder / "model.ingot"
    run(INGOT, "build", model, "-o", engine, "--device", "cpu", "--precision", precision)
    return engine


def infer(engine: Path, inputs: dict[str, np.ndarray]) -> np.ndarray:
    """The engine's first output."""
    options = []
    for name, value in inputs.items():
        np.save(engine.parent / f"{name}.npy", value)
        options += ["--input", f"{name}={engine.parent / name}.npy"]
    run(INGOT, "run", engine, *options, "--output", engine.parent / "results")
    return np.load(engine.parent / "results" / "output_0.npy")


def embed(tokens: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The mean of each sentence's tokens, at unit length."""
    total = (tokens.astype(np.float64) * mask[..., None]).sum(axis=1)
    return total / np.linalg.norm(total, axis=1, keepdims=True)


@pytest.mark.parametrize(("precision", "min_cosine"), [("fp32", 0.9999), ("fp16", 0.999)])
def test_minilm_gives_onnx_runtimes_embeddings(tmp_path: Path, precision: str, min_cosine: float) -> None:
    repository = "Xenova/all-MiniLM-L6-v2"
    model = Path(hf_hub_download(repository, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    control = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    engine = build(model, tmp_path, precision)

    for sentences in (SENTENCES[-1:], SENTENCES):
        encoded = tokenizer.encode_batch(sentences)
        mask = np.array([sentence.attention_mask for sentence in encoded], np.int64)
        ids = np.array([sentence.ids for sentence in encoded], np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        got, want = embed(infer(engine, inputs), mask), embed(control.run(None, inputs)[0], mask)
        assert (got * want).sum(axis=1).min() >= min_cosine
    assert got[0] @ got[1] > got[0] @ got[2] + 0.1, "the two sentences about music lie closest"


@pytest.fixture(scope="module")
def resnet(tmp_path_factory: pytest.TempPathFactory) -> tuple[Path, np.ndarray, np.ndarray]:
    """An export, two photographs, and PyTorch's logits for them."""
    repository = "microsoft/resnet-50"
    model = ResNetForImageClassification.from_pretrained(repository).eval()
    pixels = AutoImageProcessor.from_pretrained(repository)(load_sample_images().images, return_tensors="pt")
    path = tmp_path_factory.mktemp("resnet") / "model.onnx"
    with torch.no_grad():
        logits = model(pixels.pixel_values).logits
        # Unfolded, so that the trained batch normalisations reach the compiler.
        torch.onnx.export(
            model, (pixels.pixel_values,), path, input_names=["pixels"], dynamo=False, do_constant_folding=False
        )
    assert any(node.op_type == "BatchNormalization" for node in onnx.load(path).graph.node)
    return path, pixels.pixel_values.numpy(), logits.numpy()


@pytest.mark.parametrize(("precision", "max_error"), [("fp32", 1e-4), ("fp16", 4e-3)])
def test_resnet_gives_pytorchs_logits(
    tmp_path: Path, resnet: tuple[Path, np.ndarray, np.ndarray], precision: str, max_error: float
) -> None:
    model, pixels, want = resnet
    got = infer(build(model, tmp_path, precision), {"pixels": pixels})
    assert relative_error(got, want) <= max_error
    assert got.argmax(axis=1).tolist() == want.argmax(axis=1).tolist()


def test_flan_t5_keeps_only_its_overflowing_layers_in_fp32(tmp_path: Path) -> None:
    repository = "google/flan-t5-small"
    model = T5EncoderModel.from_pretrained(repository).eval()
    ids = AutoTokenizer.from_pretrained(repository)(" ".join(SENTENCES), return_tensors="pt").input_ids
    amaxes = []
    for block in model.encoder.block:
        block.layer[-1].DenseReluDense.wo.register_forward_hook(lambda _, x, y: amaxes.append(y.detach().abs().max()))
    with torch.no_grad():
        want = model(ids).last_hidden_state.numpy()
        assert max(amaxes) > 65504
        torch.onnx.export(model, (ids,), tmp_path / "model.onnx", input_names=["ids"], dynamo=False)

    engine = build(tmp_path / "model.onnx", tmp_path, "fp16")
    assert relative_error(infer(engine, {"ids": ids.numpy()}), want) <= 5e-3
    steps = json.loads(run(INGOT, "inspect", engine, "--json").stdout)["steps"]
    in_fp32 = [step for step in steps if step["kind"] in ("matmul", "attention") and step["precision"] != "fp16"]
    assert all("DenseReluDense/wo" in str(step["nodes"]) for step in in_fp32)


def test_each_stage_of_quantised_kokoro_gives_onnx_runtimes_values() -> None:
    """The model amplifies the last bit, by rounding and by taking the phase of empty bins: ONNX Runtime's own waveform
    changes by half when the style does by 2e-7. So those nodes' results are given, and their inputs compared."""
    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"))
    graph = model.graph
    style = np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10
    feeds = {"input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]), "style": style, "speed": np.ones(1, np.float32)}
    cut = [node for node in graph.node if node.op_type in ("DynamicQuantizeLinear", "DynamicQuantizeLSTM", "STFT")]
    given = [name for node in cut for name in node.output if name]
    compared = [graph.output[0].name, *sorted({node.input[0] for node in cut} - {*feeds, *given})]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in compared[1:] + given)
    values = dict(zip(compared + given, oracles.run(model, [feeds])[0], strict=True))

    del graph.output[len(compared) :]
    for node in cut:
        graph.node.remove(node)
    for name in given:
        feeds[name] = values[name]
        element = onnx.helper.np_dtype_to_tensor_dtype(values[name].dtype)
        graph.input.append(onnx.helper.make_tensor_value_info(name, element, values[name].shape))
    results = ingot.build(model.SerializeToString(), time_limit=0).run(feeds)
    errors = {name: relative_error(results[name], values[name]) for name in compared}
    # The STFT reads the sine of a phase that is summed in float32 over all the samples.
    assert errors.pop(next(node.input[0] for node in cut if node.op_type == "STFT")) <= 2e-3
    assert max(errors.values()) <= 1e-5
