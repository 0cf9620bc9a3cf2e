"""Decides how many rows of different requests a model may run at once.

Rows may be joined if a row's result depends neither on its neighbours' values, nor on their number, nor on its place
among them. Shapes are checked exactly, and values by experiment.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

import ingot

from . import _samples as samples
from ._protocol import Array, Tensors
from ._signature import Signature, shapes_of

Run = Callable[[Tensors], Tensors]

# Another batch size may take other kernels, which round differently, at the worst in half precision.
ROUNDING = 0.02


class Unbatchable(Exception):
    """Says why."""


def stacked(parts: list[Tensors]) -> Tensors:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def largest_rows(signature: Signature, max_batch: int) -> int:
    if not signature.inputs:
        raise Unbatchable("it has no input")
    ranges = signature.engine.shape_ranges
    for name, info in signature.inputs.items():
        if not info.shape or isinstance(info.shape[0], int):
            raise Unbatchable(f'input "{name}" has no first axis of variable size')
    return min([max_batch, *(limits.max[0] for limits in ranges.values())])


def check_shapes(signature: Signature, sample: Tensors, rows: int, most: int) -> None:
    alone = signature.engine.output_shapes(shapes_of(sample))
    for count in range(rows, most + 1):
        shapes = signature.engine.output_shapes({name: (count, *array.shape[1:]) for name, array in sample.items()})
        for name, shape in shapes.items():
            if -1 in shape or shape != (count, *alone[name][1:]):
                raise Unbatchable(f'output "{name}" does not have one row of a known shape for each input row')


def strangers(signature: Signature, sample: Tensors) -> Iterator[Tensors]:
    """Neighbours that would show in a sum, an extreme or a threshold. NaN shows through any arithmetic."""
    shapes = shapes_of(sample)
    yield samples.random(signature, shapes, seed=10)
    yield samples.random(signature, shapes, seed=11, scale=1000, integers=100)
    for real, integer in (0, 0), (60000, 1), (-60000, -1), (math.nan, 127):
        yield samples.filled(signature, shapes, real, integer)
    yield samples.filled(signature, shapes, math.nan, 1)


def check_values(signature: Signature, run: Run, sample: Tensors, rows: int) -> None:
    """The same kernels run each time, so the results must be the same to the bit."""
    own = samples.random(signature, shapes_of(sample), seed=1)
    for place in 0, 1:

        def beside(other: Tensors, place: int = place) -> dict[str, bytes]:
            outputs = run(stacked([other, own] if place else [own, other]))
            return {name: array[place * rows :][:rows].tobytes() for name, array in outputs.items()}

        expected = beside(own)
        for stranger in strangers(signature, sample):
            try:
                outputs = beside(stranger)
            except ingot.Error as error:
                if error.code != "invalid_argument":  # Such as an index out of range, which proves nothing.
                    raise
                continue
            for name in expected:
                if outputs[name] != expected[name]:
                    raise Unbatchable(f'a row of output "{name}" depends on the other rows')


def is_close(got: Array, want: Array) -> bool:
    if want.dtype.kind in "biu":  # Rounding may tip a few decisions.
        return bool(np.count_nonzero(got != want) <= ROUNDING * want.size)
    got, want = got.astype(float), want.astype(float)
    finite = np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return False
    return bool(np.linalg.norm(got[finite] - want[finite]) <= ROUNDING * np.linalg.norm(want[finite]))


def check_places(signature: Signature, run: Run, sample: Tensors, rows: int, most: int) -> None:
    """This is also the warm-up for the largest batch."""
    parts = [samples.random(signature, shapes_of(sample), seed) for seed in range(most // rows)]
    together = run(stacked(parts))
    for place in {0, 1, len(parts) - 1}:
        for name, alone in run(parts[place]).items():
            if not is_close(together[name][place * rows :][:rows], alone):
                raise Unbatchable(f'a row of output "{name}" depends on the size of the batch or its place there')


def batch_limit(signature: Signature, run: Run, sample: Tensors | None, max_batch: int) -> int:
    """The most rows in a batch. Raises `Unbatchable` where requests must run alone."""
    if max_batch == 1:
        raise Unbatchable("batching is off")
    most = largest_rows(signature, max_batch)
    if sample is None:
        raise Unbatchable("it refuses made-up inputs, so it could be neither warmed up nor tested")
    rows = len(next(iter(sample.values())))
    if most < 2 * rows or any(len(array) != rows for array in sample.values()):
        raise Unbatchable("its range of shapes has no room for two requests")
    try:
        check_shapes(signature, sample, rows, most)
        check_values(signature, run, sample, rows)
        check_places(signature, run, sample, rows, most)
    except ingot.Error as error:
        if error.code not in ("invalid_argument", "out_of_memory"):
            raise
        raise Unbatchable(f"a trial batch failed: {error}") from None
    return most
