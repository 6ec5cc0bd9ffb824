"""Predictions and decision paths of fitted trees."""

from matai.base.arrays import Floats, Ints
from matai.jit import Struct, inlined, kernel, offset_pointer, vectorized_kernel
from matai.trees.kernels.layout import Traversal
from matai.trees.kernels.packed import (
    NUMERIC_ONLY,
    WITH_CATEGORIES,
    WITH_MISSING,
    find_packed_leaves,
    pack_rows,
    prefetch_tree,
)
from matai.trees.kernels.traversal import (
    BLOCK_SIZE,
    blend_leaf_values,
    find_leaves,
    predict_class,
    traverse_block,
    traverse_row,
)
from matai.trees.structure import NONE


class PathBuffer(Struct):
    """The output of `list_paths`: one entry for each node that each row reaches."""

    row_index: Ints
    node: Ints
    fraction: Floats
    is_terminal: Ints
    capacity: int


@inlined
def _add_values(
    traversal: Traversal,
    rows: Ints,
    row_count: int,
    scale: float,
    destination: Floats,
    column_count: int,
    output_count: int,
    all_leaves: bool,
) -> None:
    leaf_indices = traversal.leaf_indices
    node_features = traversal.nodes.attribute
    values = traversal.nodes.value
    is_packed = traversal.is_packed
    for index in range(row_count):
        node = leaf_indices[index]
        row_scores = offset_pointer(destination, index * column_count)
        value = offset_pointer(values, node * output_count)
        if not all_leaves and node_features[node] != NONE:
            value = blend_leaf_values(traversal, node, rows[index])
        elif output_count > 2 and is_packed and traversal.packed_layout.pure_class[node] != NONE:
            # Reading a pure leaf's class is much cheaper than reading all its class fractions.
            row_scores[traversal.packed_layout.pure_class[node]] += scale
            continue
        for output in range(output_count):
            row_scores[output] += scale * value[output]


@inlined
def _find_block_leaves(
    traversal: Traversal, block: int, root: int, rows: Ints, row_count: int
) -> bool:
    """Fill `leaf_indices`, and return whether they are all guaranteed to be leaves."""
    if not traversal.is_packed:
        find_leaves(traversal, root, rows, row_count)
        return False
    shift_mask = traversal.packed_layout.shift_masks[block]
    if traversal.packed_layout.has_missing:
        find_packed_leaves(traversal, block, root, row_count, WITH_MISSING)
    elif shift_mask:
        find_packed_leaves(traversal, block, root, row_count, WITH_CATEGORIES)
    else:
        find_packed_leaves(traversal, block, root, row_count, NUMERIC_ONLY)
    if not traversal.packed_layout.needs_fallback:
        return True
    traverse_block(traversal, rows, row_count)
    return False


@vectorized_kernel
def accumulate_tree_scores(
    traversal: Traversal,
    roots: Ints,
    scales: Floats,
    first_tree: int,
    end_tree: int,
    uses_votes: bool,
    raw_scores: Floats,
    column_count: int,
) -> int:
    """Add the values or votes of trees `first_tree:end_tree`, times `scales`, to `raw_scores`.

    `raw_scores` is `[row, column]`. A single-output tree adds to column `tree % column_count`, as
    in a round of multiclass boosting. Returns the number of rows.
    """
    feature_view = traversal.feature_view
    output_count = traversal.nodes.output_count
    batch_size = BLOCK_SIZE * (traversal.packed_layout.block_count if traversal.is_packed else 1)
    for batch_start in range(0, feature_view.row_count, batch_size):
        batch_end = (
            batch_start + batch_size
            if batch_start + batch_size < feature_view.row_count
            else feature_view.row_count
        )
        for tree in range(first_tree, end_tree):
            if (
                traversal.is_packed
                and traversal.packed_layout.exceeds_cache
                and tree + 1 < end_tree
            ):
                prefetch_tree(traversal, roots[tree], roots[tree + 1])
            for start in range(batch_start, batch_end, BLOCK_SIZE):
                row_count = BLOCK_SIZE if start + BLOCK_SIZE < batch_end else batch_end - start
                block = (start - batch_start) // BLOCK_SIZE
                rows = offset_pointer(feature_view.rows, start)
                scale = scales[tree]
                if traversal.is_packed and tree == first_tree:
                    traversal.packed_layout.shift_masks[block] = pack_rows(
                        traversal, block, rows, row_count
                    )
                all_leaves = _find_block_leaves(traversal, block, roots[tree], rows, row_count)
                destination = offset_pointer(
                    raw_scores,
                    start * column_count + (tree % column_count if output_count == 1 else 0),
                )
                if uses_votes:
                    for index in range(row_count):
                        predicted = predict_class(
                            traversal, traversal.leaf_indices[index], rows[index]
                        )
                        destination[index * column_count + predicted] += scale
                elif output_count == 1:
                    _add_values(
                        traversal, rows, row_count, scale, destination, column_count, 1, all_leaves
                    )
                elif output_count == 2:
                    _add_values(traversal, rows, row_count, scale, destination, 2, 2, all_leaves)
                else:
                    _add_values(
                        traversal,
                        rows,
                        row_count,
                        scale,
                        destination,
                        column_count,
                        output_count,
                        all_leaves,
                    )
    return feature_view.row_count


@kernel
def list_paths(traversal: Traversal, root: int, paths: PathBuffer) -> int:
    """Write each row's path through the tree at `root` to `paths`, and return the entry count.

    Entries beyond `paths.capacity` are counted but not written.
    """
    entry_count = 0
    for row_index in range(traversal.feature_view.row_count):
        for index in range(traverse_row(traversal, root, traversal.feature_view.rows[row_index])):
            if entry_count < paths.capacity:
                paths.row_index[entry_count] = row_index
                paths.node[entry_count] = traversal.visited_nodes[index]
                paths.fraction[entry_count] = traversal.fractions[index]
                paths.is_terminal[entry_count] = traversal.is_terminal[index]
            entry_count += 1
    return entry_count
