"""Finds the compiled `ingot` command, and the libraries beside it."""

from pathlib import Path

from ingot import _core


def native_prefix() -> Path:
    """The folder that holds bin and lib."""
    package = Path(_core.__file__).parent
    return package if (package / "bin/ingot").exists() else package.parent.parent  # In a build folder.


def native_program() -> Path:
    return native_prefix() / "bin/ingot"
