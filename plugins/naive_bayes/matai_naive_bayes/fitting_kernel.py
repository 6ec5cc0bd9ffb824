"""The kernel that fits the tables of several folds.

A fold's tables are concatenated by feature, each as `[row, class]`. See `NaiveBayesModel`.
"""

import math
import sys
from typing import Any

import numpy as np

from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.kernels import (
    FeatureView,
    Struct,
    broadcast4,
    extract_lane,
    get_dense_column,
    inlined,
    kernel,
    load_vector4,
    offset_pointer,
    pack_vector4,
    select,
    select_if_less,
    store_vector,
    to_ordered_bits,
    wrapping_multiply,
)

NUMERIC_TABLE_ROWS = 3
DEFAULT_PRECISION = 0.01
# In steps of the precision.
MIN_STD = 1 / 6
MAX_FLOAT = sys.float_info.max
# The maximum number of precision steps from 0 to a constant column's value.
MAX_STEP_COUNT = 1e10
# `is_constant_range` is false for any range above this fraction of its values' magnitude.
MAX_CONSTANT_RANGE = 1e-6
# Every float of at least this magnitude is an integer.
MIN_INTEGRAL_FLOAT = 2.0**52
# The value index of a missing or infinite value, and the content of an empty hash slot.
NO_VALUE = 0
# 2**64 divided by the golden ratio, as a signed integer.
HASH_MULTIPLIER = -0x61C8864680B583EB


class Folds(Struct):
    """Row indices into a dataset by fold, and each fold's model."""

    features: FeatureView
    # By feature; -1 if it is numeric.
    category_counts: Ints
    class_count: int
    fold_count: int
    row_indices: Ints
    row_offsets: Longs
    priors: Floats
    tables: Floats
    # The total size of one fold's tables.
    table_size: int
    cancel_flag: Ints


class FitState(Struct):
    folds: Folds
    # By row of the dataset. `weights` and `value_indices` also cover a last row, for padding.
    class_codes: Ints
    weights: Floats
    # By fold and feature: the minimum and maximum, if they may differ only by rounding error.
    narrow_ranges: Floats
    narrow_count: int
    # By fold and feature: nonzero if the feature is to be fitted as constant at its minimum.
    constant_mask: Ints
    # Each fold's row indices, grouped by class, and the offset of each fold's and class's group.
    # Each group is padded to a multiple of 4.
    grouped_rows: Ints
    group_offsets: Longs
    group_cursors: Longs
    # For one feature, by row: its index in `distinct_values`, or in a category table.
    value_indices: Ints
    # The feature's finite values from index 1, and the last fold in which each occurred.
    distinct_values: Floats
    last_folds: Ints
    distinct_count: int
    # An open-addressing hash table of indices into `distinct_values`, with `2**hash_bits` slots.
    hash_slots: Ints
    hash_bits: int
    # For one fold's `grouped_rows`: the feature's values and their weights, both 0 unless finite.
    finite_values: Floats
    finite_weights: Floats
    class_weights: Floats


@inlined
def _fit_prior_and_group_rows(state: FitState, fold: int) -> None:
    folds = state.folds
    class_count = folds.class_count
    prior = offset_pointer(folds.priors, fold * class_count)
    offsets = offset_pointer(state.group_offsets, fold * class_count)
    cursors = state.group_cursors
    for code in range(class_count):
        cursors[code] = 0
    for index in range(folds.row_offsets[fold], folds.row_offsets[fold + 1]):
        row = folds.row_indices[index]
        prior[state.class_codes[row]] += state.weights[row]
        cursors[state.class_codes[row]] += 1
    total = 0.0
    for code in range(class_count):
        prior[code] += 1.0 if prior[code] > 0 else 0.0
        total += prior[code]
        offsets[code + 1] = offsets[code] + ((cursors[code] + 3) & -4)
        for index in range(offsets[code] + cursors[code], offsets[code + 1]):
            state.grouped_rows[index] = folds.features.row_count
        cursors[code] = offsets[code]
    for code in range(class_count):
        prior[code] /= total
    for index in range(folds.row_offsets[fold], folds.row_offsets[fold + 1]):
        row = folds.row_indices[index]
        state.grouped_rows[cursors[state.class_codes[row]]] = row
        cursors[state.class_codes[row]] += 1


@inlined
def _index_categories(state: FitState, values: Floats) -> None:
    """Set `value_indices` to each row's element of a category table, or to -1 if it is missing."""
    features = state.folds.features
    class_count = state.folds.class_count
    for row in range(features.row_count):
        value = values[features.rows[row]]
        slot = int(value) * class_count + state.class_codes[row] if value >= 0 else -1
        state.value_indices[row] = slot


