"""Ingot as an execution provider of ONNX Runtime 1.23 or later."""

import threading
from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.capi.onnxruntime_inference_collection import check_and_normalize_provider_args

from ingot._errors import Error, ErrorCode, refusal
from ingot._program import native_prefix

__all__ = ["PROVIDER", "library_path", "register"]

PROVIDER = "IngotExecutionProvider"

_registering = threading.Lock()


def library_path() -> Path:
    path = native_prefix() / "lib/ingot/libonnxruntime_providers_ingot.so"
    if not path.exists():
        remedy = "install it again with INGOT_ONNXRUNTIME_ROOT set to a prefix that has them"
        raise Error(ErrorCode.unsupported, "this Ingot was built without ONNX Runtime's headers", "", remedy)
    return path


def register() -> None:
    """Makes `providers=["IngotExecutionProvider"]` work in this process. A second call does nothing."""
    if tuple(map(int, onnxruntime.__version__.split(".")[:2])) < (1, 23):
        raise Error(ErrorCode.unsupported, f"ONNX Runtime is {onnxruntime.__version__}", "", "install 1.23 or later")
    with _registering:
        if all(device.ep_name != PROVIDER for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(PROVIDER, str(library_path()))
        if PROVIDER not in onnxruntime.get_available_providers():
            _accept_by_name()


def _accept_by_name() -> None:
    """The first versions with plugins take one only through a session's options, and do not list it."""
    available = [*onnxruntime.get_available_providers(), PROVIDER]
    create = onnxruntime.InferenceSession._create_inference_session

    def create_session(session: Any, providers: Any, provider_options: Any, *rest: Any) -> Any:
        if PROVIDER not in (each if isinstance(each, str) else each[0] for each in providers or ()):
            return create(session, providers, provider_options, *rest)
        chosen = dict(zip(*check_and_normalize_provider_args(providers, provider_options, available), strict=True))
        settings = session._sess_options = session._sess_options or onnxruntime.SessionOptions()
        wanted = repr(sorted(chosen[PROVIDER].items()))
        if not settings.has_providers():
            devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == PROVIDER]
            settings.add_provider_for_devices(devices, chosen[PROVIDER])
            settings.add_session_config_entry("ingot.options", wanted)
        is_alone = list(chosen) in ([PROVIDER], [PROVIDER, "CPUExecutionProvider"])
        if not is_alone or settings.get_session_config_entry("ingot.options") != wanted:
            cause = "this ONNX Runtime takes Ingot only before the CPU provider, with SessionOptions of its own"
            raise refusal(cause, "install a later one")
        return create(session, None, None, *rest)

    onnxruntime.InferenceSession._create_inference_session = create_session
    onnxruntime.get_available_providers = available.copy
