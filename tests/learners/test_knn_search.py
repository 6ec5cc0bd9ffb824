"""knn's batches, and its search through the prefilter and the k-d tree."""

import numpy as np
import pandas as pd
import pytest

import matai
from matai.base.cancel import Cancelled, open_cancel_scope
from matai.base.parallel import use_fit_threads
from matai.neighbours import dense_search
from support import assert_batch_matches_single_fits, load_example, make_dataset


def make_regression(X, categories=None):
    frame = pd.DataFrame(X).add_prefix("x")
    if categories is not None:
        frame = frame.join(pd.DataFrame(categories).add_prefix("c").astype("category"))
    return matai.Dataset.from_pandas(frame.assign(y=np.random.default_rng(1).random(len(X))))


def predict_exhaustively(training, test, k):
    """Return the mean target of each test row's neighbours, as knn's docstring defines it."""
    is_nominal = training.schema.nominal_mask
    minimums = np.where(is_nominal, 0, np.nanmin(training.X, axis=0))
    ranges = np.where(is_nominal, 1, np.nanmax(training.X, axis=0) - minimums)
    rows = (training.X - minimums) / ranges
    predictions = []
    for query in (test.X - minimums) / ranges:
        observed = np.fmax(query, rows)
        differences = (query - rows) / (np.fmax(query, 1) - np.fmin(query, 0))
        farthest = np.fmin(np.maximum(observed, 1 - observed), 1)
        differences = np.where(np.isnan(differences), farthest, differences)
        distances = (np.where(is_nominal, query != rows, differences) ** 2).sum(axis=1)
        predictions.append(training.y[distances <= np.sort(distances)[k - 1] * (1 + 1e-12)].mean())
    return predictions


def assert_matches_exhaustive_search(data, k=5, test_count=70):
    training = data.take(np.arange(test_count, len(data)))
    test = data.take(np.arange(test_count))
    actual = matai.learner(f"knn k={k}").fit(training).predict(test)
    np.testing.assert_allclose(actual, predict_exhaustively(training, test, k), rtol=1e-11)


@pytest.mark.parametrize("spec", ["knn", "knn k=20 weighting=distance", "knn k=1000"])
@pytest.mark.parametrize("name", ["labor", "glass", "cpu", "vote"])
def test_batch_matches_single_fits(spec, name):
    data = load_example(name)
    shuffled = data.take(np.random.default_rng(0).permutation(len(data)))
    assert_batch_matches_single_fits(spec, shuffled)


def test_batch_matches_single_fits_with_a_tree():
    X = np.random.default_rng(0).normal(size=(1200, 2))
    assert_batch_matches_single_fits("knn weighting=distance", make_regression(X))


def test_batch_scales_extreme_columns_as_a_single_fit_does():
    generator = np.random.default_rng(0)
    data = make_dataset(
        infinite=[np.inf, -np.inf, *generator.random(38)],
        outlier=[1e300, *generator.random(39) * 1e-30],
        rounded=[0.3, 0.1 + 0.2] * 20,
        single=[2.5, *[np.nan] * 39],
        y=generator.random(40),
    )
    assert_batch_matches_single_fits("knn weighting=distance", data)


@pytest.mark.parametrize("feature_count", [2, 12])
def test_prefilter_keeps_neighbours_that_float32_cannot_distinguish(feature_count):
    generator = np.random.default_rng(0)
    centres = generator.random((3, feature_count))
    X = centres[generator.integers(3, size=1500)] + generator.random((1500, feature_count)) * 1e-5
    assert_matches_exhaustive_search(make_regression(X))


@pytest.mark.parametrize("k", [1, 5, 80])
@pytest.mark.parametrize("row_count", [300, 2600])
def test_missing_and_out_of_range_values_match_exhaustive_search(row_count, k):
    generator = np.random.default_rng(0)
    X = generator.random((row_count, 4))
    X[:30] = X[:30] * 3 - 1
    X[:, :2][generator.random((row_count, 2)) < 0.3] = np.nan
    X[:70:4, 2] = np.nan
    categories = generator.integers([3, 300], size=(row_count, 2)).astype(float)
    categories[generator.random((row_count, 2)) < 0.1] = np.nan
    assert_matches_exhaustive_search(make_regression(X, categories), k)


def test_more_categorical_features_than_a_byte_can_count():
    generator = np.random.default_rng(0)
    categories = generator.integers(12, size=(150, 280))
    assert_matches_exhaustive_search(make_regression(generator.random((150, 1)), categories), 3, 20)


def test_thousands_of_tied_rows_all_vote():
    X = (np.random.default_rng(0).random((5000, 2)) < 0.2) + 0.5
    assert_matches_exhaustive_search(make_regression(X))


def test_scores_do_not_depend_on_threads_or_other_queries(monkeypatch):
    monkeypatch.setattr(dense_search, "MIN_TASK_VALUES", 1)
    data = make_regression(np.random.default_rng(0).normal(size=(2600, 6)))
    model = matai.learner("knn weighting=distance").fit(data)
    expected = model.scores(data.take(np.arange(200)))
    with use_fit_threads(3):
        np.testing.assert_array_equal(model.scores(data.take(np.arange(200))), expected)
    np.testing.assert_array_equal(model.scores(data.take([150])), expected[[150]])


def test_cancelled_prediction_raises():
    data = load_example("glass")
    model = matai.learner("knn").fit(data)
    with open_cancel_scope() as cancel:
        cancel()
        with pytest.raises(Cancelled):
            model.scores(data)


@pytest.mark.parametrize("k", [1, 40, 700])
def test_runs_of_identical_rows_match_exhaustive_search(k):
    generator = np.random.default_rng(0)
    X = generator.integers(3, size=(2500, 2)) + 0.5
    X[generator.random(X.shape) < 0.1] = np.nan
    X[:35] += generator.random((35, 2))
    assert_matches_exhaustive_search(make_regression(X), k)


@pytest.mark.parametrize("feature_count", [1, 8])
def test_ties_among_distinct_rows_overflow_within_a_tile(feature_count):
    # Every third query has categories of its own, so all 2,930 training rows tie.
    categories = np.random.default_rng(0).integers(1400, size=(3000, feature_count))
    categories[:70:3] = 1400 + np.arange(24)[:, None]
    assert_matches_exhaustive_search(make_regression(np.empty((3000, 0)), categories), 1)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_duplicate_queries_get_the_scores_of_single_queries(monkeypatch, thread_count):
    monkeypatch.setattr(dense_search, "MIN_TASK_VALUES", 1)
    data = load_example("labor")
    model = matai.learner("knn weighting=distance").fit(data)
    rows = np.random.default_rng(0).integers(20, size=200)
    expected = np.vstack([model.scores(data.take([row])) for row in range(20)])[rows]
    with use_fit_threads(thread_count):
        np.testing.assert_array_equal(model.scores(data.take(rows)), expected)


def test_batch_matches_single_fits_with_duplicate_rows():
    X = np.random.default_rng(0).integers(4, size=(1200, 2)) + 0.5
    assert_batch_matches_single_fits("knn weighting=distance", make_regression(X))
