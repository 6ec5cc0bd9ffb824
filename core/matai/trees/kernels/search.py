"""The search for a node's best split over all features."""

import math

from matai.jit import call, call_callback, helper, inlined, kernel, offset_pointer, prefetch
from matai.jit.vectors import LANE_COUNT
from matai.trees.kernels.nodes import count_classes
from matai.trees.kernels.random import compute_uniform, draw_integer
from matai.trees.kernels.ranking import CLOSE_LEVEL_TOLERANCE, MAX_COARSE_CODE
from matai.trees.kernels.search_state import Scan, Search
from matai.trees.kernels.split_score import (
    BOOSTING_Z,
    CUSTOM_GAIN,
    CUSTOM_IMPURITY,
    GINI,
    SQUARED_ERROR,
    compute_split_score,
    sum_weights,
)
from matai.trees.kernels.splitting import OWN_BRANCH, is_heavier, record_cut
from matai.trees.structure import NONE

RELATIVE_TOLERANCE = 1e-11
# The measured break-even points of the prefilter: rows in the node, and column levels per class.
MIN_PREFILTER_ROWS = 4
MIN_LEVELS_PER_CLASS = 20
# Bounding costs time per bucket, and the exact search per row in a bucket, so the squared bucket
# count is proportional to the row count.
SQUARED_BUCKETS_PER_ROW = 12
# If the table exceeds the CPU cache, a small node prefetches all its codes before reading any.
MAX_IN_CACHE_ROWS = 30_000
MAX_PREFETCHED_CODES = 96


@inlined
def load_classes(search: Search) -> None:
    """Assign a channel to each class or, if the objective allows, only to the node's classes."""
    scan = search.scan
    row_channel = search.node.row_channel
    class_channel = search.node.class_channel
    total_sums = search.scan.histogram.total_sums
    if not search.node.has_class_counts:
        count_classes(search)
    search.node.has_class_counts = False
    keeps_absent_classes = scan.config.objective in (CUSTOM_IMPURITY, CUSTOM_GAIN, BOOSTING_Z)
    channel_count = 0
    weight = 0.0
    for class_code in range(search.targets.class_count):
        weight += total_sums[class_code]
        class_channel[class_code] = channel_count
        total_sums[channel_count] = total_sums[class_code]
        channel_count += keeps_absent_classes or total_sums[class_code] > 0
    if channel_count < search.targets.class_count:
        for index in range(search.node.row_count):
            row_channel[index] = class_channel[row_channel[index]]
    scan.histogram.channel_count = channel_count
    search.node.weight = weight
    scan.config.tolerance = search.selection.tolerance or weight * RELATIVE_TOLERANCE


@inlined
def _load_responses(search: Search) -> None:
    """Center each response on the node's mean, so that a large offset loses no precision."""
    scan = search.scan
    rows = search.node.rows
    weights = search.node.weights
    weighted_responses = search.node.weighted_responses
    channel_count = search.targets.response_width
    sum_of_squares = 0.0
    for weight_channel in range(0, channel_count, 2):
        responses = offset_pointer(search.targets.responses, weight_channel)
        origin = responses[rows[0] * channel_count + 1]
        weight = 0.0
        deviation_sum = 0.0
        residual_sum = 0.0
        min_deviation = 0.0
        max_deviation = 0.0
        for index in range(search.node.row_count):
            weighted_value = weights[index] * responses[rows[index] * channel_count]
            weighted_responses[index * channel_count + weight_channel] = weighted_value
            weight += weighted_value
            deviation_sum += weighted_value * (responses[rows[index] * channel_count + 1] - origin)
        mean_offset = deviation_sum / weight if weight > 0 else 0.0
        for index in range(search.node.row_count):
            deviation = responses[rows[index] * channel_count + 1] - origin - mean_offset
            weighted_value = weighted_responses[index * channel_count + weight_channel] * deviation
            weighted_responses[index * channel_count + weight_channel + 1] = weighted_value
            residual_sum += weighted_value
            sum_of_squares += weighted_value * deviation
            min_deviation = deviation if deviation < min_deviation else min_deviation
            max_deviation = deviation if deviation > max_deviation else max_deviation
        if search.uses_prefilter:
            search.prefilter.min_response = min_deviation
            search.prefilter.max_response = max_deviation
        scan.histogram.total_sums[weight_channel] = weight
        scan.histogram.total_sums[weight_channel + 1] = residual_sum
    scan.histogram.channel_count = channel_count
    search.node.weight = scan.histogram.total_sums[0]
    scan.config.tolerance = sum_of_squares * RELATIVE_TOLERANCE


