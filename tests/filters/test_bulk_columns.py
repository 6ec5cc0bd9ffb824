"""The filters' paths for many columns at once, against one column or one row at a time."""

import numpy as np
import pytest

import matai
from matai.helpers.components import fit_filters
from matai.helpers.preprocessing import (
    adopt_columns,
    compute_mean_or_mode,
    compute_weighted_mean,
    compute_weighted_std,
    gather_columns,
    iter_finite_values,
)
from matai_filters import cfs, correlations
from matai_filters.contingency import compute_contingency_statistics
from support import load_example, make_dataset


def fit_transform(name, data):
    filters = matai.learner(f"cart filters=[{name}]").select_filters(data)
    return fit_filters(filters, data, 1)[0].steps[0].transform


@pytest.fixture(params=["labor", "credit-g"])
def weighted_data(request):
    data = load_example(request.param)
    return data.with_weights(np.random.default_rng(0).uniform(0.5, 2, len(data)))


def test_impute_matches_column_statistics_exactly(weighted_data):
    expected = [compute_mean_or_mode(*column) for column in iter_finite_values(weighted_data)]
    assert fit_transform("impute", weighted_data).fill_values.tolist() == expected


def test_standardize_matches_column_statistics_exactly(weighted_data):
    expected = []
    for feature, values, weights in iter_finite_values(weighted_data):
        if not feature.has_labels:
            mean = compute_weighted_mean(values, weights)
            expected.append((mean, compute_weighted_std(values, weights, mean)))
    transform = fit_transform("standardize", weighted_data)
    assert list(zip(transform.centres, transform.scales, strict=True)) == expected


@pytest.mark.parametrize("name", ["soybean", "labor", "ionosphere"])
def test_cfs_selects_the_same_without_bitsets_or_cache(name, monkeypatch):
    data = load_example(name)
    expected = cfs.select_cfs_subset(data, True)
    monkeypatch.setattr(correlations, "MAX_BITSET_CARDINALITY", 0)
    monkeypatch.setattr(cfs, "MAX_CACHED_CORRELATIONS", 70)
    assert cfs.select_cfs_subset(data, True) == expected


@pytest.mark.parametrize("seed", range(4))
def test_dominant_value_outside_the_view_does_not_move_the_cut(seed):
    # The table's zeros are not in the view, although subtracting its weights leaves a residue.
    x = np.append(np.zeros(200), np.arange(-39, 40, 2))
    y = np.where(x > 0, "b", "a")
    rows = np.random.default_rng(0).permutation(np.tile(np.arange(200, 240), 3))
    weights = np.random.default_rng(seed).uniform(0.5, 2, len(rows))
    statistics = compute_contingency_statistics(make_dataset(x=x, y=y).take(rows, weights))
    assert statistics.cut_points.tolist() == [0]


@pytest.mark.parametrize("rows", [[0, 2, 3], [3, 0, 0], [0, 1, 2, 3], [3, 2, 1, 0]])
def test_adopted_columns_replace_and_append(rows):
    data = make_dataset(a=[1.0, 2, 3, 4], b=[5.0, 6, 7, 8], y=list("pqpq")).take(rows)
    result = adopt_columns(data, ["c", "a"], 10 * gather_columns(data, ["b", "a"]))
    assert result.X.tolist() == [[10 * row + 10, row + 5, 10 * row + 50] for row in rows]
    assert result.y.tolist() == [row % 2 for row in rows]
    assert [feature.version for feature in result.features] == [1, 0, 1]


def test_adopt_columns_rejects_a_transposed_matrix():
    with pytest.raises(matai.DataError, match=r"Expected \(1, 150\)"):
        adopt_columns(load_example("iris"), ["a"], np.zeros((150, 1)))


@pytest.mark.parametrize("name", ["discretize", "impute"])
def test_transform_rejects_other_columns(name):
    transform = fit_transform(name, make_dataset(a=[1.5, 9.0], y=list("pq")))
    with pytest.raises(matai.DataError, match="was fitted to"):
        transform.apply(make_dataset(a=["u", None], y=list("pq")))
