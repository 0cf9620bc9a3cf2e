"""The models of tools/wide_models.py come to the same steps from either of PyTorch's exporters."""

import json
import os
from collections import Counter

import pytest
import torch

import ingot
from accuracy import relative_error
from process import run
from wide_models import models, seeded

MODELS = models(small=True)


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_both_exporters_give_the_same_layers(name, tmp_path):
    model, feed = seeded(MODELS[name], "cpu"), MODELS[name].inputs(MODELS[name].batches[0])
    result = model(*feed.values())
    want = (result[0] if isinstance(result, tuple) else result).numpy()
    kinds = []
    for options in ({"dynamo": False, "opset_version": 17}, {"dynamo": True}):
        path = tmp_path / f"{len(kinds)}.onnx"
        torch.onnx.export(model, tuple(feed.values()), path, input_names=list(feed), **options)
        engine = ingot.build(path, device="cpu", time_limit=0)
        got = next(iter(engine.run({key: value.numpy() for key, value in feed.items()}).values()))
        assert relative_error(got, want) < 1e-3
        engine.save(tmp_path / "engine")
        steps = json.loads(run(os.environ["INGOT"], "inspect", tmp_path / "engine", "--json").stdout)["steps"]
        kinds.append(Counter(step["kind"] for step in steps))
    # Where a transpose or a cast falls differs between the exporters, and with it the number of pointwise kernels.
    for counts in kinds:
        del counts["kernel"]
    assert kinds[0] == kinds[1]
