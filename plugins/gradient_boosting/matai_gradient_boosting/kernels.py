"""The boosting loop, and the node evaluation that the engine's growth loop calls."""

import math

from matai.helpers.trees import NONE
from matai.kernels import (
    DONE,
    GrowthState,
    broadcast4,
    call,
    extract_missing_bin,
    helper,
    inlined,
    kernel,
    load_vector4,
    offset_pointer,
    propose_split,
    run_tasks,
    store_vector,
)
from matai_gradient_boosting.histograms import has_weight_to_split
from matai_gradient_boosting.shards import prepare_partition
from matai_gradient_boosting.state import FEATURE_BLOCK_SIZE, BoostingState, get_row_ranges

RELATIVE_TIE_TOLERANCE = 1e-11
# The relative rounding error that is allowed for in a bound on a score.
BOUND_TOLERANCE = 1e-6
# Features within this many tie tolerances of the best are searched, so ties break by feature order.
TIE_MARGIN = 16


@inlined
def _run_shard_tasks(state: BoostingState, task_address: int) -> None:
    run_tasks(state.queue, task_address, state.tasks.state, state.shards.count)


@inlined
def _plan_segments(state: BoostingState) -> None:
    """List the current booster's sampled features, dense ones first, and divide them up."""
    histograms = state.histograms
    bins = state.bins
    sampled_features = offset_pointer(
        state.sampled_features, state.booster_index * state.sampled_feature_count
    )
    feature_count = 0
    segment_count = 0
    bin_count = 0
    for is_sparse in range(2):
        histograms.dense_count = feature_count
        remaining_size = 0
        for index in range(state.sampled_feature_count):
            feature = sampled_features[index]
            if (bins.dense_indices[feature] < 0) != is_sparse:
                continue
            if remaining_size <= 0:
                histograms.segment_feature_offsets[segment_count] = feature_count
                histograms.segment_bin_offsets[segment_count] = bin_count
                segment_count += 1
                remaining_size = (
                    histograms.sparse_bins_per_segment
                    if is_sparse
                    else histograms.dense_features_per_segment
                )
            histograms.tree_features[feature_count] = feature
            histograms.dense_columns[feature_count] = bins.dense_indices[feature]
            feature_count += 1
            bin_count += bins.bin_counts[feature]
            remaining_size -= bins.bin_counts[feature] if is_sparse else 1
    histograms.segment_feature_offsets[segment_count] = feature_count
    histograms.segment_count = segment_count


@inlined
def _partition_parent(state: BoostingState) -> None:
    """Partition the rows of the frontier's parent, and find which child has fewer."""
    frontier = state.growth.frontier
    prepare_partition(state, frontier.parent)
    _run_shard_tasks(state, state.tasks.partition_shard)
    left_node = frontier.first_node - frontier.root
    count_difference = 0
    for shard in range(state.shards.count):
        left = get_row_ranges(state, left_node, shard)
        right = get_row_ranges(state, left_node + 1, shard)
        count_difference += (left[1] - left[0]) - (right[1] - right[0])
    state.small_node = left_node + (count_difference > 0)
    state.large_node = 2 * left_node + 1 - state.small_node


@inlined
def _sum_node_totals(state: BoostingState) -> None:
    frontier = state.growth.frontier
    small_totals = broadcast4(0.0)
    for shard in range(state.shards.count):
        small_totals += load_vector4(state.shards.totals, 4 * shard)
    large_totals = broadcast4(0.0)
    if frontier.parent != NONE:
        parent_totals = load_vector4(state.node_totals, 4 * (frontier.parent - frontier.root))
        large_totals = parent_totals - small_totals
    store_vector(state.node_totals, 4 * state.small_node, small_totals)
    store_vector(state.node_totals, 4 * state.large_node, large_totals)


@inlined
def _build_histograms(state: BoostingState) -> None:
    """Compute the siblings' totals and, if they can be split, their histograms and bounds."""
    histograms = state.histograms
    accumulators = state.accumulators
    dense_count = histograms.dense_count if state.can_split else 0
    for block_start in range(0, max(dense_count, 1), FEATURE_BLOCK_SIZE):
        accumulators.block_start = block_start
        accumulators.block_end = min(block_start + FEATURE_BLOCK_SIZE, dense_count)
        accumulators.is_last_block = accumulators.block_end == dense_count
        _run_shard_tasks(state, state.tasks.accumulate_shard)
        _sum_node_totals(state)
        if not state.can_split:
            return
        histograms.first_segment = block_start // histograms.dense_features_per_segment
        end_segment = histograms.segment_count
        if not accumulators.is_last_block:
            end_segment = accumulators.block_end // histograms.dense_features_per_segment
        task_count = end_segment - histograms.first_segment
        run_tasks(state.queue, state.tasks.reduce_segment, state.tasks.state, task_count)
    accumulators.stale_node = state.small_node


@inlined
def _list_candidates(state: BoostingState, node: int, min_score: float) -> tuple[int, int]:
    """List the features of `node` that may be best and exceed `min_score`, dense ones first.

    Returns the number of dense candidates, and of all candidates.
    """
    histograms = state.histograms
    feature_count = state.growth.search.features.count
    histogram_offset = state.node_histograms[node] * feature_count
    sibling_offset = (node == state.large_node) * feature_count
    ends = offset_pointer(histograms.feature_ends, histogram_offset)
    upper_bounds = offset_pointer(histograms.upper_bounds, sibling_offset)
    tie_margin = TIE_MARGIN * state.growth.search.scan.config.tolerance
    for segment in range(histograms.segment_count):
        lower_bound = histograms.lower_bounds[sibling_offset + segment]
        min_score = max(min_score, lower_bound * (1 - BOUND_TOLERANCE) - tie_margin)
    min_bound = min_score / (1 + BOUND_TOLERANCE)
    dense_count = 0
    count = 0
    for segment in range(histograms.segment_count):
        first_index = histograms.segment_feature_offsets[segment]
        for index in range(first_index, histograms.segment_ends[histogram_offset + segment]):
            if upper_bounds[index] > min_bound:
                histograms.candidates[2 * count] = index
                histograms.candidates[2 * count + 1] = (
                    ends[index - 1]
                    if index > first_index
                    else histograms.segment_bin_offsets[segment]
                )
                count += 1
        if first_index < histograms.dense_count:
            dense_count = count
    return dense_count, count


