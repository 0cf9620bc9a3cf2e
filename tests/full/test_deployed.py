"""Decoders, speech models and detectors match ONNX Runtime on the CPU. INGOT names the command."""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from onnx import numpy_helper
from tokenizers import Tokenizer

from process import run

TOOLS = Path(__file__).parents[2] / "tools"
DETECTORS = ["mask_rcnn", "ssd"]
MODELS = ["distilgpt2", "whisper_tiny", "t5_small", "detr_resnet_50", "dinov2_small", "piper_voice", *DETECTORS]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    root = tmp_path_factory.mktemp("deployed")

    def export(name):
        if not (root / name).exists():
            run(sys.executable, TOOLS / "published.py", root, name)
        return root / name

    return export


@pytest.mark.parametrize("name", MODELS)
def test_outputs_are_onnx_runtimes(exported, name):
    case = exported(name)
    run(sys.executable, TOOLS / "check.py", os.environ["INGOT"], case)
    if name in DETECTORS:
        assert len(numpy_helper.to_array(onnx.load_tensor(str(case / "test_data_set_0" / "output_0.pb")))) >= 20


def greedy_tokens(infer, names, prompt, count):
    """Decodes one token at a time, starting from an empty cache."""
    tokens, cache = list(prompt), [np.zeros((1, 12, 0, 64), np.float32)] * (len(names) - 3)
    for _ in range(count):
        past = cache[0].shape[2]
        step = [np.array([tokens[past:]]), np.ones((1, len(tokens)), np.int64), np.arange(past, len(tokens))[None]]
        logits, *cache = infer(dict(zip(names, step + cache, strict=True)))
        tokens.append(int(logits[0, -1].argmax()))
    return tokens[len(prompt) :]


def test_distilgpt2_decodes_the_same_tokens_with_its_cache(exported, tmp_path):
    model, engine = exported("distilgpt2") / "model.onnx", tmp_path / "model.ingot"
    control = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    run(os.environ["INGOT"], "build", model, "-o", engine, "--device", "cpu")

    def run_engine(inputs):
        options = []
        for name, value in inputs.items():
            np.save(tmp_path / f"{name}.npy", value)
            options += ["--input", f"{name}={tmp_path / name}.npy"]
        run(os.environ["INGOT"], "run", engine, *options, "--output", tmp_path)
        return [np.load(tmp_path / f"output_{i}.npy") for i in range(len(control.get_outputs()))]

    names = [value.name for value in control.get_inputs()]
    tokenizer = Tokenizer.from_file(hf_hub_download("distilbert/distilgpt2", "tokenizer.json"))
    prompt = tokenizer.encode("The history of the city begins with").ids
    want = greedy_tokens(lambda inputs: control.run(None, inputs), names, prompt, 32)
    assert len(set(want)) > 5
    assert greedy_tokens(run_engine, names, prompt, 32) == want
