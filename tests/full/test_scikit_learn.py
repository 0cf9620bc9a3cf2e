"""Trained scikit-learn pipelines, as skl2onnx exports them, predict what scikit-learn does."""

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn import datasets, ensemble, impute, linear_model, neural_network, pipeline, preprocessing, svm, tree

import ingot

SMALL = {"n_estimators": 12, "random_state": 0}


def samples(make, **how):
    x, y = make(400, 8, n_informative=5, random_state=0, **how)
    return np.float32(x), y


def exported(model, x, folder, **options):
    onnx.save(to_onnx(model, x[:1], target_opset={"": 18, "ai.onnx.ml": 3}, **options), folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize(
    "estimator",
    [
        tree.DecisionTreeClassifier(random_state=0),
        ensemble.RandomForestClassifier(n_estimators=13, min_samples_leaf=3, random_state=0),
        ensemble.GradientBoostingClassifier(**SMALL),
        linear_model.LogisticRegression(),
        neural_network.MLPClassifier([8], solver="lbfgs", tol=0.1, random_state=0),
        svm.SVC(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_classifiers(tmp_path, estimator, classes):
    x, y = samples(datasets.make_classification, n_classes=classes)
    x[::7, 2] = np.nan
    model = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), estimator)
    model.fit(x[:300], y[:300] * 3 + 1)
    file = exported(model, x, tmp_path, options={"zipmap": False})
    labels, scores = ingot.build(file, time_limit=0).run({"X": x[300:]}).values()
    np.testing.assert_array_equal(labels, model.predict(x[300:]))
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(scores, model.predict_proba(x[300:]), atol=1e-5)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesRegressor(**SMALL),
        ensemble.GradientBoostingRegressor(**SMALL),
        linear_model.Ridge(),
        svm.SVR(kernel="poly"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_regressors(tmp_path, estimator):
    x, y = samples(datasets.make_regression)
    model = pipeline.make_pipeline(preprocessing.Normalizer(), estimator).fit(x[:300], y[:300] / 100)
    (got,) = ingot.build(exported(model, x, tmp_path), time_limit=0).run({"X": x[300:]}).values()
    np.testing.assert_allclose(got[:, 0], model.predict(x[300:]), atol=1e-4)


def test_the_default_export_of_a_classifier_is_refused_with_the_option_that_it_needs(tmp_path):
    x, y = samples(datasets.make_classification)
    with pytest.raises(ingot.Error, match="zipmap=False"):
        ingot.build(exported(linear_model.LogisticRegression().fit(x, y), x, tmp_path))
