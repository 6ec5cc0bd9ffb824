"""Preparing a dense or sparse dataset for the kernel that chooses a design's columns."""

import numpy as np

from matai.base.arrays import Floats, Longs
from matai.base.rounding import FLOAT32_TOLERANCE, is_constant_range
from matai.columns.schema import Schema
from matai.data.dataset import Dataset
from matai.linear.column_types import NUMERIC_CODE, Scaling
from matai.linear.kernels.columns import ColumnFit, fit_columns


def _concatenate_sparse_columns(data: Dataset, fractions: Floats) -> tuple[Floats, Floats, Longs]:
    """Return the values, their `fractions`, and offsets by feature. Zeros are one value."""
    feature_count = len(data.features)
    matrix = data.sparse.tocsc()
    stored_counts = np.diff(matrix.indptr)
    entry_fractions = fractions[matrix.indices]
    entry_features = np.arange(feature_count).repeat(stored_counts)
    zero_fractions = 1 - np.bincount(entry_features, entry_fractions, feature_count)
    # Rounding error in `zero_fractions` must not add a zero to a column that has none.
    is_full = stored_counts == len(data)
    ends = matrix.indptr[1:]
    return (
        np.insert(matrix.data, ends, np.where(is_full, np.nan, 0)),
        np.insert(entry_fractions, ends, np.where(is_full, 0, zero_fractions)),
        matrix.indptr + np.arange(feature_count + 1, dtype=np.int64),
    )


def allocate_column_fit(
    schema: Schema, scale: Scaling, values: Floats, offsets: Longs, fractions: Floats
) -> ColumnFit:
    """Return the argument of `fit_columns` for a dense table with the features of `schema`."""
    feature_count = len(schema.features)
    label_counts = [len(feature.labels) for feature in schema.features]
    capacity = feature_count + sum(label_counts)
    by_feature = np.empty((5, feature_count))
    return ColumnFit(
        values=values,
        offsets=offsets,
        fractions=fractions,
        shares_fractions=True,
        feature_count=feature_count,
        category_counts=np.where(
            schema.nominal_mask, np.array(label_counts, np.int64), NUMERIC_CODE
        ),
        scales_by_range=scale == "range",
        standardizes_indicators=scale == "deviation",
        narrow_range_ratio=FLOAT32_TOLERANCE,
        is_constant=np.zeros(feature_count, np.uint8),
        frequencies=np.empty(capacity),
        minimums=by_feature[0],
        maximums=by_feature[1],
        fill_values=by_feature[2],
        lower_bounds=by_feature[3],
        upper_bounds=by_feature[4],
        feature_indices=np.empty(capacity, np.int32),
        category_codes=np.empty(capacity, np.int32),
        centres=np.empty(capacity),
        scales=np.empty(capacity),
        densities=np.empty(capacity),
    )


def compute_column_statistics(data: Dataset, scale: Scaling) -> ColumnFit:
    """Return the columns of `data`. Arrays by column are valid up to `column_count`."""
    fractions = data.weights / data.weights.sum()
    if data.is_sparse:
        values, fractions, offsets = _concatenate_sparse_columns(data, fractions)
    else:
        values = np.ascontiguousarray(data.X.T)
        offsets = np.arange(len(data.features) + 1, dtype=np.int64) * len(data)
    state = allocate_column_fit(data.schema, scale, values, offsets, fractions)
    state.shares_fractions = not data.is_sparse
    fit_columns(state)
    if state.has_narrow_range:
        # A feature that varies only by rounding gets a range of 0, and so no column.
        state.is_constant[:] = is_constant_range(state.minimums, state.maximums)
        fit_columns(state)
    return state
