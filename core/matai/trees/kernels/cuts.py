"""The scan over a histogram's cuts, shared by all objectives.

Cuts are processed in groups of `WORD_BITS`, tracked by a bit mask. An approximate score, computed
for eight cuts at once, clears the bits of those that cannot be the best. The remaining cuts are
scored exactly, in order.
"""

import math

from matai.base.arrays import Floats
from matai.jit import (
    allocate_stack_floats,
    count_trailing_zeros,
    inlined,
    kernel,
    offset_pointer,
    popcount,
)
from matai.jit.vectors import (
    LANE_COUNT,
    broadcast8,
    load_vector8,
    mask_less_than,
    reduce_max,
    select_by_mask,
    select_if_less,
    store_vector,
    vector_max,
)
from matai.trees.kernels.search_state import Scan
from matai.trees.kernels.split_score import (
    BOOSTING_Z,
    CUSTOM_GAIN,
    ENTROPY,
    GINI,
    NEWTON,
    SQUARED_ERROR,
    compute_custom_gain,
    compute_split_score,
    estimate_score_term,
    get_approximation_error,
    sum_weights,
)

WORD_BITS = 64
MIN_CUTS_TO_APPROXIMATE = 5
# Rounding can leave this fraction of the weight on an empty side, where approximate scores fail.
ROUNDING_TOLERANCE = 1e-9
# Cuts within this many tolerances of the best are kept, so that ties break as in a full scan.
TIE_MARGIN = 16


@inlined
def _compute_left_sums(
    scan: Scan,
    channel_count: int,
    sums: Floats,
    bins: Floats,
    start: int,
    cut_count: int,
    cumulative: bool,
) -> None:
    """Fill `cut_left_sums`, two channels at a time because each sum is a dependency chain."""
    cut_left_sums = scan.workspace.cut_left_sums
    initial_sums = scan.workspace.initial_left_sums
    for first in range(0, channel_count, 2):
        second = first + (first + 1 < channel_count)
        first_sum = sums[first]
        second_sum = sums[second]
        for index in range(cut_count):
            bin_sums = offset_pointer(bins, (start + index) * channel_count)
            first_sum = first_sum + bin_sums[first]
            second_sum = second_sum + bin_sums[second]
            cut_left_sums[first * WORD_BITS + index] = (
                first_sum if cumulative else initial_sums[first] + bin_sums[first]
            )
            cut_left_sums[second * WORD_BITS + index] = (
                second_sum if cumulative else initial_sums[second] + bin_sums[second]
            )
        sums[first] = first_sum
        sums[second] = second_sum


@inlined
def is_within_tolerance(low: float, high: float, tolerance: float) -> bool:
    """Return whether the values `low` and `high` are too close to put a threshold between them.

    They are if both their absolute and their relative difference are at most `tolerance`.
    """
    return not low + tolerance < high and high - low <= tolerance * abs(high)


@inlined
def _mask_close_cuts(scan: Scan, start: int, cut_count: int) -> int:
    """Return a bit mask of the cuts from `start` whose levels are too close to separate."""
    bin_codes = offset_pointer(scan.histogram.bin_codes, start)
    levels = scan.histogram.levels
    max_close_span = scan.histogram.max_close_span
    candidate_mask = 0
    close_mask = 0
    # The last cut may leave only missing rows on the right.
    for index in range(
        cut_count if start + cut_count < scan.histogram.bin_count else cut_count - 1
    ):
        candidate_mask |= int(bin_codes[index + 1] - bin_codes[index] <= max_close_span) << index
    while candidate_mask:
        index = count_trailing_zeros(candidate_mask)
        candidate_mask = candidate_mask & (candidate_mask - 1)
        low = levels[bin_codes[index]]
        high = levels[bin_codes[index + 1]]
        close_mask |= int(is_within_tolerance(low, high, scan.histogram.min_difference)) << index
    return close_mask


@inlined
def _prefilter_cuts(
    scan: Scan,
    objective: int,
    channel_count: int,
    cut_count: int,
    cut_mask: int,
    weight: float,
    min_score: float,
) -> int:
    """Return the bits of `cut_mask` whose cuts may reach `min_score` and be the best.

    Valid cuts that are rejected here are added to `scan.best.cut_count`.
    """
    cut_left_sums = scan.workspace.cut_left_sums
    parent_sums = scan.workspace.parent_sums
    scores = scan.workspace.approximate_scores
    invalid_mask = 0
    unbalanced_mask = 0
    for index in range(0, cut_count, LANE_COUNT):
        left = load_vector8(cut_left_sums, index)
        if objective < SQUARED_ERROR:
            for channel in range(1, channel_count):
                left += load_vector8(cut_left_sums, channel * WORD_BITS + index)
        right = broadcast8(weight) - left
        lighter_weight = select_if_less(left, right, left, right)
        invalid_mask |= mask_less_than(lighter_weight, scan.config.min_side_weight) << index
        unbalanced_mask |= mask_less_than(lighter_weight, ROUNDING_TOLERANCE * weight) << index
        if objective == NEWTON:
            left = load_vector8(cut_left_sums, WORD_BITS + index) + scan.config.l2_penalty
            right = broadcast8(parent_sums[1] + 2 * scan.config.l2_penalty) - left
        first_channel = 0 if objective <= ENTROPY else 2 if objective == NEWTON else 1
        score = broadcast8(0.0)
        for channel in range(
            first_channel, channel_count if objective <= ENTROPY else first_channel + 1
        ):
            channel_left = load_vector8(cut_left_sums, channel * WORD_BITS + index)
            score += estimate_score_term(
                objective,
                channel_left,
                left,
                broadcast8(parent_sums[channel]) - channel_left,
                right,
            )
        store_vector(scores, index, score)
    valid_mask = cut_mask & ~invalid_mask
    lane_maxima = broadcast8(-math.inf)
    rejected_mask = 0
    for index in range(0, cut_count, LANE_COUNT):
        lane_maxima = vector_max(
            lane_maxima,
            select_by_mask(
                load_vector8(scores, index), (valid_mask & ~unbalanced_mask) >> index, -math.inf
            ),
        )
    max_score = reduce_max(lane_maxima)
    error = (
        get_approximation_error(objective, weight)
        + scan.config.tolerance
        + ROUNDING_TOLERANCE * abs(max_score)
    )
    tie_threshold = max_score - error - TIE_MARGIN * scan.config.tolerance
    for index in range(0, cut_count, LANE_COUNT):
        cutoff = (tie_threshold if tie_threshold > min_score else min_score) - error
        rejected_mask |= mask_less_than(load_vector8(scores, index), cutoff) << index
    scan.best.cut_count += popcount(valid_mask & rejected_mask & ~unbalanced_mask)
    return valid_mask & (~rejected_mask | unbalanced_mask)


