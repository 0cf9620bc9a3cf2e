"""`ingot exec`, as a script written for trtexec would use it."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest

from process import run

QUICK = ["--builderOptimizationLevel=0", "--warmUp=0", "--duration=0"]
NUMBER = r"([0-9.e+-]+)"
STAMP = r"\[\d\d/\d\d/\d{4}-\d\d:\d\d:\d\d\] \[I\] "


@pytest.fixture
def trtexec(ingot, dense):
    np.load("x.npy").tofile("x.raw")
    return lambda *flags, **options: ingot("exec", *QUICK, *flags, **options)


def read_json(path):
    return json.loads(Path(path).read_text())


def outputs(trtexec, *flags):
    trtexec(*flags, "--shapes=x:2x2", "--loadInputs=x:x.raw", "--exportOutput=y.json")
    return read_json("y.json")


def test_the_line_of_the_public_report_builds_an_engine(ingot, dense):
    flags = f"--onnx={dense} --saveEngine=swin_b.engine --buildOnly --verbose"
    lines = ingot("exec", *flags.split()).stdout.splitlines()
    assert re.fullmatch(rf"&&&& RUNNING Ingot\.exec \[Ingot v[\d.]+\] # ingot exec {flags}", lines[0])
    assert lines[-1] == lines[0].replace("RUNNING", "PASSED")
    assert any(re.fullmatch(f"{STAMP}Engine built in {NUMBER} sec.", line) for line in lines)
    assert not any("Throughput" in line for line in lines)
    ingot("run", "swin_b.engine", "--input", "x.npy", "--output", "out")
    assert np.load("out/output_0.npy").tolist() == [[5, 0, 9], [12, 5, 18]]


def test_the_summary_agrees_with_the_exported_times(trtexec):
    text = trtexec("--onnx=model.onnx", "--iterations=20", "--infStreams=2", "--exportTimes=times.json").stdout
    times = read_json("times.json")
    assert len(times) == 40
    spans = [f"{end}{phase}Ms" for phase in ("Enq", "H2d", "Compute", "D2h") for end in ("start", "end")]
    assert list(times[0]) == [*spans, "h2dMs", "computeMs", "d2hMs", "latencyMs"]

    summary = re.sub(STAMP, "", text).split("=== Performance summary ===\n")[1].splitlines()
    names = ["min", "max", "mean", "median", r"percentile\(90%\)", r"percentile\(95%\)", r"percentile\(99%\)"]
    pattern = ", ".join(f"{name} = {NUMBER} ms" for name in names)
    labels = ["Latency", "Enqueue Time", "H2D Latency", "GPU Compute Time", "D2H Latency"]
    rows = [
        re.fullmatch(f"{label}: {pattern}", line).groups() for label, line in zip(labels, summary[1:6], strict=True)
    ]
    ms = np.array([query["latencyMs"] for query in times])
    expected = [ms.min(), ms.max(), ms.mean(), np.median(ms), *np.sort(ms)[[35, 37, 39]]]
    assert list(map(float, rows[0])) == pytest.approx(expected, rel=1e-4)
    throughput = float(re.fullmatch(f"Throughput: {NUMBER} qps", summary[0])[1])
    wall_time = float(re.fullmatch(f"Total Host Walltime: {NUMBER} s", summary[6])[1])
    assert throughput * wall_time == pytest.approx(40, rel=1e-4)
    compute_time = float(re.fullmatch(f"Total GPU Compute Time: {NUMBER} s", summary[7])[1])
    assert compute_time == pytest.approx(ms.sum() / 1000, rel=1e-4)


def test_outputs_profiles_and_layers_are_exported(trtexec):
    flags = ["--exportProfile=profile.json", "--exportLayerInfo=layers.json", "--profilingVerbosity=detailed"]
    exported = outputs(trtexec, "--onnx=model.onnx", *flags)
    assert exported == [{"name": "y", "dimensions": "2x3", "values": [5, 0, 9, 12, 5, 18]}]
    count, step = read_json("profile.json")
    assert list(step) == ["name", "timeMs", "averageMs", "medianMs", "percentage"]
    assert step["timeMs"] == pytest.approx(count["count"] * step["averageMs"], rel=1e-4)
    assert step["percentage"] == 100
    info = read_json("layers.json")
    (layer,) = info["Layers"]
    assert info["Bindings"] == ["x", "y"]
    assert layer["Name"] == step["name"] == "projection + activation #1"
    assert [tensor["Name"] for tensor in layer["Inputs"] + layer["Outputs"]] == ["x", "y"]
    assert layer["Outputs"][0]["Format/Datatype"] == "Row major linear FP32"
    trtexec("--onnx=model.onnx", "--exportLayerInfo=layers.json", "--skipInference")
    assert read_json("layers.json")["Layers"] == [layer["Name"]]


def test_profiles_stay_apart(trtexec, model):
    nodes = 't = Transpose(x) s = MatMul(t, x) p = MatMul(x, s) y = Einsum<equation = "ij->i">(p)'
    path = model(f"g (float[n, m] x) => (float[n] y) {{ {nodes} }}", "square.onnx")
    first = ["--profile=0", "--minShapes=x:2x2", "--optShapes=x:3x2", "--maxShapes=x:1024x16"]
    second = ["--profile=1", "--optShapes='x':1x512"]
    done = trtexec(f"--onnx={path}", "--saveEngine=e.plan", *first, *second)
    assert "x=2x2+3x2+1024x16" in done.stdout and "y with dimensions 3 " in done.stdout
    assert "x with dimensions 1x512" in trtexec("--loadEngine=e.plan", "--useProfile=1").stdout
    assert "y with dimensions 6 " in trtexec("--loadEngine=e.plan", "--shapes=*:6x2").stdout
    assert "outside the range 2 to 16" in trtexec("--loadEngine=e.plan", "--shapes=x:2x512", status=1).stderr


@pytest.mark.parametrize(
    "flags, filled",
    [
        ("--maxShapes=x:4x2", "4x2+4x2+4x2"),
        ("--minShapes=x:1x2 --maxShapes=x:4x2", "1x2+4x2+4x2"),
        ("--minShapes=x:1x2 --optShapes=x:3x2", "1x2+3x2+3x2"),
    ],
)
def test_a_partial_profile_is_filled_in(trtexec, flags, filled):
    assert f"x={filled}" in trtexec("--onnx=model.onnx", "--skipInference", *flags.split()).stdout


def test_names_hold_colons_and_inputs_may_be_scalars(trtexec, model):
    path = model('add (float[n] "in:0", float k) => (float[n] y) { y = Add("in:0", k) }', "add.onnx")
    for shapes in ("'in:0':5,k:scalar", "in:0:5,k:"):
        assert "y with dimensions 5 " in trtexec(f"--onnx={path}", f"--shapes={shapes}").stdout


def test_the_implicit_batch_sizes_the_first_axis(trtexec):
    text = trtexec("--onnx=model.onnx", "--maxBatch=8", "--batch=4").stdout
    assert "x=1x2+4x2+8x2" in text
    assert "y with dimensions 4x3" in text


@pytest.mark.parametrize(
    ("flags", "precision"),
    [("", "tf32"), ("--noTF32", "fp32"), ("--fp16 --bf16", "fp16"), ("--bf16", "bf16"), ("--best", "fp16")],
)
def test_the_narrowest_allowed_precision_is_taken(trtexec, flags, precision):
    assert f"Precision: {precision}\n" in trtexec("--onnx=model.onnx", "--skipInference", *flags.split()).stdout


def test_int8_takes_its_ranges_from_a_cache_or_warns(trtexec, model):
    ones = ", ".join(["1"] * 256)
    model(f"sums (float[1, 16] x) => (float[1, 16] y) <float[16, 16] w = {{{ones}}}> {{ [sum] y = MatMul(x, w) }}")
    np.full(16, 3, np.float32).tofile("x.raw")
    scale = np.array(1 / 127, ">f4").tobytes().hex()
    Path("ranges.cache").write_text(f"TRT-8601-EntropyCalibration2\nx: {scale}\n")

    def result(*flags):
        notes = trtexec("--onnx=model.onnx", "--loadInputs=x:x.raw", "--exportOutput=y.json", *flags).stderr
        return round(read_json("y.json")[0]["values"][0]), "for timing only" in notes

    # The cache says that x stays within 1, so int8 clips each 3.
    assert result("--int8", "--calib=ranges.cache") == (16, False)
    assert result("--best", "--calib=ranges.cache") == (16, False)
    assert result("--calib=ranges.cache") == (48, False)
    assert (
        result("--int8", "--calib=ranges.cache", "--precisionConstraints=obey", "--layerPrecisions=su*:fp32")[0] == 48
    )
    assert result("--int8") == (48, True)
    obey = "--int8", "--calib=ranges.cache", "--precisionConstraints=obey"
    assert result(*obey, "--layerPrecisions=sum:int8,*:fp32")[0] == 16


@pytest.mark.parametrize("precision", ["--fp16", "--bf16"])
@pytest.mark.parametrize(
    ("flags", "is_exact"),
    [
        ("--precisionConstraints=obey --layerPrecisions=*:fp32", True),
        ("--precisionConstraints=obey --layerPrecisions=dense[0]:fp32", True),
        ("--precisionConstraints=prefer --layerOutputTypes=dense[0]:fp32", True),
        ("--precisionConstraints=obey --layerPrecisions=dense0:fp32", False),
        ("--layerPrecisions=*:fp32", False),
    ],
)
def test_a_layer_is_held_in_fp32(trtexec, precision, flags, is_exact):
    """The name `dense[0]`, read as a glob, would match `dense0`."""
    weights = np.random.default_rng(0).uniform(0.5, 1, (2, 64, 64)).astype(np.float32)
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 20]>
        g (float[8, 64] x) => (float[8, 64] y, float[8, 64] z) { y = MatMul(x, v) n = Neg(x) z = MatMul(n, w) }""")
    model.graph.initializer.extend(map(onnx.numpy_helper.from_array, weights, "vw"))
    model.graph.node[0].name, model.graph.node[2].name = "dense[0]", "dense0"
    onnx.save(model, "two.onnx")
    x = weights[1, :8]
    x.tofile("x.raw")
    trtexec("--onnx=two.onnx", precision, *flags.split(), "--loadInputs=x:x.raw", "--dumpRawBindingsToFile")
    y = np.fromfile(next(Path().glob("y.output.*")), np.float32)
    assert np.allclose(y, (x @ weights[0]).ravel(), rtol=2e-6, atol=0) == is_exact


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--layerPrecisions=projection:fp16", 'layer "projection": it cannot be float16'),
        ("--fp16 --layerOutputTypes=projection:int32", "it cannot be int32"),
        ("--fp16 --layerPrecisions=absent:fp16", 'no ONNX node is named "absent"'),
    ],
)
def test_a_constraint_that_cannot_be_met_fails_or_warns(trtexec, flags, words):
    for mode, status in ("obey", 1), ("prefer", 0):
        assert (
            words
            in trtexec("--onnx=model.onnx", f"--precisionConstraints={mode}", *flags.split(), status=status).stderr
        )


