"""The search for one feature's best split, given its histogram."""

import math

from matai.base.arrays import Floats
from matai.jit import call, helper, inlined, kernel, offset_pointer
from matai.jit.attributes import optimize_for_size
from matai.trees.kernels.ordering import is_grouped, rank_categories
from matai.trees.kernels.search_state import Scan
from matai.trees.kernels.split_score import (
    BOOSTING_Z,
    CUSTOM_GAIN,
    CUSTOM_IMPURITY,
    GINI,
    NEWTON,
    compute_custom_gain,
    compute_split_score,
    sum_weights,
    xlogx,
)
from matai.trees.recipe import Missing, Nominal
from matai.trees.structure import NONE

SUBSET, ONE_VS_REST, MULTIWAY, ALL_CATEGORIES = map(int, Nominal)
SPREAD, OWN_BRANCH, BEST_SIDE, LEARNT_SIDE = map(int, Missing)


@helper
def _score_sums(scan: Scan, sums: Floats) -> float:
    weight = sum_weights(scan.config.objective, scan.histogram.channel_count, sums)
    return compute_split_score(
        scan, scan.config.objective, scan.histogram.channel_count, sums, weight
    )


@inlined
def _get_total_weight(scan: Scan, sums: Floats) -> float:
    return sum_weights(scan.config.objective, scan.histogram.channel_count, sums)


@inlined
def _compute_custom_multiway_gain(scan: Scan) -> float:
    bins = scan.histogram.bins
    channel_count = scan.histogram.channel_count
    return compute_custom_gain(
        scan, bins, offset_pointer(bins, channel_count), scan.histogram.bin_count
    )


@inlined
def _find_best_missing_branch(scan: Scan, gain_without_missing: float) -> tuple[float, int]:
    """Return the gain of a multiway split with its missing rows in the best bin, and that bin."""
    histogram = scan.histogram
    saved_sums = scan.workspace.sums
    best_gain = -math.inf
    best_bin = 0
    for index in range(histogram.bin_count):
        sums = offset_pointer(histogram.bins, index * histogram.channel_count)
        gain = gain_without_missing - _score_sums(scan, sums)
        for channel in range(histogram.channel_count):
            saved_sums[channel] = sums[channel]
            sums[channel] += histogram.missing_sums[channel]
        is_custom_gain = scan.config.objective == CUSTOM_GAIN
        gain = (
            _compute_custom_multiway_gain(scan)
            if is_custom_gain
            else gain + _score_sums(scan, sums)
        )
        for channel in range(histogram.channel_count):
            sums[channel] = saved_sums[channel]
        if gain > best_gain + scan.config.tolerance:
            best_gain = gain
            best_bin = index
    return best_gain, best_bin


@inlined
def _find_multiway_split(scan: Scan, base_score: float) -> bool:
    histogram = scan.histogram
    config = scan.config
    gain = -base_score
    valid_branch_count = 0
    split_information = 0.0
    missing_bin = NONE
    max_weight = 0.0
    for index in range(histogram.bin_count):
        sums = offset_pointer(histogram.bins, index * histogram.channel_count)
        weight = _get_total_weight(scan, sums)
        gain += compute_split_score(scan, config.objective, histogram.channel_count, sums, weight)
        valid_branch_count += weight >= config.min_branch_weight
        split_information -= xlogx(scan.xlogx_table, weight)
        if config.missing_mode == BEST_SIDE and weight > max_weight * (1 + 1e-9):
            max_weight = weight
            missing_bin = index
    if valid_branch_count < 2:
        return False
    if histogram.has_missing and config.missing_mode >= BEST_SIDE:
        gain, missing_bin = _find_best_missing_branch(scan, gain)
    elif config.objective == CUSTOM_GAIN:
        gain = _compute_custom_multiway_gain(scan)
    if not gain > scan.best.gain + config.tolerance:
        return False
    uses_all_categories = scan.config.nominal_mode == ALL_CATEGORIES
    scan.best.branch_count = scan.best.category_count = (
        scan.histogram.category_count if uses_all_categories else scan.histogram.bin_count
    )
    for index in range(scan.best.category_count):
        scan.best.categories[index] = (
            index if uses_all_categories else scan.histogram.bin_codes[index]
        )
    scan.best.gain = gain
    scan.best.default_branch = NONE
    scan.best.split_information = split_information
    scan.best.missing_branch = (
        histogram.bin_codes[missing_bin]
        if uses_all_categories and missing_bin != NONE
        else missing_bin
    )
    return True


