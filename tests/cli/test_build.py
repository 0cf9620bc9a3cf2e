import os
import pty
import re
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import onnx
import pytest


def test_a_build_says_its_device_and_what_it_assumed(ingot, dense):
    done = ingot("build", dense, "-o", "a.ingot")
    assert done.stdout == ""
    assert "device: cpu" in done.stderr and "from INGOT_DEVICE" in done.stderr
    assert "assuming 1x2" in done.stderr
    assert "\r" not in done.stderr


def test_the_same_model_and_cache_give_the_same_bytes(ingot, dense):
    for name in "ab":
        ingot("build", dense, "-o", name, "--timing-cache", "timings")
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_a_terminal_shows_progress(ingot, dense):
    ours, theirs = pty.openpty()
    with open(ours, "rb", buffering=0) as screen, open(theirs, "wb") as terminal:
        command = [ingot.path, "build", dense, "-o", "a.ingot"]
        subprocess.run(command, stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"})
        assert b"\r\x1b[Kimporting" in screen.read(4096)


@pytest.mark.parametrize("shape", ["2x2", "2X2", "2,2", "[2, 2]", "(2, 2)", "[2,2]:2x2:2,2"])
def test_shapes_are_read_as_people_type_them(ingot, dense, shape):
    ingot("build", "--shape", f"x={shape}", dense, "-o", "a.ingot", "--time-limit", 0)
    np.save("one.npy", np.ones((1, 2), np.float32))
    assert "its shape is 1x2, but the engine takes 2x2" in ingot.refusal("run", "a.ingot", "--input", "one.npy")


def test_values_may_have_any_letter_case_and_paths_any_letters(ingot, dense):
    Path(dense).rename("mon modèle.onnx")
    flags = ["--device", "CPU", "--precision", "FP32", "--io-type", "y=Float16", "--workspace-limit", "1.5GiB"]
    ingot("build", "mon modèle.onnx", "-o", "été 1.ingot", *flags)
    ingot("run", "été 1.ingot", "--input", "x.npy", "--output", "là bas", "--format", "NPY")
    assert np.load("là bas/output_0.npy").dtype == np.float16


@pytest.mark.parametrize(
    "words, mentions",
    [
        ([], "Usage"),
        (["build", "model.onnx"], "--output"),
        (["frobnicate"], "frobnicate"),
        (["run", "model.onnx", "--fast"], "--fast"),
        (["run", "model.onnx", "--precision", "fp13"], "use fp32"),
        (["run", "model.onnx", "--device", "tpu"], "use cpu"),
        (["run", "model.onnx", "--shape", "2x2"], "NAME=VALUE"),
        (["run", "model.onnx", "--shape", "x=2x"], "not a shape"),
        (["run", "model.onnx", "--shape", "x=-1x2"], "not a shape"),
        (["run", "model.onnx", "--shape", "x=1x2:2x2"], "three shapes"),
        (["run", "model.onnx", "--time-limit", "nan"], "not a time"),
        (["run", "model.onnx", "--workspace-limit", "1X"], "not a size"),
        (["bench", "model.onnx", "--threads", "0"], "not a count"),
    ],
)
def test_mistakes_in_usage_give_status_2(ingot, words, mentions):
    assert mentions in ingot.refusal(*words, status=2)


def test_a_failed_build_keeps_the_older_engine(ingot, engine, model):
    odd = model("odd (float[2] x) => (float[2] z) { y = Frobnicate(x) z = Twiddle(y) }")
    message = ingot.refusal("build", odd, "-o", engine)
    assert "Frobnicate" in message and "Twiddle" in message


@pytest.mark.parametrize(
    "words, mentions",
    [
        (["missing.onnx", "-o", "a.ingot"], "missing.onnx"),
        (["model.onnx", "-o", "nowhere/a.ingot"], "nowhere/a.ingot"),
        (["model.onnx", "-o", "."], "not a folder"),
        (["model.onnx", "-o", "./model.onnx"], "replace its own model"),
        (["model.onnx", "-o", "a.ingot", "--shape", "z=1x2"], '"z"'),
        (["model.onnx", "-o", "a.ingot", "--device", "cuda:99"], "cuda:99"),
        (["dense.ingot", "-o", "a.ingot"], "build from the ONNX file"),
    ],
)
def test_bad_input_gives_status_1(ingot, engine, words, mentions):
    assert mentions in ingot.refusal("build", *words)


@pytest.mark.parametrize("destination", ["weights.bin", "link/weights.bin"])
def test_an_engine_replaces_any_file_but_its_models_external_data(ingot, model, destination):
    add = onnx.load(model("add (float[500] x) => (float[500] y) { y = Add(x, w) }"))
    add.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(500, dtype=np.float32), "w"))
    onnx.save(add, "model.onnx", save_as_external_data=True, location="weights.bin")
    Path("link").symlink_to(".")
    assert "replace its model's external data" in ingot.refusal("build", "model.onnx", "-o", destination)
    Path("older.bin").write_text("older")
    ingot("build", "model.onnx", "-o", "older.bin", "--time-limit", 0)
    ingot("run", "older.bin", "--random")


def test_a_size_above_the_limit_names_the_limit(ingot, dense):
    message = ingot.refusal("build", dense, "-o", "a.ingot", "--shape", f"x=1x2:1x2:{2**31}x2")
    assert f"above the limit of {2**31 - 1}" in message