@inlined
def _find_best_cut(
    scan: Scan,
    objective: int,
    channel_count: int,
    sums: Floats,
    left: Floats,
    right: Floats,
    bins: Floats,
    cut_limit: int,
    cumulative: bool,
    base_score: float,
    approximate: bool,
) -> bool:
    parent_sums = scan.workspace.parent_sums
    min_weight = scan.config.min_side_weight
    tolerance = scan.config.tolerance
    weight = sum_weights(objective, channel_count, parent_sums)
    score_to_beat = scan.best.gain + base_score + tolerance
    best_cut = -1
    scan.best.cut_count = 0
    for channel in range(channel_count):
        sums[channel] = scan.workspace.initial_left_sums[channel]
    for start in range(0, cut_limit, WORD_BITS):
        cut_count = WORD_BITS if start + WORD_BITS < cut_limit else cut_limit - start
        cut_mask = ~(-2 << (cut_count - 1)) & ~(
            _mask_close_cuts(scan, start, cut_count) if scan.histogram.max_close_span else 0
        )
        _compute_left_sums(scan, channel_count, sums, bins, start, cut_count, cumulative)
        if approximate and cut_count >= MIN_CUTS_TO_APPROXIMATE:
            cut_mask = _prefilter_cuts(
                scan, objective, channel_count, cut_count, cut_mask, weight, score_to_beat
            )
        while cut_mask:
            index = count_trailing_zeros(cut_mask)
            cut_mask = cut_mask & (cut_mask - 1)
            for channel in range(channel_count):
                left[channel] = scan.workspace.cut_left_sums[channel * WORD_BITS + index]
                right[channel] = parent_sums[channel] - left[channel]
            left_weight = sum_weights(objective, channel_count, left)
            is_valid = (left_weight >= min_weight) & (weight - left_weight >= min_weight)
            scan.best.cut_count += is_valid
            if is_valid:
                score = compute_split_score(scan, objective, channel_count, left, left_weight)
                score += compute_split_score(
                    scan, objective, channel_count, right, weight - left_weight
                )
                if objective == CUSTOM_GAIN:
                    score = compute_custom_gain(scan, left, right, 2)
                if score > score_to_beat:
                    score_to_beat = score + tolerance
                    best_cut = start + index
    if best_cut >= 0:
        scan.best.cut_index = best_cut
        scan.best.gain = score_to_beat - tolerance - base_score
    return best_cut >= 0


@kernel
def scan_cuts(
    scan: Scan, bins: Floats, cut_limit: int, cumulative: bool, base_score: float
) -> bool:
    """Evaluate the first `cut_limit` cuts of `bins`, and return whether one improves `scan.best`.

    The left side of a cut is its bin and, if `cumulative`, all earlier bins. Its gain is its score
    minus `base_score`. The most common cases have a specialized copy of the loop, in which the
    objective and the channel count are constants.
    """
    objective = scan.config.objective
    channel_count = scan.histogram.channel_count
    is_cumulative = bool(cumulative)
    sums = allocate_stack_floats()
    left = allocate_stack_floats()
    right = allocate_stack_floats()
    if channel_count == 2 and objective == GINI:
        return _find_best_cut(
            scan, GINI, 2, sums, left, right, bins, cut_limit, is_cumulative, base_score, True
        )
    if channel_count == 2 and objective == ENTROPY:
        return _find_best_cut(
            scan, ENTROPY, 2, sums, left, right, bins, cut_limit, is_cumulative, base_score, True
        )
    if channel_count == 2 and objective == BOOSTING_Z:
        return _find_best_cut(
            scan, BOOSTING_Z, 2, sums, left, right, bins, cut_limit, is_cumulative, base_score, True
        )
    if channel_count == 2 and objective == SQUARED_ERROR:
        return _find_best_cut(
            scan,
            SQUARED_ERROR,
            2,
            sums,
            left,
            right,
            bins,
            cut_limit,
            is_cumulative,
            base_score,
            True,
        )
    if objective == NEWTON:
        return _find_best_cut(
            scan, NEWTON, 4, sums, left, right, bins, cut_limit, True, base_score, True
        )
    sums = scan.workspace.sums
    left = scan.workspace.left_sums
    right = scan.workspace.right_sums
    if objective == GINI:
        return _find_best_cut(
            scan,
            GINI,
            channel_count,
            sums,
            left,
            right,
            bins,
            cut_limit,
            is_cumulative,
            base_score,
            True,
        )
    approximate = objective == ENTROPY
    return _find_best_cut(
        scan,
        objective,
        channel_count,
        sums,
        left,
        right,
        bins,
        cut_limit,
        is_cumulative,
        base_score,
        approximate,
    )