@inlined
def compute_midpoint(low: float, high: float) -> float:
    """Return a split threshold that is at least `low` and less than `high`.

    It is their midpoint, or `low` if the midpoint is out of that range because the values are
    adjacent floats or infinite.
    """
    midpoint = low / 2 + high / 2
    return midpoint if low <= midpoint < high else low


@inlined
def _build_window_histogram(search: Search, feature: int, uses_window: bool) -> bool:
    histogram = search.scan.histogram
    ranks = search.features.ranks[feature]
    constant_mask = search.node.constant_mask
    bit = 1 << (feature & 63)
    if constant_mask[feature >> 6] & bit:
        return False
    window_low = 0
    window_high = MAX_COARSE_CODE
    histogram.prefix_sums = search.scan.workspace.zeros
    if uses_window:
        window_low = search.prefilter.window_low[feature]
        window_high = search.prefilter.window_high[feature]
        histogram.prefix_sums = offset_pointer(
            search.prefilter.prefix_sums, feature * histogram.channel_count
        )
    bin_count = call(search.build_histogram, search, feature, window_low, window_high)
    if bin_count <= 1 and search.scan.config.objective != BOOSTING_Z:
        constant_mask[feature >> 6] |= 0 if uses_window else bit
        return False
    histogram.category_count = search.features.category_counts[feature]
    histogram.levels = ranks.levels
    min_difference = search.features.min_differences[feature]
    histogram.min_difference = min_difference
    histogram.max_close_span = (
        0
        if min_difference == 0
        else ranks.max_close_span
        if 2 * min_difference <= CLOSE_LEVEL_TOLERANCE
        else ranks.size
    )
    return True


@inlined
def count_attribute(search: Search, feature: int) -> bool:
    """Build the histogram of `feature` over the node's rows, and return whether the feature varies.

    The histogram is stored in `search.scan.histogram`. If the result is True, call
    `split_attribute` to find the feature's best split.
    """
    return _build_window_histogram(search, feature, False)


@inlined
def split_attribute(search: Search, feature: int, gain_to_beat: float) -> bool:
    """Find the best split on `feature`, and return whether its gain exceeds `gain_to_beat`.

    Call `count_attribute` for the same feature first. If the result is True, `search.feature` and
    `search.gain` are updated, and `search.scan.best` describes the split.
    """
    scan = search.scan
    scan.best.gain = gain_to_beat
    if not call(search.split_histogram, scan):
        return False
    search.feature = feature
    search.gain = scan.best.gain
    prefetch(scan.histogram.levels, scan.best.low_code)
    prefetch(scan.histogram.levels, scan.best.high_code)
    return True


@inlined
def _compute_two_bin_gain(scan: Scan, objective: int, channel_count: int) -> tuple[float, bool]:
    """Return the gain of separating two bins, or -inf if invalid, and if the first is heavier."""
    histogram = scan.histogram
    left_sums = histogram.bins
    right_sums = offset_pointer(left_sums, channel_count)
    left_weight = sum_weights(objective, channel_count, left_sums)
    right_weight = sum_weights(objective, channel_count, right_sums)
    if histogram.total_score != histogram.total_score:
        weight = sum_weights(objective, channel_count, histogram.total_sums)
        histogram.total_score = compute_split_score(
            scan, objective, channel_count, histogram.total_sums, weight
        )
    score = compute_split_score(scan, objective, channel_count, left_sums, left_weight)
    score += compute_split_score(scan, objective, channel_count, right_sums, right_weight)
    min_weight = scan.config.min_side_weight
    is_valid = (left_weight >= min_weight) & (right_weight >= min_weight)
    gain = score - histogram.total_score if is_valid else -math.inf
    return gain, is_heavier(left_weight, right_weight)


