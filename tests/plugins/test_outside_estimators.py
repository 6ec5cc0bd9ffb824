"""Estimators from other libraries: matrix formats, cross-fitting and column references."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array, random_array
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import matai
from matai_sklearn import matrices
from support import DATA_DIRECTORY, make_dataset

HISTOGRAM_BOOSTING = "sklearn.ensemble.HistGradientBoostingRegressor"
TARGET_ENCODER = {"use": "sklearn", "estimator": "sklearn.preprocessing.TargetEncoder"}
PROBES = """
import numpy as np
from scipy.sparse import issparse, vstack
from sklearn.base import BaseEstimator

inputs = []


class SparseProbe(BaseEstimator):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class FirstColumn(SparseProbe):
    def fit(self, X, y):
        inputs.append(X)
        return self

    def transform(self, X):
        inputs.append(X)
        return X[:, :1]


class DoubleFirstRow(SparseProbe):
    def fit_resample(self, X, y):
        inputs.append(X)
        return vstack([X, 2 * X[:1]], format="csr"), np.append(y, y[0])


class CategoricalSampler(BaseEstimator):
    def __init__(self, categorical_features=None):
        self.categorical_features = categorical_features

    def fit_resample(self, X, y):
        inputs.append(X[:, self.categorical_features])
        return X, y
