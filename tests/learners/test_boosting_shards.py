"""Gradient boosting on several shards and threads, and the bounds that prune its split search."""

import threading
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array

import matai
from matai.base.cancel import Cancelled, open_cancel_scope
from matai.base.parallel import use_fit_threads
from matai_gradient_boosting import booster

SPECS = [
    "gradient_boosting iterations=6 min_leaf=5",
    "gradient_boosting iterations=6 min_leaf=5 sample=0.6 features=0.95 bins=400",
    "gradient_boosting iterations=auto max_iterations=4 folds=2 loss=absolute",
]


def make_mixed_dataset(class_count, row_count=1500):
    """Return two blocks of dense features, sparse features, categories and missing values."""
    generator = np.random.default_rng(0)
    X = generator.normal(size=(row_count, 90))
    X[:, :16] *= generator.random((row_count, 16)) < 0.2
    category = generator.integers(6, size=row_count)
    signal = X[:, 0] + X[:, 20] * X[:, 85] + X[:, 89] + category % 3
    X[generator.random(X.shape) < 0.05] = np.nan
    frame = pd.DataFrame(X).add_prefix("x").assign(category=pd.Categorical(category), y=signal)
    if class_count:
        frame["y"] = pd.qcut(signal, class_count, labels=list("abc")[:class_count])
    return matai.Dataset.from_pandas(frame)


@pytest.mark.parametrize("class_count", [0, 2, 3])
@pytest.mark.parametrize("spec", SPECS)
def test_scores_do_not_depend_on_threads_or_shards(spec, class_count, monkeypatch):
    data = make_mixed_dataset(class_count)
    unsharded_scores = matai.learner(spec).fit(data).scores(data)
    monkeypatch.setattr(booster, "MIN_SHARD_ROWS", 300)
    monkeypatch.setattr(booster, "SPARSE_BINS_PER_SEGMENT", 16)
    serial_scores = matai.learner(spec).fit(data).scores(data)
    with use_fit_threads(3):
        parallel_scores = matai.learner(spec).fit(data).scores(data)
    np.testing.assert_array_equal(parallel_scores, serial_scores)
    np.testing.assert_allclose(serial_scores, unsharded_scores, atol=1e-9)


def test_cancelled_fit_stops_its_workers(monkeypatch):
    monkeypatch.setattr(booster, "MIN_SHARD_ROWS", 300)
    data = make_mixed_dataset(2)
    initial_thread_count = threading.active_count()
    with use_fit_threads(2), open_cancel_scope() as cancel:
        monkeypatch.setattr(matai, "report_progress", lambda *_: cancel())
        with pytest.raises(Cancelled):
            matai.learner("gradient_boosting iterations=1000").fit(data)
    assert threading.active_count() == initial_thread_count


def test_sparse_and_dense_columns_give_the_same_model(monkeypatch):
    monkeypatch.setattr("matai.columns.sparse.MAX_DENSE_SIZE", 0)
    generator = np.random.default_rng(0)
    densities = np.geomspace(0.9, 0.01, 200)
    X = generator.integers(1, 4, (300, 200)) * (generator.random((300, 200)) < densities) * 1.0
    frame = pd.DataFrame(X).add_prefix("x")
    target = X[:, ::9].sum(axis=1) + generator.normal(size=300)
    dense = matai.Dataset.from_pandas(frame.assign(y=target))
    attributes = [matai.Attribute(f"sparse_{name}") for name in frame]
    sparse = dense.ignoring(frame.columns).with_matrix(attributes, csr_array(X))
    assert sparse.is_sparse
    learner = matai.learner("gradient_boosting iterations=5 min_leaf=4")
    training_rows = np.arange(300) % 4 > 0
    np.testing.assert_allclose(
        learner.fit(sparse.take(training_rows)).scores(sparse),
        learner.fit(dense.take(training_rows)).scores(dense),
    )


def list_left_masks(column):
    """Return the left side of every split of `column`, with missing values on either side."""
    levels = sorted(column.dropna().unique())
    if column.dtype == "category":
        subsets = [subset for size in range(7) for subset in combinations(levels, size)]
    else:
        subsets = [levels[:size] for size in range(len(levels) + 1)]
    masks = [column.isin(subset).to_numpy() for subset in subsets]
    return masks + [mask | column.isna().to_numpy() for mask in masks]


@pytest.mark.parametrize("seed", range(12))
def test_stump_has_the_lowest_error_of_an_exhaustive_search(seed):
    generator = np.random.default_rng(seed)
    frame = pd.DataFrame({f"x{size}": generator.integers(size, size=120) for size in range(2, 11)})
    frame = frame.where(generator.random(frame.shape) > 0.1 * (seed % 2))
    frame = frame.astype({"x3": "category", "x4": "category", "x5": "category"})
    target = generator.normal(size=120)
    data = matai.Dataset.from_pandas(frame.assign(y=target))
    spec = "gradient_boosting iterations=1 max_leaves=2 min_leaf=1 learning_rate=1 l2=0"
    error = ((matai.learner(spec).fit(data).scores(data)[:, 0] - target) ** 2).sum()
    expected = min(
        target[mask].var() * mask.sum() + target[~mask].var() * (~mask).sum()
        for name in frame
        for mask in list_left_masks(frame[name])
        if 0 < mask.sum() < 120
    )
    assert error == pytest.approx(expected, rel=1e-6)
