"""Tells the native code where pip has put NVIDIA's libraries."""

import importlib.util
import os

_VARIABLE = "INGOT_CUDA_LIBRARY_PATH"


def offer_wheels() -> None:
    """They precede a toolkit's, since PyTorch expects these very files whichever of us loads them first.

    The environment carries them to the tuner's worker and to the command.
    """
    try:
        package = importlib.util.find_spec("nvidia")
    except ValueError:
        return
    roots = (package and package.submodule_search_locations) or []
    found = [f"{root}/{wheel}/lib" for root in roots for wheel in ("cu13", "cuda_nvrtc", "cublas", "cudnn")]
    if found := list(filter(os.path.isdir, found)):
        given = filter(None, os.environ.get(_VARIABLE, "").split(":"))
        os.environ[_VARIABLE] = ":".join(dict.fromkeys([*given, *found]))