"""


def build_learner(estimator, filters=(), scale="auto", **params):
    if not estimator.startswith("sklearn."):
        pytest.importorskip(estimator.partition(".")[0])
    settings = {"estimator": estimator, "params": params, "scale": scale}
    return matai.learner("sklearn", filters=list(filters), **settings)


@pytest.fixture
def probes(tmp_path, monkeypatch):
    (tmp_path / "estimator_probes.py").write_text(PROBES)
    monkeypatch.syspath_prepend(tmp_path)
    matai.allow("estimator_probes")
    import estimator_probes

    estimator_probes.inputs.clear()
    return estimator_probes


@pytest.fixture(scope="module")
def sparse_data():
    """A sparse table whose first column has negative, zero, positive and missing values."""
    generator = np.random.default_rng(0)
    X = random_array((2100, 1000), density=0.003, rng=generator).toarray()
    X[:, 0] = generator.choice([-1, 0, 1, np.nan], 2100, p=[0.03, 0.91, 0.03, 0.03])
    y = np.nan_to_num(X[:, 0], nan=5) + generator.normal(0, 0.01, 2100)
    names = [f"x{index}" for index in range(1000)]
    data = make_dataset(y=y).with_matrix(names, csr_array(X))
    assert data.is_sparse
    return data


def make_dose_frame():
    """Return a frame whose target decreases with `dose` and increases with `age`.

    Its first column is categorical.
    """
    generator = np.random.default_rng(0)
    site = generator.integers(4, size=300)
    dose, age = generator.random((2, 300))
    y = site % 2 - 2 * dose + age + generator.normal(0, 0.05, 300)
    return pd.DataFrame(
        {"site": np.array(list("abcd"))[site], "dose": dose, "age": age, "y": y}
    ).round(4)


def compute_effect(model, frame, column):
    """Return the mean change in the prediction as `column` goes from 0.1 to 0.9."""
    low, high = (model.predict(frame.assign(**{column: value})) for value in (0.1, 0.9))
    return (high - low).mean()


def test_xgboost_classifies_reuters_words():
    data = matai.load(DATA_DIRECTORY / "reuters-grain.arff.gz")
    is_test = np.arange(len(data)) % 10 == 0
    learner = build_learner("xgboost.XGBClassifier", ["words"], n_estimators=5, max_depth=2)
    test = data.take(is_test)
    assert (learner.fit(data.take(~is_test)).predict_codes(test) == test.y).mean() > 0.97


@pytest.mark.parametrize("max_dense_size", [matrices.MAX_DENSE_SIZE, 0])
@pytest.mark.parametrize("estimator", ["xgboost.XGBRegressor", "lightgbm.LGBMRegressor"])
def test_zero_differs_from_missing_in_any_batch(
    sparse_data, estimator, max_dense_size, monkeypatch
):
    monkeypatch.setattr(matrices, "MAX_DENSE_SIZE", max_dense_size)
    monkeypatch.setattr(matrices, "BATCH_SIZE", 1_000_000)
    # Scaling would centre the first column, and so remove its zeros.
    learner = build_learner(estimator, scale=False, n_estimators=3, max_depth=3, learning_rate=1)
    model = learner.fit(sparse_data)
    predictions = model.predict(sparse_data)
    np.testing.assert_allclose(predictions, sparse_data.y, atol=0.1)
    small_batch = sparse_data.take(range(100)).compact()
    assert not small_batch.is_sparse
    np.testing.assert_array_equal(model.predict(small_batch), predictions[:100])


def test_xgboost_with_500_categories_predicts_a_small_batch():
    generator = np.random.default_rng(0)
    is_rare = generator.random(6000) < 0.5
    category = np.where(is_rare, generator.integers(2, 500, 6000), generator.integers(2, size=6000))
    data = make_dataset(category=pd.Categorical(category), y=category == 1)
    model = build_learner("xgboost.XGBClassifier", n_estimators=3, max_depth=2).fit(data)
    batch = data.take(range(100))
    np.testing.assert_array_equal(model.predict_codes(batch), batch.y)


def test_too_many_explicit_zeros_are_refused(sparse_data, monkeypatch):
    monkeypatch.setattr(matrices, "MAX_DENSE_SIZE", 0)
    monkeypatch.setattr(matrices, "MAX_EXPLICIT_ZEROS", 2000)
    with pytest.raises(matai.DataError, match="limit of 2,000 values"):
        build_learner("xgboost.XGBRegressor").fit(sparse_data)


def test_estimator_fitted_on_dense_rows_predicts_a_sparse_batch(sparse_data):
    training = sparse_data.take(range(100)).compact()
    model = build_learner("sklearn.svm.SVR").fit(training)
    np.testing.assert_allclose(model.predict(sparse_data)[:100], model.predict(training))


@pytest.mark.parametrize("max_dense_size", [matrices.MAX_DENSE_SIZE, 0])
def test_transformer_receives_one_format(sparse_data, probes, max_dense_size, monkeypatch):
    monkeypatch.setattr(matrices, "MAX_DENSE_SIZE", max_dense_size)
    probe = {"use": "sklearn", "estimator": "estimator_probes.FirstColumn"}
    model = matai.learner("linear", filters=[probe]).fit(sparse_data)
    model.predict(sparse_data.take([0]).compact())
    model.predict(sparse_data)
    assert set(map(matrices.is_sparse_matrix, probes.inputs)) == {max_dense_size == 0}


def test_sampler_keeps_sparse_data_sparse(sparse_data, probes):
    classes = matai.Attribute("class", "nominal", ("a", "b"))
    data = sparse_data.ignoring(["x0"]).with_columns({classes: np.arange(2100) % 2})
    data = data.with_target("class")
    rows = matai.filtered(data, ["sklearn estimator=estimator_probes.DoubleFirstRow"])
    assert matrices.is_sparse_matrix(probes.inputs[0])
    assert rows.is_sparse
    np.testing.assert_array_equal(rows.X, np.vstack([data.X, 2 * data.X[:1]]))


def test_target_encoder_is_cross_fitted():
    generator = np.random.default_rng(0)
    signal = generator.integers(6, size=1200)
    y = generator.random(1200) < (signal + 0.5) / 6
    noise = generator.integers(500, size=1200)
    data = make_dataset(signal=pd.Categorical(signal), noise=pd.Categorical(noise), y=y)
    training = data.take(range(800))
    test = data.take(range(800, 1200))
    model = matai.learner("logistic", filters=[TARGET_ENCODER]).fit(training)
    best_auc = roc_auc_score(test.y, signal[800:])
    assert roc_auc_score(test.y, model.predict_proba(test)[:, 1]) > best_auc - 0.02


def test_target_encoder_is_seeded_and_takes_an_integer_regression_target():
    frame = make_dose_frame()
    data = make_dataset(site=frame["site"], y=(10 * frame["y"]).round(), task="regression")
    seed = matai.derive_seed(3, "sklearn")
    encoder = TargetEncoder(target_type="continuous", cv=KFold(shuffle=True, random_state=seed))
    expected = encoder.fit_transform(frame[["site"]], data.y)
    np.testing.assert_allclose(matai.filtered(data, [TARGET_ENCODER], seed=3).X, expected)


@pytest.mark.parametrize(
    ("estimator", "params"),
    [
        ("xgboost.XGBRegressor", {"monotone_constraints": "(0,1,0)"}),
        ("xgboost.XGBRegressor", {"monotone_constraints": [0, 1]}),
        ("xgboost.XGBRegressor", {"monotone_constraints": {"dose": 1}}),
        ("lightgbm.LGBMRegressor", {"monotone_constraints": [0, 1, 0]}),
        (HISTOGRAM_BOOSTING, {"monotonic_cst": [0, 1, 0]}),
        ("sklearn.tree.DecisionTreeRegressor", {"monotonic_cst": {"dose": 1}}),
    ],
)
def test_monotone_constraint_applies_to_the_intended_column(estimator, params):
    frame = make_dose_frame()
    model = build_learner(estimator, **params).fit(matai.Dataset.from_pandas(frame))
    assert compute_effect(model, frame, "dose") >= 0
    assert compute_effect(model, frame, "age") > 0.3


def test_interaction_constraints_apply_to_the_intended_columns():
    frame = make_dose_frame()
    frame["y"] = frame["dose"] * frame["age"] + frame["dose"] * (frame["site"] == "a")
    learner = build_learner("xgboost.XGBRegressor", interaction_constraints="[[0], [1, 2]]")
    model = learner.fit(matai.Dataset.from_pandas(frame))
    site_effects = [compute_effect(model, frame.assign(site=site), "dose") for site in "ab"]
    age_effects = [compute_effect(model, frame.assign(age=age), "dose") for age in (0.1, 0.9)]
    assert site_effects[0] == pytest.approx(site_effects[1], abs=1e-5)
    assert age_effects[1] - age_effects[0] > 0.3


@pytest.mark.parametrize("columns", [[0], ["site"], [True, False, False]])
def test_categorical_features_are_passed_as_codes(columns):
    frame = make_dose_frame()
    frame.loc[::9, "site"] = None
    data = matai.Dataset.from_pandas(frame)
    model = build_learner(HISTOGRAM_BOOSTING, categorical_features=columns, max_iter=10).fit(data)
    reference = HistGradientBoostingRegressor(categorical_features=[0], max_iter=10)
    np.testing.assert_allclose(model.predict(data), reference.fit(data.X, data.y).predict(data.X))


def test_column_transformer_receives_the_intended_columns():
    frame = make_dose_frame()
    transformers = [
        ["site", {"estimator": "sklearn.preprocessing.OneHotEncoder"}, [0]],
        ["dose", {"estimator": "sklearn.preprocessing.StandardScaler"}, ["dose"]],
    ]
    encoder = {"estimator": "sklearn.compose.ColumnTransformer"}
    steps = [
        ["encode", encoder | {"params": {"transformers": transformers}}],
        ["fit", {"estimator": "sklearn.linear_model.Ridge"}],
    ]
    model = build_learner("sklearn.pipeline.Pipeline", steps=steps).fit(make_dataset(**frame))
    columns = ColumnTransformer([("a", OneHotEncoder(), [0]), ("b", StandardScaler(), [1])])
    reference = make_pipeline(columns, Ridge()).fit(frame, frame["y"])
    np.testing.assert_allclose(model.predict(frame), reference.predict(frame))


@pytest.mark.parametrize("columns", [[0], ["site"], "auto"])
def test_sampler_receives_the_intended_categorical_columns(probes, columns):
    frame = make_dose_frame()
    data = make_dataset(**frame.assign(y=frame["y"] > 1))
    sampler = {"use": "sklearn", "estimator": "estimator_probes.CategoricalSampler"}
    matai.filtered(data, [sampler | {"params": {"categorical_features": columns}}])
    np.testing.assert_array_equal(probes.inputs[0], data.X[:, :1])


def test_smotenc_interpolates_only_numeric_columns():
    pytest.importorskip("imblearn")
    frame = make_dose_frame()
    data = make_dataset(**frame.assign(y=frame["y"] > 1))
    sampler = {"use": "sklearn", "estimator": "imblearn.over_sampling.SMOTENC"}
    rows = matai.filtered(data, [sampler | {"params": {"categorical_features": [0]}}])
    assert rows.features[0].labels == tuple("abcd")
    assert len(rows) == 2 * np.bincount(data.y).max()
    assert not np.isin(rows.column("dose")[300:], frame["dose"]).any()


@pytest.mark.parametrize(
    ("constraints", "filters", "message"),
    [
        ([1, 0, 0], [], "'site', whose categories have no order"),
        ([0, 1, 0, 0], [], "has 4 values, but the estimator receives 3 features"),
        ({"dosage": 1}, [], "refers to column 'dosage'"),
        ([0, 1, 0], ["one_hot"], "ambiguous"),
        ([0, 1, 0], ["pca"], "ambiguous"),
    ],
)
def test_unresolvable_column_references_are_refused(constraints, filters, message):
    learner = build_learner("xgboost.XGBRegressor", filters, monotone_constraints=constraints)
    with pytest.raises(matai.SpecError, match=message):
        learner.fit(make_dataset(**make_dose_frame()))


def test_column_references_in_a_search_are_refused_if_encoding_moves_columns():
    learner = matai.learner(
        "sklearn",
        estimator="sklearn.model_selection.GridSearchCV",
        params={
            "estimator": {"estimator": HISTOGRAM_BOOSTING},
            "param_grid": {"categorical_features": [[0]]},
        },
    )
    with pytest.raises(matai.SpecError, match="changes their indices"):
        learner.fit(make_dataset(**make_dose_frame()))
