"""The tasks that process one shard of rows: derivatives, partitioning and score updates."""

import math

from matai import Floats
from matai.helpers.arrays import Ints
from matai.helpers.trees import NONE
from matai.kernels import DONE, get_dense_column, inlined, kernel, offset_pointer
from matai_gradient_boosting.losses import ABSOLUTE, LOGISTIC, SOFTMAX
from matai_gradient_boosting.state import BoostingState, get_row_ranges

MAX_EXPONENT = 700.0


@inlined
def _get_output_scores(state: BoostingState) -> Floats:
    output = state.booster_index * state.output_count + state.output_index
    scores: Floats = offset_pointer(state.raw_scores, output * state.bins.row_count)
    return scores


@inlined
def _compute_softmax(state: BoostingState, scores: Floats, start: int, end: int) -> None:
    row_count = state.bins.row_count
    output_count = state.output_count
    probabilities = state.probabilities
    for row in range(start, end):
        max_score = scores[row]
        for output in range(1, output_count):
            max_score = max(max_score, scores[output * row_count + row])
        total = 0.0
        for output in range(output_count):
            exponential = math.exp(scores[output * row_count + row] - max_score)
            probabilities[output * row_count + row] = exponential
            total += exponential
        scale = 1 / total
        for output in range(output_count):
            probabilities[output * row_count + row] *= scale


@kernel
def load_shard(state: BoostingState, shard: int) -> int:
    """Compute the statistics of the rows of `shard` for the next tree, and put them in its root."""
    row_count = state.bins.row_count
    start = row_count * shard // state.shards.count
    end = row_count * (shard + 1) // state.shards.count
    loss = state.loss
    output = state.output_index
    scores = _get_output_scores(state)
    if loss == SOFTMAX and output == 0:
        _compute_softmax(state, scores, start, end)
    probabilities = offset_pointer(state.probabilities, output * row_count)
    # Friedman's correction for fitting K scores that have K - 1 degrees of freedom.
    softmax_factor = state.output_count / max(state.output_count - 1, 1)
    weights = offset_pointer(state.weights, state.booster_index * row_count)
    targets = state.targets
    row_statistics = state.shards.row_statistics
    rows = state.shards.rows
    sampled_end = start
    squared_gradients = 0.0
    if loss == LOGISTIC:
        # A separate loop, so that the call does not force the next loop's values out of registers.
        for row in range(start, end):
            probabilities[row] = math.exp(min(-scores[row], MAX_EXPONENT))
    for row in range(start, end):
        hessian = 1.0
        if loss == LOGISTIC:
            probability = 1 / (probabilities[row] + 1)
            gradient = probability - targets[row]
            hessian = (1 - probability) * probability
        elif loss == SOFTMAX:
            probability = probabilities[row]
            gradient = probability - (targets[row] == output)
            hessian = (1 - probability) * probability * softmax_factor
        else:
            gradient = scores[row] - targets[row]
            if loss == ABSOLUTE:
                gradient = float(int(gradient > 0) - int(gradient < 0))
        weight = weights[row]
        row_statistics[4 * row] = weight
        row_statistics[4 * row + 1] = weight * hessian
        row_statistics[4 * row + 2] = weight * gradient
        row_statistics[4 * row + 3] = 1.0
        squared_gradients += weight * gradient * gradient
        # Rows of weight 0 fill the range from its end. The other copy is overwritten later.
        rows[sampled_end] = rows[end - 1 - (row - sampled_end)] = row
        sampled_end += weight > 0
    state.shards.squared_gradients[shard] = squared_gradients
    ranges = get_row_ranges(state, 0, shard)
    ranges[0] = start
    ranges[1] = ranges[2] = sampled_end
    ranges[3] = end
    return DONE


