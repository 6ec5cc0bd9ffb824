"""PART's partial trees: expansion stops at the first subtree that pruning retains."""

from matai.helpers.trees import NONE
from matai.kernels import (
    call,
    compute_node_statistics,
    has_uniform_weights,
    helper,
    inlined,
    offset_pointer,
)
from matai_c45.partial_tree_nodes import (
    PartialTree,
    add_children,
    add_node,
    is_multiway,
    load_child_rows,
)
from matai_c45.pruning import PRUNE_TOLERANCE, TOLERANCE, estimate_leaf_errors

# The error estimates of pure leaves are cached for integer weights below this.
PURE_LEAF_CACHE_SIZE = 256


@inlined
def _should_expand_before(tree: PartialTree, node: int, other_node: int) -> bool:
    difference = tree.entropy[other_node] - tree.entropy[node]
    return bool((difference > TOLERANCE) | ((difference >= -TOLERANCE) & (node < other_node)))


@helper
def _sift_down(tree: PartialTree, node: int, slot: int) -> None:
    """Restore the order of the heap of the children of `node`, from `slot` down."""
    heap = offset_pointer(tree.heap, tree.growth.nodes.child[node])
    size = tree.heap_size[node]
    child = heap[slot]
    while 2 * slot + 1 < size:
        lower = 2 * slot + 1
        if lower + 1 < size:
            lower += _should_expand_before(tree, heap[lower + 1], heap[lower])
        if _should_expand_before(tree, child, heap[lower]):
            break
        heap[slot] = heap[lower]
        slot = lower
    heap[slot] = child


@inlined
def _can_split(tree: PartialTree, node: int) -> bool:
    weight = tree.growth.nodes.weight[node]
    return bool((tree.entropy[node] != 0) & (weight >= 2 * tree.min_leaf - TOLERANCE))


@inlined
def _uses_leaf_cache(tree: PartialTree, node: int) -> bool:
    """Return whether `cached_leaf_weights` applies to the children of `node`."""
    return (
        node == 0
        and tree.has_gain_ratio_chooser != 0
        and is_multiway(tree, 0)
        and tree.first_missing_row[0] == NONE
    )