@inlined
def split_two_bins(search: Search, feature: int, gain_to_beat: float) -> bool:
    """Do the same as `split_attribute`, but faster if the histogram has only two numeric bins.

    `search.scan.best` is not given a `cut_count` or `split_information`.
    """
    scan = search.scan
    histogram = scan.histogram
    objective = scan.config.objective
    if (
        histogram.has_missing
        or histogram.bin_count != 2
        or histogram.category_count >= 0
        or histogram.max_close_span
        or scan.config.missing_mode == OWN_BRANCH
        or objective not in (GINI, SQUARED_ERROR)
    ):
        return split_attribute(search, feature, gain_to_beat)
    if objective == GINI and histogram.channel_count == 2:
        gain, left_is_heavier = _compute_two_bin_gain(scan, GINI, 2)
    elif objective == GINI:
        gain, left_is_heavier = _compute_two_bin_gain(scan, GINI, histogram.channel_count)
    else:
        gain, left_is_heavier = _compute_two_bin_gain(scan, SQUARED_ERROR, histogram.channel_count)
    if not gain > gain_to_beat + scan.config.tolerance:
        return False
    search.feature = feature
    search.gain = gain
    scan.best.gain = gain
    record_cut(scan, 0, left_is_heavier, False, False)
    return True


@helper
def _evaluate_feature(search: Search, feature: int, uses_window: bool) -> bool:
    return _build_window_histogram(search, feature, uses_window) and split_attribute(
        search, feature, search.scan.best.gain
    )


@inlined
def draw_feature(search: Search, draw_index: int) -> int:
    """Return a random feature index, sampled without replacement at the current node of `search`.

    `draw_index` is the number of features already drawn at this node.
    """
    order = search.selection.order
    swap_index = draw_index + draw_integer(
        search.selection.random_state, search.features.count - draw_index
    )
    order[draw_index], order[swap_index] = order[swap_index], order[draw_index]
    feature: int = order[draw_index]
    return feature


@inlined
def skip_constant_features(search: Search, draw_index: int) -> int:
    """Repeat `draw_feature` from `draw_index` while it draws features in the constant mask.

    Returns the index of the last draw, whose feature is `search.selection.order[index]`, or the
    feature count if all were constant. In a small node of sparse data, most draws are skipped.
    """
    order = search.selection.order
    constant_mask = search.node.constant_mask
    feature_count = search.features.count
    # With the generator's state in a register, consecutive draws overlap in the CPU.
    counter = search.selection.random_state[0]
    while draw_index < feature_count:
        counter += 1
        swap_index = draw_index + int(compute_uniform(counter) * (feature_count - draw_index))
        feature = order[swap_index]
        order[swap_index] = order[draw_index]
        order[draw_index] = feature
        if not constant_mask[feature >> 6] >> (feature & 63) & 1:
            break
        draw_index += 1
    search.selection.random_state[0] = counter
    return draw_index


@inlined
def _run_prefilter(search: Search) -> bool:
    """Compute upper bounds on the sampled features' gains, if that is likely to save time.

    Returns whether the resulting lower bound exceeds the gain that a split must reach.
    """
    prefilter = search.prefilter
    row_count = search.node.row_count
    shift = 0
    response_range = prefilter.max_response - prefilter.min_response
    if row_count < MIN_PREFILTER_ROWS or not (
        1e-30 < search.node.weight < 1e30 and 1e-60 < response_range < 1e60
    ):
        return False
    while (
        shift < 5 and (MAX_COARSE_CODE >> (shift + 1)) ** 2 >= SQUARED_BUCKETS_PER_ROW * row_count
    ):
        shift += 1
    channel_count = search.scan.histogram.channel_count
    if (channel_count - 1) * (MAX_COARSE_CODE >> shift) > 2 * row_count:
        return False
    prefilter.lower_bound = -math.inf
    lane_count = 0
    for draw_index in range(search.selection.max_features):
        feature = search.selection.order[draw_index]
        ranks = search.features.ranks[feature]
        prefilter.upper_bounds[feature] = math.inf
        prefilter.feature_indices[lane_count] = feature
        lane_count += (
            (search.features.category_counts[feature] < 0)
            & (ranks.size > MIN_LEVELS_PER_CLASS * (channel_count - 2))
            & ((ranks.mode_code < 0) | (4 * ranks.rare_count > row_count))
            & ~(search.node.constant_mask[feature >> 6] >> (feature & 63))
        )
        if lane_count == LANE_COUNT or (
            draw_index == search.selection.max_features - 1 and lane_count > channel_count
        ):
            call(prefilter.compute_gain_bounds, search, lane_count, shift)
            lane_count = 0
    return prefilter.lower_bound > search.scan.best.gain


