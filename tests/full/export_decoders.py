"""export_decoders.py NAME FOLDER exports a model with Optimum, and a seeded one with its greedy tokens."""

import sys

import numpy as np
import torch
import transformers as hf
from optimum.exporters.onnx import onnx_export_from_model

SMALL = dict(vocab_size=256, initializer_range=0.15, pad_token_id=0, bos_token_id=1, eos_token_id=2)
LLAMA = SMALL | dict(
    hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4, max_position_embeddings=256
)
WINDOWED = dict(sliding_window=8, layer_types=["sliding_attention", "full_attention"])
SEEDED = {
    "llama": hf.LlamaConfig(**LLAMA, num_key_value_heads=2, tie_word_embeddings=True),
    "qwen3": hf.Qwen3Config(**LLAMA, num_key_value_heads=2, head_dim=32),
    "gemma3": hf.Gemma3TextConfig(**LLAMA, **WINDOWED, num_key_value_heads=1, head_dim=32),
    "phi": hf.PhiConfig(**LLAMA),
    "gpt2": hf.GPT2Config(**SMALL, n_embd=64, n_layer=2, n_head=4, n_positions=256),
}
TASKS = {
    "whisper": (hf.AutoModelForSpeechSeq2Seq, "automatic-speech-recognition"),
    "t5": (hf.AutoModelForSeq2SeqLM, "text2text-generation"),
}

name, folder = sys.argv[1:]
if name in SEEDED:
    torch.manual_seed(1)
    model = hf.AutoModelForCausalLM.from_config(SEEDED[name]).eval()
    prompt = torch.randint(3, 256, (1, 13))
    tokens = model.generate(prompt, max_new_tokens=40, do_sample=False, eos_token_id=None)
    onnx_export_from_model(model, folder, task="text-generation-with-past", do_validation=False)
    np.savez(f"{folder}/expected.npz", prompt=prompt[0], tokens=tokens[0, 13:])
else:
    kind, task = TASKS.get(hf.AutoConfig.from_pretrained(name).model_type, (hf.AutoModelForCausalLM, "text-generation"))
    hf.AutoProcessor.from_pretrained(name).save_pretrained(folder)
    model = kind.from_pretrained(name, dtype=torch.float32).eval()
    onnx_export_from_model(model, folder, task=f"{task}-with-past", do_validation=False)
