"""Upper bounds on the gains of numeric features, from coarse histograms of eight at a time.

A bucket holds a range of a feature's values. The gain of a cut between buckets is known exactly. As
a cut moves through a bucket, the weight of one class on its left, and the total weight on its left,
stay within a parallelogram:

    class weight ^     c ---- end        c: the rows of the class come first
                 |    /      /           d: they come last
                 | start -- d
                 +-------------> total weight

A gain is a sum of convex terms, one per class, so each term has its maximum at a vertex (Alsabti,
Ranka and Singh, 1998). A regression target is treated as a mixture of the node's minimum and
maximum.

The bounds only exclude cuts. The remaining cuts are searched exactly, so the tree is unchanged.
"""

import math

from matai.base.arrays import Floats
from matai.jit import inlined, kernel, offset_pointer, prefetch
from matai.jit.vectors import (
    LANE_COUNT,
    Vector,
    broadcast8,
    extract_lane,
    load_vector8,
    reduce_max,
    select_if_less,
    store_vector,
    vector_max,
)
from matai.trees.kernels.ranking import MAX_COARSE_CODE, MAX_LOSSLESS_LEVELS, MISSING_COARSE_CODE
from matai.trees.kernels.search_state import Search
from matai.trees.kernels.split_score import (
    BOOSTING_Z,
    ENTROPY,
    GINI,
    SQUARED_ERROR,
    estimate_score_term,
    get_approximation_error,
)
from matai.trees.kernels.splitting import BEST_SIDE, OWN_BRANCH

PREFETCH_DISTANCE = 16
# The number of elements of `edge_gains` or `bucket_upper_bounds` per missing-value side.
SIDE_STRIDE = (MISSING_COARSE_CODE + 1) * LANE_COUNT
# The ridge keeps terms finite when a side is empty. The tolerance covers the ridge and rounding.
RIDGE = 1e-12
BOUND_TOLERANCE = 1e-9


@inlined
def _compute_gain_term(
    objective: int, channel_left: Vector, left: Vector, channel_total: Vector, weight: Vector
) -> Vector:
    ridge = weight * RIDGE + 1e-100 if objective == GINI else broadcast8(0.0)
    return estimate_score_term(
        objective, channel_left, left + ridge, channel_total - channel_left, weight - left + ridge
    )


@inlined
def _fill_coarse_histograms(search: Search, shift: int, by_class: bool, lane_count: int) -> None:
    prefilter = search.prefilter
    rows = search.node.rows
    row_count = search.node.row_count
    coarse_codes = search.features.coarse_codes
    stride = search.features.coarse_stride
    step = search.scan.histogram.channel_count * LANE_COUNT
    feature_indices = prefilter.feature_indices
    bucket_sums = prefilter.bucket_sums
    rounding = (1 << shift) - 1
    row_channel = search.node.row_channel
    weights = search.node.weights
    weighted_responses = search.node.weighted_responses
    feature0 = feature_indices[0]
    feature1 = feature_indices[1]
    feature2 = feature_indices[2]
    feature3 = feature_indices[3]
    feature4 = feature_indices[4]
    feature5 = feature_indices[5]
    feature6 = feature_indices[6]
    feature7 = feature_indices[7]
    for index in range(row_count):
        if index + PREFETCH_DISTANCE < row_count:
            prefetch(coarse_codes, rows[index + PREFETCH_DISTANCE] * stride + feature0)
        codes = offset_pointer(coarse_codes, rows[index] * stride)
        sums = offset_pointer(bucket_sums, row_channel[index] * LANE_COUNT if by_class else 0)
        value = weights[index] if by_class else weighted_responses[2 * index]
        response = 0.0 if by_class else weighted_responses[2 * index + 1]
        _add_to_bucket(
            sums, 0, ((codes[feature0] + rounding) >> shift) * step, value, response, by_class
        )
        _add_to_bucket(
            sums, 1, ((codes[feature1] + rounding) >> shift) * step, value, response, by_class
        )
        _add_to_bucket(
            sums, 2, ((codes[feature2] + rounding) >> shift) * step, value, response, by_class
        )
        if lane_count > 3:
            _add_to_bucket(
                sums, 3, ((codes[feature3] + rounding) >> shift) * step, value, response, by_class
            )
            _add_to_bucket(
                sums, 4, ((codes[feature4] + rounding) >> shift) * step, value, response, by_class
            )
        if lane_count > 5:
            _add_to_bucket(
                sums, 5, ((codes[feature5] + rounding) >> shift) * step, value, response, by_class
            )
            _add_to_bucket(
                sums, 6, ((codes[feature6] + rounding) >> shift) * step, value, response, by_class
            )
            _add_to_bucket(
                sums, 7, ((codes[feature7] + rounding) >> shift) * step, value, response, by_class
            )


