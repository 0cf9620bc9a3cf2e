"""RoiAlign samples unusually large regions apart from the others, and puts their results back in place."""

import numpy as np
from make_contrib import Case, Fed, write_family
from random_inputs import normal
from test_cases import both_ways, faults


def uneven_regions(rng):
    for large in ([], [0], [3, 10]):
        corners = rng.uniform(0, 30, (12, 2))
        regions = np.hstack([corners, corners + rng.uniform(1, 4, (12, 2))]).astype(np.float32)
        regions[large] = [1, 2, 38, 29]
        x, images = Fed(normal(rng, 2, 20, 40, 40)), Fed(rng.integers(0, 2, 12))
        yield Case("RoiAlign", x, Fed(regions), images, domain="", output_height=3, output_width=2)


@both_ways
def test_regions_of_very_different_sizes_agree_with_onnx_runtime(tmp_path, program):
    write_family(tmp_path, uneven_regions)
    passed, failed = faults(program, tmp_path)
    assert (len(passed), failed) == (3, {})
