"""Growing one rule by FOIL information gain, and pruning it on held-out rows."""

import math

from matai import Floats
from matai.helpers.arrays import Ints
from matai.helpers.trees import CONDITION_WIDTH, EQUAL, GREATER, LESS_EQUAL, NONE
from matai.kernels import (
    FeatureView,
    Search,
    Struct,
    call,
    compute_midpoint,
    count_attribute,
    get_dense_column,
    helper,
    inlined,
    kernel,
    offset_pointer,
)
from matai_ripper.bitsets import CodeBitsets, count_with_bitsets, mark_node_rows, should_use_bitsets

MAX_RULE_LENGTH = 64
TIE_TOLERANCE = 1e-10


class RuleGrowthState(Struct):
    """The class codes in `search` are 1 for the class whose rules are being learned, else 0."""

    search: Search
    find_split_address: int
    feature_values: FeatureView
    min_leaf: float
    # Indexed by table row.
    weights: Floats
    has_unit_weights: bool
    bitsets: CodeBitsets
    # The best next condition, its gain, and the positive and negative weight that it covers.
    best_condition: Floats
    best_gain: float
    true_positives: float
    false_positives: float
    # The weights of the node's rows. With unit weights, it holds ones throughout.
    node_weights: Floats


@inlined
def _may_exceed_gain(
    gain: float, true_positives: float, false_positives: float, base_precision: float
) -> bool:
    """Return whether an upper bound on a condition's gain exceeds `gain`.

    The bound is log(x) <= (x - 1)(x + 5) / (4x + 2), multiplied out to avoid a division.
    """
    numerator = true_positives + 1
    denominator = (numerator + false_positives) * base_precision
    bound = true_positives * (numerator - denominator) * (numerator + 5 * denominator)
    return bound > gain * denominator * (4 * numerator + 2 * denominator)


@inlined
def _update_best_gain(
    state: RuleGrowthState, true_positives: float, false_positives: float, base_precision: float
) -> bool:
    """Record a candidate condition's gain if it is the best so far, and return whether it is."""
    if not _may_exceed_gain(state.best_gain, true_positives, false_positives, base_precision):
        return False
    ratio = (true_positives + 1) / ((true_positives + false_positives + 1) * base_precision)
    gain = true_positives * math.log(ratio)
    if gain <= state.best_gain * (1 + TIE_TOLERANCE):
        return False
    state.best_gain = gain
    state.true_positives = true_positives
    state.false_positives = false_positives
    return True


@kernel
def find_best_condition(state: RuleGrowthState) -> int:
    """Store the best condition in `state`. Return `NONE`, so that the engine makes no split."""
    search = state.search
    histogram = search.scan.histogram
    condition = state.best_condition
    totals = histogram.total_sums
    state.best_gain = TIE_TOLERANCE
    if histogram.channel_count < 2:
        return NONE
    base_precision = (totals[1] + 1) / (totals[0] + totals[1] + 1)
    has_node_words = False
    for feature in range(search.features.count):
        if state.has_unit_weights and should_use_bitsets(
            state.bitsets, feature, search.node.row_count
        ):
            if not has_node_words:
                mark_node_rows(state.bitsets, search)
                has_node_words = True
            if not count_with_bitsets(state.bitsets, search, feature):
                continue
        elif not count_attribute(search, feature):
            continue
        # Bin `index` has its negative weight at `2 * index`, and its positive weight after that.
        bins = histogram.bins
        best_bin = NONE
        operator = EQUAL
        if histogram.category_count >= 0:
            for index in range(histogram.bin_count):
                if _update_best_gain(state, bins[2 * index + 1], bins[2 * index], base_precision):
                    best_bin = index
        else:
            # Rows with a missing value satisfy neither inequality.
            negatives = totals[0] - (histogram.missing_sums[0] if histogram.has_missing else 0.0)
            positives = totals[1] - (histogram.missing_sums[1] if histogram.has_missing else 0.0)
            left_negatives = 0.0
            left_positives = 0.0
            for index in range(histogram.bin_count - 1):
                left_negatives += bins[2 * index]
                left_positives += bins[2 * index + 1]
                right_positives = positives - left_positives
                right_negatives = negatives - left_negatives
                # One predictable branch rejects most cuts.
                if not (
                    _may_exceed_gain(
                        state.best_gain, left_positives, left_negatives, base_precision
                    )
                    | _may_exceed_gain(
                        state.best_gain, right_positives, right_negatives, base_precision
                    )
                ):
                    continue
                # Adding a purely positive bin raises the gain, so an optimal interval is bounded
                # by a bin with negative rows, or by the last possible threshold.
                can_end = bins[2 * index + 2] > 0 or index == histogram.bin_count - 2
                can_begin = bins[2 * index] > 0 or index == 0
                if can_end and _update_best_gain(
                    state, left_positives, left_negatives, base_precision
                ):
                    best_bin = index
                    operator = LESS_EQUAL
                if can_begin and _update_best_gain(
                    state, right_positives, right_negatives, base_precision
                ):
                    best_bin = index
                    operator = GREATER
        if best_bin != NONE:
            bin_codes = histogram.bin_codes
            condition[0] = feature
            condition[1] = operator
            if operator == EQUAL:
                condition[2] = bin_codes[best_bin]
            else:
                condition[2] = compute_midpoint(
                    histogram.levels[bin_codes[best_bin]], histogram.levels[bin_codes[best_bin + 1]]
                )
    return NONE


