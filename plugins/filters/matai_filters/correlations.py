"""The symmetric uncertainty between discretised columns, which CFS uses as their correlation."""

from itertools import accumulate

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.kernels import (
    FeatureView,
    Struct,
    build_feature_view,
    get_category_counts,
    get_dense_column,
    get_xlogx_table,
    helper,
    inlined,
    kernel,
    offset_pointer,
    popcount,
    xlogx,
)
from matai_filters.contingency import ContingencyStatistics
from matai_filters.intervals import find_interval

WORD_BITS = 64
# Columns with more codes have no bitsets, which would be larger than the codes themselves.
MAX_BITSET_CARDINALITY = 32
# A larger contingency table is filled faster row by row than by intersecting bitsets.
MAX_BITSET_TABLE_SIZE = 160


class CorrelationState(Struct):
    """Columns of codes, with the class last. A missing value's code is the cardinality."""

    codes: Ints
    cardinalities: Ints
    column_count: int
    row_count: int
    weights: Floats
    # If every weight is 1: for each code of each column, a bitset of its rows, and their count.
    # A column's bitsets are those from `bitset_offsets[column]` to `bitset_offsets[column + 1]`.
    bitsets: Longs
    bitset_counts: Floats
    bitset_offsets: Longs
    word_count: int
    xlogx: Floats
    contingency_table: Floats
    row_sums: Floats
    column_sums: Floats


@kernel
def encode_columns(
    state: CorrelationState,
    features: FeatureView,
    feature_indices: Longs,
    category_counts: Ints,
    cuts: Floats,
    cut_offsets: Longs,
) -> None:
    """Write the codes of the features at `feature_indices`, and the bitsets of every column."""
    rows = features.rows
    row_count = state.row_count
    word_count = state.word_count
    for column in range(state.column_count):
        codes = offset_pointer(state.codes, column * row_count)
        missing_code = state.cardinalities[column]
        if column < state.column_count - 1:
            feature = feature_indices[column]
            values = get_dense_column(features, feature)
            column_cuts = offset_pointer(cuts, cut_offsets[feature])
            cut_count = cut_offsets[feature + 1] - cut_offsets[feature]
            is_nominal = category_counts[feature] >= 0
            for index in range(row_count):
                value = values[rows[index]]
                if value != value:
                    codes[index] = missing_code
                elif is_nominal:
                    codes[index] = int(value)
                else:
                    codes[index] = find_interval(column_cuts, cut_count, value)
        start = state.bitset_offsets[column]
        end = state.bitset_offsets[column + 1]
        if start == end:
            continue
        bitsets = offset_pointer(state.bitsets, start * word_count)
        # Consecutive updates of one word would form a dependency chain, so the inner loop is over
        # words.
        for bit in range(WORD_BITS):
            for word in range((row_count - bit + WORD_BITS - 1) >> 6):
                bitsets[codes[word * WORD_BITS + bit] * word_count + word] |= 1 << bit
        for code in range(end - start):
            count = 0
            for word in range(word_count):
                count += popcount(bitsets[code * word_count + word])
            state.bitset_counts[start + code] = count


@inlined
def _intersect_bitsets(state: CorrelationState, first: int, second: int) -> None:
    """Fill the contingency table. Its first row and column follow from the codes' counts."""
    height = state.cardinalities[first] + 1
    width = state.cardinalities[second] + 1
    table = state.contingency_table
    word_count = state.word_count
    first_offset = state.bitset_offsets[first]
    second_offset = state.bitset_offsets[second]
    for column in range(width):
        table[column] = state.bitset_counts[second_offset + column]
    for row in range(1, height):
        first_words = offset_pointer(state.bitsets, (first_offset + row) * word_count)
        remainder = state.bitset_counts[first_offset + row]
        for column in range(1, width):
            count = 0
            if remainder > 0 and table[column] > 0:
                second_words = offset_pointer(state.bitsets, (second_offset + column) * word_count)
                for word in range(word_count):
                    count += popcount(first_words[word] & second_words[word])
            table[row * width + column] = count
            table[column] -= count
            remainder -= count
        table[row * width] = remainder
        table[0] -= remainder


@helper
def _compute_marginals(state: CorrelationState, height: int, width: int, stride: int) -> float:
    total = 0.0
    for column in range(width):
        state.column_sums[column] = 0.0
    for row in range(height):
        state.row_sums[row] = 0.0
        for column in range(width):
            state.row_sums[row] += state.contingency_table[row * stride + column]
            state.column_sums[column] += state.contingency_table[row * stride + column]
        total += state.row_sums[row]
    return total


