"""Inputs for the files of optimum_files.py, and ONNX Runtime's sessions for them."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

VOCABULARY = 100
SOURCE_TOKENS = 50
DECODERS = "decoder_model.onnx", "decoder_with_past_model.onnx"

Feeds = dict[str, np.ndarray]


def session(file: Path, level: str = "ORT_DISABLE_ALL", save_as: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.optimized_model_filepath = str(save_as or "")
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def feeds_for(file: Path, batch: int, tokens: int, past: int) -> Feeds:
    """Seeded inputs for `tokens` new tokens after `past` cached ones. The last sequence is padded."""
    feeds: Feeds = {}
    is_seq2seq_decoder = file.name.startswith("decoder")
    for value in onnx.load(file).graph.input:
        name, tensor = value.name, value.type.tensor_type
        rng = np.random.default_rng(list(name.encode()))
        length = tokens
        if "mask" in name and not is_seq2seq_decoder:
            length = past + tokens
        elif name.startswith("past"):
            length = SOURCE_TOKENS if "encoder" in name and past else past
        elif name.startswith("encoder"):
            length = SOURCE_TOKENS
        shape = [dim.dim_value or (batch if axis == 0 else length) for axis, dim in enumerate(tensor.shape.dim)]
        if name == "use_cache_branch":
            x = np.array([past > 0])
        elif name == "position_ids":
            x = np.tile(np.arange(past, past + tokens), (batch, 1))
        elif "mask" in name:
            x = np.ones(shape)
            x[1:, -2:] = 0 if past == 0 or is_seq2seq_decoder else 1
        elif name.endswith("ids"):
            x = rng.integers(0, 2 if name == "token_type_ids" else VOCABULARY, shape)
        else:
            x = rng.standard_normal(shape)
        feeds[name] = x.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return feeds


def steps_of(file: Path) -> list[Feeds]:
    """Runs that the file must take. The last is the one to time."""
    names = [value.name for value in onnx.load(file).graph.input]
    if "sample" in names:
        return [feeds_for(file, 2, 8, 0), feeds_for(file, 1, 16, 0)]
    first = [] if file.name == DECODERS[1] else [feeds_for(file, 2, 7, 0), feeds_for(file, 1, 64, 0)]
    has_cache = any(name.startswith("past") for name in names)
    return first + ([feeds_for(file, 2, 1, 5), feeds_for(file, 1, 1, 64)] if has_cache else [])
