"""Operators that ONNX has withdrawn or respelled, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from make_variants import write_case
from test_cases import both_ways, faults

STATISTICS = """<float[3] gain = {1, -2, 3}, float[3] shift = {0, 1, 2}, float[3] mean = {1, 0, -1},
    float[3] variance = {0.5, 1, 2}>"""
NORMALIZE = "BatchNormalization <momentum = 0.75> (x, gain, shift, mean, variance)"
BOUNDS = "<int64[2] starts = {-4, 1}, int64[2] ends = {9223372036854775807, -1}, int64[2] axes = {3, 1}>"
GRAPHS = {
    "affine": "{ y = Affine <alpha = 2.0, beta = -1.0> (x) }",
    "crop_by_border": "{ y = Crop <border = [1, 0, 2, 3]> (x) }",
    "crop_to_size": "{ y = Crop <border = [2, 1, 0, 0], scale = [3, 2]> (x) }",
    "dynamic_slice": BOUNDS + "{ y = DynamicSlice(x, starts, ends, axes) }",
    "dynamic_slice_leading": BOUNDS + "{ y = DynamicSlice(x, starts, ends) }",
    "image_scaler": "{ y = ImageScaler <scale = 0.25, bias = [-1.0, 0.5, 2.0]> (x) }",
    "mvn": "{ y = MeanVarianceNormalization(x) }",
    "mvn_across_channels": "{ y = MeanVarianceNormalization <across_channels = 1> (x) }",
    "mvn_mean_only": "{ y = MeanVarianceNormalization <normalize_variance = 0> (x) }",
    "parametric_softplus": "{ y = ParametricSoftplus <alpha = 2.0, beta = 0.5> (x) }",
    "scale": "{ y = Scale <scale = 3.0> (x) }",
    "scaled_tanh": "{ y = ScaledTanh <alpha = 2.0, beta = 0.5> (x) }",
    "thresholded_relu": "{ y = ThresholdedRelu <alpha = 0.5> (x) }",
    "batch_norm_unread_outputs": f"{STATISTICS} {{ y, a, b, c, d = {NORMALIZE} }}",
    "batch_norm_statistics": f"{STATISTICS} {{ z, a, b, c, d = {NORMALIZE}  y = Concat <axis = 0> (a, b, c, d) }}",
}


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("old"), np.random.default_rng(0)
    for name, body in GRAPHS.items():
        opset = 12 if name.startswith("batch_norm") else 8
        header = f'<ir_version: 7, opset_import: ["": {opset}]> g (float[n, 3, h, w] x) => (float[] y)'
        model = onnx.parser.parse_model(header + body)
        # ONNX Runtime updates the running statistics in place, so each run has a session of its own.
        for shape in ((1, 3, 5, 6), (2, 3, 7, 4)):
            write_case(root / f"{name}_{shape[0]}", model, [{"x": rng.standard_normal(shape, np.float32) + 1}])
    return root


@both_ways
def test_old_operators_agree_with_onnx_runtime(cases, program):
    passed, failed = faults(program, cases)
    assert failed == {}
    assert len(passed) == 2 * len(GRAPHS)
