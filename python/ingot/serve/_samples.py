"""Synthetic inputs for warming a model up."""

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


def filled(signature: Signature, shapes: Shapes) -> Tensors:
    """An integer is 1, which is valid as an index and as a mask."""
    dtypes = signature.dtypes
    return {name: np.full(shapes[name], 1 if dtypes[name].kind in "biu" else 0.5, dtypes[name]) for name in shapes}