@inlined
def _evaluate_prefiltered_features(search: Search) -> None:
    scan = search.scan
    prefilter = search.prefilter
    initial_gain = search.scan.best.gain
    scan.best.gain = prefilter.lower_bound
    for draw_index in range(search.selection.max_features):
        feature = search.selection.order[draw_index]
        upper_bound = prefilter.upper_bounds[feature]
        if upper_bound > scan.best.gain and not search.cancel_flag[0]:
            is_dense = search.features.ranks[feature].mode_code < 0
            _evaluate_feature(search, feature, is_dense and upper_bound < math.inf)
    if search.feature == NONE:
        scan.best.gain = initial_gain


@inlined
def start_feature_selection(search: Search) -> None:
    """Set the gain that a split must exceed, and draw the first `max_features` features."""
    scan = search.scan
    if search.selection.allows_any_gain:
        scan.best.gain = -math.inf
    elif search.selection.min_gain < 0:
        scan.best.gain = 0.0
    else:
        scan.best.gain = (
            search.selection.min_gain * search.node.weight - 2 * scan.config.tolerance - 1e-300
        )
    if search.selection.max_features < search.features.count:
        for draw_index in range(search.selection.max_features):
            draw_feature(search, draw_index)


@inlined
def _select_feature_by_gain(search: Search) -> None:
    start_feature_selection(search)
    if search.features.is_sparse:
        if search.selection.max_features < search.features.count:
            for draw_index in range(search.selection.max_features):
                ranks = search.features.ranks[search.selection.order[draw_index]]
                for index in range(0, ranks.rare_count if ranks.rare_count < 64 else 64, 16):
                    prefetch(ranks.rare_rows, index)
                    prefetch(ranks.rare_codes, index)
    elif (
        search.features.table_row_count > MAX_IN_CACHE_ROWS
        and search.node.row_count * search.selection.max_features <= MAX_PREFETCHED_CODES
    ):
        for draw_index in range(search.selection.max_features):
            codes = search.features.ranks[search.selection.order[draw_index]].codes
            for index in range(search.node.row_count):
                prefetch(codes, search.node.rows[index])
    if search.uses_prefilter and _run_prefilter(search):
        _evaluate_prefiltered_features(search)
        if search.feature != NONE:
            return
    for draw_index in range(search.features.count):
        if search.cancel_flag[0] or (
            draw_index >= search.selection.max_features and search.feature != NONE
        ):
            break
        if draw_index >= search.selection.max_features:
            draw_feature(search, draw_index)
        _evaluate_feature(search, search.selection.order[draw_index], False)


@inlined
def reset_search(search: Search) -> None:
    """Discard the previous node's split, and the values cached for it."""
    search.workspace.index_map_offset += search.features.table_row_count
    search.workspace.has_index_map = False
    search.scan.histogram.total_score = math.nan
    search.feature = NONE
    search.threshold = math.nan


@inlined
def set_threshold(search: Search) -> None:
    """Set `search.threshold` for the split on `search.feature`, unless a chooser has set it."""
    scan = search.scan
    if search.features.category_counts[search.feature] >= 0:
        search.threshold = 0.0
    elif search.threshold != search.threshold:
        levels = search.features.ranks[search.feature].levels
        upper_level = levels[scan.best.high_code] if scan.best.high_code != NONE else math.inf
        search.threshold = compute_midpoint(levels[scan.best.low_code], upper_level)


@kernel
def find_split(search: Search) -> int:
    """Find the best split of the rows in `search.node`, and return whether there is a valid one.

    If so, `search.feature`, `search.threshold`, `search.gain` and `search.scan.best` describe it.
    """
    reset_search(search)
    if search.targets.response_width:
        _load_responses(search)
    else:
        load_classes(search)
    if search.selection.chooser:
        selected_feature = call_callback(search.selection.chooser, search.selection.chooser_state)
        # The scan describes the last feature that improved its gain, which may be another one.
        if selected_feature != search.feature:
            search.feature = NONE
            search.scan.best.gain = -math.inf
            search.threshold = math.nan
            if 0 <= selected_feature < search.features.count:
                _evaluate_feature(search, selected_feature, False)
    else:
        _select_feature_by_gain(search)
    if search.feature == NONE:
        return False
    set_threshold(search)
    return True
