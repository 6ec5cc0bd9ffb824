"""Each feature's contingency table with the class, after Fayyad and Irani's MDL discretisation.

Histograms are built from the columns' cached ranks, so no fold sorts. The best cut never lies
between two values that have the same single class, so such values share a bin. A span is a range
of bins.
"""

import math
from typing import NamedTuple

import numpy as np

import matai
from matai import Floats
from matai.helpers.arrays import Bytes, Ints, Longs
from matai.helpers.trees import NONE
from matai.kernels import (
    FeatureView,
    Ranks,
    Struct,
    StructArray,
    build_feature_view,
    compute_midpoint,
    get_cancel_flag,
    get_category_counts,
    get_ranks,
    get_table_row_count,
    get_xlogx_table,
    helper,
    inlined,
    kernel,
    offset_pointer,
    xlogx,
)

LOG2_E = 1 / math.log(2)
# Entropies that differ by at most this much, per unit of weight, are tied.
TIE_TOLERANCE = 1e-12


class TabulationState(Struct):
    features: FeatureView
    ranks: StructArray[Ranks]
    category_counts: Ints
    class_count: int
    # By row of the dataset.
    class_codes: Ints
    weights: Floats
    # Whether MDL encodes a cut as one of the candidate cuts, or as one of n - 1 row boundaries.
    uses_candidate_count: bool
    xlogx_table: Floats
    cancel_flag: Ints
    cut_offsets: Longs
    cut_points: Floats
    # The information gains, then the gain ratios, then the chi-squared statistics.
    scores: Floats
    # By table row. A row that is not in the dataset has a weight of 0.
    row_classes: Ints
    row_weights: Floats
    # By class: the total weight, and the number of distinct table rows.
    class_totals: Floats
    class_row_counts: Floats
    # The class weights of each rank code, from the third row. `_merge_bins` overwrites them with
    # the class weights before each bin.
    cumulative_weights: Floats
    missing_weights: Floats
    # By bin: its first and last rank codes, and the number of distinct values before it.
    first_codes: Ints
    last_codes: Ints
    level_offsets: Ints
    # By bin: whether a cut precedes it.
    is_cut: Bytes
    span_stack: Ints


@inlined
def _count_codes(state: TabulationState, ranks: Ranks, counts: Floats) -> None:
    """Write the weight of each rank code and class to `counts`."""
    class_count = state.class_count
    for slot in range(ranks.size * class_count):
        counts[slot] = 0.0
    row_count = state.features.row_count
    if not ranks.sparse and (ranks.mode_code < 0 or ranks.rare_count >= row_count):
        codes = ranks.codes
        rows = state.features.rows
        class_codes = state.class_codes
        weights = state.weights
        for index in range(row_count):
            counts[codes[rows[index]] * class_count + class_codes[index]] += weights[index]
        return
    # The mode has the remaining weight. Rows are counted too, since weights can leave a residue.
    mode_weights = offset_pointer(counts, ranks.mode_code * class_count)
    mode_row_counts = state.missing_weights
    for code in range(class_count):
        mode_weights[code] = state.class_totals[code]
        mode_row_counts[code] = state.class_row_counts[code]
    row_classes = state.row_classes
    row_weights = state.row_weights
    for index in range(ranks.rare_count):
        row = ranks.rare_rows[index]
        weight = row_weights[row] if ranks.rare_codes[index] != ranks.mode_code else 0.0
        counts[ranks.rare_codes[index] * class_count + row_classes[row]] += weight
        mode_weights[row_classes[row]] -= weight
        mode_row_counts[row_classes[row]] -= weight > 0
    for code in range(class_count):
        if mode_row_counts[code] == 0 or mode_weights[code] < 0:
            mode_weights[code] = 0.0


@inlined
def _merge_bins(state: TabulationState, ranks: Ranks, is_nominal: bool) -> int:
    """Build one feature's cumulative histogram, and return its number of bins."""
    class_count = state.class_count
    cumulative = state.cumulative_weights
    counts = offset_pointer(cumulative, 2 * class_count)
    _count_codes(state, ranks, counts)
    for code in range(class_count):
        state.missing_weights[code] = counts[(ranks.size - 1) * class_count + code]
        cumulative[code] = 0.0
    bin_count = 0
    level_count = 0
    previous_class = NONE
    for level in range(ranks.size - 1):
        weights = offset_pointer(counts, level * class_count)
        present_count = 0
        code_sum = 0
        for code in range(class_count):
            present_count += weights[code] > 0
            code_sum += code * (weights[code] > 0)
        if present_count == 0:
            continue
        single_class = code_sum if present_count == 1 else NONE
        source = offset_pointer(cumulative, bin_count * class_count)
        # These two are overwritten later unless this value starts a bin.
        state.first_codes[bin_count] = level
        state.level_offsets[bin_count] = level_count
        bin_count += is_nominal | (single_class == NONE) | (single_class != previous_class)
        state.last_codes[bin_count - 1] = level
        for code in range(class_count):
            cumulative[bin_count * class_count + code] = source[code] + weights[code]
        previous_class = single_class
        level_count += 1
    state.level_offsets[bin_count] = level_count
    return bin_count


