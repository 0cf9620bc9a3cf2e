"""What can be set, by the command's flags or by the `args` of a Serve config file."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

GATEWAY = "gateway"  # The name of its deployment; each model's deployment has the model's.
UNITS = {"k": 2**10, "m": 2**20, "g": 2**30}


class ServeError(Exception):
    """The server cannot start."""


@dataclass(frozen=True)
class Settings:
    models: list[str]
    host: str = "127.0.0.1"
    port: int = 8000
    grpc_port: int | None = None  # None: the one after `port`.
    replicas: int | None = None  # None: as the config file's `deployments` say.
    threads: int | None = None
    gpus: float | None = None
    device: str | None = None
    max_batch: int = 8
    max_wait_ms: float = 1
    pad: dict[str, float] = field(default_factory=dict)
    max_body: int = 64 * UNITS["m"]
    max_queue: int = 128
    timeout: float = 60
    plugins: list[str] = field(default_factory=list)
    build: list[str] = field(default_factory=list)  # Flags for `ingot build`.
    verbose: bool = False

    @classmethod
    def from_mapping(cls, given: Mapping[str, Any]) -> "Settings":
        known = [item.name for item in fields(cls)]
        for name in given:
            if name not in known:
                raise ServeError(f'there is no setting "{name}"; there are {", ".join(known)}')
        values = {"models": [], **given}
        if isinstance(values.get("max_body"), str):
            values["max_body"] = parse_size(values["max_body"])
        if isinstance(values.get("device"), str):
            values["device"] = values["device"].lower()
        return cls(**values)

    def __post_init__(self) -> None:
        for name in "models", "plugins", "build":
            words = getattr(self, name)
            if not isinstance(words, list) or not all(isinstance(word, str) for word in words):
                raise ServeError(f"{name} must be a list of strings, not {words!r}")
        if not isinstance(self.pad, dict) or not all(isinstance(value, int | float) for value in self.pad.values()):
            raise ServeError(f"pad must map input names to numbers, not {self.pad!r}")
        self._check_number("port", int, 1, 65534 if self.grpc_port is None else 65535)
        self._check_number("grpc_port", int, 1, 65535)
        for name in "replicas", "threads", "max_batch", "max_body", "max_queue":
            self._check_number(name, int, 1, 2**31 - 1)
        self._check_number("gpus", float, 0, 1)
        self._check_number("max_wait_ms", float, 0, 60_000)
        self._check_number("timeout", float, 0.001, 86_400)
        if self.port == self.grpc_port:
            raise ServeError(f"HTTP and gRPC cannot share port {self.port}")
        if self.device not in (None, "cpu", "cuda"):
            raise ServeError(
                f'device must be cpu or cuda, not "{self.device}": Ray gives each replica its GPU, '
                "out of those in CUDA_VISIBLE_DEVICES"
            )
        self._check_names()

    @property
    def paths(self) -> dict[str, Path]:
        """By the name that each is served under."""
        return {Path(path).stem: Path(path) for path in self.models}

    @property
    def ports(self) -> tuple[int, int]:
        return self.port, self.grpc_port or self.port + 1

    def _check_number(self, name: str, kind: type, least: float, most: float) -> None:
        value = getattr(self, name)
        if value is None and getattr(Settings, name) is None:
            return
        if type(value) not in (int, kind) or not least <= value <= most:
            number = "a whole number" if kind is int else "a number"
            raise ServeError(f"{name} must be {number} from {least} to {most}, not {value!r}")

    def _check_names(self) -> None:
        if not self.models:
            raise ServeError("models must list at least one engine or ONNX model")
        names = [Path(path).stem for path in self.models]
        for name in names:
            if names.count(name) > 1:
                raise ServeError(f'two files would be served as "{name}"; rename one')
            if name in ("", GATEWAY) or "#" in name:
                raise ServeError(f'a model cannot be served as "{name}"; rename its file')


def parse_size(text: str) -> int:
    """Reads 1048576, 1024K, 1M or 1MiB."""
    digits = text.strip().lower().removesuffix("b").removesuffix("i")
    unit = UNITS.get(digits[-1:])
    try:
        return math.floor(float(digits[:-1]) * unit if unit else int(digits))
    except (ValueError, OverflowError):
        raise ServeError(f'"{text}" is no size; write one as 64M') from None