@inlined
def _filter_rows(
    values: Floats, operator: int, operand: float, rows: Ints, row_count: int, output: Ints
) -> int:
    """Write the `rows` whose value passes a test to `output`, and return their count."""
    match_count = 0
    for index in range(row_count):
        # Branch-free compaction: a row that does not match is overwritten by the next.
        row = rows[index]
        output[match_count] = row
        if operator == LESS_EQUAL:
            match_count += values[row] <= operand
        elif operator == GREATER:
            match_count += values[row] > operand
        else:
            match_count += values[row] == operand
    return match_count


@helper
def select_matching_rows(
    state: RuleGrowthState, rule: Floats, length: int, rows: Ints, row_count: int, output: Ints
) -> int:
    """Write the `rows` that satisfy the first `length` conditions of `rule` to `output`.

    Return their count. `length` must be positive, and `output` may be `rows`.
    """
    for condition_index in range(length):
        condition = offset_pointer(rule, condition_index * CONDITION_WIDTH)
        values = get_dense_column(state.feature_values, int(condition[0]))
        # Each constant operator gets its own copy of the loop.
        if condition[1] == LESS_EQUAL:
            row_count = _filter_rows(values, LESS_EQUAL, condition[2], rows, row_count, output)
        elif condition[1] == GREATER:
            row_count = _filter_rows(values, GREATER, condition[2], rows, row_count, output)
        else:
            row_count = _filter_rows(values, EQUAL, condition[2], rows, row_count, output)
        rows = output
    return row_count


@helper
def grow_rule(
    state: RuleGrowthState, rule: Floats, length: int, rows: Ints, row_count: int, buffer: Ints
) -> int:
    """Append conditions to `rule` while they have a gain on `rows`, and return its length."""
    search = state.search
    node = search.node
    if length:
        row_count = select_matching_rows(state, rule, length, rows, row_count, buffer)
        rows = buffer
    for word in range(search.features.count // 64 + 1):
        node.constant_mask[word] = 0
    while row_count and length < MAX_RULE_LENGTH and not search.cancel_flag[0]:
        if not state.has_unit_weights:
            for index in range(row_count):
                state.node_weights[index] = state.weights[rows[index]]
        node.rows = rows
        node.weights = state.node_weights
        node.row_count = row_count
        call(state.find_split_address, search)
        if state.best_gain <= TIE_TOLERANCE or state.true_positives < state.min_leaf - 1e-6:
            break
        for offset in range(CONDITION_WIDTH):
            rule[length * CONDITION_WIDTH + offset] = state.best_condition[offset]
        row_count = select_matching_rows(state, state.best_condition, 1, rows, row_count, buffer)
        rows = buffer
        length += 1
    return length


@helper
def sum_weights(state: RuleGrowthState, rows: Ints, row_count: int) -> tuple[float, float]:
    """Return the weight of the positives among the `row_count` `rows`, and of all of them."""
    is_positive = state.search.targets.class_codes
    if state.has_unit_weights:
        positive_count = 0
        for index in range(row_count):
            positive_count += is_positive[rows[index]]
        return float(positive_count), float(row_count)
    positive_weight = 0.0
    weight = 0.0
    for index in range(row_count):
        weight += state.weights[rows[index]]
        positive_weight += state.weights[rows[index]] * is_positive[rows[index]]
    return positive_weight, weight


@helper
def prune_rule(
    state: RuleGrowthState,
    rule: Floats,
    length: int,
    rows: Ints,
    row_count: int,
    by_accuracy: bool,
    buffer: Ints,
) -> int:
    """Return the length of the best prefix of `rule` on `rows`.

    Prefixes are scored by accuracy if `by_accuracy`, and otherwise by smoothed precision. If none
    is better than the empty prefix, the rule keeps its `length`.
    """
    if row_count == 0:
        return length
    best_length = length
    best_score = 0.0
    for prefix_length in range(length + 1):
        if prefix_length:
            condition = offset_pointer(rule, (prefix_length - 1) * CONDITION_WIDTH)
            row_count = select_matching_rows(state, condition, 1, rows, row_count, buffer)
            rows = buffer
        true_positives, covered_weight = sum_weights(state, rows, row_count)
        if by_accuracy:
            score = 2 * true_positives - covered_weight
        else:
            score = (true_positives + 1) / (covered_weight + 2)
        if prefix_length == 0 or score > best_score + TIE_TOLERANCE:
            best_length = prefix_length or length
            best_score = score
    return best_length
