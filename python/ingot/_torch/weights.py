"""Notices when the weights that an engine has copied are changed.

A tensor's version misses writes through `.data`, which is how adapters are merged and averaged weights swapped in. So
each storage is marked copy-on-write instead. With no copy alive, the first write clears the mark and moves nothing.
"""

import contextlib
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

_is_unwritten = torch._C._is_cow_tensor
_address = torch._C._data_address
_CHUNK = 1 << 22

# Each new mark hides earlier writes from the other watchers of that storage, so it makes them all look again.
_marks_made = itertools.count(1)
_last_mark = 0


def _checksum(storage: Any) -> int:
    """Computed on the storage's device. Each word is mixed with its position."""
    data = torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
    whole = len(data) // 4 * 4
    words = data[:whole].view(torch.int32)
    sums = []
    for start in range(0, len(words), _CHUNK):
        part = words[start : start + _CHUNK]
        mixed = torch.arange(len(part), device=part.device).bitwise_left_shift_(32).add_(part).mul_(0x2545F4914F6CDD1D)
        sums.append(int(mixed.bitwise_xor_(mixed >> 29).mul_(0x369DEA0F31A53F85).sum()))
    return hash((*sums, *data[whole:].tolist()))


def fingerprint(tensor: Any) -> tuple[int, int]:
    """Of the values. PyTorch also clears the mark for some reads, which only makes this compute the same again."""
    global _last_mark
    storage = tensor.untyped_storage()
    checksum = getattr(storage, "ingot_checksum", None) if _is_unwritten(tensor) else None
    if checksum is None:
        checksum = storage.ingot_checksum = _checksum(storage)
        with contextlib.suppress(RuntimeError):  # Memory that PyTorch does not own cannot be marked.
            torch._lazy_clone(tensor.detach())
        _last_mark = next(_marks_made)
    return checksum, tensor.storage_offset()


def location(weights: Sequence[Any]) -> tuple[Any, ...]:
    """Tells apart the weights of several modules that share their code."""
    return tuple((_address(tensor), tensor.storage_offset()) for tensor in weights)


class Watch:
    """The weights at one moment. `holds` is for every call, so it only asks what it must."""

    def __init__(self, weights: Sequence[Any]) -> None:
        self.fingerprints = [fingerprint(tensor) for tensor in weights]
        self.last_mark = _last_mark
        probes: list[Callable[[Any], object]] = [_address, _is_unwritten]
        if any(not _is_unwritten(tensor) and not tensor.is_inference() for tensor in weights):
            probes.append(lambda tensor: tensor.is_inference() or tensor._version)
        if any(tensor.nbytes != tensor.untyped_storage().nbytes() for tensor in weights):
            probes.append(operator.methodcaller("storage_offset"))
        self._readings = [(probe, list(map(probe, weights))) for probe in probes]

    def holds(self, weights: Sequence[Any]) -> bool:
        """False means only that the weights may have changed."""
        return self.last_mark == _last_mark and all(list(map(probe, weights)) == seen for probe, seen in self._readings)
