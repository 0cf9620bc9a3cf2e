"""Made-up inputs, for warming a model up and for testing whether its rows are independent."""

from collections.abc import Iterator

import numpy as np

from ._protocol import Tensors
from ._signature import Shapes, Signature

# For an axis with no stated range. A model may need a least size or a multiple, so there are several to try.
FREE_SIZES = (8, 32, 224, 256, 1)


def candidate_shapes(signature: Signature) -> Iterator[Shapes]:
    """The tuned sizes where the engine states them, with the fewest rows that it takes."""
    ranges = signature.engine.shape_ranges
    for free in FREE_SIZES:
        shapes = {}
        for name, info in signature.inputs.items():
            if name in ranges:
                low, tuned, high = ranges[name].min, ranges[name].opt, ranges[name].max
                shapes[name] = (*(min(max(size, 1), high[0]) for size in low[:1]), *tuned[1:])
            else:
                defaults = [1, *[free] * len(info.shape)]
                shapes[name] = tuple(
                    size if isinstance(size, int) else defaults[i] for i, size in enumerate(info.shape)
                )
        yield shapes


def filled(signature: Signature, shapes: Shapes, real: float, integer: int) -> Tensors:
    def tensor(name: str) -> np.ndarray:
        dtype = signature.dtypes[name]
        return np.full(shapes[name], integer if dtype.kind in "biu" else real).astype(dtype)

    return {name: tensor(name) for name in shapes}


def random(signature: Signature, shapes: Shapes, seed: int, scale: float = 1, integers: int = 2) -> Tensors:
    """By default an integer is 0 or 1, which is valid as an index and as a mask."""
    generator = np.random.default_rng(seed)

    def tensor(name: str) -> np.ndarray:
        dtype, shape = signature.dtypes[name], shapes[name]
        if dtype.kind in "biu":
            return np.asarray(generator.integers(0, integers, shape)).astype(dtype)
        return np.asarray(generator.uniform(-scale, scale, shape)).astype(dtype)

    return {name: tensor(name) for name in shapes}
