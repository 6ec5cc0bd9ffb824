"""Conversion of a column's values to rank codes."""

import math

from matai.base.arrays import Bytes, Floats, Ints, Longs
from matai.jit import (
    Struct,
    StructArray,
    inlined,
    kernel,
    offset_pointer,
    prefetch,
    to_ordered_bits,
    vectorized_kernel,
)
from matai.trees.kernels.layout import ColumnValues, Ranks

RANKED = -1
MAX_COUNTING_SORT_VALUE = 1 << 30
PREFETCH_DISTANCE = 24
# Levels within this distance count towards a column's `max_close_span`.
CLOSE_LEVEL_TOLERANCE = 2e-5
# Coarse codes range from 0, which only the lowest level has, to `MAX_COARSE_CODE`.
MAX_COARSE_CODE = 224
MISSING_COARSE_CODE = 255
# If a column has at most this many steps between levels, each level has a distinct coarse code.
MAX_LOSSLESS_LEVELS = 128
QUANTIZATION_STEPS = 1 << 14
COARSE_BLOCK_SIZE = 512


class RankingState(Struct):
    """The columns to rank, and the concatenated arrays that their `Ranks` point into."""

    columns: StructArray[ColumnValues]
    ranks: StructArray[Ranks]
    codes: Ints
    levels: Floats
    level_offset: int
    rare_rows: Ints
    rare_codes: Ints
    rare_offset: int
    row_count: int
    min_mode_count: float
    # Indexed by code, or by integer value minus the minimum.
    counts: Ints
    # Sort keys: the high ordered bits of a value, with its row index in the bits of `row_mask`.
    keys: Longs
    row_mask: int


@inlined
def _rank_by_counting(state: RankingState, column: int, category_count: int) -> int:
    """Rank categories, or integers in a small range, without sorting.

    Returns the number of levels, or -1 if the column is of neither kind.
    """
    row_count = state.row_count
    counts = state.counts
    ranks = state.ranks[column]
    values = state.columns[column].values
    codes = ranks.codes
    levels = ranks.levels
    minimum = MAX_COUNTING_SORT_VALUE
    maximum = -MAX_COUNTING_SORT_VALUE
    non_integer_count = 0
    for row in range(row_count):
        value = values[row]
        integer_value = int(
            value if abs(value) < MAX_COUNTING_SORT_VALUE else MAX_COUNTING_SORT_VALUE
        )
        codes[row] = integer_value
        non_integer_count += (value == value) & (
            (value != integer_value) | (integer_value == MAX_COUNTING_SORT_VALUE)
        )
        minimum = integer_value if integer_value < minimum else minimum
        integer_value = (
            integer_value if integer_value < MAX_COUNTING_SORT_VALUE else -MAX_COUNTING_SORT_VALUE
        )
        maximum = integer_value if integer_value > maximum else maximum
    if non_integer_count or (category_count < 0 and maximum - minimum >= row_count):
        return -1
    if category_count >= 0 or minimum > maximum:
        minimum = 0
        maximum = category_count - 1 if category_count >= 0 else -1
    value_range = maximum - minimum + 1
    level_count = 0
    mode_code = -1
    for offset in range(value_range + 1):
        counts[offset] = 0
    for row in range(row_count):
        offset = codes[row] - minimum if codes[row] < MAX_COUNTING_SORT_VALUE else value_range
        codes[row] = offset
        counts[offset] += 1
    for offset in range(value_range):
        mode_code = level_count if counts[offset] >= state.min_mode_count else mode_code
        levels[level_count] = minimum + offset
        is_level = (counts[offset] > 0) | (category_count >= 0)
        counts[offset] = level_count
        level_count += is_level
    counts[value_range] = level_count
    ranks.mode_code = mode_code
    if level_count < value_range:
        for row in range(row_count):
            codes[row] = counts[codes[row]]
    return level_count


@inlined
def _make_sort_keys(state: RankingState, column: int) -> int:
    """Fill `keys` and return their count. Zeros, which can dominate a column, share one key."""
    values = state.columns[column].values
    keys = state.keys
    row_mask = state.row_mask
    key_count = 0
    zero_row = -1
    for row in range(state.row_count):
        keys[key_count] = (to_ordered_bits(values[row]) & ~row_mask) | row
        key_count += abs(values[row]) > 0
        zero_row = row if values[row] == 0 else zero_row
    keys[key_count] = zero_row
    return key_count + (zero_row >= 0)


