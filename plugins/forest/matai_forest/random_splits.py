"""Split selection for extra trees: the best of one random split per sampled feature."""

import math
from typing import Any

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Ints
from matai.helpers.trees import NONE
from matai.kernels import (
    Callback,
    FeatureView,
    IntegerChooser,
    Search,
    SplitFinder,
    Struct,
    broadcast4,
    build_feature_view,
    call,
    count_attribute,
    draw_uniform,
    extract_lane,
    get_dense_column,
    inlined,
    kernel,
    load_vector4,
    offset_pointer,
    select,
    select_if_less,
    skip_constant_features,
    split_two_bins,
    store_vector,
)
from matai_forest.integer_nodes import create_node_evaluator
from matai_forest.sparse_entries import (
    SparseEntries,
    build_sparse_entries,
    index_node_entries,
    select_entries,
)
from matai_forest.thresholds import draw_threshold

# A node with at most this many channels sums them with SIMD vectors of `LANE_COUNT` rows.
MAX_VECTOR_CHANNELS = 6
LANE_COUNT = 4
# The results of `draw_sparse_split`.
CONSTANT, HAS_SPLIT, NEEDS_DENSE_COLUMN = range(3)


class RandomSplitState(Struct):
    search: Search
    feature_view: FeatureView
    # The current feature's value for each of the node's rows.
    values: Floats
    # `[channel, row]`: what each row adds to each channel, padded with zeros to `padded_count`.
    channel_values: Floats
    padded_count: int
    # The indices of the rows that are summed explicitly.
    selected_indices: Ints
    # `[branch, channel]`, for the left side, the right side and the missing values.
    branch_sums: Floats
    left_categories: Ints
    left_category_count: int
    threshold: float
    # Only for sparse data. The kernels are called by address, so dense data never compiles them.
    sparse_entries: SparseEntries
    index_node_entries: int
    draw_sparse_split: int


@inlined
def _fill_channel_values(state: RandomSplitState) -> None:
    search = state.search
    row_count = search.node.row_count
    channel_values = state.channel_values
    padded_count = (row_count + LANE_COUNT - 1) & -LANE_COUNT
    state.padded_count = padded_count
    even_channel_count = (search.scan.histogram.channel_count + 1) & -2
    for slot in range(0, even_channel_count * padded_count, LANE_COUNT):
        store_vector(channel_values, slot, broadcast4(0.0))
    if search.targets.response_width:
        weighted_responses = search.node.weighted_responses
        for index in range(row_count):
            channel_values[index] = weighted_responses[2 * index]
            channel_values[padded_count + index] = weighted_responses[2 * index + 1]
    else:
        row_channel = search.node.row_channel
        weights = search.node.weights
        for index in range(row_count):
            channel_values[row_channel[index] * padded_count + index] = weights[index]


@inlined
def _sum_lanes(vector: Any) -> float:
    total: float = (extract_lane(vector, 0) + extract_lane(vector, 2)) + (
        extract_lane(vector, 1) + extract_lane(vector, 3)
    )
    return total


@inlined
def _sum_sides_with_vectors(state: RandomSplitState) -> None:
    """Fill the two sides of `branch_sums`, two channels at a time, if no value is missing."""
    if not state.padded_count:
        _fill_channel_values(state)
    histogram = state.search.scan.histogram
    channel_count = histogram.channel_count
    padded_count = state.padded_count
    values = state.values
    sums = state.branch_sums
    threshold = broadcast4(state.threshold)
    for channel in range(0, channel_count, 2):
        first_values = offset_pointer(state.channel_values, channel * padded_count)
        second_values = offset_pointer(first_values, padded_count)
        first_sums = broadcast4(0.0)
        second_sums = broadcast4(0.0)
        for index in range(0, padded_count, LANE_COUNT):
            vector = load_vector4(values, index)
            first_sums += select_if_less(threshold, vector, load_vector4(first_values, index), 0.0)
            second_sums += select_if_less(
                threshold, vector, load_vector4(second_values, index), 0.0
            )
        sums[channel_count + channel] = _sum_lanes(first_sums)
        sums[channel_count + channel + 1] = _sum_lanes(second_sums)
    for channel in range(channel_count):
        sums[channel] = histogram.total_sums[channel] - sums[channel_count + channel]