@pytest.mark.parametrize(
    ("flags", "idle"),
    [
        ("--loadEngine=dense.ingot", "--fp16 --calib=c --layerPrecisions=*:fp32 --workspace=1 --tacticSources=-CUDNN"),
        ("--onnx=model.onnx --skipInference", "--exportOutput=y.json --dumpProfile --infStreams=2"),
        ("--onnx=model.onnx", "--atol=1 --accuracyThreshold=0"),
    ],
)
def test_a_flag_of_a_phase_that_is_left_out_is_noted(trtexec, engine, flags, idle):
    noted = re.findall(r"\[W\] (--\w+) changes nothing", trtexec(*flags.split(), *idle.split()).stderr)
    assert set(noted) >= {flag.split("=")[0] for flag in idle.split()}
    assert not set(noted) & {flag.split("=")[0] for flag in flags.split()}


def test_formats_change_the_types_of_inputs_and_outputs(trtexec):
    np.load("x.npy").astype(np.float16).tofile("x.raw")
    outputs(
        trtexec,
        "--onnx=model.onnx",
        "--inputIOFormats=fp16:chw",
        "--outputIOFormats=int32:chw",
        "--dumpRawBindingsToFile",
    )
    assert np.fromfile("y.output.2.3.int32.raw", np.int32).tolist() == [5, 0, 9, 12, 5, 18]


