"""Histogram bins, computed from the training rows only, and the bin of each row."""

from itertools import pairwise

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Bytes, Ints, Longs, allocate_aligned
from matai.helpers.preprocessing import assign_greedy_bins
from matai.kernels import (
    Search,
    SplitFinder,
    Struct,
    compute_midpoint,
    get_dense_codes,
    inlined,
    kernel,
    offset_pointer,
    prefetch,
)

MIN_BIN_WEIGHT = 3.0
DEFAULT_BIN_FRACTION = 0.5
MAX_DENSE_BINS = 256
# If fewer features have a default bin, looping over a row's entries costs more than it saves.
MIN_SPARSE_FEATURE_COUNT = 12
PREFETCH_DISTANCE = 24
TRANSPOSE_BLOCK_SIZE = 512

_assign_greedy_bins = inlined(assign_greedy_bins)


class Bins(Struct):
    """The bins of a training set, whose rows are numbered from 0 to `row_count`.

    Feature f has `bin_counts[f]` bins, and the last is for missing values. If `has_byte_codes[f]`,
    `column_codes[f, row]` is a row's bin. So is `row_codes[row, dense_indices[f]]` if f is dense.

    A sparse feature has the dense index -1, and the bins of all sparse features are numbered
    consecutively, from `sparse_offsets[f]`. `sparse_entries[row_offsets[row]:row_offsets[row + 1]]`
    holds a row's, multiplied by 4. They omit `default_bins[f]`, if the feature has one, whose sums
    are computed by subtraction.
    """

    row_count: int
    table_rows: Ints
    bin_counts: Ints
    default_bins: Ints
    # From `edge_offsets[f]`: the inclusive upper edge of each bin of a numeric feature.
    upper_edges: Floats
    edge_offsets: Longs

    dense_indices: Ints
    dense_feature_count: int
    has_byte_codes: Bytes
    column_codes: Bytes
    row_codes: Bytes
    row_stride: int

    sparse_offsets: Ints
    sparse_bin_count: int
    sparse_entries: Ints
    row_offsets: Longs


class BinningState(Struct):
    """The inputs and scratch buffers for filling `bins`."""

    bins: Bins
    search: Search
    weights: Floats
    total_weight: float
    # By table row: its index in the training set, or -1.
    row_indices: Ints
    max_bins: int
    min_bin_weight: float
    # From `level_offsets[f]`: the bin of each rank code of a sparse feature.
    level_bins: Ints
    level_offsets: Longs


@inlined
def _sum_level_weights(state: BinningState, feature: int, level_weights: Floats) -> None:
    ranks = state.search.features.ranks[feature]
    row_count = state.bins.row_count
    weights = state.weights
    for code in range(ranks.size):
        level_weights[code] = 0.0
    if ranks.sparse:
        zero_weight = state.total_weight
        zero_count = row_count
        for entry in range(ranks.rare_count):
            row = state.row_indices[ranks.rare_rows[entry]]
            if row >= 0:
                level_weights[ranks.rare_codes[entry]] += weights[row]
                zero_weight -= weights[row]
                zero_count -= 1
        if zero_count:
            level_weights[ranks.mode_code] += max(zero_weight, 0.0)
        return
    codes = ranks.codes
    table_rows = state.bins.table_rows
    for row in range(row_count):
        if row + PREFETCH_DISTANCE < row_count:
            prefetch(level_weights, codes[table_rows[row + PREFETCH_DISTANCE]])
        level_weights[codes[table_rows[row]]] += weights[row]


@inlined
def _bin_numeric_levels(
    state: BinningState, feature: int, level_weights: Floats, level_bins: Ints
) -> int:
    """Fill `level_bins` and the upper edges of a numeric `feature`, and return its bin count."""
    ranks = state.search.features.ranks[feature]
    upper_edges = offset_pointer(state.bins.upper_edges, state.bins.edge_offsets[feature])
    bin_count = _assign_greedy_bins(
        level_weights, ranks.size - 1, state.max_bins, state.min_bin_weight, level_bins
    )
    bin_index = 0
    previous_code = 0
    for code in range(ranks.size - 1):
        if level_bins[code] != bin_index:
            upper_edges[bin_index] = compute_midpoint(
                ranks.levels[previous_code], ranks.levels[code]
            )
            bin_index += 1
        if level_weights[code] > 0:
            previous_code = code
    upper_edges[bin_index] = np.inf
    return bin_count


