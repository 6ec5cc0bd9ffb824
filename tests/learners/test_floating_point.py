"""Rounding noise, float32 copies and values near the limits of float64."""

import numpy as np
import pandas as pd
import pytest

import matai
from matai.helpers.arrays import widen_float32
from matai.sklearn import Classifier
from support import (
    FAULTS_DIRECTORY,
    LEARNERS,
    REGRESSORS,
    load_example,
    make_dataset,
    make_small_learner,
)

NEAR_CONSTANT = FAULTS_DIRECTORY / "near-constant-column"
RIDGE = {"use": "sklearn", "estimator": "sklearn.linear_model.Ridge"}
SCALER = {"use": "sklearn", "estimator": "sklearn.preprocessing.StandardScaler"}
TREES_AND_RULES = ["c45", "part", "ripper", "cart", "id3", "stump", "one_r", "adtree"]
FILTERS = [name for name in matai.installed()["filter"] if name != "sklearn"]


@pytest.mark.parametrize("spec", ["linear", "mlp", "model_tree", RIDGE])
def test_near_constant_column_does_not_affect_regression(spec):
    model = matai.learner(spec).fit(matai.load(NEAR_CONSTANT / "data.csv"))
    new_rows = pd.read_csv(NEAR_CONSTANT / "new.csv")
    predictions = model.predict(new_rows)
    assert predictions[0] == pytest.approx(-1.3, abs=0.2)
    np.testing.assert_allclose(predictions, model.predict(new_rows.assign(share_total=1.0)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", ["logistic", "svm", "mlp", "naive_bayes", "linear", "model_tree"])
def test_rounding_noise_is_equivalent_to_a_constant(name, dtype):
    generator = np.random.default_rng(0)
    x = generator.normal(size=80)
    y = x + generator.normal(size=80)
    # The noise is correlated with the target, so a learner that reads it would use it.
    total = 1 + np.sign(y).astype(dtype) * np.finfo(dtype).eps
    total[::9] = np.nan
    frame = pd.DataFrame({"x": x, "total": total, "other": np.where(x > 1, np.inf, x)})
    frame["y"] = y if name in REGRESSORS and name != "mlp" else y > 0
    constant_frame = frame.assign(total=np.where(np.isnan(total), np.nan, 1.0))
    noisy_model = make_small_learner(name).fit(make_dataset(**frame))
    constant_model = make_small_learner(name).fit(make_dataset(**constant_frame))
    for rows in (frame, frame.assign(total=0.99)):
        np.testing.assert_allclose(noisy_model.scores(rows), constant_model.scores(rows), atol=1e-9)


@pytest.mark.parametrize(("offset", "step"), [(0, 1e-200), (1, 1e-9), (1.7e15, 1)])
def test_small_real_variation_is_not_treated_as_noise(offset, step):
    y = np.tile([0.0, 1.0, 3.0], 10)
    data = make_dataset(x=offset + step * y, y=y, task="regression")
    predictions = matai.learner("linear", l2=1e-9).fit(data).predict(data)
    np.testing.assert_allclose(predictions, y, atol=0.1)


def test_widened_float32_equals_its_shortest_text():
    generator = np.random.default_rng(0)
    values = generator.uniform(1, 8, (9000, 2)) * 10.0 ** generator.integers(-9, 6, (9000, 2))
    values[0] = np.nan, -np.inf
    float32_values = np.asfortranarray(values, np.float32)
    np.testing.assert_array_equal(
        widen_float32(float32_values), float32_values.astype(str).astype(float)
    )


@pytest.mark.parametrize("name", TREES_AND_RULES)
def test_float32_copy_of_iris_has_the_same_scores(name, tmp_path):
    data = load_example("iris")
    model = make_small_learner(name).fit(data)
    frame = data.to_pandas().drop(columns="class")
    expected = model.scores(data)
    for dtype in ("float32", "Float32", {frame.columns[3]: "float32"}):
        np.testing.assert_array_equal(model.scores(frame.astype(dtype)), expected)
    frame.astype("float32").to_parquet(tmp_path / "iris.parquet")
    np.testing.assert_array_equal(model.scores(tmp_path / "iris.parquet"), expected)


@pytest.mark.parametrize("name", TREES_AND_RULES)
@pytest.mark.parametrize("decimals", [1, 15])
def test_float32_copy_of_an_array_has_the_same_predictions(name, decimals):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 3)).round(decimals)
    y = X.sum(axis=1) + generator.normal(size=300) > 0
    X[::11, 1] = np.nan
    estimator = Classifier(name).fit(X, y)
    np.testing.assert_array_equal(
        estimator.predict_proba(X.astype(np.float32)), estimator.predict_proba(X)
    )


def test_c45_separates_values_that_float32_cannot():
    data = make_dataset(x=np.repeat([0.1 - 2e-12, 0.1 - 1e-12], 10), y=np.repeat(["a", "b"], 10))
    np.testing.assert_array_equal(matai.learner("c45").fit(data).predict_codes(data), data.y)


def make_huge_datasets():
    generator = np.random.default_rng(0)
    x, z = generator.uniform(-1, 1, (2, 40))
    features = {
        "wide": np.where(np.arange(40) % 7, x * 1.79e308, np.nan),
        "extremes": np.sign(x) * 1.79e308,
        "constant": np.full(40, 1.7e308),
        "outlier": np.where(np.arange(40) == 3, -1.79e308, z),
        "z": z,
    }
    datasets = [make_dataset(**features, y=x + z > 0), make_dataset(**features, y=(x + z) * 4e99)]
    # Without these two columns every range is finite, so the scaling filters accept the table.
    return [*datasets, *(data.ignoring(["wide", "extremes"]) for data in datasets)]


@pytest.mark.parametrize(
    "spec",
    [
        *LEARNERS,
        RIDGE,
        RIDGE | {"scale": False},
        {"use": "svm", "kernel": "rbf"},
        *({"use": "cart", "prune": "none", "filters": [name]} for name in [*FILTERS, SCALER]),
    ],
    ids=str,
)
def test_huge_features_give_finite_scores_or_a_data_error(spec):
    """pytest's configuration turns any NumPy warning into a failure."""
    learner = make_small_learner(spec) if isinstance(spec, str) else matai.learner(spec)
    for data in make_huge_datasets():
        if learner.find_unsupported_reason(data):
            continue
        new_rows = pd.DataFrame(dict.fromkeys(data.schema.names, (1.79e308, -1.79e308)))
        try:
            model = learner.fit(data)
            scores = np.vstack([model.scores(data), model.scores(new_rows)])
        except matai.DataError:
            continue
        assert np.isfinite(scores).all()


@pytest.mark.parametrize("name", REGRESSORS)
def test_target_near_1e160_is_rejected(name):
    x = np.random.default_rng(0).random(30)
    with pytest.raises(matai.DataError, match=r"limit is 1e\+100"):
        make_small_learner(name).fit(make_dataset(x=x, y=x * 1e160))