@pytest.mark.parametrize(("metric", "loss"), [("l0", 1 / 6), ("l1", 0.5), ("l2", 1.5), ("lInf", 3), ("cos", 0.00743)])
def test_reference_outputs_pass_or_fail_the_run(trtexec, metric, loss):
    np.array([5, 3, 9, 12, 5, 18], np.float32).tofile("y.raw")
    flags = ["--onnx=model.onnx", "--shapes=x:2x2", "--loadInputs=x:x.raw", "--loadRefOutputs=y:y.raw"]
    flags.append(f"--accuracyAlgorithm={metric}")
    trtexec(*flags, f"--accuracyThreshold={loss * 1.01}")
    assert "above the threshold" in trtexec(*flags, f"--accuracyThreshold={loss * 0.99}", status=1).stderr


def test_flags_of_every_release_are_accepted_and_idle_ones_noted(trtexec):
    honoured = "--workspace=64 --memPoolSize=workspace:0.5G --streams=1 --nvtxMode=verbose --includeDataTransfers"
    idle = "--explicitBatch --heuristic --minTiming=1 --useCudaGraph --noCudaGraph --noSpinWait --vc --sparsity=enable"
    notes = trtexec("--onnx=model.onnx", *honoured.split(), *idle.split()).stderr
    assert re.findall(r"\[W\] (--\w+) changes nothing", notes) == [flag.split("=")[0] for flag in idle.split()]


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--fp61", 2, "Unknown option: --fp61"),
        ("--fp16=0", 2, "takes no value"),
        ("--iterations=many", 2, "whole number"),
        ("--useDLACore=0", 2, "DLA"),
        ("--sparsity=force", 2, "prune"),
        ("--inputIOFormats=fp16:hwc8", 2, "row-major"),
        ("--stronglyTyped --fp16", 2, "contradicts"),
        ("--inputIOFormats=int8:chw", 1, "not scaled"),
        ("--fp16 --precisionConstraints=obey --layerPrecisions=projection:bf16", 1, "computes in float16"),
        ("--shapes=z:1x2", 1, 'no tensor "z"'),
        ("--useProfile=1", 1, "no profile 1"),
        ("--shapes=x:3x2 --loadInputs=x:x.raw", 1, "has 16 bytes"),
        ("--staticPlugins=absent.so", 1, "absent.so"),
    ],
)
def test_what_cannot_be_honoured_fails(trtexec, flags, status, words):
    done = trtexec("--onnx=model.onnx", *flags.split(), status=status)
    assert words in done.stderr
    assert done.stdout.splitlines()[-1].startswith("&&&& FAILED")


