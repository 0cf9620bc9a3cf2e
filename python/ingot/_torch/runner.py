"""Runs a piece's engine as PyTorch runs an operator: on its tensors, and on its current stream."""

import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ingot._engine import Engine, build
from ingot._errors import Error, ErrorCode
from ingot._network import Network
from ingot._tensor import HOST
from ingot._types import type_number

from .export import warn_once
from .graph import value_of
from .piece import Piece, inverse, unusual_order
from .weights import Watch, Weights, location, mark

# These may overflow in fp16, which only a run that waits can mend.
WAITING_PRECISIONS = ("fp16", "int8", "fp8")
MOST_WASTED_BUILDS = 3


@dataclass
class Build:
    """An engine, and the weights that it was built with."""

    engine: Engine
    context: Any
    watch: Watch
    owners: list[weakref.ref[Any]]
    calls: int = 0


class Runner:
    """Dynamo passes the weights in each call. They may have changed, or belong to another module of the same class."""

    def __init__(self, piece: Piece, options: Mapping[str, Any], weights: Weights, network: Network) -> None:
        self._piece = piece
        self._options = options
        self._device = device = piece.device
        self._gpu = device.index if device.type == "cuda" else HOST
        self._may_overflow = options.get("precision") in WAITING_PRECISIONS
        self._lock = threading.Lock()
        self._wasted_builds = 0
        self._last_seen: list[tuple[int, ...]] = []
        self._last = self._build(network, weights)
        self._builds = {location(weights): self._last}
        engine = self._last.engine
        traced = {name: usual for name, (_, usual, _) in piece.shape_ranges().items()}
        if any(-1 in shape for shape in engine.output_shapes(traced).values()):
            raise Error(ErrorCode.unsupported, "its exported form has a size that depends on data")
        self._inputs = [
            (info.name, type_number(info.dtype), unusual_order(node))
            for info, node in zip(engine.inputs, piece.inputs, strict=True)
        ]
        self._outputs = [
            (
                info.name,
                type_number(info.dtype),
                value_of(node).dtype,
                (order := unusual_order(node)) and inverse(order),
            )
            for info, node in zip(engine.outputs, piece.outputs, strict=True)
        ]

    def _build(self, network: Network, weights: Weights) -> Build:
        engine = build(network, device=self._device, shapes=self._piece.shape_ranges(), **self._options)
        context = engine._native.create_context(torch.get_num_threads())
        return Build(engine, context, Watch(weights), [weakref.ref(tensor) for tensor in weights])

    def _build_for(self, weights: Weights) -> Build | None:
        """None, after a warning, where no engine could keep up with the weights."""
        if not all(map(mark, weights)):
            warn_once("a graph runs in PyTorch for as long as its new weights lie in memory that PyTorch does not own")
            return None
        place = location(weights)
        known = self._builds.get(place)
        if known and known.watch.holds(weights):
            return known
        watch = Watch(weights)
        if known and known.watch.fingerprints == watch.fingerprints:
            known.watch = watch
            return known
        self._wasted_builds = self._wasted_builds + 1 if known and known.calls <= 1 else 0
        has_settled, self._last_seen = self._last_seen == watch.fingerprints, watch.fingerprints
        if self._wasted_builds >= MOST_WASTED_BUILDS and not has_settled:
            warn_once("a graph runs in PyTorch for as long as its weights change with every call")
            return None
        self._builds = {
            place: each
            for place, each in self._builds.items()
            if location([tensor for owner in each.owners if (tensor := owner()) is not None]) == place
        }
        self._builds[place] = self._build(self._piece.to_network(weights), weights)
        return self._builds[place]

    def run(self, inputs: Sequence[Any], weights: Weights) -> list[Any]:
        with self._lock:
            if not self._last.watch.holds(weights):
                if (current := self._build_for(weights)) is None:
                    return self._piece.run_in_pytorch(inputs, weights)
                self._last = current
            return self._enqueue(self._last, inputs)

    def _enqueue(self, current: Build, inputs: Sequence[Any]) -> list[Any]:
        gpu = self._gpu
        bindings, shapes, held, results = [], [], [], []
        for (name, number, order), given in zip(self._inputs, inputs, strict=True):
            tensor = given.permute(order) if order else given
            if not tensor.is_contiguous() or tensor.is_neg():
                tensor = tensor.resolve_neg().contiguous()
            shape = tuple(tensor.shape)
            held.append(tensor)
            shapes.append((name, shape))
            bindings.append((name, (tensor.data_ptr(), number, shape, gpu)))
        known = current.engine._signature.known_shapes(*shapes)
        for name, number, dtype, order in self._outputs:
            tensor = torch.empty(known[name], dtype=dtype, device=self._device)
            bindings.append((name, (tensor.data_ptr(), number, known[name], gpu)))
            results.append(tensor.permute(order) if order else tensor)
        context = current.context
        current.calls += 1
        if gpu == HOST:
            context.enqueue(bindings, None, True)
            return results
        if context.has_deferred_error():
            context.wait()  # Raises it, as PyTorch does for a kernel that failed earlier.
        waits = self._may_overflow and not torch.cuda.is_current_stream_capturing()
        context.enqueue(bindings, torch._C._cuda_getCurrentRawStream(gpu), waits)
        return results
