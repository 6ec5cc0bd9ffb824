"""The tasks that build histograms.

A bin holds four sums: weight, Hessian, gradient and row count. Only the smaller of two siblings is
accumulated from its rows, and the larger is the parent minus the smaller. A node's histogram stores
only its non-empty bins, so the cost of a small node does not depend on the number of bins.
"""

from matai import Floats
from matai.helpers.arrays import Ints
from matai.kernels import (
    DONE,
    broadcast4,
    extract_lane,
    helper,
    inlined,
    kernel,
    load_vector4,
    offset_pointer,
    prefetch,
    store_vector,
)
from matai_gradient_boosting.bounds import compute_numeric_score, compute_subset_bound
from matai_gradient_boosting.state import FEATURE_BLOCK_SIZE, BoostingState, get_row_ranges

PREFETCH_DISTANCE = 16


@inlined
def _accumulate_dense_block(
    state: BoostingState, shard: int, rows: Ints, row_count: int, sums: Floats, is_sampled: bool
) -> None:
    """Add `rows` to the shard's totals, and to `sums` for the current block of dense features."""
    row_statistics = state.shards.row_statistics
    row_stride = state.bins.row_stride
    feature_stride = state.accumulators.feature_stride
    block_start = state.accumulators.block_start
    block_size = state.accumulators.block_end - block_start
    unrolled_size = block_size & ~3
    columns = offset_pointer(state.histograms.dense_columns, block_start)
    first_column = columns[0] if block_size else 0
    last_column = columns[block_size - 1] if block_size else 0
    row_codes = offset_pointer(state.bins.row_codes, 0 if is_sampled else block_start)
    prefetched_codes = state.bins.row_codes
    total = broadcast4(0.0)
    for index in range(row_count):
        if index + PREFETCH_DISTANCE < row_count:
            upcoming_row = rows[index + PREFETCH_DISTANCE]
            prefetch(prefetched_codes, upcoming_row * row_stride + first_column)
            prefetch(prefetched_codes, upcoming_row * row_stride + last_column)
            prefetch(row_statistics, 4 * upcoming_row)
        statistics = load_vector4(row_statistics, 4 * rows[index])
        total += statistics
        codes = offset_pointer(row_codes, rows[index] * row_stride)
        first_sums = sums
        # The compiler cannot move a load above a store, so four features are loaded together.
        for column in range(0, unrolled_size, 4):
            second_sums = offset_pointer(first_sums, feature_stride)
            third_sums = offset_pointer(second_sums, feature_stride)
            fourth_sums = offset_pointer(third_sums, feature_stride)
            first_slot = 4 * codes[columns[column] if is_sampled else column]
            second_slot = 4 * codes[columns[column + 1] if is_sampled else column + 1]
            third_slot = 4 * codes[columns[column + 2] if is_sampled else column + 2]
            fourth_slot = 4 * codes[columns[column + 3] if is_sampled else column + 3]
            first = load_vector4(first_sums, first_slot) + statistics
            second = load_vector4(second_sums, second_slot) + statistics
            third = load_vector4(third_sums, third_slot) + statistics
            fourth = load_vector4(fourth_sums, fourth_slot) + statistics
            store_vector(first_sums, first_slot, first)
            store_vector(second_sums, second_slot, second)
            store_vector(third_sums, third_slot, third)
            store_vector(fourth_sums, fourth_slot, fourth)
            first_sums = offset_pointer(fourth_sums, feature_stride)
        for column in range(unrolled_size, block_size):
            slot = column * feature_stride + 4 * codes[columns[column] if is_sampled else column]
            store_vector(sums, slot, load_vector4(sums, slot) + statistics)
    store_vector(state.shards.totals, 4 * shard, total)


@inlined
def _clear_sparse_bins(state: BoostingState, shard: int, sums: Floats) -> None:
    """Zero the sums of the sparse features that the last histogram did not list."""
    bins = state.bins
    entries = bins.sparse_entries
    row_offsets = bins.row_offsets
    if state.accumulators.stale_node >= 0:
        ranges = get_row_ranges(state, state.accumulators.stale_node, shard)
        entries_per_row = row_offsets[bins.row_count] / bins.row_count
        if 2 * (ranges[1] - ranges[0]) * (entries_per_row + 1) < bins.sparse_bin_count:
            for index in range(ranges[0], ranges[1]):
                row = state.shards.rows[index]
                for entry in range(row_offsets[row], row_offsets[row + 1]):
                    store_vector(sums, entries[entry], broadcast4(0.0))
            return
    for slot in range(0, 4 * bins.sparse_bin_count, 4):
        store_vector(sums, slot, broadcast4(0.0))


