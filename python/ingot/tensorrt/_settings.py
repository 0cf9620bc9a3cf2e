"""Keeps an assignment to one of TensorRT's objects from being stored and then ignored."""

from typing import ClassVar

from ingot.tensorrt._common import ILogger
from ingot.tensorrt._enums import Severity

# What to do instead of setting these.
_REMEDIES = {
    "algorithm_selector": "use set_tactic_sources, or ingot.build(exclude_tactics=)",
    "device_memory": "a context owns its memory",
    "error_recorder": "errors go to the logger",
    "gpu_allocator": "engines and contexts own their memory",
    "profiler": "use `ingot bench --profile`",
    "progress_monitor": "use ingot.build(progress=)",
}


class Strict:
    """Once its constructor has returned, an object takes only the attributes that its class lists."""

    _honoured: ClassVar[tuple[str, ...]] = ()  # Besides properties.
    _ignored: ClassVar[tuple[str, ...]] = ()  # These cannot change a result, so setting one only warns.
    _log: ILogger | None = None

    def _seal(self, logger: ILogger | None) -> None:
        self._log = logger
        self._is_sealed = True

    def __setattr__(self, name: str, value: object) -> None:
        is_open = name[0] == "_" or "_is_sealed" not in vars(self)
        if not (is_open or name in self._honoured or isinstance(getattr(type(self), name, None), property)):
            self._review(name, value)
        super().__setattr__(name, value)

    def _review(self, name: str, value: object) -> None:
        place = f"{type(self).__name__}.{name}"
        if value == getattr(self, name, None):  # Such as None for a profiler.
            return
        if name not in self._ignored:
            raise AttributeError(f"Ingot cannot honour {place}" + (f": {_REMEDIES[name]}" if name in _REMEDIES else ""))
        self._warn(f"{place} changes nothing in Ingot")

    def _warn(self, message: str) -> None:
        if self._log is not None:
            self._log.log(Severity.WARNING, message)