@inlined
def _finalize_ranks(state: RankingState, ranks: Ranks, level_count: int) -> None:
    levels = ranks.levels
    codes = ranks.codes
    levels[level_count] = math.nan
    ranks.size = level_count + 1
    state.level_offset += level_count + 1
    max_close_span = 0
    for code in range(1, level_count):
        max_close_span += levels[code] - levels[code - max_close_span - 1] <= CLOSE_LEVEL_TOLERANCE
    ranks.max_close_span = max_close_span
    rare_rows = offset_pointer(state.rare_rows, state.rare_offset)
    ranks.rare_rows = rare_rows
    rare_codes = offset_pointer(state.rare_codes, state.rare_offset)
    ranks.rare_codes = rare_codes
    rare_count = 0
    mode_code = ranks.mode_code
    if mode_code >= 0:
        for row in range(state.row_count):
            rare_rows[rare_count] = row
            rare_count += codes[row] != mode_code
    for rare_index in range(rare_count):
        rare_codes[rare_index] = codes[rare_rows[rare_index]]
    ranks.rare_count = rare_count
    state.rare_offset += rare_count


@vectorized_kernel
def rank_column(state: RankingState, column: int, category_count: int) -> int:
    """Rank `column`, whose `category_count` is -1 if it is numeric, if that needs no sort.

    Returns `RANKED`, or else the number of `state.keys` to sort before calling `rank_sorted`.
    """
    ranks = state.ranks[column]
    ranks.codes = offset_pointer(state.codes, column * state.row_count)
    ranks.levels = offset_pointer(state.levels, state.level_offset)
    level_count = _rank_by_counting(state, column, category_count)
    if level_count < 0:
        return _make_sort_keys(state, column)
    _finalize_ranks(state, ranks, level_count)
    return RANKED


@vectorized_kernel
def rank_sorted(state: RankingState, column: int, key_count: int) -> bool:
    """Rank `column` from the first `key_count` sorted `state.keys`.

    Returns False if the high bits in the keys were insufficient to order the values.
    """
    row_count = state.row_count
    keys = state.keys
    row_mask = state.row_mask
    ranks = state.ranks[column]
    values = state.columns[column].values
    codes = ranks.codes
    levels = ranks.levels
    level_count = 0
    previous_value = math.nan
    run_length = 0
    zero_code = -1
    mode_code = -1
    for index in range(key_count):
        if index + PREFETCH_DISTANCE < key_count:
            prefetch(values, keys[index + PREFETCH_DISTANCE] & row_mask)
            prefetch(codes, keys[index + PREFETCH_DISTANCE] & row_mask)
        value = values[keys[index] & row_mask]
        if value < previous_value:
            return False
        run_length = run_length * (value == previous_value) + 1
        level_count += value != previous_value
        previous_value = value + 0.0
        levels[level_count - 1] = previous_value
        codes[keys[index] & row_mask] = level_count - 1
        zero_code = level_count - 1 if value == 0 else zero_code
        mode_code = level_count - 1 if run_length >= state.min_mode_count else mode_code
    zero_count = 0
    for row in range(row_count):
        code = codes[row] if values[row] == values[row] else level_count
        codes[row] = zero_code if values[row] == 0 else code
        zero_count += values[row] == 0
    ranks.mode_code = zero_code if zero_count >= state.min_mode_count else mode_code
    _finalize_ranks(state, ranks, level_count)
    return True


@kernel
def quantize_codes(
    ranks: StructArray[Ranks],
    column_count: int,
    row_count: int,
    quantization_table: Bytes,
    coarse_codes: Bytes,
    row_stride: int,
) -> None:
    """Map the codes of `ranks` through `quantization_table` into the row-major `coarse_codes`.

    Rows are processed in blocks that stay in the CPU cache during the transposition.
    """
    for start in range(0, row_count, COARSE_BLOCK_SIZE):
        block_size = (
            COARSE_BLOCK_SIZE if start + COARSE_BLOCK_SIZE < row_count else row_count - start
        )
        for column in range(column_count):
            codes = offset_pointer(ranks[column].codes, start)
            missing_code = ranks[column].size - 1
            destination = offset_pointer(coarse_codes, start * row_stride + column)
            scale = (QUANTIZATION_STEPS << 32) // (missing_code - 1) if missing_code > 1 else 0
            for index in range(block_size):
                step = (codes[index] * scale + (1 << 32) - 1) >> 32
                destination[index * row_stride] = quantization_table[
                    QUANTIZATION_STEPS + 1 if codes[index] == missing_code else step
                ]