@kernel
def choose_bins(
    state: BinningState,
    first_feature: int,
    end_feature: int,
    level_offset: int,
    level_weights: Floats,
) -> None:
    """Choose the bins of the features from `first_feature` up to `end_feature`.

    Uses `state.level_bins` from `level_offset`.
    """
    bins = state.bins
    features = state.search.features
    row_count = bins.row_count
    table_rows = bins.table_rows
    for feature in range(first_feature, end_feature):
        # The code after the last level stands for a missing value.
        level_count = features.ranks[feature].size - 1
        level_bins = offset_pointer(state.level_bins, level_offset)
        _sum_level_weights(state, feature, level_weights)
        bin_count = level_count
        if features.category_counts[feature] < 0:
            bin_count = _bin_numeric_levels(state, feature, level_weights, level_bins)
        else:
            for code in range(level_count):
                level_bins[code] = code
        level_bins[level_count] = bin_count
        default_bin = -1
        max_weight = DEFAULT_BIN_FRACTION * state.total_weight
        for code in range(level_count + 1):
            if level_weights[code] > max_weight:
                max_weight = level_weights[code]
                default_bin = level_bins[code]
        bins.default_bins[feature] = default_bin
        bins.bin_counts[feature] = bin_count + 1
        if default_bin >= 0 or bin_count >= MAX_DENSE_BINS:
            state.level_offsets[feature] = level_offset
            level_offset += level_count + 1
        bins.has_byte_codes[feature] = bin_count < MAX_DENSE_BINS and not (
            default_bin >= 0 and features.ranks[feature].sparse
        )
        if not bins.has_byte_codes[feature]:
            continue
        codes = get_dense_codes(state.search, feature)
        column_codes = offset_pointer(bins.column_codes, feature * row_count)
        for row in range(row_count):
            if row + PREFETCH_DISTANCE < row_count:
                prefetch(level_bins, codes[table_rows[row + PREFETCH_DISTANCE]])
            column_codes[row] = level_bins[codes[table_rows[row]]]


@kernel
def transpose_codes(state: BinningState, first_row: int, end_row: int) -> None:
    """Copy `column_codes` to `row_codes`, for the rows from `first_row` up to `end_row`."""
    bins = state.bins
    row_stride = bins.row_stride
    for start in range(first_row, end_row, TRANSPOSE_BLOCK_SIZE):
        for feature in range(state.search.features.count):
            if bins.dense_indices[feature] >= 0:
                source = offset_pointer(bins.column_codes, feature * bins.row_count)
                destination = offset_pointer(bins.row_codes, bins.dense_indices[feature])
                for row in range(start, min(start + TRANSPOSE_BLOCK_SIZE, end_row)):
                    destination[row * row_stride] = source[row]


@kernel
def scatter_sparse_entries(state: BinningState, cursors: Longs, writes_entries: bool) -> None:
    """Advance `cursors[row]` for each sparse entry, and store it there if `writes_entries`."""
    bins = state.bins
    for feature in range(state.search.features.count):
        if bins.dense_indices[feature] >= 0:
            continue
        ranks = state.search.features.ranks[feature]
        level_bins = offset_pointer(state.level_bins, state.level_offsets[feature])
        default_bin = bins.default_bins[feature]
        skips_mode = ranks.mode_code >= 0 and level_bins[ranks.mode_code] == default_bin
        codes = ranks.rare_codes if skips_mode else get_dense_codes(state.search, feature)
        table_rows = ranks.rare_rows if skips_mode else bins.table_rows
        for index in range(ranks.rare_count if skips_mode else bins.row_count):
            row = state.row_indices[table_rows[index]]
            bin_index = level_bins[codes[index if skips_mode else table_rows[index]]]
            if row >= 0 and bin_index != default_bin:
                if writes_entries:
                    slot = 4 * (bins.sparse_offsets[feature] + bin_index)
                    bins.sparse_entries[cursors[row]] = slot
                cursors[row] += 1


