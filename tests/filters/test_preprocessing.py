"""The column statistics, scaling and encoding in `matai.helpers.preprocessing`."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from matai.helpers.arrays import SparseMatrix
from matai.helpers.preprocessing import (
    RangeScaler,
    compute_weighted_mean,
    compute_weighted_std,
    find_indicator_columns,
    scale_in_place,
)


@pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
def test_weighted_mean_and_std_at_any_magnitude(scale):
    values = scale * np.array([1.0, 5.0])
    weights = np.array([3.0, 1.0])
    mean = compute_weighted_mean(values, weights)
    assert mean / scale == pytest.approx(2)
    assert compute_weighted_std(values, weights, mean) / scale == pytest.approx(3**0.5)


def test_scale_in_place_applies_tolerance_and_limit():
    values = np.array([1.001, 5, 1000])
    scale_in_place(values, 1, 2, tolerances=0.01, limit=10)
    assert values.tolist() == [0, 2, 10]


def test_range_scaler_skips_categories_and_bounds_infinity():
    values = np.array([[-2, 0, 7], [0, 3, 7], [6, 1, np.nan], [np.inf, 0, -np.inf]])
    is_nominal = np.array([False, True, False])
    expected = np.array([[0, 0, 0], [0.25, 3, 0], [1, 1, np.nan], [2, 0, -1]])
    dense_scaler = RangeScaler.fit(values, is_nominal)
    np.testing.assert_array_equal(dense_scaler.scale_dense(values), expected)

    matrix = SparseMatrix.from_scipy(csr_array(values))
    sparse_scaler = RangeScaler.fit(matrix, is_nominal)
    np.testing.assert_array_equal(sparse_scaler.scale_sparse(matrix).values, expected[values != 0])
    assert sparse_scaler.scale_zeros().tolist() == [0.25, 0, -7]


def test_code_without_an_indicator_column_maps_to_minus_one():
    columns = find_indicator_columns(np.array([3, 0, 1]), np.array([1, 3]), 4)
    assert columns.tolist() == [1, -1, 0]