@inlined
def _insert_first_empty_category(scan: Scan) -> None:
    """Insert a bin for the first category that has no rows.

    Weka also evaluates empty categories. They all tie, so the first represents them.
    """
    channel_count = scan.histogram.channel_count
    empty_code = 0
    while (
        empty_code < scan.histogram.bin_count and scan.histogram.bin_codes[empty_code] == empty_code
    ):
        empty_code += 1
    if empty_code < scan.histogram.category_count:
        for index in range(scan.histogram.bin_count, empty_code - 1, -1):
            scan.histogram.bin_codes[index] = (
                scan.histogram.bin_codes[index - 1] if index > empty_code else empty_code
            )
            for slot in range(index * channel_count, (index + 1) * channel_count):
                scan.histogram.bins[slot] = (
                    scan.histogram.bins[slot - channel_count] if index > empty_code else 0.0
                )
        scan.histogram.bin_count += 1


@inlined
def is_heavier(weight: float, other_weight: float) -> bool:
    """Return whether `weight` exceeds `other_weight` by more than a rounding error."""
    return weight > other_weight * (1 + 1e-9)


@inlined
def record_cut(
    scan: Scan, cut: int, left_is_heavier: bool, is_subset: bool, missing_left: bool
) -> None:
    """Describe in `scan.best` the binary split whose last bin on the left has the index `cut`.

    `is_subset` means that categories were ordered by `bin_rank`. `missing_left` is the side of the
    missing rows; if there are none, it is replaced by `left_is_heavier`.
    """
    bin_count = scan.histogram.bin_count
    scan.best.branch_count = 2
    scan.best.category_count = 0
    scan.best.default_branch = 1
    if not scan.histogram.has_missing:
        missing_left = left_is_heavier
    if scan.histogram.category_count < 0:
        scan.best.low_code = scan.histogram.bin_codes[cut]
        scan.best.high_code = scan.histogram.bin_codes[cut + 1] if cut + 1 < bin_count else NONE
    elif not is_subset:
        scan.best.categories[0] = scan.histogram.bin_codes[cut]
        scan.best.category_count = 1
    else:
        # List the lighter side, so that categories absent from the node go to the heavier side.
        categories = scan.best.categories
        bin_codes = scan.histogram.bin_codes
        bin_rank = scan.workspace.bin_rank
        category_count = 0
        for index in range(bin_count):
            categories[category_count] = bin_codes[index]
            category_count += (bin_rank[index] <= cut) != left_is_heavier
        scan.best.category_count = category_count
        missing_left = missing_left != left_is_heavier
    missing_mode = scan.config.missing_mode
    has_missing_branch = missing_mode == BEST_SIDE or (
        missing_mode == LEARNT_SIDE and scan.histogram.has_missing
    )
    scan.best.missing_branch = 1 - missing_left if has_missing_branch else NONE


@inlined
def _record_best_cut(scan: Scan, bins: Floats, is_subset: bool, missing_left: bool) -> None:
    """Fill `scan.best` with the split at `scan.best.cut_index`."""
    cut = scan.best.cut_index
    left_weight = _get_total_weight(scan, scan.workspace.initial_left_sums)
    for index in range(cut + 1):
        left_weight += _get_total_weight(
            scan, offset_pointer(bins, index * scan.histogram.channel_count)
        )
    right_weight = _get_total_weight(scan, scan.workspace.parent_sums) - left_weight
    scan.best.split_information = -xlogx(scan.xlogx_table, left_weight) - xlogx(
        scan.xlogx_table, right_weight
    )
    record_cut(scan, cut, is_heavier(left_weight, right_weight), is_subset, missing_left)


