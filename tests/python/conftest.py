"""These tests use the package that PYTHONPATH leads to, on the device that INGOT_DEVICE names: by default the CPU."""

import os

import pytest
from python_support import DENSE, build


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("INGOT_DEVICE", os.environ.get("INGOT_DEVICE", "cpu"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def dense():
    return build(DENSE)
