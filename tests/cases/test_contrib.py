"""ONNX Runtime's own operators give its results, and what Ingot lacks of them is refused by name."""

import make_contrib
import numpy as np
import pytest
from make_contrib import Case, Fed, i32
from random_inputs import normal
from test_cases import both_ways, faults

X, WEIGHTS, BIAS = Fed(normal(0, 2, 3, 8)), normal(1, 8, 24), normal(2, 24)
GROUPED = X, X, X, None, None, i32([2, 2]), i32(3)
ROTARY = X, np.array([0]), normal(3, 4, 2), normal(4, 4, 2)


@both_ways
@pytest.mark.parametrize("family", make_contrib.FAMILIES)
def test_results_are_onnx_runtimes(tmp_path, family, program):
    make_contrib.write_family(tmp_path, family)
    passed, failed = faults(program, tmp_path)
    assert failed == {}
    assert len(passed) == len(list(tmp_path.iterdir()))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("Attention", X, WEIGHTS, BIAS, num_heads=2, do_rotary=1), "`do_rotary` is not supported"),
        (Case("Attention", X, WEIGHTS, BIAS, num_heads=2, past_present_share_buffer=1), "share_buffer` is not"),
        (Case("Attention", X, WEIGHTS, BIAS, Fed(i32([0] * 8)), num_heads=2), "one or two entries a sequence"),
        (Case("Attention", X, WEIGHTS, BIAS, num_heads=2, qkv_hidden_sizes=[8, 8, 4]), "do not fit Q, K and V"),
        (Case("Attention", X, WEIGHTS, BIAS, num_heads=0), "cannot be split into 0 parts"),
        (Case("MoE", X, normal(5, 6, 2), normal(6, 2, 4, 8), None, normal(7, 2, 8, 4), k=3), "choose 3 of 2"),
        (Case("MoE", X, normal(5, 5, 2), normal(6, 2, 4, 8), None, normal(7, 2, 8, 4)), "the router does not fit"),
        (Case("WhisperBeamSearch", X), "without the search around it"),
        (Case("MultiHeadAttention", X, X, X, BIAS[:20], num_heads=2), "the bias is too short"),
        (Case("GroupQueryAttention", *GROUPED, num_heads=2, kv_num_heads=0), "do not divide"),
        (Case("GroupQueryAttention", *GROUPED, num_heads=2, kv_num_heads=2, sliding_window_cache=1), "window_cache`"),
        (Case("RotaryEmbedding", *ROTARY, is_packed_batching=1), "`is_packed_batching` is not supported"),
        (Case("FusedGemm", Fed(WEIGHTS), WEIGHTS.T, activation="Mish"), '"Mish" is not supported'),
        (Case("ReorderInput", X, domain="com.microsoft.nchwc"), "save it at ORT_ENABLE_EXTENDED"),
        (Case("BiasSoftmax", X, normal(5, 4, 8), axis=2, is_inner_broadcast=0), "do not divide"),
        (Case("FusedGemm", Fed(WEIGHTS), WEIGHTS.T, activation="LeakyRelu"), "lacks a parameter"),
        (Case("SkipLayerNormalization", X, X, BIAS), "does not fit the channels"),
    ],
)
def test_unsupported_and_invalid_nodes_are_refused_by_cause(tmp_path, case, cause):
    assert cause in case.refusal(tmp_path)
