"""Notices when the weights that an engine has copied are changed.

A tensor's version misses writes through `.data`, which is how adapters are merged and averaged weights swapped in. So
each storage is marked copy-on-write instead. With no copy alive, the first write clears the mark and moves nothing.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from ingot import _core

Weights = tuple[Any, ...]

_is_unwritten = torch._C._is_cow_tensor
_address = torch._C._data_address
_CHUNK = 1 << 22
_WORD = 8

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


def mark(tensor: Any) -> bool:
    """False for memory that PyTorch does not own, such as a mapped file, shared memory or a NumPy array."""
    global _last_mark
    if _is_unwritten(tensor):
        return True
    vars(tensor.untyped_storage()).pop("ingot_checksum", None)
    try:
        torch._lazy_clone(tensor.detach())
    except RuntimeError:
        return False
    _last_mark = next(_marks_made)
    return True


def fingerprint(tensor: Any) -> tuple[int, int]:
    """Of the values. PyTorch also clears the mark for some reads, which only makes this compute the same again."""
    storage = tensor.untyped_storage()
    checksum = getattr(storage, "ingot_checksum", None) if _is_unwritten(tensor) else None
    if checksum is None:
        checksum = _checksum(storage)
        mark(tensor)
        storage.ingot_checksum = checksum
    return checksum, tensor.storage_offset()


def location(weights: Sequence[Any]) -> tuple[Any, ...]:
    """Tells apart the weights of several modules that share their code."""
    return tuple((_address(tensor), tensor.storage_offset()) for tensor in weights)


def _ask_pytorch(weights: Weights) -> object:
    return list(map(_address, weights)), list(map(_is_unwritten, weights))


@functools.cache
def _storage_probe() -> Callable[[Weights], object]:
    """Reads each tensor's address and mark.

    Asking PyTorch takes 0.2 µs a tensor, which for ResNet-50 is a third of its run. So its pointer to the data and the
    deleter beside it are read directly, if a sample tensor shows where they are and that they behave as expected.
    """
    sample = torch.ones(1, device="cpu")
    offsets: list[int] = []
    for pointer in sample._cdata, sample.untyped_storage()._cdata, _address(sample):
        words = memoryview(_core.read_fields((sample,), [*offsets, 0], 4 * _WORD)).cast("P").tolist()
        if pointer not in words:
            return _ask_pytorch
        offsets.append(words.index(pointer) * _WORD)

    def read_directly(weights: Weights) -> object:
        return _core.read_fields(weights, offsets, 3 * _WORD)

    unmarked = read_directly((sample,))
    torch._lazy_clone(sample)
    marked = read_directly((sample,))
    sample.data.add_(1)
    return read_directly if marked != unmarked == read_directly((sample,)) else _ask_pytorch


class Watch:
    """Weights that can be marked, at one moment. `holds` is for every call, so it only asks what it must."""

    def __init__(self, weights: Weights) -> None:
        self.fingerprints = [fingerprint(tensor) for tensor in weights]
        self._probe = _storage_probe()
        self._views = [at for at, each in enumerate(weights) if each.nbytes != each.untyped_storage().nbytes()]
        self._seen = self._look(weights)

    def _look(self, weights: Weights) -> object:
        return _last_mark, self._probe(weights), [weights[at].storage_offset() for at in self._views]

    def holds(self, weights: Weights) -> bool:
        """False means only that the weights may have changed."""
        return self._look(weights) == self._seen
