"""Fitting the rule lists of many folds in one call."""

from matai.base.arrays import Floats, Ints, Longs
from matai.jit import Struct, call_callback, helper, kernel, offset_pointer
from matai.trees.kernels.growth_state import DONE
from matai.trees.structure import CONDITION_WIDTH


class RuleFoldState(Struct):
    """The folds to fit, and their rules. `RuleListBuilder` creates one as its `folds` attribute.

    A callback reads the current `fold`: `seed`, and the first `row_count` of `rows` and `weights`.
    It stores that fold's rules with `append_rule`.
    """

    # Every fold's training rows, as ascending table indices, in the layout of `PackedRows`.
    packed_rows: Ints
    offsets: Longs
    seeds: Longs
    fold_count: int

    fold: int
    seed: int
    rows: Ints
    weights: Floats
    row_count: int

    # The arrays of `RuleList`, for all the folds. Fold `i` has the rules from `rule_offsets[i]`.
    conditions: Floats
    end_offsets: Ints
    class_weights: Floats
    rule_offsets: Longs
    class_count: int
    rule_count: int
    rule_capacity: int
    condition_count: int
    condition_capacity: int
    is_full: bool


@helper
def append_rule(
    folds: RuleFoldState, conditions: Floats, condition_count: int, class_weights: Floats
) -> bool:
    """Append a rule of `condition_count` `conditions`, and its `class_weights`, to `folds`.

    Returns False if the buffers are full. The callback must then return `BUFFER_FULL`.
    """
    end = folds.condition_count + condition_count
    if folds.rule_count == folds.rule_capacity or end > folds.condition_capacity:
        folds.is_full = True
        return False
    for offset in range(condition_count * CONDITION_WIDTH):
        folds.conditions[folds.condition_count * CONDITION_WIDTH + offset] = conditions[offset]
    for code in range(folds.class_count):
        folds.class_weights[folds.rule_count * folds.class_count + code] = class_weights[code]
    folds.end_offsets[folds.rule_count] = end
    folds.condition_count = end
    folds.rule_count += 1
    return True


@kernel
def fit_rule_folds(folds: RuleFoldState, callback: int, callback_state: int) -> int:
    """Call the kernel at `callback` on its struct for each fold from `folds.fold`.

    Returns a status. Unless it is `DONE`, the rules of the unfinished fold are discarded.
    """
    while folds.fold < folds.fold_count:
        fold = folds.fold
        condition_count = folds.condition_count
        folds.rows = offset_pointer(folds.packed_rows, folds.offsets[fold])
        folds.row_count = folds.offsets[fold + 1] - folds.offsets[fold]
        folds.seed = folds.seeds[fold]
        status: int = call_callback(callback, callback_state)
        if status != DONE:
            folds.rule_count = folds.rule_offsets[fold]
            folds.condition_count = condition_count
            return status
        folds.fold += 1
        folds.rule_offsets[fold + 1] = folds.rule_count
    return DONE