@inlined
def _add_to_bucket(
    sums: Floats, lane: int, slot: int, value: float, response: float, by_class: bool
) -> None:
    sums[slot + lane] += value
    if not by_class:
        sums[slot + lane + LANE_COUNT] += response


@inlined
def _compute_cumulative_sums(search: Search, bucket_count: int, missing_bucket: int) -> None:
    """Move `bucket_sums` into `cumulative_sums` as prefix sums, with the missing bucket last."""
    prefilter = search.prefilter
    channel_count = search.scan.histogram.channel_count
    bucket_sums = prefilter.bucket_sums
    cumulative_sums = prefilter.cumulative_sums
    cumulative_weights = prefilter.cumulative_weights
    for channel in range(channel_count):
        running_sum = broadcast8(0.0)
        is_weight_channel = channel == 0 or search.targets.response_width == 0
        for bucket in range(bucket_count + 1):
            slot = (
                (bucket if bucket < bucket_count else missing_bucket) * channel_count + channel
            ) * LANE_COUNT
            running_sum += load_vector8(bucket_sums, slot)
            store_vector(bucket_sums, slot, broadcast8(0.0))
            store_vector(
                cumulative_sums, (bucket * channel_count + channel) * LANE_COUNT, running_sum
            )
            if is_weight_channel:
                previous_weight = (
                    load_vector8(cumulative_weights, bucket * LANE_COUNT)
                    if channel
                    else broadcast8(0.0)
                )
                store_vector(cumulative_weights, bucket * LANE_COUNT, previous_weight + running_sum)


