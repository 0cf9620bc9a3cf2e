"""What `ingot serve` and a config file refuse before any Ray starts."""

import os
import socket
from pathlib import Path

import pytest
from serving import DOUBLE, PATIENCE, build, free_ports

from ingot import serve
from ingot.serve._command import parse
from ingot.serve._settings import ServeError, Settings


def refusal(site, *words, **environment):
    program = site.start(Path(os.environ["INGOT"]).resolve(), "serve", *words, **environment)
    assert program.process.wait(PATIENCE) == 1
    assert "Traceback" not in program.log.read_text()
    return program.log.read_text()


def test_the_defaults_are_loopback_and_a_local_ray(monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    settings, address = parse(["models/resnet50.ingot"])
    assert (settings.host, settings.ports, address) == ("127.0.0.1", (8000, 8001), None)
    assert list(settings.paths) == ["resnet50"]


def test_flags_may_stand_between_files():
    settings, _ = parse(
        ["a.onnx", "--pad", "x=y=-1", "--shape", "x={1}", "b.onnx", "--max-body=1.5MiB", "--device=CPU"]
    )
    expected = {"replicas": 1, "pad": {"x=y": -1}, "build": ["--shape=x={1}"], "max_body": 3 * 2**19, "device": "cpu"}
    assert settings == Settings(["a.onnx", "b.onnx"], **expected)


@pytest.mark.parametrize(
    "words, cause",
    [
        ("--replicas=0", "replicas must be a whole number from 1"),
        ("--port=65535", "port must be"),
        ("--grpc-port=8000", "cannot share port 8000"),
        ("--gpus=1.5", "gpus must be a number from 0 to 1"),
        ("--timeout=nan", "timeout must be"),
        ("--max-body=big", '"big" is no size'),
        ("--pad=3", "invalid padding"),
        ("--device=cuda:1", "CUDA_VISIBLE_DEVICES"),
        ("--address=ray://127.0.0.1:1", "HOST:PORT of a head node"),
        ("other/a.ingot", 'two files would be served as "a"'),
        ("gateway.onnx", 'cannot be served as "gateway"'),
    ],
)
def test_wrong_usage(capsys, words, cause):
    with pytest.raises(SystemExit) as caught:
        serve.main(["a.onnx", words])
    assert caught.value.code == 2 and cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "args, cause",
    [
        ({}, "at least one engine"),
        ({"models": "a.onnx"}, "models must be a list"),
        ({"models": ["a.onnx"], "max_bach": 1}, 'no setting "max_bach"'),
        ({"models": ["a.onnx"], "max_batch": "8"}, "max_batch must be a whole number"),
        ({"models": ["a.onnx"], "pad": ["x=0"]}, "pad must map"),
    ],
)
def test_wrong_arguments_in_a_config_file(args, cause):
    with pytest.raises(ServeError, match=cause):
        Settings.from_mapping(args)


def test_files_and_ports_are_checked_first(site):
    port = f"--port={free_ports()}"
    (site.folder / "text.onnx").write_text("no model")
    build(DOUBLE).save(site.folder / "double.ingot")
    assert 'file "absent.ingot": No such file' in refusal(site, "absent.ingot", port)
    assert "`ingot build` failed" in refusal(site, "text.onnx", port)
    assert "--precision=fp16 cannot change an engine" in refusal(site, "double.ingot", "--precision=fp16", port)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in refusal(site, "double.ingot", port, f"--grpc-port={taken.getsockname()[1]}")


def test_what_is_missing_is_named(site, tmp_path):
    assert "does not start" in refusal(site, "a.onnx", INGOT_PYTHON=str(tmp_path / "absent"))
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ray'] = None")
    assert "pip install '.[serve]'" in refusal(site, "a.onnx", PYTHONPATH=str(tmp_path))
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['ingot'] = None")
    assert "needs Ingot's Python package" in refusal(site, "a.onnx", PYTHONPATH=str(tmp_path))
