"""PyTorch's modules, through each of its exporters and at several sizes, give PyTorch's own results.

`verify` shares the importer with the engine, so only this sees the importer's mistakes. INGOT_TEST_SEEDS sets how many
times each module is drawn.
"""

import contextlib
import os

import numpy as np
import onnx
import oracles
import pytest
import torch
import torch_modules
from torch.utils._pytree import tree_leaves

import ingot

SEEDS = range(int(os.environ.get("INGOT_TEST_SEEDS", 1)))
pytestmark = pytest.mark.filterwarnings("ignore")


def export_with_torchscript(module, inputs, example, file, seed):
    names = [f"x{i}" for i in range(len(inputs))]
    axes = [{i: axis for i, axis in enumerate(each.axes) if isinstance(axis, str)} for each in inputs]
    if isinstance(module, torch_modules.Scripted):
        module = torch.jit.script(module)
    options = {"dynamic_axes": dict(zip(names, axes, strict=True)), "opset_version": [18, 17, 20, 14][seed % 4]}
    torch.onnx.export(module, example, file, input_names=names, dynamo=False, **options)


def export_with_dynamo(module, inputs, example, file, seed):
    shapes = torch.export.ShapesCollection()
    for each, x in zip(inputs, example, strict=True):
        shapes[x] = {i: torch.export.Dim.AUTO for i, axis in enumerate(each.axes) if isinstance(axis, str)}
    options = {"opset_version": [20, 23, 18][seed % 3], "external_data": False, "verbose": False}
    torch.onnx.export(module, example, file, dynamic_shapes=shapes.dynamic_shapes(module, example), **options)


def difference(got, want):
    """Empty if there is none."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"it is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
    limit = 1e-4 * np.abs(want[np.isfinite(want)]).max(initial=0) if want.dtype.kind == "f" else 0
    if not np.allclose(got, want, rtol=0, atol=limit, equal_nan=True):
        return f"it is off by {np.abs(got - want.astype(float)).max()}"
    return ""


def is_exported_right(model, feeds, position, want):
    """An exporter may fix a size, or take one branch for all sizes. Then ONNX Runtime lacks PyTorch's result too."""
    with contextlib.suppress(oracles.Refusal):
        return not difference(oracles.run(model, [feeds])[0][position], want)
    return False


def count_matches(file, module, runs):
    """Fails for each other output that ONNX Runtime gets right."""
    model, engine, matches = onnx.load(file), None, 0
    for given in runs:
        try:
            wanted = [y.detach().numpy() for y in tree_leaves(module(*given))]
        except (RuntimeError, ValueError, AssertionError):
            continue  # The module does not take this size.
        feeds = {value.name: x.numpy() for value, x in zip(model.graph.input, given, strict=True)}
        try:
            engine = engine or ingot.build(file, time_limit=0)
            results = engine.run(feeds)
            faults = [difference(results[y.name], want) for y, want in zip(model.graph.output, wanted, strict=True)]
        except ingot.Error as error:
            faults = [str(error)] * len(wanted)
        for position, fault in enumerate(faults):
            place = f"output {position} at {[x.shape for x in feeds.values()]}"
            assert not (fault and is_exported_right(model, feeds, position, wanted[position])), f"{place}: {fault}"
        matches += faults.count("")
    return matches


@pytest.fixture(scope="module")
def judged():
    """Whether each test had a result to judge, so that a broken exporter cannot pass by having all skipped."""
    verdicts = []
    yield verdicts
    assert verdicts.count(False) <= 10 + len(verdicts) // 5


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("export", [export_with_torchscript, export_with_dynamo], ids=["torchscript", "dynamo"])
@pytest.mark.parametrize("name", torch_modules.MODULES)
def test_results_are_pytorchs(name, export, seed, tmp_path, judged):
    module, inputs, runs = torch_modules.draw(name, seed)
    judged.append(False)
    try:
        export(module, inputs, runs[0], tmp_path / "model.onnx", seed)
    except Exception as error:
        pytest.skip(f"optional: PyTorch does not export it: {str(error)[:100]!r}")
    if count_matches(tmp_path / "model.onnx", module, runs) == 0:
        pytest.skip("optional: ONNX Runtime does not give PyTorch's results either")
    judged[-1] = True