@inlined
def _get_class_weight(state: TabulationState, start: int, end: int, code: int) -> float:
    class_count = state.class_count
    cumulative = state.cumulative_weights
    return float(cumulative[end * class_count + code] - cumulative[start * class_count + code])


@inlined
def _sum_span_weight(state: TabulationState, start: int, end: int) -> float:
    total = 0.0
    for code in range(state.class_count):
        total += _get_class_weight(state, start, end, code)
    return total


@inlined
def _compute_weighted_entropy(state: TabulationState, start: int, end: int) -> float:
    """Return the entropy of a span, multiplied by its weight."""
    table = state.xlogx_table
    total = 0.0
    terms = 0.0
    for code in range(state.class_count):
        weight = _get_class_weight(state, start, end, code)
        total += weight
        terms += xlogx(table, weight)
    return xlogx(table, total) - terms


@inlined
def _count_span_classes(state: TabulationState, start: int, end: int) -> int:
    class_count = 0
    for code in range(state.class_count):
        class_count += _get_class_weight(state, start, end, code) > 1e-9
    return class_count


@helper
def _compute_description_length(state: TabulationState, start: int, end: int) -> float:
    class_count = _count_span_classes(state, start, end)
    weighted_entropy = _compute_weighted_entropy(state, start, end)
    return class_count * weighted_entropy / _sum_span_weight(state, start, end)


@helper
def _find_mdl_cut(state: TabulationState, start: int, end: int) -> int:
    """Return the first bin after the span's best cut, or `NONE` if MDL rejects that cut."""
    total = _sum_span_weight(state, start, end)
    parent_entropy = _compute_weighted_entropy(state, start, end)
    if total < 2 or parent_entropy <= 0:
        return NONE
    best_cut = NONE
    min_entropy = parent_entropy
    for cut in range(start + 1, end):
        entropy = _compute_weighted_entropy(state, start, cut)
        entropy += _compute_weighted_entropy(state, cut, end)
        if entropy < min_entropy - TIE_TOLERANCE * total:
            best_cut = cut
            min_entropy = entropy
    if best_cut == NONE:
        return NONE
    level_count = state.level_offsets[end] - state.level_offsets[start]
    candidate_count = level_count - 1 if state.uses_candidate_count else int(total) - 1
    # This is log(3**class_count - 2), in a form that cannot overflow.
    log_power = _count_span_classes(state, start, end) * math.log(3)
    log_correction = math.log(1 - 2 * math.exp(-log_power))
    cost = (math.log(candidate_count) + log_power + log_correction) * LOG2_E
    left_length = _compute_description_length(state, start, best_cut)
    right_length = _compute_description_length(state, best_cut, end)
    cost += left_length + right_length
    cost -= _compute_description_length(state, start, end)
    return best_cut if parent_entropy - min_entropy > cost else NONE


@inlined
def _discretize_feature(state: TabulationState, feature: int, bin_count: int) -> None:
    """Cut the histogram recursively, set `is_cut`, and append to `cut_points`."""
    stack = state.span_stack
    stack[0] = 0
    stack[1] = bin_count
    stack_size = 2
    while stack_size:
        stack_size -= 2
        start = stack[stack_size]
        end = stack[stack_size + 1]
        cut = _find_mdl_cut(state, start, end)
        if cut != NONE:
            state.is_cut[cut] = 1
            stack[stack_size + 1] = cut
            stack[stack_size + 2] = cut
            stack[stack_size + 3] = end
            stack_size += 4
    levels = state.ranks[feature].levels
    for bin_index in range(1, bin_count):
        if state.is_cut[bin_index]:
            low = levels[state.last_codes[bin_index - 1]]
            high = levels[state.first_codes[bin_index]]
            state.cut_points[state.cut_offsets[feature + 1]] = compute_midpoint(low, high)
            state.cut_offsets[feature + 1] += 1


