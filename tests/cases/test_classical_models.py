"""The operators of ai.onnx.ml give ONNX Runtime's results. tests/full/test_scikit_learn.py has trained models."""

import make_contrib
import numpy as np
import pytest
from make_contrib import Case, Fed, f32
from onnx import numpy_helper
from random_inputs import normal
from test_cases import both_ways, faults

MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]


def ml(op, *inputs, opset=3, **attributes):
    listed = {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in attributes.items()}
    return Case(op, *inputs, domain="ai.onnx.ml", opset=opset, **listed)


def features(rng):
    x, whole = Fed(normal(rng, 5, 3), "n"), Fed(rng.integers(-2, 4, (5, 3)), "n")
    gaps = Fed(np.where(x.value > 0.5, np.nan, x.value.round()), "n")
    for each in x, whole, Fed(np.float64(x.value), "n"):
        yield ml("Scaler", each, offset=normal(rng, 3), scale=normal(rng, 3))
    yield ml("Scaler", x, offset=[1.0], scale=[2.0])
    for norm in "MAX", "L1", "L2":
        yield ml("Normalizer", Fed(x.value * f32([[0], [1], [1], [1], [1]]), "n"), norm=norm)
    yield ml("Binarizer", x, threshold=0.2)
    yield ml("Imputer", gaps, imputed_value_floats=normal(rng, 3), replaced_value_float=np.nan)
    yield ml("Imputer", gaps, imputed_value_floats=[7.0], replaced_value_float=-1.0)
    yield ml("Imputer", whole, imputed_value_int64s=[7, 8, 9], replaced_value_int64=1)
    yield ml("ArrayFeatureExtractor", x, np.array([2, 0]))
    yield ml("ArrayFeatureExtractor", normal(rng, 4), Fed(np.array([[3], [0]]), "n"))
    yield ml("FeatureVectorizer", x, x, x, inputdimensions=[3, 2, 4])
    yield ml("OneHotEncoder", whole, cats_int64s=[3, 0, -1])
    yield ml("OneHotEncoder", whole, cats_int64s=[3, 2, 1, 0, -1, -2], zeros=0)
    yield ml("LabelEncoder", whole, keys_int64s=[3, 0], values_floats=[0.5, 2.0], default_float=9.0)
    yield ml("LabelEncoder", gaps, keys_floats=[np.nan, -1.0], values_int64s=[5, 6], opset=4)


def linear_models(rng):
    x = Fed(normal(rng, 9, 4), "n")
    yield ml("LinearRegressor", x, coefficients=normal(rng, 4), intercepts=[0.5])
    yield ml("LinearRegressor", x, coefficients=normal(rng, 8), targets=2)
    for transform in "NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO":
        weights = {"coefficients": normal(rng, 12) * (np.arange(12) >= 4), "intercepts": [0.0, 1.0, -1.0]}
        yield ml("LinearClassifier", x, classlabels_ints=[7, 3, 5], post_transform=transform, wanted="xx", **weights)
    yield ml("SVMRegressor", x, coefficients=normal(rng, 4), rho=[0.5], n_supports=0, kernel_params=[0.0] * 3)
    for kernel in "LINEAR", "POLY", "RBF", "SIGMOID":
        how = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 3.0], "support_vectors": normal(rng, 24)}
        yield ml("SVMRegressor", x, coefficients=normal(rng, 6), rho=[0.1], n_supports=6, **how)
    yield ml("SVMRegressor", x, coefficients=normal(rng, 6), rho=[0.1], n_supports=6, one_class=1, **how)
    for counts in [4, 2], [1, 2, 1, 2]:
        classes, pairs = len(counts), len(counts) * (len(counts) - 1) // 2
        how |= {"vectors_per_class": counts, "classlabels_ints": [9, 8, 7, 6][:classes], "wanted": "xx"}
        how |= {"coefficients": normal(rng, 6 * (classes - 1)), "rho": normal(rng, pairs)}
        yield ml("SVMClassifier", x, **how)
        yield ml("SVMClassifier", x, prob_a=normal(rng, pairs), prob_b=normal(rng, pairs), **how)


def forest(rng, prefix, votes_of, depth=3, weights=normal):
    """The attributes of three trees. Each has one path of that depth, and `votes_of(tree)` names its targets."""
    nodes, votes = [], []
    for tree in range(3):
        for level in range(depth):
            children = rng.permutation([2 * level + 1, 2 * level + 2])
            test = rng.choice(MODES), rng.integers(3), float(rng.integers(-1, 2)), rng.integers(2)
            nodes += [(tree, 2 * level, *test, *children), (tree, 2 * level + 1, "LEAF", 0, 0.0, 0, 0, 0)]
        nodes.append((tree, 2 * depth, "LEAF", 0, 0.0, 0, 0, 0))
    for tree, number, mode, *_ in nodes:
        votes += [(tree, number, target, float(weights(rng, 1)[0])) for target in votes_of(tree) if mode == "LEAF"]
    names = "treeids nodeids modes featureids values missing_value_tracks_true truenodeids falsenodeids".split()
    names = [f"nodes_{name}" for name in names] + [
        f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")
    ]
    return dict(zip(names, map(np.array, [*zip(*nodes, strict=True), *zip(*votes, strict=True)]), strict=True))


