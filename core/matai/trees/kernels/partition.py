"""Partitioning of a node's rows among its branches.

The partition is stable, and in place within the node's range of the arena:

    before   a b c d e f        after   a c f | b d e

Rows with a missing value can go to every branch with a fraction of their weight. That needs more
space, so the ranges of the branches are then allocated at the top of the arena.
"""

from matai.base.arrays import Floats, Ints
from matai.jit import inlined, kernel, offset_pointer, prefetch
from matai.jit.attributes import optimize_for_size
from matai.trees.kernels.growth_state import GrowthState
from matai.trees.kernels.sparse import get_dense_column
from matai.trees.kernels.traversal import select_branch
from matai.trees.structure import NONE

PREFETCH_DISTANCE = 32


@inlined
def has_uniform_weights(growth: GrowthState) -> bool:
    """Return whether all the training rows loaded into `growth` have the same weight."""
    index = 1
    while index < growth.arena.top and growth.arena.weights[index] == growth.arena.weights[0]:
        index += 1
    return index >= growth.arena.top


@inlined
def prefetch_first_rows(values: Floats, rows: Ints, row_count: int) -> None:
    """Prefetch `values` for the first `PREFETCH_DISTANCE` of the `row_count` `rows`."""
    for index in range(row_count if row_count < PREFETCH_DISTANCE else PREFETCH_DISTANCE):
        prefetch(values, rows[index])


@inlined
def _partition_binary(
    growth: GrowthState,
    node: int,
    start: int,
    row_count: int,
    is_numeric: bool,
    uniform_weights: bool,
) -> bool:
    """Partition into two ranges with a branchless loop, and return whether all rows were assigned.

    A row that belongs to neither of the first two branches is put in the second range.
    """
    nodes = growth.nodes
    row_buffer = growth.branches.row_buffer
    weight_buffer = growth.branches.weight_buffer
    rows = offset_pointer(growth.arena.rows, start)
    weights = offset_pointer(growth.arena.weights, start)
    values = get_dense_column(growth.feature_view, nodes.attribute[node])
    threshold = nodes.threshold[node]
    category_branch = growth.branches.row_branch
    missing_branch = nodes.missing[node]
    if not is_numeric:
        category_table = offset_pointer(nodes.routes, nodes.route[node])
        for code in range(growth.search.features.category_counts[nodes.attribute[node]]):
            category_branch[code] = 1
        for index in range(category_table[0]):
            category_branch[category_table[2 + index]] = 0
    right_count = 0
    unassigned_flag = 0
    prefetch_first_rows(values, rows, row_count)
    for index in range(row_count):
        row = rows[index]
        if index + PREFETCH_DISTANCE < row_count:
            prefetch(values, rows[index + PREFETCH_DISTANCE])
        value = values[row]
        if value == value:
            branch = int(value > threshold) if is_numeric else category_branch[int(value)]
        else:
            branch = missing_branch & 1
            unassigned_flag = missing_branch >> 1
        rows[index - right_count] = row_buffer[right_count] = row
        if not uniform_weights:
            weights[index - right_count] = weight_buffer[right_count] = weights[index]
        right_count += branch
    left_count = row_count - right_count
    for index in range(right_count):
        rows[left_count + index] = row_buffer[index]
        if not uniform_weights:
            weights[left_count + index] = weight_buffer[index]
    for branch in range(nodes.branches[node]):
        growth.branches.row_offset[branch] = start + left_count if branch else start
        growth.branches.row_count[branch] = (
            left_count if branch == 0 else right_count if branch == 1 else 0
        )
    return unassigned_flag == 0


@inlined
def _split_missing_rows(growth: GrowthState, values: Floats, start: int, row_count: int) -> bool:
    """Copy the two ranges from `_partition_binary` to the top of the arena.

    Each receives a fraction of every row with a missing value. Returns False if the arena is full.
    """
    rows = offset_pointer(growth.arena.rows, start)
    weights = offset_pointer(growth.arena.weights, start)
    left_count = growth.branches.row_count[0]
    if growth.arena.top + 2 * row_count >= growth.arena.capacity:
        return False
    new_rows = offset_pointer(growth.arena.rows, growth.arena.top)
    new_weights = offset_pointer(growth.arena.weights, growth.arena.top)
    left_weight = 0.0
    right_weight = 0.0
    end = left_count
    for index in range(left_count):
        new_rows[index] = rows[index]
        new_weights[index] = weights[index]
        left_weight += weights[index]
    for index in range(left_count, row_count):
        new_rows[end] = rows[index]
        new_weights[end] = weights[index]
        is_missing = values[rows[index]] != values[rows[index]]
        growth.branches.row_branch[index] = is_missing
        right_weight += weights[index] * (1 - is_missing)
        end += is_missing
    non_missing_weight = left_weight + right_weight
    left_fraction, right_fraction = (
        (left_weight / non_missing_weight, right_weight / non_missing_weight)
        if non_missing_weight > 0
        else (0.5, 0.5)
    )
    middle = left_count
    for index in range(left_count, end):
        new_rows[middle] = new_rows[index]
        weight = new_weights[index] * left_fraction
        new_weights[middle] = weight
        middle += weight > 0
    end = middle
    for index in range(left_count, row_count):
        new_rows[end] = rows[index]
        weight = weights[index] * (right_fraction if growth.branches.row_branch[index] else 1.0)
        new_weights[end] = weight
        end += weight > 0
    growth.branches.row_offset[0] = growth.arena.top
    growth.branches.row_count[0] = middle
    growth.branches.row_offset[1] = growth.arena.top + middle
    growth.branches.row_count[1] = end - middle
    growth.arena.top = growth.arena.top + end
    growth.arena.has_uniform_weights = False
    return True


