"""Exported decoders give PyTorch's tokens. The exports are kept in the cache folder."""

import functools
import os
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
from huggingface_hub import snapshot_download

import ingot
from process import run

HERE, CACHE = Path(__file__).parent, Path(os.environ["XDG_CACHE_HOME"]) / "decoders"
SMOLLM2, WHISPER, T5 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai/whisper-tiny", "google-t5/t5-small"
QUESTION = "Write a long story about a lighthouse keeper."
# A LibriVox reading, from Debian's pocketsphinx-testdata.
SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox/sense_and_sensibility_01_austen_64kb-0870.wav")


def exported(name, by="optimum"):
    folder, exporters = CACHE / by / name, CACHE / "exporters"
    if folder.exists():
        return folder
    partial = CACHE / "partial" / by / name
    if by == "optimum":
        if not exporters.exists():
            run(
                sys.executable,
                "-m",
                "pip",
                "install",
                "--no-deps",
                "--target",
                exporters,
                "-r",
                HERE / "../../requirements/exporters.txt",
            )
        run(sys.executable, HERE / "export_decoders.py", name, partial, env=os.environ | {"PYTHONPATH": str(exporters)})
    else:
        source = snapshot_download(name, allow_patterns=["*.json", "*.txt", "model.safetensors"])
        run(
            sys.executable,
            "-m",
            "onnxruntime_genai.models.builder",
            "-i",
            source,
            "-o",
            partial,
            "-p",
            by,
            "-e",
            "cpu",
            "-c",
            CACHE / "builder",
        )
    folder.parent.mkdir(parents=True, exist_ok=True)
    return partial.rename(folder)


def generated(folder, *options):
    environment = os.environ | {"INGOT_PYTHON": sys.executable}
    done = run(os.environ["INGOT"], "generate", folder, "--time-limit", "0", *options, env=environment)
    assert "tokens/s" in done.stderr
    return done.stdout.strip()


@functools.cache
def smollm2_story():
    chat = [{"role": "user", "content": QUESTION}]
    prompt = hf.AutoTokenizer.from_pretrained(SMOLLM2).apply_chat_template(chat, add_generation_prompt=True)[
        "input_ids"
    ]
    model = hf.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    ids = torch.tensor([prompt])
    # Without a mask, the token that ends a turn would be taken for padding.
    tokens = model.generate(
        ids, attention_mask=torch.ones_like(ids), max_new_tokens=256, do_sample=False, eos_token_id=None
    )
    return prompt, tokens[0, len(prompt) :].tolist()


@pytest.mark.parametrize("name", ["llama", "qwen3", "gemma3", "phi", "gpt2"])
def test_seeded_models_give_pytorchs_tokens(name):
    prompt, tokens = (list(ids) for ids in np.load(exported(name) / "expected.npz").values())
    generator = ingot.Generator(exported(name), max_length=200, max_batch=3, prompt_chunk=32, time_limit=0)
    assert generator.updates_in_place
    skips = 0, 3, 25, 0
    results = generator.generate([prompt + tokens[:skip] for skip in skips], max_tokens=40)
    assert [result[: 40 - skip] for result, skip in zip(results, skips, strict=True)] == [
        tokens[skip:] for skip in skips
    ]


@pytest.mark.parametrize("by", ["optimum", "fp32"])
def test_smollm2_gives_pytorchs_256_tokens(by):
    prompt, tokens = smollm2_story()
    generator = ingot.Generator(exported(SMOLLM2, by), time_limit=0)
    assert generator.updates_in_place
    assert len(tokens) == 256
    assert generator.generate([prompt]) == [tokens]


def test_the_command_applies_the_chat_template():
    story = hf.AutoTokenizer.from_pretrained(SMOLLM2).decode(smollm2_story()[1][:20])
    assert generated(exported(SMOLLM2), "--prompt", QUESTION, "--max-tokens", "20") == story.strip()


def test_smollm2_answers_in_4_bits():
    assert "Paris" in generated(
        exported(SMOLLM2, "int4"), "--prompt", "What is the capital of France?", "--max-tokens", "20"
    )


def test_whisper_gives_pytorchs_transcript():
    with wave.open(str(SPEECH)) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768
    processor = hf.AutoProcessor.from_pretrained(WHISPER)
    features = processor(samples, sampling_rate=16000, return_tensors="pt").input_features
    tokens = hf.AutoModelForSpeechSeq2Seq.from_pretrained(WHISPER).generate(features, language="en")
    transcript = processor.decode(tokens[0], skip_special_tokens=True).strip()
    assert "leisure to consider" in transcript
    assert ingot.Generator(exported(WHISPER), time_limit=0).updates_in_place
    assert generated(exported(WHISPER), "--audio", SPEECH) == transcript


def test_t5_gives_pytorchs_translation():
    text, tokenizer = "translate English to German: The house is wonderful.", hf.AutoTokenizer.from_pretrained(T5)
    tokens = hf.AutoModelForSeq2SeqLM.from_pretrained(T5).generate(**tokenizer(text, return_tensors="pt"))
    assert ingot.Generator(exported(T5), time_limit=0).updates_in_place
    assert generated(exported(T5), "--prompt", text) == tokenizer.decode(tokens[0], skip_special_tokens=True)
