"""Learning a rule set for each class, limited by minimum description length."""

import math

from matai import Floats
from matai.helpers.arrays import Ints, Longs
from matai.helpers.trees import CONDITION_WIDTH
from matai.kernels import (
    Struct,
    draw_integer,
    draw_uniform,
    helper,
    inlined,
    offset_pointer,
    seed_random,
    select,
)
from matai_ripper.growing import (
    MAX_RULE_LENGTH,
    RuleGrowthState,
    grow_rule,
    prune_rule,
    select_matching_rows,
    sum_weights,
)

RULE_STRIDE = MAX_RULE_LENGTH * CONDITION_WIDTH
# No more rules are added once the description length exceeds its minimum by this many bits.
MAX_SURPLUS_BITS = 64.0
PRUNING_FRACTION = 1 / 3


class RulesetState(Struct):
    growth_state: RuleGrowthState
    optimizations: int
    random_state: Longs
    # The number of possible conditions, and the expected fraction of false positives in errors.
    possible_condition_count: float
    expected_fp_fraction: float
    # The rows that no earlier class's rule covers.
    rows: Ints
    row_count: int
    # Indexed by table row: its class, the number of rules that cover it, and its group if any.
    row_classes: Ints
    cover_counts: Ints
    groups: Ints
    group_count: int
    group_random_values: Floats
    # The weight of the current class and of the others: in total, and among the covered rows.
    positive_weight: float
    negative_weight: float
    true_positives: float
    false_positives: float
    # Rule r has `rule_lengths[r]` conditions, from offset `r * RULE_STRIDE`. The two slots from
    # `rule_capacity` hold the replacement and the revision in `_optimize_rules`.
    conditions: Floats
    rule_lengths: Ints
    rule_count: int
    rule_capacity: int
    # Buffers of row indices.
    remaining_rows: Ints
    uncovered_rows: Ints
    growing_rows: Ints
    pruning_rows: Ints
    growing_count: int
    pruning_count: int
    row_buffer: Ints


@helper
def _compute_subset_bits(total: float, selected: float, probability: float) -> float:
    """Return the bits that identify `selected` of `total` items, each with `probability`."""
    bits = -selected * math.log2(probability) if selected > 1e-9 and probability > 0 else 0.0
    return bits - ((total - selected) * math.log2(1 - probability) if probability < 1 else 0.0)


@helper
def _compute_rule_bits(state: RulesetState, rule: int) -> float:
    """Return the description length of `rule`, halved to allow for redundant conditions."""
    length = float(state.rule_lengths[rule])
    length_bits = math.log2(length) + (2 * math.log2(math.log2(length)) if length > 1 else 0.0)
    condition_count = state.possible_condition_count
    condition_bits = _compute_subset_bits(condition_count, length, length / condition_count)
    return (length_bits + condition_bits) / 2


@helper
def _compute_exception_bits(state: RulesetState) -> float:
    """Return the description length of the misclassified rows (Quinlan, 1995)."""
    covered_weight = state.true_positives + state.false_positives
    uncovered_weight = state.positive_weight + state.negative_weight - covered_weight
    false_negatives = state.positive_weight - state.true_positives
    error_weight = state.false_positives + false_negatives
    if covered_weight > uncovered_weight:
        covered_error_rate = state.expected_fp_fraction * error_weight / covered_weight
        uncovered_error_rate = false_negatives / max(uncovered_weight, 1e-9)
    else:
        covered_error_rate = state.false_positives / max(covered_weight, 1e-9)
        uncovered_error_rate = (1 - state.expected_fp_fraction) * error_weight / uncovered_weight
    covered_bits = _compute_subset_bits(covered_weight, state.false_positives, covered_error_rate)
    uncovered_bits = _compute_subset_bits(uncovered_weight, false_negatives, uncovered_error_rate)
    return covered_bits + uncovered_bits


@helper
def _update_coverage(state: RulesetState, rule: int, change: int) -> None:
    """Add `rule` to the coverage statistics if `change` is 1, or remove it if `change` is -1."""
    growth = state.growth_state
    conditions = offset_pointer(state.conditions, rule * RULE_STRIDE)
    match_count = select_matching_rows(
        growth, conditions, state.rule_lengths[rule], state.rows, state.row_count, state.row_buffer
    )
    # The totals change when a row gains its first rule or loses its last.
    rows = state.row_buffer
    cover_counts = state.cover_counts
    changed_count = 0
    for index in range(match_count):
        row = rows[index]
        cover_counts[row] += change
        rows[changed_count] = row
        changed_count += cover_counts[row] == (1 if change > 0 else 0)
    positive_weight, weight = sum_weights(growth, rows, changed_count)
    state.true_positives += change * positive_weight
    state.false_positives += change * (weight - positive_weight)


