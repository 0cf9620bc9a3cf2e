"""Compiles ONNX models into tuned engines, and runs them on an NVIDIA GPU or a CPU."""

from ingot import _core, _nvidia
from ingot._context import Context
from ingot._engine import Engine, build
from ingot._errors import Error, ErrorCode
from ingot._generator import Generator, Sampling, Token
from ingot._network import Network, NodeInfo, TensorInfo
from ingot._options import Calibration, ShapeRange
from ingot._plugin import Plugin, TensorType
from ingot._size import Size
from ingot._tensor import Tensor

_nvidia.offer_wheels()

__version__: str = _core.version()

__all__ = [
    "Calibration",
    "Context",
    "Engine",
    "Error",
    "ErrorCode",
    "Generator",
    "Network",
    "NodeInfo",
    "Plugin",
    "Sampling",
    "ShapeRange",
    "Size",
    "Tensor",
    "TensorInfo",
    "TensorType",
    "Token",
    "build",
]
