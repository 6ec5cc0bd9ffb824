"""The search for the best Gini split of a node whose row weights are integers.

Let the node have weight W, of which T is one class's, and let a cut put weight L on its left, of
which l is that class's. The class's deviation is d = l W - T L, and the cut's gain is the sum of
d ** 2 over the classes, divided by W L (W - L). With two classes the deviations are opposite, so a
sum of entries describes a bin completely.

Sums of integers are exact in any order, so the split is the one that `find_split` finds.
"""

import math

from matai.base.arrays import Ints
from matai.jit import call, inlined, select
from matai.jit.vectors import broadcast4, extract_lane, load_vector4, store_vector
from matai.trees.kernels.counting import count_entries
from matai.trees.kernels.histogram import MIN_ROWS_TO_SKIP_MODE
from matai.trees.kernels.integer_state import (
    CLASS_WEIGHT_SHIFT,
    FIELD_MASK,
    MAX_CATEGORIES,
    get_weight,
)
from matai.trees.kernels.ordering import KEY_RESOLUTION
from matai.trees.kernels.search import (
    count_attribute,
    draw_feature,
    split_attribute,
    start_feature_selection,
)
from matai.trees.kernels.search_state import Search
from matai.trees.kernels.splitting import record_cut
from matai.trees.structure import NONE

# A feature with fewer codes has too few cuts for bounds to save time.
MIN_WINDOW_CODES = 256


@inlined
def _order_categories(search: Search, bin_count: int) -> None:
    """Sort the bins by their fraction of the higher class, into `bin_rank` and `ordered_codes`."""
    state = search.integers
    bin_codes = search.scan.histogram.bin_codes
    keys = state.selected_entries
    for index in range(bin_count):
        bin_sum = state.bins[bin_codes[index]]
        fraction = (bin_sum >> CLASS_WEIGHT_SHIFT) / get_weight(bin_sum)
        keys[index] = int(fraction * KEY_RESOLUTION + 0.499) * MAX_CATEGORIES + index
    for index in range(bin_count):
        rank = 0
        for other_index in range(bin_count):
            rank += keys[other_index] < keys[index]
        search.scan.workspace.bin_rank[index] = rank
        state.ordered_codes[rank] = bin_codes[index]


@inlined
def _fill_class_bins(search: Search, codes: Ints, stride: int) -> None:
    class_bins = search.integers.class_bins
    rows = search.node.rows
    row_channel = search.node.row_channel
    weights = search.node.weights
    for index in range(search.node.row_count):
        class_bins[codes[rows[index]] * stride + row_channel[index]] += weights[index]


@inlined
def _sum_squared_deviations(
    search: Search, bin_count: int, stride: int, left_code: int, clears_bins: bool
) -> None:
    """Fill `squared_deviations` by cut. The bin of `left_code` is on the left of every cut."""
    state = search.integers
    bins = state.bins
    class_bins = state.class_bins
    squared_deviations = state.squared_deviations
    bin_codes = search.scan.histogram.bin_codes
    node_weight = search.node.weight
    retained_fraction = 0.0 if clears_bins else 1.0
    for channel in range(0, stride, 4):
        total_sums = load_vector4(search.scan.histogram.total_sums, channel)
        left_sums = load_vector4(class_bins, left_code * stride + channel)
        store_vector(class_bins, left_code * stride + channel, broadcast4(0.0))
        left = bins[left_code]
        for index in range(bin_count):
            code = bin_codes[index]
            sums = load_vector4(class_bins, code * stride + channel)
            store_vector(class_bins, code * stride + channel, sums * retained_fraction)
            left_sums += sums
            left += bins[code]
            deviations = left_sums * node_weight - total_sums * get_weight(left)
            squares = deviations * deviations
            square_sum = (extract_lane(squares, 0) + extract_lane(squares, 2)) + (
                extract_lane(squares, 1) + extract_lane(squares, 3)
            )
            squared_deviations[index] = (
                square_sum + squared_deviations[index] if channel else square_sum
            )


@inlined
def _scan_cuts(
    search: Search, bin_codes: Ints, cut_count: int, left: int, has_two_classes: bool
) -> int:
    """Return the index of the best cut, or -1 if none improves `scan.best`.

    `left` is the sum of the entries that are on the left of every cut. Clears the first
    `cut_count` bins, and leaves the left sum of each cut in `selected_entries`.
    """
    state = search.integers
    best = search.scan.best
    bins = state.bins
    left_sums = state.selected_entries
    squared_deviations = state.squared_deviations
    node_weight = get_weight(state.total)
    class_weight = state.total >> CLASS_WEIGHT_SHIFT
    min_product = state.min_weight_product
    # A cut's score is its gain times `scale`.
    scale = node_weight * (0.5 if has_two_classes else 1.0)
    tolerance = search.scan.config.tolerance * scale
    score_to_beat = best.gain * scale + tolerance
    best_cut = -1
    for index in range(cut_count):
        code = bin_codes[index]
        left += bins[code]
        bins[code] = 0
        left_sums[index] = left
        left_weight = get_weight(left)
        product = left_weight * (node_weight - left_weight)
        deviation = (left >> CLASS_WEIGHT_SHIFT) * node_weight - class_weight * left_weight
        square_sum = float(deviation * deviation) if has_two_classes else squared_deviations[index]
        if square_sum > score_to_beat * product and product >= min_product:
            best_cut = index
            score_to_beat = square_sum / product + tolerance
    if best_cut >= 0:
        best.gain = (score_to_beat - tolerance) / scale
    return best_cut