def test_a_full_disk_keeps_the_older_engine(ingot, dense, engine, each_device):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    message = ingot.refusal("build", dense, "-o", engine, "--time-limit", 0, preexec_fn=limit_files)
    assert "free some space" in message


def has_begun_to_write(process, folder):
    try:
        files = Path(f"/proc/{process.pid}/fd").iterdir()
        return any(os.readlink(file).startswith(str(folder)) and file.stat().st_size > 0 for file in files)
    except OSError:
        return False


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_during_the_save_keeps_the_older_engine(ingot, model, number, each_device):
    large = onnx.load(model("large (float[1] x) => (float[10000000] y) { y = Add(x, w) }"))
    large.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(10**7, dtype=np.float32), "w"))
    onnx.save(large, "model.onnx")
    older = Path("out/a.ingot").resolve()
    older.parent.mkdir()
    for _ in range(5):  # On a busy machine, the save may be over before the signal comes.
        older.write_text("older")
        command = [ingot.path, "build", "model.onnx", "-o", older, "--time-limit", "0"]
        process = subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        while process.poll() is None and not has_begun_to_write(process, older.parent):
            time.sleep(0.0005)
        process.send_signal(number)
        status = process.wait()
        assert list(older.parent.iterdir()) == [older]
        if older.stat().st_size == len("older"):
            assert status == -number
            return
        ingot("run", older, "--random")
    pytest.fail("no signal came during a save")


def test_it_needs_no_home_and_nowhere_to_write(ingot, dense):
    for environment in ({}, {"HOME": "/proc", "TMPDIR": "/proc"}):
        done = ingot("run", Path(dense).resolve(), "-i", Path("x.npy").resolve(), env=environment, cwd="/proc")
        assert "[5, 0, 9, 12, 5, 18]" in done.stdout
        assert "warning" not in done.stderr


def test_doctor_lists_what_it_finds_and_how_to_get_the_rest(ingot):
    lines = ingot("doctor").stdout.splitlines()
    assert any(line.startswith("  ok") and "Highway" in line for line in lines)
    assert any(line.startswith("  ok") and "ingot-worker" in line for line in lines)
    assert all("to fix it" in lines[at + 1] for at, line in enumerate(lines) if line.startswith("  missing"))
    assert lines[-1].startswith("Builds use cpu")
    assert ingot("doctor", "--verbose").stdout.splitlines() == lines


def test_a_cpu_computes_in_fp32_where_16_bits_would_be_slower(ingot, dense, monkeypatch):
    def build(precision):
        notes = ingot("build", dense, "-o", "out.ingot", "--time-limit=0", "--precision", precision).stderr
        return "so here the engine computes in fp32" in notes, "float16" in ingot(
            "inspect", "out.ingot", "--json"
        ).stdout

    assert build("fp16") == (False, True)
    monkeypatch.delenv("INGOT_CPU_EMULATE_HALF")
    assert build("fp16") == (True, False)
    has_bf16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    assert build("bf16") == (not has_bf16, has_bf16)


def idle_exclusions(ingot, dense, patterns):
    flags = [f"--exclude-tactic={pattern}" for pattern in patterns]
    notes = ingot("build", dense, "-o", "out.ingot", "--time-limit=0", *flags).stderr
    return re.findall(r'the pattern "(.*)" matches no tactic', notes)


def test_an_exclusion_that_can_match_no_tactic_is_reported(ingot, dense):
    idle = ["cudnn", "cudn/*", "gemm", "*wgmna*", "ingot/gemm2", "ingot/wgmma", "ingot/int8", "ingot/winograd_6x6"]
    sound = ["CUDNN/*", "*wgmma*", "ingot/gemm", "cudnn/eng7_k2=1_k13=0", "*_256x64", "*_alone", "ingot/mma_???x*", "*"]
    assert idle_exclusions(ingot, dense, idle + sound) == idle


def test_every_name_in_a_back_end_is_known_as_a_tactic(ingot, dense):
    sources = [path.read_text() for path in (Path(__file__).parents[2] / "src/backends").rglob("*.cpp")]
    names = re.findall(r'"((?:ingot|cudnn|cublaslt)/[\w{}=]+)"', "".join(sources))
    assert len(names) > 30
    assert idle_exclusions(ingot, dense, {name.replace("{}", "*") + "*" for name in names}) == []


def test_a_rebuilt_engine_keeps_its_mode(ingot, dense, engine):
    Path(engine).chmod(0o600)
    before = Path(engine).stat()
    ingot("build", dense, "-o", engine, "--time-limit=0")
    assert Path(engine).stat().st_ino != before.st_ino and Path(engine).stat().st_mode == before.st_mode


def test_a_timeout_stops_a_build_before_its_tuning(ingot, model):
    calls = "\n".join(
        f'<domain: "", opset_import: ["": 20]> F{i} (x) => (y) {{ a = F{i + 1}(x)  y = F{i + 1}(a) }}'
        for i in range(19)
    )
    last = '<domain: "", opset_import: ["": 20]> F19 (x) => (y) { y = Sin(x) }'
    path = model(f"g (float[n] x) => (float[n] y) {{ y = F0(x) }} {calls} {last}")
    assert "the timeout of 0.1 s passed while importing" in ingot.refusal("build", path, "-o", "a", "--timeout", 0.1)
