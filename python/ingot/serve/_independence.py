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
TRIALS = 8  # Enough that rounding never moves an element alike in all of them.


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
    """Judges an output as a whole."""
    if want.dtype.kind in "biu":
        if np.count_nonzero(got != want) <= max(1, ROUNDING * want.size):  # Rounding may tip a few decisions.
            return True
        if want.dtype not in (np.int8, np.uint8):  # These alone may be quantised numbers, and not labels.
            return False
    got, want = got.astype(float), want.astype(float)
    finite = np.isfinite(want)
    if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
        return False
    return bool(np.linalg.norm(got[finite] - want[finite]) <= ROUNDING * np.linalg.norm(want[finite]))


def is_steady(trials: Array) -> Array:
    return np.asarray(np.ptp(trials, axis=0) <= ROUNDING * np.abs(trials).min(axis=0))


def has_bias(got: Array, want: Array) -> bool:
    """Whether some element moves by the same amount or factor in every trial, which are along the first axis.

    Rounding varies with the input. A row's index does not, so it shows however large the elements beside it are.
    """
    is_exact = want.dtype.kind in "biu"
    got, want = (np.nan_to_num(array.astype(float), posinf=0, neginf=0) for array in (got, want))
    shift, size = got - want, np.abs(want)
    # An element that no input reaches is rounded alike each time, perhaps from terms that are larger than itself.
    allowed = 0 if is_exact else ROUNDING * (size + min(1, size.sum() / max(1, size.size)))
    with np.errstate(all="ignore"):
        steady = is_steady(shift) | is_steady(shift / want)
    return bool(np.any(steady & np.all(shift != 0, axis=0) & np.any(np.abs(shift) > allowed, axis=0)))


def check_places(signature: Signature, run: Run, sample: Tensors, rows: int, most: int) -> None:
    """This is also the warm-up for the largest batch."""
    parts = [samples.random(signature, shapes_of(sample), seed) for seed in range(TRIALS)]
    alone, count = [run(part) for part in parts], most // rows
    found: dict[int, list[Tensors]] = {place: [] for place in (0, 1, count - 1)}
    for trial in range(TRIALS):
        together = run(stacked([parts[(trial + place) % TRIALS] for place in range(count)]))
        for place, results in found.items():
            results.append({name: array[place * rows :][:rows].copy() for name, array in together.items()})
    for place, results in found.items():
        for name in alone[0]:
            got = np.stack([result[name] for result in results])
            want = np.stack([alone[(trial + place) % TRIALS][name] for trial in range(TRIALS)])
            if not is_close(got, want) or has_bias(got, want):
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
