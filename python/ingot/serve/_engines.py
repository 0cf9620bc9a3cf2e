"""Turns the given files into engines, by way of `ingot build` where they are models."""

import subprocess
from pathlib import Path

from ingot._program import native_program

from ._settings import ServeError, Settings

ENGINE_MAGIC = b"\x89INGOT"


def is_engine(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(ENGINE_MAGIC)) == ENGINE_MAGIC or path.suffix.lower() == ".ingot"
    except OSError as error:
        raise ServeError(f'file "{path}": {error.strerror}') from None


def build(model: Path, engine: Path, settings: Settings) -> Path:
    flags = [*settings.build, *(f"--plugin={plugin}" for plugin in settings.plugins)]
    flags += [f"--device={settings.device}"] if settings.device else []
    flags += ["--verbose"] if settings.verbose else []
    command = [str(native_program()), "build", *flags, f"--output={engine}", str(model.absolute())]
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode != 0:
        raise ServeError(f'file "{model}": `ingot build` failed, for the reason that it printed')
    return engine


def prepare_engines(settings: Settings, folder: Path) -> dict[str, Path]:
    """An engine for each name. Those that have to be built go into the folder."""
    engines = {name: path for name, path in settings.paths.items() if is_engine(path)}
    if settings.build and len(engines) == len(settings.paths):
        raise ServeError(f"{settings.build[0]} cannot change an engine; leave it out, or give the ONNX model")
    return {
        name: engines.get(name) or build(path, folder / f"{name}.ingot", settings)
        for name, path in settings.paths.items()
    }