@inlined
def _compute_bucket_bounds(search: Search, objective: int, bucket_count: int, side: int) -> None:
    """Compute the gain at the end of each bucket, and an upper bound on the gain inside it.

    The results go to `edge_gains` and `bucket_upper_bounds`. If `side` is 1, missing rows go left,
    and the results are offset by `SIDE_STRIDE`.
    """
    prefilter = search.prefilter
    channel_count = search.scan.histogram.channel_count
    missing_mode = search.scan.config.missing_mode
    cumulative_sums = prefilter.cumulative_sums
    cumulative_weights = prefilter.cumulative_weights
    zeros = broadcast8(0.0)
    edge_gains = offset_pointer(prefilter.edge_gains, side * SIDE_STRIDE)
    upper_bounds = offset_pointer(prefilter.bucket_upper_bounds, side * SIDE_STRIDE)
    non_missing_weight = load_vector8(cumulative_weights, (bucket_count - 1) * LANE_COUNT)
    total_weight = load_vector8(cumulative_weights, bucket_count * LANE_COUNT)
    weight = total_weight if missing_mode >= BEST_SIDE else non_missing_weight
    missing_left_weight = (total_weight - non_missing_weight) * float(side)
    min_response = prefilter.min_response
    max_response = prefilter.max_response
    # With two channels, one term determines the gain.
    first_channel = int(channel_count == 2 and objective != ENTROPY)
    scale = 2.0 if first_channel and search.scan.config.objective == GINI else 1.0
    inverse_range = 1 / (max_response - min_response)
    for channel in range(first_channel, channel_count):
        channel_total = load_vector8(
            cumulative_sums, ((bucket_count - 1) * channel_count + channel) * LANE_COUNT
        )
        channel_total_with_missing = load_vector8(
            cumulative_sums, (bucket_count * channel_count + channel) * LANE_COUNT
        )
        channel_missing_left = (channel_total_with_missing - channel_total) * float(side)
        channel_total = channel_total_with_missing if missing_mode >= BEST_SIDE else channel_total
        channel_left = load_vector8(cumulative_sums, channel * LANE_COUNT) + channel_missing_left
        left = load_vector8(cumulative_weights, 0) + missing_left_weight
        offset = zeros
        if objective != BOOSTING_Z:
            offset -= _compute_gain_term(objective, zeros, zeros, channel_total, weight)
            if missing_mode == OWN_BRANCH:
                offset += _compute_gain_term(
                    objective, channel_total, weight, channel_total_with_missing, total_weight
                )
                offset -= _compute_gain_term(
                    objective, zeros, zeros, channel_total_with_missing, total_weight
                )
        edge_term = broadcast8(-math.inf)
        for bucket in range(bucket_count):
            next_channel_left = (
                load_vector8(cumulative_sums, (bucket * channel_count + channel) * LANE_COUNT)
                + channel_missing_left
            )
            next_left = load_vector8(cumulative_weights, bucket * LANE_COUNT) + missing_left_weight
            high_response_weight = (
                next_channel_left - channel_left - (next_left - left) * min_response
            ) * inverse_range
            class_first_term = _compute_gain_term(
                objective,
                channel_left + high_response_weight * max_response,
                left + high_response_weight,
                channel_total,
                weight,
            )
            class_last_term = _compute_gain_term(
                objective,
                next_channel_left - high_response_weight * max_response,
                next_left - high_response_weight,
                channel_total,
                weight,
            )
            next_edge_term = _compute_gain_term(
                objective, next_channel_left, next_left, channel_total, weight
            )
            upper_bound = (
                vector_max(
                    vector_max(class_first_term, class_last_term),
                    vector_max(edge_term, next_edge_term),
                )
                + offset
            ) * scale
            gain = (next_edge_term + offset) * scale
            if channel > first_channel:
                upper_bound += load_vector8(upper_bounds, bucket * LANE_COUNT)
                gain += load_vector8(edge_gains, bucket * LANE_COUNT)
            store_vector(upper_bounds, bucket * LANE_COUNT, upper_bound)
            store_vector(edge_gains, bucket * LANE_COUNT, gain)
            channel_left = next_channel_left
            left = next_left
            edge_term = next_edge_term


@inlined
def _update_lower_bound(search: Search, bucket_count: int, tolerance: float, side: int) -> None:
    """Raise `lower_bound` to the best gain between buckets, which the exact search should reach."""
    prefilter = search.prefilter
    config = search.scan.config
    non_missing_weight = load_vector8(prefilter.cumulative_weights, (bucket_count - 1) * LANE_COUNT)
    total_weight = load_vector8(prefilter.cumulative_weights, bucket_count * LANE_COUNT)
    weight = total_weight if config.missing_mode >= BEST_SIDE else non_missing_weight
    max_gain = broadcast8(prefilter.lower_bound + tolerance)
    min_weight = config.min_side_weight if config.min_side_weight > 0 else 1e-300
    for bucket in range(bucket_count - 1):
        left = load_vector8(prefilter.cumulative_weights, bucket * LANE_COUNT) + (
            total_weight - non_missing_weight
        ) * float(side)
        lighter_weight = select_if_less(left, weight - left, left, weight - left)
        edge_gain = load_vector8(prefilter.edge_gains, side * SIDE_STRIDE + bucket * LANE_COUNT)
        max_gain = vector_max(
            max_gain, select_if_less(lighter_weight, min_weight, -math.inf, edge_gain)
        )
    prefilter.lower_bound = reduce_max(max_gain) - tolerance


@inlined
def _merge_side_maxima(values: Floats, bucket_count: int) -> None:
    for index in range(0, bucket_count * LANE_COUNT, LANE_COUNT):
        store_vector(
            values,
            index,
            vector_max(load_vector8(values, index), load_vector8(values, SIDE_STRIDE + index)),
        )