@inlined
def _record_split(search: Search, feature: int, cut: int, missing_left: bool) -> None:
    state = search.integers
    category_count = search.features.category_counts[feature]
    search.scan.histogram.category_count = category_count
    search.feature = feature
    search.gain = search.scan.best.gain
    left = state.selected_entries[cut]
    left_is_heavier = 2 * get_weight(left) > get_weight(state.total)
    record_cut(search.scan, cut, left_is_heavier, True, missing_left)
    # The first branch of a categorical split is its lighter side.
    is_swapped = (category_count >= 0) & left_is_heavier
    state.first_branch_total = select(is_swapped, state.total - left, left)


@inlined
def _evaluate_feature(search: Search, feature: int) -> bool:
    """Update the best split with that of `feature`, and return False if it is found constant."""
    scan = search.scan
    histogram = scan.histogram
    state = search.integers
    bins = state.bins
    ranks = search.features.ranks[feature]
    category_count = search.features.category_counts[feature]
    has_two_classes = histogram.channel_count == 2
    if not has_two_classes and (
        category_count > 2
        or (ranks.mode_code >= 0 and search.node.row_count >= MIN_ROWS_TO_SKIP_MODE)
    ):
        # Only the general search orders categories and skips the mode for more than two classes.
        is_varying = count_attribute(search, feature)
        if is_varying:
            split_attribute(search, feature, scan.best.gain)
        return is_varying
    has_two_codes = (ranks.size <= 3) & (state.has_missing[feature] == 0)
    entries = state.entries
    entry_count = search.node.row_count
    state.window_prefix = 0
    if (
        (entry_count >= state.min_window_rows)
        & has_two_classes
        & (ranks.size >= MIN_WINDOW_CODES)
        & (ranks.mode_code < 0)
        & (state.has_missing[feature] == 0)
    ):
        entries = state.selected_entries
        entry_count = call(state.select_window_entries, search, feature)
        if not entry_count:
            return True
    filled_count = count_entries(search, ranks, entries, entry_count, has_two_codes)
    bin_codes = histogram.bin_codes
    if filled_count == 1:
        bins[bin_codes[0]] = 0
        return entry_count < search.node.row_count
    missing_code = ranks.size - 1
    has_missing = bins[missing_code] != 0
    bin_count = filled_count - has_missing
    histogram.bin_count = bin_count
    histogram.has_missing = has_missing
    stride = (histogram.channel_count + 3) & -4
    scan.workspace.bin_rank[0] = 0
    scan.workspace.bin_rank[1] = 1
    if (category_count >= 0) & (bin_count > 2):
        _order_categories(search, bin_count)
        bin_codes = state.ordered_codes
    if not has_two_classes:
        _fill_class_bins(search, ranks.codes, stride)
    # Missing rows are first on the right, where all other rows may go left, and then on the left.
    missing_left = False
    while True:
        is_last_side = missing_left == has_missing
        cut_count = bin_count - is_last_side
        # No row has the code after `missing_code`.
        left_code = missing_code + 1 - missing_left
        if has_two_classes:
            left = bins[left_code] + state.window_prefix
            cut = _scan_cuts(search, bin_codes, cut_count, left, True)
        else:
            _sum_squared_deviations(search, bin_count, stride, left_code, is_last_side)
            cut = _scan_cuts(search, bin_codes, cut_count, bins[left_code], False)
        if cut >= 0:
            _record_split(search, feature, cut, missing_left)
        if is_last_side:
            break
        missing_left = True
        previous_sum = 0
        for index in range(bin_count):
            bins[bin_codes[index]] = state.selected_entries[index] - previous_sum
            previous_sum = state.selected_entries[index]
    bins[bin_codes[bin_count - 1]] = 0
    bins[missing_code] = 0
    return True


@inlined
def select_gini_split(search: Search) -> None:
    """Find the best split on the sampled features, drawing more until one has a valid split."""
    state = search.integers
    config = search.scan.config
    node_weight = search.node.weight
    min_weight = math.ceil(config.min_side_weight) if config.min_side_weight > 1 else 1
    state.min_weight_product = int(
        min_weight * (node_weight - min_weight)
        if 2 * min_weight <= node_weight
        else node_weight * node_weight
    )
    start_feature_selection(search)
    constant_mask = search.node.constant_mask
    for draw_index in range(search.features.count):
        if draw_index >= search.selection.max_features:
            if search.feature != NONE:
                break
            draw_feature(search, draw_index)
        feature = search.selection.order[draw_index]
        bit = 1 << (feature & 63)
        if not constant_mask[feature >> 6] & bit and not _evaluate_feature(search, feature):
            constant_mask[feature >> 6] |= bit
    if state.has_row_entries:
        state.has_row_entries = False
        row_entries = state.row_entries
        entries = state.entries
        for index in range(search.node.row_count):
            row_entries[entries[index] & FIELD_MASK] = 0