@inlined
def _sum_sides_by_row(state: RandomSplitState) -> None:
    """Fill `branch_sums`, and the histogram's `missing_sums`."""
    search = state.search
    node = search.node
    histogram = search.scan.histogram
    channel_count = histogram.channel_count
    values = state.values
    sums = state.branch_sums
    threshold = state.threshold
    for slot in range(0, 3 * channel_count, LANE_COUNT):
        store_vector(sums, slot, broadcast4(0.0))
    # The first row's side is probably the larger, so its sums are computed by subtraction.
    large_side = int(values[0] > threshold)
    small_side = 1 - large_side
    selected_indices = state.selected_indices
    selected_count = 0
    for index in range(node.row_count):
        selected_indices[selected_count] = index
        is_large = values[index] > threshold if large_side else values[index] <= threshold
        selected_count += not is_large
    for position in range(selected_count):
        index = selected_indices[position]
        branch = select(values[index] != values[index], 2, small_side)
        side_sums = offset_pointer(sums, channel_count * branch)
        if search.targets.response_width:
            side_sums[0] += node.weighted_responses[2 * index]
            side_sums[1] += node.weighted_responses[2 * index + 1]
        else:
            side_sums[node.row_channel[index]] += node.weights[index]
    for channel in range(channel_count):
        histogram.missing_sums[channel] = sums[2 * channel_count + channel]
        non_missing_sum = histogram.total_sums[channel] - sums[2 * channel_count + channel]
        small_sum = sums[small_side * channel_count + channel]
        sums[large_side * channel_count + channel] = non_missing_sum - small_sum


@kernel
def draw_sparse_split(state: RandomSplitState, feature: int) -> int:
    """Do the same as `_draw_numeric_split`, from the nonzero entries of a sparse `feature`."""
    search = state.search
    node = search.node
    indices = state.selected_indices
    values = state.values
    count = select_entries(state.sparse_entries, feature, indices, values)
    min_value = max_value = 0.0 if count < node.row_count else values[0]
    for position in range(count):
        value = values[position]
        if value != value:
            return NEEDS_DENSE_COLUMN
        min_value = value if value < min_value else min_value
        max_value = value if value > max_value else max_value
    if min_value == max_value:
        return CONSTANT
    state.threshold = draw_threshold(search.selection.random_state, min_value, max_value)
    threshold = state.threshold
    histogram = search.scan.histogram
    channel_count = histogram.channel_count
    # The sums of the side that has the zeros are computed by subtraction.
    zero_side = int(threshold < 0)
    zero_sums = offset_pointer(state.branch_sums, zero_side * channel_count)
    other_sums = offset_pointer(state.branch_sums, (1 - zero_side) * channel_count)
    if channel_count == 2:
        first_sum = second_sum = 0.0
        for position in range(count):
            index = indices[position]
            factor = float(int(values[position] > threshold) ^ zero_side)
            if search.targets.response_width:
                first_sum += factor * node.weighted_responses[2 * index]
                second_sum += factor * node.weighted_responses[2 * index + 1]
            else:
                weight = factor * node.weights[index]
                second_weight = weight * node.row_channel[index]
                first_sum += weight - second_weight
                second_sum += second_weight
        other_sums[0] = first_sum
        other_sums[1] = second_sum
    else:
        for channel in range(channel_count):
            other_sums[channel] = 0.0
        for position in range(count):
            index = indices[position]
            factor = float(int(values[position] > threshold) ^ zero_side)
            other_sums[node.row_channel[index]] += factor * node.weights[index]
    for channel in range(channel_count):
        zero_sums[channel] = histogram.total_sums[channel] - other_sums[channel]
    histogram.has_missing = False
    histogram.bin_count = 2
    # Any two levels will do, because the caller sets the threshold.
    histogram.levels = values
    return HAS_SPLIT


@inlined
def _draw_numeric_split(state: RandomSplitState, feature: int) -> bool:
    """Draw a threshold and fill `branch_sums`. Return False if `feature` is constant."""
    search = state.search
    histogram = search.scan.histogram
    if state.draw_sparse_split and state.feature_view.columns[feature].sparse:
        status: int = call(state.draw_sparse_split, state, feature)
        if status != NEEDS_DENSE_COLUMN:
            return status == HAS_SPLIT
    values = state.values
    column = get_dense_column(state.feature_view, feature)
    rows = search.node.rows
    row_count = search.node.row_count
    min_value = math.inf
    max_value = -math.inf
    # The sum is NaN if any value is, and costs less than testing each value.
    value_sum = 0.0
    for index in range(row_count):
        value = column[rows[index]]
        values[index] = value
        min_value = value if value < min_value else min_value
        max_value = value if value > max_value else max_value
        value_sum += value
    has_missing = False
    if value_sum != value_sum:
        for index in range(row_count):
            has_missing |= values[index] != values[index]
    if min_value > max_value or (min_value == max_value and not has_missing):
        return False
    state.threshold = draw_threshold(search.selection.random_state, min_value, max_value)
    if has_missing or histogram.channel_count > MAX_VECTOR_CHANNELS:
        _sum_sides_by_row(state)
    else:
        _sum_sides_with_vectors(state)
    histogram.has_missing = has_missing
    histogram.bin_count = 1 + (min_value < max_value)
    histogram.levels = search.features.ranks[feature].levels
    return True


