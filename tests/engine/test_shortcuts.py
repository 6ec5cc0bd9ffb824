"""Performance optimizations take effect, and do not change any result."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import matai
from matai.base.arrays import Floats
from matai.base.context import get_fit_context
from matai.jit import kernel
from matai.jit.vectors import (
    LANE_COUNT,
    MAX_LOG_ERROR,
    approximate_log2,
    load_vector8,
    store_vector,
)
from matai.trees import Recipe, prediction, split_finder, workspace
from matai.trees.ranks import compute_coarse_codes, compute_ranks
from support import load_example, make_dataset

PREFILTERED_SPECS = [
    "cart prune=none min_leaf=1",
    "cart prune=none min_leaf=7 criterion=entropy",
    "stump",
    "random_forest trees=3 features=6",
    "adaboost iterations=5",
    "adtree iterations=4",
]


def generate_mixed_columns(generator, row_count):
    column_factories = [
        lambda: generator.normal(size=row_count),
        lambda: generator.exponential(size=row_count).round(1),
        lambda: generator.integers(generator.choice([2, 30, 127, 131, 400]), size=row_count),
        lambda: generator.normal(size=row_count) * (generator.random(row_count) < 0.27),
    ]
    return np.column_stack(
        [generator.choice(column_factories)() for _ in range(generator.integers(4, 19))]
    )


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.sampled_from(PREFILTERED_SPECS), st.sampled_from([0, 2, 2, 3, 5]))
def test_prefilter_does_not_change_model(seed, spec, class_count):
    generator = np.random.default_rng(seed)
    row_count = int(generator.choice([40, 400, 3000]))
    X = generate_mixed_columns(generator, row_count)
    signal = X[:, 0] * X[:, 1] + generator.choice([0.01, 3]) * generator.normal(size=row_count)
    X[:, -1] = X[:, 0]
    X[generator.random(X.shape) < generator.choice([0, 0.1])] = np.nan
    is_regression = not class_count and not spec.startswith("ad")
    quantiles = np.quantile(signal, np.sort(generator.uniform(0.1, 0.9, max(1, class_count - 1))))
    data = make_dataset(
        weights=generator.choice([np.ones(row_count), generator.exponential(size=row_count)]),
        **{f"x{index}": column for index, column in enumerate(X.T)},
        label=pd.Categorical(generator.integers(3, size=row_count)),
        y=signal if is_regression else pd.Categorical(quantiles.searchsorted(signal)),
    )
    prefiltered = matai.learner(spec).fit(data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(split_finder, "BOUNDED_OBJECTIVES", ())
        # Fit on a copy, so that the cached workspace is not reused.
        unfiltered = matai.learner(spec).fit(deepcopy(data))
    assert prefiltered.size() == unfiltered.size()
    np.testing.assert_allclose(prefiltered.scores(data), unfiltered.scores(data), atol=1e-9)


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.sampled_from([1, 7, 300, 5000]))
def test_rank_codes_match_numpy_unique(seed, row_count):
    generator = np.random.default_rng(seed)
    special_values = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, -1e308, 2.0**31, 1.0, -1.0]
    columns = {
        "special": generator.choice(special_values, row_count),
        "adjacent": generator.choice([-1, 1])
        * (1 + generator.integers(50, size=row_count) * 2.0**-52),
        "integer": np.where(
            generator.random(row_count) < 0.1, np.nan, generator.integers(-4, 9, row_count)
        ),
        "empty": np.full(row_count, np.nan),
        "sparse": generator.normal(size=row_count) * (generator.random(row_count) < 0.1),
    }
    table = make_dataset(**columns, y=["a"] * row_count)._table
    table = table.select(range(len(columns)))
    codes = compute_ranks(table)._keep_alive["codes"].reshape(-1, row_count)
    coarse_codes = compute_coarse_codes(table)
    for column, values in enumerate(columns.values()):
        np.testing.assert_array_equal(codes[column], np.unique(values, return_inverse=True)[1])
        assert (np.diff(coarse_codes[np.argsort(values), column].astype(int)) >= 0).all()


def make_edge_case_dataset():
    generator = np.random.default_rng(0)
    numbers = generator.choice([-np.inf, -2, -5e-324, -0.0, 0, 5e-324, 3, np.inf], 900)
    categories = generator.integers(64, size=900)
    y = (categories % 3 == 0) ^ (numbers > 0) ^ (generator.random(900) < 0.1)
    return make_dataset(number=numbers, label=pd.Categorical(categories), y=y)


@pytest.mark.parametrize("source", ["segment", "credit-g", "vote", "soybean", "cpu", None])
@pytest.mark.parametrize(
    "spec",
    ["random_forest trees=12", "gradient_boosting iterations=12", "adaboost", "bagging base=c45"],
)
def test_packed_traversal_matches_unpacked_scores(monkeypatch, spec, source):
    data = load_example(source) if source else make_edge_case_dataset()
    learner = matai.learner(spec)
    if learner.find_unsupported_reason(data):
        data = load_example("glass")
    model = learner.fit(data)
    frame = data.to_pandas()
    frame.iloc[0, :-1] = np.nan
    resampled = frame.iloc[np.append(np.random.default_rng(0).integers(1, len(data), size=3000), 0)]
    packed_scores = model.scores(resampled)
    monkeypatch.setattr(prediction, "MAX_IN_CACHE_NODES", 0)
    np.testing.assert_array_equal(packed_scores, model.scores(resampled))
    monkeypatch.setattr(prediction.TreePredictor, "_pack_if_beneficial", lambda *_: None)
    np.testing.assert_array_equal(packed_scores, model.scores(resampled))


@pytest.mark.parametrize("source", ["labor", "soybean", "cpu"])
@pytest.mark.parametrize("spec", ["cart", "c45", "stump", "id3", "adtree", "ladtree"])
def test_workspace_reuse_does_not_change_models(monkeypatch, spec, source):
    learner = matai.learner(spec)
    generator = np.random.default_rng(0)
    data = load_example("vote" if learner.find_unsupported_reason(load_example(source)) else source)
    folds = [data.take(generator.integers(len(data), size=size)) for size in (9, 900, 40, 300)]
    models = [learner.fit(fold) for fold in folds]
    monkeypatch.setattr(workspace, "MAX_REUSABLE_TABLE_SIZE", 0)
    for model, fold in zip(models, folds, strict=True):
        vars(get_fit_context().workspaces).clear()
        np.testing.assert_allclose(model.scores(data), learner.fit(fold).scores(data), atol=1e-12)


def test_approximate_log2_is_within_max_error():
    def compute_logarithms(values: Floats, count: int) -> None:
        for index in range(0, count, LANE_COUNT):
            store_vector(values, index, approximate_log2(load_vector8(values, index)))

    values = np.geomspace(1e-30, 1e30, 1000 * LANE_COUNT)
    expected = np.log2(values)
    kernel(compute_logarithms)(values, len(values))
    np.testing.assert_allclose(values, expected, atol=MAX_LOG_ERROR, rtol=0)


def test_prefilter_excludes_features_and_narrows_window():
    X = np.random.default_rng(0).normal(size=(5000, 8))
    data = matai.Dataset.from_pandas(pd.DataFrame(X).assign(y=X[:, 3] > 0.3))
    finder = split_finder.SplitFinder(data, Recipe())
    prefilter = finder.search.prefilter
    prefilter.upper_bounds[:] = np.inf
    assert finder.find_split()
    assert np.flatnonzero(prefilter.upper_bounds >= finder.search.gain / 2).tolist() == [3]
    assert prefilter.window_high[3] - prefilter.window_low[3] < 16


def test_large_prediction_uses_packed_traversal():
    data = load_example("segment")
    trees = matai.learner("random_forest trees=12").fit(data).trees
    predictor = prediction.TreePredictor(trees, data)

    def compute_scores():
        return predictor.accumulate_scores(np.zeros((len(data), 7)), np.ones(12))

    compute_scores()
    predictor._traversal.packed_layout.current_nodes[:] = -1
    np.testing.assert_allclose(compute_scores().sum(axis=1), 12)
    assert (predictor._traversal.packed_layout.current_nodes[:256] >= 0).all()


def test_folds_share_one_workspace(monkeypatch):
    instances = []
    original_init = split_finder.SplitFinder.__init__

    def record_init(self, *arguments, **keywords):
        instances.append(self)
        original_init(self, *arguments, **keywords)

    monkeypatch.setattr(split_finder.SplitFinder, "__init__", record_init)
    vars(get_fit_context().workspaces).clear()
    matai.compare(load_example("iris"), ["cart"], splitter="cv repeats=1", jobs=1)
    assert len(instances) == 1


def test_category_bitsets_match_category_lists():
    generator = np.random.default_rng(0)
    codes = generator.integers(700, size=5000)
    data = make_dataset(c=pd.Categorical(codes), y=generator.normal(size=700)[codes])
    model = matai.learner("gradient_boosting iterations=5 min_leaf=1").fit(data)
    bitset_scores = model.scores(data)
    nodes = prediction.get_node_struct(model.trees)
    nodes.bitsets[:] = 0
    assert (model.scores(data) != bitset_scores).any()
    nodes.has_bitsets = False
    np.testing.assert_array_equal(model.scores(data), bitset_scores)
