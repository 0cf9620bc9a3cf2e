"""Serves engines over the Open Inference Protocol, on Ray Serve. Needs the package's `serve` extra."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray.serve import Application

__all__ = ["application", "main"]


def application(args: Mapping[str, Any]) -> "Application":
    """The builder that a Serve config file names as `ingot.serve:application`."""
    from ._application import from_config

    return from_config(args)


def main(argv: list[str]) -> int:
    """`ingot serve`. Returns the exit status."""
    from ._command import run

    return run(argv)