@inlined
def _compute_bits_with_rule(state: RulesetState, rule: int, uncovered_count: int) -> float:
    """Return the bits of `rule` and of the exceptions if it were added, from `uncovered_rows`."""
    growth = state.growth_state
    conditions = offset_pointer(state.conditions, rule * RULE_STRIDE)
    length = state.rule_lengths[rule]
    match_count = select_matching_rows(
        growth, conditions, length, state.uncovered_rows, uncovered_count, state.row_buffer
    )
    positive_weight, weight = sum_weights(growth, state.row_buffer, match_count)
    true_positives = state.true_positives
    false_positives = state.false_positives
    state.true_positives += positive_weight
    state.false_positives += weight - positive_weight
    bits = _compute_rule_bits(state, rule) + _compute_exception_bits(state)
    state.true_positives = true_positives
    state.false_positives = false_positives
    return bits


@helper
def _split_growing_and_pruning(state: RulesetState, rows: Ints, row_count: int) -> None:
    """Assign a third of each class, or of the groups, to the pruning set, and the rest to growing.

    Rows that a rule already covers are omitted from the pruning set.
    """
    is_positive = state.growth_state.search.targets.class_codes
    positive_count = 0
    for index in range(row_count):
        positive_count += is_positive[rows[index]]
    for group in range(state.group_count):
        state.group_random_values[group] = draw_uniform(state.random_state)
    # Selection sampling: the counts are of unvisited rows, and the quotas of rows still to select.
    negative_count = row_count - positive_count
    negative_quota = int(negative_count * PRUNING_FRACTION)
    positive_quota = int(positive_count * PRUNING_FRACTION)
    random_state = state.random_state
    growing_rows = state.growing_rows
    pruning_rows = state.pruning_rows
    cover_counts = state.cover_counts
    has_groups = state.group_count > 0
    growing_count = 0
    pruning_count = 0
    for index in range(row_count):
        row = rows[index]
        if has_groups:
            is_pruning_row = int(state.group_random_values[state.groups[row]] < PRUNING_FRACTION)
        else:
            positive = int(is_positive[row])
            draw = draw_integer(random_state, select(positive > 0, positive_count, negative_count))
            is_pruning_row = int(draw < select(positive > 0, positive_quota, negative_quota))
            positive_count -= positive
            negative_count -= 1 - positive
            positive_quota -= is_pruning_row & positive
            negative_quota -= is_pruning_row & (1 - positive)
        # Branch-free append: write to both buffers, and advance at most one.
        growing_rows[growing_count] = row
        pruning_rows[pruning_count] = row
        growing_count += 1 - is_pruning_row
        pruning_count += is_pruning_row & (cover_counts[row] == 0)
    state.growing_count = growing_count
    state.pruning_count = pruning_count


@helper
def _copy_rows(source: Ints, row_count: int, destination: Ints) -> None:
    for index in range(row_count):
        destination[index] = source[index]


@helper
def _grow_and_prune_rule(state: RulesetState, rule: int, by_accuracy: bool) -> None:
    """Extend `rule` on the growing set, and prune it on the pruning set."""
    growth = state.growth_state
    conditions = offset_pointer(state.conditions, rule * RULE_STRIDE)
    rows = state.row_buffer
    length = grow_rule(
        growth, conditions, state.rule_lengths[rule], state.growing_rows, state.growing_count, rows
    )
    state.rule_lengths[rule] = prune_rule(
        growth, conditions, length, state.pruning_rows, state.pruning_count, by_accuracy, rows
    )


@helper
def _copy_rule(state: RulesetState, source: int, destination: int) -> None:
    state.rule_lengths[destination] = state.rule_lengths[source]
    for offset in range(state.rule_lengths[source] * CONDITION_WIDTH):
        value = state.conditions[source * RULE_STRIDE + offset]
        state.conditions[destination * RULE_STRIDE + offset] = value


@helper
def _list_uncovered_rows(state: RulesetState, output: Ints) -> int:
    """Write the rows that no rule covers to `output`, and return their count."""
    uncovered_count = 0
    for index in range(state.row_count):
        row = state.rows[index]
        output[uncovered_count] = row
        uncovered_count += not state.cover_counts[row]
    return uncovered_count