def _split_range(count: int, part_count: int) -> list[tuple[int, int]]:
    return [*pairwise(count * part // part_count for part in range(part_count + 1))]


def _build_row_codes(state: BinningState, thread_count: int) -> None:
    bins = state.bins
    is_dense = bins.has_byte_codes > 0
    has_default_bin = bins.default_bins >= 0
    if np.count_nonzero(has_default_bin) >= MIN_SPARSE_FEATURE_COUNT:
        is_dense &= ~has_default_bin
    dense_count = int(np.count_nonzero(is_dense))
    bins.default_bins[is_dense] = -1
    bins.dense_indices = np.full(len(is_dense), -1, np.int32)
    bins.dense_indices[is_dense] = np.arange(dense_count)
    bins.dense_feature_count = dense_count
    # With a power of two, a row lies within one cache line.
    bins.row_stride = 1 << (dense_count - 1).bit_length() if dense_count <= 64 else dense_count
    bins.row_codes = allocate_aligned(bins.row_count * bins.row_stride // 8 + 1).view(np.uint8)
    matai.side_by_side(
        lambda bounds: transpose_codes(state, *bounds), _split_range(bins.row_count, thread_count)
    )


def _build_sparse_entries(state: BinningState) -> None:
    """Fill the sparse entries by counting sort."""
    bins = state.bins
    bin_counts = bins.bin_counts * (bins.dense_indices < 0)
    bins.sparse_offsets = bin_counts.cumsum(dtype=np.int32) - bin_counts
    bins.sparse_bin_count = int(bin_counts.sum())
    if bins.sparse_bin_count:
        bins.row_offsets = np.zeros(bins.row_count + 2, np.int64)
        scatter_sparse_entries(state, bins.row_offsets[2:], False)
        bins.row_offsets.cumsum(out=bins.row_offsets)
        bins.sparse_entries = np.empty(bins.row_offsets[-1] + 1, np.int32)
        # Each row's cursor moves from its start to its end, which is the next row's start.
        scatter_sparse_entries(state, bins.row_offsets[1:], True)


def bin_rows(
    finder: SplitFinder, data: matai.Dataset, max_bins: int, min_leaf: float, thread_count: int
) -> Bins:
    """Return the binned rows of `data`, to which `finder` is bound, using `thread_count` threads.

    A numeric feature has at most `max_bins` bins, and one for missing values. A `min_leaf` below
    `MIN_BIN_WEIGHT` replaces it as the minimum weight of a bin.
    """
    features = finder.search.features
    row_count = len(finder.rows)
    code_counts = features.ranks.get_field("size")
    edge_counts = np.minimum(code_counts, max_bins)
    bin_counts, default_bins = np.empty((2, features.count), np.int32)
    bins = Bins(
        row_count=row_count,
        table_rows=finder.rows,
        bin_counts=bin_counts,
        default_bins=default_bins,
        upper_edges=np.empty(edge_counts.sum()),
        edge_offsets=edge_counts.cumsum() - edge_counts,
        has_byte_codes=np.empty(features.count, np.uint8),
        # The pages of the other features are never written, and take no memory.
        column_codes=np.empty(features.count * row_count, np.uint8),
    )
    state = BinningState(
        bins=bins,
        search=finder.search,
        weights=finder.weights,
        total_weight=finder.weights.sum(),
        row_indices=np.full(features.table_row_count, -1, np.int32),
        max_bins=max_bins,
        min_bin_weight=min(MIN_BIN_WEIGHT, min_leaf),
        level_bins=np.empty(code_counts.sum(), np.int32),
        level_offsets=np.empty(features.count, np.int64),
    )
    state.row_indices[finder.rows] = np.arange(row_count)

    def choose_range_bins(bounds: tuple[int, int]) -> None:
        level_weights = np.empty(code_counts.max(initial=1))
        choose_bins(state, *bounds, int(code_counts[: bounds[0]].sum()), level_weights)

    # `get_dense_codes` expands every sparse column into the same buffer.
    part_count = 1 if data.is_sparse else thread_count
    matai.side_by_side(choose_range_bins, _split_range(features.count, part_count))
    _build_row_codes(state, thread_count)
    _build_sparse_entries(state)
    return bins