@inlined
def _queue_children(tree: PartialTree, node: int) -> bool:
    """Build the heap of the children of `node` that may be split.

    Returns whether any child has the weight for a rule.
    """
    nodes = tree.growth.nodes
    first_child = nodes.child[node]
    heap = offset_pointer(tree.heap, first_child)
    uses_cache = _uses_leaf_cache(tree, node)
    cache_offset = tree.category_offsets[nodes.attribute[node]]
    size = 0
    has_candidate = False
    for child in range(first_child, first_child + nodes.branches[node]):
        weight = nodes.weight[child]
        has_candidate |= weight >= tree.min_leaf - TOLERANCE
        is_cached = (
            uses_cache and tree.cached_leaf_weights[cache_offset + tree.branch[child]] == weight
        )
        heap[size] = child
        size += _can_split(tree, child) & (not is_cached)
    tree.heap_size[node] = size
    for slot in range(size // 2 - 1, -1, -1):
        _sift_down(tree, node, slot)
    return has_candidate


@inlined
def _pop_purest_child(tree: PartialTree, node: int) -> int:
    heap = offset_pointer(tree.heap, tree.growth.nodes.child[node])
    child: int = heap[0]
    tree.heap_size[node] -= 1
    heap[0] = heap[tree.heap_size[node]]
    _sift_down(tree, node, 0)
    return child


@inlined
def _expand_node(tree: PartialTree, node: int) -> bool:
    """Add the children of `node` if C4.5 would split it, and return whether it was split."""
    growth = tree.growth
    search = growth.search
    frontier = growth.frontier
    parent = tree.parent[node]
    if node:
        growth.arena.top = frontier.saved_arena_top[parent]
        if is_multiway(tree, parent) and not load_child_rows(tree, node):
            growth.is_full = True
            return False
        compute_node_statistics(
            growth, node, parent, frontier.row_offset[node], frontier.row_count[node]
        )
    word_count = frontier.mask_word_count
    constant_mask = offset_pointer(frontier.constant_mask, node * word_count)
    search.node.constant_mask = constant_mask
    for word in range(word_count):
        constant_mask[word] = frontier.constant_mask[parent * word_count + word] if node else 0
    if tree.has_gain_ratio_chooser:
        tree.chooser.count_feature = 0 if node else tree.load_root_histogram
    if not call(growth.find_split, search):
        return False
    if not add_children(tree, node):
        growth.is_full = True
        return False
    frontier.saved_arena_top[node] = growth.arena.top
    return _queue_children(tree, node)


@helper
def _estimate_errors(tree: PartialTree, node: int) -> float:
    weight = tree.growth.nodes.weight[node]
    if tree.entropy[node] != 0 or weight >= PURE_LEAF_CACHE_SIZE or int(weight) != weight:
        return estimate_leaf_errors(tree.error_estimator, tree.growth, node)
    if tree.pure_leaf_errors[int(weight)] == 0:
        tree.pure_leaf_errors[int(weight)] = estimate_leaf_errors(
            tree.error_estimator, tree.growth, node
        )
    errors: float = tree.pure_leaf_errors[int(weight)]
    return errors


@inlined
def _should_prune(tree: PartialTree, node: int) -> bool:
    nodes = tree.growth.nodes
    subtree_errors = 0.0
    for child in range(nodes.child[node], nodes.child[node] + nodes.branches[node]):
        subtree_errors += _estimate_errors(tree, child)
    return _estimate_errors(tree, node) <= subtree_errors + PRUNE_TOLERANCE


@inlined
def _collapse_node(tree: PartialTree, node: int) -> None:
    """Make `node` a leaf, and free its descendants, which are the last nodes."""
    nodes = tree.growth.nodes
    if nodes.branches[node]:
        nodes.count = nodes.child[node]
    nodes.branches[node] = 0
    if node and _uses_leaf_cache(tree, tree.parent[node]):
        slot = tree.category_offsets[nodes.attribute[0]] + tree.branch[node]
        tree.cached_leaf_weights[slot] = tree.active_weight


@inlined
def grow_partial_tree(tree: PartialTree) -> None:
    """Grow a tree on the arena's rows, expanding each node's children in order of entropy.

    It stops at the first subtree that is not pruned to a leaf. The internal nodes then form a path,
    which `active_child` links.
    """
    growth = tree.growth
    growth.nodes.count = 0
    growth.is_full = False
    growth.arena.has_uniform_weights = has_uniform_weights(growth)
    add_node(tree, NONE, 0, 0, growth.arena.top)
    node = 0
    is_new = True
    while node != NONE and not growth.is_full and not growth.cancel_flag[0]:
        if is_new and not (_can_split(tree, node) and _expand_node(tree, node)):
            is_leaf = True
        elif tree.heap_size[node]:
            child = _pop_purest_child(tree, node)
            tree.active_child[node] = child
            if node == 0:
                tree.active_weight = growth.nodes.weight[child]
            node = child
            is_new = True
            continue
        else:
            is_leaf = _should_prune(tree, node)
        if not is_leaf:
            tree.active_child[node] = NONE
            return
        _collapse_node(tree, node)
        node = tree.parent[node]
        is_new = False


@helper
def _find_largest_child(tree: PartialTree, node: int, start: int, end: int, largest: int) -> int:
    """Return the heaviest of `largest` and the expanded children of `node` in `start:end`."""
    weights = tree.growth.nodes.weight
    active_child = tree.active_child[node]
    for child in range(start, end):
        weight = weights[child]
        if (
            (largest == NONE or weight > weights[largest] + TOLERANCE)
            and weight >= tree.min_leaf - TOLERANCE
            and (active_child == NONE or _should_expand_before(tree, child, active_child))
        ):
            largest = child
    return largest


@inlined
def find_largest_leaf(tree: PartialTree) -> int:
    """Return the expanded leaf with the largest weight. Ties go to the first in preorder."""
    nodes = tree.growth.nodes
    if not nodes.branches[0]:
        return 0
    largest = NONE
    node = 0
    while tree.active_child[node] != NONE:
        child = tree.active_child[node]
        largest = _find_largest_child(tree, node, nodes.child[node], child, largest)
        node = child
    start = nodes.child[node]
    while node != NONE:
        end = nodes.child[node] + nodes.branches[node]
        largest = _find_largest_child(tree, node, start, end, largest)
        start = node + 1
        node = tree.parent[node]
    return largest