@inlined
def _add_rules(state: RulesetState) -> None:
    """Add rules until the positives are covered, or a rule is too long or too inaccurate."""
    rule_bits = 0.0
    min_bits = _compute_exception_bits(state)
    while (
        state.rule_count < state.rule_capacity
        and state.positive_weight - state.true_positives > 1e-6
        and not state.growth_state.search.cancel_flag[0]
    ):
        rule = state.rule_count
        previous_true_positives = state.true_positives
        previous_false_positives = state.false_positives
        uncovered_count = _list_uncovered_rows(state, state.remaining_rows)
        _split_growing_and_pruning(state, state.remaining_rows, uncovered_count)
        state.rule_lengths[rule] = 0
        _grow_and_prune_rule(state, rule, False)
        if not state.rule_lengths[rule]:
            return
        _update_coverage(state, rule, 1)
        rule_bits += _compute_rule_bits(state, rule)
        bits = rule_bits + _compute_exception_bits(state)
        added_positives = state.true_positives - previous_true_positives
        added_negatives = state.false_positives - previous_false_positives
        if bits > min_bits + MAX_SURPLUS_BITS or added_positives <= added_negatives + 1e-6:
            _update_coverage(state, rule, -1)
            return
        state.rule_count = rule + 1
        min_bits = min(min_bits, bits)


@helper
def remove_covered_rows(state: RulesetState, rule: int, rows: Ints, row_count: int) -> int:
    """Remove the rows that `rule` covers from `rows`, and return the new row count.

    The removed rows are left in `state.row_buffer`.
    """
    conditions = offset_pointer(state.conditions, rule * RULE_STRIDE)
    match_count = select_matching_rows(
        state.growth_state, conditions, state.rule_lengths[rule], rows, row_count, state.row_buffer
    )
    remaining_count = 0
    match_index = 0
    for index in range(row_count):
        row = rows[index]
        rows[remaining_count] = row
        is_covered = (match_index < match_count) & (state.row_buffer[match_index] == row)
        remaining_count += not is_covered
        match_index += is_covered
    return remaining_count


@inlined
def _optimize_rules(state: RulesetState) -> None:
    """Keep, for each rule, the variant with the smallest description length.

    The variants are the rule, a revision that extends it, and a replacement grown from nothing.
    """
    row_count = state.row_count
    _copy_rows(state.rows, row_count, state.remaining_rows)
    for rule in range(state.rule_count):
        min_bits = _compute_rule_bits(state, rule) + _compute_exception_bits(state)
        _update_coverage(state, rule, -1)
        uncovered_count = _list_uncovered_rows(state, state.uncovered_rows)
        _split_growing_and_pruning(state, state.remaining_rows, row_count)
        replacement = state.rule_capacity
        revision = state.rule_capacity + 1
        state.rule_lengths[replacement] = 0
        _copy_rule(state, rule, revision)
        best_variant = rule
        for variant in (revision, replacement):
            _grow_and_prune_rule(state, variant, True)
            if state.rule_lengths[variant]:
                bits = _compute_bits_with_rule(state, variant, uncovered_count)
                if bits < min_bits - 1e-9:
                    best_variant = variant
                    min_bits = bits
        _copy_rule(state, best_variant, rule)
        _update_coverage(state, rule, 1)
        row_count = remove_covered_rows(state, rule, state.remaining_rows, row_count)


@inlined
def _drop_costly_rules(state: RulesetState) -> None:
    """Delete each rule, last first, unless it reduces both the description length and the error."""
    for rule in range(state.rule_count - 1, -1, -1):
        bits_with_rule = _compute_rule_bits(state, rule) + _compute_exception_bits(state)
        true_positives = state.true_positives
        false_positives = state.false_positives
        _update_coverage(state, rule, -1)
        if (
            _compute_exception_bits(state) > bits_with_rule
            and true_positives - state.true_positives > false_positives - state.false_positives
        ):
            _update_coverage(state, rule, 1)
            continue
        state.rule_count -= 1
        for later_rule in range(rule, state.rule_count):
            _copy_rule(state, later_rule + 1, later_rule)


@inlined
def find_rules(state: RulesetState, class_code: int, seed: int) -> None:
    """Learn the rules for `class_code` from `state.rows`, with `seed`."""
    is_positive = state.growth_state.search.targets.class_codes
    state.true_positives = 0.0
    state.false_positives = 0.0
    state.rule_count = 0
    seed_random(state.random_state, seed)
    for index in range(state.row_count):
        row = state.rows[index]
        state.cover_counts[row] = 0
        is_positive[row] = state.row_classes[row] == class_code
    state.positive_weight, weight = sum_weights(state.growth_state, state.rows, state.row_count)
    state.negative_weight = weight - state.positive_weight
    for iteration in range(state.optimizations + 1):
        if iteration > 0:
            _optimize_rules(state)
        _add_rules(state)
        if iteration > 0 or state.optimizations == 0:
            _drop_costly_rules(state)
