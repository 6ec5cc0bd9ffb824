"""The tree growth loop, depth-first or best-first."""

from matai.jit import call, call_callback, inlined, kernel, offset_pointer
from matai.trees.kernels.growth_state import BUFFER_FULL, CANCELLED, DONE, GrowthState
from matai.trees.kernels.nodes import compute_node_statistics, make_leaf, propose_split
from matai.trees.kernels.partition import has_uniform_weights, prefetch_first_rows
from matai.trees.kernels.search import MAX_IN_CACHE_ROWS
from matai.trees.kernels.sparse import get_dense_column
from matai.trees.structure import NONE

RELATIVE_TOLERANCE = 1e-9


@inlined
def prepare_node_search(growth: GrowthState, node: int) -> bool:
    """Return whether the size limits allow a split of `node`. If so, set its constant mask.

    A node evaluator calls it once it has set the node's weight in `growth.nodes`.
    """
    search = growth.search
    local_index = node - growth.frontier.root
    mask_word_count = growth.frontier.mask_word_count
    is_below_min_weight = growth.nodes.weight[node] < 2 * search.scan.config.min_branch_weight
    if is_below_min_weight or growth.frontier.depth[local_index] >= growth.limits.max_depth:
        return False
    # A feature that is constant in a node is constant in its descendants.
    constant_mask = offset_pointer(growth.frontier.constant_mask, local_index * mask_word_count)
    search.node.constant_mask = constant_mask
    parent_mask = offset_pointer(
        growth.frontier.constant_mask,
        (growth.frontier.parent - growth.frontier.root) * mask_word_count,
    )
    for word in range(mask_word_count):
        constant_mask[word] = parent_mask[word] if local_index else 0
    return True


@inlined
def _evaluate_nodes_exactly(growth: GrowthState) -> None:
    search = growth.search
    for node in range(growth.frontier.first_node, growth.frontier.end_node):
        local_index = node - growth.frontier.root
        start = growth.frontier.row_offset[local_index]
        row_count = growth.frontier.row_count[local_index]
        if not compute_node_statistics(growth, node, growth.frontier.parent, start, row_count):
            continue
        if prepare_node_search(growth, node) and call(growth.find_split, search):
            propose_split(growth, node, search.feature, search.threshold)
            if search.features.table_row_count > MAX_IN_CACHE_ROWS:
                prefetch_first_rows(
                    get_dense_column(growth.feature_view, search.feature),
                    search.node.rows,
                    row_count,
                )


@inlined
def _pop_pending_node(growth: GrowthState) -> int:
    """Remove and return the next node to split: the one with the highest gain, or the newest."""
    pending = growth.frontier.pending
    last_index = growth.frontier.pending_count - 1
    growth.frontier.pending_count = last_index
    if growth.limits.best_first:
        best_index = 0
        for index in range(1, last_index + 1):
            gain_difference = (
                growth.frontier.gain[pending[index]] - growth.frontier.gain[pending[best_index]]
            )
            best_index = (
                index
                if gain_difference
                > RELATIVE_TOLERANCE * abs(growth.frontier.gain[pending[best_index]])
                else best_index
            )
        best_node = pending[best_index]
        for index in range(best_index, last_index):
            pending[index] = pending[index + 1]
        pending[last_index] = best_node
    else:
        # The arena above this node's saved top belongs to finished subtrees, so it is freed.
        growth.arena.top = growth.frontier.saved_arena_top[
            pending[last_index] - growth.frontier.root
        ]
    node: int = pending[last_index]
    return node


@kernel
def grow_tree(growth: GrowthState) -> int:
    """Grow one tree on the rows that `load_rows` loaded, and append it to `growth.nodes`.

    Returns `DONE`, `BUFFER_FULL` or `CANCELLED`. Nothing is appended unless the status is `DONE`.
    """
    nodes = growth.nodes
    search = growth.search
    root = nodes.count
    growth.frontier.root = root
    initial_routes_length = nodes.routes_length
    growth.frontier.pending_count = 0
    growth.is_full = False
    if search.selection.chooser or search.selection.max_features < search.features.count:
        for feature in range(search.features.count):
            search.selection.order[feature] = feature
    growth.branches.row_offset[0] = 0
    growth.branches.row_count[0] = growth.arena.top
    growth.arena.has_uniform_weights = growth.node_evaluator != 0 or has_uniform_weights(growth)
    parent = NONE
    branch_count = 1
    depth = 0
    split_count = 0
    while True:
        first_node = nodes.count
        end_node = nodes.count + branch_count
        if end_node > nodes.capacity or end_node - root > growth.frontier.capacity:
            growth.is_full = True
            break
        for node in range(first_node, end_node):
            make_leaf(growth, node)
            growth.frontier.row_offset[node - root] = growth.branches.row_offset[node - first_node]
            growth.frontier.row_count[node - root] = growth.branches.row_count[node - first_node]
            growth.frontier.depth[node - root] = (
                depth if split_count < growth.limits.max_splits else growth.limits.max_depth
            )
        growth.frontier.parent = parent
        growth.frontier.first_node = first_node
        growth.frontier.end_node = end_node
        nodes.count = end_node
        if growth.node_evaluator:
            call_callback(growth.node_evaluator, growth.node_evaluator_state)
        else:
            _evaluate_nodes_exactly(growth)
        if (
            growth.is_full
            or growth.cancel_flag[0]
            or not growth.frontier.pending_count
            or split_count == growth.limits.max_splits
        ):
            break
        parent = _pop_pending_node(growth)
        if not call(
            growth.partition,
            growth,
            parent,
            growth.frontier.row_offset[parent - root],
            growth.frontier.row_count[parent - root],
        ):
            growth.is_full = True
            break
        nodes.child[parent] = end_node
        branch_count = nodes.branches[parent]
        depth = growth.frontier.depth[parent - root] + 1
        split_count += 1
    for index in range(growth.frontier.pending_count):
        make_leaf(growth, growth.frontier.pending[index])
    if growth.is_full or growth.cancel_flag[0]:
        nodes.count = root
        nodes.routes_length = initial_routes_length
        return BUFFER_FULL if growth.is_full else CANCELLED
    return DONE
