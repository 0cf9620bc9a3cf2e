"""A warmed-up engine that runs requests, alone or in batches."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import ingot

from . import _samples as samples
from ._protocol import Array, Refusal, Status, Tensors
from ._settings import ServeError
from ._signature import Shapes, Signature

DEVICE_ERRORS = ("device_failure", "device_unavailable")
STATUSES = {"invalid_argument": Status.INVALID, "out_of_memory": Status.UNAVAILABLE}


@dataclass(frozen=True)
class Request:
    inputs: Tensors
    output_shapes: Shapes  # Of the outputs that are wanted.
    rows: int
    key: Hashable  # Requests with equal keys may be joined. None: it runs alone.


class Model:
    """Any thread may call `accept`; only one may call `run`."""

    def __init__(self, name: str, engine: ingot.Engine, threads: int, max_batch: int, pad: dict[str, float]) -> None:
        self.signature = Signature(name, engine)
        self.lost = ""  # Why the device is gone, once it is.
        self._pad = {name: self._padding(name, value) for name, value in pad.items() if name in self.signature.inputs}
        self._context = engine.create_context(threads=threads)
        self._sample = self._warm_up()
        limits = [each for each in engine.shape_ranges.values() if each.max]
        most = min([max_batch, *(each.max[0] for each in limits)])
        # The proof comes from the model's graph: see src/inspect/row_independence.cpp.
        self._unbatched = "batching is off" if max_batch == 1 else engine._native.why_unbatchable()
        if not self._unbatched and most < 2 * max([1, *(each.min[0] for each in limits)]):
            self._unbatched = "its range of shapes has no room for two requests"
        self.max_rows = 1 if self._unbatched else most
        self._warm_up_batch()

    def summary(self) -> str:
        batching = f"not batched: {self._unbatched}" if self._unbatched else f"batches of up to {self.max_rows} rows"
        return f"on {self.signature.engine.device}, {batching}"

    def config(self) -> dict[str, Any]:
        return self.signature.config(0 if self._unbatched else self.max_rows)

    def accept(self, inputs: Tensors, wanted: list[str]) -> Request:
        try:
            shapes = self.signature.check(inputs, wanted)
        except ingot.Error as error:
            raise Refusal(Status.INVALID, str(error)) from None
        heights = {len(array) if array.ndim else 1 for array in inputs.values()}
        rows = max(heights, default=1)
        key = None
        if 0 < rows < self.max_rows and heights == {rows} and self._is_proved_for(inputs):
            key = tuple(inputs[name].shape[1:] for name in self.signature.inputs if name not in self._pad)
        return Request(inputs, {name: shapes[name] for name in wanted or shapes}, rows, key)

    def can_join(self, batch: Sequence[Request], request: Request) -> bool:
        if request.key is None or request.key != batch[0].key:
            return False
        joined = [*batch, request]
        if sum(each.rows for each in joined) > self.max_rows:
            return False
        # Requests that are long on different axes would pad to far more than either holds.
        return all(
            np.prod(self._joined_shape(joined, name)[1:], dtype=float)
            <= self.max_rows * max(each.inputs[name][0].size for each in joined)
            for name in self._pad
        )

    def run(self, batch: Sequence[Request]) -> list[Tensors]:
        if len(batch) == 1:
            outputs = self._run(batch[0].inputs)
            return [{name: outputs[name] for name in batch[0].output_shapes}]
        joined = {name: self._join(batch, name) for name in self.signature.inputs}
        if not self._is_proved_for(joined):
            raise Refusal(Status.FAILED, "the joined shapes need another plan")  # The batcher now runs each alone.
        outputs = self._run(joined)
        results, start = [], 0
        for request in batch:
            rest = {name: outputs[name][start:] for name in request.output_shapes}
            results.append({name: rest[name][tuple(map(slice, request.output_shapes[name]))] for name in rest})
            start += request.rows
            if any(results[-1][name].shape != shape for name, shape in request.output_shapes.items()):
                raise Refusal(Status.FAILED, "padding made an output smaller")  # The batcher now runs each alone.
        return results

    def _is_proved_for(self, inputs: Tensors) -> bool:
        """Rows are proved independent only in the plan that was built, and not in one fitted to other shapes."""
        return self.signature.engine._native.built_plan_takes({name: array.shape for name, array in inputs.items()})

    def _run(self, inputs: Tensors) -> Tensors:
        if not self.lost:
            try:
                return self._context.run(inputs)
            except ingot.Error as error:
                if error.code not in DEVICE_ERRORS or self._device_works():
                    raise Refusal(STATUSES.get(error.code, Status.FAILED), str(error)) from None
                self.lost = f"the replica lost its device: {error}"
        raise Refusal(Status.UNAVAILABLE, f"{self.lost}; try again")

    def _device_works(self) -> bool:
        """Reruns the warm-up input, to tell a failed request from a failed device."""
        try:
            return self._sample is not None and bool(self._context.run(self._sample))
        except ingot.Error:
            return False

    def _warm_up(self) -> Tensors | None:
        """Returns the inputs that ran, unless the model refused them all."""
        for shapes in samples.candidate_shapes(self.signature):
            sample = samples.filled(self.signature, shapes)
            try:
                self._context.run(sample)
                return sample
            except ingot.Error as error:
                if error.code not in ("invalid_argument", "invalid_model"):
                    raise
        return None

    def _warm_up_batch(self) -> None:
        """The model may refuse this size, or memory may not hold it. The requests of such a batch then run alone."""
        if self._sample is None or self.max_rows == 1:
            return
        shapes = {name: (self.max_rows, *array.shape[1:]) for name, array in self._sample.items()}
        try:
            self._context.run(samples.filled(self.signature, shapes))
        except ingot.Error as error:
            if error.code not in STATUSES:
                raise

    def _padding(self, name: str, value: float) -> Array:
        dtype = self.signature.dtypes[name]
        with np.errstate(all="ignore"):
            padding = np.array(value).astype(dtype)
        if dtype.kind in "biu" and padding.item() != value:
            raise ServeError(f'input "{name}" is {dtype.name}, and cannot be padded with {value}')
        return padding

    def _joined_shape(self, batch: Sequence[Request], name: str) -> list[int]:
        sizes = zip(*(request.inputs[name].shape[1:] for request in batch), strict=True)
        return [sum(request.rows for request in batch), *map(max, sizes)]

    def _join(self, batch: Sequence[Request], name: str) -> Array:
        if name not in self._pad:
            return np.concatenate([request.inputs[name] for request in batch])
        joined, start = np.full(self._joined_shape(batch, name), self._pad[name]), 0
        for request in batch:
            part = request.inputs[name]
            joined[start:][tuple(map(slice, part.shape))] = part
            start += request.rows
        return joined
