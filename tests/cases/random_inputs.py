"""Seeded random tensors, for the generated cases and for every Python test."""

from collections.abc import Sequence

import numpy as np

Generator = np.random.Generator | np.random.RandomState


def normal(source: Generator | int | Sequence[int], *shape: int, scale: float = 1.0) -> np.ndarray:
    """Normal float32 values with a standard deviation of `scale`, from a generator or a seed."""
    generator = source if isinstance(source, Generator) else np.random.default_rng(source)
    return np.asarray(generator.standard_normal(shape) * scale, np.float32)
