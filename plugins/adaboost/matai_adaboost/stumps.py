"""Selecting each round's stump feature from histograms that are updated, not rebuilt.

A round multiplies the weights of the misclassified rows by one factor, and then rescales all rows.
Only the misclassified rows therefore change the histograms, apart from a common scale.

A slot is a combination of feature, rank code and class. The engine grows the stump itself, on one
representative row for each slot of the selected feature, which carries the weight of that slot.
"""

import math

from matai import Floats
from matai.helpers.arrays import Ints
from matai.helpers.trees import NONE
from matai.kernels import (
    RELATIVE_TOLERANCE,
    FoldState,
    Search,
    Struct,
    extract_missing_bin,
    inlined,
    kernel,
    offset_pointer,
    split_attribute,
)

# The histograms are rebuilt before their unscaled sums can overflow.
MIN_SCALE = 1e-100
# A smaller fraction of a class's weight cannot be computed accurately by subtraction.
MIN_MODE_FRACTION = 1e-6
# Rounding errors stay below these fractions of the total weight, and of its square.
BOUND_MARGIN = 1e-6
COVARIANCE_TOLERANCE = 1e-14


class StumpState(Struct):
    folds: FoldState
    # Whether the objective is entropy with two classes, for which gains have a cheap upper bound.
    has_gain_bound: bool
    # By feature: its first slot. After the last feature's slots, each class has one for its total.
    slot_offsets: Ints
    # By table row: its `feature_count + 1` slots. Those of a feature's dominant value come last,
    # after `rare_counts` others. With `skips_modes`, their sums are filled by subtraction.
    row_slots: Ints
    rare_counts: Ints
    skips_modes: bool
    # By slot: its weight divided by `scale`, and the table index of any row that has it.
    sums: Floats
    scale: float
    representatives: Ints
    # The indices of the rows to add to `sums`.
    changed_indices: Ints
    feature: int


@kernel
def assign_slots(state: StumpState, rows: Ints, row_count: int) -> None:
    """Fill `row_slots`, `rare_counts` and `representatives` from `row_count` table `rows`."""
    search = state.folds.growth.search
    feature_count = search.features.count
    class_count = search.targets.class_count
    feature_ranks = search.features.ranks
    slot_offsets = state.slot_offsets
    representatives = state.representatives
    for index in range(row_count):
        row = rows[index]
        class_code = search.targets.class_codes[row]
        slots = offset_pointer(state.row_slots, row * (feature_count + 1))
        slots[0] = slot_offsets[feature_count] + class_code
        mode_count = 0
        for feature in range(feature_count):
            code = feature_ranks[feature].codes[row]
            slot = slot_offsets[feature] + code * class_count + class_code
            representatives[slot] = row
            if code == feature_ranks[feature].mode_code:
                slots[feature_count - mode_count] = slot
                mode_count += 1
            else:
                slots[1 + feature - mode_count] = slot
        state.rare_counts[row] = feature_count + 1 - mode_count


@inlined
def _update_histograms(
    state: StumpState, weights: Floats, is_misclassified: Ints, added_fraction: float
) -> None:
    """Add `added_fraction` of the weight of each misclassified row to its slots."""
    changed_indices = state.changed_indices
    rows = state.folds.rows
    stride = state.folds.growth.search.features.count + 1
    sums = state.sums
    changed_count = 0
    for index in range(state.folds.row_count):
        changed_indices[changed_count] = index
        changed_count += is_misclassified[index]
    factor = added_fraction / state.scale
    for position in range(changed_count):
        index = changed_indices[position]
        increment = weights[index] * factor
        slots = offset_pointer(state.row_slots, rows[index] * stride)
        for entry in range(state.rare_counts[rows[index]] if state.skips_modes else stride):
            sums[slots[entry]] += increment


@inlined
def _fill_mode_slots(state: StumpState) -> bool:
    """Fill the skipped slots by subtraction, and return whether all of them are accurate."""
    search = state.folds.growth.search
    class_count = search.targets.class_count
    sums = state.sums
    for feature in range(search.features.count):
        mode_code = search.features.ranks[feature].mode_code
        if mode_code < 0:
            continue
        for class_code in range(class_count):
            first_slot = state.slot_offsets[feature] + class_code
            mode_slot = first_slot + mode_code * class_count
            total = remainder = sums[state.slot_offsets[search.features.count] + class_code]
            sums[mode_slot] = 0.0
            for code in range(search.features.ranks[feature].size):
                remainder -= sums[first_slot + code * class_count]
            if remainder < MIN_MODE_FRACTION * total:
                return False
            sums[mode_slot] = remainder
    return True


