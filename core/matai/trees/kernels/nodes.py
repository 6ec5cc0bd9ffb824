"""Updates to the nodes of a tree that is being grown."""

from matai.base.arrays import TIE_TOLERANCE
from matai.jit import helper, inlined, offset_pointer
from matai.trees.kernels.growth_state import GrowthState
from matai.trees.kernels.search_state import Search
from matai.trees.structure import NONE


@inlined
def count_classes(search: Search) -> None:
    """Write each row's class to `row_channel`, and the class weights to `total_sums`."""
    rows = search.node.rows
    weights = search.node.weights
    row_channel = search.node.row_channel
    total_sums = search.scan.histogram.total_sums
    class_codes = search.targets.class_codes
    if search.targets.class_count == 2:
        class0_weight = 0.0
        class1_weight = 0.0
        for index in range(search.node.row_count):
            class_code = class_codes[rows[index]]
            row_channel[index] = class_code
            class1_increment = weights[index] * class_code
            class0_weight = class0_weight + (weights[index] - class1_increment)
            class1_weight = class1_weight + class1_increment
        total_sums[0] = class0_weight
        total_sums[1] = class1_weight
        return
    for class_code in range(search.targets.class_count):
        total_sums[class_code] = 0.0
    for index in range(search.node.row_count):
        class_code = class_codes[rows[index]]
        row_channel[index] = class_code
        total_sums[class_code] += weights[index]


@helper
def compute_node_statistics(
    growth: GrowthState, node: int, parent: int, start: int, row_count: int
) -> bool:
    """Compute the weight and prediction of `node`, and return whether its rows' targets differ.

    Its rows are the `row_count` rows of `growth.arena` from `start`, and become the rows of
    `growth.search`. An empty node inherits the prediction of `parent`.
    """
    nodes = growth.nodes
    search = growth.search
    rows = offset_pointer(growth.arena.rows, start)
    search.node.rows = rows
    weights = offset_pointer(growth.arena.weights, start)
    search.node.weights = weights
    search.node.row_count = row_count
    output_count = nodes.output_count
    responses = search.targets.responses
    total_sums = search.scan.histogram.total_sums
    value = offset_pointer(nodes.value, node * output_count)
    weight = 0.0
    targets_differ = False
    majority_class = 0
    if row_count == 0:
        majority_class = nodes.label[parent]
        for output in range(output_count):
            value[output] = nodes.value[parent * output_count + output]
    elif search.targets.response_width:
        origin = responses[2 * rows[0] + 1]
        deviation_sum = 0.0
        for index in range(row_count):
            deviation = responses[2 * rows[index] + 1] - origin
            weight += weights[index]
            deviation_sum += weights[index] * deviation
            targets_differ |= deviation != 0
        value[0] = origin + deviation_sum / weight
    else:
        count_classes(search)
        search.node.has_class_counts = True
        present_class_count = 0
        for output in range(output_count):
            value[output] = 0.0
            search.node.class_channel[present_class_count] = output
            present_class_count += total_sums[output] > 0
        for index in range(present_class_count):
            weight += total_sums[search.node.class_channel[index]]
        majority_class = search.node.class_channel[0]
        for index in range(present_class_count):
            output = search.node.class_channel[index]
            value[output] = total_sums[output] / weight
            majority_class = (
                output if value[output] > value[majority_class] + TIE_TOLERANCE else majority_class
            )
        targets_differ = present_class_count > 1
    nodes.weight[node] = weight
    nodes.label[node] = majority_class
    return targets_differ


@inlined
def make_leaf(growth: GrowthState, node: int) -> None:
    """Turn `node` of the tree in `growth` into a leaf, by clearing its split and its children."""
    nodes = growth.nodes
    nodes.attribute[node] = nodes.route[node] = nodes.child[node] = nodes.missing[node] = NONE
    nodes.branches[node] = 0
    nodes.threshold[node] = 0.0
    growth.frontier.gain[node] = 0.0


@inlined
def propose_split(growth: GrowthState, node: int, feature: int, threshold: float) -> None:
    """Record a split of the leaf `node` on `feature` at `threshold`, and queue it for `grow_tree`.

    The branches are read from `growth.search.scan.best`, and the gain from `growth.search.gain`.
    Sets `growth.is_full` instead if the buffer for the split's categories is full.
    """
    nodes = growth.nodes
    scan = growth.search.scan
    if growth.search.features.category_counts[feature] >= 0:
        route_offset = nodes.routes_length
        if route_offset + 2 + scan.best.category_count > nodes.routes_capacity:
            growth.is_full = True
            return
        nodes.route[node] = route_offset
        nodes.routes[route_offset] = scan.best.category_count
        nodes.routes[route_offset + 1] = scan.best.default_branch
        for index in range(scan.best.category_count):
            nodes.routes[route_offset + 2 + index] = scan.best.categories[index]
        nodes.routes_length = route_offset + 2 + scan.best.category_count
    nodes.attribute[node] = feature
    nodes.threshold[node] = threshold
    nodes.missing[node] = scan.best.missing_branch
    nodes.branches[node] = scan.best.branch_count
    growth.frontier.gain[node] = growth.search.gain
    growth.frontier.saved_arena_top[node - growth.frontier.root] = growth.arena.top
    growth.frontier.pending[growth.frontier.pending_count] = node
    growth.frontier.pending_count += 1
