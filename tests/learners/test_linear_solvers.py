"""The compiled solvers of svm, logistic and linear, against references and in batches."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize_scalar
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.svm import SVC, LinearSVC

import matai
from matai.base.cancel import Cancelled, open_cancel_scope
from matai.components.fold_batch import FoldBatch
from matai_linear import fitting
from matai_svm import decomposition, workspace
from support import assert_batch_matches_single_fits, load_example, make_dataset


def load_weighted_example(name):
    data = load_example(name)
    return data.with_weights(np.arange(len(data)) % 3 + 0.5, relative=False)


def assert_proportional(actual, expected, tolerance):
    slope = np.vdot(actual, expected) / np.vdot(expected, expected)
    assert slope > 0
    np.testing.assert_allclose(actual / slope, expected, atol=tolerance)


@pytest.mark.parametrize("name", ["svm", "logistic"])
@pytest.mark.parametrize("dataset_name", ["labor", "glass", "soybean"])
def test_batch_matches_single_fits(name, dataset_name):
    data = load_example(dataset_name)
    shuffled = data.take(np.random.default_rng(0).permutation(len(data))[:203])
    assert_batch_matches_single_fits(name, shuffled)


@pytest.mark.parametrize("name", ["svm", "logistic"])
def test_batch_matches_single_fits_with_degenerate_folds(name):
    # One fold has no column and one has a single class.
    data = make_dataset(x=[1.0] * 9 + [2.0], y=["a"] + ["b"] * 9)
    assert_batch_matches_single_fits(name, data)


def test_primal_svm_batch_matches_single_fits(monkeypatch):
    monkeypatch.setattr(workspace, "MAX_DUAL_ROWS", 10)
    assert_batch_matches_single_fits("svm", load_example("glass"))


@pytest.mark.parametrize("name", ["svm", "logistic"])
def test_batch_is_declined_if_a_feature_varies_only_by_rounding(name):
    data = make_dataset(x=[0.3, 0.1 + 0.2] * 3, y=list("ababab"))
    rows = np.arange(6, dtype=np.int32)
    batch = FoldBatch(data, [rows[:4]], [rows[4:]], [1])
    assert matai.learner(name).fit_and_score_batch(batch) is None


@pytest.mark.parametrize("dataset_name", ["credit-g", "soybean"])
def test_logistic_matches_sklearn_on_categorical_features(dataset_name):
    data = load_weighted_example(dataset_name).take(np.arange(0, 680, 3))
    model = matai.learner("logistic l2=3").fit(data)
    X = model.design.matrix(data)
    reference = LogisticRegression(alpha=3, tol=1e-9, max_iter=9999).fit(X, data.y, data.weights)
    actual = model.scores(data)[:, reference.classes_]
    np.testing.assert_allclose(actual, reference.predict_proba(X), atol=1e-4)
    expected_means = np.average(X, axis=0, weights=data.weights)
    np.testing.assert_allclose(model.column_means, expected_means, atol=1e-12)


@pytest.mark.parametrize("dataset_name", ["labor", "glass"])
def test_blas_and_compiled_logistic_solvers_agree(dataset_name, monkeypatch):
    data = load_weighted_example(dataset_name)
    expected = matai.learner("logistic").fit(data).scores(data)
    monkeypatch.setattr(fitting, "MIN_BLAS_COLUMNS", 0)
    monkeypatch.setattr(fitting, "MIN_BLAS_VALUES", 0)
    np.testing.assert_allclose(
        matai.learner("logistic").fit(data).scores(data), expected, atol=1e-5
    )


@pytest.mark.parametrize("min_blas_products", [0, np.inf])
def test_linear_matches_sklearn_on_categorical_features(min_blas_products, monkeypatch):
    monkeypatch.setattr(fitting, "MIN_BLAS_PRODUCTS", min_blas_products)
    data = load_weighted_example("labor").with_target("duration")
    data = data.take(~np.isnan(data.y))
    model = matai.learner("linear l2=2").fit(data)
    X = model.design.matrix(data)
    expected = Ridge(2).fit(X, data.y, data.weights).predict(X)
    np.testing.assert_allclose(model.predict(data), expected)


def test_design_matrix_matches_hand_calculation():
    colours = pd.Categorical(["red", "blue", None, "blue"], ["red", "blue", "green"])
    data = make_dataset(colour=colours, x=[1, np.nan, 3, np.inf], y=list("abab"))
    # Infinity becomes 5, one range above the maximum, so the mean is 3.
    expected = [[0, 1, 0], [0.5, 0, 1], [0.5, 0, 1], [1, 0, 1]]
    np.testing.assert_allclose(matai.Design.of(data, "range").matrix(data), expected)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_weighted_svm_margins_match_libsvm(kernel):
    data = load_weighted_example("credit-g").take(np.arange(300))
    model = matai.learner(f"svm kernel={kernel} c=2 gamma=0.1").fit(data)
    X = model.design.matrix(data)
    reference = SVC(kernel=kernel, C=2, gamma=0.1, tol=1e-5).fit(X, data.y, data.weights.copy())
    actual = model.compute_margins(X) if kernel == "rbf" else model.raw_scores(data)
    assert_proportional(actual[:, 0], reference.decision_function(X), 0.01)


def test_svm_converges_with_more_free_variables_than_the_working_set_holds():
    row_count = decomposition.MAX_WORKING_SET_SIZE + 100
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.random((row_count, 8)))
    data = matai.Dataset.from_pandas(frame.assign(y=generator.choice(["a", "b"], row_count)))
    model = matai.learner("svm kernel=rbf c=100 gamma=30").fit(data)
    assert model.size() > decomposition.MAX_WORKING_SET_SIZE
    # A free support vector has a margin of 1.
    margins = model.compute_margins(model.design.matrix(data))[:, 0] * (2 * data.y - 1)
    assert np.isclose(margins / np.median(margins), 1, atol=2e-3).sum() >= model.size()


def test_primal_svm_margins_match_liblinear(monkeypatch):
    monkeypatch.setattr(workspace, "MAX_DUAL_ROWS", 10)
    data = load_weighted_example("credit-g")
    model = matai.learner("svm c=0.1").fit(data)
    X = model.design.matrix(data)
    reference = LinearSVC(C=0.1, dual=False, tol=1e-9).fit(X, data.y, data.weights.copy())
    assert_proportional(model.raw_scores(data)[:, 0], reference.decision_function(X), 1e-4)


def test_svm_slope_minimises_the_smoothed_log_loss():
    data = load_weighted_example("ionosphere")
    margins = matai.learner("svm").fit(data).raw_scores(data)[:, 0] * (2 * data.y - 1)
    smoothing = 1 / (data.class_weights()[data.y] + 2)

    def compute_loss(factor):
        return data.weights @ (np.logaddexp(0, -factor * margins) + smoothing * factor * margins)

    assert minimize_scalar(compute_loss).x == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "dataset_name"), [("svm", "glass"), ("logistic", "glass"), ("linear", "cpu")]
)
def test_cancelled_fit_raises(name, dataset_name):
    data = load_example(dataset_name)
    with open_cancel_scope() as cancel:
        cancel()
        with pytest.raises(Cancelled):
            matai.learner(name).train(data, 1)
