"""Fitting and scoring through the kernels. A single fit is a batch of one fold."""

from itertools import accumulate, pairwise

import numpy as np

import matai
from matai import Floats
from matai.helpers.batches import BatchResult, FoldBatch, PackedRows, get_active_seconds
from matai.helpers.preprocessing import is_constant_range
from matai.kernels import build_feature_view, get_cancel_flag, get_category_counts
from matai_naive_bayes.fitting_kernel import NUMERIC_TABLE_ROWS, FitState, Folds, fit_tables
from matai_naive_bayes.scoring_kernel import CACHE_SIZE, compute_probabilities

# A batch is divided into groups of folds whose tables have about this many values in total.
MAX_TABLE_VALUES = 1 << 21


def _create_folds(data: matai.Dataset, class_count: int) -> Folds:
    return Folds(
        features=build_feature_view(data),
        category_counts=get_category_counts(data),
        class_count=class_count,
        cancel_flag=get_cancel_flag(),
    )


def _set_rows(folds: Folds, rows: PackedRows) -> None:
    folds.row_indices, folds.row_offsets = rows
    folds.fold_count = len(rows.offsets) - 1


def _pack_all_rows(data: matai.Dataset) -> PackedRows:
    return PackedRows(np.arange(len(data), dtype=np.int32), np.array([0, len(data)], np.int64))


def _list_table_offsets(folds: Folds) -> list[int]:
    """Return the first row of each feature's table in their concatenation, and the row count."""
    category_counts = folds.category_counts.tolist()
    row_counts = [NUMERIC_TABLE_ROWS if count < 0 else count for count in category_counts]
    return list(accumulate(row_counts, initial=0))


def _fit_folds(data: matai.Dataset, folds: Folds, max_row_count: int) -> None:
    """Set the priors and tables of `folds`, none of which has over `max_row_count` rows."""
    range_count = folds.fold_count * len(data.features)
    # The hash table is at most half full, and sparser while it fits in the CPU cache.
    hash_bits = len(data).bit_length() + (2 if len(data) < 4096 else 1)
    max_padding = 3 * folds.class_count
    finite_capacity = max_row_count + max_padding
    packed_row_count = folds.row_offsets[-1] - folds.row_offsets[0]
    state = FitState(
        folds=folds,
        class_codes=data.y,
        weights=np.concatenate([data.weights, [0.0]]),
        narrow_ranges=np.zeros((range_count, 2)),
        constant_mask=np.zeros(range_count, np.int32),
        grouped_rows=np.empty(packed_row_count + folds.fold_count * max_padding, np.int32),
        group_offsets=np.zeros(folds.fold_count * folds.class_count + 1, np.int64),
        group_cursors=np.empty(folds.class_count, np.int64),
        value_indices=np.empty(len(data) + 1, np.int32),
        distinct_values=np.empty(len(data) + 1),
        last_folds=np.empty(len(data) + 1, np.int32),
        hash_slots=np.empty(1 << hash_bits, np.int32),
        hash_bits=hash_bits,
        finite_values=np.empty(finite_capacity),
        finite_weights=np.empty(finite_capacity),
        class_weights=np.empty(folds.class_count),
    )
    folds.priors = np.zeros(folds.fold_count * folds.class_count)
    folds.tables = np.zeros(folds.fold_count * folds.table_size)
    fit_tables(state)
    if state.narrow_count:
        lows, highs = state.narrow_ranges.T
        state.constant_mask[:] = (lows < highs) & is_constant_range(lows, highs)
        if state.constant_mask.any():
            folds.priors[:] = 0
            folds.tables[:] = 0
            fit_tables(state)
    matai.stop_if_cancelled()


def _score_folds(folds: Folds, output: Floats) -> None:
    compute_probabilities(folds, np.empty((CACHE_SIZE + 1) * (folds.class_count + 1)), output)
    matai.stop_if_cancelled()


def fit_model_tables(data: matai.Dataset) -> tuple[Floats, tuple[Floats, ...]]:
    """Return the class prior of `data`, and a table for each of its features."""
    if not data.classes or data.y.min(initial=0) < 0:
        raise matai.DataError(f"naive_bayes needs a class for every row of {data.name}.")
    folds = _create_folds(data, len(data.classes))
    offsets = _list_table_offsets(folds)
    folds.table_size = offsets[-1] * folds.class_count
    _set_rows(folds, _pack_all_rows(data))
    _fit_folds(data, folds, len(data))
    tables = folds.tables.reshape(-1, folds.class_count)
    return folds.priors, tuple([tables[start:end] for start, end in pairwise(offsets)])


def predict_probabilities(data: matai.Dataset, prior: Floats, tables: Floats) -> Floats:
    """Return the class probabilities of `data` from `prior` and the concatenated `tables`."""
    folds = _create_folds(data, len(prior))
    expected_size = _list_table_offsets(folds)[-1] * len(prior)
    if tables.size != expected_size:
        raise matai.DataError(
            f"The features of {data.name} need tables of {expected_size:,} values, but the model "
            f"has {tables.size:,}. Call `predict_proba`, which aligns the columns."
        )
    folds.priors = prior
    folds.tables = tables
    _set_rows(folds, _pack_all_rows(data))
    scores = np.zeros((len(data), len(prior)))
    _score_folds(folds, scores)
    return scores


def fit_and_score_folds(batch: FoldBatch) -> BatchResult:
    """Return the class probabilities of the test rows of every fold in `batch`."""
    class_count = len(batch.data.classes)
    folds = _create_folds(batch.data, class_count)
    folds.table_size = _list_table_offsets(folds)[-1] * class_count
    model_size = folds.table_size + class_count
    group_size = max(1, MAX_TABLE_VALUES // model_size)
    training = batch.packed_training_rows
    test = batch.packed_test_rows
    max_row_count = max(map(len, batch.training_rows))
    scores = np.zeros((len(test.indices), class_count))
    predict_seconds = 0.0
    for start in range(0, len(batch), group_size):
        group = slice(start, start + group_size + 1)
        _set_rows(folds, PackedRows(training.indices, training.offsets[group]))
        _fit_folds(batch.data, folds, max_row_count)
        start_time = get_active_seconds()
        _set_rows(folds, PackedRows(test.indices, test.offsets[group]))
        _score_folds(folds, scores)
        predict_seconds += get_active_seconds() - start_time
    return BatchResult(scores, predict_seconds, [model_size] * len(batch))