def trees(rng):
    values = rng.choice(f32([-2, -1, 0, 1, 2, np.nan]), (60, 3))
    x = Fed(values, "n")
    for aggregate in "SUM", "AVERAGE", "MIN", "MAX":
        for targets, votes_of in [(1, lambda _: [0]), (3, lambda _: [0, 2]), (40, lambda tree: [tree % 2 * 30])]:
            # ONNX Runtime drops the base value of a target without votes, against the specification.
            base = normal(rng, targets) * np.isin(np.arange(targets), votes_of(0) + votes_of(1))
            how = {"n_targets": targets, "aggregate_function": aggregate, "base_values": base}
            yield ml("TreeEnsembleRegressor", x, **how, **forest(rng, "target", votes_of))
    yield ml(
        "TreeEnsembleRegressor", Fed(np.float64(values), "n"), n_targets=1, **forest(rng, "target", lambda _: [0], 20)
    )

    op, three, two = "TreeEnsembleClassifier", {"classlabels_int64s": [5, 9, 2]}, {"classlabels_int64s": [5, 9]}
    yield ml(op, x, wanted="xx", **three, **forest(rng, "class", lambda _: [0, 1, 2]))
    boosted = {"post_transform": "SOFTMAX", "base_values": normal(rng, 3)}
    yield ml(op, x, wanted="xx", **three, **boosted, **forest(rng, "class", lambda tree: [tree]))
    boosted = {"post_transform": "LOGISTIC", "base_values": [0.2]}
    yield ml(op, x, wanted="xx", **two, **boosted, **forest(rng, "class", lambda _: [0]))
    yield ml(op, x, wanted="xx", **two, **forest(rng, "class", lambda _: [0], weights=lambda rng, n: rng.random(n) / 3))
    yield ensemble(x)


def ensemble(x, **changes):
    tensors = {
        "nodes_modes": np.uint8([6, 0, 6]),
        "nodes_splits": f32([0, 0.5, 0]),
        "membership_values": f32([2, -2, 0, 7, np.nan, 1, np.nan]),
        "leaf_weights": f32([1, 2, 4, 8, 16]),
    }
    branches = {"truenodeids": [1, 0, 3], "trueleafs": [0, 1, 1], "falsenodeids": [2, 1, 4], "falseleafs": [1, 1, 1]}
    how = {f"nodes_{name}": value for name, value in branches.items()}
    how |= {"nodes_featureids": [0, 1, 2], "tree_roots": [0, 2], "leaf_targetids": [0, 1, 0, 1, 1], "n_targets": 2}
    how |= {name: numpy_helper.from_array(value) for name, value in tensors.items()}
    return ml("TreeEnsemble", x, opset=5, **how | changes)


@both_ways
@pytest.mark.parametrize("family", [features, linear_models, trees])
def test_results_are_onnx_runtimes(tmp_path, family, program):
    make_contrib.write_family(tmp_path, family)
    passed, failed = faults(program, tmp_path)
    assert failed == {}
    assert len(passed) == len(list(tmp_path.iterdir()))


def test_an_unknown_category_fails_the_run_if_the_encoder_says_so(tmp_path):
    case = ml(
        "OneHotEncoder", Fed(np.array([1, 4]), "n"), cats_int64s=[1, 2], zeros=0, expected=[f32([[1, 0], [0, 0]])]
    )
    case.write(tmp_path / "case")
    assert "out of range" in faults("run_cases", tmp_path)[1]["case"]


X = Fed(normal(0, 2, 3))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (ensemble(X, nodes_truenodeids=[1, 0, 3], nodes_trueleafs=[0, 0, 1]), "a tree has a cycle"),
        (ensemble(X, nodes_falsenodeids=[5, 1, 4]), "node 0 has no false branch"),
        (ensemble(X, nodes_featureids=[0, 1, 3]), "more features than there are"),
        (ensemble(X, nodes_featureids=[0, 1]), '"nodes_featureids" must hold 3 numbers'),
        (ensemble(X, leaf_targetids=[0, 1, 0, 1, 2]), "names target 2, of 2"),
        (ensemble(X, tree_roots=[-1]), "names node -1"),
        (ensemble(X, post_transform=4), "PROBIT is not supported"),
        (ml("LinearRegressor", X, coefficients=[1.0] * 5, targets=2), "do not make 2 rows"),
        (ml("LinearClassifier", X, coefficients=[1.0] * 6, classlabels_strings=["a", "b"]), "integer labels"),
        (ml("ZipMap", X, classlabels_int64s=[0, 1, 2]), "zipmap=False"),
    ],
)
def test_unsupported_and_invalid_nodes_are_refused_by_cause(tmp_path, case, cause):
    assert cause in case.refusal(tmp_path)