@inlined
def _fit_category_table(state: FitState, fold: int, category_count: int, table: Floats) -> None:
    folds = state.folds
    class_count = folds.class_count
    rows = folds.row_indices
    slots = state.value_indices
    weights = state.weights
    for index in range(folds.row_offsets[fold], folds.row_offsets[fold + 1]):
        row = rows[index]
        if slots[row] >= 0:
            table[slots[row]] += weights[row]
    for code in range(class_count):
        total = 0.0
        for category in range(category_count):
            total += table[category * class_count + code] + 1
        for category in range(category_count):
            slot = category * class_count + code
            table[slot] = (table[slot] + 1) / total


@inlined
def _index_distinct_values(state: FitState, values: Floats) -> None:
    """Set `distinct_values` and `value_indices`, which only tell a fold which values are equal."""
    features = state.folds.features
    distinct_values = state.distinct_values
    slots = state.hash_slots
    shift = 64 - state.hash_bits
    mask = (1 << state.hash_bits) - 1
    for slot in range(mask + 1):
        slots[slot] = NO_VALUE
    distinct_values[NO_VALUE] = math.nan
    state.value_indices[features.row_count] = NO_VALUE
    distinct_count = 0
    for row in range(features.row_count):
        value = values[features.rows[row]] + 0.0
        state.value_indices[row] = NO_VALUE
        if abs(value) <= MAX_FLOAT:
            bits = to_ordered_bits(value)
            slot = (wrapping_multiply(bits ^ (bits >> 32), HASH_MULTIPLIER) >> shift) & mask
            while (slots[slot] != NO_VALUE) & (distinct_values[slots[slot]] != value):
                slot = (slot + 1) & mask
            if slots[slot] == NO_VALUE:
                distinct_count += 1
                slots[slot] = distinct_count
                distinct_values[distinct_count] = value
                state.last_folds[distinct_count] = -1
            state.value_indices[row] = slots[slot]
    state.distinct_count = distinct_count


@inlined
def _gather_finite_values(state: FitState, fold: int) -> tuple[float, float, int]:
    """Set `finite_values` for `fold`, and return their minimum, maximum and distinct count."""
    class_count = state.folds.class_count
    offsets = offset_pointer(state.group_offsets, fold * class_count)
    rows = offset_pointer(state.grouped_rows, offsets[0])
    value_indices = state.value_indices
    distinct_values = state.distinct_values
    last_folds = state.last_folds
    weights = state.weights
    finite_values = state.finite_values
    finite_weights = state.finite_weights
    for index in range(0, offsets[class_count] - offsets[0], 4):
        # The loads precede the scattered stores, whose addresses they would otherwise wait for.
        first = value_indices[rows[index]]
        second = value_indices[rows[index + 1]]
        third = value_indices[rows[index + 2]]
        fourth = value_indices[rows[index + 3]]
        values = pack_vector4(
            distinct_values[first],
            distinct_values[second],
            distinct_values[third],
            distinct_values[fourth],
        )
        row_weights = pack_vector4(
            weights[rows[index]],
            weights[rows[index + 1]],
            weights[rows[index + 2]],
            weights[rows[index + 3]],
        )
        store_vector(finite_values, index, select_if_less(values, math.inf, values, 0.0))
        store_vector(finite_weights, index, select_if_less(values, math.inf, row_weights, 0.0))
        last_folds[first] = fold
        last_folds[second] = fold
        last_folds[third] = fold
        last_folds[fourth] = fold
    low = math.inf
    high = -math.inf
    distinct_count = 0
    for value_index in range(1, state.distinct_count + 1):
        is_in_fold = last_folds[value_index] == fold
        distinct_count += is_in_fold
        value = distinct_values[select(is_in_fold, value_index, NO_VALUE)]
        low = value if value < low else low
        high = value if value > high else high
    return low, high, distinct_count


@inlined
def _choose_precision(low: float, high: float, distinct_count: int) -> float:
    """Return the mean step between the distinct values, limited so that nothing overflows."""
    if distinct_count == 0:
        return DEFAULT_PRECISION
    half_step = (high / 2 - low / 2) / (distinct_count - 1) if distinct_count > 1 else 0.0
    if half_step > 0:
        precision = 2 * half_step if half_step < MAX_FLOAT / 2 else MAX_FLOAT
    else:
        precision = abs(low) / MAX_STEP_COUNT
        precision = precision if precision > DEFAULT_PRECISION else DEFAULT_PRECISION
    if distinct_count > 1 and np.rint(low / precision) == np.rint(high / precision):
        # Otherwise -1 and 1 would both round to 0.
        precision /= 2
    return precision


@inlined
def _clip_to_finite(value: float) -> float:
    return math.copysign(MAX_FLOAT, value) if abs(value) > MAX_FLOAT else value


