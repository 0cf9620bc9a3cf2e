"""Libraries that reach Ingot through ONNX Runtime or through its server. Each runs in a process of its own."""

import os
import sys
import tempfile

import pytest
from serving import Site

import hosts
from process import run

# It fails unless Ingot takes the whole model.
OPTIMUM = """
import numpy as np, onnxruntime, ingot.onnxruntime
from optimum.onnxruntime import ORTModelForFeatureExtraction
from transformers import AutoTokenizer

ingot.onnxruntime.register()
name = "Xenova/all-MiniLM-L6-v2"
whole = onnxruntime.SessionOptions()
whole.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
source = {"subfolder": "onnx", "file_name": "model.onnx"}
ours = ORTModelForFeatureExtraction.from_pretrained(
    name, provider="IngotExecutionProvider", provider_options={"time_limit": 0}, session_options=whole, **source
)
theirs = ORTModelForFeatureExtraction.from_pretrained(name, **source)
assert ours.providers[0] == "IngotExecutionProvider"
for texts in ["One sentence."], ["A longer one, which sets the padding.", "Two.", "And three."]:
    inputs = AutoTokenizer.from_pretrained(name)(texts, padding=True, return_tensors="pt")
    np.testing.assert_allclose(ours(**inputs).last_hidden_state, theirs(**inputs).last_hidden_state, atol=1e-4)
"""

OPTIMUM_GENERATION = """
import onnxruntime, torch, transformers, ingot.onnxruntime
from optimum.onnxruntime import ORTModelForCausalLM

ingot.onnxruntime.register()
torch.manual_seed(0)
config = transformers.GPT2Config(vocab_size=99, n_embd=32, n_layer=2, n_head=2, initializer_range=0.5)
model = transformers.GPT2LMHeadModel(config).eval()
model.save_pretrained("model")
ORTModelForCausalLM.from_pretrained("model", export=True).save_pretrained("exported")
whole = onnxruntime.SessionOptions()
whole.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
ours = ORTModelForCausalLM.from_pretrained("exported", provider="IngotExecutionProvider", session_options=whole)
assert ours.providers[0] == "IngotExecutionProvider"
prompts = {"input_ids": torch.randint(99, (2, 5)), "attention_mask": torch.ones(2, 5, dtype=torch.long)}
assert ours.generate(**prompts, max_new_tokens=12).tolist() == model.generate(**prompts, max_new_tokens=12).tolist()
"""

SCIKIT_LEARN = """
import json, numpy as np, onnxruntime, skl2onnx, ingot.onnxruntime
from sklearn import datasets, decomposition, ensemble, neural_network, pipeline, preprocessing

ingot.onnxruntime.register()
x, y = datasets.load_iris(return_X_y=True)
x, y = x.astype(np.float32), np.array(["setosa", "versicolor", "virginica"])[y]
for last in neural_network.MLPClassifier(random_state=0), ensemble.RandomForestClassifier(5, random_state=0):
    fitted = pipeline.make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(3), last).fit(x, y)
    options = onnxruntime.SessionOptions()
    options.enable_profiling = True
    model = skl2onnx.to_onnx(fitted, x[:1]).SerializeToString()
    session = onnxruntime.InferenceSession(model, options, providers=["IngotExecutionProvider"], enable_fallback=0)
    labels, chances = session.run(None, {"X": x})
    np.testing.assert_array_equal(labels, fitted.predict(x))
    np.testing.assert_allclose([list(row.values()) for row in chances], fitted.predict_proba(x), atol=1e-5)
    ran = [event["args"] for event in json.load(open(session.end_profiling())) if event["cat"] == "Node"]
    print(*sorted({"Ingot" if "Ingot" in each["provider"] else each["op_name"] for each in ran}))
"""

# Its weights are random, so the statistics of one picture stand in for training.
YOLO_EXPORT = """
import numpy as np, torch, ultralytics

torch.manual_seed(0)
model = ultralytics.YOLO("yolo11n.yaml")
model.model.names = {index: f"thing {index}" for index in range(80)}
for layer in model.model.modules():
    if isinstance(layer, torch.nn.BatchNorm2d):
        layer.momentum = 1
picture = np.random.default_rng(0).integers(0, 256, (160, 160, 1), np.uint8).repeat(3, 2)
np.save("picture.npy", picture)
model.model.train()(torch.tensor(picture).permute(2, 0, 1).repeat(8, 1, 1, 1) / 255)
model.export(format="onnx", imgsz=160, simplify=False)
"""
YOLO_PREDICT = """
import sys, numpy as np, ultralytics

picture = np.load("picture.npy")
models = [ultralytics.YOLO(source, task="detect") for source in sys.argv[1:]]
expected, *served = (model(picture, conf=1e-6, max_det=5)[0] for model in models)
assert len(expected.boxes) == 5
for result in served:
    assert result.names[3] == "thing 3"
    np.testing.assert_allclose(result.boxes.data, expected.boxes.data, rtol=1e-3, atol=1e-2)
"""


def run_with(host, source, *words, cwd):
    path = f"{hosts.installed(host)}:{os.environ['PYTHONPATH']}"
    offline = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_CONFIG_DIR": str(cwd)}
    return run(sys.executable, "-c", source, *words, cwd=cwd, env=os.environ | offline | {"PYTHONPATH": path}).stdout


@pytest.fixture
def site(tmp_path):
    with tempfile.TemporaryDirectory(prefix="ray", dir="/tmp") as ray_folder:
        site = Site(tmp_path, ray_folder)
        yield site
        for program in site.programs:
            program.kill()


@pytest.mark.parametrize("source", [OPTIMUM, OPTIMUM_GENERATION], ids=["encoder", "decoder"])
def test_optimum_runs_a_whole_transformer_on_the_provider(tmp_path, source):
    run_with("optimum", source, cwd=tmp_path)


def test_a_scikit_learn_pipeline_leaves_only_its_ml_operators(tmp_path):
    assert run_with("skl2onnx", SCIKIT_LEARN, cwd=tmp_path).splitlines() == [
        "ArrayFeatureExtractor Ingot Reshape Scaler ZipMap",
        "Ingot Scaler TreeEnsembleClassifier ZipMap",
    ]


def test_ultralytics_predicts_through_the_server(site):
    run_with("ultralytics", YOLO_EXPORT, cwd=site.folder)
    program, server = site.serve("yolo11n.onnx", "--time-limit=0")
    program.printed("ready: ")
    sources = "yolo11n.onnx", f"http://{server.http}/yolo11n", f"grpc://{server.grpc}/yolo11n"
    run_with("ultralytics", YOLO_PREDICT, *sources, cwd=site.folder)
