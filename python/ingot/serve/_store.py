"""Carries engines to replicas through the key-value store of Ray's head, which outlives any other node."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ray.experimental import internal_kv

from ._settings import ServeError

NAMESPACE = b"ingot"
CHUNK_BYTES = 16 * 2**20


@dataclass(frozen=True)
class StoredFile:
    keys: tuple[bytes, ...]

    def read(self) -> bytes:
        chunks = [internal_kv._internal_kv_get(key, namespace=NAMESPACE) for key in self.keys]
        if None in chunks:
            raise ServeError("the engine is no longer stored in the cluster; deploy the application again")
        return b"".join(chunks)


class Store:
    """The files of one application."""

    def __init__(self, owner: str) -> None:
        self._prefix = f"{owner}/".encode()

    def put(self, path: Path) -> StoredFile:
        keys = []
        with path.open("rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                keys.append(self._prefix + hashlib.sha256(chunk).hexdigest().encode())
                internal_kv._internal_kv_put(keys[-1], chunk, namespace=NAMESPACE)
        return StoredFile(tuple(keys))

    def keep_only(self, files: Collection[StoredFile]) -> None:
        kept = {key for file in files for key in file.keys}
        for key in set(internal_kv._internal_kv_list(self._prefix, namespace=NAMESPACE)) - kept:
            internal_kv._internal_kv_del(key, namespace=NAMESPACE)
