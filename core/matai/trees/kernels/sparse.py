"""Access to sparse columns, which store only their nonzero values."""

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, StructArray, helper, inlined, kernel, offset_pointer, select
from matai.trees.kernels.layout import FeatureView, Ranks
from matai.trees.kernels.search_state import Search


class SparseRankingState(Struct):
    """The concatenated rank arrays of several sparse columns."""

    ranks: StructArray[Ranks]
    column_count: int
    column_offsets: Longs
    rows: Ints
    codes: Ints
    level_offsets: Longs
    levels: Floats


@kernel
def set_rank_pointers(state: SparseRankingState) -> None:
    """Point each column's `Ranks` at its range of the concatenated arrays in `state`."""
    for column in range(state.column_count):
        ranks = state.ranks[column]
        start = state.column_offsets[column]
        ranks.rare_rows = offset_pointer(state.rows, start)
        ranks.rare_codes = offset_pointer(state.codes, start)
        ranks.levels = offset_pointer(state.levels, state.level_offsets[column])


@inlined
def find_sorted_index(sorted_values: Ints, count: int, target: int) -> int:
    """Return the index of `target` among the first `count` `sorted_values`, or -1."""
    index = 0
    length = count
    while length > 1:
        half = length >> 1
        index = select(sorted_values[index + half] <= target, index + half, index)
        length -= half
    return index if length > 0 and sorted_values[index] == target else -1


@inlined
def get_feature_value(feature_view: FeatureView, feature: int, row: int) -> float:
    """Return the value of `feature` in table row `row` of `feature_view`."""
    column = feature_view.columns[feature]
    index = find_sorted_index(column.rows, column.count, row) if column.sparse else row
    value: float = column.values[index] if index >= 0 else 0.0
    return value


@helper
def _fill_dense_buffer(feature_view: FeatureView, feature: int) -> None:
    previous_column = feature_view.columns[feature_view.buffered_feature]
    column = feature_view.columns[feature]
    for index in range(previous_column.count):
        feature_view.dense_buffer[previous_column.rows[index]] = 0.0
    for index in range(column.count):
        feature_view.dense_buffer[column.rows[index]] = column.values[index]
    feature_view.buffered_feature = feature


@inlined
def get_dense_column(feature_view: FeatureView, feature: int) -> Floats:
    """Return the values of `feature` in `feature_view`, as an array indexed by table row.

    A sparse column is expanded into a shared buffer, which is valid only until the next call.
    """
    values: Floats = feature_view.columns[feature].values
    if feature_view.columns[feature].sparse:
        _fill_dense_buffer(feature_view, feature)
        values = feature_view.dense_buffer
    return values


@helper
def get_dense_codes(search: Search, feature: int) -> Ints:
    """Return the rank codes of `feature` in `search`, as an array indexed by table row.

    A rank code is the index of a value among the feature's sorted distinct values; the last code
    means missing. A sparse column is expanded into a shared buffer, which is valid only until the
    next call.
    """
    ranks = search.features.ranks[feature]
    codes: Ints = ranks.codes
    if ranks.sparse:
        codes = search.workspace.dense_codes
        mode_code = ranks.mode_code
        for row in range(search.features.table_row_count):
            codes[row] = mode_code
        for index in range(ranks.rare_count):
            codes[ranks.rare_rows[index]] = ranks.rare_codes[index]
    return codes
