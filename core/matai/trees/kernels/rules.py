"""Prediction with an ordered rule list."""

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, inlined, kernel, offset_pointer
from matai.trees.kernels.layout import FeatureView
from matai.trees.kernels.sparse import get_feature_value
from matai.trees.structure import CONDITION_WIDTH, GREATER, LESS_EQUAL

# Matching of a row with missing values stops once at most this fraction of it remains.
MIN_REMAINING_FRACTION = 1e-6


class RuleMatchState(Struct):
    """The rule lists, the rows and the outputs of `match_rules`."""

    feature_view: FeatureView
    # List `i` has the rules from `rule_offsets[i]`, and the table rows from `row_offsets[i]`.
    packed_rows: Ints
    row_offsets: Longs
    rule_offsets: Longs
    list_count: int
    conditions: Floats
    end_offsets: Ints
    values: Floats
    output_count: int
    # By row: its scores, and the last rule that it reaches.
    scores: Floats
    last_rule_indices: Ints


@inlined
def evaluate_condition(condition: Floats, value: float) -> float:
    """Return 1.0 if the feature `value` satisfies one `condition` of a rule, and 0.0 if it does
    not.

    `condition` holds a feature index, an operator, an operand, and the fraction to return if
    `value` is missing, as in `RuleList`.
    """
    operator = condition[1]
    operand = condition[2]
    if value != value:
        fraction: float = condition[3]
        return fraction
    is_satisfied = (
        value <= operand
        if operator == LESS_EQUAL
        else value > operand
        if operator == GREATER
        else value == operand
    )
    return 1.0 if is_satisfied else 0.0


@inlined
def _match_row(state: RuleMatchState, row_index: int, first_rule: int, end_rule: int) -> None:
    row = state.packed_rows[row_index]
    remaining = 1.0
    start = state.end_offsets[first_rule - 1] if first_rule else 0
    scores = offset_pointer(state.scores, row_index * state.output_count)
    for rule in range(first_rule, end_rule):
        fraction = remaining
        condition_index = start
        while fraction > 0 and condition_index < state.end_offsets[rule]:
            condition = offset_pointer(state.conditions, condition_index * CONDITION_WIDTH)
            fraction *= evaluate_condition(
                condition, get_feature_value(state.feature_view, int(condition[0]), row)
            )
            condition_index += 1
        if fraction > 0:
            fraction = remaining if remaining - fraction <= MIN_REMAINING_FRACTION else fraction
            for output in range(state.output_count):
                scores[output] += fraction * state.values[rule * state.output_count + output]
            remaining = remaining - fraction
            state.last_rule_indices[row_index] = rule
            if remaining <= 0:
                break
        start = state.end_offsets[rule]


@kernel
def match_rules(state: RuleMatchState) -> None:
    """Add to `state.scores` the values of the rules that each row matches, weighted by fraction."""
    for index in range(state.list_count):
        for row_index in range(state.row_offsets[index], state.row_offsets[index + 1]):
            _match_row(state, row_index, state.rule_offsets[index], state.rule_offsets[index + 1])