@pytest.mark.parametrize(
    "flags",
    [
        "--onnx=model.onnx --saveEngine=./model.onnx",
        "--loadEngine=dense.ingot --exportTimes=dense.ingot",
        "--onnx=model.onnx --loadInputs=x:x.raw --exportOutput=x.raw",
        "--onnx=model.onnx --saveEngine=both --exportProfile=both",
    ],
)
def test_nothing_that_it_reads_or_writes_is_replaced(trtexec, engine, flags):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert "would replace" in trtexec(*flags.split(), status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_it_needs_a_gpu_unless_the_cpu_is_named(trtexec, monkeypatch):
    monkeypatch.delenv("INGOT_DEVICE")
    assert "cuda:99" in trtexec("--onnx=model.onnx", "--device=99", status=1).stderr


def test_copies_and_runs_on_a_gpu_follow_the_drivers_rules(ingot, dense):
    build = ingot.path.parent.parent
    if not (build / "fake_cuda/driver").exists():
        pytest.skip("the fake driver needs CUDA's headers")
    flags = [*QUICK, f"--onnx={dense}", "--device=1", "--infStreams=2", "--exportTimes=times.json"]
    on_fake_gpu = [Path(__file__).parent.parent / "fake_cuda/run", build, ingot.path]
    done = run(*on_fake_gpu, "exec", *flags, timeout=120)
    assert done.stderr == ""
    assert "device: cuda:1" in done.stdout
    times = read_json("times.json")
    assert len(times) == 20
    assert all(query["computeMs"] > 0 and query["endH2dMs"] <= query["startComputeMs"] for query in times)


def test_an_int8_engine_without_data_warns_at_every_load(ingot, trtexec, dense):
    trtexec(f"--onnx={dense}", "--int8", "--saveEngine=timing.ingot")
    for _ in range(2):
        assert "use it for timing only" in ingot("run", "timing.ingot", "--input", "x.npy").stderr
    ingot("build", dense, "-o", "real.ingot", "--precision", "int8", "--calibration", "x.npy")
    assert "timing only" not in ingot("run", "real.ingot", "--input", "x.npy").stderr