@inlined
def _score_feature(state: TabulationState, feature: int, bin_count: int) -> None:
    """Rows with a missing value are distributed over the intervals, in proportion to weight."""
    table = state.xlogx_table
    class_totals = state.class_totals
    class_count = state.class_count
    observed_weight = _sum_span_weight(state, 0, bin_count)
    total_weight = 0.0
    gain = 0.0
    for code in range(class_count):
        total_weight += class_totals[code]
        gain -= xlogx(table, class_totals[code])
    split_information = xlogx(table, total_weight)
    gain += split_information
    chi2 = 0.0
    start = 0
    for end in range(1, bin_count + 1):
        if end < bin_count and not state.is_cut[end]:
            continue
        fraction = _sum_span_weight(state, start, end) / observed_weight
        interval_term = xlogx(table, fraction * total_weight)
        gain -= interval_term
        split_information -= interval_term
        for code in range(class_count):
            observed = _get_class_weight(state, start, end, code)
            observed += fraction * state.missing_weights[code]
            gain += xlogx(table, observed)
            expected = fraction * class_totals[code]
            if expected > 0:
                chi2 += (observed - expected) * (observed - expected) / expected
        start = end
    if split_information > 1e-9 * total_weight and gain > 0:
        feature_count = state.features.feature_count
        state.scores[feature] = gain / total_weight
        state.scores[feature_count + feature] = gain / split_information
        state.scores[2 * feature_count + feature] = chi2


@kernel
def score_features(state: TabulationState, scores_nominal: bool) -> None:
    """Discretize and score the numeric features and, if `scores_nominal`, score the others."""
    for index in range(state.features.row_count):
        row = state.features.rows[index]
        code = state.class_codes[index]
        state.class_totals[code] += state.weights[index]
        state.class_row_counts[code] += (state.row_weights[row] == 0) & (state.weights[index] > 0)
        state.row_weights[row] += state.weights[index]
        state.row_classes[row] = code
    for feature in range(state.features.feature_count):
        state.cut_offsets[feature + 1] = state.cut_offsets[feature]
        is_nominal = state.category_counts[feature] >= 0
        if state.cancel_flag[0] or (is_nominal and not scores_nominal):
            continue
        bin_count = _merge_bins(state, state.ranks[feature], is_nominal)
        if bin_count < 2:
            continue
        for bin_index in range(bin_count):
            state.is_cut[bin_index] = is_nominal
        if not is_nominal:
            _discretize_feature(state, feature, bin_count)
        _score_feature(state, feature, bin_count)


class ContingencyStatistics(NamedTuple):
    """Feature `i` has the cuts `cut_points[cut_offsets[i]:cut_offsets[i + 1]]`, and score `i`."""

    cut_points: Floats
    cut_offsets: Longs
    info_gain: Floats
    gain_ratio: Floats
    chi2: Floats


def compute_contingency_statistics(
    data: matai.Dataset, counts_cuts: bool = True, scores_nominal: bool = True
) -> ContingencyStatistics:
    """Return the MDL cut points and the scores of each feature of `data`.

    A cut's description length is the log of the number of candidate cuts if `counts_cuts`, and
    otherwise of the number of rows less 1. Nominal features score 0 unless `scores_nominal`.
    """
    if not (len(data) and data.classes) or data.y.min() < 0:
        raise matai.DataError(f"Contingency tables need a class for every row of {data.name}.")
    feature_count = len(data.features)
    class_count = len(data.classes)
    features = build_feature_view(data)
    ranks = get_ranks(data)
    level_counts = ranks.get_field("size").tolist()
    bin_capacity = max(level_counts, default=0) + 2
    table_row_count = get_table_row_count(data)
    class_buffers = np.zeros((3, class_count))
    bin_buffers = np.empty((5, bin_capacity), np.int32)
    state = TabulationState(
        features=features,
        ranks=ranks,
        category_counts=get_category_counts(data),
        class_count=class_count,
        class_codes=data.y,
        weights=np.ascontiguousarray(data.weights),
        uses_candidate_count=counts_cuts,
        xlogx_table=get_xlogx_table(),
        cancel_flag=get_cancel_flag(),
        cut_offsets=np.zeros(feature_count + 1, np.int64),
        cut_points=np.empty(sum(level_counts)),
        scores=np.zeros((3, feature_count)),
        row_classes=np.zeros(table_row_count, np.int32),
        row_weights=np.zeros(table_row_count),
        class_totals=class_buffers[0],
        class_row_counts=class_buffers[1],
        missing_weights=class_buffers[2],
        cumulative_weights=np.empty(bin_capacity * class_count),
        first_codes=bin_buffers[0],
        last_codes=bin_buffers[1],
        level_offsets=bin_buffers[2],
        span_stack=bin_buffers[3:],
        is_cut=np.empty(bin_capacity, np.uint8),
    )
    score_features(state, scores_nominal)
    matai.stop_if_cancelled()
    cut_points = state.cut_points[: state.cut_offsets[-1]].copy()
    scores = state.scores
    return ContingencyStatistics(cut_points, state.cut_offsets, scores[0], scores[1], scores[2])
