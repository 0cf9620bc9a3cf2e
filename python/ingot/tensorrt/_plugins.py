"""The plugin registry. Plugins are written in C++, and loaded with `load_library` or with ctypes."""

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from ingot._errors import refusal
from ingot._options import Path
from ingot.tensorrt._callbacks import ILogger, Logging
from ingot.tensorrt._common import native
from ingot.tensorrt._enums import PluginFieldType


class PluginField:
    def __init__(self, name: str = "", data: Any = None, type: PluginFieldType = PluginFieldType.UNKNOWN) -> None:
        self.name = name
        self.data = data
        self.type = type

    @property
    def size(self) -> int:
        return 0 if self.data is None else int(self.data.size if hasattr(self.data, "size") else len(self.data))

    def _array(self) -> Any:
        """Of the field's type, so that a creator never misreads the elements."""
        data = self.data.encode() if isinstance(self.data, str) else b"" if self.data is None else self.data
        if isinstance(data, bytes):
            return np.frombuffer(data, np.uint8)
        return np.ascontiguousarray(data, self.type.name.lower() if self.type.name[:3] in ("FLO", "INT") else None)


class PluginFieldCollection(list[PluginField]):
    pass


class IPluginV2:
    def __init__(self, made: Any, creator: "IPluginCreator") -> None:
        self._native = made
        self.plugin_type, self.plugin_version = creator.name, creator.plugin_version


class IPluginCreator:
    """Of an IPluginV2 or an IPluginV3."""

    def __init__(self, made: Any) -> None:
        self._native = made
        self.name, self.plugin_version, self.plugin_namespace, fields = made.describe()
        self.field_names = PluginFieldCollection(PluginField(name, None, PluginFieldType(at)) for name, at in fields)

    def create_plugin(
        self, name: str, field_collection: Iterable[PluginField], phase: object = None
    ) -> IPluginV2 | None:
        arrays = [(field, field._array()) for field in field_collection]
        fields = [
            (field.name, array.ctypes.data, field.type, array.nbytes if field.type.name == "UNKNOWN" else array.size)
            for field, array in arrays
        ]
        made = self._native.create(name, fields)
        return None if made is None else IPluginV2(made, self)


class IPluginRegistry:
    @property
    def all_creators(self) -> list[IPluginCreator]:
        return [IPluginCreator(made) for made in native.getAllCreators()]

    plugin_creator_list = all_creators

    def get_creator(self, name: str, version: str, namespace: str = "") -> IPluginCreator | None:
        made = native.getCreator(name, version, namespace)
        return None if made is None else IPluginCreator(made)

    def get_plugin_creator(self, type: str, version: str, plugin_namespace: str = "") -> IPluginCreator | None:
        return self.get_creator(type, version, plugin_namespace)

    def load_library(self, plugin_path: Path) -> int:
        """Offers a library's plugins, TensorRT's or Ingot's, to every later build and load."""
        errors = _LastError()
        listener = Logging()
        native.createRuntime(listener._log_to(errors), 10)  # The registry reports to the logger that was given last.
        if handle := native.loadLibrary(os.fsdecode(plugin_path)):
            return int(handle)
        raise refusal(errors.message)

    def deregister_library(self, handle: int) -> None:
        native.deregisterLibrary(handle)


class _LastError(ILogger):
    message = ""

    def log(self, severity: Any, msg: str) -> None:
        self.message = msg


_registry = IPluginRegistry()


def get_plugin_registry() -> IPluginRegistry:
    return _registry


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> bool:
    """There is nothing to do: the creators of the NMS plugins are always in the registry."""
    return True
