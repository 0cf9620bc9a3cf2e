"""The plugin registry. It holds Ingot's plugin libraries; TensorRT's do not load."""

import os
from typing import Any

from ingot._options import Path
from ingot._plugin import native_plugins
from ingot.tensorrt._common import ILogger
from ingot.tensorrt._enums import PluginFieldType


class PluginField:
    def __init__(self, name: str = "", data: Any = None, type: PluginFieldType = PluginFieldType.UNKNOWN) -> None:
        self.name = name
        self.data = data
        self.type = type

    @property
    def size(self) -> int:
        return 0 if self.data is None else int(self.data.size if hasattr(self.data, "size") else len(self.data))


class PluginFieldCollection(list[PluginField]):
    pass


class IPluginRegistry:
    """Creators serve the `add_*` layer calls, which are absent, so there are none."""

    plugin_creator_list = all_creators = ()

    def __init__(self) -> None:
        self._libraries: list[str] = []

    def get_plugin_creator(self, type: str, version: str, plugin_namespace: str = "") -> None:
        return None

    get_creator = get_plugin_creator

    def load_library(self, plugin_path: Path) -> str:
        """Offers a library of Ingot plugins to every later build and load."""
        path = os.path.abspath(plugin_path)
        native_plugins([path])
        if path not in self._libraries:
            self._libraries.append(path)
        return path

    def deregister_library(self, handle: str) -> None:
        self._libraries.remove(handle)


_registry = IPluginRegistry()


def get_plugin_registry() -> IPluginRegistry:
    return _registry


def registered_libraries() -> list[str]:
    return list(_registry._libraries)


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> bool:
    """There is nothing to do: what Ingot has of TensorRT's bundled plugins is built in."""
    return True
