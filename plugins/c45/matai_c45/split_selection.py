"""C4.5's split selection: the best gain ratio among the features with at least the average gain."""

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
    call_callback,
    count_attribute,
    draw_feature,
    inlined,
    kernel,
    split_attribute,
    xlogx,
)
from matai.trees import Missing

# Weka's constants. The trees agree with J48's only with these values.
TOLERANCE = 1e-6
AVERAGE_GAIN_TOLERANCE = 1e-3
MIN_BRANCH_WEIGHT_CAP = 25.0
HIGH_CARDINALITY_FRACTION = 0.3

BEST_SIDE = int(Missing.BEST_SIDE)


class GainRatioState(Struct):
    search: Search
    min_leaf: float
    # Features with at least `HIGH_CARDINALITY_FRACTION` categories per training row are excluded
    # from the average gain, unless all of them have. A numeric feature's category count is -1.
    training_row_count: int
    min_category_count: int
    gains: Floats
    gain_ratios: Floats
    # The addresses of an optional kernel that replaces `count_attribute`, and of its struct.
    count_feature: int
    count_feature_state: int
    # Whether the caller reads only the feature of a categorical split, and not `scan.best`.
    skips_categorical_rescan: bool


@inlined
def _sum_missing_weight(search: Search) -> float:
    histogram = search.scan.histogram
    weight = 0.0
    if histogram.has_missing:
        for channel in range(histogram.channel_count):
            weight += histogram.missing_sums[channel]
    return weight


@inlined
def _try_split(state: GainRatioState, feature: int) -> bool:
    """Return whether `feature` has a valid split, which the scan then describes.

    Each side of a binary split needs a tenth of the non-missing weight per class, clipped to the
    range from `min_leaf` to `MIN_BRANCH_WEIGHT_CAP`.
    """
    search = state.search
    if state.count_feature:
        if not call_callback(state.count_feature, state.count_feature_state, feature):
            return False
    elif not count_attribute(search, feature):
        return False
    non_missing_weight = search.node.weight - _sum_missing_weight(search)
    min_weight = 0.1 * non_missing_weight / search.targets.class_count
    min_weight = MIN_BRANCH_WEIGHT_CAP if min_weight > MIN_BRANCH_WEIGHT_CAP else min_weight
    min_weight = min_weight if min_weight > state.min_leaf else state.min_leaf
    search.scan.config.min_side_weight = min_weight - TOLERANCE
    is_numeric = search.features.category_counts[feature] < 0
    return split_attribute(search, feature, 0.0 if is_numeric else -math.inf)


@inlined
def _compute_split_information(search: Search) -> float:
    """Return the entropy of the branch weights, multiplied by the node's weight."""
    scan = search.scan
    information: float = scan.best.split_information + xlogx(scan.xlogx_table, search.node.weight)
    # Missing values count as a branch, unless a binary split has assigned them to one side.
    if scan.config.missing_mode < BEST_SIDE or scan.best.default_branch == NONE:
        information -= xlogx(scan.xlogx_table, _sum_missing_weight(search))
    return information


@kernel
def select_by_gain_ratio(state: GainRatioState) -> int:
    """Return the index of the feature to split the current node on, or `NONE`."""
    search = state.search
    scan = search.scan
    weight = search.node.weight
    scan.config.tolerance = weight * TOLERANCE
    for feature in range(search.features.count):
        state.gains[feature] = state.gain_ratios[feature] = 0.0
    is_sampling = search.selection.max_features < search.features.count
    cardinality_limit = HIGH_CARDINALITY_FRACTION * state.training_row_count
    if state.min_category_count >= cardinality_limit:
        cardinality_limit = math.inf
    gain_sum = 0.0
    gain_count = 0
    for draw_index in range(search.features.count):
        if draw_index >= search.selection.max_features and gain_count:
            break
        feature = draw_feature(search, draw_index) if is_sampling else draw_index
        if search.cancel_flag[0] or not _try_split(state, feature):
            continue
        gain = scan.best.gain / weight
        if search.selection.min_gain > 0 and gain < search.selection.min_gain:
            continue
        if scan.histogram.category_count < 0:
            # Release 8's MDL correction for the number of candidate thresholds.
            gain -= math.log(scan.best.cut_count) / math.log(2) / weight
            if gain < TOLERANCE:
                continue
        information = _compute_split_information(search)
        state.gains[feature] = gain
        state.gain_ratios[feature] = gain * weight / information if information > TOLERANCE else 0.0
        if scan.histogram.category_count < cardinality_limit:
            gain_sum += gain
            gain_count += 1
    if not gain_count:
        return NONE
    best_feature = NONE
    best_ratio = 0.0
    for feature in range(search.features.count):
        is_above_average = state.gains[feature] >= gain_sum / gain_count - AVERAGE_GAIN_TOLERANCE
        if is_above_average and state.gain_ratios[feature] > best_ratio + TOLERANCE:
            best_feature = feature
            best_ratio = state.gain_ratios[feature]
    if best_feature != NONE and best_feature != search.feature:
        if state.skips_categorical_rescan and search.features.category_counts[best_feature] >= 0:
            search.feature = best_feature
        else:
            _try_split(state, best_feature)
    return best_feature


def create_gain_ratio_callback(
    finder: SplitFinder, data: matai.Dataset, min_leaf: float
) -> Callback:
    """Return the callback with which `finder` selects features of `data` by gain ratio."""
    search = finder.search
    finder.scan.config.min_branch_weight = min_leaf - TOLERANCE
    gains, gain_ratios = np.empty((2, len(data.features)))
    state = GainRatioState(
        search=search,
        min_leaf=min_leaf,
        training_row_count=len(data),
        min_category_count=min(search.features.category_counts.tolist(), default=0),
        gains=gains,
        gain_ratios=gain_ratios,
    )
    return Callback(select_by_gain_ratio, state)


def get_gain_and_ratio(finder: SplitFinder, feature: int) -> tuple[float, float]:
    """Return the gain and the gain ratio of `feature` in the last search of `finder`."""
    state = finder.chooser_callback.state
    assert isinstance(state, GainRatioState)
    return float(state.gains[feature]), float(state.gain_ratios[feature])
