"""The neighbour search that knn, smote and ReliefF share."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.preprocessing import minmax_scale

import matai
from matai.base.parallel import use_fit_threads
from matai.helpers.neighbours import NeighbourIndex
from matai.neighbours import dataset_index, dense_search
from support import make_dataset


def find_in_all_rows(index, rows, row_count, k):
    rows = np.array(rows)
    return index.find_neighbours(rows, np.zeros_like(rows), np.full_like(rows, row_count), k)


@pytest.mark.parametrize(("squared", "metric"), [(True, "sqeuclidean"), (False, "cityblock")])
@pytest.mark.parametrize("k", [1, 2, 7])
def test_neighbours_match_sorted_distances(squared, metric, k):
    values = np.random.default_rng(0).normal(size=(50, 3)) * [1, 100, 0.01]
    data = make_dataset(**dict(zip("abc", values.T, strict=True)), y=[*"pq"] * 25)
    distances = cdist(minmax_scale(values), minmax_scale(values), metric)
    expected = distances.argsort(axis=1)[:, 1 : k + 1]
    actual = find_in_all_rows(NeighbourIndex(data, squared), range(50), 50, k)
    np.testing.assert_array_equal(np.sort(actual), np.sort(expected))


def test_lowest_slot_is_evicted_from_tied_neighbours():
    # smote draws a slot at random, so its output depends on this order.
    data = make_dataset(x=[0.0, 4.5, 4.5, 4.5, 1, 2], y=[*"pq"] * 3)
    assert find_in_all_rows(NeighbourIndex(data, True), [0], 6, 3).tolist() == [[4, 5, 3]]


def test_neighbours_come_from_the_range_and_are_padded():
    index = NeighbourIndex(make_dataset(x=np.arange(6) + 0.5, y=[*"pq"] * 3), True)
    neighbours = index.find_neighbours(np.array([2]), np.array([2]), np.array([5]), 3)
    assert neighbours.tolist() == [[3, 4, -1]]


@pytest.mark.parametrize("missing_value", [np.nan, np.inf])
def test_differences_from_missing_values(missing_value):
    data = make_dataset(x=[0.5, missing_value, 0, 2], c=["u", None, "v", "w"], y=[*"pqpq"])
    index = NeighbourIndex(data, False)
    find_in_all_rows(index, [0], 2, 1)
    assert index.sum_differences(np.ones((1, 1))) == pytest.approx([0.75, 2 / 3])


def test_sum_differences_rejects_weights_of_another_shape():
    index = NeighbourIndex(make_dataset(x=np.arange(6) + 0.5, y=[*"pq"] * 3), False)
    find_in_all_rows(index, [0], 6, 2)
    with pytest.raises(ValueError, match=r"expected shape \(1, 2\), got \(3, 2\)"):
        index.sum_differences(np.ones((3, 2)))


@pytest.mark.parametrize("squared", [True, False])
@pytest.mark.parametrize("numeric_count", [1, 9])
def test_indexed_search_fills_the_slots_as_brute_force_does(monkeypatch, squared, numeric_count):
    generator = np.random.default_rng(0)
    # One decimal place gives ties, and distances that differ only by rounding.
    values = generator.normal(size=(4000, numeric_count + 2)).round(1)
    values[:, -2:] = values[:, -2:] > 0
    values[generator.random(values.shape) < 0.1] = np.nan
    frame = pd.DataFrame(values).astype(
        dict.fromkeys([numeric_count, numeric_count + 1], "category")
    )
    data = matai.Dataset.from_pandas(frame.assign(y=[*"pq"] * 2000))
    rows = np.arange(0, 4000, 9)
    # Two indexed ranges, and a short one.
    starts = np.array([0, 2700, 3900])[rows // 9 % 3]
    ends = np.array([2700, 3900, 4000])[rows // 9 % 3]
    monkeypatch.setattr(dense_search, "MIN_TASK_VALUES", 1)
    with use_fit_threads(2):
        actual = NeighbourIndex(data, squared).find_neighbours(rows, starts, ends, 5)
    monkeypatch.setattr(dataset_index, "MAX_BRUTE_FORCE_ROWS", 4000)
    expected = NeighbourIndex(data, squared).find_neighbours(rows, starts, ends, 5)
    np.testing.assert_array_equal(actual, expected)


def select_neighbours_sequentially(distances, row, k):
    """Return the slots after each nearer row has replaced the first of the farthest neighbours."""
    nearest_distances = [np.inf] * k
    neighbours = [-1] * k
    for other_row, distance in enumerate(distances.tolist()):
        if other_row != row and distance < max(nearest_distances):
            slot = nearest_distances.index(max(nearest_distances))
            nearest_distances[slot] = distance
            neighbours[slot] = other_row
    return neighbours


@pytest.mark.parametrize("k", [1, 5, 30])
@pytest.mark.parametrize("repeat_count", [1, 3])
def test_sorted_column_fills_the_slots_in_row_order(repeat_count, k):
    # The range is a power of two, so scaling is exact.
    values = np.arange(2048 // repeat_count + 1).repeat(repeat_count) + 0.5
    values[-1] = 2048.5
    data = make_dataset(x=values, y=np.arange(len(values)) % 2 + 0.5)
    rows = [*range(0, len(values), 100), 127, 128, 511, 512, len(values) - 1]
    expected = [select_neighbours_sequentially(abs(values - values[row]), row, k) for row in rows]
    assert find_in_all_rows(NeighbourIndex(data, True), rows, len(values), k).tolist() == expected
