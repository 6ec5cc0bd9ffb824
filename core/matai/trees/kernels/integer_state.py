"""Structs for growing a Gini tree on integer row weights.

An entry packs one row into an integer:

    bits     62 .. 47         46 .. 31    30 .. 16    15 .. 0
             class weight     weight      zero        table row

One addition of entries therefore sums both weights. The row indices sum into the zero bits, and are
ignored. The class weight is the row's weight if its node has exactly two classes and the row has
the higher one, and otherwise 0.
"""

from matai.base.arrays import Bytes, Floats, Ints, Longs
from matai.jit import Struct, StructArray, inlined

# The mask of a field, which is also the maximum row count of a table and weight of a tree.
FIELD_MASK = (1 << 16) - 1
WEIGHT_SHIFT = 31
CLASS_WEIGHT_SHIFT = 47
# A feature's categories and its missing code must fit in a bit mask.
MAX_CATEGORIES = 63


class IntegerNode(Struct):
    """What a node's children need from it."""

    # The node's two classes, or `NONE` if it has more.
    low_class: int
    high_class: int
    # The sums of the entries of the node and, if it has two classes, of its first branch.
    total: int
    first_branch_total: int
    # The highest code in the first branch of a numeric split.
    cut_code: int


class IntegerState(Struct):
    """The inputs and scratch buffers of `counting.py` and the `integer_*.py` kernels."""

    # By feature: whether any row of the table has a missing value.
    has_missing: Bytes
    # By node, relative to the root.
    nodes: StructArray[IntegerNode]
    # Two halves of `row_capacity` entries. A partition moves a node's entries to the other half.
    arena: Longs
    row_capacity: int

    # The entries of the node being split, and their sum.
    entries: Longs
    total: int
    selected_entries: Longs
    # By table row: its entry if it is in the node and `has_row_entries`, and otherwise 0.
    row_entries: Longs
    has_row_entries: bool
    # By code, and zero between uses: the sum of the entries, and the weight of each channel.
    bins: Longs
    class_bins: Floats
    ordered_codes: Ints
    # By cut, for more than two channels.
    squared_deviations: Floats

    # For `integer_bounds.py`, whose kernel is called on nodes of at least `min_window_rows` rows.
    select_window_entries: int
    min_window_rows: int
    # By entry: its bucket or, in a partition, whether it goes to the first branch.
    row_buckets: Bytes
    # By bucket. `bucket_sums` is zero between uses.
    bucket_sums: Longs
    bucket_upper_bounds: Floats
    # By bucket: the sum of the entries in the buckets before it, and its two class weights.
    edge_sums: Longs
    edge_low_weights: Floats
    edge_high_weights: Floats
    # The sum of the entries before the window.
    window_prefix: int

    # A cut is valid if the product of the weights of its sides is at least this.
    min_weight_product: int
    # The sum of the entries in the first branch of the best split.
    first_branch_total: int


@inlined
def get_weight(entry: int) -> int:
    """Return the weight of `entry`, which may be a sum of entries."""
    return entry >> WEIGHT_SHIFT & FIELD_MASK