@inlined
def _lists_all_categories(growth: GrowthState, node: int) -> bool:
    """Return whether the split of `node` has one branch for each declared category."""
    nodes = growth.nodes
    route = nodes.route[node]
    category_count = growth.search.features.category_counts[nodes.attribute[node]]
    return bool(
        route != NONE and nodes.routes[route + 1] == NONE and nodes.routes[route] == category_count
    )


@inlined
def _partition_multiway(
    growth: GrowthState, node: int, values: Floats, start: int, row_count: int
) -> bool:
    nodes = growth.nodes
    rows = growth.arena.rows
    weights = growth.arena.weights
    branch_count = growth.nodes.branches[node]
    branch_offsets = growth.branches.row_offset
    branch_row_counts = growth.branches.row_count
    branch_fractions = growth.branches.weight
    for branch in range(branch_count):
        branch_row_counts[branch] = 0
        branch_fractions[branch] = 0.0
    missing_count = 0
    non_missing_weight = 0.0
    lists_all_categories = _lists_all_categories(growth, node)
    for index in range(row_count):
        value = values[rows[start + index]]
        if lists_all_categories and value == value:
            branch = int(value)
        else:
            branch = select_branch(nodes, node, value)
        growth.branches.row_branch[index] = branch
        if branch < 0:
            missing_count += 1
        else:
            branch_row_counts[branch] += 1
            branch_fractions[branch] += weights[start + index]
            non_missing_weight += weights[start + index]
    end = growth.arena.top
    for branch in range(branch_count):
        branch_fractions[branch] = (
            branch_fractions[branch] / non_missing_weight
            if non_missing_weight > 0
            else 1 / branch_count
        )
        branch_offsets[branch] = end
        end += branch_row_counts[branch] + (missing_count if branch_fractions[branch] > 0 else 0)
        branch_row_counts[branch] = 0
    if end > growth.arena.capacity:
        return False
    for index in range(row_count):
        row_branch = growth.branches.row_branch[index]
        if row_branch >= 0:
            destination = branch_offsets[row_branch] + branch_row_counts[row_branch]
            rows[destination] = rows[start + index]
            weights[destination] = weights[start + index]
            branch_row_counts[row_branch] += 1
            continue
        for branch in range(branch_count):
            weight = weights[start + index] * branch_fractions[branch]
            if weight > 0:
                destination = branch_offsets[branch] + branch_row_counts[branch]
                rows[destination] = rows[start + index]
                weights[destination] = weight
                branch_row_counts[branch] += 1
    if missing_count:
        growth.arena.top = end
        growth.arena.has_uniform_weights = False
        return True
    for index in range(row_count):
        rows[start + index] = rows[growth.arena.top + index]
        weights[start + index] = weights[growth.arena.top + index]
    for branch in range(branch_count):
        branch_offsets[branch] += start - growth.arena.top
    return True


@kernel
def partition_rows(growth: GrowthState, node: int, start: int, row_count: int) -> bool:
    """Partition the `row_count` arena rows from `start` by the split of `node`.

    Fills `row_offset` and `row_count` of `growth.branches`. Returns False if the arena is full.
    """
    optimize_for_size()
    nodes = growth.nodes
    values = get_dense_column(growth.feature_view, nodes.attribute[node])
    # A categorical split's threshold is 0, which separates two categories as a numeric split would.
    is_like_numeric = nodes.branches[node] == 2 and _lists_all_categories(growth, node)
    if nodes.route[node] != NONE and not is_like_numeric:
        has_few_categories = (
            growth.search.features.category_counts[nodes.attribute[node]] <= 4 * row_count + 32
        )
        if not has_few_categories or nodes.routes[nodes.route[node] + 1] == NONE:
            return _partition_multiway(growth, node, values, start, row_count)
        is_complete = _partition_binary(
            growth, node, start, row_count, False, growth.arena.has_uniform_weights != 0
        )
    elif growth.arena.has_uniform_weights:
        is_complete = _partition_binary(growth, node, start, row_count, True, True)
    else:
        is_complete = _partition_binary(growth, node, start, row_count, True, False)
    if is_complete:
        return True
    if nodes.missing[node] == NONE:
        return _split_missing_rows(growth, values, start, row_count)
    return _partition_multiway(growth, node, values, start, row_count)
