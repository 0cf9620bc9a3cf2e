"""Finds the compiled `ingot` command."""

from pathlib import Path

from ingot import _core


def native_program() -> Path:
    package = Path(_core.__file__).parent
    installed = package / "bin" / "ingot"
    return installed if installed.exists() else package.parent.parent / "bin" / "ingot"  # In a build folder.