@inlined
def _sum_lanes(vector: Any) -> float:
    first_half: float = extract_lane(vector, 0) + extract_lane(vector, 1)
    second_half: float = extract_lane(vector, 2) + extract_lane(vector, 3)
    return first_half + second_half


@inlined
def _round_lanes(vector: Any) -> Any:
    """Return the element-wise `np.rint` of `vector`."""
    offset = select_if_less(vector, 0.0, -MIN_INTEGRAL_FLOAT, MIN_INTEGRAL_FLOAT)
    offset = select_if_less(vector * vector, MIN_INTEGRAL_FLOAT * MIN_INTEGRAL_FLOAT, offset, 0.0)
    return vector + offset - offset


@inlined
def _fit_moments(state: FitState, offsets: Longs, precision: float, table: Floats) -> None:
    """Fill a numeric feature's table. A class that has no value gets the pooled moments."""
    class_count = state.folds.class_count
    steps = state.finite_values
    weights = state.finite_weights
    class_weights = state.class_weights
    means = table
    variances = offset_pointer(table, class_count)
    for code in range(class_count):
        start = offsets[code] - offsets[0]
        end = offsets[code + 1] - offsets[0]
        total = broadcast4(0.0)
        # Working in steps of the precision keeps huge values from overflowing when squared.
        for index in range(start, end, 4):
            store_vector(steps, index, _round_lanes(load_vector4(steps, index) / precision))
            total += load_vector4(weights, index)
        class_weight = _sum_lanes(total)
        total = broadcast4(0.0)
        for index in range(start, end, 4):
            fractions = load_vector4(weights, index) / class_weight
            store_vector(weights, index, fractions)
            total += fractions * load_vector4(steps, index)
        mean = _sum_lanes(total)
        total = broadcast4(0.0)
        for index in range(start, end, 4):
            deviations = load_vector4(steps, index) - mean
            total += load_vector4(weights, index) * (deviations * deviations)
        class_weights[code] = class_weight
        means[code] = mean
        variances[code] = _sum_lanes(total)
    total_weight = 0.0
    pooled_mean = 0.0
    pooled_variance = 0.0
    for code in range(class_count):
        if class_weights[code] > 0:
            total_weight += class_weights[code]
            fraction = class_weights[code] / total_weight
            deviation = means[code] - pooled_mean
            pooled_mean += fraction * deviation
            pooled_variance += fraction * deviation * deviation
            pooled_variance = (1 - fraction) * pooled_variance + fraction * variances[code]
    for code in range(class_count):
        has_values = class_weights[code] > 0
        std = math.sqrt(variances[code] if has_values else pooled_variance)
        # Rounding to the precision can carry a mean past the largest float.
        table[code] = _clip_to_finite(precision * (means[code] if has_values else pooled_mean))
        table[class_count + code] = _clip_to_finite(precision * (std if std > MIN_STD else MIN_STD))
        table[2 * class_count + code] = precision


@inlined
def _fit_normal_table(state: FitState, fold: int, range_index: int, table: Floats) -> None:
    offsets = offset_pointer(state.group_offsets, fold * state.folds.class_count)
    low, high, distinct_count = _gather_finite_values(state, fold)
    if state.constant_mask[range_index]:
        distinct_count = 1
        for index in range(offsets[state.folds.class_count] - offsets[0]):
            state.finite_values[index] = low
    elif low < high and high - low <= MAX_CONSTANT_RANGE * abs(high):
        state.narrow_ranges[2 * range_index] = low
        state.narrow_ranges[2 * range_index + 1] = high
        state.narrow_count += 1
    _fit_moments(state, offsets, _choose_precision(low, high, distinct_count), table)


@kernel
def fit_tables(state: FitState) -> None:
    """Fill `priors` and `tables`, which must be zero."""
    folds = state.folds
    features = folds.features
    for fold in range(folds.fold_count):
        _fit_prior_and_group_rows(state, fold)
    table_offset = 0
    for feature in range(features.feature_count):
        if folds.cancel_flag[0]:
            return
        values = get_dense_column(features, feature)
        category_count = folds.category_counts[feature]
        if category_count >= 0:
            _index_categories(state, values)
        else:
            _index_distinct_values(state, values)
        for fold in range(folds.fold_count):
            table = offset_pointer(folds.tables, fold * folds.table_size + table_offset)
            if category_count >= 0:
                _fit_category_table(state, fold, category_count, table)
            else:
                _fit_normal_table(state, fold, fold * features.feature_count + feature, table)
        row_count = NUMERIC_TABLE_ROWS if category_count < 0 else category_count
        table_offset += row_count * folds.class_count
