"""The measure of error that the tests, the benchmarks and the tools share."""

import math

import numpy as np
from numpy.typing import ArrayLike


def relative_error(got: ArrayLike, want: ArrayLike) -> float:
    """The L2 norm of the difference over that of `want`, in float64. It is NaN if either holds a NaN."""
    exact = np.asarray(want, np.float64)
    difference, norm = float(np.linalg.norm(np.asarray(got, np.float64) - exact)), float(np.linalg.norm(exact))
    if norm == 0:
        return difference * math.inf if difference else 0.0
    return difference / norm
