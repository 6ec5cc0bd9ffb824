"""The objectives, as scores that are additive over branches.

The gain of a split is the sum of its branches' scores minus the score of the parent.
"""

import math

from matai.base.arrays import Floats
from matai.jit import call_returning_float, inlined
from matai.jit.vectors import MAX_LOG_ERROR, Vector, approximate_log2, broadcast8, vector_sqrt
from matai.trees.kernels.search_state import Scan
from matai.trees.recipe import Objective

(
    GINI,
    ENTROPY,
    ERROR,
    KEARNS_MANSOUR,
    CUSTOM_IMPURITY,
    CUSTOM_GAIN,
    BOOSTING_Z,
    SQUARED_ERROR,
    NEWTON,
) = map(int, Objective)
XLOGX_TABLE_SIZE = 1 << 16
LOG2_E = 1 / math.log(2)


@inlined
def xlogx(table: Floats, x: float) -> float:
    """Return `x * log2(x)`, the term of an entropy, or 0 if `x` is not positive.

    Small integers are looked up in `table`, which comes from `get_xlogx_table`.
    """
    if x <= 0:
        return 0.0
    if x < XLOGX_TABLE_SIZE and int(x) == x:
        value: float = table[int(x)]
        return value
    return x * math.log(x) * LOG2_E


@inlined
def sum_weights(objective: int, channel_count: int, sums: Floats) -> float:
    """Return the total row weight in the `channel_count` channel `sums` of `objective`."""
    weight: float = sums[0]
    if objective < SQUARED_ERROR:
        for channel in range(1, channel_count):
            weight += sums[channel]
    return weight


@inlined
def compute_split_score(
    scan: Scan, objective: int, channel_count: int, sums: Floats, weight: float
) -> float:
    """Return the `objective` score of one branch, with channel `sums` and total `weight`."""
    score: float = 0.0
    if objective == GINI:
        for channel in range(channel_count):
            score += sums[channel] * sums[channel]
        score = score / weight if weight > 0 else 0.0
    elif objective == NEWTON:
        score = sums[2] * sums[2] / (abs(sums[1]) + scan.config.l2_penalty)
    elif objective == BOOSTING_Z:
        score = weight - 2 * math.sqrt(abs((sums[0] + 1) * (sums[1] + 1)))
    elif objective == SQUARED_ERROR:
        for pair in range(channel_count >> 1):
            if sums[2 * pair] > 0:
                score += sums[2 * pair + 1] * sums[2 * pair + 1] / sums[2 * pair]
    elif weight <= 0 or objective == CUSTOM_GAIN:
        score = 0.0
    elif objective == ENTROPY:
        for channel in range(channel_count):
            score += xlogx(scan.xlogx_table, sums[channel])
        score -= xlogx(scan.xlogx_table, weight)
    elif objective == CUSTOM_IMPURITY:
        score = -weight * call_returning_float(scan.config.criterion, sums, sums, 1, channel_count)
        scan.config.has_failed |= not abs(score) < math.inf
    else:
        for channel in range(channel_count):
            class_weight = sums[channel]
            if objective == ERROR:
                score = class_weight if class_weight > score else score
            # The square root would amplify a rounding error beyond the tie tolerance.
            elif (
                class_weight > scan.config.tolerance
                and weight - class_weight > scan.config.tolerance
            ):
                score -= math.sqrt(class_weight * (weight - class_weight))
    return score


@inlined
def compute_custom_gain(
    scan: Scan, first_branch: Floats, other_branches: Floats, branch_count: int
) -> float:
    """Return the weighted gain by a custom criterion that is not additive over branches.

    `first_branch` and `other_branches` hold the class weights of `branch_count` branches. The
    per-branch scores of such a criterion are all 0.
    """
    weight = sum_weights(CUSTOM_GAIN, scan.histogram.channel_count, scan.workspace.parent_sums)
    gain: float = weight * call_returning_float(
        scan.config.criterion,
        first_branch,
        other_branches,
        branch_count,
        scan.histogram.channel_count,
    )
    scan.config.has_failed |= not abs(gain) < math.inf
    return gain


@inlined
def estimate_score_term(
    objective: int,
    channel_left: Vector,
    left_weight: Vector,
    channel_right: Vector,
    right_weight: Vector,
) -> Vector:
    """Return one channel's term of the approximate scores of eight cuts.

    `channel_left` and `channel_right` are the channel's sums on the sides that weigh `left_weight`
    and `right_weight`. The boosting Z objective has only one term.
    """
    if objective == ENTROPY:
        left_term = channel_left * (approximate_log2(channel_left) - approximate_log2(left_weight))
        return left_term + channel_right * (
            approximate_log2(channel_right) - approximate_log2(right_weight)
        )
    if objective == BOOSTING_Z:
        geometric_means = vector_sqrt(
            (channel_left + 1) * (left_weight - channel_left + 1)
        ) + vector_sqrt((channel_right + 1) * (right_weight - channel_right + 1))
        return left_weight + right_weight - geometric_means * 2
    return (
        channel_left * channel_left * right_weight + channel_right * channel_right * left_weight
    ) * (broadcast8(1.0) / (left_weight * right_weight))


@inlined
def get_approximation_error(objective: int, weight: float) -> float:
    """Return the maximum error from `approximate_log2` in the score of a node of `weight`."""
    return 2 * MAX_LOG_ERROR * weight if objective == ENTROPY else 0.0
