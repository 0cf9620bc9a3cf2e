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


def fingerprint(tensor: Any) -> tuple[int, ...]:
    """Of the values. PyTorch also clears the mark for some reads, which only makes this compute the same again."""
    storage = tensor.untyped_storage()
    checksum = getattr(storage, "ingot_checksum", None) if _is_unwritten(tensor) else None
    if checksum is None:
        checksum = _checksum(storage)
        mark(tensor)
        storage.ingot_checksum = checksum
    return checksum, *_layout(tensor)


def _layout(tensor: Any) -> tuple[int, ...]:
    """Dynamo does not guard it for a parameter, though assigning to `.data` changes it."""
    return tensor.storage_offset(), *tensor.shape, *tensor.stride()


def location(weights: Sequence[Any]) -> tuple[Any, ...]:
    """Tells apart the weights of several modules that share their code."""
    return tuple((_address(tensor), tensor.storage_offset()) for tensor in weights)


def _ask_pytorch(weights: Weights) -> object:
    return [(_address(tensor), _is_unwritten(tensor), _layout(tensor)) for tensor in weights]


def _offset_of(value: int, tensor: Any, path: list[int], most_words: int) -> int:
    """Where that value lies in the object that the pointers at `path` lead to. Raises ValueError if it is absent."""
    return (
        memoryview(_core.read_fields((tensor,), [*path, 0], most_words * _WORD)).cast("P").tolist().index(value) * _WORD
    )


@functools.cache
def _probe() -> Callable[[Weights], object]:
    """Reads each tensor's address, mark and layout.

    Asking PyTorch takes longer than a GPU needs for ResNet-50. So the fields of its TensorImpl and StorageImpl are read
    directly, if a sample tensor shows where they are, and that each kind of change shows in them.
    """
    sample = torch.ones(999, device="cpu").as_strided((23, 2), (2, 1), 777)
    try:
        impl = _offset_of(sample._cdata, sample, [], 4)
        storage = _offset_of(sample.untyped_storage()._cdata, sample, [impl], 4)
        data = _offset_of(_address(sample), sample, [impl, storage], 4)
        layout = _offset_of(sample.shape[0], sample, [impl], 12)
        layout_end = _offset_of(sample.storage_offset(), sample, [impl], 22) + _WORD
    except ValueError:
        return _ask_pytorch

    def read_directly(weights: Weights) -> object:
        pointer_and_deleter = _core.read_fields(weights, (impl, storage, data), 3 * _WORD)
        return pointer_and_deleter, _core.read_fields(weights, (impl, layout), layout_end - layout)

    unmarked = read_directly((sample,))
    torch._lazy_clone(sample)
    marked = read_directly((sample,))
    sample.data.add_(1)
    written = read_directly((sample,))
    sample.data = sample.data.t()
    return read_directly if marked != unmarked == written != read_directly((sample,)) else _ask_pytorch


class Watch:
    """Weights that can be marked, at one moment."""

    def __init__(self, weights: Weights) -> None:
        self.fingerprints = [fingerprint(tensor) for tensor in weights]
        self._probe = _probe()
        self._seen = _last_mark, self._probe(weights)

    def holds(self, weights: Weights) -> bool:
        """False means only that the weights may have changed."""
        return (_last_mark, self._probe(weights)) == self._seen