@inlined
def _store_candidate_windows(
    search: Search, lane_count: int, bucket_count: int, shift: int, tolerance: float
) -> None:
    """Store each feature's upper bound, and the window of codes that can reach `lower_bound`."""
    prefilter = search.prefilter
    channel_count = search.scan.histogram.channel_count
    level_counts = load_vector8(prefilter.level_counts, 0)
    min_gain = prefilter.lower_bound - tolerance
    first_bucket = broadcast8(bucket_count)
    last_bucket = broadcast8(0.0)
    max_bound = broadcast8(-math.inf)
    edge_gain = broadcast8(-math.inf)
    for bucket in range(bucket_count):
        previous_edge_gain = edge_gain
        edge_gain = load_vector8(prefilter.edge_gains, bucket * LANE_COUNT)
        interior_bound = load_vector8(prefilter.bucket_upper_bounds, bucket * LANE_COUNT)
        upper_bound = select_if_less(
            level_counts,
            (MAX_LOSSLESS_LEVELS >> shift) + 3,
            vector_max(previous_edge_gain, edge_gain),
            interior_bound,
        )
        max_bound = vector_max(max_bound, upper_bound)
        first_bucket = select_if_less(
            upper_bound,
            min_gain,
            first_bucket,
            select_if_less(first_bucket, bucket, first_bucket, bucket),
        )
        last_bucket = select_if_less(upper_bound, min_gain, last_bucket, bucket)
    for lane in range(lane_count):
        feature = prefilter.feature_indices[lane]
        start = int(extract_lane(first_bucket, lane))
        prefilter.upper_bounds[feature] = extract_lane(max_bound, lane) + tolerance
        prefilter.window_low[feature] = ((start - 1) << shift) + 1
        prefilter.window_high[feature] = int(extract_lane(last_bucket, lane)) << shift
        if start < bucket_count:
            for channel in range(channel_count):
                prefix_sum = (
                    prefilter.cumulative_sums[
                        ((start - 1) * channel_count + channel) * LANE_COUNT + lane
                    ]
                    if start
                    else 0.0
                )
                prefilter.prefix_sums[feature * channel_count + channel] = prefix_sum


@kernel
def compute_gain_bounds(search: Search, lane_count: int, shift: int) -> int:
    """Bound the gains of the first `lane_count` features in `search.prefilter.feature_indices`.

    Each bucket covers 2 ** `shift` coarse codes. Returns 0, because `call` requires an int result.
    """
    prefilter = search.prefilter
    objective = search.scan.config.objective
    for lane in range(LANE_COUNT):
        # Unused lanes repeat the first feature.
        feature = prefilter.feature_indices[lane if lane < lane_count else 0]
        prefilter.feature_indices[lane] = feature
        prefilter.level_counts[lane] = search.features.ranks[feature].size
    if objective == SQUARED_ERROR:
        _fill_coarse_histograms(search, shift, False, lane_count)
    else:
        _fill_coarse_histograms(search, shift, True, lane_count)
    bucket_count = (MAX_COARSE_CODE >> shift) + 1
    _compute_cumulative_sums(
        search, bucket_count, (MISSING_COARSE_CODE + (1 << shift) - 1) >> shift
    )
    response_range = prefilter.max_response - prefilter.min_response
    tolerance = (
        BOUND_TOLERANCE * search.node.weight * response_range * response_range
        + 4 * get_approximation_error(objective, search.node.weight)
    )
    missing_weight = load_vector8(
        prefilter.cumulative_weights, bucket_count * LANE_COUNT
    ) - load_vector8(prefilter.cumulative_weights, (bucket_count - 1) * LANE_COUNT)
    has_two_sides = search.scan.config.missing_mode >= BEST_SIDE and reduce_max(missing_weight) > 0
    for side in range(1 + has_two_sides):
        if objective == ENTROPY:
            _compute_bucket_bounds(search, ENTROPY, bucket_count, side)
        elif objective == BOOSTING_Z:
            _compute_bucket_bounds(search, BOOSTING_Z, bucket_count, side)
        else:
            _compute_bucket_bounds(search, GINI, bucket_count, side)
        _update_lower_bound(search, bucket_count, tolerance, side)
    if has_two_sides:
        _merge_side_maxima(prefilter.edge_gains, bucket_count)
        _merge_side_maxima(prefilter.bucket_upper_bounds, bucket_count)
    _store_candidate_windows(search, lane_count, bucket_count, shift, tolerance)
    return 0
