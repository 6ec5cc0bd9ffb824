"""The nearest neighbours of a dataset's own rows."""

import numpy as np

from matai.base.arrays import Array, Floats, Ints
from matai.components.sparse_matrix import SparseMatrix
from matai.data.dataset import Dataset
from matai.neighbours.brute_force import (
    NeighbourSearchState,
    add_dense_differences,
    add_sparse_differences,
    search_exhaustively,
)
from matai.neighbours.distance import DistanceMetric, to_compressed_matrix
from matai.neighbours.segments import FIRST_SEGMENT_ROWS, search_segments
from matai.preprocessing.scaling import RangeScaler

# A longer range of dense rows is indexed.
MAX_BRUTE_FORCE_ROWS = 1024


class NeighbourIndex:
    """The rows of `data`, min-max scaled. Infinity counts as a missing value.

    The distance is squared Euclidean if `squared`, and otherwise Manhattan. A missing category
    differs from any other by the probability that a uniformly drawn category would.
    """

    def __init__(self, data: Dataset, squared: bool) -> None:
        category_counts = np.array([len(feature.labels) or np.inf for feature in data.features])
        metric = DistanceMetric(
            feature_count=len(data.features),
            is_squared=squared,
            is_nominal=data.schema.nominal_mask.astype(np.int32),
            missing_differences=1 - 1 / category_counts,
        )
        self._state = NeighbourSearchState(
            metric=metric, row_count=len(data), distances=np.empty(len(data))
        )
        self._is_sparse = data.is_sparse
        if data.is_sparse:
            self._load_sparse_rows(data)
        else:
            self._load_dense_rows(data)

    def _load_dense_rows(self, data: Dataset) -> None:
        scaled = RangeScaler.fit(data.X, data.schema.nominal_mask).scale_dense(data.X, order="F")
        scaled[np.isinf(data.X)] = np.nan
        self._state.dense_values = scaled.T
        self._state.has_missing = np.isnan(scaled).any(axis=0).astype(np.int32)

    def _load_sparse_rows(self, data: Dataset) -> None:
        csr = data.sparse
        csr.data[np.isinf(csr.data)] = np.nan
        matrix = SparseMatrix.from_scipy(csr)
        scaler = RangeScaler.fit(matrix, data.schema.nominal_mask)
        zeros = scaler.scale_zeros()
        self._state.sparse_rows = to_compressed_matrix(scaler.scale_sparse(matrix))
        self._state.metric.query_zeros = zeros
        self._state.metric.training_zeros = zeros

    def find_neighbours(self, rows: Array, starts: Array, ends: Array, k: int) -> Ints:
        """Return the row indices of the `k` nearest neighbours of each of `rows`, unsorted.

        Those of `rows[i]` come from `range(starts[i], ends[i])`, excluding the row itself. If there
        are fewer than `k`, the remaining entries are -1.
        """
        state = self._state
        is_indexed = (ends - starts > MAX_BRUTE_FORCE_ROWS) & (not self._is_sparse)
        state.query_rows = rows.astype(np.int32)
        state.range_starts = starts.astype(np.int32)
        state.range_ends = np.where(is_indexed, starts + FIRST_SEGMENT_ROWS, ends).astype(np.int32)
        state.k = k
        state.nearest_distances = np.full((len(rows), k), np.inf)
        state.nearest_slots = np.tile(np.arange(k, dtype=np.int32), (len(rows), 1))
        state.neighbour_indices = np.full((len(rows), k), -1, np.int32)
        state.window_distances = np.empty(k + state.row_count)
        state.window_slots = np.empty(k + state.row_count, np.int32)
        search_exhaustively(state, np.arange(len(rows), dtype=np.int32), self._is_sparse)
        pending = np.flatnonzero(is_indexed).astype(np.int32)
        while len(pending):
            start = int(starts[pending[0]])
            end = int(ends[pending[0]])
            has_range = (starts[pending] == start) & (ends[pending] == end)
            search_segments(state, pending[has_range], start, end)
            pending = pending[~has_range]
        return state.neighbour_indices

    def sum_differences(self, weights: Floats) -> Floats:
        """Return each feature's weighted sum of differences between queries and their neighbours.

        `weights` has one entry for each entry of the last result of `find_neighbours`.
        """
        expected_shape = self._state.neighbour_indices.shape
        if weights.shape != expected_shape:
            raise ValueError(f"`weights`: expected shape {expected_shape}, got {weights.shape}.")
        sums = np.zeros(self._state.metric.feature_count)
        add_differences = add_sparse_differences if self._is_sparse else add_dense_differences
        add_differences(self._state, len(weights), np.ascontiguousarray(weights), sums)
        return sums
