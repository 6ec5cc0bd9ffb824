"""Structs for feature columns, fitted trees and tree traversal."""

from matai.base.arrays import Bytes, Floats, Ints, Longs
from matai.jit import Struct, StructArray


class Nodes(Struct):
    """The arrays of `Trees`, with their used lengths and their capacities."""

    attribute: Ints
    route: Ints
    child: Ints
    branches: Ints
    missing: Ints
    label: Ints
    threshold: Floats
    weight: Floats
    value: Floats
    routes: Ints
    output_count: int
    count: int
    capacity: int
    routes_length: int
    routes_capacity: int
    # Large category sets as bitsets. `bitsets[bitset_offset[node]:]` holds a word count, the words,
    # and a zero word.
    has_bitsets: bool
    bitset_offset: Ints
    bitsets: Ints


class ColumnValues(Struct):
    """One column's values, indexed by table row or, if `sparse`, for `count` ascending `rows`."""

    values: Floats
    sparse: bool
    rows: Ints
    count: int


class Ranks(Struct):
    """One column's rank codes, which index its sorted distinct `levels`. The last means missing.

    values   7.5  1.0  NaN  7.5        levels   1.0  7.5  NaN
    codes      1    0    2    1        size     3
    """

    codes: Ints
    levels: Floats
    size: int
    # If two codes differ by more than this, their levels differ by more than
    # `CLOSE_LEVEL_TOLERANCE`.
    max_close_span: int
    # The code of the dominant value, or -1 if there is none; and the rows with any other code.
    mode_code: int
    rare_rows: Ints
    rare_codes: Ints
    rare_count: int
    # A sparse column has no `codes`.
    sparse: bool


class FeatureView(Struct):
    """A dataset's feature values, in the form that kernels read.

    `columns` covers the whole underlying table, and `rows` holds the table indices of the dataset's
    `row_count` rows. Create one with `build_feature_view`, and read a column with
    `get_dense_column`.
    """

    columns: StructArray[ColumnValues]
    feature_count: int
    rows: Ints
    row_count: int
    # If any column is sparse: a dense copy of the most recently requested one, by table row.
    is_sparse: bool
    dense_buffer: Floats
    buffered_feature: int


class PackedLayout(Struct):
    """The cache-friendly layout of nodes and rows that `packed.py` describes."""

    # Two views of the same node memory.
    operands: Longs
    links: Ints
    # By node: the class of a pure leaf, or -1.
    pure_class: Ints
    # Whether some split must be evaluated by `traverse_block`.
    needs_fallback: bool
    # Whether any value is missing or has a category code too large for a bit mask; and the category
    # count of each feature.
    has_missing: bool
    category_counts: Ints

    feature_count: int
    feature_kinds: Ints
    block_count: int
    # Whether the trees exceed the CPU cache, so that each tree and block is prefetched.
    exceeds_cache: bool
    # Indexed by `[block, column, row]`.
    keys: Longs
    shifts: Bytes
    # By block: the bitwise OR of its shifts.
    shift_masks: Ints
    current_nodes: Ints


class Traversal(Struct):
    """The trees, feature values and scratch buffers that kernels need to find the leaves of rows.

    Create one with `allocate_traversal`. `find_leaves` writes its result to `leaf_indices`. A row
    with a missing value can follow several branches; `visited_nodes`, `fractions` and `is_terminal`
    record them.
    """

    nodes: Nodes
    feature_view: FeatureView
    leaf_indices: Ints
    active_rows: Ints
    visited_nodes: Ints
    fractions: Floats
    is_terminal: Ints
    blended_values: Floats
    packed_layout: PackedLayout
    is_packed: bool
