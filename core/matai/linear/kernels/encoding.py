"""Imputing, one-hot encoding and scaling a dense table, as a matrix, sparse rows or raw scores."""

import math

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, helper, inlined, kernel, offset_pointer
from matai.jit.vectors import load_vector4, store_vector
from matai.linear.kernels.rows import RowMatrix
from matai.linear.kernels.vector_math import pad_to_vector

# With fewer numeric columns than this, a SIMD vector of them would be mostly padding.
MIN_DENSE_COLUMNS = 3
# About this many scores are accumulated at a time, so that they stay in the cache.
SCORE_BLOCK_SIZE = 2048


class Encoder(Struct):
    """The arrays of a `Design`. A negative category code marks a numeric column."""

    feature_indices: Ints
    category_codes: Ints
    centres: Floats
    scales: Floats
    fill_values: Floats
    lower_bounds: Floats
    upper_bounds: Floats
    # By column: the index of its feature in the table being encoded.
    source_indices: Ints
    column_count: int
    max_scaled_value: float


@inlined
def _encode_number(encoder: Encoder, column: int, value: float) -> float:
    if not abs(value) < math.inf:
        feature = encoder.feature_indices[column]
        if value > 0:
            value = encoder.upper_bounds[feature]
        elif value < 0:
            value = encoder.lower_bounds[feature]
        else:
            value = encoder.fill_values[feature]
    scaled: float = (value - encoder.centres[column]) / encoder.scales[column]
    return min(max(scaled, -encoder.max_scaled_value), encoder.max_scaled_value)


@inlined
def _matches_category(value: float, code: int, is_mode: bool) -> bool:
    return (value == code) | (math.isnan(value) & is_mode)


@kernel
def encode_columns(encoder: Encoder, table: Floats, row_count: int, matrix: Floats) -> None:
    """Write `matrix[column, row]` from `table[feature, row]`."""
    for column in range(encoder.column_count):
        values = offset_pointer(table, encoder.source_indices[column] * row_count)
        target = offset_pointer(matrix, column * row_count)
        code = encoder.category_codes[column]
        if code < 0:
            for row in range(row_count):
                target[row] = _encode_number(encoder, column, values[row])
            continue
        is_mode = encoder.fill_values[encoder.feature_indices[column]] == code
        match = _encode_number(encoder, column, 1.0)
        mismatch = _encode_number(encoder, column, 0.0)
        for row in range(row_count):
            is_match = _matches_category(values[row], code, is_mode)
            target[row] = is_match * match + (not is_match) * mismatch


@inlined
def _add_term(scores: Floats, coefficients: Floats, value: float, output_count: int) -> None:
    output = 0
    while output + 4 <= output_count:
        term = load_vector4(coefficients, output) * value
        store_vector(scores, output, load_vector4(scores, output) + term)
        output += 4
    while output < output_count:
        scores[output] += coefficients[output] * value
        output += 1


@kernel
def score_rows(
    encoder: Encoder,
    table: Floats,
    table_row_count: int,
    row_indices: Ints,
    row_count: int,
    coefficients: Floats,
    intercepts: Floats,
    output_count: int,
    scores: Floats,
) -> None:
    """Write the raw `scores[row, output]` of the rows of `table[feature, row]` at `row_indices`."""
    block_rows = 8 + SCORE_BLOCK_SIZE // max(output_count, 1)
    for start in range(0, row_count, block_rows):
        end = min(start + block_rows, row_count)
        # Each score starts as that of a row which matches no category.
        baseline = offset_pointer(scores, start * output_count)
        for output in range(output_count):
            baseline[output] = intercepts[output]
        for column in range(encoder.column_count):
            if encoder.category_codes[column] >= 0:
                slopes = offset_pointer(coefficients, column * output_count)
                _add_term(baseline, slopes, _encode_number(encoder, column, 0.0), output_count)
        for index in range((start + 1) * output_count, end * output_count):
            scores[index] = scores[index - output_count]
        for column in range(encoder.column_count):
            values = offset_pointer(table, encoder.source_indices[column] * table_row_count)
            slopes = offset_pointer(coefficients, column * output_count)
            code = encoder.category_codes[column]
            is_mode = encoder.fill_values[encoder.feature_indices[column]] == code
            indicator = 1 / encoder.scales[column]
            for row in range(start, end):
                value = values[row_indices[row]]
                if code < 0:
                    value = _encode_number(encoder, column, value)
                elif _matches_category(value, code, is_mode):
                    value = indicator
                else:
                    continue
                _add_term(offset_pointer(scores, row * output_count), slopes, value, output_count)