@inlined
def prepare_partition(state: BoostingState, node: int) -> None:
    """Store in `state.shards` the split of `node`, an index into `state.growth.nodes`."""
    nodes = state.growth.nodes
    bins = state.bins
    feature = nodes.attribute[node]
    missing_bin = bins.bin_counts[feature] - 1
    has_byte_codes = bins.has_byte_codes[feature]
    branches = state.shards.branches
    if not has_byte_codes:
        state.shards.split_values = get_dense_column(state.growth.feature_view, feature)
    if nodes.route[node] != NONE:
        category_table = offset_pointer(nodes.routes, nodes.route[node])
        for code in range(missing_bin):
            branches[code] = 1
        for index in range(category_table[0]):
            branches[category_table[2 + index]] = 0
    elif has_byte_codes:
        upper_edges = offset_pointer(bins.upper_edges, bins.edge_offsets[feature])
        threshold = nodes.threshold[node]
        for code in range(missing_bin):
            branches[code] = upper_edges[code] > threshold
    if has_byte_codes:
        branches[missing_bin] = nodes.missing[node]


@inlined
def _partition_range(state: BoostingState, rows: Ints, row_count: int, row_buffer: Ints) -> int:
    """Stably partition `rows` by the prepared split, and return the size of the first branch."""
    nodes = state.growth.nodes
    node = state.growth.frontier.parent
    feature = nodes.attribute[node]
    branches = state.shards.branches
    right_count = 0
    if state.bins.has_byte_codes[feature]:
        codes = offset_pointer(state.bins.column_codes, feature * state.bins.row_count)
        # Loading four branches before any store shortens the dependency chain through memory.
        unrolled_count = row_count & ~3
        for index in range(0, unrolled_count, 4):
            batch = (rows[index], rows[index + 1], rows[index + 2], rows[index + 3])
            batch_branches = (
                branches[codes[batch[0]]],
                branches[codes[batch[1]]],
                branches[codes[batch[2]]],
                branches[codes[batch[3]]],
            )
            for lane in range(4):
                rows[index + lane - right_count] = row_buffer[right_count] = batch[lane]
                right_count += batch_branches[lane]
        for index in range(unrolled_count, row_count):
            row = rows[index]
            rows[index - right_count] = row_buffer[right_count] = row
            right_count += branches[codes[row]]
    else:
        values = state.shards.split_values
        table_rows = state.bins.table_rows
        is_numeric = nodes.route[node] == NONE
        threshold = nodes.threshold[node]
        missing_branch = nodes.missing[node]
        for index in range(row_count):
            row = rows[index]
            value = values[table_rows[row]]
            branch = missing_branch
            if value == value:
                branch = int(value > threshold) if is_numeric else branches[int(value)]
            rows[index - right_count] = row_buffer[right_count] = row
            right_count += branch
    left_count = row_count - right_count
    for index in range(right_count):
        rows[left_count + index] = row_buffer[index]
    return left_count


@kernel
def partition_shard(state: BoostingState, shard: int) -> int:
    """Divide the rows of `shard` in the frontier's parent between its two children."""
    frontier = state.growth.frontier
    parent = get_row_ranges(state, frontier.parent - frontier.root, shard)
    left = get_row_ranges(state, frontier.first_node - frontier.root, shard)
    right = get_row_ranges(state, frontier.first_node - frontier.root + 1, shard)
    for part in range(0, 4, 2):
        start = parent[part]
        end = parent[part + 1]
        rows = offset_pointer(state.shards.rows, start)
        row_buffer = offset_pointer(state.shards.row_buffer, start + shard)
        left[part] = start
        left[part + 1] = right[part] = start + _partition_range(
            state, rows, end - start, row_buffer
        )
        right[part + 1] = end
    return DONE


@kernel
def update_shard_scores(state: BoostingState, shard: int) -> int:
    """Add the predictions of the last tree to the raw scores of the rows of `shard`."""
    nodes = state.growth.nodes
    root = state.growth.frontier.root
    scores = _get_output_scores(state)
    rows = state.shards.rows
    for node in range(root, nodes.count):
        if nodes.branches[node] == 0:
            ranges = get_row_ranges(state, node - root, shard)
            value = nodes.value[node]
            for part in range(0, 4, 2):
                for index in range(ranges[part], ranges[part + 1]):
                    scores[rows[index]] += value
    return DONE