@inlined
def _can_skip_subset_search(scan: Scan, base_score: float) -> bool:
    """Return whether an upper bound shows that no subset split can exceed the best gain.

    With a concave impurity, no grouping of categories gains more than one branch per category.
    """
    objective = scan.config.objective
    channel_count = scan.histogram.channel_count
    upper_bound = -base_score
    bin_count = scan.histogram.bin_count + (
        scan.histogram.has_missing and scan.config.missing_mode >= BEST_SIDE
    )
    for index in range(bin_count):
        sums = offset_pointer(scan.histogram.bins, index * channel_count)
        if objective == NEWTON:
            upper_bound += sums[2] * sums[2] / (abs(sums[1]) + scan.config.l2_penalty / bin_count)
        elif objective == GINI:
            upper_bound += compute_split_score(
                scan, GINI, channel_count, sums, sum_weights(GINI, channel_count, sums)
            )
        else:
            upper_bound += _score_sums(scan, sums)
    return upper_bound <= scan.best.gain


@inlined
def _find_binary_split(scan: Scan, base_score: float) -> bool:
    is_subset = scan.histogram.category_count >= 0 and scan.config.nominal_mode == SUBSET
    is_one_vs_rest = scan.histogram.category_count >= 0 and not is_subset
    if is_one_vs_rest and scan.config.min_side_weight <= 0:
        _insert_first_empty_category(scan)
    side_count = 2 if scan.histogram.has_missing and scan.config.missing_mode >= BEST_SIDE else 1
    needs_ordering = is_subset and scan.histogram.bin_count > 2
    has_upper_bound = (
        needs_ordering
        and scan.config.objective not in (CUSTOM_IMPURITY, CUSTOM_GAIN)
        and not is_grouped(scan)
    )
    if has_upper_bound and _can_skip_subset_search(scan, base_score):
        return False
    bins = scan.workspace.ranked_bins if needs_ordering else scan.histogram.bins
    scan.workspace.bin_rank[0] = 0
    scan.workspace.bin_rank[1] = 1
    has_split = False
    attempt = 0
    while True:
        if needs_ordering:
            bin_count = rank_categories(scan, attempt)
        else:
            bin_count = scan.histogram.bin_count if attempt == 0 else 0
        if not bin_count:
            break
        for side in range(side_count):
            scan.workspace.initial_left_sums = (
                scan.workspace.missing_left_sums if side else scan.histogram.prefix_sums
            )
            if side:
                for channel in range(scan.histogram.channel_count):
                    scan.workspace.missing_left_sums[channel] = (
                        scan.histogram.prefix_sums[channel] + scan.histogram.missing_sums[channel]
                    )
            # With the missing rows on the right, all the other rows may go left.
            cut_limit = bin_count if is_one_vs_rest or side < side_count - 1 else bin_count - 1
            if call(scan.scan_cuts, scan, bins, cut_limit, not is_one_vs_rest, base_score):
                has_split = True
                _record_best_cut(scan, bins, is_subset, side == 1)
        attempt += 1
    return has_split


@kernel
def split_histogram(scan: Scan) -> int:
    """Return whether the histogram in `scan` has a split that exceeds `scan.best.gain`.

    If so, `scan.best` describes that split.
    """
    optimize_for_size()
    if scan.histogram.total_score != scan.histogram.total_score:
        scan.histogram.total_score = _score_sums(scan, scan.histogram.total_sums)
    scan.workspace.parent_sums = scan.histogram.total_sums
    base_score = scan.histogram.total_score
    if scan.histogram.has_missing and scan.config.missing_mode < BEST_SIDE:
        scan.workspace.parent_sums = scan.workspace.non_missing_sums
        for channel in range(scan.histogram.channel_count):
            scan.workspace.non_missing_sums[channel] = (
                scan.histogram.total_sums[channel] - scan.histogram.missing_sums[channel]
            )
        has_separate_branch = scan.config.missing_mode == OWN_BRANCH
        base_score = (
            base_score - _score_sums(scan, scan.histogram.missing_sums)
            if has_separate_branch
            else _score_sums(scan, scan.workspace.non_missing_sums)
        )
    if scan.config.objective == BOOSTING_Z:
        base_score = 0.0
    is_multiway = scan.histogram.category_count >= 0 and scan.config.nominal_mode >= MULTIWAY
    has_split = (
        _find_multiway_split(scan, base_score)
        if is_multiway
        else _find_binary_split(scan, base_score)
    )
    if has_split and scan.config.missing_mode == OWN_BRANCH:
        scan.best.missing_branch = scan.best.branch_count
        scan.best.branch_count += 1
    return has_split