@inlined
def _draw_categorical_split(state: RandomSplitState, feature: int) -> bool:
    """Assign categories to random sides until neither is empty. Return False if constant."""
    search = state.search
    histogram = search.scan.histogram
    if not count_attribute(search, feature):
        return False
    channel_count = histogram.channel_count
    state.left_category_count = 0
    while state.left_category_count == 0 or 1 < histogram.bin_count == state.left_category_count:
        state.left_category_count = 0
        for slot in range(2 * channel_count):
            state.branch_sums[slot] = 0.0
        for bin_index in range(histogram.bin_count):
            is_right = draw_uniform(search.selection.random_state) < 0.5
            state.left_categories[state.left_category_count] = histogram.bin_codes[bin_index]
            state.left_category_count += not is_right
            for channel in range(channel_count):
                bin_sum = histogram.bins[bin_index * channel_count + channel]
                state.branch_sums[is_right * channel_count + channel] += bin_sum
    histogram.bin_count = min(histogram.bin_count, 2)
    return True


@kernel
def select_random_split(state: RandomSplitState) -> int:
    """Return the feature whose random split has the highest gain, or `NONE`."""
    search = state.search
    scan = search.scan
    histogram = scan.histogram
    constant_mask = search.node.constant_mask
    best_feature = NONE
    best_gain = -math.inf
    evaluated_count = 0
    state.padded_count = 0
    if state.index_node_entries:
        call(state.index_node_entries, state.sparse_entries)
    feature_count = search.features.count
    draw_count = 0
    while draw_count < feature_count:
        is_finished = evaluated_count >= search.selection.max_features and best_feature != NONE
        if search.cancel_flag[0] or is_finished:
            break
        draw_index = skip_constant_features(search, draw_count)
        if draw_index == feature_count:
            break
        feature = search.selection.order[draw_index]
        draw_count = draw_index + 1
        is_categorical = search.features.category_counts[feature] >= 0
        if is_categorical:
            has_split = _draw_categorical_split(state, feature)
        else:
            has_split = _draw_numeric_split(state, feature)
        if not has_split:
            constant_mask[feature >> 6] |= 1 << (feature & 63)
            continue
        evaluated_count += 1
        # The engine scores the two sides as if they were two values of a numeric feature.
        histogram.category_count = -1
        histogram.max_close_span = 0
        histogram.prefix_sums = scan.workspace.zeros
        histogram.bin_codes[0] = 0
        histogram.bin_codes[1] = 1
        for slot in range(2 * histogram.channel_count):
            histogram.bins[slot] = state.branch_sums[slot]
        if split_two_bins(search, feature, best_gain):
            best_feature = feature
            best_gain = scan.best.gain
            isolates_missing = scan.best.high_code == NONE
            if is_categorical:
                search.threshold = 0.0
                _store_left_categories(state, feature, isolates_missing)
            else:
                search.threshold = math.inf if isolates_missing else state.threshold
    return best_feature


@inlined
def _store_left_categories(state: RandomSplitState, feature: int, isolates_missing: bool) -> None:
    """Store the left side in the scan: all categories, if the split isolates missing values."""
    best = state.search.scan.best
    if isolates_missing:
        best.category_count = state.search.features.category_counts[feature]
    else:
        best.category_count = state.left_category_count
    for index in range(best.category_count):
        best.categories[index] = index if isolates_missing else state.left_categories[index]


def create_random_split_callback(finder: SplitFinder, data: matai.Dataset) -> Callback:
    """Return the callback with which `finder` draws random splits of `data`."""
    search = finder.search
    state = RandomSplitState(
        search=search,
        feature_view=build_feature_view(data),
        values=np.zeros(len(data) + LANE_COUNT),
        channel_values=np.empty(MAX_VECTOR_CHANNELS * (len(data) + LANE_COUNT)),
        selected_indices=np.empty(len(data) + 1, np.int32),
        branch_sums=np.empty(3 * max(2, len(data.classes)) + LANE_COUNT),
        left_categories=np.empty(search.features.category_counts.max(initial=0) + 1, np.int32),
    )
    if data.is_sparse:
        state.sparse_entries = build_sparse_entries(search, state.feature_view, data)
        state.index_node_entries = index_node_entries.address
        state.draw_sparse_split = draw_sparse_split.address
    return IntegerChooser(select_random_split, state, create_node_evaluator)