@helper
def _find_split(state: BoostingState, node: int) -> None:
    """Search the candidate features of `node` in ascending order, and propose the best split."""
    growth = state.growth
    search = growth.search
    scan = search.scan
    bins = state.bins
    histograms = state.histograms
    candidates = histograms.candidates
    histogram = state.node_histograms[node]
    features = offset_pointer(histograms.features, histogram * search.features.count)
    ends = offset_pointer(histograms.feature_ends, histogram * search.features.count)
    upper_bounds = offset_pointer(
        histograms.upper_bounds, (node == state.large_node) * search.features.count
    )
    totals = offset_pointer(state.node_totals, 4 * node)
    store_vector(scan.histogram.total_sums, 0, load_vector4(totals, 0))
    node_score = totals[2] * totals[2] / (abs(totals[1]) + scan.config.l2_penalty)
    dense_count, count = _list_candidates(state, node, node_score + state.min_gain)
    best_feature = NONE
    threshold = 0.0
    scan.best.gain = state.min_gain
    scan.histogram.total_score = math.nan
    next_dense = 0
    next_sparse = dense_count
    for _ in range(count):
        is_dense = next_sparse == count or (
            next_dense < dense_count
            and features[candidates[2 * next_dense]] < features[candidates[2 * next_sparse]]
        )
        candidate = next_dense if is_dense else next_sparse
        next_dense += is_dense
        next_sparse += not is_dense
        index = candidates[2 * candidate]
        if upper_bounds[index] * (1 + BOUND_TOLERANCE) <= node_score + scan.best.gain:
            continue
        feature = features[index]
        start = candidates[2 * candidate + 1]
        offset = histogram * histograms.bin_capacity + start
        scan.histogram.bins = offset_pointer(histograms.sums, 4 * offset)
        scan.histogram.bin_codes = offset_pointer(histograms.codes, offset)
        extract_missing_bin(scan, ends[index] - start, bins.bin_counts[feature] - 1)
        scan.histogram.category_count = search.features.category_counts[feature]
        if call(search.split_histogram, scan):
            best_feature = feature
            threshold = 0.0
            if scan.histogram.category_count < 0:
                threshold = math.inf
                if scan.best.high_code != NONE:
                    middle_code = (scan.best.low_code + scan.best.high_code - 1) >> 1
                    threshold = bins.upper_edges[bins.edge_offsets[feature] + middle_code]
    if best_feature != NONE:
        search.gain = scan.best.gain
        propose_split(growth, growth.frontier.root + node, best_feature, threshold)


@kernel
def defer_partition(growth: GrowthState, node: int, start: int, row_count: int) -> bool:
    """Replace the engine's partition step, because `evaluate_nodes` partitions the shards."""
    return True


@kernel
def evaluate_nodes(state: BoostingState) -> int:
    """Set the values of the newest nodes, a root or two siblings, and propose their splits."""
    growth = state.growth
    frontier = growth.frontier
    nodes = growth.nodes
    config = growth.search.scan.config
    state.can_split = frontier.depth[frontier.first_node - frontier.root] < growth.limits.max_depth
    if frontier.parent == NONE:
        state.small_node = 0
        state.large_node = 1
        state.node_histograms[1] = 0
        state.histograms.count = 1
        state.accumulators.stale_node = NONE
    else:
        _partition_parent(state)
        parent_histogram = state.node_histograms[frontier.parent - frontier.root]
        state.node_histograms[state.large_node] = parent_histogram
        if nodes.weight[frontier.parent] < 3 * config.min_branch_weight:
            state.can_split = False
    if state.can_split:
        state.node_histograms[state.small_node] = state.histograms.count
        state.histograms.count += 1
    _build_histograms(state)
    for node in range(frontier.first_node, frontier.end_node):
        totals = offset_pointer(state.node_totals, 4 * (node - frontier.root))
        nodes.weight[node] = abs(totals[0])
        nodes.label[node] = 0
        nodes.value[node] = -state.learning_rate * totals[2] / (abs(totals[1]) + config.l2_penalty)
        if state.can_split and has_weight_to_split(state, node - frontier.root):
            _find_split(state, node - frontier.root)
    return DONE


@kernel
def grow_trees(state: BoostingState, final_tree_count: int) -> int:
    """Grow trees until there are `final_tree_count`, and return a status.

    The trees cycle through the boosters and their outputs.
    """
    while state.tree_count < final_tree_count:
        state.output_index = state.tree_count % state.output_count
        state.booster_index = state.tree_count // state.output_count % state.booster_count
        _plan_segments(state)
        _run_shard_tasks(state, state.tasks.load_shard)
        squared_gradients = 0.0
        for shard in range(state.shards.count):
            squared_gradients += state.shards.squared_gradients[shard]
        state.growth.search.scan.config.tolerance = RELATIVE_TIE_TOLERANCE * squared_gradients
        state.roots[state.tree_count] = state.growth.nodes.count
        status: int = call(state.grow_tree_address, state.growth)
        if status != DONE:
            return status
        state.tree_count += 1
        if state.updates_scores:
            _run_shard_tasks(state, state.tasks.update_shard_scores)
    return DONE