class RowEncoder(Struct):
    """An encoder with the lookup tables that map a category to the entries of a sparse row."""

    encoder: Encoder
    allows_dense_columns: bool
    # By categorical feature: its index in the table, its mode, and the range of its slots.
    source_indices: Longs
    modes: Floats
    slot_offsets: Longs
    # By slot, which is one category: up to two entries. A feature's last slot is for higher codes.
    entry_counts: Longs
    entry_columns: Longs
    entry_values: Floats


@inlined
def _append_entry(state: RowEncoder, slot: int, column: int, value: float) -> None:
    index = 2 * slot + state.entry_counts[slot]
    state.entry_columns[index] = column
    state.entry_values[index] = value
    state.entry_counts[slot] += 1


@helper
def _build_lookup(
    state: RowEncoder, group: int, start: int, end: int, table: Floats, matrix: RowMatrix
) -> None:
    """Fill the slots of the categorical feature `group`, which has columns `start` to `end`.

    If most rows have the mode, its column is shifted so that those rows store no entry.
    """
    encoder = state.encoder
    mode = int(encoder.fill_values[encoder.feature_indices[start]])
    values = offset_pointer(table, encoder.source_indices[start] * matrix.row_count)
    mode_count = 0
    for row in range(matrix.row_count):
        mode_count += _matches_category(values[row], mode, True)
    first_slot = state.slot_offsets[group]
    end_slot = first_slot + encoder.category_codes[end - 1] + 2
    state.source_indices[group] = encoder.source_indices[start]
    state.modes[group] = mode
    state.slot_offsets[group + 1] = end_slot
    for slot in range(first_slot, end_slot):
        state.entry_counts[slot] = 0
    for column in range(start, end):
        code = encoder.category_codes[column]
        is_shifted = code == mode and 2 * mode_count > matrix.row_count
        matrix.shifts[column] = _encode_number(encoder, column, 1.0 if is_shifted else 0.0)
        if is_shifted:
            for slot in range(first_slot, end_slot):
                if slot != first_slot + code:
                    _append_entry(state, slot, column, -1 / encoder.scales[column])
        else:
            _append_entry(state, first_slot + code, column, 1 / encoder.scales[column])


@kernel
def encode_rows(state: RowEncoder, table: Floats, matrix: RowMatrix) -> int:
    """Fill `matrix`, whose `row_count` is set, from `table[feature, row]`. Return the entry count.

    Up to two slots after the last entry are overwritten.
    """
    encoder = state.encoder
    row_count = matrix.row_count
    numeric_count = 0
    while numeric_count < encoder.column_count and encoder.category_codes[numeric_count] < 0:
        matrix.shifts[numeric_count] = 0.0
        numeric_count += 1
    is_dense = state.allows_dense_columns != 0 and numeric_count >= MIN_DENSE_COLUMNS
    matrix.dense_count = pad_to_vector(numeric_count) if is_dense else 0
    matrix.column_count = encoder.column_count
    group_count = 0
    start = numeric_count
    for end in range(numeric_count + 1, encoder.column_count + 1):
        if (
            end == encoder.column_count
            or encoder.feature_indices[end] != encoder.feature_indices[start]
        ):
            _build_lookup(state, group_count, start, end, table, matrix)
            group_count += 1
            start = end
    values = matrix.values
    column_indices = matrix.column_indices
    entry_values = state.entry_values
    entry_columns = state.entry_columns
    entry_counts = state.entry_counts
    slot_offsets = state.slot_offsets
    entry = 0
    for row in range(row_count):
        matrix.starts[row] = entry
        for column in range(numeric_count):
            value = table[encoder.source_indices[column] * row_count + row]
            value = _encode_number(encoder, column, value)
            values[entry] = value
            column_indices[entry] = column
            entry += is_dense | (value != 0)
        for _ in range(numeric_count, matrix.dense_count):
            values[entry] = 0.0
            column_indices[entry] = 0
            entry += 1
        for group in range(group_count):
            value = table[state.source_indices[group] * row_count + row]
            code = int(value if value >= 0 else state.modes[group])
            slot = min(slot_offsets[group] + code, slot_offsets[group + 1] - 1)
            values[entry] = entry_values[2 * slot]
            values[entry + 1] = entry_values[2 * slot + 1]
            column_indices[entry] = entry_columns[2 * slot]
            column_indices[entry + 1] = entry_columns[2 * slot + 1]
            entry += entry_counts[slot]
        matrix.ends[row] = entry
    return entry
