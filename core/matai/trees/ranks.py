"""Rank codes of columns, computed once and shared by all the datasets and fits that use them.

Ranks only order and group a node's own rows, so rows outside a fold cannot affect its model.
"""

from functools import cache

import numpy as np

from matai.base.arrays import Bytes, allocate_aligned
from matai.base.parallel import get_fit_thread_count, side_by_side
from matai.columns.column import Column, SparseColumn
from matai.columns.sparse import to_csc_matrix
from matai.columns.table import Table
from matai.jit import StructArray
from matai.trees.kernels.layout import ColumnValues, Ranks
from matai.trees.kernels.ranking import (
    CLOSE_LEVEL_TOLERANCE,
    MAX_COARSE_CODE,
    MISSING_COARSE_CODE,
    QUANTIZATION_STEPS,
    RANKED,
    RankingState,
    quantize_codes,
    rank_column,
    rank_sorted,
)
from matai.trees.kernels.sparse import SparseRankingState, set_rank_pointers

MIN_MODE_FRACTION = 0.7
# The columns of a table with at least this many rows are ranked on all the threads of the fit.
MIN_PARALLEL_ROWS = 50_000


@cache
def _get_quantization_table() -> Bytes:
    """Return the map from a relative rank to a coarse code.

    It is steepest at both ends, where a few rows change the gain of a cut the most.
    """
    fractions = np.arccos(np.linspace(1, -1, QUANTIZATION_STEPS + 1)) / np.pi
    return np.append(np.ceil(MAX_COARSE_CODE * fractions), MISSING_COARSE_CODE).astype(np.uint8)


def build_column_structs(table: Table) -> StructArray[ColumnValues]:
    """Return the columns of `table` as structs that kernels can read."""
    structs = StructArray(ColumnValues, len(table.columns), table.columns)
    structs.set_pointers(
        "values",
        [
            column.nonzero_values if isinstance(column, SparseColumn) else column.values
            for column in table.columns
        ],
    )
    if table.sparse_indices:
        rows = [table.columns[index].get_nonzero_entries()[0] for index in table.sparse_indices]
        structs.set_pointers("rows", rows, table.sparse_indices)
        structs.get_field("sparse")[table.sparse_indices] = True
        structs.get_field("count")[table.sparse_indices] = [*map(len, rows)]
    return structs


def compute_ranks(table: Table) -> StructArray[Ranks]:
    """Return the `Ranks` of each column of `table`, computing only those that are not cached."""
    for column_type, rank_columns in (
        (Column, _rank_dense_columns),
        (SparseColumn, _rank_sparse_columns),
    ):
        pending = [
            column
            for column in table.columns
            if column.ranks is None and type(column) is column_type
        ]
        if not pending:
            continue
        group_count = get_fit_thread_count() if table.row_count >= MIN_PARALLEL_ROWS else 1
        groups = [pending[start::group_count] for start in range(min(group_count, len(pending)))]
        batches = side_by_side(rank_columns, [*map(Table, groups)])
        for group, batch in zip(groups, batches, strict=True):
            for index, column in enumerate(group):
                column.ranks = batch, index
        if len(groups[0]) == len(table.columns):
            return batches[0]
    locations = [column.ranks for column in table.columns]
    ranks = StructArray(Ranks, len(locations), locations)
    for slots, (batch, index) in zip(ranks.slots, locations, strict=True):
        slots[:] = batch.slots[index]
    return ranks