@helper
def _compute_symmetric_uncertainty(state: CorrelationState, first: int, second: int) -> float:
    """Rows with a missing value are distributed over the values, in proportion to their weights."""
    height = state.cardinalities[first]
    width = state.cardinalities[second]
    table = state.contingency_table
    # The table's last row and column are for missing values.
    stride = width + 1
    offsets = state.bitset_offsets
    has_bitsets = (offsets[first] < offsets[first + 1]) & (offsets[second] < offsets[second + 1])
    if has_bitsets and height * width <= MAX_BITSET_TABLE_SIZE:
        _intersect_bitsets(state, first, second)
    else:
        weights = state.weights
        first_codes = offset_pointer(state.codes, first * state.row_count)
        second_codes = offset_pointer(state.codes, second * state.row_count)
        for slot in range((height + 1) * stride):
            table[slot] = 0.0
        for row in range(state.row_count):
            table[first_codes[row] * stride + second_codes[row]] += weights[row]
    total = _compute_marginals(state, height + 1, stride, stride)
    first_observed = total - state.row_sums[height]
    second_observed = total - state.column_sums[width]
    both_missing = table[height * stride + width]
    both_observed = first_observed + second_observed - total + both_missing
    if first_observed <= 0 or second_observed <= 0:
        return 0.0
    joint_term = 0.0
    for row in range(height):
        for column in range(width):
            weight = table[row * stride + column]
            weight += weight / both_observed * both_missing if both_observed > 0 else 0.0
            weight += state.row_sums[row] / first_observed * table[height * stride + column]
            weight += state.column_sums[column] / second_observed * table[row * stride + width]
            table[row * stride + column] = weight
            joint_term += xlogx(state.xlogx, weight)
    total_term = xlogx(state.xlogx, _compute_marginals(state, height, width, stride))
    entropies = 2 * total_term
    for row in range(height):
        entropies -= xlogx(state.xlogx, state.row_sums[row])
    for column in range(width):
        entropies -= xlogx(state.xlogx, state.column_sums[column])
    return (
        2 * (entropies - total_term + joint_term) / entropies if entropies > 1e-9 * total else 0.0
    )


@inlined
def compute_correlation(state: CorrelationState, first: int, second: int) -> float:
    """Return the correlation of the column `first` with the feature column `second`."""
    correlation = _compute_symmetric_uncertainty(state, first, second) if first != second else 1.0
    # As in Weka, two features with no mutual information count as perfectly correlated.
    return 1.0 if correlation < 1e-6 and first < state.column_count - 1 else correlation


def encode_features(
    data: matai.Dataset, feature_indices: Longs, statistics: ContingencyStatistics
) -> CorrelationState:
    """Return the features of `data` at `feature_indices`, cut as in `statistics`, and its class."""
    category_counts = get_category_counts(data)
    cut_offsets = statistics.cut_offsets
    all_cardinalities = np.maximum(category_counts, cut_offsets[1:] - cut_offsets[:-1] + 1)
    cardinalities = [*all_cardinalities[feature_indices].tolist(), len(data.classes)]
    max_cardinality = 0 if np.count_nonzero(data.weights != 1) else MAX_BITSET_CARDINALITY
    bitset_counts = [count + 1 if count <= max_cardinality else 0 for count in cardinalities]
    bitset_offsets = list(accumulate(bitset_counts, initial=0))
    word_count = -(-len(data) // WORD_BITS)
    codes = np.empty((len(cardinalities), len(data)), np.int32)
    codes[-1] = data.y
    second_largest, largest = sorted([0, *cardinalities])[-2:]
    state = CorrelationState(
        codes=codes,
        cardinalities=np.array(cardinalities, np.int32),
        column_count=len(codes),
        row_count=len(data),
        weights=np.ascontiguousarray(data.weights),
        bitsets=np.zeros(bitset_offsets[-1] * word_count, np.int64),
        bitset_counts=np.empty(bitset_offsets[-1]),
        bitset_offsets=np.array(bitset_offsets, np.int64),
        word_count=word_count,
        xlogx=get_xlogx_table(),
        contingency_table=np.empty((largest + 1) * (second_largest + 1)),
        row_sums=np.empty(largest + 1),
        column_sums=np.empty(largest + 1),
    )
    features = build_feature_view(data)
    encode_columns(
        state, features, feature_indices, category_counts, statistics.cut_points, cut_offsets
    )
    return state
