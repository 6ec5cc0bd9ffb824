"""Fitting and scoring a batch of folds of a dense table without the GIL."""

import math

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Array, Ints, Longs
from matai.helpers.batches import BatchResult, FoldBatch, get_active_seconds
from matai.helpers.neighbours import (
    DenseSearch,
    allocate_dense_index,
    allocate_dense_search,
    build_index,
)
from matai.helpers.preprocessing import RangeScaler
from matai.kernels import Struct, call, helper, offset_pointer, vectorized_kernel
from matai_knn.voting import BUCKETS_PER_QUERY, Votes, score_dense_queries

# The limit of `RangeScaler.scale_dense`.
MAX_SCALED_VALUE = 1e100


class Folds(Struct):
    # `[row, feature]`, unscaled, and by row.
    values: Floats
    targets: Floats
    feature_count: int
    fold_count: int
    training_rows: Ints
    training_offsets: Longs
    test_rows: Ints
    test_offsets: Longs
    # `[fold, feature]`: the fields of each fold's `RangeScaler`.
    minimums: Floats
    half_ranges: Floats
    tolerances: Floats
    k: int
    scores: Floats
    build_address: int
    score_address: int


@vectorized_kernel
def find_fold_ranges(folds: Folds, minimums: Floats, maximums: Floats) -> None:
    """Extend the `[fold, feature]` ranges to the finite values of each fold's training rows."""
    feature_count = folds.feature_count
    for fold in range(folds.fold_count):
        lows = offset_pointer(minimums, fold * feature_count)
        highs = offset_pointer(maximums, fold * feature_count)
        for position in range(folds.training_offsets[fold], folds.training_offsets[fold + 1]):
            values = offset_pointer(folds.values, folds.training_rows[position] * feature_count)
            for feature in range(feature_count):
                value = values[feature]
                value = value if abs(value) < math.inf else math.nan
                low = lows[feature]
                high = highs[feature]
                lows[feature] = value if value < low else low
                highs[feature] = value if value > high else high


@helper
def _scale_rows(folds: Folds, fold: int, rows: Ints, row_count: int, output: Floats) -> None:
    """Write `rows` to `output`, exactly as the fold's `RangeScaler.scale_dense` would."""
    feature_count = folds.feature_count
    minimums = offset_pointer(folds.minimums, fold * feature_count)
    half_ranges = offset_pointer(folds.half_ranges, fold * feature_count)
    tolerances = offset_pointer(folds.tolerances, fold * feature_count)
    for position in range(row_count):
        values = offset_pointer(folds.values, rows[position] * feature_count)
        scaled_values = offset_pointer(output, position * feature_count)
        for feature in range(feature_count):
            value = values[feature]
            deviation = value * 0.5 - minimums[feature] * 0.5
            deviation = 0.0 if abs(deviation) <= tolerances[feature] * 0.5 else deviation
            scaled = deviation / half_ranges[feature]
            scaled = MAX_SCALED_VALUE if scaled > MAX_SCALED_VALUE else scaled
            scaled = -MAX_SCALED_VALUE if scaled < -MAX_SCALED_VALUE else scaled
            scaled = 2.0 if value == math.inf else scaled
            scaled_values[feature] = -1.0 if value == -math.inf else scaled


@vectorized_kernel
def score_folds(folds: Folds, votes: Votes, search: DenseSearch) -> None:
    index = search.index
    for fold in range(folds.fold_count):
        rows = offset_pointer(folds.training_rows, folds.training_offsets[fold])
        row_count = folds.training_offsets[fold + 1] - folds.training_offsets[fold]
        _scale_rows(folds, fold, rows, row_count, index.values)
        index.row_count = row_count
        call(folds.build_address, index)
        for position in range(row_count):
            votes.targets[position] = folds.targets[rows[position]]
        votes.total_weight = row_count
        start = folds.test_offsets[fold]
        votes.scores = offset_pointer(folds.scores, start * max(votes.class_count, 1))
        search.k = min(folds.k, row_count)
        search.end_query = folds.test_offsets[fold + 1] - start
        rows = offset_pointer(folds.test_rows, start)
        _scale_rows(folds, fold, rows, search.end_query, search.query_values)
        if call(folds.score_address, votes, search):
            return


def _fit_scalers(folds: Folds, is_nominal: Array) -> None:
    ranges = np.full((2, folds.fold_count * folds.feature_count), math.inf)
    ranges[1] = -math.inf
    find_fold_ranges(folds, ranges[0], ranges[1])
    # A column's two extremes have the same scaler as all its values.
    scaler = RangeScaler.fit(ranges, np.tile(is_nominal, folds.fold_count))
    folds.minimums = np.ascontiguousarray(scaler.minimums)
    folds.half_ranges = scaler.half_ranges
    folds.tolerances = np.zeros(ranges.shape[1]) if scaler.tolerances is None else scaler.tolerances


def score_batch(batch: FoldBatch, k: int, weights_by_distance: bool) -> BatchResult:
    """Return the scores that a `DenseKnnModel` of each fold of `batch` would give."""
    data = batch.data
    training = batch.packed_training_rows
    test = batch.packed_test_rows
    row_counts = np.diff(training.offsets).tolist()
    capacity = max(row_counts)
    feature_count = len(data.features)
    folds = Folds(
        values=np.ascontiguousarray(data.X),
        targets=data.y.astype(np.float64),
        feature_count=feature_count,
        fold_count=len(batch),
        training_rows=training.indices,
        training_offsets=training.offsets,
        test_rows=test.indices,
        test_offsets=test.offsets,
        k=min(k, capacity),
        scores=np.empty((len(test.indices), data.schema.output_count)),
        build_address=build_index.address,
        score_address=score_dense_queries.address,
    )
    _fit_scalers(folds, data.schema.nominal_mask)
    start_time = get_active_seconds()
    query_count = np.diff(test.offsets).max()
    votes = Votes(
        targets=np.empty(capacity),
        weights=np.ones(capacity),
        class_count=len(data.classes),
        feature_count=feature_count,
        weights_by_distance=weights_by_distance,
        distinct_indices=np.empty(query_count, np.int32),
        buckets=np.empty(BUCKETS_PER_QUERY * query_count, np.int32),
    )
    index = allocate_dense_index(capacity, data.schema.nominal_mask)
    queries = np.empty((query_count, feature_count))
    score_folds(folds, votes, allocate_dense_search(index, queries, folds.k))
    matai.stop_if_cancelled()
    return BatchResult(folds.scores, get_active_seconds() - start_time, row_counts)