@inlined
def _accumulate_sparse_entries(
    state: BoostingState, rows: Ints, row_count: int, sums: Floats
) -> None:
    row_statistics = state.shards.row_statistics
    entries = state.bins.sparse_entries
    row_offsets = state.bins.row_offsets
    for index in range(row_count):
        if index + PREFETCH_DISTANCE < row_count:
            prefetch(row_offsets, rows[index + PREFETCH_DISTANCE])
            prefetch(entries, row_offsets[rows[index + PREFETCH_DISTANCE // 2]])
        row = rows[index]
        statistics = load_vector4(row_statistics, 4 * row)
        for entry in range(row_offsets[row], row_offsets[row + 1]):
            slot = entries[entry]
            store_vector(sums, slot, load_vector4(sums, slot) + statistics)


@kernel
def accumulate_shard(state: BoostingState, shard: int) -> int:
    """Add the rows of `shard` in the smaller sibling to its accumulators, for the current pass."""
    accumulators = state.accumulators
    ranges = get_row_ranges(state, state.small_node, shard)
    rows = offset_pointer(state.shards.rows, ranges[0])
    row_count = ranges[1] - ranges[0]
    sums = offset_pointer(accumulators.sums, shard * accumulators.shard_stride)
    if state.histograms.dense_count < state.bins.dense_feature_count:
        _accumulate_dense_block(state, shard, rows, row_count, sums, True)
    else:
        _accumulate_dense_block(state, shard, rows, row_count, sums, False)
    if state.can_split and accumulators.is_last_block and state.bins.sparse_bin_count:
        sparse_sums = offset_pointer(sums, accumulators.sparse_offset)
        _clear_sparse_bins(state, shard, sparse_sums)
        _accumulate_sparse_entries(state, rows, row_count, sparse_sums)
    return DONE


@inlined
def _list_all_bins(state: BoostingState, segment: int) -> None:
    """List every bin of `segment` in histogram 0, with zero sums, to act as the root's parent."""
    histograms = state.histograms
    sums = histograms.sums
    codes = histograms.codes
    end = histograms.segment_bin_offsets[segment]
    histograms.segment_ends[segment] = histograms.segment_feature_offsets[segment + 1]
    for index in range(
        histograms.segment_feature_offsets[segment], histograms.segment_ends[segment]
    ):
        feature = histograms.tree_features[index]
        for code in range(state.bins.bin_counts[feature]):
            codes[end] = code
            store_vector(sums, 4 * end, broadcast4(0.0))
            end += 1
        histograms.features[index] = feature
        histograms.feature_ends[index] = end


@inlined
def _merge_shards(state: BoostingState, sums: Floats, codes: Ints, start: int, end: int) -> None:
    """Move to `sums` the other shards' sums for the bins `codes[start:end]`."""
    for shard in range(1, state.shards.count):
        shard_sums = offset_pointer(sums, shard * state.accumulators.shard_stride)
        for index in range(start, end):
            slot = 4 * codes[index]
            store_vector(sums, slot, load_vector4(sums, slot) + load_vector4(shard_sums, slot))
            store_vector(shard_sums, slot, broadcast4(0.0))


@inlined
def is_splittable(
    sums: Floats, start: int, end: int, node_weight: float, min_weight: float
) -> bool:
    """Return whether the bins from `start` up to `end` could have `min_weight` on a second side.

    In a column of mostly zeros, the other values often weigh less than that.
    """
    return end - start >= 2 and node_weight - sums[4 * start] >= min_weight


@inlined
def _split_parent_segment(state: BoostingState, segment: int) -> None:
    """Fill `segment` of the smaller sibling's histogram, and subtract it from the parent's.

    The parent's becomes the larger sibling's. A sparse feature that cannot split a node cannot
    split its descendants, and is unlisted.
    """
    histograms = state.histograms
    accumulators = state.accumulators
    feature_count = state.growth.search.features.count
    min_weight = state.growth.search.scan.config.min_side_weight
    small = state.node_histograms[state.small_node]
    large = state.node_histograms[state.large_node]
    small_sums = offset_pointer(histograms.sums, 4 * small * histograms.bin_capacity)
    large_sums = offset_pointer(histograms.sums, 4 * large * histograms.bin_capacity)
    small_codes = offset_pointer(histograms.codes, small * histograms.bin_capacity)
    large_codes = offset_pointer(histograms.codes, large * histograms.bin_capacity)
    small_features = offset_pointer(histograms.features, small * feature_count)
    large_features = offset_pointer(histograms.features, large * feature_count)
    small_ends = offset_pointer(histograms.feature_ends, small * feature_count)
    large_ends = offset_pointer(histograms.feature_ends, large * feature_count)
    small_totals = load_vector4(state.node_totals, 4 * state.small_node)
    large_weight = state.node_totals[4 * state.large_node]
    first_index = histograms.segment_feature_offsets[segment]
    is_dense = first_index < histograms.dense_count
    small_index = large_index = first_index
    start = small_start = large_start = histograms.segment_bin_offsets[segment]
    for feature_index in range(
        first_index, histograms.segment_ends[large * feature_count + segment]
    ):
        feature = large_features[feature_index]
        end = large_ends[feature_index]
        if is_dense:
            offset = (feature_index & (FEATURE_BLOCK_SIZE - 1)) * accumulators.feature_stride
        else:
            offset = accumulators.sparse_offset + 4 * state.bins.sparse_offsets[feature]
        sums = offset_pointer(accumulators.sums, offset)
        _merge_shards(state, sums, large_codes, start, end)
        default_bin = state.bins.default_bins[feature]
        if default_bin >= 0:
            default_sums = small_totals
            for index in range(start, end):
                default_sums -= load_vector4(sums, 4 * large_codes[index])
            has_rows = extract_lane(default_sums, 3) > 0
            store_vector(sums, 4 * default_bin, default_sums if has_rows else broadcast4(0.0))
        small_end = small_start
        large_end = large_start
        for index in range(start, end):
            code = large_codes[index]
            small_bin = load_vector4(sums, 4 * code)
            large_bin = load_vector4(large_sums, 4 * index) - small_bin
            store_vector(sums, 4 * code, broadcast4(0.0))
            store_vector(large_sums, 4 * large_end, large_bin)
            store_vector(small_sums, 4 * small_end, small_bin)
            large_codes[large_end] = small_codes[small_end] = code
            large_end += extract_lane(large_bin, 3) > 0
            small_end += extract_lane(small_bin, 3) > 0
        start = end
        small_weight = extract_lane(small_totals, 0)
        if is_dense or is_splittable(small_sums, small_start, small_end, small_weight, min_weight):
            small_features[small_index] = feature
            small_ends[small_index] = small_start = small_end
            small_index += 1
        if is_dense or is_splittable(large_sums, large_start, large_end, large_weight, min_weight):
            large_features[large_index] = feature
            large_ends[large_index] = large_start = large_end
            large_index += 1
    histograms.segment_ends[small * feature_count + segment] = small_index
    histograms.segment_ends[large * feature_count + segment] = large_index


@helper
def _bound_segment_scores(state: BoostingState, segment: int, node: int) -> None:
    """Fill the upper bounds and the lower bound of `segment` for `node`, one of the siblings."""
    histograms = state.histograms
    features = state.growth.search.features
    config = state.growth.search.scan.config
    min_weight = config.min_side_weight
    l2_penalty = config.l2_penalty
    histogram = state.node_histograms[node]
    sums = offset_pointer(histograms.sums, 4 * histogram * histograms.bin_capacity)
    codes = offset_pointer(histograms.codes, histogram * histograms.bin_capacity)
    listed_features = offset_pointer(histograms.features, histogram * features.count)
    ends = offset_pointer(histograms.feature_ends, histogram * features.count)
    sibling_offset = (node == state.large_node) * features.count
    upper_bounds = offset_pointer(histograms.upper_bounds, sibling_offset)
    category_counts = features.category_counts
    bin_counts = state.bins.bin_counts
    totals = load_vector4(state.node_totals, 4 * node)
    lower_bound = 0.0
    start = histograms.segment_bin_offsets[segment]
    for index in range(
        histograms.segment_feature_offsets[segment],
        histograms.segment_ends[histogram * features.count + segment],
    ):
        feature = listed_features[index]
        end = ends[index]
        feature_sums = offset_pointer(sums, 4 * start)
        if not is_splittable(sums, start, end, extract_lane(totals, 0), min_weight):
            score = 0.0
        elif category_counts[feature] >= 0:
            score = compute_subset_bound(feature_sums, end - start, totals, min_weight, l2_penalty)
        else:
            has_missing = codes[end - 1] == bin_counts[feature] - 1
            score = compute_numeric_score(
                feature_sums, end - start, has_missing, totals, min_weight, l2_penalty
            )
            lower_bound = score if score > lower_bound else lower_bound
        upper_bounds[index] = score
        start = end
    histograms.lower_bounds[sibling_offset + segment] = lower_bound


@inlined
def has_weight_to_split(state: BoostingState, node: int) -> bool:
    """Return whether `node` has the weight of two leaves."""
    min_weight: float = state.growth.search.scan.config.min_branch_weight
    return bool(state.node_totals[4 * node] >= 2 * min_weight)


@kernel
def reduce_segment(state: BoostingState, task_index: int) -> int:
    """Build a segment of both siblings' histograms from the accumulators, and bound its scores."""
    segment = state.histograms.first_segment + task_index
    if state.small_node == 0:
        _list_all_bins(state, segment)
    _split_parent_segment(state, segment)
    if has_weight_to_split(state, state.small_node):
        _bound_segment_scores(state, segment, state.small_node)
    if has_weight_to_split(state, state.large_node):
        _bound_segment_scores(state, segment, state.large_node)
    return DONE
