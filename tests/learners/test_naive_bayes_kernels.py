"""The kernels of `naive_bayes`, against a direct calculation and against single fits."""

import numpy as np
import pytest
from scipy.stats import norm

import matai
from matai.base.cancel import Cancelled, open_cancel_scope
from matai.data.preparation import prepare_training_data
from support import assert_batch_matches_single_fits, load_example, make_dataset


@pytest.mark.parametrize("name", ["labor", "glass", "soybean"])
def test_batch_matches_single_fits(name):
    data = load_example(name)
    assert_batch_matches_single_fits("naive_bayes", data)
    shuffled_rows = np.random.default_rng(0).permutation(len(data))[:50]
    assert_batch_matches_single_fits("naive_bayes", data.take(shuffled_rows))


def test_batch_in_groups_matches_single_fits(monkeypatch):
    data = prepare_training_data(load_example("iris"))
    monkeypatch.setattr("matai_naive_bayes.fitting.MAX_TABLE_VALUES", 80)
    assert_batch_matches_single_fits("naive_bayes", data)


def test_batch_finds_constant_columns_in_each_fold():
    x = [0.3, 0.1 + 0.2] * 10
    x[0] = 5
    assert_batch_matches_single_fits("naive_bayes", make_dataset(x=x, y=list("ab") * 10))


def test_probabilities_match_normal_masses_with_many_distinct_values():
    generator = np.random.default_rng(0)
    classes = np.arange(900) % 2
    x = (generator.normal(size=900) + classes).round(2)
    precision = np.ptp(x) / (len(np.unique(x)) - 1)
    rounded = np.rint(x / precision) * precision
    normals = [norm(rounded[classes == c].mean(), rounded[classes == c].std()) for c in (0, 1)]
    masses = np.transpose(
        [
            normal.cdf(rounded + precision / 2) - normal.cdf(rounded - precision / 2)
            for normal in normals
        ]
    )
    data = make_dataset(x=x, y=np.array(["a", "b"])[classes])
    actual = matai.learner("naive_bayes").fit(data).predict_proba(data)
    np.testing.assert_allclose(actual, masses / masses.sum(axis=1, keepdims=True), atol=1e-9)


def test_probabilities_match_normal_masses_of_narrow_intervals():
    classes = np.arange(400) % 5
    x = np.random.default_rng(0).permutation(400) - 200.0
    data = make_dataset(x=x, y=np.array(list("abcde"))[classes])
    normals = [norm(x[classes == code].mean(), x[classes == code].std()) for code in range(5)]
    masses = np.transpose([normal.cdf(x + 0.5) - normal.cdf(x - 0.5) for normal in normals])
    actual = matai.learner("naive_bayes").fit(data).predict_proba(data)
    np.testing.assert_allclose(actual, masses / masses.sum(axis=1, keepdims=True), rtol=2e-12)


def test_precision_counts_signed_zeros_once_and_skips_infinities():
    data = make_dataset(x=[-0.0, 0.0, 3, 6, np.inf, -np.inf, np.nan, 6], y=list("abababab"))
    (table,) = matai.learner("naive_bayes").fit(data).tables
    np.testing.assert_allclose(table, [[1.5, 4], [1.5, np.sqrt(8)], [3, 3]])


def test_class_without_values_gets_pooled_moments():
    data = make_dataset(x=[0, 1, 2, 3, 4, np.nan], y=list("aabbbc"))
    (table,) = matai.learner("naive_bayes").fit(data).tables
    np.testing.assert_allclose(table[:, 2], [2, np.sqrt(2), 1])


def test_infer_rejects_rows_that_are_not_aligned():
    data = load_example("iris")
    model = matai.learner("naive_bayes").fit(data)
    with pytest.raises(matai.DataError, match="tables of 18 values"):
        model.infer(data.with_features([0, 1]))


def test_cancelled_fit_raises():
    with open_cancel_scope() as cancel:
        cancel()
        with pytest.raises(Cancelled):
            matai.learner("naive_bayes").train(load_example("iris"), 1)
