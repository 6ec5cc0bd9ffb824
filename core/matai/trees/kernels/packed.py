"""A fast path for the traversal of many trees by many rows.

Blocks of rows are copied to a cache-resident buffer, and a node takes 16 bytes: an operand, its
first child, and its feature's offset in a block. Every split is `key > operand << shift`:

    numeric       key and operand are the ordered bits of the value and threshold; shift is 0
    categorical   key is 0, shift is the category code, and operand has one bit per category

A leaf links to itself, so a row can take several steps without a termination check. Unsupported
splits also link to themselves. If there are missing values, the two low bits of the offset hold the
missing-value branch plus one; if they are 0, a row with a missing value stays at the node.
`traverse_block` finishes the traversal of such rows.
"""

from matai.base.arrays import Bytes, Ints, Longs
from matai.jit import inlined, kernel, offset_pointer, prefetch, select, to_ordered_bits
from matai.trees.kernels.layout import Traversal
from matai.trees.kernels.sparse import get_dense_column
from matai.trees.kernels.traversal import BLOCK_SIZE
from matai.trees.structure import NONE

STEPS_PER_PASS = 3
INTERLEAVED_ROWS = 4
# The padding prevents the values of one row from mapping to the same cache set.
COLUMN_STRIDE = BLOCK_SIZE + 8
MAX_PACKED_CATEGORIES = 64
# The cases that a step handles: numeric values only, also categories, or also missing values.
NUMERIC_ONLY = 0
WITH_CATEGORIES = 1
WITH_MISSING = 2
UNUSED = 0
NUMERIC = 1
NOMINAL = 2


@kernel
def pack_nodes(traversal: Traversal) -> None:
    """Write the nodes of `traversal` to its packed layout.

    Column 0 of a block is all zeros, and is used by the nodes that link to themselves.
    """
    nodes = traversal.nodes
    layout = traversal.packed_layout
    operands = layout.operands
    links = layout.links
    feature_kinds = layout.feature_kinds
    output_count = nodes.output_count
    for node in range(nodes.count):
        column = nodes.attribute[node] + 1
        operand = to_ordered_bits(nodes.threshold[node])
        feature_kind = NUMERIC
        if (column > 0) & (nodes.route[node] != NONE):
            category_table = offset_pointer(nodes.routes, nodes.route[node])
            operand = -1
            feature_kind = NOMINAL
            for index in range(category_table[0]):
                operand ^= 1 << (MAX_PACKED_CATEGORIES - 1 - category_table[2 + index])
            if category_table[1] == NONE:
                column = 0
                layout.needs_fallback = True
        feature_kinds[column] = feature_kind
        operands[2 * node] = select(column > 0, operand, 0)
        links[4 * node + 2] = 2 * select(column > 0, nodes.child[node], node)
        links[4 * node + 3] = column * COLUMN_STRIDE
        if layout.has_missing and column > 0:
            # A category code that is too large for a shift is encoded as a missing value.
            missing_bits = (nodes.missing[node] + 1) * (
                layout.category_counts[column - 1] <= MAX_PACKED_CATEGORIES
            )
            links[4 * node + 3] += missing_bits
            layout.needs_fallback |= missing_bits == 0
    if output_count > 2:
        for node in range(nodes.count):
            majority_class = nodes.label[node]
            layout.pure_class[node] = select(
                nodes.value[node * output_count + majority_class] == 1, majority_class, NONE
            )


@inlined
def pack_rows(traversal: Traversal, block: int, rows: Ints, row_count: int) -> int:
    """Copy the values of `row_count` `rows` into `block`, and return the bitwise OR of the shifts.

    A shift of `MAX_PACKED_CATEGORIES` marks a missing value.
    """
    layout = traversal.packed_layout
    shift_mask = 0
    for feature in range(layout.feature_count):
        values = get_dense_column(traversal.feature_view, feature)
        feature_kind = layout.feature_kinds[feature + 1]
        start = (block * (layout.feature_count + 1) + feature + 1) * COLUMN_STRIDE
        keys = offset_pointer(layout.keys, start)
        shifts = offset_pointer(layout.shifts, start)
        if feature_kind != UNUSED:
            for index in range(row_count):
                value = values[rows[index]]
                if feature_kind == NUMERIC:
                    keys[index] = to_ordered_bits(value)
                    shift = select(value == value, 0, MAX_PACKED_CATEGORIES)
                else:
                    shift = int(value if value < MAX_PACKED_CATEGORIES else MAX_PACKED_CATEGORIES)
                shifts[index] = shift
                shift_mask |= shift | (feature_kind == NOMINAL)
    return shift_mask


