"""M5's split selection: the greatest reduction in standard deviation."""

import math

import numpy as np

import matai
from matai import Floats
from matai.helpers.trees import NONE
from matai.kernels import (
    Callback,
    Search,
    SplitFinder,
    Struct,
    compute_midpoint,
    count_attribute,
    get_dense_codes,
    inlined,
    kernel,
    split_attribute,
)

# A node whose standard deviation is below this fraction of the root's is a leaf.
MIN_STD_FRACTION = 0.05
RELATIVE_TIE_TOLERANCE = 1e-6


class StdReductionState(Struct):
    search: Search
    min_variance: float
    # Indexed by value code: the weighted sum of squared targets. Zeroed after each feature.
    squared_sums: Floats
    # The feature's best split: the last bin on the left, and the left weight and target sum.
    last_left_bin: int
    left_weight: float
    left_sum: float


@inlined
def _compute_weight_times_std(weight: float, total: float, squares: float) -> float:
    """Return `weight` times the standard deviation, from the weighted sum and sum of squares."""
    return math.sqrt(max(weight * squares - total * total, 0.0))


@inlined
def _compute_std_reduction(state: StdReductionState, feature: int) -> float:
    """Return the best reduction for `feature`, over the rows where it is not missing.

    For a categorical feature, the engine selects the subset of categories.
    """
    search = state.search
    scan = search.scan
    node = search.node
    histogram = scan.histogram
    squared_sums = state.squared_sums
    is_categorical = search.features.category_counts[feature] >= 0
    if not count_attribute(search, feature):
        return -math.inf
    if is_categorical and not split_attribute(search, feature, 0.0):
        return -math.inf
    codes = get_dense_codes(search, feature)
    # `bins` and `weighted_responses` hold pairs of a weight and a weighted target.
    bins = histogram.bins
    bin_codes = histogram.bin_codes
    for index in range(node.row_count):
        squared_sums[codes[node.rows[index]]] += (
            node.weighted_responses[2 * index + 1] ** 2 / node.weighted_responses[2 * index]
        )
    weight = 0.0
    total = 0.0
    squared_sum = 0.0
    for index in range(histogram.bin_count):
        weight += bins[2 * index]
        total += bins[2 * index + 1]
        squared_sum += squared_sums[bin_codes[index]]
    parent_impurity = _compute_weight_times_std(weight, total, squared_sum)
    best_gain = -math.inf
    left_weight = 0.0
    left_sum = 0.0
    left_squared_sum = 0.0
    left_bin_count = 0
    for index in range(histogram.bin_count):
        if not is_categorical or (
            left_bin_count < scan.best.category_count
            and scan.best.categories[left_bin_count] == bin_codes[index]
        ):
            left_weight += bins[2 * index]
            left_sum += bins[2 * index + 1]
            left_squared_sum += squared_sums[bin_codes[index]]
            left_bin_count += 1
        squared_sums[bin_codes[index]] = 0.0
        is_allowed = min(left_weight, weight - left_weight) >= scan.config.min_side_weight
        if is_allowed and (not is_categorical or index == histogram.bin_count - 1):
            left_impurity = _compute_weight_times_std(left_weight, left_sum, left_squared_sum)
            right_impurity = _compute_weight_times_std(
                weight - left_weight, total - left_sum, squared_sum - left_squared_sum
            )
            gain = parent_impurity - left_impurity - right_impurity
            if gain > best_gain + RELATIVE_TIE_TOLERANCE * parent_impurity:
                best_gain = gain
                state.last_left_bin = index
                state.left_weight = left_weight
                state.left_sum = left_sum
    # The last code is the missing value, which has no bin.
    squared_sums[search.features.ranks[feature].size - 1] = 0.0
    return best_gain


@kernel
def choose_split(state: StdReductionState) -> int:
    """Return the feature whose split most reduces the standard deviation, or `NONE`."""
    search = state.search
    node = search.node
    histogram = search.scan.histogram
    squared_sum = 0.0
    for index in range(node.row_count):
        weighted_target = node.weighted_responses[2 * index + 1]
        squared_sum += weighted_target**2 / node.weighted_responses[2 * index]
    best_feature = NONE
    best_gain = 0.0
    last_left_bin = 0
    left_weight = 0.0
    left_sum = 0.0
    if squared_sum > state.min_variance * node.weight:
        for feature in range(search.features.count):
            gain = _compute_std_reduction(state, feature)
            if gain > best_gain + RELATIVE_TIE_TOLERANCE * math.sqrt(squared_sum * node.weight):
                best_feature = feature
                best_gain = gain
                last_left_bin = state.last_left_bin
                left_weight = state.left_weight
                left_sum = state.left_sum
    if best_feature == NONE or search.features.category_counts[best_feature] >= 0:
        return best_feature
    # Merge the histogram into two bins, so that the engine selects only the missing-value branch.
    count_attribute(search, best_feature)
    bins = histogram.bins
    threshold = compute_midpoint(
        histogram.levels[histogram.bin_codes[last_left_bin]],
        histogram.levels[histogram.bin_codes[last_left_bin + 1]],
    )
    for index in range(1, histogram.bin_count):
        bins[0] += bins[2 * index]
        bins[1] += bins[2 * index + 1]
    bins[2] = bins[0] - left_weight
    bins[3] = bins[1] - left_sum
    bins[0] = left_weight
    bins[1] = left_sum
    histogram.bin_count = 2
    if not split_attribute(search, best_feature, -math.inf):
        return NONE
    search.threshold = math.inf if search.scan.best.high_code == NONE else threshold
    return best_feature


def make_std_reduction_chooser(finder: SplitFinder, data: matai.Dataset) -> Callback:
    """Return a `Recipe.chooser` callback that runs `choose_split` on the search of `finder`."""
    variance = data.weights @ (data.y - data.prior()) ** 2 / data.weights.sum()
    max_code_count = finder.search.features.ranks.get_field("size").max(initial=1)
    state = StdReductionState(
        search=finder.search,
        min_variance=MIN_STD_FRACTION**2 * variance,
        squared_sums=np.zeros(max_code_count),
    )
    return Callback(choose_split, state)