@inlined
def _may_exceed_gain(search: Search, sums: Floats, code_count: int, scale: float) -> bool:
    """Return whether a cut of a complete numeric feature may have more than the best entropy gain.

    A side with class fraction p, in a node with q, gains at most (p - q)² / v per unit of weight,
    in nats. That holds for v = q(1 - q), the chi-squared bound, and by Taylor's theorem for
    v = 2 min(p(1 - p), q(1 - q)).
    """
    total0 = search.scan.histogram.total_sums[0]
    total1 = search.scan.histogram.total_sums[1]
    weight = total0 + total1
    min_gain = (search.scan.best.gain - BOUND_MARGIN * weight) * math.log(2)
    if min_gain <= 0:
        return True
    variance = total0 * total1 / (weight * weight)
    tolerance = (COVARIANCE_TOLERANCE * weight * weight) ** 2
    left0 = 0.0
    left1 = 0.0
    for code in range(code_count - 1):
        left0 += sums[2 * code] * scale
        left1 += sums[2 * code + 1] * scale
        covariance = left0 * total1 - left1 * total0
        left = left0 + left1
        right = weight - left
        limit = min_gain * weight * left * abs(right)
        if covariance * covariance > limit * variance + tolerance:
            left_variance = left0 * left1 / (left * left)
            right_variance = (total0 - left0) * (total1 - left1) / (right * right)
            min_variance = left_variance if left_variance < variance else variance
            min_variance = right_variance if right_variance < min_variance else min_variance
            if covariance * covariance > 2 * limit * min_variance:
                return True
    return False


@inlined
def _evaluate_feature(state: StumpState, search: Search, feature: int) -> None:
    """Make `feature` the one in `search` if its best split exceeds the best gain so far."""
    histogram = search.scan.histogram
    class_count = histogram.channel_count
    sums = offset_pointer(state.sums, state.slot_offsets[feature])
    scale = state.scale
    missing_code = search.features.ranks[feature].size - 1
    histogram.category_count = search.features.category_counts[feature]
    if (
        state.has_gain_bound
        and histogram.category_count < 0
        and sums[2 * missing_code] + sums[2 * missing_code + 1] == 0
        and not _may_exceed_gain(search, sums, missing_code, scale)
    ):
        return
    bins = histogram.bins
    bin_count = 0
    for code in range(missing_code + 1):
        weight = 0.0
        for class_code in range(class_count):
            class_weight = sums[code * class_count + class_code] * scale
            bins[bin_count * class_count + class_code] = class_weight
            weight += class_weight
        histogram.bin_codes[bin_count] = code
        bin_count += weight > 0
    if bin_count > 1:
        extract_missing_bin(search.scan, bin_count, missing_code)
        histogram.levels = search.features.ranks[feature].levels
        split_attribute(search, feature, search.scan.best.gain)


@inlined
def _select_feature(state: StumpState) -> None:
    search = state.folds.growth.search
    scan = search.scan
    class_count = search.targets.class_count
    weight = 0.0
    for class_code in range(class_count):
        class_weight = (
            state.sums[state.slot_offsets[search.features.count] + class_code] * state.scale
        )
        scan.histogram.total_sums[class_code] = class_weight
        weight += class_weight
    scan.histogram.channel_count = class_count
    scan.histogram.total_score = math.nan
    scan.config.tolerance = weight * RELATIVE_TOLERANCE
    scan.best.gain = 0.0
    search.feature = NONE
    for feature in range(search.features.count):
        _evaluate_feature(state, search, feature)
    state.feature = search.feature


@kernel
def load_stump_rows(
    state: StumpState, weights: Floats, is_misclassified: Ints, scale: float, odds: float
) -> int:
    """Select the best feature for `weights`, and load its representative rows into the arena.

    Since the last call, every weight was multiplied by `scale`, and those in `is_misclassified`
    also by `odds`. A `scale` of 0 starts a fold. Returns the feature whose slots were loaded.
    """
    state.scale *= scale
    added_fraction = 1 - 1 / odds
    if scale == 0:
        state.skips_modes = True
    while True:
        if state.scale < MIN_SCALE:
            search = state.folds.growth.search
            for slot in range(
                state.slot_offsets[search.features.count] + search.targets.class_count
            ):
                state.sums[slot] = 0.0
            state.scale = added_fraction = 1.0
            for index in range(state.folds.row_count):
                is_misclassified[index] = 1
        _update_histograms(state, weights, is_misclassified, added_fraction)
        if not state.skips_modes or _fill_mode_slots(state):
            break
        state.skips_modes = False
        state.scale = 0.0
    _select_feature(state)
    # Without a split, any feature's slots give the root its class weights.
    feature = 0 if state.feature == NONE else state.feature
    arena = state.folds.growth.arena
    top = 0
    for slot in range(state.slot_offsets[feature], state.slot_offsets[feature + 1]):
        weight = state.sums[slot] * state.scale
        arena.rows[top] = state.representatives[slot]
        arena.weights[top] = weight
        top += weight > 0
    arena.top = top
    return feature


@kernel
def get_selected_feature(state: StumpState) -> int:
    """Return the feature that `load_stump_rows` selected. This is the engine's chooser."""
    return state.feature