@inlined
def prefetch_tree(traversal: Traversal, root: int, end: int) -> None:
    """Prefetch the packed nodes from `root` up to `end`, and their predictions."""
    layout = traversal.packed_layout
    output_count = traversal.nodes.output_count
    for node in range(root, end, 4):
        prefetch(layout.operands, 2 * node)
        if output_count > 2:
            prefetch(layout.pure_class, node)
        else:
            prefetch(traversal.nodes.value, output_count * node)


@inlined
def _advance_node(
    operands: Longs, links: Ints, keys: Longs, shifts: Bytes, row: int, node: int, step_mode: int
) -> int:
    """Return the node after `node` for `row`. Both nodes are represented by twice their index."""
    link = links[2 * node + 3]
    first_child = links[2 * node + 2]
    column = link & ~3 if step_mode == WITH_MISSING else link
    shift = shifts[column + row] if step_mode else 0
    child: int = first_child + 2 * (
        offset_pointer(keys, row)[column] > operands[node] << (shift & 63)
    )
    if step_mode != WITH_MISSING:
        return child
    next_node: int = select(
        shift < MAX_PACKED_CATEGORIES,
        child,
        select(link & 3 > 0, first_child + 2 * (link & 3) - 2, node),
    )
    return next_node


@inlined
def find_packed_leaves(
    traversal: Traversal, block: int, root: int, row_count: int, step_mode: int
) -> None:
    """Traverse the tree at `root` with the `row_count` rows of `block`, and fill `leaf_indices`.

    Several rows are interleaved, because each step of a row depends on its previous step.
    `step_mode` is `NUMERIC_ONLY`, `WITH_CATEGORIES` or `WITH_MISSING`.
    """
    layout = traversal.packed_layout
    leaf_indices = traversal.leaf_indices
    active_rows = traversal.active_rows
    operands = layout.operands
    links = layout.links
    current_nodes = layout.current_nodes
    start = block * (layout.feature_count + 1) * COLUMN_STRIDE
    keys = offset_pointer(layout.keys, start)
    shifts = offset_pointer(layout.shifts, start)
    if layout.exceeds_cache:
        for slot in range(0, (layout.feature_count + 1) * COLUMN_STRIDE, 8):
            prefetch(keys, slot)
    for index in range(row_count):
        current_nodes[index] = 2 * root
        active_rows[index] = index
    while row_count:
        for padding_index in range(row_count, row_count + INTERLEAVED_ROWS - 1):
            current_nodes[padding_index] = 2 * root
            active_rows[padding_index] = 0
        for first in range(0, row_count, INTERLEAVED_ROWS):
            rows = offset_pointer(active_rows, first)
            nodes = offset_pointer(current_nodes, first)
            node0 = nodes[0]
            node1 = nodes[1]
            node2 = nodes[2]
            node3 = nodes[3]
            for _ in range(STEPS_PER_PASS):
                node0 = _advance_node(operands, links, keys, shifts, rows[0], node0, step_mode)
                node1 = _advance_node(operands, links, keys, shifts, rows[1], node1, step_mode)
                node2 = _advance_node(operands, links, keys, shifts, rows[2], node2, step_mode)
                node3 = _advance_node(operands, links, keys, shifts, rows[3], node3, step_mode)
            nodes[0] = node0
            nodes[1] = node1
            nodes[2] = node2
            nodes[3] = node3
        active_count = 0
        for position in range(row_count):
            node = current_nodes[position]
            index = active_rows[position]
            leaf_indices[index] = node >> 1
            current_nodes[active_count] = node
            active_rows[active_count] = index
            link = links[2 * node + 3]
            shift = shifts[(link & ~3) + index] if step_mode == WITH_MISSING else 0
            active_count += (link > 0) & ((shift < MAX_PACKED_CATEGORIES) | (link & 3 > 0))
        row_count = active_count