def compute_coarse_codes(table: Table) -> Bytes:
    """Return the one-byte coarse codes of `table`, as `[row, column]`.

    Rows are padded so that each spans as few cache lines as possible.
    """
    row_count = table.row_count
    column_count = len(table.columns)
    ranks = table.get_or_compute(compute_ranks)
    row_stride = 1 << (column_count - 1).bit_length() if column_count <= 64 else column_count
    buffer = allocate_aligned(row_count * row_stride // 8 + 1).view(np.uint8)
    coarse_codes = buffer[: row_count * row_stride].reshape(row_count, row_stride)
    quantize_codes(
        ranks, column_count, row_count, _get_quantization_table(), coarse_codes, row_stride
    )
    return coarse_codes


def _rank_dense_columns(table: Table) -> StructArray[Ranks]:
    column_count = len(table.columns)
    row_count = table.row_count
    category_counts = [
        len(feature.labels) if feature.has_labels else -1 for feature in table.attributes
    ]
    # Pages that are never written take no memory.
    buffers = {
        "codes": np.empty(column_count * row_count, np.int32),
        "levels": np.empty(
            sum(
                row_count if category_count < 0 else category_count
                for category_count in category_counts
            )
            + column_count
        ),
        "rare_rows": np.empty(column_count * row_count + 1, np.int32),
        "rare_codes": np.empty(column_count * row_count, np.int32),
    }
    state = RankingState(
        **buffers,
        columns=build_column_structs(table),
        ranks=StructArray(Ranks, column_count, buffers),
        row_count=row_count,
        min_mode_count=MIN_MODE_FRACTION * row_count,
        counts=np.empty(max(row_count, *category_counts) + 1, np.int32),
        keys=np.empty(row_count + 1, np.int64),
        row_mask=(1 << row_count.bit_length()) - 1,
    )
    for column_index, category_count in enumerate(category_counts):
        key_count = rank_column(state, column_index, category_count)
        if key_count != RANKED:
            # NumPy sorts integers several times faster than it argsorts floats.
            keys = state.keys[:key_count]
            keys.sort()
            if not rank_sorted(state, column_index, key_count):
                keys[:] = keys[
                    np.argsort(table.columns[column_index].values[keys & state.row_mask])
                ]
                rank_sorted(state, column_index, key_count)
    return state.ranks


def _rank_sparse_columns(table: Table) -> StructArray[Ranks]:
    """Rank all the columns of `table` in one pass.

    Each column's stored values are ranked together with a NaN and with its category codes or, if it
    is numeric, a zero.
    """
    matrix = to_csc_matrix(table.columns, table.row_count)
    column_count = len(table.columns)
    column_indices = np.arange(column_count)
    category_counts = np.array([len(feature.labels) or 1 for feature in table.attributes])
    zero_offsets = np.cumsum(category_counts) - category_counts
    declared_codes = np.arange(category_counts.sum()) - zero_offsets.repeat(category_counts)
    value_columns = np.concatenate(
        [
            column_indices.repeat(np.diff(matrix.indptr)),
            column_indices.repeat(category_counts),
            column_indices,
        ]
    )
    values = np.concatenate([matrix.data, declared_codes, np.full(column_count, np.nan)])
    distinct_values, value_ranks = np.unique(values, return_inverse=True)
    keys, key_indices = np.unique(
        value_columns * len(distinct_values) + value_ranks, return_inverse=True
    )
    level_offsets = keys.searchsorted(np.arange(column_count + 1) * len(distinct_values))
    codes = (key_indices - level_offsets[value_columns]).astype(np.int32)
    levels = distinct_values[keys % len(distinct_values)]
    ranks = StructArray(Ranks, column_count, (matrix.indices, codes, levels))
    ranks.get_field("sparse")[:] = True
    ranks.get_field("rare_count")[:] = np.diff(matrix.indptr)
    ranks.get_field("size")[:] = np.diff(level_offsets)
    ranks.get_field("mode_code")[:] = codes[matrix.nnz + zero_offsets]
    has_close_levels = np.logical_or.reduceat(
        np.diff(levels) <= CLOSE_LEVEL_TOLERANCE, level_offsets[:-1]
    )
    ranks.get_field("max_close_span")[:] = np.diff(level_offsets) * has_close_levels
    set_rank_pointers(
        SparseRankingState(
            ranks=ranks,
            column_count=column_count,
            column_offsets=matrix.indptr.astype(np.int64),
            rows=matrix.indices,
            codes=codes,
            level_offsets=level_offsets,
            levels=levels,
        )
    )
    return ranks
